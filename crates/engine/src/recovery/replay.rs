//! Replaying the log onto a checkpoint's state.
//!
//! The state of transactions and files matches the checkpoint's mark exactly, so each record applies to it once. Pages
//! may be newer than the mark, so each page's LSN is tested, once a record. A prepared transaction costs no I/O here.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use smallvec::SmallVec;
use surety_os::clock;
use surety_wal::Writer;

use super::{Saved, Urgency};
use crate::engine::Core;
use crate::files::{Extent, File};
use crate::heap::HeapOp;
use crate::record::{Lists, PageOp, PageOps, PrepareRecord, Record};
use crate::storage::Store;
use crate::txn::Status;
use crate::{Error, FileId, Holder, Lsn, Outcome, Result, RowId, TxnId};

struct Replay<'a> {
    core: &'a Core,
    /// The end of the record at hand.
    lsn: Lsn,
    next_txn: TxnId,
    stores: HashMap<FileId, Option<Arc<Store>>>,
    /// Pages that could not be read. That is an error, unless the log goes on to drop their file or to format them.
    unreadable: BTreeMap<(FileId, u32), Error>,
}

/// Brings the engine to the end of the log, and continues that.
pub(crate) fn recover(core: &Core, saved: Saved) -> Result<Writer> {
    let start = clock::now();
    let (stores, unreadable) = Default::default();
    let mut replay = Replay { core, lsn: saved.redo.lsn, next_txn: saved.next_txn, stores, unreadable };
    saved.files.into_iter().for_each(|(id, creator, extent)| core.files.add(id, creator, extent));
    saved.outcomes.into_iter().for_each(|(gid, outcome)| core.transactions.lock().prepared.remember(gid, outcome));
    saved.prepared.into_iter().try_for_each(|record| replay.prepare(record))?;

    let (mut reader, mut records) = (core.wal.reader(saved.redo)?, 0u64);
    while let Some((lsn, record)) = reader.next_record()? {
        (replay.lsn, records) = (lsn, records + 1);
        replay.record(record)?;
        if core.is_checkpoint_due(lsn) && replay.unreadable.is_empty() {
            core.transactions.lock().next = replay.next_txn;
            core.checkpoint(Urgency::InReplay(reader.mark(), saved.oldest_running))?;
        }
    }
    replay.settle(saved.oldest_running)?;
    let writer = core.wal.resume(reader)?;
    core.pool.end_replay();
    core.pool.folder.remove_orphans(|id| core.files.store(id).is_some())?;
    if records > 0 {
        let (seconds, prepared) = ((clock::now() - start).as_secs_f64(), core.transactions.lock().prepared.len());
        let (from, to) = (saved.redo.lsn, core.wal.end());
        tracing::info!(
            "replayed {records} records from {from} to {to} in {seconds:.3} s; {prepared} transactions are prepared"
        );
        core.checkpoints.request();
    }
    Ok(writer)
}

impl Replay<'_> {
    fn damage(&self, problem: &str) -> Error {
        let (path, offset) = self.core.wal.layout().locate(self.lsn);
        Error::Corrupt { path, offset, problem: format!("the record that ends here {problem}") }
    }

    #[inline]
    fn meet(&mut self, txn: TxnId) {
        if txn >= self.next_txn {
            self.core.transactions.commit_log.cover(txn);
            self.next_txn = TxnId(txn.0 + 1);
        }
    }

    fn record(&mut self, bytes: &[u8]) -> Result<()> {
        match Record::decode(bytes).ok_or_else(|| self.damage("is malformed"))? {
            Record::Pages(ops) => self.pages(ops)?,
            Record::Commit { txn, lists } => self.end(txn, &lists, Status::Committed),
            Record::Abort { txn, lists } => self.end(txn, &lists, Status::Aborted),
            Record::Prepare(record) => self.prepare(record)?,
            Record::Outcome { txn, is_commit } => self.outcome(txn, is_commit)?,
            Record::CreateFile { id, kind, creator } => {
                self.meet(creator);
                self.core.files.add(id, creator, Extent::empty(kind));
            }
            Record::Counter { id, state } => {
                if let Some(File::Counter(counter)) = self.core.files.get(id) {
                    counter.replay(state);
                }
            }
        }
        Ok(())
    }

    fn end(&mut self, txn: TxnId, lists: &Lists, status: Status) {
        for id in lists.ids(txn) {
            self.meet(id);
            self.core.transactions.commit_log.set(id, status, self.lsn);
        }
        self.drop_files(if status == Status::Committed { &lists.drop_on_commit } else { &lists.drop_on_abort });
    }

    fn drop_files(&mut self, ids: &[FileId]) {
        if !ids.is_empty() {
            self.core.files.take(ids).remove(&self.core.pool);
            self.stores.clear();
            self.unreadable.retain(|(file, _), _| self.core.files.store(*file).is_some());
        }
    }

    fn prepare(&mut self, mut record: PrepareRecord) -> Result<()> {
        record.lists.ids(record.txn).for_each(|id| self.meet(id));
        let row_locks = std::mem::take(&mut record.lists.row_locks);
        row_locks.iter().for_each(|locks| self.core.row_locks.lock().restore(locks));
        let mut state = self.core.transactions.lock();
        if state.prepared.get(&record.gid).is_some() {
            return Err(self.damage("prepares a GID that is in use"));
        }
        state.prepared.insert(Arc::new(record), !row_locks.is_empty(), None, Lsn(0));
        Ok(())
    }

    fn outcome(&mut self, txn: TxnId, is_commit: bool) -> Result<()> {
        let mut state = self.core.transactions.lock();
        let prepared = state.prepared.gid_of(txn).and_then(|gid| state.prepared.remove(&gid));
        let prepared = prepared.ok_or_else(|| self.damage("finishes a transaction that is not prepared"))?;
        let (outcome, status) =
            if is_commit { (Outcome::Committed, Status::Committed) } else { (Outcome::RolledBack, Status::Aborted) };
        state.prepared.remember(prepared.record.gid.clone(), outcome);
        drop(state);
        if prepared.has_row_locks {
            self.core.row_locks.lock().release(prepared.record.lists.ids(txn));
        }
        self.end(txn, &prepared.record.lists, status);
        Ok(())
    }

    fn pages(&mut self, mut record: PageOps<'_>) -> Result<()> {
        while !record.is_empty() {
            let mut ops = SmallVec::<[PageOp<'_>; 4]>::new();
            let address = record.next_page(&mut ops).ok_or_else(|| self.damage("is malformed"))?;
            for op in &ops {
                if let PageOp::Heap(op) = op {
                    self.follow(address, op);
                }
            }
            self.page(address, &ops)?;
        }
        Ok(())
    }

    /// What an operation means outside its page, which holds even if the page has it already.
    fn follow(&mut self, (file, page): (FileId, u32), op: &HeapOp<'_>) {
        op.txn().into_iter().for_each(|txn| self.meet(txn));
        match *op {
            HeapOp::Insert { slot, .. } | HeapOp::Update { new: slot, .. } => {
                self.core.row_locks.clear(file, RowId { page, slot })
            }
            HeapOp::Carry { to, owner, strength } if self.core.transactions.lock().prepared.gid_of(owner).is_some() => {
                self.core.row_locks.lock().add(owner, strength, file, to);
            }
            _ => {}
        }
    }

    fn page(&mut self, address: (FileId, u32), ops: &[PageOp<'_>]) -> Result<()> {
        let (core, (file, number)) = (self.core, address);
        // An aborted transaction's files leave the registry at once, while a scan of its own may still prune them.
        let Some(store) = self.stores.entry(file).or_insert_with(|| core.files.store(file)) else { return Ok(()) };
        let mut page = if ops[0].is_format() {
            self.unreadable.remove(&address);
            core.pool.write_without_reading(store, number)?
        } else if self.unreadable.contains_key(&address) {
            return Ok(());
        } else {
            match core.pool.write(store, number) {
                Err(damage @ Error::Corrupt { .. }) => {
                    self.unreadable.insert(address, damage);
                    return Ok(());
                }
                latched => latched?,
            }
        };
        if page.lsn() < self.lsn {
            if ops.iter().try_for_each(|op| op.apply(page.change())).is_none() {
                return Err(
                    store.damage(number, &format!("the page does not fit the log record that ends at {}", self.lsn))
                );
            }
            page.stamp(self.lsn);
        }
        Ok(())
    }

    /// The log has ended: what is neither committed nor prepared has aborted.
    fn settle(mut self, oldest_running: TxnId) -> Result<()> {
        let (core, transactions) = (self.core, &self.core.transactions);
        let prepared: Vec<_> =
            transactions.lock().prepared.all().into_iter().map(|prepared| prepared.record.clone()).collect();
        for record in prepared {
            let locker = core.locks.restore(Holder::Prepared(record.gid.to_string()), &record.lists.locks);
            let mut state = transactions.lock();
            state.set_running(record.lists.ids(record.txn), locker.id);
            state.prepared.get(&record.gid).expect("just listed").locker = Some(locker);
        }
        let mut state = transactions.lock();
        state.next = self.next_txn;
        for txn in (oldest_running.0..self.next_txn.0).map(TxnId) {
            if transactions.status(txn) == Status::Running && state.prepared.gid_of(txn).is_none() {
                transactions.commit_log.set(txn, Status::Aborted, Lsn(0));
            }
        }
        drop(state);
        let has_aborted = |creator| creator != TxnId::NONE && transactions.status(creator) == Status::Aborted;
        let abandoned = core.files.all().into_iter().filter(|(_, creator, _)| has_aborted(*creator));
        self.drop_files(&abandoned.map(|(id, ..)| id).collect::<Vec<_>>());
        self.unreadable.into_values().next().map_or(Ok(()), Err)
    }
}
