//! Locks on rows that their holder has not changed. They live in memory, as bitmaps by page, and dirty no page.
//!
//! 1. A page's locks are read and added only under its latch, or for a version that nobody else can reach yet.
//! 2. A lock belongs to a transaction or subtransaction, and counts while that is running.
//! 3. An update carries the locks of others to the new version, and placing a version clears its slot's stale locks.

use std::sync::atomic::{AtomicU32, Ordering};

use foldhash::HashMap;
use parking_lot::{Mutex, MutexGuard};
use smallvec::SmallVec;

use super::RowLock;
use crate::{FileId, RowId, TxnId};

/// The most slots that a heap page has.
pub(crate) const SLOTS_MAX: usize = 512;
const BUCKETS: usize = 1024;

type Address = (FileId, u32);

/// The rows of one page that one owner has locked with one strength.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct PageLocks {
    pub(crate) owner: TxnId,
    pub(crate) strength: RowLock,
    pub(crate) page: Address,
    /// Bit `n % 8` of byte `n / 8` is slot `n`.
    pub(crate) slots: [u8; SLOTS_MAX / 8],
}

fn bit(slot: u16) -> (usize, u8) {
    (usize::from(slot) / 8, 1 << (slot % 8))
}

#[derive(Default)]
struct State {
    pages: HashMap<Address, SmallVec<[PageLocks; 1]>>,
    owners: HashMap<TxnId, Vec<Address>>,
}

pub(crate) struct RowLocks {
    state: Mutex<State>,
    /// How many pages have locks, by a hash of the page, so that most updates need not lock `state`.
    occupied: Box<[AtomicU32]>,
}

impl RowLocks {
    pub(crate) fn new() -> RowLocks {
        RowLocks { state: Mutex::default(), occupied: (0..BUCKETS).map(|_| AtomicU32::new(0)).collect() }
    }

    fn bucket(&self, (file, page): Address) -> &AtomicU32 {
        &self.occupied[(file.0 as usize).wrapping_mul(389).wrapping_add(page as usize) % BUCKETS]
    }

    pub(crate) fn lock(&self) -> RowLocksGuard<'_> {
        RowLocksGuard { locks: self, state: self.state.lock() }
    }

    /// `None` when the page surely has no locks.
    #[inline]
    pub(crate) fn lock_if_any(&self, file: FileId, page: u32) -> Option<RowLocksGuard<'_>> {
        (self.bucket((file, page)).load(Ordering::Acquire) > 0).then(|| self.lock())
    }

    /// A new version has been placed at `id`.
    #[inline]
    pub(crate) fn clear(&self, file: FileId, id: RowId) {
        let Some(mut guard) = self.lock_if_any(file, id.page) else { return };
        let (byte, mask) = bit(id.slot);
        guard.state.pages.get_mut(&(file, id.page)).into_iter().flatten().for_each(|locks| locks.slots[byte] &= !mask);
    }
}

pub(crate) struct RowLocksGuard<'a> {
    locks: &'a RowLocks,
    state: MutexGuard<'a, State>,
}

impl RowLocksGuard<'_> {
    /// The locks on a version, also those whose owner has just ended.
    pub(crate) fn on(&self, file: FileId, id: RowId) -> impl Iterator<Item = (TxnId, RowLock)> {
        let (byte, mask) = bit(id.slot);
        let on_page = self.state.pages.get(&(file, id.page)).into_iter().flatten();
        on_page.filter(move |locks| locks.slots[byte] & mask != 0).map(|locks| (locks.owner, locks.strength))
    }

    pub(crate) fn add(&mut self, owner: TxnId, strength: RowLock, file: FileId, id: RowId) {
        let (byte, mask) = bit(id.slot);
        self.bitmap(owner, strength, (file, id.page))[byte] |= mask;
    }

    pub(crate) fn restore(&mut self, locks: &PageLocks) {
        *self.bitmap(locks.owner, locks.strength, locks.page) = locks.slots;
    }

    fn bitmap(&mut self, owner: TxnId, strength: RowLock, page: Address) -> &mut [u8; SLOTS_MAX / 8] {
        let State { pages, owners } = &mut *self.state;
        let on_page = pages.entry(page).or_insert_with(|| {
            self.locks.bucket(page).fetch_add(1, Ordering::AcqRel);
            SmallVec::new()
        });
        let at =
            on_page.iter().position(|locks| (locks.owner, locks.strength) == (owner, strength)).unwrap_or_else(|| {
                if on_page.iter().all(|locks| locks.owner != owner) {
                    owners.entry(owner).or_default().push(page);
                }
                on_page.push(PageLocks { owner, strength, page, slots: [0; _] });
                on_page.len() - 1
            });
        &mut on_page[at].slots
    }

    pub(crate) fn pages_of(&self, owners: impl Iterator<Item = TxnId>) -> usize {
        owners.filter_map(|owner| self.state.owners.get(&owner)).map(Vec::len).sum()
    }

    pub(crate) fn of(&self, owners: impl Iterator<Item = TxnId>) -> Vec<PageLocks> {
        let of_owner = |owner| {
            let pages = self.state.owners.get(&owner).into_iter().flatten();
            pages.flat_map(|page| &self.state.pages[page]).filter(move |locks| locks.owner == owner)
        };
        owners.flat_map(of_owner).cloned().collect()
    }

    pub(crate) fn release(&mut self, owners: impl Iterator<Item = TxnId>) {
        for owner in owners {
            for page in self.state.owners.remove(&owner).unwrap_or_default() {
                let on_page = self.state.pages.get_mut(&page).expect("its owner lists it");
                on_page.retain(|locks| locks.owner != owner);
                if on_page.is_empty() {
                    self.state.pages.remove(&page);
                    self.locks.bucket(page).fetch_sub(1, Ordering::AcqRel);
                }
            }
        }
    }
}
