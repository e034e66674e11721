//! One connection's transactions, one after another.

mod commit;
mod savepoint;
mod two_phase;

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use surety_os::{clock, task};

pub use commit::{Durability, Witness};
use savepoint::Level;
pub use savepoint::Savepoint;
pub use two_phase::Finished;

use crate::files::{Extent, FileKind};
use crate::heap::Inserted;
use crate::lock::{HeldLocks, Locker, Waiter};
use crate::record::{self, Lists};
use crate::{
    ConnectionId, Counter, CounterState, Engine, Error, FileId, Holder, IfLocked, Index, Interrupt, LockMode,
    LockScope, LockTag, Lsn, Result, Snapshot, Table, TxnId, WaitLimits,
};

/// A session in the background rests after this much work.
const SHIFT: Duration = Duration::from_millis(2);

/// The transaction in progress.
#[derive(Default)]
pub(crate) struct Transaction {
    /// `TxnId::NONE` until it first writes or locks a row.
    id: TxnId,
    /// Without its locks, and without what has been rolled back.
    lists: Lists,
    savepoints: Vec<Level>,
    command: u32,
    has_command_written: bool,
    has_logged: bool,
    pub(crate) has_row_locks: bool,
    pub(crate) inserted: Inserted,
    /// The newest record that reserves a value which it has drawn from a counter.
    pub(crate) counters_lsn: Lsn,
}

impl Transaction {
    /// False for subtransactions that have been rolled back.
    #[inline]
    pub(crate) fn owns(&self, txn: TxnId) -> bool {
        txn == self.id || (txn > self.id && self.lists.subtransactions.binary_search(&txn).is_ok())
    }

    pub(crate) fn id(&self) -> TxnId {
        self.id
    }
}

/// Who makes or deletes a row version.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Author {
    pub(crate) txn: TxnId,
    pub(crate) command: u32,
}

/// One connection's transactions. There is no `begin`, and dropping a session rolls back.
pub struct Session {
    pub limits: WaitLimits,
    /// While there is one, a commit stays hidden and keeps its locks until that has answered.
    pub witness: Option<Witness>,
    pub(crate) engine: Engine,
    pub(crate) txn: Transaction,
    /// Space for the record being made.
    pub(crate) record: Vec<u8>,
    /// Space for what goes into it.
    pub(crate) scratch: Vec<u8>,
    locker: Arc<Locker>,
    held: HeldLocks,
    interrupt: Interrupt,
    last_commit_lsn: Option<Lsn>,
    /// In the background: how long it rests, and when it last did.
    rest: Option<(Duration, Cell<Instant>)>,
}

impl Session {
    pub(crate) fn new(engine: Engine, id: ConnectionId) -> Session {
        Session {
            limits: WaitLimits::default(),
            witness: None,
            locker: engine.0.locks.enrol(Holder::Connection(id)),
            engine,
            txn: Transaction::default(),
            record: Vec::new(),
            scratch: Vec::new(),
            held: HeldLocks::default(),
            interrupt: Interrupt::default(),
            last_commit_lsn: None,
            rest: None,
        }
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    pub fn interrupt(&self) -> &Interrupt {
        &self.interrupt
    }

    /// The latest committed data, and all that this transaction has written so far. It starts a new command, so later
    /// writes are invisible to it.
    #[inline]
    pub fn snapshot(&mut self) -> Snapshot {
        let hold = self.engine.0.hold_settled_view();
        task::race_point("snapshot-taken");
        Snapshot { hold, command: self.next_command(), taker: self.txn.id }
    }

    /// The same view of others as `of`, and all that this transaction has written so far.
    pub fn renew(&mut self, of: &Snapshot) -> Snapshot {
        Snapshot { hold: of.hold.clone(), command: self.next_command(), taker: self.txn.id }
    }

    /// The number of the command that the next write belongs to, and no earlier one does.
    pub fn next_command(&mut self) -> u32 {
        self.txn.command += u32::from(std::mem::take(&mut self.txn.has_command_written));
        self.txn.command
    }

    pub fn txn_id(&self) -> Option<TxnId> {
        Some(self.txn.id).filter(|id| *id != TxnId::NONE)
    }

    /// The commit is then logged, so that the id is never given out again.
    pub fn assign_txn_id(&mut self) -> Result<TxnId> {
        self.engine.0.wal.reserve(0)?;
        self.txn.has_logged = true;
        Ok(self.top_id())
    }

    #[inline]
    fn top_id(&mut self) -> TxnId {
        if self.txn.id == TxnId::NONE {
            self.txn.id = self.engine.0.transactions.begin(self.locker.id);
        }
        self.txn.id
    }

    /// The id of the innermost subtransaction, or of the transaction if it has no savepoint.
    #[inline]
    pub(crate) fn current_id(&mut self) -> TxnId {
        let top = self.top_id();
        let Some(level) = self.txn.savepoints.last_mut() else { return top };
        if level.id == TxnId::NONE {
            level.id = self.engine.0.transactions.begin(self.locker.id);
            self.txn.lists.subtransactions.push(level.id);
        }
        level.id
    }

    /// Comes before any latch is taken for a change that logs about `bytes`.
    #[inline]
    pub(crate) fn begin_write(&mut self, bytes: usize) -> Result<Author> {
        self.engine.0.wal.reserve(bytes)?;
        if self.txn.command == u32::MAX {
            return Err(Error::LimitExceeded("cannot have more than 2^32-2 commands in a transaction".into()));
        }
        (self.txn.has_command_written, self.txn.has_logged) = (true, true);
        Ok(Author { txn: self.current_id(), command: self.txn.command })
    }

    pub(crate) fn waiter(&self) -> Waiter<'_> {
        let Session { locker, limits, interrupt, engine: Engine(core), .. } = self;
        Waiter { locker, limits, interrupt, transactions: &core.transactions, wal: &core.wal }
    }

    /// For long work: lets other tasks run, and fails if the session should give up.
    pub(crate) fn pause(&self) -> Result<()> {
        task::yield_now();
        if let Some((rest, rested_at)) =
            self.rest.as_ref().filter(|(_, rested_at)| clock::now() >= rested_at.get() + SHIFT)
        {
            if self.engine.0.locks.is_in_the_way(self.locker.id, &self.engine.0.transactions) {
                return Err(Error::Interrupted);
            }
            task::sleep(*rest);
            rested_at.set(clock::now());
        }
        self.waiter().check()
    }

    /// From now on its long work rests for `rest` every two milliseconds, and ends with [`Error::Interrupted`] when
    /// somebody waits for one of its locks.
    pub fn move_to_background(&mut self, rest: Duration) {
        self.rest = Some((rest, Cell::new(clock::now())));
    }

    pub(crate) fn is_in_background(&self) -> bool {
        self.rest.is_some()
    }

    /// Weak modes on an object touch nothing shared, and taking a lock again is nearly free.
    pub fn lock(&mut self, tag: LockTag, mode: LockMode, scope: LockScope, if_locked: IfLocked) -> Result<()> {
        let Session { locker, limits, interrupt, engine: Engine(core), held, .. } = self;
        let waiter = Waiter { locker, limits, interrupt, transactions: &core.transactions, wal: &core.wal };
        held.add((tag, mode), scope, || core.locks.acquire(&waiter, tag, mode, if_locked))
    }

    /// Waits until each of those who now hold a lock that conflicts with `mode` has given it up, prepared transactions
    /// included. It takes no lock, so newcomers neither wait for it nor make it wait longer.
    pub fn outlast_holders(&mut self, tag: LockTag, mode: LockMode) -> Result<()> {
        self.engine.0.locks.outlast_holders(&self.waiter(), tag, mode)
    }

    /// Has a standby replay this transaction's commit as if it held `AccessExclusive` on the object.
    pub fn shut_out_standby_readers(&mut self, object: u64) {
        self.txn.lists.locks.push((LockTag::Object(object), LockMode::AccessExclusive));
    }

    /// Gives up one [`LockScope::Session`] hold. False if there was none.
    pub fn unlock(&mut self, tag: LockTag, mode: LockMode) -> bool {
        let is_free = self.held.end_session_hold((tag, mode));
        if is_free == Some(true) {
            self.engine.0.locks.release(&self.locker, &[(tag, mode)]);
        }
        is_free.is_some()
    }

    /// Gives up every [`LockScope::Session`] hold that `which` selects.
    pub fn unlock_all(&mut self, which: impl Fn(LockTag) -> bool) {
        self.engine.0.locks.release(&self.locker, &self.held.end_session_holds(which));
    }

    /// Has `key` announced to all when this transaction commits, also as a prepared one.
    pub fn invalidate(&mut self, key: u64) {
        self.txn.lists.invalidations.push(key);
    }

    /// New files vanish if their transaction or subtransaction aborts. Creating one costs a log record and no I/O.
    pub fn create_table(&mut self) -> Result<Table> {
        let id = self.create_file(FileKind::Table)?;
        self.engine.table(id)
    }

    pub fn create_index(&mut self) -> Result<Index> {
        let id = self.create_file(FileKind::Index)?;
        self.engine.index(id)
    }

    pub fn create_counter(&mut self, state: CounterState) -> Result<Counter> {
        let id = self.create_file(FileKind::Counter)?;
        let counter = self.engine.counter(id)?;
        counter.set(self, state)?;
        Ok(counter)
    }

    fn create_file(&mut self, kind: FileKind) -> Result<FileId> {
        let creator = self.begin_write(0)?.txn;
        let core = &self.engine.0;
        let _state = core.transactions.lock();
        let id = core.files.next_id();
        record::create_file(&mut self.record, id, kind, creator);
        core.wal.append(&self.record);
        core.files.add(id, creator, Extent::empty(kind), creator);
        self.txn.lists.drop_on_abort.push(id);
        Ok(id)
    }

    /// Removes a table, index or counter when the transaction commits.
    pub fn drop_file(&mut self, id: FileId) -> Result<()> {
        self.begin_write(0)?;
        self.txn.lists.drop_on_commit.push(id);
        Ok(())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.rollback();
        self.engine.0.locks.dismiss(&self.locker, &self.held.end_session_holds(|_| true));
    }
}
