//! Reading the log back, and deciding where it ends.
//!
//! At the first bytes that are no valid frame or header:
//!
//! | Found beyond them | Meaning | Result |
//! |---|---|---|
//! | a seal that says they were synced | damage | an error with file and offset |
//! | a later segment with a valid header | damage, or a missing file | the same |
//! | anything else | a write that the crash tore, or none | the end of the log |

use std::io::ErrorKind;

use surety_os::Access;

use crate::error::io_error;
use crate::format::{self, FOLDER, HEADER_BYTES, SEAL_MAGIC, Special};
use crate::tail::BLOCK_BYTES;
use crate::{Error, Lsn, Mark, Result, Wal};

/// Reads records in order.
pub struct Reader<'a> {
    wal: &'a Wal,
    /// The end of the last valid frame or header.
    end: Mark,
    /// The segment that `bytes` hold.
    segment: u64,
    bytes: Vec<u8>,
    /// The fragments read so far of a record that crosses segments.
    fragments: Vec<u8>,
    has_ended: bool,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(wal: &'a Wal, start: Mark) -> Result<Reader<'a>> {
        // After a killed process, the names of segments may be only in the kernel's cache.
        wal.disk.create_folder(FOLDER).map_err(io_error("create", FOLDER))?;
        wal.disk.sync_folder("").and_then(|()| wal.disk.sync_folder(FOLDER)).map_err(io_error("sync", FOLDER))?;
        let segment = wal.layout.segment(start.lsn.0);
        let mut reader =
            Reader { wal, end: start, segment, bytes: Vec::new(), fragments: Vec::new(), has_ended: false };
        reader.bytes = reader.load(segment)?;
        if wal.layout.offset(start.lsn.0) != 0 && wal.layout.parse_header(segment, &reader.bytes).is_none() {
            return Err(reader.damage(segment * wal.layout.segment_bytes, "the segment is missing or has a bad header"));
        }
        Ok(reader)
    }

    /// The place after the record last returned.
    pub fn mark(&self) -> Mark {
        self.end
    }

    /// The next record and its LSN, or `None` at the end of the log.
    pub fn next_record(&mut self) -> Result<Option<(Lsn, &[u8])>> {
        let layout = self.wal.layout;
        self.fragments.clear();
        loop {
            let position = self.end.lsn.0;
            let Some(room) = layout.room(position) else {
                if self.enter_next_segment()? {
                    continue;
                }
                return Ok(None);
            };
            let offset = layout.offset(position);
            let Some(frame) = format::parse_frame(&self.bytes[offset..][..room], position, self.end.epoch) else {
                self.confirm_end(position, &self.bytes)?;
                self.has_ended = true;
                return Ok(None);
            };
            let content = offset + frame.content.start..offset + frame.content.end;
            self.end.lsn.0 += frame.content.end as u64;
            self.wal.note_read(self.end.lsn);
            let (kind, rest) = (self.bytes[content.start], &self.bytes[content.start + 1..content.end]);
            let is = |special: Special| frame.is_special && kind == special as u8;
            let is_inside_record = !self.fragments.is_empty();
            if !frame.is_special && !is_inside_record {
                return Ok(Some((self.end.lsn, &self.bytes[content])));
            } else if is(Special::Epoch)
                && let Ok(epoch) = rest.try_into()
            {
                self.end.epoch = u64::from_le_bytes(epoch);
                self.fragments.clear();
            } else if is(if is_inside_record { Special::Middle } else { Special::First }) {
                self.fragments.extend_from_slice(rest);
            } else if is(Special::Last) && is_inside_record {
                self.fragments.extend_from_slice(rest);
                return Ok(Some((self.end.lsn, &self.fragments)));
            } else {
                return Err(self.damage(position, "a frame is out of order"));
            }
        }
    }

    /// False at the end of the log.
    fn enter_next_segment(&mut self) -> Result<bool> {
        let layout = self.wal.layout;
        let start = self.end.lsn.0.next_multiple_of(layout.segment_bytes);
        let (segment, bytes) = (layout.segment(start), self.load(layout.segment(start))?);
        if layout.parse_header(segment, &bytes) != Some(self.end.epoch) {
            self.confirm_end(start, &bytes)?;
            self.has_ended = true;
            return Ok(false);
        }
        (self.segment, self.bytes) = (segment, bytes);
        self.end.lsn.0 = start + HEADER_BYTES as u64;
        Ok(true)
    }

    /// Gives nothing for a missing file.
    fn load(&self, segment: u64) -> Result<Vec<u8>> {
        let path = self.wal.layout.path(segment);
        let file = match self.wal.disk.open(&path, Access::Existing) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            opened => opened.map_err(io_error("open", &path))?,
        };
        let mut bytes = vec![0; self.wal.layout.segment_bytes as usize];
        let length = file.read_at(&mut bytes, 0).map_err(io_error("read", &path))?;
        if length < bytes.len() {
            return Err(Error::Corrupt { path, offset: length as u64, problem: "the segment is cut short".into() });
        }
        // Pages are about to depend on these bytes. After a killed process the last of them may be only in a cache,
        // and after a failed sync the cache will not write them unless it is given them again.
        if self.wal.layout.parse_header(segment, &bytes).is_some() && !self.has_header(segment + 1)? {
            let start = segment * self.wal.layout.segment_bytes;
            let last_write =
                self.seals(start, &bytes).max().map(|(synced, at)| synced.0.saturating_sub(start) as usize..at);
            let doubtful = last_write.unwrap_or(0..length);
            file.write_at(&bytes[doubtful.clone()], doubtful.start as u64).map_err(io_error("write", &path))?;
            file.sync().map_err(io_error("sync", &path))?;
        }
        Ok(bytes)
    }

    fn has_header(&self, segment: u64) -> Result<bool> {
        let (path, mut header) = (self.wal.layout.path(segment), [0; HEADER_BYTES]);
        match self.wal.disk.open(&path, Access::Existing).and_then(|file| file.read_at(&mut header, 0)) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(io_error("read", &path)(error)),
            _ => Ok(self.wal.layout.parse_header(segment, &header).is_some()),
        }
    }

    /// What each seal in `bytes`, which lie at `position`, says was synced, and its offset in them.
    fn seals(&self, position: u64, bytes: &[u8]) -> impl Iterator<Item = (Lsn, usize)> {
        let parse = move |at: usize| Some((self.wal.layout.parse_seal(position + at as u64, &bytes[at..])?, at));
        memchr::memmem::find_iter(bytes, SEAL_MAGIC).filter_map(parse)
    }

    /// Fails if anything shows that the log went on past `position`, whose segment holds `bytes`.
    fn confirm_end(&self, position: u64, bytes: &[u8]) -> Result<()> {
        let layout = self.wal.layout;
        let rest = bytes.get(layout.offset(position)..).unwrap_or_default();
        if self.seals(position, rest).any(|(synced, _)| synced > self.end.lsn) {
            return Err(self.damage(position, "log that had been synced fails its checksum"));
        }
        for later in self.wal.list_segments()?.into_iter().filter(|&later| later > layout.segment(position)) {
            if self.has_header(later)? {
                return Err(
                    self.damage(position, "the log is missing or fails its checksum, but goes on in later files")
                );
            }
        }
        Ok(())
    }

    fn damage(&self, position: u64, problem: &str) -> Error {
        let layout = self.wal.layout;
        let (path, offset) = (layout.path(layout.segment(position)), layout.offset(position) as u64);
        Error::Corrupt { path, offset, problem: problem.to_owned() }
    }

    /// The end of the log, and what precedes it in its block.
    pub(crate) fn into_end(self) -> (Mark, Vec<u8>) {
        assert!(self.has_ended, "the log must be read to its end");
        let offset = self.wal.layout.offset(self.end.lsn.0);
        debug_assert!(offset == 0 || self.segment == self.wal.layout.segment(self.end.lsn.0));
        (self.end, self.bytes[offset - offset % BLOCK_BYTES..offset].to_vec())
    }
}
