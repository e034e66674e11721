//! Keys for indexes and sorts. They are stored, so this layout is permanent.
//!
//! | Value | Ascending key |
//! |---|---|
//! | NULL | `00` if nulls come first, else `FF` |
//! | integers, dates, times, booleans | `80 + n` and the `n` significant bytes, big-endian; if negative, `7F - n` |
//! | float | `01`, then the bits with the sign flipped, or all flipped if negative; one zero and one NaN |
//! | numeric | a class from `01` (-Infinity) to `06` (NaN); the exponent as an integer, pairs of digits plus one, `00` |
//! | text | `01`, the bytes (for `char(n)`, without trailing blanks), `00` |
//! | bytea; inet as stored; a bit string as text | `01`, the bytes with `00` as `00 FF`, then `00 00` |
//! | uuid, interval | `01` and 16 bytes |
//! | array, row | `01`, the items' keys, `00`; an array's dimensions follow as integers |
//! | jsonb | a class byte; a container's size as an integer; the content |
//!
//! The parts of a negative numeric after its class, and the whole of a descending key but NULL's, are inverted.

use std::ops::RangeInclusive;

use crate::{Json, Numeric, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SortOrder {
    pub descending: bool,
    pub nulls_first: bool,
}

impl SortOrder {
    pub const ASCENDING: SortOrder = SortOrder { descending: false, nulls_first: false };
    pub const DESCENDING: SortOrder = SortOrder { descending: true, nulls_first: true };
}

/// The first byte of every non-NULL key lies in this range, whatever the order; NULL's key is one byte outside it.
pub const NON_NULL_KEY_START: RangeInclusive<u8> = 0x01..=0xFE;

const PRESENT: u8 = 0x01;
const END: u8 = 0x00;

/// Keys compare bytewise as their values do, equal values give equal keys, and none is a prefix of another, so keys of
/// several columns are just concatenated. They cannot be decoded.
#[inline]
pub fn write_key(value: &Value, order: SortOrder, out: &mut Vec<u8>) {
    let start = out.len();
    match value {
        Value::Null => return out.push(if order.nulls_first { 0x00 } else { 0xFF }),
        Value::Int(number) => integer(*number, out),
        _ => ascending(value, out),
    }
    if order.descending {
        invert(&mut out[start..]);
    }
}

fn invert(bytes: &mut [u8]) {
    bytes.iter_mut().for_each(|byte| *byte = !*byte);
}

#[inline]
fn integer(number: i64, out: &mut Vec<u8>) {
    let length = 8 - (if number < 0 { !number } else { number }).leading_zeros() as u8 / 8;
    out.push(if number < 0 { 0x7F - length } else { 0x80 + length });
    out.extend_from_slice(&number.to_be_bytes()[usize::from(8 - length)..]);
}

fn fixed(bytes: &[u8], out: &mut Vec<u8>) {
    out.push(PRESENT);
    out.extend_from_slice(bytes);
}

fn text(text: &str, out: &mut Vec<u8>) {
    fixed(text.as_bytes(), out);
    out.push(END);
}

fn sequence(values: &[Value], out: &mut Vec<u8>) {
    out.push(PRESENT);
    values.iter().for_each(|value| ascending(value, out));
    out.push(END);
}

fn ascending(value: &Value, out: &mut Vec<u8>) {
    match *value {
        Value::Null => out.push(0xFF),
        Value::Int(number) | Value::Time(number) | Value::Timestamp(number) => integer(number, out),
        Value::Text(ref string) => text(string.significant(), out),
        Value::Bool(flag) => integer(flag.into(), out),
        Value::Date(days) => integer(days.into(), out),
        Value::Float(number) => {
            let bits = if number.is_nan() { u64::MAX >> 1 } else { (number + 0.0).to_bits() };
            fixed(&(if number < 0.0 { !bits } else { bits | 1 << 63 }).to_be_bytes(), out);
        }
        Value::Numeric(ref number) => numeric(number, out),
        Value::Bytes(ref bytes) => {
            out.push(PRESENT);
            for &byte in bytes.iter() {
                out.extend_from_slice(&[byte, 0xFF][..1 + usize::from(byte == 0)]);
            }
            out.extend([END, END]);
        }
        Value::TimeTz { .. } => {
            let (utc, west) = value.time_tz_order();
            integer(utc, out);
            integer(west.into(), out);
        }
        Value::Interval(interval) => fixed(&(interval.span() ^ i128::MIN).to_be_bytes(), out),
        Value::Uuid(bytes) => fixed(&bytes, out),
        Value::Unsigned(number) | Value::Enum(number) => fixed(&number.to_be_bytes(), out),
        Value::Tid { page, slot } => integer(i64::from(page) << 16 | i64::from(slot), out),
        Value::Jsonb(ref document) if document.sorts_first() => out.push(PRESENT),
        Value::Jsonb(ref document) => json(document, out),
        Value::Array(ref array) => {
            sequence(array.items(), out);
            array.shape_order().for_each(|number| integer(number.into(), out));
        }
        Value::Record(ref record) => sequence(&record.values, out),
    }
}

fn numeric(number: &Numeric, out: &mut Vec<u8>) {
    out.push(match (number.is_finite(), number.is_negative()) {
        (false, true) => 1,
        (true, true) => 2,
        (true, false) => 4 - u8::from(number.is_zero()),
        (false, false) => 5 + u8::from(number.is_nan()),
    });
    let Some(exponent) = number.exponent() else { return };
    let start = out.len();
    integer(exponent, out);
    number.with_digits(|digits| {
        let pairs = digits.trim_end_matches('0').as_bytes().chunks(2);
        out.extend(pairs.map(|pair| (pair[0] - b'0') * 10 + pair.get(1).map_or(0, |digit| digit - b'0') + 1));
    });
    out.push(END);
    if number.is_negative() {
        invert(&mut out[start..]);
    }
}

fn json(node: &Json, out: &mut Vec<u8>) {
    out.push(PRESENT + 1 + node.class());
    match node {
        Json::Null => {}
        Json::String(string) => text(string, out),
        Json::Moment(moment) => text(&moment.text, out),
        Json::Number(number) => numeric(number, out),
        Json::Bool(flag) => out.push((*flag).into()),
        Json::Array(items) => {
            integer(items.len() as i64, out);
            items.iter().for_each(|item| json(item, out));
        }
        Json::Object(members) => {
            integer(members.len() as i64, out);
            for (key, value) in members.iter() {
                text(key, out);
                json(value, out);
            }
        }
    }
}
