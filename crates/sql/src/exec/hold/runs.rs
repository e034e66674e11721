//! The sorted runs of a [`Sorter`](super::Sorter) in their file: writing one, and merging many.

use std::hint::black_box;
use std::ops::Range;

use surety_types::Result;

use super::file::SpillFile;
use super::sorter::{HEADER_BYTES, lengths, split};
use crate::session::Context;

/// A run of the usual size is one write, which then has as long as the next run takes to gather.
const WRITE_BYTES: usize = 4 << 20;
const READ_BYTES: usize = 16 << 10;
/// The kernel's own reading ahead would hold up the merge, so a helper asks for this much of a run at a time.
const PREFETCH_BYTES: u64 = 256 << 10;
/// A tournament of more readers would miss the processor's cache at each turn, so more runs are merged in groups.
const READERS_MAX: usize = 128;
/// How much of a group is merged at a time.
const BURST_BYTES: usize = 128 << 10;

/// Writes runs to a file, one after the other.
#[derive(Default)]
pub(super) struct RunWriter {
    start: u64,
    buffer: Vec<u8>,
}

impl RunWriter {
    #[inline]
    pub fn push(&mut self, cx: &Context, file: &mut SpillFile, record: &[u8]) -> Result<()> {
        cx.check_cancel()?;
        if self.buffer.len() + record.len() > WRITE_BYTES {
            file.append(cx, &mut self.buffer)?;
        }
        self.buffer.extend_from_slice(record);
        Ok(())
    }

    pub fn end_run(&mut self, cx: &Context, file: &mut SpillFile) -> Result<Range<u64>> {
        file.append(cx, &mut self.buffer)?;
        Ok(std::mem::replace(&mut self.start, file.length())..file.length())
    }
}

enum Source {
    Run { unread: Range<u64>, prefetched: u64 },
    Group(Box<Merge>),
}

impl Source {
    /// Extends `buffer` to `bytes` or more. False if nothing is left.
    fn read(&mut self, file: &SpillFile, buffer: &mut Vec<u8>, bytes: usize) -> Result<bool> {
        let held = buffer.len();
        match self {
            Source::Group(merge) => {
                while buffer.len() < BURST_BYTES
                    && let Some(record) = merge.next(file)?
                {
                    buffer.extend_from_slice(record);
                }
            }
            Source::Run { unread, .. } if unread.is_empty() => {}
            Source::Run { unread, prefetched } => {
                let more = (unread.end - unread.start).min(READ_BYTES.max(bytes - held) as u64);
                buffer.resize(held + more as usize, 0);
                file.read(&mut buffer[held..], unread.start)?;
                unread.start += more;
                if *prefetched < unread.end.min(unread.start + PREFETCH_BYTES / 2) {
                    let first = unread.start.max(*prefetched);
                    *prefetched = unread.end.min(first + PREFETCH_BYTES);
                    file.prefetch(first..*prefetched);
                }
            }
        }
        Ok(buffer.len() > held)
    }
}

struct RunReader {
    source: Source,
    buffer: Vec<u8>,
    /// Where the current record lies in the buffer. It is empty when the run has ended.
    record: Range<usize>,
}

impl RunReader {
    /// Moves to the next record and gives the first bytes of its key as a number, or the highest number at the end.
    #[inline(always)]
    fn advance(&mut self, file: &SpillFile) -> Result<u128> {
        self.record.start = self.record.end;
        if !self.fill(file, HEADER_BYTES)? {
            return Ok(u128::MAX);
        }
        let (key, payload) = lengths(&self.buffer[self.record.start..]);
        self.fill(file, HEADER_BYTES + key + payload)?;
        let from_key = &self.buffer[self.record.start + HEADER_BYTES..];
        let padded = || std::array::from_fn(|at| from_key.get(at).copied().unwrap_or(0));
        let beyond_key = u128::MAX.unbounded_shr(8 * key.min(16) as u32);
        Ok(u128::from_be_bytes(from_key.first_chunk().copied().unwrap_or_else(padded)) & !beyond_key)
    }

    /// Extends the current record to this length. False if the run has ended.
    #[inline]
    fn fill(&mut self, file: &SpillFile, bytes: usize) -> Result<bool> {
        if self.buffer.len() - self.record.start < bytes && !self.read_more(file, bytes)? {
            return Ok(false);
        }
        self.record.end = self.record.start + bytes;
        Ok(true)
    }

    #[cold]
    fn read_more(&mut self, file: &SpillFile, bytes: usize) -> Result<bool> {
        self.buffer.drain(..self.record.start);
        self.record = 0..0;
        self.source.read(file, &mut self.buffer, bytes)
    }

    #[inline]
    fn current(&self) -> Option<&[u8]> {
        (!self.record.is_empty()).then(|| &self.buffer[self.record.clone()])
    }
}

/// A reader's current record: the first bytes of its key, and in the lowest bits the reader's number.
#[derive(Clone, Copy, Default)]
struct Contender(u128);

impl Contender {
    #[inline]
    fn new(prefix: u128, reader: usize) -> Contender {
        Contender(prefix >> u16::BITS << u16::BITS | reader as u128)
    }

    #[inline]
    fn reader(self) -> usize {
        (self.0 as u16).into()
    }
}

/// Merges runs through a tournament. Of equal keys, that of the earlier run comes first.
pub(super) struct Merge {
    readers: Vec<RunReader>,
    /// The winner, and then a heap's order of the loser of each match. The readers are the leaves below.
    tree: Vec<Contender>,
    /// The winner's record has been handed out.
    started: bool,
}

impl Merge {
    /// The most runs that a sort with this much memory merges at once. More take several passes.
    pub fn width(limit_bytes: usize) -> usize {
        (limit_bytes / READ_BYTES * 8).clamp(64, 2048)
    }

    /// There must be a run.
    pub fn new(file: &SpillFile, runs: &[Range<u64>]) -> Result<Merge> {
        let source = |group: &[Range<u64>]| match group {
            [run] => Ok(Source::Run { unread: run.clone(), prefetched: 0 }),
            _ => Merge::new(file, group).map(|merge| Source::Group(Box::new(merge))),
        };
        let reader = |group| source(group).map(|source| RunReader { source, buffer: Vec::new(), record: 0..0 });
        let group_runs = if runs.len() > READERS_MAX { runs.len().isqrt() } else { 1 };
        let readers: Vec<_> = runs.chunks(group_runs).map(reader).collect::<Result<_>>()?;
        let tree = vec![Contender::default(); readers.len()];
        let mut winners = tree.clone();
        let mut merge = Merge { readers, tree, started: false };
        for (number, reader) in merge.readers.iter_mut().enumerate() {
            winners.push(Contender::new(reader.advance(file)?, number));
        }
        for node in (1..merge.readers.len()).rev() {
            (winners[node], merge.tree[node]) = merge.in_order(winners[2 * node], winners[2 * node + 1]);
        }
        merge.tree[0] = winners[1];
        Ok(merge)
    }

    #[inline(always)]
    fn in_order(&self, a: Contender, b: Contender) -> (Contender, Contender) {
        // A branch here would be mispredicted half the time, and the compiler makes one of any mask it can see through.
        let swap = (a.0 ^ b.0) & i128::from(black_box(-i64::from(b.0 < a.0))).cast_unsigned();
        let (first, second) = (Contender(a.0 ^ swap), Contender(b.0 ^ swap));
        let is_tie = (a.0 ^ b.0) >> u16::BITS == 0;
        if is_tie && self.follows(first.reader(), second.reader()) { (second, first) } else { (first, second) }
    }

    #[inline(never)]
    fn follows(&self, a: usize, b: usize) -> bool {
        let rank = |reader: usize| {
            let key = self.readers[reader].current().map(|record| split(record).0);
            (key.is_none(), key)
        };
        rank(a) > rank(b)
    }

    pub fn next(&mut self, file: &SpillFile) -> Result<Option<&[u8]>> {
        if std::mem::replace(&mut self.started, true) {
            let reader = self.tree[0].reader();
            let mut winner = Contender::new(self.readers[reader].advance(file)?, reader);
            let mut node = (self.readers.len() + reader) / 2;
            while node > 0 {
                (winner, self.tree[node]) = self.in_order(winner, self.tree[node]);
                node /= 2;
            }
            self.tree[0] = winner;
        }
        Ok(self.readers[self.tree[0].reader()].current())
    }
}
