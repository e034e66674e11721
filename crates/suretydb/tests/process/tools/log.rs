//! `surety waldump` and `surety in-doubt`.

use std::process::Command;

use rustix::process::Signal;

use super::{contents, folder_with, run, script};
use crate::harness::{Server, rows};

#[test]
fn waldump_shows_gids_and_deltas_and_adds_them_up() {
    let folder =
        folder_with("CREATE TABLE t (id int, note text); INSERT INTO t VALUES (1, 'a long note, mostly unchanged')");
    let text = "SELECT pg_current_wal_insert_lsn(); BEGIN; UPDATE t SET note = 'a LONG note, mostly unchanged';
        PREPARE TRANSACTION E'two\\nlines'; SELECT pg_current_wal_insert_lsn(); COMMIT PREPARED E'two\\nlines'";
    let positions = script(folder.path(), text);
    let (start, prepared) = positions.split_once('\n').unwrap();
    let dump = |more: &[&str]| run(folder.path(), &[&["waldump", "--start", start], more].concat()).out;
    let kinds = |text: String| text.lines().map(|line| line.split(' ').nth(1).unwrap().to_owned()).collect::<Vec<_>>();
    assert_eq!(kinds(dump(&["-n", "3"])), ["update-delta", "prepare", "commit-prepared"]);
    assert_eq!(kinds(dump(&["--end", prepared])), ["update-delta", "prepare"]);
    assert!(dump(&["--kind", "update-delta"]).ends_with(":4->\"LONG\"]\n"));
    assert!(dump(&["--kind", "commit-prepared"]).contains(r#" gid="two\nlines" time=20"#));
    let statistics = dump(&["--stats", "--end", prepared]).replace(' ', "");
    assert!(
        ["\nprepare|1|", "\nupdate-delta|1|", "\ntotal|2|"].iter().all(|row| statistics.contains(row)),
        "{statistics}"
    );
}

#[test]
fn waldump_starts_in_a_segment_that_begins_inside_a_record() {
    // Random bytes do not compress, and each record nearly fills a page.
    let load = "CREATE TABLE t AS SELECT string_agg(sha512(n::text::bytea), '') AS b FROM generate_series(1, 16384) n;
        INSERT INTO t SELECT b || '' || 'x' FROM t, generate_series(1, 17); SELECT pg_create_restore_point('here')";
    let folder = folder_with(load);
    let ran = run(folder.path(), &["waldump", "--kind", "restore-point"]);
    assert!(ran.status == 0 && ran.out.starts_with("0/02") && ran.out.ends_with("name=\"here\"\n"), "{ran:?}");
}

#[test]
fn in_doubt_asks_a_running_server_as_the_given_role() {
    let server = Server::start(&[]);
    for statement in ["CREATE DATABASE other", "CREATE USER ann"] {
        rows(&mut server.connect(), statement);
    }
    let mut client = server.try_connect("dbname=other").unwrap();
    rows(&mut client, "BEGIN; CREATE TABLE t AS SELECT 1; PREPARE TRANSACTION 'é''s'");
    let ask = |arguments: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_surety"));
        command.arg("in-doubt").args(arguments).args(["--host", "127.0.0.1", "-p", &server.port.to_string()]);
        let output = command.output().unwrap();
        (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    };
    assert!(ask(&["list", "-At"]).1.starts_with("é's|other|postgres|"));
    assert_eq!(ask(&["list", "-D", "data"]).0, 2);
    let (status, message) = ask(&["rollback", "-U", "ann", "é's"]);
    assert!(status == 1 && message.contains("permission denied"), "{message}");
    assert_eq!(ask(&["commit", "é's"]), (0, "committed \"é's\"\n".into()));
    assert_eq!((rows(&mut client, "TABLE t"), ask(&["list", "-At"])), ("1".into(), (0, String::new())));
}

#[test]
fn in_doubt_decides_in_the_right_database_and_listing_changes_nothing() {
    let mut server = Server::start(&[]);
    rows(&mut server.connect(), "CREATE DATABASE other");
    let mut client = server.try_connect("dbname=other").unwrap();
    rows(&mut client, "CREATE TABLE t (n int)");
    for (n, gid) in [(1, r"it''s \ 1"), (2, "second"), (3, "third")] {
        rows(&mut client, &format!("BEGIN; INSERT INTO t VALUES ({n}); PREPARE TRANSACTION '{gid}'"));
    }
    let folder = server.folder.path().to_owned();
    assert!(run(&folder, &["in-doubt", "list"]).err.contains("in use"));
    assert_eq!(run(&folder, &["waldump", "--kind", "prepare"]).out.lines().count(), 3);
    server.stop(Signal::KILL);

    let before = contents(&folder);
    let listed = run(&folder, &["in-doubt", "list", "-At"]).out;
    assert!(listed.starts_with(r"it's \ 1|other|postgres|") && listed.contains("RowExclusiveLock on t"), "{listed}");
    assert!(contents(&folder) == before);
    assert_eq!(run(&folder, &["in-doubt", "commit", r"it's \ 1"]).status, 0);
    assert_eq!(run(&folder, &["in-doubt", "rollback", "second"]).out, "rolled back \"second\"\n");
    let again = run(&folder, &["in-doubt", "commit", "second"]);
    assert!(again.status == 1 && again.err.contains("already rolled back"), "{again:?}");
    assert_eq!(script(&folder, "\\c other\nTABLE t; SELECT gid FROM pg_prepared_xacts"), "1\nthird");
}
