//! The shared snapshot cache, and the horizon.
//!
//! A snapshot is built once and shared by all connections until a writing transaction commits. Taking it is a check of
//! the generation and a reference count. That count is also how a snapshot is known to be held: the cache holds the
//! newest itself, so none can be taken that the horizon has already passed.
//!
//! Lock order: the state of transactions, then `held`.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering, fence};
use std::sync::{Arc, Weak};

use arc_swap::ArcSwap;
use parking_lot::Mutex;

use super::listing::Listing;
use super::{State, Transactions};
use crate::stats::Tally;
use crate::{Error, Result, Stats, TxnId};

/// Which transactions had ended at one moment.
#[derive(Debug, Default)]
pub(crate) struct View {
    pub(crate) generation: u64,
    /// Ids from here on had not begun.
    bound: TxnId,
    /// Ids below this had ended.
    oldest: TxnId,
    /// It lists its taker's own transaction like any other.
    running: Listing,
    /// A standby has stopped waiting for its holders.
    is_revoked: AtomicBool,
}

impl View {
    fn of(state: &mut State, generation: u64) -> View {
        let (oldest, running) = (state.oldest_running(), Listing::of(&state.running, &mut state.listed));
        View { generation, bound: state.next, oldest, running, is_revoked: AtomicBool::new(false) }
    }

    #[inline]
    pub(crate) fn has_ended(&self, txn: TxnId) -> bool {
        txn < self.bound && (txn < self.oldest || !self.running.contains(txn))
    }
}

/// While one is alive, nothing that its view sees is pruned. The horizon refers to the view alone.
pub(crate) struct Hold(Arc<View>);

/// A view of the data: the transactions that had ended when it was taken, and its session's earlier commands.
/// Holding one holds back pruning. A clone costs one atomic addition.
#[derive(Clone)]
pub struct Snapshot {
    pub(crate) hold: Arc<Hold>,
    /// The session's own writes are visible if their command is below this.
    pub(crate) command: u32,
    /// The taker's transaction, if it had an id by then.
    pub(crate) taker: TxnId,
}

impl Snapshot {
    /// On a standby, what has been read through the snapshot is right only if this succeeds afterwards.
    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.view().is_revoked.load(Ordering::SeqCst) { Err(Error::RecoveryConflict) } else { Ok(()) }
    }

    /// The transactions that were running, ascending, and the first id that had not begun.
    pub fn unended(&self) -> (impl Iterator<Item = TxnId>, TxnId) {
        (self.view().running.iter(), self.view().bound)
    }

    #[inline]
    pub(crate) fn view(&self) -> &View {
        &self.hold.0
    }
}

pub(super) struct SnapshotCache {
    generation: AtomicU64,
    newest: ArcSwap<Hold>,
    /// Oldest first. Entries that nobody holds any more are dropped as they are met.
    held: Mutex<VecDeque<(Weak<Hold>, Arc<View>)>>,
    is_enabled: bool,
    hits: Tally,
    rebuilds: AtomicU64,
}

impl SnapshotCache {
    pub(super) fn new(is_enabled: bool) -> SnapshotCache {
        SnapshotCache {
            generation: AtomicU64::new(1),
            newest: ArcSwap::from_pointee(Hold(Arc::default())),
            held: Mutex::default(),
            is_enabled,
            hits: Tally::default(),
            rebuilds: AtomicU64::new(0),
        }
    }

    /// Called with the state locked.
    pub(super) fn outdate(&self) {
        self.generation.fetch_add(1, Ordering::SeqCst);
    }

    #[inline]
    fn is_current(&self, hold: &Hold) -> bool {
        self.is_enabled && hold.0.generation == self.generation.load(Ordering::SeqCst)
    }

    pub(super) fn report(&self, stats: &mut Stats) {
        (stats.snapshot_hits, stats.snapshot_rebuilds) = (self.hits.get(), self.rebuilds.load(Ordering::Relaxed));
    }
}

impl Transactions {
    #[inline]
    pub(crate) fn hold_view(&self) -> Arc<Hold> {
        let newest = self.snapshots.newest.load_full();
        if self.snapshots.is_current(&newest) {
            self.snapshots.hits.add(1);
            return newest;
        }
        drop(newest);
        self.rebuild()
    }

    pub(crate) fn generation(&self) -> u64 {
        self.snapshots.generation.load(Ordering::SeqCst)
    }

    /// Starts a new generation, and gives the one that has ended.
    pub(crate) fn close_generation(&self) -> u64 {
        let _state = self.lock();
        self.snapshots.generation.fetch_add(1, Ordering::SeqCst)
    }

    /// Moves the horizon past `generation`, whoever holds it.
    pub(crate) fn revoke_views_through(&self, generation: u64) {
        self.close_generation();
        let _newer = self.hold_view();
        let mut held = self.snapshots.held.lock();
        while let Some((_, view)) = held.pop_front_if(|(_, view)| view.generation <= generation) {
            view.is_revoked.store(true, Ordering::SeqCst);
        }
    }

    fn rebuild(&self) -> Arc<Hold> {
        let (cache, mut state) = (&self.snapshots, self.lock());
        let newest = cache.newest.load_full();
        if cache.is_current(&newest) {
            return newest;
        }
        let view = Arc::new(View::of(&mut state, cache.generation.load(Ordering::SeqCst)));
        let hold = Arc::new(Hold(view.clone()));
        let mut held = cache.held.lock();
        if held.len() == held.capacity() {
            held.retain(|(hold, _)| hold.strong_count() > 0);
            let kept = held.len();
            held.reserve(kept.max(16));
        }
        held.push_back((Arc::downgrade(&hold), view));
        drop(held);
        cache.newest.store(hold.clone());
        cache.rebuilds.fetch_add(1, Ordering::Relaxed);
        hold
    }

    /// Whether anyone but the cache holds a view.
    pub(crate) fn has_holders(&self) -> bool {
        // A holder's count is read after whatever the caller has announced.
        fence(Ordering::SeqCst);
        let held = self.snapshots.held.lock();
        let mut counts = held.iter().rev().map(|(hold, _)| hold.strong_count());
        counts.next().is_some_and(|newest| newest > 1) || counts.any(|older| older > 0)
    }

    /// The oldest view that anyone holds or can still take. A version whose deleter it sees committed is dead.
    pub(crate) fn horizon(&self) -> Arc<View> {
        if !self.snapshots.is_current(&self.snapshots.newest.load()) {
            self.rebuild();
        }
        let mut held = self.snapshots.held.lock();
        while held.pop_front_if(|(hold, _)| hold.strong_count() == 0).is_some() {}
        held.front().expect("the cache holds the newest").1.clone()
    }

    #[cfg(test)]
    pub(crate) fn uncached_view(&self) -> View {
        View::of(&mut self.lock(), 0)
    }
}
