//! The name that an output column gets from its expression.

use surety_syntax::ast::{Accessor, Expr, ExprKind, Query, QueryBody};

use crate::ir;

const NAMELESS: &str = "?column?";

/// `bound` is what the expression became.
pub(in crate::bind) fn output_name(expr: &Expr, bound: &ir::Expr, columns: &ir::Columns) -> String {
    // A type's name, or "case", serves only if nothing further in has a name.
    let mut fallback = None;
    let mut expr = expr;
    let name = loop {
        expr = match &expr.kind {
            ExprKind::Column(names) | ExprKind::Star(names) => break names.last().map(String::as_str),
            ExprKind::Call(call) => break Some(&call.name.name),
            ExprKind::Json(json) if !json.construct.form.is_test() => break Some(&json.call.name.name),
            ExprKind::Current(value, _) => break Some(value.keyword()),
            ExprKind::NullIf(..) => break Some("nullif"),
            ExprKind::Coalesce(_) => break Some("coalesce"),
            ExprKind::Greatest(_) => break Some("greatest"),
            ExprKind::Least(_) => break Some("least"),
            ExprKind::Grouping(_) => break Some("grouping"),
            ExprKind::MergeAction => break Some("merge_action"),
            ExprKind::Exists(_) => break Some("exists"),
            ExprKind::Array(_) | ExprKind::ArraySubquery(_) => break Some("array"),
            ExprKind::Row(_) => break Some("row"),
            ExprKind::Collate { operand, .. } => operand,
            ExprKind::Access { operand, path } => match path.iter().rfind(|step| matches!(step, Accessor::Field(_))) {
                Some(Accessor::Field(name)) => break Some(name),
                _ => operand,
            },
            ExprKind::Cast { operand, to } => {
                fallback.get_or_insert(to.name.name.as_str());
                operand
            }
            ExprKind::Case { otherwise, .. } => {
                fallback.get_or_insert("case");
                match otherwise {
                    Some(otherwise) => otherwise,
                    None => break None,
                }
            }
            ExprKind::Subquery(query) => {
                fallback = None;
                match first_select(query) {
                    QueryBody::Select(select) => match select.items.first() {
                        Some(item) if item.alias.is_some() => break item.alias.as_deref(),
                        Some(item) if !matches!(item.expr.kind, ExprKind::Star(_)) => &item.expr,
                        _ => break subquery_column(bound, columns),
                    },
                    _ => break Some("column1"),
                }
            }
            _ => break None,
        };
    };
    name.or(fallback).unwrap_or(NAMELESS).to_owned()
}

fn first_select(mut query: &Query) -> &QueryBody {
    while let QueryBody::SetOperation { left, .. } = &query.body {
        query = left;
    }
    &query.body
}

/// The name of the column that `(SELECT * ...)` selects.
fn subquery_column<'a>(mut bound: &ir::Expr, columns: &'a ir::Columns) -> Option<&'a str> {
    loop {
        bound = match &bound.kind {
            ir::ExprKind::Column(id) => return Some(&columns.get(*id).name),
            ir::ExprKind::Cast { arg, .. } => arg,
            ir::ExprKind::Subquery(subquery) => subquery.query.targets.first()?,
            _ => return None,
        };
    }
}
