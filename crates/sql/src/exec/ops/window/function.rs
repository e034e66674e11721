//! Computes one window function for the current row.

use std::ops::Range;

use surety_types::{Accumulator, Result, Value, bail};

use super::Partition;
use super::frame::{Frame, Parts};
use crate::exec::code::Code;
use crate::exec::ops::Builder;
use crate::exec::ops::aggregate::Aggregator;
use crate::exec::run::Run;
use crate::ir::{ColumnId, Expr, WindowCall, WindowFunction};

pub(super) struct Function {
    output: ColumnId,
    kind: Kind,
    frame: Frame,
    /// Evaluated for every row, and held from this position of the row on. An aggregate's filter comes first.
    args: Vec<Code>,
    first: usize,
}

enum Kind {
    Aggregate(Running),
    RowNumber,
    Rank,
    DenseRank,
    PercentRank,
    CumeDist,
    Ntile,
    /// `lag` and `lead`, with the sign of their offset.
    Shift(i64),
    First,
    Last,
    Nth,
}

/// An aggregate over the previous row's frame, which goes on from there if it can drop the rows that the next frame lacks.
struct Running {
    aggregator: Aggregator,
    state: Option<Box<dyn Accumulator>>,
    rows: Range<u64>,
    result: Value,
}

impl Function {
    pub fn new(builder: &mut Builder, call: &WindowCall, first: usize) -> Result<Function> {
        let mut or = |expr: Option<&Expr>, otherwise: Value| -> Result<Code> {
            Ok(builder.compiler.optional(expr)?.unwrap_or(Code::Const(otherwise)))
        };
        let (kind, args) = match &call.function {
            WindowFunction::Aggregate(aggregate) => {
                let mut args = vec![or(aggregate.filter.as_ref(), Value::Bool(true))?];
                args.extend(builder.compiler.all(&aggregate.args)?);
                let aggregator = Aggregator::new(aggregate, builder.plan.columns.get(call.output).ty)?;
                (Kind::Aggregate(Running { aggregator, state: None, rows: 0..0, result: Value::Null }), args)
            }
            WindowFunction::Lag { value, offset, default } | WindowFunction::Lead { value, offset, default } => {
                let sign = if matches!(call.function, WindowFunction::Lag { .. }) { -1 } else { 1 };
                let (offset, default) = (or(offset.as_ref(), Value::Int(1))?, or(default.as_ref(), Value::Null)?);
                (Kind::Shift(sign), vec![builder.compiler.compile(value)?, offset, default])
            }
            WindowFunction::RowNumber => (Kind::RowNumber, Vec::new()),
            WindowFunction::Rank => (Kind::Rank, Vec::new()),
            WindowFunction::DenseRank => (Kind::DenseRank, Vec::new()),
            WindowFunction::PercentRank => (Kind::PercentRank, Vec::new()),
            WindowFunction::CumeDist => (Kind::CumeDist, Vec::new()),
            WindowFunction::Ntile(buckets) => (Kind::Ntile, builder.compiler.all([buckets])?),
            WindowFunction::FirstValue(value) => (Kind::First, builder.compiler.all([value])?),
            WindowFunction::LastValue(value) => (Kind::Last, builder.compiler.all([value])?),
            WindowFunction::NthValue { value, n } => (Kind::Nth, builder.compiler.all([value, n])?),
        };
        Ok(Function { output: call.output, kind, frame: Frame::new(builder, call)?, args, first })
    }

    pub fn width(&self) -> usize {
        self.args.len()
    }

    pub fn push_arguments(&self, run: &mut Run, row: &mut Vec<Value>) -> Result<()> {
        for arg in &self.args {
            let is_filtered_out =
                matches!(self.kind, Kind::Aggregate(_)) && row.get(self.first).is_some_and(|passes| !passes.is_true());
            row.push(if is_filtered_out { Value::Null } else { arg.eval(run)? });
        }
        Ok(())
    }

    pub fn start_partition(&mut self, run: &mut Run) -> Result<()> {
        self.forget();
        self.frame.start_partition(run)
    }

    pub fn forget(&mut self) {
        if let Kind::Aggregate(running) = &mut self.kind {
            (running.state, running.result) = (None, Value::Null);
        }
    }

    pub fn compute(&mut self, run: &mut Run, partition: &mut Partition) -> Result<()> {
        let (count, current, first) = (partition.rows.len(), partition.current, self.first);
        let argument = |partition: &mut Partition, row: Option<u64>, at: usize| -> Result<Value> {
            row.map_or(Ok(Value::Null), |row| Ok(partition.rows.get(row)?[first + at].clone()))
        };
        let value = match &mut self.kind {
            Kind::RowNumber => Value::Int(current as i64 + 1),
            Kind::Rank => Value::Int(partition.peers.start as i64 + 1),
            Kind::DenseRank => Value::Int(partition.group + 1),
            Kind::PercentRank => Value::Float(partition.peers.start as f64 / (count - 1).max(1) as f64),
            Kind::CumeDist => Value::Float(partition.peers.end as f64 / count as f64),
            Kind::Ntile => match argument(partition, Some(0), 0)? {
                Value::Int(buckets @ 1..) => Value::Int(bucket_of(current, count, buckets as u64) as i64),
                Value::Null => Value::Null,
                _ => bail!(INVALID_ARGUMENT_FOR_NTILE_FUNCTION, "argument of ntile must be greater than zero"),
            },
            Kind::Shift(sign) => match argument(partition, Some(current), 1)? {
                Value::Int(offset) => match current.checked_add_signed(offset * *sign).filter(|&row| row < count) {
                    Some(row) => argument(partition, Some(row), 0)?,
                    None => argument(partition, Some(current), 2)?,
                },
                _ => Value::Null,
            },
            Kind::First => {
                let row = self.frame.parts(run, partition)?.into_iter().flatten().next();
                argument(partition, row, 0)?
            }
            Kind::Last => {
                let row = self.frame.parts(run, partition)?.into_iter().flatten().next_back();
                argument(partition, row, 0)?
            }
            Kind::Nth => match argument(partition, Some(current), 1)? {
                Value::Int(n @ 1..) => {
                    let [before, own, after] = self.frame.parts(run, partition)?;
                    argument(partition, before.chain(own).chain(after).nth(n as usize - 1), 0)?
                }
                Value::Null => Value::Null,
                _ => bail!(INVALID_ARGUMENT_FOR_NTH_VALUE_FUNCTION, "argument of nth_value must be greater than zero"),
            },
            Kind::Aggregate(running) => {
                let parts = self.frame.parts(run, partition)?;
                running.over(run, partition, parts, first..first + self.args.len())?
            }
        };
        run.set(self.output, value);
        Ok(())
    }
}

/// Counts from 1. The first buckets take one row more than the others.
fn bucket_of(row: u64, count: u64, buckets: u64) -> u64 {
    let (size, larger) = (count / buckets, count % buckets);
    match row.checked_sub(larger * (size + 1)) {
        None => row / (size + 1) + 1,
        Some(rest) => larger + rest / size + 1,
    }
}

impl Running {
    fn over(&mut self, run: &mut Run, partition: &mut Partition, parts: Parts, args: Range<usize>) -> Result<Value> {
        let [rows, own, after] = parts;
        let is_whole = own.is_empty() && after.is_empty();
        let (mut state, mut from) = match self.state.take() {
            Some(state) if is_whole && rows == self.rows => {
                self.state = Some(state);
                return Ok(self.result.clone());
            }
            Some(state) if is_whole && self.rows.contains(&rows.start) && rows.end >= self.rows.end => {
                (state, self.rows.end)
            }
            _ => (self.aggregator.start(), rows.start),
        };
        let leaving = if from > rows.start { self.rows.start..rows.start } else { 0..0 };
        for row in leaving {
            if let [Value::Bool(true), values @ ..] = &partition.rows.get(row)?[args.clone()]
                && !self.aggregator.remove(&mut *state, values)
            {
                (state, from) = (self.aggregator.start(), rows.start);
                break;
            }
        }
        for row in (from..rows.end).chain(own).chain(after) {
            run.cx.check_cancel()?;
            if let [Value::Bool(true), values @ ..] = &partition.rows.get(row)?[args.clone()] {
                self.aggregator.add(run.cx, &mut *state, values)?;
            }
        }
        self.result = self.aggregator.result(run.cx, &*state)?;
        (self.state, self.rows) = (is_whole.then_some(state), rows);
        Ok(self.result.clone())
    }
}
