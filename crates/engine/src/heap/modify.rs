//! Updates and deletes.
//!
//! An update that fits its page is one record: any pruning, the mark on the old version, and the new version as a
//! delta. One that does not fit first inserts the whole row elsewhere, where nobody can reach it, and then links to it.

use super::contend::{Claim, Refusal, Standing};
use super::insert::NewVersion;
use super::op::HeapOp;
use super::overflow::externals;
use super::page::{HeapPage, HeapPageMut};
use super::prune::Effort;
use super::{Attempt, Fill, Table, Write, delta};
use crate::record::Change;
use crate::session::Author;
use crate::storage::{PAGE_BYTES, WriteGuard};
use crate::txn::Status;
use crate::{External, IfLocked, Result, Row, RowId, RowLock, Session};

/// A page is pruned after this many marks even if it has room, so that its chains stay short.
const MARKS_BEFORE_PRUNING: usize = 16;

/// What an update changes, by stored bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Changes {
    Unindexed,
    Indexed,
    /// A column of a unique index that foreign keys can use.
    Key,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Updated {
    pub id: RowId,
    /// The new version must be inserted into all the table's indexes.
    pub needs_index_entries: bool,
}

/// A version that the session may change, on its latched page.
struct Claimed<'a> {
    page: WriteGuard<'a>,
    slot: u16,
    standing: Standing,
    /// The old row's out-of-line values.
    externals: Vec<External>,
}

impl Table {
    /// `row` may keep out-of-line values of the version at `id`, and may have no others.
    pub fn update(
        &self,
        session: &mut Session,
        id: RowId,
        row: Row<'_>,
        changes: Changes,
        fill: Fill,
    ) -> Result<Attempt<Updated>> {
        let author = self.begin_write(session, row.bytes().len().min(PAGE_BYTES))?;
        let shrunk = self.shrink(session, author, row)?;
        let row = shrunk.as_ref().map_or(row, |(shrunk, _)| shrunk.row());
        let strength = if changes == Changes::Key { RowLock::Update } else { RowLock::NoKeyUpdate };
        let claim = match self.claim(session, id, strength)? {
            Ok(mut old) => match self.update_on_page(session, author, &mut old, row, changes) {
                Some(updated) => Ok((updated, old.externals)),
                None => {
                    drop(old);
                    let new = NewVersion { author, row: row.bytes(), fill, is_chained: false };
                    self.move_row(session, (id, strength), new)?
                }
            },
            Err(refusal) => Err(refusal),
        };
        let (attempt, unused) = match claim {
            Ok((updated, mut old)) => {
                old.retain(|pointer| externals(row).all(|kept| kept != *pointer));
                let needs_vacuum = updated.needs_index_entries || !old.is_empty();
                self.heaps.ledger.count(if needs_vacuum { Write::Update } else { Write::ChainedUpdate });
                (Attempt::Done(updated), old)
            }
            Err(refusal) => (refusal.into_attempt(), shrunk.map(|(_, moved)| moved).unwrap_or_default()),
        };
        self.delete_externals(session, author, &unused)?;
        Ok(attempt)
    }

    /// Also takes back an insert of this very command.
    pub fn delete(&self, session: &mut Session, id: RowId) -> Result<Attempt<()>> {
        let author = self.begin_write(session, 0)?;
        let externals = match self.claim(session, id, RowLock::Update)? {
            Ok(Claimed { mut page, externals, .. }) => {
                self.mark_deleted(session, author, &mut page, id.slot);
                externals
            }
            Err(refusal) => return Ok(refusal.into_attempt()),
        };
        self.heaps.ledger.count(Write::Delete);
        self.delete_externals(session, author, &externals)?;
        Ok(Attempt::Done(()))
    }

    pub(super) fn mark_deleted(&self, session: &mut Session, author: Author, page: &mut WriteGuard<'_>, slot: u16) {
        let mut change = Change::begin(&mut session.record);
        change.heap(page, HeapOp::Delete { slot, txn: author.txn });
        HeapPageMut(page).set_deleted_in(slot, author.command);
        change.log(&self.core.wal, [page]);
    }

    #[inline]
    fn claim(&self, session: &mut Session, id: RowId, strength: RowLock) -> Result<Claim<Claimed<'_>>> {
        // Only a wait needs the queue, and the latch must be dropped for that anyway.
        self.contend(session, (id, strength), IfLocked::Wait, |session| {
            let page = self.core.pool.write(self.store(), id.page)?;
            let Some(version) = HeapPage(&page).version(id.slot) else { return Ok(Err(Refusal::Deleted)) };
            let locks = self.core.row_locks.lock_if_any(self.id(), id.page);
            let standing = self.standing(&session.txn, (id, &version), strength, locks.as_ref());
            let row = if self.overflow_pages() > 0 { version.row() } else { &[] };
            let externals = externals(Row::from_bytes(row)).collect();
            Ok(standing.map(|standing| Claimed { page, slot: id.slot, standing, externals }))
        })
    }

    /// `None` if the page has no room.
    fn update_on_page(
        &self,
        session: &mut Session,
        author: Author,
        old: &mut Claimed<'_>,
        row: Row<'_>,
        changes: Changes,
    ) -> Option<Updated> {
        let (core, page, scratch) = (&self.core, &mut old.page, &mut session.scratch);
        let mut change = Change::begin(&mut session.record);
        let find_slot = |page: &WriteGuard<'_>| HeapPage(page).find_room(row.bytes().len(), 0);
        let version = |page| HeapPage(page).version(old.slot).expect("a claimed version is not dead");
        // An aborted update's version must go now: once its link is overwritten, no quick pruning would find it.
        let is_due = HeapPage(page).marks() >= MARKS_BEFORE_PRUNING || version(page).deleter().is_some();
        let is_pruned = (is_due || find_slot(page).is_none()) && core.prune(page, &mut change, Effort::Quick, scratch);
        let Some(new) = find_slot(page) else {
            if is_pruned {
                change.log(&core.wal, [page]);
            }
            return None;
        };
        let base = HeapPage(page).version(old.slot).expect("a claimed version is not dead");
        delta::encode(Row::from_bytes(base.row()), row, scratch);
        let is_delta = core.config.delta_updates && scratch.len() < row.bytes().len();
        let (is_chained, is_key_changed) = (changes == Changes::Unindexed, changes == Changes::Key);
        let bytes = if is_delta { scratch } else { row.bytes() };
        change.heap(
            page,
            HeapOp::Update { old: old.slot, new, txn: author.txn, is_delta, is_chained, is_key_changed, bytes },
        );
        HeapPageMut(page).set_created_in(new, author.command);
        let id = RowId { page: page.number(), slot: new };
        core.row_locks.clear(self.id(), id);
        let logged = self.finish_update(change, author, old, id);
        if is_delta { &core.delta_updates } else { &core.whole_row_updates }.add(logged);
        Some(Updated { id, needs_index_entries: !is_chained })
    }

    fn move_row(
        &self,
        session: &mut Session,
        (id, strength): (RowId, RowLock),
        new: NewVersion<'_>,
    ) -> Result<Claim<(Updated, Vec<External>)>> {
        let (author, to) = (new.author, self.heaps.main.place(&self.core, session, new)?);
        let inserted = session.record.len();
        let mut old = match self.claim(session, id, strength)? {
            Ok(old) => old,
            Err(refusal) => {
                self.mark_deleted(session, author, &mut self.core.pool.write(self.store(), to.page)?, to.slot);
                return Ok(Err(refusal));
            }
        };
        let mut change = Change::begin(&mut session.record);
        change.heap(
            &mut old.page,
            HeapOp::Move { slot: id.slot, txn: author.txn, to, is_key_changed: strength == RowLock::Update },
        );
        self.core.whole_row_updates.add(inserted + self.finish_update(change, author, &mut old, to));
        Ok(Ok((Updated { id: to, needs_index_entries: true }, old.externals)))
    }

    /// Carries the locks of others to the new version, and logs the update. Gives the record's length.
    fn finish_update(&self, mut change: Change<'_>, author: Author, old: &mut Claimed<'_>, to: RowId) -> usize {
        HeapPageMut(&mut old.page).set_deleted_in(old.slot, author.command);
        if !old.standing.others.is_empty() {
            let mut locks = self.core.row_locks.lock();
            for &(owner, strength) in &old.standing.others {
                // One that has ended since may have released its locks already, and would never release this.
                if self.core.transactions.status(owner) == Status::Running {
                    locks.add(owner, strength, self.id(), to);
                    // The owner may be prepared, or about to be.
                    change.heap(&mut old.page, HeapOp::Carry { to, owner, strength });
                }
            }
        }
        change.log(&self.core.wal, [&mut old.page])
    }
}
