//! Who sees a row version, and when nobody can.

use super::Table;
use super::page::{CREATOR_COMMITTED, DELETER_COMMITTED, HeapPage, HeapPageMut, Version};
use crate::engine::Core;
use crate::storage::Page;
use crate::txn::{Status, View};
use crate::{Result, RowId, Session, Snapshot, TxnId};

/// Whether a row exists for a unique check, which looks past snapshots.
pub(crate) enum Liveness {
    /// With the id of its newest version.
    Live(RowId),
    Gone,
    /// This transaction's end will tell.
    Undecided(TxnId),
}

impl Core {
    #[inline]
    pub(super) fn creator_status(&self, version: &Version<'_>) -> Status {
        if version.has(CREATOR_COMMITTED) { Status::Committed } else { self.transactions.status(version.creator()) }
    }

    /// The deleter and its status.
    #[inline]
    pub(super) fn deletion(&self, version: &Version<'_>) -> Option<(TxnId, Status)> {
        let deleter = version.deleter()?;
        Some((
            deleter,
            if version.has(DELETER_COMMITTED) { Status::Committed } else { self.transactions.status(deleter) },
        ))
    }

    #[inline]
    pub(super) fn is_deleted_in(&self, view: &View, version: &Version<'_>) -> bool {
        version.deleter().is_some_and(|deleter| view.has_ended(deleter))
            && matches!(self.deletion(version), Some((_, Status::Committed)))
    }

    #[inline]
    pub(super) fn sees(&self, session: &Session, snapshot: &Snapshot, version: &Version<'_>) -> bool {
        let is_deleted = match version.deleter() {
            None => false,
            Some(deleter) if session.txn.owns(deleter) => version.deleted_in() < snapshot.command,
            Some(_) => self.is_deleted_in(snapshot.view(), version),
        };
        if is_deleted {
            false
        } else if session.txn.owns(version.creator()) {
            version.created_in() < snapshot.command
        } else {
            snapshot.view().has_ended(version.creator()) && self.creator_status(version) == Status::Committed
        }
    }

    /// Whether no snapshot sees the version or ever will.
    pub(super) fn is_dead(&self, horizon: &View, version: &Version<'_>) -> bool {
        self.is_deleted_in(horizon, version) || self.creator_status(version) == Status::Aborted
    }

    /// Sets the hint flags that spare later readers the commit log. True if there were any to set.
    pub(super) fn hint(&self, page: &mut Page) -> bool {
        let mut last = (TxnId::NONE, false);
        let mut is_durable_commit = |txn| {
            if last.0 != txn {
                last = (txn, self.transactions.status(txn) == Status::Committed && self.transactions.may_hint(txn));
            }
            last.1
        };
        let (mut page, mut any) = (HeapPageMut(page), false);
        for slot in 0..page.read().slots() {
            let Some(version) = page.read().version(slot) else { continue };
            let mut hint = |flag, txn: Option<TxnId>| {
                if !version.has(flag) && txn.is_some_and(&mut is_durable_commit) { flag } else { 0 }
            };
            let hints = hint(CREATOR_COMMITTED, Some(version.creator())) | hint(DELETER_COMMITTED, version.deleter());
            if hints != 0 {
                page.add_hints(slot, hints);
                any = true;
            }
        }
        any
    }
}

impl Table {
    /// Of the row that an index entry points to.
    pub(crate) fn liveness(&self, session: &Session, indexed: RowId) -> Result<Liveness> {
        let page = self.core.pool.read(self.store(), indexed.page)?;
        for version in HeapPage(&page).chain(indexed.slot) {
            let creator = version.creator();
            match self.core.creator_status(&version) {
                Status::Aborted => break,
                // An insert that lost a race and was taken back claims no key. One that a later command deleted does
                // until its transaction ends, as in PostgreSQL.
                _ if version.is_taken_back() => break,
                Status::Running if !session.txn.owns(creator) => return Ok(Liveness::Undecided(creator)),
                _ => {}
            }
            match self.core.deletion(&version) {
                None | Some((_, Status::Aborted)) => {
                    return Ok(Liveness::Live(RowId { slot: version.slot, ..indexed }));
                }
                Some((deleter, Status::Running)) if !session.txn.owns(deleter) => {
                    return Ok(Liveness::Undecided(deleter));
                }
                Some(_) => {}
            }
        }
        Ok(Liveness::Gone)
    }
}
