//! The character of one life. Each leaves some features out and overdoes others, because a fault that one kind of
//! work exposes is often hidden by another: a single guaranteed commit makes every deferred one before it durable.

use fastrand::Rng;

/// The `u8` shares are in percent.
#[derive(Clone, Copy, Debug)]
pub struct Mix {
    pub writers: u8,
    pub readers: u8,
    pub checkpoints: bool,
    pub vacuums: bool,
    /// Indexes are built, rebuilt and dropped concurrently.
    pub indexes: bool,
    /// The unit of every pause.
    pub pace_micros: u64,
    /// Row ids are below this.
    pub keys: i32,
    pub index_scans: bool,
    /// Of transactions.
    pub deferred: u8,
    /// Those that pause before and after they end, so that pages get written between their rows and their flush.
    pub lingering: u8,
    pub prepared: u8,
    pub repeatable_read: u8,
    pub serializable: u8,
    /// Of a writer's rounds.
    pub decisions: u8,
    /// Of statements.
    pub savepoints: u8,
    pub ddl: u8,
    pub locks: u8,
    pub references: u8,
    /// Of values for the column `body`.
    pub large: u8,
    /// Of vacuums.
    pub full: u8,
}

pub fn one<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

impl Mix {
    /// Nothing in it asks for a flush but checkpoints and evictions, and its scans set hints. So much hangs on the
    /// rules that keep pages from claiming commits which are not durable yet.
    pub fn draw_deferred(rng: &mut Rng) -> Mix {
        Mix {
            writers: one(rng, &[1, 2, 3, 6]),
            readers: one(rng, &[1, 2, 3]),
            checkpoints: rng.u8(..4) > 0,
            index_scans: false,
            deferred: 100,
            lingering: one(rng, &[30, 100]),
            prepared: 0,
            decisions: 0,
            ddl: 0,
            indexes: false,
            full: 0,
            ..Mix::draw(rng)
        }
    }

    pub fn draw(rng: &mut Rng) -> Mix {
        Mix {
            writers: one(rng, &[1, 2, 4, 4, 8, 12]),
            readers: one(rng, &[0, 0, 1, 2]),
            checkpoints: rng.bool(),
            vacuums: rng.bool(),
            indexes: rng.u8(..3) == 0,
            pace_micros: one(rng, &[200, 1000, 4000]),
            keys: one(rng, &[8, 60, 60, 200]),
            index_scans: rng.u8(..4) > 0,
            deferred: one(rng, &[0, 50, 90, 100, 100]),
            lingering: one(rng, &[0, 30]),
            prepared: one(rng, &[0, 0, 10, 50]),
            repeatable_read: one(rng, &[0, 25]),
            serializable: one(rng, &[0, 0, 0, 50]),
            decisions: one(rng, &[0, 30, 60, 90]),
            savepoints: one(rng, &[0, 10, 40]),
            ddl: one(rng, &[0, 0, 2, 10]),
            locks: one(rng, &[0, 10, 30]),
            references: one(rng, &[0, 0, 10, 60]),
            large: one(rng, &[0, 5, 30]),
            full: one(rng, &[0, 30, 100]),
        }
    }

    pub(super) fn settings_sql(&self) -> String {
        let (timeout_ms, seqscan) = (2 + self.pace_micros / 100, !self.index_scans);
        let waits = self.deferred < 100;
        format!(
            "SET lock_timeout = {timeout_ms}; SET deadlock_timeout = 2; SET enable_seqscan = {seqscan}; \
             SET enable_indexscan = {}; SET synchronous_commit = {waits}",
            self.index_scans
        )
    }
}
