//! SIMILAR TO patterns, as the regular expressions that mean the same.

use super::like::long_escape;
use crate::functions::ok;
use crate::{Call, Result, Value, bail};

/// From a pattern and perhaps its escape character.
pub(super) fn to_regex(_: &Call, args: &[Value]) -> Result<Value> {
    let escape = match args.get(1).map_or("\\", Value::str) {
        "" => None,
        text => Some(text.parse::<char>().map_err(|_| long_escape())?),
    };
    // What a marker becomes: the part before the first is as short as it can be, and the middle part as long.
    let mut markers = ["){1,1}?(", "){1,1}(?:"].into_iter();
    let (mut out, mut chars) = (String::from("^(?:"), args[0].str().chars());
    // The depth of brackets, and where in `out` the members of the outermost begin.
    let (mut depth, mut opened) = (0, 0);
    while let Some(c) = chars.next() {
        match c {
            _ if Some(c) == escape => match (chars.next(), depth) {
                (Some('"'), 0) => match markers.next() {
                    Some(marker) => out += marker,
                    None => bail!(
                        INVALID_USE_OF_ESCAPE_CHARACTER,
                        "SQL regular expression may not contain more than two escape-double-quote separators"
                    ),
                },
                (Some(escaped), _) => out.extend(['\\', escaped]),
                (None, _) => {}
            },
            '\\' => out += "\\\\",
            '[' => {
                out.push(c);
                (depth, opened) = (depth + 1, if depth == 0 { out.len() } else { opened });
            }
            _ if depth > 0 => {
                depth -= usize::from(c == ']' && !matches!(&out[opened..], "" | "^"));
                out.push(c);
            }
            '%' => out += ".*",
            '_' => out.push('.'),
            '(' => out += "(?:",
            '.' | '^' | '$' => out.extend(['\\', c]),
            _ => out.push(c),
        }
    }
    ok(out + ")$")
}
