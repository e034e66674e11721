//! The fields of a line in COPY's text and CSV formats: split and unescaped, or escaped and joined.

use std::ops::Range;

use memchr::memchr2;
use surety_types::{Result, bail, codec};

use super::options::{Format, Options};

enum Place {
    Line(Range<usize>),
    Unescaped(Range<usize>),
}

/// The fields of one line. A field without escapes or quotes is not copied.
#[derive(Default)]
pub struct Fields {
    /// Each field as written, and where its value lies.
    places: Vec<(Range<usize>, Place)>,
    unescaped: String,
    bytes: Vec<u8>,
}

pub struct Field<'a> {
    /// As written, which is what the NULL and DEFAULT markers are compared with.
    pub raw: &'a str,
    pub value: &'a str,
}

impl Fields {
    pub fn count(&self) -> usize {
        self.places.len()
    }

    #[inline]
    pub fn get<'a>(&'a self, line: &'a str, index: usize) -> Option<Field<'a>> {
        let (raw, place) = self.places.get(index)?;
        let value = match place {
            Place::Line(range) => &line[range.clone()],
            Place::Unescaped(range) => &self.unescaped[range.clone()],
        };
        Some(Field { raw: &line[raw.clone()], value })
    }

    pub fn split(&mut self, line: &str, options: &Options) -> Result<()> {
        self.places.clear();
        self.unescaped.clear();
        let csv = options.format == Format::Csv;
        let special = if csv { options.quote } else { b'\\' };
        let line = line.as_bytes();
        let mut start = 0;
        while start <= line.len() {
            let mut end =
                memchr2(options.delimiter, special, &line[start..]).map_or(line.len(), |length| start + length);
            let mut place = Place::Line(start..end);
            if line.get(end) == Some(&special) {
                self.bytes.clear();
                let read = if csv { unquote } else { unescape };
                end = start + read(&line[start..], options, &mut self.bytes)?;
                let from = self.unescaped.len();
                // The NULL marker may be an escape, such as \0, that would make a bad value.
                if line[start..end] != *options.null.as_bytes() {
                    self.unescaped.push_str(codec::check_utf8(&self.bytes)?);
                }
                place = Place::Unescaped(from..self.unescaped.len());
            }
            self.places.push((start..end, place));
            start = end + 1;
        }
        Ok(())
    }
}

/// Reads one field of the text format, and returns its length as written.
fn unescape(text: &[u8], options: &Options, out: &mut Vec<u8>) -> Result<usize> {
    let mut at = 0;
    loop {
        let plain = memchr2(options.delimiter, b'\\', &text[at..]).unwrap_or(text.len() - at);
        out.extend_from_slice(&text[at..at + plain]);
        at += plain;
        let escaped = match text[at..] {
            [b'\\', _, ..] => &text[at + 1..],
            [b'\\'] => return Ok(at + 1),
            _ => return Ok(at),
        };
        let (byte, length) = match escaped {
            [b'0'..=b'7', ..] => digits(escaped, 8, 3),
            [b'x', digit, ..] if digit.is_ascii_hexdigit() => {
                let (byte, length) = digits(&escaped[1..], 16, 2);
                (byte, length + 1)
            }
            _ => (CONTROLS.iter().find(|(_, letter)| *letter == escaped[0]).map_or(escaped[0], |(byte, _)| *byte), 1),
        };
        out.push(byte);
        at += 1 + length;
    }
}

/// The control characters that have a letter.
const CONTROLS: [(u8, u8); 6] = [(8, b'b'), (9, b't'), (10, b'n'), (11, b'v'), (12, b'f'), (13, b'r')];

fn digits(text: &[u8], radix: u32, most: usize) -> (u8, usize) {
    let digits = text.iter().take(most).map_while(|&byte| char::from(byte).to_digit(radix));
    digits.fold((0, 0), |(value, count), digit| (value.wrapping_mul(radix as u8) + digit as u8, count + 1))
}

/// Reads one CSV field, any parts of which may be quoted, and returns its length as written.
fn unquote(text: &[u8], options: &Options, out: &mut Vec<u8>) -> Result<usize> {
    let (mut at, mut quoted) = (0, false);
    loop {
        let other = if quoted { options.escape } else { options.delimiter };
        let plain = memchr2(options.quote, other, &text[at..]).unwrap_or(text.len() - at);
        out.extend_from_slice(&text[at..at + plain]);
        at += plain;
        match text[at..] {
            [] if quoted => bail!(BAD_COPY_FILE_FORMAT, "unterminated CSV quoted field"),
            [escape, next, ..] if quoted && escape == options.escape && (next == escape || next == options.quote) => {
                out.push(next);
                at += 1;
            }
            [byte, ..] if byte == options.quote => quoted = !quoted,
            [byte, ..] if quoted => out.push(byte),
            _ => return Ok(at),
        }
        at += 1;
    }
}

/// Appends a value in the text format.
pub fn write_text(value: &[u8], options: &Options, out: &mut Vec<u8>) {
    let mut rest = value;
    while let Some(at) = rest.iter().position(|&byte| matches!(byte, 8..=13 | b'\\') || byte == options.delimiter) {
        let letter = CONTROLS.iter().find(|(byte, _)| *byte == rest[at]).map_or(rest[at], |(_, letter)| *letter);
        out.extend_from_slice(&rest[..at]);
        out.extend_from_slice(&[b'\\', letter]);
        rest = &rest[at + 1..];
    }
    out.extend_from_slice(rest);
}

/// Appends a CSV value, in quotes if `forced` or if it could be mistaken for something else.
pub fn write_csv(value: &[u8], forced: bool, options: &Options, out: &mut Vec<u8>) {
    let special = |&byte: &u8| matches!(byte, b'\n' | b'\r') || byte == options.delimiter || byte == options.quote;
    if !forced && value != options.null.as_bytes() && !value.iter().any(special) {
        return out.extend_from_slice(value);
    }
    out.push(options.quote);
    for &byte in value {
        if byte == options.quote || byte == options.escape {
            out.push(options.escape);
        }
        out.push(byte);
    }
    out.push(options.quote);
}
