//! Tests a new constraint on the rows that a table already has. The caller's locks keep writers out.

use surety_types::{Error, Result, Value, error};

use super::foreign_key::Link;
use crate::catalog::{self, ConstraintDef, ConstraintKind, TableDef};
use crate::exec::RowExpr;
use crate::exec::hold::{HashRows, hash_of};
use crate::exec::table::{RowReader, ascending, located};
use crate::session::Context;

pub(in crate::exec) fn contains_nulls(cx: &Context, table: &TableDef, column: usize) -> Error {
    let name = &table.columns[column].name;
    let error = error!(NOT_NULL_VIOLATION, "column \"{name}\" of relation \"{}\" contains null values", table.name);
    located(cx, table, error.with_column(name))
}

pub(crate) fn validate(cx: &mut Context, table: &TableDef, constraint: &ConstraintDef) -> Result<()> {
    let reader = RowReader::new(cx, table)?;
    match &constraint.kind {
        ConstraintKind::NotNull { column } => {
            let snapshot = cx.engine.snapshot();
            reader.each_row(cx, &snapshot, &[*column], |cx, _, row| match row[*column] {
                Value::Null => Err(contains_nulls(cx, table, *column)),
                _ => Ok(()),
            })
        }
        ConstraintKind::Check(stored) => {
            let condition = RowExpr::bound(catalog::bind_condition(cx, table, stored))?;
            let (snapshot, name) = (cx.engine.snapshot(), &constraint.name);
            reader.each_row(cx, &snapshot, &ascending(condition.columns(table.columns.len())), |cx, _, row| {
                if !matches!(condition.eval(cx, row)?, Value::Bool(false)) {
                    return Ok(());
                }
                let message =
                    format!("check constraint \"{name}\" of relation \"{}\" is violated by some row", table.name);
                Err(located(cx, table, error!(CHECK_VIOLATION, "{message}").with_constraint(name)))
            })
        }
        ConstraintKind::ForeignKey(key) => {
            let mut link = Link::new(cx, table.oid, constraint)?;
            let (snapshot, limit) = (cx.engine.snapshot(), cx.settings().maintenance_work_mem_bytes);
            // Keys known to have a parent.
            let (mut found, mut stored) = (HashRows::default(), Vec::new());
            reader.each_row(cx, &snapshot, &ascending(key.columns.iter().copied()), |cx, _, row| {
                stored.clear();
                stored.extend(key.columns.iter().map(|&position| row[position].clone()));
                let hash = hash_of(&stored, 0);
                if found.find(hash, &stored).is_some() {
                    return Ok(());
                }
                if !found.exceeds(limit) {
                    found.insert(hash, &stored);
                }
                let violation = link.check_key(cx, &stored, |cx, parents, key| {
                    parents.start(cx, &snapshot, key)?;
                    Ok(parents.next(cx, &snapshot, key)?.is_some())
                });
                violation?.map_or(Ok(()), Err)
            })
        }
        ConstraintKind::PrimaryKey { .. } | ConstraintKind::Unique { .. } => Ok(()),
    }
}
