//! Putting strings together.

use super::{byte_offset, from_parts};
use crate::codec::{self, Append, check_length, into_string, quote_identifier, quote_literal};
use crate::functions::{ok, ty::*};
use crate::registry::Registry;
use crate::{Call, Cast, CastContext, Error, Result, Value, bail, error};

/// The argument at this position, cast to `text`.
fn as_text(call: &Call, args: &[Value], at: usize) -> Result<Value> {
    Cast { from: call.arg_types[at], to: TEXT, context: CastContext::Explicit }.apply(args[at].clone(), call.cx)
}

fn append_any(call: &Call, args: &[Value]) -> Result<Value> {
    from_parts(call, &[as_text(call, args, 0)?.octets(), as_text(call, args, 1)?.octets()])
}

/// The text forms of the arguments from `first` on that are not NULL.
fn join(call: &Call, args: &[Value], first: usize, separator: &str) -> Result<Value> {
    let mut out = Vec::new();
    for (count, at) in (first..args.len()).filter(|&at| !args[at].is_null()).enumerate() {
        codec::write_text(&args[at], call.arg_types[at], call.cx, out.text(if count > 0 { separator } else { "" }))?;
        check_length(out.len())?;
    }
    ok(into_string(out))
}

fn pad<const LEFT: bool>(call: &Call, args: &[Value]) -> Result<Value> {
    let (length, fill) = (args[1].int().max(0) as usize, args.get(2).map_or(" ", Value::str));
    let text = &args[0].str()[..byte_offset(args[0].str(), length)];
    check_length(if fill.is_empty() { 0 } else { length * char::MAX.len_utf8() })?;
    let padding: String = fill.chars().cycle().take(length - text.chars().count()).collect();
    from_parts(call, &if LEFT { [&padding, text] } else { [text, &padding] }.map(str::as_bytes))
}

fn repeat(_: &Call, args: &[Value]) -> Result<Value> {
    let count = args[1].int().max(0) as usize;
    check_length(args[0].str().len() * count)?;
    ok(args[0].str().repeat(count))
}

fn replace(_: &Call, args: &[Value]) -> Result<Value> {
    let (text, from, to) = (args[0].str(), args[1].str(), args[2].str());
    if from.is_empty() {
        return Ok(args[0].clone());
    }
    if to.len() > from.len() {
        check_length(text.len() + text.matches(from).count() * (to.len() - from.len()))?;
    }
    ok(text.replace(from, to))
}

fn translate(_: &Call, args: &[Value]) -> Result<Value> {
    let to: Vec<char> = args[2].str().chars().collect();
    let map = |c: char| args[1].str().chars().position(|from| from == c).map_or(Some(c), |at| to.get(at).copied());
    ok(args[0].str().chars().filter_map(map).collect::<String>())
}

fn quote_nullable(call: &Call, args: &[Value]) -> Result<Value> {
    ok(as_text(call, args, 0)?.non_null().map_or("NULL".into(), |text| quote_literal(text.str())))
}

/// Reads the specifiers of `format`: `%[position$][-][width]type`.
struct Specifiers<'a> {
    rest: &'a str,
    /// The argument that the next specifier takes, unless it names one.
    next: usize,
    count: usize,
}

impl Specifiers<'_> {
    fn eat(&mut self, c: char) -> bool {
        self.rest.strip_prefix(c).inspect(|rest| self.rest = rest).is_some()
    }

    fn number(&mut self) -> Result<Option<i32>> {
        let (digits, rest) = self.rest.split_at(self.rest.bytes().take_while(u8::is_ascii_digit).count());
        self.rest = rest;
        (!digits.is_empty()).then(|| digits.parse().map_err(|_| number_out_of_range())).transpose()
    }

    /// `n$`, if that comes next.
    fn position(&mut self) -> Result<Option<usize>> {
        let before = self.rest;
        match self.number()? {
            Some(0) if self.eat('$') => {
                bail!(INVALID_PARAMETER_VALUE, "format specifies argument 0, but arguments are numbered from 1")
            }
            Some(position) if self.eat('$') => return Ok(Some(position as usize)),
            _ => self.rest = before,
        }
        Ok(None)
    }

    fn take(&mut self, position: Option<usize>) -> Result<usize> {
        let at = position.unwrap_or(self.next);
        self.next = at + 1;
        if at < self.count { Ok(at) } else { Err(error!(INVALID_PARAMETER_VALUE, "too few arguments for format()")) }
    }
}

fn number_out_of_range() -> Error {
    error!(NUMERIC_VALUE_OUT_OF_RANGE, "number is out of range")
}

fn format(call: &Call, args: &[Value]) -> Result<Value> {
    let Some(template) = args[0].non_null() else { return Ok(Value::Null) };
    let (mut out, mut reader) = (String::new(), Specifiers { rest: template.str(), next: 1, count: args.len() });
    let text_of =
        |at: usize| args[at].non_null().map(|arg| codec::to_text(arg, call.arg_types[at], call.cx)).transpose();
    while let Some((plain, rest)) = reader.rest.split_once('%') {
        out.push_str(plain);
        reader.rest = rest;
        if reader.eat('%') {
            out.push('%');
            continue;
        }
        let position = reader.position()?;
        let mut left = false;
        while reader.eat('-') {
            left = true;
        }
        let indirect = if reader.eat('*') { Some(reader.position()?) } else { None };
        let written = if indirect.is_none() { reader.number()? } else { None };
        let hint = "For a single \"%\" use \"%%\".";
        let kind = match reader.rest.chars().next() {
            None => return Err(error!(INVALID_PARAMETER_VALUE, "unterminated format() type specifier").with_hint(hint)),
            Some('0'..='9') if indirect == Some(None) => {
                bail!(INVALID_PARAMETER_VALUE, "width argument position must be ended by \"$\"")
            }
            Some(kind @ ('s' | 'I' | 'L')) => kind,
            Some(other) => {
                return Err(
                    error!(INVALID_PARAMETER_VALUE, "unrecognized format() type specifier \"{other}\"").with_hint(hint)
                );
            }
        };
        reader.eat(kind);
        let width = match indirect {
            Some(position) => text_of(reader.take(position)?)?
                .map_or(Ok(0.into()), |text| codec::parse_text(&text, INT4, call.cx))?
                .int() as i32,
            None => written.unwrap_or(0),
        };
        let text = match (kind, text_of(reader.take(position)?)?) {
            ('s', text) => text.unwrap_or_default(),
            ('L', text) => text.map_or("NULL".into(), |text| quote_literal(&text)),
            (_, Some(text)) => quote_identifier(&text).into_owned(),
            (_, None) => bail!(NULL_VALUE_NOT_ALLOWED, "null values cannot be formatted as an SQL identifier"),
        };
        let blanks =
            (width.checked_abs().ok_or_else(number_out_of_range)? as usize).saturating_sub(text.chars().count());
        check_length(out.len() + text.len() + blanks)?;
        out.extend(if left || width < 0 { [text, " ".repeat(blanks)] } else { [" ".repeat(blanks), text] });
    }
    ok(out + reader.rest)
}

pub(super) fn register(r: &mut Registry) {
    for (name, ty) in [("|| textcat", TEXT), ("|| byteacat", BYTEA)] {
        r.scalar(name, &[ty, ty], ty, |call, a| from_parts(call, &[a[0].octets(), a[1].octets()]));
    }
    r.scalar("||", &[TEXT, ANYNONARRAY], TEXT, append_any).stable();
    r.scalar("||", &[ANYNONARRAY, TEXT], TEXT, append_any).stable();
    r.scalar("concat", &[ANY], TEXT, |call, a| join(call, a, 0, "")).variadic().takes_null().stable();
    r.scalar("concat_ws", &[TEXT, ANY], TEXT, |call, a| {
        a[0].non_null().map_or(Ok(Value::Null), |separator| join(call, a, 1, separator.str()))
    })
    .variadic()
    .takes_null()
    .stable();
    r.scalar("format", &[TEXT], TEXT, format).takes_null().stable();
    r.scalar("format", &[TEXT, ANY], TEXT, format).variadic().takes_null().stable();
    for args in [&[TEXT, INT4][..], &[TEXT, INT4, TEXT]] {
        r.scalar("lpad", args, TEXT, pad::<true>);
        r.scalar("rpad", args, TEXT, pad::<false>);
    }
    r.scalar("repeat", &[TEXT, INT4], TEXT, repeat);
    r.scalar("replace", &[TEXT; 3], TEXT, replace);
    r.scalar("translate", &[TEXT; 3], TEXT, translate);
    r.scalar("reverse", &[TEXT], TEXT, |_, a| ok(a[0].str().chars().rev().collect::<String>()));
    r.scalar("quote_ident", &[TEXT], TEXT, |_, a| ok(&*quote_identifier(a[0].str())));
    r.scalar("quote_literal", &[TEXT], TEXT, quote_nullable);
    r.scalar("quote_literal", &[ANYELEMENT], TEXT, quote_nullable).stable();
    r.scalar("quote_nullable", &[TEXT], TEXT, quote_nullable).takes_null();
    r.scalar("quote_nullable", &[ANYELEMENT], TEXT, quote_nullable).takes_null().stable();
}
