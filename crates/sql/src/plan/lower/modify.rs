//! Lowers INSERT, UPDATE, DELETE and MERGE.

use std::mem;

use surety_types::{Result, Type};

use crate::ir::{self, Action, Assignments, Expr, FromItem, JoinKind, MergeAction, MergeCase};
use crate::plan::expr::boolean;
use crate::plan::{Merge, Modify, Node, Op, Planner, Rows, TableColumns, Write};

impl Planner<'_> {
    pub(super) fn lower_modify(&mut self, mut modify: ir::Modify) -> Result<Rows> {
        self.lower_ctes(mem::take(&mut modify.ctes), &|counts| counts.modify(&modify))?;
        let ir::Modify { target, alias, columns, action, checks, mut returning, old, new, instead, .. } = modify;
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
                (
                    instead.as_ref().map_or("INSERT", |instead| instead.operation.keyword()),
                    (node, Write::Insert { values, on_conflict }),
                )
            }
            Action::Update { from, filter, set } => {
                ("UPDATE", self.lower_change(&mut target, from, filter, Some(set))?)
            }
            Action::Delete { using, filter } => ("DELETE", self.lower_change(&mut target, using, filter, None)?),
            Action::Merge(merge) => ("MERGE", self.lower_merge(&mut target, *merge)?),
        };
        self.simplify_all(&mut returning)?;
        self.writes.push((command, target.table.clone()));
        let node = input.under(Op::Modify(Box::new(Modify { target, write, instead, old, new, conflict_reads })));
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

    /// The join keeps a side's unmatched rows only if a clause may write for them.
    fn lower_merge(&mut self, target: &mut TableColumns, merge: ir::Merge) -> Result<(Node, Write)> {
        let ir::Merge { source, on, filter, mut clauses, done } = merge;
        let writes = |case| clauses.iter().any(|clause| clause.case == case && clause.action != MergeAction::Nothing);
        let (keeps_source, keeps_target) = (writes(MergeCase::SourceOnly), writes(MergeCase::TargetOnly));

        let row_id = self.add_row_id(target);
        let table = self.scan_of(target.clone(), false)?;
        let table = if filter.is_some() { self.lower_filter(table, filter)?.under(Op::Barrier) } else { table };
        let recheck = self.recheck(&table, &[row_id].into_iter().collect());

        let mut locks = Vec::new();
        let source = self.lower_from(source, keeps_target, &mut locks)?;
        let has_source = keeps_target.then(|| self.new_column("", Type::BOOL));
        let source = self.locking(source, locks);
        let source = super::computing(source, has_source.iter().map(|&id| (id, boolean(true))).collect());

        let on = self.predicates(Some(on))?;
        for clause in &mut clauses {
            self.simplify_all(&mut clause.condition)?;
            match &mut clause.action {
                MergeAction::Insert(values) => self.simplify_all(values)?,
                MergeAction::Update(set) => self.simplify_assignments(set)?,
                MergeAction::Nothing | MergeAction::Delete => {}
            }
        }
        let (kind, inputs) = match (keeps_source, keeps_target) {
            (false, false) => (JoinKind::Inner, vec![source, table]),
            (true, false) => (JoinKind::Left, vec![source, table]),
            (false, true) => (JoinKind::Left, vec![table, source]),
            (true, true) => (JoinKind::Full, vec![source, table]),
        };
        let join = Node::new(Op::Join { kind, on: on.clone() }, inputs);
        Ok((join, Write::Merge(Merge { row_id, has_source, clauses, done, recheck, on })))
    }

    fn simplify_assignments(&mut self, set: &mut Assignments) -> Result<()> {
        self.simplify_all(set.shared.iter_mut().map(|(_, expr)| expr))?;
        self.simplify_all(set.columns.iter_mut().map(|(_, expr)| expr))
    }
}
