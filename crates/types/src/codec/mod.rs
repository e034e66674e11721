//! The forms of a value: text and binary for clients, stored bytes for rows, and keys for indexes and sorts.
//!
//! Writers append to the caller's buffer. Only keys and spills can hold NULL; elsewhere the caller marks it.

mod array_text;
mod binary;
pub(crate) mod bits;
pub(crate) mod bytea;
mod encoding;
pub(crate) mod float;
mod jsonb;
mod key;
pub(crate) mod network;
pub(crate) mod number;
mod quote;
mod record_text;
mod snapshot;
mod stored;
mod text;

use std::fmt;
use std::io::Write;

pub use binary::{parse_binary, write_binary};
pub use encoding::Encoding;
pub use jsonb::Jsonb;
pub use key::{NON_NULL_KEY_START, SortOrder, write_key};
pub use quote::{quote_identifier, quote_literal};
pub use snapshot::Snapshot;
pub use stored::{read_spill, read_spill_into, read_stored, read_stored_into, write_spill, write_stored};
pub(crate) use text::enum_labels;
pub use text::{parse_bool, parse_text, to_text, write_text};

use crate::{Error, Result, Type, bail, error};

/// The longest text or bytea, as in PostgreSQL.
pub(crate) const MAX_VALUE_BYTES: usize = (1 << 30) - 5;

/// To be called before a text or bytea of this many bytes is built.
pub fn check_length(bytes: usize) -> Result<()> {
    if bytes > MAX_VALUE_BYTES {
        bail!(PROGRAM_LIMIT_EXCEEDED, "requested length too large");
    }
    crate::check_memory(bytes)
}

/// Checks a client's bytes: UTF-8 without NUL, or 22021.
pub fn check_utf8(bytes: &[u8]) -> Result<&str> {
    let at = match (str::from_utf8(bytes), memchr::memchr(0, bytes)) {
        (Ok(text), None) => return Ok(text),
        (Ok(_), Some(nul)) => nul,
        (Err(fault), nul) => fault.valid_up_to().min(nul.unwrap_or(usize::MAX)),
    };
    let length = match bytes[at].leading_ones() {
        announced @ 2..=4 => announced as usize,
        _ => 1,
    };
    let shown: Vec<String> = bytes[at..].iter().take(length).map(|byte| format!("0x{byte:02x}")).collect();
    bail!(CHARACTER_NOT_IN_REPERTOIRE, "invalid byte sequence for encoding \"UTF8\": {}", shown.join(" "))
}

/// For a buffer that only text writers have filled.
pub(crate) fn into_string(out: Vec<u8>) -> String {
    String::from_utf8(out).expect("text forms are UTF-8")
}

pub(crate) fn is_space(c: char) -> bool {
    matches!(c, ' ' | '\t'..='\r')
}

pub(crate) fn trim_space(text: &str) -> &str {
    text.trim_matches(is_space)
}

pub(crate) fn invalid_syntax(ty: Type, text: &str) -> Error {
    error!(INVALID_TEXT_REPRESENTATION, "invalid input syntax for type {ty}: \"{text}\"")
}

pub(crate) fn element_of(ty: Type) -> Result<Type> {
    ty.element().ok_or_else(|| error!(FEATURE_NOT_SUPPORTED, "cannot display a value of type {ty}"))
}

/// Chainable writing of text into a byte buffer.
pub(crate) trait Append {
    fn text(&mut self, text: &str) -> &mut Self;

    fn display(&mut self, value: &dyn fmt::Display) -> &mut Self;

    fn int(&mut self, number: i64) -> &mut Self {
        self.text(itoa::Buffer::new().format(number))
    }

    /// With leading zeros. The number is not negative.
    fn padded(&mut self, number: i64, width: usize) -> &mut Self {
        let mut buffer = itoa::Buffer::new();
        let digits = buffer.format(number);
        self.text(&"000000000"[..width.saturating_sub(digits.len())]).text(digits)
    }
}

impl Append for Vec<u8> {
    #[inline]
    fn text(&mut self, text: &str) -> &mut Self {
        self.extend_from_slice(text.as_bytes());
        self
    }

    fn display(&mut self, value: &dyn fmt::Display) -> &mut Self {
        write!(self, "{value}").expect("writing to memory cannot fail");
        self
    }
}
