//! The operators that work a row at a time and hold none back.

use surety_types::{Result, Value, bail};

use super::{Builder, Input, Operator, Producer};
use crate::exec::code::{Code, all_hold, eval_all};
use crate::exec::run::Run;
use crate::ir::{ColumnId, Expr};
use crate::plan::Node;

/// Passes on the rows of its input that a step accepts.
struct Stream<Step> {
    input: Input,
    step: Step,
    keeps_all_rows: bool,
}

impl<Step: FnMut(&mut Run) -> Result<bool> + Send> Operator for Stream<Step> {
    fn open(&mut self, run: &mut Run) -> Result<()> {
        self.input.open(run)
    }

    fn next(&mut self, run: &mut Run) -> Result<bool> {
        while self.input.next(run)? {
            if (self.step)(run)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn close(&mut self) {
        self.input.close();
    }

    fn expect_at_most(&mut self, rows: usize) {
        if self.keeps_all_rows {
            self.input.expect_at_most(rows);
        }
    }
}

pub(super) fn filter(builder: &mut Builder, node: &Node, conditions: &[Expr]) -> Result<Input> {
    let conditions = builder.compiler.all(conditions)?;
    let step = move |run: &mut Run| all_hold(&conditions, run);
    Ok(Box::new(Stream { input: builder.input(node)?, step, keeps_all_rows: false }))
}

pub(super) fn compute(builder: &mut Builder, node: &Node, exprs: &[(ColumnId, Expr)]) -> Result<Input> {
    let ids: Vec<ColumnId> = exprs.iter().map(|&(id, _)| id).collect();
    let codes = builder.compiler.all(exprs.iter().map(|(_, expr)| expr))?;
    let step = move |run: &mut Run| {
        for (id, code) in ids.iter().zip(&codes) {
            run.registers[id.index()] = code.eval(run)?;
        }
        Ok(true)
    };
    Ok(Box::new(Stream { input: builder.input(node)?, step, keeps_all_rows: true }))
}

struct Gate {
    input: Input,
    conditions: Vec<Code>,
    is_open: bool,
}

pub(super) fn gate(builder: &mut Builder, node: &Node, conditions: &[Expr]) -> Result<Input> {
    Ok(Box::new(Gate { input: builder.input(node)?, conditions: builder.compiler.all(conditions)?, is_open: false }))
}

impl Operator for Gate {
    fn open(&mut self, run: &mut Run) -> Result<()> {
        self.is_open = all_hold(&self.conditions, run)?;
        if self.is_open { self.input.open(run) } else { Ok(()) }
    }

    fn next(&mut self, run: &mut Run) -> Result<bool> {
        Ok(self.is_open && self.input.next(run)?)
    }

    fn close(&mut self) {
        self.input.close();
    }
}

/// Notices where the keys of sorted rows change.
pub(super) struct Boundaries {
    keys: Vec<Code>,
    previous: Vec<Value>,
    current: Vec<Value>,
    has_previous: bool,
}

impl Boundaries {
    pub fn new<'e>(builder: &mut Builder, keys: impl IntoIterator<Item = &'e Expr>) -> Result<Boundaries> {
        Ok(Boundaries {
            keys: builder.compiler.all(keys)?,
            previous: Vec::new(),
            current: Vec::new(),
            has_previous: false,
        })
    }

    pub fn is_keyless(&self) -> bool {
        self.keys.is_empty()
    }

    pub fn reset(&mut self) {
        self.has_previous = false;
    }

    /// Whether the row in the registers is the first, or differs from the one before.
    #[inline]
    pub fn is_new(&mut self, run: &mut Run) -> Result<bool> {
        eval_all(&self.keys, run, &mut self.current)?;
        let is_new = !self.has_previous || self.current != self.previous;
        if is_new {
            std::mem::swap(&mut self.current, &mut self.previous);
            self.has_previous = true;
        }
        Ok(is_new)
    }
}

struct Unique {
    input: Input,
    keys: Boundaries,
}

pub(super) fn unique(builder: &mut Builder, node: &Node, keys: &[Expr]) -> Result<Input> {
    Ok(Box::new(Unique { input: builder.input(node)?, keys: Boundaries::new(builder, keys)? }))
}

impl Operator for Unique {
    fn open(&mut self, run: &mut Run) -> Result<()> {
        self.keys.reset();
        self.input.open(run)
    }

    fn next(&mut self, run: &mut Run) -> Result<bool> {
        while self.input.next(run)? {
            if self.keys.is_new(run)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn close(&mut self) {
        self.input.close();
    }
}

struct Limit {
    input: Input,
    offset: Option<Code>,
    count: Option<Code>,
    /// Without keys unless the statement says WITH TIES.
    ties: Boundaries,
    to_skip: u64,
    remaining: u64,
    gives_nothing: bool,
}

pub(super) fn limit(
    builder: &mut Builder,
    node: &Node,
    offset: Option<&Expr>,
    count: Option<&Expr>,
    ties: &[Expr],
) -> Result<Input> {
    Ok(Box::new(Limit {
        input: builder.input(node)?,
        offset: builder.compiler.optional(offset)?,
        count: builder.compiler.optional(count)?,
        ties: Boundaries::new(builder, ties)?,
        to_skip: 0,
        remaining: 0,
        gives_nothing: false,
    }))
}

impl Operator for Limit {
    fn open(&mut self, run: &mut Run) -> Result<()> {
        let mut number = |code: &Option<Code>| -> Result<Option<i64>> {
            Ok(code.as_ref().map(|code| code.eval(run)).transpose()?.and_then(|value| value.non_null().map(Value::int)))
        };
        let Ok(offset) = u64::try_from(number(&self.offset)?.unwrap_or(0)) else {
            bail!(INVALID_ROW_COUNT_IN_RESULT_OFFSET_CLAUSE, "OFFSET must not be negative");
        };
        let Ok(count) = number(&self.count)?.map(u64::try_from).transpose() else {
            bail!(INVALID_ROW_COUNT_IN_LIMIT_CLAUSE, "LIMIT must not be negative");
        };
        (self.to_skip, self.remaining, self.gives_nothing) = (offset, count.unwrap_or(u64::MAX), count == Some(0));
        if self.gives_nothing {
            return Ok(());
        }
        self.ties.reset();
        self.input.open(run)?;
        if let Some(count) = count.filter(|_| self.ties.is_keyless()) {
            self.input.expect_at_most(usize::try_from(offset + count).unwrap_or(usize::MAX));
        }
        Ok(())
    }

    fn next(&mut self, run: &mut Run) -> Result<bool> {
        if self.gives_nothing {
            return Ok(false);
        }
        if self.remaining == 0 {
            return Ok(!self.ties.is_keyless() && self.input.next(run)? && !self.ties.is_new(run)?);
        }
        while self.input.next(run)? {
            if self.to_skip > 0 {
                self.to_skip -= 1;
                continue;
            }
            self.remaining -= 1;
            if self.remaining == 0 {
                self.ties.is_new(run)?;
            }
            return Ok(true);
        }
        Ok(false)
    }

    fn close(&mut self) {
        self.input.close();
    }
}

struct Append {
    inputs: Vec<Producer>,
    columns: Vec<ColumnId>,
    current: usize,
}

pub(super) fn append(builder: &mut Builder, node: &Node, columns: &[ColumnId], sources: &[Vec<Expr>]) -> Result<Input> {
    let inputs = node.inputs.iter().zip(sources).map(|(input, outputs)| builder.producer(input, outputs));
    Ok(Box::new(Append { inputs: inputs.collect::<Result<_>>()?, columns: columns.to_vec(), current: 0 }))
}

impl Operator for Append {
    fn open(&mut self, run: &mut Run) -> Result<()> {
        self.current = 0;
        self.inputs[0].open(run)
    }

    fn next(&mut self, run: &mut Run) -> Result<bool> {
        loop {
            if let Some(row) = self.inputs[self.current].next(run)? {
                run.restore(&self.columns, row);
                return Ok(true);
            }
            self.current += 1;
            match self.inputs.get_mut(self.current) {
                Some(input) => input.open(run)?,
                None => return Ok(false),
            }
        }
    }

    fn close(&mut self) {
        self.inputs.iter_mut().for_each(Producer::close);
    }
}
