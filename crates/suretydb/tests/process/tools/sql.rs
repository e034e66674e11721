//! `surety sql`.

use std::io::{BufRead, BufReader};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::{Ran, command, feed, folder_with, run, script};

const DUMP: &str = r#"--
-- A dump; isn't it?
--

\restrict k3y
SELECT pg_catalog.set_config('search_path', '', false) WHERE false;
CREATE TABLE public."a;b" (id int, note text /* one; /* two; */ 'three */);
CREATE FUNCTION public.f() RETURNS text LANGUAGE plpgsql AS $_$
BEGIN
  RETURN $$;
$$ || E'\';' || '\';
END $_$;
COPY public."a;b" (id, note) FROM stdin;
1	DROP TABLE x; \\ '
2	\N
\.

SELECT id, note, to_json(public.f()) FROM public."a;b" ORDER BY 1; SELECT 1 AS a$b$;
\unrestrict k3y
SELECT 'last'"#;

#[test]
fn a_dump_loads_however_it_was_saved() {
    let expected = "1|DROP TABLE x; \\ '|\";\\n';\\\\\"\n2||\";\\n';\\\\\"\n1\nlast";
    for text in [DUMP.to_owned(), DUMP.replace('\n', "\r\n"), format!("\u{feff}{DUMP}\n")] {
        assert_eq!(script(TempDir::new().unwrap().path(), &text), expected);
    }
    let folder = folder_with("");
    let refusal = |bytes: &[u8]| feed(folder.path(), &["sql", "-1"], bytes).err;
    assert!(refusal(b"\xff\xfeS\0").contains("UTF-16") && refusal(b"PGDMP\x01").contains("pg_restore"));
    assert!(refusal(&DUMP.as_bytes()[..DUMP.find("2\t").unwrap()]).contains("cut short"));
    assert!(refusal(b"\\restrict a\n\\connect template1\n").contains("only \\unrestrict"));
    assert_eq!(script(folder.path(), "\\dt\nSELECT length('\r\n');"), "2");
    assert_eq!(feed(folder.path(), &["sql", "-qAt"], b"SET client_encoding = latin1;\nSELECT '\xe9';").out, "é\n");
}

#[test]
fn tables_are_aligned_as_psql_aligns_them() {
    let folder = folder_with("");
    let query = r"SELECT * FROM (VALUES (1, '日本', E'a\nbc'), (1000, NULL, E'\x1b,')) v (n, wide, text)";
    let lines = [
        "  n   | wide | text  ",
        "------+------+-------",
        "    1 | 日本 | a    +",
        "      |      | bc",
        " 1000 |      | \\x1B,",
        "(2 rows)",
        "",
        "",
    ];
    assert_eq!(run(folder.path(), &["sql", "-c", query]), Ran { status: 0, out: lines.join("\n"), err: String::new() });
    assert_eq!(
        run(folder.path(), &["sql", "--csv", "-c", query]).out,
        "n,wide,text\n1,日本,\"a\nbc\"\n1000,,\"\x1b,\"\n"
    );
}

#[test]
fn a_script_stops_at_its_first_error_and_names_the_line() {
    let folder = folder_with("CREATE TABLE t (n int)");
    let text = b"INSERT INTO t VALUES (1);\n\nSELECT n,\n  'x', nope FROM t;\nCOPY none FROM stdin;\nDROP TABLE t;\n\\.\nINSERT INTO t VALUES (2);";
    let err =
        "<stdin>:4: ERROR:  42703: column \"nope\" does not exist\nLINE 4:   'x', nope FROM t;\n               ^\n";
    assert_eq!(feed(folder.path(), &["sql"], text), Ran { status: 1, out: "INSERT 0 1\n".into(), err: err.into() });
    assert_eq!(script(folder.path(), "DELETE FROM t RETURNING n"), "1");
    assert_eq!(feed(folder.path(), &["sql", "-1"], text).status, 1);
    assert_eq!(run(folder.path(), &["sql", "-c", "INSERT INTO t VALUES (3); SELECT 1 / 0"]).status, 1);
    assert!(feed(folder.path(), &["sql"], b"BEGIN; INSERT INTO t VALUES (4)").err.contains("rolled back"));
    assert_eq!(feed(folder.path(), &["sql", "--keep-going"], text).status, 1);
    assert_eq!(feed(folder.path(), &["sql", "-1", "-c", "COPY t FROM STDIN"], b"5\n").out, "COPY 1\n");
    assert_eq!(script(folder.path(), "TABLE t"), "1\n2\n5");
}

#[test]
fn backslash_commands_find_their_way() {
    let folder = folder_with(r#"CREATE DATABASE "a b""#);
    let text = "\\connect -reuse-previous=on \"dbname='a b'\"\nCREATE TABLE t (id int PRIMARY KEY, n text DEFAULT 'x');\n\\d\n\\d t\n\\q\nnonsense";
    let expected = "public|t|table|postgres\nid|integer|not null|\nn|text||'x'::text\nt_pkey|PRIMARY KEY (id)";
    assert_eq!(script(folder.path(), text), expected);
    assert!(feed(folder.path(), &["sql"], b"\\! ls").err.contains("0A000"));
}

#[test]
fn an_interrupt_cancels_the_statement_and_ends_the_script() {
    let folder = folder_with("CREATE TABLE t (n int)");
    let arguments =
        ["sql", "--keep-going", "-c", "INSERT INTO t VALUES (1)", "-c", "SELECT pg_sleep(600)", "-c", "DROP TABLE t"];
    let mut child = command(folder.path(), &arguments).spawn().unwrap();
    assert_eq!(BufReader::new(child.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap(), "INSERT 0 1");
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert_eq!(script(folder.path(), "TABLE t"), "1");
}
