//! Parallel replay on a standby that serves reads.
//!
//! Workers change pages out of log order, which no reader may see. So a standby that is behind, and on which nobody
//! holds a snapshot, replays in short *sprints*, during which taking a snapshot waits. Readers come first: no sprint
//! starts while one holds a snapshot or waits for one.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst, fence};

use crate::engine::Core;
use crate::txn::Hold;

#[derive(Default)]
pub(crate) struct Sprints {
    /// Starts and ends so far, so it is odd during a sprint.
    edges: AtomicU64,
    waiting: AtomicUsize,
}

impl Core {
    /// A view that no sprint has overlapped. It may park.
    #[inline]
    pub(crate) fn hold_settled_view(&self) -> Arc<Hold> {
        self.try_settled_view().unwrap_or_else(|| self.await_settled_view())
    }

    /// The view is held before the second look, and a sprint starts before it looks for holders. So one sees the other.
    #[inline]
    fn try_settled_view(&self) -> Option<Arc<Hold>> {
        let edges = &self.recovery.sprints.edges;
        let before = Some(edges.load(SeqCst)).filter(|edges| edges.is_multiple_of(2))?;
        let hold = self.transactions.hold_view();
        if self.config.recovery.is_some() {
            fence(SeqCst);
        }
        (edges.load(SeqCst) == before).then_some(hold)
    }

    #[cold]
    fn await_settled_view(&self) -> Arc<Hold> {
        let revoked = || {
            let hold = self.transactions.hold_view();
            self.transactions.revoke_views_through(self.transactions.generation());
            hold
        };
        self.recovery.sprints.waiting.fetch_add(1, SeqCst);
        // A sprint that has failed never ends.
        let ready = || self.try_settled_view().or_else(|| self.wal.check().is_err().then(revoked));
        let hold = self.recovery.changed.wait(ready);
        self.recovery.sprints.waiting.fetch_sub(1, SeqCst);
        hold
    }

    /// False if there are readers.
    pub(super) fn start_sprint(&self) -> bool {
        let has_readers = || self.recovery.sprints.waiting.load(SeqCst) > 0 || self.transactions.has_holders();
        if has_readers() {
            return false;
        }
        self.recovery.sprints.edges.fetch_add(1, SeqCst);
        let is_clear = !has_readers();
        if !is_clear {
            self.end_sprint();
        }
        is_clear
    }

    /// Every worker must have passed all that it was sent.
    pub(super) fn end_sprint(&self) {
        self.recovery.sprints.edges.fetch_add(1, SeqCst);
        self.recovery.changed.notify();
    }

    #[cfg(test)]
    pub(crate) fn sprints(&self) -> u64 {
        self.recovery.sprints.edges.load(SeqCst) / 2
    }
}
