//! Evicting pages and writing dirty ones: ahead of the clock's hand in the background, and all of them at a checkpoint.
//!
//! Three things go round the frames. The first, most of a lap ahead of the hand, forgets that a page was used. The
//! cleaner follows, and writes the dirty pages that have not been used again. The hand evicts those that are still
//! unused, and so finds them clean. Positions count on through the laps.

use std::sync::atomic::Ordering;
use std::time::Duration;

use surety_os::task;

use super::pool::{Frame, Pool};
use super::{Batch, DoubleWrite, Page};
use crate::{Error, FileId, Result};

/// After passing over this many dirty frames, a task writes a batch itself instead of waiting for the cleaner.
const DIRTY_SKIPS_MAX: u32 = 16;
/// While every frame is pinned, a task sleeps this many times a millisecond before it gives up.
const PINNED_RETRIES_MAX: u32 = 10_000;
/// The most frames that the cleaner leads the hand by. They last while it waits for a sync.
const LEAD_MAX: u64 = 16_384;
/// The hand wakes the cleaner each time it has passed this many frames.
const WAKE_STEP: u64 = 256;

/// A dirty page's address and frame.
pub(crate) type Dirty = ((FileId, u32), u32);

impl Pool {
    fn at(&self, position: u64) -> (u32, &Frame) {
        let index = (position % u64::from(self.capacity)) as u32;
        (index, self.frames.get(index))
    }

    /// `None` if a frame has been freed meanwhile.
    pub(super) fn evict_one(&self) -> Result<Option<(u32, Box<Page>)>> {
        let (capacity, mut dirty_skips) = (u64::from(self.capacity), 0);
        for _ in 0..PINNED_RETRIES_MAX {
            let mut cleaning = Ok(());
            for _ in 0..3 * capacity {
                let position = self.hand.fetch_add(1, Ordering::Relaxed);
                self.at(position + capacity - capacity / 8).1.was_used.store(false, Ordering::Relaxed);
                if position.is_multiple_of(WAKE_STEP) {
                    self.request_cleaning();
                }
                let (index, frame) = self.at(position);
                if frame.was_used.load(Ordering::Relaxed) {
                    continue;
                }
                if frame.is_dirty.load(Ordering::Acquire) {
                    dirty_skips += 1;
                    self.request_cleaning();
                    // On a full disk, reads go on for as long as some frame is clean.
                    if dirty_skips % DIRTY_SKIPS_MAX == 0 && cleaning.is_ok() {
                        cleaning = self.help_cleaner();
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
            // An error is left for the task that needs the frame to meet and report.
            while self.is_full() && self.clean_ahead(&mut self.writer.lock()).unwrap_or(false) {}
        }
    }

    /// Writes a batch from the hand on, unless another task has got ahead of the hand meanwhile.
    fn help_cleaner(&self) -> Result<()> {
        let before = self.cleaned.load(Ordering::Relaxed);
        let mut writer = self.writer.lock();
        let hand = self.hand.load(Ordering::Relaxed);
        if self.cleaned.load(Ordering::Relaxed) > before.max(hand) {
            return Ok(());
        }
        self.cleaned.store(hand, Ordering::Relaxed);
        self.clean_ahead(&mut writer).map(drop)
    }

    /// Writes the next batch from the frames ahead of the hand. True if there may be more.
    fn clean_ahead(&self, writer: &mut DoubleWrite) -> Result<bool> {
        let hand = self.hand.load(Ordering::Relaxed);
        let lead = u64::from(self.capacity / 4).clamp(DIRTY_SKIPS_MAX.into(), LEAD_MAX);
        let first = self.cleaned.load(Ordering::Relaxed).max(hand);
        let mut ahead = first..hand + lead;
        let frames = ahead.by_ref().map(|position| self.at(position));
        let idle = frames.filter(|(_, frame)| !frame.was_used.load(Ordering::Relaxed));
        let mut dirty: Vec<Dirty> =
            idle.filter_map(|(index, _)| self.dirty(index)).take(writer.batch_pages()).collect();
        let is_whole = dirty.len() == writer.batch_pages();
        // Each batch costs a sync, so a short one waits to fill while the hand is far off.
        if is_whole || dirty.is_empty() || first < hand + lead / 2 {
            dirty.sort_unstable();
            self.write_batch(writer, &dirty)?;
            self.cleaned.store(ahead.start, Ordering::Relaxed);
        }
        Ok(is_whole)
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
