//! Subqueries that stand in expressions.

use std::sync::Arc;

use surety_syntax::ast::{self, ExprKind as Written, Pos, Quantifier};
use surety_types::{Field, Result, RowShape, Type};

use super::operator::Side;
use crate::bind::clause::Clause;
use crate::bind::ids::Role;
use crate::bind::query::{BoundQuery, Unknowns};
use crate::bind::{Binder, Typed};
use crate::ir::{self, Expr, ExprKind, Subquery, SubqueryKind};

fn subquery(kind: SubqueryKind, query: ir::Query, ty: Type) -> Expr {
    Expr::new(ExprKind::Subquery(Box::new(Subquery { kind, query })), ty)
}

/// The fields of the record that a subquery's row makes.
pub(super) fn row_shape(query: &ir::Query) -> Arc<RowShape> {
    let fields = (1..).zip(&query.targets[..query.width]);
    let fields = fields.map(|(number, target): (usize, _)| Field { name: format!("f{number}"), ty: target.ty });
    Arc::new(RowShape { ty: Type::RECORD, fields: fields.collect() })
}

impl Binder<'_> {
    pub(super) fn subquery_expr(&mut self, written: &ast::Expr) -> Result<Expr> {
        let clause = self.clause();
        let is_matched = clause.allows_aggregates() || clause == Clause::GroupBy;
        let Some(known) = self.level().subqueries.as_ref().filter(|_| is_matched) else {
            return self.new_subquery_expr(written);
        };
        // Binding it again would give it other ids, and the two trees would differ.
        let text = written.to_string();
        if let Some((_, expr)) = known.iter().find(|(known, _)| *known == text && clause != Clause::SelectList) {
            return Ok(expr.clone());
        }
        let expr = self.new_subquery_expr(written)?;
        self.level().subqueries.get_or_insert_default().push((text, expr.clone()));
        Ok(expr)
    }

    fn new_subquery_expr(&mut self, written: &ast::Expr) -> Result<Expr> {
        let pos = written.pos;
        let (query, is_array) = match &written.kind {
            Written::SubqueryComparison { name, quantifier, left, query } => {
                return self.subquery_comparison(&self.symbol(name)?, *quantifier, left, query, pos);
            }
            Written::Exists(query) => {
                return Ok(subquery(SubqueryKind::Exists, *self.nested_query(query, pos)?.query, Type::BOOL));
            }
            Written::ArraySubquery(query) => (query, true),
            Written::Subquery(query) => (query, false),
            _ => return Err(surety_types::Error::internal("the expression is not a subquery")),
        };
        let query = *self.nested_query(query, pos)?.query;
        if query.width != 1 {
            fail!(pos, SYNTAX_ERROR, "subquery must return only one column");
        }
        let ty = query.targets[0].ty;
        Ok(match is_array {
            true => subquery(SubqueryKind::Array, query, if ty.is_array() { ty } else { self.array_type(ty, pos)? }),
            false => subquery(SubqueryKind::Scalar, query, ty),
        })
    }

    pub(in crate::bind) fn nested_query(&mut self, query: &ast::Query, pos: Pos) -> Result<BoundQuery> {
        if let Clause::Standalone(usage) = self.clause() {
            fail!(pos, FEATURE_NOT_SUPPORTED, "cannot use subquery in {}", usage.noun());
        }
        self.behind_barrier(Some("a subquery"), |binder| binder.query(query, Unknowns::AsText))
    }

    /// The subquery's only row, as a record.
    pub(in crate::bind) fn row_subquery(&self, bound: BoundQuery) -> Expr {
        subquery(SubqueryKind::Row, *bound.query, Type::RECORD)
    }

    pub(super) fn check_subquery_width(&self, bound: &BoundQuery, wanted: usize, pos: Pos) -> Result<()> {
        if bound.query.width != wanted {
            let amount = if bound.query.width > wanted { "many" } else { "few" };
            fail!(pos, SYNTAX_ERROR, "subquery has too {amount} columns");
        }
        Ok(())
    }

    fn subquery_comparison(
        &mut self,
        symbol: &str,
        quantifier: Quantifier,
        left: &ast::Expr,
        query: &ast::Query,
        pos: Pos,
    ) -> Result<Expr> {
        let bound = self.nested_query(query, pos)?;
        let left = match self.side(left)? {
            Side::Value(value) => vec![value],
            Side::Row(fields, _) => fields,
        };
        self.check_subquery_width(&bound, left.len(), pos)?;
        let outputs = bound.headings.iter().zip(&bound.query.targets);
        let columns: Vec<_> =
            outputs.map(|(heading, target)| self.id_for(Role::Local, &heading.name, target)).collect();
        let right = columns.iter().map(|&id| Typed::new(self.ids.expr(id), pos)).collect();
        let test = self.compare_rows(symbol, left, right, pos)?;
        let kind = SubqueryKind::Quantified { columns, test, all: quantifier == Quantifier::All };
        Ok(subquery(kind, *bound.query, Type::BOOL))
    }
}
