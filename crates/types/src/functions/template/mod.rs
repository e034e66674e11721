//! `to_char`, `to_date`, `to_timestamp` and `to_number`, with the names and signs of the C locale.

mod number_pattern;
mod number_reader;
mod number_writer;
mod time_fields;
mod time_pattern;
mod time_reader;
mod time_writer;

pub(crate) use time_reader::read_strictly;
pub(super) use time_writer::format_time;

use super::ty::*;
use crate::registry::Registry;

pub(super) fn register(r: &mut Registry) {
    for ty in [TIMESTAMP, TIMESTAMPTZ, INTERVAL] {
        r.scalar("to_char", &[ty, TEXT], TEXT, format_time).stable();
    }
    for ty in [INT4, INT8, FLOAT4, FLOAT8, NUMERIC] {
        r.scalar("to_char", &[ty, TEXT], TEXT, number_writer::format_number).stable();
    }
    r.scalar("to_date", &[TEXT, TEXT], DATE, time_reader::to_date).stable();
    r.scalar("to_timestamp", &[TEXT, TEXT], TIMESTAMPTZ, time_reader::to_timestamp).stable();
    r.scalar("to_number", &[TEXT, TEXT], NUMERIC, number_reader::to_number).stable();
}

/// Takes what is no pattern from the start of a template: a character, or a run in double quotes. Returns the
/// characters, and whether they were quoted.
fn take_literal(template: &mut &str) -> (String, bool) {
    let mut chars = template.strip_prefix('\\').filter(|rest| rest.starts_with('"')).unwrap_or(template).chars();
    let quoted = template.starts_with('"');
    let mut literal: String = chars.next().filter(|_| !quoted).into_iter().collect();
    while quoted && let Some(c) = chars.next().filter(|&c| c != '"') {
        literal.push(if c == '\\' { chars.next().unwrap_or(c) } else { c });
    }
    *template = chars.as_str();
    (literal, quoted)
}

/// Takes a word from the start of a template if it is there, all in upper or all in lower case.
fn take_word<'a>(template: &mut &'a str, upper: &str) -> Option<&'a str> {
    let (word, rest) = template.split_at_checked(upper.len())?;
    let found = word == upper || word.bytes().eq(upper.bytes().map(|b| b.to_ascii_lowercase()));
    found.then(|| *template = rest).map(|()| word)
}

/// Changes `text` to the case of a pattern as it was written: "MON", "Mon" or "mon".
fn in_case_of(written: &str, text: &str) -> String {
    match (written.contains(char::is_uppercase), written.contains(char::is_lowercase)) {
        (true, true) => text.into(),
        (true, false) => text.to_ascii_uppercase(),
        (false, _) => text.to_ascii_lowercase(),
    }
}

/// "st", "nd", "rd" or "th", to follow these digits.
fn ordinal_suffix(digits: &str) -> &'static str {
    match digits.as_bytes() {
        [.., b'1', _] => "th",
        [.., b'1'] => "st",
        [.., b'2'] => "nd",
        [.., b'3'] => "rd",
        _ => "th",
    }
}

#[rustfmt::skip]
const ROMAN: [(&str, i64); 13] = [
    ("M", 1000), ("CM", 900), ("D", 500), ("CD", 400), ("C", 100), ("XC", 90), ("L", 50), ("XL", 40), ("X", 10),
    ("IX", 9), ("V", 5), ("IV", 4), ("I", 1),
];

fn roman(mut number: i64) -> String {
    let mut numeral = String::new();
    for (letters, value) in ROMAN {
        numeral += &letters.repeat((number / value) as usize);
        number %= value;
    }
    numeral
}
