//! Waiting, deadlocks, and the row locks of prepared transactions.

use std::time::Duration;

use surety_os::task;

use super::{Db, row, small, with_db};
use crate::IfLocked::{Fail, Wait};
use crate::LockMode::{AccessExclusive, AccessShare};
use crate::{Attempt, Durability, Error, LockMode, LockScope, LockTag, Result, RowId, RowLock, Session};

fn lock(session: &mut Session, object: u64, mode: LockMode) -> Result<()> {
    session.lock(LockTag::Object(object), mode, LockScope::Transaction, Wait)
}

/// Lets the task run until it waits.
fn start(work: impl FnOnce() + Send + 'static) -> task::Handle {
    let handle = task::spawn("", work).unwrap();
    task::sleep(Duration::from_millis(100));
    handle
}

fn is_locked(db: &Db, id: RowId) -> bool {
    match db.table.lock(&mut db.session(), id, RowLock::Update, Fail) {
        Err(Error::LockNotAvailable) => true,
        locked => locked.unwrap() != Attempt::Done(()),
    }
}

#[test]
fn a_deadlock_fails_the_first_to_look_and_frees_the_other() {
    with_db(small(), |db| {
        let (ids, mut first, mut second, table) =
            (db.load([row(1, 0, 0)]), db.session(), db.session(), db.table.clone());
        lock(&mut first, 1, AccessShare).unwrap();
        db.update(&mut second, ids[0], &row(1, 1, 0));
        let victim = start(move || {
            assert!(matches!(table.delete(&mut first, ids[0]), Err(Error::Deadlock(cycle)) if cycle.len() == 2))
        });
        lock(&mut second, 1, AccessExclusive).unwrap();
        victim.join();
    });
}

#[test]
fn a_cycle_through_a_queue_is_broken_by_reordering_it() {
    with_db(small(), |db| {
        let [mut a, mut b, mut c] = [0; 3].map(|_| db.session());
        lock(&mut a, 1, AccessShare).unwrap();
        lock(&mut c, 2, AccessExclusive).unwrap();
        let waiters = [
            start(move || lock(&mut b, 1, AccessExclusive).unwrap()),
            start(move || lock(&mut a, 2, AccessShare).unwrap()),
        ];
        lock(&mut c, 1, AccessShare).unwrap();
        drop(c);
        waiters.into_iter().for_each(task::Handle::join);
    });
}

#[test]
fn a_timeout_names_the_prepared_transaction_in_the_way_also_after_a_restart() {
    with_db(small(), |db| {
        let mut session = db.session();
        lock(&mut session, 1, AccessShare).unwrap();
        session.prepare("g", 0, 0).unwrap();
        let check = |db: &Db| {
            let mut session = db.session();
            session.limits.lock_timeout = Some(Duration::from_secs(3));
            assert!(
                matches!(lock(&mut session, 1, AccessExclusive), Err(Error::LockTimeout { prepared }) if prepared == ["g"])
            );
        };
        check(&db);
        let db = db.after_power_cut();
        check(&db);
        db.session().commit_prepared("g", 0).unwrap();
        lock(&mut db.session(), 1, AccessExclusive).unwrap();
    });
}

#[test]
fn a_prepared_key_share_lock_follows_its_row_through_updates_checkpoints_and_crashes() {
    for checkpoint_at in 0..4 {
        with_db(small(), move |db| {
            let (mut id, mut session) = (db.load([row(1, 0, 1500)])[0], db.session());
            assert_eq!(db.table.lock(&mut session, id, RowLock::KeyShare, Wait).unwrap(), Attempt::Done(()));
            session.prepare("g", 0, 0).unwrap();
            for round in 0..3 {
                if round == checkpoint_at {
                    db.engine.checkpoint().unwrap();
                }
                // Several versions in one transaction make the row move to another page.
                (0..3).for_each(|value| id = db.update(&mut session, id, &row(1, value, 1500)));
                session.commit(Durability::Guaranteed).unwrap();
            }
            db.table.vacuum(&mut session, &[]).unwrap();
            let others = db.load((2..12).map(|key| row(key, 0, 1500)));
            let db = db.after_power_cut();
            assert!(is_locked(&db, id) && !others.iter().any(|other| is_locked(&db, *other)));
            db.session().rollback_prepared("g", 0).unwrap();
            assert!(!is_locked(&db, id));
        });
    }
}

#[test]
fn rolling_back_to_a_savepoint_frees_only_the_locks_taken_since() {
    with_db(small(), |db| {
        let (ids, mut session) = (db.load([row(1, 0, 0), row(2, 0, 0)]), db.session());
        db.table.lock(&mut session, ids[0], RowLock::Share, Wait).unwrap();
        let savepoint = session.savepoint();
        ids.iter().for_each(|id| assert!(db.table.lock(&mut session, *id, RowLock::Update, Wait).is_ok()));
        lock(&mut session, 1, AccessExclusive).unwrap();
        session.rollback_to(savepoint);
        assert!(is_locked(&db, ids[0]) && !is_locked(&db, ids[1]));
        lock(&mut db.session(), 1, AccessExclusive).unwrap();
    });
}

#[test]
fn a_key_that_a_prepared_transaction_inserted_and_deleted_stays_claimed_also_after_a_restart() {
    with_db(small(), |db| {
        let insert = |db: &Db, session: &mut Session| {
            let id = db.table.insert(session, row(1, 0, 0).row(), super::FILL)?;
            session.limits.lock_timeout = Some(Duration::from_secs(1));
            db.engine.root_index().insert_unique(session, &db.table, b"key", id).map(|_| id)
        };
        let mut session = db.session();
        let id = insert(&db, &mut session).unwrap();
        session.snapshot();
        db.table.delete(&mut session, id).and_then(|_| session.prepare("g", 0, 0)).unwrap();
        assert!(matches!(insert(&db, &mut session), Err(Error::LockTimeout { .. })));
        let db = db.after_power_cut();
        assert!(matches!(insert(&db, &mut db.session()), Err(Error::LockTimeout { .. })));
    });
}

#[test]
fn a_stopped_engine_ends_every_wait() {
    with_db(small(), |db| {
        let (mut holder, mut waiter) = (db.session(), db.session());
        lock(&mut holder, 1, AccessExclusive).unwrap();
        waiter.limits.deadlock_timeout = Duration::from_secs(100_000);
        let waiting = start(move || assert!(matches!(lock(&mut waiter, 1, AccessShare), Err(Error::Stopped(_)))));
        db.engine.stop("a test");
        waiting.join();
    });
}
