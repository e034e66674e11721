//! Prepared transactions and remembered outcomes, in memory, at run time and in replay alike.
//!
//! The life of a prepared transaction:
//! 1. PREPARE appends its record and enters it here. It can be finished once that record is durable.
//! 2. A checkpoint that finds it undecided saves its record in the checkpoint's state, so that old log can go.
//! 3. COMMIT or ROLLBACK PREPARED appends the outcome, remembers it, and marks the entry [`Phase::Finishing`].
//! 4. The flush of that record publishes the outcome and removes the entry.
//!
//! None of these steps but the checkpoint touches any file but the log.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::HashMap;

use crate::lock::Locker;
use crate::record::PrepareRecord;
use crate::{LockMode, LockTag, Lsn, TxnId};

/// What has become of a prepared transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Prepared,
    Committed,
    RolledBack,
}

/// A transaction that is in doubt.
#[derive(Clone, Debug)]
pub struct PreparedInfo {
    pub gid: String,
    pub txn: TxnId,
    pub prepared_unix_micros: i64,
    pub owner: u32,
    pub database: u32,
    pub locks: Vec<(LockTag, LockMode)>,
    /// Row versions locked without being changed.
    pub locked_rows: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    /// Its record ends here.
    Undecided(Lsn),
    Finishing,
}

pub(crate) struct Prepared {
    /// Without its row locks, which move as rows are updated: the table of row locks has them.
    pub(crate) record: Arc<PrepareRecord>,
    pub(crate) has_row_locks: bool,
    /// Absent during replay.
    pub(crate) locker: Option<Arc<Locker>>,
    pub(crate) phase: Phase,
}

impl Prepared {
    /// Whether a crash now could leave it prepared, and could not leave it undone.
    pub(crate) fn is_in_doubt(&self, durable: Lsn) -> bool {
        !matches!(self.phase, Phase::Undecided(lsn) if lsn > durable)
    }
}

pub(crate) struct PreparedTable {
    by_gid: HashMap<Arc<str>, Prepared>,
    /// Subtransactions too.
    by_txn: HashMap<TxnId, Arc<PrepareRecord>>,
    /// Oldest first.
    outcomes: VecDeque<(Arc<str>, Outcome)>,
    /// How many of the first `outcomes` are in `newest`.
    indexed: usize,
    /// Each GID's newest outcome, and how often it is among those.
    newest: HashMap<Arc<str>, (Outcome, usize)>,
    outcomes_max: usize,
}

impl PreparedTable {
    pub(super) fn new(outcomes_max: usize) -> PreparedTable {
        let (by_gid, by_txn, newest) = Default::default();
        PreparedTable { by_gid, by_txn, outcomes: VecDeque::new(), indexed: 0, newest, outcomes_max }
    }

    pub(crate) fn len(&self) -> usize {
        self.by_gid.len()
    }

    pub(crate) fn insert(
        &mut self,
        record: Arc<PrepareRecord>,
        has_row_locks: bool,
        locker: Option<Arc<Locker>>,
        lsn: Lsn,
    ) {
        self.by_txn.extend(record.lists.ids(record.txn).map(|id| (id, record.clone())));
        self.by_gid
            .insert(record.gid.clone(), Prepared { record, has_row_locks, locker, phase: Phase::Undecided(lsn) });
    }

    pub(crate) fn remove(&mut self, gid: &str) -> Option<Prepared> {
        let prepared = self.by_gid.remove(gid)?;
        prepared.record.lists.ids(prepared.record.txn).for_each(|id| drop(self.by_txn.remove(&id)));
        Some(prepared)
    }

    pub(crate) fn get(&mut self, gid: &str) -> Option<&mut Prepared> {
        self.by_gid.get_mut(gid)
    }

    /// Of the prepared transaction that has this id or subtransaction.
    pub(crate) fn record_of(&self, txn: TxnId) -> Option<Arc<PrepareRecord>> {
        self.by_txn.get(&txn).cloned()
    }

    /// By transaction id.
    pub(crate) fn all(&mut self) -> Vec<&mut Prepared> {
        let mut all: Vec<_> = self.by_gid.values_mut().collect();
        all.sort_unstable_by_key(|prepared| prepared.record.txn);
        all
    }

    pub(crate) fn remember(&mut self, gid: Arc<str>, outcome: Outcome) {
        self.remember_replayed(gid, outcome);
        self.index_outcomes();
    }

    /// A long replay forgets most outcomes again, so they are indexed only when one is asked for.
    pub(crate) fn remember_replayed(&mut self, gid: Arc<str>, outcome: Outcome) {
        self.outcomes.push_back((gid, outcome));
        if self.outcomes.len() > self.outcomes_max
            && let Some((oldest, _)) = self.outcomes.pop_front()
            && self.indexed > 0
            && let Entry::Occupied(mut newest) = self.newest.entry(oldest)
        {
            self.indexed -= 1;
            newest.get_mut().1 -= 1;
            if newest.get().1 == 0 {
                newest.remove();
            }
        }
    }

    fn index_outcomes(&mut self) {
        for (gid, outcome) in self.outcomes.range(self.indexed..) {
            let newest = self.newest.entry(gid.clone()).or_insert((*outcome, 0));
            *newest = (*outcome, newest.1 + 1);
        }
        self.indexed = self.outcomes.len();
    }

    /// Reports only what is durable.
    pub(crate) fn outcome(&mut self, gid: &str, durable: Lsn) -> Option<Outcome> {
        self.index_outcomes();
        let in_doubt = self.by_gid.get(gid).filter(|prepared| prepared.is_in_doubt(durable));
        in_doubt.map(|_| Outcome::Prepared).or_else(|| self.newest.get(gid).map(|(outcome, _)| *outcome))
    }

    pub(crate) fn outcomes(&self) -> Vec<(Arc<str>, Outcome)> {
        self.outcomes.iter().cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_outcomes_are_remembered_whenever_they_are_indexed() {
        let (mut table, mut all, mut random) = (PreparedTable::new(5), Vec::new(), fastrand::Rng::with_seed(1));
        for _ in 0..2000 {
            let gid: Arc<str> = random.u8(..8).to_string().into();
            let outcome = if random.bool() { Outcome::Committed } else { Outcome::RolledBack };
            all.push((gid.clone(), outcome));
            table.remember_replayed(gid, outcome);
            if random.u8(..6) == 0 {
                let gid = random.u8(..8).to_string();
                let expected = all.iter().rev().take(5).find(|(known, _)| **known == gid).map(|(_, outcome)| *outcome);
                assert_eq!(table.outcome(&gid, Lsn(0)), expected);
            }
        }
    }
}
