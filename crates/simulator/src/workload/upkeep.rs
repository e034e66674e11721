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
    // Only a vacuum of every table can cut the commit log.
    let sql = if actor.chance(25) { "VACUUM".to_owned() } else { format!("VACUUM {table}") };
    actor.client.attempt(&sql, &CONFLICTS).map(drop)
}

impl Actor<'_> {
    /// Runs a statement that makes all earlier commits durable.
    fn flushing(&mut self, sql: &str) -> Outcome {
        let asked = self.client.stage.history().now();
        if self.client.attempt(sql, &CONFLICTS)?.is_some() {
            self.client.stage.history().flushed(asked);
        }
        Ok(())
    }
}
