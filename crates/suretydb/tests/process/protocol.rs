//! The wire protocol, message by message.

use crate::harness::{Server, code, rows};
use crate::raw::{Raw, bind, execute, message, packet, parse, query, run, sync};

#[test]
fn encryption_is_refused_and_newer_versions_are_negotiated_down() {
    let server = Server::start(&[]);
    let mut raw = Raw::open(&server);
    for request in [80877104u32, 80877103] {
        raw.send(&packet(&request.to_be_bytes()));
        assert_eq!(raw.read(1).unwrap(), b"N");
    }
    let greeting = raw.exchange(&[packet(b"\0\x03\0\x09user\0postgres\0_pq_.new\0on\0\0")]);
    assert!(greeting.starts_with("v(3.2 _pq_.new) R ") && greeting.contains("S(server_version=18.0)"), "{greeting}");
    assert_eq!(Raw::open(&server).exchange(&[packet(b"\0\x02\0\0")]), "E(FATAL 0A000) closed");
    assert_eq!(Raw::open(&server).exchange(&[packet(b"\0\x03\0\0\0")]), "E(FATAL 28000) closed");
    assert_eq!(Raw::open(&server).exchange(&[b"GET / HTTP/1.1\r\n\r\n".to_vec()]), "E(FATAL 08P01) closed");
}

#[test]
fn a_simple_query_is_one_transaction_and_its_errors_count_characters() {
    let server = Server::start(&[]);
    let mut raw = Raw::connect(&server);
    assert_eq!(raw.exchange(&[query(" ; ")]), "I Z(I)");
    assert_eq!(raw.exchange(&[query("create table t (a int); select 1 / 0")]), "C(CREATE TABLE) E(ERROR 22012) Z(I)");
    assert_eq!(raw.exchange(&[query("select 'é' from t")]), "E(ERROR 42P01 17) Z(I)");
    assert_eq!(raw.exchange(&[query("commit")]), "N(WARNING 25P01) C(COMMIT) Z(I)");
    assert_eq!(raw.exchange(&[query("begin; select x")]), "C(BEGIN) E(ERROR 42703 15) Z(E)");
    assert_eq!(raw.exchange(&[query("commit")]), "C(ROLLBACK) Z(I)");
}

#[test]
fn an_error_in_a_pipeline_skips_to_sync_and_undoes_what_came_before() {
    let server = Server::start(&[]);
    let mut raw = Raw::connect(&server);
    raw.exchange(&[query("create table t (a int primary key)")]);
    let insert = |key| [bind("", "insert", &[key]), execute("", 0)].concat();
    let pipeline = [parse("insert", "insert into t values ($1)"), insert("1"), insert("1"), insert("2"), sync()];
    assert_eq!(raw.exchange(&pipeline), "1 2 C(INSERT 0 1) 2 E(ERROR 23505) Z(I)");
    assert_eq!(raw.exchange(&[insert("3"), sync()]), "2 C(INSERT 0 1) Z(I)");
    assert_eq!(raw.exchange(&[query("select a from t")]), "T D(3) C(SELECT 1) Z(I)");
    assert_eq!(raw.exchange(&[insert("4"), run("vacuum"), sync()]), "2 C(INSERT 0 1) 1 2 E(ERROR 25001) Z(I)");
}

#[test]
fn a_portal_pauses_at_its_row_limit_and_keeps_its_snapshot() {
    let server = Server::start(&[]);
    let mut raw = Raw::connect(&server);
    raw.exchange(&[query("create table t as select generate_series(1, 3) a; begin")]);
    let open = [parse("s", "select a from t where a > $1"), message(b'D', b"Ss\0"), bind("p", "s", &["0"]), sync()];
    assert_eq!(raw.exchange(&open), "1 t(23) T 2 Z(T)");
    let delete = [parse("", "delete from t returning a"), bind("", "", &[]), execute("", 2), execute("", 2), sync()];
    assert_eq!(raw.exchange(&delete), "1 2 D(1) D(2) s D(3) C(DELETE 1) Z(T)");
    let read = [execute("p", 2), execute("p", 2), execute("p", 2), sync()];
    assert_eq!(raw.exchange(&read), "D(1) D(2) s D(3) C(SELECT 1) C(SELECT 0) Z(T)");
    assert_eq!(raw.exchange(&[run("commit"), execute("p", 0), sync()]), "1 2 C(COMMIT) E(ERROR 34000) Z(I)");
}

#[test]
fn a_changed_setting_is_reported_and_so_is_its_undoing() {
    let server = Server::start(&[]);
    let mut raw = Raw::connect(&server);
    assert_eq!(
        raw.exchange(&[query("begin; set timezone = 'asia/tokyo'")]),
        "C(BEGIN) C(SET) S(TimeZone=Asia/Tokyo) Z(T)"
    );
    assert_eq!(raw.exchange(&[query("rollback")]), "C(ROLLBACK) S(TimeZone=UTC) Z(I)");
}

#[test]
fn a_malformed_body_fails_the_request_and_a_malformed_frame_ends_the_connection() {
    let server = Server::start(&[]);
    let mut raw = Raw::connect(&server);
    assert_eq!(raw.exchange(&[message(b'Q', b"select 1")]), "E(ERROR 08P01) Z(I)");
    assert_eq!(raw.exchange(&[message(b'Q', b"select '\xff'\0")]), "E(ERROR 22021) Z(I)");
    assert_eq!(raw.exchange(&[message(b'B', b"\0\0\0"), sync()]), "E(ERROR 08P01) Z(I)");
    assert_eq!(raw.exchange(&[message(b'D', b"X\0"), sync()]), "E(ERROR 08P01) Z(I)");
    assert_eq!(raw.exchange(&[parse("", "select $1::int"), bind("", "", &[]), sync()]), "1 E(ERROR 08P01) Z(I)");
    assert_eq!(raw.exchange(&[bind("", "", &["x"]), sync()]), "E(ERROR 22P02) Z(I)");
    assert_eq!(raw.exchange(&[bind("", "none", &[]), sync()]), "E(ERROR 26000) Z(I)");
    for frame in [&b"?\0\0\0\x04"[..], b"Q\0\0\0\x03", b"Q\x7f\xff\xff\xff", b"S\0\x01\0\0"] {
        assert_eq!(Raw::connect(&server).exchange(&[frame.to_vec()]), "E(FATAL 08P01) closed");
    }
    assert_eq!(raw.exchange(&[query("select 1")]), "T D(1) C(SELECT 1) Z(I)");
}

#[test]
fn messages_may_arrive_a_byte_at_a_time_or_exceed_every_buffer() {
    let server = Server::start(&[]);
    let mut raw = Raw::connect(&server);
    [run("select 7"), sync()].concat().iter().for_each(|byte| raw.send(&[*byte]));
    assert_eq!(raw.exchange(&[]), "1 2 D(7) C(SELECT 1) Z(I)");
    let long = "x".repeat(3 << 20);
    assert!(raw.exchange(&[query(&format!("select '{long}'"))]) == format!("T D({long}) C(SELECT 1) Z(I)"));
}

#[test]
fn a_prepared_statement_follows_ddl_unless_its_result_changes() {
    let server = Server::start(&[]);
    let (mut client, mut other) = (server.connect(), server.connect());
    rows(&mut client, "create table t (a int8, b text); insert into t values (1, 'old')");
    let statement = client.prepare("select * from t where a = $1").unwrap();
    assert_eq!(client.query_one(&statement, &[&1i64]).unwrap().get::<_, &str>(1), "old");
    rows(&mut other, "drop table t; create table t (a int8 primary key, b text); insert into t values (1, 'new')");
    assert_eq!(client.query_one(&statement, &[&1i64]).unwrap().get::<_, &str>(1), "new");
    rows(&mut other, "alter table t add c int");
    let error = client.query(&statement, &[&1i64]).unwrap_err();
    assert_eq!(error.as_db_error().unwrap().routine(), Some("RevalidateCachedQuery"));
    assert_eq!(code(Err::<(), _>(error)), "0A000");
    assert_eq!(client.query_one("select * from t where a = $1", &[&1i64]).unwrap().len(), 3);
}

#[test]
fn a_single_byte_client_encoding_is_converted_both_ways() {
    let server = Server::start(&[]);
    let mut raw = Raw::connect(&server);
    assert_eq!(raw.exchange(&[query("set names 'windows-1252'")]), "C(SET) S(client_encoding=WIN1252) Z(I)");
    raw.exchange(&[
        message(b'Q', b"create table t as select '\x80' a; copy t from stdin\0"),
        message(b'd', b"\xe9\n"),
        message(b'c', b""),
    ]);
    raw.exchange(&[
        parse("", "insert into t values ($1)"),
        message(b'B', b"\0\0\0\0\0\x01\0\0\0\x01\xfc\0\0"),
        execute("", 0),
        sync(),
    ]);
    assert_eq!(rows(&mut server.connect(), "table t"), "€\né\nü");
    raw.send(&[run("select min(a) from t"), sync()].concat());
    assert_eq!(raw.read(22).unwrap(), b"1\0\0\0\x042\0\0\0\x04D\0\0\0\x0b\0\x01\0\0\0\x01\xe9");
    raw.exchange(&[]);
    assert_eq!(raw.exchange(&[query("select chr(1046)")]), "T E(ERROR 22P05) Z(I)");
    assert_eq!(raw.exchange(&[query("set names 'sjis'")]), "E(ERROR 0A000) Z(I)");
}

#[test]
fn damaged_messages_never_cause_an_internal_error() {
    let server = Server::start(&[]);
    let conversation = [
        query("begin; declare c cursor for select 1"),
        parse("s", "select $1::int, $2::text[], $3::numeric"),
        message(b'D', b"Ss\0"),
        bind("p", "s", &["1", "{a}", "2.5"]),
        message(b'B', b"\0s\0\0\x01\0\x01\0\x03\0\0\0\x04\0\0\0\x01\xff\xff\xff\xff\0\0\0\x0a\0\x01\0\0\0\0\0\0\0\x07\0\x01\0\x01"),
        message(b'D', b"Pp\0"),
        execute("p", 1),
        execute("", 0),
        execute("c", 1),
        message(b'C', b"Ss\0"),
    ];
    let mut raw = Raw::connect(&server);
    for (index, whole) in conversation.iter().enumerate() {
        for (offset, byte) in (5..whole.len()).flat_map(|offset| [0, 1, 0xff].map(|byte| (offset, byte))) {
            let mut damaged = conversation.clone();
            damaged[index][offset] = byte;
            let replies = raw.exchange(&damaged[..1]) + &raw.exchange(&[damaged[1..].concat(), sync()]);
            assert!(!replies.contains("XX000") && !replies.contains("closed"), "{index} {offset} {byte}: {replies}");
            assert!(raw.exchange(&[query("rollback; deallocate all")]).ends_with("C(DEALLOCATE ALL) Z(I)"));
        }
    }
}
