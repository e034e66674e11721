//! ANALYZE: statistics from a random sample of a table's pages.

use std::sync::Arc;

use surety_engine::TableScan;
use surety_types::{Oid, Result, Type, Value, bail, codec};

use super::files;
use crate::catalog::{self, ColumnStatistics, Key, Object, TableDef, TableStatistics};
use crate::exec::RowReader;
use crate::session::{Context, EngineResult};

/// Rows sampled for each value that the statistics keep. It bounds the histogram's error whatever the table's size.
const ROWS_PER_TARGET: usize = 300;
/// Wider values are counted as distinct and not kept, which bounds the sample's memory.
const MAX_VALUE_BYTES: usize = 1024;
/// The most values in a sample, of all columns together.
const MAX_SAMPLE_VALUES: usize = 2_000_000;

/// One column's part of the sample.
#[derive(Default)]
struct Sample {
    /// In the order of the rows.
    values: Vec<Value>,
    nulls: usize,
    too_wide: usize,
    bytes: usize,
}

impl Sample {
    fn add(&mut self, value: Value, ty: Type, scratch: &mut Vec<u8>) {
        if value.is_null() {
            self.nulls += 1;
            return;
        }
        scratch.clear();
        codec::write_stored(&value, ty, scratch);
        self.bytes += scratch.len();
        if scratch.len() > MAX_VALUE_BYTES { self.too_wide += 1 } else { self.values.push(value) }
    }
}

fn chosen_columns(table: &TableDef, names: &[String]) -> Result<Vec<usize>> {
    let mut columns = Vec::new();
    for name in names {
        let Some(column) = table.column(name) else {
            bail!(UNDEFINED_COLUMN, "column \"{name}\" of relation \"{}\" does not exist", table.name);
        };
        if columns.contains(&column) {
            bail!(DUPLICATE_COLUMN, "column \"{name}\" of relation \"{}\" appears more than once", table.name);
        }
        columns.push(column);
    }
    Ok(if names.is_empty() { table.live_columns().map(|(column, _)| column).collect() } else { columns })
}

/// Analyses the named columns, or all if there are none. The table is locked against another ANALYZE.
pub(super) fn table(cx: &mut Context, table: &TableDef, names: &[String]) -> Result<()> {
    let default_target = cx.settings().default_statistics_target;
    let target = |column: usize| table.columns[column].statistics_target.map_or(default_target, |own| own as usize);
    let mut columns = chosen_columns(table, names)?;
    columns.retain(|&column| target(column) > 0);
    let wanted = columns.iter().map(|&column| target(column)).max().unwrap_or(1) * ROWS_PER_TARGET;
    let (rows, samples) = sample(cx, table, &columns, wanted.min(MAX_SAMPLE_VALUES / columns.len().max(1)))?;

    let mut statistics = table.statistics.as_deref().cloned().unwrap_or_default();
    (statistics.rows, statistics.pages) = (rows, files::heap(cx, table)?.pages().into());
    statistics.columns.resize(table.columns.len(), None);
    for (&column, sample) in columns.iter().zip(samples) {
        cx.check_cancel()?;
        statistics.columns[column] = summarize(sample, table.columns[column].ty, rows, target(column));
    }
    files::heap(cx, table)?.note_analyzed(&cx.engine);
    store(cx, table.oid, statistics)
}

/// Records the number of rows that VACUUM counted.
pub(super) fn record_size(cx: &mut Context, oid: Oid, rows: u64) -> Result<()> {
    let table = catalog::table(cx, oid)?;
    let (rows, pages) = (rows as f64, u64::from(files::heap(cx, &table)?.pages()));
    match table.statistics.as_deref() {
        Some(old) if old.pages == pages && old.rows == rows => Ok(()),
        old => store(cx, oid, TableStatistics { rows, pages, ..old.cloned().unwrap_or_default() }),
    }
}

fn store(cx: &mut Context, table: Oid, statistics: TableStatistics) -> Result<()> {
    catalog::write(cx, Key::statistics(table), Some(Object::Statistics(Arc::new(statistics))))
}

/// The estimated number of rows, and about `wanted` of them by column. One pass counts the rows of the chosen pages,
/// and a second decodes the chosen rows.
fn sample(cx: &mut Context, table: &TableDef, columns: &[usize], wanted: usize) -> Result<(f64, Vec<Sample>)> {
    let reader = RowReader::new(cx, table)?;
    let (heap, snapshot) = (files::heap(cx, table)?, cx.engine.snapshot());
    let all_pages = heap.pages();
    let mut picker = Picker::new(wanted, all_pages as usize);
    let pages: Vec<u32> = (0..all_pages).filter(|_| picker.takes_next()).collect();

    let (mut scan, mut seen) = (TableScan::default(), 0);
    for &page in &pages {
        cx.check_cancel()?;
        scan.start(&heap, page..page + 1);
        while scan.next(&cx.engine, &snapshot).sql()?.is_some() {
            seen += 1;
        }
    }
    let mut picker = Picker::new(wanted, seen);
    let mut samples: Vec<Sample> = columns.iter().map(|_| Sample::default()).collect();
    let (mut values, mut scratch) = (Vec::new(), Vec::new());
    for &page in &pages {
        cx.check_cancel()?;
        scan.start(&heap, page..page + 1);
        while let Some((_, row)) = scan.next(&cx.engine, &snapshot).sql()? {
            if picker.takes_next() {
                reader.read_all(row, &mut values)?;
                for (sample, &column) in samples.iter_mut().zip(columns) {
                    sample.add(std::mem::take(&mut values[column]), table.columns[column].ty, &mut scratch);
                }
            }
        }
    }
    Ok(((seen as f64 * f64::from(all_pages) / pages.len().max(1) as f64).round(), samples))
}

/// Picks some of a known number of items as they go by, each with the same chance (Knuth's algorithm S).
struct Picker {
    wanted: usize,
    left: usize,
    random: fastrand::Rng,
}

impl Picker {
    fn new(wanted: usize, items: usize) -> Picker {
        Picker { wanted, left: items, random: fastrand::Rng::with_seed(surety_os::random::u64()) }
    }

    fn takes_next(&mut self) -> bool {
        let takes = self.left > 0 && self.random.usize(..self.left) < self.wanted;
        self.left = self.left.saturating_sub(1);
        self.wanted -= usize::from(takes);
        takes
    }
}

/// `None` for an empty sample.
fn summarize(sample: Sample, ty: Type, rows: f64, target: usize) -> Option<ColumnStatistics> {
    let present = sample.values.len() + sample.too_wide;
    let size = Some(present + sample.nulls).filter(|&size| size > 0)? as f64;
    let mut statistics = ColumnStatistics {
        ty,
        null_fraction: (sample.nulls as f64 / size) as f32,
        distinct: 0.0,
        most_common: vec![],
        histogram: vec![],
        correlation: 0.0,
        average_width: (sample.bytes / present.max(1)) as u32,
    };
    if !ty.has_ordering() || present == 0 {
        return Some(statistics);
    }
    let mut sorted: Vec<(Value, usize)> = sample.values.into_iter().zip(0..).collect();
    sorted.sort_unstable();
    statistics.correlation = correlation(sorted.iter().map(|&(_, position)| position));

    let groups: Vec<(&Value, usize)> = sorted.chunk_by(|a, b| a.0 == b.0).map(|run| (&run[0].0, run.len())).collect();
    let singles = groups.iter().filter(|(_, count)| *count == 1).count() + sample.too_wide;
    let distinct = estimate_distinct(present, groups.len() + sample.too_wide, singles, rows * present as f64 / size);
    statistics.distinct = if distinct > rows / 10.0 { -(distinct / rows).min(1.0) } else { distinct } as f32;

    // A value is common if it stands out from the average, or if all the values fit in the list.
    let least = if singles == 0 && groups.len() <= target { 0.0 } else { 1.25 * present as f64 / distinct };
    let mut common: Vec<usize> = (0..groups.len()).filter(|&i| groups[i].1 > 1 && groups[i].1 as f64 > least).collect();
    common.sort_by_key(|&i| std::cmp::Reverse(groups[i].1));
    common.truncate(target);
    statistics.most_common =
        common.iter().map(|&i| (groups[i].0.clone(), (groups[i].1 as f64 / size) as f32)).collect();

    common.sort_unstable();
    let others = groups.iter().enumerate().filter(|(i, _)| common.binary_search(i).is_err());
    let others: Vec<&Value> = others.flat_map(|(_, &(value, count))| std::iter::repeat_n(value, count)).collect();
    let buckets = target.min((groups.len() - common.len()).saturating_sub(1));
    if buckets > 0 {
        statistics.histogram = (0..=buckets).map(|i| others[i * (others.len() - 1) / buckets].clone()).collect();
    }
    Some(statistics)
}

/// Haas and Stokes's estimator, from a sample's size, its distinct values, and those that it has only once.
fn estimate_distinct(size: usize, distinct: usize, singles: usize, population: f64) -> f64 {
    let (size, distinct, singles) = (size as f64, distinct as f64, singles as f64);
    let population = population.max(size);
    (size * distinct / (size - singles + singles * size / population)).clamp(distinct, population).round()
}

/// Spearman's coefficient between a permutation and the identity.
fn correlation(positions: impl ExactSizeIterator<Item = usize>) -> f32 {
    let count = positions.len() as f64;
    let squares: f64 = positions.enumerate().map(|(rank, position)| (rank.abs_diff(position) as f64).powi(2)).sum();
    if count < 2.0 { 0.0 } else { (1.0 - 6.0 * squares / (count * (count * count - 1.0))) as f32 }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summary(values: impl Iterator<Item = Value>, rows: f64) -> ColumnStatistics {
        let mut sample = Sample::default();
        values.for_each(|value| sample.add(value, Type::INT8, &mut Vec::new()));
        summarize(sample, Type::INT8, rows, 4).unwrap()
    }

    #[test]
    fn unique_values_scale_with_the_table() {
        let found = summary((0..=100).rev().map(Value::Int), 1e6);
        assert_eq!((found.distinct, found.correlation), (-1.0, -1.0));
        assert!(found.most_common.is_empty());
        assert_eq!(found.histogram, [0, 25, 50, 75, 100].map(Value::Int));
    }

    #[test]
    fn few_values_are_all_listed() {
        let found = summary(
            [Some(7), Some(7), Some(7), Some(1), Some(1), None, None, None::<i64>].into_iter().map(Value::from),
            1e6,
        );
        assert_eq!((found.distinct, found.null_fraction), (2.0, 0.375));
        assert_eq!(found.most_common, [(Value::Int(7), 0.375), (Value::Int(1), 0.25)]);
        assert!(found.histogram.is_empty());
    }
}
