//! A list of rows of one width that can be read in any order, also while it grows.
//!
//! The first rows stay in memory, up to a limit. Later ones gather in a tail, which goes to a file a block at a time.

use surety_types::{Result, Value, codec};

use super::file::SpillFile;
use super::{recycle, row_bytes};
use crate::session::Context;

/// The size in memory of the rows of one block.
const BLOCK_BYTES: usize = 128 << 10;
/// Enough for a window's current row and the ends of a few frames.
const CACHED_BLOCKS: usize = 8;

#[derive(Default)]
pub(crate) struct RowStore {
    limit_bytes: usize,
    width: usize,
    count: u64,
    bytes: usize,
    head: Vec<Value>,
    head_count: u64,
    /// For each block: the number of the row after its last, and the offset after its last byte.
    block_ends: Vec<(u64, u64)>,
    tail: Vec<Value>,
    tail_bytes: usize,
    file: SpillFile,
    cache: Vec<Block>,
    /// Counts the turns from one cached block to another, to find the least recently used.
    clock: u64,
}

#[derive(Default)]
struct Block {
    rows: std::ops::Range<u64>,
    values: Vec<Value>,
    used_at: u64,
}

impl RowStore {
    pub fn new(limit_bytes: usize) -> RowStore {
        RowStore { limit_bytes, ..RowStore::default() }
    }

    pub fn len(&self) -> u64 {
        self.count
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn clear(&mut self) {
        self.reset(self.limit_bytes);
    }

    /// Empties it and sets its limit.
    pub fn reset(&mut self, limit_bytes: usize) {
        let mut head = std::mem::take(&mut self.head);
        recycle(&mut head);
        *self = RowStore { limit_bytes, head, ..RowStore::default() };
    }

    #[inline]
    pub fn push(&mut self, cx: &Context, row: &[Value]) -> Result<()> {
        let bytes = row_bytes(row);
        self.width = row.len();
        self.bytes += bytes;
        self.count += 1;
        if self.bytes <= self.limit_bytes {
            self.head.extend_from_slice(row);
            self.head_count += 1;
            return Ok(());
        }
        self.tail.extend_from_slice(row);
        self.tail_bytes += bytes;
        if self.tail_bytes >= BLOCK_BYTES { self.write_tail(cx) } else { Ok(()) }
    }

    fn write_tail(&mut self, cx: &Context) -> Result<()> {
        let mut bytes = Vec::with_capacity(self.tail_bytes / 2);
        self.tail.iter().for_each(|value| codec::write_spill(value, &mut bytes));
        self.file.append(cx, &mut bytes)?;
        self.block_ends.push((self.count, self.file.length()));
        self.tail.clear();
        self.tail_bytes = 0;
        Ok(())
    }

    /// Rows count from 0. The row must exist.
    #[inline]
    pub fn get(&mut self, row: u64) -> Result<&[Value]> {
        let first_of_tail = self.block_ends.last().map_or(self.head_count, |&(end, _)| end);
        let (values, first) = if row < self.head_count {
            (&self.head, 0)
        } else if row >= first_of_tail {
            (&self.tail, first_of_tail)
        } else {
            let cached = self.cache.iter().position(|block| block.rows.contains(&row));
            let at = cached.map_or_else(|| self.read_block(row), Ok)?;
            self.clock += 1;
            self.cache[at].used_at = self.clock;
            (&self.cache[at].values, self.cache[at].rows.start)
        };
        Ok(&values[(row - first) as usize * self.width..][..self.width])
    }

    /// Returns its place in the cache.
    fn read_block(&mut self, row: u64) -> Result<usize> {
        let number = self.block_ends.partition_point(|&(end, _)| end <= row);
        let (first_row, start) = number.checked_sub(1).map_or((self.head_count, 0), |before| self.block_ends[before]);
        let (end_row, end) = self.block_ends[number];
        let mut bytes = vec![0; (end - start) as usize];
        self.file.settle()?;
        self.file.read(&mut bytes, start)?;

        if self.cache.len() < CACHED_BLOCKS {
            self.cache.push(Block::default());
        }
        let at = (0..self.cache.len()).min_by_key(|&at| self.cache[at].used_at).unwrap_or(0);
        let block = &mut self.cache[at];
        block.rows = 0..0;
        block.values.clear();
        let mut rest = &bytes[..];
        while !rest.is_empty() {
            block.values.push(codec::read_spill(&mut rest)?);
        }
        block.rows = first_row..end_row;
        Ok(at)
    }
}
