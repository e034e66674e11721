//! Fires a table's triggers, in the order of their names.
//!
//! A BEFORE trigger runs on the spot. An AFTER trigger whose condition holds becomes an event, which runs with the
//! statement's foreign-key checks, or for a deferred constraint trigger before the commit or PREPARE. A transition
//! table is a list of row ids that the statement gathers. A view comes as a table that has no file.

use std::sync::Arc;

use surety_engine::{Row, RowBuf, RowId};
use surety_types::{CastContext, Error, Field, Result, RowShape, Type, Value, apply_modifier, error};

use super::reader::{RowReader, ascending};
use crate::bind::ExprUse;
use crate::catalog::{self, TableDef, TriggerDef, TriggerOperation as Operation, TriggerTime};
use crate::exec::constraints::{Event, Happening};
use crate::exec::{RowExpr, RowStore, nested, using};
use crate::session::{Context, EngineResult};

/// What a trigger's function is told.
pub(crate) struct TriggerCall<'a> {
    pub name: &'a str,
    /// "BEFORE", "AFTER" or "INSTEAD OF".
    pub when: &'static str,
    /// "ROW" or "STATEMENT".
    pub level: &'static str,
    pub operation: &'static str,
    pub table: &'a Arc<TableDef>,
    pub args: &'a [String],
    /// Records of the table's live columns, or NULL.
    pub old: Value,
    pub new: Value,
    pub transition_tables: Vec<TransitionTable>,
}

/// The versions that a statement has made, or ended.
#[derive(Clone)]
pub(crate) struct TransitionTable {
    pub name: String,
    pub table: Arc<TableDef>,
    rows: Arc<Vec<RowId>>,
}

impl TransitionTable {
    /// Each row is one record.
    pub fn read(&self, cx: &mut Context) -> Result<RowStore> {
        let (reader, shape) = (RowReader::new(cx, &self.table)?, shape_of(&self.table));
        let mut rows = RowStore::new(cx.settings().work_mem_bytes);
        for &id in self.rows.iter() {
            cx.check_cancel()?;
            rows.push(cx, &[record(&self.table, &shape, &fetch(cx, &reader, id)?)])?;
        }
        Ok(rows)
    }
}

pub(crate) fn shape_of(table: &TableDef) -> Arc<RowShape> {
    let fields = table.live_columns().map(|(_, column)| Field { name: column.name.clone(), ty: column.ty });
    Arc::new(RowShape { ty: Type::composite(table.oid), fields: fields.collect() })
}

fn record(table: &TableDef, shape: &Arc<RowShape>, values: &[Value]) -> Value {
    Value::record(shape.clone(), table.live_columns().map(|(position, _)| values[position].clone()).collect())
}

fn fetch(cx: &Context, reader: &RowReader, id: RowId) -> Result<Vec<Value>> {
    let (mut row, mut values) = (RowBuf::default(), Vec::new());
    if !reader.heap().fetch_version(&cx.engine, None, id, &mut row).sql()? {
        return Err(Error::internal("a trigger's row has vanished"));
    }
    reader.read_all(row.row(), &mut values).map(|()| values)
}

struct Trigger {
    definition: Arc<TriggerDef>,
    /// With the positions that it reads, in either row.
    condition: Option<(RowExpr, Vec<usize>)>,
}

pub(crate) struct Triggers {
    table: Arc<TableDef>,
    /// `None` for a view.
    reader: Option<RowReader>,
    shape: Arc<RowShape>,
    all: Vec<Trigger>,
}

/// A write, as far as it decides which triggers it concerns.
#[derive(Clone, Copy)]
pub(crate) struct Occasion<'a> {
    pub operation: Operation,
    /// For an UPDATE, by position.
    pub assigned: &'a [bool],
}

impl<'a> Occasion<'a> {
    pub const INSERT: Self = Occasion { operation: Operation::Insert, assigned: &[] };
    pub const DELETE: Self = Occasion { operation: Operation::Delete, assigned: &[] };

    pub fn update(assigned: &'a [bool]) -> Self {
        Occasion { operation: Operation::Update, assigned }
    }
}

impl Trigger {
    /// `rows` are the old row's values, then the new one's.
    fn is_due(&self, cx: &mut Context, rows: &[Value]) -> Result<bool> {
        self.condition.as_ref().map_or(Ok(true), |(condition, _)| Ok(condition.eval(cx, rows)?.is_true()))
    }
}

impl Triggers {
    /// `None` if the table has none.
    pub fn new(cx: &mut Context, table: &Arc<TableDef>) -> Result<Option<Box<Triggers>>> {
        if table.triggers.is_empty() {
            return Ok(None);
        }
        let (mut all, width) = (Vec::new(), table.columns.len());
        for definition in &table.triggers {
            let mut condition = None;
            if let Some(stored) = &definition.condition {
                let expr = RowExpr::bound(catalog::bind_as(cx, table, stored, ExprUse::TriggerWhen, None))?;
                let positions = ascending(expr.columns(2 * width).map(|id| id % width));
                condition = Some((expr, positions));
            }
            all.push(Trigger { definition: definition.clone(), condition });
        }
        let reader = cx.catalog.table(table.oid).map(|_| RowReader::new(cx, table)).transpose()?;
        Ok(Some(Box::new(Triggers { table: table.clone(), reader, shape: shape_of(table), all })))
    }

    fn reader(&self) -> Result<&RowReader> {
        self.reader.as_ref().ok_or_else(|| Error::internal("a view has no stored rows"))
    }

    fn concerned<'s>(
        &'s self,
        cx: &Context,
        occasion: Occasion<'s>,
        when: TriggerTime,
        for_each_row: bool,
    ) -> impl Iterator<Item = &'s Trigger> + use<'s> {
        let is_replica = cx.settings().is_replica;
        let is_assigned = move |&position: &usize| {
            let mut inputs = self.table.columns[position]
                .default
                .expression()
                .into_iter()
                .flat_map(|expr| expr.columns_of(self.table.oid));
            occasion.assigned[position] || inputs.any(|input| occasion.assigned[input])
        };
        self.all.iter().filter(move |Trigger { definition, .. }| {
            (definition.when, definition.for_each_row) == (when, for_each_row)
                && definition.operations.contains(&occasion.operation)
                && definition.is_enabled(is_replica)
                && (occasion.operation != Operation::Update
                    || definition.columns.is_empty()
                    || definition.columns.iter().any(is_assigned))
        })
    }

    fn record(&self, values: &[Value]) -> Value {
        record(&self.table, &self.shape, values)
    }

    fn call(
        &self,
        cx: &mut Context,
        trigger: &TriggerDef,
        operation: Operation,
        old: Value,
        new: Value,
    ) -> Result<Value> {
        let names = [&trigger.old_table, &trigger.new_table].into_iter().enumerate();
        let transition_tables = names.filter_map(|(side, name)| {
            let name = name.clone()?;
            Some(TransitionTable {
                name,
                table: self.table.clone(),
                rows: cx.pending.transition(self.table.oid, operation)[side].clone(),
            })
        });
        let transition_tables = transition_tables.collect();
        let (name, when, level, operation) =
            (&trigger.name, trigger.when.keyword(), trigger.level(), operation.keyword());
        let call = TriggerCall {
            name,
            when,
            level,
            operation,
            table: &self.table,
            args: &trigger.args,
            old,
            new,
            transition_tables,
        };
        crate::exec::run::check_stack()?;
        cx.pending.trigger_depth += 1;
        let result =
            using(cx, self.table.oid, |cx| nested(cx, |cx| crate::routine::call_trigger(cx, trigger.function, &call)));
        cx.pending.trigger_depth -= 1;
        result
    }

    /// A statement's triggers fire once, however many of its parts and actions write to the table in the same way.
    pub fn before_statement(&self, cx: &mut Context, occasion: Occasion) -> Result<()> {
        if !self.all.iter().any(|trigger| !trigger.definition.for_each_row)
            || !cx.pending.begins(self.table.oid, occasion.operation)
        {
            return Ok(());
        }
        for trigger in self.concerned(cx, occasion, TriggerTime::Before, false) {
            if trigger.is_due(cx, &[])? {
                self.call(cx, &trigger.definition, occasion.operation, Value::Null, Value::Null)?;
            }
        }
        Ok(())
    }

    pub fn after_statement(&self, cx: &mut Context, occasion: Occasion) -> Result<()> {
        for trigger in self.concerned(cx, occasion, TriggerTime::After, false) {
            if trigger.is_due(cx, &[])? {
                cx.pending.push_ending(self.table.oid, trigger.definition.oid, occasion.operation);
            }
        }
        Ok(())
    }

    pub fn has_before_row(&self, cx: &Context, occasion: Occasion) -> bool {
        self.concerned(cx, occasion, TriggerTime::Before, true).next().is_some()
    }

    /// Lets the triggers change `new`, which for an UPDATE has only the assigned columns on entry, and is empty for a
    /// DELETE. Returns `None` if one cancels the write, else by position whether the column is to be written.
    pub fn before_row(
        &self,
        cx: &mut Context,
        occasion: Occasion,
        old: Option<Row>,
        new: &mut [Value],
    ) -> Result<Option<Vec<bool>>> {
        let (width, operation) = (self.table.columns.len(), occasion.operation);
        let mut rows = vec![Value::Null; width];
        old.map_or(Ok(()), |old| self.reader()?.read_all(old, &mut rows))?;
        for (position, (value, column)) in new.iter().zip(&self.table.columns).enumerate() {
            let is_kept = occasion.assigned.get(position) == Some(&false) && !column.is_generated();
            rows.push(if is_kept {
                rows[position].clone()
            } else if column.is_generated() {
                Value::Null
            } else {
                value.clone()
            });
        }
        for trigger in self.concerned(cx, occasion, TriggerTime::Before, true) {
            if !trigger.is_due(cx, &rows)? {
                continue;
            }
            let (before, after) = rows.split_at_mut(width);
            let records =
                (old.map(|_| self.record(before)), (operation != Operation::Delete).then(|| self.record(after)));
            match self.call(cx, &trigger.definition, operation, records.0.into(), records.1.into())? {
                Value::Null => return Ok(None),
                _ if operation == Operation::Delete => {}
                returned => self.take_row(&returned, after)?,
            }
        }
        let (before, after) = rows.split_at_mut(width);
        new.swap_with_slice(after);
        Ok(Some(before.iter().zip(&*new).map(|(before, after)| !before.is_identical(after)).collect()))
    }

    /// Has the triggers of a view do the write. The rows are records, or NULL. Gives the one that RETURNING shows, or
    /// NULL if a trigger says that it did nothing.
    pub fn instead_of_row(&self, cx: &mut Context, occasion: Occasion, old: &Value, mut new: Value) -> Result<Value> {
        let deletes = occasion.operation == Operation::Delete;
        for trigger in self.concerned(cx, occasion, TriggerTime::InsteadOf, true) {
            match self.call(cx, &trigger.definition, occasion.operation, old.clone(), new.clone())? {
                Value::Null => return Ok(Value::Null),
                _ if deletes => {}
                returned => {
                    let mut row = vec![Value::Null; self.table.columns.len()];
                    self.take_row(&returned, &mut row)?;
                    new = self.record(&row);
                }
            }
        }
        Ok(if deletes { old.clone() } else { new })
    }

    pub fn instead_of_insert(&self, cx: &mut Context, row: &[Value]) -> Result<()> {
        self.instead_of_row(cx, Occasion::INSERT, &Value::Null, self.record(row)).map(drop)
    }

    fn take_row(&self, returned: &Value, row: &mut [Value]) -> Result<()> {
        let fits = |fields: &[Field]| {
            fields.len() == self.shape.fields.len() && fields.iter().zip(&self.shape.fields).all(|(a, b)| a.ty.is(b.ty))
        };
        let record = match returned {
            Value::Record(record) if fits(&record.shape.fields) => record,
            _ => {
                return Err(error!(
                    DATATYPE_MISMATCH,
                    "returned row structure does not match the structure of the triggering table"
                ));
            }
        };
        for (((position, column), field), value) in
            self.table.live_columns().zip(&record.shape.fields).zip(&record.values)
        {
            row[position] = match field.ty == column.ty {
                true => value.clone(),
                false => apply_modifier(value.clone(), column.ty, CastContext::Assignment)?,
            };
        }
        Ok(())
    }

    pub fn after_row(
        &self,
        cx: &mut Context,
        occasion: Occasion,
        old: Option<(RowId, Row)>,
        new: Option<(RowId, Row)>,
    ) -> Result<()> {
        let width = self.table.columns.len();
        let gathers =
            |trigger: &TriggerDef| trigger.has_transition_tables() && trigger.operations == [occasion.operation];
        if self.all.iter().any(|trigger| gathers(&trigger.definition)) {
            for (rows, version) in cx.pending.transition(self.table.oid, occasion.operation).iter_mut().zip([old, new])
            {
                Arc::make_mut(rows).extend(version.map(|(id, _)| id));
            }
        }
        for trigger in self.concerned(cx, occasion, TriggerTime::After, true) {
            if let Some((_, positions)) = &trigger.condition {
                let mut rows = vec![Value::Null; 2 * width];
                for (version, first) in [(old, 0), (new, width)] {
                    version
                        .map_or(Ok(()), |(_, row)| self.reader()?.read_columns(row, positions, &mut rows[first..]))?;
                }
                if !trigger.is_due(cx, &rows)? {
                    continue;
                }
            }
            let what = Happening::Written { old: old.map(|(id, _)| id), new: new.map(|(id, _)| id), role: cx.role() };
            cx.pending.push(Event { table: self.table.oid, constraint: trigger.definition.oid, what });
        }
        Ok(())
    }

    /// Runs an AFTER trigger's event.
    pub(in crate::exec) fn fire(&self, cx: &mut Context, trigger: &TriggerDef, what: Happening) -> Result<()> {
        let (operation, old, new) = match what {
            Happening::Ended { operation, .. } => (operation, None, None),
            Happening::Written { old: None, new, .. } => (Operation::Insert, None, new),
            Happening::Written { old, new: None, .. } => (Operation::Delete, old, None),
            Happening::Written { old, new, .. } => (Operation::Update, old, new),
            _ => return Err(Error::internal("the event is not a trigger's")),
        };
        let record = |id: Option<RowId>| {
            id.map_or(Ok(Value::Null), |id| Ok::<_, Error>(self.record(&fetch(cx, self.reader()?, id)?)))
        };
        let (old, new) = (record(old)?, record(new)?);
        self.call(cx, trigger, operation, old, new).map(drop)
    }
}

/// Runs `truncate` between the tables' BEFORE and AFTER TRUNCATE triggers.
pub(crate) fn around_truncate(
    cx: &mut Context,
    tables: &[Arc<TableDef>],
    truncate: impl FnOnce(&mut Context) -> Result<()>,
) -> Result<()> {
    let occasion = Occasion { operation: Operation::Truncate, assigned: &[] };
    let all: Vec<_> = tables.iter().filter_map(|table| Triggers::new(cx, table).transpose()).collect::<Result<_>>()?;
    all.iter().try_for_each(|triggers| triggers.before_statement(cx, occasion))?;
    truncate(cx)?;
    all.iter().try_for_each(|triggers| triggers.after_statement(cx, occasion))?;
    crate::exec::end_statement(cx)
}
