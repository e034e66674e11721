//! What backups, archives and standbys need of the engine: the log to ship, a promise to keep it, and a copy of the pages.

mod backup;
mod feedback;
mod receiver;
mod retention;

use std::sync::atomic::{AtomicU64, Ordering};
use std::task::Waker;

pub use backup::{Backup, BackupEnd};
pub use feedback::{Feedback, Shelter};
pub use receiver::Receiver;
pub(crate) use receiver::Stream;
pub(crate) use retention::Retention;
pub use retention::{Slot, SlotInfo};

use crate::{Engine, Lsn, Result, record};

/// Reads the durable log for shipping.
pub struct LogSender(Engine);

impl LogSender {
    /// Appends at most `most` durable bytes from `from` on, and none from another segment.
    pub fn read(&mut self, from: Lsn, most: usize, out: &mut Vec<u8>) -> Result<()> {
        Ok(self.0.0.wal.read_durable(from, most, out)?)
    }
}

fn lsn(position: &AtomicU64) -> Option<Lsn> {
    Some(Lsn(position.load(Ordering::Acquire))).filter(|lsn| lsn.0 > 0)
}

impl Engine {
    #[inline]
    pub fn is_in_recovery(&self) -> bool {
        !self.0.wal.is_writable()
    }

    /// Asks a standby to replay what it has and then to take writes.
    pub fn promote(&self) {
        self.0.recovery.set(&self.0.recovery.wants_promotion, true);
    }

    pub fn pause_replay(&self, is_paused: bool) {
        self.0.recovery.set(&self.0.recovery.is_paused, is_paused);
    }

    pub fn is_replay_paused(&self) -> bool {
        self.is_in_recovery() && self.0.recovery.is_paused.load(Ordering::Acquire)
    }

    pub fn receive_lsn(&self) -> Option<Lsn> {
        lsn(&self.0.recovery.received)
    }

    /// `None` unless the engine was opened for a restore or as a standby.
    pub fn replay_lsn(&self) -> Option<Lsn> {
        self.0.config.recovery.as_ref().and(lsn(&self.0.recovery.replayed))
    }

    /// In microseconds since 1970.
    pub fn last_replayed_commit_time(&self) -> Option<i64> {
        self.replay_lsn().map(|_| self.0.recovery.commit_time.load(Ordering::Relaxed)).filter(|time| *time > 0)
    }

    /// The same for a data folder, its backups and its standbys.
    pub fn system_id(&self) -> u64 {
        self.0.wal.layout().system_id()
    }

    pub fn timeline(&self) -> u32 {
        self.0.wal.history().current()
    }

    /// The history file of this timeline or of an ancestor.
    pub fn timeline_history(&self, timeline: u32) -> Option<String> {
        self.0.wal.history().text(timeline).filter(|text| !text.is_empty())
    }

    /// Where an ancestor was left, and for which timeline.
    pub fn timeline_end(&self, timeline: u32) -> Option<(Lsn, u32)> {
        self.0.wal.history().end_of(timeline)
    }

    pub fn segment_bytes(&self) -> u64 {
        self.0.wal.layout().segment_bytes
    }

    /// Of the segment that holds the byte at `lsn`.
    pub fn segment_name(&self, lsn: Lsn) -> String {
        self.0.wal.segment_name(lsn)
    }

    /// Finishes the current segment and flushes it. Gives the end of what it holds.
    pub fn switch_segment(&self) -> Result<Lsn> {
        Ok(self.0.wal.switch()?)
    }

    /// Logs a place that a restore can stop at.
    pub fn create_restore_point(&self, name: &str) -> Result<Lsn> {
        let (wal, mut bytes) = (&self.0.wal, Vec::new());
        wal.reserve(name.len())?;
        record::restore_point(&mut bytes, name);
        let lsn = wal.append(&bytes);
        self.wait_durable(lsn).map(|()| lsn)
    }

    /// Wakes `waker` once, when a flush has gone past `lsn`. A standby has no flushes, so wait with a timeout too.
    pub fn wake_when_flushed_past(&self, lsn: Lsn, waker: Waker) {
        self.0.wal.wake_when_flushed_past(lsn, waker);
    }

    pub fn log_sender(&self) -> LogSender {
        LogSender(self.clone())
    }
}
