//! Appending to the log and waiting for its flush.
//!
//! Lock order: `framer` and `waiting` are leaves. Neither is held during I/O.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::Waker;

use parking_lot::Mutex;
use surety_os::{Disk, random, sim, task};

use crate::format::{self, Framer};
use crate::segments::Supply;
use crate::tail::Tail;
use crate::{Durable, Error, Layout, Lsn, Mark, Reader, Result, Writer};

/// [`Wal::reserve`] waits while more than this awaits its flush. The writer is woken at a quarter of it.
pub(crate) const BUFFER_BYTES: u64 = 8 << 20;

/// One log.
pub struct Wal {
    pub(crate) disk: Arc<dyn Disk>,
    pub(crate) layout: Layout,
    pub(crate) framer: Mutex<Framer>,
    /// A copy of the framer's end.
    end: AtomicU64,
    durable: AtomicU64,
    pub(crate) waiting: Mutex<Waiting>,
    pub(crate) supply: Supply,
    stopped: OnceLock<String>,
}

#[derive(Default)]
pub(crate) struct Waiting {
    /// The writer does not sleep until the log is durable this far.
    pub(crate) requested: Lsn,
    /// Set while the writer sleeps.
    pub(crate) writer: Option<Waker>,
    tasks: Vec<(Lsn, Waker)>,
}

impl Wal {
    /// Touches no file. The log must be read to its end and resumed before anything is appended.
    pub fn new(disk: Arc<dyn Disk>, layout: Layout) -> Wal {
        let framer = Framer { layout, bytes: Vec::new(), end: Mark { lsn: Lsn(0), epoch: 0 } };
        Wal {
            disk,
            layout,
            framer: Mutex::new(framer),
            end: AtomicU64::new(0),
            durable: AtomicU64::new(0),
            waiting: Mutex::default(),
            supply: Supply::default(),
            stopped: OnceLock::new(),
        }
    }

    /// Where a new log starts. Reading it finds no record.
    pub fn origin(layout: Layout) -> Mark {
        Mark { lsn: Lsn(layout.segment_bytes), epoch: random::u64() }
    }

    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// Reads from `start`, which must have been durable. What has been read counts as durable.
    pub fn reader(&self, start: Mark) -> Result<Reader<'_>> {
        self.note_read(start.lsn);
        Reader::new(self, start)
    }

    pub(crate) fn note_read(&self, lsn: Lsn) {
        self.end.store(lsn.0, Ordering::Release);
        self.durable.store(lsn.0, Ordering::Release);
    }

    /// Continues the log where `reader` found its end, under a new epoch that is durable when this returns.
    pub fn resume(&self, reader: Reader<'_>) -> Result<Writer> {
        let (end, last_block) = reader.into_end();
        let mut framer = self.framer.lock();
        framer.end = end;
        framer.push_epoch(if sim::keeps("log-epoch") { random::u64() } else { end.epoch });
        let (bytes, new_end) = (std::mem::take(&mut framer.bytes), framer.end.lsn);
        drop(framer);
        self.adopt_segments(end.lsn, new_end)?;
        let mut tail = Tail::new(self.layout, end.lsn, &last_block);
        tail.write_and_sync(self, &bytes)?;
        self.note_read(new_end);
        Ok(Writer::new(tail))
    }

    /// Waits until about `bytes` more can be appended. Fails, with no harm done, when the disk is full.
    ///
    /// Call it before latching. It books nothing: a margin covers those who pass at the same time, and the small
    /// records that must be appended come what may.
    #[inline]
    pub fn reserve(&self, bytes: usize) -> Result<()> {
        self.check()?;
        let end = self.end();
        if end.0.saturating_sub(self.durable().0) > BUFFER_BYTES / 4 {
            self.request_flush(Lsn(self.durable().0 + 1));
            self.flush(Lsn(end.0.saturating_sub(BUFFER_BYTES)))?;
        }
        self.await_segments(end.0 + bytes as u64 + self.layout.segment_bytes / 4)
    }

    /// Never waits for the disk, so it may be called under a latch. `record` must not be empty.
    pub fn append(&self, record: &[u8]) -> Lsn {
        assert!(!record.is_empty(), "an empty record would read as the end of the log");
        let crc = format::crc(record);
        let mut framer = self.framer.lock();
        framer.push_record(record, crc);
        self.end.store(framer.end.lsn.0, Ordering::Release);
        framer.end.lsn
    }

    /// The end of the last record appended, or read.
    #[inline]
    pub fn end(&self) -> Lsn {
        Lsn(self.end.load(Ordering::Acquire))
    }

    /// The end, as a place to start reading from.
    pub fn mark(&self) -> Mark {
        self.framer.lock().end
    }

    #[inline]
    pub fn durable(&self) -> Lsn {
        Lsn(self.durable.load(Ordering::Acquire))
    }

    /// Has the writer flush that far now, without waiting for it.
    pub fn request_flush(&self, lsn: Lsn) {
        self.request(lsn.min(self.end()), None);
    }

    fn request(&self, lsn: Lsn, waker: Option<Waker>) {
        let mut waiting = self.waiting.lock();
        if self.durable() >= lsn {
            return;
        }
        waiting.requested = waiting.requested.max(lsn);
        waiting.tasks.extend(waker.map(|waker| (lsn, waker)));
        let writer = waiting.writer.take();
        drop(waiting);
        if let Some(writer) = writer {
            writer.wake();
        }
    }

    /// Waits until the log is durable up to `lsn`, or up to its end if that comes first.
    pub fn flush(&self, lsn: Lsn) -> Result<Durable> {
        let lsn = lsn.min(self.end());
        if self.durable() < lsn {
            self.request(lsn, Some(task::waker()));
            while self.durable() < lsn {
                self.check()?;
                task::park(None);
            }
        }
        Ok(Durable(self.durable()))
    }

    /// Announces a finished flush. `woken` is scratch space.
    pub(crate) fn release_waiters(&self, durable: Lsn, woken: &mut Vec<Waker>) {
        let mut waiting = self.waiting.lock();
        self.durable.store(durable.0, Ordering::Release);
        woken.extend(waiting.tasks.extract_if(.., |(lsn, _)| *lsn <= durable).map(|(_, waker)| waker));
        drop(waiting);
        woken.drain(..).for_each(Waker::wake);
    }

    /// Ends all waits with an error, and the background tasks. Nothing more is flushed. The first reason stays.
    pub fn stop(&self, reason: &str) {
        self.stopped.get_or_init(|| reason.to_owned());
        let waiting = std::mem::take(&mut *self.waiting.lock());
        waiting.tasks.into_iter().map(|(_, waker)| waker).chain(waiting.writer).for_each(Waker::wake);
        self.supply.changed.notify();
    }

    /// Fails once the log has been stopped.
    #[inline]
    pub fn check(&self) -> Result<()> {
        self.stopped.get().map_or(Ok(()), |reason| Err(Error::Stopped(reason.clone())))
    }
}
