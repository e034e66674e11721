//! Evicting pages and writing dirty ones: ahead of the clock's hand in the background, and all of them at a checkpoint.

use std::sync::atomic::Ordering;
use std::time::Duration;

use surety_os::task;

use super::pool::Pool;
use super::{Batch, DoubleWrite, Page};
use crate::{Error, FileId, Result};

/// After passing over this many dirty frames, a task writes a batch itself instead of waiting for the cleaner.
const DIRTY_SKIPS_MAX: u32 = 16;
/// While every frame is pinned, a task sleeps this many times a millisecond before it gives up.
const PINNED_RETRIES_MAX: u32 = 10_000;

/// A dirty page's address and frame.
pub(crate) type Dirty = ((FileId, u32), u32);

impl Pool {
    /// `None` if a frame has been freed meanwhile.
    pub(super) fn evict_one(&self) -> Result<Option<(u32, Box<Page>)>> {
        for _ in 0..PINNED_RETRIES_MAX {
            let (mut dirty_skips, mut cleaning) = (0, Ok(true));
            for _ in 0..3 * u64::from(self.capacity) {
                let position = self.hand.fetch_add(1, Ordering::Relaxed);
                let index = (position % u64::from(self.capacity)) as u32;
                let frame = self.frames.get(index);
                if frame.was_used.swap(false, Ordering::Relaxed) {
                    continue;
                }
                if frame.is_dirty.load(Ordering::Acquire) {
                    dirty_skips += 1;
                    self.request_cleaning();
                    // On a full disk, reads go on for as long as some frame is clean.
                    if dirty_skips % DIRTY_SKIPS_MAX == 0 && cleaning.is_ok() {
                        cleaning = self.clean_ahead();
                    }
                } else if let Some(page) =
                    frame.latch.try_write().and_then(|mut content| Pool::vacate(frame, &mut content))
                {
                    return Ok(Some((index, page)));
                }
            }
            if self.has_freed_frames() {
                return Ok(None);
            }
            cleaning?;
            self.wal.check()?;
            task::sleep(Duration::from_millis(1));
        }
        Err(Error::LimitExceeded("no unpinned buffers available".into()))
    }

    pub(super) fn request_cleaning(&self) {
        if !self.wants_cleaning.load(Ordering::Relaxed) && !self.wants_cleaning.swap(true, Ordering::AcqRel) {
            self.cleaner.notify();
        }
    }

    /// Keeps the frames that the hand will reach next clean, until the engine stops.
    pub(crate) fn run_cleaner(&self) {
        let next = || {
            self.wal.check().map_or(Some(false), |()| self.wants_cleaning.swap(false, Ordering::AcqRel).then_some(true))
        };
        while self.cleaner.wait(next) {
            self.writer.lock().forget_removed();
            let is_full = || self.spare.lock().fresh == self.capacity && !self.has_freed_frames();
            // An error is left for the task that needs the frame to meet and report.
            while is_full() && self.clean_ahead().unwrap_or(false) {}
        }
    }

    /// Writes one batch from the frames ahead of the hand. True if there may be more.
    fn clean_ahead(&self) -> Result<bool> {
        let mut writer = self.writer.lock();
        let (hand, capacity) = (self.hand.load(Ordering::Relaxed), u64::from(self.capacity));
        let window = (capacity / 4).clamp(DIRTY_SKIPS_MAX.into(), 8 * writer.batch_pages().max(2) as u64);
        let ahead = (hand..hand + window).map(|position| (position % capacity) as u32);
        let idle = ahead.filter(|&index| !self.frames.get(index).was_used.load(Ordering::Relaxed));
        let mut dirty: Vec<Dirty> = idle.filter_map(|index| self.dirty(index)).take(writer.batch_pages()).collect();
        dirty.sort_unstable();
        self.write_batch(&mut writer, &dirty)?;
        Ok(dirty.len() == writer.batch_pages())
    }

    fn dirty(&self, index: u32) -> Option<Dirty> {
        let frame = Some(self.frames.get(index)).filter(|frame| frame.is_dirty.load(Ordering::Acquire))?;
        frame.latch.read().as_ref().map(|cached| (cached.address, index))
    }

    /// The pages that are dirty now, in file order.
    pub(crate) fn all_dirty(&self) -> Vec<Dirty> {
        let used = self.spare.lock().fresh;
        let mut dirty: Vec<Dirty> = (0..used).filter_map(|index| self.dirty(index)).collect();
        dirty.sort_unstable();
        dirty
    }

    /// Writes those of `pages` that are still dirty.
    pub(crate) fn write_batch(&self, writer: &mut DoubleWrite, pages: &[Dirty]) -> Result<()> {
        let (mut batch, mut copied) = (Batch::default(), Vec::new());
        for &(address, index) in pages {
            let frame = self.frames.get(index);
            let content = frame.latch.read();
            let Some(cached) = content.as_ref().filter(|cached| cached.address == address) else { continue };
            if cached.store.is_removed() {
                frame.is_dirty.store(false, Ordering::Release);
            } else if frame.is_dirty.load(Ordering::Acquire) {
                batch.push(&cached.store, &cached.page);
                copied.push((frame, address, cached.page.lsn()));
            }
        }
        if copied.is_empty() {
            return Ok(());
        }
        let log = self.wal.flush(batch.lsn())?;
        writer.write(&self.folder, &self.wal, batch, log)?;
        self.pages_written.fetch_add(copied.len() as u64, Ordering::Relaxed);
        for (frame, address, lsn) in copied {
            let content = frame.latch.read();
            if content.as_ref().is_some_and(|cached| cached.address == address && cached.page.lsn() == lsn) {
                frame.is_dirty.store(false, Ordering::Release);
            }
        }
        Ok(())
    }
}
