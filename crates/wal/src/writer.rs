//! The WAL writer: the one task that flushes the log.
//!
//! It flushes at once when somebody waits, so those who arrive during one flush share the next. Otherwise it flushes
//! every `delay`, which is what makes deferred commits durable.

use std::time::{Duration, Instant};

use surety_os::{clock, task};

use crate::log::BUFFER_BYTES;
use crate::tail::Tail;
use crate::{Durable, Result, Wal};

/// What the writer does after a flush that nobody is waiting behind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    Sleep,
    GoRound,
}

/// The right to write the log's files.
pub struct Writer {
    tail: Tail,
    /// Added to each flush, to stand in for a slow disk.
    pub slowness: Duration,
}

impl Writer {
    pub(crate) fn new(tail: Tail) -> Writer {
        Writer { tail, slowness: Duration::ZERO }
    }

    /// Runs until the log is stopped or a write or sync fails, which stops it. `flushed` hears of each flush before
    /// any waiter does, and must not wait.
    pub fn run(mut self, wal: &Wal, delay: impl Fn() -> Duration, flushed: impl FnMut(Durable) -> Pace) {
        if let Err(error) = self.flush_forever(wal, delay, flushed) {
            // A retry could succeed after the kernel has dropped the data.
            wal.stop(&error.to_string());
        }
    }

    fn flush_forever(
        &mut self,
        wal: &Wal,
        delay: impl Fn() -> Duration,
        mut flushed: impl FnMut(Durable) -> Pace,
    ) -> Result<()> {
        let (mut batch, mut woken) = (Vec::new(), Vec::new());
        let (mut pace, mut is_sealed) = (Pace::Sleep, true);
        let mut due = clock::now() + delay();
        loop {
            if pace == Pace::Sleep {
                sleep(wal, due);
            }
            wal.check()?;
            due = clock::now() + delay();
            let end = {
                let mut framer = wal.framer.lock();
                std::mem::swap(&mut framer.bytes, &mut batch);
                framer.end.lsn
            };
            if batch.is_empty() {
                // A write's seal covers only the writes before it, so the last one needs a seal of its own.
                if !is_sealed {
                    self.tail.write_and_sync(wal, &[])?;
                }
                (pace, is_sealed) = (Pace::Sleep, true);
                continue;
            }
            wal.want_segments(end.0 + wal.layout.segment_bytes * 3 / 4);
            self.tail.write_and_sync(wal, &batch)?;
            if !self.slowness.is_zero() {
                task::sleep(self.slowness);
            }
            (pace, is_sealed) = (flushed(Durable(end)), false);
            wal.release_waiters(end, &mut woken);
            batch.clear();
            batch.shrink_to(2 * BUFFER_BYTES as usize);
        }
    }
}

fn sleep(wal: &Wal, due: Instant) {
    loop {
        let mut waiting = wal.waiting.lock();
        if waiting.requested > wal.durable() || wal.check().is_err() || clock::now() >= due {
            waiting.writer = None;
            return;
        }
        waiting.writer = Some(task::waker());
        drop(waiting);
        task::park(Some(due));
    }
}
