//! Writing the end of the stream to its files, in whole blocks and past the kernel's cache.
//!
//! The last, partly filled block is written again with each flush. That is safe because a sector is written whole or
//! not at all, and both versions agree on the bytes that were synced.

use std::sync::Arc;

use surety_os::{Access, DiskFile};

use crate::error::io_error;
use crate::format::SEAL_BYTES;
use crate::{Layout, Lsn, Result, Wal};

pub(crate) const BLOCK_BYTES: usize = 4096;
/// The most that one system call writes.
const WRITE_BYTES: usize = 1 << 20;

struct OpenSegment {
    number: u64,
    path: String,
    file: Arc<dyn DiskFile>,
}

pub(crate) struct Tail {
    layout: Layout,
    position: u64,
    open: Option<OpenSegment>,
    /// From its first aligned byte on, it starts with the bytes of the block that `position` is in.
    staging: Vec<u8>,
}

fn aligned(buffer: &mut [u8]) -> &mut [u8] {
    let skip = buffer.as_ptr().align_offset(BLOCK_BYTES);
    &mut buffer[skip..]
}

impl Tail {
    /// `last_block` is what precedes `end` in its block.
    pub(crate) fn new(layout: Layout, end: Lsn, last_block: &[u8]) -> Tail {
        let mut staging = vec![0; WRITE_BYTES.min(layout.segment_bytes as usize) + 2 * BLOCK_BYTES];
        aligned(&mut staging)[..last_block.len()].copy_from_slice(last_block);
        Tail { layout, position: end.0, open: None, staging }
    }

    /// Appends `bytes`, which end with a frame. With none, it only renews the seal.
    pub(crate) fn write_and_sync(&mut self, wal: &Wal, mut bytes: &[u8]) -> Result<()> {
        let synced = Lsn(self.position);
        loop {
            let segment = self.segment(wal)?;
            let (offset, staging) = (self.layout.offset(self.position), aligned(&mut self.staging));
            let kept = offset % BLOCK_BYTES;
            let in_segment = self.layout.segment_bytes as usize - offset;
            let (part, rest) = bytes.split_at(bytes.len().min(in_segment).min(WRITE_BYTES - kept));
            let filled = kept + part.len();
            staging[kept..filled].copy_from_slice(part);
            self.position += part.len() as u64;
            let mut length = filled;
            if rest.is_empty() {
                length = (filled + SEAL_BYTES).next_multiple_of(BLOCK_BYTES);
                staging[filled..][..SEAL_BYTES].copy_from_slice(&self.layout.seal(self.position, synced));
                staging[filled + SEAL_BYTES..length].fill(0);
            }
            let written = segment.file.write_at(&staging[..length], (offset - kept) as u64);
            written.map_err(io_error("write", &segment.path))?;
            staging.copy_within(filled - filled % BLOCK_BYTES..filled, 0);
            // A segment is synced before the next gets its header, so that a header vouches for all before it.
            if rest.is_empty() || part.len() == in_segment {
                segment.file.sync().map_err(io_error("sync", &segment.path))?;
            }
            self.open = Some(segment);
            if rest.is_empty() {
                return Ok(());
            }
            bytes = rest;
        }
    }

    /// Takes the segment that `position` is in.
    fn segment(&mut self, wal: &Wal) -> Result<OpenSegment> {
        let number = self.layout.segment(self.position);
        if let Some(open) = self.open.take().filter(|open| open.number == number) {
            return Ok(open);
        }
        wal.await_segments(self.position + 1)?;
        let path = wal.path(number);
        let file = wal.disk.open(&path, Access::Direct).map_err(io_error("open", &path))?;
        Ok(OpenSegment { number, path, file })
    }
}
