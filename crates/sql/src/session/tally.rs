//! What connections have done, by database, and the figures that monitoring takes.
//!
//! A connection counts in memory that only it writes. Its counts move to its database's total when it ends.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{Backend, BackendState, Server, now};
use crate::replication::Confirmation;

/// A number that one task raises and any may read.
#[derive(Default)]
pub(crate) struct Count(AtomicU64);

impl Count {
    #[inline]
    pub fn raise(&self) {
        self.0.store(self.0.load(Relaxed) + 1, Relaxed);
    }
}

#[derive(Default)]
pub(crate) struct Counts {
    pub commits: Count,
    pub rollbacks: Count,
    pub deadlocks: Count,
}

/// Since the server's start.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub sessions: u64,
    pub commits: u64,
    pub rollbacks: u64,
    pub deadlocks: u64,
}

impl Tally {
    pub(super) fn add(&mut self, backend: &Backend) {
        self.sessions += 1;
        self.commits += backend.counts.commits.0.load(Relaxed);
        self.rollbacks += backend.counts.rollbacks.0.load(Relaxed);
        self.deadlocks += backend.counts.deadlocks.0.load(Relaxed);
    }
}

/// The state of the server at one moment.
pub struct Readings {
    /// Over all databases.
    pub tally: Tally,
    pub active: u64,
    pub idle: u64,
    pub idle_in_transaction: u64,
    pub oldest_transaction_micros: i64,
    /// For each standby that takes log: its `application_name`, and how far its replay is behind in bytes and in time.
    pub standbys: Vec<(String, u64, i64)>,
}

impl Server {
    pub fn readings(&self) -> Readings {
        let tally = self.tallies().values().fold(Tally::default(), |all, one| Tally {
            sessions: all.sessions + one.sessions,
            commits: all.commits + one.commits,
            rollbacks: all.rollbacks + one.rollbacks,
            deadlocks: all.deadlocks + one.deadlocks,
        });
        let end = self.engine.flush_lsn().0;
        let standbys = self.replication.senders.list().into_iter().filter_map(|(backend, progress, _)| {
            let (applied, lag) = (Confirmation::Apply as usize, progress.lag_micros);
            let name = backend.activity.lock().application.to_string();
            let position = Some(progress.confirmed[applied].0).filter(|&position| position > 0)?;
            Some((name, end.saturating_sub(position), lag[applied].unwrap_or(0)))
        });
        let (active, idle, idle_in_transaction, oldest_transaction_micros) = Default::default();
        let mut readings = Readings {
            tally,
            active,
            idle,
            idle_in_transaction,
            oldest_transaction_micros,
            standbys: standbys.collect(),
        };
        for backend in self.backends().iter().filter(|backend| !backend.is_replication) {
            let activity = backend.activity.lock();
            *match activity.state {
                BackendState::Idle => &mut readings.idle,
                BackendState::IdleInTransaction | BackendState::IdleInFailedTransaction => {
                    &mut readings.idle_in_transaction
                }
                _ => &mut readings.active,
            } += 1;
            let age = activity.transaction_at.map_or(0, |start| now() - start);
            readings.oldest_transaction_micros = readings.oldest_transaction_micros.max(age);
        }
        readings
    }
}
