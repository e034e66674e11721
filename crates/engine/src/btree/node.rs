//! The layout of a B-tree node.
//!
//! After the common header come `count:u16 upper:u16 garbage:u16 level:u16 right:u32 high:u16`, then the items' `u16`
//! offsets in order. Items grow down from the end of the page, each a `u16` length and its bytes. `high` is the offset
//! of the high key, stored like an item: all that belongs here sorts below it. The rightmost node has neither.
//!
//! A leaf's item is a key and a row id. An inner node's is a separator and a `u32` child, which holds what sorts from
//! that separator on. The first separator is empty.

use crate::inspect::overlap_flaw;
use crate::storage::{HEADER_BYTES, PAGE_BYTES, Page, PageKind};

const COUNT: usize = HEADER_BYTES;
const UPPER: usize = COUNT + 2;
const GARBAGE: usize = UPPER + 2;
const LEVEL: usize = GARBAGE + 2;
const RIGHT: usize = LEVEL + 2;
const HIGH: usize = RIGHT + 4;
const OFFSETS: usize = HIGH + 2;
pub(super) const CAPACITY_BYTES: usize = PAGE_BYTES - OFFSETS;
/// An offset and a length.
pub(super) const ITEM_OVERHEAD_BYTES: usize = 4;
pub(super) const CHILD_BYTES: usize = 4;

/// A node's right sibling, and the key at which that takes over.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sibling<'a> {
    pub(super) page: u32,
    pub(super) high: &'a [u8],
}

/// A place in the order of entries.
#[derive(Clone, Copy)]
pub(super) enum Seek<'a> {
    At(&'a [u8]),
    JustBefore(&'a [u8]),
    End,
}

impl Seek<'_> {
    #[inline]
    pub(super) fn has_reached(self, bound: &[u8]) -> bool {
        match self {
            Seek::At(key) => bound <= key,
            Seek::JustBefore(key) => bound < key,
            Seek::End => true,
        }
    }
}

/// The separator and the child of an inner node's item.
#[inline]
pub(super) fn split_item(item: &[u8]) -> (&[u8], u32) {
    let (separator, child) = item.split_last_chunk().expect("an inner item ends with its child");
    (separator, u32::from_le_bytes(*child))
}

pub(super) fn inner_item(separator: &[u8], child: u32) -> Vec<u8> {
    [separator, &child.to_le_bytes()].concat()
}

/// Where a node that ends with `last` gives way to one that starts with `next`.
pub(super) fn separator<'a>(level: u16, last: &[u8], next: &'a [u8]) -> &'a [u8] {
    match level {
        0 => &next[..next.len().min(last.iter().zip(next).take_while(|(a, b)| a == b).count() + 1)],
        _ => split_item(next).0,
    }
}

#[derive(Clone, Copy)]
pub(super) struct Node<'a>(pub(super) &'a Page);

impl<'a> Node<'a> {
    #[inline]
    fn get(self, at: usize) -> usize {
        self.0.u16(at).into()
    }

    #[inline]
    pub(super) fn count(self) -> usize {
        self.get(COUNT)
    }

    /// Zero for a leaf.
    #[inline]
    pub(super) fn level(self) -> u16 {
        self.0.u16(LEVEL)
    }

    #[inline]
    fn stored(self, at: usize) -> &'a [u8] {
        &self.0.0[at + 2..at + 2 + self.get(at)]
    }

    #[inline]
    pub(super) fn sibling(self) -> Option<Sibling<'a>> {
        Some(self.0.u32(RIGHT))
            .filter(|page| *page != 0)
            .map(|page| Sibling { page, high: self.stored(self.get(HIGH)) })
    }

    #[inline]
    pub(super) fn item(self, position: usize) -> &'a [u8] {
        self.stored(self.get(OFFSETS + 2 * position))
    }

    pub(super) fn items(self) -> impl Iterator<Item = &'a [u8]> {
        (0..self.count()).map(move |position| self.item(position))
    }

    /// What is wrong with the layout, if anything. Until this has passed, the other methods may panic.
    pub(super) fn layout_flaw(self) -> Option<&'static str> {
        let upper = self.get(UPPER);
        if !(OFFSETS + 2 * self.count()..=PAGE_BYTES).contains(&upper) {
            return Some("the offsets overlap the items");
        }
        let offsets =
            (0..self.count()).map(|position| OFFSETS + 2 * position).chain((self.0.u32(RIGHT) != 0).then_some(HIGH));
        let extent = |at: usize| at..at + 2 + if at + 2 <= PAGE_BYTES { self.get(at) } else { 0 };
        let taken: Vec<_> = offsets.map(|at| extent(self.get(at))).collect();
        let used: usize = taken.iter().map(|range| range.len()).sum();
        overlap_flaw(taken, upper).or_else(|| {
            (upper + used + self.get(GARBAGE) != PAGE_BYTES).then_some("the page's counts of space do not add up")
        })
    }

    pub(super) fn used_bytes(self) -> usize {
        PAGE_BYTES - self.get(UPPER) - self.get(GARBAGE) + 2 * self.count()
    }

    pub(super) fn fits(self, item_bytes: usize) -> bool {
        self.used_bytes() + item_bytes + ITEM_OVERHEAD_BYTES <= CAPACITY_BYTES
    }

    /// How many items `seek` has reached. In an inner node, the last of them has the child to follow.
    #[inline]
    pub(super) fn position(self, seek: Seek<'_>) -> usize {
        let is_inner = self.level() > 0;
        let (mut low, mut high, suffix) = (usize::from(is_inner), self.count(), if is_inner { CHILD_BYTES } else { 0 });
        while low < high {
            let middle = low.midpoint(high);
            let item = self.item(middle);
            if seek.has_reached(&item[..item.len() - suffix]) { low = middle + 1 } else { high = middle }
        }
        low
    }
}

/// For changing. `None` means that the change does not fit the page as it is.
pub(super) struct NodeMut<'a>(pub(super) &'a mut Page);

impl NodeMut<'_> {
    fn read(&self) -> Node<'_> {
        Node(self.0)
    }

    pub(super) fn format(&mut self, level: u16, sibling: Option<Sibling<'_>>) -> Option<()> {
        self.0.format(PageKind::Node);
        self.0.put_u16(UPPER, PAGE_BYTES);
        self.0.put_u16(LEVEL, level.into());
        if let Some(Sibling { page, high }) = sibling {
            let at = self.store(high)?;
            self.0.put(RIGHT, &page.to_le_bytes());
            self.0.put_u16(HIGH, at);
        }
        Some(())
    }

    /// Leaves room for one more offset.
    fn store(&mut self, bytes: &[u8]) -> Option<usize> {
        let node = self.read();
        let at = node.get(UPPER).checked_sub(2 + bytes.len()).filter(|at| *at >= OFFSETS + 2 * (node.count() + 1))?;
        self.0.put_u16(at, bytes.len());
        self.0.put(at + 2, bytes);
        self.0.put_u16(UPPER, at);
        Some(at)
    }

    pub(super) fn insert(&mut self, position: usize, item: &[u8]) -> Option<()> {
        let count = Some(self.read().count()).filter(|count| position <= *count)?;
        let at = self.store(item).or_else(|| {
            let before = self.0.clone();
            self.rebuild(Node(&before), count, Node(&before).sibling())?;
            self.store(item)
        })?;
        self.0.0.copy_within(OFFSETS + 2 * position..OFFSETS + 2 * count, OFFSETS + 2 * position + 2);
        self.0.put_u16(OFFSETS + 2 * position, at);
        self.0.put_u16(COUNT, count + 1);
        Some(())
    }

    pub(super) fn push(&mut self, item: &[u8]) -> Option<()> {
        let (count, at) = (self.read().count(), self.store(item)?);
        self.0.put_u16(OFFSETS + 2 * count, at);
        self.0.put_u16(COUNT, count + 1);
        Some(())
    }

    pub(super) fn remove(&mut self, position: usize) -> Option<()> {
        let count = Some(self.read().count()).filter(|count| position < *count)?;
        self.0.put_u16(GARBAGE, self.read().get(GARBAGE) + 2 + self.read().item(position).len());
        self.0.0.copy_within(OFFSETS + 2 * position + 2..OFFSETS + 2 * count, OFFSETS + 2 * position);
        self.0.put_u16(COUNT, count - 1);
        Some(())
    }

    /// Makes this node the first `kept` items of `from`, without garbage.
    pub(super) fn rebuild(&mut self, from: Node<'_>, kept: usize, sibling: Option<Sibling<'_>>) -> Option<()> {
        self.format(from.level(), sibling).filter(|()| kept <= from.count())?;
        from.items().take(kept).try_for_each(|item| self.push(item))
    }
}
