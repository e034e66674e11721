//! The checks after each recovery. None of them commits anything, so none makes durable what recovery had not.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::model::{Column, Effect, TABLES, Table, TableId, Tables};
use crate::stage::{Client, Outcome, Stage, parse, require};
use crate::workload::{references, registers};

const LOCK_NOT_AVAILABLE: &str = "55P03";

/// `loss_window` is the one that was promised in the life before.
pub fn audit(stage: &Stage, loss_window: Duration) -> Outcome {
    let client = &mut stage.connect("audit")?;
    let listed: Vec<i64> = client.column("SELECT txn FROM journal")?;
    let journal: BTreeSet<_> = listed.iter().copied().collect();
    require!(journal.len() == listed.len(), "the journal shows a transaction twice");
    let gids: Vec<String> = client.column("SELECT gid FROM pg_prepared_xacts")?;
    let findings = stage.history().settle(&journal, &gids, loss_window)?;
    {
        let mut tally = stage.record.tally.borrow_mut();
        tally.commits += findings.committed;
        tally.lost_deferred += findings.lost_deferred;
        tally.recovered_prepared += gids.len() as u64;
    }
    for (gid, expected) in findings.outcomes {
        let found = client.ask(&format!("SELECT surety_prepared_outcome('{gid}')"))?.remove(0).remove(0);
        require!(found.as_deref() == expected, "the outcome of {gid:?} is {found:?}, not {expected:?}");
    }

    // A lock that is wrongly held must be an error here, not a wait.
    client.ask("SET lock_timeout = 1; SET enable_seqscan = off")?;
    let indexed: Vec<i64> = client.column("SELECT txn FROM journal WHERE txn >= 0 ORDER BY txn")?;
    require!(indexed.iter().eq(&journal), "the journal's index disagrees with its table");
    references::check(client)?;
    registers::check(client)?;
    let tables: Tables = stage.history().settled().clone();
    TABLES.into_iter().try_for_each(|id| audit_table(client, id, tables.0.get(&id)))
}

fn audit_table(client: &mut Client, id: TableId, table: Option<&Table>) -> Outcome {
    // Only the prepared transactions' effects are left unsettled.
    let pending: Vec<Effect> = client
        .stage
        .history()
        .effects()
        .filter(|(_, table, _)| *table == id)
        .map(|(.., effect)| effect.clone())
        .collect();
    let Some(table) = table else { return refused(client, &id.select_sql(), "42P01") };
    if pending.iter().any(|effect| effect.row().is_none()) {
        return refused(client, &id.select_sql(), LOCK_NOT_AVAILABLE);
    }
    table.compare(&format!("{id}"), &client.ask(&id.select_sql())?, |_| true)?;
    audit_indexes(client, id, table)?;
    audit_locks(client, id, table, &pending)
}

fn audit_indexes(client: &mut Client, id: TableId, table: &Table) -> Outcome {
    let by_label = client.ask(&format!("SELECT id, chain, label FROM {id} WHERE label >= '' ORDER BY label DESC"))?;
    table.compare(&format!("{id} by label"), &by_label, |row| row.texts[Column::Label as usize].is_some())?;
    require!(by_label.is_sorted_by(|a, b| a[2] >= b[2]), "the labels of {id} are out of order");
    // There may be an index on it.
    let by_chain = client.ask(&format!("SELECT id, chain FROM {id} WHERE chain >= 0 ORDER BY chain"))?;
    table.compare(&format!("{id} by chain"), &by_chain, |_| true)?;
    let chains = by_chain.iter().map(|row| parse(&row[1])).collect::<Outcome<Vec<i64>>>()?;
    require!(chains.is_sorted(), "the chains of {id} are out of order");
    let by_id = client.ask(&format!("SELECT id, chain FROM {id} WHERE id >= 0 ORDER BY id"))?;
    table.compare(&format!("{id} by id"), &by_id, |_| true)
}

/// Exactly the rows, keys and tables that prepared transactions had locked are locked.
fn audit_locks(client: &mut Client, id: TableId, table: &Table, pending: &[Effect]) -> Outcome {
    let touched: BTreeSet<i32> = pending.iter().filter_map(Effect::row).collect();
    let free: BTreeSet<i32> = client.column(&format!("BEGIN; SELECT id FROM {id} FOR UPDATE SKIP LOCKED"))?;
    client.ask("ROLLBACK")?;
    let wrong: Vec<_> = table.0.keys().filter(|key| free.contains(key) == touched.contains(key)).collect();
    require!(wrong.is_empty(), "rows {wrong:?} of {id} are wrongly locked or free: prepared work has {touched:?}");
    if pending.is_empty() {
        return Ok(());
    }
    refused(client, &format!("LOCK TABLE {id} IN EXCLUSIVE MODE NOWAIT"), LOCK_NOT_AVAILABLE)?;
    let is_deleted = |key| pending.iter().any(|effect| matches!(effect, Effect::Delete { id, .. } if *id == key));
    let inserted = touched.into_iter().find(|key| !table.0.contains_key(key) && !is_deleted(*key));
    inserted.map_or(Ok(()), |key| {
        refused(client, &format!("INSERT INTO {id} (id, chain) VALUES ({key}, 0)"), LOCK_NOT_AVAILABLE)
    })
}

fn refused(client: &mut Client, sql: &str, state: &str) -> Outcome {
    require!(client.attempt(&format!("BEGIN; {sql}"), &[state])?.is_none(), "{sql} should fail with {state}");
    client.ask("ROLLBACK").map(drop)
}
