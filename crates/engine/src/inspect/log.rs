//! Reading a folder's log without recovering it.

use std::collections::BTreeMap;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use surety_os::Disk;
use surety_wal::{Mark, Reader, Wal};

use crate::record::Record;
use crate::recovery::{STATE, Saved};
use crate::storage::{Page, PageKind};
use crate::{Error, Lsn, Result, btree, heap};

/// The log that a folder still holds.
pub struct Log {
    wal: Wal,
    redo: Mark,
}

impl Log {
    /// Reading the log syncs its last write, so give it a [`ShadowDisk`](surety_os::ShadowDisk).
    pub fn open(disk: Arc<dyn Disk>) -> Result<Log> {
        let missing = || Error::Unusable(format!("the folder has no file \"{}\"", STATE.path));
        let saved = Saved::read(&*disk)?.ok_or_else(missing)?;
        Ok(Log { wal: Wal::new(disk, saved.layout, saved.history), redo: saved.redo })
    }

    /// Where recovery would start.
    pub fn redo_lsn(&self) -> Lsn {
        self.redo.lsn
    }

    /// Visits the records that end after `after`, each with the stretch of log since the one before. Damage is an error.
    pub fn read(&self, after: Lsn, mut visit: impl FnMut(Range<Lsn>, &[u8]) -> ControlFlow<()>) -> Result<()> {
        // The record that spans `after` may have begun a segment earlier.
        let wanted = Lsn(after.0.saturating_sub(self.wal.layout().segment_bytes));
        let mut reader = Reader::looking_back(&self.wal, self.redo, wanted)?;
        let mut start = reader.mark().lsn;
        while let Some((end, record)) = reader.next_record()? {
            if end > after && visit(start..end, record).is_break() {
                return Ok(());
            }
            start = end;
        }
        Ok(reader.confirm_end()?)
    }

    /// Fails unless `record`, which ends at `end`, has the form of one.
    pub fn verify(&self, end: Lsn, record: &[u8]) -> Result<()> {
        let is_sound = match Record::decode(record) {
            Some(Record::Pages(mut ops)) => {
                std::iter::from_fn(|| (!ops.is_empty()).then(|| ops.next_page(&mut Vec::new())))
                    .all(|page| page.is_some())
            }
            other => other.is_some(),
        };
        if is_sound { Ok(()) } else { Err(self.malformed(end)) }
    }

    pub fn malformed(&self, end: Lsn) -> Error {
        let (path, offset) = self.wal.locate(end);
        Error::Corrupt { path, offset, problem: format!("the record that ends at {end} is malformed") }
    }
}

/// For fuzzing: applies the page operations of these records as replay would, up to the first that is refused or leaves
/// a page that `surety check` would report. Gives how many were applied.
pub fn replay_on_blank_pages<'a>(records: impl IntoIterator<Item = &'a [u8]>) -> usize {
    let (mut pages, mut applied) = (BTreeMap::new(), 0);
    let mut replay = |record| {
        let Record::Pages(mut record) = Record::decode(record)? else { return Some(()) };
        while !record.is_empty() {
            let mut ops = Vec::new();
            let (address, _) = record.next_page(&mut ops)?;
            let page = pages.entry(address).or_insert_with(Page::zeroed);
            if (page.file(), page.number()) != address {
                page.assign(address.0, address.1);
            }
            for op in ops {
                op.apply(page)?;
                applied += 1;
            }
            let flaw = if page.is(PageKind::Heap) { heap::page_flaw(page) } else { btree::node_flaw(page) };
            flaw.is_none().then_some(())?;
        }
        Some(())
    };
    records.into_iter().try_for_each(&mut replay);
    applied
}
