//! Runs plans.
//!
//! A plan becomes a tree of operators (`ops`) that pull rows from each other through registers, and its expressions
//! become `code`. Whatever holds rows back stays within `work_mem` and goes to temporary files beyond it (`hold`).
//! Rows are read and written through `table`, and the checks that wait for the end of a statement or a transaction
//! are in `constraints`.
//!
//! An [`Execution`] keeps its operators and their buffers from one run to the next, so a statement that touches a few
//! rows allocates nothing after its first run. Between rows it holds no latch, so it can rest for any length of time.

mod code;
mod constraints;
mod derived;
mod explain;
mod hold;
mod ops;
mod run;
mod table;

use std::sync::Arc;

use surety_types::{Error, Result, Value};

pub(crate) use self::code::{RowExpr, evaluate_constant};
pub(crate) use self::constraints::{
    Pending, PendingMark, can_reference, check_deferred, check_no_pending, end_statement, nested, set_constraints,
    using, validate,
};
pub(crate) use self::explain::{ExplainOptions, explain};
pub(crate) use self::hold::RowStore;
use self::ops::{Builder, Measures, Producer};
pub(crate) use self::ops::{current_version, like_range};
use self::run::{Run, Shared};
pub(crate) use self::table::{
    Occasion, RowReader, TableWriter, TransitionTable, TriggerCall, Triggers, around_truncate, build_index,
    build_index_as_of, complete_index, fill_of, rewrite, shape_of,
};
pub(crate) use self::table::{verify_index, verify_rows};
use crate::plan::Plan;
use crate::session::{Context, EngineResult};

/// The running state of one plan on one connection.
pub(crate) struct Execution {
    plan: Arc<Plan>,
    /// Built at the first start.
    root: Option<Producer>,
    /// One for each column of the plan, then one for each parameter.
    registers: Vec<Value>,
    shared: Shared,
    row_count: u64,
    /// Present under EXPLAIN ANALYZE.
    measures: Option<Measures>,
}

impl Execution {
    pub fn new(plan: Arc<Plan>) -> Execution {
        let registers = vec![Value::Null; plan.columns.count() + plan.parameters];
        Execution { plan, root: None, registers, shared: Shared::default(), row_count: 0, measures: None }
    }

    /// Begins a run under the connection's current snapshot. [`Execution::stop`] must follow, also after an error.
    pub fn start(&mut self, cx: &mut Context, parameters: &[Value]) -> Result<()> {
        let root = match &mut self.root {
            Some(root) => root,
            None => {
                let (root, shared) = Builder::build(cx, &self.plan, self.measures.as_mut())?;
                self.shared = shared;
                self.root.insert(root)
            }
        };
        let parameters =
            parameters.get(..self.plan.parameters).ok_or_else(|| Error::internal("a parameter is missing"))?;
        self.registers[self.plan.columns.count()..].clone_from_slice(parameters);
        self.shared.snapshot = Some(cx.snapshot().clone());
        cx.pending.in_use.extend(self.plan.tables());
        self.row_count = 0;
        root.open(&mut Run { cx, registers: &mut self.registers, shared: &mut self.shared })
    }

    /// The next row. A write gives one for each row that it changes, which is empty without RETURNING.
    #[inline]
    pub fn next(&mut self, cx: &mut Context) -> Result<Option<&[Value]>> {
        let root = self.root.as_mut().ok_or_else(|| Error::internal("the statement has not been started"))?;
        let run = &mut Run { cx, registers: &mut self.registers, shared: &mut self.shared };
        let row = root.next(run);
        run.shared.snapshot.as_ref().map_or(Ok(()), |snapshot| snapshot.check()).sql()?;
        let row = row?;
        match row {
            Some(_) => self.row_count += 1,
            None => ops::finish_writes(run)?,
        }
        Ok(row)
    }

    pub fn row_count(&self) -> u64 {
        self.row_count
    }

    /// Lets go of the snapshot, temporary files and large values.
    pub fn stop(&mut self, cx: &mut Context) {
        if self.shared.snapshot.is_some() {
            self.plan.tables().for_each(|table| cx.pending.end_use(table));
        }
        if let Some(root) = &mut self.root {
            root.close();
        }
        self.shared.close();
        self.registers.fill(Value::Null);
    }
}
