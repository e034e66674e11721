//! Reads shares of a table's rows off what ANALYZE found, and tells when a plan's guesses no longer hold.

use std::sync::Arc;

use surety_types::{Result, Value};

use crate::catalog::{ColumnStatistics, TableDef};
use crate::exec;
use crate::session::{Context, EngineResult};

/// A table that has never been analysed counts as this large at least, since it is probably about to be filled.
const MIN_UNANALYSED_PAGES: u64 = 10;
const PAGE_BYTES: f64 = 8192.0;
/// Assumed for a column without statistics.
pub(super) const DEFAULT_DISTINCT: f64 = 200.0;

/// The size of a table when a plan was made.
#[derive(Clone, Debug)]
pub(super) struct TableSize {
    pub table: Arc<TableDef>,
    heap: surety_engine::Table,
    pub pages: u64,
    pub rows: f64,
}

impl TableSize {
    /// Scales the density that ANALYZE found, or one guessed from the columns' types, to the present number of pages.
    pub fn measure(cx: &mut Context, table: &Arc<TableDef>) -> Result<TableSize> {
        let heap = cx.engine.engine().table(table.file).sql()?;
        let pages = u64::from(heap.pages());
        let (pages, rows_per_page) = match &table.statistics {
            Some(statistics) if statistics.pages > 0 && statistics.rows > 0.0 => {
                (pages.max(1), statistics.rows / statistics.pages as f64)
            }
            _ => {
                let width = |length: i16| if length > 0 { f64::from(length) } else { 32.0 };
                let row_bytes: f64 = table.live_columns().map(|(_, column)| width(column.ty.length())).sum();
                (pages.max(MIN_UNANALYSED_PAGES), (PAGE_BYTES / (row_bytes + 28.0)).max(1.0))
            }
        };
        Ok(TableSize { table: table.clone(), heap, pages, rows: (pages as f64 * rows_per_page).round().max(1.0) })
    }

    pub fn is_outgrown(&self) -> bool {
        u64::from(self.heap.pages()) > self.pages * 2
    }
}

/// The table column that a register holds.
#[derive(Clone, Debug)]
pub(super) struct Origin {
    pub table: Arc<TableDef>,
    pub column: usize,
    pub rows: f64,
}

impl Origin {
    pub fn statistics(&self) -> Option<&ColumnStatistics> {
        self.table.column_statistics(self.column)
    }

    pub fn is_unique(&self) -> bool {
        self.table.indexes.iter().any(|index| {
            index.unique
                && index.predicate.is_none()
                && matches!(&index.columns[..], [only] if only.column() == Some(self.column))
        })
    }

    pub fn null_share(&self) -> Option<f64> {
        match self.table.columns[self.column].not_null {
            true => Some(0.0),
            false => self.statistics().map(|statistics| statistics.null_fraction.into()),
        }
    }

    pub fn distinct(&self) -> f64 {
        let distinct = match self.statistics().map(|statistics| f64::from(statistics.distinct)) {
            _ if self.is_unique() => self.rows,
            Some(share) if share < 0.0 => -share * self.rows,
            Some(count) if count > 0.0 => count,
            _ => DEFAULT_DISTINCT,
        };
        distinct.min(self.rows).max(1.0)
    }

    /// The share of rows equal to the value, or to a typical value if it is not known.
    pub fn equal_share(&self, value: Option<&Value>) -> f64 {
        let non_null = 1.0 - self.null_share().unwrap_or(0.0);
        let (Some(statistics), Some(value), false) = (self.statistics(), value, self.is_unique()) else {
            return non_null / self.distinct();
        };
        let common = &statistics.most_common;
        if let Some((_, share)) = common.iter().find(|(other, _)| other == value) {
            return f64::from(*share);
        }
        let rest = non_null - common.iter().map(|(_, share)| f64::from(*share)).sum::<f64>();
        rest.max(0.0) / (self.distinct() - common.len() as f64).max(1.0)
    }

    /// The share of rows between two bounds, either of which may be missing.
    pub fn range_share(&self, lower: Option<&Value>, upper: Option<&Value>) -> Option<f64> {
        let statistics = self.statistics()?;
        let inside = |value: &Value| lower.is_none_or(|low| value >= low) && upper.is_none_or(|high| value <= high);
        let (mut matching, mut rest) = (0.0, 1.0 - f64::from(statistics.null_fraction));
        for (value, share) in &statistics.most_common {
            rest -= f64::from(*share);
            matching += if inside(value) { f64::from(*share) } else { 0.0 };
        }
        let spread = match &statistics.histogram[..] {
            [] | [_] => 0.3,
            bounds => {
                upper.map_or(1.0, |high| share_below(bounds, high)) - lower.map_or(0.0, |low| share_below(bounds, low))
            }
        };
        // Rows added since ANALYZE tend to lie past the histogram's end, so no range counts as quite empty.
        Some((matching + rest.max(0.0) * spread.max(1e-5)).min(1.0))
    }
}

/// The share of a histogram's values that lie below `value`.
fn share_below(bounds: &[Value], value: &Value) -> f64 {
    let above = bounds.partition_point(|bound| bound < value);
    if above == 0 || above == bounds.len() {
        return above.min(1) as f64;
    }
    let (low, high) = (&bounds[above - 1], &bounds[above]);
    let shared = match (low, high) {
        (Value::Text(low), Value::Text(high)) => low.bytes().zip(high.bytes()).take_while(|(a, b)| a == b).count(),
        _ => 0,
    };
    let within = match [low, value, high].map(|value| position(value, shared)) {
        [Some(low), Some(value), Some(high)] if (high - low).is_normal() => {
            ((value - low) / (high - low)).clamp(0.0, 1.0)
        }
        _ => 0.5,
    };
    ((above - 1) as f64 + within) / (bounds.len() - 1) as f64
}

/// Places a value on a line, a text by the bytes after the first `skipped`.
fn position(value: &Value, skipped: usize) -> Option<f64> {
    match value {
        Value::Int(number) | Value::Time(number) | Value::Timestamp(number) => Some(*number as f64),
        Value::Date(days) => Some(f64::from(*days)),
        Value::Float(number) => Some(*number),
        Value::Text(text) => {
            let digits = text.bytes().skip(skipped).chain(std::iter::repeat(0)).take(6);
            Some(digits.fold(0.0, |sum, byte| sum * 256.0 + f64::from(byte)))
        }
        _ => None,
    }
}

/// What a column is compared with.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Operand {
    Known(Value),
    Parameter(usize),
    Unknown,
}

impl Operand {
    pub fn value<'a>(&'a self, parameters: &'a [Value]) -> Option<&'a Value> {
        match self {
            Operand::Known(value) => Some(value),
            Operand::Parameter(index) => parameters.get(*index),
            Operand::Unknown => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Restriction {
    Equal(Operand),
    Range { lower: Option<Operand>, upper: Option<Operand> },
    Like(Operand),
}

impl Restriction {
    pub fn has_parameter(&self) -> bool {
        let is_parameter = |operand: &Operand| matches!(operand, Operand::Parameter(_));
        match self {
            Restriction::Equal(operand) | Restriction::Like(operand) => is_parameter(operand),
            Restriction::Range { lower, upper } => lower.iter().chain(upper).any(is_parameter),
        }
    }

    /// The share of rows that pass, with PostgreSQL's guesses where nothing is known.
    pub fn share(&self, origin: Option<&Origin>, parameters: &[Value]) -> f64 {
        match self {
            Restriction::Equal(operand) => {
                origin.map_or(1.0 / DEFAULT_DISTINCT, |origin| origin.equal_share(operand.value(parameters)))
            }
            Restriction::Range { lower, upper } => {
                let [low, high] = [lower, upper].map(|bound| bound.as_ref().map(|bound| bound.value(parameters)));
                let known = low != Some(None) && high != Some(None);
                let share =
                    origin.filter(|_| known).and_then(|origin| origin.range_share(low.flatten(), high.flatten()));
                share.unwrap_or(if lower.is_some() && upper.is_some() { 0.005 } else { 1.0 / 3.0 })
            }
            Restriction::Like(pattern) => match pattern.value(parameters) {
                Some(Value::Text(pattern)) => match exec::like_range(pattern) {
                    Some((low, high)) => origin.and_then(|o| o.range_share(Some(&low), high.as_ref())).unwrap_or(0.005),
                    None => LIKE_WITHOUT_PREFIX,
                },
                _ => LIKE_WITHOUT_PREFIX,
            },
        }
    }
}

/// High enough that an index, which such a pattern could not narrow, is not chosen for it.
const LIKE_WITHOUT_PREFIX: f64 = 0.2;

/// An estimate that rests on the values of parameters.
#[derive(Clone, Debug)]
pub(super) struct Assumption {
    pub origin: Origin,
    pub restriction: Restriction,
    pub share: f64,
}

impl Assumption {
    /// Whether these values select at least ten times more or fewer rows, and the difference is worth a new plan.
    pub fn is_broken_by(&self, parameters: &[Value]) -> bool {
        let share = self.restriction.share(Some(&self.origin), parameters);
        let (low, high) = (share.min(self.share), share.max(self.share));
        high > low * 10.0 && (high - low) * self.origin.rows > 500.0
    }
}
