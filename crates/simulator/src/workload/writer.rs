//! Transactions that write, and the three ways in which they commit.

use super::Actor;
use crate::model::{Effect, Phase, Txn};
use crate::stage::{Outcome, parse};

pub fn round(actor: &mut Actor) -> Outcome {
    actor.rest(2);
    if actor.chance(actor.mix.decisions) {
        actor.decide()?;
    }
    let txn = actor.client.stage.history().begin();
    let begin = if actor.chance(actor.mix.repeatable_read) { "BEGIN ISOLATION LEVEL REPEATABLE READ" } else { "BEGIN" };
    actor.client.ask(begin)?;
    // Signing last leaves the first write, which takes the transaction's id, to a savepoint at times.
    let signs_first = actor.chance(50);
    if signs_first {
        actor.sign(txn)?;
    }
    if !actor.work(txn)? || actor.chance(5) {
        return actor.client.ask("ROLLBACK").map(drop);
    }
    if !signs_first {
        actor.sign(txn)?;
    }
    // A pause here lets the log be flushed between the transaction's rows and its commit.
    if actor.chance(30) {
        actor.rest(3);
    }
    if actor.chance(actor.mix.prepared) { actor.prepare(txn) } else { actor.commit(txn) }
}

impl Actor<'_> {
    fn sign(&mut self, txn: Txn) -> Outcome {
        let rows = self.client.ask(&format!("INSERT INTO journal (txn) VALUES ({txn}) RETURNING drawn"))?;
        self.client.stage.history().drew(txn, parse(&rows[0][0])?);
        Ok(())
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

    /// Notes the request before it is sent, and the answer when it has come.
    fn request(&mut self, txn: Txn, sql: &str, asked: Phase, answered: Phase) -> Outcome {
        self.client.stage.history().enter(txn, asked);
        self.client.ask(sql)?;
        self.client.stage.history().enter(txn, answered);
        Ok(())
    }

    fn commit(&mut self, txn: Txn) -> Outcome {
        let stage = self.client.stage;
        if !self.chance(self.mix.deferred) {
            return self.request(txn, "COMMIT", Phase::Committing, Phase::Committed);
        }
        self.client.ask("SET LOCAL synchronous_commit = off")?;
        let waits = stage.history().effects_of(txn).any(Effect::removes_a_file);
        self.request(txn, "COMMIT", Phase::Committing, if waits { Phase::Committed } else { Phase::Deferred })?;
        if self.chance(2) {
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
        self.request(txn, &format!("PREPARE TRANSACTION '{gid}'"), Phase::Preparing, Phase::Prepared)
    }

    /// Finishes a prepared transaction of any connection, and of any earlier life.
    fn decide(&mut self) -> Outcome {
        let prepared = self.client.stage.history().prepared();
        let Some((txn, gid)) = self.rng.choice(prepared) else { return Ok(()) };
        if self.chance(75) {
            self.request(txn, &format!("COMMIT PREPARED '{gid}'"), Phase::CommittingPrepared, Phase::Committed)
        } else {
            self.request(
                txn,
                &format!("ROLLBACK PREPARED '{gid}'"),
                Phase::RollingBackPrepared,
                Phase::RolledBackPrepared,
            )
        }
    }
}
