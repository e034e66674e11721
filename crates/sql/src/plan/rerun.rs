//! Trees that run again for each outer row. Whatever in them does not depend on that row is best read once and kept.

use surety_types::Comparison;

use super::{ColumnSet, Node, Op, Planner};
use crate::ir::{Expr, JoinKind};

/// The share charged of work that only the first run does. It is high because there may be no second run.
pub(super) const FIRST_RUN_SHARE: f64 = 0.25;

/// Fewer rows are quicker read again than hashed.
const MIN_HASHED_ROWS: f64 = 200.0;

impl Planner<'_> {
    /// Whether a hash table of so many rows is likely to stay in memory, and so to last from one run to the next.
    pub(super) fn stays_hashed(&self, rows: f64) -> bool {
        const ROW_BYTES: f64 = 128.0;
        let settings = self.cx.settings();
        rows * ROW_BYTES < settings.work_mem_bytes as f64 * settings.hash_mem_multiplier
    }

    /// If the predicate equates something of `local` alone with an outer value: that value, and the local side.
    pub(super) fn outer_key<'e>(&self, predicate: &'e Expr, local: &ColumnSet) -> Option<(&'e Expr, &'e Expr)> {
        let (own, test, outer) = self.oriented(predicate, local)?;
        let is_key = test == Comparison::Equal
            && self.columns_of(own).is_subset(local)
            && !self.columns_of(outer).is_empty()
            && !self.is_volatile(predicate);
        is_key.then_some((outer, own))
    }

    pub(super) fn is_worth_hashing(&self, rows: f64) -> bool {
        self.settings.enable_hashjoin && rows >= MIN_HASHED_ROWS && self.stays_hashed(rows)
    }

    /// Filters a tree. One that gives the same rows each time is hashed by the outer values that are looked for.
    pub(super) fn filter_for_reruns(&mut self, node: Node, predicates: Vec<Expr>, local: &ColumnSet) -> Node {
        let key = |predicate| self.outer_key(predicate, local).map(|(outer, own)| (outer.clone(), own.clone()));
        let keys: Vec<(Expr, Expr)> = predicates.iter().filter_map(key).collect();
        if keys.is_empty()
            || node.ordered
            || !self.is_worth_hashing(node.estimate.rows)
            || !self.outer_columns(&node).is_empty()
            || self.is_volatile_tree(&node)
        {
            return self.filter(node, predicates, local);
        }
        let (rows, total) = (node.estimate.rows * self.selectivity(&predicates, local), node.estimate.total);
        let on = predicates.into_iter().filter(|predicate| self.outer_key(predicate, local).is_none()).collect();
        let probe = Node::leaf(Op::Unit).estimated(1.0, 0.0, 0.0);
        Node::new(Op::HashJoin { kind: JoinKind::Inner, keys, on }, vec![probe, node]).estimated(rows, total, total)
    }
}
