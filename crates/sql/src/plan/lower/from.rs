//! Lowers FROM items.

use std::sync::Arc;

use surety_types::{Result, Type};

use super::computing;
use crate::ir::{ColumnId, FromItem, JoinKind, LockStrength, Relation, Source, SystemColumn, TableSource};
use crate::plan::expr::{as_column, has_subplan, size};
use crate::plan::{Access, LockedTable, Node, Op, Planner, Rows, Scan, TableColumns};

/// A larger output of a subquery is computed once and not copied to each use, so that nesting cannot multiply it.
const MAX_INLINED_SIZE: usize = 24;

impl Planner<'_> {
    /// `nullable` says that an outer join may put NULLs in place of this item's row.
    pub(super) fn lower_from(&mut self, item: FromItem, nullable: bool, locks: &mut Vec<LockedTable>) -> Result<Node> {
        self.descend()?;
        let join = match item {
            FromItem::Relation(relation) => return self.lower_relation(*relation, nullable, locks),
            FromItem::Join(join) => *join,
        };
        let left =
            self.lower_from(join.left, nullable || matches!(join.kind, JoinKind::Right | JoinKind::Full), locks)?;
        let right =
            self.lower_from(join.right, nullable || matches!(join.kind, JoinKind::Left | JoinKind::Full), locks)?;
        let on = self.predicates(join.on)?;
        Ok(match join.kind {
            JoinKind::Right => Node::new(Op::Join { kind: JoinKind::Left, on }, vec![right, left]),
            kind => Node::new(Op::Join { kind, on }, vec![left, right]),
        })
    }

    fn lower_relation(&mut self, relation: Relation, nullable: bool, locks: &mut Vec<LockedTable>) -> Result<Node> {
        let Relation { source, columns, alias } = relation;
        // A cloned subquery is lowered once for each copy, and must not see what the last one left.
        columns.iter().for_each(|id| self.aliases[id.index()] = None);
        let rows = match source {
            Source::Table(table) => {
                table.table.check_readable()?;
                return self.lower_table(table, columns, alias, locks);
            }
            Source::SystemView(view) => return Ok(Node::leaf(Op::SystemScan { view, columns, alias, key: None })),
            Source::Functions { mut functions, ordinality } => {
                self.simplify_all(functions.iter_mut().map(|function| &mut function.expr))?;
                return Ok(Node::leaf(Op::Functions { functions, ordinality, columns, alias }));
            }
            Source::Values(mut rows) => {
                self.simplify_all(rows.iter_mut().flatten())?;
                if rows.len() != 1 {
                    return Ok(Node::leaf(Op::Values { rows: Arc::new(rows), columns }));
                }
                Rows { node: Node::leaf(Op::Unit), outputs: rows.remove(0) }
            }
            Source::Query(query) => self.lower_subquery(*query, (!nullable).then_some(locks))?,
            Source::SetOperation { operator, all, left, right } => {
                return self.lower_set_operation(operator, all, [*left, *right], columns);
            }
            Source::Recursive { id, all, base, step } => return self.lower_recursive(id, all, *base, *step, columns),
            Source::Cte(id) => self.lower_cte_use(id, false, &columns, alias)?,
            Source::WorkTable(id) => self.lower_cte_use(id, true, &columns, alias)?,
        };
        Ok(self.merge_rows(rows, &columns, nullable))
    }

    /// Makes `columns` stand for the outputs: by substitution where that changes nothing, otherwise by computing them.
    pub(super) fn merge_rows(&mut self, rows: Rows, columns: &[ColumnId], nullable: bool) -> Node {
        let produced = nullable.then(|| rows.node.produces());
        let mut computed = Vec::new();
        for (&id, output) in columns.iter().zip(rows.outputs) {
            let inline = match &produced {
                Some(produced) => as_column(&output).is_some_and(|column| produced.contains(column)),
                None => size(&output) <= MAX_INLINED_SIZE && !has_subplan(&output) && !self.is_volatile(&output),
            };
            self.aliases[id.index()] = None;
            match inline {
                true => self.aliases[id.index()] = Some(output),
                false => computed.push((id, output)),
            }
        }
        computing(rows.node, computed)
    }

    fn lower_table(
        &mut self,
        table: TableSource,
        columns: Vec<ColumnId>,
        alias: String,
        locks: &mut Vec<LockedTable>,
    ) -> Result<Node> {
        let mut source = TableColumns { table: table.table, alias, columns, system: table.system_columns };
        if let Some(lock) = table.lock {
            let command = match lock.strength {
                LockStrength::KeyShare => "SELECT FOR KEY SHARE",
                LockStrength::Share => "SELECT FOR SHARE",
                LockStrength::NoKeyUpdate => "SELECT FOR NO KEY UPDATE",
                LockStrength::Update => "SELECT FOR UPDATE",
            };
            self.writes.push((command, source.table.clone()));
            let row_id = self.add_row_id(&mut source);
            locks.push(LockedTable { source: source.clone(), row_id, lock });
        }
        let mut node = self.scan_of(source, false)?;
        if let (Op::Scan(scan), Some(mut sample)) = (&mut node.op, table.sample) {
            self.simplify_all([&mut sample.percent].into_iter().chain(&mut sample.seed))?;
            scan.sample = Some(sample);
        }
        Ok(node)
    }

    /// Has the scan fill one more register with each row's id.
    pub(super) fn add_row_id(&mut self, source: &mut TableColumns) -> ColumnId {
        let id = self.new_column("ctid", Type::TID);
        source.system.push((SystemColumn::Ctid, id));
        id
    }

    pub(super) fn scan_of(&mut self, source: TableColumns, is_target: bool) -> Result<Node> {
        source.system.iter().for_each(|(_, id)| self.aliases[id.index()] = None);
        self.note_origins(&source)?;
        let scan = Scan {
            source,
            access: Access::Sequential,
            sample: None,
            filter: Vec::new(),
            filter_columns: Vec::new(),
            is_target,
            repeated_keys: Vec::new(),
        };
        Ok(Node::leaf(Op::Scan(Box::new(scan))))
    }
}
