//! The bytes of the log. Fixed-width numbers are little-endian.
//!
//! ```text
//! segment = header frame* zeros
//! header  = "SURETYWL" version:u32 segment_bytes:u32 start:u64 epoch:u64 check:u64
//! frame   = varint(length << 1 | special) checksum:u32 byte{length}
//! seal    = 00 "SEALED" ff synced:u64 check:u64
//! ```
//!
//! A plain frame is a whole record. The first byte of a special frame is its [`Special`] kind. Frames stay inside
//! their segment, so a record that meets the segment's end is cut into fragments.
//!
//! A frame's checksum is the CRC32C of its bytes, XORed with a hash of its position, its length and the epoch. Each
//! start logs a new random epoch, so nothing that lay behind the end of the log at a crash can pass for a frame again.
//!
//! Every write ends with a seal, which the next write overwrites. It is no part of the stream. It says how far the
//! log had been synced, and so lets a reader tell damage from a write that a crash tore.

use crate::Lsn;

/// PostgreSQL's name, where `pg_basebackup` puts the log.
pub const FOLDER: &str = "pg_wal";
const MAGIC: &[u8; 8] = b"SURETYWL";
const VERSION: u32 = 1;
pub(crate) const HEADER_BYTES: usize = 40;
pub(crate) const SEAL_MAGIC: &[u8; 8] = b"\0SEALED\xff";
pub(crate) const SEAL_BYTES: usize = 24;
/// The most that the length and the checksum take.
const FRAME_OVERHEAD_BYTES: usize = 8;
/// With less room than this, a segment is finished.
const FRAME_MIN_BYTES: usize = 32;

/// What is fixed for the life of a log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// Random. It salts headers and seals, so that neither a row's bytes nor another log's files pass for them.
    pub salt: u64,
    /// A power of two from 8 KiB to 64 MiB.
    pub segment_bytes: u64,
}

/// A place between two records, with what a reader needs to start there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    pub lsn: Lsn,
    pub epoch: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Special {
    First = 1,
    Middle = 2,
    Last = 3,
    /// The epoch of the frames after it. Fragments before it that lack their `Last` are abandoned.
    Epoch = 4,
    /// The rest of the segment is not used.
    Switch = 5,
}

/// SplitMix64's finalizer, chained over `words`.
fn mix(words: &[u64]) -> u64 {
    words.iter().fold(0x9e37_79b9_7f4a_7c15, |state, word| {
        let state = state ^ word;
        let state = (state ^ state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let state = (state ^ state >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        state ^ state >> 31
    })
}

pub(crate) fn crc(bytes: &[u8]) -> u32 {
    crc_fast::crc32_iscsi(bytes)
}

fn word(bytes: &[u8], at: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

impl Layout {
    pub fn is_valid(self) -> bool {
        self.segment_bytes.is_power_of_two() && (8 << 10..=64 << 20).contains(&self.segment_bytes)
    }

    /// Names the log in public, without giving its salt away.
    pub fn system_id(self) -> u64 {
        (mix(&[self.salt, 1]) ^ mix(&[self.salt, 2])) >> 1
    }

    pub(crate) fn segment(self, position: u64) -> u64 {
        position >> self.segment_bytes.trailing_zeros()
    }

    pub(crate) fn offset(self, position: u64) -> usize {
        (position & (self.segment_bytes - 1)) as usize
    }

    /// How many bytes a frame at `position` may take, or `None` if it must go in the next segment.
    pub(crate) fn room(self, position: u64) -> Option<usize> {
        let room = (self.segment_bytes as usize - SEAL_BYTES).saturating_sub(self.offset(position));
        (self.offset(position) != 0 && room >= FRAME_MIN_BYTES).then_some(room)
    }

    /// `position`, or the start of the next segment if this one is finished.
    #[inline]
    pub(crate) fn next_frame_or_header(self, position: u64) -> u64 {
        if self.room(position).is_some() { position } else { position.next_multiple_of(self.segment_bytes) }
    }

    fn segments_per_name_group(self) -> u64 {
        (1 << 32) / self.segment_bytes
    }

    /// PostgreSQL's name for the segment.
    pub(crate) fn name(self, timeline: u32, segment: u64) -> String {
        let group = self.segments_per_name_group();
        format!("{timeline:08X}{:08X}{:08X}", segment / group, segment % group)
    }

    pub(crate) fn parse_name(self, name: &str) -> Option<u64> {
        let number = u128::from_str_radix(name, 16).ok().filter(|_| name.len() == 24)?;
        Some(u64::from((number >> 32) as u32) * self.segments_per_name_group() + u64::from(number as u32))
    }

    fn header(self, segment: u64, epoch: u64) -> [u8; HEADER_BYTES] {
        let start = segment * self.segment_bytes;
        let mut header = [0; HEADER_BYTES];
        header[..8].copy_from_slice(MAGIC);
        header[8..12].copy_from_slice(&VERSION.to_le_bytes());
        header[12..16].copy_from_slice(&(self.segment_bytes as u32).to_le_bytes());
        header[16..24].copy_from_slice(&start.to_le_bytes());
        header[24..32].copy_from_slice(&epoch.to_le_bytes());
        header[32..].copy_from_slice(&mix(&[self.salt, start, epoch]).to_le_bytes());
        header
    }

    /// The epoch in the header that `bytes` start with, if it is a valid one for this segment.
    pub(crate) fn parse_header(self, segment: u64, bytes: &[u8]) -> Option<u64> {
        word(bytes, 24).filter(|&epoch| bytes.starts_with(&self.header(segment, epoch)))
    }

    pub(crate) fn seal(self, position: u64, synced: Lsn) -> [u8; SEAL_BYTES] {
        let mut seal = [0; SEAL_BYTES];
        seal[..8].copy_from_slice(SEAL_MAGIC);
        seal[8..16].copy_from_slice(&synced.0.to_le_bytes());
        seal[16..].copy_from_slice(&mix(&[!self.salt, position, synced.0]).to_le_bytes());
        seal
    }

    pub(crate) fn parse_seal(self, position: u64, bytes: &[u8]) -> Option<Lsn> {
        word(bytes, 8).map(Lsn).filter(|&synced| bytes.starts_with(&self.seal(position, synced)))
    }
}

/// A frame that passed its checksum.
pub(crate) struct Frame {
    pub(crate) is_special: bool,
    /// Counted from the frame's first byte. The frame ends where these do.
    pub(crate) content: std::ops::Range<usize>,
}

/// The varint that a frame starts with, and its length.
#[inline]
fn parse_head(bytes: &[u8]) -> Option<(u64, usize)> {
    let head_bytes = bytes.iter().take(4).position(|byte| *byte < 0x80)? + 1;
    Some((bytes[..head_bytes].iter().rev().fold(0, |head, byte| head << 7 | u64::from(byte & 0x7f)), head_bytes))
}

/// How long the frame that `bytes` start with says that it is.
pub(crate) fn claimed_length(bytes: &[u8]) -> usize {
    parse_head(bytes).map_or(0, |(head, head_bytes)| head_bytes + 4 + (head >> 1) as usize)
}

#[inline]
pub(crate) fn parse_frame(bytes: &[u8], position: u64, epoch: u64) -> Option<Frame> {
    let (head, head_bytes) = parse_head(bytes)?;
    let stored = u32::from_le_bytes(*bytes[head_bytes..].first_chunk()?);
    let content = head_bytes + 4..head_bytes + 4 + (head >> 1) as usize;
    let is_valid =
        !content.is_empty() && stored == crc(bytes.get(content.clone())?) ^ mix(&[epoch, position, head]) as u32;
    is_valid.then_some(Frame { is_special: head & 1 == 1, content })
}

/// Turns records into the bytes of the stream.
pub(crate) struct Framer {
    pub(crate) layout: Layout,
    /// The bytes that end at `end` and have not been taken for writing.
    pub(crate) bytes: Vec<u8>,
    pub(crate) end: Mark,
}

impl Framer {
    /// `record_crc` is `crc(record)`, which the caller computes before it takes any lock.
    pub(crate) fn push_record(&mut self, record: &[u8], record_crc: u32) {
        if record.len() + FRAME_OVERHEAD_BYTES <= self.make_room() {
            return self.push_frame(false, record, record_crc);
        }
        let mut rest = record;
        while !rest.is_empty() {
            let is_first = rest.len() == record.len();
            let (part, after) = rest.split_at(rest.len().min(self.make_room() - FRAME_OVERHEAD_BYTES - 1));
            let kind = match (is_first, after.is_empty()) {
                (true, _) => Special::First,
                (false, false) => Special::Middle,
                (false, true) => Special::Last,
            };
            self.push_special(kind, part);
            rest = after;
        }
    }

    pub(crate) fn push_epoch(&mut self, epoch: u64) {
        self.make_room();
        self.push_special(Special::Epoch, &epoch.to_le_bytes());
        self.end.epoch = epoch;
    }

    /// Finishes the segment, unless it has no frame yet. Gives the end of the last frame.
    pub(crate) fn switch(&mut self) -> Lsn {
        if self.layout.offset(self.end.lsn.0) == HEADER_BYTES {
            return Lsn(self.end.lsn.0 - HEADER_BYTES as u64);
        }
        if self.layout.room(self.end.lsn.0).is_some() {
            self.push_special(Special::Switch, &[]);
        }
        let last = self.end.lsn;
        self.start_segment();
        last
    }

    fn push_special(&mut self, kind: Special, bytes: &[u8]) {
        let content = [&[kind as u8], bytes].concat();
        self.push_frame(true, &content, crc(&content));
    }

    fn push_frame(&mut self, is_special: bool, content: &[u8], content_crc: u32) {
        let before = self.bytes.len();
        let head = (content.len() as u64) << 1 | u64::from(is_special);
        let mut rest = head;
        while rest >= 0x80 {
            self.bytes.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        self.bytes.push(rest as u8);
        let checksum = content_crc ^ mix(&[self.end.epoch, self.end.lsn.0, head]) as u32;
        self.bytes.extend_from_slice(&checksum.to_le_bytes());
        self.bytes.extend_from_slice(content);
        self.end.lsn.0 += (self.bytes.len() - before) as u64;
    }

    /// Starts the next segment if this one is finished. Gives the room for a frame.
    fn make_room(&mut self) -> usize {
        self.layout.room(self.end.lsn.0).unwrap_or_else(|| self.start_segment())
    }

    fn start_segment(&mut self) -> usize {
        let start = self.end.lsn.0.next_multiple_of(self.layout.segment_bytes);
        self.bytes.resize(self.bytes.len() + (start - self.end.lsn.0) as usize, 0);
        self.bytes.extend_from_slice(&self.layout.header(self.layout.segment(start), self.end.epoch));
        self.end.lsn.0 = start + HEADER_BYTES as u64;
        self.layout.segment_bytes as usize - HEADER_BYTES - SEAL_BYTES
    }
}
