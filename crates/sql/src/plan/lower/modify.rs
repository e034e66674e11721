//! Lowers INSERT, UPDATE and DELETE.

use std::mem;

use surety_types::Result;

use crate::ir::{self, Action, Assignments, Expr, FromItem, JoinKind};
use crate::plan::{Modify, Node, Op, Planner, Rows, TableColumns, Write};

impl Planner<'_> {
    pub(super) fn lower_modify(&mut self, mut modify: ir::Modify) -> Result<Rows> {
        self.lower_ctes(mem::take(&mut modify.ctes), &|counts| counts.modify(&modify))?;
        let ir::Modify { target, alias, columns, action, checks, mut returning, old, new, .. } = modify;
        let mut target = TableColumns { table: target.table, alias, columns, system: target.system_columns };
        let mut conflict_reads = Vec::new();
        let (command, (input, write)) = match action {
            Action::Insert { source, mut on_conflict } => {
                let Rows { node, outputs: values } = self.lower_query(*source)?;
                if let Some(update) = on_conflict.as_mut().and_then(|conflict| conflict.update.as_mut()) {
                    self.simplify_assignments(&mut update.set)?;
                    self.simplify_all(&mut update.filter)?;
                    conflict_reads.extend(self.columns_of_all(update.set.exprs().chain(&update.filter)).iter());
                }
                ("INSERT", (node, Write::Insert { values, on_conflict }))
            }
            Action::Update { from, filter, set } => {
                ("UPDATE", self.lower_change(&mut target, from, filter, Some(set))?)
            }
            Action::Delete { using, filter } => ("DELETE", self.lower_change(&mut target, using, filter, None)?),
        };
        self.simplify_all(&mut returning)?;
        self.writes.push((command, target.table.clone()));
        let node = input.under(Op::Modify(Box::new(Modify { target, write, old, new, conflict_reads })));
        let node = checks.into_iter().try_fold(node, |node, check| self.lower_filter(node, Some(check)))?;
        Ok(Rows { node, outputs: returning })
    }

    fn lower_change(
        &mut self,
        target: &mut TableColumns,
        others: Option<FromItem>,
        filter: Option<Expr>,
        mut set: Option<Assignments>,
    ) -> Result<(Node, Write)> {
        let row_id = self.add_row_id(target);
        let mut node = self.scan_of(target.clone(), true)?;
        if let Some(others) = others {
            let mut locks = Vec::new();
            let others = self.lower_from(others, false, &mut locks)?;
            let others = self.locking(others, locks);
            node = Node::new(Op::Join { kind: JoinKind::Inner, on: Vec::new() }, vec![node, others]);
        }
        let node = self.lower_filter(node, filter)?;
        if let Some(set) = &mut set {
            self.simplify_assignments(set)?;
        }
        let recheck = self.recheck(&node, &[row_id].into_iter().collect());
        Ok((node, Write::Change { row_id, set, recheck }))
    }

    fn simplify_assignments(&mut self, set: &mut Assignments) -> Result<()> {
        self.simplify_all(set.shared.iter_mut().map(|(_, expr)| expr))?;
        self.simplify_all(set.columns.iter_mut().map(|(_, expr)| expr))
    }
}
