//! A stable sort of records by their key bytes, in bounded memory.
//!
//! Records gather in an arena. Each time it is full they are sorted and written out as a run, and at the end the runs
//! are merged. A record is the lengths of its key and payload, as two `u32`, and then those two.

use std::cmp::Ordering;
use std::ops::Range;

use surety_types::{Result, bail};

use super::file::SpillFile;
use super::recycle;
use crate::session::Context;

const HEADER_BYTES: usize = 8;
/// With this limit on an arena and on a record, offsets fit a `u32`.
const ARENA_MAX_BYTES: usize = 1 << 31;
const READ_BYTES: usize = 64 << 10;
const WRITE_BYTES: usize = 256 << 10;
/// A sort of more cannot yield for so long that it would hold up the other connections of its event loop.
const OFFLOADED_ENTRIES: usize = 1 << 15;
/// The most runs that are merged at once. More take several passes.
const MERGE_WIDTH: usize = 256;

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
fn lengths(bytes: &[u8]) -> (usize, usize) {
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
        let mut run = RunWriter::new(&self.file);
        for entry in &self.entries {
            run.push(cx, &mut self.file, record_at(&self.arena[entry.at as usize..]))?;
        }
        self.runs.push(run.finish(cx, &mut self.file)?);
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
        (self.arena, self.entries) = (Vec::new(), Vec::new());
        while self.runs.len() > MERGE_WIDTH {
            let (input, runs) = (std::mem::take(&mut self.file), std::mem::take(&mut self.runs));
            for group in runs.chunks(MERGE_WIDTH) {
                let (mut merge, mut run) = (Merge::new(&input, group)?, RunWriter::new(&self.file));
                while let Some(record) = merge.next(&input)? {
                    run.push(cx, &mut self.file, record)?;
                }
                self.runs.push(run.finish(cx, &mut self.file)?);
            }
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

struct RunWriter {
    start: u64,
    buffer: Vec<u8>,
}

impl RunWriter {
    fn new(file: &SpillFile) -> RunWriter {
        RunWriter { start: file.length(), buffer: Vec::new() }
    }

    #[inline]
    fn push(&mut self, cx: &Context, file: &mut SpillFile, record: &[u8]) -> Result<()> {
        cx.check_cancel()?;
        self.buffer.extend_from_slice(record);
        if self.buffer.len() >= WRITE_BYTES {
            file.append(cx, &self.buffer)?;
            self.buffer.clear();
        }
        Ok(())
    }

    fn finish(self, cx: &Context, file: &mut SpillFile) -> Result<Range<u64>> {
        file.append(cx, &self.buffer)?;
        Ok(self.start..file.length())
    }
}

struct RunReader {
    unread: Range<u64>,
    buffer: Vec<u8>,
    /// Where the current record lies in the buffer.
    record: Range<usize>,
}

impl RunReader {
    /// Moves to the next record and gives its prefix.
    #[inline]
    fn advance(&mut self, file: &SpillFile) -> Result<Option<u64>> {
        self.record.start = self.record.end;
        if self.record.start == self.buffer.len() && self.unread.is_empty() {
            return Ok(None);
        }
        self.fill(file, HEADER_BYTES)?;
        let (key, payload) = lengths(&self.buffer[self.record.start..]);
        self.fill(file, HEADER_BYTES + key + payload)?;
        Ok(Some(prefix_of(self.key())))
    }

    /// Extends the current record to this length.
    #[inline]
    fn fill(&mut self, file: &SpillFile, bytes: usize) -> Result<()> {
        let held = self.buffer.len() - self.record.start;
        if held < bytes {
            self.buffer.drain(..self.record.start);
            self.record.start = 0;
            let more = ((self.unread.end - self.unread.start).min(READ_BYTES as u64) as usize).max(bytes - held);
            self.buffer.resize(held + more, 0);
            file.read(&mut self.buffer[held..], self.unread.start)?;
            self.unread.start += more as u64;
        }
        self.record.end = self.record.start + bytes;
        Ok(())
    }

    #[inline]
    fn key(&self) -> &[u8] {
        split(&self.buffer[self.record.clone()]).0
    }
}

/// Merges runs through a binary heap. Of equal keys, that of the earlier run comes first.
struct Merge {
    readers: Vec<RunReader>,
    /// The prefix and the number of each reader that has a record, the smallest record first.
    heap: Vec<(u64, usize)>,
    /// The first reader's record has been handed out.
    started: bool,
}

impl Merge {
    fn new(file: &SpillFile, runs: &[Range<u64>]) -> Result<Merge> {
        let reader = |run: &Range<u64>| RunReader { unread: run.clone(), buffer: Vec::new(), record: 0..0 };
        let mut merge = Merge { readers: runs.iter().map(reader).collect(), heap: Vec::new(), started: false };
        for (number, reader) in merge.readers.iter_mut().enumerate() {
            merge.heap.extend(reader.advance(file)?.map(|prefix| (prefix, number)));
        }
        (0..merge.heap.len()).rev().for_each(|at| merge.sift_down(at));
        Ok(merge)
    }

    #[inline]
    fn precedes(&self, a: (u64, usize), b: (u64, usize)) -> bool {
        if a.0 != b.0 {
            return a.0 < b.0;
        }
        self.readers[a.1].key().cmp(self.readers[b.1].key()).then(a.1.cmp(&b.1)) == Ordering::Less
    }

    #[inline]
    fn sift_down(&mut self, mut at: usize) {
        loop {
            let mut child = at * 2 + 1;
            if child + 1 < self.heap.len() {
                child += usize::from(self.precedes(self.heap[child + 1], self.heap[child]));
            }
            if child >= self.heap.len() || !self.precedes(self.heap[child], self.heap[at]) {
                return;
            }
            self.heap.swap(at, child);
            at = child;
        }
    }

    fn next(&mut self, file: &SpillFile) -> Result<Option<&[u8]>> {
        if let Some(&(_, first)) = self.heap.first().filter(|_| self.started) {
            match self.readers[first].advance(file)? {
                Some(prefix) => self.heap[0].0 = prefix,
                None => drop(self.heap.swap_remove(0)),
            }
            self.sift_down(0);
        }
        self.started = true;
        Ok(self.heap.first().map(|&(_, first)| &self.readers[first].buffer[self.readers[first].record.clone()]))
    }
}
