//! Growing a tree.

use super::node::{CHILD_BYTES, ITEM_OVERHEAD_BYTES, Node, Seek, Sibling, inner_item, separator};
use super::op::{NodeOp, pack};
use super::{FreeNodes, Index, ROOT};
use crate::Result;
use crate::record::Change;
use crate::storage::{Blank, PAGE_BYTES, Pin, WriteGuard};

/// How full a node is left when keys arrive in order.
pub(super) const ORDERED_FILL_PERCENT: usize = 90;

/// A page for a new node, reserved before any latch is taken.
enum NewNode<'a> {
    Reused(Pin<'a>),
    Added(Blank<'a>),
}

/// How many items stay in the left node when `key` needs room, and the separator.
fn plan<'a>(node: Node<'a>, key: &[u8]) -> (usize, &'a [u8]) {
    let (count, position) = (node.count(), node.position(Seek::At(key)));
    let percent = if node.sibling().is_none() && position == count { ORDERED_FILL_PERCENT } else { 50 };
    let mut budget = node.used_bytes() * percent / 100;
    let fitting = node.items().map_while(|item| {
        budget = budget.checked_sub(item.len() + ITEM_OVERHEAD_BYTES)?;
        Some(())
    });
    // With separators so long that three fill a node, the growing side must get just one, or each split of a child
    // would split this node again and the tree would grow a level every few keys.
    let kept = if node.level() > 0 && count == 3 { position.min(2) } else { fitting.count().clamp(1, count - 1) };
    (kept, separator(node.level(), node.item(kept - 1), node.item(kept)))
}

impl Index {
    /// Gives an empty tree its root.
    #[inline]
    pub(super) fn plant(&self, record: &mut Vec<u8>) -> Result<()> {
        if self.pages() == 0 {
            let _shape = self.tree.shape.lock();
            if self.pages() == 0 {
                self.append_node(NodeOp::Format { level: 0, sibling: None, items: &[] }, record)?;
            }
        }
        Ok(())
    }

    pub(super) fn append_node(&self, format: NodeOp<'_>, record: &mut Vec<u8>) -> Result<()> {
        self.core.pool.blank()?.append_to(&self.tree.store, |mut page| {
            Change::begin(record).node(&mut page, format).log(&self.core.wal, [&mut page]);
        })
    }

    /// Splits until the node at `level` that covers `key` has room for an item of `item_bytes`.
    pub(super) fn make_room(
        &self,
        free: &mut FreeNodes,
        key: &[u8],
        level: u16,
        item_bytes: usize,
        record: &mut Vec<u8>,
    ) -> Result<()> {
        let find = |level| self.descend(Seek::At(key), level, &mut Vec::new(), |page| self.read(page));
        loop {
            self.core.wal.reserve(PAGE_BYTES)?;
            let full = find(level)?;
            if Node(&full).fits(item_bytes) {
                return Ok(());
            }
            let (number, separator_bytes) = (full.number(), plan(Node(&full), key).1.len());
            drop(full);
            if number == ROOT {
                self.deepen(free, record)?;
                continue;
            }
            self.make_room(free, key, level + 1, separator_bytes + CHILD_BYTES, record)?;
            let parent = find(level + 1)?.number();
            let (pool, store) = (&self.core.pool, &self.tree.store);
            let (new, parent, left) = (self.reserve_node(free)?, pool.pin(store, parent)?, pool.pin(store, number)?);
            self.split(free, new, [parent.write(), left.write()], (key, item_bytes), record)?;
        }
    }

    fn split(
        &self,
        free: &mut FreeNodes,
        new: NewNode<'_>,
        [mut parent, mut left]: [WriteGuard<'_>; 2],
        (key, item_bytes): (&[u8], usize),
        record: &mut Vec<u8>,
    ) -> Result<()> {
        // A leaf may have changed since it was found full.
        let before = left.clone();
        let node = Node(&before);
        let planned = (!node.fits(item_bytes)).then(|| plan(node, key));
        let Some((kept, high)) = planned.filter(|(_, high)| Node(&parent).fits(high.len() + CHILD_BYTES)) else {
            return Ok(());
        };
        let first = &node.item(kept)[if node.level() > 0 { high.len() } else { 0 }..];
        let moved = pack(std::iter::once(first).chain(node.items().skip(kept + 1)));
        let position = Node(&parent).position(Seek::At(high)) as u16;
        self.fill_node(free, new, |mut right| {
            let page = right.number();
            Change::begin(record)
                .node(&mut right, NodeOp::Format { level: node.level(), sibling: node.sibling(), items: &moved })
                .node(
                    &mut left,
                    NodeOp::Reshape { kept: kept as u16, sibling: Some(Sibling { page, high }), items: &[] },
                )
                .node(&mut parent, NodeOp::Insert { position, item: &inner_item(high, page) })
                .log(&self.core.wal, [&mut right, &mut left, &mut parent]);
        })
    }

    /// Moves the root's items to a new node, which becomes its only child.
    fn deepen(&self, free: &mut FreeNodes, record: &mut Vec<u8>) -> Result<()> {
        let new = self.reserve_node(free)?;
        let mut root = self.write(ROOT)?;
        let (level, items) = (Node(&root).level(), pack(Node(&root).items()));
        self.fill_node(free, new, |mut child| {
            let link = pack([&inner_item(&[], child.number())[..]]);
            Change::begin(record)
                .node(&mut child, NodeOp::Format { level, sibling: None, items: &items })
                .node(&mut root, NodeOp::Format { level: level + 1, sibling: None, items: &link })
                .log(&self.core.wal, [&mut child, &mut root]);
        })
    }

    fn reserve_node(&self, free: &FreeNodes) -> Result<NewNode<'_>> {
        match free.pages.first() {
            Some(&page) => self.core.pool.pin(&self.tree.store, page).map(NewNode::Reused),
            None => self.core.pool.blank().map(NewNode::Added),
        }
    }

    fn fill_node<'a>(&self, free: &mut FreeNodes, new: NewNode<'a>, format: impl FnOnce(WriteGuard<'a>)) -> Result<()> {
        match new {
            NewNode::Added(blank) => blank.append_to(&self.tree.store, format),
            NewNode::Reused(pin) => {
                free.pages.pop_first();
                format(pin.write());
                Ok(())
            }
        }
    }
}
