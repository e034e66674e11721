//! Notes the privileges that a statement needs, as its names are bound.
//!
//! Opening a relation asks for the privilege on any of its columns, and each use of a column adds that column. What a
//! view's query uses is asked of the view's owner.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use surety_syntax::ast::{self, QualifiedName};
use surety_types::{Oid, Result, Type, Value};

use super::from::relations;
use super::scope::ItemColumn;
use super::{Binder, check_depth};
use crate::access::{Checker, Demands, checker_within, is_barrier};
use crate::catalog::{Privileges, ViewDef};
use crate::ir::{self, ColumnId, Expr, ExprKind, Source};

#[derive(Default)]
pub(super) struct Needs {
    /// Shared with the targets of writes.
    demands: Rc<RefCell<Demands>>,
    /// For the text being bound.
    checker: Checker,
    /// The table of each system column.
    system_columns: BTreeMap<ColumnId, Oid>,
    /// For each view that is written to: what must be readable beneath it, if the statement reads the view too.
    beneath: Vec<(Checker, Oid, Demands)>,
    /// The text being bound is the one that stands for a sequence's row.
    pub is_in_sequence: bool,
}

/// One of the relations that a write goes through.
pub(super) struct Layer {
    relation: Oid,
    /// Whose privileges count for the next one down.
    inner_checker: Checker,
    /// For each column of a view, the position in the table that it stands for. `None` for the table itself.
    positions: Option<Vec<Option<usize>>>,
    pub is_barrier: bool,
}

/// Asks for a write's privileges on the table, and on each view in between.
#[derive(Default)]
pub(super) struct Writes {
    demands: Rc<RefCell<Demands>>,
    checker: Checker,
    /// The table first.
    pub layers: Vec<Layer>,
}

/// `condition`, tested only on the rows that pass each of `filters` in turn. Comparisons of a column with a value
/// tell nothing of a row, and are left where an index can use them.
pub(super) fn behind_filters(filters: &[Expr], condition: Expr) -> Vec<Expr> {
    let guard = |inner, filter: &Expr| {
        let (branches, otherwise) = (vec![(filter.clone(), inner)], Expr::constant(Value::Bool(false), Type::BOOL));
        Expr::new(ExprKind::Case { operand: None, branches, otherwise: Box::new(otherwise) }, Type::BOOL)
    };
    let guarded = |part: Expr| if part.is_leakproof() { part } else { filters.iter().rfold(part, guard) };
    match condition.kind {
        ExprKind::And(parts) => parts.into_iter().map(guarded).collect(),
        _ => vec![guarded(condition)],
    }
}

impl Layer {
    pub fn table(relation: Oid) -> Layer {
        Layer { relation, inner_checker: None, positions: None, is_barrier: false }
    }

    pub fn view(view: &ViewDef, positions: Vec<Option<usize>>) -> Layer {
        let is_barrier = is_barrier(view);
        Layer { relation: view.oid, inner_checker: checker_within(view), positions: Some(positions), is_barrier }
    }
}

impl Writes {
    /// From the relation that the statement names down to the table.
    fn checked(&self) -> impl Iterator<Item = (Checker, &Layer)> {
        let checkers = [self.checker].into_iter().chain(self.layers.iter().rev().map(|layer| layer.inner_checker));
        checkers.zip(self.layers.iter().rev())
    }

    /// Asks for the privilege on the column at this position of the table, or with `None` on any.
    pub fn demand(&self, privilege: Privileges, position: Option<usize>) {
        let mut demands = self.demands.borrow_mut();
        for (checker, Layer { relation, positions, .. }) in self.checked() {
            match positions {
                Some(positions) if position.is_some() => {
                    demands.on_column(checker, *relation, privilege, None);
                    for column in (0..positions.len()).filter(|&column| positions[column] == position) {
                        demands.on_column(checker, *relation, privilege, Some(column));
                    }
                }
                _ => demands.on_column(checker, *relation, privilege, position),
            }
        }
    }
}

impl Needs {
    pub fn read(&self, relation: Oid) {
        self.demands.borrow_mut().on_column(self.checker, relation, Privileges::SELECT, None);
    }

    pub fn read_whole(&self, relation: Oid) {
        self.demands.borrow_mut().on_whole(self.checker, relation, Privileges::SELECT);
    }

    pub fn read_system(&self, view: &'static ir::SystemView) {
        self.demands.borrow_mut().on_system_view(self.checker, view);
    }

    pub fn read_column(&self, column: &ItemColumn) {
        if let Some((relation, position)) = column.stored {
            self.demands.borrow_mut().on_column(self.checker, relation, Privileges::SELECT, Some(position));
        } else if let ExprKind::Column(id) = column.expr.kind {
            self.system_columns.get(&id).into_iter().for_each(|&table| self.read_whole(table));
        }
    }

    pub fn add_system_columns(&mut self, table: Oid, ids: impl Iterator<Item = ColumnId>) {
        self.system_columns.extend(ids.map(|id| (id, table)));
    }

    /// Even within a view, a function is called by the current user.
    pub fn call(&self, function: Oid) {
        self.demands.borrow_mut().on_whole(None, function, Privileges::EXECUTE);
    }

    pub fn finish(self) -> Demands {
        let mut demands = self.demands.take();
        for (checker, view, reads) in self.beneath {
            if demands.reads(checker, view) {
                demands.extend(reads);
            }
        }
        demands
    }
}

impl Binder<'_> {
    /// Runs `bind` over a view's query.
    pub(super) fn within_view<T>(&mut self, view: &ViewDef, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = std::mem::replace(&mut self.ids.needs.checker, checker_within(view));
        let bound = bind(self);
        self.ids.needs.checker = outer;
        bound
    }

    pub(super) fn writes(&self, layers: Vec<Layer>) -> Writes {
        Writes { demands: self.ids.needs.demands.clone(), checker: self.ids.needs.checker, layers }
    }

    /// Runs `unfold` over a view that is written to. Its query reads the relations beneath it only if the statement
    /// reads the view.
    pub(super) fn unfolding<T>(
        &mut self,
        view: &ViewDef,
        unfold: impl FnOnce(&mut Self) -> Result<(T, Vec<Layer>)>,
    ) -> Result<(T, Writes)> {
        let outer = self.ids.needs.demands.take();
        let unfolded = unfold(self);
        let mut inner = self.ids.needs.demands.replace(outer);
        let (unfolded, layers) = unfolded?;
        let writes = self.writes(layers);
        let reads = inner.split_off_reads(|checker, oid| {
            writes.checked().any(|(own, layer)| (own, layer.relation) == (checker, oid))
        });
        self.ids.needs.beneath.push((writes.checker, view.oid, reads));
        self.ids.needs.demands.borrow_mut().extend(inner);
        Ok((unfolded, writes))
    }

    /// Locking rows takes UPDATE on some column.
    pub(super) fn demand_row_locks(&self, query: &ir::Query, clause: &ast::LockingClause) -> Result<()> {
        self.demand_locks_in(query, &clause.tables, self.ids.needs.checker)
    }

    fn demand_locks_in(&self, query: &ir::Query, names: &[QualifiedName], checker: Checker) -> Result<()> {
        check_depth()?;
        let demand = |oid| self.ids.needs.demands.borrow_mut().on_column(checker, oid, Privileges::UPDATE, None);
        let is_named =
            |relation: &&ir::Relation| names.is_empty() || names.iter().any(|name| name.name == relation.alias);
        for relation in query.from.iter().flat_map(relations).filter(is_named) {
            match (&relation.source, relation.columns.first().and_then(|id| self.ids.views.get(id))) {
                (Source::Table(source), _) => demand(source.table.oid),
                (Source::Query(inner), Some(view)) => {
                    demand(view.oid);
                    self.demand_locks_in(inner, &[], checker_within(view))?;
                }
                (Source::Query(inner), None) => self.demand_locks_in(inner, &[], checker)?,
                _ => {}
            }
        }
        Ok(())
    }
}
