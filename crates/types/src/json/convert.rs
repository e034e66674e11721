//! SQL values as JSON, for `to_json` and everything built on it.

use super::{Json, write_string};
use crate::codec::{self, Append};
use crate::datetime::output;
use crate::{Context, DateStyle, Dimension, Error, Kind, Result, Type, Value, bail};

pub(crate) fn write_json(value: &Value, ty: Type, cx: &dyn Context, out: &mut Vec<u8>) -> Result<()> {
    write_separated(value, ty, ",", cx, out)
}

/// `separator` goes between the items or fields of the outermost array or row.
pub(crate) fn write_separated(
    value: &Value,
    ty: Type,
    separator: &str,
    cx: &dyn Context,
    out: &mut Vec<u8>,
) -> Result<()> {
    codec::check_length(out.len())?;
    match value {
        Value::Null => _ = out.text("null"),
        Value::Bool(flag) => _ = out.display(flag),
        Value::Array(array) => {
            write_items(array.dimensions(), array.items(), codec::element_of(ty)?, separator, cx, out)?
        }
        Value::Record(record) => {
            if surety_os::stack::is_low() {
                return Err(Error::stack_depth());
            }
            // A stored row does not carry its field names.
            let declared =
                cx.row_shape(record.shape.ty.oid()).filter(|shape| shape.fields.len() == record.values.len());
            let names = declared.as_ref().unwrap_or(&record.shape);
            out.text("{");
            for (at, (field, value)) in record.shape.fields.iter().zip(&record.values).enumerate() {
                write_string(&names.fields[at].name, out.text(if at > 0 { separator } else { "" })).text(":");
                write_json(value, field.ty, cx, out)?;
            }
            out.text("}");
        }
        _ if is_bare(value, ty) => codec::write_text(value, ty, cx, out)?,
        _ => _ = write_string(&scalar_text(value, ty, cx)?, out),
    }
    Ok(())
}

/// Whether the value's text form is JSON already.
fn is_bare(value: &Value, ty: Type) -> bool {
    match value {
        Value::Float(number) => number.is_finite(),
        Value::Numeric(number) => number.is_finite(),
        _ => ty.is_integer() || matches!(ty.kind(), Kind::Json | Kind::Jsonb),
    }
}

fn scalar_text(value: &Value, ty: Type, cx: &dyn Context) -> Result<String> {
    let zone = (ty.kind() == Kind::TimestampTz).then(|| &cx.formats().time_zone);
    let mut out = Vec::new();
    match *value {
        Value::Bool(flag) => _ = out.display(&flag),
        Value::Date(days) => output::write_date(days, DateStyle::default(), &mut out),
        Value::Timestamp(micros) => output::write_timestamp(micros, zone, None, &mut out),
        _ => codec::write_text(value, ty, cx, &mut out)?,
    }
    Ok(codec::into_string(out))
}

fn write_items(
    dimensions: &[Dimension],
    items: &[Value],
    ty: Type,
    separator: &str,
    cx: &dyn Context,
    out: &mut Vec<u8>,
) -> Result<()> {
    out.text("[");
    if let [outer, inner @ ..] = dimensions {
        for (at, part) in items.chunks(items.len() / outer.length as usize).enumerate() {
            out.text(if at > 0 { separator } else { "" });
            if inner.is_empty() {
                write_json(&part[0], ty, cx, out)
            } else {
                write_items(inner, part, ty, ",", cx, out)
            }?;
        }
    }
    out.text("]");
    Ok(())
}

/// A value as the key of an object.
pub(crate) fn to_key(value: &Value, ty: Type, cx: &dyn Context) -> Result<String> {
    if matches!(value, Value::Array(_) | Value::Record(_) | Value::Jsonb(_)) || ty.kind() == Kind::Json {
        bail!(INVALID_PARAMETER_VALUE, "key value must be scalar, not array, composite, or json");
    }
    scalar_text(value, ty, cx)
}

pub(crate) fn to_jsonb(value: &Value, ty: Type, cx: &dyn Context) -> Result<Json> {
    Ok(match value {
        Value::Jsonb(json) => Json::clone(json),
        Value::Int(number) if ty.is_integer() => Json::Number((*number).into()),
        Value::Text(text) if matches!(ty.kind(), Kind::Text | Kind::Varchar) => Json::String(text.clone()),
        _ => {
            let mut out = Vec::new();
            write_json(value, ty, cx, &mut out)?;
            Json::parse(&codec::into_string(out))?
        }
    })
}
