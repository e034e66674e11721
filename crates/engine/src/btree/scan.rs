//! Reading a range of entries, a leaf at a time.

use std::ops::Bound;
use std::sync::Arc;

use super::node::{Node, Seek};
use super::{Index, split_entry};
use crate::{Result, RowId};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Direction {
    #[default]
    Forward,
    Backward,
}

/// A range scan. It holds no latch between calls, and can be started again without allocating.
#[derive(Default)]
pub struct IndexScan {
    index: Option<Index>,
    direction: Direction,
    /// The entries not yet copied are those from `low` on and, if `has_high`, below `high`.
    low: Vec<u8>,
    high: Vec<u8>,
    has_high: bool,
    has_more: bool,
    leaf_low: Vec<u8>,
    /// The entries copied and not yet returned, the next one last.
    bytes: Vec<u8>,
    lengths: Vec<u16>,
    unread_bytes: usize,
}

fn set(bound: &mut Vec<u8>, bytes: &[u8]) {
    bound.clear();
    bound.extend_from_slice(bytes);
}

/// Makes `bound` the lowest string above all that start with it. False if there is none.
fn step_past(bound: &mut Vec<u8>) -> bool {
    while bound.pop_if(|last| *last == u8::MAX).is_some() {}
    bound.last_mut().map(|last| *last += 1).is_some()
}

impl IndexScan {
    /// Bounds are prefixes: `Included(p)` takes in all keys that start with `p`, and `Excluded(p)` leaves them all out.
    pub fn start(&mut self, index: &Index, low: Bound<&[u8]>, high: Bound<&[u8]>, direction: Direction) {
        if !self.index.as_ref().is_some_and(|known| Arc::ptr_eq(&known.tree, &index.tree)) {
            self.index = Some(index.clone());
        }
        for (bound, given) in [(&mut self.low, low), (&mut self.high, high)] {
            set(bound, if let Bound::Included(prefix) | Bound::Excluded(prefix) = given { prefix } else { &[] });
        }
        self.has_more = index.pages() > 0 && (!matches!(low, Bound::Excluded(_)) || step_past(&mut self.low));
        self.has_high = matches!(high, Bound::Excluded(_)) || step_past(&mut self.high);
        self.direction = direction;
        self.lengths.clear();
    }

    #[expect(
        clippy::should_implement_trait,
        reason = "an entry borrows from the scan, which `Iterator` cannot express"
    )]
    #[inline]
    pub fn next(&mut self) -> Result<Option<(&[u8], RowId)>> {
        while self.lengths.is_empty() && self.has_more {
            self.copy_leaf()?;
        }
        Ok(self.lengths.pop().map(|length| {
            self.unread_bytes -= usize::from(length);
            split_entry(&self.bytes[self.unread_bytes..][..length.into()])
        }))
    }

    fn copy_leaf(&mut self) -> Result<()> {
        let index = self.index.as_ref().expect("the scan has been started");
        let end = if self.has_high { Seek::JustBefore(&self.high) } else { Seek::End };
        let is_forward = self.direction == Direction::Forward;
        let seek = if is_forward { Seek::At(&self.low) } else { end };
        let leaf = index.descend(seek, 0, &mut self.leaf_low, |page| index.read(page))?;
        let node = Node(&leaf);
        let first = node.position(Seek::JustBefore(&self.low));
        // Most scans want one entry or two, so the end is sought from the start.
        let last =
            (first..node.count()).find(|&position| !end.has_reached(node.item(position))).unwrap_or(node.count());
        self.bytes.clear();
        for offset in 0..last - first {
            let item = node.item(if is_forward { last - 1 - offset } else { first + offset });
            self.bytes.extend_from_slice(item);
            self.lengths.push(item.len() as u16);
        }
        self.unread_bytes = self.bytes.len();
        if is_forward {
            let next = node.sibling().filter(|sibling| end.has_reached(sibling.high));
            self.has_more = next.map(|next| set(&mut self.low, next.high)).is_some();
        } else {
            (self.has_more, self.has_high) = (self.leaf_low > self.low, true);
            std::mem::swap(&mut self.high, &mut self.leaf_low);
        }
        Ok(())
    }
}
