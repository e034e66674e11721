//! Fires a table's triggers, in the order of their names.
//!
//! A BEFORE trigger runs on the spot. An AFTER trigger whose condition holds becomes an event, which runs with the
//! statement's foreign-key checks, or for a deferred constraint trigger before the commit or PREPARE.

use std::sync::Arc;

use surety_engine::{Row, RowBuf, RowId};
use surety_types::{CastContext, Error, Field, Result, RowShape, Type, Value, apply_modifier, error};

use super::reader::{RowReader, ascending};
use crate::bind::ExprUse;
use crate::catalog::{self, TableDef, TriggerDef, TriggerOperation as Operation};
use crate::exec::constraints::{Event, Happening};
use crate::exec::{RowExpr, nested};
use crate::session::{Context, EngineResult};

/// What a trigger's function is told.
pub(crate) struct TriggerCall<'a> {
    pub name: &'a str,
    /// "BEFORE" or "AFTER".
    pub when: &'static str,
    /// "ROW" or "STATEMENT".
    pub level: &'static str,
    pub operation: &'static str,
    pub table: &'a Arc<TableDef>,
    pub args: &'a [String],
    /// Records of the table's live columns, or NULL.
    pub old: Value,
    pub new: Value,
}

struct Trigger {
    definition: Arc<TriggerDef>,
    /// With the positions that it reads, in either row.
    condition: Option<(RowExpr, Vec<usize>)>,
}

pub(in crate::exec) struct Triggers {
    table: Arc<TableDef>,
    reader: RowReader,
    shape: Arc<RowShape>,
    all: Vec<Trigger>,
}

/// A write, as far as it decides which triggers it concerns.
#[derive(Clone, Copy)]
pub(in crate::exec) struct Occasion<'a> {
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
        let fields = table.live_columns().map(|(_, column)| Field { name: column.name.clone(), ty: column.ty });
        let shape = Arc::new(RowShape { ty: Type::composite(table.oid), fields: fields.collect() });
        Ok(Some(Box::new(Triggers { table: table.clone(), reader: RowReader::new(cx, table)?, shape, all })))
    }

    fn concerned<'s>(
        &'s self,
        cx: &Context,
        occasion: Occasion<'s>,
        before: bool,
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
            (definition.before, definition.for_each_row) == (before, for_each_row)
                && definition.operations.contains(&occasion.operation)
                && definition.is_enabled(is_replica)
                && (occasion.operation != Operation::Update
                    || definition.columns.is_empty()
                    || definition.columns.iter().any(is_assigned))
        })
    }

    fn record(&self, values: &[Value]) -> Value {
        Value::record(
            self.shape.clone(),
            self.table.live_columns().map(|(position, _)| values[position].clone()).collect(),
        )
    }

    fn call(
        &self,
        cx: &mut Context,
        trigger: &TriggerDef,
        operation: Operation,
        old: Value,
        new: Value,
    ) -> Result<Value> {
        let (name, when, level, operation) = (&trigger.name, trigger.when(), trigger.level(), operation.keyword());
        let call = TriggerCall { name, when, level, operation, table: &self.table, args: &trigger.args, old, new };
        crate::exec::run::check_stack()?;
        cx.pending.trigger_depth += 1;
        cx.pending.in_use.push(self.table.oid);
        let result = nested(cx, |cx| crate::routine::call_trigger(cx, trigger.function, &call));
        cx.pending.end_use(self.table.oid);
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
        for trigger in self.concerned(cx, occasion, true, false) {
            if trigger.is_due(cx, &[])? {
                self.call(cx, &trigger.definition, occasion.operation, Value::Null, Value::Null)?;
            }
        }
        Ok(())
    }

    pub fn after_statement(&self, cx: &mut Context, occasion: Occasion) -> Result<()> {
        for trigger in self.concerned(cx, occasion, false, false) {
            if trigger.is_due(cx, &[])? {
                cx.pending.push_ending(self.table.oid, trigger.definition.oid, occasion.operation);
            }
        }
        Ok(())
    }

    pub fn has_before_row(&self, cx: &Context, occasion: Occasion) -> bool {
        self.concerned(cx, occasion, true, true).next().is_some()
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
        old.map_or(Ok(()), |old| self.reader.read_all(old, &mut rows))?;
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
        for trigger in self.concerned(cx, occasion, true, true) {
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
        for trigger in self.concerned(cx, occasion, false, true) {
            if let Some((_, positions)) = &trigger.condition {
                let mut rows = vec![Value::Null; 2 * width];
                for (version, first) in [(old, 0), (new, width)] {
                    version.map_or(Ok(()), |(_, row)| self.reader.read_columns(row, positions, &mut rows[first..]))?;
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
    pub fn fire(&self, cx: &mut Context, trigger: &TriggerDef, what: Happening) -> Result<()> {
        let (operation, old, new) = match what {
            Happening::Ended { operation, .. } => (operation, None, None),
            Happening::Written { old: None, new, .. } => (Operation::Insert, None, new),
            Happening::Written { old, new: None, .. } => (Operation::Delete, old, None),
            Happening::Written { old, new, .. } => (Operation::Update, old, new),
            _ => return Err(Error::internal("the event is not a trigger's")),
        };
        let record = |id: Option<RowId>| -> Result<Value> {
            let (Some(id), mut row, mut values) = (id, RowBuf::default(), Vec::new()) else { return Ok(Value::Null) };
            if !self.reader.heap().fetch_version(&cx.engine, None, id, &mut row).sql()? {
                return Err(Error::internal("a trigger's row has vanished"));
            }
            self.reader.read_all(row.row(), &mut values)?;
            Ok(self.record(&values))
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
