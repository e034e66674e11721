//! Fuzzy, paced checkpoints. Work goes on while one runs, and it needs no room in the log.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use surety_os::sync::{Gate, Signal};
use surety_os::{clock, sim, task};
use surety_wal::Mark;

use super::{STATE, Saved};
use crate::engine::Core;
use crate::files::Extent;
use crate::record::{self, PrepareRecord};
use crate::txn::{IDS_PER_PAGE, Phase};
use crate::{Lsn, Result, TxnId};

/// A paced checkpoint aims to be done when this much of the time, or of the log, until the next has passed.
const COMPLETION_TARGET: f64 = 0.8;
const NAP: Duration = Duration::from_millis(50);
const RETRY_DELAY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub(crate) enum Urgency {
    Paced,
    Now,
}

/// Where a checkpoint can start.
#[derive(Clone, Copy, Default)]
pub(super) enum Point {
    #[default]
    None,
    /// With how far replay has come, and the oldest id that is still running there.
    Replayed(Mark, TxnId),
    /// At the end of the log.
    Live,
}

#[derive(Default)]
pub(crate) struct Checkpoints {
    /// Holds where the commit log may be cut once the horizon has passed a generation of snapshots.
    one_at_a_time: Gate<Option<(TxnId, u64)>>,
    /// Replay holds this while it changes the state, and lets go between records when `wants_point` is set.
    pub(super) point: Gate<Point>,
    pub(super) wants_point: AtomicBool,
    /// Where the last one started.
    started_at: AtomicU64,
    /// Where the last one that finished started.
    redo: AtomicU64,
    is_requested: AtomicBool,
    /// How many tasks wait to run one now. A paced one hurries for them.
    urgent: AtomicU32,
    pub(crate) changed: Signal,
    pub(crate) finished: AtomicU64,
    pub(crate) timed: AtomicU64,
    pub(crate) requested: AtomicU64,
    pub(crate) pages: AtomicU64,
}

impl Checkpoints {
    pub(crate) fn since(redo: Lsn) -> Checkpoints {
        Checkpoints { started_at: redo.0.into(), redo: redo.0.into(), ..Checkpoints::default() }
    }

    pub(crate) fn redo(&self) -> Lsn {
        Lsn(self.redo.load(Ordering::SeqCst))
    }

    pub(crate) fn request(&self) {
        if !self.is_requested.swap(true, Ordering::AcqRel) {
            self.changed.notify();
        }
    }
}

impl Core {
    fn checkpoint_distance(&self) -> u64 {
        (self.tuning.load().max_wal_bytes / 2).max(1)
    }

    pub(crate) fn is_checkpoint_due(&self, lsn: Lsn) -> bool {
        lsn.0.saturating_sub(self.checkpoints.started_at.load(Ordering::Relaxed)) >= self.checkpoint_distance()
    }

    /// Takes checkpoints as they fall due, until the engine stops.
    pub(crate) fn run_checkpointer(&self) {
        let checkpoints = &self.checkpoints;
        let (mut last_start, mut has_failed) = (clock::now(), false);
        loop {
            let timeout = self.tuning.load().checkpoint_timeout;
            let is_woken = || self.wal.check().is_err() || checkpoints.is_requested.load(Ordering::Acquire);
            let is_retuned = || self.tuning.load().checkpoint_timeout != timeout;
            let due = if has_failed { clock::now() + RETRY_DELAY } else { last_start + timeout };
            let cause = match checkpoints.changed.wait_for(Some(due), || (is_woken() || is_retuned()).then(is_woken)) {
                Some(false) => continue,
                Some(true) => &checkpoints.requested,
                None => &checkpoints.timed,
            };
            cause.fetch_add(1, Ordering::Relaxed);
            last_start = clock::now();
            checkpoints.is_requested.store(false, Ordering::Release);
            let is_idle = self.wal.end().0 == checkpoints.redo().0;
            let outcome = if is_idle { Ok(()) } else { self.checkpoint(Urgency::Paced) };
            if self.wal.check().is_err() {
                return;
            }
            has_failed = outcome.is_err();
            if let Err(error) = outcome {
                tracing::error!("checkpoint failed, and will be tried again: {error}");
            }
        }
    }

    pub(crate) fn checkpoint(&self, urgency: Urgency) -> Result<()> {
        let (checkpoints, is_urgent) = (&self.checkpoints, u32::from(matches!(urgency, Urgency::Now)));
        checkpoints.urgent.fetch_add(is_urgent, Ordering::AcqRel);
        checkpoints.changed.notify();
        let mut planned_cut = checkpoints.one_at_a_time.lock();
        checkpoints.urgent.fetch_sub(is_urgent, Ordering::AcqRel);
        self.wal.check()?;

        let (start, saved) = (clock::now(), self.capture(&mut planned_cut));
        checkpoints
            .started_at
            .store(saved.as_ref().map_or(self.wal.end(), |saved| saved.redo.lsn).0, Ordering::Relaxed);
        checkpoints.is_requested.store(false, Ordering::Release);
        let Some(saved) = saved else { return Ok(()) };
        task::race_point("checkpoint-started");
        // This makes the deferred commits durable, and publishes those that were logged and waiting, so the commit
        // log has them all. It also covers the page counts and counters, which were read after the mark.
        if sim::keeps("checkpoint-flush") {
            self.wal.flush(self.wal.end())?;
        }
        let (dirty, batch_pages) = (self.pool.all_dirty(), self.pool.writer.lock().batch_pages());
        for (done, batch) in dirty.chunks(batch_pages).enumerate() {
            if matches!(urgency, Urgency::Paced) {
                self.pace((done * batch_pages) as f64 / dirty.len() as f64, start, saved.redo.lsn);
            }
            self.pool.write_batch(&mut self.pool.writer.lock(), batch)?;
        }
        self.transactions.commit_log.write(&self.pool, &self.wal)?;
        self.pool.writer.lock().sync(&self.pool.folder, &self.wal)?;
        STATE.replace(self.disk.as_ref(), &self.wal, &saved.encode())?;

        let distance = saved.redo.lsn.0.saturating_sub(checkpoints.redo.swap(saved.redo.lsn.0, Ordering::SeqCst));
        checkpoints.pages.fetch_add(dirty.len() as u64, Ordering::Relaxed);
        checkpoints.finished.fetch_add(1, Ordering::Relaxed);
        // A backup may still need the files. The next checkpoint will see to them.
        if saved.commit_log_cut > self.transactions.commit_log.cut() && !self.retention.has_backups() {
            let emptied = self.with_point(|_| self.transactions.cut_commit_log(saved.commit_log_cut));
            emptied.iter().for_each(|store| self.pool.remove(store));
            if self.wal.is_writable() && self.wal.has_room() {
                let mut bytes = Vec::new();
                record::cut(&mut bytes, saved.commit_log_cut);
                self.wal.append(&bytes);
            }
        }
        // Until the end of crash recovery, nobody knows what the archive still needs.
        if self.wal.is_writable() || self.config.recovery.is_some() {
            self.release_log(saved.redo.lsn, distance.min(self.checkpoint_distance()))?;
        }
        let seconds = (clock::now() - start).as_secs_f64();
        tracing::info!("checkpoint at {} complete: {} dirty pages, {seconds:.3} s", saved.redo.lsn, dirty.len());
        Ok(())
    }

    /// Sleeps while the checkpoint is ahead of its schedule.
    fn pace(&self, progress: f64, start: Instant, redo: Lsn) {
        let is_ahead = || {
            let by_time = (clock::now() - start).div_duration_f64(self.tuning.load().checkpoint_timeout);
            let by_log = self.wal.end().0.saturating_sub(redo.0) as f64 / self.checkpoint_distance() as f64;
            let is_hurried = self.checkpoints.urgent.load(Ordering::Acquire) > 0 || self.wal.check().is_err();
            !is_hurried && progress * COMPLETION_TARGET > by_time.max(by_log)
        };
        while self.checkpoints.changed.wait_for(Some(clock::now() + NAP), || (!is_ahead()).then_some(())).is_none() {}
    }

    /// Runs `work` while replay, if there is any, rests.
    fn with_point<R>(&self, work: impl FnOnce(Point) -> R) -> R {
        self.checkpoints.wants_point.store(true, Ordering::Release);
        let point = self.checkpoints.point.lock();
        self.checkpoints.wants_point.store(false, Ordering::Release);
        work(*point)
    }

    fn capture(&self, planned_cut: &mut Option<(TxnId, u64)>) -> Option<Saved> {
        let mut saved = self.with_point(|point| self.capture_at(point))?;
        // A scan that copied a page before it was vacuumed must be over before aborted ids may count as committed. So
        // a cut is planned at one checkpoint, and made at a later one when no snapshot is that old.
        let horizon = self.transactions.horizon().generation;
        let ripe = planned_cut.filter(|(_, generation)| *generation < horizon).map(|(cut, _)| cut);
        saved.commit_log_cut = saved.commit_log_cut.max(ripe.unwrap_or_default());
        let writers = saved.files.iter().filter_map(|(_, _, extent)| match extent {
            Extent::Table { backlog, .. } => Some(backlog.oldest_writer),
            _ => None,
        });
        let cut = TxnId(writers.fold(saved.oldest_running, TxnId::min).0 / IDS_PER_PAGE * IDS_PER_PAGE);
        if cut > saved.commit_log_cut && (planned_cut.is_none() || ripe.is_some()) {
            *planned_cut = Some((cut, self.transactions.close_generation()));
        }
        Some(saved)
    }

    /// The state as of the mark where replay will start.
    fn capture_at(&self, point: Point) -> Option<Saved> {
        let (row_locks, mut state) = (self.row_locks.lock(), self.transactions.lock());
        let (redo, oldest_running) = match point {
            Point::None => return None,
            Point::Replayed(mark, oldest_running) => (mark, oldest_running),
            Point::Live => (self.wal.mark(), state.oldest_running()),
        };
        let undecided = state.prepared.all().into_iter().filter(|prepared| prepared.phase != Phase::Finishing);
        let prepared = undecided.filter(|_| sim::keeps("save-prepared")).map(|prepared| {
            let mut record = PrepareRecord::clone(&prepared.record);
            record.lists.row_locks = row_locks.of(record.lists.ids(record.txn));
            record
        });
        let (prepared, outcomes, committed) = (prepared.collect(), state.prepared.outcomes(), state.withheld_ids());
        let (next_txn, next_file, files) = (state.next, self.files.next_id(), self.files.all());
        drop((state, row_locks));
        let files = files.into_iter().map(|(id, creator, file)| (id, creator, file.extent())).collect();
        Some(Saved {
            layout: self.wal.layout(),
            redo,
            consistent_at: Lsn(self.recovery.consistent_at.load(Ordering::Relaxed)),
            commit_time: self.recovery.commit_time.load(Ordering::Relaxed),
            history: self.wal.history(),
            next_txn,
            oldest_running,
            commit_log_cut: self.transactions.commit_log.cut(),
            next_file,
            files,
            prepared,
            outcomes,
            committed,
        })
    }
}
