//! Tables stay small without tending.

use std::time::Duration;

use surety_os::task;

use crate::rig::{QUIET, Rig, test_with};

fn test(body: impl FnOnce(Rig) + 'static) {
    test_with(0, surety_simulator::Sizes { wal_writer_delay: Duration::from_millis(200), ..QUIET }, body);
}

fn runs(rig: &Rig, table: &str) -> String {
    rig.run(&format!("SELECT autovacuum_count, autoanalyze_count FROM pg_stat_user_tables WHERE relname = '{table}'"))
}

fn nap() {
    task::sleep(Duration::from_secs(20));
}

#[test]
fn a_queue_and_its_index_level_off() {
    test(|rig| {
        let mut client = rig.open("CREATE TABLE q (id serial PRIMARY KEY, body text)");
        let sizes = [0; 8].map(|_| {
            client.run("INSERT INTO q (body) SELECT 'x' FROM generate_series(1, 2500)");
            client.run("DELETE FROM q");
            task::sleep(Duration::from_secs(1));
            rig.number("SELECT pg_total_relation_size('q')")
        });
        assert!(sizes[7] < sizes[0] * 3 / 2, "{sizes:?}");
    });
}

#[test]
fn dead_rows_are_remembered_across_a_crash_and_a_table_can_opt_out() {
    test(|rig| {
        rig.load("a", 200);
        rig.load("b", 200);
        rig.run("ALTER TABLE b SET (autovacuum_enabled = off); DELETE FROM a WHERE k > 160; DELETE FROM b");
        rig.run("CHECKPOINT");
        rig.run("DELETE FROM a WHERE k > 120");
        let rig = rig.crash();
        nap();
        assert_eq!([runs(&rig, "a"), runs(&rig, "b"), runs(&rig, "t")], ["1|1", "0|0", "0|0"]);
        assert_eq!(rig.run("SELECT n_live_tup, n_dead_tup FROM pg_stat_user_tables WHERE relname = 'a'"), "120|0");
    });
}

#[test]
fn a_rolled_back_load_is_cleaned_up() {
    test(|rig| {
        rig.run("BEGIN; INSERT INTO t SELECT n, 0 FROM generate_series(4, 1000) AS n; ROLLBACK");
        let size = rig.number("SELECT pg_relation_size('t')");
        nap();
        rig.run("INSERT INTO t SELECT n, 0 FROM generate_series(4, 800) AS n");
        assert_eq!(rig.number("SELECT pg_relation_size('t')"), size);
    });
}

#[test]
fn a_vacuum_that_a_snapshot_holds_back_is_not_repeated_until_that_ends() {
    test(|rig| {
        rig.load("a", 200);
        let reader = rig.open("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1 FROM t");
        rig.run("DELETE FROM a");
        (0..3).for_each(|_| nap());
        assert_eq!(runs(&rig, "a"), "1|1");
        drop(reader);
        (0..3).for_each(|_| nap());
        assert_eq!(runs(&rig, "a"), "2|1");
    });
}

#[test]
fn autovacuum_gives_way_to_a_waiting_lock() {
    test_with(0, crate::rig::CRAMPED, |rig| {
        rig.load("a", 2100);
        rig.run("DELETE FROM a");
        rig.disk().set_latency(Duration::from_millis(20));
        while rig.number("SELECT count(*) FROM pg_locks WHERE mode = 'ShareUpdateExclusiveLock'") == 0 {
            task::sleep(Duration::from_millis(50));
        }
        let _holder = rig.open("BEGIN; LOCK a");
        assert_eq!(runs(&rig, "a"), "0|0");
    });
}
