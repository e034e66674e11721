//! Conversions into variables and results.

use std::sync::Arc;

use surety_syntax::program::Target;
use surety_types::{Cast, CastContext, Result, RowShape, Type, Value, bail, codec, error};

use super::Frame;
use crate::catalog;
use crate::session::Context;

/// As an assignment cast does, or else through the value's text.
pub(super) fn convert(cx: &mut Context, value: Value, from: Type, to: Type) -> Result<Value> {
    let value = convert_unchecked(cx, value, from, to)?;
    if to.has_domain() || from != to && crate::store::domain::applies(cx, to) {
        crate::store::domain::check(cx, to, &value)?;
    }
    Ok(value)
}

fn convert_unchecked(cx: &mut Context, value: Value, from: Type, to: Type) -> Result<Value> {
    match &value {
        Value::Null => Ok(value),
        Value::Record(_) if to == Type::RECORD => Ok(value),
        _ if to == Type::RECORD => bail!(DATATYPE_MISMATCH, "cannot assign non-composite value to a record variable"),
        Value::Record(record) if to.is_row() && from != to => match catalog::row_shape(cx, to.oid()) {
            Some(shape) => reshape(cx, &record.shape, &record.values, &shape),
            None => Err(catalog::vanished(to.oid())),
        },
        _ if from == to || from.base() == to => Ok(value),
        _ => match Cast::find(from, to, CastContext::Assignment) {
            Some(cast) => cast.apply(value, cx),
            None => codec::parse_text(&codec::to_text(&value, from, cx)?, to, cx),
        },
    }
}

/// A row of the shape `to`, field by field. Missing fields are NULL.
fn reshape(cx: &mut Context, from: &RowShape, row: &[Value], to: &Arc<RowShape>) -> Result<Value> {
    let field = |(at, wanted): (usize, &surety_types::Field)| match row.get(at) {
        Some(value) => convert(cx, value.clone(), from.fields[at].ty, wanted.ty),
        None => Ok(Value::Null),
    };
    Ok(Value::record(to.clone(), to.fields.iter().enumerate().map(field).collect::<Result<_>>()?))
}

/// Whether the row has the fields of `wanted`, with types that `fit`.
fn matches(row: &RowShape, wanted: &RowShape, fits: impl Fn(Type, Type) -> bool) -> bool {
    row.fields.len() == wanted.fields.len()
        && row.fields.iter().zip(&wanted.fields).all(|(from, to)| fits(from.ty, to.ty))
}

impl Frame<'_> {
    pub(super) fn assign(&mut self, cx: &mut Context, target: &Target, value: Value, from: Type) -> Result<()> {
        let (variable, ty) = (&self.routine.program.variables[target.slot], self.routine.types[target.slot]);
        let (name, slot) = (&variable.name, &mut self.values[target.slot]);
        let Some(field) = &target.field else {
            if variable.not_null && value.is_null() {
                bail!(NULL_VALUE_NOT_ALLOWED, "null value cannot be assigned to variable \"{name}\" declared NOT NULL");
            }
            *slot = convert(cx, value, from, ty)?;
            return Ok(());
        };
        if slot.is_null()
            && let Some(shape) = catalog::row_shape(cx, ty.oid())
        {
            *slot = reshape(cx, &shape, &[], &shape)?;
        }
        let Value::Record(record) = slot else {
            bail!(OBJECT_NOT_IN_PREREQUISITE_STATE, "record \"{name}\" is not assigned yet");
        };
        let Some(at) = record.shape.fields.iter().position(|known| known.name == *field) else {
            bail!(UNDEFINED_COLUMN, "record \"{name}\" has no field \"{field}\"");
        };
        let value = convert(cx, value, from, record.shape.fields[at].ty)?;
        let mut values = record.values.clone();
        values[at] = value;
        let row = Value::record(record.shape.clone(), values);
        if ty.has_domain() {
            crate::store::domain::check(cx, ty, &row)?;
        }
        *slot = row;
        Ok(())
    }

    /// Puts a row into one variable that holds rows, or its values into several. An empty `row` stands for NULLs.
    pub(super) fn assign_row(
        &mut self,
        cx: &mut Context,
        targets: &[Target],
        shape: &Arc<RowShape>,
        row: &[Value],
    ) -> Result<()> {
        if let [only @ Target { field: None, slot }] = targets
            && self.routine.types[*slot].is_row()
        {
            let row = reshape(cx, shape, row, shape)?;
            return self.assign(cx, only, row, Type::RECORD);
        }
        for (at, target) in targets.iter().enumerate() {
            if target.field.is_none() && self.routine.types[target.slot].is_row() {
                bail!(SYNTAX_ERROR, "record variable cannot be part of multiple-item INTO list");
            }
            let ty = shape.fields.get(at).map_or(Type::TEXT, |field| field.ty);
            self.assign(cx, target, row.get(at).cloned().unwrap_or_default(), ty)?;
        }
        Ok(())
    }

    /// A value as the function's result.
    pub(super) fn as_result(&self, cx: &mut Context, value: Value, from: Type) -> Result<Value> {
        match (&value, &self.shape) {
            (Value::Record(record), Some(shape))
                if matches(&record.shape, shape, |from, to| from.is(to) || from == Type::UNKNOWN) =>
            {
                let row = reshape(cx, &record.shape, &record.values, shape)?;
                convert(cx, row, self.result, self.result)
            }
            (Value::Record(_), Some(_)) if self.routine.function.result == Type::TRIGGER => {
                bail!(DATATYPE_MISMATCH, "returned row structure does not match the structure of the triggering table")
            }
            (Value::Record(_), Some(_)) => {
                bail!(DATATYPE_MISMATCH, "returned record type does not match expected record type")
            }
            (Value::Null | Value::Record(_), _) => convert(cx, value, from, self.result),
            _ if self.result.is_row() => {
                bail!(DATATYPE_MISMATCH, "cannot return non-composite value from function returning composite type")
            }
            _ => convert(cx, value, from, self.result),
        }
    }

    /// Whether a query with these columns gives the result in its only column, and not a field in each.
    fn is_in_one_column(&self, columns: &RowShape) -> bool {
        let wants_row =
            self.shape.as_ref().and_then(|shape| shape.fields.first()).is_some_and(|first| first.ty.is_row());
        match columns.fields.as_slice() {
            [only] => !self.result.is_row() || only.ty.is(self.result) || only.ty == Type::RECORD && !wants_row,
            _ => false,
        }
    }

    /// A query's row as the function's result.
    pub(super) fn row_as_result(&self, cx: &mut Context, columns: &Arc<RowShape>, row: &[Value]) -> Result<Value> {
        match self.is_in_one_column(columns) {
            true => self.as_result(cx, row[0].clone(), columns.fields[0].ty),
            false => {
                let row = reshape(cx, columns, row, self.shape.as_ref().unwrap_or(columns))?;
                convert(cx, row, self.result, self.result)
            }
        }
    }

    /// Whether a query with these columns can give the function's result.
    pub(super) fn can_return(&self, columns: &RowShape, fits: impl Fn(Type, Type) -> bool) -> bool {
        match &self.shape {
            _ if self.is_in_one_column(columns) => self.result.is_row() || fits(columns.fields[0].ty, self.result),
            Some(shape) => matches(columns, shape, fits),
            None => self.result.is_row(),
        }
    }

    /// Checks the columns of an SQL function's last statement.
    pub(super) fn check_result(&self, cx: &Context, columns: Option<&RowShape>) -> Result<()> {
        let fits = |from: Type, to| from.is(to) || Cast::find(from, to, CastContext::Assignment).is_some();
        if self.result == Type::VOID || columns.is_some_and(|columns| self.can_return(columns, fits)) {
            return Ok(());
        }
        let detail = match columns {
            None => "Function's final statement must be SELECT or INSERT/UPDATE/DELETE RETURNING.".to_owned(),
            Some(columns) => {
                let types: Vec<String> = columns.fields.iter().map(|field| field.ty.name(cx)).collect();
                format!("Actual return type is {}.", types.join(", "))
            }
        };
        let result = self.result.name(cx);
        Err(error!(INVALID_FUNCTION_DEFINITION, "return type mismatch in function declared to return {result}")
            .with_detail(detail))
    }
}
