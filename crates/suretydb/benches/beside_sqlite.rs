//! Guaranteed transfers through the library, beside SQLite in WAL mode with `synchronous = FULL`.
//!
//! `cargo bench -p suretydb --features beside-sqlite --bench beside-sqlite -- --scratch FOLDER`
//!
//! A transfer updates two random accounts and inserts a row of history. Each run has a new database, the two take
//! turns, and after each run the database is opened again and every balance is compared with the commits that returned.

use std::path::{Path, PathBuf};
use std::sync::{Barrier, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use clap::Parser;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const ADD: &str = "UPDATE accounts SET balance = balance + $1 WHERE id = $2";
const RECORD: &str = "INSERT INTO history VALUES ($1, $2, $3)";
const BALANCES: &str = "SELECT balance FROM accounts ORDER BY id";
const HISTORY: &str = "SELECT count(*) FROM history";

#[derive(Parser)]
struct Options {
    /// Where the databases go. It must be on the disk that is to be measured, and not in memory
    #[arg(long, default_value = env!("CARGO_TARGET_TMPDIR"))]
    scratch: PathBuf,
    #[arg(long, value_delimiter = ',', default_value = "1,16")]
    threads: Vec<usize>,
    #[arg(long, default_value_t = 5.0)]
    seconds: f64,
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    #[arg(long, default_value_t = 100_000, value_parser = clap::value_parser!(u32).range(2..))]
    accounts: u32,
    /// `cargo bench` passes this
    #[arg(long, hide = true)]
    bench: bool,
}

/// `low` pays `high`. Updating in that order rules out deadlocks.
#[derive(Clone, Copy)]
struct Transfer {
    low: i64,
    high: i64,
    amount: i64,
}

trait Contender: Sync + Sized {
    type Connection: Send;

    fn open(folder: &Path) -> Result<Self>;
    fn connect(&self) -> Result<Self::Connection>;
    fn batch(connection: &mut Self::Connection, sql: &str) -> Result<()>;
    fn numbers(connection: &mut Self::Connection, sql: &str) -> Result<Vec<i64>>;
    fn transfer(&self, connection: &mut Self::Connection, transfer: Transfer) -> Result<()>;
}

impl Contender for suretydb::Database {
    type Connection = suretydb::Connection;

    fn open(folder: &Path) -> Result<Self> {
        Ok(suretydb::Database::open(folder)?)
    }

    fn connect(&self) -> Result<Self::Connection> {
        Ok(self.connect()?)
    }

    fn batch(connection: &mut Self::Connection, sql: &str) -> Result<()> {
        Ok(connection.batch(sql)?)
    }

    fn numbers(connection: &mut Self::Connection, sql: &str) -> Result<Vec<i64>> {
        connection.query(sql, &[])?.iter().map(|row| Ok(row.get(0)?)).collect()
    }

    fn transfer(&self, connection: &mut Self::Connection, Transfer { low, high, amount }: Transfer) -> Result<()> {
        let mut transaction = connection.transaction()?;
        transaction.execute(ADD, &[&-amount, &low])?;
        transaction.execute(ADD, &[&amount, &high])?;
        transaction.execute(RECORD, &[&low, &high, &amount])?;
        Ok(transaction.commit()?)
    }
}

struct Sqlite {
    path: PathBuf,
    /// SQLite has one writer at a time. Queueing here serves it better than its busy handler, which sleeps.
    writer: Mutex<rusqlite::Connection>,
}

fn connect_to_sqlite(path: &Path) -> Result<rusqlite::Connection> {
    let connection = rusqlite::Connection::open(path)?;
    let mode: String = connection.query_row("PRAGMA journal_mode = WAL", [], |row| row.get(0))?;
    assert_eq!(mode, "wal");
    // The cache is as large as Surety's buffer pool.
    connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA cache_size = -131072")?;
    Ok(connection)
}

impl Contender for Sqlite {
    type Connection = rusqlite::Connection;

    fn open(folder: &Path) -> Result<Self> {
        let path = folder.join("bank.sqlite");
        Ok(Sqlite { writer: Mutex::new(connect_to_sqlite(&path)?), path })
    }

    fn connect(&self) -> Result<Self::Connection> {
        connect_to_sqlite(&self.path)
    }

    fn batch(connection: &mut Self::Connection, sql: &str) -> Result<()> {
        Ok(connection.execute_batch(sql)?)
    }

    fn numbers(connection: &mut Self::Connection, sql: &str) -> Result<Vec<i64>> {
        Ok(connection.prepare(sql)?.query_map([], |row| row.get(0))?.collect::<rusqlite::Result<_>>()?)
    }

    /// All threads write through one connection, whose cache no other writer then invalidates.
    fn transfer(&self, _: &mut Self::Connection, Transfer { low, high, amount }: Transfer) -> Result<()> {
        let connection = self.writer.lock().expect("no writer panics");
        connection.prepare_cached("BEGIN IMMEDIATE")?.execute([])?;
        connection.prepare_cached(ADD)?.execute([-amount, low])?;
        connection.prepare_cached(ADD)?.execute([amount, high])?;
        connection.prepare_cached(RECORD)?.execute([low, high, amount])?;
        connection.prepare_cached("COMMIT")?.execute([])?;
        Ok(())
    }
}

fn load<C: Contender>(folder: &Path, accounts: u32) -> Result<()> {
    let sql = format!(
        "CREATE TABLE accounts (id integer PRIMARY KEY, balance bigint NOT NULL);
         CREATE TABLE history (payer integer, payee integer, amount bigint);
         WITH RECURSIVE ids (id) AS (SELECT 0 UNION ALL SELECT id + 1 FROM ids WHERE id + 1 < {accounts})
         INSERT INTO accounts SELECT id, 0 FROM ids"
    );
    C::batch(&mut C::open(folder)?.connect()?, &sql)
}

/// Gives the transfers that committed.
fn work<C: Contender>(database: &C, options: &Options, seed: u64, start: &Barrier) -> Result<Vec<Transfer>> {
    let (connection, mut random, mut done) = (database.connect(), fastrand::Rng::with_seed(seed), Vec::new());
    start.wait();
    let (mut connection, end) = (connection?, Instant::now() + Duration::from_secs_f64(options.seconds));
    while Instant::now() < end {
        let [first, second] = [(); 2].map(|()| i64::from(random.u32(..options.accounts)));
        let transfer = Transfer { low: first.min(second), high: first.max(second), amount: random.i64(1..=100) };
        database.transfer(&mut connection, transfer)?;
        done.push(transfer);
    }
    Ok(done)
}

fn verify<C: Contender>(folder: &Path, accounts: u32, transfers: &[Transfer]) -> Result<()> {
    let mut expected = vec![0; accounts as usize];
    for &Transfer { low, high, amount } in transfers {
        expected[low as usize] -= amount;
        expected[high as usize] += amount;
    }
    let mut connection = C::open(folder)?.connect()?;
    if C::numbers(&mut connection, BALANCES)? != expected
        || C::numbers(&mut connection, HISTORY)? != [transfers.len() as i64]
    {
        return Err(format!("{} does not hold what it has committed", std::any::type_name::<C>()).into());
    }
    Ok(())
}

/// Transfers a second.
fn measure<C: Contender>(options: &Options, threads: usize) -> Result<f64> {
    let folder = tempfile::tempdir_in(&options.scratch)?;
    load::<C>(folder.path(), options.accounts)?;
    let (database, start) = (C::open(folder.path())?, Barrier::new(threads + 1));
    let (transfers, taken) = thread::scope(|scope| {
        let (database, start) = (&database, &start);
        let workers: Vec<_> =
            (0..threads as u64).map(|seed| scope.spawn(move || work(database, options, seed, start))).collect();
        start.wait();
        let started = Instant::now();
        let done = workers.into_iter().map(|worker| worker.join().expect("no worker panics"));
        (done.collect::<Result<Vec<_>>>(), started.elapsed())
    });
    drop(database);
    let transfers = transfers?.concat();
    verify::<C>(folder.path(), options.accounts, &transfers)?;
    Ok(transfers.len() as f64 / taken.as_secs_f64())
}

/// The median, and as text with the range.
fn summarize(mut rates: Vec<f64>) -> (f64, String) {
    rates.sort_by(f64::total_cmp);
    let median = rates[(rates.len() - 1) / 2].midpoint(rates[rates.len() / 2]);
    (median, format!("{median:.0} ({:.0} to {:.0})", rates[0], rates[rates.len() - 1]))
}

fn main() -> Result<()> {
    let options = Options::parse();
    let Options { rounds, seconds, accounts, .. } = options;
    println!(
        "Guaranteed transfers a second among {accounts} accounts: the median and range of {rounds} runs of {seconds} s.\n"
    );
    println!("| Threads | Surety | SQLite {} | Ratio |\n|--:|--:|--:|--:|", rusqlite::version());
    for &threads in &options.threads {
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for round in 0..rounds {
            for is_our_turn in [round % 2 == 0, round % 2 == 1] {
                match is_our_turn {
                    true => ours.push(measure::<suretydb::Database>(&options, threads)?),
                    false => theirs.push(measure::<Sqlite>(&options, threads)?),
                }
            }
        }
        let (ours, theirs) = (summarize(ours), summarize(theirs));
        println!("| {threads} | {} | {} | {:.2} |", ours.1, theirs.1, ours.0 / theirs.0);
    }
    Ok(())
}
