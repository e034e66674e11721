//! A prepared transaction keeps exactly its locks through any crash.

use crate::rig::{Rig, VALUES, settle, test};

/// Runs `check` now, after replay from the log, and after recovery from a checkpoint.
fn at_each_stage(mut rig: Rig, check: impl Fn(&Rig)) -> Rig {
    check(&rig);
    rig = rig.crash();
    check(&rig);
    rig.run("CHECKPOINT");
    rig = rig.crash();
    check(&rig);
    rig
}

#[test]
fn each_kind_of_lock_survives_a_crash_and_its_waiter_wakes_at_the_outcome() {
    let row = |strength| format!("SELECT FROM t WHERE k = 1 FOR {strength}");
    let table = |mode| format!("LOCK TABLE t IN {mode} MODE");
    // What is held, the weakest request that must wait, and the strongest that must not.
    let cases = [
        [row("KEY SHARE"), row("UPDATE"), row("NO KEY UPDATE")],
        [row("SHARE"), row("NO KEY UPDATE"), row("SHARE")],
        [row("NO KEY UPDATE"), row("SHARE"), row("KEY SHARE")],
        [row("UPDATE"), row("KEY SHARE"), "DELETE FROM t WHERE k = 2".into()],
        ["UPDATE t SET v = 1 WHERE k = 1".into(), row("SHARE"), row("KEY SHARE")],
        ["DELETE FROM t WHERE k = 1".into(), row("KEY SHARE"), "TABLE t".into()],
        ["INSERT INTO t VALUES (9)".into(), "INSERT INTO t VALUES (9)".into(), "INSERT INTO t VALUES (8)".into()],
        [table("ACCESS SHARE"), table("ACCESS EXCLUSIVE"), table("EXCLUSIVE")],
        [table("ROW SHARE"), table("EXCLUSIVE"), table("SHARE ROW EXCLUSIVE")],
        [table("ROW EXCLUSIVE"), table("SHARE"), table("SHARE UPDATE EXCLUSIVE")],
        [table("SHARE UPDATE EXCLUSIVE"), table("SHARE UPDATE EXCLUSIVE"), table("ROW EXCLUSIVE")],
        [table("SHARE"), table("ROW EXCLUSIVE"), table("SHARE")],
        [table("SHARE ROW EXCLUSIVE"), table("ROW EXCLUSIVE"), table("ROW SHARE")],
        [table("EXCLUSIVE"), table("ROW SHARE"), table("ACCESS SHARE")],
        [table("ACCESS EXCLUSIVE"), table("ACCESS SHARE"), "SELECT".into()],
        [1, 1, 2].map(|key| format!("SELECT pg_advisory_xact_lock({key})")),
    ];
    test(move |mut rig| {
        for [held, conflicting, compatible] in cases {
            rig.prepare("g", &held);
            rig = at_each_stage(rig, |rig| {
                assert!(rig.is_blocked(&conflicting) && !rig.is_blocked(&compatible), "{held}")
            });
            let waiter = rig.start(&format!("BEGIN; {conflicting}; ROLLBACK"));
            settle();
            assert!(!waiter.is_done(), "{held}");
            rig.run("ROLLBACK PREPARED 'g'");
            waiter.join().unwrap();
        }
    });
}

#[test]
fn a_lock_taken_under_a_savepoint_goes_with_it() {
    test(|rig| {
        rig.prepare(
            "g",
            "SELECT FROM t WHERE k = 1 FOR KEY SHARE; SAVEPOINT kept; SELECT FROM t WHERE k = 2 FOR UPDATE;
            SAVEPOINT undone; SELECT FROM t FOR UPDATE; LOCK TABLE t; ROLLBACK TO undone",
        );
        at_each_stage(rig, |rig| {
            assert_eq!(rig.run("SELECT k FROM t ORDER BY k FOR UPDATE SKIP LOCKED"), "3");
            assert_eq!(rig.run("SELECT k FROM t ORDER BY k FOR SHARE SKIP LOCKED"), "1 3");
        });
    });
}

#[test]
fn a_crash_removes_an_updater_and_keeps_the_prepared_key_share_beside_it() {
    test(|mut rig| {
        let updater = rig.open("BEGIN; UPDATE t SET v = 1 WHERE k = 1");
        rig.prepare("g", "SELECT FROM t WHERE k = 1 FOR KEY SHARE");
        rig = rig.crash();
        drop(updater);
        at_each_stage(rig, |rig| {
            assert_eq!(rig.run(VALUES), "0 0 0");
            assert!(rig.is_blocked("DELETE FROM t WHERE k = 1") && !rig.is_blocked("UPDATE t SET v = 2"));
        });
    });
}

#[test]
fn a_prepared_key_share_follows_its_row_through_updates_moves_and_vacuum() {
    test(|rig| {
        rig.load("parent", 40);
        let mut early = rig.open("BEGIN; UPDATE parent SET v = 1 WHERE k = 1");
        rig.prepare("g", "SELECT FROM parent WHERE k = 1 FOR KEY SHARE");
        early.run("COMMIT");
        drop(early);
        at_each_stage(rig, |rig| {
            assert_eq!(
                rig.run("SELECT min(k), count(*) FROM (SELECT k FROM parent FOR UPDATE SKIP LOCKED) AS free"),
                "2|39"
            );
            rig.run("UPDATE parent SET v = v + 1 WHERE k = 1");
            rig.run("UPDATE parent SET filler = filler || repeat(md5(v::text), 10)");
            rig.run("VACUUM parent");
        });
    });
}

#[test]
fn one_parent_row_takes_any_number_of_foreign_key_locks_without_a_write() {
    test(|mut rig| {
        rig.run("CREATE TABLE child (k int REFERENCES t)");
        rig.run("CHECKPOINT");
        let (stamps, mut client) = (rig.run("SELECT ctid, xmin, xmax FROM t"), rig.deferred());
        for n in 0..3000 {
            let end = if n % 10 == 0 { format!("PREPARE TRANSACTION '{n}'") } else { "COMMIT".to_owned() };
            client.run(&format!("BEGIN; INSERT INTO child VALUES (1); {end}"));
        }
        client.run("DELETE FROM child; SET synchronous_commit = on");
        assert_eq!(client.run("SELECT ctid, xmin, xmax FROM t"), stamps);
        drop(client);
        rig = rig.crash();
        for n in (0..3000).step_by(10) {
            assert!(rig.is_blocked("SELECT FROM t FOR UPDATE"));
            rig.run(&format!("ROLLBACK PREPARED '{n}'"));
        }
        assert!(!rig.is_blocked("SELECT FROM t FOR UPDATE"));
    });
}
