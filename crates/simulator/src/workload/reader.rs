//! A reader that holds a snapshot while rows are pruned, tables rewritten and indexes rebuilt under it.

use super::{Actor, one};
use crate::model::{Column, TABLES};
use crate::stage::Outcome;

pub fn round(actor: &mut Actor) -> Outcome {
    let (stage, id) = (actor.client.stage, TABLES[0]);
    actor.rest(5);
    actor.client.ask("BEGIN ISOLATION LEVEL REPEATABLE READ")?;
    let first = stage.history().first_open();
    let asked = stage.history().now();
    let seen = actor.client.column(&format!("SELECT txn FROM journal WHERE txn >= {first}"))?;
    let tables = stage.history().snapshot(asked, &seen)?;
    for _ in 0..actor.rng.u8(1..3) {
        actor.rest(5);
        let by_label = actor.chance(30);
        let filter = if by_label { "label >= ''" } else { one(actor.rng, &["id >= 0", "chain >= 0"]) };
        let Some(rows) = actor.client.attempt(&format!("{} WHERE {filter}", id.select_sql()), &["55P03", "40P01"])?
        else {
            break;
        };
        let what = format!("a snapshot of {id} where {filter}");
        tables.0[&id].compare(&what, &rows, |row| !by_label || row.texts[Column::Label as usize].is_some())?;
    }
    actor.client.ask("ROLLBACK").map(drop)
}
