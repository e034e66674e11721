//! Connections that wait for, cancel and outlast one another. They all share one event loop.

use std::thread;

use postgres::NoTls;

use crate::harness::{Server, code, rows, wait_until};
use crate::raw::{Raw, query};

fn server() -> Server {
    Server::start(&["event_loops=1"])
}

#[test]
fn a_cancel_request_ends_a_lock_wait_and_spares_the_connection() {
    let server = server();
    let (mut holder, mut waiter) = (server.connect(), server.connect());
    rows(&mut holder, "create table t as select 1 a");
    rows(&mut holder, "begin; update t set a = 2");
    let (pid, token) = (rows(&mut waiter, "select pg_backend_pid()"), waiter.cancel_token());
    thread::scope(|scope| {
        let update = scope.spawn(|| code(waiter.simple_query("update t set a = 3")));
        wait_until(&mut holder, &format!("select pg_blocking_pids({pid}) = array[pg_backend_pid()]"), "t");
        token.cancel_query(NoTls).unwrap();
        assert_eq!(update.join().unwrap(), "57014");
    });
    assert_eq!(rows(&mut waiter, "table t"), "1");
}

#[test]
fn timeouts_end_sleeps_computations_and_lock_waits() {
    let server = server();
    let (mut holder, mut client) = (server.connect(), server.connect());
    for endless in ["select pg_sleep(1000)", "select count(*) from generate_series(1, 1000000000000)"] {
        assert_eq!(code(client.simple_query(&format!("set statement_timeout = 50; {endless}"))), "57014");
    }
    rows(&mut holder, "create table t as select 1 a");
    rows(&mut holder, "begin; update t set a = 2; prepare transaction 'forgotten'");
    let error = client.simple_query("set lock_timeout = 20; update t set a = 3").unwrap_err();
    assert!(error.as_db_error().unwrap().detail().unwrap().contains("\"forgotten\""), "{error:?}");
    assert_eq!(error.code().unwrap().code(), "55P03");
}

#[test]
fn a_silent_client_is_dismissed_and_its_locks_are_freed() {
    let server = server();
    for (setting, state) in [("idle_in_transaction_session_timeout", "25P03"), ("transaction_timeout", "25P04")] {
        let mut silent = Raw::connect(&server);
        silent.exchange(&[query(&format!("set {setting} = 300"))]);
        silent.exchange(&[query("begin; select pg_advisory_lock(1)")]);
        rows(&mut server.connect(), "select pg_advisory_xact_lock(1)");
        assert_eq!(silent.exchange(&[]), format!("E(FATAL {state}) closed"));
    }
}

#[test]
fn neither_a_long_statement_nor_a_client_that_never_reads_stalls_the_loop() {
    let server = server();
    let (mut busy, mut deaf, mut client) = (Raw::connect(&server), Raw::connect(&server), server.connect());
    let pid = busy.exchange(&[query("select pg_backend_pid()")]).split(['(', ')']).nth(1).unwrap().to_owned();
    busy.send(&query("select pg_advisory_lock(1); select count(*) from generate_series(1, 1000000000000)"));
    deaf.send(&query("select repeat('x', 10000) from generate_series(1, 1000000000000)"));
    assert_eq!(deaf.reply(), "T");
    wait_until(&mut client, "select pg_try_advisory_xact_lock(1)", "f");
    assert_eq!(rows(&mut client, &format!("select pg_terminate_backend({pid})")), "t");
    assert!(busy.exchange(&[]).ends_with("E(FATAL 57P01) closed"));
}

#[test]
fn one_of_two_deadlocked_transactions_gives_way() {
    let server = server();
    let (mut first, mut second) = (server.connect(), server.connect());
    rows(&mut first, "create table t as select generate_series(1, 2) a");
    rows(&mut first, "begin; set deadlock_timeout = 10; delete from t where a = 1");
    rows(&mut second, "begin; set deadlock_timeout = 10; delete from t where a = 2");
    let other = thread::spawn(move || second.simple_query("delete from t where a = 1; commit").map(drop));
    let outcomes = [first.simple_query("delete from t where a = 2; commit").map(drop), other.join().unwrap()];
    assert_eq!(outcomes.into_iter().filter(Result::is_err).map(code).collect::<Vec<_>>(), ["40P01"]);
}

#[test]
fn a_client_can_commit_without_waiting_and_then_wait_once() {
    let server = Server::start(&["wal_writer_delay=10s"]);
    let mut client = server.connect();
    rows(&mut client, "create table t (a int); set transaction_guarantee = off");
    rows(&mut client, "insert into t values (1)");
    assert_eq!(rows(&mut client, "select surety_last_commit_lsn() > pg_current_wal_flush_lsn()"), "t");
    rows(&mut client, "select surety_wait_durable()");
    assert_eq!(rows(&mut client, "select surety_last_commit_lsn() <= pg_current_wal_flush_lsn()"), "t");
    assert_eq!(code(client.simple_query("select surety_wait_durable('FF/0')")), "22023");
}

#[test]
fn notifications_reach_an_idle_listener_at_commit_in_order_and_once() {
    let server = server();
    let (mut listener, mut sender) = (Raw::connect(&server), server.connect());
    listener.exchange(&[query("listen jobs")]);
    rows(&mut sender, "begin; notify jobs, 'undone'; rollback");
    rows(&mut sender, "begin; notify jobs, 'b'; notify other; savepoint s; notify jobs, 'x'; rollback to s");
    rows(&mut sender, "select pg_notify('jobs', 'a'); notify jobs, 'b'; commit");
    assert_eq!([listener.reply(), listener.reply()], ["A(jobs b)", "A(jobs a)"]);
    listener.exchange(&[query("begin")]);
    rows(&mut sender, "notify jobs, 'held back'");
    assert_eq!(listener.exchange(&[query("unlisten *")]), "C(UNLISTEN) Z(T)");
    assert_eq!(listener.exchange(&[query("commit")]), "C(COMMIT) A(jobs held back) Z(I)");
    assert_eq!(listener.exchange(&[query("notify jobs")]), "C(NOTIFY) Z(I)");
}

#[test]
fn serializable_transactions_conflict_only_where_their_keys_meet() {
    let server = server();
    let (mut first, mut second) = (server.connect(), server.connect());
    rows(&mut first, "create table slots (hour int primary key)");
    let book = |from, to, hour| {
        let check = format!("set local enable_seqscan = off; select from slots where hour between {from} and {to}");
        format!("begin isolation level serializable; {check}; insert into slots values ({hour})")
    };
    for (from, hour, commits) in [(11, 15, true), (2, 6, false)] {
        rows(&mut first, &format!("delete from slots; commit; {}", book(1, 10, 5)));
        rows(&mut second, &book(from, 20, hour));
        rows(&mut first, "commit");
        assert_eq!(second.simple_query("commit").is_ok(), commits);
    }
}

#[test]
fn a_shared_plan_never_carries_one_connections_view_to_another() {
    let server = server();
    rows(&mut server.connect(), "create database other");
    rows(
        &mut server.connect(),
        "create table t as select 'public' a; create schema s; create table s.t as select 's' a",
    );
    let views = [
        ("", "", "public"),
        ("dbname=other", "create table t as select 'other' a", "other"),
        ("", "set search_path = s", "s"),
        ("", "create temp table t as select 'temp' a", "temp"),
        ("", "begin; create schema postgres; create table t as select 'uncommitted' a", "uncommitted"),
    ];
    let mut clients = views.map(|(parameters, setup, expected)| {
        let mut client = server.try_connect(parameters).unwrap();
        rows(&mut client, setup);
        let expected = format!("{expected}{}", rows(&mut client, "select pg_backend_pid()"));
        (client, expected)
    });
    let sql = "select a || pg_backend_pid() from t where a <> ''";
    for _ in 0..3 {
        for (client, expected) in &mut clients {
            assert_eq!(rows(client, sql), *expected);
            assert_eq!(client.query_one(sql, &[]).unwrap().get::<_, String>(0), *expected);
        }
    }
}

#[test]
fn an_exported_snapshot_can_be_imported_until_its_transaction_ends() {
    let server = server();
    let (mut exporter, mut importer) = (server.connect(), server.connect());
    rows(&mut exporter, "create table t as select 1 a");
    let id = rows(&mut exporter, "begin; insert into t values (2); select pg_export_snapshot()");
    let import = format!("begin isolation level repeatable read; set transaction snapshot '{id}'");
    rows(&mut importer, "update t set a = 3");
    rows(&mut importer, &import);
    rows(&mut exporter, "commit");
    assert_eq!(rows(&mut importer, "table t; commit"), "1");
    assert_eq!(code(importer.simple_query(&import)), "42704");
}

#[test]
fn connections_that_crowd_one_loop_keep_their_state_as_they_are_spread() {
    let server = Server::start(&["event_loops=2"]);
    // New connections alternate between the loops, so every other one shares a loop.
    let mut clients: Vec<_> = (0..8).map(|_| server.connect()).collect();
    for client in &mut clients {
        rows(client, "listen news; create temp table mine (n bigint)");
    }
    thread::scope(|scope| {
        for client in clients.iter_mut().step_by(2) {
            scope.spawn(move || {
                let step = client.prepare("insert into mine select count(*) from generate_series(1, 20000)").unwrap();
                for _ in 0..20 {
                    rows(client, "begin; notify news");
                    client.execute(&step, &[]).unwrap();
                    rows(client, "commit");
                }
                assert_eq!(rows(client, "select sum(n) from mine"), "400000");
            });
        }
    });
    for client in clients.iter_mut().step_by(2) {
        rows(client, "select");
        assert_eq!(client.notifications().len(), 80);
    }
}
