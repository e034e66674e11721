//! COPY over the wire.

use std::io::{Read, Write};

use postgres::Client;

use crate::harness::{Server, code, rows};
use crate::raw::{Raw, message, query};

fn copy_in(client: &mut Client, sql: &str, data: &[u8], piece: usize) -> Result<u64, postgres::Error> {
    let mut writer = client.copy_in(sql)?;
    for piece in data.chunks(piece) {
        // A failure shows again in `finish`.
        let _ = writer.write_all(piece).and_then(|()| writer.flush());
    }
    writer.finish()
}

fn copy_out(client: &mut Client, sql: &str) -> Vec<u8> {
    let mut data = Vec::new();
    client.copy_out(sql).unwrap().read_to_end(&mut data).unwrap();
    data
}

#[test]
fn every_format_reads_back_what_it_wrote_however_the_data_is_split() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    rows(&mut client, "create table t (n serial, s text); create table u (like t)");
    rows(
        &mut client,
        r#"insert into t (s) values (null), (''), ('\N'), ('\.'), (e'a\tb\r\nc\\'), ('"é",|'), ('NULL')"#,
    );
    let options = [
        "format text",
        "delimiter '|', null 'NULL'",
        "format csv, header",
        r"format csv, escape '\'",
        "format binary",
        "encoding 'win1252'",
    ];
    for (options, piece) in options.into_iter().flat_map(|options| [(options, 1), (options, 4096)]) {
        let data = copy_out(&mut client, &format!("copy t to stdout ({options})"));
        assert_eq!(
            copy_in(&mut client, &format!("copy u from stdin ({options})"), &data, piece).unwrap(),
            7,
            "{options}"
        );
        assert_eq!(rows(&mut client, "delete from u returning *"), rows(&mut client, "table t"), "{options}");
    }
    let csv = copy_out(&mut client, "copy (select s from t where n < 5) to stdout csv");
    assert_eq!(csv, b"\n\"\"\n\\N\n\"\\.\"\n");
}

#[test]
fn any_one_kind_of_line_end_is_read() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    rows(&mut client, "create table t (a int, b text, c int default 9)");
    for data in ["1,x\n2,y\n", "1,x\r\n2,y\r\n", "1,x\r2,y\r", "1,x\r\n2,\"y\""] {
        copy_in(&mut client, "copy t (a, b) from stdin csv", data.as_bytes(), 1).unwrap();
        assert_eq!(rows(&mut client, "delete from t returning *"), "1|x|9\n2|y|9");
    }
}

#[test]
fn an_error_names_its_place_and_loads_nothing() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    rows(&mut client, "create table t (a int primary key, b text)");
    let cases: [(&[u8], &str, &str); 7] = [
        (b"1,\"a\nb\"\nx,c\n", "22P02", "COPY t, line 3, column a: \"x\""),
        (b"1,a\n2\n", "22P04", "COPY t, line 2: \"2\""),
        (b"1,a,b\n", "22P04", "COPY t, line 1: \"1,a,b\""),
        (b"1,a\n1,b\n", "23505", "COPY t, line 2: \"1,b\""),
        (b"1,a\n2,\xe9\n", "22021", "COPY t, line 2"),
        (b"1,a\n2,b\r\n", "22P04", "COPY t, line 2"),
        (b"1,\"a", "22P04", "COPY t, line 1: \"1,\"a\""),
    ];
    for (data, state, place) in cases {
        let error = copy_in(&mut client, "copy t from stdin csv", data, 4096).unwrap_err();
        let error = error.as_db_error().unwrap();
        assert_eq!((error.code().code(), error.where_()), (state, Some(place)));
        assert_eq!(rows(&mut client, "select count(*) from t"), "0");
    }
    let lenient = "copy t from stdin (on_error ignore, reject_limit 1) where a > 1";
    assert_eq!(copy_in(&mut client, lenient, b"1\ta\nx\tb\n2\tc\n\\.\nignored", 4096).unwrap(), 1);
}

#[test]
fn a_client_can_abandon_a_copy_and_data_after_a_failure_is_dropped() {
    let server = Server::start(&[]);
    let mut raw = Raw::connect(&server);
    raw.exchange(&[query("create table t (a int)")]);
    let (copy, data) = (query("copy t from stdin"), |text: &str| message(b'd', text.as_bytes()));
    assert_eq!(raw.exchange(&[copy.clone(), data("1\n"), message(b'f', b"no\0")]), "G E(ERROR 57014) Z(I)");
    assert_eq!(raw.exchange(&[copy, data("x\n"), data("2\n"), message(b'c', b"")]), "G E(ERROR 22P02) Z(I)");
    assert_eq!(raw.exchange(&[query("copy t to stdout")]), "H c C(COPY 0) Z(I)");
}

#[test]
fn a_function_cannot_index_the_table_under_a_copy_or_a_cascade() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    let schema =
        "create function meddle() returns int language plpgsql as 'begin create index on t (a); return 2; end';
        create table parent (id int primary key);
        insert into parent values (1), (2);
        create table t (a int, b int default meddle() references parent on delete set default);
        insert into t values (1, 1)";
    rows(&mut client, schema);
    let mut writer = client.copy_in("copy t (a) from stdin").unwrap();
    writer.write_all(b"2\n").unwrap();
    assert_eq!(code(writer.finish()), "55006");
    assert_eq!(code(client.simple_query("delete from parent where id = 1")), "55006");
    rows(&mut client, "select meddle()");
}

#[test]
fn a_file_that_is_not_what_the_options_say_is_refused() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    rows(&mut client, "create table t (n int, s text)");
    for (options, data, message) in [
        ("header match", "", "wrong number of fields in header line: got 1, expected 2"),
        ("encoding 'win1252'", "1,Á", "character with byte sequence 0x81 in encoding \"WIN1252\" has no equivalent"),
    ] {
        let sql = format!("copy t from stdin (format csv, {options})");
        let error = copy_in(&mut client, &sql, data.as_bytes(), 4096).unwrap_err();
        assert!(error.as_db_error().unwrap().message().starts_with(message), "{error:?}");
    }
}
