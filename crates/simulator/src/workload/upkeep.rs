//! Checkpoints and vacuums, at moments of no one's choosing.

use super::{Actor, CONFLICTS};
use crate::model::TABLES;
use crate::stage::Outcome;

pub fn checkpoint(actor: &mut Actor) -> Outcome {
    actor.rest(20);
    actor.flushing("CHECKPOINT")
}

pub fn vacuum(actor: &mut Actor) -> Outcome {
    actor.rest(20);
    let table = TABLES[actor.rng.usize(..TABLES.len())];
    if actor.chance(actor.mix.full) {
        return actor.flushing(&format!("VACUUM FULL {table}"));
    }
    if actor.chance(70) {
        return actor.client.attempt(&format!("VACUUM {table}"), &CONFLICTS).map(drop);
    }
    // After a vacuum of every table, one checkpoint plans a cut of the commit log and the next makes it.
    actor.client.attempt("VACUUM", &CONFLICTS)?;
    (0..2).try_for_each(|_| actor.flushing("CHECKPOINT"))
}

impl Actor<'_> {
    /// Runs a statement that makes all earlier commits durable.
    pub(super) fn flushing(&mut self, sql: &str) -> Outcome {
        let asked = self.client.stage.history().now();
        if self.client.attempt(sql, &CONFLICTS)?.is_some() {
            self.client.stage.history().flushed(asked);
        }
        Ok(())
    }
}
