//! Appending to the log and waiting for its flush.
//!
//! Lock order: `framer` and `waiting` are leaves. Neither is held during I/O.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::Waker;

use parking_lot::Mutex;
use surety_os::{Disk, random, sim, task};

use crate::format::{self, Framer};
use crate::segments::Supply;
use crate::tail::{BLOCK_BYTES, Tail};
use crate::writer::Custody;
use crate::{Durable, Error, History, Layout, Lsn, Mark, Reader, Result, Writer};

/// [`Wal::reserve`] waits while more than this awaits its flush. The writer is woken at a quarter of it.
pub(crate) const BUFFER_BYTES: u64 = 8 << 20;

/// One log.
pub struct Wal {
    pub(crate) disk: Arc<dyn Disk>,
    pub(crate) layout: Layout,
    pub(crate) history: Mutex<History>,
    is_writable: AtomicBool,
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
    pub(crate) custody: Custody,
    /// The writer's task is to go round once, whatever is due.
    pub(crate) is_roused: bool,
    tasks: Vec<(Lsn, Waker)>,
}

impl Wal {
    /// Touches no file. The log must be read to its end and resumed before anything is appended.
    pub fn new(disk: Arc<dyn Disk>, layout: Layout, history: History) -> Wal {
        let framer = Framer { layout, bytes: Vec::new(), end: Mark { lsn: Lsn(0), epoch: 0 } };
        Wal {
            disk,
            layout,
            history: Mutex::new(history),
            is_writable: AtomicBool::new(false),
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
        // In this order, so that nobody waits for a flush while there is no writer.
        self.durable.store(lsn.0, Ordering::Release);
        self.end.store(lsn.0, Ordering::Release);
    }

    /// Continues the log where `reader` has stopped, if that is its end. A new epoch, and `first_record` unless that is
    /// empty, are durable when this returns.
    pub fn resume(&self, reader: Reader<'_>, first_record: &[u8]) -> Result<Writer> {
        let (end, last_block) = reader.into_end()?;
        self.continue_from(end, &last_block, first_record)
    }

    /// The same on a new timeline, from a place that has been read. A crash leaves the log on that timeline exactly if
    /// its history file has been written.
    pub fn fork(&self, at: Mark, timeline: u32, first_record: &[u8]) -> Result<Writer> {
        let lsn = Lsn(self.layout.next_frame_or_header(at.lsn.0));
        let (segment, offset, mut kept) = (self.layout.segment(lsn.0), self.layout.offset(lsn.0), Vec::new());
        self.read_segment(segment, 0..offset, &mut kept)?;
        let path = crate::files::path_of(&self.layout.name(timeline, segment));
        self.install(&path, &kept, self.layout.segment_bytes as usize)?;
        self.adopt(self.history().forked(lsn, timeline), lsn)?;
        self.continue_from(Mark { lsn, ..at }, &kept[offset - offset % BLOCK_BYTES..], first_record)
    }

    fn continue_from(&self, end: Mark, last_block: &[u8], first_record: &[u8]) -> Result<Writer> {
        let mut framer = self.framer.lock();
        framer.end = end;
        framer.push_epoch(if sim::keeps("log-epoch") { random::u64() } else { end.epoch });
        if !first_record.is_empty() {
            framer.push_record(first_record, format::crc(first_record));
        }
        let (bytes, new_end) = (std::mem::take(&mut framer.bytes), framer.end.lsn);
        drop(framer);
        self.adopt_segments(end.lsn, new_end)?;
        let mut tail = Tail::new(self.layout, end.lsn, last_block);
        tail.write_and_sync(self, &bytes)?;
        self.note_read(new_end);
        Ok(Writer::new(tail))
    }

    /// Lets [`Wal::reserve`] succeed, once the log has been resumed and its owner is ready.
    pub fn open_for_writing(&self) {
        self.is_writable.store(true, Ordering::Release);
    }

    #[inline]
    pub fn is_writable(&self) -> bool {
        self.is_writable.load(Ordering::Acquire)
    }

    /// Fails if the log has been stopped or is still being replayed.
    #[inline]
    pub fn check_writable(&self) -> Result<()> {
        self.check()?;
        if self.is_writable() { Ok(()) } else { Err(Error::InRecovery) }
    }

    /// Whether a small record that could also be left out fits without using up the margin.
    pub fn has_room(&self) -> bool {
        self.has_segments(self.end().0 + self.layout.segment_bytes / 4)
    }

    /// Finishes the current segment and flushes it, so that it can be archived. Gives the end of its last frame.
    pub fn switch(&self) -> Result<Lsn> {
        self.reserve(self.layout.segment_bytes as usize)?;
        let mut framer = self.framer.lock();
        let last = framer.switch();
        self.end.store(framer.end.lsn.0, Ordering::Release);
        drop(framer);
        self.flush(self.end()).map(|_| last)
    }

    /// Waits until about `bytes` more can be appended. Fails, with no harm done, when the disk is full.
    ///
    /// Call it before latching. It books nothing: a margin covers those who pass at the same time, and the small
    /// records that must be appended come what may.
    #[inline]
    pub fn reserve(&self, bytes: usize) -> Result<()> {
        self.check_writable()?;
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
        // A borrower looks at the requests when it is done.
        let writer = if matches!(waiting.custody, Custody::Lent { .. }) { None } else { waiting.writer.take() };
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

    /// Wakes `waker` once a flush has gone past `lsn`, without asking for one.
    pub fn wake_when_flushed_past(&self, lsn: Lsn, waker: Waker) {
        let mut waiting = self.waiting.lock();
        if self.durable() > lsn {
            waker.wake();
        } else if self.is_writable()
            && !waiting.tasks.iter().any(|(at, known)| at.0 == lsn.0 + 1 && known.will_wake(&waker))
        {
            waiting.tasks.push((Lsn(lsn.0 + 1), waker));
        }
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
        let mut waiting = self.waiting.lock();
        let (tasks, writer) = (std::mem::take(&mut waiting.tasks), waiting.writer.take());
        drop(waiting);
        tasks.into_iter().map(|(_, waker)| waker).chain(writer).for_each(Waker::wake);
        self.supply.changed.notify();
    }

    /// Fails once the log has been stopped.
    #[inline]
    pub fn check(&self) -> Result<()> {
        self.stopped.get().map_or(Ok(()), |reason| Err(Error::Stopped(reason.clone())))
    }
}
