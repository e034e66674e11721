//! Starting, configuring and stopping.

use rustix::process::Signal;

use crate::harness::{Server, code, refusal, rows, wait_until};
use crate::raw::{Raw, query};

#[test]
fn commits_and_prepared_transactions_survive_every_way_of_stopping() {
    let mut server = Server::start(&[]);
    rows(&mut server.connect(), "create table t (a int primary key)");
    for (key, signal) in [Signal::TERM, Signal::INT, Signal::KILL].into_iter().enumerate() {
        let mut client = server.connect();
        rows(&mut client, &format!("begin; insert into t values ({key}); prepare transaction 'g'"));
        rows(&mut client, "begin; insert into t values (-1)");
        assert_eq!(server.stop(signal).success(), signal != Signal::KILL);
        server.restart(&[]);
        let mut client = server.connect();
        assert_eq!(rows(&mut client, "select gid, owner, database from pg_prepared_xacts"), "g|postgres|postgres");
        rows(&mut client, "commit prepared 'g'");
        assert_eq!(rows(&mut client, "select count(*), min(a) from t"), format!("{}|0", key + 1));
    }
}

#[test]
fn a_clean_stop_keeps_deferred_commits() {
    let mut server = Server::start(&["synchronous_commit=off", "wal_writer_delay=10s"]);
    rows(&mut server.connect(), "create table t as select 5 a");
    assert!(server.stop(Signal::TERM).success());
    server.restart(&[]);
    assert_eq!(rows(&mut server.connect(), "table t"), "5");
}

#[test]
fn stopping_gives_every_client_a_class_08_error_so_that_coordinators_retry() {
    let mut server = Server::start(&[]);
    let (mut idle, mut blocked, mut observer) = (Raw::connect(&server), Raw::connect(&server), server.connect());
    rows(&mut observer, "create table t (a int)");
    rows(&mut observer, "begin; lock t; prepare transaction 'g'");
    blocked.send(&query("table t"));
    wait_until(&mut observer, "select cardinality(blocked_pids) from surety_in_doubt", "1");
    assert!(server.stop(Signal::TERM).success());
    assert_eq!(blocked.exchange(&[]), "E(FATAL 08006) closed");
    assert_eq!(idle.exchange(&[]), "E(FATAL 08006) closed");
}

#[test]
fn a_folder_serves_one_server_at_a_time() {
    let server = Server::start(&[]);
    assert!(refusal(server.folder.path(), &[]).contains("locked by another process"));
    assert_eq!(rows(&mut server.connect(), "select 1"), "1");
}

#[test]
fn each_source_of_settings_overrides_the_one_before() {
    let mut server = Server::start(&[]);
    server.stop(Signal::TERM);
    let file = "work_mem = 1MB\r\nlock_timeout = '1min' # long\r\nshared_buffers = 16MB\r\nstatement_timeout = 1h\r\n";
    std::fs::write(server.folder.path().join("postgresql.conf"), file).unwrap();
    server.restart(&["work_mem=2MB", "lock_timeout=2min", "fsync=off"]);
    let mut client = server.try_connect("options='-c lock_timeout=3min'").unwrap();
    let shown = "select name, setting, source from pg_settings where name ~ '^(work_mem|lock_t|shared_b)' order by 1";
    let expected = "lock_timeout|180000|client\nshared_buffers|2048|configuration file\nwork_mem|2048|command line";
    assert_eq!(rows(&mut client, shown), expected);
    assert_eq!(rows(&mut client, "set lock_timeout = 0; reset all; show lock_timeout"), "3min");
    assert_eq!(rows(&mut client, "show wal_writer_delay"), "100ms");
    assert_eq!(code(server.try_connect("options='-c shared_buffers=1GB'")), "55P02");
    assert_eq!(code(server.try_connect("options='-c nothing=1'")), "42704");
}

#[test]
fn a_bad_setting_stops_the_start_and_is_named() {
    let folder = tempfile::tempdir().unwrap();
    assert!(
        refusal(folder.path(), &["shared_bufers=1GB"])
            .contains("unrecognized configuration parameter \"shared_bufers\"")
    );
    assert!(refusal(folder.path(), &["work_mem=1mb"]).contains("Valid units"));
    std::fs::write(folder.path().join("postgresql.conf"), "# tuning\nfsync = perhaps\n").unwrap();
    assert!(refusal(folder.path(), &[]).contains("line 2"));
}

#[test]
fn unknown_names_and_one_connection_too_many_are_refused() {
    let server = Server::start(&["max_connections=2"]);
    assert_eq!(code(server.try_connect("dbname=missing")), "3D000");
    assert_eq!(code(server.try_connect("user=nobody dbname=postgres")), "28000");
    let _two = (server.connect(), server.connect());
    assert_eq!(code(server.try_connect("")), "53300");
}

#[test]
fn the_manual_names_every_setting() {
    let manual = concat!(include_str!("../../../../docs/settings.md"), include_str!("../../../../docs/backup.md"));
    let server = Server::start(&[]);
    for name in rows(&mut server.connect(), "select name from pg_settings").lines() {
        assert!(manual.contains(&format!("`{name}`")), "{name}");
    }
}

#[test]
fn the_constants_in_a_copied_view_name_the_objects_of_the_copy() {
    let server = Server::start(&[]);
    let schema = "create type e as enum (); create function f() returns int return 1;
        create view v as select 'e'::regtype as a, 'e[]'::regtype as b, 'f'::regproc as c, 'public'::regnamespace as d";
    rows(&mut server.try_connect("dbname=template1").unwrap(), schema);
    let mut client = server.connect();
    rows(&mut client, "create database copy");
    let same = "select (a, b, c, d) = ('e'::regtype, 'e[]'::regtype, 'f'::regproc, 'public'::regnamespace) from v";
    assert_eq!(rows(&mut server.try_connect("dbname=copy").unwrap(), same), "t");
}
