//! Reading the log back, and deciding where it ends.
//!
//! At the first bytes that are no valid frame or header:
//!
//! | Found beyond them | Meaning | Result |
//! |---|---|---|
//! | a seal that says they were synced | damage | an error with file and offset |
//! | a later segment with a valid header | damage, or a missing file | the same |
//! | anything else | a write that the crash tore, or none | the end of the log |
//!
//! Before it asks for that verdict, a restore or a standby may bring more: see [`Reader::offer`] and [`Reader::follow`].

use crate::error::io_error;
use crate::files::path_of;
use crate::format::{self, FOLDER, HEADER_BYTES, SEAL_MAGIC, Special};
use crate::tail::BLOCK_BYTES;
use crate::{Error, Lsn, Mark, Result, Wal};

/// Reads records in order.
pub struct Reader<'a> {
    wal: &'a Wal,
    /// The end of the last valid frame or header.
    end: Mark,
    /// What there is of the segment that the next frame or header must be in.
    bytes: Vec<u8>,
    segment: u64,
    /// The fragments read so far of a record that crosses segments.
    fragments: Vec<u8>,
    whole: Vec<u8>,
    /// While the log is arriving, the files are good only this far.
    limit: Option<Lsn>,
    /// It has started at a segment's header, and may yet meet the rest of a record from the segment before.
    is_adrift: bool,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(wal: &'a Wal, start: Mark) -> Result<Reader<'a>> {
        // After a killed process, the names of segments may be only in the kernel's cache.
        wal.disk.create_folder(FOLDER).map_err(io_error("create", FOLDER))?;
        wal.disk.sync_folder("").and_then(|()| wal.disk.sync_folder(FOLDER)).map_err(io_error("sync", FOLDER))?;
        wal.adopt_local_history(start.lsn)?;
        let (bytes, fragments, whole) = Default::default();
        let segment = wal.layout.segment(start.lsn.0);
        let mut reader = Reader { wal, end: start, bytes, segment, fragments, whole, limit: None, is_adrift: false };
        reader.load()?;
        Ok(reader)
    }

    /// For tools: reads from the segment that holds `wanted`, or from the oldest that still leads up to `known`.
    pub fn looking_back(wal: &'a Wal, known: Mark, wanted: Lsn) -> Result<Reader<'a>> {
        wal.adopt_local_history(known.lsn)?;
        let (mut start, mut is_adrift) = (known, false);
        for segment in (wal.layout.segment(wanted.0)..=wal.layout.segment(known.lsn.0)).rev() {
            let Some(epoch) = wal.header_epoch(segment)? else { break };
            (start, is_adrift) = (Mark { lsn: Lsn(segment * wal.layout.segment_bytes), epoch }, true);
        }
        Ok(Reader { is_adrift, ..Reader::new(wal, start)? })
    }

    /// The place after the record last returned, or the end of what is valid.
    pub fn mark(&self) -> Mark {
        self.end
    }

    /// Whether [`Reader::mark`] is between two fragments of a record, where no reader can start.
    pub fn is_inside_record(&self) -> bool {
        !self.fragments.is_empty()
    }

    /// Where the next frame or header must be.
    fn cursor(&self) -> u64 {
        self.wal.layout.next_frame_or_header(self.end.lsn.0)
    }

    /// The next record and its LSN, or `None` where the valid log stops for now.
    pub fn next_record(&mut self) -> Result<Option<(Lsn, &[u8])>> {
        let layout = self.wal.layout;
        loop {
            let (position, offset) = (self.cursor(), layout.offset(self.cursor()));
            if layout.segment(position) != self.segment {
                self.segment += 1;
                self.load()?;
            }
            if offset == 0 {
                if layout.parse_header(self.segment, &self.bytes) != Some(self.end.epoch) {
                    return Ok(None);
                }
                self.end.lsn.0 = position + HEADER_BYTES as u64;
                continue;
            }
            let Some(frame) = self.frame_in(&self.bytes) else { return Ok(None) };
            let content = offset + frame.content.start..offset + frame.content.end;
            self.end.lsn.0 += frame.content.end as u64;
            self.wal.note_read(self.end.lsn);
            let (kind, rest) = (self.bytes[content.start], &self.bytes[content.start + 1..content.end]);
            let is = |special: Special| frame.is_special && kind == special as u8;
            let is_inside_record = !self.fragments.is_empty();
            if self.is_adrift {
                self.is_adrift = is(Special::Middle);
                if is(Special::Middle) || is(Special::Last) {
                    continue;
                }
            }
            if !frame.is_special && !is_inside_record {
                return Ok(Some((self.end.lsn, &self.bytes[content])));
            } else if is(Special::Epoch)
                && let Ok(epoch) = rest.try_into()
            {
                self.end.epoch = u64::from_le_bytes(epoch);
                self.fragments.clear();
            } else if is(Special::Switch) && !is_inside_record {
                self.end.lsn.0 = self.end.lsn.0.next_multiple_of(layout.segment_bytes);
            } else if is(if is_inside_record { Special::Middle } else { Special::First }) {
                self.fragments.extend_from_slice(rest);
            } else if is(Special::Last) && is_inside_record {
                self.fragments.extend_from_slice(rest);
                self.whole = std::mem::take(&mut self.fragments);
                return Ok(Some((self.end.lsn, &self.whole)));
            } else {
                return Err(self.damage(position, "a frame is out of order"));
            }
        }
    }

    #[inline]
    fn frame_in(&self, segment: &[u8]) -> Option<format::Frame> {
        let (layout, position) = (self.wal.layout, self.end.lsn.0);
        let rest = segment.get(layout.offset(position)..)?;
        format::parse_frame(&rest[..rest.len().min(layout.room(position)?)], position, self.end.epoch)
    }

    fn start(&self) -> u64 {
        self.segment * self.wal.layout.segment_bytes
    }

    /// Reads the current segment's file, which a new history may have changed.
    pub fn load(&mut self) -> Result<()> {
        self.bytes.clear();
        if let Some(limit) = self.limit {
            return self.follow(limit);
        }
        self.wal.read_segment(self.segment, 0..usize::MAX, &mut self.bytes)?;
        // Pages are about to depend on these bytes. After a killed process the last of them may be only in a cache,
        // and after a failed sync the cache will not write them unless it is given them again.
        if self.wal.layout.parse_header(self.segment, &self.bytes).is_some()
            && !self.wal.has_header(self.segment + 1)?
            && let Some((file, path, _)) = self.wal.open_segment(self.segment)?
        {
            let last_write =
                self.seals(&self.bytes).max().map(|(synced, at)| synced.0.saturating_sub(self.start()) as usize..at);
            let doubtful = last_write.unwrap_or(0..self.bytes.len());
            file.write_at(&self.bytes[doubtful.clone()], doubtful.start as u64).map_err(io_error("write", &path))?;
            file.sync().map_err(io_error("sync", &path))?;
        }
        Ok(())
    }

    /// What each seal in a copy of this segment says was synced, and its offset.
    fn seals(&self, bytes: &[u8]) -> impl Iterator<Item = (Lsn, usize)> {
        let parse = move |at: usize| Some((self.wal.layout.parse_seal(self.start() + at as u64, &bytes[at..])?, at));
        memchr::memmem::find_iter(bytes, SEAL_MAGIC).filter_map(parse)
    }

    /// Reads on to `limit`, up to which a [`Receiver`](crate::Receiver) has made the files durable.
    pub fn follow(&mut self, limit: Lsn) -> Result<()> {
        let has_header = self.wal.layout.parse_header(self.segment, &self.bytes).is_some();
        let from = if has_header { self.bytes.len().min(self.wal.layout.offset(self.cursor())) } else { 0 };
        let to = limit.0.saturating_sub(self.start()).min(self.wal.layout.segment_bytes) as usize;
        self.limit = Some(limit);
        self.bytes.truncate(from);
        if to > from {
            self.wal.read_segment(self.segment, from..to, &mut self.bytes)?;
        }
        Ok(())
    }

    /// The names of the files that could take the reader further, best first; with `skip`, so many segments on.
    pub fn wanted(&self, skip: u64) -> Vec<String> {
        self.wal.names(self.segment + skip).into_iter().map(|(name, _)| name).collect()
    }

    /// Takes an archive's copy of a [wanted](Reader::wanted) file into the folder, if that has more than ours.
    pub fn offer(&mut self, name: &str, mut bytes: Vec<u8>) -> Result<bool> {
        let (layout, offset) = (self.wal.layout, self.wal.layout.offset(self.cursor()));
        let damage = |offset: usize, problem: &str| Error::Corrupt {
            path: name.into(),
            offset: offset as u64,
            problem: problem.into(),
        };
        if bytes.len() as u64 != layout.segment_bytes {
            return Err(damage(bytes.len(), "the archived segment has the wrong size"));
        }
        bytes.truncate(
            self.wal.names(self.segment).into_iter().find(|(known, _)| known == name).map_or(0, |(_, ours)| ours),
        );
        if layout.parse_header(self.segment, &bytes).is_none_or(|epoch| offset == 0 && epoch != self.end.epoch) {
            return Err(damage(0, "the archived segment has a bad header, or belongs to another log"));
        }
        if offset == 0 || self.frame_in(&bytes).is_some() {
            self.wal.install(&path_of(name), &bytes, layout.segment_bytes as usize)?;
            (self.bytes, self.limit) = (bytes, None);
            return Ok(true);
        }
        // A copy of an unfinished segment ends with a seal, or with zeros from somewhere inside its last frame.
        let rest = bytes.get(offset..).unwrap_or_default();
        let goes_on = match self.seals(&bytes).max() {
            Some((synced, _)) => synced > self.end.lsn,
            None => rest.iter().skip(format::claimed_length(rest)).any(|byte| *byte != 0),
        };
        if goes_on { Err(damage(offset, "the archived segment fails its checksum")) } else { Ok(false) }
    }

    /// Fails if anything shows that the log went on past where the reader has stopped.
    pub fn confirm_end(&self) -> Result<()> {
        let (position, offset) = (self.cursor(), self.wal.layout.offset(self.cursor()));
        if offset != 0 && self.wal.layout.parse_header(self.segment, &self.bytes).is_none() {
            return Err(self.damage(self.start(), "the segment is missing or has a bad header"));
        }
        if self.seals(&self.bytes).any(|(synced, _)| synced > self.end.lsn) {
            return Err(self.damage(position, "log that had been synced fails its checksum"));
        }
        for (later, _) in self.wal.list_segments()?.into_iter().filter(|(later, _)| *later > self.segment) {
            if self.wal.has_header(later)? {
                return Err(
                    self.damage(position, "the log is missing or fails its checksum, but goes on in later files")
                );
            }
        }
        Ok(())
    }

    /// Whether what has arrived should have taken the reader further, which means that it is damaged.
    pub fn is_stuck(&self) -> bool {
        self.limit.is_some_and(|limit| limit.0 >= self.start() + self.wal.layout.segment_bytes)
    }

    fn damage(&self, position: u64, problem: &str) -> Error {
        let (path, offset) = self.wal.locate(Lsn(position));
        Error::Corrupt { path, offset, problem: problem.to_owned() }
    }

    /// Where the log goes on, and what precedes that in its block.
    pub(crate) fn into_end(self) -> Result<(Mark, Vec<u8>)> {
        self.confirm_end()?;
        let offset = self.wal.layout.offset(self.cursor());
        Ok((Mark { lsn: Lsn(self.cursor()), ..self.end }, self.bytes[offset - offset % BLOCK_BYTES..offset].to_vec()))
    }
}
