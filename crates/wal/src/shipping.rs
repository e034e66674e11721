//! The two ends of log shipping. What is shipped is the files' own bytes, and only those that are durable.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use surety_os::{Access, DiskFile};

use crate::error::io_error;
use crate::{Error, Lsn, Result, Wal};

impl Wal {
    /// Appends at most `most` durable bytes from `from` on, and none from another segment.
    pub fn read_durable(&self, from: Lsn, most: usize, out: &mut Vec<u8>) -> Result<()> {
        let (segment, offset) = (self.layout.segment(from.0), self.layout.offset(from.0));
        let length = most.min(self.durable().0.saturating_sub(from.0) as usize);
        let is_there = length == 0 || self.read_segment(segment, offset..offset + length, out)?;
        // Checked afterwards, since a recycled file is soon written over.
        if !is_there || segment < self.supply.first_kept.load(Ordering::SeqCst) {
            return Err(Error::Removed(self.segment_name(from)));
        }
        Ok(())
    }

    /// For a log that is being read and has not been resumed.
    pub fn receiver(self: &Arc<Wal>, start: Lsn) -> Receiver {
        Receiver { wal: self.clone(), position: start, open: None }
    }
}

/// Stores the log that a primary sends.
pub struct Receiver {
    wal: Arc<Wal>,
    position: Lsn,
    open: Option<(Arc<dyn DiskFile>, String)>,
}

impl Receiver {
    /// Where the next bytes belong.
    pub fn position(&self) -> Lsn {
        self.position
    }

    pub fn write(&mut self, mut bytes: &[u8]) -> Result<()> {
        let layout = self.wal.layout;
        while !bytes.is_empty() {
            let offset = layout.offset(self.position.0);
            let part =
                bytes.split_off(..bytes.len().min(layout.segment_bytes as usize - offset)).expect("within its length");
            let (file, path) = self.open.take().map_or_else(|| self.open_segment(), Ok)?;
            file.write_at(part, offset as u64).map_err(io_error("write", &path))?;
            (self.open, self.position.0) = (Some((file, path)), self.position.0 + part.len() as u64);
            // As on the primary, a segment is synced before the next gets its header.
            if layout.offset(self.position.0) == 0 {
                self.sync()?;
                self.open = None;
            }
        }
        Ok(())
    }

    /// Makes all that has been written durable, and says how far that is.
    pub fn sync(&mut self) -> Result<Lsn> {
        if let Some((file, path)) = &self.open {
            file.sync().map_err(io_error("sync", path)).inspect_err(|error| self.wal.stop(&error.to_string()))?;
        }
        Ok(self.position)
    }

    fn open_segment(&self) -> Result<(Arc<dyn DiskFile>, String)> {
        let (wal, segment) = (&self.wal, self.wal.layout.segment(self.position.0));
        let path = wal.path(segment);
        if wal.open_segment(segment)?.is_none_or(|(_, found, _)| found != path) {
            // A new timeline's first file starts as a copy, so that it never has less than has been replayed.
            let mut inherited = Vec::new();
            wal.read_segment(segment, 0..usize::MAX, &mut inherited)?;
            wal.install(&path, &inherited, wal.layout.segment_bytes as usize)?;
        }
        Ok((wal.disk.open(&path, Access::Existing).map_err(io_error("open", &path))?, path))
    }
}
