//! The files in the log's folder: which one holds a position, and reading and making whole ones.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use surety_os::{Access, DiskFile};

use crate::error::io_error;
use crate::format::{FOLDER, HEADER_BYTES};
use crate::{Error, History, Lsn, Result, Wal};

pub(crate) const UNFINISHED: &str = "pg_wal/unfinished";
const ZEROS_BYTES: usize = 256 << 10;

/// With its path, and how many of its bytes are on our history.
type SegmentFile = (Arc<dyn DiskFile>, String, usize);

pub(crate) fn path_of(name: &str) -> String {
    format!("{FOLDER}/{name}")
}

impl Wal {
    pub fn history(&self) -> History {
        self.history.lock().clone()
    }

    /// The names of the files that may hold a segment, best first, and how many of their bytes are on our history.
    pub(crate) fn names(&self, segment: u64) -> Vec<(String, usize)> {
        let (start, bytes) = (segment * self.layout.segment_bytes, self.layout.segment_bytes);
        let covering = self.history.lock().covering(start..start + bytes).into_iter();
        covering
            .map(|(timeline, end)| (self.layout.name(timeline, segment), (end - start).min(bytes) as usize))
            .collect()
    }

    /// The name of the segment that holds the byte at `lsn`.
    pub fn segment_name(&self, lsn: Lsn) -> String {
        self.names(self.layout.segment(lsn.0)).swap_remove(0).0
    }

    pub(crate) fn path(&self, segment: u64) -> String {
        path_of(&self.segment_name(Lsn(segment * self.layout.segment_bytes)))
    }

    /// The file and the offset in it of the byte at `lsn`.
    pub fn locate(&self, lsn: Lsn) -> (String, u64) {
        (self.path(self.layout.segment(lsn.0)), self.layout.offset(lsn.0) as u64)
    }

    /// The segment files of all timelines, with their numbers.
    pub(crate) fn list_segments(&self) -> Result<Vec<(u64, String)>> {
        let names = self.disk.list(FOLDER).map_err(io_error("list", FOLDER))?.into_iter();
        let mut segments: Vec<_> =
            names.filter_map(|name| Some((self.layout.parse_name(&name)?, path_of(&name)))).collect();
        segments.sort();
        Ok(segments)
    }

    /// The best file that there is of a segment.
    pub(crate) fn open_segment(&self, segment: u64) -> Result<Option<SegmentFile>> {
        for (name, ours) in self.names(segment) {
            let path = path_of(&name);
            match self.disk.open(&path, Access::Existing) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                opened => return Ok(Some((opened.map_err(io_error("open", &path))?, path, ours))),
            }
        }
        Ok(None)
    }

    /// Appends the segment's bytes in `range`, as far as they are on our history. False if it has no file.
    pub(crate) fn read_segment(&self, segment: u64, range: std::ops::Range<usize>, out: &mut Vec<u8>) -> Result<bool> {
        let Some((file, path, ours)) = self.open_segment(segment)? else { return Ok(false) };
        let (at, wanted) = (out.len(), range.end.min(ours).saturating_sub(range.start));
        out.resize(at + wanted, 0);
        let length = file.read_at(&mut out[at..], range.start as u64).map_err(io_error("read", &path))?;
        if length < wanted {
            let offset = (range.start + length) as u64;
            return Err(Error::Corrupt { path, offset, problem: "the segment is cut short".into() });
        }
        Ok(true)
    }

    pub(crate) fn has_header(&self, segment: u64) -> Result<bool> {
        Ok(self.header_epoch(segment)?.is_some())
    }

    pub(crate) fn header_epoch(&self, segment: u64) -> Result<Option<u64>> {
        let mut header = Vec::new();
        self.read_segment(segment, 0..HEADER_BYTES, &mut header)?;
        Ok(self.layout.parse_header(segment, &header))
    }

    /// Writes `bytes`, and zeros up to `size`, to the file [`UNFINISHED`]. One task at a time may call it.
    pub(crate) fn write_unfinished(&self, bytes: &[u8], size: usize) -> io::Result<()> {
        let (file, zeros) = (self.disk.open(UNFINISHED, Access::Create)?, vec![0; ZEROS_BYTES.min(size)]);
        if !bytes.is_empty() {
            file.write_at(bytes, 0)?;
        }
        for offset in (bytes.len()..size).step_by(ZEROS_BYTES) {
            file.write_at(&zeros[..zeros.len().min(size - offset)], offset as u64)?;
        }
        file.set_size(size as u64)?;
        file.sync()
    }

    /// Makes or replaces a file, durably and whole or not at all.
    pub(crate) fn install(&self, path: &str, bytes: &[u8], size: usize) -> Result<()> {
        self.write_unfinished(bytes, size).map_err(io_error("write", UNFINISHED))?;
        self.disk.rename(UNFINISHED, path).map_err(io_error("rename", UNFINISHED))?;
        self.disk.sync_folder(FOLDER).map_err(io_error("sync", FOLDER))
    }

    /// Follows another history from now on, also after a restart. False if it differs from ours before `needed`.
    pub fn adopt(&self, history: History, needed: Lsn) -> Result<bool> {
        let agrees = self.history.lock().agrees_with(&history, needed);
        if agrees {
            let text = history.text(history.current()).expect("a history has its own timeline");
            self.install(&path_of(&History::file_name(history.current())), text.as_bytes(), text.len())?;
            *self.history.lock() = history;
        }
        Ok(agrees)
    }

    /// Takes up the newest history in the folder that agrees with ours up to `needed`, if it is newer than ours.
    pub(crate) fn adopt_local_history(&self, needed: Lsn) -> Result<()> {
        for name in self.disk.list(FOLDER).map_err(io_error("list", FOLDER))?.iter().rev() {
            let (ours, path) = (self.history(), path_of(name));
            let Some(timeline) = History::parse_file_name(name).filter(|timeline| *timeline > ours.current()) else {
                continue;
            };
            let bytes = self.disk.read(&path).map_err(io_error("read", &path))?;
            let Some(history) = str::from_utf8(&bytes).ok().and_then(|text| History::parse(timeline, text)) else {
                return Err(Error::Corrupt { path, offset: 0, problem: "it is not a timeline's history".into() });
            };
            if ours.agrees_with(&history, needed) {
                *self.history.lock() = history;
            }
        }
        Ok(())
    }
}
