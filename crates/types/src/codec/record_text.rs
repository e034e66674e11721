//! Rows as text: `(1,"two words",)`.

use super::{Append, MAX_VALUE_BYTES, is_space, parse_text, write_text};
use crate::{Context, Error, Record, Result, Type, Value, bail, error};

pub(super) fn parse(text: &str, ty: Type, cx: &dyn Context) -> Result<Value> {
    let Some(shape) = cx.row_shape(ty.oid()) else {
        bail!(FEATURE_NOT_SUPPORTED, "input of anonymous composite types is not implemented");
    };
    let malformed =
        |detail| error!(INVALID_TEXT_REPRESENTATION, "malformed record literal: \"{text}\"").with_detail(detail);
    let mut rest =
        text.trim_start_matches(is_space).strip_prefix('(').ok_or_else(|| malformed("Missing left parenthesis."))?;
    let mut values = Vec::with_capacity(shape.fields.len());
    for field in &shape.fields {
        if !values.is_empty() {
            rest = rest.strip_prefix(',').ok_or_else(|| malformed("Too few columns."))?;
        }
        values.push(match rest.starts_with([',', ')']) {
            true => Value::Null,
            false => {
                parse_text(&read_field(&mut rest).ok_or_else(|| malformed("Unexpected end of input."))?, field.ty, cx)?
            }
        });
    }
    if !rest.strip_prefix(')').ok_or_else(|| malformed("Too many columns."))?.chars().all(is_space) {
        return Err(malformed("Junk after right parenthesis."));
    }
    Ok(Value::record(shape, values))
}

fn read_field(rest: &mut &str) -> Option<String> {
    let (mut field, mut quoted) = (String::new(), false);
    while quoted || !rest.starts_with([',', ')']) {
        let mut chars = rest.chars();
        match chars.next()? {
            '\\' => field.push(chars.next()?),
            '"' if quoted && chars.as_str().starts_with('"') => field.push(chars.next()?),
            '"' => quoted = !quoted,
            c => field.push(c),
        }
        *rest = chars.as_str();
    }
    Some(field)
}

pub(super) fn write(record: &Record, cx: &dyn Context, out: &mut Vec<u8>) -> Result<()> {
    if surety_os::stack::is_low() {
        return Err(Error::stack_depth());
    }
    out.text("(");
    for (at, (field, value)) in record.shape.fields.iter().zip(&record.values).enumerate() {
        let start = out.text(if at > 0 { "," } else { "" }).len();
        if !value.is_null() {
            write_text(value, field.ty, cx, out)?;
            super::check_length(out.len())?;
            if out.len() == start || out[start..].iter().any(|&b| b"\"\\(),".contains(&b) || is_space(b.into())) {
                quote_from(start, |special| special, out)?;
            }
        }
    }
    out.text(")");
    Ok(())
}

/// Puts quotes around the end of the buffer, and `escape`'s byte before each quote or backslash in it.
pub(super) fn quote_from(start: usize, escape: fn(u8) -> u8, out: &mut Vec<u8>) -> Result<()> {
    // Each level of nesting doubles the quotes, so a short value can have an enormous text.
    if out.len() - start > MAX_VALUE_BYTES / 2 {
        bail!(PROGRAM_LIMIT_EXCEEDED, "string buffer exceeds maximum allowed length ({MAX_VALUE_BYTES} bytes)");
    }
    let text = out.split_off(start);
    out.push(b'"');
    for byte in text {
        if byte == b'"' || byte == b'\\' {
            out.push(escape(byte));
        }
        out.push(byte);
    }
    out.push(b'"');
    Ok(())
}
