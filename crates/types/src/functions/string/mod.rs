//! Functions of strings and of `bytea`. Positions count characters in the one and bytes in the other.

mod binary;
mod bits;
mod build;
mod encoding;
mod like;
mod pattern;
mod similar;
mod slice;
mod unicode;

use crate::registry::Registry;
use crate::{Call, Kind, Result, Value};

pub(super) fn register(r: &mut Registry) {
    slice::register(r);
    build::register(r);
    unicode::register(r);
    like::register(r);
    pattern::register(r);
    binary::register(r);
    bits::register(r);
    encoding::register(r);
}

/// The byte offset of the character at this zero-based position, or the length.
pub(super) fn byte_offset(text: &str, characters: usize) -> usize {
    match text.as_bytes().get(..characters) {
        None => text.len(),
        Some(start) if start.is_ascii() => characters,
        Some(_) => text.char_indices().nth(characters).map_or(text.len(), |(at, _)| at),
    }
}

/// A string or a `bytea`, as the function returns, from whole characters of its arguments.
fn from_parts(call: &Call, parts: &[&[u8]]) -> Result<Value> {
    let length = parts.iter().map(|part| part.len()).sum();
    crate::codec::check_length(length)?;
    let (mut short, long) = ([0; 256], std::cell::OnceCell::new());
    let joined = match parts {
        [only] => only,
        _ if length > short.len() => long.get_or_init(|| parts.concat()).as_slice(),
        _ => {
            let mut end = 0;
            for part in parts {
                short[end..][..part.len()].copy_from_slice(part);
                end += part.len();
            }
            &short[..end]
        }
    };
    Ok(match call.result.kind() {
        Kind::Bytea | Kind::Bit | Kind::VarBit => joined.into(),
        _ => str::from_utf8(joined).expect("the parts are whole characters").into(),
    })
}
