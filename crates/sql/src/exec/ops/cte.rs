//! Common table expressions: those whose rows are shared, and the rounds of a recursive one.

use surety_types::{Error, Result, Value};

use super::{Builder, Input, Operator, Producer};
use crate::exec::hold::{HashRows, RowStore};
use crate::exec::run::{Memo, Run, check_stack};
use crate::ir::ColumnId;
use crate::plan::CtePlan;

/// Runs only as far as its readers ask, which lets a LIMIT end an endless recursion.
pub(in crate::exec) struct Cte {
    producer: Producer,
    writes: bool,
    memo: Memo,
    rows: RowStore,
}

impl Cte {
    pub(super) fn new(builder: &mut Builder, plan: &CtePlan) -> Result<Cte> {
        let (producer, memo) = (builder.rows(&plan.rows)?, Memo::new(&plan.depends));
        Ok(Cte { producer, writes: plan.writes, memo, rows: RowStore::default() })
    }

    fn open(&mut self, run: &mut Run) -> Result<()> {
        if !self.memo.holds(run) {
            self.rows.reset(run.work_mem_bytes());
            self.producer.open(run)?;
            self.memo.remember(run);
        }
        Ok(())
    }

    fn read(&mut self, run: &mut Run, position: u64, columns: &[ColumnId]) -> Result<bool> {
        if position == self.rows.len() {
            let Some(row) = self.producer.next(run)? else { return Ok(false) };
            self.rows.push(run.cx, row)?;
        }
        run.restore(columns, self.rows.get(position)?);
        Ok(true)
    }

    pub fn close(&mut self) {
        self.memo.forget();
        self.rows.clear();
        self.producer.close();
    }
}

fn with_cte<T>(run: &mut Run, index: usize, work: impl FnOnce(&mut Cte, &mut Run) -> Result<T>) -> Result<T> {
    check_stack()?;
    let mut cte = run.shared.ctes[index].take().ok_or_else(|| Error::internal("a WITH query reads itself"))?;
    let result = work(&mut cte, run);
    run.shared.ctes[index] = Some(cte);
    result
}

/// Completes the writes in WITH that the main statement has not read to their end. As in PostgreSQL, the last goes
/// first.
#[inline]
pub(in crate::exec) fn finish_writes(run: &mut Run) -> Result<()> {
    (0..run.shared.ctes.len()).rev().try_for_each(|index| {
        with_cte(run, index, |cte, run| {
            if cte.writes {
                cte.open(run)?;
                while let Some(row) = cte.producer.next(run)? {
                    cte.rows.push(run.cx, row)?;
                }
            }
            Ok(())
        })
    })
}

enum Store {
    Cte(usize),
    WorkTable(usize),
}

struct StoreScan {
    store: Store,
    columns: Vec<ColumnId>,
    position: u64,
}

pub(super) fn scan(cte: usize, columns: &[ColumnId]) -> Input {
    Box::new(StoreScan { store: Store::Cte(cte), columns: columns.to_vec(), position: 0 })
}

pub(super) fn work_table(table: usize, columns: &[ColumnId]) -> Input {
    Box::new(StoreScan { store: Store::WorkTable(table), columns: columns.to_vec(), position: 0 })
}

impl Operator for StoreScan {
    fn open(&mut self, run: &mut Run) -> Result<()> {
        self.position = 0;
        match self.store {
            Store::Cte(index) => with_cte(run, index, Cte::open),
            Store::WorkTable(_) => Ok(()),
        }
    }

    fn next(&mut self, run: &mut Run) -> Result<bool> {
        run.cx.check_cancel()?;
        let position = self.position;
        self.position += 1;
        match self.store {
            Store::Cte(index) => with_cte(run, index, |cte, run| cte.read(run, position, &self.columns)),
            Store::WorkTable(index) if position < run.shared.work_tables[index].len() => {
                let row = run.shared.work_tables[index].get(position)?;
                self.columns.iter().zip(row).for_each(|(id, value)| run.registers[id.index()] = value.clone());
                Ok(true)
            }
            Store::WorkTable(_) => Ok(false),
        }
    }

    fn close(&mut self) {}
}

struct Recursive {
    /// The base and the step.
    sides: [Producer; 2],
    in_step: bool,
    table: usize,
    round_register: ColumnId,
    /// Never starts over, so that what an earlier round has cached is never taken for current.
    round: i64,
    columns: Vec<ColumnId>,
    /// The rows of this round.
    found: RowStore,
    /// Every row so far, for UNION without ALL.
    seen: Option<HashRows>,
}

pub(super) fn recursive(sides: [Producer; 2], table: usize, round: ColumnId, all: bool, columns: &[ColumnId]) -> Input {
    let (columns, found, seen) = (columns.to_vec(), RowStore::default(), (!all).then(HashRows::default));
    Box::new(Recursive { sides, in_step: false, table, round_register: round, round: 0, columns, found, seen })
}

impl Operator for Recursive {
    fn open(&mut self, run: &mut Run) -> Result<()> {
        self.in_step = false;
        self.found.reset(run.work_mem_bytes());
        self.seen.iter_mut().for_each(HashRows::clear);
        self.sides[0].open(run)
    }

    fn next(&mut self, run: &mut Run) -> Result<bool> {
        loop {
            while let Some(row) = self.sides[usize::from(self.in_step)].next(run)? {
                if self.seen.as_mut().is_none_or(|seen| seen.insert_new(row)) {
                    self.found.push(run.cx, row)?;
                    run.restore(&self.columns, row);
                    return Ok(true);
                }
            }
            if self.found.is_empty() {
                return Ok(false);
            }
            std::mem::swap(&mut self.found, &mut run.shared.work_tables[self.table]);
            self.found.reset(run.work_mem_bytes());
            self.round += 1;
            run.set(self.round_register, Value::Int(self.round));
            self.in_step = true;
            self.sides[1].open(run)?;
        }
    }

    fn close(&mut self) {
        self.found.clear();
        self.seen.iter_mut().for_each(HashRows::clear);
        self.sides.iter_mut().for_each(Producer::close);
    }
}
