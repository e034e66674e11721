//! Tests of the engine as a whole, most of them on the simulated disk.

mod btree;
mod commit_log;
mod double_write;
mod heap;
mod locks;
mod power_cuts;
mod read_ahead;
mod replication;
mod snapshots;

use std::ops::Bound::Unbounded;
use std::sync::Arc;
use std::time::Duration;

use proptest::test_runner::{Config as ProptestConfig, RngSeed};
use surety_os::{SimDisk, sim};

use crate::{
    Attempt, Changes, Config, ConnectionId, Direction, Durability, Engine, Field, Fill, Index, IndexScan, PAGE_BYTES,
    Result, Row, RowBuf, RowId, Session, Snapshot, Table, TableScan,
};

const FILL: Fill = Fill::Percent(100);

/// The same cases on every run.
pub(crate) fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

/// So small that eviction, recycling and checkpoints happen all the time.
fn small() -> Config {
    Config {
        buffer_bytes: 24 * PAGE_BYTES as u64,
        segment_bytes: 64 << 10,
        max_wal_bytes: 256 << 10,
        double_write_bytes: 16 * PAGE_BYTES as u64,
        wal_writer_delay: Duration::from_millis(20),
        deferred_cache_entries: 32,
        ..Config::default()
    }
}

/// A running engine, with the root table as its one table. Dropping it is a crash.
struct Db {
    disk: SimDisk,
    engine: Engine,
    table: Table,
}

impl Db {
    fn open(disk: SimDisk, config: Config) -> Result<Db> {
        let engine = Engine::open(Arc::new(disk.clone()), config)?;
        Ok(Db { disk, table: engine.root_table(), engine })
    }

    fn after_power_cut(&self) -> Db {
        self.after_crash_as(self.engine.0.config.clone())
    }

    fn after_crash_as(&self, config: Config) -> Db {
        let disk = self.disk.cut_power();
        self.engine.stop("the power is cut");
        Db::open(disk, config).unwrap()
    }

    fn session(&self) -> Session {
        self.engine.session(ConnectionId(1))
    }

    /// Commits these rows.
    fn load(&self, rows: impl IntoIterator<Item = RowBuf>) -> Vec<RowId> {
        let mut session = self.session();
        let ids = rows.into_iter().map(|row| self.table.insert(&mut session, row.row(), FILL).unwrap()).collect();
        session.commit(Durability::Guaranteed).unwrap();
        ids
    }

    fn update(&self, session: &mut Session, id: RowId, row: &RowBuf) -> RowId {
        session.snapshot();
        match self.table.update(session, id, row.row(), Changes::Unindexed, FILL).unwrap() {
            Attempt::Done(updated) => updated.id,
            refused => panic!("{refused:?}"),
        }
    }

    /// The values of the rows that a new snapshot sees, by key.
    fn values(&self) -> Vec<i64> {
        let mut session = self.session();
        let snapshot = session.snapshot();
        scan(&self.table, &session, &snapshot).unwrap().into_iter().map(|(_, value, _)| value).collect()
    }
}

impl Drop for Db {
    fn drop(&mut self) {
        self.engine.stop("the test is over");
    }
}

fn with_db(config: Config, test: impl FnOnce(Db) + 'static) {
    sim::run(1, || test(Db::open(SimDisk::new(1), config).unwrap()));
}

/// A key, a value, and filler that does not compress.
fn row(key: i64, value: i64, filler_bytes: usize) -> RowBuf {
    let (mut row, mut filler) = (RowBuf::default(), vec![0; filler_bytes]);
    fastrand::Rng::with_seed(key as u64).fill(&mut filler);
    [&key.to_be_bytes()[..], &value.to_be_bytes(), &filler]
        .into_iter()
        .for_each(|field| row.push(Field::Inline(field)));
    row
}

/// The key, the value and the length of the filler, which is checked.
fn decode(table: &Table, stored: Row<'_>) -> Result<(i64, i64, usize)> {
    let mut fields = Vec::new();
    for field in stored.fields() {
        fields.push(Vec::new());
        match field {
            Field::Inline(bytes) => fields.last_mut().unwrap().extend(bytes),
            Field::External(pointer) => table.read_external(pointer, fields.last_mut().unwrap())?,
            Field::Null => unreachable!(),
        }
    }
    let [key, value] = [0, 1].map(|field| i64::from_be_bytes(fields[field][..].try_into().unwrap()));
    assert_eq!(row(key, value, fields[2].len()).row().fields().last(), Some(Field::Inline(&fields[2])));
    Ok((key, value, fields[2].len()))
}

/// Sorted.
fn scan(table: &Table, session: &Session, snapshot: &Snapshot) -> Result<Vec<(i64, i64, usize)>> {
    let (mut scan, mut rows) = (TableScan::default(), Vec::new());
    scan.start(table, 0..table.pages());
    while let Some((_, row)) = scan.next(session, snapshot)? {
        rows.push(decode(table, row)?);
    }
    rows.sort_unstable();
    Ok(rows)
}

fn entries(index: &Index) -> Result<Vec<(Vec<u8>, RowId)>> {
    let mut scan = IndexScan::default();
    scan.start(index, Unbounded, Unbounded, Direction::Forward);
    std::iter::from_fn(|| scan.next().map(|entry| entry.map(|(key, id)| (key.to_vec(), id))).transpose()).collect()
}
