//! ALTER SYSTEM, and reading the configuration files again.

use rustix::process::Signal;

use crate::harness::{Server, code, refusal, rows, wait_until};

#[test]
fn a_reload_reaches_connections_that_have_no_value_of_their_own() {
    let server = Server::start(&["lock_timeout=1s"]);
    let (mut plain, mut own, mut busy) = (server.connect(), server.connect(), server.connect());
    rows(&mut own, "set work_mem = '1MB'; set app.name = 'own'");
    rows(&mut busy, "begin");
    server.write("postgresql.conf", "work_mem = 2MB\nlock_timeout = 2s\napp.name = file");
    server.signal(Signal::HUP);
    let shown =
        "select current_setting('work_mem'), current_setting('lock_timeout'), current_setting('app.name', true)";
    wait_until(&mut plain, shown, "2MB|1s|file");
    assert_eq!(rows(&mut own, shown), "1MB|1s|own");
    assert_eq!(rows(&mut own, &format!("reset all; {shown}")), "2MB|1s|file");
    assert_eq!(rows(&mut busy, &format!("{shown}; commit")), "4MB|1s|NULL");
    assert_eq!(rows(&mut busy, shown), "2MB|1s|file");

    server.write("postgresql.conf", "");
    rows(&mut plain, "select pg_reload_conf()");
    assert_eq!(rows(&mut plain, shown), "4MB|1s|");
}

#[test]
fn alter_system_lasts_and_says_what_needs_a_restart() {
    let mut server = Server::start(&[]);
    let mut client = server.connect();
    for change in
        ["set shared_buffers = '16MB'", r"set search_path = 'it''s', 'a\b'", "set TimeZone = 'CET'", "reset timezone"]
    {
        rows(&mut client, &format!("alter system {change}"));
    }
    rows(&mut client, "select pg_reload_conf()");
    let shown =
        "select setting, pending_restart from pg_settings where name ~ '^(search_p|shared_b|TimeZone)' order by name";
    assert_eq!(rows(&mut client, shown), "UTC|f\n\"it's\", \"a\\b\"|f\n16384|t");
    server.stop(Signal::KILL);
    server.restart(&[]);
    let mut client = server.connect();
    assert_eq!(rows(&mut client, shown), "UTC|f\n\"it's\", \"a\\b\"|f\n2048|f");
    rows(&mut client, "alter system reset all");
    assert_eq!(rows(&mut client, "select count(*) from pg_file_settings"), "0");
}

#[test]
fn alter_system_names_no_program_and_writes_no_bad_line() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    for (change, expected) in [
        ("set archive_command = 'true'", "55P02"),
        ("set \"Restore_Command\" = 'true'", "55P02"),
        ("set archive_url = 'elsewhere'", "55P02"),
        ("set application_name = E'a\\narchive_command = true'", "22023"),
        ("set \"archive_command\u{a0}a.b\" = 1", "42602"),
        ("set block_size = 8192", "55P02"),
        ("set work_mem = 'much'", "22023"),
        ("set nothing = 1", "42704"),
        ("reset nothing", "42704"),
        ("set work_mem = '1MB'; select 1", "25001"),
    ] {
        assert_eq!(code(client.simple_query(&format!("alter system {change}"))), expected, "{change}");
    }
    assert_eq!(rows(&mut client, "select count(*) from pg_file_settings"), "0");
    assert_eq!(code(client.simple_query("set checkpoint_timeout = 60")), "55P02");
}

#[test]
fn a_faulty_primary_conninfo_stops_only_a_standby() {
    let mut server = Server::start(&[]);
    rows(&mut server.connect(), "alter system set primary_conninfo = 'port=hunter'");
    server.stop(Signal::TERM);
    server.restart(&[]);
    server.stop(Signal::TERM);
    server.write("standby.signal", "");
    assert!(refusal(server.folder.path(), &[]).contains("invalid port number"));
}

#[test]
fn only_a_superuser_steers_the_server() {
    let server = Server::start(&[]);
    rows(&mut server.connect(), "create user ann");
    let mut ann = server.try_connect("user=ann dbname=postgres").unwrap();
    for statement in [
        "alter system set work_mem = '1MB'",
        "select pg_reload_conf()",
        "table pg_file_settings",
        "table pg_hba_file_rules",
        "set log_statement = none",
        "set max_statement_memory = 0",
    ] {
        assert_eq!(code(ann.simple_query(statement)), "42501", "{statement}");
    }
}

#[test]
fn a_bad_value_spoils_only_itself_and_a_bad_line_spoils_all() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    let mut load = |text| {
        server.write("postgresql.conf", text);
        rows(&mut client, "select pg_reload_conf()");
        let files =
            "select string_agg(format('%s%s%s', sourceline, applied, error is null), ' ') from pg_file_settings";
        rows(&mut client, &format!("select current_setting('work_mem'), current_setting('lock_timeout'), ({files})"))
    };
    assert_eq!(load("work_mem = 1MB\nwork_mem = 2MB\nlock_timeout = 1s"), "2MB|1s|1ft 2tt 3tt");
    assert_eq!(load("work_mem = 3MB\nlock_timeout = soon"), "3MB|1s|1tt 2ff");
    assert_eq!(load("work_mem = 5MB\nwork_memory = 1"), "3MB|1s|1ft 2ff");
    assert_eq!(load("work_mem = 5MB\nlock_timeout = '"), "3MB|1s|1ft 2ff");
}

#[test]
fn background_tasks_follow_a_reload() {
    let server = Server::start(&["autovacuum_naptime=1s"]);
    let mut client = server.connect();
    server.write("postgresql.conf", "autovacuum = off\nwal_writer_delay = 10s\ncheckpoint_timeout = 1s");
    rows(&mut client, "select pg_reload_conf(); create table t as select generate_series(1, 1000)");
    wait_until(&mut client, "select num_timed > 1 and num_done > 0 from pg_stat_checkpointer", "t");
    let analyzed = "select reltuples from pg_class where relname = 't'";
    assert_eq!(rows(&mut client, analyzed), "-1");
    server.write("postgresql.conf", "");
    rows(&mut client, "select pg_reload_conf()");
    wait_until(&mut client, analyzed, "1000");
}
