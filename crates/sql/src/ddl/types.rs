//! CREATE TYPE of an enum or a composite type, and ALTER TYPE.

use surety_syntax::ast::{self, EnumChange, QualifiedName};
use surety_types::{EnumLabel, Error, Oid, Result, Type, bail, error};

use super::{column, names};
use crate::access::Need;
use crate::catalog::{self, CompositeDef, EnumDef, LockMode, MAX_NAME_BYTES, NameClass, Object};
use crate::session::Context;

fn check_label(label: &str) -> Result<()> {
    if label.len() > MAX_NAME_BYTES {
        return Err(error!(INVALID_NAME, "invalid enum label \"{label}\"")
            .with_detail(format!("Labels must be {MAX_NAME_BYTES} bytes or less.")));
    }
    Ok(())
}

fn insert(labels: &mut Vec<EnumLabel>, position: usize, name: &str) -> Result<()> {
    let before = position.checked_sub(1).map(|i| labels[i].rank);
    let Some(rank) = EnumLabel::rank_between(before, labels.get(position).map(|label| label.rank)) else {
        return Err(error!(PROGRAM_LIMIT_EXCEEDED, "no room for enum label \"{name}\" at that place in the order")
            .with_hint("Create a new type with all the labels, and change the columns to it."));
    };
    labels.insert(position, EnumLabel { rank, name: name.to_owned() });
    Ok(())
}

/// Refuses a name that an enum, or the row type of a table or view, has in the schema.
pub(super) fn check_name_is_free(cx: &mut Context, schema: Oid, name: &str) -> Result<()> {
    catalog::reserve_name(cx, NameClass::Type, schema, name)?;
    let row_type = cx.catalog.find(NameClass::Relation, schema, name).and_then(|oid| catalog::type_of(cx, oid));
    if row_type.is_some() || cx.catalog.find(NameClass::Type, schema, name).is_some() {
        bail!(DUPLICATE_OBJECT, "type \"{name}\" already exists");
    }
    Ok(())
}

pub(super) fn create_enum(cx: &mut Context, name: &QualifiedName, written: &[String]) -> Result<()> {
    let (schema, _) = names::creation_schema(cx, name, false)?;
    check_name_is_free(cx, schema, &name.name)?;
    let (mut labels, mut seen) = (Vec::new(), std::collections::BTreeSet::new());
    for (position, label) in written.iter().enumerate() {
        check_label(label)?;
        if !seen.insert(label) {
            bail!(UNIQUE_VIOLATION, "enum label \"{label}\" used more than once");
        }
        insert(&mut labels, position, label)?;
    }
    let (oid, owner) = (catalog::new_oid(cx)?, names::current_role(cx)?);
    catalog::put(cx, EnumDef { oid, schema, name: name.name.clone(), owner, labels: labels.into() })
}

pub(super) fn create_composite(cx: &mut Context, name: &QualifiedName, written: &[ast::ColumnDef]) -> Result<()> {
    let (schema, _) = names::creation_schema(cx, name, false)?;
    check_name_is_free(cx, schema, &name.name)?;
    let mut columns = Vec::new();
    for field in written {
        columns.push(column::typed(cx, &field.name, &field.type_name, field.collation.as_ref())?);
    }
    let (oid, owner) = (catalog::new_oid(cx)?, names::current_role(cx)?);
    column::check_all(cx, oid, &columns, false)?;
    catalog::put(cx, CompositeDef { oid, schema, name: name.name.clone(), owner, columns })
}

/// Finds and locks the object that defines a type.
pub(super) fn find_type(cx: &mut Context, name: &QualifiedName, mode: LockMode, need: Need) -> Result<Option<Object>> {
    let schema = names::qualifier(cx, name)?;
    while let Some(oid) = catalog::resolve_type(cx, schema, &name.name) {
        need.check_oid(cx, oid)?;
        catalog::lock(cx, oid, mode)?;
        need.check_oid(cx, oid)?;
        if catalog::resolve_type(cx, schema, &name.name) == Some(oid) {
            return Ok(cx.catalog.object(oid));
        }
    }
    Ok(None)
}

pub(super) fn undefined_type(cx: &Context, name: &QualifiedName) -> Error {
    let schema = name.schema.as_deref();
    match (schema.map(|schema| catalog::schema(cx, schema)), Type::from_name(&name.name)) {
        (Some(Err(error)), _) => error,
        (None | Some(Ok(catalog::PG_CATALOG)), Ok(Some(ty))) => {
            error!(
                DEPENDENT_OBJECTS_STILL_EXIST,
                "cannot drop or change type {ty} because it is required by the database system"
            )
        }
        _ => error!(UNDEFINED_OBJECT, "type \"{name}\" does not exist"),
    }
}

/// Locks a type that is not a relation's against other changes. Its users are not held up.
pub(super) fn open(cx: &mut Context, name: &QualifiedName) -> Result<Object> {
    match find_type(cx, name, LockMode::Exclusive, Need::Owner)? {
        Some(found @ (Object::Enum(_) | Object::Composite(_) | Object::Domain(_))) => Ok(found),
        Some(_) => Err(error!(WRONG_OBJECT_TYPE, "{name} is a table's row type").with_hint("Use ALTER TABLE instead.")),
        None => Err(undefined_type(cx, name)),
    }
}

pub(super) fn alter_enum(cx: &mut Context, name: &QualifiedName, change: &EnumChange) -> Result<()> {
    let Object::Enum(old) = open(cx, name)? else { bail!(WRONG_OBJECT_TYPE, "{name} is not an enum") };
    let mut labels = old.labels.to_vec();
    let find = |name: &str| old.labels.iter().position(|label| label.name == name);
    let existing = |name: &str| {
        find(name).ok_or_else(|| error!(INVALID_PARAMETER_VALUE, "\"{name}\" is not an existing enum label"))
    };
    match change {
        EnumChange::Add { label, if_not_exists, before, after } => {
            check_label(label)?;
            if find(label).is_some() {
                if !if_not_exists {
                    bail!(DUPLICATE_OBJECT, "enum label \"{label}\" already exists");
                }
                cx.notice(error!(DUPLICATE_OBJECT, "enum label \"{label}\" already exists, skipping"));
                return Ok(());
            }
            let position = match (before, after) {
                (Some(neighbour), _) => existing(neighbour)?,
                (_, Some(neighbour)) => existing(neighbour)? + 1,
                _ => labels.len(),
            };
            insert(&mut labels, position, label)?;
        }
        EnumChange::Rename { from, to } => {
            check_label(to)?;
            let position = existing(from)?;
            if find(to).is_some() {
                bail!(DUPLICATE_OBJECT, "enum label \"{to}\" already exists");
            }
            labels[position].name.clone_from(to);
        }
    }
    catalog::put(cx, EnumDef { labels: labels.into(), ..EnumDef::clone(&old) })
}
