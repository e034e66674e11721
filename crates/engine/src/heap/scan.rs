//! Reading a table in page order. A scan works on a copy of each page, so it holds no latch between calls.

use std::ops::Range;
use std::sync::Arc;

use super::Table;
use super::page::{HeapPage, Version};
use crate::engine::Core;
use crate::storage::{Page, ReadAhead};
use crate::txn::{Status, View};
use crate::{Index, Result, Row, RowId, Session, Snapshot};

const PAGES_BETWEEN_PAUSES: u32 = 64;

/// A scan of the rows that a snapshot sees. It can be started again without allocating.
#[derive(Default)]
pub struct TableScan {
    table: Option<Table>,
    pages: Range<u32>,
    copy: Option<Box<Page>>,
    /// The slots of the copy that are still to come.
    slots: Range<u16>,
    ahead: ReadAhead,
}

impl TableScan {
    /// Starts over on these pages: `0..table.pages()` for all.
    pub fn start(&mut self, table: &Table, pages: Range<u32>) {
        if !self.table.as_ref().is_some_and(|known| Arc::ptr_eq(&known.heaps, &table.heaps)) {
            self.table = Some(table.clone());
        }
        self.stop();
        self.pages = pages.start..pages.end.min(table.pages());
    }

    /// Ends the scan, and gives up what it has read ahead.
    pub fn stop(&mut self) {
        (self.pages, self.slots, self.ahead) = (0..0, 0..0, ReadAhead::default());
    }

    #[inline]
    pub fn next(&mut self, session: &Session, snapshot: &Snapshot) -> Result<Option<(RowId, Row<'_>)>> {
        self.find(session, |table, page, slot| {
            page.version(slot).filter(|version| table.core.sees(session, snapshot, version)).map(|_| (slot, ()))
        })
        .map(|found| found.map(|(id, row, ())| (id, row)))
    }

    /// The next slot for which `choose` gives a version's slot. Gives the first slot's id with the second's row.
    #[inline]
    pub(super) fn find<T>(
        &mut self,
        session: &Session,
        mut choose: impl FnMut(&Table, HeapPage<'_>, u16) -> Option<(u16, T)>,
    ) -> Result<Option<(RowId, Row<'_>, T)>> {
        let Some(table) = &self.table else { return Ok(None) };
        let copy = self.copy.get_or_insert_with(Page::zeroed);
        let (slot, (chosen, detail)) = loop {
            if let Some(found) = self.slots.find_map(|slot| Some((slot, choose(table, HeapPage(copy), slot)?))) {
                break found;
            }
            let Some(number) = self.pages.next() else {
                self.ahead = ReadAhead::default();
                return Ok(None);
            };
            table.copy_page(session, number..self.pages.end, &mut self.ahead, copy)?;
            self.slots = 0..HeapPage(copy).slots();
        };
        let row = HeapPage(copy).version(chosen).expect("a version was chosen").row();
        Ok(Some((RowId { page: copy.number(), slot }, Row::from_bytes(row), detail)))
    }
}

impl Table {
    /// Copies the first of `pages`.
    fn copy_page(&self, session: &Session, pages: Range<u32>, ahead: &mut ReadAhead, copy: &mut Page) -> Result<()> {
        let number = pages.start;
        if number % PAGES_BETWEEN_PAUSES == PAGES_BETWEEN_PAUSES - 1 {
            session.pause()?;
        }
        if ahead.take(&self.core.pool, self.store(), pages, copy) {
            self.core.hint(copy);
            return Ok(());
        }
        copy.0.copy_from_slice(&self.core.pool.read(self.store(), number)?.0);
        if self.core.hint(copy) {
            self.core.hint(&mut *self.core.pool.write(self.store(), number)?);
        }
        Ok(())
    }

    /// Visits every row that a new `index` needs. The session must keep writers out with a `Share` lock.
    pub fn scan_for_index(&self, index: &Index) -> IndexBuildScan {
        self.build_scan(Wanted::Needed { index: index.clone(), horizon: self.core.transactions.horizon() })
    }

    /// Visits the rows that `snapshot` sees, for a new `index` that no older snapshot may then use. Writers may go on,
    /// if none of them chains a version whose key differs.
    pub fn scan_for_index_as_of(&self, session: &Session, index: &Index, snapshot: &Snapshot) -> IndexBuildScan {
        index.tree.hide_from_snapshots_before(session.txn.id(), u64::MAX);
        self.build_scan(Wanted::SeenBy(snapshot.clone()))
    }

    /// Visits the rows that [`Table::scan_for_index_as_of`] left out and that have been committed since, be they
    /// deleted again by now.
    pub fn scan_for_index_since(&self, snapshot: &Snapshot) -> IndexBuildScan {
        self.build_scan(Wanted::Since(snapshot.clone()))
    }

    fn build_scan(&self, wanted: Wanted) -> IndexBuildScan {
        let mut scan = TableScan::default();
        scan.start(self, 0..self.pages());
        IndexBuildScan { scan, wanted }
    }
}

/// See [`Table::scan_for_index`].
pub struct IndexBuildScan {
    scan: TableScan,
    wanted: Wanted,
}

enum Wanted {
    Needed { index: Index, horizon: Arc<View> },
    SeenBy(Snapshot),
    Since(Snapshot),
}

pub struct IndexBuildRow<'a> {
    /// What the index entry points to.
    pub id: RowId,
    pub row: Row<'a>,
    /// Only live rows count for uniqueness. The others are there for older snapshots.
    pub alive: bool,
}

impl IndexBuildScan {
    pub fn next(&mut self, session: &mut Session) -> Result<Option<IndexBuildRow<'_>>> {
        let found =
            self.scan.find(session, |table, page, root| self.wanted.choose(session, &table.core, page, root))?;
        Ok(found.map(|(id, row, alive)| IndexBuildRow { id, row, alive }))
    }
}

impl Wanted {
    /// The slot of the version that gives a chain its key, and whether it is live.
    fn choose(&self, session: &Session, core: &Core, page: HeapPage<'_>, root: u16) -> Option<(u16, bool)> {
        let deleter_of = |version: &Version<'_>| {
            core.deletion(version).filter(|(_, status)| *status != Status::Aborted).map(|(txn, _)| txn)
        };
        let seen_by = |snapshot| page.chain(root).find(|version| core.sees(session, snapshot, version));
        match self {
            Wanted::SeenBy(snapshot) => seen_by(snapshot).map(|version| (version.slot, true)),
            Wanted::Since(snapshot) if seen_by(snapshot).is_some() => None,
            Wanted::Since(snapshot) => {
                let is_new = |version: &Version<'_>| {
                    !snapshot.view().has_ended(version.creator())
                        && core.creator_status(version) == Status::Committed
                        && version.deleter() != Some(version.creator())
                };
                page.chain(root).find(is_new).map(|version| (version.slot, deleter_of(&version).is_none()))
            }
            Wanted::Needed { index, horizon } => {
                let mut needed = page.chain(root).filter(|version| !core.is_dead(horizon, version));
                let first = needed.next()?;
                let newest = needed.last();
                let version = newest.unwrap_or(first);
                // A chain has one entry, for its newest version, and an older one may have had another key.
                if newest.is_some() {
                    index.tree.hide_from_snapshots_before(session.txn.id(), core.transactions.generation());
                }
                let deleter = deleter_of(&version);
                let was_never_seen = deleter == Some(version.creator())
                    && (!session.txn.owns(version.creator()) || version.created_in() == version.deleted_in());
                (!was_never_seen).then_some((version.slot, deleter.is_none()))
            }
        }
    }
}
