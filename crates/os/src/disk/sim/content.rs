//! A simulated file's bytes: what readers see, what is stable, and the changes that lie between the two.

use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;

use crate::SECTOR_BYTES;

const BLOCK_BYTES: usize = 4096;
static ZEROS: [u8; BLOCK_BYTES] = [0; BLOCK_BYTES];

/// `None` is all zeros. Images share their blocks until one of them writes.
type Block = Option<Arc<[u8; BLOCK_BYTES]>>;

/// Cuts `length` bytes at `offset` into (block, range in the block, range in the caller's buffer).
fn pieces(offset: usize, length: usize) -> impl Iterator<Item = (usize, Range<usize>, Range<usize>)> {
    let end = offset + length;
    let blocks = if length == 0 { 0..0 } else { offset / BLOCK_BYTES..end.div_ceil(BLOCK_BYTES) };
    blocks.map(move |index| {
        let base = index * BLOCK_BYTES;
        let (from, to) = (base.max(offset), end.min(base + BLOCK_BYTES));
        (index, from - base..to - base, from - offset..to - offset)
    })
}

#[derive(Clone, Default)]
struct Image {
    size: usize,
    blocks: Vec<Block>,
}

impl Image {
    fn bytes(&self, index: usize) -> &[u8; BLOCK_BYTES] {
        self.blocks.get(index).and_then(Option::as_deref).unwrap_or(&ZEROS)
    }

    fn slot(&mut self, index: usize) -> &mut Block {
        if self.blocks.len() <= index {
            self.blocks.resize(index + 1, None);
        }
        &mut self.blocks[index]
    }

    /// Returns false if the bytes were there already.
    fn put(&mut self, index: usize, range: Range<usize>, bytes: &[u8]) -> bool {
        let differs = self.bytes(index)[range.clone()] != *bytes;
        if differs {
            Arc::make_mut(self.slot(index).get_or_insert_with(|| Arc::new(ZEROS)))[range].copy_from_slice(bytes);
        }
        differs
    }

    fn truncate(&mut self, size: usize) {
        self.size = size;
        self.blocks.truncate(size.div_ceil(BLOCK_BYTES));
        let tail = size % BLOCK_BYTES;
        if tail > 0 {
            self.put(size / BLOCK_BYTES, tail..BLOCK_BYTES, &ZEROS[tail..]);
        }
    }

    fn apply(&mut self, change: &Change) {
        match change {
            Change::Block(index, block) => self.slot(*index).clone_from(block),
            Change::Grow(size) => self.size = self.size.max(*size),
            Change::Shrink(size) => self.truncate(self.size.min(*size)),
        }
    }

    fn apply_torn(&mut self, change: &Change, rng: &mut Rng) {
        let Change::Block(index, block) = change else { return self.apply(change) };
        let bytes = block.as_deref().unwrap_or(&ZEROS);
        for start in (0..BLOCK_BYTES).step_by(SECTOR_BYTES).filter(|_| rng.bool()) {
            self.put(*index, start..start + SECTOR_BYTES, &bytes[start..start + SECTOR_BYTES]);
        }
    }
}

enum Change {
    /// A block as the cache held it after a write.
    Block(usize, Block),
    Grow(usize),
    Shrink(usize),
}

/// How much of its unsynced work one file or folder keeps at a power cut.
#[derive(Clone, Copy)]
pub(super) struct Luck {
    kept_in_8: u8,
    torn_in_8: u8,
}

impl Luck {
    pub(super) const NONE: Luck = Luck { kept_in_8: 0, torn_in_8: 0 };

    pub(super) fn draw(rng: &mut Rng) -> Luck {
        Luck { kept_in_8: [0, 0, 2, 4, 7, 7, 8, 8][rng.usize(..8)], torn_in_8: [0, 0, 1, 4][rng.usize(..4)] }
    }

    pub(super) fn keeps(self, rng: &mut Rng) -> bool {
        rng.u8(..8) < self.kept_in_8
    }
}

#[derive(Default)]
pub(super) struct Content {
    cached: Image,
    stable: Image,
    unsynced: Vec<Change>,
    /// How many changes have left `unsynced`.
    settled: usize,
    /// The cache has bytes that will never be stable, so even a write that changes nothing in it counts.
    is_cache_ahead: bool,
}

impl Content {
    pub(super) fn size(&self) -> usize {
        self.cached.size
    }

    pub(super) fn read(&self, buffer: &mut [u8], offset: usize) -> usize {
        let length = buffer.len().min(self.size().saturating_sub(offset));
        for (index, inside, outside) in pieces(offset, length) {
            buffer[outside].copy_from_slice(&self.cached.bytes(index)[inside]);
        }
        length
    }

    pub(super) fn write(&mut self, bytes: &[u8], offset: usize) {
        if !bytes.is_empty() && offset + bytes.len() > self.size() {
            self.resize(offset + bytes.len());
        }
        for (index, inside, outside) in pieces(offset, bytes.len()) {
            if self.cached.put(index, inside, &bytes[outside]) || self.is_cache_ahead {
                self.unsynced.push(Change::Block(index, self.cached.slot(index).clone()));
            }
        }
    }

    pub(super) fn resize(&mut self, size: usize) {
        let change = if size < self.size() { Change::Shrink(size) } else { Change::Grow(size) };
        self.cached.apply(&change);
        self.unsynced.push(change);
    }

    /// Stands for the changes made so far. A sync answers for none that come after its start.
    pub(super) fn mark(&self) -> usize {
        self.settled + self.unsynced.len()
    }

    fn settle(&mut self, mark: usize) -> Vec<Change> {
        let count = mark.saturating_sub(self.settled);
        self.settled += count;
        self.unsynced.drain(..count).collect()
    }

    pub(super) fn sync(&mut self, mark: usize) {
        for change in self.settle(mark) {
            self.stable.apply(&change);
        }
    }

    /// As Linux does after a failed sync: readers still see the bytes, but no later sync writes them.
    pub(super) fn discard(&mut self, mark: usize) {
        self.is_cache_ahead = true;
        for change in self.settle(mark).iter().filter(|change| !matches!(change, Change::Block(..))) {
            self.stable.apply(change);
        }
    }

    /// Damages the medium, and the cache with it.
    pub(super) fn flip(&mut self, offset: usize) {
        let (index, at) = (offset / BLOCK_BYTES, offset % BLOCK_BYTES);
        let flipped = [!self.cached.bytes(index)[at]];
        self.cached.put(index, at..at + 1, &flipped);
        self.stable.put(index, at..at + 1, &flipped);
    }

    /// Each sector ends as any of the versions that it had since the last sync, whatever became of the others.
    pub(super) fn after_power_cut(&self, luck: Luck, rng: &mut Rng) -> Content {
        let mut image = self.stable.clone();
        for change in &self.unsynced {
            match (luck.keeps(rng), rng.u8(..8) < luck.torn_in_8) {
                (false, _) => {}
                (true, false) => image.apply(change),
                (true, true) => image.apply_torn(change, rng),
            }
        }
        image.truncate(image.size);
        Content { cached: image.clone(), stable: image, ..Content::default() }
    }
}
