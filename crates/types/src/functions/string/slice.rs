//! Measuring, searching and taking parts.

use super::{byte_offset, from_parts};
use crate::cast::int_out_of_range;
use crate::functions::{ok, rows, ty::*};
use crate::registry::{Registry, ScalarFn};
use crate::{Array, Call, Result, Value, bail, codec, error};

/// The part from the one-based position `start` up to but not including `end`.
fn between(value: &Value, start: i64, end: Option<i64>) -> &[u8] {
    let offset = |position: i64| match (value, usize::try_from(position - 1).unwrap_or(0)) {
        (Value::Text(text), characters) => byte_offset(text, characters),
        (_, bytes) => bytes.min(value.bytes().len()),
    };
    let end = end.map_or(value.octets().len(), offset);
    &value.octets()[offset(start).min(end)..end]
}

fn length(value: &Value) -> usize {
    if let Value::Text(text) = value { text.significant().chars().count() } else { value.bytes().len() }
}

fn negative_length() -> crate::Error {
    error!(SUBSTRING_ERROR, "negative substring length not allowed")
}

fn substring(call: &Call, args: &[Value]) -> Result<Value> {
    match (args[1].int(), args.get(2).map(Value::int)) {
        (_, Some(..0)) => Err(negative_length()),
        (start, count) => from_parts(call, &[between(&args[0], start, count.map(|count| start + count))]),
    }
}

fn overlay(call: &Call, args: &[Value]) -> Result<Value> {
    let start = args[2].int();
    if start <= 0 {
        return Err(negative_length());
    }
    let end = start + args.get(3).map_or_else(|| length(&args[1]) as i64, Value::int);
    i32::try_from(end).map_err(|_| int_out_of_range(INT4))?;
    from_parts(call, &[between(&args[0], 1, Some(start)), args[1].octets(), between(&args[0], end, None)])
}

fn position(_: &Call, args: &[Value]) -> Result<Value> {
    ok(match (memchr::memmem::find(args[0].octets(), args[1].octets()), &args[0]) {
        (None, _) => 0,
        (Some(at), Value::Text(text)) => text[..at].chars().count() + 1,
        (Some(at), _) => at + 1,
    })
}

fn trim<const LEFT: bool, const RIGHT: bool>(_: &Call, args: &[Value]) -> Result<Value> {
    if let Value::Bytes(bytes) = &args[0] {
        let kept = |byte: &u8| !args[1].bytes().contains(byte);
        let start = if LEFT { bytes.iter().position(kept).unwrap_or(bytes.len()) } else { 0 };
        let end = if RIGHT { bytes.iter().rposition(kept).map_or(start, |at| at + 1) } else { bytes.len() };
        return ok(&bytes[start..end]);
    }
    let unwanted = |c: char| args.get(1).map_or(c == ' ', |set| set.str().contains(c));
    let text = if LEFT { args[0].str().trim_start_matches(unwanted) } else { args[0].str() };
    ok(if RIGHT { text.trim_end_matches(unwanted) } else { text })
}

/// Cuts after `count` characters, or before the last `-count`.
fn cut(text: &str, count: i64) -> (&str, &str) {
    let count = if count < 0 { (text.chars().count() as i64 + count).max(0) } else { count };
    text.split_at(byte_offset(text, count as usize))
}

fn split_part(_: &Call, args: &[Value]) -> Result<Value> {
    let (text, delimiter) = (args[0].str(), args[1].str());
    ok(match args[2].int() {
        0 => bail!(INVALID_PARAMETER_VALUE, "field position must not be zero"),
        field if delimiter.is_empty() => (field.abs() == 1).then_some(text),
        field @ 1.. => text.split(delimiter).nth(field as usize - 1),
        // Fields are told apart from the left, even when counted from the right.
        field => usize::try_from(text.split(delimiter).count() as i64 + field)
            .ok()
            .and_then(|at| text.split(delimiter).nth(at)),
    }
    .unwrap_or(""))
}

/// The fields of `args[0]` between delimiters, or its characters if the delimiter is NULL.
fn fields(args: &[Value]) -> Result<Vec<Value>> {
    let null_text = args.get(2).and_then(Value::non_null).map(Value::str);
    let field = |text: &str| ok((Some(text) != null_text).then_some(text));
    match (args[0].non_null().map_or("", Value::str), args[1].non_null().map(Value::str)) {
        ("", _) => Ok(vec![]),
        (text, None) => Array::collect(text.split_inclusive(|_| true).map(field)),
        (text, Some("")) => Ok(vec![field(text)?]),
        (text, Some(delimiter)) => Array::collect(text.split(delimiter).map(field)),
    }
}

/// Splits a qualified name, folding case and removing quotes as SQL does.
fn parse_ident(_: &Call, args: &[Value]) -> Result<Value> {
    let (whole, strict) = (args[0].str(), args[1].bool());
    let invalid = || error!(INVALID_PARAMETER_VALUE, "string is not a valid identifier: \"{whole}\"");
    let begins_name = |c: char| c.is_ascii_alphabetic() || c == '_' || !c.is_ascii();
    let (mut parts, mut rest) = (Vec::<Value>::new(), whole);
    loop {
        rest = rest.trim_start_matches(codec::is_space);
        if rest.starts_with('"') {
            let mut pieces = Vec::new();
            while let Some(quoted) = rest.strip_prefix('"') {
                let (piece, after) = quoted
                    .split_once('"')
                    .ok_or_else(|| invalid().with_detail("String has unclosed double quotes."))?;
                pieces.push(piece);
                rest = after;
            }
            if pieces == [""] {
                return Err(invalid().with_detail("Quoted identifier must not be empty."));
            }
            parts.push(pieces.join("\"").into());
        } else if rest.starts_with(begins_name) {
            let after = rest.trim_start_matches(|c: char| begins_name(c) || c.is_ascii_digit() || c == '$');
            parts.push(rest[..rest.len() - after.len()].to_ascii_lowercase().into());
            rest = after;
        } else if rest.starts_with('.') {
            return Err(invalid().with_detail("No valid identifier before \".\"."));
        } else {
            return Err(if parts.is_empty() {
                invalid()
            } else {
                invalid().with_detail("No valid identifier after \".\".")
            });
        }
        rest = rest.trim_start_matches(codec::is_space);
        match rest.strip_prefix('.') {
            Some(after) => rest = after,
            None if strict && !rest.is_empty() => return Err(invalid()),
            None => return Ok(Value::list(parts)),
        }
    }
}

pub(super) fn register(r: &mut Registry) {
    for ty in [TEXT, BPCHAR] {
        r.scalar("length char_length character_length", &[ty], INT4, |_, a| ok(length(&a[0])));
        r.scalar("octet_length", &[ty], INT4, |_, a| ok(a[0].str().len()));
    }
    r.scalar("length octet_length", &[BYTEA], INT4, |_, a| ok(a[0].bytes().len()));
    let trims: [(&str, ScalarFn); 3] =
        [("ltrim", trim::<true, false>), ("rtrim", trim::<false, true>), ("btrim", trim::<true, true>)];
    for ty in [TEXT, BYTEA] {
        r.scalar("bit_length", &[ty], INT4, |_, a| {
            ok(i32::try_from(a[0].octets().len() * 8).map_err(|_| int_out_of_range(INT4))?)
        });

        r.scalar(if ty == TEXT { "position strpos" } else { "position" }, &[ty, ty], INT4, position);
        for (name, body) in trims {
            r.scalar(name, &[ty, ty], ty, body);
        }
    }
    for (name, body) in trims {
        r.scalar(name, &[TEXT], TEXT, body);
    }
    for (ty, name) in [(TEXT, "substring substr"), (BYTEA, "substring substr"), (BIT, "substring")] {
        r.scalar(name, &[ty, INT4], ty, substring);
        r.scalar(name, &[ty, INT4, INT4], ty, substring);
        r.scalar("overlay", &[ty, ty, INT4], ty, overlay);
        r.scalar("overlay", &[ty, ty, INT4, INT4], ty, overlay);
    }
    r.scalar("position", &[BIT, BIT], INT4, |call, a| if a[0].bytes().is_empty() { ok(0) } else { position(call, a) });
    r.scalar("left", &[TEXT, INT4], TEXT, |_, a| ok(cut(a[0].str(), a[1].int()).0));
    r.scalar("right", &[TEXT, INT4], TEXT, |_, a| {
        ok(if a[1].int() == 0 { "" } else { cut(a[0].str(), -a[1].int()).1 })
    });
    r.scalar("^@ starts_with", &[TEXT, TEXT], BOOL, |_, a| ok(a[0].str().starts_with(a[1].str())));
    r.scalar("split_part", &[TEXT, TEXT, INT4], TEXT, split_part);
    for args in [&[TEXT; 2][..], &[TEXT; 3]] {
        r.scalar("string_to_array", args, TEXTS, |_, a| ok(a[0].non_null().and(Some(Value::list(fields(a)?)))))
            .takes_null();
        r.set("string_to_table", args, TEXT, |_, a| rows(fields(a)?)).takes_null();
    }
    r.scalar("parse_ident", &[TEXT, BOOL], TEXTS, parse_ident).named(&["str", "strict"]).defaults(&["true"]);
}
