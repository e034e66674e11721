//! Reads a table: from end to end, through indexes, or by row id. Only the columns that are needed are decoded, and
//! those that the filter does not need only for the rows that pass it.

use std::ops::Bound;
use std::sync::Arc;

use foldhash::HashSet;
use surety_engine::{Direction, Row, RowBuf, RowId, TableScan};
use surety_types::codec::SortOrder;
use surety_types::{Oid, Result, Value};

use super::index_ranges::RangeScan;
use super::sort::SortKeys;
use super::{Builder, Input, Operator};
use crate::catalog::TableDef;
use crate::exec::code::Code;
use crate::exec::run::Run;
use crate::exec::table::{KeyMaker, RowReader, StandIn};
use crate::ir::{ColumnId, SortKey, SystemColumn};
use crate::plan::{self, Access, Node, TableColumns};
use crate::serializable::Touch;
use crate::session::{Context, EngineResult};

/// The engine counts slots from 0, and SQL from 1.
pub(super) fn tid_of(id: RowId) -> Value {
    Value::Tid { page: id.page, slot: id.slot + 1 }
}

pub(super) fn row_id_of(tid: &Value) -> Option<RowId> {
    match *tid {
        Value::Tid { page, slot } => Some(RowId { page, slot: slot.checked_sub(1)? }),
        _ => None,
    }
}

/// The `ctid` that the running statement sees for the row that had `tid`, or NULL if the row is gone.
pub(crate) fn current_version(cx: &Context, table: &TableDef, tid: &Value) -> Result<Value> {
    let Some(id) = row_id_of(tid) else { return Ok(Value::Null) };
    let heap = cx.engine.engine().table(table.file).sql()?;
    Ok(heap.follow(&cx.engine, cx.snapshot(), id).sql()?.map_or(Value::Null, tid_of))
}

fn stamp(txn: surety_engine::TxnId) -> Value {
    Value::Int((txn.0 as u32).into())
}

/// Fills some of a table's registers from a stored row.
pub(super) struct Loader {
    /// Positions in the table, ascending, each with its register.
    columns: Vec<(usize, usize)>,
    system: Vec<(SystemColumn, ColumnId)>,
    table: Oid,
}

impl Loader {
    pub fn new(source: &TableColumns, is_wanted: impl Fn(ColumnId) -> bool) -> Loader {
        let columns = source.columns.iter().enumerate().filter(|(_, id)| is_wanted(**id));
        Loader {
            columns: columns.map(|(position, id)| (position, id.index())).collect(),
            system: source.system.iter().copied().filter(|&(_, id)| is_wanted(id)).collect(),
            table: source.table.oid,
        }
    }

    pub fn registers(&self) -> impl Iterator<Item = ColumnId> {
        let columns = self.columns.iter().map(|&(_, register)| ColumnId(register as u32));
        columns.chain(self.system.iter().map(|&(_, id)| id))
    }

    /// Makes the row's `xmax` show its `xmin`.
    pub fn show_locked_by_creator(&self, run: &mut Run, reader: &RowReader, id: RowId) -> Result<()> {
        for &(_, register) in self.system.iter().filter(|(column, _)| *column == SystemColumn::Xmax) {
            run.set(register, stamp(reader.heap().stamps(id).sql()?.0));
        }
        Ok(())
    }

    #[inline]
    pub fn load(&self, run: &mut Run, reader: &RowReader, id: RowId, row: Row) -> Result<()> {
        reader.read(row, self.columns.iter().copied(), run.registers)?;
        for &(column, register) in &self.system {
            let value = match column {
                SystemColumn::Ctid => tid_of(id),
                SystemColumn::TableOid => self.table.into(),
                SystemColumn::Xmin => stamp(reader.heap().stamps(id).sql()?.0),
                SystemColumn::Xmax => stamp(reader.heap().stamps(id).sql()?.1),
            };
            run.set(register, value);
        }
        Ok(())
    }
}

/// What every way of reading does with a visible row.
pub(super) struct Receiver {
    pub reader: RowReader,
    filter: Vec<(Loader, Code)>,
    after_filter: Loader,
    is_target: bool,
}

impl Receiver {
    pub fn note_whole_read(&self, run: &Run) -> Result<()> {
        run.cx.note_read(self.after_filter.table, || Touch::Whole)
    }

    fn accepts_version(&self, run: &mut Run, id: RowId, row: &mut RowBuf) -> Result<bool> {
        run.cx.check_cancel()?;
        let is_visible =
            self.reader.heap().fetch_version(&run.cx.engine, Some(run.shared.snapshot()), id, row).sql()?;
        Ok(is_visible && self.accepts(run, id, row.row())?)
    }

    #[inline]
    pub fn accepts(&self, run: &mut Run, id: RowId, row: Row) -> Result<bool> {
        for (loader, condition) in &self.filter {
            loader.load(run, &self.reader, id, row)?;
            if !condition.holds(run)? {
                return Ok(false);
            }
        }
        self.after_filter.load(run, &self.reader, id, row)?;
        if self.is_target {
            run.shared.target_row.set(row);
            run.shared.target = Some((self.reader.heap().id(), id));
        }
        Ok(true)
    }
}

pub(super) fn build(builder: &mut Builder, node: &Node, scan: &plan::Scan) -> Result<Input> {
    let is_early = |id: ColumnId| scan.filter_columns.iter().any(|columns| columns.contains(&id));
    let loaders = scan.filter_columns.iter().map(|columns| Loader::new(&scan.source, |id| columns.contains(&id)));
    let receiver = Receiver {
        reader: RowReader::new(builder.cx, &scan.source.table)?,
        filter: loaders.zip(builder.compiler.all(&scan.filter)?).collect(),
        after_filter: Loader::new(&scan.source, |id| node.output.contains(&id) && !is_early(id)),
        is_target: scan.is_target,
    };
    let row = RowBuf::default();
    if let Some(sample) = &scan.sample {
        return super::sample::build(builder, receiver, sample);
    }
    Ok(match &scan.access {
        Access::Sequential if scan.repeated_keys.is_empty() => {
            Box::new(Sequential { receiver, scan: TableScan::default() })
        }
        Access::Sequential => {
            let (positions, values): (Vec<usize>, Vec<_>) = scan.repeated_keys.iter().cloned().unzip();
            let values: Vec<_> = values.into_iter().map(|expr| SortKey { expr, order: SortOrder::ASCENDING }).collect();
            Box::new(Repeated {
                sequential: Sequential { receiver, scan: TableScan::default() },
                table: scan.source.table.clone(),
                columns: KeyMaker::of_columns(&positions),
                values: SortKeys::new(builder, &values)?,
                scans: 0,
                index: None,
                key: Vec::new(),
                row,
            })
        }
        Access::Index { ranges, may_overlap } => {
            let ranges = ranges.iter().map(|range| RangeScan::new(builder, &scan.source.table, range));
            Box::new(Indexed {
                receiver,
                ranges: ranges.collect::<Result<_>>()?,
                may_overlap: *may_overlap,
                current: 0,
                seen: HashSet::default(),
                row,
            })
        }
        Access::RowIds(tids) => {
            Box::new(ByRowId { receiver, tids: builder.compiler.compile(tids)?, ids: Vec::new(), row })
        }
    })
}

struct Sequential {
    receiver: Receiver,
    scan: TableScan,
}

impl Operator for Sequential {
    fn open(&mut self, run: &mut Run) -> Result<()> {
        self.receiver.note_whole_read(run)?;
        let heap = self.receiver.reader.heap();
        self.scan.start(heap, 0..heap.pages());
        Ok(())
    }

    fn next(&mut self, run: &mut Run) -> Result<bool> {
        while let Some((id, row)) = self.scan.next(&run.cx.engine, run.shared.snapshot()).sql()? {
            run.cx.check_cancel()?;
            if self.receiver.accepts(run, id, row)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn close(&mut self) {
        self.scan.stop();
    }
}

/// A sequential scan for rows with given values, which makes itself an index once it has run often. Without that, a
/// correlated subquery over a table with no fitting index would take quadratic time.
struct Repeated {
    sequential: Sequential,
    table: Arc<TableDef>,
    columns: KeyMaker,
    values: SortKeys,
    /// How often it has been opened in this run.
    scans: u32,
    index: Option<StandIn>,
    key: Vec<u8>,
    row: RowBuf,
}

impl Repeated {
    /// Making the index costs about as much as this many scans.
    const SCANS_BEFORE_INDEX: u32 = 8;
    const MIN_PAGES: u32 = 4;
}

impl Operator for Repeated {
    fn open(&mut self, run: &mut Run) -> Result<()> {
        let is_large = self.sequential.receiver.reader.heap().pages() >= Repeated::MIN_PAGES;
        self.scans = self.scans.saturating_add(1);
        if self.index.is_none() && self.scans > Repeated::SCANS_BEFORE_INDEX && is_large {
            self.index = Some(StandIn::new(run.cx, run.shared.snapshot(), &self.table, &self.columns)?);
        }
        let Some(index) = &mut self.index else { return self.sequential.open(run) };
        self.values.write(run, &mut self.key)?;
        index.start(Bound::Included(&self.key), Bound::Included(&self.key), Direction::Forward)
    }

    fn next(&mut self, run: &mut Run) -> Result<bool> {
        let Some(index) = &mut self.index else { return self.sequential.next(run) };
        while let Some(id) = index.next()? {
            if self.sequential.receiver.accepts_version(run, id, &mut self.row)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn close(&mut self) {
        (self.scans, self.index) = (0, None);
        self.sequential.close();
    }
}

struct Indexed {
    receiver: Receiver,
    ranges: Vec<RangeScan>,
    may_overlap: bool,
    current: usize,
    /// The rows found by ranges before the last.
    seen: HashSet<RowId>,
    row: RowBuf,
}

impl Operator for Indexed {
    fn open(&mut self, run: &mut Run) -> Result<()> {
        self.current = 0;
        self.seen.clear();
        self.ranges[0].open(run)
    }

    fn next(&mut self, run: &mut Run) -> Result<bool> {
        loop {
            let is_last = self.current + 1 == self.ranges.len();
            let range = &mut self.ranges[self.current];
            let Some(entry) = range.next(run)? else {
                if is_last {
                    return Ok(false);
                }
                self.current += 1;
                self.ranges[self.current].open(run)?;
                continue;
            };
            let (heap, session, snapshot) = (self.receiver.reader.heap(), &run.cx.engine, run.shared.snapshot());
            let found = match range.gives_versions() {
                false => heap.fetch(session, snapshot, entry, &mut self.row).sql()?,
                true => heap.fetch_version(session, Some(snapshot), entry, &mut self.row).sql()?.then_some(entry),
            };
            let Some(id) = found else { continue };
            range.found_visible(run);
            let is_new = !self.may_overlap || if is_last { !self.seen.contains(&id) } else { self.seen.insert(id) };
            if is_new && self.receiver.accepts(run, id, self.row.row())? {
                return Ok(true);
            }
        }
    }

    fn close(&mut self) {
        self.ranges.iter_mut().for_each(RangeScan::close);
        if self.may_overlap {
            self.seen = HashSet::default();
        }
    }
}

struct ByRowId {
    receiver: Receiver,
    tids: Code,
    /// Those still to be read, the next one last.
    ids: Vec<RowId>,
    row: RowBuf,
}

impl Operator for ByRowId {
    fn open(&mut self, run: &mut Run) -> Result<()> {
        self.receiver.note_whole_read(run)?;
        self.ids = match self.tids.eval(run)? {
            Value::Array(tids) => tids.items().iter().filter_map(row_id_of).collect(),
            tid => Vec::from_iter(row_id_of(&tid)),
        };
        self.ids.sort_unstable_by(|a, b| b.cmp(a));
        self.ids.dedup();
        Ok(())
    }

    fn next(&mut self, run: &mut Run) -> Result<bool> {
        while let Some(id) = self.ids.pop() {
            if self.receiver.accepts_version(run, id, &mut self.row)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn close(&mut self) {
        self.ids = Vec::new();
    }
}
