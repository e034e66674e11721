//! Reading a large file in order and past the pool, so that a scan neither waits for each page nor evicts what others use.
//!
//! A helper thread reads the next stretch of pages while the scan works on the last. A page is taken from there only if
//! the pool did not have it just before that read, so it is what the pool would have given then or later. If it fails
//! its checks, the read may have met a write, and the pool is left to decide.

use std::ops::Range;
use std::sync::Arc;

use surety_os::Access;
use surety_os::task::{self, Pending};

use super::store::offset;
use super::{PAGE_BYTES, Page, Pool, Store};

const STRETCH_PAGES_MAX: u32 = u64::BITS;

#[derive(Default)]
struct Stretch {
    pages: Range<u32>,
    /// A bit for each page that `bytes` has.
    held: u64,
    bytes: Vec<u8>,
}

#[derive(Default)]
pub(crate) struct ReadAhead {
    /// How many pages the scan has asked for.
    asked: u32,
    current: Stretch,
    next: Option<Pending<Stretch>>,
}

impl ReadAhead {
    /// Fills `copy` with the first of `pages`, which are all that the scan has left. False if the pool must do that.
    #[inline]
    pub(crate) fn take(&mut self, pool: &Pool, store: &Arc<Store>, pages: Range<u32>, copy: &mut Page) -> bool {
        self.asked += 1;
        store.pages() > pool.capacity / 4 && self.take_of_large(pool, store, pages, copy)
    }

    fn take_of_large(&mut self, pool: &Pool, store: &Arc<Store>, pages: Range<u32>, copy: &mut Page) -> bool {
        let (number, length) = (pages.start, (pool.capacity / 8).min(STRETCH_PAGES_MAX));
        // A scan that is cut short by a LIMIT reads no more than it needs.
        if self.asked > length && !self.current.pages.contains(&number) {
            let stretch_from = |first: u32| first..pages.end.min(first.saturating_add(length));
            let arrived = self.next.take().map(Pending::wait);
            let arrived = arrived.unwrap_or_else(|| Stretch { pages: stretch_from(number), ..Stretch::default() });
            let spare = std::mem::replace(&mut self.current, arrived).bytes;
            self.next = begin_read(pool, store, stretch_from(self.current.pages.end), spare);
        }
        let at = number.wrapping_sub(self.current.pages.start);
        if !self.current.pages.contains(&number) || self.current.held >> at & 1 == 0 {
            return false;
        }
        copy.0.copy_from_slice(&self.current.bytes[at as usize * PAGE_BYTES..][..PAGE_BYTES]);
        copy.problem(store.id, number).is_none() && !pool.is_ahead_of_log(copy)
    }
}

/// `None` if the pool has the pages, or room for them.
fn begin_read(pool: &Pool, store: &Arc<Store>, pages: Range<u32>, mut bytes: Vec<u8>) -> Option<Pending<Stretch>> {
    let held = pages.clone().rfold(0, |held, number| held << 1 | u64::from(Pool::is_on_disk(store, number)));
    if held == 0 || !pool.is_full() {
        return None;
    }
    let file = pool.folder.file(store, Access::Existing).ok()?;
    bytes.resize((held.ilog2() as usize + 1) * PAGE_BYTES, 0);
    Some(task::begin(move || {
        let is_whole = file.read_at(&mut bytes, offset(pages.start)).is_ok_and(|length| length == bytes.len());
        Stretch { pages, held: if is_whole { held } else { 0 }, bytes }
    }))
}
