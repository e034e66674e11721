//! CREATE, DROP, ENABLE and DISABLE TRIGGER.

use std::sync::Arc;

use surety_syntax::ast::{self, CreateTrigger, QualifiedName, Triggers};
use surety_types::{Error, Oid, Result, SqlState, bail, error};

use super::removal::{self, Target};
use super::{constraint, expressions, names};
use crate::access::{self, Need};
use crate::bind::ExprUse;
use crate::catalog::{
    self, Firing, LockMode, Relation, StoredExpr, TableDef, TriggerDef, TriggerOperation, TriggerTime,
};
use crate::exec::RowExpr;
use crate::session::Context;

/// The table or view, if it can have such a trigger.
fn subject(cx: &mut Context, create: &CreateTrigger) -> Result<Arc<TableDef>> {
    let relation = names::relation_for(
        cx,
        &create.table,
        LockMode::ShareRowExclusive,
        Need::Privilege(catalog::Privileges::TRIGGER),
    )?;
    let (is_instead, truncates) =
        (create.when == TriggerTime::InsteadOf, create.operations.contains(&TriggerOperation::Truncate));
    let detail = match &relation {
        Relation::Table(table) if table.materialized.is_none() => {
            is_instead.then_some("Tables cannot have INSTEAD OF triggers.")
        }
        Relation::View(_) if create.for_each_row && !is_instead => {
            Some("Views cannot have row-level BEFORE or AFTER triggers.")
        }
        Relation::View(_) if truncates => Some("Views cannot have TRUNCATE triggers."),
        Relation::View(_) if !create.transitions.is_empty() => Some("Triggers on views cannot have transition tables."),
        Relation::View(_) => None,
        other => {
            return Err(other.unfit(error!(WRONG_OBJECT_TYPE, "relation \"{}\" cannot have triggers", other.name())));
        }
    };
    if let Some(detail) = detail {
        return Err(
            error!(WRONG_OBJECT_TYPE, "\"{}\" is a {}", relation.name(), relation.kind_name()).with_detail(detail)
        );
    }
    let fault = match () {
        () if create.for_each_row && truncates => "TRUNCATE FOR EACH ROW triggers are not supported",
        () if is_instead && !create.for_each_row => "INSTEAD OF triggers must be FOR EACH ROW",
        () if is_instead && create.condition.is_some() => "INSTEAD OF triggers cannot have WHEN conditions",
        () if is_instead && !create.columns.is_empty() => "INSTEAD OF triggers cannot have column lists",
        () => return cx.catalog.as_table(relation.oid()).ok_or_else(|| catalog::vanished(relation.oid())),
    };
    bail!(FEATURE_NOT_SUPPORTED, "{fault}")
}

/// The names of the OLD and the NEW table.
fn transition_tables(create: &CreateTrigger) -> Result<[Option<String>; 2]> {
    let mut names = [None, None];
    for ast::Transition { is_new, name } in &create.transitions {
        let (which, own, other) = match is_new {
            true => ("NEW", "an INSERT", TriggerOperation::Delete),
            false => ("OLD", "a DELETE", TriggerOperation::Insert),
        };
        match create.operations[..] {
            _ if create.when != TriggerTime::After => {
                bail!(INVALID_OBJECT_DEFINITION, "transition table name can only be specified for an AFTER trigger")
            }
            [.., TriggerOperation::Truncate] => {
                bail!(FEATURE_NOT_SUPPORTED, "TRUNCATE triggers with transition tables are not supported")
            }
            [_, _, ..] => bail!(
                FEATURE_NOT_SUPPORTED,
                "transition tables cannot be specified for triggers with more than one event"
            ),
            _ if !create.columns.is_empty() => {
                bail!(FEATURE_NOT_SUPPORTED, "transition tables cannot be specified for triggers with column lists")
            }
            [only] if only == other => {
                bail!(INVALID_OBJECT_DEFINITION, "{which} TABLE can only be specified for {own} or UPDATE trigger")
            }
            _ => {}
        }
        if names[usize::from(*is_new)].replace(name.clone()).is_some() {
            bail!(INVALID_OBJECT_DEFINITION, "{which} TABLE cannot be specified multiple times");
        }
    }
    if names[0].is_some() && names[0] == names[1] {
        bail!(INVALID_OBJECT_DEFINITION, "OLD TABLE name and NEW TABLE name cannot be the same");
    }
    Ok(names)
}

pub(super) fn create(cx: &mut Context, create: &CreateTrigger) -> Result<()> {
    let table = subject(cx, create)?;
    let referenced =
        create.referenced.as_ref().map(|name| names::relation(cx, name, LockMode::AccessShare)).transpose()?;
    let [old_table, new_table] = transition_tables(create)?;
    let condition = create.condition.as_ref().map(|written| condition(cx, &table, create, written)).transpose()?;
    let function = crate::routine::find_trigger_function(cx, &create.function)?;
    if function != catalog::SUPPRESS_REDUNDANT_UPDATES.0 {
        access::require(cx, function, catalog::Privileges::EXECUTE)?;
    }
    let oid = match table.trigger(&create.name) {
        None => catalog::new_oid(cx)?,
        Some(_) if !create.or_replace => return Err(duplicate(&table.name, &create.name)),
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
        when: create.when,
        old_table,
        new_table,
        referenced: referenced.map(|relation| relation.oid()),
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
            () if is_new && create.when == TriggerTime::Before && column.is_generated() => {
                "BEFORE trigger's WHEN condition cannot reference NEW generated columns"
            }
            () => continue,
        };
        bail!(INVALID_OBJECT_DEFINITION, "{fault}");
    }
    Ok(stored)
}

fn duplicate(table: &str, name: &str) -> Error {
    error!(DUPLICATE_OBJECT, "trigger \"{name}\" for relation \"{table}\" already exists")
}

pub(super) fn find(cx: &Context, relation: &Relation, name: &str) -> Result<Arc<TriggerDef>> {
    let found = cx.catalog.as_table(relation.oid()).and_then(|table| table.trigger(name).cloned());
    found.ok_or_else(|| error!(UNDEFINED_OBJECT, "trigger \"{name}\" for table \"{}\" does not exist", relation.name()))
}

pub(super) fn open_to_rename(
    cx: &mut Context,
    table: &QualifiedName,
    name: &str,
    new: &str,
) -> Result<Arc<TriggerDef>> {
    let relation = names::relation_for(cx, table, LockMode::AccessExclusive, Need::Owner)?;
    let trigger = find(cx, &relation, name)?;
    if name != new && find(cx, &relation, new).is_ok() { Err(duplicate(relation.name(), new)) } else { Ok(trigger) }
}

pub(super) fn remove(cx: &mut Context, table: &QualifiedName, name: &str, if_exists: bool) -> Result<()> {
    let missing = match names::relation_for(cx, table, LockMode::AccessExclusive, Need::RelationOwner)
        .and_then(|relation| find(cx, &relation, name))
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
        Triggers::Named(name) => vec![find(cx, &Relation::Table(table), name)?],
        Triggers::All if table.has_foreign_keys() && !cx.is_superuser() => {
            let message = format!("permission denied: a foreign key of \"{}\" is a system trigger", table.name);
            return Err(
                error!(INSUFFICIENT_PRIVILEGE, "{message}").with_hint("TRIGGER USER leaves foreign keys alone.")
            );
        }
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
