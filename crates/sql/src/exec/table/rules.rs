//! What a row must obey by itself: generated columns, NOT NULL and CHECK.

use surety_types::{Error, Result, Type, Value, codec, error};

use super::reader::ascending;
use crate::bind::ExprUse;
use crate::catalog::{self, ColumnDefault, ConstraintKind, TableDef};
use crate::exec::RowExpr;
use crate::session::Context;

/// The most of one value that the detail of an error shows.
const SHOWN_MAX_BYTES: usize = 64;

/// Computes a table's generated columns.
pub(super) struct Generated {
    exprs: Vec<(usize, RowExpr)>,
    /// The positions that they read, ascending.
    pub inputs: Vec<usize>,
}

impl Generated {
    pub fn new(cx: &mut Context, table: &TableDef) -> Result<Generated> {
        let mut exprs = Vec::new();
        for (position, column) in table.live_columns() {
            if let ColumnDefault::Generated { expr, .. } = &column.default {
                exprs.push((
                    position,
                    RowExpr::bound(catalog::bind_as(cx, table, expr, ExprUse::Generated, Some(position)))?,
                ));
            }
        }
        let inputs = ascending(exprs.iter().flat_map(|(_, expr)| expr.columns(table.columns.len())));
        Ok(Generated { exprs, inputs })
    }

    #[inline]
    pub fn fill(&self, cx: &mut Context, row: &mut [Value]) -> Result<()> {
        for (position, expr) in &self.exprs {
            row[*position] = expr.eval(cx, row)?;
        }
        Ok(())
    }
}

/// A table's CHECK constraints, by name, which is the order in which PostgreSQL tests them.
pub(super) struct Checks {
    conditions: Vec<(String, RowExpr)>,
    /// The columns whose NOT NULL is NOT VALID, and so is not marked in their definitions.
    required: Vec<usize>,
    /// The columns that have a domain, which is tested first.
    domains: Vec<(usize, Type)>,
    /// The positions that they read, ascending.
    pub inputs: Vec<usize>,
}

impl Checks {
    pub fn new(cx: &mut Context, table: &TableDef) -> Result<Checks> {
        let (mut conditions, mut required) = (Vec::new(), Vec::new());
        for constraint in table.constraints.iter().filter(|constraint| constraint.is_enforced()) {
            match &constraint.kind {
                ConstraintKind::Check(stored) => {
                    let condition = RowExpr::bound(catalog::bind_condition(cx, table, stored))?;
                    conditions.push((constraint.name.clone(), condition));
                }
                ConstraintKind::NotNull { column } if !constraint.is_valid() => required.push(*column),
                _ => {}
            }
        }
        conditions.sort_by(|a, b| a.0.cmp(&b.0));
        let types = table.live_columns().map(|(position, column)| (position, column.ty));
        let domains: Vec<_> = types.filter(|&(_, ty)| crate::store::domain::applies(cx, ty)).collect();
        let read = conditions.iter().flat_map(|(_, expr)| expr.columns(table.columns.len()));
        let inputs =
            ascending(read.chain(domains.iter().map(|&(position, _)| position)).chain(required.iter().copied()));
        Ok(Checks { conditions, required, domains, inputs })
    }

    /// The first that the row fails.
    #[inline]
    pub fn first_broken(&self, cx: &mut Context, row: &[Value]) -> Result<Option<Broken<'_>>> {
        for &(position, domain) in &self.domains {
            crate::store::domain::check(cx, domain, &row[position])?;
        }
        if let Some(&position) = self.required.iter().find(|&&position| row[position].is_null()) {
            return Ok(Some(Broken::NotNull(position)));
        }
        for (name, condition) in &self.conditions {
            if matches!(condition.eval(cx, row)?, Value::Bool(false)) {
                return Ok(Some(Broken::Check(name)));
            }
        }
        Ok(None)
    }
}

pub(in crate::exec) fn located(cx: &Context, table: &TableDef, error: Error) -> Error {
    error.with_table(cx.catalog.name(table.schema), &table.name)
}

fn shown(cx: &Context, value: &Value, ty: Type) -> Result<String> {
    value.non_null().map_or(Ok("null".to_owned()), |value| codec::to_text(value, ty, cx))
}

pub(super) fn describe(cx: &Context, parts: &[(String, Value, Type)]) -> Result<String> {
    let names: Vec<&str> = parts.iter().map(|(name, ..)| name.as_str()).collect();
    let values: Vec<String> = parts.iter().map(|(_, value, ty)| shown(cx, value, *ty)).collect::<Result<_>>()?;
    Ok(format!("({})=({})", names.join(", "), values.join(", ")))
}

/// As in "Key (a, b)=(1, 2)", for a value of each of the columns, or just "Key" if the user may not see them.
pub(in crate::exec) fn describe_columns(
    cx: &Context,
    table: &TableDef,
    columns: &[usize],
    key: &[Value],
) -> Result<String> {
    if !crate::access::may_read(cx, table.oid, columns.iter().copied()) {
        return Ok("Key".to_owned());
    }
    let part = |(&at, value): (&usize, &Value)| (table.columns[at].name.clone(), value.clone(), table.columns[at].ty);
    Ok(format!("Key {}", describe(cx, &columns.iter().zip(key).map(part).collect::<Vec<_>>())?))
}

pub(super) enum Broken<'a> {
    NotNull(usize),
    Check(&'a str),
}

pub(super) fn violation(cx: &Context, table: &TableDef, broken: Broken, row: &[Value]) -> Result<Error> {
    let mut values = Vec::new();
    for (position, column) in table.live_columns() {
        let text = shown(cx, &row[position], column.ty)?;
        let end = text.floor_char_boundary(SHOWN_MAX_BYTES);
        values.push(match column.default {
            ColumnDefault::Generated { stored: false, .. } => "virtual".to_owned(),
            _ if end < text.len() => format!("{}...", &text[..end]),
            _ => text,
        });
    }
    let relation = &table.name;
    let mut error = match broken {
        Broken::NotNull(position) => {
            let name = &table.columns[position].name;
            error!(
                NOT_NULL_VIOLATION,
                "null value in column \"{name}\" of relation \"{relation}\" violates not-null constraint"
            )
            .with_column(name)
        }
        Broken::Check(name) => {
            error!(CHECK_VIOLATION, "new row for relation \"{relation}\" violates check constraint \"{name}\"")
                .with_constraint(name)
        }
    };
    error.detail = crate::access::failing_row(cx, table, values);
    Ok(located(cx, table, error))
}
