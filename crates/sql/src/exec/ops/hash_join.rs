//! The hash join, for every kind of join, in bounded memory.
//!
//! If the hashed side does not fit, both sides are split by hash into batches on disk, and a batch that is still too
//! large is split again. One that will not split, because its rows share few keys, is joined a piece at a time.

use surety_types::{Result, Value};

use super::{Builder, Input, Operator};
use crate::exec::code::{Code, all_hold, eval_all};
use crate::exec::hold::{HashRows, Partition, Partitions, hash_of, recycle};
use crate::exec::run::{Memo, Run};
use crate::ir::{ColumnId, Expr, JoinKind};
use crate::plan::Node;

/// One input. Its rows are held as their keys followed by the registers to keep.
struct Side {
    input: Input,
    keys: Vec<Code>,
    kept: Vec<ColumnId>,
    /// Rows without a match are part of the result.
    is_preserved: bool,
}

impl Side {
    fn width(&self) -> usize {
        self.keys.len() + self.kept.len()
    }

    /// Moves to the next row that can matter, and puts its keys in `keys`.
    #[inline]
    fn advance(&mut self, run: &mut Run, keys: &mut Vec<Value>) -> Result<bool> {
        while self.input.next(run)? {
            eval_all(&self.keys, run, keys)?;
            if self.is_preserved || !keys.iter().any(Value::is_null) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Sends the remaining rows to disk. `keys` is scratch space.
    fn spill(&mut self, run: &mut Run, keys: &mut Vec<Value>, mut parts: Partitions) -> Result<Vec<Partition>> {
        while self.advance(run, keys)? {
            parts.push(run.cx, hash_of(keys, 0), keys.iter().chain(self.kept.iter().map(|&id| run.get(id))))?;
        }
        parts.finish(run.cx)
    }

    fn split(&self, run: &Run, mut rows: Partition, level: u32) -> Result<Vec<Partition>> {
        let (mut parts, mut row) = (Partitions::new(), vec![Value::Null; self.width()]);
        while rows.next(&mut row)? {
            run.cx.check_cancel()?;
            parts.push(run.cx, hash_of(&row[..self.keys.len()], level), &row)?;
        }
        parts.finish(run.cx)
    }
}

/// Probing rows that have been read early, so that the table's cache misses for all of them are taken at once.
#[derive(Default)]
struct Lookahead {
    rows: Vec<Value>,
    hashes: Vec<u64>,
    given: usize,
    is_exhausted: bool,
}

impl Lookahead {
    const ROWS: usize = 32;
    /// A smaller table stays in the cache anyway.
    const MIN_TABLE_BYTES: usize = 1 << 20;

    fn clear(&mut self) {
        self.rows.clear();
        self.hashes.clear();
        (self.given, self.is_exhausted) = (0, false);
    }

    /// Puts the next row's keys in `keys` and the rest in its registers, and gives its hash.
    #[inline]
    fn next(
        &mut self,
        run: &mut Run,
        side: &mut Side,
        batch: Option<&mut Batch>,
        table: &HashRows,
        keys: &mut Vec<Value>,
    ) -> Result<Option<u64>> {
        if self.given == self.hashes.len() && !self.is_exhausted {
            run.cx.check_cancel()?;
            self.hashes.clear();
            match batch {
                Some(batch) => self.read_batch(side, batch)?,
                None => self.read_input(run, side, keys)?,
            }
            (self.given, self.is_exhausted) = (0, self.hashes.len() < Lookahead::ROWS);
            table.warm(&self.hashes);
        }
        let Some(&hash) = self.hashes.get(self.given) else { return Ok(None) };
        let (own_keys, kept) = self.rows[self.given * side.width()..][..side.width()].split_at_mut(side.keys.len());
        keys.resize(own_keys.len(), Value::Null);
        keys.swap_with_slice(own_keys);
        side.kept.iter().zip(kept).for_each(|(&id, value)| std::mem::swap(&mut run.registers[id.index()], value));
        self.given += 1;
        Ok(Some(hash))
    }

    fn read_input(&mut self, run: &mut Run, side: &mut Side, keys: &mut Vec<Value>) -> Result<()> {
        self.rows.clear();
        while self.hashes.len() < Lookahead::ROWS && side.advance(run, keys)? {
            self.hashes.push(hash_of(keys, 0));
            self.rows.append(keys);
            run.save(&side.kept, &mut self.rows);
        }
        Ok(())
    }

    fn read_batch(&mut self, side: &Side, batch: &mut Batch) -> Result<()> {
        self.rows.resize(Lookahead::ROWS * side.width(), Value::Null);
        for number in 0..Lookahead::ROWS {
            let row = &mut self.rows[number * side.width()..][..side.width()];
            if batch.probing.next(row)? {
                self.hashes.push(hash_of(&row[..side.keys.len()], batch.level));
            }
        }
        Ok(())
    }
}

struct Batch {
    hashed: Partition,
    probing: Partition,
    /// How often its rows have been split.
    level: u32,
    may_split: bool,
    /// How many probing rows have been given.
    probed: u64,
    /// If it is joined in pieces: which probing rows have found a match so far.
    matched: Vec<bool>,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Start,
    Probe,
    /// Going through the matches of a probing row, with the next one to test.
    Match(Option<usize>),
    /// Going through the hashed rows that found no match, from this one on.
    Unmatched(usize),
}

struct HashJoin {
    kind: JoinKind,
    probing: Side,
    hashed: Side,
    on: Vec<Code>,
    /// Holds while `table` has the whole hashed side.
    memo: Memo,
    table: HashRows,
    /// By row of `table`, if that side is preserved.
    table_matched: Vec<bool>,
    lookahead: Lookahead,
    batch: Option<Batch>,
    waiting: Vec<Batch>,
    phase: Phase,
    /// The keys of the probing row, and whether it has found a match.
    row: Vec<Value>,
    matched: bool,
}

pub(super) fn build(
    builder: &mut Builder,
    node: &Node,
    kind: JoinKind,
    keys: &[(Expr, Expr)],
    on: &[Expr],
) -> Result<Input> {
    let mut side = |at: usize, is_preserved: bool| -> Result<Side> {
        let input = &node.inputs[at];
        Ok(Side {
            input: builder.node(input)?,
            keys: builder.compiler.all(keys.iter().map(|(probing, hashed)| [probing, hashed][at]))?,
            kept: node.kept.iter().copied().filter(|id| input.output.contains(id)).collect(),
            is_preserved,
        })
    };
    Ok(Box::new(HashJoin {
        kind,
        probing: side(0, matches!(kind, JoinKind::Left | JoinKind::Full | JoinKind::Anti))?,
        hashed: side(1, matches!(kind, JoinKind::Right | JoinKind::Full))?,
        on: builder.compiler.all(on)?,
        memo: Memo::new(&node.inputs[1].depends),
        table: HashRows::default(),
        table_matched: Vec::new(),
        lookahead: Lookahead::default(),
        batch: None,
        waiting: Vec::new(),
        phase: Phase::Start,
        row: Vec::new(),
        matched: false,
    }))
}

impl HashJoin {
    fn width(&self) -> usize {
        self.hashed.keys.len()
    }

    /// Reads the hashed side. Returns false if the join can have no rows.
    fn start(&mut self, run: &mut Run) -> Result<bool> {
        if !self.memo.holds(run) {
            self.memo.forget();
            self.table.clear();
            self.hashed.input.open(run)?;
            let (width, limit) = (self.width(), run.hash_mem_bytes());
            while self.hashed.advance(run, &mut self.row)? {
                run.save(&self.hashed.kept, &mut self.row);
                self.table.append(hash_of(&self.row[..width], 0), &self.row);
                if self.table.exceeds(limit) {
                    self.spill(run)?;
                    return self.load_piece(run);
                }
            }
            self.table.link();
            self.memo.remember(run);
        }
        self.begin_probing();
        if self.table.len() == 0 && !self.probing.is_preserved {
            return Ok(false);
        }
        self.probing.input.open(run).map(|()| true)
    }

    fn begin_probing(&mut self) {
        self.table_matched.clear();
        self.table_matched.resize(if self.hashed.is_preserved { self.table.len() } else { 0 }, false);
        self.phase = Phase::Probe;
    }

    /// Sends the table, the rest of the hashed side and the whole probing side to batches.
    fn spill(&mut self, run: &mut Run) -> Result<()> {
        let (width, mut hashed) = (self.width(), Partitions::new());
        for row in (0..self.table.len()).map(|number| self.table.row(number)) {
            hashed.push(run.cx, hash_of(&row[..width], 0), row)?;
        }
        self.table.clear();
        let hashed = self.hashed.spill(run, &mut self.row, hashed)?;
        self.probing.input.open(run)?;
        let probing = self.probing.spill(run, &mut self.row, Partitions::new())?;
        self.add_batches(hashed, probing, 1);
        Ok(())
    }

    fn add_batches(&mut self, hashed: Vec<Partition>, probing: Vec<Partition>, level: u32) {
        let total: u64 = hashed.iter().map(Partition::len).sum();
        for (hashed, probing) in hashed.into_iter().zip(probing) {
            let may_split = hashed.len() < total;
            self.waiting.push(Batch { hashed, probing, level, may_split, probed: 0, matched: Vec::new() });
        }
    }

    /// Fills the table with the next piece of the current batch, or of the next one. False if none is left.
    fn load_piece(&mut self, run: &mut Run) -> Result<bool> {
        let limit = run.hash_mem_bytes();
        let mut batch = self.batch.take().filter(|batch| !batch.hashed.is_exhausted());
        while batch.is_none() {
            let Some(next) = self.waiting.pop() else { return Ok(false) };
            if next.may_split && next.hashed.bytes() > limit {
                let hashed = self.hashed.split(run, next.hashed, next.level)?;
                self.add_batches(hashed, self.probing.split(run, next.probing, next.level)?, next.level + 1);
            } else {
                batch = Some(next);
            }
        }
        let Some(mut batch) = batch else { return Ok(false) };
        self.table.clear();
        // The table's own overhead does not make a second piece of a batch that was judged to fit.
        while !batch.hashed.is_exhausted() && !self.table.exceeds(limit.saturating_mul(2)) {
            self.row.resize(self.hashed.width(), Value::Null);
            batch.hashed.next(&mut self.row)?;
            self.table.append(hash_of(&self.row[..self.hashed.keys.len()], batch.level), &self.row);
        }
        self.table.link();
        if !batch.hashed.is_exhausted() {
            batch.matched.resize(batch.probing.len() as usize, false);
        }
        batch.probed = 0;
        batch.probing.rewind();
        self.lookahead.clear();
        self.batch = Some(batch);
        self.begin_probing();
        Ok(true)
    }

    /// Moves to the next probing row and looks its keys up.
    #[inline]
    fn probe(&mut self, run: &mut Run) -> Result<bool> {
        self.matched = false;
        let hash = if self.batch.is_some() || self.table.exceeds(Lookahead::MIN_TABLE_BYTES) {
            let found = self.lookahead.next(run, &mut self.probing, self.batch.as_mut(), &self.table, &mut self.row)?;
            let Some(hash) = found else { return Ok(false) };
            hash
        } else if self.probing.input.next(run)? {
            eval_all(&self.probing.keys, run, &mut self.row)?;
            hash_of(&self.row, 0)
        } else {
            return Ok(false);
        };
        if let Some(batch) = &mut self.batch {
            self.matched = batch.matched.get(batch.probed as usize) == Some(&true);
            batch.probed += 1;
        }
        let is_settled = self.row.iter().any(Value::is_null) || (self.matched && self.stops_at_first_match());
        self.phase = Phase::Match(if is_settled { None } else { self.table.find(hash, &self.row) });
        Ok(true)
    }

    fn stops_at_first_match(&self) -> bool {
        matches!(self.kind, JoinKind::Semi | JoinKind::Anti)
    }

    #[inline]
    fn restore_hashed(&self, run: &mut Run, number: usize) {
        run.restore(&self.hashed.kept, &self.table.row(number)[self.width()..]);
    }

    /// Whether the probing row, which has been tested against the whole table, is to be given without a match.
    #[inline]
    fn ends_unmatched(&mut self) -> bool {
        let mut is_last_piece = true;
        if let Some(batch) = self.batch.as_mut().filter(|batch| !batch.matched.is_empty()) {
            batch.matched[batch.probed as usize - 1] = self.matched;
            is_last_piece = batch.hashed.is_exhausted();
        }
        !self.matched && self.probing.is_preserved && is_last_piece
    }
}

impl Operator for HashJoin {
    fn open(&mut self, _: &mut Run) -> Result<()> {
        (self.phase, self.batch) = (Phase::Start, None);
        self.waiting.clear();
        self.lookahead.clear();
        Ok(())
    }

    fn next(&mut self, run: &mut Run) -> Result<bool> {
        loop {
            match self.phase {
                Phase::Probe => {
                    if !self.probe(run)? {
                        self.phase = Phase::Unmatched(0);
                    }
                }
                Phase::Match(Some(number)) => {
                    run.cx.check_cancel()?;
                    self.restore_hashed(run, number);
                    let matches = all_hold(&self.on, run)?;
                    let is_done = matches && self.stops_at_first_match();
                    self.phase = Phase::Match(if is_done { None } else { self.table.find_next(number, &self.row) });
                    if matches {
                        self.matched = true;
                        if let Some(matched) = self.table_matched.get_mut(number) {
                            *matched = true;
                        }
                        if self.kind != JoinKind::Anti {
                            return Ok(true);
                        }
                    }
                }
                Phase::Match(None) => {
                    self.phase = Phase::Probe;
                    if self.ends_unmatched() {
                        run.set_null(&self.hashed.kept);
                        return Ok(true);
                    }
                }
                Phase::Unmatched(from) => match (from..self.table_matched.len()).find(|&at| !self.table_matched[at]) {
                    Some(number) => {
                        run.cx.check_cancel()?;
                        self.phase = Phase::Unmatched(number + 1);
                        self.restore_hashed(run, number);
                        run.set_null(&self.probing.kept);
                        return Ok(true);
                    }
                    None if self.load_piece(run)? => {}
                    None => return Ok(false),
                },
                Phase::Start => {
                    if !self.start(run)? {
                        return Ok(false);
                    }
                }
            }
        }
    }

    fn close(&mut self) {
        self.memo.forget();
        self.table.clear();
        recycle(&mut self.table_matched);
        self.row.clear();
        self.lookahead.clear();
        (self.batch, self.waiting) = (None, Vec::new());
        self.probing.input.close();
        self.hashed.input.close();
    }
}
