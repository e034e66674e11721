//! RENAME, SET SCHEMA, OWNER TO and COMMENT: changes to how an object is labelled, not to what it holds.

use std::sync::Arc;

use surety_syntax::ast::{self, ObjectKind, QualifiedName};
use surety_types::{Error, Oid, Result, bail, error};

use super::{constraint, database, function, names, schema, sequence, types};
use crate::access::{self, Need};
use crate::catalog::{self, ConstraintDef, Key, LockMode, NameClass, Object, Relation, TableDef};
use crate::session::Context;

/// The labels that a change replaces.
#[derive(Default)]
struct Labels<'a> {
    name: Option<&'a str>,
    schema: Option<Oid>,
    owner: Option<Oid>,
}

fn relabel(cx: &mut Context, mut object: Object, labels: &Labels) -> Result<()> {
    macro_rules! fields {
        ($definition:ident: $($field:ident),*) => {{
            let definition = Arc::make_mut($definition);
            $(definition.$field = labels.$field.map_or_else(|| definition.$field.to_owned(), Into::into);)*
        }};
    }
    match &mut object {
        Object::Database(database) => fields!(database: name, owner),
        Object::Schema(schema) => fields!(schema: name, owner),
        Object::Extension(extension) => fields!(extension: owner),
        Object::Table(table) => fields!(table: name, schema, owner),
        Object::View(view) => fields!(view: name, schema, owner),
        Object::Sequence(sequence) => fields!(sequence: name, schema, owner),
        Object::Enum(definition) => fields!(definition: name, schema, owner),
        Object::Composite(composite) => fields!(composite: name, schema, owner),
        Object::Domain(domain) => fields!(domain: name, schema, owner),
        Object::Function(function) => fields!(function: name, schema, owner),
        Object::Index(index) => fields!(index: name, schema),
        Object::Trigger(trigger) => fields!(trigger: name),
        Object::Constraint(constraint) => fields!(constraint: name),
        Object::Role(_) | Object::Statistics(_) | Object::Comment(_) | Object::Grants(_) | Object::DefaultGrants(_) => {
        }
    }
    catalog::put(cx, object)
}

/// The relation of `ALTER kind name`. ALTER TABLE works on every kind.
pub(super) fn relation_of_kind(
    cx: &mut Context,
    kind: ObjectKind,
    name: &QualifiedName,
    mode: LockMode,
    if_exists: bool,
) -> Result<Option<Relation>> {
    match names::relation_to_alter(cx, name, mode, if_exists)? {
        Some(relation) if kind != ObjectKind::Table && names::kind_of(&relation) != kind => {
            Err(names::wrong_kind(&relation, kind))
        }
        found => Ok(found),
    }
}

pub(super) fn rename(cx: &mut Context, object: &ast::Object, new: &str, if_exists: bool) -> Result<()> {
    const MODE: LockMode = LockMode::AccessExclusive;
    let renamed = match object {
        ast::Object::Function(name) => {
            let found = function::open(cx, name, MODE)?;
            names::check_may_create(cx, found.schema)?;
            function::check_name_is_free(cx, &found, found.schema, new)?;
            Object::Function(found)
        }
        ast::Object::Named(ObjectKind::Database, name) => {
            Object::Database(database::open_to_rename(cx, &name.name, new)?)
        }
        ast::Object::Named(ObjectKind::Schema, name) => {
            let schema = schema::open(cx, &name.name, LockMode::Exclusive)?;
            schema::check_name_is_free(cx, new)?;
            access::require(cx, schema.database, catalog::Privileges::CREATE)?;
            Object::Schema(schema)
        }
        ast::Object::Named(ObjectKind::Type | ObjectKind::Domain, name) => {
            let definition = types::open(cx, name)?;
            types::check_name_is_free(cx, definition.namespace(), new)?;
            definition
        }
        ast::Object::Named(kind, name) => {
            let (kind, mode) = match kind {
                ObjectKind::Index if is_index(cx, name) => (ObjectKind::Index, LockMode::ShareUpdateExclusive),
                ObjectKind::Index => (ObjectKind::Table, MODE),
                _ => (*kind, MODE),
            };
            let found = relation_of_kind(cx, kind, name, mode, if_exists)?;
            return found.map_or(Ok(()), |relation| rename_relation(cx, &relation, new));
        }
        ast::Object::DomainConstraint { domain, name } => {
            let constraint = super::domain::open_constraint(cx, domain, name)?;
            constraint::check_name_is_free(cx, constraint.table, new)?;
            Object::Constraint(constraint)
        }
        ast::Object::Trigger { table, name } => Object::Trigger(super::trigger::open_to_rename(cx, table, name, new)?),
        ast::Object::Column { relation, name } => {
            let found = names::relation_to_alter(cx, relation, MODE, if_exists)?;
            return found.map_or(Ok(()), |relation| rename_column(cx, relation, name, new));
        }
        ast::Object::Constraint { table, name } => {
            let Some(relation) = names::relation_to_alter(cx, table, MODE, if_exists)? else { return Ok(()) };
            let constraint = constraint_of(&relation, name)?;
            if let Some(index) = constraint.own_index().and_then(|index| cx.catalog.relation(index)) {
                return rename_relation(cx, &index, new);
            }
            constraint::check_name_is_free(cx, constraint.table, new)?;
            Object::Constraint(constraint)
        }
    };
    relabel(cx, renamed, &Labels { name: Some(new), ..Labels::default() })
}

fn is_index(cx: &Context, name: &QualifiedName) -> bool {
    let found = catalog::resolve(cx, NameClass::Relation, name.schema.as_deref(), &name.name);
    matches!(found.and_then(|oid| cx.catalog.object(oid)), Some(Object::Index(_)))
}

fn constraint_of(relation: &Relation, name: &str) -> Result<Arc<ConstraintDef>> {
    let found = if let Relation::Table(table) = relation { table.constraint(name).cloned() } else { None };
    found.ok_or_else(|| {
        error!(UNDEFINED_OBJECT, "constraint \"{name}\" for table \"{}\" does not exist", relation.name())
    })
}

fn rename_relation(cx: &mut Context, relation: &Relation, new: &str) -> Result<()> {
    let labels = Labels { name: Some(new), ..Labels::default() };
    names::check_may_create(cx, relation.schema())?;
    names::claim_relation_name(cx, relation.schema(), new, false)?;
    match relation {
        Relation::Table(_) | Relation::View(_) => types::check_name_is_free(cx, relation.schema(), new)?,
        Relation::Sequence(_) => {}
        Relation::Index(index) => {
            if let Some(constraint) = catalog::table(cx, index.table)?.constraint_of_index(index.oid) {
                constraint::check_name_is_free(cx, index.table, new)?;
                relabel(cx, Object::Constraint(constraint.clone()), &labels)?;
            }
        }
    }
    relabel(cx, relation.to_object(), &labels)
}

fn rename_column(cx: &mut Context, mut relation: Relation, old: &str, new: &str) -> Result<()> {
    let name = relation.name().to_owned();
    let is_table = matches!(relation, Relation::Table(_));
    let columns = match &mut relation {
        Relation::Table(table) => &mut Arc::make_mut(table).columns,
        Relation::View(view) => &mut Arc::make_mut(view).columns,
        other => {
            return Err(other.unfit(error!(WRONG_OBJECT_TYPE, "cannot rename columns of relation \"{name}\"")));
        }
    };
    let find = |name: &str| columns.iter().position(|column| !column.dropped && column.name == name);
    let position = find(old).ok_or_else(|| match is_table && names::is_system_column(old) {
        true => error!(FEATURE_NOT_SUPPORTED, "cannot rename system column \"{old}\""),
        false => error!(UNDEFINED_COLUMN, "column \"{old}\" does not exist"),
    })?;
    if find(new).is_some() {
        bail!(DUPLICATE_COLUMN, "column \"{new}\" of relation \"{name}\" already exists");
    }
    if is_table && names::is_system_column(new) {
        bail!(DUPLICATE_COLUMN, "column name \"{new}\" conflicts with a system column name");
    }
    new.clone_into(&mut columns[position].name);
    catalog::put(cx, relation.to_object())
}

/// The sequences that follow a table to a new schema or owner, locked.
fn owned_sequences(cx: &mut Context, table: &TableDef) -> Result<Vec<Object>> {
    let mut found = Vec::new();
    for owned in sequence::owned_by(cx, table.oid) {
        found.extend(catalog::open(cx, owned.oid, LockMode::AccessExclusive)?.map(|sequence| sequence.to_object()));
    }
    Ok(found)
}

pub(super) fn set_schema(cx: &mut Context, object: &ast::Object, schema: &str, if_exists: bool) -> Result<()> {
    if let ast::Object::Function(name) = object {
        let (found, to) = (function::open(cx, name, LockMode::AccessExclusive)?, catalog::schema(cx, schema)?);
        names::check_user_schema(cx, to, &found.name)?;
        names::check_may_create(cx, to)?;
        if to != found.schema {
            function::check_name_is_free(cx, &found, to, &found.name)?;
        }
        return relabel(cx, Object::Function(found), &Labels { schema: Some(to), ..Labels::default() });
    }
    let ast::Object::Named(kind, name) = object else { return Err(Error::unsupported("SET SCHEMA of this object")) };
    let moved = match kind {
        ObjectKind::Extension => bail!(FEATURE_NOT_SUPPORTED, "extension \"{name}\" does not support SET SCHEMA"),
        ObjectKind::Type | ObjectKind::Domain => vec![types::open(cx, name)?],
        _ => match relation_of_kind(cx, *kind, name, LockMode::AccessExclusive, if_exists)? {
            None => return Ok(()),
            Some(Relation::Index(index)) => {
                return Err(error!(WRONG_OBJECT_TYPE, "cannot change schema of index \"{}\"", index.name)
                    .with_hint("Change the schema of the table instead."));
            }
            Some(Relation::Sequence(owned)) if owned.owned_by.is_some() => {
                return Err(error!(FEATURE_NOT_SUPPORTED, "cannot move an owned sequence into another schema")
                    .with_detail(sequence::linked_to(cx, &owned)));
            }
            Some(Relation::Table(table)) => {
                let indexes = table.all_indexes().cloned().map(Object::Index);
                [Object::Table(table.clone())].into_iter().chain(indexes).chain(owned_sequences(cx, &table)?).collect()
            }
            Some(other) => vec![other.to_object()],
        },
    };
    let from = moved[0].namespace();
    if schema == "pg_temp"
        || [from, catalog::schema(cx, schema)?].into_iter().any(|oid| cx.catalog.is_temporary_schema(oid))
    {
        bail!(FEATURE_NOT_SUPPORTED, "cannot move objects into or out of temporary schemas");
    }
    let to = catalog::schema(cx, schema)?;
    names::check_user_schema(cx, to, &name.name)?;
    names::check_may_create(cx, to)?;
    for object in moved.into_iter().filter(|_| from != to) {
        let name = object.name();
        if !matches!(kind, ObjectKind::Type | ObjectKind::Domain)
            && cx.catalog.find(NameClass::Relation, to, name).is_some()
        {
            bail!(DUPLICATE_TABLE, "relation \"{name}\" already exists in schema \"{schema}\"");
        }
        if !matches!(object, Object::Index(_) | Object::Sequence(_)) && types::check_name_is_free(cx, to, name).is_err()
        {
            bail!(DUPLICATE_OBJECT, "type \"{name}\" already exists in schema \"{schema}\"");
        }
        relabel(cx, object, &Labels { schema: Some(to), ..Labels::default() })?;
    }
    Ok(())
}

pub(super) fn set_relation_owner(cx: &mut Context, oid: Oid, role: &ast::Role) -> Result<()> {
    let object = cx.catalog.object(oid).ok_or_else(|| catalog::vanished(oid))?;
    super::access::give(cx, object, names::role(cx, role)?)
}

/// For a change of owner that is known to be allowed.
pub(super) fn record_owner(cx: &mut Context, object: Object, owner: Oid) -> Result<()> {
    let labels = Labels { owner: Some(owner), ..Labels::default() };
    if let Object::Table(table) = &object {
        owned_sequences(cx, table)?.into_iter().try_for_each(|owned| relabel(cx, owned, &labels))?;
    }
    relabel(cx, object, &labels)
}

/// Finds any object, and locks it against other changes of its labels.
fn open(cx: &mut Context, object: &ast::Object) -> Result<(Object, Option<usize>)> {
    const MODE: LockMode = LockMode::ShareUpdateExclusive;
    let object = match object {
        ast::Object::Function(name) => Object::Function(function::open(cx, name, MODE)?),
        ast::Object::Named(ObjectKind::Database, name) => Object::Database(database::open(cx, &name.name, MODE)?),
        ast::Object::Named(ObjectKind::Schema, name) => Object::Schema(schema::open(cx, &name.name, MODE)?),
        ast::Object::Named(ObjectKind::Extension, QualifiedName { name, .. }) => {
            Object::Extension(super::extension::find(cx, name, MODE)?.ok_or_else(|| super::extension::undefined(name))?)
        }
        ast::Object::Named(ObjectKind::Type | ObjectKind::Domain, name) => types::open(cx, name)?,
        ast::Object::Named(kind, name) => match names::relation(cx, name, MODE)? {
            relation if names::kind_of(&relation) == *kind => relation.to_object(),
            other => return Err(names::wrong_kind(&other, *kind)),
        },
        ast::Object::Constraint { table, name } => {
            Object::Constraint(constraint_of(&names::relation_for(cx, table, MODE, Need::RelationOwner)?, name)?)
        }
        ast::Object::Trigger { table, name } => {
            let relation = names::relation_for(cx, table, MODE, Need::RelationOwner)?;
            Object::Trigger(super::trigger::find(cx, &relation, name)?)
        }
        ast::Object::DomainConstraint { domain, name } => {
            Object::Constraint(super::domain::open_constraint(cx, domain, name)?)
        }
        ast::Object::Column { relation, name }
            if let Some(Object::Composite(composite)) = types::find_type(cx, relation, MODE, Need::RelationOwner)? =>
        {
            return Ok((Object::Composite(composite.clone()), Some(super::composite::position(&composite, name)?)));
        }
        ast::Object::Column { relation, name } => {
            let relation = names::relation_for(cx, relation, MODE, Need::RelationOwner)?;
            let position = relation.column(name).ok_or_else(|| names::undefined_column(relation.name(), name))?;
            return Ok((relation.to_object(), Some(position)));
        }
    };
    Ok((object, None))
}

pub(super) fn set_owner(cx: &mut Context, object: &ast::Object, role: &ast::Role) -> Result<()> {
    let owner = names::role(cx, role)?;
    let (object, _) = open(cx, object)?;
    super::access::give(cx, object, owner)
}

pub(super) fn comment(cx: &mut Context, object: &ast::Object, text: Option<&str>) -> Result<()> {
    let (object, column) = open(cx, object)?;
    let comment = text.filter(|text| !text.is_empty()).map(|text| Object::Comment(Arc::new(text.to_owned())));
    catalog::write(cx, Key::comment(object.oid(), column), comment)
}
