//! Counters of the commit path.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

/// What the engine has done since it opened.
#[derive(Clone, Debug, Default)]
pub struct Stats {
    /// Of the log.
    pub flushes: u64,
    /// Flushes that made guaranteed commits visible.
    pub flush_groups: u64,
    pub grouped_commits: u64,
    pub largest_group: u64,
    pub deferred_commits: u64,
    pub deferred_cache_entries: u64,
    pub deferred_cache_capacity: u64,
    /// Deferred commits that had to wait, because the cache was full or the disk had stalled.
    pub deferred_waits: u64,
    pub snapshot_hits: u64,
    pub snapshot_rebuilds: u64,
    pub delta_updates: u64,
    pub delta_update_bytes: u64,
    pub whole_row_updates: u64,
    pub whole_row_update_bytes: u64,
    pub prepares: u64,
    pub prepare_bytes: u64,
    pub checkpoints: u64,
    /// Those that fell due by time, even if there was nothing to do.
    pub timed_checkpoints: u64,
    pub requested_checkpoints: u64,
    /// The dirty pages that checkpoints have found.
    pub checkpoint_pages: u64,
    pub pages_written: u64,
}

const STRIPES: usize = 8;

#[derive(Default)]
#[repr(align(64))]
struct Stripe(AtomicU64);

/// A sum that threads add to without sharing a cache line.
#[derive(Default)]
pub(crate) struct Tally([Stripe; STRIPES]);

impl Tally {
    #[inline]
    pub(crate) fn add(&self, amount: u64) {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local! {
            static STRIPE: usize = THREADS.fetch_add(1, Ordering::Relaxed) % STRIPES;
        }
        self.0[STRIPE.with(|stripe| *stripe)].0.fetch_add(amount, Ordering::Relaxed);
    }

    pub(crate) fn get(&self) -> u64 {
        self.0.iter().map(|stripe| stripe.0.load(Ordering::Relaxed)).sum()
    }
}

/// Events and the bytes of log that they took.
#[derive(Default)]
pub(crate) struct Volume {
    pub(crate) count: Tally,
    pub(crate) bytes: Tally,
}

impl Volume {
    pub(crate) fn add(&self, bytes: usize) {
        self.count.add(1);
        self.bytes.add(bytes as u64);
    }
}
