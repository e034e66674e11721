//! Statements at and beyond the limits. Each works or gets an error, and the server goes on.

use postgres::Client;

use crate::harness::{Server, code, lines, rows};
use crate::raw::{Raw, query};

/// The rows, or the SQLSTATE.
fn outcome(client: &mut Client, sql: &str) -> String {
    match client.simple_query(sql) {
        Ok(messages) => lines(&messages),
        failed => code(failed),
    }
}

fn chain(count: usize, joint: &str, term: impl Fn(usize) -> String) -> String {
    (0..count).map(term).collect::<Vec<_>>().join(joint)
}

fn set_operations(count: usize, operator: &str) -> String {
    format!("select count(*) from ({}) s", chain(count, operator, |n| format!("select {n}")))
}

fn nested_json(depth: usize) -> String {
    format!("(repeat('{{\"a\":', {depth}) || '1' || repeat('}}', {depth}))::jsonb")
}

#[test]
fn large_statements_work() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    let list = chain(100_000, ",", |n| (2 * n).to_string());
    for (sql, expected) in [
        (format!("select {}1{}", "(".repeat(100_000), ")".repeat(100_000)), "1"),
        (format!("select count(*) from generate_series(1, 20000) n where n in ({list})"), "10000"),
        (format!("select count(*) from (values {}) v", chain(100_000, ",", |n| format!("({n})"))), "100000"),
        (set_operations(3000, " union all "), "3000"),
        (format!("select length({}::text)", nested_json(3000)), "21001"),
    ] {
        assert_eq!(outcome(&mut client, &sql), expected, "{}", &sql[..50]);
    }
}

#[test]
fn statements_past_a_limit_are_refused() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    for (sql, expected) in [
        (format!("select {}", chain(200_000, "+", |_| "1".into())), "54001"),
        (set_operations(30_000, " union "), "54001"),
        (format!("select {}", nested_json(200_000)), "54001"),
        (format!("do $$ {} {} $$", "begin ".repeat(50_000), "end; ".repeat(50_000)), "54001"),
        ("select repeat('abcd', 1000000000)".into(), "54000"),
        ("select 10::numeric ^ 1000000000".into(), "22003"),
    ] {
        assert_eq!(outcome(&mut client, &sql), expected, "{}", &sql[..30]);
    }
}

#[test]
fn no_length_of_chain_overflows_the_stack() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    for count in [1000, 2000, 4000, 9900] {
        let answer = outcome(&mut client, &set_operations(count, " except "));
        assert!(["1", "54001"].contains(&answer.as_str()), "{answer}");
    }
}

#[test]
fn a_statement_holds_no_more_memory_than_it_may() {
    let server = Server::start(&["max_statement_memory=16MB"]);
    let mut client = server.connect();
    for sql in [
        "select repeat('x', 20000000)",
        "select to_char(now(), repeat('Month', 1000000))",
        "select array_fill(repeat('x', 1000000), array[100])",
        "select array_agg(repeat('x', 1000) || n) from generate_series(1, 100000) n",
        "select string_to_array(repeat('x', 5000000), null)",
        "select ('[' || repeat('1,', 2000000) || '1]')::jsonb",
        "do $$ declare a int[] = '{1}'; begin loop a = a || a; end loop; end $$",
        "do $$ declare a text[]; begin for n in 1..1000 loop a[n] = repeat('x', 100000) || n; end loop; end $$",
        &format!("select 1 in ({})", "1,".repeat(1 << 20) + "1"),
    ] {
        assert_eq!(outcome(&mut client, sql), "53200", "{}", &sql[..25]);
    }
    // Neither what spills nor the buffer pool counts.
    rows(&mut client, "create table t as select n, repeat('x', 1000) pad from generate_series(1, 40000) n");
    assert_eq!(rows(&mut client, "select n from t order by pad || n offset 39999"), "9999");
}

#[test]
fn a_message_too_large_for_a_statement_is_not_kept() {
    let server = Server::start(&["max_statement_memory=1MB"]);
    let padded = |bytes| Raw::connect(&server).exchange(&[query(&format!("select 1{}", " ".repeat(bytes)))]);
    assert_eq!([padded(200_000), padded(2_000_000)], ["T D(1) C(SELECT 1) Z(I)", "E(FATAL 53200) closed"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_limit_on_address_space_leaves_room_for_what_a_statement_may_hold() {
    let folder = tempfile::TempDir::new().unwrap();
    let (plain, mut capped) =
        (crate::harness::serve(folder.path(), &["event_loops=1"]), std::process::Command::new("sh"));
    capped.args(["-c", r#"ulimit -v 2097152 && exec "$0" "$@""#]).arg(plain.get_program()).args(plain.get_args());
    capped.stderr(std::process::Stdio::piped());
    let server = Server::start_with(capped, folder);
    let mut client = server.connect();
    for (sql, expected) in [
        ("select length(repeat('x', 400000000))".into(), "400000000"),
        ("select length(concat(a, a, a, a, a, a, a, a)) from repeat('x', 100000000) a".into(), "53200"),
        ("select length(string_agg(repeat('x', 1000000), '')) from generate_series(1, 5000)".into(), "53200"),
        (format!("select 99999 in ({})", chain(100_000, ",", |n| n.to_string())), "t"),
    ] {
        assert_eq!(outcome(&mut client, &sql), expected, "{}", &sql[..25]);
    }
}

#[test]
fn a_client_that_never_reads_holds_up_only_itself() {
    let server = Server::start(&["event_loops=1"]);
    let (mut deaf, mut client) = (Raw::connect(&server), server.connect());
    deaf.send(&query("select repeat('x', 100000) from generate_series(1, 1000000)"));
    let others = "from pg_stat_activity where pid <> pg_backend_pid()";
    crate::harness::wait_until(&mut client, &format!("select state {others}"), "active");
    assert_eq!(rows(&mut client, &format!("select pg_terminate_backend(pid, 60000) {others}")), "t");
}
