//! The last pass: works out which registers each operator fills, keeps and depends on, and drops what nobody reads.

use surety_types::Result;

use super::{ColumnSet, Node, Op, Planner};
use crate::ir::Expr;

impl Planner<'_> {
    /// `needed` are the registers read above `node`. Returns those that the tree fills.
    pub(super) fn prune(&self, node: &mut Node, needed: ColumnSet) -> Result<ColumnSet> {
        self.descend()?;
        self.drop_unread(&mut node.op, &needed);
        if matches!(&node.op, Op::Compute(exprs) if exprs.is_empty()) {
            *node = node.inputs.remove(0);
            return self.prune(node, needed);
        }

        let mut depends = self.uses_of(&node.op);
        let mut below = needed.clone();
        if let Op::Modify(modify) = &node.op {
            // RETURNING reads the target's columns from the row as written.
            modify.target.ids().for_each(|id| below.remove(id));
        }
        below.add_all(&depends);
        let mut produced = ColumnSet::default();
        // The inner side of a nested loop may read the registers of the outer, so it goes first.
        for input in node.inputs.iter_mut().rev() {
            produced.add_all(&self.prune(input, below.clone())?);
            below.extend(input.depends.iter().copied());
            depends.extend(input.depends.iter().copied());
        }

        let mut late = needed.clone();
        match &mut node.op {
            Op::HashJoin { on, keys, .. } => {
                late.add_all(&self.columns_of_all(&*on));
                // The hash table is kept for as long as these stay the same.
                let hashed = self.columns_of_all(keys.iter().map(|(_, hashed)| hashed));
                node.inputs[1].depends.extend(hashed.iter().filter(|&id| !produced.contains(id)));
            }
            Op::Window(_) => late = below,
            Op::Scan(scan) => {
                let mut unread: ColumnSet = scan.source.ids().collect();
                let first_reads = |condition: &Expr| {
                    let columns = self.columns_of(condition).within(&unread);
                    columns.iter().for_each(|&id| unread.remove(id));
                    columns
                };
                scan.filter_columns = scan.filter.iter().map(first_reads).collect();
            }
            _ => {}
        }
        node.kept = late.within(&produced);
        node.op.add_defined(&mut produced);
        node.output = needed.within(&produced);
        depends.remove_all(&produced);
        node.depends = depends.iter().collect();
        Ok(produced)
    }

    fn drop_unread(&self, op: &mut Op, needed: &ColumnSet) {
        match op {
            Op::Compute(exprs) => exprs.retain(|(id, expr)| needed.contains(*id) || self.is_volatile(expr)),
            Op::Aggregate(aggregate) => aggregate.calls.retain(|(id, call)| {
                let mut inputs = call.args.iter().chain(&call.filter).chain(call.order_by.iter().map(|key| &key.expr));
                needed.contains(*id) || inputs.any(|input| self.is_volatile(input))
            }),
            Op::Append { columns, sources, .. } => {
                let volatile =
                    |position: usize| sources.iter().any(|exprs: &Vec<Expr>| self.is_volatile(&exprs[position]));
                let read: Vec<bool> =
                    columns.iter().enumerate().map(|(i, &id)| needed.contains(id) || volatile(i)).collect();
                retain_marked(columns, &read);
                sources.iter_mut().for_each(|exprs| retain_marked(exprs, &read));
            }
            _ => {}
        }
    }
}

fn retain_marked<T>(items: &mut Vec<T>, marks: &[bool]) {
    let mut marks = marks.iter();
    items.retain(|_| marks.next() == Some(&true));
}
