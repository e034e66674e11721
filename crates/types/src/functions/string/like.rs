//! LIKE and ILIKE. Time is at worst the product of the two lengths, since only the last `%` is ever retried.

use super::{from_parts, unicode::lower};
use crate::functions::{ok, ty::*};
use crate::registry::Registry;
use crate::{Call, Result, Value, bail, error};

/// How many bytes the first character takes.
fn first_length(bytes: &[u8], is_text: bool) -> usize {
    if is_text { bytes[0].leading_ones().max(1) as usize } else { 1 }
}

fn matches(mut text: &[u8], mut pattern: &[u8], is_text: bool) -> Result<bool> {
    // What follows the last `%`, and the text where it was last tried.
    let mut retry: Option<(&[u8], &[u8])> = None;
    loop {
        match (pattern, text) {
            ([b'%'], _) | ([], []) => return Ok(true),
            ([b'%', rest @ ..], _) => (pattern, retry) = (rest, Some((rest, text))),
            (_, []) => return Ok(false),
            ([b'\\'], _) => bail!(INVALID_ESCAPE_SEQUENCE, "LIKE pattern must not end with escape character"),
            ([b'_', rest @ ..], _) => (pattern, text) = (rest, &text[first_length(text, is_text)..]),
            ([b'\\', wanted, rest @ ..], [found, after @ ..]) if wanted == found => (pattern, text) = (rest, after),
            ([wanted, rest @ ..], [found, after @ ..]) if wanted == found && *wanted != b'\\' => {
                (pattern, text) = (rest, after)
            }
            _ => {
                let Some((rest, tried)) = retry else { return Ok(false) };
                (pattern, text) = (rest, &tried[first_length(tried, is_text)..]);
                if let Some(&literal) = rest.first().filter(|first| !b"_\\".contains(first)) {
                    text = &text[memchr::memchr(literal, text).unwrap_or(text.len())..];
                }
                retry = Some((rest, text));
            }
        }
    }
}

fn like(args: &[Value]) -> Result<bool> {
    matches(args[0].octets(), args[1].octets(), matches!(args[0], Value::Text(_)))
}

fn ilike(call: &Call, args: &[Value]) -> Result<bool> {
    matches(lower(call, args[0].str()).as_bytes(), lower(call, args[1].str()).as_bytes(), true)
}

pub(super) fn long_escape() -> crate::Error {
    error!(INVALID_ESCAPE_SEQUENCE, "invalid escape string").with_hint("Escape string must be empty or one character.")
}

/// Rewrites a pattern so that its escape character is the backslash.
fn like_escape(call: &Call, args: &[Value]) -> Result<Value> {
    let (mut pattern, escape, is_text) = (args[0].octets(), args[1].octets(), call.result.is(TEXT));
    if !escape.is_empty() && first_length(escape, is_text) != escape.len() {
        return Err(long_escape());
    }
    let (mut out, mut escaped) = (Vec::with_capacity(pattern.len()), false);
    while !pattern.is_empty() {
        let character;
        (character, pattern) = pattern.split_at(first_length(pattern, is_text));
        out.extend(match character {
            _ if escaped => character,
            _ if character == escape => b"\\",
            b"\\" => b"\\\\",
            _ => character,
        });
        escaped = !escaped && character == escape;
    }
    from_parts(call, &[&out])
}

pub(super) fn register(r: &mut Registry) {
    for (ty, pattern) in [(TEXT, TEXT), (NAME, TEXT), (BPCHAR, TEXT), (BYTEA, BYTEA)] {
        r.scalar("~~ like", &[ty, pattern], BOOL, |_, a| ok(like(a)?));
        r.scalar("!~~ notlike", &[ty, pattern], BOOL, |_, a| ok(!like(a)?));
        if pattern == TEXT {
            r.scalar("~~*", &[ty, pattern], BOOL, |call, a| ok(ilike(call, a)?));
            r.scalar("!~~*", &[ty, pattern], BOOL, |call, a| ok(!ilike(call, a)?));
        }
    }
    for ty in [TEXT, BYTEA] {
        r.scalar("like_escape", &[ty, ty], ty, like_escape);
    }
}
