//! Converting between character encodings: UTF8, LATIN1, and SQL_ASCII, which leaves bytes as they are.

use std::borrow::Cow;

use crate::codec::check_utf8;
use crate::functions::{ok, ty::*};
use crate::registry::Registry;
use crate::{Error, Result, Value, bail, error};

/// How the names of PostgreSQL's other encodings begin.
const OTHERS: [&str; 13] =
    ["latin", "iso8859", "win", "euc", "koi8", "sjis", "shiftjis", "big5", "gbk", "gb18030", "uhc", "johab", "mule"];

fn is_latin1(name: &Value, role: &str) -> Result<bool> {
    let name = name.str();
    match name.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "").as_str() {
        "utf8" | "unicode" | "sqlascii" => Ok(false),
        "latin1" | "iso88591" => Ok(true),
        other if OTHERS.iter().any(|start| other.starts_with(start)) => {
            Err(Error::unsupported(format_args!("encoding \"{name}\"")))
        }
        _ => bail!(INVALID_PARAMETER_VALUE, "invalid {role}encoding name \"{name}\""),
    }
}

fn decode<'a>(bytes: &'a [u8], encoding: &Value) -> Result<Cow<'a, str>> {
    if !is_latin1(encoding, "source ")? {
        return Ok(check_utf8(bytes)?.into());
    }
    if bytes.contains(&0) {
        bail!(CHARACTER_NOT_IN_REPERTOIRE, "invalid byte sequence for encoding \"LATIN1\": 0x00");
    }
    Ok(bytes.iter().map(|&byte| char::from(byte)).collect())
}

fn encode(text: &str, encoding: &Value) -> Result<Value> {
    if !is_latin1(encoding, "destination ")? {
        return ok(text.as_bytes());
    }
    let foreign = |c: char| {
        let bytes: Vec<String> = c.to_string().bytes().map(|byte| format!("0x{byte:02x}")).collect();
        let bytes = bytes.join(" ");
        error!(
            UNTRANSLATABLE_CHARACTER,
            "character with byte sequence {bytes} in encoding \"UTF8\" has no equivalent in encoding \"LATIN1\""
        )
    };
    ok(text.chars().map(|c| u8::try_from(c).map_err(|_| foreign(c))).collect::<Result<Vec<u8>>>()?)
}

pub(super) fn register(r: &mut Registry) {
    r.scalar("convert_from", &[BYTEA, NAME], TEXT, |_, a| ok(&*decode(a[0].bytes(), &a[1])?)).stable();
    r.scalar("convert_to", &[TEXT, NAME], BYTEA, |_, a| encode(a[0].str(), &a[1])).stable();
    r.scalar("convert", &[BYTEA, NAME, NAME], BYTEA, |_, a| encode(&decode(a[0].bytes(), &a[1])?, &a[2])).stable();
    r.scalar("length", &[BYTEA, NAME], INT4, |_, a| ok(decode(a[0].bytes(), &a[1])?.chars().count())).stable();
}
