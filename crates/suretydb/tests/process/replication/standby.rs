//! Standbys: following, reading, synchronous commit and failover.

use rustix::process::Signal;

use super::*;
use crate::harness::code;

const SYNCHRONOUS: &str = "synchronous_standby_names=twin";

#[test]
fn killing_a_primary_under_load_loses_nothing_that_its_synchronous_standby_confirmed() {
    let mut primary = Server::start(&[SYNCHRONOUS]);
    let client = &mut open_bank(&primary);
    let standby = standby_of(&primary, "application_name=twin", &[]);
    wait_until(client, "SELECT state, sync_state FROM pg_stat_replication", "streaming|sync");
    rows(client, "RESET synchronous_commit; BEGIN; CREATE TABLE undone (); PREPARE TRANSACTION 'undone'");
    rows(client, "ROLLBACK PREPARED 'undone'");
    let load = Load::start(&primary);
    load.await_more(500);
    primary.stop(Signal::KILL);
    let acknowledged = load.stop();

    let client = &mut standby.connect();
    assert_eq!(rows(client, "SELECT pg_promote()"), "t");
    acknowledged.check(client);
    assert_eq!(rows(client, "SELECT surety_prepared_outcome('undone')"), "rolled back");
}

#[test]
fn a_commit_that_no_standby_confirms_never_reports_success() {
    let primary = Server::start(&[SYNCHRONOUS]);
    let client = &mut open_bank(&primary);
    rows(client, "RESET synchronous_commit");
    let insert = |id| format!("INSERT INTO transfers VALUES ({id})");
    let (prepare, finish) = (format!("BEGIN; {}; PREPARE TRANSACTION 'g'", insert(2)), "COMMIT PREPARED 'g'");
    let cancel = "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
    // A coordinator would take the usual answer to its retry for a confirmation.
    for sql in [&insert(1), &prepare, finish, finish] {
        thread::scope(|scope| {
            scope.spawn(|| wait_until(&mut primary.connect(), cancel, "t"));
            assert_eq!(code(client.batch_execute(sql)), "08007", "{sql}");
        });
    }

    let standby = standby_of(&primary, "application_name=twin", &[]);
    rows(client, "SET synchronous_commit = remote_apply");
    let reader = &mut standby.connect();
    for id in 3..30 {
        rows(client, &insert(id));
        assert_eq!(rows(reader, "SELECT count(*) FROM transfers"), id.to_string());
    }
}

#[test]
fn a_commit_is_hidden_while_it_awaits_its_standby_and_outlasts_a_checkpoint_and_a_crash() {
    let mut primary = Server::start(&[SYNCHRONOUS]);
    let client = &mut open_bank(&primary);
    rows(client, "BEGIN; INSERT INTO transfers VALUES (1); PREPARE TRANSACTION 'g'");
    let commits = ["COMMIT PREPARED 'g'", "BEGIN; SAVEPOINT s; INSERT INTO transfers VALUES (2); COMMIT"];
    let waiters = commits.map(|sql| {
        let mut waiter = primary.connect();
        thread::spawn(move || waiter.batch_execute(sql).is_ok())
    });
    wait_until(client, "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'", "2");
    rows(client, "CHECKPOINT");
    assert_eq!(rows(client, "SELECT count(*) FROM transfers"), "0");
    assert_eq!(code(client.batch_execute("BEGIN; LOCK transfers NOWAIT")), "55P03");
    primary.stop(Signal::KILL);
    assert_eq!(waiters.map(|waiter| waiter.join().unwrap()), [false; 2]);

    primary.restart(&[]);
    let survivors = "SELECT sum(id), (SELECT count(*) FROM pg_prepared_xacts) FROM transfers";
    assert_eq!(rows(&mut primary.connect(), survivors), "3|0");
}

#[test]
fn a_standby_shows_whole_transactions_and_resumes_after_any_break() {
    let mut primary = Server::start(&["max_wal_size=2MB"]);
    let client = &mut open_bank(&primary);
    rows(client, "SELECT pg_create_physical_replication_slot('twin', true)");
    let settings = ["restore_url=", "primary_slot_name=twin", "shared_buffers=1MB", "max_wal_size=2MB", QUICK_RETRY];
    let mut standby = standby_of(&primary, "", &settings);
    let load = Load::start(&primary);
    for round in 0..4 {
        wait_until(client, "SELECT active FROM pg_replication_slots", "t");
        load.await_more(100);
        audit(&mut standby.connect());
        if round % 2 == 0 {
            assert_eq!(rows(client, "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_replication"), "t");
        } else {
            standby.stop(if round == 1 { Signal::KILL } else { Signal::INT });
            for sql in ["SELECT pg_switch_wal()", "CHECKPOINT", "SELECT pg_switch_wal()", "CHECKPOINT"] {
                rows(client, sql);
            }
            standby.restart(&settings);
        }
    }
    load.stop();
    let reader = &mut standby.connect();
    catch_up(client, reader);
    assert_eq!(rows(reader, DIGEST), rows(client, DIGEST));

    rows(client, "SET synchronous_commit = off; CREATE TABLE last_word AS SELECT 'goodbye' AS word");
    assert!(primary.stop(Signal::INT).success());
    assert_eq!(rows(reader, "SELECT pg_promote()"), "t");
    assert_eq!(rows(reader, "UPDATE last_word SET word = word || '!' RETURNING word"), "goodbye!");
}

#[test]
fn a_standby_refuses_every_write_until_it_is_promoted() {
    let primary = Server::start(&[]);
    let client = &mut open_bank(&primary);
    rows(client, "CREATE SEQUENCE s; CREATE TEMP TABLE mine ()");
    rows(client, "BEGIN ISOLATION LEVEL SERIALIZABLE; INSERT INTO transfers VALUES (1); PREPARE TRANSACTION 'g'");
    let standby = standby_of(&primary, "", &[]);
    let reader = &mut standby.connect();
    assert_eq!(
        rows(reader, "SELECT pg_is_in_recovery(), current_setting('in_hot_standby'), gid FROM pg_prepared_xacts"),
        "t|on|g"
    );
    for (sql, expected) in [
        ("DELETE FROM accounts", "25006"),
        ("SELECT * FROM accounts FOR UPDATE", "25006"),
        ("CREATE TEMP TABLE t ()", "25006"),
        ("SELECT nextval('s')", "25006"),
        ("SELECT pg_current_xact_id()", "25006"),
        ("ANALYZE", "25006"),
        ("LISTEN news", "25006"),
        ("BEGIN; LOCK accounts", "25006"),
        ("BEGIN; PREPARE TRANSACTION 'h'", "25006"),
        ("COMMIT PREPARED 'g'", "25006"),
        ("BEGIN READ WRITE", "0A000"),
        ("BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT 1", "0A000"),
        ("SELECT pg_switch_wal()", "55000"),
    ] {
        assert_eq!(code(reader.batch_execute(sql)), expected, "{sql}");
        rows(reader, "ROLLBACK");
    }
    assert_eq!(code(client.batch_execute("SELECT pg_promote()")), "55000");

    assert_eq!(rows(reader, "SELECT pg_promote()"), "t");
    rows(reader, "COMMIT PREPARED 'g'");
    assert_eq!(rows(reader, "INSERT INTO transfers SELECT max(id) + 1 FROM transfers RETURNING id"), "2");
    assert_eq!(rows(&mut standby.connect(), "SELECT count(*) FROM pg_class WHERE relname = 'mine'"), "0");
}

#[test]
fn a_reader_that_holds_up_replay_for_too_long_is_ended() {
    let primary = Server::start(&[]);
    let client = &mut open_bank(&primary);
    let standby = standby_of(&primary, "", &["max_standby_streaming_delay=50ms"]);
    let reader = &mut standby.connect();
    rows(reader, "BEGIN; SELECT count(*) FROM transfers");
    rows(client, "DROP TABLE transfers");
    catch_up(client, &mut standby.connect());
    assert!(reader.batch_execute("SELECT 1").is_err());
    assert_eq!(code(standby.connect().batch_execute("TABLE transfers")), "42P01");
}

#[test]
fn feedback_spares_what_a_reader_sees_until_it_is_done() {
    let primary = Server::start(&["autovacuum=off"]);
    let client = &mut open_bank(&primary);
    let standby = standby_of(&primary, "", &["hot_standby_feedback=on", "max_standby_streaming_delay=0"]);
    // The first feedback comes before the first report.
    wait_until(client, "SELECT replay_lsn = pg_current_wal_flush_lsn() FROM pg_stat_replication", "t");
    let (reader, count) = (&mut standby.connect(), "SELECT count(*) FROM accounts");
    rows(reader, &format!("BEGIN ISOLATION LEVEL REPEATABLE READ; {count}"));
    for tenth in 0..10 {
        rows(client, &format!("DELETE FROM accounts WHERE id % 10 = {tenth}"));
        rows(client, "VACUUM accounts");
        catch_up(client, &mut standby.connect());
    }
    assert_eq!(rows(reader, count), ACCOUNTS.to_string());
    rows(reader, "COMMIT");
    let dead = "SELECT n_dead_tup FROM pg_stat_user_tables WHERE relname = 'accounts'";
    assert_eq!(rows(client, dead), ACCOUNTS.to_string());
    let is_clean = |_| {
        thread::sleep(Duration::from_millis(50));
        rows(client, "VACUUM accounts");
        rows(client, dead) == "0"
    };
    assert!((0..1200).any(is_clean));
}

#[test]
fn a_standby_of_a_standby_follows_it_through_its_promotion() {
    let primary = Server::start(&[]);
    open_bank(&primary);
    let middle = standby_of(&primary, "", &["wal_keep_size=1GB"]);
    let last = standby_of(&primary, "", &[&format!("primary_conninfo=port={}", middle.port)]);
    let client = &mut middle.connect();
    catch_up(&mut primary.connect(), client);
    assert_eq!(rows(client, "SELECT pg_promote()"), "t");
    rows(client, "INSERT INTO transfers VALUES (7)");
    wait_until(&mut last.connect(), "SELECT id FROM transfers", "7");
}

#[test]
fn slots_are_counted_outlast_a_restart_and_give_way_at_their_limit() {
    let settings = ["max_replication_slots=2", "max_slot_wal_keep_size=20MB", "max_wal_size=2MB"];
    let mut server = Server::start(&settings);
    let client = &mut server.connect();
    let create = |arguments| format!("SELECT slot_name FROM pg_create_physical_replication_slot({arguments})");
    assert_eq!(rows(client, &create("'kept', true")), "kept");
    assert_eq!(rows(client, &create("'passing', false, true")), "passing");
    for (arguments, expected) in [("'kept'", "42710"), ("'third'", "53400"), ("'../up'", "42602")] {
        assert_eq!(code(client.batch_execute(&create(arguments))), expected);
    }
    assert_eq!(code(server.connect().batch_execute("SELECT pg_drop_replication_slot('passing')")), "55006");
    server.stop(Signal::KILL);

    server.restart(&settings);
    let (client, slots) = (&mut server.connect(), "SELECT slot_name, active, wal_status FROM pg_replication_slots");
    assert_eq!(rows(client, slots), "kept|f|reserved");
    for table in ["a", "b", "c", "d"] {
        rows(client, &format!("CREATE TABLE {table} (); SELECT pg_switch_wal()"));
        rows(client, "CHECKPOINT");
    }
    assert_eq!(rows(client, slots), "kept|f|lost");
    rows(client, "SELECT pg_drop_replication_slot('kept')");
    assert_eq!(code(client.batch_execute("SELECT pg_drop_replication_slot('kept')")), "42704");
}
