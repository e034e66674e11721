//! Building a tree from sorted entries: the leaves in order, then each level above them.

use super::node::{CAPACITY_BYTES, ITEM_OVERHEAD_BYTES, Sibling, inner_item, separator, split_item};
use super::op::{NodeOp, pack};
use super::split::ORDERED_FILL_PERCENT;
use super::{Index, ROOT, entry};
use crate::record::Change;
use crate::storage::PAGE_BYTES;
use crate::{Result, RowId};

/// Fills a new, empty index that nobody else uses yet.
pub struct IndexBuilder {
    index: Index,
    level: u16,
    /// The items of the node in the making, and where each ends.
    bytes: Vec<u8>,
    ends: Vec<usize>,
    /// Where the node in the making starts.
    low: Vec<u8>,
    /// The items of the level above.
    above: Vec<Vec<u8>>,
    record: Vec<u8>,
}

impl Index {
    pub fn builder(&self) -> IndexBuilder {
        let (bytes, ends, low, above, record) = Default::default();
        IndexBuilder { index: self.clone(), level: 0, bytes, ends, low, above, record }
    }
}

impl IndexBuilder {
    /// Entries must come in the order of `key` followed by `id.to_bytes()`.
    pub fn push(&mut self, key: &[u8], id: RowId) -> Result<()> {
        let entry = entry(key, id)?;
        assert!(self.ends.is_empty() || self.item(self.ends.len() - 1) < &entry[..], "entries come in order");
        self.push_item(&entry)
    }

    pub fn finish(mut self) -> Result<()> {
        while !self.above.is_empty() {
            self.write_node(self.ends.len(), None)?;
            (self.level, self.low) = (self.level + 1, Vec::new());
            std::mem::take(&mut self.above).iter().try_for_each(|item| self.push_item(item))?;
        }
        if !self.ends.is_empty() {
            self.prepare_to_write()?;
            let format = NodeOp::Format { level: self.level, sibling: None, items: &self.pack(self.ends.len()) };
            let mut root = self.index.write(ROOT)?;
            Change::begin(&mut self.record).node(&mut root, format).log(&self.index.core.wal, [&mut root]);
        }
        Ok(())
    }

    fn start_of(&self, position: usize) -> usize {
        position.checked_sub(1).map_or(0, |before| self.ends[before])
    }

    fn item(&self, position: usize) -> &[u8] {
        &self.bytes[self.start_of(position)..self.ends[position]]
    }

    /// Of a node with the first `count` items.
    fn size(&self, count: usize) -> usize {
        self.start_of(count) + count * ITEM_OVERHEAD_BYTES
    }

    fn push_item(&mut self, item: &[u8]) -> Result<()> {
        self.bytes.extend_from_slice(item);
        self.ends.push(self.bytes.len());
        let count = self.ends.len();
        if self.size(count) <= CAPACITY_BYTES * ORDERED_FILL_PERCENT / 100 {
            return Ok(());
        }
        let cuts = (1..count).rev().map(|cut| (cut, separator(self.level, self.item(cut - 1), self.item(cut))));
        let mut fitting =
            cuts.filter(|(cut, high)| self.size(*cut) + high.len() + ITEM_OVERHEAD_BYTES <= CAPACITY_BYTES);
        let (cut, high) = fitting.next().expect("an item and a high key fit a node");
        self.write_node(cut, Some(high.to_vec()))
    }

    fn pack(&self, count: usize) -> Vec<u8> {
        let first = self.item(0);
        let first = &first[if self.level > 0 { split_item(first).0.len() } else { 0 }..];
        pack(std::iter::once(first).chain((1..count).map(|position| self.item(position))))
    }

    fn prepare_to_write(&mut self) -> Result<()> {
        self.index.core.wal.reserve(PAGE_BYTES)?;
        self.index.plant(&mut self.record)
    }

    /// The nodes of a level take consecutive pages, so each knows its sibling.
    fn write_node(&mut self, count: usize, high: Option<Vec<u8>>) -> Result<()> {
        self.prepare_to_write()?;
        let page = self.index.pages();
        let sibling = high.as_deref().map(|high| Sibling { page: page + 1, high });
        self.index
            .append_node(NodeOp::Format { level: self.level, sibling, items: &self.pack(count) }, &mut self.record)?;
        self.above.push(inner_item(&std::mem::replace(&mut self.low, high.unwrap_or_default()), page));
        let written = self.start_of(count);
        self.bytes.drain(..written);
        self.ends.drain(..count);
        self.ends.iter_mut().for_each(|end| *end -= written);
        Ok(())
    }
}
