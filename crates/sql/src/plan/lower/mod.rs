//! The first pass: from the clauses of a statement to a tree of operators.
//!
//! The select list is not evaluated here. It is handed to the consumer as [`Rows::outputs`], so that a subquery merges
//! into its parent by substitution, and so that a row which is sorted or skipped costs no more than its keys.

mod cte;
mod from;
mod grouping;
mod modify;
mod set_operation;
mod subquery;

use std::mem;

use surety_types::Result;
use surety_types::codec::SortOrder;

pub(super) use self::cte::CteSource;
use super::expr::{is_leaf, same_value};
use super::{ColumnSet, LockedTable, Node, Op, Planner, Rows};
use crate::ir::{Body, Call, ColumnId, Distinct, Expr, Query, SortKey, WindowCall};

pub(super) fn ascending(expr: &Expr) -> SortKey {
    SortKey { expr: expr.clone(), order: SortOrder::ASCENDING }
}

fn filtered(node: Node, predicates: Vec<Expr>) -> Node {
    if predicates.is_empty() { node } else { node.under(Op::Filter(predicates)) }
}

fn computing(node: Node, exprs: Vec<(ColumnId, Expr)>) -> Node {
    if exprs.is_empty() { node } else { node.under(Op::Compute(exprs)) }
}

impl Planner<'_> {
    pub(super) fn lower_body(&mut self, body: Body) -> Result<Rows> {
        match body {
            Body::Query(query) => self.lower_query(*query),
            Body::Modify(modify) => self.lower_modify(*modify),
        }
    }

    fn lower_query(&mut self, query: Query) -> Result<Rows> {
        self.lower_subquery(query, None)
    }

    /// If the query only joins and filters, its row locks are left to its parent in `parent_locks`, so that rows which
    /// the parent rejects are not locked.
    fn lower_subquery(&mut self, mut query: Query, parent_locks: Option<&mut Vec<LockedTable>>) -> Result<Rows> {
        self.descend()?;
        // With nothing to compute from the rows, they are not read at all.
        if query.grouping.as_ref().is_some_and(|grouping| grouping.keys.is_empty() && grouping.aggregates.is_empty()) {
            (query.from, query.filter) = (None, None);
        }
        self.lower_ctes(mem::take(&mut query.ctes), &|counts| counts.query(&query))?;
        let mut locks = Vec::new();
        let node = match query.from.take() {
            Some(from) => self.lower_from(from, false, &mut locks)?,
            None => Node::leaf(Op::Unit),
        };
        let mut node = self.lower_filter(node, query.filter.take())?;

        let reshapes = query.grouping.is_some()
            || !query.windows.is_empty()
            || !query.set_calls.is_empty()
            || query.distinct != Distinct::No;
        let limited = query.limit.is_some() || query.offset.is_some();
        match parent_locks {
            _ if reshapes => node = self.locking(node, mem::take(&mut locks)),
            Some(parent_locks) if !limited && query.order_by.is_empty() => parent_locks.append(&mut locks),
            _ => {}
        }
        node = self.lower_grouping(node, &mut query)?;
        node = self.lower_windows(node, query.windows)?;

        let mut targets = query.targets;
        self.simplify_all(&mut targets)?;
        let distinct: Vec<usize> = match query.distinct {
            Distinct::No => Vec::new(),
            Distinct::All => (0..query.width).collect(),
            Distinct::On(ref positions) => positions.clone(),
        };
        let keys: Vec<usize> = query.order_by.iter().map(|key| key.target).chain(distinct.iter().copied()).collect();
        // As in PostgreSQL, a sorted DISTINCT ON picks its rows before set-returning calls that it does not need.
        let set_results: ColumnSet = query.set_calls.iter().map(|&(id, _)| id).collect();
        let expands_late = matches!(query.distinct, Distinct::On(_))
            && !query.order_by.is_empty()
            && !self.columns_of_all(keys.iter().map(|&position| &targets[position])).overlaps(&set_results);
        if !expands_late {
            node = self.lower_set_calls(node, mem::take(&mut query.set_calls))?;
        }
        let drawn = keys.iter().filter(|&&position| self.is_volatile(&targets[position]));
        let drawn: Vec<(Expr, usize)> = drawn.map(|&position| (targets[position].clone(), position)).collect();
        node = self.compute_targets(node, &mut targets, |_, position, _| keys.contains(&position));
        // An output that repeats a volatile key shows the value that was sorted by.
        let drawn: Vec<_> = drawn.into_iter().map(|(written, position)| (written, targets[position].clone())).collect();
        targets.iter_mut().for_each(|target| grouping::replace_keys(target, &drawn));
        let mut order: Vec<SortKey> =
            query.order_by.iter().map(|key| SortKey { expr: targets[key.target].clone(), order: key.order }).collect();
        let ties = if query.with_ties { order.iter().map(|key| key.expr.clone()).collect() } else { Vec::new() };

        let distinct: Vec<Expr> = distinct.iter().map(|&position| targets[position].clone()).collect();
        if let Distinct::On(_) = query.distinct {
            let unsorted = distinct.iter().filter(|expr| !order.iter().any(|key| same_value(&key.expr, expr)));
            order.extend(unsorted.map(ascending).collect::<Vec<_>>());
            node = node.sorted_by(order).under(Op::Unique(distinct));
            node = self.lower_set_calls(node, query.set_calls)?;
        } else {
            if query.distinct == Distinct::All {
                node = grouping::distinct(node, distinct);
            }
            if !order.is_empty() {
                node = node.sorted_by(order);
            }
        }
        node = self.locking(node, locks);

        targets.truncate(query.width);
        if limited {
            // Rows that OFFSET skips still have their effects, such as drawing from a sequence.
            node = self.compute_targets(node, &mut targets, |planner, _, target| planner.is_volatile(target));
            let (mut offset, mut count) = (query.offset, query.limit);
            self.simplify_all(offset.iter_mut().chain(&mut count))?;
            node = node.under(Op::Limit { offset, count, ties });
        }
        Ok(Rows { node: if query.is_barrier { node.under(Op::Barrier) } else { node }, outputs: targets })
    }

    /// Evaluates the chosen expressions into registers on top of `node`, and leaves those registers in their place.
    fn compute_targets(
        &mut self,
        node: Node,
        targets: &mut [Expr],
        chosen: impl Fn(&Self, usize, &Expr) -> bool,
    ) -> Node {
        let mut computed = Vec::new();
        for (position, target) in targets.iter_mut().enumerate() {
            if !is_leaf(target) && chosen(self, position, target) {
                let id = self.new_column("", target.ty);
                computed.push((id, mem::replace(target, self.column(id))));
            }
        }
        computing(node, computed)
    }

    fn locking(&self, node: Node, tables: Vec<LockedTable>) -> Node {
        if tables.is_empty() {
            return node;
        }
        let recheck = self.recheck(&node, &tables.iter().map(|table| table.row_id).collect());
        node.under(Op::Lock { tables, recheck })
    }

    /// One sort and one window operator for each distinct partitioning and order.
    fn lower_windows(&mut self, mut node: Node, calls: Vec<WindowCall>) -> Result<Node> {
        let mut windows: Vec<Vec<WindowCall>> = Vec::new();
        for mut call in calls {
            let mut exprs = Vec::new();
            call.each_expr_mut(&mut |expr| exprs.push(expr));
            self.simplify_all(exprs)?;
            let same = |other: &WindowCall| other.partition_by == call.partition_by && other.order_by == call.order_by;
            match windows.iter_mut().find(|window| same(&window[0])) {
                Some(window) => window.push(call),
                None => windows.push(vec![call]),
            }
        }
        // Longer keys go first, since their order may also serve the shorter ones.
        windows.sort_by_key(|window| std::cmp::Reverse(window[0].partition_by.len() + window[0].order_by.len()));
        for mut window in windows {
            let first = &window[0];
            let mut keys: Vec<SortKey> =
                first.partition_by.iter().map(ascending).chain(first.order_by.clone()).collect();
            let partitions = first.partition_by.len();
            let mut exprs: Vec<Expr> = keys.iter().map(|key| key.expr.clone()).collect();
            node = self.compute_targets(node, &mut exprs, |_, _, _| true);
            keys.iter_mut().zip(&exprs).for_each(|(key, expr)| key.expr = expr.clone());
            for call in &mut window {
                call.partition_by = exprs[..partitions].to_vec();
                call.order_by = keys[partitions..].to_vec();
            }
            if !keys.is_empty() {
                node = node.sorted_by(keys);
            }
            node = node.under(Op::Window(window));
        }
        Ok(node)
    }

    /// Calls run side by side, except that one which takes the result of another runs on top of it.
    fn lower_set_calls(&mut self, mut node: Node, mut calls: Vec<(ColumnId, Call)>) -> Result<Node> {
        self.simplify_all(calls.iter_mut().flat_map(|(_, call)| &mut call.args))?;
        while !calls.is_empty() {
            let pending: ColumnSet = calls.iter().map(|&(id, _)| id).collect();
            let (later, now) =
                calls.into_iter().partition(|(_, call)| self.columns_of_all(&call.args).overlaps(&pending));
            node = node.under(Op::Expand(now));
            calls = later;
        }
        Ok(node)
    }
}
