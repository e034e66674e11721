//! Who may change or lock a version now, and waiting in line when somebody else has it.

use smallvec::SmallVec;

use super::Table;
use super::page::Version;
use crate::lock::RowLocksGuard;
use crate::session::Transaction;
use crate::txn::Status;
use crate::{Error, IfLocked, LockTag, Result, RowId, RowLock, Session, TxnId};

/// The result of updating, deleting or locking a version, after any wait for other transactions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attempt<T> {
    Done(T),
    /// A committed transaction replaced it. READ COMMITTED goes on with [`Table::lock_latest`].
    Updated,
    /// A committed transaction deleted it.
    Deleted,
    /// This transaction has already updated or deleted it.
    ChangedBySelf,
}

/// Where a version's successor is, and who must have made it.
#[derive(Clone, Copy)]
pub(super) struct Link {
    pub(super) id: RowId,
    pub(super) creator: TxnId,
}

/// Why a version cannot be had, now or ever.
#[derive(Clone, Copy)]
pub(super) enum Refusal {
    Wait { txn: TxnId, holds_row: bool },
    Replaced(Link),
    Deleted,
    ChangedBySelf,
}

pub(super) type Claim<T> = std::result::Result<T, Refusal>;

impl Refusal {
    pub(super) fn into_attempt<T>(self) -> Attempt<T> {
        match self {
            Refusal::Wait { .. } => unreachable!("waits end in `contend`"),
            Refusal::Replaced(_) => Attempt::Updated,
            Refusal::Deleted => Attempt::Deleted,
            Refusal::ChangedBySelf => Attempt::ChangedBySelf,
        }
    }
}

/// What stands on a version that can be had.
#[derive(Default)]
pub(super) struct Standing {
    /// The locks of others, none of which conflicts.
    pub(super) others: SmallVec<[(TxnId, RowLock); 2]>,
    pub(super) own: Option<RowLock>,
    /// An update that changed no key, which only FOR KEY SHARE can pass.
    pub(super) passed: Option<(Link, Status)>,
}

impl Table {
    /// `locks` may be `None` if the page has none.
    pub(super) fn standing(
        &self,
        txn: &Transaction,
        (id, version): (RowId, &Version<'_>),
        strength: RowLock,
        locks: Option<&RowLocksGuard<'_>>,
    ) -> Claim<Standing> {
        let mut standing = Standing::default();
        for (owner, held) in locks.into_iter().flat_map(|locks| locks.on(self.id(), id)) {
            if txn.owns(owner) {
                standing.own = standing.own.max(Some(held));
            } else if self.core.transactions.status(owner) == Status::Running {
                standing.others.push((owner, held));
            }
        }
        let wait = |txn| Refusal::Wait { txn, holds_row: standing.own.is_some() };
        if let Some((deleter, status)) = self.core.deletion(version) {
            let link = version.next().map(|id| Link { id, creator: deleter });
            let passable = link.filter(|_| strength == RowLock::KeyShare && !version.is_key_changed());
            match (status, passable) {
                (Status::Aborted, _) => {}
                _ if txn.owns(deleter) => return Err(Refusal::ChangedBySelf),
                (_, Some(link)) => standing.passed = Some((link, status)),
                (Status::Running, None) => return Err(wait(deleter)),
                (Status::Committed, None) => return Err(link.map_or(Refusal::Deleted, Refusal::Replaced)),
            }
        }
        match standing.others.iter().find(|(_, held)| strength.conflicts_with(*held)) {
            Some((owner, _)) => Err(wait(*owner)),
            None => Ok(standing),
        }
    }

    /// Repeats `attempt` until it no longer has to wait. Waiters first queue for the row, so that they get it in order.
    #[inline]
    pub(super) fn contend<T>(
        &self,
        session: &mut Session,
        (id, strength): (RowId, RowLock),
        if_locked: IfLocked,
        mut attempt: impl FnMut(&mut Session) -> Result<Claim<T>>,
    ) -> Result<Claim<T>> {
        let (locks, place, mut is_queued) = (&self.core.locks, (LockTag::Row(self.id(), id), strength.mode()), false);
        let mut run = || loop {
            let claim = attempt(session)?;
            let Err(Refusal::Wait { txn, holds_row }) = claim else { return Ok(claim) };
            if if_locked == IfLocked::Fail {
                return Err(Error::LockNotAvailable);
            }
            // Those in the queue may be waiting for the lock that we already hold on the row.
            if !is_queued && !holds_row {
                locks.acquire(&session.waiter(), place.0, place.1, IfLocked::Wait)?;
                is_queued = true;
            }
            locks.wait_for_transaction(&session.waiter(), txn)?;
        };
        let result = run();
        if is_queued {
            locks.release(session.waiter().locker, &[place]);
        }
        result
    }
}
