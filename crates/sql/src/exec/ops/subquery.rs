//! Subqueries in expressions. Each runs again only when the outer values that it reads have changed.

use std::sync::Arc;

use surety_types::codec::{self, SortOrder};
use surety_types::{Array, Error, Result, RowShape, Value, bail};

use super::{Builder, Producer};
use crate::exec::code::{Code, eval_all};
use crate::exec::hold::{HashRows, RowStore, SortedRows, Sorter, hash_of};
use crate::exec::run::{Memo, Run, check_stack};
use crate::ir::{ColumnId, SubqueryKind};
use crate::plan::Subplan;

pub(in crate::exec) struct Subquery {
    producer: Producer,
    kind: Kind,
    volatile: bool,
    memo: Memo,
    /// The last result, for the kinds that have one of their own.
    value: Value,
}

enum Kind {
    Exists,
    /// With a shape, the row as a record.
    Single(Option<Arc<RowShape>>),
    Array {
        nested: bool,
    },
    /// Tests row after row, and stores them if they are the same each time.
    Tested {
        columns: Vec<ColumnId>,
        test: Code,
        all: bool,
        stored: Option<Box<RowStore>>,
    },
    /// `IN`, over rows that are the same each time.
    Probed(Box<RowSet>),
}

impl Subquery {
    pub(super) fn new(builder: &mut Builder, plan: &Subplan) -> Result<Subquery> {
        let outputs = &plan.rows.outputs;
        let kind = match (&plan.kind, &plan.probe) {
            (SubqueryKind::Exists, _) => Kind::Exists,
            (SubqueryKind::Scalar, _) => Kind::Single(None),
            (SubqueryKind::Row, _) => Kind::Single(Some(RowShape::anonymous(outputs.iter().map(|output| output.ty)))),
            (SubqueryKind::Array, _) => Kind::Array { nested: outputs.iter().any(|output| output.ty.is_array()) },
            (SubqueryKind::Quantified { .. }, Some(probe)) => {
                Kind::Probed(Box::new(RowSet { probe: builder.compiler.all(probe)?, ..RowSet::default() }))
            }
            (SubqueryKind::Quantified { columns, test, all }, None) => Kind::Tested {
                columns: columns.clone(),
                test: builder.compiler.compile(test)?,
                all: *all,
                stored: plan.depends.is_empty().then(Box::default),
            },
        };
        let (producer, memo) = (builder.rows(&plan.rows)?, Memo::new(&plan.depends));
        Ok(Subquery { producer, kind, volatile: plan.volatile && !plan.depends.is_empty(), memo, value: Value::Null })
    }

    fn evaluate(&mut self, run: &mut Run) -> Result<Value> {
        if self.volatile || matches!(self.kind, Kind::Tested { stored: None, .. }) || !self.memo.holds(run) {
            self.memo.forget();
            self.producer.open(run)?;
            self.value = self.start(run)?;
            self.memo.remember(run);
        }
        let (columns, test, all, stored) = match &mut self.kind {
            Kind::Probed(set) => return set.contains(run).map(Value::from),
            Kind::Tested { columns, test, all, stored } => (columns, test, *all, stored),
            _ => return Ok(self.value.clone()),
        };
        let mut result = Value::Bool(all);
        for position in 0.. {
            run.cx.check_cancel()?;
            match stored {
                Some(stored) if position < stored.len() => run.restore(columns, stored.get(position)?),
                _ => {
                    let Some(row) = self.producer.next(run)? else { break };
                    stored.iter_mut().try_for_each(|stored| stored.push(run.cx, row))?;
                    run.restore(columns, row);
                }
            }
            match test.eval(run)? {
                Value::Null => result = Value::Null,
                value if value.bool() != all => return Ok(value),
                _ => {}
            }
        }
        Ok(result)
    }

    /// Does the part of the work that depends only on the subquery's rows.
    fn start(&mut self, run: &mut Run) -> Result<Value> {
        let producer = &mut self.producer;
        Ok(match &mut self.kind {
            Kind::Exists => Value::Bool(producer.next(run)?.is_some()),
            Kind::Single(shape) => {
                let value = match (producer.next(run)?, shape) {
                    (None, _) => return Ok(Value::Null),
                    (Some(row), None) => row[0].clone(),
                    (Some(row), Some(shape)) => Value::checked_record(shape.clone(), row.to_vec())?,
                };
                if producer.next(run)?.is_some() {
                    bail!(CARDINALITY_VIOLATION, "more than one row returned by a subquery used as an expression");
                }
                value
            }
            Kind::Array { nested } => {
                let mut items = Vec::new();
                while let Some(row) = producer.next(run)? {
                    if items.len() == Array::MAX_ITEMS {
                        bail!(PROGRAM_LIMIT_EXCEEDED, "array size exceeds the maximum allowed ({})", Array::MAX_ITEMS);
                    }
                    items.push(row[0].clone());
                }
                if *nested { stack_arrays(&items)? } else { Value::list(items) }
            }
            Kind::Tested { stored, .. } => {
                stored.iter_mut().for_each(|stored| stored.reset(run.work_mem_bytes()));
                Value::Null
            }
            Kind::Probed(set) => set.load(run, producer).map(|()| Value::Null)?,
        })
    }

    pub fn close(&mut self) {
        self.memo.forget();
        self.value = Value::Null;
        match &mut self.kind {
            Kind::Tested { stored: Some(stored), .. } => stored.clear(),
            Kind::Probed(set) => set.clear(),
            _ => {}
        }
        self.producer.close();
    }
}

fn stack_arrays(arrays: &[Value]) -> Result<Value> {
    for array in arrays {
        if array.is_null() {
            bail!(NULL_VALUE_NOT_ALLOWED, "cannot accumulate null arrays");
        } else if arrays[0].array().items().is_empty() {
            bail!(ARRAY_SUBSCRIPT_ERROR, "cannot accumulate empty arrays");
        } else if array.array().dimensions() != arrays[0].array().dimensions() {
            bail!(ARRAY_SUBSCRIPT_ERROR, "cannot accumulate arrays of different dimensionality");
        }
    }
    Array::nest(arrays).map(Value::from)
}

pub(in crate::exec) fn evaluate_subquery(index: usize, run: &mut Run) -> Result<Value> {
    check_stack()?;
    let mut subquery = run.shared.subqueries[index].take().ok_or_else(|| Error::internal("a subquery runs itself"))?;
    let result = subquery.evaluate(run);
    run.shared.subqueries[index] = Some(subquery);
    result
}

/// The rows of a subquery, for the three-valued test of `IN`.
#[derive(Default)]
struct RowSet {
    probe: Vec<Code>,
    /// The rows without NULLs, as far as they fit, and the rest of them by their keys.
    hashed: HashRows,
    overflow: SortedRows,
    /// The rows with NULLs. Of those that have nothing else, one is enough.
    partial: RowStore,
    has_null_row: bool,
    row: Vec<Value>,
    key: Vec<u8>,
}

fn write_key(row: &[Value], key: &mut Vec<u8>) {
    key.clear();
    row.iter().for_each(|value| codec::write_key(value, SortOrder::ASCENDING, key));
}

/// Whether the rows differ only where one has a NULL.
fn may_be_equal(a: &[Value], b: &[Value]) -> bool {
    a.iter().zip(b).all(|(a, b)| a.is_null() || b.is_null() || a == b)
}

impl RowSet {
    fn clear(&mut self) {
        self.hashed.clear();
        self.partial.clear();
        (self.overflow, self.has_null_row) = (SortedRows::default(), false);
    }

    fn load(&mut self, run: &mut Run, producer: &mut Producer) -> Result<()> {
        self.clear();
        self.partial.reset(run.work_mem_bytes());
        let (limit, mut sorter) = (run.hash_mem_bytes(), Sorter::default());
        sorter.start(run.work_mem_bytes(), None);
        while let Some(row) = producer.next(run)? {
            if row.iter().all(Value::is_null) {
                self.has_null_row = true;
            } else if row.iter().any(Value::is_null) {
                self.partial.push(run.cx, row)?;
            } else if !self.hashed.exceeds(limit) {
                self.hashed.insert_new(row);
            } else {
                write_key(row, &mut self.key);
                sorter.push(run.cx, &self.key, |out| row.iter().for_each(|value| codec::write_spill(value, out)))?;
            }
        }
        self.overflow = SortedRows::new(run.cx, sorter)?;
        Ok(())
    }

    fn contains(&mut self, run: &mut Run) -> Result<Option<bool>> {
        eval_all(&self.probe, run, &mut self.row)?;
        let row = &self.row;
        let is_whole = !row.iter().any(Value::is_null);
        if is_whole {
            if self.hashed.find(hash_of(row, 0), row).is_some() {
                return Ok(Some(true));
            }
            if self.overflow.len() > 0 {
                write_key(row, &mut self.key);
                if self.overflow.contains(&self.key)? {
                    return Ok(Some(true));
                }
            }
        }
        let mut unknown = self.has_null_row;
        unknown = unknown || (!is_whole && (0..self.hashed.len()).any(|at| may_be_equal(row, self.hashed.row(at))));
        let overflow = if is_whole { 0 } else { self.overflow.len() };
        for position in 0..self.partial.len() + overflow {
            if unknown {
                break;
            }
            run.cx.check_cancel()?;
            unknown = match position.checked_sub(self.partial.len()) {
                None => may_be_equal(row, self.partial.get(position)?),
                Some(position) => {
                    let (_, mut payload) = self.overflow.get(position)?;
                    let other: Vec<Value> =
                        row.iter().map(|_| codec::read_spill(&mut payload)).collect::<Result<_>>()?;
                    may_be_equal(row, &other)
                }
            };
        }
        Ok((!unknown).then_some(false))
    }
}
