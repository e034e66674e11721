//! A stable sort of records by their key bytes, in bounded memory.
//!
//! Records gather in an arena. Each time it is full they are sorted and written out as a run, and at the end the runs
//! are merged. A record is the lengths of its key and payload, as two `u32`, and then those two.

use std::hint::black_box;
use std::ops::Range;

use surety_types::{Result, bail};

use super::file::SpillFile;
use super::recycle;
use super::runs::{Merge, RunWriter};
use crate::session::Context;

pub(super) const HEADER_BYTES: usize = 8;
/// With this limit on an arena and on a record, offsets fit a `u32`.
const ARENA_MAX_BYTES: usize = 1 << 31;
/// A sort of more cannot yield for so long that it would hold up the other connections of its event loop.
const OFFLOADED_ENTRIES: usize = 1 << 15;
/// This many records are touched before any is copied, so that their cache misses overlap.
const TOUCHED_RECORDS: usize = 32;

/// The first bytes of a key as a number, which decides most comparisons.
#[inline]
fn prefix_of(key: &[u8]) -> u64 {
    match key.first_chunk() {
        Some(bytes) => u64::from_be_bytes(*bytes),
        None => key.iter().zip((0..8).rev()).fold(0, |prefix, (&byte, place)| prefix | u64::from(byte) << (place * 8)),
    }
}

/// The lengths of the key and the payload of the record at the front.
#[inline]
pub(super) fn lengths(bytes: &[u8]) -> (usize, usize) {
    let header = u64::from_le_bytes(*bytes.first_chunk().expect("a record has a header"));
    (header as u32 as usize, (header >> 32) as usize)
}

#[inline]
pub(super) fn record_at(bytes: &[u8]) -> &[u8] {
    let (key, payload) = lengths(bytes);
    &bytes[..HEADER_BYTES + key + payload]
}

#[inline]
pub(super) fn split(record: &[u8]) -> (&[u8], &[u8]) {
    record[HEADER_BYTES..].split_at(lengths(record).0)
}

#[derive(Clone, Copy)]
struct Entry {
    prefix: u64,
    at: u32,
    key_bytes: u32,
}

impl Entry {
    #[inline]
    fn key(self, arena: &[u8]) -> &[u8] {
        &arena[self.at as usize + HEADER_BYTES..][..self.key_bytes as usize]
    }
}

/// No key may be a proper prefix of another.
#[derive(Default)]
pub(in crate::exec) struct Sorter {
    limit_bytes: usize,
    /// Only this many of the first records will be read.
    wanted: Option<usize>,
    /// With `wanted`: a key from which on no record can be among them.
    cutoff: Option<Vec<u8>>,
    arena: Vec<u8>,
    entries: Vec<Entry>,
    position: usize,
    file: SpillFile,
    writer: RunWriter,
    runs: Vec<Range<u64>>,
    merge: Option<Merge>,
}

impl Sorter {
    pub fn start(&mut self, limit_bytes: usize, wanted: Option<usize>) {
        self.clear();
        (self.limit_bytes, self.wanted) = (limit_bytes.min(ARENA_MAX_BYTES), wanted);
    }

    pub fn clear(&mut self) {
        recycle(&mut self.arena);
        recycle(&mut self.entries);
        self.runs.clear();
        self.writer = RunWriter::default();
        (self.cutoff, self.position, self.file, self.merge) = (None, 0, SpillFile::default(), None);
    }

    /// `payload` appends the rest of the record. It is not called for one that cannot be wanted.
    #[inline]
    pub fn push(&mut self, cx: &Context, key: &[u8], payload: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        if self.cutoff.as_deref().is_some_and(|cutoff| key >= cutoff) {
            return Ok(());
        }
        let at = self.arena.len();
        self.arena.extend_from_slice(&[0; HEADER_BYTES]);
        self.arena.extend_from_slice(key);
        payload(&mut self.arena);
        let bytes = self.arena.len() - at;
        if bytes >= ARENA_MAX_BYTES {
            bail!(PROGRAM_LIMIT_EXCEEDED, "row is too big to sort: size {bytes}, maximum size {ARENA_MAX_BYTES}");
        }
        let header = key.len() as u64 | ((bytes - HEADER_BYTES - key.len()) as u64) << 32;
        self.arena[at..][..HEADER_BYTES].copy_from_slice(&header.to_le_bytes());
        self.entries.push(Entry { prefix: prefix_of(key), at: at as u32, key_bytes: key.len() as u32 });

        if let Some(wanted) = self.wanted.filter(|&wanted| self.entries.len() / 2 > wanted.max(32)) {
            self.keep_first(wanted);
        }
        if self.arena.len() + size_of_val(&self.entries[..]) >= self.limit_bytes { self.write_run(cx) } else { Ok(()) }
    }

    fn sort(&mut self) {
        let (arena, entries) = (&self.arena, &mut self.entries);
        let is_long = entries.len() > OFFLOADED_ENTRIES;
        let mut sort = || {
            // Entries whose keys fit their prefixes never touch the arena.
            entries.sort_unstable_by_key(|entry| u128::from(entry.prefix) << 32 | u128::from(entry.at));
            for ties in entries.chunk_by_mut(|a, b| a.prefix == b.prefix) {
                if ties.len() > 1 && ties[0].key_bytes > 8 {
                    sort_ties(ties, arena);
                }
            }
        };
        if is_long { surety_os::task::offload(sort) } else { sort() }
    }

    fn keep_first(&mut self, wanted: usize) {
        self.sort();
        self.entries.truncate(wanted);
        let mut arena = Vec::with_capacity(self.arena.len());
        for entry in &mut self.entries {
            let record = record_at(&self.arena[entry.at as usize..]);
            entry.at = arena.len() as u32;
            arena.extend_from_slice(record);
        }
        self.cutoff = Some(self.entries.last().map_or(Vec::new(), |last| last.key(&arena).to_vec()));
        self.arena = arena;
    }

    fn write_run(&mut self, cx: &Context) -> Result<()> {
        self.sort();
        for entries in self.entries.chunks(TOUCHED_RECORDS) {
            black_box(entries.iter().fold(0, |all, entry| all ^ self.arena[entry.at as usize]));
            for entry in entries {
                self.writer.push(cx, &mut self.file, record_at(&self.arena[entry.at as usize..]))?;
            }
        }
        self.runs.push(self.writer.end_run(cx, &mut self.file)?);
        self.arena.clear();
        self.entries.clear();
        Ok(())
    }

    /// Ends the input.
    pub fn finish(&mut self, cx: &Context) -> Result<()> {
        if self.runs.is_empty() {
            self.sort();
            return Ok(());
        }
        self.write_run(cx)?;
        (self.arena, self.entries, self.writer) = Default::default();
        let width = Merge::width(self.limit_bytes);
        self.file.settle()?;
        while self.runs.len() > width {
            let (input, runs) = (std::mem::take(&mut self.file), std::mem::take(&mut self.runs));
            let mut writer = RunWriter::default();
            for group in runs.chunks(width) {
                let mut merge = Merge::new(&input, group)?;
                while let Some(record) = merge.next(&input)? {
                    writer.push(cx, &mut self.file, record)?;
                }
                self.runs.push(writer.end_run(cx, &mut self.file)?);
            }
            self.file.settle()?;
        }
        self.merge = Some(Merge::new(&self.file, &self.runs)?);
        Ok(())
    }

    /// The key and the payload of the next record.
    #[inline]
    pub fn next(&mut self) -> Result<Option<(&[u8], &[u8])>> {
        Ok(self.next_record()?.map(split))
    }

    #[inline]
    pub(super) fn next_record(&mut self) -> Result<Option<&[u8]>> {
        if let Some(merge) = &mut self.merge {
            return merge.next(&self.file);
        }
        self.position += 1;
        Ok(self.entries.get(self.position - 1).map(|entry| record_at(&self.arena[entry.at as usize..])))
    }
}

/// Orders entries that share a prefix, first by the next bytes of their keys, which spares most looks at the arena.
fn sort_ties(ties: &mut [Entry], arena: &[u8]) {
    let shared = ties[0].prefix;
    ties.iter_mut().for_each(|entry| entry.prefix = prefix_of(entry.key(arena).get(8..).unwrap_or(&[])));
    ties.sort_unstable_by(|a, b| {
        a.prefix.cmp(&b.prefix).then_with(|| a.key(arena).cmp(b.key(arena))).then_with(|| a.at.cmp(&b.at))
    });
    ties.iter_mut().for_each(|entry| entry.prefix = shared);
}
