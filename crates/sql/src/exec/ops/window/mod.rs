//! Window functions, over one sorted partition at a time.
//!
//! A partition is held as rows of: the number of the row's group of peers, its first ORDER BY key, the arguments of
//! each call, and the registers to keep.

mod frame;
mod function;

use surety_types::{Result, Value};

use self::function::Function;
use super::streaming::Boundaries;
use super::{Builder, Input, Operator};
use crate::exec::code::Code;
use crate::exec::hold::RowStore;
use crate::exec::run::Run;
use crate::ir::{ColumnId, WindowCall};
use crate::plan::Node;

const GROUP: usize = 0;
const KEY: usize = 1;
const FIRST_ARGUMENT: usize = 2;

/// The rows of a partition, and the place of the current one.
#[derive(Default)]
struct Partition {
    rows: RowStore,
    current: u64,
    /// The number of the current row's group, and the rows of that group.
    group: i64,
    peers: std::ops::Range<u64>,
}

impl Partition {
    fn group_of(&mut self, row: u64) -> Result<i64> {
        Ok(self.rows.get(row)?[GROUP].int())
    }

    fn move_to(&mut self, row: u64) -> Result<()> {
        self.current = row;
        if row == 0 || row == self.peers.end {
            (self.group, self.peers) = (self.group_of(row)?, row..row + 1);
            while self.peers.end < self.rows.len() && self.group_of(self.peers.end)? == self.group {
                self.peers.end += 1;
            }
        }
        Ok(())
    }
}

struct Window {
    input: Input,
    partitions: Boundaries,
    groups: Boundaries,
    key: Option<Code>,
    functions: Vec<Function>,
    kept: Vec<ColumnId>,
    partition: Partition,
    next_row: u64,
    started: bool,
    /// The kept registers of the first row of the next partition, if there is one.
    next_first: Option<Vec<Value>>,
    row: Vec<Value>,
}

pub(super) fn build(builder: &mut Builder, node: &Node, calls: &[WindowCall]) -> Result<Input> {
    let (mut functions, mut width) = (Vec::new(), FIRST_ARGUMENT);
    for call in calls {
        let function = Function::new(builder, call, width)?;
        width += function.width();
        functions.push(function);
    }
    let mut order = calls[0].order_by.iter().map(|key| &key.expr);
    Ok(Box::new(Window {
        input: builder.input(node)?,
        partitions: Boundaries::new(builder, &calls[0].partition_by)?,
        groups: Boundaries::new(builder, order.clone())?,
        key: builder.compiler.optional(order.next())?,
        functions,
        kept: node.kept.clone(),
        partition: Partition::default(),
        next_row: 0,
        started: false,
        next_first: None,
        row: Vec::new(),
    }))
}

impl Window {
    fn load_partition(&mut self, run: &mut Run) -> Result<bool> {
        let mut has_row = match self.next_first.take() {
            Some(first) => {
                run.restore(&self.kept, &first);
                true
            }
            None => !self.started && self.input.next(run)? && self.partitions.is_new(run)?,
        };
        (self.started, self.next_row) = (true, 0);
        self.partition.rows.reset(run.work_mem_bytes());
        self.groups.reset();
        let mut group = -1;
        while has_row {
            group += i64::from(self.groups.is_new(run)?);
            self.row.clear();
            self.row.push(Value::Int(group));
            self.row.push(self.key.as_ref().map_or(Ok(Value::Null), |key| key.eval(run))?);
            self.functions.iter().try_for_each(|function| function.push_arguments(run, &mut self.row))?;
            run.save(&self.kept, &mut self.row);
            self.partition.rows.push(run.cx, &self.row)?;

            has_row = self.input.next(run)?;
            if has_row && self.partitions.is_new(run)? {
                run.save(&self.kept, self.next_first.insert(Vec::new()));
                break;
            }
        }
        self.functions.iter_mut().try_for_each(|function| function.start_partition(run))?;
        Ok(!self.partition.rows.is_empty())
    }
}

impl Operator for Window {
    fn open(&mut self, run: &mut Run) -> Result<()> {
        (self.started, self.next_first, self.next_row) = (false, None, 0);
        self.partition.rows.clear();
        self.partitions.reset();
        self.input.open(run)
    }

    fn next(&mut self, run: &mut Run) -> Result<bool> {
        run.cx.check_cancel()?;
        if self.next_row == self.partition.rows.len() && !self.load_partition(run)? {
            return Ok(false);
        }
        self.partition.move_to(self.next_row)?;
        let row = self.partition.rows.get(self.next_row)?;
        run.restore(&self.kept, &row[row.len() - self.kept.len()..]);
        self.next_row += 1;
        self.functions.iter_mut().try_for_each(|function| function.compute(run, &mut self.partition))?;
        Ok(true)
    }

    fn close(&mut self) {
        self.partition.rows.clear();
        self.row.clear();
        self.functions.iter_mut().for_each(Function::forget);
        self.input.close();
    }
}
