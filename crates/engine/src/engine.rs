//! An open data folder: its parts, its background tasks, and what can be asked of it outside a transaction.

use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use surety_os::sync::Signal;
use surety_os::{Disk, FolderLock, clock, task};
use surety_wal::{Durable, Pace, Wal, Writer};

use crate::btree::KeyGates;
use crate::error::io_error;
use crate::files::{self, File, Files};
use crate::lock::{LockTable, RowLocks};
use crate::record::PrepareRecord;
use crate::recovery::{self, Checkpoints, Progress, Saved, Urgency};
use crate::replication::Retention;
use crate::stats::Volume;
use crate::storage::{DoubleWrite, Folder, Pool};
use crate::txn::{CommitLog, Transactions};
use crate::{
    Config, ConnectionId, Counter, Error, FileId, Index, LockInfo, LockTag, Lsn, Outcome, PreparedInfo, Result,
    Session, Stats, Table, Wait,
};

/// Why the log stops when nothing has gone wrong.
const CLOSED: &str = "it has been closed";

pub(crate) struct Core {
    pub(crate) config: Config,
    /// Stands in for those fields of `config` that [`Engine::retune`] changes.
    pub(crate) tuning: ArcSwap<Config>,
    pub(crate) disk: Arc<dyn Disk>,
    /// The engine has stopped exactly when this has.
    pub(crate) wal: Arc<Wal>,
    pub(crate) pool: Pool,
    pub(crate) files: Files,
    pub(crate) transactions: Transactions,
    pub(crate) locks: LockTable,
    pub(crate) row_locks: RowLocks,
    pub(crate) key_gates: KeyGates,
    pub(crate) checkpoints: Checkpoints,
    pub(crate) recovery: Progress,
    pub(crate) retention: Retention,
    pub(crate) delta_updates: Volume,
    pub(crate) whole_row_updates: Volume,
    pub(crate) prepares: Volume,
    stopped: Signal,
    tasks: Mutex<Vec<task::Handle>>,
    folder_lock: Mutex<Option<FolderLock>>,
}

impl Core {
    fn stop(&self, reason: &str) {
        self.wal.stop(reason);
        self.locks.wake_all();
        [&self.pool.cleaner, &self.checkpoints.changed, &self.recovery.changed, &self.stopped]
            .into_iter()
            .for_each(Signal::notify);
    }

    fn run_writer(&self, mut writer: Writer) {
        self.transactions.allow_hints();
        self.wal.open_for_writing();
        self.recovery.set(&self.recovery.is_open, true);
        writer.slowness = self.config.flush_delay;
        let delay = || self.tuning.load().wal_writer_delay;
        writer.run(&self.wal, delay, |log| self.flushed(log));
    }

    fn flushed(&self, log: Durable) -> Pace {
        let pace = self.transactions.flushed(log);
        self.locks.wake_transaction_waiters(&self.transactions);
        if self.is_checkpoint_due(log.lsn()) {
            self.checkpoints.request();
        }
        pace
    }

    /// Waits for the flush of a commit, a prepare or an outcome. A caller that has its thread to itself may do the flush.
    pub(crate) fn await_flush(&self, lsn: Lsn) -> Result<()> {
        if task::may_block() { self.wal.flush_in_place(lsn, |log| self.flushed(log)) } else { self.wal.flush(lsn) }?;
        Ok(())
    }

    /// Warns of old prepared transactions, once every `prepared_warning_age`. It never decides one.
    fn run_watch(&self) {
        while self.wal.check().is_ok() {
            let age = self.tuning.load().prepared_warning_age;
            let is_outdated = || self.wal.check().is_err() || self.tuning.load().prepared_warning_age != age;
            let next = (!age.is_zero()).then(|| clock::now() + age);
            if self.stopped.wait_for(next, || is_outdated().then_some(())).is_some() {
                continue;
            }
            let now = clock::unix_micros();
            for record in self.in_doubt() {
                let waited = Duration::from_micros((now - record.unix_micros).max(0) as u64);
                if waited >= age {
                    let (gid, seconds) = (&record.gid, waited.as_secs());
                    tracing::warn!(
                        "prepared transaction {gid:?} has been in doubt for {seconds} s and still holds its locks"
                    );
                }
            }
        }
    }

    fn in_doubt(&self) -> Vec<Arc<PrepareRecord>> {
        let (mut state, durable) = (self.transactions.lock(), self.wal.durable());
        let in_doubt = state.prepared.all().into_iter().filter(|prepared| prepared.is_in_doubt(durable));
        in_doubt.map(|prepared| prepared.record.clone()).collect()
    }

    fn describe(&self, record: &PrepareRecord) -> PreparedInfo {
        let row_locks = self.row_locks.lock().of(record.lists.ids(record.txn));
        PreparedInfo {
            gid: record.gid.to_string(),
            txn: record.txn,
            prepared_unix_micros: record.unix_micros,
            owner: record.owner,
            database: record.database,
            locks: record.lists.locks.clone(),
            locked_rows: row_locks.iter().flat_map(|locks| locks.slots).map(|byte| u64::from(byte.count_ones())).sum(),
        }
    }
}

pub(crate) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<task::Handle> {
    task::spawn(name, work).map_err(|error| Error::Unusable(format!("could not start a thread: {error}")))
}

/// Stops the engine when a background task ends, for whatever reason.
struct StopOnExit(Arc<Core>);

impl Drop for StopOnExit {
    fn drop(&mut self) {
        self.0.stop("a background task has failed");
    }
}

/// An open data folder. Cheap to clone. Every call that returns a `Result` may park the task.
#[derive(Clone)]
pub struct Engine(pub(crate) Arc<Core>);

impl Engine {
    /// Locks the folder, formats it if it is empty, recovers, and starts the background tasks. A standby goes on
    /// replaying after this has returned.
    pub fn open(disk: Arc<dyn Disk>, config: Config) -> Result<Engine> {
        let folder_lock = disk.lock().map_err(|error| match error.kind() {
            ErrorKind::WouldBlock => Error::Unusable("the data folder is locked by another process".into()),
            _ => io_error("lock", ".")(error),
        })?;
        let saved = Saved::read_or_create(&disk, config.segment_bytes)?;
        let wal = Arc::new(Wal::new(disk.clone(), saved.layout, saved.history.clone()));
        let folder = Folder::open(disk.clone())?;
        let double_write = DoubleWrite::recover(&folder, &wal, config.double_write_bytes)?;
        let commit_log = CommitLog::load(&folder, saved.commit_log_cut, saved.next_txn)?;
        let consistent_at = saved.consistent_at.max(double_write.highest_lsn()).0.into();
        let engine = Engine(Arc::new(Core {
            pool: Pool::new(folder, wal.clone(), double_write, config.buffer_bytes),
            files: Files::new(saved.next_file),
            transactions: Transactions::new(&config, commit_log, saved.next_txn),
            locks: LockTable::new(),
            row_locks: RowLocks::new(),
            key_gates: KeyGates::new(),
            checkpoints: Checkpoints::since(saved.redo.lsn),
            recovery: Progress { consistent_at, ..Progress::default() },
            retention: Retention::read(disk.as_ref(), config.recovery.is_some())?,
            delta_updates: Volume::default(),
            whole_row_updates: Volume::default(),
            prepares: Volume::default(),
            stopped: Signal::default(),
            tasks: Mutex::default(),
            folder_lock: Mutex::new(Some(folder_lock)),
            tuning: ArcSwap::from_pointee(config.clone()),
            config,
            disk,
            wal,
        }));
        engine.run(saved).inspect_err(|error| engine.shut_down(&error.to_string()))?;
        Ok(engine)
    }

    fn run(&self, saved: Saved) -> Result<()> {
        let (core, failure) = (&self.0, Arc::new(Mutex::new(None)));
        self.start("wal-segments", |core| core.wal.supply_segments())?;
        self.start("cleaner", |core| core.pool.run_cleaner())?;
        self.start("checkpointer", |core| core.run_checkpointer())?;
        self.start("in-doubt-watch", |core| core.run_watch())?;
        let report = failure.clone();
        self.start("wal-writer", move |core| match recovery::recover(core, saved) {
            Ok(writer) => core.run_writer(writer),
            Err(error) => core.stop(&report.lock().insert(error).to_string()),
        })?;
        let outcome = || {
            if core.recovery.is_open.load(Ordering::Acquire) { Some(Ok(())) } else { core.wal.check().err().map(Err) }
        };
        core.recovery.changed.wait(outcome).map_err(|stopped| failure.lock().take().unwrap_or(stopped.into()))
    }

    fn start(&self, name: &str, work: impl FnOnce(&Arc<Core>) + Send + 'static) -> Result<()> {
        let guard = StopOnExit(self.0.clone());
        let handle = spawn(name, move || {
            let guard = guard;
            work(&guard.0);
        })?;
        self.0.tasks.lock().push(handle);
        Ok(())
    }

    fn shut_down(&self, reason: &str) {
        self.0.stop(reason);
        let tasks = std::mem::take(&mut *self.0.tasks.lock());
        tasks.into_iter().for_each(task::Handle::join);
        self.0.folder_lock.lock().take();
    }

    /// Takes a last checkpoint, ends the background tasks and unlocks the folder, the last two even after a failure.
    /// It must be called, after the sessions have ended.
    pub fn close(&self) -> Result<()> {
        let core = &self.0;
        if core.wal.reserve(0).is_ok() {
            for (_, _, file) in core.files.all() {
                if let File::Counter(counter) = file {
                    counter.settle(&core.wal);
                }
            }
        }
        let checkpoint = self.checkpoint();
        self.shut_down(CLOSED);
        checkpoint
    }

    /// False once it has failed or been closed.
    pub fn is_running(&self) -> bool {
        self.0.wal.check().is_ok()
    }

    /// Why the engine has stopped, unless it runs or was closed.
    pub fn failure(&self) -> Option<String> {
        self.0.wal.check().err().map(|reason| reason.to_string()).filter(|reason| reason != CLOSED)
    }

    /// Parks until the engine has failed, and gives the reason, or has been closed.
    pub fn wait_until_stopped(&self) -> Option<String> {
        self.0.stopped.wait(|| self.0.wal.check().err());
        self.failure()
    }

    /// Stops without writing anything more, as a crash would. A panic in the middle of a page change does this too.
    pub fn stop(&self, reason: &str) {
        self.0.stop(reason);
    }

    /// Takes over the timing of checkpoints, flushes and warnings, and the amounts of log that are kept.
    pub fn retune(&self, config: &Config) {
        self.0.tuning.store(Arc::new(config.clone()));
        self.0.transactions.lock().deferred.retune(config);
        self.0.wal.rouse_writer();
        [&self.0.checkpoints.changed, &self.0.stopped].into_iter().for_each(Signal::notify);
    }

    pub fn session(&self, id: ConnectionId) -> Session {
        Session::new(self.clone(), id)
    }

    /// A table that exists from the start, for the catalog.
    pub fn root_table(&self) -> Table {
        self.table(files::ROOT_TABLE).expect("it is never dropped")
    }

    pub fn root_index(&self) -> Index {
        self.index(files::ROOT_INDEX).expect("it is never dropped")
    }

    /// It starts at zero, not yet called.
    pub fn root_counter(&self) -> Counter {
        self.counter(files::ROOT_COUNTER).expect("it is never dropped")
    }

    /// Fails if there is no such table, or no longer.
    pub fn table(&self, id: FileId) -> Result<Table> {
        let Some(File::Table(heaps)) = self.0.files.get(id) else { return Err(no_such_file(id)) };
        Ok(Table { core: self.0.clone(), heaps })
    }

    /// All of them, also those whose creation has not committed.
    pub fn tables(&self) -> Vec<Table> {
        let table = |(_, _, file)| {
            if let File::Table(heaps) = file { Some(Table { core: self.0.clone(), heaps }) } else { None }
        };
        self.0.files.all().into_iter().filter_map(table).collect()
    }

    pub fn index(&self, id: FileId) -> Result<Index> {
        let Some(File::Index(tree)) = self.0.files.get(id) else { return Err(no_such_file(id)) };
        Ok(Index { core: self.0.clone(), tree })
    }

    pub fn counter(&self, id: FileId) -> Result<Counter> {
        let Some(File::Counter(cell)) = self.0.files.get(id) else { return Err(no_such_file(id)) };
        Ok(Counter(cell))
    }

    /// Brings a page of a table or an index into the buffer pool. False if there is no such page.
    pub fn prewarm(&self, file: FileId, page: u32) -> Result<bool> {
        let store = self.0.files.store(file).filter(|store| page < store.pages());
        store.map_or(Ok(false), |store| self.0.pool.read(&store, page).map(|_| true))
    }

    pub fn checkpoint(&self) -> Result<()> {
        self.0.checkpoints.requested.fetch_add(1, Ordering::Relaxed);
        self.0.checkpoint(Urgency::Now)
    }

    pub fn txn_status(&self, txn: crate::TxnId) -> crate::TxnStatus {
        self.0.transactions.known_status(txn)
    }

    pub fn insert_lsn(&self) -> Lsn {
        self.0.wal.end()
    }

    pub fn flush_lsn(&self) -> Lsn {
        self.0.wal.durable()
    }

    /// Flushes the log that far. A position past the end of the log means the end.
    pub fn wait_durable(&self, lsn: Lsn) -> Result<()> {
        self.0.await_flush(lsn)
    }

    /// Oldest first.
    pub fn prepared(&self) -> Vec<PreparedInfo> {
        let mut all: Vec<_> = self.0.in_doubt().iter().map(|record| self.0.describe(record)).collect();
        all.sort_by_key(|prepared| prepared.prepared_unix_micros);
        all
    }

    pub fn find_prepared(&self, gid: &str) -> Option<PreparedInfo> {
        let mut state = self.0.transactions.lock();
        let record = state.prepared.get(gid).filter(|prepared| prepared.is_in_doubt(self.flush_lsn()))?.record.clone();
        drop(state);
        Some(self.0.describe(&record))
    }

    /// Only what is durable is reported.
    pub fn prepared_outcome(&self, gid: &str) -> Option<Outcome> {
        self.0.transactions.lock().prepared.outcome(gid, self.flush_lsn())
    }

    /// One atomic load. It grows when a transaction with invalidations commits: once that is visible, and before its
    /// locks are released.
    #[inline]
    pub fn invalidation_generation(&self) -> u64 {
        self.0.transactions.invalidations.generation()
    }

    /// The current generation, and the keys since `generation`. `None` means too many: forget everything.
    pub fn invalidations_since(&self, generation: u64) -> (u64, Option<Vec<u64>>) {
        self.0.transactions.invalidations.since(generation)
    }

    pub fn locks(&self) -> Vec<LockInfo> {
        let running = self.0.transactions.running().into_iter();
        self.0.locks.list(running.map(|(txn, locker)| (LockTag::Transaction(txn), locker)))
    }

    /// Who waits for whom right now.
    pub fn waits(&self) -> Vec<Wait> {
        self.0.locks.waits(&self.0.transactions)
    }

    pub fn stats(&self) -> Stats {
        let core = &self.0;
        Stats {
            delta_updates: core.delta_updates.count.get(),
            delta_update_bytes: core.delta_updates.bytes.get(),
            whole_row_updates: core.whole_row_updates.count.get(),
            whole_row_update_bytes: core.whole_row_updates.bytes.get(),
            prepares: core.prepares.count.get(),
            prepare_bytes: core.prepares.bytes.get(),
            checkpoints: core.checkpoints.finished.load(Ordering::Relaxed),
            timed_checkpoints: core.checkpoints.timed.load(Ordering::Relaxed),
            requested_checkpoints: core.checkpoints.requested.load(Ordering::Relaxed),
            checkpoint_pages: core.checkpoints.pages.load(Ordering::Relaxed),
            pages_written: core.pool.pages_written.load(Ordering::Relaxed),
            ..core.transactions.stats()
        }
    }
}

fn no_such_file(id: FileId) -> Error {
    io_error("open", &format!("data/{}", id.0))(ErrorKind::NotFound.into())
}
