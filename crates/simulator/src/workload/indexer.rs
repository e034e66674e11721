//! Concurrent builds, rebuilds and drops of the first table's indexes. Many are cut short, and leave an invalid one.

use super::{Actor, one};
use crate::model::TABLES;
use crate::stage::Outcome;

/// A lock timeout and a deadlock. No two rows ever have the same key, so a duplicate is a violation.
const WAITS: [&str; 2] = ["55P03", "40P01"];

pub fn round(actor: &mut Actor) -> Outcome {
    actor.rest(10);
    let table = TABLES[0];
    actor.client.ask(&format!("SET lock_timeout = {}", 2 + actor.mix.pace_micros * one(actor.rng, &[1, 20]) / 100))?;
    let statements = match actor.rng.u8(..4) {
        0 => vec![format!("REINDEX TABLE CONCURRENTLY {table}")],
        1 => {
            let invalid: Vec<String> =
                actor.client.column("SELECT indexrelid::regclass FROM pg_index WHERE NOT indisvalid")?;
            invalid.iter().map(|name| format!("DROP INDEX CONCURRENTLY {name}")).collect()
        }
        // Without this index, an update of `chain` stays on its page, so the build meets chains of several keys.
        _ => vec![
            format!("DROP INDEX CONCURRENTLY IF EXISTS {table}_chain"),
            format!(
                "CREATE {} INDEX CONCURRENTLY IF NOT EXISTS {table}_chain ON {table} (chain, id)",
                one(actor.rng, &["", "UNIQUE"])
            ),
        ],
    };
    for statement in statements {
        actor.client.attempt(&statement, &WAITS)?;
        actor.rest(10);
    }
    Ok(())
}
