//! What Surety adds to two-phase commit, and serializable transactions across it.

use rustix::process::Signal;

use crate::harness::{Server, code, rows, wait_until};
use crate::raw::{Raw, query};

#[test]
fn a_retried_commit_learns_the_outcome_even_after_a_crash() {
    let mut server = Server::start(&[]);
    let mut client = server.connect();
    for gid in ["kept", "undone", "open"] {
        rows(&mut client, &format!("begin; create table {gid} (); prepare transaction '{gid}'"));
    }
    rows(&mut client, "commit prepared 'kept'");
    rows(&mut client, "rollback prepared 'undone'");
    server.stop(Signal::KILL);
    server.restart(&[]);
    let mut client = server.connect();
    let outcomes = "select surety_prepared_outcome(gid) from unnest('{kept,undone,open,never}'::text[]) gid";
    assert_eq!(rows(&mut client, outcomes), "committed\nrolled back\nprepared\nNULL");
    for (gid, detail) in
        [("kept", Some("It was already committed.")), ("undone", Some("It was already rolled back.")), ("never", None)]
    {
        let error = client.simple_query(&format!("commit prepared '{gid}'")).unwrap_err();
        assert_eq!(error.as_db_error().map(|error| (error.code().code(), error.detail())), Some(("42704", detail)));
    }
}

#[test]
fn a_gid_holds_1024_bytes_and_belongs_to_its_database() {
    let server = Server::start(&["max_prepared_transactions=1"]);
    let (mut client, longest) = (server.connect(), "é".repeat(512));
    rows(&mut client, "create database other");
    assert_eq!(code(client.simple_query(&format!("begin; prepare transaction '{longest}x'"))), "22023");
    rows(&mut client, &format!("begin; prepare transaction '{longest}'"));
    assert_eq!(code(client.simple_query("begin; prepare transaction ''")), "53200");
    let (mut other, commit) = (server.try_connect("dbname=other").unwrap(), format!("commit prepared '{longest}'"));
    assert_eq!(rows(&mut other, "select octet_length(gid), database from pg_prepared_xacts"), "1024|postgres");
    assert_eq!(code(other.simple_query(&commit)), "0A000");
    rows(&mut client, &commit);
}

#[test]
fn the_in_doubt_view_shows_locks_and_whom_they_block() {
    let server = Server::start(&[]);
    let (mut client, mut blocked) = (server.connect(), Raw::connect(&server));
    rows(&mut client, "create table t as select generate_series(1, 3) a");
    rows(&mut client, "begin; select from t where a < 3 for update; prepare transaction 'g'");
    blocked.send(&query("delete from t"));
    let view = "select gid, age > '0', 'RowShareLock on t' = any(locks), locked_rows, query, wait_event_type
                from surety_in_doubt join pg_stat_activity on pid = any(blocked_pids)";
    wait_until(&mut client, view, "g|t|t|2|delete from t|Lock");
    rows(&mut client, "rollback prepared 'g'");
    assert_eq!(blocked.exchange(&[]), "C(DELETE 3) Z(I)");
}

#[test]
fn the_commit_counters_follow_the_work() {
    let server = Server::start(&["fsync=off"]);
    let mut client = server.connect();
    rows(&mut client, "create table t as select 1 a, repeat('x', 100) b");
    rows(&mut client, "create table before as table surety_stat_commit");
    rows(&mut client, "update t set a = 2");
    rows(&mut client, "begin; update t set a = 3; prepare transaction 'g'");
    let growth =
        "select s.delta_updates - b.delta_updates, s.prepares - b.prepares, s.deferred_commits - b.deferred_commits
                  from surety_stat_commit s, before b";
    assert_eq!(rows(&mut client, growth), "2|1|2");
}

#[test]
fn a_prepared_serializable_transaction_wins_a_write_skew_also_after_a_crash() {
    let mut server = Server::start(&[]);
    rows(&mut server.connect(), "create table duty (doctor int primary key, on_call bool)");
    let leave = |doctor| {
        format!(
            "begin isolation level serializable; select count(*) from duty where on_call; update duty set on_call = false where doctor = {doctor}"
        )
    };
    for crashes in [false, true] {
        rows(&mut server.connect(), "delete from duty; insert into duty values (1, true), (2, true)");
        rows(&mut server.connect(), &format!("{}; prepare transaction 'first'", leave(1)));
        if crashes {
            server.stop(Signal::KILL);
            server.restart(&[]);
        }
        assert_eq!(code(server.connect().simple_query(&format!("{}; commit", leave(2)))), "40001");
        let mut client = server.connect();
        rows(&mut client, "commit prepared 'first'");
        assert_eq!(rows(&mut client, "select doctor from duty where on_call"), "2");
        rows(&mut client, &format!("{}; commit", leave(2)));
    }
}

#[test]
fn a_prepared_transaction_notifies_at_its_commit_even_after_a_crash() {
    let mut server = Server::start(&[]);
    for gid in ["undone", "kept"] {
        rows(&mut server.connect(), &format!("begin; notify jobs, '{gid}'; prepare transaction '{gid}'"));
    }
    server.stop(Signal::KILL);
    server.restart(&[]);
    let (mut listener, mut client) = (Raw::connect(&server), server.connect());
    assert_eq!(listener.exchange(&[query("listen jobs")]), "C(LISTEN) Z(I)");
    rows(&mut client, "rollback prepared 'undone'");
    rows(&mut client, "commit prepared 'kept'");
    assert_eq!(listener.reply(), "A(jobs kept)");
    assert_eq!(code(client.simple_query("begin; listen jobs; prepare transaction 'g'")), "0A000");
}
