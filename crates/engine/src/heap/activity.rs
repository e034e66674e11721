//! What has been done to a table, so that it can be vacuumed when it needs to be and the commit log can be cut.
//!
//! Below the cut every id counts as committed. So the cut must stay below any transaction that may have left a trace in
//! some table, unless a vacuum that *started* after that transaction ended has since finished.

use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use smallvec::SmallVec;
use surety_os::clock;

use super::Table;
use crate::files::{File, Files};
use crate::session::Author;
use crate::{FileId, Result, Session, TxnId};

/// How often something was done, and when last, in microseconds since 1970.
#[derive(Clone, Copy, Debug, Default)]
pub struct Runs {
    pub count: u64,
    pub last: Option<i64>,
}

/// The counts of rows and runs are since the engine opened or the file was made, and include aborted work.
#[derive(Clone, Copy, Debug, Default)]
pub struct Activity {
    pub inserts: u64,
    pub updates: u64,
    pub chained_updates: u64,
    pub deletes: u64,
    /// About how many versions only a vacuum can free.
    pub dead_rows: u64,
    pub changes_since_analyze: u64,
    /// How many ids the commit log keeps for this table's sake.
    pub age: u64,
    /// The last vacuum was held back by a snapshot that is still there.
    pub is_held_back: bool,
    /// By sessions in the foreground, and in the background.
    pub vacuums: [Runs; 2],
    pub analyses: [Runs; 2],
}

/// What a checkpoint saves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Backlog {
    /// `u64::MAX` if there is none.
    pub(crate) oldest_writer: TxnId,
    pub(crate) dead_rows: u64,
    pub(crate) changes_since_analyze: u64,
}

impl Backlog {
    pub(crate) const NONE: Backlog = Backlog { oldest_writer: TxnId(u64::MAX), dead_rows: 0, changes_since_analyze: 0 };
}

#[derive(Clone, Copy)]
pub(crate) enum Write {
    Insert,
    ChainedUpdate,
    Update,
    Delete,
}

#[derive(Default)]
struct Upkeep {
    /// What `oldest_writer` was when a vacuum that has not finished took it.
    unfinished: Option<TxnId>,
    /// The generation of the horizon that kept the last vacuum from removing all that was deleted.
    held_back_at: Option<u64>,
    /// To be added to the sum of all writes.
    changes_offset: u64,
    vacuums: [Runs; 2],
    analyses: [Runs; 2],
}

pub(crate) struct Ledger {
    writes: [AtomicU64; 4],
    dead_rows: AtomicU64,
    /// Of those since the last vacuum started.
    oldest_writer: AtomicU64,
    newest_writer: AtomicU64,
    upkeep: Mutex<Upkeep>,
}

/// What held when a vacuum started.
pub(super) struct VacuumStart {
    horizon_generation: u64,
    dead_rows: u64,
}

impl Ledger {
    /// `newest_writer` may be too high.
    pub(super) fn new(backlog: Backlog, newest_writer: TxnId) -> Ledger {
        Ledger {
            writes: Default::default(),
            dead_rows: backlog.dead_rows.into(),
            oldest_writer: backlog.oldest_writer.0.into(),
            newest_writer: newest_writer.0.into(),
            upkeep: Mutex::new(Upkeep { changes_offset: backlog.changes_since_analyze, ..Upkeep::default() }),
        }
    }

    /// Comes before `txn` changes a page.
    #[inline]
    pub(crate) fn note_writer(&self, txn: TxnId) {
        if txn.0 > self.newest_writer.load(Ordering::SeqCst) {
            self.newest_writer.fetch_max(txn.0, Ordering::SeqCst);
        }
        if txn.0 < self.oldest_writer.load(Ordering::SeqCst) {
            self.oldest_writer.fetch_min(txn.0, Ordering::SeqCst);
        }
    }

    pub(crate) fn forget_writers_below(&self, cut: TxnId) {
        self.oldest_writer.fetch_max(cut.0, Ordering::SeqCst);
    }

    #[inline]
    pub(crate) fn count(&self, write: Write) {
        self.writes[write as usize].fetch_add(1, Ordering::Relaxed);
        if matches!(write, Write::Update | Write::Delete) {
            self.add_dead_rows(1);
        }
    }

    fn add_dead_rows(&self, rows: u64) {
        self.dead_rows.fetch_add(rows, Ordering::Relaxed);
    }

    fn writes(&self) -> [u64; 4] {
        self.writes.each_ref().map(|count| count.load(Ordering::Relaxed))
    }

    pub(crate) fn backlog(&self) -> Backlog {
        let upkeep = self.upkeep.lock();
        Backlog {
            oldest_writer: upkeep
                .unfinished
                .into_iter()
                .fold(TxnId(self.oldest_writer.load(Ordering::SeqCst)), TxnId::min),
            dead_rows: self.dead_rows.load(Ordering::Relaxed),
            changes_since_analyze: self.writes().into_iter().fold(upkeep.changes_offset, u64::wrapping_add),
        }
    }
}

/// How many rows a transaction has inserted into the last few tables. An abort leaves them dead.
#[derive(Default)]
pub(crate) struct Inserted(SmallVec<[(FileId, u64); 2]>);

impl Inserted {
    const TABLES_MAX: usize = 32;

    pub(super) fn add(&mut self, table: FileId) {
        if let Some((_, rows)) = self.0.iter_mut().find(|(known, _)| *known == table) {
            *rows += 1;
        } else if self.0.len() < Inserted::TABLES_MAX {
            self.0.push((table, 1));
        }
    }

    /// After a rollback to a savepoint this counts too many, which only brings a vacuum forward.
    pub(crate) fn blame(&mut self, files: &Files) {
        for (table, rows) in self.0.drain(..) {
            if let Some(File::Table(heaps)) = files.get(table) {
                heaps.ledger.add_dead_rows(rows);
            }
        }
    }
}

fn note_run(runs: &mut [Runs; 2], session: &Session) {
    let runs = &mut runs[usize::from(session.is_in_background())];
    *runs = Runs { count: runs.count + 1, last: Some(clock::unix_micros()) };
}

impl Table {
    /// Comes before any latch is taken for a change that logs about `bytes`.
    #[inline]
    pub(super) fn begin_write(&self, session: &mut Session, bytes: usize) -> Result<Author> {
        session.begin_write(bytes).inspect(|author| self.heaps.ledger.note_writer(author.txn))
    }

    pub fn activity(&self) -> Activity {
        let (ledger, transactions) = (&self.heaps.ledger, &self.core.transactions);
        let ([inserts, chained_updates, updates, deletes], backlog) = (ledger.writes(), ledger.backlog());
        let Upkeep { held_back_at, vacuums, analyses, .. } = *ledger.upkeep.lock();
        Activity {
            inserts,
            updates: updates + chained_updates,
            chained_updates,
            deletes,
            dead_rows: backlog.dead_rows,
            changes_since_analyze: backlog.changes_since_analyze,
            is_held_back: held_back_at.is_some_and(|generation| generation == transactions.horizon().generation),
            age: transactions.oldest_running().0.saturating_sub(backlog.oldest_writer.0),
            vacuums,
            analyses,
        }
    }

    /// Starts the count of changes again.
    pub fn note_analyzed(&self, session: &Session) {
        let (ledger, mut upkeep) = (&self.heaps.ledger, self.heaps.ledger.upkeep.lock());
        upkeep.changes_offset = ledger.writes().iter().sum::<u64>().wrapping_neg();
        note_run(&mut upkeep.analyses, session);
    }

    pub(super) fn begin_vacuum(&self) -> VacuumStart {
        let (ledger, transactions) = (&self.heaps.ledger, &self.core.transactions);
        let (oldest_running, horizon_generation) = (transactions.oldest_running(), transactions.horizon().generation);
        let mut upkeep = ledger.upkeep.lock();
        let taken = TxnId(ledger.oldest_writer.swap(u64::MAX, Ordering::SeqCst));
        upkeep.unfinished = Some(upkeep.unfinished.map_or(taken, |earlier| earlier.min(taken)));
        // A writer that is still running may abort after this vacuum has passed its rows.
        if ledger.newest_writer.load(Ordering::SeqCst) >= oldest_running.0 {
            ledger.oldest_writer.fetch_min(oldest_running.0, Ordering::SeqCst);
        }
        VacuumStart { horizon_generation, dead_rows: ledger.dead_rows.load(Ordering::Relaxed) }
    }

    /// Every removal has been logged. `left_rows` were deleted, and some snapshot could still see them.
    pub(super) fn end_vacuum(&self, session: &Session, start: VacuumStart, left_rows: u64) {
        let (ledger, mut upkeep) = (&self.heaps.ledger, self.heaps.ledger.upkeep.lock());
        let settled = start.dead_rows.saturating_sub(left_rows);
        ledger.dead_rows.update(Ordering::Relaxed, Ordering::Relaxed, |dead| dead.saturating_sub(settled));
        (upkeep.unfinished, upkeep.held_back_at) = (None, (left_rows > 0).then_some(start.horizon_generation));
        note_run(&mut upkeep.vacuums, session);
    }
}
