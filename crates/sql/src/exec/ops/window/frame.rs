//! Finds the frame of each row. Both ends only ever move forward, so a partition costs one pass for each.

use std::ops::Range;

use surety_types::{Interval, Kind, Numeric, Result, SqlState, Value, bail};

use super::{KEY, Partition};
use crate::exec::code::Code;
use crate::exec::ops::Builder;
use crate::exec::run::Run;
use crate::ir::{ColumnId, FrameBound, FrameExclusion, FrameUnit, WindowCall};

/// The rows of a frame: those before what it excludes, the current row if its peers alone are excluded, and the rest.
pub(super) type Parts = [Range<u64>; 3];

pub(super) struct Frame {
    start: Edge,
    end: Edge,
    exclude: FrameExclusion,
}

struct Edge {
    is_end: bool,
    unit: FrameUnit,
    place: Place,
    /// For ROWS and GROUPS: the offset, negative if it precedes.
    distance: i64,
    /// For RANGE: the offset is negative, which is an error once there is a row.
    is_invalid: bool,
    /// The first row of the frame for its start, the first after it for its end.
    row: u64,
}

enum Place {
    Unbounded,
    CurrentRow,
    Offset { offset: Code, preceding: bool, range: Option<RangeTest> },
}

struct RangeTest {
    current: ColumnId,
    other: ColumnId,
    /// For a start: the other row comes before the frame. For an end: it comes after.
    outside: Code,
    nulls_first: bool,
    /// The offset is added to the current key, not subtracted.
    adds: bool,
    descending: bool,
    /// The key is a time of day, to which the days and months of an offset mean nothing.
    is_time_of_day: bool,
}

impl Frame {
    pub fn new(builder: &mut Builder, call: &WindowCall) -> Result<Frame> {
        let (start, end) = (Edge::new(builder, call, false)?, Edge::new(builder, call, true)?);
        Ok(Frame { start, end, exclude: call.frame.exclude })
    }

    pub fn start_partition(&mut self, run: &mut Run) -> Result<()> {
        self.start.start_partition(run)?;
        self.end.start_partition(run)
    }

    pub fn parts(&mut self, run: &mut Run, partition: &mut Partition) -> Result<Parts> {
        let start = self.start.advance(run, partition)?;
        let end = self.end.advance(run, partition)?.max(start);
        let within = |rows: Range<u64>| rows.start.clamp(start, end)..rows.end.clamp(start, end);
        let own = partition.current..partition.current + 1;
        let (excluded, spared) = match self.exclude {
            FrameExclusion::NoOthers => return Ok([start..end, 0..0, 0..0]),
            FrameExclusion::CurrentRow => (within(own), 0..0),
            FrameExclusion::Group => (within(partition.peers.clone()), 0..0),
            FrameExclusion::Ties => (within(partition.peers.clone()), within(own)),
        };
        Ok([start..excluded.start, spared, excluded.end..end])
    }
}

fn is_negative(offset: &Value) -> bool {
    match offset {
        Value::Int(number) => *number < 0,
        Value::Float(number) => *number < 0.0 || number.is_nan(),
        Value::Numeric(number) => *number < Numeric::from(0i64) || number.is_nan(),
        Value::Interval(_) => *offset < Value::Interval(Interval::default()),
        _ => false,
    }
}

impl Edge {
    fn new(builder: &mut Builder, call: &WindowCall, is_end: bool) -> Result<Edge> {
        let place = match if is_end { &call.frame.end } else { &call.frame.start } {
            FrameBound::Unbounded => Place::Unbounded,
            FrameBound::CurrentRow => Place::CurrentRow,
            FrameBound::Offset { offset, preceding, range } => {
                let range = range.as_ref().zip(call.order_by.first()).map(|(test, key)| -> Result<RangeTest> {
                    let descending = key.order.descending;
                    Ok(RangeTest {
                        current: test.current,
                        other: test.other,
                        outside: builder.compiler.compile(if is_end == descending {
                            &test.below
                        } else {
                            &test.above
                        })?,
                        nulls_first: key.order.nulls_first,
                        adds: *preceding == descending,
                        descending,
                        is_time_of_day: matches!(key.expr.ty.kind(), Kind::Time | Kind::TimeTz),
                    })
                });
                let range = range.transpose()?;
                Place::Offset { offset: builder.compiler.compile(offset)?, preceding: *preceding, range }
            }
        };
        Ok(Edge { is_end, unit: call.frame.unit, place, distance: 0, is_invalid: false, row: 0 })
    }

    fn start_partition(&mut self, run: &mut Run) -> Result<()> {
        self.row = 0;
        let Place::Offset { offset, preceding, range } = &self.place else { return Ok(()) };
        let (offset, which) = (offset.eval(run)?, if self.is_end { "ending" } else { "starting" });
        if offset.is_null() {
            bail!(NULL_VALUE_NOT_ALLOWED, "frame {which} offset must not be null");
        } else if let Some(test) = range {
            self.is_invalid = match offset {
                Value::Interval(interval) if test.is_time_of_day => interval.micros < 0,
                _ => is_negative(&offset),
            };
        } else if is_negative(&offset) {
            bail!(INVALID_PRECEDING_OR_FOLLOWING_SIZE, "frame {which} offset must not be negative");
        } else {
            self.distance = if *preceding { -offset.int() } else { offset.int() };
        }
        Ok(())
    }

    fn advance(&mut self, run: &mut Run, partition: &mut Partition) -> Result<u64> {
        let count = partition.rows.len();
        let past = self.distance.saturating_add(self.is_end.into());
        match (&self.place, self.unit) {
            (Place::Unbounded, _) => self.row = if self.is_end { count } else { 0 },
            (_, FrameUnit::Rows) => self.row = partition.current.saturating_add_signed(past).min(count),
            (Place::CurrentRow, _) => self.row = if self.is_end { partition.peers.end } else { partition.peers.start },
            (Place::Offset { range: None, .. }, _) => {
                while self.row < count && partition.group_of(self.row)? < partition.group.saturating_add(past) {
                    self.row += 1;
                }
            }
            _ if self.is_invalid => {
                bail!(INVALID_PRECEDING_OR_FOLLOWING_SIZE, "invalid preceding or following size in window function")
            }
            (Place::Offset { range: Some(test), .. }, _) => {
                run.set(test.current, partition.rows.get(partition.current)?[KEY].clone());
                while self.row < count {
                    run.set(test.other, partition.rows.get(self.row)?[KEY].clone());
                    if test.is_outside(run, self.is_end)? == self.is_end {
                        break;
                    }
                    self.row += 1;
                }
            }
        }
        Ok(self.row)
    }
}

impl RangeTest {
    fn is_outside(&self, run: &mut Run, is_end: bool) -> Result<bool> {
        let comes_before = match (run.get(self.current).is_null(), run.get(self.other).is_null()) {
            (true, true) => return Ok(false),
            (false, true) => self.nulls_first,
            (true, false) => !self.nulls_first,
            (false, false) => match self.outside.holds(run) {
                // A bound past the type's range lies beyond every row.
                Err(error) if is_overflow(error.state) => self.adds != self.descending,
                outcome => return outcome,
            },
        };
        Ok(comes_before != is_end)
    }
}

fn is_overflow(state: SqlState) -> bool {
    state == SqlState::NUMERIC_VALUE_OUT_OF_RANGE || state == SqlState::DATETIME_FIELD_OVERFLOW
}
