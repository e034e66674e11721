//! A standby's end of the stream. It runs beside replay, so the primary's commits never wait for a reader here.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use surety_os::sync::Event;
use surety_wal::History;

use crate::engine::{self, Core};
use crate::{Engine, Error, Feedback, Lsn, Recovery, Result, TimelineChoice};

#[derive(Default)]
struct Shared {
    /// The files are good and durable this far.
    received: AtomicU64,
    should_stop: AtomicBool,
    has_ended: AtomicBool,
    ended: Event,
}

/// Stores what one connection to the primary brings.
pub struct Receiver {
    core: Arc<Core>,
    files: surety_wal::Receiver,
    start: Lsn,
    shared: Arc<Shared>,
}

impl Receiver {
    pub fn system_id(&self) -> u64 {
        self.core.wal.layout().system_id()
    }

    pub fn timeline(&self) -> u32 {
        self.core.wal.history().current()
    }

    /// Follows the primary onto a newer timeline, before anything is written.
    pub fn adopt_timeline(&mut self, timeline: u32, history: &str) -> Result<()> {
        if self.core.config.recovery.as_ref().is_some_and(|options| options.timeline != TimelineChoice::Latest) {
            return Err(Error::Unusable(format!(
                "the primary is on timeline {timeline}, which is not the recovery target"
            )));
        }
        let malformed = || Error::Unusable(format!("the primary's history of timeline {timeline} is malformed"));
        self.core.adopt_timeline(History::parse(timeline, history).ok_or_else(malformed)?)
    }

    /// Where the stream must start.
    pub fn start(&self) -> Lsn {
        self.start
    }

    pub fn write(&mut self, at: Lsn, bytes: &[u8]) -> Result<()> {
        let expected = self.files.position();
        if at != expected {
            return Err(Error::Unusable(format!("the primary sent the log at {at}, and not at {expected}")));
        }
        Ok(self.files.write(bytes)?)
    }

    /// Makes what has been written durable, and lets replay have it.
    pub fn flush(&mut self) -> Result<Lsn> {
        let (lsn, progress) = (self.files.sync()?, &self.core.recovery);
        self.shared.received.fetch_max(lsn.0, Ordering::AcqRel);
        progress.received.store(lsn.0, Ordering::Release);
        progress.changed.notify();
        Ok(lsn)
    }

    pub fn replayed(&self) -> Lsn {
        Lsn(self.core.recovery.replayed.load(Ordering::Acquire))
    }

    pub fn feedback(&self) -> Feedback {
        Feedback::new(Engine(self.core.clone()))
    }

    pub fn should_stop(&self) -> bool {
        self.shared.should_stop.load(Ordering::Acquire) || self.core.wal.check().is_err()
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        if self.files.position() > self.start {
            // A failure has stopped the engine.
            let _ = self.flush();
        }
        self.core.recovery.set(&self.shared.has_ended, true);
        self.shared.ended.set();
    }
}

/// Replay's handle of a running [`Receiver`]. Dropping it stops that.
pub(crate) struct Stream(Arc<Shared>);

impl Stream {
    /// The stream starts with the segment that replay is in, so each file is whole whatever it held before.
    pub(crate) fn start(core: &Arc<Core>, options: &Recovery, replayed: Lsn) -> Result<Stream> {
        let (start, source) = (Lsn(replayed.0 - replayed.0 % core.wal.layout().segment_bytes), options.source.clone());
        let shared = Arc::new(Shared { received: replayed.0.into(), ..Shared::default() });
        let mut receiver =
            Receiver { core: core.clone(), files: core.wal.receiver(start), start, shared: shared.clone() };
        engine::spawn("wal-receiver", move || {
            if let Err(problem) = source.stream(&mut receiver) {
                tracing::warn!("could not receive log from the primary: {problem}");
            }
        })?;
        Ok(Stream(shared))
    }

    pub(crate) fn received(&self) -> Lsn {
        Lsn(self.0.received.load(Ordering::Acquire))
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.0.has_ended.load(Ordering::Acquire)
    }

    pub(crate) fn stop(&self) {
        self.0.should_stop.store(true, Ordering::Release);
        self.0.ended.wait();
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Core {
    /// Fails if the other timeline branched off before what has been replayed or is in the pages.
    pub(crate) fn adopt_timeline(&self, history: History) -> Result<()> {
        let needed = Lsn(self.wal.end().0.max(self.recovery.consistent_at.load(Ordering::Relaxed)));
        let (ours, theirs) = (self.wal.history().current(), history.current());
        if !self.wal.adopt(history, needed)? {
            return Err(Error::Unusable(format!(
                "timeline {theirs} forked off timeline {ours} before this server's recovery point {needed}"
            )));
        }
        tracing::info!("following timeline {theirs}");
        Ok(())
    }
}
