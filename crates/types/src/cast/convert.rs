//! The conversions themselves, before any modifier is applied.

use super::{Cast, CastContext, is_oid};
use crate::codec::{self, bits, float, network::Network, number};
use crate::datetime::{self, DAY, SECOND};
use crate::numeric::require_finite;
use crate::{Context, Error, Interval, Json, Kind, Numeric, Record, Result, Type, Value, bail, error};

#[cold]
pub(crate) fn int_out_of_range(ty: Type) -> Error {
    error!(NUMERIC_VALUE_OUT_OF_RANGE, "{ty} out of range")
}

fn checked_int(number: i128, ty: Type) -> Result<Value> {
    i64::try_from(number)
        .ok()
        .filter(|&number| number::fits(number, ty.kind()))
        .map(Value::Int)
        .ok_or_else(|| int_out_of_range(ty))
}

fn float_to_int(number: f64, ty: Type) -> Result<Value> {
    checked_int(if number.is_nan() { i128::MAX } else { number.round_ties_even() as i128 }, ty)
}

pub(crate) fn numeric_to_int(number: &Numeric, ty: Type) -> Result<Value> {
    if !number.is_finite() {
        require_finite(number, &ty.to_string())?;
    }
    checked_int(number.to_i128().unwrap_or(i128::MAX), ty)
}

pub(crate) fn numeric_to_lsn(number: &Numeric) -> Result<Value> {
    require_finite(number, "pg_lsn")?;
    let lsn = number.to_i128().and_then(|number| number.try_into().ok());
    lsn.map(Value::Unsigned).ok_or_else(|| error!(INVALID_PARAMETER_VALUE, "pg_lsn out of range"))
}

/// Rounds to a `float4`.
pub(crate) fn narrow_float(number: f64) -> Result<f64> {
    match f64::from(number as f32) {
        narrow if narrow.is_infinite() && number.is_finite() => {
            bail!(NUMERIC_VALUE_OUT_OF_RANGE, "value out of range: overflow")
        }
        0.0 if number != 0.0 => bail!(NUMERIC_VALUE_OUT_OF_RANGE, "value out of range: underflow"),
        narrow => Ok(narrow),
    }
}

/// The value is not NULL, and the types differ.
pub(super) fn convert(value: Value, cast: Cast, cx: &dyn Context) -> Result<Value> {
    use Kind::*;
    let (from, to) = (cast.from.kind(), cast.to.kind());
    Ok(match (&value, to) {
        (&Value::Int(number), Int4) if from == Char => Value::Int((number as i8).into()),
        (&Value::Int(number), Int4) if is_oid(from) => Value::Int((number as i32).into()),
        (&Value::Int(number), Int2 | Int4 | Int8) => checked_int(number.into(), cast.to)?,
        (&Value::Int(number), Text | Varchar) if cast.from.is_integer() => itoa::Buffer::new().format(number).into(),
        (&Value::Int(number), Numeric) => Value::Numeric(number.into()),
        (&Value::Int(number), Float4) => Value::Float((number as f32).into()),
        (&Value::Int(number), Float8) => Value::Float(number as f64),
        (&Value::Int(number), Bit) => {
            bits::of_integer(number, cast.to.modifier().max(1) as usize).collect::<Vec<u8>>().into()
        }
        (&Value::Int(number), Bool) => Value::Bool(number != 0),
        (&Value::Int(number), Char) => {
            Value::Int((i8::try_from(number).map_err(|_| int_out_of_range(cast.to))? as u8).into())
        }
        (&Value::Int(number), Bytea) => number.to_be_bytes()[8 - cast.from.length() as usize..].into(),
        (&Value::Int(number), _) if is_oid(to) => match u32::try_from(number) {
            Err(_) if from == Int8 => bail!(NUMERIC_VALUE_OUT_OF_RANGE, "OID out of range"),
            _ => Value::Int(number & 0xFFFF_FFFF),
        },
        (&Value::Bool(flag), Int4) => Value::Int(flag.into()),
        (&Value::Bool(flag), Text | Varchar | Bpchar) => from_text(if flag { "true" } else { "false" }, cast.to, cx)?,
        (&Value::Float(number), Int2 | Int4 | Int8) => float_to_int(number, cast.to)?,
        (&Value::Float(number), Float4) => narrow_float(number)?.into(),
        (&Value::Float(number), Numeric) => {
            crate::Numeric::from_f64(number, if from == Float4 { 6 } else { 15 }).into()
        }
        (Value::Float(_), Float8) | (Value::Record(_), Record) => value,
        (Value::Numeric(number), Int2 | Int4 | Int8) => numeric_to_int(number, cast.to)?,
        (Value::Numeric(number), Float8) if number.exponent().is_none_or(|exponent| exponent.abs() < 300) => {
            number.to_f64().into()
        }
        (Value::Numeric(number), Float4 | Float8) => float::parse(&number.to_string(), cast.to)?.into(),
        (Value::Text(text), Text | Varchar) if !text.is_padded() => value,
        (Value::Text(text), Bpchar) => text.clone().into_padded().into(),
        (Value::Text(text), Text | Varchar | Name) => from_text(text.significant(), cast.to, cx)?,
        (Value::Text(text), RegClass) if from != Unknown => cx.reg_oid(RegClass, text)?.into(),
        // An interval's fields decide what its numbers count.
        (Value::Text(text), Interval) if from == Unknown => codec::parse_text(text, cast.to, cx)?,
        (Value::Text(text), _) => from_text(text, cast.to, cx)?,
        (Value::Bytes(_), Inet | Bit | VarBit) => value,
        (Value::Bytes(_), Cidr) => Network::of(&value).masked().into(),
        (Value::Bytes(_), Text | Varchar | Bpchar) if from == Inet => {
            from_text(&Network::of(&value).with_prefix_shown(), cast.to, cx)?
        }
        (Value::Bytes(bits), Int4 | Int8) if from == Bit => match bits::to_integer(bits) {
            _ if bits.len() > 8 * cast.to.length() as usize => return Err(int_out_of_range(cast.to)),
            number => Value::Int(if to == Int4 { (number as i32).into() } else { number }),
        },
        (Value::Bytes(bytes), Int2 | Int4 | Int8) => {
            let unused = 64 - 8 * cast.to.length() as u32;
            if bytes.len() > cast.to.length() as usize {
                return Err(int_out_of_range(cast.to));
            }
            Value::Int(bytes.iter().fold(0, |sum, &byte| sum << 8 | i64::from(byte)) << unused >> unused)
        }
        (&Value::Unsigned(number), Xid) => Value::Int((number as u32).into()),
        (_, Date | Time | TimeTz | Timestamp | TimestampTz | Interval) => convert_time(&value, from, to, cx)?,
        (Value::Jsonb(json), Bool | Int2 | Int4 | Int8 | Float4 | Float8 | Numeric) => from_jsonb(json, cast, cx)?,
        (Value::Array(array), Array) if let Some(items) = cast.of_items() => {
            array.try_map(|item| items.apply(item.clone(), cx))?.into()
        }
        (Value::Record(record), Composite) => convert_record(record, cast, cx)?,
        _ => from_text(&codec::to_text(&value, cast.from, cx)?, cast.to, cx)?,
    })
}

fn from_text(text: &str, ty: Type, cx: &dyn Context) -> Result<Value> {
    codec::parse_text(text, ty.base(), cx)
}

fn convert_time(value: &Value, from: Kind, to: Kind, cx: &dyn Context) -> Result<Value> {
    let zone = &cx.formats().time_zone;
    Ok(match (value, to) {
        (&Value::Date(days), _) => {
            Value::Timestamp(datetime::date_to_timestamp(days, (to == Kind::TimestampTz).then_some(zone))?)
        }
        (&Value::Timestamp(local), Kind::TimestampTz) => Value::Timestamp(zone.checked_utc(local)?),
        (&Value::Timestamp(instant), Kind::Timestamp) => Value::Timestamp(zone.checked_local(instant)?),
        (&Value::Timestamp(micros), _) => {
            let local = if from == Kind::TimestampTz { zone.to_local(micros) } else { micros };
            match to {
                Kind::Date => Value::Date(datetime::timestamp_to_date(local)),
                _ if !datetime::is_finite(micros) => Value::Null,
                Kind::Time => Value::Time(local.rem_euclid(DAY)),
                _ => Value::TimeTz { micros: local.rem_euclid(DAY), seconds_east: ((local - micros) / SECOND) as i32 },
            }
        }
        (&Value::Time(micros), Kind::Interval) => Interval::from_micros(micros).into(),
        (&Value::Time(micros), _) => {
            let today = datetime::midnight(zone.to_local(cx.transaction_time()).div_euclid(DAY));
            Value::TimeTz { micros, seconds_east: zone.offset_of_local(today + i128::from(micros)) }
        }
        (&Value::TimeTz { micros, .. }, _) => Value::Time(micros),
        _ if value.interval().is_finite() => Value::Time(value.interval().micros.rem_euclid(DAY)),
        _ => bail!(DATETIME_FIELD_OVERFLOW, "cannot convert infinite interval to time"),
    })
}

fn from_jsonb(json: &Json, cast: Cast, cx: &dyn Context) -> Result<Value> {
    match (json, cast.to.kind() == Kind::Bool) {
        (Json::Null, _) => Ok(Value::Null),
        (Json::Bool(flag), true) => Ok(Value::Bool(*flag)),
        (Json::Number(number), false) => Cast { from: Type::NUMERIC, ..cast }.apply(number.clone().into(), cx),
        _ => {
            let found = json.type_name().replace("number", "numeric");
            bail!(INVALID_PARAMETER_VALUE, "cannot cast jsonb {found} to type {}", cast.to)
        }
    }
}

fn convert_record(record: &Record, cast: Cast, cx: &dyn Context) -> Result<Value> {
    let refuse =
        |detail: String| error!(CANNOT_COERCE, "cannot cast type record to {}", cast.to.name(cx)).with_detail(detail);
    let shape = cx.row_shape(cast.to.oid()).ok_or_else(|| refuse("The type no longer exists.".into()))?;
    if record.values.len() != shape.fields.len() {
        return Err(refuse(format!(
            "Input has too {} columns.",
            if record.values.len() < shape.fields.len() { "few" } else { "many" }
        )));
    }
    let mut values = Vec::with_capacity(shape.fields.len());
    for (at, (source, target)) in record.shape.fields.iter().zip(&shape.fields).enumerate() {
        let Some(field_cast) = Cast::find(source.ty, target.ty, cast.context.max(CastContext::Assignment)) else {
            return Err(refuse(format!(
                "Cannot cast type {} to {} in column {}.",
                source.ty.name(cx),
                target.ty.name(cx),
                at + 1
            )));
        };
        values.push(field_cast.apply(record.values[at].clone(), cx)?);
    }
    Ok(Value::record(shape, values))
}
