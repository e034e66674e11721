//! A crash may take the newest deferred commits, whole. Nothing else is ever lost or half kept.

use std::collections::BTreeSet;
use std::time::Duration;

use surety_os::{clock, sim, task};
use surety_simulator::{Job, Sizes};

use crate::rig::{CRAMPED, GIDS, LOG, QUIET, Rig, VALUES, cut_at_every_io, settle, test, test_with};

#[test]
fn a_deferred_commit_is_visible_at_once_and_durable_once_waited_for() {
    test(|rig| {
        let mut client = rig.deferred();
        client.run("UPDATE t SET v = 1");
        assert_eq!([rig.run(VALUES), rig.fork(0).run(VALUES)], ["1 1 1", "0 0 0"]);
        assert_eq!(client.run("SELECT surety_last_commit_lsn() > pg_current_wal_flush_lsn()"), "t");
        client.run("SELECT surety_wait_durable()");
        assert_eq!(rig.fork(0).run(VALUES), "1 1 1");
    });
}

/// Runs `scenario`, which leaves a deferred commit of `v = 1` in two tables unflushed, with and without a safeguard.
fn only_the_safeguard_keeps_it_whole(safeguard: &'static str, scenario: fn(&Rig)) {
    for is_kept in [true, false] {
        test_with(0, CRAMPED, move |rig| {
            rig.load("big", 400);
            rig.run("CREATE TABLE other AS TABLE t");
            rig.run("CHECKPOINT");
            if !is_kept {
                sim::remove_safeguard(safeguard);
            }
            scenario(&rig);
            let is_whole = |after: Rig| after.run(VALUES) == after.run("SELECT v FROM other");
            assert_eq!((0..10).all(|seed| is_whole(rig.fork(seed))), is_kept);
        });
    }
}

#[test]
fn no_hint_claims_a_commit_before_its_record_is_durable() {
    only_the_safeguard_keeps_it_whole("hint-bit-rule", |rig| {
        let mut writer =
            rig.open("BEGIN; SET LOCAL synchronous_commit = off; UPDATE other SET v = 1; UPDATE t SET v = 1");
        // The rows are durable and their commit is not, so only a hint could make them look committed.
        rig.run("SELECT surety_wait_durable(pg_current_wal_insert_lsn())");
        rig.disk().stall_syncs(LOG);
        writer.run("COMMIT");
        let written = rig.machine.engine().stats().pages_written;
        rig.run("TABLE t");
        rig.totals("big");
        assert!(rig.machine.engine().stats().pages_written >= written + 2, "both pages were evicted");
    });
}

#[test]
fn no_page_of_the_commit_log_claims_a_commit_before_its_record_is_durable() {
    only_the_safeguard_keeps_it_whole("commit-log-lsn", |rig| {
        let mut writer = rig.open("BEGIN; SET LOCAL synchronous_commit = off; UPDATE t SET v = 1");
        // This holds the checkpoint after its flush of the log, and before it writes the commit log.
        rig.disk().stall_syncs("double-write");
        let checkpoint = rig.start("CHECKPOINT");
        settle();
        writer.run("UPDATE other SET v = 1; COMMIT");
        rig.disk().resume_syncs();
        checkpoint.join().unwrap();
    });
}

#[test]
fn a_table_dropped_or_emptied_beside_a_checkpoint_is_whole_or_gone_after_any_cut() {
    for (sql, gone) in [("DROP TABLE big", Err("42P01")), ("TRUNCATE big", Ok("0")), ("VACUUM FULL big", Ok("40"))] {
        test(move |rig| {
            rig.load("big", 40);
            rig.run("CHECKPOINT");
            let setup = |rig: &Rig| drop(rig.run("UPDATE big SET v = 1"));
            let race = |rig: &Rig| {
                let (checkpoint, removal) = (rig.connect(), rig.deferred());
                let jobs = [checkpoint.start("CHECKPOINT"), removal.start(sql)];
                jobs.map(Job::join)[1].is_ok()
            };
            cut_at_every_io(&rig, setup, race, |rig, &was_acknowledged| {
                let count = rig.attempt("SELECT count(*) FROM big");
                if count.as_deref().map_err(|error| error.state.code()) != gone {
                    assert!(!was_acknowledged, "{sql}");
                }
                if count.as_deref() != Ok("0") && (count.is_ok() || gone.is_ok()) {
                    assert_eq!(rig.totals("big"), "40|40");
                }
                assert!(count.as_ref().err().is_none_or(|error| error.state.code() == "42P01"), "{count:?}");
            });
        });
    }
}

#[test]
fn durable_work_never_outlives_a_deferred_commit_that_it_read() {
    for end in ["COMMIT", "PREPARE TRANSACTION 'g'"] {
        test(move |rig| {
            let setup = |rig: &Rig| drop(rig.deferred().run("UPDATE t SET v = 7 WHERE k = 1"));
            let copy =
                |rig: &Rig| rig.attempt(&format!("BEGIN; UPDATE t SET v = (SELECT max(v) FROM t) WHERE k = 2; {end}"));
            cut_at_every_io(&rig, setup, copy, |rig, copied| {
                if rig.run(GIDS) == "g" {
                    rig.run("COMMIT PREPARED 'g'");
                }
                let values = rig.run(VALUES);
                assert!(values == "7 7 0" || copied.is_err() && ["0 0 0", "7 0 0"].contains(&&*values), "{values}");
            });
        });
    }
}

#[test]
fn a_reader_never_sees_a_guaranteed_commit_that_could_still_vanish() {
    test(|rig| {
        rig.disk().stall_syncs(LOG);
        let commit = rig.start("UPDATE t SET v = 1");
        settle();
        assert_eq!(rig.run(VALUES), "0 0 0");
        rig.disk().resume_syncs();
        commit.join().unwrap();
        assert_eq!(rig.run(VALUES), "1 1 1");
    });
}

#[test]
fn a_deferred_commit_overtakes_a_guaranteed_one_only_if_it_does_not_build_on_it() {
    test(|rig| {
        rig.disk().stall_syncs(LOG);
        let guaranteed = rig.start("UPDATE t SET v = v + 1 WHERE k = 1");
        settle();
        let dependent = rig.deferred().start("UPDATE t SET v = v + 10 WHERE k = 1");
        rig.deferred().run("UPDATE t SET v = 5 WHERE k = 2");
        settle();
        assert!(!dependent.is_done());
        assert_eq!(rig.run(VALUES), "0 5 0");
        rig.disk().resume_syncs();
        guaranteed.join().and(dependent.join()).unwrap();
        assert_eq!(rig.run(VALUES), "11 5 0");
    });
}

#[test]
fn when_the_disk_stalls_deferred_commits_wait_and_so_keep_the_loss_window() {
    const DELAY: Duration = Duration::from_millis(20);
    for seed in 0..8 {
        test_with(seed, Sizes { wal_writer_delay: DELAY, ..QUIET }, move |rig| {
            let mut client = rig.deferred();
            let commits = Job::spawn(move || {
                let commit = |_| {
                    task::sleep(Duration::from_millis(1));
                    let sent = clock::now();
                    client.attempt("UPDATE t SET v = v + 1 WHERE k = 1").ok().map(|_| sent..clock::now())
                };
                (0..1000).map_while(commit).collect::<Vec<_>>()
            });
            task::sleep(Duration::from_millis(50 + 3 * seed));
            rig.disk().stall_syncs(LOG);
            task::sleep(100 * DELAY);
            let kept = rig.crash().number("SELECT max(v) FROM t") as usize;
            let lost = commits.join().split_off(kept);
            // Each commit happened between its request and its answer, which the scheduler may hold back.
            let span = lost[lost.len() - 1].start - lost[0].end;
            assert!(lost.len() > 1 && span <= 2 * DELAY, "{} lost, over {span:?}", lost.len());
        });
    }
}

#[test]
fn a_full_deferred_cache_makes_the_next_commit_wait() {
    test_with(0, Sizes { deferred_cache_entries: 4, ..QUIET }, |rig| {
        rig.disk().stall_syncs(LOG);
        let commits: Vec<_> = (10..20).map(|k| rig.deferred().start(&format!("INSERT INTO t VALUES ({k})"))).collect();
        settle();
        assert_eq!(commits.iter().filter(|commit| commit.is_done()).count(), 4);
        rig.disk().resume_syncs();
        assert!(commits.into_iter().all(|commit| commit.join().is_ok()));
    });
}

#[test]
fn a_sequence_never_repeats_a_value_that_a_committed_transaction_drew() {
    test(|mut rig| {
        let mut drawn = BTreeSet::new();
        for before in ["CREATE SEQUENCE s", "SELECT", "ALTER SEQUENCE s INCREMENT 3", "CHECKPOINT", "SELECT"] {
            rig.deferred().run(before);
            // The reservation is logged by a transaction that never asks for a flush.
            rig.run("BEGIN; SELECT nextval('s'); ROLLBACK");
            assert!(drawn.insert(rig.number("SELECT nextval('s')")), "after {before}");
            rig = rig.crash();
            assert!(drawn.insert(rig.number("SELECT nextval('s')")), "after {before}");
        }
    });
}
