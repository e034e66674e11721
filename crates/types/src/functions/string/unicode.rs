//! Case, code points and normal forms. Case maps one character to one, as PostgreSQL's `C.UTF-8` locale does.
//! Under the collation `C` and its kin, only ASCII has case.

use unicode_normalization::UnicodeNormalization;

use crate::functions::{ok, ty::*};
use crate::registry::Registry;
use crate::{Call, Result, Value, bail, error};

pub(super) fn lower(call: &Call, text: &str) -> String {
    if text.is_ascii() || call.is_ascii_only() {
        text.to_ascii_lowercase()
    } else {
        text.chars().map(lower_char).collect()
    }
}

fn lower_char(c: char) -> char {
    c.to_lowercase().next().unwrap_or(c)
}

fn upper_char(c: char) -> char {
    let mut upper = c.to_uppercase();
    if upper.len() == 1 { upper.next().unwrap_or(c) } else { c }
}

fn map_chars(value: &Value, map: impl FnMut(char) -> char) -> Result<Value> {
    ok(value.str().chars().map(map).collect::<String>())
}

/// The Turkish pair of i is folded only by Turkish rules.
fn fold_char(c: char) -> char {
    if matches!(c, 'İ' | 'ı') { c } else { lower_char(upper_char(c)) }
}

fn initcap(call: &Call, args: &[Value]) -> Result<Value> {
    let (mut in_word, is_ascii_only) = (false, call.is_ascii_only());
    map_chars(&args[0], |c| {
        let is_known = c.is_ascii() || !is_ascii_only;
        match std::mem::replace(&mut in_word, is_known && c.is_alphanumeric()) {
            _ if !is_known => c,
            true => lower_char(c),
            false => upper_char(c),
        }
    })
}

fn chr(_: &Call, args: &[Value]) -> Result<Value> {
    match args[0].int() {
        ..0 => bail!(INVALID_PARAMETER_VALUE, "character number must be positive"),
        0 => bail!(PROGRAM_LIMIT_EXCEEDED, "null character not permitted"),
        code @ 0x11_0000.. => bail!(PROGRAM_LIMIT_EXCEEDED, "requested character too large for encoding: {code}"),
        code => match char::from_u32(code as u32) {
            Some(c) => ok(&*c.encode_utf8(&mut [0; 4])),
            None => bail!(PROGRAM_LIMIT_EXCEEDED, "requested character not valid for encoding: {code}"),
        },
    }
}

fn normalize(args: &[Value]) -> Result<String> {
    let text = args[0].str();
    Ok(match args[1].str().to_ascii_uppercase().as_str() {
        "NFC" => text.nfc().collect(),
        "NFD" => text.nfd().collect(),
        "NFKC" => text.nfkc().collect(),
        "NFKD" => text.nfkd().collect(),
        _ => bail!(INVALID_PARAMETER_VALUE, "invalid normalization form: {}", args[1].str()),
    })
}

/// Expands `\XXXX`, `\+XXXXXX`, `\uXXXX` and `\UXXXXXXXX`.
fn unistr(_: &Call, args: &[Value]) -> Result<Value> {
    let (mut units, mut rest) = (Vec::<u16>::new(), args[0].str());
    while let Some((plain, escape)) = rest.split_once('\\') {
        units.extend(plain.encode_utf16());
        let (skip, length) = match escape.bytes().next() {
            Some(b'\\') => (1, 0),
            Some(b'u') => (1, 4),
            Some(b'+') => (1, 6),
            Some(b'U') => (1, 8),
            _ => (0, 4),
        };
        let Some(digits) =
            escape.get(skip..skip + length).filter(|digits| digits.bytes().all(|b| b.is_ascii_hexdigit()))
        else {
            return Err(error!(SYNTAX_ERROR, "invalid Unicode escape")
                .with_hint("Unicode escapes must be \\XXXX, \\+XXXXXX, \\uXXXX, or \\UXXXXXXXX."));
        };
        match u32::from_str_radix(digits, 16).unwrap_or('\\'.into()) {
            code @ 1..=0xFFFF => units.push(code as u16),
            code => match char::from_u32(code).filter(|_| code != 0) {
                Some(c) => units.extend(&*c.encode_utf16(&mut [0; 2])),
                None => bail!(INVALID_PARAMETER_VALUE, "invalid Unicode code point: {code:04X}"),
            },
        }
        rest = &escape[skip + length..];
    }
    ok(String::from_utf16(&units).map_err(|_| error!(SYNTAX_ERROR, "invalid Unicode surrogate pair"))? + rest)
}

pub(super) fn register(r: &mut Registry) {
    r.scalar("lower", &[TEXT], TEXT, |call, a| ok(lower(call, a[0].str())));
    r.scalar("upper", &[TEXT], TEXT, |call, a| {
        if a[0].str().is_ascii() || call.is_ascii_only() {
            ok(a[0].str().to_ascii_uppercase())
        } else {
            map_chars(&a[0], upper_char)
        }
    });
    r.scalar("casefold", &[TEXT], TEXT, |call, a| {
        if call.is_ascii_only() { ok(lower(call, a[0].str())) } else { map_chars(&a[0], fold_char) }
    });
    r.scalar("initcap", &[TEXT], TEXT, initcap);
    r.scalar("ascii", &[TEXT], INT4, |_, a| ok(a[0].str().chars().next().map_or(0, |c| c as i32)));
    r.scalar("chr", &[INT4], TEXT, chr);
    r.scalar("unistr", &[TEXT], TEXT, unistr);
    r.scalar("normalize", &[TEXT, TEXT], TEXT, |_, a| ok(normalize(a)?)).defaults(&["NFC"]);
    r.scalar("is_normalized", &[TEXT, TEXT], BOOL, |_, a| ok(normalize(a)? == a[0].str())).defaults(&["NFC"]);
    r.scalar("unicode_assigned", &[TEXT], BOOL, |_, a| ok(a[0].str().chars().all(crate::regex::is_assigned)));
    r.scalar("unicode_version", &[], TEXT, |_, _| {
        ok(format!("{}.{}", char::UNICODE_VERSION.0, char::UNICODE_VERSION.1))
    });
}
