//! Sorts rows by their keys' bytes.

use surety_types::codec::{self, SortOrder};
use surety_types::{Result, Value};

use super::streaming::Boundaries;
use super::{Builder, Input, Operator};
use crate::exec::code::Code;
use crate::exec::hold::{Sorter, recycle};
use crate::exec::run::Run;
use crate::ir::{ColumnId, SortKey};
use crate::plan::Node;

/// Makes the bytes that a row is sorted by.
pub(super) struct SortKeys(Vec<(Code, SortOrder)>);

impl SortKeys {
    pub fn new(builder: &mut Builder, keys: &[SortKey]) -> Result<SortKeys> {
        let keys = keys.iter().map(|key| Ok((builder.compiler.compile(&key.expr)?, key.order)));
        keys.collect::<Result<_>>().map(SortKeys)
    }

    /// Replaces the contents of `out`.
    #[inline]
    pub fn write(&self, run: &mut Run, out: &mut Vec<u8>) -> Result<()> {
        out.clear();
        for (code, order) in &self.0 {
            match code.peek(run) {
                Some(value) => codec::write_key(value, *order, out),
                None => codec::write_key(&code.eval(run)?, *order, out),
            }
        }
        Ok(())
    }
}

/// A partly sorted input is taken at least this many rows at a time.
const MIN_STRETCH_ROWS: usize = 32;

struct Sort {
    input: Input,
    keys: SortKeys,
    /// The keys by which the input is sorted already.
    presorted: Boundaries,
    kept: Vec<ColumnId>,
    sorter: Sorter,
    wanted: Option<usize>,
    has_more_input: bool,
    /// The kept registers of the first row of the next stretch, which has been read already.
    next_first: Option<Vec<Value>>,
    key: Vec<u8>,
}

pub(super) fn build(builder: &mut Builder, node: &Node, keys: &[SortKey], presorted: usize) -> Result<Input> {
    Ok(Box::new(Sort {
        input: builder.input(node)?,
        keys: SortKeys::new(builder, keys)?,
        presorted: Boundaries::new(builder, keys[..presorted].iter().map(|key| &key.expr))?,
        kept: node.kept.clone(),
        sorter: Sorter::default(),
        wanted: None,
        has_more_input: false,
        next_first: None,
        key: Vec::new(),
    }))
}

impl Sort {
    /// Sorts the next stretch of the input, which without presorted keys is all of it.
    fn load(&mut self, run: &mut Run) -> Result<()> {
        self.sorter.start(run.work_mem_bytes(), self.wanted);
        self.has_more_input = match self.next_first.take() {
            Some(first) => {
                run.restore(&self.kept, &first);
                true
            }
            None => self.input.next(run)?,
        };
        let mut count = 0;
        while self.has_more_input {
            if !self.presorted.is_keyless() && self.presorted.is_new(run)? && count >= MIN_STRETCH_ROWS {
                run.save(&self.kept, self.next_first.insert(Vec::new()));
                break;
            }
            self.keys.write(run, &mut self.key)?;
            let payload = |out: &mut Vec<u8>| self.kept.iter().for_each(|&id| codec::write_spill(run.get(id), out));
            self.sorter.push(run.cx, &self.key, payload)?;
            count += 1;
            self.has_more_input = self.input.next(run)?;
        }
        self.sorter.finish(run.cx)
    }
}

impl Operator for Sort {
    fn open(&mut self, run: &mut Run) -> Result<()> {
        (self.has_more_input, self.next_first, self.wanted) = (true, None, None);
        self.sorter.clear();
        self.input.open(run)
    }

    fn next(&mut self, run: &mut Run) -> Result<bool> {
        loop {
            run.cx.check_cancel()?;
            if let Some((_, mut payload)) = self.sorter.next()? {
                for &id in &self.kept {
                    codec::read_spill_into(&mut payload, &mut run.registers[id.index()])?;
                }
                return Ok(true);
            }
            if !self.has_more_input {
                return Ok(false);
            }
            self.load(run)?;
        }
    }

    fn close(&mut self) {
        self.sorter.clear();
        self.next_first = None;
        recycle(&mut self.key);
        self.input.close();
    }

    fn expect_at_most(&mut self, rows: usize) {
        self.wanted = Some(rows);
    }
}
