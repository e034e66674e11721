//! The buffer pool.
//!
//! Finding a cached page takes no lock but its latch: the store says which frame to try, and the frame says under the
//! latch whether it still holds that page. Only clean, unpinned pages are evicted, by a clock sweep.
//!
//! Getting a page may park, so whoever needs two first pins them, and latches afterwards.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};

use parking_lot::{Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard};
use surety_os::sync::{Gate, Signal};
use surety_os::task::NoParking;
use surety_wal::Wal;

use super::chunked::Chunked;
use super::{DoubleWrite, Folder, PAGE_BYTES, Page, Store};
use crate::{Error, FileId, Lsn, Result};

/// The values of `Store::frames`. Any other is a frame's number plus `FIRST_FRAME`.
const ABSENT: u32 = 0;
const LOADING: u32 = 1;
const FIRST_FRAME: u32 = 2;
const FRAMES_MIN: u64 = 16;

pub(super) struct Cached {
    pub(super) address: (FileId, u32),
    pub(super) store: Arc<Store>,
    pub(super) page: Box<Page>,
}

#[derive(Default)]
#[repr(align(64))]
pub(super) struct Frame {
    pub(super) latch: RwLock<Option<Cached>>,
    /// Raised only under the latch.
    pub(super) pins: AtomicU32,
    pub(super) was_used: AtomicBool,
    /// Set before the change is logged, so a checkpoint that starts after the record cannot miss the page.
    pub(super) is_dirty: AtomicBool,
}

pub(crate) struct Pool {
    pub(crate) folder: Folder,
    pub(super) wal: Arc<Wal>,
    pub(super) frames: Chunked<Frame>,
    pub(super) capacity: u32,
    pub(super) spare: Mutex<Spare>,
    pub(super) hand: AtomicU64,
    /// The position that the cleaner has reached. It changes only under `writer`.
    pub(super) cleaned: AtomicU64,
    loaded: Signal,
    pub(crate) writer: Gate<DoubleWrite>,
    pub(super) wants_cleaning: AtomicBool,
    pub(crate) cleaner: Signal,
    /// In replay a page may be ahead of the log read so far. Afterwards that is damage.
    is_replaying: AtomicBool,
    pub(crate) pages_written: AtomicU64,
}

#[derive(Default)]
pub(super) struct Spare {
    /// Frames from this number on have never been used.
    pub(super) fresh: u32,
    freed: Vec<(u32, Box<Page>)>,
}

impl Pool {
    pub(crate) fn new(folder: Folder, wal: Arc<Wal>, writer: DoubleWrite, bytes: u64) -> Pool {
        Pool {
            folder,
            wal,
            frames: Chunked::default(),
            capacity: (bytes / PAGE_BYTES as u64).clamp(FRAMES_MIN, 1 << 30) as u32,
            spare: Mutex::default(),
            hand: AtomicU64::new(0),
            cleaned: AtomicU64::new(0),
            loaded: Signal::default(),
            writer: Gate::new(writer),
            wants_cleaning: AtomicBool::new(false),
            cleaner: Signal::default(),
            is_replaying: AtomicBool::new(true),
            pages_written: AtomicU64::new(0),
        }
    }

    pub(crate) fn end_replay(&self) {
        self.is_replaying.store(false, Ordering::Relaxed);
    }

    #[inline]
    pub(crate) fn read(&self, store: &Arc<Store>, number: u32) -> Result<ReadGuard<'_>> {
        let (frame, content) = self.latch(store, number, RwLock::read)?;
        Ok(ReadGuard { frame, content, _no_parking: NoParking::begin() })
    }

    #[inline]
    pub(crate) fn write(&self, store: &Arc<Store>, number: u32) -> Result<WriteGuard<'_>> {
        let (frame, content) = self.latch(store, number, RwLock::write)?;
        Ok(WriteGuard::new(self, frame, content))
    }

    /// Keeps the page in the pool, so that it can be latched without parking.
    pub(crate) fn pin(&self, store: &Arc<Store>, number: u32) -> Result<Pin<'_>> {
        let latched = self.read(store, number)?;
        latched.frame.pins.fetch_add(1, Ordering::Relaxed);
        Ok(Pin { pool: self, frame: latched.frame })
    }

    #[inline]
    fn latch<'a, Guard: Deref<Target = Option<Cached>>>(
        &'a self,
        store: &Arc<Store>,
        number: u32,
        lock: impl Fn(&'a RwLock<Option<Cached>>) -> Guard,
    ) -> Result<(&'a Frame, Guard)> {
        loop {
            let Some(index) = store.frames.get(number).load(Ordering::Acquire).checked_sub(FIRST_FRAME) else {
                self.load(store, number)?;
                continue;
            };
            let frame = self.frames.get(index);
            let content = lock(&frame.latch);
            if content.as_ref().is_some_and(|cached| cached.address == (store.id, number)) {
                frame.was_used.store(true, Ordering::Relaxed);
                return Ok((frame, content));
            }
        }
    }

    #[cold]
    fn load(&self, store: &Arc<Store>, number: u32) -> Result<()> {
        let entry = store.frames.get(number);
        self.loaded.wait(|| (entry.load(Ordering::Acquire) != LOADING).then_some(()));
        if entry.load(Ordering::Acquire) != ABSENT {
            return Ok(());
        }
        let mut blank = self.blank()?;
        // Only one task reads a page. A second, slower one could put back a version that has since been replaced.
        if entry.compare_exchange(ABSENT, LOADING, Ordering::AcqRel, Ordering::Acquire).is_err() {
            return Ok(());
        }
        let page = blank.page();
        let mut read = self.folder.read(store, number, page);
        if read.is_ok() && self.is_ahead_of_log(page) {
            read = Err(store.damage(number, "the page is newer than the end of the log"));
        }
        match read {
            Ok(()) => drop(blank.install(store, number)),
            Err(_) => entry.store(ABSENT, Ordering::Release),
        }
        self.loaded.notify();
        read
    }

    pub(super) fn is_ahead_of_log(&self, page: &Page) -> bool {
        page.lsn() > self.wal.end() && !self.is_replaying.load(Ordering::Relaxed)
    }

    /// Whether the page's file has its newest version, and the pool has none.
    pub(crate) fn is_on_disk(store: &Store, number: u32) -> bool {
        store.frames.get(number).load(Ordering::Acquire) == ABSENT
    }

    /// Whether one more page would take another's place.
    pub(super) fn is_full(&self) -> bool {
        let spare = self.spare.lock();
        spare.fresh == self.capacity && spare.freed.is_empty()
    }

    /// A frame that holds no page.
    pub(crate) fn blank(&self) -> Result<Blank<'_>> {
        let mut spare = self.spare.lock();
        let found = spare.freed.pop().or_else(|| {
            let index = Some(spare.fresh).filter(|&fresh| fresh < self.capacity)?;
            spare.fresh += 1;
            Some((index, surety_os::memory::uncharged(Page::zeroed)))
        });
        drop(spare);
        let Some((index, page)) = found.map_or_else(|| self.evict_one(), |found| Ok(Some(found)))? else {
            return self.blank();
        };
        Ok(Blank { pool: self, index, page: Some(page) })
    }

    pub(super) fn has_freed_frames(&self) -> bool {
        !self.spare.lock().freed.is_empty()
    }

    /// Empties the frame, unless it is pinned, or dirty with changes that matter.
    pub(super) fn vacate(frame: &Frame, content: &mut Option<Cached>) -> Option<Box<Page>> {
        let is_idle = frame.pins.load(Ordering::Acquire) == 0;
        let cached = content
            .take_if(|cached| is_idle && (!frame.is_dirty.load(Ordering::Acquire) || cached.store.is_removed()))?;
        frame.is_dirty.store(false, Ordering::Release);
        cached.store.frames.get(cached.address.1).store(ABSENT, Ordering::Release);
        Some(cached.page)
    }

    /// For replay of a record that formats the page: what the disk has does not matter.
    pub(crate) fn write_without_reading(&self, store: &Arc<Store>, number: u32) -> Result<WriteGuard<'_>> {
        let page = if store.frames.get(number).load(Ordering::Acquire) == ABSENT {
            let mut blank = self.blank()?;
            blank.page().assign(store.id, number);
            blank.install(store, number)
        } else {
            self.write(store, number)?
        };
        // Only now, or a standby's reader could look for the page on the disk.
        store.cover(number);
        Ok(page)
    }

    /// Removes a store's file and its cached pages. Its drop must be durable, or its creator must have aborted.
    pub(crate) fn remove(&self, store: &Store) {
        self.folder.remove(store);
        for number in 0..store.pages() {
            let Some(index) = store.frames.get(number).load(Ordering::Acquire).checked_sub(FIRST_FRAME) else {
                continue;
            };
            let frame = self.frames.get(index);
            let mut content = frame.latch.write();
            if content.as_ref().is_some_and(|cached| cached.address.0 == store.id)
                && let Some(page) = Pool::vacate(frame, &mut content)
            {
                self.spare.lock().freed.push((index, page));
            }
        }
        if store.pages() > 0 {
            self.request_cleaning();
        }
    }
}

/// A frame reserved for a page that is about to be read or added.
pub(crate) struct Blank<'a> {
    pool: &'a Pool,
    index: u32,
    page: Option<Box<Page>>,
}

impl<'a> Blank<'a> {
    fn page(&mut self) -> &mut Page {
        self.page.as_mut().expect("not yet installed")
    }

    fn install(mut self, store: &Arc<Store>, number: u32) -> WriteGuard<'a> {
        let frame = self.pool.frames.get(self.index);
        let mut content = frame.latch.write();
        *content = self.page.take().map(|page| Cached { address: (store.id, number), store: store.clone(), page });
        frame.was_used.store(true, Ordering::Relaxed);
        store.frames.get(number).store(self.index + FIRST_FRAME, Ordering::Release);
        WriteGuard::new(self.pool, frame, content)
    }

    /// Adds a page to the store. `format` must log its format. Pages are logged in the
    /// order of their numbers, so a crash leaves no gap.
    pub(crate) fn append_to<R>(mut self, store: &Arc<Store>, format: impl FnOnce(WriteGuard<'a>) -> R) -> Result<R> {
        let _growth = store.growth.lock();
        let number = store.pages();
        if number == u32::MAX - 1 {
            return Err(Error::LimitExceeded(format!("cannot extend file \"{}\" beyond {number} pages", store.path())));
        }
        self.page().assign(store.id, number);
        let result = format(self.install(store, number));
        store.cover(number);
        Ok(result)
    }
}

impl Drop for Blank<'_> {
    fn drop(&mut self) {
        if let Some(page) = self.page.take() {
            self.pool.spare.lock().freed.push((self.index, page));
        }
    }
}

pub(crate) struct Pin<'a> {
    pool: &'a Pool,
    frame: &'a Frame,
}

impl<'a> Pin<'a> {
    pub(crate) fn write(&self) -> WriteGuard<'a> {
        WriteGuard::new(self.pool, self.frame, self.frame.latch.write())
    }
}

impl Drop for Pin<'_> {
    fn drop(&mut self) {
        self.frame.pins.fetch_sub(1, Ordering::Release);
    }
}

/// A page under a shared latch.
pub(crate) struct ReadGuard<'a> {
    frame: &'a Frame,
    content: RwLockReadGuard<'a, Option<Cached>>,
    _no_parking: NoParking,
}

impl Deref for ReadGuard<'_> {
    type Target = Page;

    #[inline]
    fn deref(&self) -> &Page {
        &self.content.as_ref().expect("a latched frame holds a page").page
    }
}

/// A page under an exclusive latch. Changes through `DerefMut` are hints: they do not make it dirty.
pub(crate) struct WriteGuard<'a> {
    pool: &'a Pool,
    frame: &'a Frame,
    content: RwLockWriteGuard<'a, Option<Cached>>,
    is_unlogged: bool,
    _no_parking: NoParking,
}

impl<'a> WriteGuard<'a> {
    fn new(pool: &'a Pool, frame: &'a Frame, content: RwLockWriteGuard<'a, Option<Cached>>) -> WriteGuard<'a> {
        WriteGuard { pool, frame, content, is_unlogged: false, _no_parking: NoParking::begin() }
    }

    /// Begins a change that [`WriteGuard::stamp`] must end.
    #[inline]
    pub(crate) fn change(&mut self) -> &mut Page {
        self.is_unlogged = true;
        self.frame.is_dirty.store(true, Ordering::Release);
        self
    }

    /// The change is in the log, in the record that ends at `lsn`.
    #[inline]
    pub(crate) fn stamp(&mut self, lsn: Lsn) {
        self.is_unlogged = false;
        self.set_lsn(lsn);
    }
}

impl Deref for WriteGuard<'_> {
    type Target = Page;

    #[inline]
    fn deref(&self) -> &Page {
        &self.content.as_ref().expect("a latched frame holds a page").page
    }
}

impl DerefMut for WriteGuard<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Page {
        &mut self.content.as_mut().expect("a latched frame holds a page").page
    }
}

impl Drop for WriteGuard<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.is_unlogged {
            self.pool.wal.stop("a change to a page was abandoned halfway");
        }
    }
}
