//! READ COMMITTED's re-check.
//!
//! When a row that is about to be changed or locked turns out to have a newer version, that version takes its place in
//! the registers and the statement's conditions are tested again. As in PostgreSQL, the rows that it was joined to
//! stay the same: nothing is scanned a second time.

use super::{ColumnSet, Node, Op, Planner, Recheck};
use crate::ir::{Expr, JoinKind};

impl Planner<'_> {
    /// The steps for a tree that has not been through `choose`, and whose scans that fill `row_ids` may get new rows.
    pub(super) fn recheck(&self, node: &Node, row_ids: &ColumnSet) -> Vec<Recheck> {
        let mut steps = Vec::new();
        self.add_steps(node, row_ids, &mut ColumnSet::default(), &mut steps);
        steps
    }

    /// `changing` collects the registers that a new version may change. What reads none of them needs no second test.
    fn add_steps(&self, node: &Node, row_ids: &ColumnSet, changing: &mut ColumnSet, steps: &mut Vec<Recheck>) {
        let affected = |exprs: &[Expr], changing: &ColumnSet| -> Vec<Expr> {
            exprs.iter().filter(|expr| self.columns_of(expr).overlaps(changing)).cloned().collect()
        };
        match &node.op {
            Op::Scan(scan) if scan.source.ids().any(|id| row_ids.contains(id)) => changing.extend(scan.source.ids()),
            Op::Sort { .. } | Op::Barrier => self.add_steps(&node.inputs[0], row_ids, changing, steps),
            Op::Filter(predicates) => {
                self.add_steps(&node.inputs[0], row_ids, changing, steps);
                steps.extend(affected(predicates, changing).into_iter().map(Recheck::Require));
            }
            Op::Compute(exprs) => {
                self.add_steps(&node.inputs[0], row_ids, changing, steps);
                for (id, expr) in exprs {
                    if self.columns_of(expr).overlaps(changing) {
                        changing.insert(*id);
                        steps.push(Recheck::Compute(*id, expr.clone()));
                    }
                }
            }
            Op::Join { kind: JoinKind::Inner | JoinKind::Semi, on } => {
                node.inputs.iter().for_each(|input| self.add_steps(input, row_ids, changing, steps));
                steps.extend(affected(on, changing).into_iter().map(Recheck::Require));
            }
            Op::Join { kind: JoinKind::Left, on } => {
                self.add_steps(&node.inputs[0], row_ids, changing, steps);
                let on = affected(on, changing);
                if !on.is_empty() {
                    let columns = node.inputs[1].produces();
                    changing.add_all(&columns);
                    steps.push(Recheck::OuterJoin { on, columns: columns.iter().collect() });
                }
            }
            Op::Join { kind: JoinKind::Anti, .. } => self.add_steps(&node.inputs[0], row_ids, changing, steps),
            _ => {}
        }
    }
}
