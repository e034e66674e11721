//! Roles across connections, restarts and dumps. What one connection can show is in `tests/sql/access`.

use std::io::Write;

use postgres::Client;
use rustix::process::Signal;

use crate::harness::{Server, code, rows, wait_until};

const DENIED: &str = "42501";

fn try_as(server: &Server, user: &str, more: &str) -> Result<Client, postgres::Error> {
    let mut config: postgres::Config = format!("host=127.0.0.1 dbname=postgres {more}").parse().unwrap();
    config.port(server.port).user(user).connect(postgres::NoTls)
}

fn log_in(server: &Server, user: &str) -> Client {
    try_as(server, user, "").unwrap()
}

#[test]
fn logging_in_takes_login_connect_and_a_free_place() {
    let server = Server::start(&[]);
    let mut admin = server.connect();
    rows(&mut admin, "create role team; create user ann connection limit 1; create user bob");
    assert_eq!(code(try_as(&server, "nobody", "")), "28000");
    assert_eq!(code(try_as(&server, "team", "")), "28000");
    let _only = log_in(&server, "ann");
    assert_eq!(code(try_as(&server, "ann", "")), "53300");
    assert_eq!(code(try_as(&server, "bob", "options='-c session_replication_role=replica'")), DENIED);
    assert_eq!(code(try_as(&server, "bob", "options='-c role=postgres'")), DENIED);
    rows(&mut admin, "revoke connect on database postgres from public");
    assert_eq!(code(try_as(&server, "bob", "")), DENIED);
    rows(&mut admin, "grant connect on database postgres to team; grant team to bob");
    assert_eq!(code(log_in(&server, "bob").simple_query("set session authorization postgres")), DENIED);
    rows(&mut admin, "alter database postgres connection limit 2");
    assert_eq!(code(try_as(&server, "bob", "")), "53300");
    server.connect();
}

#[test]
fn the_last_places_are_kept_for_superusers() {
    let server = Server::start(&["max_connections=5"]);
    let mut admin = server.connect();
    rows(&mut admin, "create user ann");
    let _ann = log_in(&server, "ann");
    assert_eq!(code(try_as(&server, "ann", "")), "53300");
    let _others = [(); 3].map(|()| server.connect());
    assert_eq!(code(server.try_connect("")), "53300");
}

#[test]
fn the_narrowest_stored_setting_wins() {
    let server = Server::start(&[]);
    let script = "create role team; create user ann in role team; alter role ann set role = team;
        alter role all set lock_timeout = 1000; alter role all set work_mem = 100;
        alter database postgres set work_mem = 200; alter database postgres set jit = on;
        alter role ann set jit = off; alter role ann set geqo = on;
        alter role ann in database postgres set geqo = off; alter role ann in database template1 set jit = on";
    rows(&mut server.connect(), script);
    let mut ann = log_in(&server, "ann");
    let chosen = "select setting, source from pg_settings where name in ('geqo', 'jit', 'lock_timeout', 'work_mem')";
    assert_eq!(rows(&mut ann, chosen), "off|database user\noff|user\n1000|global\n200|database");
    assert_eq!(rows(&mut ann, "set role none; select current_user; reset role; select current_user"), "ann\nteam");
}

#[test]
fn a_plan_that_one_role_made_does_not_serve_another() {
    let server = Server::start(&["event_loops=1"]);
    let mut admin = server.connect();
    rows(&mut admin, "create user ann; create user bob; create table t as select 1 a; grant select on t to ann");
    let (mut ann, mut bob, read) = (log_in(&server, "ann"), log_in(&server, "bob"), "select a from t where a = 1");
    let (of_admin, of_ann, of_bob) =
        (admin.prepare(read).unwrap(), ann.prepare(read).unwrap(), bob.prepare(read).unwrap());
    for _ in 0..3 {
        assert_eq!((rows(&mut ann, read).as_str(), ann.query(&of_ann, &[]).unwrap().len()), ("1", 1));
        assert_eq!([code(bob.simple_query(read)), code(bob.query(&of_bob, &[]))], [DENIED; 2]);
        admin.query(&of_admin, &[]).unwrap();
    }
    rows(&mut admin, "set role bob");
    assert_eq!(code(admin.query(&of_admin, &[])), DENIED);
    rows(&mut ann, "begin");
    ann.query(&of_ann, &[]).unwrap();
    rows(&mut admin, "reset role; revoke select on t from ann");
    assert_eq!(code(ann.query(&of_ann, &[])), DENIED);
}

#[test]
fn only_a_superuser_turns_off_a_foreign_key() {
    let server = Server::start(&[]);
    rows(&mut server.connect(), "create user ann; create schema authorization ann");
    let mut ann = log_in(&server, "ann");
    rows(&mut ann, "create table p (a int primary key); alter table p disable trigger all");
    rows(&mut ann, "create table c (a int references p); alter table c disable trigger user");
    for table in ["p", "c"] {
        assert_eq!(code(ann.simple_query(&format!("alter table {table} disable trigger all"))), DENIED);
    }
    assert_eq!(code(ann.simple_query("insert into c values (1)")), "23503");
}

#[test]
fn copy_from_takes_insert_on_its_columns() {
    let server = Server::start(&[]);
    rows(&mut server.connect(), "create user ann; create table t (a int, b int); grant insert (a) on t to ann");
    let mut ann = log_in(&server, "ann");
    let mut writer = ann.copy_in("copy t (a) from stdin").unwrap();
    writer.write_all(b"1\n").unwrap();
    assert_eq!(writer.finish().unwrap(), 1);
    assert_eq!(code(ann.copy_in("copy t from stdin")), DENIED);
}

#[test]
fn only_its_owner_or_a_superuser_finishes_a_prepared_transaction_even_after_a_crash() {
    let mut server = Server::start(&[]);
    rows(&mut server.connect(), "create user ann; create user bob in role ann");
    let mut ann = log_in(&server, "ann");
    rows(&mut ann, "begin; prepare transaction 'first'");
    rows(&mut server.connect(), "checkpoint; begin; create user cyd; prepare transaction 'role'");
    rows(&mut ann, "begin; prepare transaction 'second'");
    server.stop(Signal::KILL);
    server.restart(&[]);
    let mut bob = log_in(&server, "bob");
    assert_eq!(
        rows(&mut bob, "select gid, owner from pg_prepared_xacts order by 1"),
        "first|ann\nrole|postgres\nsecond|ann"
    );
    for command in ["commit prepared 'first'", "rollback prepared 'second'", "commit prepared 'role'"] {
        assert_eq!(code(bob.simple_query(command)), DENIED);
    }
    rows(&mut log_in(&server, "ann"), "commit prepared 'first'");
    rows(&mut server.connect(), "rollback prepared 'second'");
    assert_eq!(code(try_as(&server, "cyd", "")), "28000");
    rows(&mut server.connect(), "commit prepared 'role'");
    log_in(&server, "cyd");
}

#[test]
fn another_roles_connection_is_neither_shown_nor_signalled() {
    let server = Server::start(&[]);
    let mut admin = server.connect();
    rows(&mut admin, "create user ann; create user bob");
    let (_ann, mut bob) = (log_in(&server, "ann"), log_in(&server, "bob"));
    let of = |what: &str, user: &str| format!("select {what} from pg_stat_activity where usename = '{user}'");
    assert_eq!(rows(&mut bob, &of("state, query", "ann")), "NULL|<insufficient privilege>");
    assert_eq!(rows(&mut bob, "select pid = pg_backend_pid() from pg_stat_ssl"), "t");
    assert_eq!(code(bob.simple_query(&of("pg_cancel_backend(pid)", "ann"))), DENIED);
    rows(&mut admin, "grant pg_signal_backend, pg_read_all_stats to bob");
    assert_eq!(rows(&mut bob, &of("state", "ann")), "idle");
    assert_eq!(code(bob.simple_query(&of("pg_terminate_backend(pid)", "postgres"))), DENIED);
    assert_eq!(rows(&mut bob, &of("pg_terminate_backend(pid)", "ann")), "t");
}

#[test]
fn drop_role_waits_for_a_grant_in_progress_and_then_sees_it() {
    let server = Server::start(&[]);
    let (mut granter, mut dropper) = (server.connect(), server.connect());
    rows(&mut granter, "create role ann; create table t ()");
    rows(&mut granter, "begin; grant select on t to ann");
    let dropping = std::thread::spawn(move || code(dropper.simple_query("drop role ann")));
    wait_until(&mut server.connect(), "select count(*) from pg_stat_activity where wait_event_type = 'Lock'", "1");
    rows(&mut granter, "commit");
    assert_eq!(dropping.join().unwrap(), "2BP01");
}

#[test]
fn a_copy_of_a_database_has_its_privileges() {
    let server = Server::start(&[]);
    let script = "create user ann createdb; create table t (a int, b int); grant select (a) on t to ann;
        alter default privileges grant insert on tables to ann";
    let mut config: postgres::Config = "host=127.0.0.1 user=postgres dbname=template1".parse().unwrap();
    rows(&mut config.port(server.port).connect(postgres::NoTls).unwrap(), script);
    let mut ann = log_in(&server, "ann");
    assert_eq!(code(ann.simple_query("create database copy template postgres")), DENIED);
    rows(&mut ann, "create database copy");
    rows(&mut server.try_connect("dbname=copy").unwrap(), "create table u ()");
    let mut ann = try_as(&server, "ann", "dbname=copy").unwrap();
    rows(&mut ann, "select a from t; insert into u default values; create table own ()");
    assert_eq!(code(ann.simple_query("select b from t")), DENIED);
    let error = server.connect().simple_query("drop role ann").unwrap_err();
    let expected = "owner of database copy\n2 objects in database template1\n4 objects in database copy";
    assert_eq!(error.as_db_error().unwrap().detail(), Some(expected));
}

#[cfg(feature = "outside-programs")]
#[test]
fn pg_dumpall_carries_roles_owners_and_grants_over() {
    use std::process::Command;

    let run = |program: &str, server: &Server, arguments: &[&str]| {
        let address = ["-h", "127.0.0.1", "-U", "postgres", "-p", &server.port.to_string()];
        let output = Command::new(program).args(address).args(arguments).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    let dump = |server: &Server| run("pg_dumpall", server, &["--restrict-key=k"]);
    let (first, second) = (Server::start(&[]), Server::start(&[]));
    let script = "create role team; create user ann password 'x' admin team; alter role ann set work_mem = 100;
        create schema s authorization ann create table t (a serial); grant usage on schema s to team;
        grant select, update (a) on s.t to team with grant option; alter default privileges grant usage on types to ann;
        set role team; grant select on s.t to public";
    rows(&mut first.connect(), script);
    let (dumped, file) = (dump(&first), first.folder.path().join("all.sql"));
    for line in ["ALTER TABLE s.t OWNER TO ann;", "GRANT UPDATE(a) ON TABLE s.t TO team WITH GRANT OPTION;"] {
        assert!(dumped.contains(line), "{line}");
    }
    std::fs::write(&file, dumped.replace("CREATE ROLE postgres;", "")).unwrap();
    run("psql", &second, &["-X", "-v", "ON_ERROR_STOP=1", "-f", file.to_str().unwrap()]);
    assert_eq!(dump(&second), dumped);
}
