//! Serializable transactions leave a history with no cycle, also through PREPARE and restarts.
//!
//! Each key holds a list to which transactions append their numbers. A list read shows which appends came before the
//! reader, and the final list gives the order of them all, so every dependency can be worked out afterwards.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;
use surety_os::task;
use surety_simulator::Job;
use surety_types::Result;

use crate::rig::{Client, GIDS, QUIET, Rig, test_with};

type Txn = u32;
const TXNS_PER_CLIENT: Txn = 12;
const KEYS_IN_USE: u32 = 3;

struct Read {
    reader: Txn,
    key: u32,
    length: usize,
}

/// Reads two keys, often absent, and appends to a third.
fn transact(client: &mut Client, level: &str, txn: Txn, first_key: u32, reads: &mut Vec<Read>) -> Result<String> {
    let mut rng = Rng::with_seed(txn.into());
    let keys: [u32; 3] = std::array::from_fn(|_| first_key + rng.u32(..KEYS_IN_USE));
    client.attempt(&format!("BEGIN ISOLATION LEVEL {level}"))?;
    for key in keys.into_iter().take(2) {
        let list = client.attempt(&format!("SELECT list FROM lists WHERE k = {key}"))?;
        reads.push(Read { reader: txn, key, length: list.split_whitespace().count() });
        task::sleep(Duration::from_micros(rng.u64(..300)));
    }
    let append = "ON CONFLICT (k) DO UPDATE SET list = lists.list || ' ' || excluded.list";
    client.attempt(&format!("INSERT INTO lists VALUES ({}, '{txn}') {append}", keys[2]))?;
    if rng.bool() {
        return client.attempt("COMMIT");
    }
    client.attempt(&format!("PREPARE TRANSACTION '{txn}'"))?;
    task::sleep(Duration::from_micros(rng.u64(..2000)));
    // Some are left for after the restart.
    Ok(if rng.u8(..8) > 0 { client.run(&format!("COMMIT PREPARED '{txn}'")) } else { String::new() })
}

fn run_round(rig: &Rig, level: &'static str, round: u32) -> Vec<Read> {
    let left_over = rig.run(GIDS);
    let clients = [0, 1, 2, 3].map(|number| {
        let mut client = rig.open("SET lock_timeout = 3; SET enable_seqscan = off");
        Job::spawn(move || {
            let mut reads = Vec::new();
            for step in 0..TXNS_PER_CLIENT {
                // The keys drift, so that there are always some that nobody has inserted yet.
                let first_key = (round * (TXNS_PER_CLIENT - 2) + step) / 2;
                if let Err(error) =
                    transact(&mut client, level, round * 1000 + number * 100 + step, first_key, &mut reads)
                {
                    assert!(["40001", "40P01", "55P03"].contains(&error.state.code()), "{error:?}");
                    client.run("ROLLBACK");
                }
            }
            reads
        })
    });
    task::sleep(Duration::from_millis(4));
    left_over.split_whitespace().for_each(|gid| drop(rig.run(&format!("COMMIT PREPARED '{gid}'"))));
    clients.into_iter().flat_map(Job::join).collect()
}

/// The transactions that lie on a cycle or behind one, and the count of all that committed.
fn run_history(mut rig: Rig, level: &'static str) -> (BTreeSet<Txn>, usize) {
    rig.run("CREATE TABLE lists (k int PRIMARY KEY, list text)");
    let mut reads = Vec::new();
    for round in 0..6 {
        reads.extend(run_round(&rig, level, round));
        rig = rig.crash();
    }
    rig.run(GIDS).split_whitespace().for_each(|gid| drop(rig.run(&format!("COMMIT PREPARED '{gid}'"))));
    let list_at = |key| rig.run(&format!("SELECT list FROM lists WHERE k = {key}"));
    let keys = 0..6 * TXNS_PER_CLIENT;
    let lists: BTreeMap<u32, Vec<Txn>> =
        keys.map(|key| (key, list_at(key).split_whitespace().map(|txn| txn.parse().unwrap()).collect())).collect();

    let mut left: BTreeSet<Txn> = lists.values().flatten().copied().collect();
    let mut edges: Vec<_> = lists.values().flat_map(|list| list.windows(2)).map(|pair| (pair[0], pair[1])).collect();
    for Read { reader, key, length } in reads {
        let (seen, unseen) = lists[&key].split_at(length);
        edges.extend(seen.last().map(|&writer| (writer, reader)));
        edges.extend(unseen.first().filter(|&&writer| writer != reader).map(|&writer| (reader, writer)));
    }
    let committed = left.len();
    while let Some(&first) = left.iter().find(|txn| !edges.iter().any(|(from, to)| to == *txn && left.contains(from))) {
        left.remove(&first);
    }
    (left, committed)
}

#[test]
fn serializable_upserts_and_reads_of_absent_keys_form_no_cycle_through_prepares_and_restarts() {
    for seed in 0..6 {
        test_with(seed, QUIET, move |rig| {
            let (on_cycles, committed) = run_history(rig, "SERIALIZABLE");
            assert!(on_cycles.is_empty() && committed > 30, "seed {seed}: {on_cycles:?} of {committed}");
        });
    }
}

#[test]
fn the_same_workload_does_form_cycles_under_repeatable_read() {
    test_with(0, QUIET, |rig| assert!(!run_history(rig, "REPEATABLE READ").0.is_empty()));
}
