//! The server's log, its metrics, and its views of statistics.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::harness::{Server, number_after, rows};

#[test]
fn statements_are_logged_by_class_as_json() {
    let server = Server::start(&["log_destination=jsonlog", "log_statement=mod", "log_connections=on"]);
    let mut client = server.connect();
    rows(&mut client, "create table t (a int)");
    for number in 1..=3 {
        rows(&mut client, &format!("insert into t\nvalues ({number})"));
        rows(&mut client, &format!("select {number}"));
    }
    client.execute("delete from t where a = $1", &[&2]).unwrap();
    let log = server.log_with("delete");
    let events: Vec<serde_json::Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let of_client = events.iter().filter(|event| event["database"] == "postgres");
    let messages: Vec<_> = of_client.map(|event| event["message"].as_str().unwrap()).collect();
    let expected = r#"connection authorized
statement: "create table t (a int)"
statement: "insert into t\nvalues (1)"
statement: "insert into t\nvalues (2)"
statement: "insert into t\nvalues (3)"
statement: "delete from t where a = $1""#;
    assert_eq!(messages.join("\n"), expected);
}

#[test]
fn passwords_never_reach_the_log() {
    let server = Server::start(&["log_statement=all", "log_min_duration_statement=0", "log_connections=all"]);
    let mut client = server.connect();
    for statement in [
        "create user ann PassWord 'hunter2' -- was hunter2",
        "alter user ann password U&'hunter2'",
        "alter user ann password hunter2",
        "alter user ann password 'hunter2",
        "do $$ begin execute format('alter user ann password %L', 'hunter2'); end $$",
        "alter system set primary_conninfo = 'password=hunter2'",
        "create subscription s connection 'postgresql://ann:hunter2@localhost/a' publication p",
        "select pg_reload_conf()",
    ] {
        // Two of them are mistyped, and one is not supported.
        let _ = client.simple_query(statement);
        let _ = client.execute(statement, &[]);
    }
    crate::authentication::set_rules(&server, "host all ann all password");
    assert!(server.try_connect("user=ann password=hunter22").is_err());
    let log = server.log_with("the password is wrong");
    assert!(log.contains("ms  statement: \"create user ann PassWord '***'\"") && !log.contains("hunter2"), "{log}");
}

#[test]
fn metrics_and_views_count_transactions() {
    let server = Server::start(&["metrics_port=0", "autovacuum=off"]);
    let mut client = server.connect();
    rows(&mut client, "create table t (a int); begin; insert into t values (1); prepare transaction 'g'");
    rows(&mut client, "begin; rollback");
    assert!(client.simple_query("begin; select 1 / 0").is_err());
    rows(&mut client, "rollback");
    let counts = "select numbackends, xact_rollback, sessions from pg_stat_database where datname = 'postgres'";
    assert_eq!(rows(&mut client, counts), "1|2|1");
    assert_eq!(
        rows(&mut client, "select wal_bytes > 0, inet_server_port() from pg_stat_wal"),
        format!("t|{}", server.port)
    );
    rows(&mut client, "begin");

    let port = number_after(&server.log_with("metrics"), "http://127.0.0.1:").unwrap();
    let get = |request: &str| {
        let (mut socket, mut answer) = (TcpStream::connect(("127.0.0.1", port)).unwrap(), String::new());
        socket.write_all(request.as_bytes()).and_then(|()| socket.read_to_string(&mut answer)).unwrap();
        answer
    };
    let (_stalled, page) = (TcpStream::connect(("127.0.0.1", port)), get("GET /metrics HTTP/1.1\r\nHost: a\r\n\r\n"));
    for line in [
        "surety_rollbacks_total 2",
        "surety_prepares_total 1",
        "surety_prepared_transactions 1.0",
        "surety_connections{state=\"idle_in_transaction\"} 1",
    ] {
        assert!(page.lines().any(|own| own == line), "{line} in {page}");
    }
    for name in page.lines().filter_map(|line| line.strip_prefix("surety_")?.split([' ', '{']).next()) {
        assert!(include_str!("../../../../docs/monitoring.md").contains(&format!("`{name}`")), "{name}");
    }
    assert!(get("GET / HTTP/1.1\r\n\r\n").starts_with("HTTP/1.1 404"));
    assert!(get("\0\0\0\x08").starts_with("HTTP/1.1 400"));
}
