//! The engine's interface. Every call that returns a Result may park the task.
use crate::*;
use std::{ops::Bound, sync::Arc, time::{Duration, Instant}};
use surety_os::Disk;

pub const PAGE_BYTES: usize = 8192;
pub const GID_MAX_BYTES: usize = 1024;
/// Longer index keys give `Error::LimitExceeded`.
pub const KEY_MAX_BYTES: usize = 2700;

/// An open data folder. Cheap to clone.
#[derive(Clone)] pub struct Engine(Arc<()>);
impl Engine {
    /// Locks the folder, formats it if it is empty (postgresql.conf may be there), recovers, starts the background tasks.
    pub fn open(disk: Arc<dyn Disk>, config: Config) -> Result<Engine> { todo!() }
    /// Takes a last checkpoint, stops the background tasks, unlocks the folder. Must be called; end the sessions first.
    pub fn close(&self) -> Result<()> { todo!() }
    /// Why the engine stopped (failed flush, broken invariant, `stop`), if it has.
    pub fn failure(&self) -> Option<String> { todo!() }
    /// Parks until the engine has failed (Some) or been closed (None).
    pub fn wait_until_stopped(&self) -> Option<String> { todo!() }
    /// Stops without writing anything more, as a crash would. (A panic under a page latch does this by itself.)
    pub fn stop(&self, reason: &str) { todo!() }
    pub fn session(&self, id: ConnectionId) -> Session { todo!() }
    /// A table and an index that exist from the start, for the catalog.
    pub fn root_table(&self) -> Table { todo!() }
    pub fn root_index(&self) -> Index { todo!() }
    /// A counter that exists from the start (first state: value 0, not called).
    pub fn root_counter(&self) -> Counter { todo!() }
    /// Handles are cheap to clone: keep them in the catalog cache. Err if there is no such file (any more).
    pub fn table(&self, id: FileId) -> Result<Table> { todo!() }
    pub fn index(&self, id: FileId) -> Result<Index> { todo!() }
    pub fn counter(&self, id: FileId) -> Result<Counter> { todo!() }
    pub fn checkpoint(&self) -> Result<()> { todo!() }
    pub fn insert_lsn(&self) -> Lsn { todo!() }
    pub fn flush_lsn(&self) -> Lsn { todo!() }
    /// Flushes the log that far. A position past the end of the log means the end.
    pub fn wait_durable(&self, lsn: Lsn) -> Result<()> { todo!() }
    /// Oldest first.
    pub fn prepared(&self) -> Vec<PreparedInfo> { todo!() }
    pub fn find_prepared(&self, gid: &str) -> Option<PreparedInfo> { todo!() }
    pub fn prepared_outcome(&self, gid: &str) -> Option<Outcome> { todo!() }
    /// One atomic load. Grows when a transaction with invalidations commits: after it is visible, before its locks go.
    pub fn invalidation_generation(&self) -> u64 { todo!() }
    /// The current generation, and the keys since `generation` (None: too many, forget everything).
    pub fn invalidations_since(&self, generation: u64) -> (u64, Option<Vec<u64>>) { todo!() }
    pub fn locks(&self) -> Vec<LockInfo> { todo!() }
    /// Who waits for whom right now.
    pub fn waits(&self) -> Vec<Wait> { todo!() }
    pub fn stats(&self) -> Stats { todo!() }
}
#[derive(Clone, Debug, Default)]
pub struct Stats { pub flushes: u64, pub flush_groups: u64, pub grouped_commits: u64, pub largest_group: u64, pub deferred_commits: u64,
    pub deferred_cache_entries: u64, pub deferred_cache_capacity: u64, pub deferred_waits: u64, pub snapshot_hits: u64, pub snapshot_rebuilds: u64,
    pub delta_updates: u64, pub delta_update_bytes: u64, pub whole_row_updates: u64, pub whole_row_update_bytes: u64,
    pub prepares: u64, pub prepare_bytes: u64, pub checkpoints: u64, pub pages_written: u64 }
#[derive(Clone, Copy, Debug, PartialEq, Eq)] pub enum Outcome { Prepared, Committed, RolledBack }
#[derive(Clone, Debug)]
pub struct PreparedInfo { pub gid: String, pub txn: TxnId, pub prepared_unix_micros: i64, pub owner: u32, pub database: u32,
    pub locks: Vec<(LockTag, LockMode)>, /** Rows locked without being changed. */ pub locked_rows: u64 }
#[derive(Clone, Copy, Debug, PartialEq, Eq)] pub enum Durability { Guaranteed, Deferred }
/// Ends a session's lock waits from another task: they return `Error::Interrupted` until it is cleared.
#[derive(Clone)] pub struct Interrupt(Arc<()>);
impl Interrupt { pub fn raise(&self) { todo!() } pub fn is_raised(&self) -> bool { todo!() } pub fn clear(&self) { todo!() } }
#[derive(Clone, Copy, Debug)]
pub struct WaitLimits { pub deadlock_timeout: Duration, pub lock_timeout: Option<Duration>, /** Then `Error::Interrupted`. */ pub deadline: Option<Instant> }
/// A view of the data: the transactions ended when it was taken, plus this session's earlier commands.
/// Holding one holds back pruning. Clone = one atomic add.
#[derive(Clone)] pub struct Snapshot(Arc<()>);
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)] pub struct Savepoint(usize);

/// One connection's transactions, one after another. There is no `begin`. Send. Dropping it rolls back.
pub struct Session { pub limits: WaitLimits }
impl Session {
    pub fn engine(&self) -> &Engine { todo!() }
    pub fn interrupt(&self) -> &Interrupt { todo!() }
    /// Latest committed data plus all that this transaction has written so far. It starts a new command: later writes
    /// are invisible to it. Fine mid-statement, at any isolation level.
    pub fn snapshot(&mut self) -> Snapshot { todo!() }
    /// The same view of others as `of` (REPEATABLE READ), plus all own writes so far.
    pub fn renew(&mut self, of: &Snapshot) -> Snapshot { todo!() }
    pub fn txn_id(&self) -> Option<TxnId> { todo!() }
    pub fn assign_txn_id(&mut self) -> Result<TxnId> { todo!() }
    /// The transaction is over afterwards, also on error.
    pub fn commit(&mut self, durability: Durability) -> Result<()> { todo!() }
    pub fn rollback(&mut self) { todo!() }
    /// The transaction is over afterwards; on error it has been rolled back.
    pub fn prepare(&mut self, gid: &str, owner: u32, database: u32) -> Result<()> { todo!() }
    pub fn commit_prepared(&mut self, gid: &str) -> Result<()> { todo!() }
    pub fn rollback_prepared(&mut self, gid: &str) -> Result<()> { todo!() }
    pub fn last_commit_lsn(&self) -> Option<Lsn> { todo!() }
    pub fn savepoint(&mut self) -> Savepoint { todo!() }
    /// Ends this savepoint and later ones, keeping their work.
    pub fn release(&mut self, savepoint: Savepoint) { todo!() }
    /// Undoes all since the savepoint (rows, files, locks, invalidations). The savepoint stays usable.
    pub fn rollback_to(&mut self, savepoint: Savepoint) { todo!() }
    /// Weak modes on `Object` take no shared lock; taking a lock again is nearly free.
    pub fn lock(&mut self, tag: LockTag, mode: LockMode, scope: LockScope, if_locked: IfLocked) -> Result<()> { todo!() }
    /// Gives up one `LockScope::Session` hold; false if there was none.
    pub fn unlock(&mut self, tag: LockTag, mode: LockMode) -> bool { todo!() }
    /// Gives up every `LockScope::Session` hold that `which` selects.
    pub fn unlock_all(&mut self, which: impl Fn(LockTag) -> bool) { todo!() }
    /// Announced to all when this transaction commits (also as a prepared one).
    pub fn invalidate(&mut self, key: u64) { todo!() }
    /// New files vanish if the (sub)transaction aborts or crashes. Creation is one log record, no I/O.
    pub fn create_table(&mut self) -> Result<Table> { todo!() }
    pub fn create_index(&mut self) -> Result<Index> { todo!() }
    pub fn create_counter(&mut self, state: CounterState) -> Result<Counter> { todo!() }
    /// Removes a table, index or counter when the transaction commits. (TRUNCATE = create a new one + drop the old.)
    pub fn drop_file(&mut self, id: FileId) -> Result<()> { todo!() }
}

/// How full inserts make a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fill { /** fillfactor, 10..=100; always leaves room for one more version. */ Percent(u8), Tight }
/// What an update changes, by stored bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Changes { Unindexed, Indexed, /** A column of a unique index that foreign keys can use. */ Key }
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Updated { pub id: RowId, /** Insert the new version into ALL the table's indexes. */ pub needs_index_entries: bool }
/// The result of updating, deleting or locking a version, after any wait for other transactions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attempt<T> {
    Done(T),
    /// A committed transaction replaced it. READ COMMITTED: `lock_latest`, re-check, try again on that version.
    Updated,
    /// A committed transaction deleted it.
    Deleted,
    /// This transaction has already updated or deleted it.
    ChangedBySelf,
}
#[derive(Clone, Copy, Debug, Default)]
pub struct VacuumReport { pub live_rows: u64, pub removed_rows: u64, pub pages: u32 }

/// A heap. Row ids and out-of-line pointers are good only while the snapshot that found them is held.
#[derive(Clone)] pub struct Table(Arc<()>);
impl std::fmt::Debug for Table { fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result { todo!() } }
impl Table {
    pub fn id(&self) -> FileId { todo!() }
    /// One atomic load.
    pub fn pages(&self) -> u32 { todo!() }
    pub fn overflow_pages(&self) -> u32 { todo!() }
    /// Moves large fields out of line by itself. `row` must hold no `Field::External`.
    pub fn insert(&self, session: &mut Session, row: Row<'_>, fill: Fill) -> Result<RowId> { todo!() }
    /// `row` may keep `Field::External`s of the version at `id`, in the same positions, and no others.
    pub fn update(&self, session: &mut Session, id: RowId, row: Row<'_>, changes: Changes, fill: Fill) -> Result<Attempt<Updated>> { todo!() }
    /// Also takes back a speculative insert of this transaction.
    pub fn delete(&self, session: &mut Session, id: RowId) -> Result<Attempt<()>> { todo!() }
    /// Locks this very version. (KeyShare succeeds across updates that changed no key.)
    pub fn lock(&self, session: &mut Session, id: RowId, strength: RowLock, if_locked: IfLocked) -> Result<Attempt<()>> { todo!() }
    /// Follows committed updates from `id`, locks the newest version, copies it to `out` and gives its id. Never `Updated`.
    pub fn lock_latest(&self, session: &mut Session, id: RowId, strength: RowLock, if_locked: IfLocked, out: &mut RowBuf) -> Result<Attempt<RowId>> { todo!() }
    /// Given an id from an index: copies the version that `snapshot` sees to `out`, and gives that version's id.
    pub fn fetch(&self, session: &Session, snapshot: &Snapshot, indexed: RowId, out: &mut RowBuf) -> Result<Option<RowId>> { todo!() }
    /// Copies exactly the version at `id`, if there is one and `snapshot` (when given) sees it. Any `id` is safe.
    pub fn fetch_version(&self, session: &Session, snapshot: Option<&Snapshot>, id: RowId, out: &mut RowBuf) -> Result<bool> { todo!() }
    /// Whether this transaction made the version at `id` after `snapshot` was taken (ON CONFLICT's "a second time").
    pub fn is_own_since(&self, session: &Session, snapshot: &Snapshot, id: RowId) -> Result<bool> { todo!() }
    /// The creator and the deleter (or 0) of the version at `id`.
    pub fn stamps(&self, id: RowId) -> Result<(TxnId, TxnId)> { todo!() }
    /// Appends an out-of-line value to `out`.
    pub fn read_external(&self, pointer: External, out: &mut Vec<u8>) -> Result<()> { todo!() }
    /// Removes dead versions and their entries in `indexes` (all of the table's). Needs ShareUpdateExclusive; hold no snapshot. Checks the interrupt.
    pub fn vacuum(&self, session: &mut Session, indexes: &[Index]) -> Result<VacuumReport> { todo!() }
    /// VACUUM FULL: copies all that any snapshot may need to a new, empty table. Needs AccessExclusive. Rebuild the indexes after.
    pub fn copy_into(&self, session: &mut Session, target: &Table, fill: Fill) -> Result<VacuumReport> { todo!() }
    /// Visits every row that a new `index` needs: (session, id to index, row, alive). Only alive rows count for uniqueness. Needs a Share lock.
    /// Pull style: `while let Some(entry) = scan.next(session)?`.
    pub fn scan_for_index(&self, index: &Index) -> IndexBuildScan { todo!() }
}
pub struct IndexBuildScan(());
pub struct IndexBuildRow<'a> { pub id: RowId, pub row: Row<'a>, pub alive: bool }
impl IndexBuildScan { pub fn next(&mut self, session: &mut Session) -> Result<Option<IndexBuildRow<'_>>> { todo!() } }

/// A scan of a table in page order. Owned, Send, reusable, holds no latch between calls.
#[derive(Default)] pub struct TableScan(());
impl TableScan {
    /// Starts over on these pages (`0..table.pages()` for all; ANALYZE samples single pages).
    pub fn start(&mut self, table: &Table, pages: std::ops::Range<u32>) { todo!() }
    pub fn next(&mut self, session: &Session, snapshot: &Snapshot) -> Result<Option<(RowId, Row<'_>)>> { todo!() }
}

/// A B-tree of (key, row id). No key may be a proper prefix of another. Entries carry no visibility: use `Table::fetch`.
#[derive(Clone)] pub struct Index(Arc<()>);
impl std::fmt::Debug for Index { fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result { todo!() } }
impl Index {
    pub fn id(&self) -> FileId { todo!() }
    pub fn pages(&self) -> u32 { todo!() }
    /// False if the snapshot is older than the index and could miss rows through it: use another path.
    pub fn is_usable_by(&self, snapshot: &Snapshot) -> bool { todo!() }
    pub fn insert(&self, session: &mut Session, key: &[u8], id: RowId) -> Result<()> { todo!() }
    /// Waits for undecided rows with this key. If a live one exists, inserts nothing and gives its (newest version's) id.
    pub fn insert_unique(&self, session: &mut Session, table: &Table, key: &[u8], id: RowId) -> Result<Option<RowId>> { todo!() }
    /// The same check without an insert, passing over the row indexed as `except` (ON CONFLICT's pre-check, deferred unique checks).
    pub fn find_live(&self, session: &mut Session, table: &Table, key: &[u8], except: Option<RowId>) -> Result<Option<RowId>> { todo!() }
    /// Fills a new, empty index from entries in (key, id) order. Sort `key ++ id.to_bytes()`.
    pub fn builder(&self) -> IndexBuilder { todo!() }
}
pub struct IndexBuilder(());
impl IndexBuilder {
    pub fn push(&mut self, key: &[u8], id: RowId) -> Result<()> { todo!() }
    pub fn finish(self) -> Result<()> { todo!() }
}
#[derive(Clone, Copy, Debug, PartialEq, Eq)] pub enum Direction { Forward, Backward }
/// A range scan. Owned, Send, reusable without allocation, holds no latch between calls.
#[derive(Default)] pub struct IndexScan(());
impl IndexScan {
    /// Bounds are PREFIXES: `Included(p)` takes in all keys that start with p, `Excluded(p)` leaves all of them out.
    pub fn start(&mut self, index: &Index, low: Bound<&[u8]>, high: Bound<&[u8]>, direction: Direction) { todo!() }
    pub fn next(&mut self) -> Result<Option<(&[u8], RowId)>> { todo!() }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)] pub struct CounterState { pub value: i64, pub is_called: bool }
/// The state of a sequence: outside transactions, and never handed out twice, even across a crash.
#[derive(Clone)] pub struct Counter(Arc<()>);
impl std::fmt::Debug for Counter { fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result { todo!() } }
impl Counter {
    pub fn id(&self) -> FileId { todo!() }
    pub fn state(&self) -> CounterState { todo!() }
    pub fn set(&self, session: &mut Session, state: CounterState) -> Result<()> { todo!() }
    /// Gives `value` itself if not yet called, else `step(value)`; None when `step` says the sequence is exhausted.
    /// `step` must be pure: it is also applied ahead, to log 32 values at a time.
    pub fn next(&self, session: &mut Session, step: impl Fn(i64) -> Option<i64>) -> Result<Option<i64>> { todo!() }
}
