//! Serializable transactions over a few registers, and the search for a cycle among those that have committed.
//!
//! A register holds the number of its last writer. Each transaction reads one, overwrites another, and leaves in `trail`
//! what it found in both. So the database itself holds the history that has outlived every crash.

use std::collections::{BTreeMap, BTreeSet};

use super::{Actor, CONFLICTS};
use crate::model::Txn;
use crate::stage::{Client, Outcome, parse, require};

pub const SCHEMA: &str = "CREATE TABLE register (id int PRIMARY KEY, writer bigint);
    INSERT INTO register SELECT generate_series(0, 3), -1;
    CREATE TABLE trail (txn bigint, read int, seen bigint, written int, replaced bigint)";

impl Actor<'_> {
    /// False after a conflict.
    pub(super) fn skew(&mut self, txn: Txn) -> Outcome<bool> {
        let (read, written) = (self.rng.u8(..4), self.rng.u8(..4));
        let Some(rows) = self.client.attempt(&format!("SELECT writer FROM register WHERE id = {read}"), &CONFLICTS)?
        else {
            return Ok(false);
        };
        self.rest(2);
        let seen: Txn = parse(&rows[0][0])?;
        let sql = format!(
            "WITH changed AS (UPDATE register SET writer = {txn} WHERE id = {written} RETURNING old.writer) \
             INSERT INTO trail SELECT {txn}, {read}, {seen}, {written}, writer FROM changed"
        );
        Ok(self.client.attempt(&sql, &CONFLICTS)?.is_some())
    }
}

pub fn check(client: &mut Client) -> Outcome {
    let (mut trail, mut overwriters) = (Vec::new(), BTreeMap::new());
    for row in client.ask("SELECT * FROM trail")? {
        let number = |column: usize| parse::<i64>(&row[column]);
        let (txn, read, written) = (number(0)?, (number(1)?, number(2)?), (number(3)?, number(4)?));
        require!(overwriters.insert(written, txn).is_none(), "two transactions have overwritten {written:?}");
        trail.push((txn, read, written));
    }
    let mut edges = BTreeSet::new();
    for (txn, read, (_, replaced)) in trail {
        edges.extend([(read.1, txn), (replaced, txn)]);
        edges.extend(overwriters.get(&read).filter(|&&next| next != txn).map(|&next| (txn, next)));
    }
    // Take away each transaction that nothing must come before. What is left lies on a cycle or behind one.
    let mut waiting: BTreeMap<Txn, usize> = BTreeMap::new();
    edges.iter().for_each(|&(_, after)| *waiting.entry(after).or_default() += 1);
    let free: BTreeSet<Txn> =
        edges.iter().map(|&(before, _)| before).filter(|txn| !waiting.contains_key(txn)).collect();
    let mut free = Vec::from_iter(free);
    while let Some(txn) = free.pop() {
        for &(_, after) in edges.range((txn, Txn::MIN)..=(txn, Txn::MAX)) {
            let count = waiting.entry(after).or_default();
            *count -= 1;
            free.extend((*count == 0).then_some(after));
        }
    }
    waiting.retain(|_, count| *count > 0);
    require!(waiting.is_empty(), "these serializable transactions fit no order: {:?}", waiting.keys());
    Ok(())
}
