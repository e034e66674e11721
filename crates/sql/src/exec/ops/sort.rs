//! Sorts rows by their keys' bytes.

use surety_types::Result;
use surety_types::codec::{self, SortOrder};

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

struct Sort {
    input: Input,
    keys: SortKeys,
    kept: Vec<ColumnId>,
    sorter: Sorter,
    wanted: Option<usize>,
    loaded: bool,
    key: Vec<u8>,
}

pub(super) fn build(builder: &mut Builder, node: &Node, keys: &[SortKey]) -> Result<Input> {
    Ok(Box::new(Sort {
        input: builder.input(node)?,
        keys: SortKeys::new(builder, keys)?,
        kept: node.kept.clone(),
        sorter: Sorter::default(),
        wanted: None,
        loaded: false,
        key: Vec::new(),
    }))
}

impl Sort {
    fn load(&mut self, run: &mut Run) -> Result<()> {
        self.sorter.start(run.work_mem_bytes(), self.wanted);
        while self.input.next(run)? {
            self.keys.write(run, &mut self.key)?;
            let payload = |out: &mut Vec<u8>| self.kept.iter().for_each(|&id| codec::write_spill(run.get(id), out));
            self.sorter.push(run.cx, &self.key, payload)?;
        }
        self.loaded = true;
        self.sorter.finish(run.cx)
    }
}

impl Operator for Sort {
    fn open(&mut self, run: &mut Run) -> Result<()> {
        (self.loaded, self.wanted) = (false, None);
        self.input.open(run)
    }

    fn next(&mut self, run: &mut Run) -> Result<bool> {
        if !self.loaded {
            self.load(run)?;
        }
        run.cx.check_cancel()?;
        let Some((_, mut payload)) = self.sorter.next()? else { return Ok(false) };
        for &id in &self.kept {
            run.set(id, codec::read_spill(&mut payload)?);
        }
        Ok(true)
    }

    fn close(&mut self) {
        self.sorter.clear();
        recycle(&mut self.key);
        self.input.close();
    }

    fn expect_at_most(&mut self, rows: usize) {
        self.wanted = Some(rows);
    }
}
