//! The layout of a heap page: slots that grow up from the header, and versions that grow down from the end.
//!
//! | After the common header, each a `u16` | |
//! |---|---|
//! | slots | how many there are |
//! | upper | where the lowest version starts |
//! | garbage | the bytes of pruned versions above `upper` |
//! | marks | deleter marks since the last pruning |
//! | unused | how many slots are unused |
//! | hole, hole length | one stretch of garbage, which saves compacting the page |
//!
//! A slot is two `u16`s. With a length as the second, the first is a version's offset, plus 0x4000 if it is chained
//! and 0x8000 if it has a deleter. With a zero, the first is 0 (unused), 1 (dead, but indexes may still point here) or
//! 0x8000 plus the slot where the chain now starts.
//!
//! A version is `creator:u64 deleter:u64 created_in:u32 deleted_in:u32 next_page:u32 next_slot:u16 flags:u16 row`.
//! The two command numbers matter only to the running author, so they are not logged. Nor are the two hint flags.

use crate::inspect::overlap_flaw;
use crate::lock::SLOTS_MAX;
use crate::storage::{HEADER_BYTES, PAGE_BYTES, Page, PageKind};
use crate::{RowId, TxnId};

const SLOTS: usize = HEADER_BYTES;
const UPPER: usize = SLOTS + 2;
const GARBAGE: usize = UPPER + 2;
const MARKS: usize = GARBAGE + 2;
const UNUSED: usize = MARKS + 2;
const HOLE: usize = UNUSED + 2;
const HOLE_LENGTH: usize = HOLE + 2;
const FIRST_SLOT: usize = HOLE_LENGTH + 2;
pub(super) const SLOT_BYTES: usize = 4;

const OFFSET_BITS: u16 = 0x1fff;
const CHAINED: u16 = 0x4000;
const MARKED: u16 = 0x8000;
const REDIRECT: u16 = 0x8000;
const DEAD: u16 = 1;

const DELETER: usize = 8;
const CREATED_IN: usize = DELETER + 8;
const DELETED_IN: usize = CREATED_IN + 4;
const NEXT_PAGE: usize = DELETED_IN + 4;
const NEXT_SLOT: usize = NEXT_PAGE + 4;
const FLAGS: usize = NEXT_SLOT + 2;
pub(super) const VERSION_HEADER_BYTES: usize = FLAGS + 2;
pub(super) const ROW_MAX_BYTES: usize = PAGE_BYTES - FIRST_SLOT - SLOT_BYTES - VERSION_HEADER_BYTES;

pub(super) const CREATOR_COMMITTED: u16 = 1;
pub(super) const DELETER_COMMITTED: u16 = 2;
const HAS_NEXT: u16 = 4;
/// The deleter holds the row with the strength of FOR UPDATE.
const KEY_CHANGED: u16 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Slot {
    Unused,
    Dead,
    Redirect(u16),
    Version { is_chained: bool, is_marked: bool },
}

#[derive(Clone, Copy)]
pub(super) struct Version<'a> {
    page: &'a Page,
    pub(super) slot: u16,
    at: usize,
    length: usize,
}

impl<'a> Version<'a> {
    #[inline]
    pub(super) fn creator(&self) -> TxnId {
        TxnId(self.page.u64(self.at))
    }

    /// It may have aborted.
    #[inline]
    pub(super) fn deleter(&self) -> Option<TxnId> {
        Some(TxnId(self.page.u64(self.at + DELETER))).filter(|deleter| *deleter != TxnId::NONE)
    }

    pub(super) fn created_in(&self) -> u32 {
        self.page.u32(self.at + CREATED_IN)
    }

    pub(super) fn deleted_in(&self) -> u32 {
        self.page.u32(self.at + DELETED_IN)
    }

    #[inline]
    pub(super) fn has(&self, flag: u16) -> bool {
        self.page.u16(self.at + FLAGS) & flag != 0
    }

    /// Whether the command that made it has deleted it. Replay forgets that.
    pub(super) fn is_taken_back(&self) -> bool {
        self.deleter() == Some(self.creator()) && self.created_in() == self.deleted_in() && !self.has(HAS_NEXT)
    }

    pub(super) fn is_key_changed(&self) -> bool {
        self.has(KEY_CHANGED)
    }

    /// Where its deleter put the new version.
    #[inline]
    pub(super) fn next(&self) -> Option<RowId> {
        self.has(HAS_NEXT)
            .then(|| RowId { page: self.page.u32(self.at + NEXT_PAGE), slot: self.page.u16(self.at + NEXT_SLOT) })
    }

    #[inline]
    pub(super) fn row(&self) -> &'a [u8] {
        &self.page.0[self.row_range()]
    }

    #[inline]
    pub(super) fn row_range(&self) -> std::ops::Range<usize> {
        self.at + VERSION_HEADER_BYTES..self.at + self.length
    }
}

fn slot_at(slot: u16) -> usize {
    FIRST_SLOT + usize::from(slot) * SLOT_BYTES
}

/// For reading.
#[derive(Clone, Copy)]
pub(super) struct HeapPage<'a>(pub(super) &'a Page);

impl<'a> HeapPage<'a> {
    fn count(self, at: usize) -> usize {
        self.0.u16(at).into()
    }

    #[inline]
    pub(super) fn slots(self) -> u16 {
        self.0.u16(SLOTS)
    }

    pub(super) fn marks(self) -> usize {
        self.count(MARKS)
    }

    #[inline]
    fn words(self, slot: u16) -> (u16, u16) {
        if slot < self.slots() { (self.0.u16(slot_at(slot)), self.0.u16(slot_at(slot) + 2)) } else { (0, 0) }
    }

    #[inline]
    pub(super) fn slot(self, slot: u16) -> Slot {
        match self.words(slot) {
            (0, 0) => Slot::Unused,
            (DEAD, 0) => Slot::Dead,
            (word, 0) => Slot::Redirect(word & !REDIRECT),
            (word, _) => Slot::Version { is_chained: word & CHAINED != 0, is_marked: word & MARKED != 0 },
        }
    }

    #[inline]
    pub(super) fn version(self, slot: u16) -> Option<Version<'a>> {
        let (word, length) = self.words(slot);
        (length > 0).then_some(Version { page: self.0, slot, at: (word & OFFSET_BITS).into(), length: length.into() })
    }

    pub(super) fn versions(self) -> impl Iterator<Item = Version<'a>> {
        (0..self.slots()).filter_map(move |slot| self.version(slot))
    }

    /// The first slot of the chain that an index reaches through `root`.
    #[inline]
    pub(super) fn chain_start(self, root: u16) -> Option<u16> {
        match self.slot(root) {
            Slot::Redirect(first) => Some(first),
            Slot::Version { is_chained: false, .. } => Some(root),
            _ => None,
        }
    }

    /// The versions that an index reaches through `root`, oldest first.
    #[inline]
    pub(super) fn chain(self, root: u16) -> impl Iterator<Item = Version<'a>> {
        std::iter::successors(self.chain_start(root).and_then(|first| self.version(first)), move |version| {
            let next = version.next().filter(|next| next.page == self.0.number())?.slot;
            let is_chained = matches!(self.slot(next), Slot::Version { is_chained: true, .. });
            self.version(next).filter(|next| is_chained && Some(next.creator()) == version.deleter())
        })
    }

    /// The bytes that new slots and versions can take.
    pub(super) fn free_bytes(self) -> usize {
        self.count(UPPER) - slot_at(self.slots()) + self.count(GARBAGE)
    }

    /// What is wrong with the layout, if anything. Until this has passed, the other methods may panic.
    pub(super) fn layout_flaw(self) -> Option<&'static str> {
        let (upper, hole) = (self.count(UPPER), self.count(HOLE)..self.count(HOLE) + self.count(HOLE_LENGTH));
        if usize::from(self.slots()) > SLOTS_MAX || !(slot_at(self.slots())..=PAGE_BYTES).contains(&upper) {
            return Some("the slots overlap the rows");
        }
        let mut taken: Vec<_> = self.versions().map(|version| version.at..version.at + version.length).collect();
        if taken.iter().any(|range| range.len() < VERSION_HEADER_BYTES) {
            return Some("a row is shorter than its header");
        }
        let used: usize = taken.iter().map(|range| range.len()).sum();
        taken.extend(Some(hole).filter(|hole| !hole.is_empty()));
        let unused = (0..self.slots()).filter(|&slot| self.slot(slot) == Slot::Unused).count();
        overlap_flaw(taken, upper).or_else(|| {
            let adds_up = upper + used + self.count(GARBAGE) == PAGE_BYTES && unused == self.count(UNUSED);
            (!adds_up).then_some("the page's counts of space do not add up")
        })
    }

    pub(super) fn is_vacant(self) -> bool {
        self.count(UPPER) + self.count(GARBAGE) == PAGE_BYTES
    }

    /// The slot for a new version of a row this long, if it fits with `spare_bytes` left over.
    pub(super) fn find_room(self, row_bytes: usize, spare_bytes: usize) -> Option<u16> {
        let has_unused = self.count(UNUSED) > 0;
        let needed = VERSION_HEADER_BYTES + row_bytes + spare_bytes + if has_unused { 0 } else { SLOT_BYTES };
        if needed > self.free_bytes() {
            None
        } else if has_unused {
            (0..self.slots()).rfind(|&slot| self.slot(slot) == Slot::Unused)
        } else {
            Some(self.slots()).filter(|slots| usize::from(*slots) < SLOTS_MAX)
        }
    }
}

/// For changing. `None` means that the change does not fit the page as it is.
pub(super) struct HeapPageMut<'a>(pub(super) &'a mut Page);

impl HeapPageMut<'_> {
    #[inline]
    pub(super) fn read(&self) -> HeapPage<'_> {
        HeapPage(self.0)
    }

    pub(super) fn format(&mut self) {
        self.0.format(PageKind::Heap);
        self.0.put_u16(UPPER, PAGE_BYTES);
    }

    fn add(&mut self, at: usize, amount: isize) {
        self.0.put_u16(at, self.read().count(at).wrapping_add_signed(amount));
    }

    fn set_words(&mut self, slot: u16, first: u16, length: usize) {
        self.0.put_u16(slot_at(slot), first.into());
        self.0.put_u16(slot_at(slot) + 2, length);
    }

    /// Makes a version in an unused slot, or in the one after the last. Gives the offset for its row, which the caller
    /// fills in. Other versions may move.
    pub(super) fn place(&mut self, slot: u16, creator: TxnId, is_chained: bool, row_bytes: usize) -> Option<usize> {
        let (page, length) = (self.read(), VERSION_HEADER_BYTES + row_bytes);
        let slots = page.slots().max(slot.checked_add(1)?);
        let added = usize::from(slots - page.slots());
        if page.slot(slot) != Slot::Unused || added > 1 || length + added * SLOT_BYTES > page.free_bytes() {
            return None;
        }
        let fits_hole = length <= page.count(HOLE_LENGTH) && slot_at(slots) <= page.count(UPPER);
        let at = if fits_hole {
            self.add(GARBAGE, -(length as isize));
            self.add(HOLE_LENGTH, -(length as isize));
            self.read().count(HOLE) + self.read().count(HOLE_LENGTH)
        } else {
            if slot_at(slots) + length > page.count(UPPER) {
                self.compact();
            }
            self.add(UPPER, -(length as isize));
            self.read().count(UPPER)
        };
        self.add(UNUSED, added as isize - 1);
        self.0.put_u16(SLOTS, slots.into());
        self.set_words(slot, at as u16 | if is_chained { CHAINED } else { 0 }, length);
        self.0.put(at, &[0; VERSION_HEADER_BYTES]);
        self.0.put(at, &creator.0.to_le_bytes());
        Some(at + VERSION_HEADER_BYTES)
    }

    fn compact(&mut self) {
        let (before, mut upper) = (self.0.clone(), PAGE_BYTES);
        for Version { slot, at, length, .. } in HeapPage(&before).versions() {
            upper -= length;
            self.0.put(upper, &before.0[at..at + length]);
            self.set_words(slot, upper as u16 | HeapPage(&before).words(slot).0 & !OFFSET_BITS, length);
        }
        self.0.put_u16(UPPER, upper);
        self.0.put_u16(GARBAGE, 0);
        self.0.put_u16(HOLE_LENGTH, 0);
    }

    /// Replaces any earlier mark, whose deleter has aborted.
    pub(super) fn mark(&mut self, slot: u16, deleter: TxnId, next: Option<RowId>, is_key_changed: bool) -> Option<()> {
        let Version { at, length, .. } = self.read().version(slot)?;
        let kept = self.0.u16(at + FLAGS) & CREATOR_COMMITTED;
        let flags = kept | if next.is_some() { HAS_NEXT } else { 0 } | if is_key_changed { KEY_CHANGED } else { 0 };
        let next = next.unwrap_or_default();
        self.0.put(at + DELETER, &deleter.0.to_le_bytes());
        self.0.put(at + DELETED_IN, &u32::MAX.to_le_bytes());
        self.0.put(at + NEXT_PAGE, &next.page.to_le_bytes());
        self.0.put_u16(at + NEXT_SLOT, next.slot.into());
        self.0.put_u16(at + FLAGS, flags.into());
        let is_marked = deleter != TxnId::NONE;
        self.set_words(slot, self.read().words(slot).0 & !MARKED | if is_marked { MARKED } else { 0 }, length);
        self.0.put_u16(MARKS, (self.read().marks() + usize::from(is_marked)).min(SLOTS_MAX));
        Some(())
    }

    /// Frees the slot's version, if it has one, and makes the slot `Unused`, `Dead` or a `Redirect`.
    pub(super) fn retire(&mut self, slot: u16, to: Slot) -> Option<()> {
        let word = match (self.read().slot(slot), to) {
            (Slot::Unused, _) | (_, Slot::Version { .. }) => return None,
            (_, Slot::Unused) => 0,
            (_, Slot::Dead) => DEAD,
            (_, Slot::Redirect(first)) => REDIRECT | first,
        };
        if let Some(Version { at, length, .. }) = self.read().version(slot) {
            self.add(GARBAGE, length as isize);
            if length > self.read().count(HOLE_LENGTH) {
                self.0.put_u16(HOLE, at);
                self.0.put_u16(HOLE_LENGTH, length);
            }
        }
        self.set_words(slot, word, 0);
        self.add(UNUSED, (to == Slot::Unused).into());
        Some(())
    }

    /// Ends a pruning: gives up the unused slots at the end.
    pub(super) fn tidy(&mut self) {
        while self.read().slots().checked_sub(1).is_some_and(|last| self.read().slot(last) == Slot::Unused) {
            self.add(SLOTS, -1);
            self.add(UNUSED, -1);
        }
        self.0.put_u16(MARKS, 0);
    }

    fn offset(&self, slot: u16) -> usize {
        self.read().version(slot).expect("the slot has a version").at
    }

    pub(super) fn set_created_in(&mut self, slot: u16, command: u32) {
        self.0.put(self.offset(slot) + CREATED_IN, &command.to_le_bytes());
    }

    pub(super) fn set_deleted_in(&mut self, slot: u16, command: u32) {
        self.0.put(self.offset(slot) + DELETED_IN, &command.to_le_bytes());
    }

    pub(super) fn add_hints(&mut self, slot: u16, hints: u16) {
        let at = self.offset(slot) + FLAGS;
        self.0.put_u16(at, (self.0.u16(at) | hints).into());
    }
}
