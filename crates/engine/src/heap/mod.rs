//! Tables: heaps of row versions.
//!
//! 1. An update leaves the old version in place, marked with its deleter and linked to the new one. If it changes no
//!    indexed column and fits the page, the new version is *chained*: indexes reach it through the chain's root slot.
//! 2. Slots are reused, so each hop along a link checks that the creator is the previous deleter.
//! 3. A version is pruned only when the horizon sees its deleter committed, or when its creator has aborted. So a
//!    row id, and a pointer to an out-of-line value, stay good while the snapshot that found them is held.
//! 4. A slot that an index points to is reused only after vacuum has removed those entries.
//!
//! No task latches two heap pages at once.

mod activity;
mod contend;
mod delta;
mod insert;
mod inspect;
mod modify;
mod op;
mod overflow;
mod page;
mod prune;
mod row_lock;
mod scan;
mod vacuum;
mod visibility;

use std::fmt;
use std::sync::Arc;

pub use activity::{Activity, Runs};
pub(crate) use activity::{Backlog, Inserted};
use activity::{Ledger, Write};
pub use contend::Attempt;
pub use insert::Fill;
use insert::Heap;
pub(crate) use inspect::page_flaw;
pub use modify::{Changes, Updated};
pub(crate) use op::HeapOp;
use page::{HeapPage, Version};
pub use scan::{IndexBuildRow, IndexBuildScan, TableScan};
pub use vacuum::VacuumReport;
pub(crate) use visibility::Liveness;

use crate::engine::Core;
use crate::storage::Store;
use crate::{FileId, Result, Row, RowBuf, RowId, Session, Snapshot, TxnId};

/// A table's rows, and its out-of-line values.
pub(crate) struct Heaps {
    pub(crate) main: Heap,
    pub(crate) overflow: Heap,
    pub(crate) ledger: Ledger,
}

impl Heaps {
    pub(crate) fn new([main, overflow]: [Arc<Store>; 2], backlog: Backlog, newest_writer: TxnId) -> Heaps {
        Heaps { main: Heap::new(main), overflow: Heap::new(overflow), ledger: Ledger::new(backlog, newest_writer) }
    }
}

/// A handle of a table. Cheap to clone.
#[derive(Clone)]
pub struct Table {
    pub(crate) core: Arc<Core>,
    pub(crate) heaps: Arc<Heaps>,
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Table({})", self.id().0)
    }
}

impl Table {
    #[inline]
    pub(crate) fn store(&self) -> &Arc<Store> {
        &self.heaps.main.store
    }

    #[inline]
    pub fn id(&self) -> FileId {
        self.store().id
    }

    pub fn pages(&self) -> u32 {
        self.store().pages()
    }

    pub fn overflow_pages(&self) -> u32 {
        self.heaps.overflow.store.pages()
    }

    /// Given an id from an index: copies the version that `snapshot` sees to `out`, and gives that version's id.
    pub fn fetch(
        &self,
        session: &Session,
        snapshot: &Snapshot,
        indexed: RowId,
        out: &mut RowBuf,
    ) -> Result<Option<RowId>> {
        let page = self.core.pool.read(self.store(), indexed.page)?;
        snapshot.check()?;
        let seen = HeapPage(&page).chain(indexed.slot).find(|version| self.core.sees(session, snapshot, version));
        Ok(seen.map(|version| {
            out.set(Row::from_bytes(version.row()));
            RowId { page: indexed.page, slot: version.slot }
        }))
    }

    /// Looks at the version at `id`, if there is one. Any `id` is safe.
    fn inspect<R>(&self, id: RowId, look: impl FnOnce(Version<'_>) -> R) -> Result<Option<R>> {
        if id.page >= self.pages() {
            return Ok(None);
        }
        let page = self.core.pool.read(self.store(), id.page)?;
        Ok(HeapPage(&page).version(id.slot).map(look))
    }

    /// Copies exactly the version at `id`, if there is one and `snapshot` (when given) sees it. Any `id` is safe.
    pub fn fetch_version(
        &self,
        session: &Session,
        snapshot: Option<&Snapshot>,
        id: RowId,
        out: &mut RowBuf,
    ) -> Result<bool> {
        let copied = self.inspect(id, |version| {
            let is_seen = snapshot.is_none_or(|snapshot| self.core.sees(session, snapshot, &version));
            is_seen.then(|| out.set(Row::from_bytes(version.row())))
        })?;
        Ok(copied.flatten().is_some())
    }

    /// Follows updates from the version at `id` to the one that `snapshot` sees. The caller must hold a snapshot that
    /// saw the first, or its slot may belong to another row by now.
    pub fn follow(&self, session: &Session, snapshot: &Snapshot, id: RowId) -> Result<Option<RowId>> {
        let mut next = Some((id, None));
        while let Some((id, creator)) = next {
            let look = |version: Version<'_>| {
                let successor = version.next().map(|next| (next, version.deleter()));
                let is_same_row = creator.is_none_or(|creator| creator == version.creator());
                is_same_row.then(|| (self.core.sees(session, snapshot, &version), successor))
            };
            next = match self.inspect(id, look)?.flatten() {
                Some((true, _)) => return Ok(Some(id)),
                Some((false, successor)) => successor,
                None => None,
            };
        }
        Ok(None)
    }

    /// Whether this transaction made the version at `id` after `snapshot` was taken.
    pub fn is_own_since(&self, session: &Session, snapshot: &Snapshot, id: RowId) -> Result<bool> {
        let is_own =
            |version: Version<'_>| session.txn.owns(version.creator()) && version.created_in() >= snapshot.command;
        Ok(self.inspect(id, is_own)?.unwrap_or(false))
    }

    /// The command in which this transaction replaced or deleted the version at `id`. If another one did that, it is
    /// the last in which this transaction did so to any later version.
    pub fn own_change(&self, session: &Session, id: RowId) -> Result<Option<u32>> {
        let (mut next, mut command) = (Some((id, None)), None);
        while let Some((id, creator)) = next {
            let look = |version: Version<'_>| {
                let deleter =
                    version.deleter().filter(|_| creator.is_none_or(|creator| creator == version.creator()))?;
                command = session.txn.owns(deleter).then(|| version.deleted_in()).or(command);
                version.next().filter(|_| creator.is_some() || command.is_none()).map(|next| (next, Some(deleter)))
            };
            next = self.inspect(id, look)?.flatten();
        }
        Ok(command)
    }

    /// The creator and the deleter of the version at `id`. Zero stands for none.
    pub fn stamps(&self, id: RowId) -> Result<(TxnId, TxnId)> {
        Ok(self.inspect(id, |version| (version.creator(), version.deleter().unwrap_or_default()))?.unwrap_or_default())
    }
}
