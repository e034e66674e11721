//! What the engine is opened with. [`Engine::retune`](crate::Engine::retune) changes some of it later.

use std::time::Duration;

use crate::Recovery;

#[derive(Clone, Debug)]
pub struct Config {
    /// The size of the buffer pool.
    pub buffer_bytes: u64,
    pub max_prepared_transactions: usize,
    /// How many outcomes of prepared transactions are remembered.
    pub remembered_outcomes: usize,
    /// The age at which the server log warns of a prepared transaction; zero for never.
    pub prepared_warning_age: Duration,
    /// A checkpoint starts when half this much log has been written since the last one started.
    pub max_wal_bytes: u64,
    pub checkpoint_timeout: Duration,
    pub wal_writer_delay: Duration,
    /// How many deferred commits may await their flush.
    pub deferred_cache_entries: usize,
    /// Off only to measure what the mechanism earns.
    pub delta_updates: bool,
    /// Off only to measure what the mechanism earns.
    pub snapshot_cache: bool,
    /// Added to each flush of the log, to measure what a slow disk would do.
    pub flush_delay: Duration,
    /// The size of a log segment in a new folder. Tests make it small.
    pub segment_bytes: u64,
    /// The size of the double-write file. Tests make it small.
    pub double_write_bytes: u64,
    /// For a restore or a standby.
    pub recovery: Option<Recovery>,
    /// Log is kept until it has been marked as archived.
    pub is_archiving: bool,
    /// How much log a replication slot may hold back before it is lost.
    pub max_slot_bytes: Option<u64>,
    /// How much log is always kept for standbys.
    pub keep_bytes: u64,
}

impl Default for Config {
    fn default() -> Config {
        Config {
            buffer_bytes: 128 << 20,
            max_prepared_transactions: 10_000,
            remembered_outcomes: 100_000,
            prepared_warning_age: Duration::from_secs(300),
            max_wal_bytes: 1 << 30,
            checkpoint_timeout: Duration::from_secs(300),
            wal_writer_delay: Duration::from_millis(200),
            deferred_cache_entries: 65_536,
            delta_updates: true,
            snapshot_cache: true,
            flush_delay: Duration::ZERO,
            segment_bytes: 16 << 20,
            double_write_bytes: 32 << 20,
            recovery: None,
            is_archiving: false,
            max_slot_bytes: None,
            keep_bytes: 0,
        }
    }
}
