//! The real process on the real disk: killed under load, and started on damaged files.

use std::collections::BTreeSet;
use std::fs::{self, OpenOptions};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::mpsc::{self, Sender};
use std::thread;

use postgres::Client;
use rustix::process::Signal;

use crate::harness::{Server, refusal, rows};

const SMALL: &[&str] = &["shared_buffers=1MB", "max_wal_size=2MB", "wal_writer_delay=20ms"];
const ACCOUNTS: u64 = 2000;

#[derive(Clone, Copy, PartialEq)]
enum Commit {
    Guaranteed,
    Deferred,
    TwoPhase,
}

/// Makes numbered transfers until the server dies, and reports each once it is acknowledged.
fn transfer(mut client: Client, first: u64, commit: Commit, acknowledged: &Sender<(Commit, u64)>) -> Option<()> {
    for id in first.. {
        let (low, high) = (id * 7 % (ACCOUNTS / 2), ACCOUNTS / 2 + id * 13 % (ACCOUNTS / 2));
        let end = match commit {
            Commit::Guaranteed => "COMMIT".to_owned(),
            Commit::Deferred => "SET LOCAL synchronous_commit = off; COMMIT".to_owned(),
            Commit::TwoPhase => format!("PREPARE TRANSACTION '{id}'"),
        };
        let work = format!(
            "BEGIN; UPDATE accounts SET balance = balance - 1 WHERE id = {low};
             SAVEPOINT s; UPDATE accounts SET balance = 1000000 WHERE id = {low}; ROLLBACK TO s;
             UPDATE accounts SET balance = balance + 1 WHERE id = {high}; INSERT INTO transfers VALUES ({id}); {end}"
        );
        client.batch_execute(&work).ok()?;
        acknowledged.send((commit, id)).ok()?;
        if commit == Commit::TwoPhase {
            client.batch_execute(&format!("COMMIT PREPARED '{id}'")).ok()?;
        }
    }
    None
}

fn numbers(client: &mut Client, sql: &str) -> BTreeSet<u64> {
    rows(client, sql).lines().map(|line| line.parse().unwrap()).collect()
}

#[test]
fn a_loop_of_kills_under_mixed_load_loses_no_durable_work_and_halves_none() {
    let mut server = Server::start(SMALL);
    let schema = format!(
        "CREATE TABLE transfers (id bigint PRIMARY KEY); CREATE TABLE accounts (id int PRIMARY KEY, balance int, pad text);
         INSERT INTO accounts SELECT n, 0, repeat('x', 900) FROM generate_series(0, {ACCOUNTS} - 1) AS n"
    );
    rows(&mut server.connect(), &schema);
    let mut durable = BTreeSet::new();
    for round in 0..8 {
        let (sender, receiver) = mpsc::channel();
        let mut acknowledged = Vec::new();
        thread::scope(|scope| {
            let kinds = [Commit::Guaranteed, Commit::Deferred, Commit::TwoPhase, Commit::Guaranteed, Commit::TwoPhase];
            for (number, commit) in (0..).zip(kinds) {
                let (client, sender) = (server.connect(), sender.clone());
                scope.spawn(move || transfer(client, (round * 10 + number) * 1_000_003, commit, &sender));
            }
            let mut upkeep = server.connect();
            scope.spawn(move || while ["CHECKPOINT", "VACUUM"].iter().all(|sql| upkeep.batch_execute(sql).is_ok()) {});
            drop(sender);
            let wanted = 100 + 37 * round as usize;
            acknowledged.extend(receiver.iter().take(wanted));
            server.stop(Signal::KILL);
            assert_eq!(acknowledged.len(), wanted, "the clients failed before the kill");
        });
        acknowledged.extend(receiver);

        server.restart(SMALL);
        let client = &mut server.connect();
        for gid in numbers(client, "SELECT gid FROM pg_prepared_xacts") {
            rows(client, &format!("COMMIT PREPARED '{gid}'"));
        }
        let present = numbers(client, "SELECT id FROM transfers");
        let (deferred, promised): (Vec<_>, Vec<_>) =
            acknowledged.iter().partition(|(kind, _)| *kind == Commit::Deferred);
        durable.extend(promised.iter().map(|&&(_, id)| id));
        assert_eq!(durable.difference(&present).next(), None);
        assert!(deferred.is_sorted_by_key(|(_, id)| !present.contains(id)), "only the newest may be lost");
        let totals = "SELECT count(*), sum(balance), sum(abs(balance)) / 2 FROM accounts";
        for sql in [totals.to_owned(), format!("SET enable_seqscan = off; {totals} WHERE id >= 0")] {
            assert_eq!(rows(client, &sql), format!("{ACCOUNTS}|0|{}", present.len()));
        }
        durable = present;
    }
}

const NEEDLE: &str = "a row to find in the files";

/// A stopped server whose only row, and only prepared transaction's GID, are `NEEDLE`.
fn stopped_with_needle(signal: Signal) -> Server {
    let mut server = Server::start(&[]);
    let client = &mut server.connect();
    rows(client, &format!("CREATE TABLE t (v text); INSERT INTO t VALUES ('{NEEDLE}')"));
    rows(client, &format!("BEGIN; PREPARE TRANSACTION '{NEEDLE}'"));
    rows(client, "CREATE TABLE later ()");
    server.stop(signal);
    server
}

/// Damages the first `NEEDLE` in the files under `place`. Gives that file's path in the data folder, and the offset.
fn flip_needle(folder: &Path, place: &str) -> (String, usize) {
    let listed = |entries: fs::ReadDir| entries.map(|entry| entry.unwrap().path()).collect();
    let files: Vec<_> = fs::read_dir(folder.join(place)).map_or_else(|_| vec![folder.join(place)], listed);
    let find = |path| Some((path, memchr::memmem::find(&fs::read(path).unwrap(), NEEDLE.as_bytes())?));
    let (path, offset) = files.iter().find_map(find).expect("the needle is stored");
    OpenOptions::new().write(true).open(path).unwrap().write_all_at(b"A", offset as u64).unwrap();
    (path.strip_prefix(folder).unwrap().display().to_string(), offset)
}

#[test]
fn a_flipped_byte_in_a_page_is_reported_with_file_and_offset_and_other_tables_still_work() {
    let mut server = stopped_with_needle(Signal::TERM);
    let (path, offset) = flip_needle(server.folder.path(), "data");
    server.restart(&[]);
    let client = &mut server.connect();
    let error = client.simple_query("TABLE t").unwrap_err();
    let error = error.as_db_error().unwrap();
    assert_eq!(error.code().code(), "XX001");
    assert!(error.message().contains(&format!("\"{path}\" is damaged at offset {}", offset / 8192 * 8192)), "{error}");
    assert_eq!(rows(client, "SELECT count(*) FROM later"), "0");
}

#[test]
fn a_flipped_byte_in_the_checkpoint_or_the_middle_of_the_log_stops_the_start_and_is_located() {
    for (signal, place) in [(Signal::TERM, "checkpoint"), (Signal::KILL, "pg_wal")] {
        let server = stopped_with_needle(signal);
        let (path, flipped) = flip_needle(server.folder.path(), place);
        let said = refusal(server.folder.path(), &[]);
        let (_, rest) = said.split_once(&format!("\"{path}\" is damaged at offset ")).expect(&said);
        let reported: usize = rest.split(':').next().unwrap().parse().unwrap();
        assert!((flipped.saturating_sub(4096)..=flipped).contains(&reported), "{said}");
    }
}
