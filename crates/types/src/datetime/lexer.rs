//! Cuts the text of a date, time or interval into fields, and reads the pieces that all of them share.

use super::calendar::Clock;
use super::words::Word;
use crate::codec::is_space;
use crate::{Error, error};

const MAX_FIELDS: usize = 25;

/// Why some text is not a date, time or interval. The caller knows the text and the type.
#[derive(Debug)]
pub(crate) enum Fault {
    Syntax,
    Field,
    /// A month or day out of range, perhaps because the two were swapped.
    MonthOrDay,
    Interval,
    Offset,
    Zone(String),
}

impl Fault {
    pub fn explain(self, text: &str, type_name: &str) -> Error {
        match self {
            Fault::Syntax => error!(INVALID_DATETIME_FORMAT, "invalid input syntax for type {type_name}: \"{text}\""),
            Fault::Field => error!(DATETIME_FIELD_OVERFLOW, "date/time field value out of range: \"{text}\""),
            Fault::MonthOrDay => {
                Fault::Field.explain(text, type_name).with_hint("Perhaps you need a different \"DateStyle\" setting.")
            }
            Fault::Interval => error!(INTERVAL_FIELD_OVERFLOW, "interval field value out of range: \"{text}\""),
            Fault::Offset => {
                error!(INVALID_TIME_ZONE_DISPLACEMENT_VALUE, "time zone displacement out of range: \"{text}\"")
            }
            Fault::Zone(name) => error!(INVALID_PARAMETER_VALUE, "time zone \"{name}\" not recognized"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shape {
    /// `19990108`, `1.5`
    Number,
    /// `1999-01-08`, `jan/8/1999`, and zone names such as `america/new_york`
    Punctuated,
    /// `04:05:06.7`
    Time,
    /// `-08:00`, `+3`
    Signed,
    /// `january`, `-infinity`
    Word,
}

pub(super) type Field<'a> = (Shape, &'a str);

/// Lowercases the text and closes up any space after a sign.
pub(super) fn normalize(text: &str) -> String {
    let mut normal = String::with_capacity(text.len());
    for c in text.chars() {
        let leading_sign = |sign| normal.strip_suffix(sign).is_some_and(|s: &str| !s.ends_with(char::is_alphanumeric));
        if !(is_space(c) && (leading_sign('+') || leading_sign('-'))) {
            normal.push(c.to_ascii_lowercase());
        }
    }
    normal
}

/// `text` is [`normalize`]d. The fields, with one more for each, may take up to `max_bytes`.
pub(super) fn split(text: &str, max_bytes: usize) -> Result<Vec<Field<'_>>, Fault> {
    let bytes = text.as_bytes();
    let peek = |at: usize| bytes.get(at).copied().unwrap_or(0);
    let run = |from: usize, letters: bool, digits: bool, others: &[u8]| {
        let fits =
            |b: &&u8| (letters && b.is_ascii_alphabetic()) || (digits && b.is_ascii_digit()) || others.contains(b);
        from + bytes[from..].iter().take_while(fits).count()
    };
    let (mut fields, mut at, mut used) = (Vec::with_capacity(4), 0, 0);
    while at < bytes.len() {
        let (shape, end) = match bytes[at] {
            b'0'..=b'9' => {
                let end = run(at, false, true, b"");
                match peek(end) {
                    b':' => (Shape::Time, run(end, false, true, b":.")),
                    mark @ (b'-' | b'/' | b'.') if peek(end + 1).is_ascii_digit() => {
                        let end = run(end + 1, false, true, b"");
                        match (peek(end) == mark, mark) {
                            (true, _) => (Shape::Punctuated, run(end, false, true, &[mark])),
                            (false, b'.') => (Shape::Number, end),
                            (false, _) => (Shape::Punctuated, end),
                        }
                    }
                    mark @ (b'-' | b'/' | b'.') => (Shape::Punctuated, run(end, true, true, &[mark])),
                    _ => (Shape::Number, end),
                }
            }
            b'.' => (Shape::Number, run(at + 1, false, true, b"")),
            b'a'..=b'z' => {
                let end = run(at, true, false, b"");
                let goes_on = match peek(end) {
                    b'-' | b'/' | b'.' => true,
                    b'+' | b'0'..=b'9' => Word::find(&text[at..end]).is_none(),
                    _ => false,
                };
                if goes_on { (Shape::Punctuated, run(end, true, true, b"+-/_.:")) } else { (Shape::Word, end) }
            }
            b'+' | b'-' if peek(at + 1).is_ascii_digit() => (Shape::Signed, run(at + 1, false, true, b":.-")),
            b'+' | b'-' if peek(at + 1).is_ascii_alphabetic() => (Shape::Word, run(at + 1, true, false, b"")),
            b'+' | b'-' => return Err(Fault::Syntax),
            other if other.is_ascii_punctuation() || is_space(other.into()) => {
                at += 1;
                continue;
            }
            _ => return Err(Fault::Syntax),
        };
        used += end - at + 1;
        if fields.len() == MAX_FIELDS || used > max_bytes {
            return Err(Fault::Syntax);
        }
        fields.push((shape, &text[at..end]));
        at = end;
    }
    Ok(fields)
}

/// The signed integer that starts `text`, and the rest. Without digits, it is 0 and all of `text`.
pub(super) fn leading_long(text: &str) -> Result<(i64, &str), Fault> {
    let sign = usize::from(text.starts_with(['+', '-']));
    match text[sign..].bytes().take_while(u8::is_ascii_digit).count() {
        0 => Ok((0, text)),
        digits => Ok((text[..sign + digits].parse().map_err(|_| Fault::Field)?, &text[sign + digits..])),
    }
}

/// As [`leading_long`], within 32 bits.
pub(super) fn leading_int(text: &str) -> Result<(i64, &str), Fault> {
    let (number, rest) = leading_long(text)?;
    i32::try_from(number).map(|_| (number, rest)).map_err(|_| Fault::Field)
}

/// Nothing, or a point and any digits.
pub(super) fn fraction(text: &str) -> Result<f64, Fault> {
    match text.strip_prefix('.') {
        _ if text.is_empty() || text == "." => Ok(0.0),
        Some(digits) if digits.bytes().all(|b| b.is_ascii_digit()) => text.parse().map_err(|_| Fault::Syntax),
        _ => Err(Fault::Syntax),
    }
}

pub(super) fn fraction_micros(text: &str) -> Result<i64, Fault> {
    Ok((fraction(text)? * 1e6).round_ties_even() as i64)
}

/// `h:m`, `h:m:s.f` or `m:s.f`. With `minutes_first`, two plain numbers are minutes and seconds too.
pub(super) fn clock(text: &str, minutes_first: bool) -> Result<Clock, Fault> {
    let (first, rest) = leading_long(text)?;
    let (second, rest) = leading_int(rest.strip_prefix(':').ok_or(Fault::Syntax)?)?;
    let clock = match rest.strip_prefix(':') {
        Some(rest) => {
            let (third, rest) = leading_int(rest)?;
            Clock { hour: first, minute: second, second: third, micros: fraction_micros(rest)? }
        }
        None if rest.is_empty() && !minutes_first => Clock { hour: first, minute: second, second: 0, micros: 0 },
        None => Clock { hour: 0, minute: first, second, micros: fraction_micros(rest)? },
    };
    let valid = clock.hour >= 0 && (0..60).contains(&clock.minute) && (0..=60).contains(&clock.second);
    if valid { Ok(clock) } else { Err(Fault::Field) }
}
