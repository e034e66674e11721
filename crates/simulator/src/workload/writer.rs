//! Transactions that write, and the three ways in which they commit.

use super::{Actor, CONFLICTS};
use crate::model::{Effect, Phase, TABLES, Txn};
use crate::stage::{Outcome, parse};

const SERIALIZATION_FAILURE: &str = "40001";

pub fn round(actor: &mut Actor) -> Outcome {
    actor.rest(2);
    if actor.chance(actor.mix.decisions) {
        actor.decide()?;
    }
    let txn = actor.client.stage.history().begin();
    let level = if actor.chance(actor.mix.serializable) {
        "SERIALIZABLE"
    } else if actor.chance(actor.mix.repeatable_read) {
        "REPEATABLE READ"
    } else {
        "READ COMMITTED"
    };
    actor.client.ask(&format!("BEGIN ISOLATION LEVEL {level}"))?;
    // Signing last leaves the first write, which takes the transaction's id, to a savepoint at times.
    let skews = level == "SERIALIZABLE" && actor.chance(60);
    let body = if skews { Actor::skew } else { Actor::work };
    let mut halves = [Actor::sign, body];
    actor.rng.shuffle(&mut halves);
    for half in halves {
        if !half(actor, txn)? || actor.chance(3) {
            return actor.client.ask("ROLLBACK").map(drop);
        }
        if actor.chance(actor.mix.lingering / 2) {
            actor.rest(12);
        }
    }
    // With its rows durable, their pages can be written without a flush that would cover the commit too.
    if actor.chance(actor.mix.lingering / 3) {
        actor.flushing("SELECT surety_wait_durable(pg_current_wal_insert_lsn())")?;
    }
    if actor.chance(actor.mix.prepared) { actor.prepare(txn) } else { actor.commit(txn) }?;
    if actor.chance(actor.mix.lingering) {
        // The scan sets hints for the commit while the log may not have it yet.
        actor.client.attempt(&format!("SELECT count(*) FROM {}", TABLES[0]), &CONFLICTS)?;
        actor.rest(8);
    }
    Ok(())
}

impl Actor<'_> {
    /// False after a serialization failure.
    fn sign(&mut self, txn: Txn) -> Outcome<bool> {
        let sql = format!("INSERT INTO journal (txn) VALUES ({txn}) RETURNING drawn");
        let Some(rows) = self.client.attempt(&sql, &[SERIALIZATION_FAILURE])? else { return Ok(false) };
        self.client.stage.history().drew(txn, parse(&rows[0][0])?);
        Ok(true)
    }

    /// False if a conflict has doomed the transaction.
    fn work(&mut self, txn: Txn) -> Outcome<bool> {
        let stage = self.client.stage;
        // How many effects came before each open savepoint.
        let mut savepoints = Vec::new();
        for _ in 0..self.rng.u8(1..6) {
            if self.chance(self.mix.savepoints) {
                self.client.ask(&format!("SAVEPOINT s{}", savepoints.len()))?;
                savepoints.push(stage.history().effects_of(txn).count());
            }
            let succeeded = self.write(txn)?;
            if savepoints.is_empty() {
                if succeeded {
                    continue;
                }
                return Ok(false);
            }
            let depth = self.rng.usize(..savepoints.len());
            if !succeeded || self.chance(25) {
                stage.history().roll_back_to(txn, savepoints[depth]);
                self.client.ask(&format!("ROLLBACK TO s{depth}"))?;
                savepoints.truncate(depth + 1);
            } else if self.chance(25) {
                self.client.ask(&format!("RELEASE s{depth}"))?;
                savepoints.truncate(depth);
            }
        }
        Ok(true)
    }

    /// Notes the request before it is sent, and the answer when it has come. False after a serialization failure,
    /// which a transaction that is already prepared may not get.
    fn request(&mut self, txn: Txn, sql: &str, asked: Phase, answered: Phase) -> Outcome<bool> {
        let stage = self.client.stage;
        let may_fail = matches!(asked, Phase::Committing | Phase::Preparing);
        stage.history().enter(txn, asked);
        let is_granted = self.client.attempt(sql, may_fail.then_some(SERIALIZATION_FAILURE).as_slice())?.is_some();
        if is_granted {
            stage.history().enter(txn, answered)
        } else {
            stage.history().refused(txn)
        }
        Ok(is_granted)
    }

    fn commit(&mut self, txn: Txn) -> Outcome {
        let stage = self.client.stage;
        if !self.chance(self.mix.deferred) {
            return self.request(txn, "COMMIT", Phase::Committing, Phase::Committed).map(drop);
        }
        if self.mix.deferred < 100 {
            self.client.ask("SET LOCAL transaction_guarantee = off")?;
        }
        let waits = stage.history().effects_of(txn).any(Effect::removes_a_file);
        let answered = if waits { Phase::Committed } else { Phase::Deferred };
        if self.request(txn, "COMMIT", Phase::Committing, answered)? && self.chance(2) {
            self.client.ask("SELECT surety_wait_durable()")?;
            stage.history().enter(txn, Phase::Committed);
        }
        Ok(())
    }

    fn prepare(&mut self, txn: Txn) -> Outcome {
        let reused = format!("again{}", self.rng.u8(..3));
        let fresh = format!("g{txn}{}", "-".repeat(if self.chance(10) { 900 } else { 0 }));
        let gid = [reused, fresh].into_iter().find(|gid| self.client.stage.history().claim_gid(txn, gid));
        let gid = gid.expect("a fresh GID is free");
        self.request(txn, &format!("PREPARE TRANSACTION '{gid}'"), Phase::Preparing, Phase::Prepared).map(drop)
    }

    /// Finishes a prepared transaction of any connection, and of any earlier life.
    fn decide(&mut self) -> Outcome {
        let prepared = self.client.stage.history().prepared();
        let Some((txn, gid)) = self.rng.choice(prepared) else { return Ok(()) };
        let (verb, asked, answered) = if self.chance(75) {
            ("COMMIT", Phase::CommittingPrepared, Phase::Committed)
        } else {
            ("ROLLBACK", Phase::RollingBackPrepared, Phase::RolledBackPrepared)
        };
        self.request(txn, &format!("{verb} PREPARED '{gid}'"), asked, answered).map(drop)
    }
}
