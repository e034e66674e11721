//! The operators of a running plan.
//!
//! An operator announces a row by leaving its values in their registers. Two rules make that safe:
//!
//! 1. An input may count on its registers being as it left them. Whoever overwrites them with another row puts them
//!    back before pulling from that input again.
//! 2. `open` may come at any time, and starts the operator over.

mod aggregate;
mod build;
mod cte;
mod hash_join;
mod index_ranges;
mod instead;
mod lock;
mod merge;
mod merge_append;
mod modify;
mod nested_loop;
mod sample;
mod scan;
mod sort;
mod sources;
mod streaming;
mod subquery;
mod system_scan;
mod window;

use surety_types::{Result, Value};

pub(super) use self::build::{Builder, Measure, Measures};
pub(super) use self::cte::{Cte, finish_writes};
pub(crate) use self::index_ranges::like_range;
pub(crate) use self::scan::current_version;
pub(super) use self::subquery::{Subquery, evaluate_subquery};
use super::code::{Code, eval_all};
use super::run::Run;

pub(super) trait Operator: Send {
    fn open(&mut self, run: &mut Run) -> Result<()>;

    /// False at the end, after which it is not called again before `open`.
    fn next(&mut self, run: &mut Run) -> Result<bool>;

    /// Ends the run: forgets all rows, and gives back files and large buffers.
    fn close(&mut self);

    /// Says, after `open`, that no more than this many rows will be pulled.
    fn expect_at_most(&mut self, _rows: usize) {}
}

type Input = Box<dyn Operator>;

/// An operator together with the expressions that make whole rows of its registers.
pub(super) struct Producer {
    input: Input,
    outputs: Vec<Code>,
    row: Vec<Value>,
    exhausted: bool,
}

impl Producer {
    #[inline]
    pub fn open(&mut self, run: &mut Run) -> Result<()> {
        self.exhausted = false;
        self.input.open(run)
    }

    #[inline]
    pub fn next(&mut self, run: &mut Run) -> Result<Option<&[Value]>> {
        self.exhausted = self.exhausted || !self.input.next(run)?;
        if self.exhausted {
            return Ok(None);
        }
        eval_all(&self.outputs, run, &mut self.row)?;
        Ok(Some(&self.row))
    }

    pub fn close(&mut self) {
        self.row.clear();
        self.input.close();
    }
}
