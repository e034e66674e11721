//! Finding a page for a new version.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use parking_lot::Mutex;

use super::op::HeapOp;
use super::page::{HeapPage, HeapPageMut, SLOT_BYTES, VERSION_HEADER_BYTES};
use super::prune::Effort;
use super::{Table, Write};
use crate::engine::Core;
use crate::record::Change;
use crate::session::Author;
use crate::storage::{PAGE_BYTES, Store, WriteGuard};
use crate::{Result, Row, RowId, Session};

/// How full inserts make a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fill {
    /// A fillfactor from 10 to 100. Even 100 leaves room for one more version and one more slot a row, so that
    /// updates stay on their page from the first on.
    Percent(u8),
    /// For tables that are never updated.
    Tight,
}

impl Fill {
    /// What an insert leaves free on a page that has `slots`.
    fn spare_bytes(self, row_bytes: usize, slots: u16) -> usize {
        let Fill::Percent(percent) = self else { return 0 };
        let for_updates = VERSION_HEADER_BYTES + row_bytes + (usize::from(slots) + 2) * SLOT_BYTES;
        for_updates.max(PAGE_BYTES * 100usize.saturating_sub(percent.into()) / 100)
    }
}

/// One file of versions, and where it has room. That knowledge is only a hint, and vacuum rebuilds it after a start.
pub(crate) struct Heap {
    pub(crate) store: Arc<Store>,
    /// The page that inserts try first. Past the end, it means the last page.
    target: AtomicU32,
    /// Free bytes, and page.
    roomy: Mutex<BTreeSet<(u16, u32)>>,
}

/// A version to be placed.
#[derive(Clone, Copy)]
pub(super) struct NewVersion<'a> {
    pub(super) author: Author,
    pub(super) row: &'a [u8],
    pub(super) fill: Fill,
    /// No index will point to it.
    pub(super) is_chained: bool,
}

impl Heap {
    pub(super) fn new(store: Arc<Store>) -> Heap {
        Heap { store, target: AtomicU32::new(u32::MAX), roomy: Mutex::default() }
    }

    pub(super) fn set_roomy(&self, pages: BTreeSet<(u16, u32)>) {
        *self.roomy.lock() = pages;
    }

    fn take_roomy(&self, new: &NewVersion<'_>) -> Option<u32> {
        let needed = VERSION_HEADER_BYTES + SLOT_BYTES + new.row.len() + new.fill.spare_bytes(new.row.len(), 0);
        let mut roomy = self.roomy.lock();
        let found = *roomy.range((needed.min(PAGE_BYTES * 7 / 8) as u16, 0)..).next()?;
        roomy.remove(&found);
        Some(found.1)
    }

    /// Leaves the record that it logs in `session.record`.
    pub(super) fn place(&self, core: &Core, session: &mut Session, new: NewVersion<'_>) -> Result<RowId> {
        loop {
            let target = self.target.load(Ordering::Relaxed);
            if let Some(last) = self.store.pages().checked_sub(1) {
                let mut page = core.pool.write(&self.store, target.min(last))?;
                let mut change = Change::begin(&mut session.record);
                let is_pruned = new.find_slot(HeapPage(&page)).is_none()
                    && HeapPage(&page).marks() > 0
                    && core.prune(&mut page, &mut change, Effort::Quick, &mut session.scratch);
                if let Some(slot) = new.find_slot(HeapPage(&page)) {
                    return Ok(new.log(core, &mut page, change, slot));
                }
                if is_pruned {
                    change.log(&core.wal, [&mut page]);
                }
            }
            if let Some(page) = self.take_roomy(&new) {
                self.target.store(page, Ordering::Relaxed);
                continue;
            }
            let blank = core.pool.blank()?;
            if self.target.load(Ordering::Relaxed) == target {
                let id = blank.append_to(&self.store, |mut page| {
                    let mut change = Change::begin(&mut session.record);
                    change.heap(&mut page, HeapOp::Format);
                    new.log(core, &mut page, change, 0)
                })?;
                self.target.store(id.page, Ordering::Relaxed);
                return Ok(id);
            }
        }
    }
}

impl NewVersion<'_> {
    fn find_slot(&self, page: HeapPage<'_>) -> Option<u16> {
        page.find_room(
            self.row.len(),
            if page.is_vacant() { 0 } else { self.fill.spare_bytes(self.row.len(), page.slots()) },
        )
    }

    fn log(&self, core: &Core, page: &mut WriteGuard<'_>, mut change: Change<'_>, slot: u16) -> RowId {
        let id = RowId { page: page.number(), slot };
        core.row_locks.clear(page.file(), id);
        change.heap(page, HeapOp::Insert { slot, txn: self.author.txn, is_chained: self.is_chained, row: self.row });
        HeapPageMut(page).set_created_in(slot, self.author.command);
        change.log(&core.wal, [page]);
        id
    }
}

impl Table {
    /// Moves large fields out of line by itself. `row` must hold no [`Field::External`](crate::Field::External).
    pub fn insert(&self, session: &mut Session, row: Row<'_>, fill: Fill) -> Result<RowId> {
        let author = self.begin_write(session, row.bytes().len().min(PAGE_BYTES))?;
        self.heaps.ledger.count(Write::Insert);
        session.txn.inserted.add(self.id());
        self.insert_as(session, author, row, fill).map(|(id, _)| id)
    }

    /// Also gives the values that went out of line.
    pub(super) fn insert_as(
        &self,
        session: &mut Session,
        author: Author,
        row: Row<'_>,
        fill: Fill,
    ) -> Result<(RowId, Vec<crate::External>)> {
        let (shrunk, moved) = self.shrink(session, author, row)?.unzip();
        let row = shrunk.as_ref().map_or(row, |shrunk| shrunk.row()).bytes();
        let id = self.heaps.main.place(&self.core, session, NewVersion { author, row, fill, is_chained: false })?;
        Ok((id, moved.unwrap_or_default()))
    }
}
