//! Rows on disk, split by the high bits of their hashes. Each part is written once, and then read in order.

use surety_types::{Result, Value, codec};

use super::file::SpillFile;
use crate::session::Context;

const BITS: u32 = 5;
const BLOCK_BYTES: usize = 64 << 10;

pub(in crate::exec) struct Partitions(Vec<Partition>);

impl Partitions {
    pub fn new() -> Partitions {
        Partitions((0..1 << BITS).map(|_| Partition::default()).collect())
    }

    #[inline]
    pub fn push<'a>(&mut self, cx: &Context, hash: u64, row: impl IntoIterator<Item = &'a Value>) -> Result<()> {
        let part = &mut self.0[(hash >> (u64::BITS - BITS)) as usize];
        part.count += 1;
        for value in row {
            part.bytes += size_of::<Value>() + value.heap_bytes();
            codec::write_spill(value, &mut part.block);
        }
        if part.block.len() >= BLOCK_BYTES { part.write_block(cx) } else { Ok(()) }
    }

    /// A part of less than a block stays in memory.
    pub fn finish(mut self, cx: &Context) -> Result<Vec<Partition>> {
        for part in self.0.iter_mut().filter(|part| !part.block_ends.is_empty()) {
            if !part.block.is_empty() {
                part.write_block(cx)?;
            }
            part.block = Vec::new();
            part.file.settle()?;
        }
        Ok(self.0)
    }
}

#[derive(Default)]
pub(in crate::exec) struct Partition {
    count: u64,
    bytes: usize,
    file: SpillFile,
    block_ends: Vec<u64>,
    /// Whole rows: those not yet written, or those being read.
    block: Vec<u8>,
    /// How far it has been read: in rows, in blocks, and in bytes of `block`.
    given: u64,
    blocks_read: usize,
    at: usize,
}

impl Partition {
    fn write_block(&mut self, cx: &Context) -> Result<()> {
        self.file.append(cx, &mut self.block)?;
        self.block_ends.push(self.file.length());
        Ok(())
    }

    pub fn len(&self) -> u64 {
        self.count
    }

    /// What all its rows would take in memory.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn is_exhausted(&self) -> bool {
        self.given == self.count
    }

    pub fn rewind(&mut self) {
        (self.given, self.blocks_read, self.at) = (0, 0, 0);
        if !self.block_ends.is_empty() {
            self.block.clear();
        }
    }

    /// Fills `row`, which has the width of those written. False if none is left.
    #[inline]
    pub fn next(&mut self, row: &mut [Value]) -> Result<bool> {
        if self.is_exhausted() {
            return Ok(false);
        }
        if self.at == self.block.len() && !row.is_empty() {
            self.read_block()?;
        }
        let mut rest = &self.block[self.at..];
        for place in row {
            codec::read_spill_into(&mut rest, place)?;
        }
        (self.given, self.at) = (self.given + 1, self.block.len() - rest.len());
        Ok(true)
    }

    fn read_block(&mut self) -> Result<()> {
        let start = self.blocks_read.checked_sub(1).map_or(0, |before| self.block_ends[before]);
        self.block.resize((self.block_ends[self.blocks_read] - start) as usize, 0);
        (self.blocks_read, self.at) = (self.blocks_read + 1, 0);
        self.file.read(&mut self.block, start)
    }
}
