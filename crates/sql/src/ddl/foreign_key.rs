//! Defining a foreign key. Enforcing it is the store's job.

use surety_syntax::ast;
use surety_types::{Oid, Result, bail, error};

use super::constraint;
use super::names::{self, Avoid};
use crate::access::{self, Need};
use crate::catalog::{self, ConstraintKind, ForeignKey, LockMode, MAX_INDEX_COLUMNS, Persistence, ReferentialAction};
use crate::catalog::{Relation, TableDef};
use crate::exec;
use crate::session::Context;

fn positions(table: &TableDef, columns: &[String]) -> Result<Vec<usize>> {
    if columns.len() > MAX_INDEX_COLUMNS {
        bail!(TOO_MANY_COLUMNS, "cannot have more than {MAX_INDEX_COLUMNS} keys in a foreign key");
    }
    let position = |name: &String| {
        table.column(name).ok_or_else(|| match names::is_system_column(name) {
            true => error!(FEATURE_NOT_SUPPORTED, "system columns cannot be used in foreign keys"),
            false => error!(UNDEFINED_COLUMN, "column \"{name}\" referenced in foreign key constraint does not exist"),
        })
    };
    columns.iter().map(position).collect()
}

/// The columns that are pointed at, and the unique index over them.
fn target(parent: &TableDef, columns: &[String]) -> Result<(Vec<usize>, Oid)> {
    let name = &parent.name;
    if columns.is_empty() {
        let Some(key) = parent.primary_key() else {
            bail!(UNDEFINED_OBJECT, "there is no primary key for referenced table \"{name}\"");
        };
        if key.deferrable {
            bail!(
                OBJECT_NOT_IN_PREREQUISITE_STATE,
                "cannot use a deferrable primary key for referenced table \"{name}\""
            );
        }
        return Ok((key.plain_columns().unwrap_or_default(), key.oid));
    }
    let columns = positions(parent, columns)?;
    if columns.iter().enumerate().any(|(i, column)| columns[..i].contains(column)) {
        bail!(INVALID_FOREIGN_KEY, "foreign key referenced-columns list must not contain duplicates");
    }
    let covers = |keys: Vec<usize>| keys.len() == columns.len() && columns.iter().all(|column| keys.contains(column));
    let fitting = parent.indexes.iter().filter(|index| index.unique && index.predicate.is_none());
    match fitting.filter(|index| index.plain_columns().is_some_and(covers)).min_by_key(|index| index.deferrable) {
        Some(index) if index.deferrable => bail!(
            OBJECT_NOT_IN_PREREQUISITE_STATE,
            "cannot use a deferrable unique constraint for referenced table \"{name}\""
        ),
        Some(index) => Ok((columns, index.oid)),
        None => bail!(
            INVALID_FOREIGN_KEY,
            "there is no unique constraint matching given keys for referenced table \"{name}\""
        ),
    }
}

fn check_persistence(table: &TableDef, parent: &TableDef) -> Result<()> {
    let rule = match (table.persistence, parent.persistence) {
        (Persistence::Permanent, Persistence::Unlogged | Persistence::Temporary(_)) => {
            "permanent tables may reference only permanent"
        }
        (Persistence::Unlogged, Persistence::Temporary(_)) => {
            "unlogged tables may reference only permanent or unlogged"
        }
        (Persistence::Temporary(_), Persistence::Permanent | Persistence::Unlogged) => {
            "temporary tables may reference only temporary"
        }
        _ => return Ok(()),
    };
    bail!(INVALID_TABLE_DEFINITION, "constraints on {rule} tables")
}

/// Refuses a key whose columns cannot be compared with those that they point at.
pub(super) fn check_types(
    cx: &Context,
    name: &str,
    table: &TableDef,
    parent: &TableDef,
    key: &ForeignKey,
) -> Result<()> {
    for (&from, &to) in key.columns.iter().zip(&key.parent_columns) {
        let (from, to) = (&table.columns[from], &parent.columns[to]);
        if !exec::can_reference(from.ty, to.ty) {
            return Err(error!(DATATYPE_MISMATCH, "foreign key constraint \"{name}\" cannot be implemented")
                .with_detail(format!(
                    "Key columns \"{}\" of the referencing table and \"{}\" of the referenced table are of \
                     incompatible types: {} and {}.",
                    from.name,
                    to.name,
                    from.ty.name(cx),
                    to.ty.name(cx)
                )));
        }
    }
    Ok(())
}

fn check_generated(table: &TableDef, key: &ForeignKey) -> Result<()> {
    use ReferentialAction::{Cascade, SetDefault, SetNull};
    let event = match (key.on_update, key.on_delete) {
        _ if !key.columns.iter().any(|&column| table.columns[column].is_generated()) => return Ok(()),
        (Cascade | SetNull | SetDefault, _) => "UPDATE",
        (_, SetNull | SetDefault) => "DELETE",
        _ => return Ok(()),
    };
    bail!(SYNTAX_ERROR, "invalid ON {event} action for foreign key constraint containing generated column")
}

pub(super) fn add(cx: &mut Context, oid: Oid, constraint: &ast::Constraint, written: &ast::ForeignKey) -> Result<()> {
    if let Some(name) = &constraint.name {
        constraint::check_name_is_free(cx, oid, name)?;
    }
    let parent = match names::relation_for(cx, &written.table, LockMode::ShareRowExclusive, Need::Interest)? {
        Relation::Table(parent) if parent.materialized.is_none() => parent,
        _ => bail!(WRONG_OBJECT_TYPE, "referenced relation \"{}\" is not a table", written.table.name),
    };
    let table = catalog::table(cx, oid)?;
    check_persistence(&table, &parent)?;
    let columns = positions(&table, &written.columns)?;
    let mut on_delete_columns = Vec::new();
    for column in positions(&table, &written.on_delete_columns)? {
        if !columns.contains(&column) {
            let name = &table.columns[column].name;
            bail!(
                INVALID_COLUMN_REFERENCE,
                "column \"{name}\" referenced in ON DELETE SET action must be part of foreign key"
            );
        }
        on_delete_columns.extend((!on_delete_columns.contains(&column)).then_some(column));
    }
    let (parent_columns, parent_index) = target(&parent, &written.referenced_columns)?;
    access::require_on_columns(cx, parent.oid, catalog::Privileges::REFERENCES, &parent_columns)?;
    let key = ForeignKey {
        columns,
        parent: parent.oid,
        parent_columns,
        parent_index,
        match_full: written.match_full,
        on_update: written.on_update,
        on_delete: written.on_delete,
        on_delete_columns,
    };
    check_generated(&table, &key)?;
    if key.columns.len() != key.parent_columns.len() {
        bail!(INVALID_FOREIGN_KEY, "number of referencing and referenced columns for foreign key disagree");
    }
    let name = constraint.name.clone();
    let name = name.unwrap_or_else(|| names::choose(cx, &table, &written.columns, "fkey", Avoid::Constraints));
    check_types(cx, &name, &table, &parent, &key)?;
    let timing = constraint::timing(constraint.deferrable, constraint.initially_deferred);
    let added = constraint::record(cx, oid, name, ConstraintKind::ForeignKey(key), timing, constraint.validity)?;
    if added.is_valid() { exec::validate(cx, &table, &added) } else { Ok(()) }
}
