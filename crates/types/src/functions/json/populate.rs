//! Filling rows from objects: `json_populate_record`, `json_to_record` and their sets.

use std::sync::Arc;

use super::{Namer, Part, with_contents};
use crate::functions::{ok, rows, ty::*};
use crate::registry::Registry;
use crate::{Array, Call, Context, Dimension, Error, Kind, Result, RowShape, Rows, Type, Value, bail, codec, error};

/// Fills the fields of `shape` that the object names, and takes the others from `base`.
fn row(object: Part, shape: Arc<RowShape>, base: &Value, cx: &dyn Context) -> Result<Value> {
    if object.shape() != "an object" {
        bail!(INVALID_PARAMETER_VALUE, "cannot call populate_composite on {}", object.shape());
    }
    let mut values = Vec::with_capacity(shape.fields.len());
    for (at, field) in shape.fields.iter().enumerate() {
        let before = base.non_null().and_then(|base| base.row().values.get(at)).unwrap_or(&Value::Null);
        values.push(match object.member(&field.name)? {
            Some(part) => convert(part, field.ty, before, &field.name, cx)?,
            None => before.clone(),
        });
    }
    Ok(Value::record(shape, values))
}

pub(super) fn convert(part: Part, ty: Type, base: &Value, key: &str, cx: &dyn Context) -> Result<Value> {
    match (part.type_name(), ty.kind()) {
        ("null", _) => Ok(Value::Null),
        (_, Kind::Json | Kind::Jsonb) if ty.is(part.ty()) => Ok(part.value()),
        (_, Kind::Json | Kind::Jsonb) => codec::parse_text(&codec::to_text(&part.value(), part.ty(), cx)?, ty, cx),
        (kind, Kind::Array) if kind != "string" => array(part, codec::element_of(ty)?, key, cx),
        (kind, Kind::Composite)
            if kind != "string"
                && let Some(shape) = cx.row_shape(ty.oid()) =>
        {
            row(part, shape, base, cx)
        }
        _ => codec::parse_text(part.text()?.str(), ty, cx),
    }
}

/// The array has as many dimensions as its first item is deep.
fn array(part: Part, element: Type, key: &str, cx: &dyn Context) -> Result<Value> {
    let not_an_array = |hint: String| error!(INVALID_TEXT_REPRESENTATION, "expected JSON array").with_hint(hint);
    let mut parts = part.items().ok_or_else(|| not_an_array(format!("See the value of key \"{key}\".")))?;
    let mut dimensions = vec![Dimension::between(1, parts.len() as i64)?];
    while let Some(first) = parts.first().and_then(|first| first.items()) {
        let mut inner = Vec::new();
        for (at, part) in parts.iter().enumerate() {
            let items = part.items().ok_or_else(|| {
                not_an_array(format!("See the array element {} of key \"{key}\".", subscripts(at, &dimensions)))
            })?;
            if items.len() != first.len() {
                return Err(error!(INVALID_TEXT_REPRESENTATION, "malformed JSON array")
                    .with_detail("Multidimensional arrays must have sub-arrays with matching dimensions."));
            }
            inner.extend(items);
        }
        dimensions.push(Dimension::between(1, first.len() as i64)?);
        Array::check_depth(dimensions.len())?;
        parts = inner;
    }
    let items = parts.into_iter().map(|part| convert(part, element, &Value::Null, key, cx));
    ok(Array::new(dimensions, items.collect::<Result<_>>()?)?)
}

/// A position in row-major order, as zero-based subscripts.
fn subscripts(mut position: usize, dimensions: &[Dimension]) -> String {
    dimensions.iter().rev().fold(String::new(), |inner, dimension| {
        let subscript = position % dimension.length as usize;
        position /= dimension.length as usize;
        format!("[{subscript}]{inner}")
    })
}

/// The shape of the rows to return, the row whose values are the defaults, and the document.
fn operands<'a>(call: &Call, args: &'a [Value], function: &str) -> Result<(Arc<RowShape>, &'a Value, &'a Value)> {
    let (base, document) = if let [base, document] = args { (base, document) } else { (&Value::Null, &args[0]) };
    if !call.result.is_row() {
        bail!(DATATYPE_MISMATCH, "first argument of {function} must be a row type");
    }
    let own = base.non_null().map(|base| base.row().shape.clone());
    if let (Some(own), Some(columns)) = (&own, call.columns)
        && (own.fields.len() != columns.fields.len()
            || own.fields.iter().zip(&columns.fields).any(|(a, b)| !a.ty.is(b.ty)))
    {
        bail!(DATATYPE_MISMATCH, "function return row and query-specified return row do not match");
    }
    let shape = call.cx.row_shape(call.result.oid()).or(own).or_else(|| call.columns.cloned());
    Ok((shape.ok_or_else(|| unknown_row_type(function))?, base, document))
}

fn unknown_row_type(function: &str) -> Error {
    error!(FEATURE_NOT_SUPPORTED, "could not determine row type for result of {function}").with_hint(
        "Provide a non-null record argument, or call the function in the FROM clause using a column definition list.",
    )
}

fn function_name(call: &Call, suffix: &str) -> String {
    let count = call.arg_types.len();
    format!("{}_{}_{suffix}", call.arg_types[count - 1], if count == 2 { "populate" } else { "to" })
}

fn record(call: &Call, args: &[Value]) -> Result<Value> {
    match operands(call, args, &function_name(call, "record"))? {
        (_, base, Value::Null) => Ok(base.clone()),
        (shape, base, document) => with_contents(document, |object| row(object, shape, base, call.cx)),
    }
}

fn is_valid(call: &Call, args: &[Value]) -> Result<Value> {
    match record(&Call { result: call.arg_types[0], ..*call }, args) {
        Err(error) if !error.state.to_string().starts_with("22") => Err(error),
        outcome => ok(outcome.is_ok()),
    }
}

fn record_set(call: &Call, args: &[Value]) -> Result<Rows> {
    let function = function_name(call, "recordset");
    let (shape, base, document) = operands(call, args, &function)?;
    let Some(document) = document.non_null() else { return rows(Vec::new()) };
    with_contents(document, |document| {
        let Some(objects) = document.items() else {
            let shape = if document.ty() == JSONB { "a non-array" } else { document.shape() };
            bail!(INVALID_PARAMETER_VALUE, "cannot call {function} on {shape}");
        };
        if objects.iter().any(|object| object.shape() != "an object") {
            bail!(INVALID_PARAMETER_VALUE, "argument of {function} must be an array of objects");
        }
        rows(objects.into_iter().map(|object| row(object, shape.clone(), base, call.cx)).collect::<Result<_>>()?)
    })
}

pub(super) fn register(r: &mut Registry, ty: Type, name: Namer) {
    r.scalar(name("_populate_record"), &[ANYELEMENT, ty], ANYELEMENT, record).takes_null().stable();
    r.set(name("_populate_recordset"), &[ANYELEMENT, ty], ANYELEMENT, record_set).takes_null().stable();
    r.scalar(name("_to_record"), &[ty], RECORD, record).stable();
    r.set(name("_to_recordset"), &[ty], RECORD, record_set).stable();
    if ty == JSONB {
        r.scalar("jsonb_populate_record_valid", &[ANYELEMENT, ty], BOOL, is_valid).takes_null().stable();
    }
}
