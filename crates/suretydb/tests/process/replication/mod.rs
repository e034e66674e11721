//! Backups, restores and standbys, between real processes.
//!
//! The tests in `stock` need PostgreSQL's programs, and those in `bucket` need seaweedfs. They are built only with the
//! feature `outside-programs`, and then find those on `PATH`.

mod backup;
#[cfg(feature = "outside-programs")]
mod bucket;
mod restore;
mod secured;
mod standby;
#[cfg(feature = "outside-programs")]
mod stock;

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use postgres::Client;
use tempfile::TempDir;

use crate::harness::{Server, rows, wait_until};

const ACCOUNTS: u64 = 4000;
const QUICK_RETRY: &str = "wal_retrieve_retry_interval=50ms";
/// Changes with any change to the accounts or the transfers.
const DIGEST: &str =
    "SELECT sum(balance::bigint * id), sum(abs(balance)), (SELECT sum(id) FROM transfers) FROM accounts";

/// Runs a program, and gives its output or, if it fails, its complaint.
fn run(command: &mut Command) -> Result<String, String> {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let text = |bytes| String::from_utf8(bytes).unwrap().trim().to_owned();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

fn surety(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_surety"));
    command.args(arguments);
    command
}

fn back_up(server: &Server, archive: &Path) -> String {
    run(surety(&["backup", "-p", &server.port.to_string(), "--to"]).arg(archive)).unwrap()
}

fn restore(archive: &Path, options: &[&str]) -> Result<TempDir, String> {
    let folder = TempDir::new().unwrap();
    run(surety(&["restore", "--from"]).arg(archive).arg("-D").arg(folder.path()).args(options)).map(|_| folder)
}

/// A standby that streams from the primary, and takes nothing from an archive.
fn standby_of(primary: &Server, conninfo: &str, settings: &[&str]) -> Server {
    let archive = TempDir::new().unwrap();
    back_up(primary, archive.path());
    let conninfo = format!("host=127.0.0.1 port={} {conninfo}", primary.port);
    let folder = restore(archive.path(), &["--standby-of", &conninfo]).unwrap();
    Server::start_in(folder, &[&["restore_url=", QUICK_RETRY], settings].concat())
}

#[track_caller]
fn catch_up(primary: &mut Client, standby: &mut Client) {
    let end = rows(primary, "SELECT pg_current_wal_flush_lsn()");
    wait_until(standby, &format!("SELECT pg_last_wal_replay_lsn() >= '{end}'"), "t");
}

/// Finishes the current segment, and waits until it is archived.
fn archive_all(client: &mut Client) {
    let last = rows(client, "SELECT pg_walfile_name(pg_switch_wal() - 1)");
    wait_until(client, &format!("SELECT last_archived_wal >= '{last}' FROM pg_stat_archiver"), "t");
}

fn open_bank(server: &Server) -> Client {
    let mut client = server.connect();
    let schema = format!(
        "SET synchronous_commit = local;
         CREATE TABLE transfers (id bigint PRIMARY KEY, low int, high int);
         CREATE TABLE accounts (id int PRIMARY KEY, balance int, pad text);
         INSERT INTO accounts SELECT n, 0, repeat('x', 900) FROM generate_series(0, {ACCOUNTS} - 1) AS n"
    );
    rows(&mut client, &schema);
    client
}

/// Checks that every balance is what the transfers made it, through the tables and through their indexes.
#[track_caller]
fn audit(client: &mut Client) {
    let sql = "SELECT count(*), count(*) FILTER (WHERE balance <> coalesce(moved, 0)) FROM accounts LEFT JOIN (
                   SELECT account, sum(step) AS moved FROM (
                       SELECT low AS account, -1 AS step FROM transfers WHERE id >= 0
                       UNION ALL SELECT high, 1 FROM transfers
                   ) AS steps GROUP BY account
               ) AS sums ON account = id WHERE id >= 0";
    for scans in ["off", "on"] {
        assert_eq!(rows(client, &format!("SET enable_seqscan = {scans}; {sql}")), format!("{ACCOUNTS}|0"));
    }
}

fn numbers(client: &mut Client, sql: &str) -> BTreeSet<u64> {
    rows(client, sql).lines().map(|line| line.parse().unwrap()).collect()
}

/// The transfers whose every step so far the server has acknowledged.
#[derive(Clone, Default)]
struct Acknowledged {
    prepared: BTreeSet<u64>,
    committed: BTreeSet<u64>,
}

/// Clients that make transfers, every other one in two phases, until they are stopped or the server dies.
struct Load {
    acknowledged: Arc<Mutex<Acknowledged>>,
    is_stopping: Arc<AtomicBool>,
    clients: Vec<JoinHandle<Option<()>>>,
}

impl Load {
    fn start(server: &Server) -> Load {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let mut load = Load { acknowledged: Arc::default(), is_stopping: Arc::default(), clients: Vec::new() };
        for _ in 0..4 {
            let (mut client, noted, is_stopping) =
                (server.connect(), load.acknowledged.clone(), load.is_stopping.clone());
            load.clients.push(thread::spawn(move || {
                while !is_stopping.load(SeqCst) {
                    let id = NEXT.fetch_add(1, SeqCst);
                    let (low, high) = (id * 7 % (ACCOUNTS / 2), ACCOUNTS / 2 + id * 13 % (ACCOUNTS / 2));
                    let work = format!(
                        "BEGIN; UPDATE accounts SET balance = balance - 1 WHERE id = {low};
                         UPDATE accounts SET balance = balance + 1 WHERE id = {high};
                         INSERT INTO transfers VALUES ({id}, {low}, {high})"
                    );
                    if id.is_multiple_of(2) {
                        client.batch_execute(&format!("{work}; PREPARE TRANSACTION '{id}'")).ok()?;
                        noted.lock().unwrap().prepared.insert(id);
                        client.batch_execute(&format!("COMMIT PREPARED '{id}'")).ok()?;
                    } else {
                        client.batch_execute(&format!("{work}; COMMIT")).ok()?;
                    }
                    noted.lock().unwrap().committed.insert(id);
                }
                Some(())
            }));
        }
        load
    }

    fn so_far(&self) -> Acknowledged {
        self.acknowledged.lock().unwrap().clone()
    }

    fn await_more(&self, count: usize) {
        let done = || self.acknowledged.lock().unwrap().committed.len();
        let wanted = done() + count;
        while done() < wanted {
            assert!(!self.clients.iter().any(JoinHandle::is_finished), "a client has failed");
            thread::sleep(Duration::from_millis(10));
        }
    }

    fn stop(mut self) -> Acknowledged {
        self.is_stopping.store(true, SeqCst);
        for client in self.clients.drain(..) {
            client.join().unwrap();
        }
        self.so_far()
    }
}

impl Acknowledged {
    /// Checks that a server has all of it, and commits what is in doubt there.
    #[track_caller]
    fn check(&self, client: &mut Client) {
        audit(client);
        let present = numbers(client, "SELECT id FROM transfers");
        assert_eq!(self.committed.difference(&present).next(), None, "an acknowledged commit is lost");
        for gid in numbers(client, "SELECT gid FROM pg_prepared_xacts") {
            rows(client, &format!("COMMIT PREPARED '{gid}'"));
        }
        let present = numbers(client, "SELECT id FROM transfers");
        assert_eq!(self.prepared.difference(&present).next(), None, "an acknowledged prepare is lost");
        audit(client);
    }
}
