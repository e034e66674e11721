//! What operators and expressions work on while a statement runs.

use surety_engine::{FileId, RowBuf, RowId, Snapshot};
use surety_types::{Error, Result, Value};

use super::hold::RowStore;
use super::ops::{Cte, Subquery};
use crate::ir::ColumnId;
use crate::session::Context;

pub(super) struct Run<'a> {
    pub cx: &'a mut Context,
    pub registers: &'a mut [Value],
    pub shared: &'a mut Shared,
}

/// The state of a run that belongs to no single operator.
#[derive(Default)]
pub(super) struct Shared {
    /// Present between the start and the stop.
    pub snapshot: Option<Snapshot>,
    /// The values of expressions that are the same throughout a run, once they are known.
    pub constants: Vec<Option<Value>>,
    /// These two are taken out while they run.
    pub subqueries: Vec<Option<Box<Subquery>>>,
    pub ctes: Vec<Option<Box<Cte>>>,
    pub work_tables: Vec<RowStore>,
    /// The last row that a scan found for UPDATE or DELETE, which saves fetching it again.
    pub target: Option<(FileId, RowId)>,
    pub target_row: RowBuf,
}

impl Shared {
    #[inline]
    pub fn snapshot(&self) -> &Snapshot {
        self.snapshot.as_ref().expect("operators run only between a start and a stop")
    }

    pub fn close(&mut self) {
        self.constants.fill(None);
        self.subqueries.iter_mut().flatten().for_each(|subquery| subquery.close());
        self.ctes.iter_mut().flatten().for_each(|cte| cte.close());
        self.work_tables.iter_mut().for_each(RowStore::clear);
        (self.snapshot, self.target) = (None, None);
    }
}

impl Run<'_> {
    #[inline]
    pub fn get(&self, id: ColumnId) -> &Value {
        &self.registers[id.index()]
    }

    #[inline]
    pub fn set(&mut self, id: ColumnId, value: Value) {
        self.registers[id.index()] = value;
    }

    /// Appends the values of these registers.
    #[inline]
    pub fn save(&self, ids: &[ColumnId], out: &mut Vec<Value>) {
        out.extend(ids.iter().map(|&id| self.get(id).clone()));
    }

    #[inline]
    pub fn restore(&mut self, ids: &[ColumnId], values: &[Value]) {
        ids.iter().zip(values).for_each(|(&id, value)| self.set(id, value.clone()));
    }

    pub fn set_null(&mut self, ids: &[ColumnId]) {
        ids.iter().for_each(|&id| self.set(id, Value::Null));
    }

    pub fn work_mem_bytes(&self) -> usize {
        self.cx.settings().work_mem_bytes
    }

    pub fn hash_mem_bytes(&self) -> usize {
        (self.work_mem_bytes() as f64 * self.cx.settings().hash_mem_multiplier) as usize
    }
}

/// Tells whether rows made earlier in this run still hold, because the registers that they depend on are unchanged.
pub(super) struct Memo {
    depends: Vec<ColumnId>,
    seen: Vec<Value>,
    valid: bool,
}

impl Memo {
    pub fn new(depends: &[ColumnId]) -> Memo {
        Memo { depends: depends.to_vec(), seen: Vec::new(), valid: false }
    }

    #[inline]
    pub fn holds(&self, run: &Run) -> bool {
        self.valid && self.depends.iter().zip(&self.seen).all(|(&id, seen)| run.get(id).is_identical(seen))
    }

    pub fn remember(&mut self, run: &Run) {
        self.seen.clear();
        run.save(&self.depends, &mut self.seen);
        self.valid = true;
    }

    pub fn forget(&mut self) {
        self.seen.clear();
        self.valid = false;
    }
}

#[inline]
pub(super) fn check_stack() -> Result<()> {
    if surety_os::stack::is_low() { Err(Error::stack_depth()) } else { Ok(()) }
}

/// How many levels of operators or expressions may run between two looks at the stack.
pub(super) const LEVELS_PER_STACK_CHECK: usize = 8;
