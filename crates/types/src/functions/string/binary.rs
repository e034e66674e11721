//! Bits, bytes, digests, and the spellings of `bytea` as text.

use base64::Engine;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig, general_purpose::STANDARD};
use crc_fast::CrcAlgorithm;
use sha2::Digest;

use crate::codec::{bytea, check_length, into_string};
use crate::functions::{ok, ty::*};
use crate::registry::Registry;
use crate::{Call, Error, Result, Value, bail, error};

/// The index in `args[1]`, of units of which a byte has `per_byte`.
pub(super) fn index(args: &[Value], per_byte: i64) -> Result<usize> {
    let (index, count) = (args[1].int(), args[0].bytes().len() as i64 * per_byte);
    if !(0..count).contains(&index) {
        bail!(ARRAY_SUBSCRIPT_ERROR, "index {index} out of valid range, 0..{}", count - 1);
    }
    Ok(index as usize)
}

fn set_byte(_: &Call, args: &[Value]) -> Result<Value> {
    let mut bytes = args[0].bytes().to_vec();
    bytes[index(args, 1)?] = args[2].int() as u8;
    ok(bytes)
}

fn set_bit(_: &Call, args: &[Value]) -> Result<Value> {
    let (mut bytes, at) = (args[0].bytes().to_vec(), index(args, 8)?);
    bytes[at / 8] = bytes[at / 8] & !(1 << (at % 8)) | new_bit(&args[2])? << (at % 8);
    ok(bytes)
}

pub(super) fn new_bit(value: &Value) -> Result<u8> {
    match value.int() {
        bit @ (0 | 1) => Ok(bit as u8),
        _ => bail!(INVALID_PARAMETER_VALUE, "new bit must be 0 or 1"),
    }
}

fn unknown_spelling(name: &Value) -> Error {
    error!(INVALID_PARAMETER_VALUE, "unrecognized encoding: \"{}\"", name.str())
}

fn encode(_: &Call, args: &[Value]) -> Result<Value> {
    /// These make a line of 76 characters.
    const BASE64_LINE_BYTES: usize = 57;
    let (bytes, mut out) = (args[0].bytes(), Vec::new());
    crate::check_memory(2 * bytes.len())?;
    match args[1].str().to_ascii_lowercase().as_str() {
        "hex" => bytea::write_hex(bytes, &mut out),
        "escape" => bytea::write_escaped(bytes, true, &mut out),
        "base64" => {
            for line in bytes.chunks(BASE64_LINE_BYTES) {
                out.extend(STANDARD.encode(line).bytes().chain((line.len() == BASE64_LINE_BYTES).then_some(b'\n')));
            }
        }
        _ => return Err(unknown_spelling(&args[1])),
    }
    check_length(out.len())?;
    ok(into_string(out))
}

fn decode_base64(text: &str) -> Result<Vec<u8>> {
    let symbols = text.replace([' ', '\t', '\n', '\r'], "");
    if let Some(c) = symbols.chars().find(|&c| !c.is_ascii_alphanumeric() && !"+/=".contains(c)) {
        bail!(INVALID_PARAMETER_VALUE, "invalid symbol \"{c}\" found while decoding base64 sequence");
    }
    if symbols.find('=').is_some_and(|at| at % 4 < 2) {
        bail!(INVALID_PARAMETER_VALUE, "unexpected \"=\" while decoding base64 sequence");
    }
    let lenient = GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true);
    GeneralPurpose::new(&base64::alphabet::STANDARD, lenient).decode(symbols).map_err(|_| {
        error!(INVALID_PARAMETER_VALUE, "invalid base64 end sequence")
            .with_hint("Input data is missing padding, is truncated, or is otherwise corrupted.")
    })
}

fn decode(_: &Call, args: &[Value]) -> Result<Value> {
    ok(match args[1].str().to_ascii_lowercase().as_str() {
        "hex" => bytea::parse_hex(args[0].str())?,
        "escape" => bytea::parse_escaped(args[0].str())?,
        "base64" => decode_base64(args[0].str())?,
        _ => return Err(unknown_spelling(&args[1])),
    })
}

fn md5(_: &Call, args: &[Value]) -> Result<Value> {
    let mut hex = Vec::with_capacity(32);
    bytea::write_hex(&md5::Md5::digest(args[0].octets()), &mut hex);
    ok(into_string(hex))
}

fn digest<D: Digest>(_: &Call, args: &[Value]) -> Result<Value> {
    ok(&D::digest(args[0].bytes())[..])
}

pub(super) fn register(r: &mut Registry) {
    r.scalar("get_byte", &[BYTEA, INT4], INT4, |_, a| ok(i32::from(a[0].bytes()[index(a, 1)?])));
    r.scalar("get_bit", &[BYTEA, INT8], INT4, |_, a| {
        ok(index(a, 8).map(|at| i32::from(a[0].bytes()[at / 8] >> (at % 8) & 1))?)
    });
    r.scalar("set_byte", &[BYTEA, INT4, INT4], BYTEA, set_byte);
    r.scalar("set_bit", &[BYTEA, INT8, INT4], BYTEA, set_bit);
    r.scalar("bit_count", &[BYTEA], INT8, |_, a| {
        ok(a[0].bytes().iter().map(|byte| i64::from(byte.count_ones())).sum::<i64>())
    });
    r.scalar("reverse", &[BYTEA], BYTEA, |_, a| ok(a[0].bytes().iter().rev().copied().collect::<Vec<u8>>()));
    r.scalar("encode", &[BYTEA, TEXT], TEXT, encode);
    r.scalar("decode", &[TEXT, TEXT], BYTEA, decode);
    r.scalar("md5", &[TEXT], TEXT, md5);
    r.scalar("md5", &[BYTEA], TEXT, md5);
    r.scalar("sha224", &[BYTEA], BYTEA, digest::<sha2::Sha224>);
    r.scalar("sha256", &[BYTEA], BYTEA, digest::<sha2::Sha256>);
    r.scalar("sha384", &[BYTEA], BYTEA, digest::<sha2::Sha384>);
    r.scalar("sha512", &[BYTEA], BYTEA, digest::<sha2::Sha512>);
    r.scalar("crc32", &[BYTEA], INT8, |_, a| ok(crc_fast::checksum(CrcAlgorithm::Crc32IsoHdlc, a[0].bytes()) as i64));
    r.scalar("crc32c", &[BYTEA], INT8, |_, a| ok(crc_fast::checksum(CrcAlgorithm::Crc32Iscsi, a[0].bytes()) as i64));
}
