//! Removing the entries of dead rows, and merging the nodes that this leaves thin.

use super::node::{CAPACITY_BYTES, Node, Seek, inner_item, split_item};
use super::op::{NodeOp, pack};
use super::{FreeNodes, Index, ROOT, split_entry};
use crate::codec::put_varint;
use crate::record::Change;
use crate::storage::{PAGE_BYTES, PageKind};
use crate::{Result, RowId, Session};

/// A node with less than this looks for a sibling to merge with.
const THIN_BYTES: usize = CAPACITY_BYTES / 4;
/// A merged node must have room left, or it would soon split again.
const MERGED_BYTES_MAX: usize = CAPACITY_BYTES * 3 / 4;

impl Index {
    /// `dead` is sorted. Going by key, this cannot miss an entry that a split moves meanwhile.
    pub(crate) fn remove_entries(&self, session: &mut Session, dead: &[RowId]) -> Result<()> {
        self.find_free_nodes(session)?;
        let (mut next, mut positions) = ((self.pages() > 0).then(Vec::new), Vec::new());
        while let Some(key) = next {
            session.pause()?;
            self.core.wal.reserve(PAGE_BYTES)?;
            let mut leaf = self.descend(Seek::At(&key), 0, &mut session.scratch, |page| self.write(page))?;
            let node = Node(&leaf);
            next = node.sibling().map(|sibling| sibling.high.to_vec());
            positions.clear();
            let doomed = (0..node.count())
                .rev()
                .filter(|&position| dead.binary_search(&split_entry(node.item(position)).1).is_ok());
            doomed.for_each(|position| put_varint(&mut positions, position as u64));
            if !positions.is_empty() {
                Change::begin(&mut session.record)
                    .node(&mut leaf, NodeOp::Remove(&positions))
                    .log(&self.core.wal, [&mut leaf]);
            }
            let is_thin = Node(&leaf).used_bytes() < THIN_BYTES;
            drop(leaf);
            if is_thin {
                self.merge_around(&mut self.tree.shape.lock(), &key, 0, &mut session.record)?;
            }
        }
        Ok(())
    }

    fn find_free_nodes(&self, session: &Session) -> Result<()> {
        if self.tree.shape.lock().is_complete {
            return Ok(());
        }
        let is_free = |page| self.read(page).map(|page| page.is(PageKind::Free));
        for page in 0..self.pages() {
            session.pause()?;
            if is_free(page)? {
                // A split may have taken it since.
                let mut free = self.tree.shape.lock();
                free.pages.extend(is_free(page)?.then_some(page));
            }
        }
        self.tree.shape.lock().is_complete = true;
        Ok(())
    }

    /// Merges the node at `level` that covers `key` with its siblings while it is thin. True if it merged any.
    fn merge_around(&self, free: &mut FreeNodes, key: &[u8], level: u16, record: &mut Vec<u8>) -> Result<bool> {
        let find = |level| self.descend(Seek::At(key), level, &mut Vec::new(), |page| self.read(page));
        let mut has_merged = false;
        loop {
            let node = find(level)?;
            if node.number() == ROOT || Node(&node).used_bytes() >= THIN_BYTES {
                return Ok(has_merged);
            }
            drop(node);
            let parent = find(level + 1)?;
            let (number, count, reached) =
                (parent.number(), Node(&parent).count(), Node(&parent).position(Seek::At(key)));
            drop(parent);
            if (reached > 1 && self.merge(free, number, reached - 1, record)?)
                || (reached < count && self.merge(free, number, reached, record)?)
            {
                has_merged = true;
            // Merging the parent may give this node a sibling.
            } else if !self.merge_around(free, key, level + 1, record)? {
                return Ok(has_merged);
            }
        }
    }

    /// Moves the items of the parent's child at `position` into the child before it, if they fit.
    fn merge(&self, free: &mut FreeNodes, parent: u32, position: usize, record: &mut Vec<u8>) -> Result<bool> {
        let pin = |page| self.core.pool.pin(&self.tree.store, page);
        let parent = pin(parent)?;
        let child = |position| split_item(Node(&parent.write()).item(position)).1;
        let (left, right) = (pin(child(position - 1))?, pin(child(position))?);
        let (mut parent, mut left, mut right) = (parent.write(), left.write(), right.write());
        let (before, leaving) = (right.clone(), split_item(Node(&parent).item(position)).0);
        let (into, from) = (Node(&left), Node(&before));
        // An inner node's first separator comes down from the parent, in place of the left node's high key.
        let limit = if into.count() == 0 || from.count() == 0 { CAPACITY_BYTES } else { MERGED_BYTES_MAX };
        if into.used_bytes() + from.used_bytes() > limit {
            return Ok(false);
        }
        let first = (from.level() > 0).then(|| inner_item(leaving, split_item(from.item(0)).1));
        let items = pack(first.as_deref().into_iter().chain(from.items().skip(usize::from(first.is_some()))));
        let (kept, mut removed) = (into.count() as u16, Vec::new());
        put_varint(&mut removed, position as u64);
        self.tree.restart_searches();
        Change::begin(record)
            .node(&mut left, NodeOp::Reshape { kept, sibling: from.sibling(), items: &items })
            .node(&mut parent, NodeOp::Remove(&removed))
            .node(&mut right, NodeOp::Free)
            .log(&self.core.wal, [&mut left, &mut right, &mut parent]);
        free.pages.insert(right.number());
        Ok(true)
    }
}
