//! An index for the length of one statement, made by reading the table. It stands in for one that is missing, or that
//! was built after the snapshot was taken and so may lack rows that the snapshot sees.

use std::ops::{Bound, Range};

use surety_engine::{Direction, RowId, Snapshot};
use surety_types::Result;

use super::{KeyMaker, Keyed, RowReader};
use crate::catalog::TableDef;
use crate::exec::hold::{SortedRows, Sorter};
use crate::session::Context;

pub(in crate::exec) struct StandIn {
    entries: SortedRows,
    unread: Range<u64>,
    direction: Direction,
}

impl StandIn {
    pub fn new(cx: &mut Context, snapshot: &Snapshot, table: &TableDef, keys: &KeyMaker) -> Result<StandIn> {
        let (mut sorter, mut key) = (Sorter::default(), Vec::new());
        sorter.start(cx.settings().work_mem_bytes, None);
        RowReader::new(cx, table)?.each_row(cx, snapshot, &keys.columns, |cx, id, values| {
            match keys.write(cx, values, &mut key)? {
                Keyed::Excluded => Ok(()),
                _ => sorter.push(cx, &key, |payload| payload.extend(id.to_bytes())),
            }
        })?;
        Ok(StandIn { entries: SortedRows::new(cx, sorter)?, unread: 0..0, direction: Direction::Forward })
    }

    /// The bounds are prefixes, as for the engine's index scan.
    pub fn start(&mut self, low: Bound<&[u8]>, high: Bound<&[u8]>, direction: Direction) -> Result<()> {
        let is_through = |key: &[u8], prefix: &[u8]| key < prefix || key.starts_with(prefix);
        let start = self.entries.partition_point(|key| match low {
            Bound::Included(prefix) => key < prefix,
            Bound::Excluded(prefix) => is_through(key, prefix),
            Bound::Unbounded => false,
        })?;
        let end = self.entries.partition_point(|key| match high {
            Bound::Included(prefix) => is_through(key, prefix),
            Bound::Excluded(prefix) => key < prefix,
            Bound::Unbounded => true,
        })?;
        (self.unread, self.direction) = (start..end, direction);
        Ok(())
    }

    /// The id of the next visible version.
    pub fn next(&mut self) -> Result<Option<RowId>> {
        let number = if self.direction == Direction::Forward { self.unread.next() } else { self.unread.next_back() };
        let Some(number) = number else { return Ok(None) };
        Ok(self.entries.get(number)?.1.first_chunk().copied().map(RowId::from_bytes))
    }
}
