//! `bit` and `bit varying`. In memory each bit is the byte `0` or `1`, which is also its text form.

use crate::{CastContext, Kind, Result, Type, Value, bail, error};

/// Binary digits, perhaps after a `B`; or hexadecimal ones after an `X`.
pub(super) fn parse(text: &str) -> Result<Value> {
    let (digits, width, name) = match text.strip_prefix(['x', 'X']) {
        Some(digits) => (digits, 4, "hexadecimal"),
        None => (text.strip_prefix(['b', 'B']).unwrap_or(text), 1, "binary"),
    };
    super::check_length(digits.len() * width)?;
    let mut bits = Vec::with_capacity(digits.len() * width);
    for c in digits.chars() {
        let digit = c
            .to_digit(1 << width)
            .ok_or_else(|| error!(INVALID_TEXT_REPRESENTATION, "\"{c}\" is not a valid {name} digit"))?;
        bits.extend(of_integer(digit.into(), width));
    }
    Ok(bits.into())
}

/// The last `count` bits of a number in two's complement.
pub(crate) fn of_integer(number: i64, count: usize) -> impl Iterator<Item = u8> {
    (0..count).rev().map(move |place| b'0' + (number >> place.min(63) & 1) as u8)
}

pub(crate) fn to_integer(bits: &[u8]) -> i64 {
    bits.iter().fold(0, |sum, bit| sum << 1 | i64::from(bit & 1))
}

/// The binary and stored form: a big-endian count of four bytes, then eight bits to a byte from the left.
pub(super) fn pack(bits: &[u8], out: &mut Vec<u8>) {
    out.extend((bits.len() as u32).to_be_bytes());
    out.extend(bits.chunks(8).map(|chunk| (to_integer(chunk) << (8 - chunk.len())) as u8));
}

pub(super) fn unpack(bytes: &[u8]) -> Option<Value> {
    let (count, packed) = bytes.split_first_chunk()?;
    let count = u32::from_be_bytes(*count) as usize;
    let bits = packed.iter().flat_map(|&byte| of_integer(byte.into(), 8)).take(count);
    (packed.len() == count.div_ceil(8) && count <= super::MAX_VALUE_BYTES).then(|| bits.collect::<Vec<u8>>().into())
}

/// Only an explicit cast cuts or pads.
pub(crate) fn fit(bits: &[u8], ty: Type, context: CastContext) -> Result<Value> {
    let limit = ty.modifier() as usize;
    let length = if ty.kind() == Kind::Bit { limit } else { limit.min(bits.len()) };
    match ty.kind() {
        _ if length == bits.len() || context == CastContext::Explicit => {}
        Kind::Bit => {
            bail!(STRING_DATA_LENGTH_MISMATCH, "bit string length {} does not match type bit({limit})", bits.len())
        }
        _ => bail!(STRING_DATA_RIGHT_TRUNCATION, "bit string too long for type bit varying({limit})"),
    }
    Ok(bits.iter().copied().chain(std::iter::repeat(b'0')).take(length).collect::<Vec<u8>>().into())
}
