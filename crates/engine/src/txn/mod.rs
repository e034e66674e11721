//! Which transactions are running, and how they end.
//!
//! 1. A record that ends or prepares a transaction, or creates a file, is appended and takes effect in memory under
//!    one mutex. A checkpoint takes its start and its state under the same mutex, so the two match exactly.
//! 2. Finished means published: a transaction's status changes, and its waiters wake, only together with the snapshot
//!    generation. A guaranteed commit is published by the WAL writer, in log order, one flush group at a time. One that
//!    a standby must have first is withheld until then, and a checkpoint meanwhile saves its ids as committed.
//! 3. Nothing on disk claims a deferred commit before its record is durable: see [`Transactions::may_hint`] and
//!    [`CommitLog`].

mod commit_log;
mod deferred;
mod invalidations;
mod listing;
mod prepared;
mod snapshot;

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::{Mutex, MutexGuard};
use smallvec::SmallVec;
use surety_os::sim;
use surety_wal::{Durable, Pace};

pub(crate) use commit_log::{CommitLog, IDS_PER_PAGE, Status};
use deferred::DeferredCache;
use invalidations::Invalidations;
pub use prepared::{Outcome, PreparedInfo};
pub(crate) use prepared::{Phase, PreparedTable};
pub use snapshot::Snapshot;
use snapshot::SnapshotCache;
pub(crate) use snapshot::{Hold, View};

use crate::lock::LockerId;
use crate::record::Lists;
use crate::storage::Store;
use crate::{Config, Lsn, Stats, TxnId};

/// The end of a transaction, or of some of its subtransactions.
pub(crate) struct Ending {
    /// Ascending.
    ids: SmallVec<[TxnId; 2]>,
    status: Status,
    invalidations: Vec<u64>,
    gid: Option<Arc<str>>,
}

impl Ending {
    pub(crate) fn of(txn: TxnId, lists: &Lists, status: Status) -> Ending {
        let invalidations = if status == Status::Committed { lists.invalidations.clone() } else { Vec::new() };
        Ending { ids: lists.ids(txn).collect(), status, invalidations, gid: None }
    }

    pub(crate) fn is_commit(&self) -> bool {
        self.status == Status::Committed
    }

    pub(crate) fn of_prepared(self, gid: Arc<str>) -> Ending {
        Ending { gid: Some(gid), ..self }
    }
}

pub(crate) struct State {
    pub(crate) next: TxnId,
    /// Ascending. Has subtransactions, prepared transactions, and commits that await their flush.
    running: Vec<(TxnId, LockerId)>,
    listed: listing::Blocks,
    /// Logged and not yet durable, in log order.
    awaiting_flush: VecDeque<(Lsn, Ending)>,
    /// Logged commits that await a standby, in log order.
    withheld: VecDeque<(Lsn, Ending)>,
    pub(crate) deferred: DeferredCache,
    pub(crate) prepared: PreparedTable,
    /// Only the counts of flushes and groups are kept here.
    stats: Stats,
}

/// What has become of a transaction id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TxnStatus {
    /// It lies before the start of the commit log.
    Forgotten,
    Committed,
    Aborted,
    /// Prepared ones too.
    Running,
    NotBegun,
}

impl State {
    pub(crate) fn oldest_running(&self) -> TxnId {
        self.running.first().map_or(self.next, |(txn, _)| *txn)
    }

    /// Makes `locker` the one that those who wait for `ids` are waiting for.
    pub(crate) fn set_running(&mut self, ids: impl Iterator<Item = TxnId>, locker: LockerId) {
        for id in ids {
            match self.running.binary_search_by_key(&id, |(txn, _)| *txn) {
                Ok(at) => self.running[at].1 = locker,
                Err(at) => {
                    if at < self.running.len() {
                        self.listed = listing::Blocks::default();
                    }
                    self.running.insert(at, (id, locker));
                }
            }
        }
    }

    /// Has the WAL writer publish `ending` once the log is durable up to `lsn`.
    pub(crate) fn publish_when_durable(&mut self, lsn: Lsn, ending: Ending) {
        self.awaiting_flush.push_back((lsn, ending));
    }

    /// Keeps a commit back until [`Transactions::publish_withheld`].
    pub(crate) fn withhold(&mut self, lsn: Lsn, ending: Ending) {
        self.withheld.push_back((lsn, ending));
    }

    pub(crate) fn withheld_ids(&self) -> Vec<TxnId> {
        self.withheld.iter().flat_map(|(_, ending)| &ending.ids).copied().collect()
    }
}

pub(crate) struct Transactions {
    state: Mutex<State>,
    pub(crate) commit_log: CommitLog,
    snapshots: SnapshotCache,
    pub(crate) invalidations: Invalidations,
    /// The lowest id in the deferred cache, or `u64::MAX`. Zero during replay, where no hint is set: it would
    /// make a page newer than its LSN says.
    lowest_deferred: AtomicU64,
}

impl Transactions {
    pub(crate) fn new(config: &Config, commit_log: CommitLog, next: TxnId) -> Transactions {
        let state = State {
            next,
            running: Vec::new(),
            listed: listing::Blocks::default(),
            awaiting_flush: VecDeque::new(),
            withheld: VecDeque::new(),
            deferred: DeferredCache::new(config),
            prepared: PreparedTable::new(config.remembered_outcomes),
            stats: Stats::default(),
        };
        Transactions {
            state: Mutex::new(state),
            commit_log,
            snapshots: SnapshotCache::new(config.snapshot_cache),
            invalidations: Invalidations::default(),
            lowest_deferred: AtomicU64::new(0),
        }
    }

    #[inline]
    pub(crate) fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub(crate) fn begin(&self, locker: LockerId) -> TxnId {
        let mut state = self.lock();
        let txn = state.next;
        self.commit_log.cover(txn);
        state.next.0 += 1;
        state.running.push((txn, locker));
        txn
    }

    #[inline]
    pub(crate) fn status(&self, txn: TxnId) -> Status {
        self.commit_log.status(txn)
    }

    /// Whether a page may say that `txn`, which has been seen committed, has committed. Such a hint is not logged, so
    /// it could reach the disk ahead of a deferred commit's record.
    #[inline]
    pub(crate) fn may_hint(&self, txn: TxnId) -> bool {
        txn.0 < self.lowest_deferred.load(Ordering::SeqCst) || !sim::keeps("hint-bit-rule")
    }

    pub(crate) fn allow_hints(&self) {
        self.lowest_deferred.store(u64::MAX, Ordering::SeqCst);
    }

    pub(crate) fn known_status(&self, txn: TxnId) -> TxnStatus {
        let state = self.lock();
        if txn >= state.next {
            return TxnStatus::NotBegun;
        }
        if state.running.binary_search_by_key(&txn, |(running, _)| *running).is_ok() {
            return TxnStatus::Running;
        }
        drop(state);
        // The cut only rises, so a status that was read before it was passed is the true one.
        let status = self.status(txn);
        match status {
            _ if txn == TxnId::NONE || txn < self.commit_log.cut() => TxnStatus::Forgotten,
            Status::Committed => TxnStatus::Committed,
            _ => TxnStatus::Aborted,
        }
    }

    pub(crate) fn oldest_running(&self) -> TxnId {
        self.lock().oldest_running()
    }

    pub(crate) fn cut_commit_log(&self, cut: TxnId) -> Vec<Arc<Store>> {
        let _state = self.lock();
        self.commit_log.cut_below(cut)
    }

    pub(crate) fn locker_of(&self, txn: TxnId) -> Option<LockerId> {
        let state = self.lock();
        state.running.binary_search_by_key(&txn, |(txn, _)| *txn).ok().map(|at| state.running[at].1)
    }

    pub(crate) fn running(&self) -> Vec<(TxnId, LockerId)> {
        self.lock().running.clone()
    }

    /// Ends what no snapshot could ever see: aborted work, or a transaction that wrote nothing. The cached snapshot
    /// goes on listing it as running, which hides the same rows.
    pub(crate) fn end_unseen(&self, state: &mut State, lsn: Lsn, ending: &Ending) {
        self.finish(state, lsn, ending);
    }

    /// For a standby's readers.
    pub(crate) fn publish_replayed(&self, lsn: Lsn, ending: &Ending) {
        let mut state = self.lock();
        self.snapshots.outdate();
        self.finish(&mut state, lsn, ending);
    }

    /// Publishes a commit whose record, at `lsn`, is not yet durable.
    pub(crate) fn publish_deferred(&self, state: &mut State, lsn: Lsn, ending: &Ending) {
        self.lowest_deferred.fetch_min(ending.ids[0].0, Ordering::SeqCst);
        self.snapshots.outdate();
        self.finish(state, lsn, ending);
    }

    /// Publishes the withheld commits, if any are left, whose records end in this range. They must be durable.
    pub(crate) fn publish_withheld(&self, records: RangeInclusive<Lsn>) {
        let mut state = self.lock();
        let first = state.withheld.partition_point(|(lsn, _)| lsn < records.start());
        let end = state.withheld.partition_point(|(lsn, _)| lsn <= records.end());
        if first < end {
            self.snapshots.outdate();
            for (lsn, ending) in state.withheld.drain(first..end).collect::<Vec<_>>() {
                self.finish(&mut state, lsn, &ending);
            }
        }
    }

    /// The generation must have moved first. Otherwise a writer could see the new status, build on it, and still be
    /// given the old snapshot, in which both versions of the row would show.
    fn finish(&self, state: &mut State, lsn: Lsn, ending: &Ending) {
        ending.ids.iter().for_each(|&id| self.commit_log.set(id, ending.status, lsn));
        let first = state.running.partition_point(|(txn, _)| *txn < ending.ids[0]);
        state.running.extract_if(first.., |(txn, _)| ending.ids.binary_search(txn).is_ok()).for_each(drop);
        self.invalidations.announce(&ending.invalidations);
        if let Some(gid) = &ending.gid {
            state.prepared.remove(gid);
        }
    }

    /// Publishes the group that a flush has made durable, at the price of one new snapshot.
    pub(crate) fn flushed(&self, log: Durable) -> Pace {
        let mut state = self.lock();
        let group = state.awaiting_flush.partition_point(|(lsn, _)| *lsn <= log.lsn()) as u64;
        if group > 0 {
            self.snapshots.outdate();
            state.stats.flush_groups += 1;
            state.stats.grouped_commits += group;
            state.stats.largest_group = state.stats.largest_group.max(group);
        }
        while let Some((lsn, ending)) = state.awaiting_flush.pop_front_if(|(lsn, _)| *lsn <= log.lsn()) {
            self.finish(&mut state, lsn, &ending);
        }
        state.stats.flushes += 1;
        self.lowest_deferred.store(state.deferred.flushed(log).map_or(u64::MAX, |txn| txn.0), Ordering::SeqCst);
        state.deferred.pace()
    }

    pub(crate) fn stats(&self) -> Stats {
        let state = self.lock();
        let mut stats = state.stats.clone();
        state.deferred.report(&mut stats);
        self.snapshots.report(&mut stats);
        stats
    }
}
