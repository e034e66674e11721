//! Makes the operators of a plan.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use surety_types::{Error, Result};

use super::*;
use crate::exec::code::Compiler;
use crate::exec::hold::RowStore;
use crate::exec::run::{LEVELS_PER_STACK_CHECK, Shared, check_stack};
use crate::ir::Expr;
use crate::plan::{Node, Op, Plan, Rows};
use crate::session::Context;

pub(in crate::exec) struct Builder<'a> {
    pub(super) cx: &'a mut Context,
    pub(super) compiler: Compiler,
    pub(super) plan: &'a Plan,
    measures: Option<&'a mut Measures>,
    work_tables: usize,
    depth: usize,
}

impl Builder<'_> {
    pub fn build(cx: &mut Context, plan: &Plan, measures: Option<&mut Measures>) -> Result<(Producer, Shared)> {
        let compiler = Compiler::for_plan(plan);
        let mut builder = Builder { cx, compiler, plan, measures, work_tables: 0, depth: 0 };
        let root = builder.producer(&plan.root.node, &plan.root.outputs)?;
        let mut shared = Shared::default();
        for subplan in &plan.subplans {
            shared.subqueries.push(Some(Box::new(Subquery::new(&mut builder, subplan)?)));
        }
        for cte in &plan.ctes {
            shared.ctes.push(Some(Box::new(Cte::new(&mut builder, cte)?)));
        }
        shared.constants = vec![None; builder.compiler.constant_count()];
        shared.work_tables.resize_with(builder.work_tables, RowStore::default);
        Ok((root, shared))
    }

    pub(super) fn rows(&mut self, rows: &Rows) -> Result<Producer> {
        self.producer(&rows.node, &rows.outputs)
    }

    pub(super) fn producer(&mut self, node: &Node, outputs: &[Expr]) -> Result<Producer> {
        Ok(Producer {
            input: self.node(node)?,
            outputs: self.compiler.all(outputs)?,
            row: Vec::new(),
            exhausted: false,
        })
    }

    /// The operator of the node's only input.
    pub(super) fn input(&mut self, node: &Node) -> Result<Input> {
        self.node(&node.inputs[0])
    }

    pub(super) fn node(&mut self, node: &Node) -> Result<Input> {
        check_stack()?;
        self.depth += 1;
        let mut operator = self.operator(node)?;
        if self.depth.is_multiple_of(LEVELS_PER_STACK_CHECK) {
            operator = Box::new(Guarded(operator));
        }
        self.depth -= 1;
        if let Some(measures) = &mut self.measures {
            let measure = measures.by_node.entry(std::ptr::from_ref(node).addr()).or_default().clone();
            operator = Box::new(Measured { input: operator, measure, timed: measures.timed, is_first: false });
        }
        Ok(operator)
    }

    fn operator(&mut self, node: &Node) -> Result<Input> {
        match &node.op {
            Op::Unit => Ok(sources::unit()),
            Op::Scan(scan) => scan::build(self, node, scan),
            Op::SystemScan { view, columns, key, .. } => {
                super::system_scan::build(self, view, columns, key.as_ref(), &node.output)
            }
            Op::Values { rows, columns } => sources::values(self, rows, columns),
            Op::Functions { functions, ordinality, columns, .. } => {
                sources::functions(self, functions, *ordinality, columns)
            }
            Op::Expand(calls) => sources::expand(self, node, calls),
            Op::CteScan { cte, columns, .. } => Ok(cte::scan(*cte, columns)),
            Op::WorkTable { table, columns, .. } => Ok(cte::work_table(*table, columns)),
            Op::Recursive { table, round, all, columns, sources } => {
                self.work_tables = self.work_tables.max(table + 1);
                let sides =
                    [self.producer(&node.inputs[0], &sources[0])?, self.producer(&node.inputs[1], &sources[1])?];
                Ok(cte::recursive(sides, *table, *round, *all, columns))
            }
            Op::Append { columns, sources, orders } if orders.is_empty() => {
                streaming::append(self, node, columns, sources)
            }
            Op::Append { columns, sources, orders } => merge_append::build(self, node, columns, sources, orders),
            Op::Barrier => self.input(node),
            Op::Filter(conditions) => streaming::filter(self, node, conditions),
            Op::Gate(conditions) => streaming::gate(self, node, conditions),
            Op::Compute(exprs) => streaming::compute(self, node, exprs),
            Op::Unique(keys) => streaming::unique(self, node, keys),
            Op::Limit { offset, count, ties } => streaming::limit(self, node, offset.as_ref(), count.as_ref(), ties),
            Op::NestedLoop { kind, on } => nested_loop::build(self, node, *kind, on),
            Op::Materialize => nested_loop::materialize(self, node),
            Op::HashJoin { kind, keys, on } => hash_join::build(self, node, *kind, keys, on),
            Op::Sort { keys, presorted } => sort::build(self, node, keys, *presorted),
            Op::Aggregate(aggregate) => aggregate::build(self, node, aggregate),
            Op::Window(calls) => window::build(self, node, calls),
            Op::Lock { tables, recheck } => lock::build(self, node, tables, recheck),
            Op::Modify(modify) if modify.instead.is_some() => super::instead::build(self, node, modify),
            Op::Modify(modify) => modify::build(self, node, modify),
            Op::Join { .. } => Err(Error::internal("a join was left without a method")),
        }
    }
}

/// Fails when the stack runs low.
struct Guarded(Input);

impl Operator for Guarded {
    fn open(&mut self, run: &mut Run) -> Result<()> {
        check_stack()?;
        self.0.open(run)
    }

    fn next(&mut self, run: &mut Run) -> Result<bool> {
        check_stack()?;
        self.0.next(run)
    }

    fn close(&mut self) {
        self.0.close();
    }

    fn expect_at_most(&mut self, rows: usize) {
        self.0.expect_at_most(rows);
    }
}

/// What EXPLAIN ANALYZE finds out about each node.
pub(in crate::exec) struct Measures {
    timed: bool,
    /// By the node's address.
    by_node: BTreeMap<usize, Arc<Mutex<Measure>>>,
}

/// Sums over all loops.
#[derive(Clone, Copy, Default)]
pub(in crate::exec) struct Measure {
    pub loops: u64,
    pub rows: u64,
    pub startup: Duration,
    pub total: Duration,
}

impl Measures {
    pub fn new(timed: bool) -> Measures {
        Measures { timed, by_node: BTreeMap::new() }
    }

    pub fn of(&self, node: &Node) -> Measure {
        self.by_node.get(&std::ptr::from_ref(node).addr()).map(|measure| *measure.lock()).unwrap_or_default()
    }
}

struct Measured {
    input: Input,
    measure: Arc<Mutex<Measure>>,
    timed: bool,
    is_first: bool,
}

impl Measured {
    fn time<T>(&mut self, work: impl FnOnce(&mut Input) -> T) -> T {
        let start = self.timed.then(surety_os::clock::now);
        let result = work(&mut self.input);
        let spent = start.map_or(Duration::ZERO, |start| surety_os::clock::now() - start);
        let mut measure = self.measure.lock();
        measure.total += spent;
        if self.is_first {
            measure.startup += spent;
        }
        result
    }
}

impl Operator for Measured {
    fn open(&mut self, run: &mut Run) -> Result<()> {
        self.is_first = true;
        self.time(|input| input.open(run))
    }

    fn next(&mut self, run: &mut Run) -> Result<bool> {
        let found = self.time(|input| input.next(run))?;
        let mut measure = self.measure.lock();
        measure.loops += u64::from(std::mem::take(&mut self.is_first));
        measure.rows += u64::from(found);
        Ok(found)
    }

    fn close(&mut self) {
        self.input.close();
    }

    fn expect_at_most(&mut self, rows: usize) {
        self.input.expect_at_most(rows);
    }
}
