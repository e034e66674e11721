//! The operators of a plan.
//!
//! Rows are never passed along: an operator announces a row by leaving its values in their registers. An operator that
//! holds rows back (a sort, a hash table) saves the registers in [`Node::kept`] and restores them later.

use std::sync::Arc;

use super::ColumnSet;
use crate::catalog::{IndexDef, TableDef};
use crate::ir::{
    AggregateCall, Assignments, Call, ColumnId, Expr, FromFunction, JoinKind, MergeAction, MergeClause, OnConflict,
    RowLock, SortKey, SubqueryKind, SystemColumn, SystemView, WindowCall,
};

/// A tree, and the expressions that make an output row of its registers.
#[derive(Clone, Debug)]
pub(crate) struct Rows {
    pub node: Node,
    pub outputs: Vec<Expr>,
}

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub op: Op,
    pub inputs: Vec<Node>,
    pub estimate: Estimate,
    /// Its rows come in the order that its parent asked for.
    pub ordered: bool,
    /// The registers filled in this tree that are read above it.
    pub output: Vec<ColumnId>,
    /// The registers of the inputs that are read after this operator has held a row back.
    pub kept: Vec<ColumnId>,
    /// The registers filled outside this tree that it reads. While they stay the same, so do its rows.
    pub depends: Vec<ColumnId>,
}

/// Costs are in PostgreSQL's unit, the sequential read of one page.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Estimate {
    pub rows: f64,
    /// Until the first row.
    pub startup: f64,
    pub total: f64,
}

#[derive(Clone, Debug)]
pub(crate) enum Op {
    /// One row without columns.
    Unit,
    Scan(Box<Scan>),
    /// With a key, it may leave out rows whose column at that position has another value.
    SystemScan {
        view: &'static SystemView,
        columns: Vec<ColumnId>,
        alias: String,
        key: Option<(usize, Expr)>,
    },
    Values {
        rows: Arc<Vec<Vec<Expr>>>,
        columns: Vec<ColumnId>,
    },
    Functions {
        functions: Vec<FromFunction>,
        ordinality: bool,
        columns: Vec<ColumnId>,
        alias: String,
    },
    CteScan {
        cte: usize,
        columns: Vec<ColumnId>,
        depends: Vec<ColumnId>,
        alias: String,
    },
    /// Reads the previous round of the [`Op::Recursive`] that counts its rounds in `round`.
    WorkTable {
        table: usize,
        round: ColumnId,
        columns: Vec<ColumnId>,
        alias: String,
    },
    /// The inputs are the base and the step, and `sources` their outputs.
    Recursive {
        table: usize,
        round: ColumnId,
        all: bool,
        columns: Vec<ColumnId>,
        sources: Vec<Vec<Expr>>,
    },
    /// Each input in turn, with its `sources` evaluated into `columns`. If there are `orders`, each input is sorted
    /// by its own, and they are merged.
    Append {
        columns: Vec<ColumnId>,
        sources: Vec<Vec<Expr>>,
        orders: Vec<Vec<SortKey>>,
    },
    /// Keeps from its input the conditions that could reveal a row which the input would reject.
    Barrier,
    Filter(Vec<Expr>),
    /// A filter that does not depend on its input, and so is tested once.
    Gate(Vec<Expr>),
    Compute(Vec<(ColumnId, Expr)>),
    /// Runs set-returning calls side by side for each row.
    Expand(Vec<(ColumnId, Call)>),
    /// A join whose order and method are still open.
    Join {
        kind: JoinKind,
        on: Vec<Expr>,
    },
    /// Starts its second input afresh for each row of the first.
    NestedLoop {
        kind: JoinKind,
        on: Vec<Expr>,
    },
    /// Hashes its second input and probes with the first. Each key has its probing side first.
    HashJoin {
        kind: JoinKind,
        keys: Vec<(Expr, Expr)>,
        on: Vec<Expr>,
    },
    Materialize,
    /// The input comes sorted by the first `presorted` keys already, so it can be sorted a stretch at a time.
    Sort {
        keys: Vec<SortKey>,
        presorted: usize,
    },
    /// Drops each row whose keys equal those of the row before.
    Unique(Vec<Expr>),
    Aggregate(Box<Aggregate>),
    /// Calls that share a partitioning and an order, by which the input is sorted.
    Window(Vec<WindowCall>),
    Limit {
        offset: Option<Expr>,
        count: Option<Expr>,
        ties: Vec<Expr>,
    },
    Lock {
        tables: Vec<LockedTable>,
        recheck: Vec<Recheck>,
    },
    Modify(Box<Modify>),
}

#[derive(Clone, Debug)]
pub(crate) struct TableColumns {
    pub table: Arc<TableDef>,
    pub alias: String,
    /// By position in the table.
    pub columns: Vec<ColumnId>,
    pub system: Vec<(SystemColumn, ColumnId)>,
}

#[derive(Clone, Debug)]
pub(crate) struct Scan {
    pub source: TableColumns,
    pub access: Access,
    /// With a sample, the access is sequential.
    pub sample: Option<Box<crate::ir::Sample>>,
    pub filter: Vec<Expr>,
    /// For each part of the filter, the registers that it is the first to read. The rest of [`Node::output`] is filled
    /// only for a row that passes.
    pub filter_columns: Vec<Vec<ColumnId>>,
    /// The rows are about to be changed, so the last one read is left where [`Op::Modify`] finds it.
    pub is_target: bool,
    /// For a sequential scan: the positions of columns that the filter equates with outer values, and those values.
    /// If the scan is repeated often, it sorts the table's rows by them.
    pub repeated_keys: Vec<(usize, Expr)>,
}

#[derive(Clone, Debug)]
pub(crate) enum Access {
    Sequential,
    /// The rows that any of the ranges finds, each once, range by range.
    Index {
        ranges: Vec<IndexRange>,
        may_overlap: bool,
    },
    /// By a `tid`, or an array of them.
    RowIds(Expr),
}

/// The entries of an index that have given values in its first columns, and lie within bounds in the next.
#[derive(Clone, Debug)]
pub(crate) struct IndexRange {
    pub index: Arc<IndexDef>,
    pub equal: Vec<KeyTerm>,
    pub bounds: Vec<KeyBound>,
    pub backward: bool,
    /// The predicates that it stands for, for EXPLAIN.
    pub conditions: Vec<Expr>,
}

#[derive(Clone, Debug)]
pub(crate) enum KeyTerm {
    Equal(Expr),
    /// Any element of an array.
    AnyOf(Expr),
    Null,
}

#[derive(Clone, Debug)]
pub(crate) enum KeyBound {
    Above {
        value: Expr,
        inclusive: bool,
    },
    Below {
        value: Expr,
        inclusive: bool,
    },
    NotNull,
    /// Starts with the fixed beginning of a LIKE pattern.
    Like(Expr),
}

/// Columns of the input that are neither keys nor aggregated keep the values of the group's first row.
#[derive(Clone, Debug)]
pub(crate) struct Aggregate {
    pub keys: Vec<Expr>,
    pub calls: Vec<(ColumnId, AggregateCall)>,
    /// Groups are found by hashing. Otherwise the input is sorted by the keys.
    pub hashed: bool,
    /// With grouping sets: the register with the number of a row's set, and the sets that have no keys. These have a
    /// row even if the input has none.
    pub empty_sets: Option<(ColumnId, Vec<i64>)>,
}

#[derive(Clone, Debug)]
pub(crate) struct LockedTable {
    pub source: TableColumns,
    pub row_id: ColumnId,
    pub lock: RowLock,
}

/// One step of testing a row again once a table's part of it has been replaced by a newer version.
#[derive(Clone, Debug)]
pub(crate) enum Recheck {
    Require(Expr),
    Compute(ColumnId, Expr),
    /// The columns become NULL unless all the conditions still hold.
    OuterJoin {
        on: Vec<Expr>,
        columns: Vec<ColumnId>,
    },
}

#[derive(Clone, Debug)]
pub(crate) struct Modify {
    pub target: TableColumns,
    pub write: Write,
    pub instead: Option<crate::ir::Instead>,
    pub old: crate::ir::RowVersion,
    pub new: crate::ir::RowVersion,
    /// The registers that ON CONFLICT DO UPDATE reads.
    pub conflict_reads: Vec<ColumnId>,
}

#[derive(Clone, Debug)]
pub(crate) enum Write {
    Insert {
        values: Vec<Expr>,
        on_conflict: Option<OnConflict>,
    },
    /// An UPDATE, or without `set` a DELETE.
    Change {
        row_id: ColumnId,
        set: Option<Assignments>,
        recheck: Vec<Recheck>,
    },
    Merge(Merge),
}

/// Its input joins the source to the target.
#[derive(Clone, Debug)]
pub(crate) struct Merge {
    /// NULL in a row without a target.
    pub row_id: ColumnId,
    /// NULL in a row without a source, if there can be such rows.
    pub has_source: Option<ColumnId>,
    pub clauses: Vec<MergeClause>,
    pub done: ColumnId,
    /// Whether a newer version of the target's row still takes part.
    pub recheck: Vec<Recheck>,
    /// Whether it still matches.
    pub on: Vec<Expr>,
}

#[derive(Clone, Debug)]
pub(crate) struct Subplan {
    pub kind: SubqueryKind,
    pub rows: Rows,
    /// The outer registers that its rows depend on.
    pub depends: Vec<ColumnId>,
    /// `depends`, and those that its test reads.
    pub uses: ColumnSet,
    pub volatile: bool,
    /// If its test is that outer expressions equal its columns: those expressions, in the order of the columns.
    pub probe: Option<Vec<Expr>>,
}

#[derive(Clone, Debug)]
pub(crate) struct CtePlan {
    pub name: String,
    pub rows: Rows,
    pub depends: Vec<ColumnId>,
    pub writes: bool,
}

impl Node {
    pub fn new(op: Op, inputs: Vec<Node>) -> Node {
        let estimate = Estimate::default();
        Node { op, inputs, estimate, ordered: false, output: Vec::new(), kept: Vec::new(), depends: Vec::new() }
    }

    pub fn leaf(op: Op) -> Node {
        Node::new(op, Vec::new())
    }

    pub fn sorted_by(self, keys: Vec<SortKey>) -> Node {
        self.under(Op::Sort { keys, presorted: 0 })
    }

    /// Puts an operator on top of this tree.
    pub fn under(self, op: Op) -> Node {
        Node::new(op, vec![self])
    }

    /// Every register that the tree fills.
    pub fn produces(&self) -> ColumnSet {
        let mut set = ColumnSet::default();
        self.each_node(&mut |node| node.op.add_defined(&mut set));
        set
    }

    pub fn each_node<'a>(&'a self, f: &mut dyn FnMut(&'a Node)) {
        let mut pending = vec![self];
        while let Some(node) = pending.pop() {
            f(node);
            pending.extend(node.inputs.iter().rev());
        }
    }
}

impl TableColumns {
    pub fn ids(&self) -> impl Iterator<Item = ColumnId> + '_ {
        self.columns.iter().copied().chain(self.system.iter().map(|&(_, id)| id))
    }
}

impl Assignments {
    pub(crate) fn exprs(&self) -> impl Iterator<Item = &Expr> {
        self.shared.iter().map(|(_, expr)| expr).chain(self.columns.iter().map(|(_, expr)| expr))
    }
}

impl Recheck {
    pub fn exprs(&self) -> &[Expr] {
        match self {
            Recheck::Require(expr) | Recheck::Compute(_, expr) => std::slice::from_ref(expr),
            Recheck::OuterJoin { on, .. } => on,
        }
    }
}

impl IndexRange {
    fn exprs(&self) -> impl Iterator<Item = &Expr> {
        let equal = self.equal.iter().filter_map(|term| match term {
            KeyTerm::Equal(value) | KeyTerm::AnyOf(value) => Some(value),
            KeyTerm::Null => None,
        });
        equal.chain(self.bounds.iter().filter_map(|bound| match bound {
            KeyBound::Above { value, .. } | KeyBound::Below { value, .. } | KeyBound::Like(value) => Some(value),
            KeyBound::NotNull => None,
        }))
    }
}

impl Op {
    /// Adds the registers that this operator itself fills.
    pub fn add_defined(&self, set: &mut ColumnSet) {
        match self {
            Op::Scan(scan) => set.extend(scan.source.ids()),
            Op::SystemScan { columns, .. }
            | Op::Values { columns, .. }
            | Op::Functions { columns, .. }
            | Op::CteScan { columns, .. }
            | Op::WorkTable { columns, .. }
            | Op::Append { columns, .. } => set.extend(columns.iter().copied()),
            Op::Recursive { columns, round, .. } => set.extend(columns.iter().chain([round]).copied()),
            Op::Compute(exprs) => set.extend(exprs.iter().map(|&(id, _)| id)),
            Op::Expand(calls) => set.extend(calls.iter().map(|&(id, _)| id)),
            Op::Aggregate(aggregate) => set.extend(aggregate.calls.iter().map(|&(id, _)| id)),
            Op::Window(calls) => {
                for call in calls {
                    set.insert(call.output);
                    set.extend(call.frame.range_tests().flat_map(|test| [test.current, test.other]));
                }
            }
            Op::Modify(modify) => {
                set.extend(modify.target.ids().chain(modify.old.ids()).chain(modify.new.ids()));
                let assignments = match &modify.write {
                    Write::Change { set, .. } => set.as_ref(),
                    Write::Merge(merge) => {
                        set.insert(merge.done);
                        for clause in &merge.clauses {
                            if let MergeAction::Update(assignments) = &clause.action {
                                set.extend(assignments.shared.iter().map(|&(id, _)| id));
                            }
                        }
                        None
                    }
                    Write::Insert { on_conflict, .. } => {
                        let update = on_conflict.as_ref().and_then(|conflict| conflict.update.as_ref());
                        set.extend(update.iter().flat_map(|update| update.excluded.iter().copied()));
                        update.map(|update| &update.set)
                    }
                };
                set.extend(assignments.iter().flat_map(|assignments| &assignments.shared).map(|&(id, _)| id));
            }
            _ => {}
        }
    }

    /// The registers that it reads other than through [`Op::each_expr`].
    pub fn implicit_uses(&self) -> Vec<ColumnId> {
        match self {
            Op::CteScan { depends, .. } => depends.clone(),
            Op::WorkTable { round, .. } => vec![*round],
            Op::Lock { tables, .. } => tables.iter().map(|table| table.row_id).collect(),
            Op::Modify(modify) => match &modify.write {
                Write::Change { row_id, .. } => vec![*row_id],
                Write::Merge(merge) => merge.has_source.into_iter().chain([merge.row_id]).collect(),
                Write::Insert { .. } => Vec::new(),
            },
            _ => Vec::new(),
        }
    }

    pub fn each_expr<'a>(&'a self, f: &mut dyn FnMut(&'a Expr)) {
        match self {
            Op::Unit | Op::CteScan { .. } | Op::WorkTable { .. } | Op::Materialize | Op::Barrier => {}
            Op::SystemScan { key, .. } => key.iter().for_each(|(_, value)| f(value)),
            Op::Scan(scan) => {
                scan.filter.iter().chain(scan.sample.iter().flat_map(|sample| sample.exprs())).for_each(&mut *f);
                match &scan.access {
                    Access::Sequential => {}
                    Access::Index { ranges, .. } => ranges.iter().flat_map(IndexRange::exprs).for_each(f),
                    Access::RowIds(ids) => f(ids),
                }
            }
            Op::Values { rows, .. } => rows.iter().flatten().for_each(f),
            Op::Functions { functions, .. } => functions.iter().for_each(|function| f(&function.expr)),
            Op::Recursive { sources, .. } => sources.iter().flatten().for_each(f),
            Op::Append { sources, orders, .. } => {
                sources.iter().flatten().chain(orders.iter().flatten().map(|key| &key.expr)).for_each(f);
            }
            Op::Filter(exprs)
            | Op::Gate(exprs)
            | Op::Unique(exprs)
            | Op::Join { on: exprs, .. }
            | Op::NestedLoop { on: exprs, .. } => exprs.iter().for_each(f),
            Op::Compute(exprs) => exprs.iter().for_each(|(_, expr)| f(expr)),
            Op::Expand(calls) => calls.iter().flat_map(|(_, call)| &call.args).for_each(f),
            Op::HashJoin { keys, on, .. } => keys.iter().flat_map(|(a, b)| [a, b]).chain(on).for_each(f),
            Op::Sort { keys, .. } => keys.iter().for_each(|key| f(&key.expr)),
            Op::Aggregate(aggregate) => {
                aggregate.keys.iter().for_each(&mut *f);
                aggregate.calls.iter().for_each(|(_, call)| call.each_expr(f));
            }
            Op::Window(calls) => calls.iter().for_each(|call| call.each_expr(f)),
            Op::Limit { offset, count, ties } => offset.iter().chain(count).chain(ties).for_each(f),
            Op::Lock { recheck, .. } => recheck.iter().flat_map(Recheck::exprs).for_each(f),
            Op::Modify(modify) => match &modify.write {
                Write::Insert { values, on_conflict } => {
                    let update = on_conflict.iter().flat_map(|conflict| &conflict.update);
                    values.iter().chain(update.flat_map(|update| update.set.exprs().chain(&update.filter))).for_each(f);
                }
                Write::Merge(Merge { clauses, recheck, on, .. }) => {
                    let rechecked = recheck.iter().flat_map(Recheck::exprs).chain(on);
                    clauses.iter().flat_map(MergeClause::exprs).chain(rechecked).for_each(f);
                }
                Write::Change { set, recheck, .. } => {
                    set.iter().flat_map(Assignments::exprs).chain(recheck.iter().flat_map(Recheck::exprs)).for_each(f);
                }
            },
        }
    }
}
