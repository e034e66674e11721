//! Replay among a standby's readers.
//!
//! Replay waits before it prunes what a snapshot can see, and before it commits a change to a table that a reader has
//! locked. Once it has been behind for `max_conflict_delay`, it revokes those snapshots and evicts those readers.

use std::time::{Duration, Instant};

use surety_os::{clock, task};

use super::Recovery;
use crate::engine::Core;
use crate::heap::HeapOp;
use crate::record::PageOp;
use crate::txn::View;
use crate::{Error, FileId, Holder, IfLocked, LockMode, LockScope, LockTag, Result, Session};

/// Even a standby that is far behind gives a short statement time to finish.
const GRACE: Duration = Duration::from_millis(100);
const POLL: Duration = Duration::from_micros(200);

pub(super) struct Readers {
    /// Takes the locks of the transaction that is being committed.
    session: Session,
    recovery: Recovery,
    /// When replay last had nothing to do.
    pub(super) caught_up_at: Instant,
}

impl Readers {
    pub(super) fn new(session: Session, recovery: Recovery) -> Readers {
        Readers { session, recovery, caught_up_at: clock::now() }
    }

    fn core(&self) -> &Core {
        &self.session.engine.0
    }

    fn has_lost_patience(&self, waiting_since: Instant) -> bool {
        let is_late = self.recovery.max_conflict_delay.is_some_and(|delay| clock::now() >= self.caught_up_at + delay);
        (is_late || self.core().recovery.is_promotion_wanted()) && clock::now() >= waiting_since + GRACE
    }

    pub(super) fn before_pruning(&self, (file, page): (FileId, u32), ops: &[PageOp<'_>]) -> Result<()> {
        let core = self.core();
        let (PageOp::Heap(HeapOp::Prune(actions)), Some(store)) = (ops[0], core.files.store(file)) else {
            return Ok(());
        };
        let deleters = core.deleters_of_pruned(&*core.pool.read(&store, page)?, actions);
        self.await_horizon(|horizon| deleters.iter().all(|deleter| horizon.has_ended(*deleter)))
    }

    /// VACUUM FULL leaves out, without naming them, versions that any commit so far may have deleted.
    pub(super) fn before_rewriting(&self) -> Result<()> {
        let generation = self.core().transactions.generation();
        self.await_horizon(|horizon| horizon.generation >= generation)
    }

    fn await_horizon(&self, is_safe: impl Fn(&View) -> bool) -> Result<()> {
        let (core, start) = (self.core(), clock::now());
        loop {
            let horizon = core.transactions.horizon();
            if is_safe(&horizon) {
                return Ok(());
            }
            core.wal.check()?;
            if self.has_lost_patience(start) {
                core.transactions.revoke_views_through(horizon.generation);
            } else {
                task::sleep(POLL.max((clock::now() - start).min(GRACE) / 8));
            }
        }
    }

    /// Takes the locks with which a transaction kept readers out on the primary. [`Readers::unlock`] must follow.
    pub(super) fn lock(&mut self, locks: &[(LockTag, LockMode)]) -> Result<()> {
        self.session.limits.lock_timeout = Some(GRACE);
        let start = clock::now();
        for &(tag, mode) in locks.iter().filter(|(tag, mode)| tag.shuts_out_readers(*mode)) {
            while let Err(error) = self.session.lock(tag, mode, LockScope::Transaction, IfLocked::Wait) {
                if !matches!(error, Error::LockTimeout { .. } | Error::Deadlock(_)) {
                    return Err(error);
                }
                if self.has_lost_patience(start) {
                    for lock in self.session.engine.locks().into_iter().filter(|lock| lock.tag == tag && lock.granted) {
                        if let Holder::Connection(connection) = lock.holder {
                            self.recovery.source.evict(connection);
                        }
                    }
                }
            }
        }
        Ok(())
    }

    pub(super) fn unlock(&mut self) {
        self.session.rollback();
    }
}
