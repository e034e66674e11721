//! What each record does to the state of transactions and files.
//!
//! That state matches the checkpoint's mark exactly, so each record applies to it once. A prepared transaction costs no
//! I/O here. Until there are readers, the changes to pages go to parallel workers. With readers, each record is applied
//! before the next, so that they see a state which the primary has had, unless replay is in a [sprint](super::sprint).

use std::sync::Arc;

use smallvec::SmallVec;
use surety_os::sim;

use super::conflicts::Readers;
use super::pages::{FileCache, Pages};
use super::workers::Workers;
use super::{Recovery, Saved};
use crate::engine::Core;
use crate::files::{Extent, File};
use crate::heap::HeapOp;
use crate::lock::LockerId;
use crate::record::{Lists, PageOp, PageOps, PrepareRecord, Record};
use crate::txn::{Ending, Status};
use crate::{ConnectionId, Engine, Error, FileId, Holder, Lsn, Outcome, Result, RowId, TxnId};

/// A standby that has replayed this many records on end is behind, and tries to sprint through as many more.
const STRETCH_RECORDS: u32 = 8192;
const STRETCH_RECORDS_SIMULATED: u32 = 8;

pub(super) struct Replay {
    core: Arc<Core>,
    /// The end of the record at hand.
    lsn: Lsn,
    pub(super) next_txn: TxnId,
    /// No id below this is still running.
    oldest_running: TxnId,
    files: FileCache,
    pages: Pages,
    /// Started when there is something for them to do.
    workers: Option<Workers>,
    pub(super) readers: Option<Readers>,
    /// Records since the last pause, or the last attempt to sprint.
    streak: u32,
    is_sprinting: bool,
}

impl Replay {
    pub(super) fn from(core: &Arc<Core>, saved: Saved) -> Result<Replay> {
        let mut replay = Replay {
            core: core.clone(),
            lsn: saved.redo.lsn,
            next_txn: saved.next_txn,
            oldest_running: saved.oldest_running,
            files: FileCache::default(),
            pages: Pages::new(core.clone(), Arc::default()),
            workers: None,
            readers: None,
            streak: 0,
            is_sprinting: false,
        };
        core.recovery.note_commit_time(saved.commit_time);
        for (id, creator, extent) in saved.files {
            core.files.add(id, creator, extent, saved.next_txn);
            if creator != TxnId::NONE && creator >= saved.oldest_running {
                replay.hide_new_index(id, creator);
            }
        }
        for (gid, outcome) in saved.outcomes {
            core.transactions.lock().prepared.remember_replayed(gid, outcome);
        }
        saved.committed.into_iter().for_each(|id| core.transactions.commit_log.set(id, Status::Committed, Lsn(0)));
        saved.prepared.into_iter().try_for_each(|record| replay.prepare(record))?;
        Ok(replay)
    }

    pub(super) fn damage(&self, lsn: Lsn, problem: &str) -> Error {
        let (path, offset) = self.core.wal.locate(Lsn(lsn.0 - 1));
        Error::Corrupt { path, offset, problem: format!("the record that ends here {problem}") }
    }

    pub(super) fn record(&mut self, lsn: Lsn, record: Record<'_>) -> Result<()> {
        self.lsn = lsn;
        if self.readers.is_some() {
            self.pace()?;
        }
        match record {
            Record::Pages(ops) => self.pages(ops)?,
            Record::Commit { txn, unix_micros, lists } => {
                self.core.recovery.note_commit_time(unix_micros);
                self.end(txn, &lists, Status::Committed)?;
            }
            Record::Abort { txn, lists } => self.end(txn, &lists, Status::Aborted)?,
            Record::Prepare(record) => self.prepare(record)?,
            Record::Outcome { txn, unix_micros, is_commit } => {
                self.core.recovery.note_commit_time(unix_micros);
                self.outcome(txn, is_commit)?;
            }
            Record::CreateFile { id, kind, creator } => {
                self.meet(creator);
                self.core.files.add(id, creator, Extent::empty(kind), creator);
                self.hide_new_index(id, creator);
            }
            Record::Counter { id, state } => {
                if let Some(File::Counter(counter)) = self.core.files.get(id) {
                    counter.replay(state);
                }
            }
            Record::Start { next_txn } => {
                self.meet(TxnId(next_txn.0.saturating_sub(1)));
                self.abort_unfinished()?;
            }
            // Replay does not see where a vacuum starts and ends, so this is how its checkpoints learn to cut too.
            Record::Cut(cut) => {
                Engine(self.core.clone())
                    .tables()
                    .iter()
                    .for_each(|table| table.heaps.ledger.forget_writers_below(cut));
            }
            Record::Rewrite => self.readers.as_ref().map_or(Ok(()), Readers::before_rewriting)?,
            Record::RestorePoint(_) => {}
        }
        Ok(())
    }

    /// Neither the log nor a checkpoint says whether an index is being built over chains of versions.
    fn hide_new_index(&self, id: FileId, creator: TxnId) {
        if let Some(File::Index(tree)) = self.core.files.get(id) {
            tree.hide_from_snapshots_before(creator, u64::MAX);
        }
    }

    fn pace(&mut self) -> Result<()> {
        self.streak += 1;
        if self.streak >= if sim::is_active() { STRETCH_RECORDS_SIMULATED } else { STRETCH_RECORDS } {
            self.slow_down()?;
            self.is_sprinting = self.core.start_sprint();
        }
        Ok(())
    }

    /// Ends a sprint, if there is one. Replay must do so before it waits for anything.
    pub(super) fn slow_down(&mut self) -> Result<()> {
        self.streak = 0;
        if self.is_sprinting {
            self.drain()?;
            self.pages.unreadable.check()?;
            self.is_sprinting = false;
            self.core.end_sprint();
        }
        Ok(())
    }

    #[inline]
    fn meet(&mut self, txn: TxnId) {
        if txn >= self.next_txn {
            self.core.transactions.commit_log.cover(txn);
            let first = std::mem::replace(&mut self.next_txn, TxnId(txn.0 + 1));
            if self.readers.is_some() {
                self.list_running(first);
            }
        }
    }

    /// Has new snapshots list the unfinished ids from `first` on.
    fn list_running(&self, first: TxnId) {
        let mut state = self.core.transactions.lock();
        state.set_running(self.unfinished(first), LockerId::default());
        state.next = self.next_txn;
    }

    fn unfinished(&self, first: TxnId) -> impl Iterator<Item = TxnId> {
        (first.0..self.next_txn.0).map(TxnId).filter(|txn| self.core.transactions.status(*txn) == Status::Running)
    }

    fn end(&mut self, txn: TxnId, lists: &Lists, status: Status) -> Result<()> {
        lists.ids(txn).for_each(|id| self.meet(id));
        if self.is_sprinting && lists.locks.iter().any(|(tag, mode)| tag.shuts_out_readers(*mode)) {
            self.slow_down()?;
        }
        let (transactions, is_commit) = (&self.core.transactions, status == Status::Committed);
        if let Some(readers) = &mut self.readers {
            readers.lock(if is_commit { &lists.locks } else { &[] })?;
            transactions.publish_replayed(self.lsn, &Ending::of(txn, lists, status));
            readers.unlock();
        } else {
            lists.ids(txn).for_each(|id| transactions.commit_log.set(id, status, self.lsn));
        }
        self.drop_files(if is_commit { &lists.drop_on_commit } else { &lists.drop_on_abort })
    }

    fn drop_files(&mut self, ids: &[FileId]) -> Result<()> {
        if !ids.is_empty() {
            self.drain()?;
            self.core.files.take(ids).remove(&self.core.pool);
            self.pages.unreadable.forget_dropped(&self.core.files);
        }
        Ok(())
    }

    fn prepare(&mut self, mut record: PrepareRecord) -> Result<()> {
        record.lists.ids(record.txn).for_each(|id| self.meet(id));
        let row_locks = std::mem::take(&mut record.lists.row_locks);
        row_locks.iter().for_each(|locks| self.core.row_locks.lock().restore(locks));
        let mut state = self.core.transactions.lock();
        if state.prepared.get(&record.gid).is_some() {
            return Err(self.damage(self.lsn, "prepares a GID that is in use"));
        }
        state.prepared.insert(Arc::new(record), !row_locks.is_empty(), None, Lsn(0));
        Ok(())
    }

    fn outcome(&mut self, txn: TxnId, is_commit: bool) -> Result<()> {
        let found = self.core.transactions.lock().prepared.record_of(txn);
        let record = found.ok_or_else(|| self.damage(self.lsn, "finishes a transaction that is not prepared"))?;
        let (outcome, status) =
            if is_commit { (Outcome::Committed, Status::Committed) } else { (Outcome::RolledBack, Status::Aborted) };
        self.end(txn, &record.lists, status)?;
        let mut state = self.core.transactions.lock();
        let has_row_locks = state.prepared.remove(&record.gid).is_some_and(|prepared| prepared.has_row_locks);
        state.prepared.remember_replayed(record.gid.clone(), outcome);
        drop(state);
        if has_row_locks {
            self.core.row_locks.lock().release(record.lists.ids(txn));
        }
        Ok(())
    }

    fn pages(&mut self, mut record: PageOps<'_>) -> Result<()> {
        while !record.is_empty() {
            let mut ops = SmallVec::<[PageOp<'_>; 4]>::new();
            let (address, bytes) = record.next_page(&mut ops).ok_or_else(|| self.damage(self.lsn, "is malformed"))?;
            for op in &ops {
                if let PageOp::Heap(op) = op {
                    self.follow(address, op);
                }
            }
            match (self.readers.as_ref().filter(|_| !self.is_sprinting), &mut self.workers) {
                (Some(readers), _) => {
                    readers.before_pruning(address, &ops)?;
                    self.pages.apply(self.lsn, address, &ops)?;
                    self.pages.unreadable.check()?;
                }
                (None, Some(workers)) => workers.send(self.lsn, address, bytes)?,
                (None, idle) => {
                    idle.insert(Workers::start(&self.core, &self.pages.unreadable)?).send(self.lsn, address, bytes)?
                }
            }
        }
        Ok(())
    }

    /// What an operation means outside its page, which holds even if the page has it already.
    fn follow(&mut self, (file, page): (FileId, u32), op: &HeapOp<'_>) {
        if let Some((txn, write)) = op.write() {
            self.meet(txn);
            if let Some(File::Table(heaps)) = self.files.get(&self.core.files, file) {
                heaps.ledger.note_writer(txn);
                heaps.ledger.count(write);
            }
        }
        match *op {
            HeapOp::Insert { slot, .. } | HeapOp::Update { new: slot, .. } => {
                self.core.row_locks.clear(file, RowId { page, slot })
            }
            HeapOp::Carry { to, owner, strength }
                if self.core.transactions.lock().prepared.record_of(owner).is_some() =>
            {
                self.core.row_locks.lock().add(owner, strength, file, to);
            }
            _ => {}
        }
    }

    fn drain(&mut self) -> Result<()> {
        self.workers.as_mut().map_or(Ok(()), Workers::drain)
    }

    /// Brings all state up to the last record, for a checkpoint. Gives the oldest id that is still running, or nothing
    /// while a page is unaccounted for.
    pub(super) fn come_to_rest(&mut self) -> Result<Option<TxnId>> {
        self.slow_down()?;
        self.drain()?;
        self.core.transactions.lock().next = self.next_txn;
        let oldest = self.unfinished(self.oldest_running).next();
        self.oldest_running = oldest.unwrap_or(self.next_txn);
        Ok(self.pages.unreadable.is_empty().then_some(self.oldest_running))
    }

    /// Replay must have passed all that the pages and the commit log already have.
    pub(super) fn admit_readers(&mut self, recovery: &Recovery) -> Result<()> {
        self.come_to_rest()?;
        self.pages.unreadable.check()?;
        self.list_running(self.oldest_running);
        self.core.transactions.close_generation();
        self.readers = Some(Readers::new(Engine(self.core.clone()).session(ConnectionId(0)), recovery.clone()));
        Ok(())
    }

    /// The server had stopped here: what is neither committed nor prepared has aborted.
    fn abort_unfinished(&mut self) -> Result<()> {
        let transactions = &self.core.transactions;
        let mut state = transactions.lock();
        let mut crashed = self.unfinished(self.oldest_running).filter(|txn| state.prepared.record_of(*txn).is_none());
        let (first, others) = (crashed.next(), Lists { subtransactions: crashed.collect(), ..Lists::default() });
        if let Some(first) = first {
            transactions.end_unseen(&mut state, self.lsn, &Ending::of(first, &others, Status::Aborted));
        }
        drop(state);
        let has_aborted = |creator| creator != TxnId::NONE && transactions.status(creator) == Status::Aborted;
        let abandoned = self.core.files.all().into_iter().filter(|(_, creator, _)| has_aborted(*creator));
        self.drop_files(&abandoned.map(|(id, ..)| id).collect::<Vec<_>>())
    }

    /// The log has ended, and has been continued.
    pub(super) fn finish(mut self) -> Result<()> {
        self.abort_unfinished()?;
        self.pages.unreadable.check()?;
        let core = &self.core;
        let prepared: Vec<_> =
            core.transactions.lock().prepared.all().into_iter().map(|prepared| prepared.record.clone()).collect();
        for record in prepared {
            let locker = core.locks.restore(Holder::Prepared(record.gid.to_string()), &record.lists.locks);
            let mut state = core.transactions.lock();
            state.set_running(record.lists.ids(record.txn), locker.id);
            state.prepared.get(&record.gid).expect("just listed").locker = Some(locker);
        }
        // A checkpoint may have had a snapshot built halfway.
        core.transactions.close_generation();
        Ok(())
    }
}
