//! CREATE, DROP, ENABLE and DISABLE TRIGGER.

use std::sync::Arc;

use surety_syntax::ast::{self, CreateTrigger, QualifiedName, Triggers};
use surety_types::{Error, Oid, Result, SqlState, bail, error};

use super::removal::{self, Target};
use super::{constraint, expressions, names};
use crate::access::{self, Need};
use crate::bind::ExprUse;
use crate::catalog::{self, Firing, LockMode, Relation, StoredExpr, TableDef, TriggerDef, TriggerOperation};
use crate::exec::RowExpr;
use crate::session::Context;

pub(super) fn create(cx: &mut Context, create: &CreateTrigger) -> Result<()> {
    let table = match names::relation_for(
        cx,
        &create.table,
        LockMode::ShareRowExclusive,
        Need::Privilege(catalog::Privileges::TRIGGER),
    )? {
        Relation::Table(table) if table.materialized.is_none() => table,
        Relation::View(view) if create.for_each_row => {
            return Err(error!(WRONG_OBJECT_TYPE, "\"{}\" is a view", view.name)
                .with_detail("Views cannot have row-level BEFORE or AFTER triggers."));
        }
        Relation::View(_) => return Err(Error::unsupported("a trigger on a view")),
        other => {
            return Err(other.unfit(error!(WRONG_OBJECT_TYPE, "relation \"{}\" cannot have triggers", other.name())));
        }
    };
    if create.for_each_row && create.operations.contains(&TriggerOperation::Truncate) {
        bail!(FEATURE_NOT_SUPPORTED, "TRUNCATE FOR EACH ROW triggers are not supported");
    }
    let condition = create.condition.as_ref().map(|written| condition(cx, &table, create, written)).transpose()?;
    let function = crate::routine::find_trigger_function(cx, &create.function)?;
    access::require(cx, function, catalog::Privileges::EXECUTE)?;
    let oid = match table.trigger(&create.name) {
        None => catalog::new_oid(cx)?,
        Some(_) if !create.or_replace => return Err(duplicate(&table, &create.name)),
        Some(old) if old.timing.is_some() => {
            bail!(DUPLICATE_OBJECT, "trigger \"{}\" for relation \"{}\" is a constraint trigger", old.name, table.name)
        }
        Some(old) => old.oid,
    };
    let mut columns = Vec::new();
    for name in &create.columns {
        let position = table.column(name).ok_or_else(|| names::undefined_column(&table.name, name))?;
        if columns.contains(&position) {
            bail!(DUPLICATE_COLUMN, "column \"{name}\" specified more than once");
        }
        columns.push(position);
    }
    let trigger = TriggerDef {
        oid,
        table: table.oid,
        name: create.name.clone(),
        before: create.before,
        for_each_row: create.for_each_row,
        operations: create.operations.clone(),
        columns,
        condition,
        function,
        args: create.args.clone(),
        timing: create.is_constraint.then(|| constraint::timing(create.deferrable, create.initially_deferred)),
        firing: Firing::Origin,
    };
    catalog::put(cx, trigger)
}

fn condition(cx: &mut Context, table: &TableDef, create: &CreateTrigger, written: &ast::Expr) -> Result<StoredExpr> {
    let (stored, _) = expressions::capture(cx, table, written, ExprUse::TriggerWhen, None)?;
    let bound = catalog::bind_as(cx, table, &stored, ExprUse::TriggerWhen, None)?;
    let width = table.columns.len();
    for id in RowExpr::compile(cx, bound)?.columns(2 * width) {
        let (is_new, column) = (id >= width, &table.columns[id % width]);
        let fault = match () {
            () if !create.for_each_row => "statement trigger's WHEN condition cannot reference column values",
            () if !is_new && create.operations.contains(&TriggerOperation::Insert) => {
                "INSERT trigger's WHEN condition cannot reference OLD values"
            }
            () if is_new && create.operations.contains(&TriggerOperation::Delete) => {
                "DELETE trigger's WHEN condition cannot reference NEW values"
            }
            () if is_new && create.before && column.is_generated() => {
                "BEFORE trigger's WHEN condition cannot reference NEW generated columns"
            }
            () => continue,
        };
        bail!(INVALID_OBJECT_DEFINITION, "{fault}");
    }
    Ok(stored)
}

fn duplicate(table: &TableDef, name: &str) -> Error {
    error!(DUPLICATE_OBJECT, "trigger \"{name}\" for relation \"{}\" already exists", table.name)
}

pub(super) fn find(relation: &Relation, name: &str) -> Result<Arc<TriggerDef>> {
    let found = if let Relation::Table(table) = relation { table.trigger(name).cloned() } else { None };
    found.ok_or_else(|| error!(UNDEFINED_OBJECT, "trigger \"{name}\" for table \"{}\" does not exist", relation.name()))
}

pub(super) fn open_to_rename(
    cx: &mut Context,
    table: &QualifiedName,
    name: &str,
    new: &str,
) -> Result<Arc<TriggerDef>> {
    let table = names::table(cx, table, LockMode::AccessExclusive, Need::Owner)?;
    let trigger = find(&Relation::Table(table.clone()), name)?;
    if name != new && table.trigger(new).is_some() { Err(duplicate(&table, new)) } else { Ok(trigger) }
}

pub(super) fn remove(cx: &mut Context, table: &QualifiedName, name: &str, if_exists: bool) -> Result<()> {
    let missing = match names::relation_for(cx, table, LockMode::AccessExclusive, Need::RelationOwner)
        .and_then(|relation| find(&relation, name))
    {
        Ok(trigger) => return removal::remove(cx, &[Target::Object(trigger.oid)], false),
        Err(error) => error,
    };
    let skipped = match missing.state {
        SqlState::UNDEFINED_OBJECT if if_exists => {
            format!("trigger \"{name}\" for relation \"{table}\" does not exist")
        }
        SqlState::UNDEFINED_TABLE | SqlState::UNDEFINED_SCHEMA if if_exists => missing.message.clone(),
        _ => return Err(missing),
    };
    cx.notice(error!(SUCCESSFUL_COMPLETION, "{skipped}, skipping"));
    Ok(())
}

pub(super) fn set_firing(cx: &mut Context, table: Oid, which: &Triggers, firing: Firing) -> Result<()> {
    let table = catalog::table(cx, table)?;
    let chosen = match which {
        Triggers::Named(name) => vec![find(&Relation::Table(table), name)?],
        Triggers::All if table.has_foreign_keys() => {
            let own = table.constraints.iter().filter(|rule| rule.foreign_key().is_some()).map(|rule| rule.oid);
            let keys = own.chain(table.referenced_by.iter().map(|key| key.constraint));
            let unenforced = keys.filter(|_| firing == Firing::Never).collect();
            catalog::put(cx, TableDef { unenforced, ..TableDef::clone(&table) })?;
            table.triggers.clone()
        }
        Triggers::All | Triggers::User => table.triggers.clone(),
    };
    chosen.into_iter().try_for_each(|trigger| catalog::put(cx, TriggerDef { firing, ..Arc::unwrap_or_clone(trigger) }))
}
