//! Integers as text: signs, `0x` prefixes and `_` between digits.

use super::{invalid_syntax, trim_space};
use crate::{Error, Kind, Result, Type, error};

/// Whether it is negative, and the rest.
pub(crate) fn split_sign(text: &str) -> (bool, &str) {
    (text.starts_with('-'), text.strip_prefix(['+', '-']).unwrap_or(text))
}

pub(crate) fn split_radix(text: &str) -> (u32, &str) {
    let radix = match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => 16,
        [b'0', b'o' | b'O', ..] => 8,
        [b'0', b'b' | b'B', ..] => 2,
        _ => return (10, text),
    };
    (radix, text[2..].strip_prefix('_').unwrap_or(&text[2..]))
}

/// The leading digits, with the single underscores between them, and the rest.
pub(crate) fn split_digits(text: &str, radix: u32) -> (&str, &str) {
    let is_digit = |at: usize| text.as_bytes().get(at).is_some_and(|&byte| char::from(byte).is_digit(radix));
    let mut end = 0;
    while is_digit(end) || (end > 0 && text.as_bytes().get(end) == Some(&b'_') && is_digit(end + 1)) {
        end += 1;
    }
    text.split_at(end)
}

fn out_of_range(ty: Type, text: &str) -> Error {
    error!(NUMERIC_VALUE_OUT_OF_RANGE, "value \"{text}\" is out of range for type {ty}")
}

/// Whether the number fits the integer type of this kind.
#[inline]
pub(crate) fn fits(number: i64, kind: Kind) -> bool {
    match kind {
        Kind::Int4 => i32::try_from(number).is_ok(),
        Kind::Int2 => i16::try_from(number).is_ok(),
        _ => true,
    }
}

pub(super) fn parse_int(text: &str, ty: Type) -> Result<i64> {
    if let Ok(number) = text.parse()
        && fits(number, ty.kind())
    {
        return Ok(number);
    }
    let (negative, unsigned) = split_sign(trim_space(text));
    let (radix, rest) = split_radix(unsigned);
    let (digits, rest) = split_digits(rest, radix);
    let sign = if negative { -1 } else { 1 };
    let mut values = digits.chars().filter_map(|c| c.to_digit(radix));
    let number =
        values.try_fold(0i64, |sum, digit| sum.checked_mul(radix.into())?.checked_add(sign * i64::from(digit)));
    let number = number.filter(|&number| fits(number, ty.kind())).ok_or_else(|| out_of_range(ty, text))?;
    if digits.is_empty() || !rest.is_empty() { Err(invalid_syntax(ty, text)) } else { Ok(number) }
}

/// `oid`, `xid` and their kin, which are read as C reads unsigned numbers: a leading 0 means octal, and a negative
/// number wraps around.
pub(super) fn parse_unsigned(text: &str, ty: Type) -> Result<u64> {
    let (negative, unsigned) = split_sign(trim_space(text));
    let (radix, digits) = match split_radix(unsigned) {
        (16, digits) => (16, digits),
        _ => (if unsigned.starts_with('0') { 8 } else { 10 }, unsigned),
    };
    if digits.is_empty() || !digits.chars().all(|c| c.is_digit(radix)) {
        return Err(invalid_syntax(ty, text));
    }
    let size = u64::from_str_radix(digits, radix).map_err(|_| out_of_range(ty, text))?;
    let number = if negative { size.wrapping_neg() } else { size };
    match ty.kind() {
        Kind::Xid8 => Ok(number),
        _ if u32::try_from(number).is_ok() || i32::try_from(number as i64).is_ok() => Ok(number & 0xFFFF_FFFF),
        _ => Err(out_of_range(ty, text)),
    }
}
