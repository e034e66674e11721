//! A scripted server for one test, and ways to crash it.

use std::time::Duration;

use surety_os::{SimDisk, sim, task};
use surety_simulator::{Job, Machine, Sizes};
use surety_sql::session::Connection;
use surety_types::{Error, Result};

/// Nothing is flushed or checkpointed unless a test asks for it.
pub const QUIET: Sizes = Sizes {
    buffer_pages: 256,
    double_write_pages: 16,
    segment_bytes: 256 << 10,
    max_wal_bytes: 1 << 30,
    keep_bytes: 0,
    deferred_cache_entries: 1000,
    wal_writer_delay: Duration::from_secs(100),
};
pub const CRAMPED: Sizes = Sizes { buffer_pages: 16, ..QUIET };
pub const LOG: &str = "pg_wal/";
pub const GIDS: &str = "SELECT gid FROM pg_prepared_xacts ORDER BY gid";
/// The values of the table `t`, with which every rig starts: keys 1 to 3, and `v` zero.
pub const VALUES: &str = "SELECT v FROM t ORDER BY k";

pub struct Client(Connection);

impl Client {
    /// The last statement's rows, as in `1|a 2|b`.
    pub fn attempt(&mut self, sql: &str) -> Result<String> {
        let line = |row: Vec<Option<String>>| {
            row.iter().map(|value| value.as_deref().unwrap_or("NULL")).collect::<Vec<_>>().join("|")
        };
        Ok(self.0.query(sql)?.rows.into_iter().map(line).collect::<Vec<_>>().join(" "))
    }

    #[track_caller]
    pub fn run(&mut self, sql: &str) -> String {
        match self.attempt(sql) {
            Ok(rows) => rows,
            Err(error) => panic!("{sql}: {error:?}"),
        }
    }

    /// The error, which must have this SQLSTATE.
    #[track_caller]
    pub fn refuse(&mut self, sql: &str, state: &str) -> Error {
        let error = self.attempt(sql).expect_err(sql);
        assert_eq!(error.state.code(), state, "{sql}: {error:?}");
        error
    }

    /// Sends `sql` without waiting for the answer.
    pub fn start(mut self, sql: &str) -> Job<Result<String>> {
        let sql = sql.to_owned();
        Job::spawn(move || self.attempt(&sql))
    }
}

pub struct Rig {
    pub machine: Machine,
    sizes: Sizes,
}

impl Rig {
    pub fn boot(disk: &SimDisk, sizes: Sizes) -> Result<Rig> {
        Ok(Rig { machine: Machine::boot(disk, sizes)?, sizes })
    }

    pub fn disk(&self) -> &SimDisk {
        &self.machine.disk
    }

    pub fn connect(&self) -> Client {
        Client(self.machine.connect().expect("the server lets us in"))
    }

    pub fn connect_to(&self, database: &str) -> Client {
        Client(self.machine.connect_to(database).expect("the server lets us in"))
    }

    /// A connection that has run `sql`.
    #[track_caller]
    pub fn open(&self, sql: &str) -> Client {
        let mut client = self.connect();
        client.run(sql);
        client
    }

    /// A connection whose commits do not wait for the flush.
    pub fn deferred(&self) -> Client {
        self.open("SET synchronous_commit = off")
    }

    #[track_caller]
    pub fn run(&self, sql: &str) -> String {
        self.connect().run(sql)
    }

    /// Also fails if the server is gone.
    pub fn attempt(&self, sql: &str) -> Result<String> {
        Client(self.machine.connect()?).attempt(sql)
    }

    #[track_caller]
    pub fn number(&self, sql: &str) -> u64 {
        self.run(sql).parse().expect("one number")
    }

    pub fn start(&self, sql: &str) -> Job<Result<String>> {
        self.connect().start(sql)
    }

    #[track_caller]
    pub fn prepare(&self, gid: &str, sql: &str) {
        self.run(&format!("BEGIN; {sql}; PREPARE TRANSACTION '{gid}'"));
    }

    /// Creates a table `name (k, v, filler)` with two indexes, and rows of which 16 fill a page.
    pub fn load(&self, name: &str, rows: u32) {
        self.run(&format!(
            "CREATE TABLE {name} (k int PRIMARY KEY, v int, filler text); CREATE INDEX ON {name} (filler);
             INSERT INTO {name} SELECT n, 0, repeat(md5(n::text), 13) FROM generate_series(1, {rows}) AS n"
        ));
    }

    /// The count and the sum of `v` of a table made by `load`, on which the table and both indexes must agree.
    #[track_caller]
    pub fn totals(&self, name: &str) -> String {
        let totals = format!("SELECT count(*), sum(v) FROM {name}");
        let (scanned, mut indexed) = (self.run(&totals), self.open("SET enable_seqscan = off"));
        assert_eq!(indexed.run(&format!("{totals} WHERE k >= 0")), scanned);
        assert_eq!(indexed.run(&format!("{totals} WHERE filler >= ''")), scanned);
        scanned
    }

    /// Runs `sql` in a transaction that is rolled back, and says whether a lock stood in its way.
    #[track_caller]
    pub fn is_blocked(&self, sql: &str) -> bool {
        let error = self.open("SET lock_timeout = 50; BEGIN").attempt(sql).err();
        assert!(error.as_ref().is_none_or(|error| error.state.code() == "55P03"), "{sql}: {error:?}");
        error.is_some()
    }

    /// Ends this server, and starts one on the next boot's disk.
    #[track_caller]
    pub fn reboot(self, next: impl FnOnce(&SimDisk) -> SimDisk) -> Rig {
        let (disk, sizes) = (next(self.disk()), self.sizes);
        drop(self);
        Rig::boot(&disk, sizes).expect("recovery succeeds")
    }

    /// A power cut that keeps nothing unsynced.
    #[track_caller]
    pub fn crash(self) -> Rig {
        self.reboot(SimDisk::cut_power_losing_all)
    }

    /// A server on one of the states that a power cut could leave now. This one goes on.
    #[track_caller]
    pub fn fork(&self, seed: u64) -> Rig {
        Rig::boot(&self.disk().fork(seed), self.sizes).expect("recovery succeeds")
    }
}

/// Lets every other task run until it waits.
pub fn settle() {
    task::sleep(Duration::from_millis(500));
}

pub fn test(body: impl FnOnce(Rig) + 'static) {
    test_with(0, QUIET, body);
}

pub fn test_with(seed: u64, sizes: Sizes, body: impl FnOnce(Rig) + 'static) {
    sim::run(seed, move || {
        let rig = Rig::boot(&SimDisk::new(seed), sizes).expect("an empty disk is formatted");
        rig.run("CREATE TABLE t (k int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 0), (2, 0), (3, 0)");
        body(rig);
    });
}

/// For n = 0, 1, 2..: gives `trial` a new server on a copy of this one's disk, until it says that n was past the end.
pub fn for_each_step(rig: &Rig, trial: impl Fn(Rig, u64) -> bool) {
    let steps = (0..).take_while(|&step| trial(rig.fork(step), step)).count();
    assert!(steps > 0, "there was nothing to interrupt");
}

/// Cuts the power at each I/O of `action` in turn, and once after it. `check` gets each of a few states that the cut
/// could leave, recovered, and what `action` gave.
pub fn cut_at_every_io<T>(rig: &Rig, setup: impl Fn(&Rig), action: impl Fn(&Rig) -> T, check: impl Fn(&Rig, &T)) {
    for_each_step(rig, |rig, step| {
        setup(&rig);
        rig.disk().cut_after(step);
        let result = action(&rig);
        let was_cut = rig.disk().is_off();
        (0..2).for_each(|outcome| check(&rig.fork(2 * step + outcome), &result));
        check(&rig.crash(), &result);
        was_cut
    });
}
