//! A coordinator can always learn what became of a transaction, and one that it forgets harms nothing else.

use std::time::Duration;

use surety_os::task;
use surety_simulator::Sizes;

use crate::rig::{GIDS, LOG, QUIET, VALUES, settle, test, test_with};

#[test]
fn an_outcome_can_be_learned_after_its_reply_is_lost_and_its_log_is_gone() {
    test(|mut rig| {
        for gid in ["yes", "no", "open"] {
            rig.prepare(gid, "INSERT INTO t SELECT max(k) + pg_backend_pid(), 1 FROM t");
        }
        rig.run("COMMIT PREPARED 'yes'");
        rig.run("ROLLBACK PREPARED 'no'");
        for _ in 0..2 {
            rig = rig.crash();
            let outcomes = "SELECT surety_prepared_outcome(gid) FROM unnest('{yes,no,open,never}'::text[]) AS gid";
            assert_eq!(rig.run(outcomes), "committed rolled back prepared NULL");
            let retry = rig.connect().refuse("COMMIT PREPARED 'no'", "42704");
            assert_eq!(retry.detail.as_deref(), Some("It was already rolled back."));
            rig.run("CHECKPOINT");
        }
    });
}

#[test]
fn a_prepared_read_only_branch_stays_listed_but_holds_back_no_cleanup() {
    test(|mut rig| {
        rig.run("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; TABLE t; PREPARE TRANSACTION 'g'");
        let mut client = rig.deferred();
        for _ in 0..1000 {
            client.run("UPDATE t SET v = v + 1");
        }
        assert_eq!(client.run("SELECT pg_relation_size('t')"), "8192");
        drop(client);
        rig = rig.crash();
        assert_eq!(rig.run(GIDS), "g");
        assert!(rig.is_blocked("DROP TABLE t"));
        rig.run("COMMIT PREPARED 'g'");
        assert!(!rig.is_blocked("DROP TABLE t"));
    });
}

#[test]
fn a_forgotten_prepared_transaction_bloats_no_table_pins_no_log_and_still_commits() {
    const MAX_WAL_BYTES: u64 = 1 << 20;
    test_with(
        0,
        Sizes { max_wal_bytes: MAX_WAL_BYTES, wal_writer_delay: Duration::from_millis(10), ..QUIET },
        |mut rig| {
            rig.run("CREATE TABLE busy (k int PRIMARY KEY, v int); INSERT INTO busy SELECT generate_series(0, 999), 0");
            rig.prepare("forgotten", "UPDATE t SET v = 1; INSERT INTO busy VALUES (-1, 0)");
            let (size, mut client) = (rig.number("SELECT pg_relation_size('busy')"), rig.deferred());
            for n in 0..100_000 {
                client.run(&format!("UPDATE busy SET v = v + 1 WHERE k = {}", n * 7 % 1000));
            }
            drop(client);
            assert!(rig.number("SELECT pg_relation_size('busy')") <= 3 * size);
            assert!(rig.machine.engine().insert_lsn().0 > 3 * MAX_WAL_BYTES, "enough was logged to need recycling");
            assert!(rig.disk().files(LOG).iter().map(|(_, bytes)| bytes).sum::<u64>() <= 2 * MAX_WAL_BYTES);
            task::sleep(Duration::from_secs(3600));
            rig = rig.crash();
            rig.run("COMMIT PREPARED 'forgotten'");
            assert_eq!([rig.run(VALUES), rig.run("SELECT count(*), sum(v) FROM busy")], ["1 1 1", "1001|100000"]);
        },
    );
}

#[test]
fn whoever_waits_behind_a_prepared_transaction_is_shown_and_told_its_gid() {
    test(|mut rig| {
        rig.prepare("culprit", "UPDATE t SET v = 1");
        rig = rig.crash();
        let mut victim = rig.open("SET lock_timeout = '10s'");
        let pid = victim.run("SELECT pg_backend_pid()");
        let update = victim.start("UPDATE t SET v = 2");
        settle();
        assert_eq!(rig.run("SELECT gid, blocked_pids, age > '0' FROM surety_in_doubt"), format!("culprit|{{{pid}}}|t"));
        assert!(update.join().unwrap_err().detail.as_ref().unwrap().contains("\"culprit\""));
    });
}
