//! `surety check`, on folders that are sound and on folders that have been damaged in each way that it looks for.

use std::fs;
use std::path::{Path, PathBuf};

use rustix::process::Signal;

use super::{contents, folder_with, run, script};
use crate::harness::{Server, copy_folder, rows};

const PAGE: usize = 8192;
const SCHEMA: &str = "
    CREATE TABLE t (id int PRIMARY KEY, name text NOT NULL, big text);
    CREATE UNIQUE INDEX t_name ON t (name);
    CREATE INDEX t_odd ON t (lower(name) DESC) WHERE id % 2 = 1;
    INSERT INTO t SELECT n, 'name-' || lpad(n::text, 5, '0') FROM generate_series(1, 1500) n;
    UPDATE t SET big = (SELECT string_agg(md5(n::text), '') FROM generate_series(1, 900) n) WHERE id = 7";

fn file_of(folder: &Path, relation: &str, next: u64) -> PathBuf {
    let number: u64 = script(folder, &format!("SELECT pg_relation_filenode('{relation}')")).parse().unwrap();
    format!("data/{}", number + next).into()
}

fn edit(path: PathBuf, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(&path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

/// Changes a file as a fault of Surety's own would: every checksum is right.
fn forge(path: PathBuf, change: impl FnOnce(&mut Vec<u8>)) {
    edit(path, |bytes| {
        change(bytes);
        for (checksum, rest) in bytes.chunks_mut(PAGE).map(|page| page.split_at_mut(4)) {
            checksum.copy_from_slice(&crc_fast::crc32_iscsi(rest).to_le_bytes());
        }
    });
}

fn replace(bytes: &mut [u8], old: &[u8], new: &[u8]) {
    let at = memchr::memmem::find(bytes, old).unwrap();
    bytes[at..at + new.len()].copy_from_slice(new);
}

#[test]
fn a_crashed_folder_passes_and_stays_as_it_is() {
    let mut server = Server::start(&[]);
    let mut client = server.connect();
    for statement in [
        SCHEMA,
        "DELETE FROM t WHERE id BETWEEN 200 AND 1200",
        "VACUUM t",
        "CHECKPOINT",
        "UPDATE t SET name = name || 'x' WHERE id % 3 = 0; UPDATE t SET big = 'y' WHERE id % 5 = 0",
        "BEGIN; INSERT INTO t SELECT -id, -id, big FROM t; ROLLBACK",
        "CREATE TEMP TABLE scratch AS SELECT 1",
        "BEGIN; UPDATE t SET big = NULL; CREATE INDEX ON t (md5(big)); LOCK t; PREPARE TRANSACTION 'g'",
    ] {
        rows(&mut client, statement);
    }
    assert!(run(server.folder.path(), &["check"]).err.contains("in use"));
    server.stop(Signal::KILL);
    let before = contents(server.folder.path());
    let ran = run(server.folder.path(), &["check"]);
    assert!(ran.status == 0 && ran.out.starts_with("checked 1 table, 3 indexes, 499 rows,"), "{ran:?}");
    assert!(contents(server.folder.path()) == before);
}

#[test]
fn each_kind_of_damage_is_named() {
    let sound = folder_with(SCHEMA);
    let [table, values, key, names] =
        [("t", 0), ("t", 1), ("t_pkey", 0), ("t_name", 0)].map(|(name, next)| file_of(sound.path(), name, next));
    let check = |expected: &[&str], damage: &dyn Fn(&Path)| {
        let copy = copy_folder(sound.path());
        damage(copy.path());
        let ran = run(copy.path(), &["check"]);
        assert!(ran.status == 3 && expected.iter().all(|text| ran.out.contains(text)), "{expected:?}: {ran:?}");
    };
    check(&["table postgres.public.t: ", "offset 8192: the page fails its checksum"], &|folder| {
        edit(folder.join(&table), |bytes| bytes[PAGE + 5000] ^= 1)
    });
    check(&["index postgres.public.t_pkey: ", "the page is missing"], &|folder| {
        fs::remove_file(folder.join(&key)).unwrap()
    });
    check(&["the page belongs elsewhere"], &|folder| edit(folder.join(&key), |bytes| bytes.copy_within(..PAGE, PAGE)));
    check(&["the slots overlap the rows"], &|folder| forge(folder.join(&table), |bytes| bytes[27] = 0x7f));
    check(&["has lost a value"], &|folder| {
        // The last chunk but one is the second to be written. Its link is after the version's header.
        forge(folder.join(&values), |bytes| {
            let version = usize::from(u16::from_le_bytes([bytes[PAGE + 40], bytes[PAGE + 41]]) & 0x1fff);
            bytes[PAGE + version + 32] = 9;
        })
    });
    check(&["t_name: ", "the keys are out of order"], &|folder| {
        forge(folder.join(&names), |bytes| replace(bytes, b"name-00100", b"name-00001"))
    });
    check(&["t_name: ", "the link to the right"], &|folder| forge(folder.join(&names), |bytes| bytes[PAGE + 34] = 1));
    check(&["t_name: an entry for row", "t_odd: row (", "is missing from the index"], &|folder| {
        forge(folder.join(&table), |bytes| replace(bytes, b"name-00101", b"name-00102"))
    });
    check(&["cannot be read"], &|folder| forge(folder.join(&table), |bytes| replace(bytes, b"name-00101", b"\xff")));
    check(&["the log: ", "fails its checksum"], &|folder| {
        edit(folder.join("pg_wal/000000010000000000000001"), |bytes| bytes[20_000] ^= 1)
    });
    check(&["\"checkpoint\" is damaged"], &|folder| edit(folder.join("checkpoint"), |bytes| bytes[20] ^= 1));
    check(&["data/commits-0", "does not recover", &format!("{table:?}")], &|folder| {
        for file in [&table, Path::new("data/commits-0")] {
            edit(folder.join(file), |bytes| bytes[99] ^= 1);
        }
    });
}

#[test]
fn an_index_that_has_missed_writes_is_found() {
    let folder = folder_with(SCHEMA);
    let index = folder.path().join(file_of(folder.path(), "t_pkey", 0));
    let stale = fs::read(&index).unwrap();
    script(folder.path(), "DELETE FROM t WHERE id = 1500; VACUUM t; UPDATE t SET id = 1501 WHERE id = 1");
    fs::write(&index, stale).unwrap();
    script(folder.path(), "INSERT INTO t VALUES (1501, 'twin')");
    let ran = run(folder.path(), &["check"]);
    assert!(ran.status == 3 && ran.out.contains("t_pkey: row (") && !ran.out.contains("t_name"), "{ran:?}");
}
