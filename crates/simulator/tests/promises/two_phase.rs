//! A prepared transaction has one outcome, whatever races with it and whenever the power goes.

use std::time::Duration;

use surety_os::{SimDisk, sim, task};
use surety_simulator::Job;

use crate::rig::{GIDS, QUIET, Rig, VALUES, cut_at_every_io, settle, test, test_with};

/// Holds `sql` between its log record and its effect in memory, lets a checkpoint run, and then crashes.
fn checkpoint_in_the_gap(rig: Rig, point: &'static str, sql: &str) -> Rig {
    let pause = sim::pause_at(point);
    let statement = rig.start(sql);
    pause.wait_reached();
    let checkpoint = rig.start("CHECKPOINT");
    settle();
    drop(pause);
    statement.join().unwrap();
    checkpoint.join().unwrap();
    rig.crash()
}

#[test]
fn a_checkpoint_does_not_pass_a_commit_that_is_logged_but_not_applied() {
    test(|rig| assert_eq!(checkpoint_in_the_gap(rig, "commit-logged", "UPDATE t SET v = 1").run(VALUES), "1 1 1"));
}

#[test]
fn a_checkpoint_does_not_pass_a_prepare_or_an_outcome_that_is_logged_but_not_applied() {
    test(|mut rig| {
        for (outcome, values) in [("ROLLBACK", "0 0 0"), ("COMMIT", "1 1 1")] {
            rig = checkpoint_in_the_gap(rig, "prepare-logged", "BEGIN; UPDATE t SET v = 1; PREPARE TRANSACTION 'g'");
            assert_eq!([rig.run(GIDS), rig.run(VALUES)], ["g", "0 0 0"]);
            rig = checkpoint_in_the_gap(rig, "outcome-logged", &format!("{outcome} PREPARED 'g'"));
            assert_eq!([rig.run(GIDS), rig.run(VALUES)], ["", values]);
        }
    });
}

#[test]
fn a_checkpoint_cut_at_any_io_restores_each_prepared_transaction_once() {
    test(|rig| {
        rig.prepare("saved", "UPDATE t SET v = 1 WHERE k = 1");
        rig.run("CHECKPOINT");
        let setup = |rig: &Rig| rig.prepare("logged", "UPDATE t SET v = 2 WHERE k = 2");
        cut_at_every_io(
            &rig,
            setup,
            |rig| drop(rig.attempt("CHECKPOINT")),
            |rig, ()| {
                assert_eq!(rig.run(GIDS), "logged saved");
                rig.run("COMMIT PREPARED 'saved'");
                rig.run("COMMIT PREPARED 'logged'");
                assert_eq!(rig.run(VALUES), "1 2 0");
            },
        );
    });
}

#[test]
fn a_prepared_transaction_outlives_the_log_that_it_was_written_in() {
    test(|mut rig| {
        rig.prepare("g", "UPDATE t SET v = 1");
        let first_segment = rig.disk().files("pg_wal/0").remove(0);
        rig = rig.crash();
        rig.load("big", 1000);
        rig.run("CHECKPOINT");
        assert!(!rig.disk().files("pg_wal/0").contains(&first_segment));
        rig = rig.crash();
        rig.run("COMMIT PREPARED 'g'");
        rig = rig.crash();
        assert_eq!([rig.run(GIDS), rig.run(VALUES)], ["", "1 1 1"]);
    });
}

#[test]
fn two_hundred_savepoints_keep_their_fates_through_prepare_and_restarts() {
    for checkpoint in ["SELECT", "CHECKPOINT"] {
        test(move |mut rig| {
            let ends = ["ROLLBACK TO s", "RELEASE s", "SELECT", "SELECT"];
            let step = |n: usize| format!("SAVEPOINT s; INSERT INTO t VALUES ({}, {n}); {}", n + 10, ends[n % 4]);
            rig.prepare("g", &(0..200).map(step).collect::<Vec<_>>().join("; "));
            rig.run(checkpoint);
            rig = rig.crash();
            let totals = "SELECT count(*), sum(v) FROM t";
            let mut before = rig.open(&format!("BEGIN ISOLATION LEVEL REPEATABLE READ; {totals}"));
            rig.run("COMMIT PREPARED 'g'");
            assert_eq!([rig.run(totals), before.run(totals)], ["153|15000", "3|0"]);
            drop(before);
            assert_eq!(rig.crash().run(totals), "153|15000");
        });
    }
}

#[test]
fn a_race_of_prepare_commit_and_rollback_has_one_winner_and_leaks_no_lock() {
    test(|rig| {
        rig.disk().set_latency(Duration::from_micros(200));
        let mut commits = 0;
        for _ in 0..100 {
            let prepare = rig.open("BEGIN; UPDATE t SET v = v + 1").start("PREPARE TRANSACTION 'g'");
            let finishers = ["COMMIT", "ROLLBACK", "COMMIT"].map(|verb| {
                let mut client = rig.connect();
                let mut finish = move || client.attempt(&format!("{verb} PREPARED 'g'")).map_err(|error| error.state);
                Job::spawn(move || {
                    (0..200).any(|_| {
                        task::sleep(Duration::from_micros(50));
                        finish().inspect_err(|state| assert!(["42704", "55000"].contains(&state.code()))).is_ok()
                    })
                })
            });
            prepare.join().unwrap();
            let won = finishers.map(|job| job.join());
            assert_eq!(won.iter().filter(|won| **won).count(), 1);
            commits += u64::from(!won[1]);
            assert_eq!(rig.number("SELECT min(v) FROM t"), commits);
            assert!(!rig.is_blocked("LOCK TABLE t; DELETE FROM t"));
        }
        assert!((1..100).contains(&commits), "each side wins at times");
    });
}

#[test]
fn a_transaction_cannot_be_finished_before_its_prepare_is_durable() {
    test(|rig| {
        let pause = sim::pause_at("prepare-logged");
        let prepare = rig.start("BEGIN; UPDATE t SET v = 1; PREPARE TRANSACTION 'g'");
        pause.wait_reached();
        assert!(rig.attempt("COMMIT PREPARED 'g'").is_err());
        assert_eq!(rig.run(GIDS), "");
        drop(pause);
        prepare.join().unwrap();
        assert_eq!([rig.run(GIDS), rig.run(VALUES)], ["g", "0 0 0"]);
    });
}

#[test]
fn replay_tells_two_uses_of_a_gid_apart() {
    for gid in [String::new(), "g".to_owned(), "é".repeat(512)] {
        test(move |mut rig| {
            rig.prepare(&gid, "UPDATE t SET v = 1 WHERE k = 1");
            rig.run(&format!("COMMIT PREPARED '{gid}'"));
            rig.prepare(&gid, "UPDATE t SET v = 2 WHERE k = 2");
            rig = rig.crash();
            assert_eq!(rig.run("SELECT count(*), min(gid) FROM pg_prepared_xacts"), format!("1|{gid}"));
            rig.run(&format!("ROLLBACK PREPARED '{gid}'"));
            assert_eq!(rig.crash().run(VALUES), "1 0 0");
        });
    }
}

#[test]
fn a_refused_prepare_has_the_sqlstate_that_xa_drivers_expect_and_leaves_nothing() {
    test(|rig| {
        rig.run("CREATE TABLE child (k int REFERENCES t DEFERRABLE INITIALLY DEFERRED)");
        rig.prepare("taken", "SELECT");
        let too_long = "x".repeat(1025);
        for (key, gid, state) in [(1, "taken", "42710"), (1, &too_long, "22023"), (9, "g", "23503")] {
            let mut client = rig.open(&format!("BEGIN; INSERT INTO child VALUES ({key})"));
            client.refuse(&format!("PREPARE TRANSACTION '{gid}'"), state);
            assert_eq!([client.run(GIDS), client.run("SELECT count(*) FROM child")], ["taken", "0"]);
            assert!(!rig.is_blocked("LOCK TABLE t, child"));
        }
        rig.connect().refuse("COMMIT PREPARED 'g'", "42704");
    });
}

#[test]
fn a_commit_prepared_that_the_server_dies_in_tells_the_coordinator_to_retry() {
    test(|rig| {
        rig.prepare("g", "UPDATE t SET v = 1");
        let commit = |rig: &Rig| rig.attempt("COMMIT PREPARED 'g'");
        cut_at_every_io(
            &rig,
            |_| {},
            commit,
            |rig, first| {
                assert!(first.as_ref().err().is_none_or(|error| error.state.code().starts_with("08")), "{first:?}");
                match commit(rig) {
                    Ok(_) => assert!(first.is_err()),
                    Err(error) => assert_eq!(error.detail.as_deref(), Some("It was already committed.")),
                }
                assert_eq!(rig.run(VALUES), "1 1 1");
            },
        );
    });
}

#[test]
fn prepared_ddl_keeps_its_files_until_the_outcome_and_no_longer() {
    let cases = [("COMMIT", "made", "dropped", "0|NULL"), ("ROLLBACK", "dropped", "made", "40|0")];
    for (seed, checkpoint) in [(0, "SELECT"), (1, "CHECKPOINT")] {
        for (outcome, kept, gone, truncated) in cases {
            test_with(seed, QUIET, move |mut rig| {
                rig.load("dropped", 40);
                rig.load("truncated", 40);
                rig.run("CHECKPOINT");
                let files = rig.disk().files("data/").len();
                rig.prepare(
                    "g",
                    "CREATE TABLE made (k int PRIMARY KEY, v int, filler text UNIQUE);
                    INSERT INTO made SELECT * FROM dropped; DROP TABLE dropped; TRUNCATE truncated",
                );
                rig.run(checkpoint);
                rig = rig.crash().reboot(SimDisk::cut_power);
                rig.connect().refuse("TABLE made", "42P01");
                rig.run(&format!("{outcome} PREPARED 'g'"));
                for _ in 0..2 {
                    assert_eq!([rig.totals(kept), rig.totals("truncated")], ["40|0", truncated]);
                    rig.connect().refuse(&format!("TABLE {gone}"), "42P01");
                    rig = rig.crash();
                }
                rig.run("CHECKPOINT");
                assert!(rig.disk().files("data/").len() <= files, "{:?}", rig.disk().files("data/"));
            });
        }
    }
}

#[test]
fn a_prepare_and_its_outcome_each_cost_one_sync_of_the_log_and_no_file() {
    test(|rig| {
        // The first segments are made ahead, in the background.
        settle();
        let (mut client, all, log) = (rig.connect(), rig.disk().counts(""), rig.disk().counts("pg_wal/0"));
        for verb in ["COMMIT", "ROLLBACK"].repeat(50) {
            client.run("BEGIN; UPDATE t SET v = v + 1 WHERE k = 1; PREPARE TRANSACTION 'g'");
            client.run(&format!("{verb} PREPARED 'g'"));
        }
        assert_eq!(rig.disk().counts("").creations, all.creations);
        assert_eq!(
            [rig.disk().counts("").syncs - all.syncs, rig.disk().counts("pg_wal/0").syncs - log.syncs],
            [200; 2]
        );
    });
}

#[test]
fn replaying_two_phase_commits_costs_no_more_files_or_syncs_than_replaying_one() {
    test(|rig| {
        let mut client = rig.connect();
        let mut cost_after = |transactions: std::ops::Range<u32>| {
            for n in transactions {
                client.run(&format!("BEGIN; UPDATE t SET v = v + 1 WHERE k = 1; PREPARE TRANSACTION 'g{n}'"));
                client.run(&format!("COMMIT PREPARED 'g{n}'"));
                client.run(&format!("BEGIN; SELECT FROM t WHERE k = 2 FOR SHARE; PREPARE TRANSACTION 'open{n}'"));
            }
            let replayed = rig.fork(0);
            settle();
            (replayed.disk().counts("").creations, replayed.disk().counts("").syncs)
        };
        assert_eq!(cost_after(0..1), cost_after(1..200));
    });
}
