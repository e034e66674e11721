//! The WAL writer: the task that flushes the log.
//!
//! It flushes at once when somebody waits, so those who arrive during one flush share the next. Otherwise it flushes
//! every `delay`, which is what makes deferred commits durable.
//!
//! While the task sleeps, a thread may borrow its [`Writer`] for one flush. That spares a lone embedded commit two
//! hand-offs between threads. There is only one `Writer`, so flushes never overlap.

use std::task::Waker;
use std::time::{Duration, Instant};

use surety_os::{clock, task};

use crate::log::{BUFFER_BYTES, Waiting};
use crate::tail::Tail;
use crate::{Durable, Lsn, Result, Wal};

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
    batch: Vec<u8>,
    woken: Vec<Waker>,
    delay: Duration,
    /// When to flush although nobody waits.
    due: Instant,
    pace: Pace,
    is_sealed: bool,
}

/// Where the [`Writer`] is.
#[derive(Default)]
pub(crate) enum Custody {
    /// With its task, or not yet running.
    #[default]
    Kept,
    Idle(Box<Writer>),
    /// `is_awaited` once its task has woken and found it gone.
    Lent {
        is_awaited: bool,
    },
}

impl Custody {
    fn take_if_idle(&mut self, then: Custody) -> Option<Box<Writer>> {
        match std::mem::replace(self, then) {
            Custody::Idle(writer) => Some(writer),
            other => {
                *self = other;
                None
            }
        }
    }
}

impl Writer {
    pub(crate) fn new(tail: Tail) -> Writer {
        let (slowness, batch, woken, delay) = Default::default();
        Writer { tail, slowness, batch, woken, delay, due: clock::now(), pace: Pace::Sleep, is_sealed: true }
    }

    /// Runs until the log is stopped or a write or sync fails, which stops it. `flushed` hears of each flush before
    /// any waiter does, and must not wait.
    pub fn run(self, wal: &Wal, delay: impl Fn() -> Duration, mut flushed: impl FnMut(Durable) -> Pace) {
        let mut writer = Box::new(Writer { delay: delay(), due: clock::now() + delay(), ..self });
        while wal.check().is_ok() {
            if writer.pace == Pace::Sleep {
                writer = sleep(wal, writer);
            }
            writer.delay = delay();
            writer.flush_or_stop(wal, &mut flushed);
        }
    }

    fn flush_or_stop(&mut self, wal: &Wal, flushed: impl FnOnce(Durable) -> Pace) {
        if let Err(error) = self.flush(wal, flushed) {
            // A retry could succeed after the kernel has dropped the data.
            wal.stop(&error.to_string());
        }
    }

    fn flush(&mut self, wal: &Wal, flushed: impl FnOnce(Durable) -> Pace) -> Result<()> {
        wal.check()?;
        self.due = clock::now() + self.delay;
        let end = {
            let mut framer = wal.framer.lock();
            std::mem::swap(&mut framer.bytes, &mut self.batch);
            framer.end.lsn
        };
        if self.batch.is_empty() {
            // A write's seal covers only the writes before it, so the last one needs a seal of its own.
            if !self.is_sealed {
                self.tail.write_and_sync(wal, &[])?;
            }
            (self.pace, self.is_sealed) = (Pace::Sleep, true);
            return Ok(());
        }
        wal.want_segments(end.0 + wal.layout.segment_bytes * 3 / 4);
        self.tail.write_and_sync(wal, &self.batch)?;
        if !self.slowness.is_zero() {
            task::sleep(self.slowness);
        }
        (self.pace, self.is_sealed) = (flushed(Durable(end)), false);
        wal.release_waiters(end, &mut self.woken);
        self.batch.clear();
        self.batch.shrink_to(2 * BUFFER_BYTES as usize);
        Ok(())
    }

    fn has_work(&self, wal: &Wal, waiting: &Waiting) -> bool {
        self.pace == Pace::GoRound
            || waiting.is_roused
            || waiting.requested > wal.durable()
            || wal.check().is_err()
            || clock::now() >= self.due
    }
}

/// Waits for a borrower even after a stop, so that no write outlives the task.
fn sleep(wal: &Wal, writer: Box<Writer>) -> Box<Writer> {
    let mut waiting = wal.waiting.lock();
    waiting.custody = Custody::Idle(writer);
    loop {
        let mut deadline = None;
        match waiting.custody.take_if_idle(Custody::Kept) {
            Some(writer) if writer.has_work(wal, &waiting) => {
                (waiting.writer, waiting.is_roused) = (None, false);
                return writer;
            }
            Some(writer) => (deadline, waiting.custody) = (Some(writer.due), Custody::Idle(writer)),
            None => waiting.custody = Custody::Lent { is_awaited: true },
        }
        waiting.writer = Some(task::waker());
        drop(waiting);
        task::park(deadline);
        waiting = wal.waiting.lock();
    }
}

/// Gives the writer back when dropped.
struct Loan<'a>(&'a Wal, Option<Box<Writer>>);

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        let (wal, Some(writer)) = (self.0, self.1.take()) else { return };
        if std::thread::panicking() {
            wal.stop("a flush of the log was cut short by a panic");
        }
        let mut waiting = wal.waiting.lock();
        let is_wanted = matches!(waiting.custody, Custody::Lent { is_awaited: true }) || writer.has_work(wal, &waiting);
        waiting.custody = Custody::Idle(writer);
        let task = waiting.writer.take_if(|_| is_wanted);
        drop(waiting);
        task.into_iter().for_each(Waker::wake);
    }
}

impl Wal {
    /// Has the writer flush now and ask for its delay again, so that it does not sleep out a longer one.
    pub fn rouse_writer(&self) {
        let mut waiting = self.waiting.lock();
        waiting.is_roused = true;
        let task = waiting.writer.take();
        drop(waiting);
        task.into_iter().for_each(Waker::wake);
    }

    /// Like [`Wal::flush`], but if the writer's task sleeps, the caller does its work. `flushed` must do what the one
    /// given to [`Writer::run`] does.
    pub fn flush_in_place(&self, lsn: Lsn, flushed: impl FnOnce(Durable) -> Pace) -> Result<Durable> {
        if self.durable() < lsn.min(self.end()) {
            let mut loan = Loan(self, self.waiting.lock().custody.take_if_idle(Custody::Lent { is_awaited: false }));
            if let Some(writer) = &mut loan.1 {
                writer.flush_or_stop(self, flushed);
            }
        }
        self.flush(lsn)
    }
}
