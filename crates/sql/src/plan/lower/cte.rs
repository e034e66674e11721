//! Common table expressions. One that is used once and has no effects merges into its user, like a view.

use std::collections::BTreeMap;

use surety_types::{Error, Result, Type};

use crate::ir::{Action, Body, ColumnId, Cte, CteId, Expr, ExprKind, FromItem, MergeClause, Modify, Query, Source};
use crate::plan::{CtePlan, Node, Op, Planner, Rows};

/// Where the rows of a common table expression come from.
pub(in crate::plan) enum CteSource {
    /// Its only user takes the tree.
    Inline(Option<Box<Rows>>),
    /// A position in [`Plan::ctes`](crate::plan::Plan).
    Shared(usize),
    WorkTable {
        table: usize,
        round: ColumnId,
    },
}

impl Planner<'_> {
    /// `count_rest` counts the uses in the statement that the list belongs to.
    pub(super) fn lower_ctes(&mut self, ctes: Vec<Cte>, count_rest: &dyn Fn(&mut UseCounts)) -> Result<()> {
        if ctes.is_empty() {
            return Ok(());
        }
        let mut counts = UseCounts::default();
        count_rest(&mut counts);
        counts.ctes(&ctes);
        if counts.too_deep {
            return Err(Error::stack_depth());
        }
        for Cte { id, name, body, materialized } in ctes {
            let uses = counts.uses.get(&id.0).copied().unwrap_or(0);
            let writes = matches!(body, Body::Modify(_));
            if uses == 0 && !writes {
                continue;
            }
            let rows = self.lower_body(body)?;
            let volatile = self.is_volatile_tree(&rows.node) || rows.outputs.iter().any(|expr| self.is_volatile(expr));
            let mut recursive = false;
            rows.node.each_node(&mut |node| recursive |= matches!(node.op, Op::Recursive { .. }));
            let source = if uses == 1 && !materialized && !volatile && !recursive {
                CteSource::Inline(Some(Box::new(rows)))
            } else {
                let rows = self.finish(rows, None)?;
                let depends = self.depends_of(&rows).iter().collect();
                self.ctes.push(CtePlan { name, rows, depends, writes });
                CteSource::Shared(self.ctes.len() - 1)
            };
            self.scope.push((id, source));
        }
        Ok(())
    }

    pub(super) fn lower_cte_use(
        &mut self,
        id: CteId,
        work_table: bool,
        like: &[ColumnId],
        alias: String,
    ) -> Result<Rows> {
        let wanted = |source: &CteSource| matches!(source, CteSource::WorkTable { .. }) == work_table;
        let missing = || Error::internal("a common table expression is used outside its scope");
        let at = self.scope.iter().rposition(|(other, source)| *other == id && wanted(source)).ok_or_else(missing)?;
        if let CteSource::Inline(rows) = &mut self.scope[at].1 {
            return rows.take().map(|rows| *rows).ok_or_else(missing);
        }
        let infos: Vec<_> = like.iter().map(|&id| self.columns.get(id).clone()).collect();
        let columns: Vec<ColumnId> = infos.iter().map(|info| self.new_column(&info.name, info.ty)).collect();
        let outputs = columns.iter().map(|&id| self.column(id)).collect();
        let op = match self.scope[at].1 {
            CteSource::Shared(cte) => Op::CteScan { cte, columns, depends: self.ctes[cte].depends.clone(), alias },
            CteSource::WorkTable { table, round } => Op::WorkTable { table, round, columns, alias },
            CteSource::Inline(_) => return Err(missing()),
        };
        Ok(Rows { node: Node::leaf(op), outputs })
    }

    pub(super) fn lower_recursive(
        &mut self,
        id: CteId,
        all: bool,
        base: Query,
        step: Query,
        columns: Vec<ColumnId>,
    ) -> Result<Node> {
        let (table, round) = (self.work_tables, self.new_column("round", Type::INT8));
        self.work_tables += 1;
        let base = self.lower_query(base)?;
        self.scope.push((id, CteSource::WorkTable { table, round }));
        let step = self.lower_query(step)?;
        let op = Op::Recursive { table, round, all, columns, sources: vec![base.outputs, step.outputs] };
        Ok(Node::new(op, vec![base.node, step.node]))
    }
}

/// Counts how often each common table expression is named.
#[derive(Default)]
pub(super) struct UseCounts {
    uses: BTreeMap<u32, usize>,
    too_deep: bool,
}

impl UseCounts {
    fn may_descend(&mut self) -> bool {
        self.too_deep |= surety_os::stack::is_low();
        !self.too_deep
    }

    fn ctes(&mut self, ctes: &[Cte]) {
        for cte in ctes {
            match &cte.body {
                Body::Query(query) => self.query(query),
                Body::Modify(modify) => self.modify(modify),
            }
        }
    }

    pub fn query(&mut self, query: &Query) {
        if !self.may_descend() {
            return;
        }
        self.ctes(&query.ctes);
        query.from.iter().for_each(|item| self.item(item));
        let visit = &mut |expr: &Expr| self.expr(expr);
        query.targets.iter().chain(&query.filter).chain(&query.offset).chain(&query.limit).for_each(&mut *visit);
        query.windows.iter().for_each(|call| call.each_expr(visit));
        query.set_calls.iter().flat_map(|(_, call)| &call.args).for_each(&mut *visit);
        if let Some(grouping) = &query.grouping {
            grouping.keys.iter().chain(&grouping.having).for_each(&mut *visit);
            grouping.aggregates.iter().for_each(|(_, call)| call.each_expr(visit));
        }
    }

    pub fn modify(&mut self, modify: &Modify) {
        self.ctes(&modify.ctes);
        let mut exprs: Vec<&Expr> = modify.returning.iter().chain(&modify.checks).collect();
        match &modify.action {
            Action::Insert { source, on_conflict } => {
                self.query(source);
                let update = on_conflict.iter().flat_map(|conflict| &conflict.update);
                exprs.extend(update.flat_map(|update| update.set.exprs().chain(&update.filter)));
            }
            Action::Update { from, filter, set } => {
                from.iter().for_each(|item| self.item(item));
                exprs.extend(set.exprs().chain(filter));
            }
            Action::Merge(merge) => {
                self.item(&merge.source);
                exprs.extend(merge.clauses.iter().flat_map(MergeClause::exprs).chain([&merge.on]).chain(&merge.filter));
            }
            Action::Delete { using, filter } => {
                using.iter().for_each(|item| self.item(item));
                exprs.extend(filter);
            }
        }
        exprs.into_iter().for_each(|expr| self.expr(expr));
    }

    fn item(&mut self, item: &FromItem) {
        if !self.may_descend() {
            return;
        }
        match item {
            FromItem::Join(join) => {
                self.item(&join.left);
                self.item(&join.right);
                join.on.iter().for_each(|on| self.expr(on));
            }
            FromItem::Relation(relation) => match &relation.source {
                Source::Cte(id) => *self.uses.entry(id.0).or_default() += 1,
                Source::Query(query) => self.query(query),
                Source::Values(rows) => rows.iter().flatten().for_each(|expr| self.expr(expr)),
                Source::Functions { functions, .. } => functions.iter().for_each(|function| self.expr(&function.expr)),
                Source::SetOperation { left, right, .. } | Source::Recursive { base: left, step: right, .. } => {
                    self.query(left);
                    self.query(right);
                }
                Source::Table(table) => {
                    table.sample.iter().flat_map(|sample| sample.exprs()).for_each(|expr| self.expr(expr))
                }
                Source::SystemView(_) | Source::WorkTable(_) => {}
            },
        }
    }

    fn expr(&mut self, expr: &Expr) {
        if !self.may_descend() {
            return;
        }
        if let ExprKind::Subquery(subquery) = &expr.kind {
            self.query(&subquery.query);
        }
        expr.each_operand(&mut |operand| self.expr(operand));
    }
}
