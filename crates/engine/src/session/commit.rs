//! Commit, guaranteed and deferred, and rollback.

use surety_os::{clock, task};

use super::{Session, Transaction};
use crate::files::Dropped;
use crate::record::{self, Lists};
use crate::txn::{Ending, State, Status};
use crate::{Lsn, Result, TxnId};

/// A session keeps no more than this of its buffers between transactions.
const BUFFER_KEPT_BYTES: usize = 16 << 10;

/// What a commit waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    /// The flush of its record.
    Guaranteed,
    /// Nothing. A crash may lose it, whole, together with all that was logged after it.
    Deferred,
}

/// Waits until the standbys have the log up to a position. False if it has given up.
pub type Witness = Box<dyn Fn(Lsn) -> bool + Send>;

impl Session {
    /// The transaction is over afterwards. [`Error::Stopped`](crate::Error::Stopped) leaves its outcome unknown, and
    /// any other error means that it has been rolled back.
    pub fn commit(&mut self, durability: Durability) -> Result<()> {
        if !self.txn.has_logged && self.txn.lists.invalidations.is_empty() {
            return self.commit_without_record(durability);
        }
        if let Err(error) = self.engine.0.wal.reserve(self.lists_bytes()) {
            self.rollback();
            return Err(error.into());
        }
        let txn = self.top_id();
        let mut lists = self.take_lists();
        lists.drop_on_abort.clear();
        if !lists.invalidations.is_empty() {
            lists.locks.extend(self.held.of_transaction().iter().filter(|(tag, mode)| tag.shuts_out_readers(*mode)));
        }
        record::commit(&mut self.record, txn, clock::unix_micros(), &lists);
        // A file removed before its drop is durable would be missing from a table that the crash brought back.
        let can_defer = lists.drop_on_commit.is_empty() && self.witness.is_none();
        let committed = if durability == Durability::Deferred && can_defer {
            self.commit_deferred(txn, &lists)
        } else {
            self.commit_guaranteed(txn, &lists)
        };
        self.release_row_locks(txn, &lists);
        self.reset();
        let (lsn, dropped) = committed?;
        self.last_commit_lsn = Some(lsn);
        dropped.remove(&self.engine.0.pool);
        Ok(())
    }

    fn commit_guaranteed(&self, txn: TxnId, lists: &Lists) -> Result<(Lsn, Dropped)> {
        let core = &self.engine.0;
        let mut state = core.transactions.lock();
        let lsn = core.wal.append(&self.record);
        let dropped = core.files.take(&lists.drop_on_commit);
        self.queue_ending(&mut state, lsn, Ending::of(txn, lists, Status::Committed));
        drop(state);
        task::race_point("commit-logged");
        self.await_publication(lsn)?;
        Ok((lsn, dropped))
    }

    /// [`Session::await_publication`] must follow.
    pub(super) fn queue_ending(&self, state: &mut State, lsn: Lsn, ending: Ending) {
        if self.witness.is_some() && ending.is_commit() {
            state.withhold(lsn, ending);
        } else {
            state.publish_when_durable(lsn, ending);
        }
    }

    pub(super) fn await_publication(&self, lsn: Lsn) -> Result<()> {
        let core = &self.engine.0;
        core.await_flush(lsn)?;
        if let Some(witness) = &self.witness {
            // Standbys that have this record have the earlier ones, which keeps commits visible in log order.
            let first = if witness(lsn) { Lsn(0) } else { lsn };
            core.transactions.publish_withheld(first..=lsn);
            core.locks.wake_transaction_waiters(&core.transactions);
        }
        Ok(())
    }

    fn commit_deferred(&self, txn: TxnId, lists: &Lists) -> Result<(Lsn, Dropped)> {
        let (core, ending) = (&self.engine.0, Ending::of(txn, lists, Status::Committed));
        loop {
            let (now, mut state) = (clock::now(), core.transactions.lock());
            if let Some(lsn) = state.deferred.obstacle(now) {
                drop(state);
                core.wal.flush(lsn)?;
                continue;
            }
            let lsn = core.wal.append(&self.record);
            let is_nearly_full = state.deferred.push(txn, lsn, now);
            core.transactions.publish_deferred(&mut state, lsn, &ending);
            drop(state);
            if is_nearly_full {
                core.wal.request_flush(lsn);
            }
            core.locks.wake_transaction_waiters(&core.transactions);
            task::race_point("commit-logged");
            return Ok((lsn, Dropped::default()));
        }
    }

    fn commit_without_record(&mut self, durability: Durability) -> Result<()> {
        if self.txn.id != TxnId::NONE {
            // It has only locked rows, so to a standby, which lists every id as running, an abort says the same.
            record::abort(&mut self.record, self.txn.id, &self.txn.lists);
            self.end_unseen(self.txn.id, &self.txn.lists, Status::Committed);
        }
        let counters_lsn = self.txn.counters_lsn;
        self.reset();
        if counters_lsn > Lsn(0) {
            self.last_commit_lsn = self.last_commit_lsn.max(Some(counters_lsn));
            if durability == Durability::Guaranteed {
                self.engine.0.wal.flush(counters_lsn)?;
            }
        }
        Ok(())
    }

    /// Needs neither a flush nor room on the disk: after a crash, whatever has not committed has aborted.
    pub fn rollback(&mut self) {
        let lists = self.take_lists();
        if self.txn.id != TxnId::NONE {
            self.abort(self.txn.id, lists);
        }
        self.reset();
    }

    /// Aborts `first` and the subtransactions in `lists`.
    pub(super) fn abort(&mut self, first: TxnId, lists: Lists) {
        let lists =
            Lists { subtransactions: lists.subtransactions, drop_on_abort: lists.drop_on_abort, ..Lists::default() };
        record::abort(&mut self.record, first, &lists);
        self.end_unseen(first, &lists, Status::Aborted);
        self.txn.inserted.blame(&self.engine.0.files);
    }

    /// Appends the record that the session has made.
    fn end_unseen(&self, first: TxnId, lists: &Lists, status: Status) {
        let core = &self.engine.0;
        let mut state = core.transactions.lock();
        if self.txn.has_logged || core.wal.has_room() {
            core.wal.append(&self.record);
        }
        core.transactions.end_unseen(&mut state, Lsn(0), &Ending::of(first, lists, status));
        let dropped = core.files.take(&lists.drop_on_abort);
        drop(state);
        core.locks.wake_transaction_waiters(&core.transactions);
        self.release_row_locks(first, lists);
        dropped.remove(&core.pool);
    }

    pub(super) fn release_row_locks(&self, first: TxnId, lists: &Lists) {
        if self.txn.has_row_locks {
            self.engine.0.row_locks.lock().release(lists.ids(first));
        }
    }

    /// The end of this session's last commit record, or of the last record of a prepared transaction that it finished.
    pub fn last_commit_lsn(&self) -> Option<Lsn> {
        self.last_commit_lsn
    }

    pub(super) fn take_lists(&mut self) -> Lists {
        let mut lists = std::mem::take(&mut self.txn.lists);
        lists.invalidations.sort_unstable();
        lists.invalidations.dedup();
        lists
    }

    /// At most what the transaction's lists take in a record, row locks aside.
    pub(super) fn lists_bytes(&self) -> usize {
        let Lists { subtransactions, drop_on_commit, drop_on_abort, invalidations, notifications, .. } =
            &self.txn.lists;
        let files = drop_on_commit.len() + drop_on_abort.len();
        let notified: usize = notifications.iter().map(|bytes| 16 + bytes.len()).sum();
        notified + 16 * (subtransactions.len() + files + invalidations.len() + self.held.of_transaction().len())
    }

    /// Releases the transaction's locks and readies the session for the next.
    pub(super) fn reset(&mut self) {
        self.held.end_transaction_holds(0, |locks| self.engine.0.locks.release(&self.locker, locks));
        self.txn = Transaction::default();
        if self.record.capacity() + self.scratch.capacity() > BUFFER_KEPT_BYTES {
            (self.record, self.scratch) = Default::default();
        }
    }
}
