//! Keeping segment files ready ahead of the writer, so that a flush never creates or grows a file.
//!
//! A file under a segment's name has its full size and is durable before the writer may use it. It holds zeros, or
//! the bytes of a recycled segment, which no checksum accepts at their new position.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use surety_os::sync::{Gate, Signal};

use crate::error::io_error;
use crate::files::UNFINISHED;
use crate::format::FOLDER;
use crate::{Error, Lsn, Result, Wal};

#[derive(Default)]
pub(crate) struct Supply {
    /// The position at which the ready segments end.
    ready: AtomicU64,
    /// Somebody wants `ready` to reach this.
    wanted: AtomicU64,
    /// How many attempts to make a segment have failed, and why the last did.
    failures: Mutex<(u64, Option<io::Error>)>,
    /// The segments below this may be gone.
    pub(crate) first_kept: AtomicU64,
    /// Held to give a file the next name.
    naming: Gate,
    pub(crate) changed: Signal,
}

impl Supply {
    fn ready(&self) -> u64 {
        self.ready.load(Ordering::Acquire)
    }
}

impl Wal {
    /// Takes the files from `from` on as ready, and makes more if they do not reach `through`.
    pub(crate) fn adopt_segments(&self, from: Lsn, through: Lsn) -> Result<()> {
        let present = self.list_segments()?;
        let first_missing = (self.layout.segment(from.0)..)
            .find(|segment| present.binary_search(&(*segment, self.path(*segment))).is_err());
        self.supply.ready.store(first_missing.unwrap_or_default() * self.layout.segment_bytes, Ordering::Release);
        while self.supply.ready() < through.0 {
            self.create_segment().map_err(io_error("write", UNFINISHED))?;
        }
        Ok(())
    }

    /// Asks for segments up to `position`, without waiting.
    pub(crate) fn want_segments(&self, position: u64) {
        if position > self.supply.ready() {
            self.supply.wanted.fetch_max(position, Ordering::AcqRel);
            self.supply.changed.notify();
        }
    }

    pub(crate) fn has_segments(&self, position: u64) -> bool {
        position <= self.supply.ready()
    }

    #[inline]
    pub(crate) fn await_segments(&self, position: u64) -> Result<()> {
        if self.has_segments(position) {
            return Ok(());
        }
        let failures_before = self.supply.failures.lock().0;
        self.want_segments(position);
        self.supply.changed.wait(|| {
            if self.has_segments(position) {
                return Some(Ok(()));
            }
            if let Err(stopped) = self.check() {
                return Some(Err(stopped));
            }
            let failures = self.supply.failures.lock();
            let cause = failures.1.as_ref().filter(|_| failures.0 > failures_before)?;
            let source = io::Error::new(cause.kind(), cause.to_string());
            let path = self.path(self.layout.segment(self.supply.ready()));
            Some(Err(Error::Io { action: "create", path, source }))
        })
    }

    /// Makes segments as they are wanted, until the log is stopped.
    pub fn supply_segments(&self) {
        let supply = &self.supply;
        let is_wanted = || supply.wanted.load(Ordering::Acquire) > supply.ready();
        while supply.changed.wait(|| self.check().map_or(Some(false), |()| is_wanted().then_some(true))) {
            if let Err(error) = self.create_segment() {
                // The space that the attempt took is better left to others. If this fails too, the next attempt
                // writes over the file.
                let _ = self.disk.remove(UNFINISHED);
                // The next attempt waits until somebody asks again.
                supply.wanted.store(0, Ordering::Release);
                let mut failures = supply.failures.lock();
                *failures = (failures.0 + 1, Some(error));
            }
            supply.changed.notify();
        }
    }

    fn create_segment(&self) -> io::Result<()> {
        self.write_unfinished(&[], self.layout.segment_bytes as usize)?;
        self.enlist(UNFINISHED)
    }

    /// Makes the file at `path` the next ready segment.
    fn enlist(&self, path: &str) -> io::Result<()> {
        let _naming = self.supply.naming.lock();
        self.disk.rename(path, &self.path(self.layout.segment(self.supply.ready())))?;
        if let Err(error) = self.disk.sync_folder(FOLDER) {
            self.stop(&format!("could not sync folder \"{FOLDER}\": {error}"));
            return Err(error);
        }
        self.supply.ready.fetch_add(self.layout.segment_bytes, Ordering::AcqRel);
        Ok(())
    }

    /// Gives up the segments that end before `needed`: reuses them until `spare_bytes` lie ready, and removes the rest.
    pub fn recycle(&self, needed: Lsn, spare_bytes: u64) -> Result<()> {
        let first_kept = self.layout.segment(needed.0);
        self.supply.first_kept.fetch_max(first_kept, Ordering::SeqCst);
        for (_, path) in self.list_segments()?.into_iter().filter(|(segment, _)| *segment < first_kept) {
            if self.is_writable() && self.supply.ready() < self.end().0 + spare_bytes.max(self.layout.segment_bytes) {
                self.enlist(&path).map_err(io_error("rename", &path))?;
                self.supply.changed.notify();
            } else {
                self.disk.remove(&path).map_err(io_error("remove", &path))?;
            }
        }
        Ok(())
    }
}
