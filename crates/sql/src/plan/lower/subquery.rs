//! Subqueries in expressions. EXISTS, NOT EXISTS and IN at the top of a filter become joins; the rest are subplans.

use surety_types::{Result, Type, Value};

use super::filtered;
use crate::ir::{ColumnId, Expr, ExprKind, JoinKind, Subquery, SubqueryKind};
use crate::plan::expr::{as_column, as_constant, as_equality, boolean, conjuncts};
use crate::plan::{ColumnSet, Node, Op, Planner, Rows, Subplan};

/// Removes from the top of a tree whatever cannot change whether it has a row.
fn for_existence(mut node: Node) -> Node {
    loop {
        let removable = match &node.op {
            Op::Sort { .. } | Op::Unique(_) | Op::Compute(_) | Op::Window(_) => true,
            Op::Limit { offset: None, count: Some(count), .. } => matches!(as_constant(count), Some(Value::Int(1..))),
            Op::Aggregate(aggregate) => !aggregate.keys.is_empty() && aggregate.empty_sets.is_none(),
            _ => false,
        };
        if !removable {
            return node;
        }
        node = node.inputs.remove(0);
    }
}

impl Planner<'_> {
    pub(super) fn lower_filter(&mut self, mut node: Node, filter: Option<Expr>) -> Result<Node> {
        let mut rest = Vec::new();
        for part in filter.map_or_else(Vec::new, conjuncts) {
            let is_exists =
                |expr: &Expr| matches!(&expr.kind, ExprKind::Subquery(sub) if sub.kind == SubqueryKind::Exists);
            let (negated, part) = match part.kind {
                ExprKind::Not(arg) if is_exists(&arg) => (true, *arg),
                _ => (false, part),
            };
            let Subquery { kind, query } = match part.kind {
                ExprKind::Subquery(subquery)
                    if matches!(subquery.kind, SubqueryKind::Exists | SubqueryKind::Quantified { all: false, .. }) =>
                {
                    *subquery
                }
                _ => {
                    rest.push(part);
                    continue;
                }
            };
            let rows = self.lower_for(&kind, query)?;
            let (inner, on) = match kind {
                SubqueryKind::Quantified { columns, test, .. } => {
                    (self.merge_rows(rows, &columns, false), self.predicates(Some(test))?)
                }
                _ => {
                    let inner = for_existence(rows.node);
                    if !self.outer_columns(&inner).overlaps(&node.produces()) {
                        let rows = Rows { node: inner, outputs: Vec::new() };
                        let index = self.add_subplan(SubqueryKind::Exists, rows)?;
                        let test = Expr::new(ExprKind::Subplan(index), Type::BOOL);
                        rest.push(if negated { Expr::new(ExprKind::Not(Box::new(test)), Type::BOOL) } else { test });
                        continue;
                    }
                    (inner, Vec::new())
                }
            };
            let kind = if negated { JoinKind::Anti } else { JoinKind::Semi };
            node = Node::new(Op::Join { kind, on }, vec![node, inner]);
        }
        rest.push(boolean(true));
        let predicates = self.predicates(Some(Expr::new(ExprKind::And(rest), Type::BOOL)))?;
        Ok(filtered(node, predicates))
    }

    /// The select list of EXISTS is dropped before its constants can raise an error.
    fn lower_for(&mut self, kind: &SubqueryKind, mut query: crate::ir::Query) -> Result<Rows> {
        if *kind == SubqueryKind::Exists && query.distinct == crate::ir::Distinct::No && query.order_by.is_empty() {
            (query.targets, query.width) = (Vec::new(), 0);
        }
        self.lower_query(query)
    }

    pub(in crate::plan) fn plan_subquery(&mut self, subquery: Subquery) -> Result<usize> {
        let Subquery { mut kind, query } = subquery;
        let mut rows = self.lower_for(&kind, query)?;
        match &mut kind {
            SubqueryKind::Exists => rows = Rows { node: for_existence(rows.node), outputs: Vec::new() },
            SubqueryKind::Quantified { columns, test, .. } => {
                columns.iter().for_each(|id| self.aliases[id.index()] = None);
                self.simplify(test)?;
                self.move_conversions(&mut rows, columns, test);
            }
            _ => {}
        }
        self.add_subplan(kind, rows)
    }

    /// Rewrites `a = column::numeric` so that the subquery itself converts, and its rows can be looked up by value.
    fn move_conversions(&mut self, rows: &mut Rows, columns: &mut [ColumnId], test: &mut Expr) {
        let mut parts = conjuncts(test.clone());
        if parts.len() != columns.len() {
            return;
        }
        let converted = |part: &Expr, id: ColumnId| {
            let (outer, inner) = as_equality(part)?;
            let ExprKind::Cast { arg, cast } = &inner.kind else { return None };
            (as_column(arg) == Some(id) && !cast.is_noop() && !self.columns_of(outer).contains(id)).then_some(*cast)
        };
        let casts: Vec<_> = parts.iter().zip(&*columns).map(|(part, &id)| converted(part, id)).collect();
        if casts.iter().all(Option::is_none) {
            return;
        }
        for (position, cast) in casts.into_iter().enumerate() {
            if let (Some(cast), ExprKind::Call(call)) = (cast, &mut parts[position].kind) {
                let arg = Box::new(rows.outputs[position].clone());
                rows.outputs[position] = Expr::new(ExprKind::Cast { arg, cast }, cast.to);
                columns[position] = self.new_column("", cast.to);
                call.args[1] = self.column(columns[position]);
            }
        }
        *test = Expr::new(ExprKind::And(parts), Type::BOOL);
    }

    fn add_subplan(&mut self, kind: SubqueryKind, rows: Rows) -> Result<usize> {
        let rows = self.finish(rows, (kind == SubqueryKind::Exists).then_some(1.0))?;
        let mut uses = self.depends_of(&rows);
        let depends: Vec<ColumnId> = uses.iter().collect();
        // A subquery that depends on nothing runs once, whatever it calls.
        let mut volatile = !depends.is_empty()
            && (self.is_volatile_tree(&rows.node) || rows.outputs.iter().any(|output| self.is_volatile(output)));
        let mut probe = None;
        if let SubqueryKind::Quantified { columns, test, all } = &kind {
            let own: ColumnSet = columns.iter().copied().collect();
            self.add_columns(test, &mut uses);
            uses.remove_all(&own);
            volatile |= self.is_volatile(test);
            let parts = conjuncts(test.clone());
            if !all && !volatile && depends.is_empty() && parts.len() == columns.len() {
                let outer_side = |(part, &id): (&Expr, &ColumnId)| {
                    let (outer, inner) = as_equality(part)?;
                    (as_column(inner) == Some(id) && !self.columns_of(outer).overlaps(&own)).then(|| outer.clone())
                };
                probe = parts.iter().zip(columns).map(outer_side).collect();
            }
        }
        self.subplans.push(Subplan { kind, rows, depends, uses, volatile, probe });
        Ok(self.subplans.len() - 1)
    }

    /// The outer registers that a finished tree and its outputs read.
    pub(super) fn depends_of(&self, rows: &Rows) -> ColumnSet {
        let mut depends = self.columns_of_all(&rows.outputs);
        depends.remove_all(&rows.node.produces());
        depends.extend(rows.node.depends.iter().copied());
        depends
    }
}
