//! ALTER TABLE: its lock, the order of its actions, and ADD and DROP COLUMN.
//!
//! As in PostgreSQL, the actions of one statement run by kind, not as written: drops, then changes of type, then new
//! columns, then constraints. So a statement may drop a key and add its replacement in either order.

use std::sync::Arc;

use surety_syntax::ast::{self, AlterAction, ColumnChange, ConstraintKind as Written, ObjectKind};
use surety_types::{Error, Oid, Result, Volatility, bail, codec, error};

use super::column::{self, NewColumn};
use super::removal::{self, Target};
use super::{alter_column, constraint, expressions, index_marks, names, options, rename, retype, sequence, truncate};
use crate::catalog::{self, ColumnDefault, LockMode, Object, Persistence, Relation, SequenceDef, TableDef};
use crate::exec::RowExpr;
use crate::session::Context;
use crate::{exec, store};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Pass {
    Drop,
    Type,
    AddColumn,
    Expression,
    NotNull,
    Key,
    Constraint,
    Other,
}

fn pass(action: &AlterAction) -> Pass {
    match action {
        AlterAction::DropColumn { .. } | AlterAction::DropConstraint { .. } => Pass::Drop,
        AlterAction::AddColumn { .. } => Pass::AddColumn,
        AlterAction::AlterColumn { change, .. } => match change {
            ColumnChange::DropDefault | ColumnChange::DropNotNull => Pass::Drop,
            ColumnChange::DropExpression { .. } | ColumnChange::DropIdentity { .. } => Pass::Drop,
            ColumnChange::Type { .. } => Pass::Type,
            ColumnChange::SetExpression(_) => Pass::Expression,
            ColumnChange::SetNotNull => Pass::NotNull,
            ColumnChange::SetDefault(_) | ColumnChange::AddIdentity { .. } => Pass::Constraint,
            _ => Pass::Other,
        },
        AlterAction::AddConstraint(constraint) => match constraint.kind {
            Written::NotNull { .. } => Pass::NotNull,
            Written::PrimaryKey(_) | Written::Unique(_) => Pass::Key,
            _ => Pass::Constraint,
        },
        _ => Pass::Other,
    }
}

fn lock_mode(action: &AlterAction) -> LockMode {
    match action {
        AlterAction::ValidateConstraint(_) | AlterAction::SetOptions(_) | AlterAction::ResetOptions(_) => {
            LockMode::ShareUpdateExclusive
        }
        AlterAction::AlterColumn {
            change: ColumnChange::SetStatistics(_) | ColumnChange::SetOptions(_) | ColumnChange::ResetOptions(_),
            ..
        }
        | AlterAction::ClusterOn(_) => LockMode::ShareUpdateExclusive,
        AlterAction::AddConstraint(ast::Constraint { kind: Written::ForeignKey(_), .. }) => LockMode::ShareRowExclusive,
        AlterAction::SetFiring(..) => LockMode::ShareRowExclusive,
        _ => LockMode::AccessExclusive,
    }
}

fn action_name(action: &AlterAction) -> &'static str {
    match action {
        AlterAction::AddColumn { .. } => "ADD COLUMN",
        AlterAction::DropColumn { .. } => "DROP COLUMN",
        AlterAction::AlterColumn { change, .. } => match change {
            ColumnChange::Type { .. } => "ALTER COLUMN ... SET DATA TYPE",
            ColumnChange::SetDefault(_) | ColumnChange::DropDefault => "ALTER COLUMN ... SET DEFAULT",
            ColumnChange::SetNotNull => "ALTER COLUMN ... SET NOT NULL",
            ColumnChange::DropNotNull => "ALTER COLUMN ... DROP NOT NULL",
            ColumnChange::SetExpression(_) => "ALTER COLUMN ... SET EXPRESSION",
            ColumnChange::DropExpression { .. } => "ALTER COLUMN ... DROP EXPRESSION",
            ColumnChange::AddIdentity { .. } => "ALTER COLUMN ... ADD IDENTITY",
            ColumnChange::SetIdentity { .. } => "ALTER COLUMN ... SET",
            ColumnChange::DropIdentity { .. } => "ALTER COLUMN ... DROP IDENTITY",
            ColumnChange::SetStatistics(_) => "ALTER COLUMN ... SET STATISTICS",
            ColumnChange::SetStorage(_) => "ALTER COLUMN ... SET STORAGE",
            ColumnChange::SetCompression(_) => "ALTER COLUMN ... SET COMPRESSION",
            ColumnChange::SetOptions(_) => "ALTER COLUMN ... SET",
            ColumnChange::ResetOptions(_) => "ALTER COLUMN ... RESET",
        },
        AlterAction::AddConstraint(_) => "ADD CONSTRAINT",
        AlterAction::DropConstraint { .. } => "DROP CONSTRAINT",
        AlterAction::ValidateConstraint(_) => "VALIDATE CONSTRAINT",
        AlterAction::AlterConstraint { .. } => "ALTER CONSTRAINT",
        AlterAction::ClusterOn(Some(_)) => "CLUSTER ON",
        AlterAction::ClusterOn(None) => "SET WITHOUT CLUSTER",
        AlterAction::ReplicaIdentity(_) => "REPLICA IDENTITY",
        AlterAction::Owner(_) => "OWNER TO",
        AlterAction::SetOptions(_) => "SET",
        AlterAction::ResetOptions(_) => "RESET",
        AlterAction::Unchanged => "SET, ENABLE or DISABLE",
        AlterAction::SetFiring(..) => "ENABLE or DISABLE TRIGGER",
        AlterAction::SetLogged(true) => "SET LOGGED",
        AlterAction::SetLogged(false) => "SET UNLOGGED",
    }
}

fn check_applies(relation: &Relation, action: &AlterAction) -> Result<()> {
    match (relation, action) {
        (Relation::Table(table), _) if table.materialized.is_none() => Ok(()),
        (
            Relation::Table(_),
            AlterAction::AlterColumn {
                change:
                    ColumnChange::SetStatistics(_)
                    | ColumnChange::SetStorage(_)
                    | ColumnChange::SetCompression(_)
                    | ColumnChange::SetOptions(_)
                    | ColumnChange::ResetOptions(_),
                ..
            },
        )
        | (Relation::Table(_), AlterAction::SetOptions(_) | AlterAction::ResetOptions(_))
        | (Relation::Table(_), AlterAction::ClusterOn(_) | AlterAction::ReplicaIdentity(_))
        | (_, AlterAction::Owner(_))
        | (Relation::Sequence(_), AlterAction::SetLogged(_)) => Ok(()),
        (Relation::View(_) | Relation::Index(_), AlterAction::SetOptions(_) | AlterAction::ResetOptions(_)) => Ok(()),
        (
            Relation::View(_),
            AlterAction::AlterColumn { change: ColumnChange::SetDefault(_) | ColumnChange::DropDefault, .. },
        ) => Ok(()),
        _ => {
            let (action, name) = (action_name(action), relation.name());
            let error = error!(WRONG_OBJECT_TYPE, "ALTER action {action} cannot be performed on relation \"{name}\"");
            Err(relation.unfit(error))
        }
    }
}

pub(super) fn run(
    cx: &mut Context,
    kind: ObjectKind,
    name: &ast::QualifiedName,
    if_exists: bool,
    actions: &[AlterAction],
) -> Result<()> {
    let mode = actions.iter().map(lock_mode).max().unwrap_or(LockMode::AccessExclusive);
    let Some(relation) = rename::relation_of_kind(cx, kind, name, mode, if_exists)? else { return Ok(()) };
    let oid = relation.oid();
    super::check_not_in_use(cx, oid, "ALTER TABLE")?;
    actions.iter().try_for_each(|action| check_applies(&relation, action))?;

    let mut actions = actions.to_vec();
    use Pass::*;
    for current in [Drop, Type, AddColumn, Expression, NotNull, Key, Constraint, Other] {
        let due: Vec<AlterAction> = actions.extract_if(.., |action| pass(action) == current).collect();
        if current == Type && !due.is_empty() {
            retype::run(cx, oid, &due)?;
            continue;
        }
        for action in &due {
            actions.extend(apply(cx, oid, action)?.into_iter().map(AlterAction::AddConstraint));
        }
    }
    Ok(())
}

/// Returns the constraints of a new column, which wait for their own pass.
fn apply(cx: &mut Context, oid: Oid, action: &AlterAction) -> Result<Vec<ast::Constraint>> {
    match action {
        AlterAction::AddColumn { column, if_not_exists } => return add_column(cx, oid, column, *if_not_exists),
        AlterAction::DropColumn { name, if_exists, cascade } => drop_column(cx, oid, name, *if_exists, *cascade),
        AlterAction::AlterColumn { name, change } => alter_column::run(cx, oid, name, change),
        AlterAction::AddConstraint(constraint) => constraint::add(cx, oid, constraint),
        AlterAction::DropConstraint { name, if_exists, cascade } => {
            constraint::remove(cx, oid, name, *if_exists, *cascade)
        }
        AlterAction::ValidateConstraint(name) => constraint::validate(cx, oid, name),
        AlterAction::AlterConstraint { name, timing, enforced } => {
            let timing =
                timing.map(|(deferrable, initially_deferred)| constraint::timing(deferrable, initially_deferred));
            constraint::alter(cx, oid, name, timing, *enforced)
        }
        AlterAction::ClusterOn(index) => index_marks::cluster_on(cx, oid, index.as_deref()),
        AlterAction::ReplicaIdentity(identity) => index_marks::replica_identity(cx, oid, identity),
        AlterAction::Owner(role) => rename::set_relation_owner(cx, oid, role),
        AlterAction::SetOptions(given) => change_options(cx, oid, |kind, old| options::set(kind, old, given)),
        AlterAction::ResetOptions(given) => change_options(cx, oid, |kind, old| options::reset(kind, old, given)),
        AlterAction::SetFiring(which, firing) => super::trigger::set_firing(cx, oid, which, *firing),
        AlterAction::Unchanged => Ok(()),
        AlterAction::SetLogged(logged) => set_logged(cx, oid, *logged),
    }?;
    Ok(vec![])
}

fn add_column(
    cx: &mut Context,
    oid: Oid,
    written: &ast::ColumnDef,
    if_not_exists: bool,
) -> Result<Vec<ast::Constraint>> {
    let old = catalog::table(cx, oid)?;
    if old.column(&written.name).is_some() {
        let message = format!("column \"{}\" of relation \"{}\" already exists", written.name, old.name);
        if !if_not_exists {
            bail!(DUPLICATE_COLUMN, "{message}");
        }
        cx.notice(error!(DUPLICATE_COLUMN, "{message}, skipping"));
        return Ok(vec![]);
    }
    let NewColumn { definition, source, constraints } = column::analyze(cx, &old.name, written)?;
    retype::check_row_type_unused(cx, oid)?;
    let mut table = TableDef::clone(&old);
    let position = table.columns.len();
    table.columns.push(definition);
    column::check_all(cx, oid, &table.columns, true)?;
    catalog::put(cx, table.clone())?;
    let default = column::default_from(cx, &table, position, &source, &|other| table.columns[other].is_generated())?;
    table.columns[position].default = default;

    // A default that is the same for all rows is kept once, in the catalog, and no row is touched.
    let fill = match (&table.columns[position].default, catalog::column_default(cx, &table, position)?) {
        (ColumnDefault::Generated { .. }, _) => Some(vec![]),
        (_, Some(bound)) if expressions::volatility(&bound.expr) == Volatility::Volatile => {
            Some(vec![(position, RowExpr::compile(cx, bound)?)])
        }
        (_, Some(bound)) => {
            let value = RowExpr::compile(cx, bound)?.eval(cx, &[])?;
            if let Some(value) = value.non_null() {
                let column = &mut table.columns[position];
                codec::write_stored(value, column.ty, column.missing.insert(Vec::new()));
            }
            None
        }
        (_, None) => None,
    };
    match fill {
        Some(changes) => rewrite(cx, &old, table, &changes)?,
        None => catalog::put(cx, table)?,
    }
    store::domain::check_column(cx, oid, position)?;
    Ok(constraints)
}

/// Copies a table's rows into a new file, as `new` defines them. `changes` are computed from each old row.
pub(super) fn rewrite(cx: &mut Context, old: &TableDef, mut new: TableDef, changes: &[(usize, RowExpr)]) -> Result<()> {
    new.file = store::files::create_heap(cx)?;
    exec::rewrite(cx, old, &new, changes)?;
    truncate::replace_file(cx, old, new)
}

fn drop_column(cx: &mut Context, oid: Oid, name: &str, if_exists: bool, cascade: bool) -> Result<()> {
    let table = catalog::table(cx, oid)?;
    if if_exists && table.column(name).is_none() && !names::is_system_column(name) {
        cx.notice(error!(SUCCESSFUL_COMPLETION, "{}, skipping", names::undefined_column(&table.name, name)));
        return Ok(());
    }
    let column = names::column_to("drop", &table, name)?;
    removal::remove(cx, &[Target::Column(oid, column)], cascade)
}

fn change_options(
    cx: &mut Context,
    oid: Oid,
    change: impl Fn(ObjectKind, &catalog::TableOptions) -> Result<catalog::TableOptions>,
) -> Result<()> {
    let mut object = cx.catalog.object(oid).ok_or_else(|| catalog::vanished(oid))?;
    let (kind, options) = match &mut object {
        Object::Table(table) => (ObjectKind::Table, &mut Arc::make_mut(table).options),
        Object::Index(index) => (ObjectKind::Index, &mut Arc::make_mut(index).options),
        Object::View(view) => (ObjectKind::View, &mut Arc::make_mut(view).options),
        _ => return Err(Error::internal("this kind of relation has no storage parameters")),
    };
    *options = change(kind, options)?;
    if let Object::View(view) = &object {
        super::view::check_options(cx, view)?;
    }
    catalog::put(cx, object)
}

fn set_logged(cx: &mut Context, oid: Oid, logged: bool) -> Result<()> {
    let persistence = if logged { Persistence::Permanent } else { Persistence::Unlogged };
    let name = cx.catalog.name(oid);
    if cx.catalog.relation(oid).is_some_and(|relation| cx.catalog.is_temporary_schema(relation.schema())) {
        bail!(INVALID_TABLE_DEFINITION, "cannot change logged status of table \"{name}\" because it is temporary");
    }
    if let Some(sequence) = cx.catalog.sequence(oid) {
        return catalog::put(cx, SequenceDef { persistence, ..SequenceDef::clone(&sequence) });
    }
    let table = catalog::table(cx, oid)?;
    let parents = table.constraints.iter().filter_map(|rule| Some(rule.foreign_key()?.parent)).filter(|_| logged);
    let children = table.referenced_by.iter().map(|reference| reference.child).filter(|_| !logged);
    let mut linked = parents.chain(children).filter(|&other| other != oid).filter_map(|other| cx.catalog.table(other));
    if let Some(other) = linked.find(|other| other.persistence != persistence) {
        let (to, theirs) = if logged { ("logged", "unlogged") } else { ("unlogged", "logged") };
        let other = &other.name;
        bail!(
            INVALID_TABLE_DEFINITION,
            "could not change table \"{name}\" to {to} because it references {theirs} table \"{other}\""
        );
    }
    for owned in sequence::owned_by(cx, oid) {
        catalog::lock(cx, owned.oid, LockMode::AccessExclusive)?;
        set_logged(cx, owned.oid, logged)?;
    }
    catalog::put(cx, TableDef { persistence, ..TableDef::clone(&table) })
}
