//! Locking rows without changing them.

use super::contend::{Claim, Link, Refusal};
use super::page::HeapPage;
use super::{Attempt, Table};
use crate::txn::Status;
use crate::{IfLocked, Result, RowBuf, RowId, RowLock, Session, TxnId};

#[derive(Clone, Copy)]
struct Request {
    strength: RowLock,
    if_locked: IfLocked,
    /// Whether FOR KEY SHARE may lock a version that a committed update has replaced without changing a key.
    accepts_outdated: bool,
}

impl Table {
    /// Locks this very version. FOR KEY SHARE succeeds across updates that changed no key.
    pub fn lock(
        &self,
        session: &mut Session,
        id: RowId,
        strength: RowLock,
        if_locked: IfLocked,
    ) -> Result<Attempt<()>> {
        let request = Request { strength, if_locked, accepts_outdated: true };
        let claim = match self.lock_version(session, id, None, request)? {
            Ok(passed) => self.lock_successors(session, passed, request)?,
            Err(refusal) => Err(refusal),
        };
        Ok(claim.map_or_else(Refusal::into_attempt, Attempt::Done))
    }

    /// Follows committed updates from `id`, locks the newest version, copies it to `out` and gives its id. Never
    /// [`Attempt::Updated`].
    pub fn lock_latest(
        &self,
        session: &mut Session,
        mut id: RowId,
        strength: RowLock,
        if_locked: IfLocked,
        out: &mut RowBuf,
    ) -> Result<Attempt<RowId>> {
        let (request, mut creator) = (Request { strength, if_locked, accepts_outdated: false }, None);
        loop {
            match self.lock_version(session, id, creator, request)? {
                // If a successor is refused, this version's updater has committed, and the next round moves on.
                Ok(passed) if self.lock_successors(session, passed, request)?.is_err() => {}
                Ok(_) => break,
                Err(Refusal::Replaced(link)) => (id, creator) = (link.id, Some(link.creator)),
                Err(refusal) => return Ok(refusal.into_attempt()),
            }
        }
        Ok(if self.fetch_version(session, None, id, out)? { Attempt::Done(id) } else { Attempt::Deleted })
    }

    /// A lock covers a row's old version and its uncommitted ones.
    fn lock_successors(&self, session: &mut Session, mut passed: Option<Link>, request: Request) -> Result<Claim<()>> {
        while let Some(link) = passed {
            passed = match self.lock_version(
                session,
                link.id,
                Some(link.creator),
                Request { accepts_outdated: true, ..request },
            )? {
                Ok(passed) => passed,
                Err(Refusal::ChangedBySelf) => None,
                Err(_) if self.core.transactions.status(link.creator) == Status::Aborted => None,
                Err(refusal) => return Ok(Err(refusal)),
            };
        }
        Ok(Ok(()))
    }

    /// Gives the successor that must be locked too, if there is one.
    fn lock_version(
        &self,
        session: &mut Session,
        id: RowId,
        creator: Option<TxnId>,
        request: Request,
    ) -> Result<Claim<Option<Link>>> {
        let Request { strength, if_locked, accepts_outdated } = request;
        self.core.wal.check_writable()?;
        let owner = session.current_id();
        session.txn.has_row_locks = true;
        self.contend(session, (id, strength), if_locked, |session| {
            let page = self.core.pool.read(self.store(), id.page)?;
            let version = HeapPage(&page).version(id.slot);
            let Some(version) = version.filter(|version| creator.is_none_or(|creator| version.creator() == creator))
            else {
                return Ok(Err(Refusal::Deleted));
            };
            let mut locks = self.core.row_locks.lock();
            Ok(self.standing(&session.txn, (id, &version), strength, Some(&locks)).and_then(|standing| {
                if let Some((link, Status::Committed)) = standing.passed.filter(|_| !accepts_outdated) {
                    return Err(Refusal::Replaced(link));
                }
                if standing.own < Some(strength) {
                    locks.add(owner, strength, self.id(), id);
                }
                Ok(standing.passed.map(|(link, _)| link))
            }))
        })
    }
}
