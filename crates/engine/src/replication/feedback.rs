//! A standby's feedback, with which its primary spares the versions that queries there still see.
//!
//! The standby names a position in the log such that each of its snapshots sees every commit up to there. The primary
//! holds a snapshot of its own that it took before the log had passed that position, and which therefore sees no more.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::txn::Hold;
use crate::{Engine, Lsn};

const SAMPLES_MAX: usize = 256;

/// Samples that were taken as a number grew, each with that number.
struct Trail<T>(VecDeque<(u64, T)>);

impl<T> Trail<T> {
    /// Adds a sample. Gives the last one up to `reached`, if there is one, and forgets those before it.
    fn advance(&mut self, newest: (u64, T), reached: u64) -> Option<&T> {
        let is_full = self.0.len() == SAMPLES_MAX;
        self.0.pop_back_if(|(at, _)| is_full || *at == newest.0);
        self.0.push_back(newest);
        let passed = self.0.partition_point(|(at, _)| *at <= reached).checked_sub(1)?;
        self.0.drain(..passed);
        self.0.front().map(|(_, sample)| sample)
    }
}

/// The standby's side: how far replay had come in each generation of snapshots.
pub struct Feedback(Engine, Trail<Lsn>);

impl Feedback {
    pub(super) fn new(engine: Engine) -> Feedback {
        Feedback(engine, Trail(VecDeque::new()))
    }

    /// No snapshot that is held, or can still be taken, misses a commit up to here.
    pub fn seen_by_all(&mut self) -> Lsn {
        let (replayed, transactions) = (self.0.replay_lsn().unwrap_or_default(), &self.0.0.transactions);
        let newest = (transactions.generation(), replayed);
        self.1.advance(newest, transactions.horizon().generation).copied().unwrap_or_default()
    }
}

/// The primary's side: snapshots, each with where the log ended once it was taken.
pub struct Shelter(Engine, Trail<Arc<Hold>>);

impl Shelter {
    /// Takes what [`Feedback::seen_by_all`] has said. A standby prunes what its log says, so there it does nothing.
    pub fn follow(&mut self, seen_by_all: Lsn) {
        if !self.0.is_in_recovery() {
            let hold = self.0.0.transactions.hold_view();
            self.1.advance((self.0.insert_lsn().0, hold), seen_by_all.0);
        }
    }
}

impl Engine {
    /// It holds back pruning from its first use until it is dropped.
    pub fn shelter(&self) -> Shelter {
        Shelter(self.clone(), Trail(VecDeque::new()))
    }
}
