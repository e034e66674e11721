//! Checks the expressions of a definition, and turns them into their stored form.

use surety_syntax::ast;
use surety_types::{Cast, CastContext, Result, Type, Volatility, bail, error};

use crate::bind::ExprUse;
use crate::catalog::{self, IndexKey, StoredExpr, TableDef};
use crate::ir::{Call, Callee, Expr, ExprKind};
use crate::session::Context;

fn prints_arguments(call: &Call) -> bool {
    matches!(call.callee, Callee::Builtin(function) if function.volatility == Volatility::Stable)
        && matches!(call.callee.name(), "||" | "quote_literal" | "quote_nullable")
}

/// The least predictable thing that an expression does.
pub(super) fn volatility(expr: &Expr) -> Volatility {
    let mut worst = Volatility::Immutable;
    let mut waiting = vec![expr];
    while let Some(expr) = waiting.pop() {
        worst = worst.max(match &expr.kind {
            // It returns its argument or fails.
            ExprKind::Call(call) if call.callee == Callee::System(&crate::store::domain::CAST) => Volatility::Immutable,
            // These are stable only because the text of some types is.
            ExprKind::Call(call) if prints_arguments(call) => {
                let casts = call.args.iter().filter_map(|arg| Cast::find(arg.ty, Type::TEXT, CastContext::Explicit));
                casts.map(Cast::volatility).max().unwrap_or(Volatility::Stable)
            }
            ExprKind::Call(call)
            | ExprKind::IsDistinct(call)
            | ExprKind::NullIf(call)
            | ExprKind::Quantified { call, .. } => call.callee.volatility(),
            ExprKind::Cast { cast, .. } => cast.volatility(),
            _ => Volatility::Immutable,
        });
        expr.each_operand(&mut |operand| waiting.push(operand));
    }
    worst
}

pub(super) fn capture(
    cx: &mut Context,
    table: &TableDef,
    expr: &ast::Expr,
    usage: ExprUse,
    column: Option<usize>,
) -> Result<(StoredExpr, Expr)> {
    let bind = |cx: &mut Context| catalog::bind_table_expr(cx, expr, table, usage, column.map(|i| &table.columns[i]));
    let (stored, bound) = catalog::capture(cx, expr.to_string(), Some(table), bind)?;
    Ok((stored, bound.expr))
}

pub(super) fn default(cx: &mut Context, table: &TableDef, column: usize, expr: &ast::Expr) -> Result<StoredExpr> {
    Ok(capture(cx, table, expr, ExprUse::Default, Some(column))?.0)
}

pub(super) fn check(cx: &mut Context, table: &TableDef, expr: &ast::Expr) -> Result<StoredExpr> {
    Ok(capture(cx, table, expr, ExprUse::Check, None)?.0)
}

/// `is_generated` tells which of the table's columns are generated, or are about to be.
pub(super) fn generation(
    cx: &mut Context,
    table: &TableDef,
    column: usize,
    expr: &ast::Expr,
    is_generated: &dyn Fn(usize) -> bool,
) -> Result<StoredExpr> {
    let (stored, bound) = capture(cx, table, expr, ExprUse::Generated, Some(column))?;
    if let Some(used) = stored.columns_of(table.oid).find(|&used| used == column || is_generated(used)) {
        let name = &table.columns[used].name;
        return Err(error!(
            INVALID_OBJECT_DEFINITION,
            "cannot use generated column \"{name}\" in column generation expression"
        )
        .with_detail("A generated column cannot reference another generated column."));
    }
    if volatility(&bound) != Volatility::Immutable {
        bail!(INVALID_OBJECT_DEFINITION, "generation expression is not immutable");
    }
    Ok(stored)
}

pub(super) fn index_key(cx: &mut Context, table: &TableDef, expr: &ast::Expr) -> Result<(IndexKey, Type)> {
    let (stored, bound) = capture(cx, table, expr, ExprUse::IndexExpr, None)?;
    check_immutable(&bound, "expression")?;
    let key = match bound.kind {
        ExprKind::Column(id) => IndexKey::Column(id.index()),
        _ => IndexKey::Expr(stored),
    };
    Ok((key, if bound.ty.is(Type::UNKNOWN) { Type::TEXT } else { bound.ty.with_collation(None) }))
}

pub(super) fn index_predicate(cx: &mut Context, table: &TableDef, expr: &ast::Expr) -> Result<StoredExpr> {
    let (stored, bound) = capture(cx, table, expr, ExprUse::IndexPredicate, None)?;
    check_immutable(&bound, "predicate")?;
    Ok(stored)
}

/// `part` is "expression" or "predicate".
pub(super) fn check_immutable(bound: &Expr, part: &str) -> Result<()> {
    if volatility(bound) != Volatility::Immutable {
        bail!(INVALID_OBJECT_DEFINITION, "functions in index {part} must be marked IMMUTABLE");
    }
    Ok(())
}
