//! The deferred cache: commits that have been acknowledged and are not yet durable.
//!
//! It bounds what a crash can take, in number and in time: a commit waits while the cache is full, or while its
//! oldest entry is two `wal_writer_delay`s old.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use surety_wal::{Durable, Pace};

use crate::{Config, Lsn, Stats, TxnId};

struct Entry {
    txn: TxnId,
    lsn: Lsn,
    at: Instant,
}

pub(crate) struct DeferredCache {
    /// In log order.
    entries: VecDeque<Entry>,
    capacity: usize,
    loss_window: Duration,
    commits: u64,
    waits: u64,
}

impl DeferredCache {
    pub(super) fn new(config: &Config) -> DeferredCache {
        let (capacity, loss_window) = (config.deferred_cache_entries.max(1), 2 * config.wal_writer_delay);
        DeferredCache { entries: VecDeque::new(), capacity, loss_window, commits: 0, waits: 0 }
    }

    pub(crate) fn retune(&mut self, config: &Config) {
        self.loss_window = 2 * config.wal_writer_delay;
    }

    /// How far the log must be flushed before another commit may enter, if it may not now.
    pub(crate) fn obstacle(&mut self, now: Instant) -> Option<Lsn> {
        let oldest = self.entries.front()?;
        let is_blocked = self.entries.len() >= self.capacity || now >= oldest.at + self.loss_window;
        self.waits += u64::from(is_blocked);
        is_blocked.then_some(oldest.lsn)
    }

    /// True when the cache is so full that the WAL writer should be woken.
    pub(crate) fn push(&mut self, txn: TxnId, lsn: Lsn, at: Instant) -> bool {
        self.entries.push_back(Entry { txn, lsn, at });
        self.commits += 1;
        self.entries.len() * 4 >= self.capacity * 3
    }

    /// Drops what is durable, and gives the lowest id left.
    pub(super) fn flushed(&mut self, log: Durable) -> Option<TxnId> {
        self.entries.drain(..self.entries.partition_point(|entry| entry.lsn <= log.lsn()));
        self.entries.iter().map(|entry| entry.txn).min()
    }

    /// After a flush, the entries are the commits that arrived during it.
    pub(super) fn pace(&self) -> Pace {
        if self.entries.len() * 8 > self.capacity { Pace::GoRound } else { Pace::Sleep }
    }

    pub(super) fn report(&self, stats: &mut Stats) {
        (stats.deferred_commits, stats.deferred_waits) = (self.commits, self.waits);
        (stats.deferred_cache_entries, stats.deferred_cache_capacity) =
            (self.entries.len() as u64, self.capacity as u64);
    }
}
