//! The shared snapshot is right for everyone, and cleanup removes just what no snapshot needs.

use std::time::Duration;

use surety_os::{sim, task};
use surety_simulator::Job;

use crate::rig::{Rig, VALUES, settle, test};

#[test]
fn a_shared_snapshot_shows_a_prepared_transaction_to_nobody_not_even_its_own_connection() {
    test(|rig| {
        let mut owner = rig.open("BEGIN; UPDATE t SET v = 1 WHERE k = 1");
        rig.run("UPDATE t SET v = 2 WHERE k = 2");
        assert_eq!([owner.run(VALUES), rig.run(VALUES)], ["1 2 0", "0 2 0"]);
        owner.run("PREPARE TRANSACTION 'g'");
        assert_eq!([owner.run(VALUES), rig.run(VALUES)], ["0 2 0", "0 2 0"]);
        let mut old = rig.open("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM t");
        rig.run("COMMIT PREPARED 'g'");
        assert_eq!([owner.run(VALUES), rig.run(VALUES), old.run(VALUES)], ["1 2 0", "1 2 0", "0 2 0"]);
    });
}

/// Updates often enough to fill many pages, unless old versions are pruned, and gives the table's size.
fn churn(rig: &Rig) -> u64 {
    let mut client = rig.deferred();
    for _ in 0..500 {
        client.run("UPDATE t SET v = v + 1");
    }
    client.run("VACUUM t");
    rig.number("SELECT pg_relation_size('t')")
}

#[test]
fn space_comes_back_as_soon_as_a_long_reader_ends() {
    test(|rig| {
        let mut reader = rig.open("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM t");
        let bloated = churn(&rig);
        assert!(bloated > 3 * 8192);
        assert_eq!(reader.run(VALUES), "0 0 0");
        reader.run("COMMIT");
        assert!((0..4).all(|_| churn(&rig) <= bloated + 8192));
    });
}

#[test]
fn cleanup_does_not_pass_a_snapshot_that_is_being_taken() {
    test(|rig| {
        let reader = rig.open(VALUES);
        rig.run("UPDATE t SET v = 0");
        let pause = sim::pause_at("snapshot-taken");
        let read = reader.start(VALUES);
        pause.wait_reached();
        churn(&rig);
        drop(pause);
        let values = read.join().unwrap();
        assert!(values == "0 0 0" || values == "500 500 500", "{values}");
    });
}

#[test]
fn a_snapshot_older_than_an_index_still_finds_its_rows() {
    test(|rig| {
        let mut old = rig.open("SET enable_seqscan = off; BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT");
        rig.run("UPDATE t SET v = 5");
        rig.run("CREATE INDEX ON t (v)");
        let count = |v| format!("SELECT count(*) FROM t WHERE v = {v}");
        assert_eq!(rig.open("SET enable_seqscan = off").run(&count(5)), "3");
        assert_eq!([old.run(&count(0)), old.run(&count(5))], ["3", "0"]);
    });
}

#[test]
fn a_version_chain_does_not_lead_into_a_slot_that_another_row_has_taken() {
    test(|rig| {
        rig.run("BEGIN; UPDATE t SET v = 1 WHERE k = 1; ROLLBACK");
        rig.run("VACUUM t");
        rig.run("INSERT INTO t VALUES (4, 4)");
        let deleter = rig.open("BEGIN; DELETE FROM t WHERE k = 1");
        let updater = rig.open("SET enable_seqscan = off").start("UPDATE t SET v = 9 WHERE k = 1 RETURNING k");
        settle();
        deleter.start("COMMIT").join().unwrap();
        assert_eq!([updater.join().unwrap(), rig.run(VALUES)], ["", "0 0 4"]);
    });
}

#[test]
fn guaranteed_commits_become_visible_in_the_order_of_the_log() {
    test(|rig| {
        rig.disk().set_latency(Duration::from_millis(1));
        let writers = [1, 2, 3].map(|k| {
            let mut client = rig.connect();
            let mut commit = move |_| {
                client.run(&format!("UPDATE t SET v = v + 1 WHERE k = {k}"));
                client.run("SELECT surety_last_commit_lsn() - '0/0'").parse::<u64>().unwrap()
            };
            Job::spawn(move || (0..100).map(&mut commit).collect::<Vec<_>>())
        });
        let (mut reader, mut views) = (rig.connect(), Vec::new());
        while !writers.iter().all(Job::is_done) {
            views.push(reader.run(VALUES).split(' ').map(|count| count.parse().unwrap()).collect::<Vec<usize>>());
            task::sleep(Duration::from_micros(20));
        }
        let positions = writers.map(Job::join);
        for view in views {
            let halves = || positions.iter().zip(&view).map(|(all, &seen)| all.split_at(seen));
            let last_seen = halves().filter_map(|(seen, _)| seen.last()).max();
            assert!(halves().filter_map(|(_, unseen)| unseen.first()).all(|unseen| Some(unseen) > last_seen));
        }
    });
}

#[test]
fn vacuum_never_turns_aborted_crashed_or_undecided_work_into_committed_work() {
    test(|mut rig| {
        rig.run("BEGIN; INSERT INTO t VALUES (4, 4); DELETE FROM t WHERE k = 1; ROLLBACK");
        let crashed = rig.open("BEGIN; INSERT INTO t VALUES (5, 5); DELETE FROM t WHERE k = 2");
        rig.run("CHECKPOINT");
        rig = rig.crash();
        drop(crashed);
        rig.machine.skip_transaction_ids();
        rig.prepare("g", "INSERT INTO t VALUES (6, 6); DELETE FROM t WHERE k = 3");
        let running = rig.open("BEGIN; INSERT INTO t VALUES (7, 7)");
        rig.machine.skip_transaction_ids();
        rig.run("VACUUM");
        drop(running);
        for step in ["SELECT", "ROLLBACK PREPARED 'g'", "VACUUM"] {
            // The second checkpoint cuts the commit log as far as it may.
            for sql in [step, "CHECKPOINT", "CHECKPOINT"] {
                rig.run(sql);
            }
            rig = rig.crash();
            assert_eq!(rig.run("SELECT k FROM t ORDER BY k"), "1 2 3", "after {step}");
        }
    });
}

#[test]
fn statements_that_differ_only_in_a_literal_that_matters_do_not_share_a_plan() {
    test(|rig| {
        let mut client = rig.open(
            "UPDATE t SET v = 10 - k; CREATE INDEX ON t (k) WHERE v = 9; SET enable_seqscan = off;
             CREATE SCHEMA other; CREATE TABLE other.t AS SELECT 42 AS k",
        );
        for _ in 0..10 {
            for (sql, answer) in [
                ("SELECT k, v FROM t ORDER BY 1 LIMIT 1", "1|9"),
                ("SELECT k, v FROM t ORDER BY 2 LIMIT 1", "3|7"),
                ("SELECT k FROM t WHERE v = 9", "1"),
                ("SELECT k FROM t WHERE v = 8", "2"),
                ("SELECT pg_typeof(1)", "integer"),
                ("SELECT pg_typeof(10000000000)", "bigint"),
                ("SELECT pg_typeof(1.5)", "numeric"),
                ("SELECT max(k) FROM t", "3"),
                ("SET search_path = other", ""),
                ("SELECT max(k) FROM t", "42"),
                ("RESET search_path", ""),
            ] {
                assert_eq!(client.run(sql), answer, "{sql}");
            }
        }
    });
}
