//! The course of a recovery: where the log comes from, when readers are let in, and where it ends.

use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use surety_os::clock;
use surety_os::sync::{GateGuard, Signal};
use surety_wal::{History, Mark, Reader, Writer};

use super::checkpoint::Point;
use super::options::Stop;
use super::replay::Replay;
use super::sprint::Sprints;
use super::{AtTarget, Recovery, Saved, Target, TimelineChoice};
use crate::engine::Core;
use crate::error::io_error;
use crate::record::{self, Record};
use crate::replication::Stream;
use crate::{Error, Lsn, Result};

const SIGNAL_FILES: [&str; 2] = ["recovery.signal", "standby.signal"];
const REPORT_INTERVAL: Duration = Duration::from_secs(10);
/// How many missing files of the archive are looked past. A timeline that a crash cut short is never archived.
const TIMELINE_GAP_MAX: u32 = 2;
const SEGMENT_GAP_MAX: u64 = 16;
const RECORDS_BETWEEN_LOOKS: u64 = 64;

/// What other tasks see of a recovery, and ask of it.
#[derive(Default)]
pub(crate) struct Progress {
    /// Zero where there is none.
    pub(crate) replayed: AtomicU64,
    pub(crate) received: AtomicU64,
    pub(crate) commit_time: AtomicI64,
    /// See [`Saved::consistent_at`].
    pub(crate) consistent_at: AtomicU64,
    /// `Engine::open` may return.
    pub(crate) is_open: AtomicBool,
    pub(crate) is_paused: AtomicBool,
    pub(crate) wants_promotion: AtomicBool,
    pub(crate) sprints: Sprints,
    pub(crate) changed: Signal,
}

impl Progress {
    pub(super) fn note_commit_time(&self, unix_micros: i64) {
        self.commit_time.store(unix_micros, Ordering::Relaxed);
    }

    pub(crate) fn is_promotion_wanted(&self) -> bool {
        self.wants_promotion.load(Ordering::Acquire)
    }

    pub(crate) fn set(&self, flag: &AtomicBool, value: bool) {
        flag.store(value, Ordering::Release);
        self.changed.notify();
    }
}

struct Driver<'a> {
    core: &'a Arc<Core>,
    options: Option<&'a Recovery>,
    reader: Reader<'a>,
    replay: Replay,
    /// The end of what has been replayed.
    mark: Mark,
    /// Where a checkpoint may start: between two records, and never past the target, which a restart must meet again.
    restart: Option<Mark>,
    consistent_at: Lsn,
    /// Held while the state is changing, and let go for a checkpoint to capture it.
    point: Option<GateGuard<'a, Point>>,
    records: u64,
    reported_at: Instant,
}

/// Brings the engine to the end of its log or to its target, and continues the log there.
pub(crate) fn recover(core: &Arc<Core>, saved: Saved) -> Result<Writer> {
    let (start, from, options) = (clock::now(), saved.redo, core.config.recovery.as_ref());
    let mut driver = Driver {
        core,
        options,
        point: Some(core.checkpoints.point.lock()),
        reader: core.wal.reader(from)?,
        replay: Replay::from(core, saved)?,
        mark: from,
        restart: Some(from),
        consistent_at: Lsn(core.recovery.consistent_at.load(Ordering::Relaxed)),
        records: 0,
        reported_at: start,
    };
    match options {
        None => driver.replay_available().map(drop)?,
        Some(options) => driver.restore(options)?,
    }
    let (records, to) = (driver.records, driver.mark.lsn);
    let writer = driver.finish()?;
    if records > 0 {
        let (seconds, prepared) = ((clock::now() - start).as_secs_f64(), core.transactions.lock().prepared.len());
        tracing::info!(
            "replayed {records} records from {} to {to} in {seconds:.3} s; {prepared} transactions are prepared",
            from.lsn
        );
        core.checkpoints.request();
    }
    Ok(writer)
}

fn archive_failure(problem: String) -> Error {
    Error::Unusable(format!("could not read the archive: {problem}"))
}

/// A standby outlasts a broken archive.
fn outlast<T: Default>(options: &Recovery, outcome: Result<T>) -> Result<T> {
    match outcome {
        Err(error @ (Error::Unusable(_) | Error::Corrupt { .. })) if options.is_standby => {
            tracing::warn!("{error}");
            Ok(T::default())
        }
        _ => outcome,
    }
}

impl Driver<'_> {
    /// Replays all that the reader has. True if it has reached the target.
    fn replay_available(&mut self) -> Result<bool> {
        let core = self.core;
        while !self.is_at_target() {
            if self.records.is_multiple_of(RECORDS_BETWEEN_LOOKS) || core.recovery.is_paused.load(Ordering::Relaxed) {
                self.look_around()?;
            }
            let Some((lsn, bytes)) = self.reader.next_record()? else {
                self.advance();
                return self.replay.slow_down().map(|()| self.is_at_target());
            };
            let record = Record::decode(bytes).ok_or_else(|| self.replay.damage(lsn, "is malformed"))?;
            let stop = self.options.and_then(|options| options.stop_at(lsn, &record));
            if stop != Some(Stop::Before) {
                self.replay.record(lsn, record)?;
                self.records += 1;
                self.advance();
            }
            if stop.is_some() {
                break;
            }
        }
        self.replay.slow_down().map(|()| true)
    }

    fn advance(&mut self) {
        self.mark = self.reader.mark();
        if !self.reader.is_inside_record() {
            self.restart = Some(self.mark);
        }
        self.core.recovery.replayed.store(self.mark.lsn.0, Ordering::Release);
    }

    fn is_at_target(&self) -> bool {
        match self.options.and_then(|options| options.target.as_ref()) {
            Some(Target::Immediate) => self.mark.lsn >= self.consistent_at,
            Some(Target::Lsn(target)) => self.mark.lsn >= *target,
            _ => false,
        }
    }

    /// Between two records: serves checkpoints and pauses, and reports.
    fn look_around(&mut self) -> Result<()> {
        let core = self.core;
        core.wal.check()?;
        if core.is_checkpoint_due(self.mark.lsn) {
            core.checkpoints.request();
        }
        if core.checkpoints.wants_point.load(Ordering::Acquire) || core.recovery.is_paused.load(Ordering::Acquire) {
            self.wait(None, || !core.recovery.is_paused.load(Ordering::Acquire))?;
        }
        if self.replay.readers.is_none() && clock::now() >= self.reported_at + REPORT_INTERVAL {
            self.reported_at = clock::now();
            tracing::info!("replay is at {}, after {} records", self.mark.lsn, self.records);
        }
        Ok(())
    }

    /// Rests until `is_ready`, a promotion or the deadline. A checkpoint can capture the state meanwhile.
    fn wait(&mut self, deadline: Option<Instant>, is_ready: impl Fn() -> bool) -> Result<()> {
        let (core, oldest_running) = (self.core, self.replay.come_to_rest()?);
        *self.point.take().expect("held while replaying") =
            self.restart.zip(oldest_running).map_or(Point::None, |(mark, oldest)| Point::Replayed(mark, oldest));
        let is_over = || is_ready() || core.recovery.is_promotion_wanted() || core.wal.check().is_err();
        core.recovery.changed.wait_for(deadline, || is_over().then_some(()));
        **self.point.insert(core.checkpoints.point.lock()) = Point::None;
        Ok(core.wal.check()?)
    }

    fn restore(&mut self, options: &Recovery) -> Result<()> {
        let is_past_target = match options.target {
            Some(Target::Lsn(target)) => target < self.mark.lsn,
            Some(Target::Time(target)) => target < self.core.recovery.commit_time.load(Ordering::Relaxed),
            _ => false,
        };
        if is_past_target {
            let lsn = self.mark.lsn;
            return Err(Error::Unusable(format!(
                "requested recovery stop point is before consistent recovery point: the data have reached {lsn}"
            )));
        }
        // Before any log is read: what is here may go on past the place where the chosen timeline leaves it.
        outlast(options, self.choose_timeline(options))?;
        self.reader.load()?;
        let mut has_reached_target = false;
        while !has_reached_target {
            has_reached_target = self.replay_available()?;
            if has_reached_target || self.fetch(options)? {
                continue;
            }
            if !options.is_standby {
                return self.confirm_end_of_archive(options);
            }
            if self.core.recovery.is_promotion_wanted() {
                return Ok(self.reader.confirm_end()?);
            }
            has_reached_target = options.source.has_primary() && self.stream(options)?;
            if !has_reached_target {
                self.wait_for_log(options, Some(clock::now() + options.retry_interval), || false)?;
            }
        }
        self.stop_at_target(options)
    }

    /// Replay has caught up, so readers may come in if the data are consistent.
    fn wait_for_log(
        &mut self,
        options: &Recovery,
        deadline: Option<Instant>,
        is_ready: impl Fn() -> bool,
    ) -> Result<()> {
        let progress = &self.core.recovery;
        if self.mark.lsn >= self.consistent_at && !progress.is_open.load(Ordering::Acquire) {
            if options.serves_reads {
                self.replay.admit_readers(options)?;
            }
            tracing::info!("consistent recovery state reached at {}", self.mark.lsn);
            progress.set(&progress.is_open, true);
        }
        let has_caught_up = !is_ready();
        self.wait(deadline, is_ready)?;
        if let Some(readers) = self.replay.readers.as_mut().filter(|_| has_caught_up) {
            readers.caught_up_at = clock::now();
        }
        Ok(())
    }

    /// Follows one connection to the primary. True if that has reached the target.
    fn stream(&mut self, options: &Recovery) -> Result<bool> {
        let (stream, progress) = (Stream::start(self.core, options, self.mark.lsn)?, &self.core.recovery);
        loop {
            let (has_ended, received) = (stream.has_ended(), stream.received());
            self.reader.follow(received)?;
            if self.replay_available()? {
                return Ok(true);
            }
            if self.reader.is_stuck() {
                return Err(self.replay.damage(self.mark.lsn, "is followed by damaged log from the primary"));
            }
            if has_ended {
                return Ok(false);
            }
            if progress.is_promotion_wanted() {
                stream.stop();
            }
            self.wait_for_log(options, None, || stream.has_ended() || stream.received() > received)?;
        }
    }

    /// Tries the archive. True if that has brought more log.
    fn fetch(&mut self, options: &Recovery) -> Result<bool> {
        outlast(options, self.choose_timeline(options).and_then(|()| self.fetch_segment(options)))
    }

    fn fetch_segment(&mut self, options: &Recovery) -> Result<bool> {
        for name in self.reader.wanted(0) {
            if let Some(bytes) = options.source.fetch(&name).map_err(archive_failure)?
                && self.reader.offer(&name, bytes)?
            {
                tracing::info!("restored log file {name} from the archive");
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn fetch_history(&self, options: &Recovery, timeline: u32) -> Result<Option<History>> {
        let name = History::file_name(timeline);
        let parse = |bytes: Vec<u8>| {
            let history = str::from_utf8(&bytes).ok().and_then(|text| History::parse(timeline, text));
            history.ok_or_else(|| archive_failure(format!("\"{name}\" is not a timeline's history")))
        };
        options.source.fetch(&name).map_err(archive_failure)?.map(parse).transpose()
    }

    /// The newest timeline that the archive has, if it is newer than ours.
    fn newest_history(&self, options: &Recovery) -> Result<Option<History>> {
        let (mut newest, mut timeline) = (None, self.core.wal.history().current());
        let mut last_found = timeline;
        while timeline <= last_found + TIMELINE_GAP_MAX {
            timeline += 1;
            if let Some(history) = self.fetch_history(options, timeline)? {
                (newest, last_found) = (Some(history), timeline);
            }
        }
        Ok(newest)
    }

    fn choose_timeline(&self, options: &Recovery) -> Result<()> {
        let chosen = match options.timeline {
            TimelineChoice::Latest => self.newest_history(options)?,
            TimelineChoice::Number(number) if number != self.core.wal.history().current() => {
                let history = if number == 1 { Some(History::default()) } else { self.fetch_history(options, number)? };
                Some(
                    history
                        .ok_or_else(|| Error::Unusable(format!("recovery target timeline {number} does not exist")))?,
                )
            }
            _ => None,
        };
        chosen.map_or(Ok(()), |history| self.core.adopt_timeline(history))
    }

    fn confirm_end_of_archive(&self, options: &Recovery) -> Result<()> {
        let (end, missing) = (self.mark.lsn, self.reader.wanted(0).swap_remove(0));
        self.reader.confirm_end()?;
        for later in (1..=SEGMENT_GAP_MAX).flat_map(|skip| self.reader.wanted(skip)) {
            if options.source.fetch(&later).map_err(archive_failure)?.is_some() {
                return Err(Error::Unusable(format!(
                    "log file {missing} is missing or incomplete in the archive, which has {later}"
                )));
            }
        }
        if options.target.is_some() && end >= self.consistent_at {
            return Err(Error::Unusable(format!(
                "recovery ended before configured recovery target was reached: the log stops at {end}, in {missing}"
            )));
        }
        Ok(())
    }

    fn stop_at_target(&mut self, options: &Recovery) -> Result<()> {
        let (progress, lsn, consistent_at) = (&self.core.recovery, self.mark.lsn, self.consistent_at);
        if lsn < consistent_at {
            return Err(Error::Unusable(format!(
                "requested recovery stop point {lsn} is before consistent recovery point {consistent_at}"
            )));
        }
        tracing::info!("recovery has reached its target at {lsn}");
        self.restart = None;
        match options.at_target {
            AtTarget::Promote => Ok(()),
            AtTarget::Pause if options.serves_reads => {
                progress.set(&progress.is_paused, true);
                self.wait_for_log(options, None, || !progress.is_paused.load(Ordering::Acquire))
            }
            _ => Err(Error::Unusable(format!("recovery has reached its target at {lsn}, and is set to stop there"))),
        }
    }

    fn finish(mut self) -> Result<Writer> {
        let (core, end, history) = (self.core, self.mark, self.core.wal.history());
        if self.options.is_none() {
            self.reader.confirm_end()?;
        }
        if end.lsn < self.consistent_at {
            let (path, offset) = core.wal.locate(end.lsn);
            let problem = format!(
                "the log stops at {}, but the data or their backup need it up to {}",
                end.lsn, self.consistent_at
            );
            return Err(Error::Corrupt { path, offset, problem });
        }
        self.replay.come_to_rest()?;
        let newest = self.options.map(|options| outlast(options, self.newest_history(options))).transpose()?;
        let (mut point, mut first_record) = (self.point.take().expect("held while replaying"), Vec::new());
        record::start(&mut first_record, self.replay.next_txn);
        // The log of a timeline that has been left must not be continued under its name.
        let is_forking = newest.is_some() || end.lsn <= history.start();
        let writer = if is_forking {
            let timeline = newest.flatten().unwrap_or(history).current() + 1;
            let writer = core.wal.fork(end, timeline, &first_record)?;
            tracing::info!("selected new timeline {timeline}, which begins at {}", end.lsn);
            writer
        } else {
            core.wal.resume(self.reader, &first_record)?
        };
        // Until now a crash could have led to more log, in which the unfinished transactions commit.
        self.replay.finish()?;
        core.begin_archiving(is_forking)?;
        for signal in SIGNAL_FILES.into_iter().filter(|_| self.options.is_some()) {
            match core.disk.remove(signal).and_then(|()| core.disk.sync_folder("")) {
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(io_error("remove", signal)(error)),
                _ => {}
            }
        }
        core.pool.end_replay();
        core.pool
            .folder
            .remove_orphans(|id| core.files.store(id).is_some() || core.transactions.commit_log.needs(id))?;
        *point = Point::Live;
        Ok(writer)
    }
}
