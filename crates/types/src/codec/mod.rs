//! The forms of a value: text and binary for clients, stored bytes for rows, and keys for indexes and sorts.
//!
//! Writers append to the caller's buffer. Only keys and spills can hold NULL; elsewhere the caller marks it.

use crate::{Context, Result, Type, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SortOrder {
    pub descending: bool,
    pub nulls_first: bool,
}

impl SortOrder {
    pub const ASCENDING: SortOrder = SortOrder { descending: false, nulls_first: false };
    pub const DESCENDING: SortOrder = SortOrder { descending: true, nulls_first: true };
}

/// Checks a client's bytes: UTF-8 without NUL, or 22021.
pub fn check_utf8(bytes: &[u8]) -> Result<&str> {
    todo!("{bytes:?}")
}

/// Reads the text form, and applies the type's modifier as an assignment would.
pub fn parse_text(text: &str, ty: Type, cx: &dyn Context) -> Result<Value> {
    todo!("{text}{ty}{}", cx.statement_time())
}

pub fn write_text(value: &Value, ty: Type, cx: &dyn Context, out: &mut Vec<u8>) -> Result<()> {
    out.push(0);
    todo!("{value:?}{ty}{}", cx.statement_time())
}

pub fn to_text(value: &Value, ty: Type, cx: &dyn Context) -> Result<String> {
    todo!("{value:?}{ty}{}", cx.statement_time())
}

/// Reads PostgreSQL's binary form, and applies the type's modifier.
pub fn parse_binary(bytes: &[u8], ty: Type, cx: &dyn Context) -> Result<Value> {
    todo!("{bytes:?}{ty}{}", cx.statement_time())
}

pub fn write_binary(value: &Value, ty: Type, cx: &dyn Context, out: &mut Vec<u8>) -> Result<()> {
    out.push(0);
    todo!("{value:?}{ty}{}", cx.statement_time())
}

/// The field of a row. It does not hold its own length.
pub fn write_stored(value: &Value, ty: Type, out: &mut Vec<u8>) {
    out.push(0);
    todo!("{value:?}{ty}")
}

/// Bad bytes give XX001.
pub fn read_stored(bytes: &[u8], ty: Type) -> Result<Value> {
    todo!("{bytes:?}{ty}")
}

/// Keys compare bytewise as their values do, equal values give equal keys, and none is a prefix of another, so keys of
/// several columns are just concatenated. They cannot be decoded.
pub fn write_key(value: &Value, order: SortOrder, out: &mut Vec<u8>) {
    out.push(0);
    todo!("{value:?}{order:?}")
}

/// The first byte of every non-NULL key lies in this range, whatever the order; NULL's key is one byte outside it.
pub const NON_NULL_KEY_START: std::ops::RangeInclusive<u8> = 0x01..=0xFE;

/// A self-delimiting form that needs no type and keeps NULL, for temporary files.
pub fn write_spill(value: &Value, out: &mut Vec<u8>) {
    out.push(0);
    todo!("{value:?}")
}

/// Reads one value off the front of `bytes`.
pub fn read_spill(bytes: &mut &[u8]) -> Result<Value> {
    todo!("{bytes:?}")
}

/// Double-quotes an identifier unless it would be read back unchanged without.
pub fn quote_identifier(name: &str) -> std::borrow::Cow<'_, str> {
    todo!("{name}")
}

/// A string constant that reads back as `text`.
pub fn quote_literal(text: &str) -> String {
    todo!("{text}")
}

/// The spellings of a boolean that PostgreSQL takes, for settings too.
pub fn parse_bool(text: &str) -> Option<bool> {
    todo!("{text}")
}
