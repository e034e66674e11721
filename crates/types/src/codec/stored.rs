//! The bytes of a value in a row, whose layout is permanent, and in a temporary file.
//!
//! A field's length is known from the row. Fixed-size numbers are little-endian and never shrink, so that changing a
//! number never changes its row's size. A *varint* is LEB128, and a *block* is a varint length and that many bytes.
//!
//! | Type | Bytes |
//! |---|---|
//! | bool, `"char"`, integers, OIDs, floats, date, time, timestamps, `pg_lsn`, uuid | as many as `pg_type.typlen` |
//! | text, `json`, bytea | the bytes; `char(n)` with its blanks |
//! | `jsonpath` | its text |
//! | inet, cidr | 4 or 6; the network's address; the length of its prefix; the address |
//! | bit strings | the count of bits (4 bytes, big-endian); the bits, eight to a byte from the left |
//! | timetz; interval; tid | microseconds, seconds east; microseconds, days, months; page, slot |
//! | enum | the label's rank with its bytes reversed, as a varint |
//! | numeric | varint 0 (NaN), 1 (Infinity), 2 (-Infinity) or scale + 3; then the coefficient in two's complement |
//! | array | varint dimensions; length and lower bound of each (4 bytes each); then each item |
//! | row | varint fields; the [type](Type::to_bytes) of each and its item |
//! | an item | 0 for NULL; or 1 and a block |
//! | jsonb | see [`jsonb`](super::jsonb) |

use std::sync::Arc;

use num_bigint::BigInt;

use super::network::Network;
use super::{Append, bits, element_of};
use crate::numeric::Decimal;
use crate::{Array, Dimension, Field, Interval, Jsonb, Kind, Numeric, Result, RowShape, Text, Type, Value, error};

#[inline]
fn varint(mut number: u64, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

pub(super) fn block(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    out.push(0);
    let start = out.len();
    write(out);
    match out.len() - start {
        length @ ..0x80 => out[start - 1] = length as u8,
        length => {
            let mut prefix = Vec::new();
            varint(length as u64, &mut prefix);
            out.splice(start - 1..start, prefix);
        }
    }
}

pub(super) fn string(text: &str, out: &mut Vec<u8>) {
    varint(text.len() as u64, out);
    out.text(text);
}

pub(super) struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    #[inline]
    pub fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    fn i32(&mut self) -> Option<i32> {
        self.take().map(i32::from_le_bytes)
    }

    fn i64(&mut self) -> Option<i64> {
        self.take().map(i64::from_le_bytes)
    }

    #[inline]
    fn varint(&mut self) -> Option<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                return Some(number);
            }
        }
        None
    }

    pub fn block(&mut self) -> Option<&'a [u8]> {
        let length = self.varint()?.try_into().ok()?;
        self.0.split_off(..length)
    }

    fn text(&mut self) -> Option<Text> {
        str::from_utf8(self.block()?).ok().map(Text::new)
    }

    fn ty(&mut self) -> Option<Type> {
        Type::from_bytes(self.take()?)
    }

    fn item(&mut self, ty: Type) -> Option<Value> {
        if self.byte()? == 0 { Some(Value::Null) } else { decode(self.block()?, ty) }
    }

    fn array(&mut self, read: &mut dyn FnMut(&mut Self) -> Option<Value>) -> Option<Value> {
        let dimensions = (0..self.varint()?).map(|_| Some(Dimension { length: self.i32()?, lower: self.i32()? }));
        let dimensions = dimensions.collect::<Option<Vec<_>>>()?;
        // Each item takes a byte at least.
        let count = Array::count(&dimensions).ok().filter(|&count| count <= self.0.len())?;
        let mut items = Vec::with_capacity(count);
        for _ in 0..count {
            items.push(read(self)?);
        }
        Array::new(dimensions, items).ok().map(Value::from)
    }
}

/// The field of a row. It does not hold its own length.
#[inline]
pub fn write_stored(value: &Value, ty: Type, out: &mut Vec<u8>) {
    match (value, ty.kind()) {
        (Value::Int(number), Kind::Int4) => out.extend_from_slice(&(*number as i32).to_le_bytes()),
        (Value::Text(text), _) => out.extend_from_slice(text.as_bytes()),
        _ => encode(value, ty, out),
    }
}

fn encode(value: &Value, ty: Type, out: &mut Vec<u8>) {
    match *value {
        Value::Null => {}
        Value::Bool(flag) => out.push(flag.into()),
        Value::Int(number) => out.extend_from_slice(&number.to_le_bytes()[..ty.length().clamp(1, 8) as usize]),
        Value::Float(number) if ty.kind() == Kind::Float4 => out.extend((number as f32).to_le_bytes()),
        Value::Float(number) => out.extend(number.to_le_bytes()),
        Value::Numeric(ref number) => write_numeric(number, out),
        Value::Text(ref text) => _ = out.text(text),
        Value::Bytes(ref bits) if matches!(ty.kind(), Kind::Bit | Kind::VarBit) => bits::pack(bits, out),
        Value::Bytes(ref bytes) => out.extend_from_slice(bytes),
        Value::Date(days) => out.extend(days.to_le_bytes()),
        Value::Time(micros) | Value::Timestamp(micros) => out.extend(micros.to_le_bytes()),
        Value::TimeTz { micros, seconds_east } => {
            out.extend(micros.to_le_bytes().into_iter().chain(seconds_east.to_le_bytes()))
        }
        Value::Interval(Interval { months, days, micros }) => {
            out.extend(micros.to_le_bytes().into_iter().chain(days.to_le_bytes()).chain(months.to_le_bytes()));
        }
        Value::Uuid(bytes) => out.extend(bytes),
        Value::Unsigned(number) => out.extend(number.to_le_bytes()),
        Value::Tid { page, slot } => out.extend(page.to_le_bytes().into_iter().chain(slot.to_le_bytes())),
        Value::Enum(rank) => varint(rank.swap_bytes(), out),
        Value::Jsonb(ref document) => document.write_stored(out),
        Value::Array(ref array) => {
            write_dimensions(array, out);
            array.items().iter().for_each(|item| write_item(item, ty.element().unwrap_or(ty), out));
        }
        Value::Record(ref record) => {
            varint(record.values.len() as u64, out);
            for (field, value) in record.shape.fields.iter().zip(&record.values) {
                out.extend(field.ty.to_bytes());
                write_item(value, field.ty, out);
            }
        }
    }
}

fn write_item(value: &Value, ty: Type, out: &mut Vec<u8>) {
    out.push((!value.is_null()).into());
    if !value.is_null() {
        block(out, |out| encode(value, ty, out));
    }
}

fn write_dimensions(array: &Array, out: &mut Vec<u8>) {
    varint(array.dimensions().len() as u64, out);
    out.extend(array.dimensions().iter().flat_map(|d| [d.length, d.lower]).flat_map(i32::to_le_bytes));
}

pub(super) fn write_numeric(number: &Numeric, out: &mut Vec<u8>) {
    if !number.is_finite() {
        return out.push(u8::from(number.is_infinite()) + u8::from(number.is_negative()));
    }
    varint(u64::from(number.scale()) + 3, out);
    if let Some((coefficient, _)) = number.small() {
        let length = 8 - ((coefficient ^ coefficient >> 63).leading_zeros() as usize - 1) / 8;
        out.extend_from_slice(&coefficient.to_le_bytes()[..length]);
    } else if let Some(large) = number.decimal() {
        out.extend(large.coefficient.to_signed_bytes_le());
    }
}

#[inline]
fn read_small_numeric(bytes: &[u8]) -> Option<(i64, u16)> {
    let mut input = Input(bytes);
    let scale = scale_of(input.varint()?)?;
    let (&top, lower) = input.0.split_last().filter(|(_, lower)| lower.len() < 8)?;
    Some((lower.iter().rfold((top as i8).into(), |sum: i64, &byte| sum << 8 | i64::from(byte)), scale))
}

#[inline]
fn scale_of(tag: u64) -> Option<u16> {
    u16::try_from(tag.checked_sub(3)?).ok().filter(|&scale| scale < 1 << 14)
}

pub(super) fn read_numeric(bytes: &[u8]) -> Option<Numeric> {
    if let Some((coefficient, scale)) = read_small_numeric(bytes) {
        return Some(Numeric::scaled(coefficient, scale));
    }
    let mut input = Input(bytes);
    match input.varint()? {
        0 => Some(Numeric::NAN),
        tag @ (1 | 2) => Some(Numeric::infinity(tag == 2)),
        _ if input.0.is_empty() => None,
        tag => Numeric::from_decimal(Decimal::new(BigInt::from_signed_bytes_le(input.0), scale_of(tag)?.into())).ok(),
    }
}

/// Bad bytes give XX001.
pub fn read_stored(bytes: &[u8], ty: Type) -> Result<Value> {
    decode(bytes, ty).ok_or_else(|| error!(DATA_CORRUPTED, "stored value of type {ty} is corrupt"))
}

/// The same, but the commonest values are made in their place, which is much faster than moving them there.
#[inline]
pub fn read_stored_into(bytes: &[u8], ty: Type, place: &mut Value) -> Result<()> {
    match ty.kind() {
        Kind::Int4 if let Ok(bytes) = bytes.try_into() => *place = i32::from_le_bytes(bytes).into(),
        Kind::Int8 if let Ok(bytes) = bytes.try_into() => *place = i64::from_le_bytes(bytes).into(),
        Kind::Numeric if let Some((coefficient, scale)) = read_small_numeric(bytes) => {
            *place = Value::Numeric(Numeric::scaled(coefficient, scale));
        }
        _ => *place = read_stored(bytes, ty)?,
    }
    Ok(())
}

fn decode(bytes: &[u8], ty: Type) -> Option<Value> {
    let input = &mut Input(bytes);
    let value = match ty.kind() {
        Kind::Int8 => input.i64()?.into(),
        Kind::Int4 => input.i32()?.into(),
        Kind::Int2 => i16::from_le_bytes(input.take()?).into(),
        Kind::Bool => Value::Bool(input.byte()? != 0),
        Kind::Char => Value::Int(input.byte()?.into()),
        kind if kind.is_reg() || matches!(kind, Kind::Oid | Kind::Xid | Kind::Cid) => {
            Value::Int((input.i32()? as u32).into())
        }
        Kind::Float4 => Value::Float(f32::from_le_bytes(input.take()?).into()),
        Kind::Float8 => Value::Float(f64::from_le_bytes(input.take()?)),
        Kind::Numeric => return read_numeric(bytes).map(Value::Numeric),
        Kind::Bytea => return Some(bytes.into()),
        Kind::Bit | Kind::VarBit => return bits::unpack(bytes),
        Kind::Inet | Kind::Cidr => return Network::decode(bytes).map(Value::from),
        Kind::Date => Value::Date(input.i32()?),
        Kind::Time => Value::Time(input.i64()?),
        Kind::TimeTz => Value::TimeTz { micros: input.i64()?, seconds_east: input.i32()? },
        Kind::Timestamp | Kind::TimestampTz => Value::Timestamp(input.i64()?),
        Kind::Interval => Interval { micros: input.i64()?, days: input.i32()?, months: input.i32()? }.into(),
        Kind::Uuid => Value::Uuid(input.take()?),
        Kind::PgLsn | Kind::Xid8 => Value::Unsigned(input.i64()? as u64),
        Kind::Tid => Value::Tid { page: input.i32()? as u32, slot: u16::from_le_bytes(input.take()?) },
        Kind::Enum => Value::Enum(input.varint()?.swap_bytes()),
        Kind::Jsonb => return Jsonb::from_stored(bytes).map(|document| Value::Jsonb(Arc::new(document))),
        Kind::Array | Kind::Int2Vector | Kind::OidVector => {
            let element = element_of(ty).ok()?;
            input.array(&mut |input| input.item(element))?
        }
        Kind::Record | Kind::Composite if surety_os::stack::is_low() => return None,
        Kind::Record | Kind::Composite => {
            let fields = (0..input.varint()?).map(|_| input.ty().and_then(|ty| Some((ty, input.item(ty)?))));
            let (types, values): (Vec<_>, _) = fields.collect::<Option<_>>()?;
            let fields = Arc::unwrap_or_clone(RowShape::anonymous(types)).fields;
            Value::record(Arc::new(RowShape { ty, fields }), values)
        }
        Kind::Bpchar => return Some(Text::new(str::from_utf8(bytes).ok()?).into_padded().into()),
        _ => return Some(str::from_utf8(bytes).ok()?.into()),
    };
    input.0.is_empty().then_some(value)
}

/// For each variant of a scalar value, a type whose stored form loses nothing of it.
#[rustfmt::skip]
const SPILL_TYPES: [Type; 16] = [
    Type::BOOL, Type::INT8, Type::FLOAT8, Type::NUMERIC, Type::TEXT, Type::BYTEA, Type::DATE, Type::TIME, Type::TIMETZ,
    Type::TIMESTAMP, Type::INTERVAL, Type::UUID, Type::JSONB, Type::PG_LSN, Type::TID, Type::enumeration(crate::Oid(0)),
];
const SPILL_INT: u8 = 1;
const SPILL_ARRAY: u8 = 16;
const SPILL_RECORD: u8 = 17;
const SPILL_NULL: u8 = 18;
const SPILL_PADDED: u8 = 19;
const SPILL_SMALL_NUMERIC: u8 = 20;

/// A self-delimiting form that needs no type and keeps NULL, for temporary files.
#[inline]
pub fn write_spill(value: &Value, out: &mut Vec<u8>) {
    let zigzag = |number: i64| (number << 1 ^ number >> 63) as u64;
    match value {
        Value::Int(number) => {
            out.push(SPILL_INT);
            varint(zigzag(*number), out);
        }
        Value::Numeric(number) if let Some((coefficient, scale)) = number.small() => {
            out.push(SPILL_SMALL_NUMERIC);
            varint(zigzag(coefficient), out);
            varint(scale.into(), out);
        }
        _ => spill_other(value, out),
    }
}

fn spill_other(value: &Value, out: &mut Vec<u8>) {
    out.push(if matches!(value, Value::Text(text) if text.is_padded()) { SPILL_PADDED } else { value.variant() });
    match value {
        Value::Null => {}
        Value::Text(text) => string(text, out),
        Value::Array(array) => {
            write_dimensions(array, out);
            array.items().iter().for_each(|item| write_spill(item, out));
        }
        Value::Record(record) => {
            out.extend(record.shape.ty.to_bytes());
            varint(record.values.len() as u64, out);
            for (field, value) in record.shape.fields.iter().zip(&record.values) {
                string(&field.name, out);
                out.extend(field.ty.to_bytes());
                write_spill(value, out);
            }
        }
        _ => block(out, |out| encode(value, SPILL_TYPES[usize::from(value.variant())], out)),
    }
}

/// Reads one value off the front of `bytes`.
pub fn read_spill(bytes: &mut &[u8]) -> Result<Value> {
    let mut value = Value::Null;
    read_spill_into(bytes, &mut value).map(|()| value)
}

/// The same, but a number is made in its place, which is much faster than moving it there.
#[inline]
pub fn read_spill_into(bytes: &mut &[u8], place: &mut Value) -> Result<()> {
    let mut input = Input(bytes);
    unspill(&mut input, place).ok_or_else(|| error!(DATA_CORRUPTED, "value in a temporary file is corrupt"))?;
    *bytes = input.0;
    Ok(())
}

#[inline(always)]
fn unspill(input: &mut Input, place: &mut Value) -> Option<()> {
    let signed = |zigzag: u64| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64);
    match input.byte()? {
        SPILL_INT => *place = Value::Int(signed(input.varint()?)),
        SPILL_SMALL_NUMERIC => {
            let (coefficient, scale) = (signed(input.varint()?), input.varint()? as u16);
            *place = Value::Numeric(Numeric::scaled(coefficient, scale));
        }
        tag => *place = spilled_other(tag, input)?,
    }
    Some(())
}

fn spilled(input: &mut Input) -> Option<Value> {
    let mut value = Value::Null;
    unspill(input, &mut value).map(|()| value)
}

fn spilled_other(tag: u8, input: &mut Input) -> Option<Value> {
    match tag {
        SPILL_NULL => Some(Value::Null),
        SPILL_PADDED => decode(input.block()?, Type::BPCHAR),
        SPILL_ARRAY => input.array(&mut spilled),
        SPILL_RECORD => {
            let ty = input.ty()?;
            let fields = (0..input.varint()?)
                .map(|_| Some((Field { name: input.text()?.as_str().into(), ty: input.ty()? }, spilled(input)?)));
            let (fields, values) = fields.collect::<Option<_>>()?;
            Some(Value::record(Arc::new(RowShape { ty, fields }), values))
        }
        tag => decode(input.block()?, *SPILL_TYPES.get(usize::from(tag))?),
    }
}
