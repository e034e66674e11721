//! VACUUM, which frees dead versions and their index entries, and VACUUM FULL, which copies the rest to a new table.

use std::collections::BTreeSet;

use surety_os::sim;

use super::insert::Heap;
use super::op::{HeapOp, Verb, put_action};
use super::page::{HeapPage, SLOT_BYTES, Slot};
use super::prune::Effort;
use super::{Fill, Table, TableScan};
use crate::record::{self, Change};
use crate::session::Author;
use crate::storage::PAGE_BYTES;
use crate::txn::Status;
use crate::{Field, Index, Result, Row, RowBuf, RowId, Session};

/// The indexes are swept whenever this many dead slots have been gathered, which take 64 MB.
const DEAD_IDS_MAX: usize = 8 << 20;
/// A page with less room is not worth an insert's visit.
const ROOMY_BYTES: usize = PAGE_BYTES / 16;
const PAGES_BETWEEN_PAUSES: u32 = 32;

#[derive(Clone, Copy, Debug, Default)]
pub struct VacuumReport {
    pub live_rows: u64,
    pub removed_rows: u64,
    /// Deleted, but still seen by some snapshot.
    pub left_rows: u64,
    pub pages: u32,
}

impl Table {
    /// Removes dead versions and their entries in `indexes`, which must be all of the table's. The session must hold
    /// a `ShareUpdateExclusive` lock, and should hold no snapshot.
    pub fn vacuum(&self, session: &mut Session, indexes: &[Index]) -> Result<VacuumReport> {
        self.core.wal.check_writable()?;
        let start = self.begin_vacuum();
        let report = self.vacuum_heap(session, &self.heaps.main, indexes)?;
        self.vacuum_heap(session, &self.heaps.overflow, &[])?;
        self.end_vacuum(session, start, report.left_rows);
        Ok(report)
    }

    fn vacuum_heap(&self, session: &mut Session, heap: &Heap, indexes: &[Index]) -> Result<VacuumReport> {
        let (core, mut dead, mut roomy) = (&self.core, Vec::new(), BTreeSet::new());
        let mut report = VacuumReport { pages: heap.store.pages(), ..VacuumReport::default() };
        for number in 0..report.pages {
            if number % PAGES_BETWEEN_PAUSES == 0 {
                session.pause()?;
            }
            core.wal.reserve(0)?;
            let mut guard = core.pool.write(&heap.store, number)?;
            let (before, mut change) = (HeapPage(&guard).versions().count(), Change::begin(&mut session.record));
            if core.prune(&mut guard, &mut change, Effort::Thorough, &mut session.scratch) {
                change.log(&core.wal, [&mut guard]);
            }
            core.hint(&mut guard);
            let page = HeapPage(&guard);
            for version in page.versions().filter(|version| core.creator_status(version) == Status::Committed) {
                let is_deleted = matches!(core.deletion(&version), Some((_, Status::Committed)));
                *if is_deleted { &mut report.left_rows } else { &mut report.live_rows } += 1;
            }
            report.removed_rows += (before - page.versions().count()) as u64;
            dead.extend(
                (0..page.slots())
                    .filter(|&slot| page.slot(slot) == Slot::Dead)
                    .map(|slot| RowId { page: number, slot }),
            );
            let room = page.free_bytes().saturating_sub(usize::from(page.slots()) * SLOT_BYTES);
            if room >= ROOMY_BYTES {
                roomy.insert((if page.is_vacant() { PAGE_BYTES } else { room } as u16, number));
            }
            drop(guard);
            if dead.len() >= DEAD_IDS_MAX || (number + 1 == report.pages && !dead.is_empty()) {
                self.free_slots(session, heap, indexes, &std::mem::take(&mut dead))?;
            }
        }
        heap.set_roomy(roomy);
        Ok(report)
    }

    fn free_slots(&self, session: &mut Session, heap: &Heap, indexes: &[Index], dead: &[RowId]) -> Result<()> {
        indexes.iter().try_for_each(|index| index.remove_entries(session, dead))?;
        for (count, on_page) in (0..).zip(dead.chunk_by(|a, b| a.page == b.page)) {
            if count % PAGES_BETWEEN_PAUSES == 0 {
                session.pause()?;
            }
            self.core.wal.reserve(0)?;
            session.scratch.clear();
            on_page.iter().for_each(|id| put_action(&mut session.scratch, id.slot, Verb::Retire(Slot::Unused)));
            let mut page = self.core.pool.write(&heap.store, on_page[0].page)?;
            Change::begin(&mut session.record)
                .heap(&mut page, HeapOp::Prune(&session.scratch))
                .log(&self.core.wal, [&mut page]);
        }
        Ok(())
    }

    /// Copies all that any snapshot may need to a new, empty table, under its original creators and deleters. The
    /// session must hold an `AccessExclusive` lock and must not have written to this table. Indexes must be rebuilt.
    pub fn copy_into(&self, session: &mut Session, target: &Table, fill: Fill) -> Result<VacuumReport> {
        let core = &self.core;
        // The copy takes the commits that it sees for granted.
        if sim::keeps("vacuum-full-flush") {
            core.wal.flush(core.wal.end())?;
        }
        let (horizon, mut scan, mut whole) = (core.transactions.horizon(), TableScan::default(), RowBuf::default());
        session.begin_write(0)?;
        core.wal.append(&[record::REWRITE]);
        let mut report = VacuumReport::default();
        scan.start(self, 0..self.pages());
        loop {
            let found = scan.find(session, |_, page, slot| {
                let version = page.version(slot)?;
                let deleter =
                    core.deletion(&version).filter(|(_, status)| *status != Status::Aborted).map(|(txn, _)| txn);
                let is_needed = !core.is_dead(&horizon, &version) && deleter != Some(version.creator());
                report.removed_rows += u64::from(!is_needed);
                is_needed.then_some((slot, (version.creator(), deleter)))
            })?;
            let Some((_, row, (creator, deleter))) = found else { break };
            self.read_whole(row, &mut whole)?;
            session.begin_write(PAGE_BYTES)?;
            let (id, externals) = target.insert_as(session, Author { txn: creator, command: 0 }, whole.row(), fill)?;
            report.live_rows += u64::from(deleter.is_none());
            if let Some(deleter) = deleter.map(|txn| Author { txn, command: 0 }) {
                target.mark_deleted(session, deleter, &mut core.pool.write(target.store(), id.page)?, id.slot);
                target.delete_externals(session, deleter, &externals)?;
            }
        }
        Ok(VacuumReport { pages: target.pages(), ..report })
    }

    /// Copies `row` with its out-of-line values put back.
    fn read_whole(&self, row: Row<'_>, out: &mut RowBuf) -> Result<()> {
        out.clear();
        for field in row.fields() {
            match field {
                Field::External(pointer) => out.push_with(|value| self.read_external(pointer, value))?,
                _ => out.push(field),
            }
        }
        Ok(())
    }
}
