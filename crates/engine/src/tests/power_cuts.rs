//! Transfers between accounts by several sessions at once, with vacuum and checkpoints, until the power goes.

use std::ops::Bound::Included;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use fastrand::Rng;
use surety_os::{RealDisk, SimDisk, sim, task};

use super::{Db, FILL, decode, entries, row, scan, small, with_db};
use crate::{
    Attempt, Changes, Config, ConnectionId, Direction, Durability, Engine, Error, IfLocked, IndexScan, Result, RowBuf,
    RowLock, Session,
};

const ACCOUNTS: i64 = 40;
const CLIENTS: usize = 4;

/// Each client counts its transfers in a row of its own, after the accounts.
#[derive(Default)]
pub(super) struct Progress {
    durable: AtomicI64,
    attempted: AtomicI64,
}

pub(super) fn create_rows(engine: &Engine) {
    let (table, mut session) = (engine.root_table(), engine.session(ConnectionId(0)));
    for key in 0..ACCOUNTS + CLIENTS as i64 {
        let id = table.insert(&mut session, row(key, 0, 500).row(), FILL).unwrap();
        engine.root_index().insert(&mut session, &key.to_be_bytes(), id).unwrap();
    }
    session.commit(Durability::Guaranteed).unwrap();
}

/// Gives the new value.
fn add(session: &mut Session, key: i64, amount: i64, rng: &mut Rng) -> Result<i64> {
    let (table, index, snapshot) = (session.engine().root_table(), session.engine().root_index(), session.snapshot());
    let (mut scan, mut old, mut found, key_bytes) =
        (IndexScan::default(), RowBuf::default(), Vec::new(), key.to_be_bytes());
    scan.start(&index, Included(&key_bytes), Included(&key_bytes), Direction::Forward);
    while let Some((_, indexed)) = scan.next()? {
        found.extend(table.fetch(session, &snapshot, indexed, &mut old)?);
    }
    let [mut id] = found[..] else { panic!("row {key} has the versions {found:?}") };
    loop {
        let value = decode(&table, old.row())?.1 + amount;
        let new = row(key, value, rng.choice([500, 500, 500, 20, 1900, 12_000]).unwrap());
        match table.update(
            session,
            id,
            new.row(),
            if rng.u8(..5) == 0 { Changes::Indexed } else { Changes::Unindexed },
            FILL,
        )? {
            Attempt::Done(updated) if !updated.needs_index_entries => return Ok(value),
            Attempt::Done(updated) => {
                assert_eq!(index.insert_unique(session, &table, &key_bytes, updated.id)?, None);
                return Ok(value);
            }
            _ => {
                let Attempt::Done(newest) =
                    table.lock_latest(session, id, RowLock::NoKeyUpdate, IfLocked::Wait, &mut old)?
                else {
                    panic!("row {key} is gone")
                };
                id = newest;
            }
        }
    }
}

fn transfer(session: &mut Session, client: usize, progress: &Progress, rng: &mut Rng) -> Result<()> {
    let from = rng.i64(0..ACCOUNTS - 1);
    let (to, amount) = (rng.i64(from + 1..ACCOUNTS), rng.i64(1..100));
    add(session, from, -amount, rng)?;
    if rng.u8(..4) == 0 {
        let savepoint = session.savepoint();
        add(session, to, 1_000_000, rng)?;
        session.rollback_to(savepoint);
    }
    add(session, to, amount, rng)?;
    let (count, gid, ending) = (add(session, ACCOUNTS + client as i64, 1, rng)?, client.to_string(), rng.u8(..8));
    progress.attempted.fetch_max(count, Ordering::SeqCst);
    match ending {
        0 => session.rollback(),
        1..4 => session.commit(Durability::Deferred)?,
        4..6 => session.commit(Durability::Guaranteed)?,
        _ => session.prepare(&gid, 0, 0)?,
    }
    // Whatever is found prepared after a crash gets committed.
    progress.durable.fetch_max(if ending >= 4 { count } else { 0 }, Ordering::SeqCst);
    if ending >= 6 { session.commit_prepared(&gid, 0).map(drop) } else { Ok(()) }
}

/// Checks that the accounts balance and that the index agrees with the table. Gives the clients' counts.
pub(super) fn audit(session: &mut Session) -> Result<Vec<i64>> {
    let (table, snapshot) = (session.engine().root_table(), session.snapshot());
    let (rows, mut indexed, mut buffer) = (scan(&table, session, &snapshot)?, Vec::new(), RowBuf::default());
    for (key, id) in entries(&session.engine().root_index())? {
        if table.fetch(session, &snapshot, id, &mut buffer)?.is_some() {
            indexed.push(decode(&table, buffer.row())?);
            assert_eq!(indexed.last().unwrap().0.to_be_bytes(), key[..]);
        }
    }
    assert_eq!(indexed, rows);
    assert!(rows.iter().map(|(key, ..)| *key).eq(0..ACCOUNTS + CLIENTS as i64), "{rows:?}");
    assert_eq!(rows[..ACCOUNTS as usize].iter().map(|(_, value, _)| value).sum::<i64>(), 0);
    Ok(rows[ACCOUNTS as usize..].iter().map(|(_, count, _)| *count).collect())
}

/// Runs the clients, an auditor and a vacuum, each until it has done `rounds` or has met an error. Gives the errors.
pub(super) fn work(engine: &Engine, progress: &Arc<[Progress; CLIENTS]>, rounds: usize, seed: u64) -> Vec<Error> {
    let errors = Arc::new(parking_lot::Mutex::new(Vec::new()));
    let start = |who: usize| {
        let (mut session, progress, errors) =
            (engine.session(ConnectionId(who as u32)), progress.clone(), errors.clone());
        let (table, index, mut rng) = (engine.root_table(), engine.root_index(), Rng::with_seed(seed + who as u64));
        let mut round = move |_| match who.checked_sub(CLIENTS) {
            None => transfer(&mut session, who, &progress[who], &mut rng),
            Some(0) => audit(&mut session).map(drop),
            Some(_) => {
                table.vacuum(&mut session, std::slice::from_ref(&index)).map(|_| task::sleep(Duration::from_millis(2)))
            }
        };
        task::spawn("", move || {
            let error = (0..rounds).try_for_each(&mut round).err();
            errors.lock().push(error);
        })
    };
    (0..CLIENTS + 2).map(|who| start(who).unwrap()).collect::<Vec<_>>().into_iter().for_each(task::Handle::join);
    let ended = std::mem::take(&mut *errors.lock());
    assert_eq!(ended.len(), CLIENTS + 2, "a task has panicked");
    ended.into_iter().flatten().collect()
}

pub(super) fn check_recovery(engine: &Engine, progress: &[Progress; CLIENTS]) -> Result<()> {
    let mut session = engine.session(ConnectionId(0));
    audit(&mut session)?;
    engine.prepared().iter().try_for_each(|prepared| session.commit_prepared(&prepared.gid, 0).map(drop))?;
    for (count, progress) in audit(&mut session)?.into_iter().zip(progress) {
        let (durable, attempted) =
            (progress.durable.swap(count, Ordering::SeqCst), progress.attempted.swap(count, Ordering::SeqCst));
        assert!((durable..=attempted).contains(&count), "{count} transfers are there, of {durable} to {attempted}");
    }
    Ok(())
}

#[test]
fn power_cuts_lose_no_acknowledged_transfer_and_leave_none_half_done() {
    for seed in 0..25 {
        sim::run(seed, move || {
            let (mut rng, progress, db) =
                (Rng::with_seed(seed), Arc::default(), Db::open(SimDisk::new(seed), small()).unwrap());
            create_rows(&db.engine);
            let mut disk = db.disk.cut_power();
            drop(db);
            for _ in 0..6 {
                disk.set_latency(Duration::from_micros(500));
                disk.cut_after(if rng.u8(..4) == 0 { rng.u64(..30) } else { rng.u64(..600) });
                let errors = Db::open(disk.clone(), small()).and_then(|db| {
                    check_recovery(&db.engine, &progress)?;
                    Ok(work(&db.engine, &progress, 60, rng.u64(..1 << 60)))
                });
                assert!(disk.is_off() || errors.as_ref().is_ok_and(Vec::is_empty), "seed {seed}: {errors:?}");
                disk = if rng.u8(..5) == 0 { disk.kill() } else { disk.cut_power() };
            }
            check_recovery(&Db::open(disk, small()).unwrap().engine, &progress).unwrap();
        });
    }
}

#[test]
fn real_threads_on_a_real_disk_keep_the_accounts_balanced() {
    let (folder, progress) = (tempfile::tempdir().unwrap(), Arc::default());
    let open = || {
        Engine::open(Arc::new(RealDisk::open(folder.path()).unwrap()), Config { buffer_bytes: 1 << 20, ..small() })
            .unwrap()
    };
    let engine = open();
    create_rows(&engine);
    let errors = work(&engine, &progress, 300, 1);
    assert!(errors.is_empty(), "{errors:?}");
    engine.stop("a crash");
    assert!(engine.close().is_err());
    let engine = open();
    check_recovery(&engine, &progress).unwrap();
    engine.close().unwrap();
}

#[test]
fn a_shorter_writer_delay_holds_at_once() {
    with_db(Config { wal_writer_delay: Duration::from_secs(10), ..small() }, |db| {
        task::sleep(Duration::from_secs(1));
        db.engine.retune(&small());
        task::sleep(Duration::from_millis(1));
        let mut session = db.session();
        db.table.insert(&mut session, row(1, 7, 0).row(), FILL).unwrap();
        session.commit(Durability::Deferred).unwrap();
        task::sleep(3 * small().wal_writer_delay);
        assert_eq!(db.engine.flush_lsn(), db.engine.insert_lsn());
    });
}
