//! What each transaction's client was told, and so which fates a crash may give it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use surety_os::clock;

use super::{Effect, TableId, Tables};
use crate::stage::{Outcome, require};

/// A transaction's number in the table `journal`.
pub type Txn = i64;

/// A point in the order of events, and its virtual time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment {
    tick: u64,
    micros: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Running or rolled back: it has not asked to be kept.
    Open,
    Committing,
    /// Acknowledged without a promise to outlive a crash.
    Deferred,
    Committed,
    Preparing,
    Prepared,
    CommittingPrepared,
    RollingBackPrepared,
    RolledBackPrepared,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fate {
    Absent,
    Prepared,
    Committed,
}

impl Phase {
    /// The fate if its last request is lost, and if it is not.
    fn fates(self) -> [Fate; 2] {
        match self {
            Phase::Open | Phase::RolledBackPrepared => [Fate::Absent; 2],
            Phase::Committing | Phase::Deferred => [Fate::Absent, Fate::Committed],
            Phase::Committed => [Fate::Committed; 2],
            Phase::Preparing => [Fate::Absent, Fate::Prepared],
            Phase::Prepared => [Fate::Prepared; 2],
            Phase::CommittingPrepared => [Fate::Prepared, Fate::Committed],
            Phase::RollingBackPrepared => [Fate::Prepared, Fate::Absent],
        }
    }

    fn is_unanswered(self) -> bool {
        matches!(self, Phase::Committing | Phase::Preparing | Phase::CommittingPrepared | Phase::RollingBackPrepared)
    }
}

struct Transaction {
    phase: Phase,
    /// When its last request to end or prepare was sent, and when the phase last changed.
    asked: Moment,
    changed: Moment,
    gid: Option<String>,
    serial: Option<i64>,
}

/// What a recovery did with the transactions that were in doubt.
#[derive(Default)]
pub struct Findings {
    pub committed: u64,
    pub lost_deferred: u64,
    /// The GIDs that were in use, with what `surety_prepared_outcome` must say of them.
    pub outcomes: Vec<(String, Option<&'static str>)>,
}

#[derive(Default)]
pub struct History {
    /// The state after the transactions that an audit has seen committed. It may never be lost again.
    settled: Tables,
    settled_txns: BTreeSet<Txn>,
    serials: BTreeSet<i64>,
    outcomes: BTreeMap<String, &'static str>,
    txns: BTreeMap<Txn, Transaction>,
    /// Those of `txns`, in the order in which their statements returned.
    effects: Vec<(Txn, TableId, Effect)>,
    /// Every commit acknowledged before this is known to be durable.
    barrier: Moment,
    ticks: u64,
    last_txn: Txn,
}

impl History {
    pub fn now(&mut self) -> Moment {
        self.ticks += 1;
        Moment { tick: self.ticks, micros: clock::unix_micros() }
    }

    /// Something that was asked for at `asked`, and that flushes the log, has been answered.
    pub fn flushed(&mut self, asked: Moment) {
        self.barrier = self.barrier.max(asked);
    }

    pub fn begin(&mut self) -> Txn {
        let now = self.now();
        self.last_txn += 1;
        self.txns.insert(
            self.last_txn,
            Transaction { phase: Phase::Open, asked: now, changed: now, gid: None, serial: None },
        );
        self.last_txn
    }

    fn txn(&mut self, txn: Txn) -> &mut Transaction {
        self.txns.get_mut(&txn).expect("a transaction is kept until a recovery settles it")
    }

    pub fn enter(&mut self, txn: Txn, phase: Phase) {
        let now = self.now();
        let entry = self.txn(txn);
        (entry.phase, entry.changed) = (phase, now);
        let asked = entry.asked;
        if phase.is_unanswered() {
            entry.asked = now;
        } else if phase != Phase::Deferred {
            self.flushed(asked);
        }
    }

    /// The server has answered its commit or prepare by rolling it back.
    pub fn refused(&mut self, txn: Txn) {
        let entry = self.txn(txn);
        (entry.phase, entry.gid) = (Phase::Open, None);
    }

    pub fn drew(&mut self, txn: Txn, serial: i64) {
        self.txn(txn).serial = Some(serial);
    }

    /// False if another transaction may still have the GID.
    pub fn claim_gid(&mut self, txn: Txn, gid: &str) -> bool {
        let mut users = self.txns.values().filter(|other| other.gid.as_deref() == Some(gid));
        let is_free = users.all(|other| matches!(other.phase, Phase::Committed | Phase::RolledBackPrepared));
        if is_free {
            self.txn(txn).gid = Some(gid.to_owned());
        }
        is_free
    }

    pub fn prepared(&self) -> Vec<(Txn, String)> {
        let prepared = self.txns.iter().filter(|(_, entry)| entry.phase == Phase::Prepared);
        prepared.filter_map(|(txn, entry)| Some((*txn, entry.gid.clone()?))).collect()
    }

    pub fn add(&mut self, txn: Txn, table: TableId, effect: Effect) {
        self.effects.push((txn, table, effect));
    }

    pub fn effects(&self) -> impl Iterator<Item = &(Txn, TableId, Effect)> {
        self.effects.iter()
    }

    pub fn effects_of(&self, txn: Txn) -> impl Iterator<Item = &Effect> {
        self.effects.iter().filter(move |(owner, ..)| *owner == txn).map(|(_, _, effect)| effect)
    }

    /// Forgets all but the transaction's first `count` effects.
    pub fn roll_back_to(&mut self, txn: Txn, count: usize) {
        let mut seen = 0;
        self.effects.retain(|(owner, ..)| {
            seen += usize::from(*owner == txn);
            *owner != txn || seen <= count
        });
    }

    pub fn settled(&self) -> &Tables {
        &self.settled
    }

    /// The lowest number that is not settled.
    pub fn first_open(&self) -> Txn {
        self.txns.keys().next().copied().unwrap_or(self.last_txn + 1)
    }

    fn replay(&self, included: &BTreeSet<Txn>) -> Outcome<Tables> {
        let mut tables = self.settled.clone();
        for (txn, table, effect) in self.effects.iter().filter(|(txn, ..)| included.contains(txn)) {
            let row = effect.row();
            require!(
                tables.apply(*table, effect),
                "transaction {txn} built on a state of {table}, row {row:?}, that is gone"
            );
        }
        Ok(tables)
    }

    /// Checks the transactions that a snapshot, asked for at `asked`, sees in the journal, and gives its tables.
    pub fn snapshot(&self, asked: Moment, seen: &BTreeSet<Txn>) -> Outcome<Tables> {
        for (txn, Transaction { phase, changed, .. }) in &self.txns {
            if seen.contains(txn) {
                require!(phase.fates()[1] == Fate::Committed, "a snapshot sees transaction {txn}, which is {phase:?}");
            } else {
                let was_answered = matches!(phase, Phase::Deferred | Phase::Committed) && *changed < asked;
                require!(!was_answered, "a snapshot misses transaction {txn}, which had committed");
            }
        }
        self.replay(seen)
    }

    /// Checks the journal and the prepared GIDs that a recovery came up with, and makes them the new starting point.
    pub fn settle(&mut self, journal: &BTreeSet<Txn>, gids: &[String], loss_window: Duration) -> Outcome<Findings> {
        let gone = self.settled_txns.difference(journal).next();
        require!(gone.is_none(), "transaction {gone:?} is gone, though an earlier recovery showed it");
        let risen = journal.difference(&self.settled_txns).find(|txn| !self.txns.contains_key(txn));
        require!(risen.is_none(), "transaction {risen:?} has appeared, though an earlier recovery had lost it");
        let fates = self.fates(journal, gids)?;
        let lost_deferred = self.check_losses(&fates, loss_window)?;
        self.settled = self.replay(journal)?;
        let committed = (journal.len() - self.settled_txns.len()) as u64;
        self.settled_txns.clone_from(journal);

        let mut used_gids = BTreeSet::new();
        let mut ended: Vec<_> = std::mem::take(&mut self.txns).into_iter().zip(fates).collect();
        // The last use of a GID decides its outcome, and need not be by the transaction that began last.
        ended.sort_by_key(|((_, entry), _)| entry.changed);
        for ((txn, mut entry), fate) in ended {
            if let Some(serial) = entry.serial.take().filter(|_| fate != Fate::Absent) {
                require!(self.serials.insert(serial), "the sequence gave {serial} twice, last to transaction {txn}");
            }
            used_gids.extend(entry.gid.clone());
            let outcome = match fate {
                Fate::Absent if entry.phase == Phase::Preparing => None,
                Fate::Absent => Some("rolled back"),
                Fate::Prepared => Some("prepared"),
                Fate::Committed => Some("committed"),
            };
            self.outcomes.extend(entry.gid.clone().zip(outcome));
            if fate == Fate::Prepared {
                self.txns.insert(txn, Transaction { phase: Phase::Prepared, ..entry });
            }
        }
        self.effects.retain(|(txn, ..)| self.txns.contains_key(txn));
        used_gids.extend(self.outcomes.keys().nth(self.ticks as usize % self.outcomes.len().max(1)).cloned());
        let outcomes = used_gids.into_iter().map(|gid| (gid.clone(), self.outcomes.get(&gid).copied())).collect();
        Ok(Findings { committed, lost_deferred, outcomes })
    }

    /// One for each of `txns`.
    fn fates(&self, journal: &BTreeSet<Txn>, gids: &[String]) -> Outcome<Vec<Fate>> {
        let mut prepared = BTreeSet::new();
        for gid in gids {
            let users = self.txns.iter().filter(|(_, entry)| entry.gid.as_ref() == Some(gid));
            let latest = users.max_by_key(|(_, entry)| entry.changed).map(|(txn, _)| *txn);
            require!(latest.is_some_and(|txn| prepared.insert(txn)), "GID {gid:?} is prepared once too often");
        }
        let fate = |(txn, entry): (&Txn, &Transaction)| {
            let (is_committed, is_prepared) = (journal.contains(txn), prepared.contains(txn));
            require!(!(is_committed && is_prepared), "transaction {txn} is visible while still prepared");
            let fate = if is_committed {
                Fate::Committed
            } else if is_prepared {
                Fate::Prepared
            } else {
                Fate::Absent
            };
            require!(entry.phase.fates().contains(&fate), "transaction {txn} was {:?} and is {fate:?}", entry.phase);
            Ok(fate)
        };
        self.txns.iter().map(fate).collect()
    }

    /// Lost deferred commits must be the newest work of all, and lie within the loss window. Gives their count.
    fn check_losses(&self, fates: &[Fate], window: Duration) -> Outcome<u64> {
        let all = || self.txns.iter().zip(fates);
        let survivors =
            all().filter(|((_, entry), fate)| entry.phase != Phase::Open && **fate == entry.phase.fates()[1]);
        let barrier = survivors.map(|((_, entry), _)| entry.asked).fold(self.barrier, Moment::max);
        let lost = all().filter(|((_, entry), fate)| entry.phase == Phase::Deferred && **fate == Fate::Absent);
        let lost: Vec<_> = lost.map(|(lost, _)| lost).collect();
        let newest = lost.iter().map(|(_, entry)| entry.asked.micros).max().unwrap_or_default();
        for (txn, entry) in &lost {
            require!(entry.changed > barrier, "deferred commit {txn} is lost, though later work is durable");
            let age = newest - entry.changed.micros;
            require!(age <= window.as_micros() as i64, "deferred commit {txn} is lost, and another {age} µs after it");
        }
        Ok(lost.len() as u64)
    }
}
