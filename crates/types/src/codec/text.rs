//! The text form of every type.

use std::sync::Arc;

use super::number::{parse_int, parse_unsigned, split_sign};
use super::{
    Append, array_text, bytea, element_of, float, into_string, invalid_syntax, is_space, record_text, trim_space,
};
use super::{bits, network::Network};
use crate::datetime::{self, output};
use crate::json::path::Path;
use crate::{
    Array, ByteaOutput, CastContext, Context, EnumLabel, Error, Json, Kind, Numeric, Oid, Result, Text, Type, Value,
};
use crate::{Category, apply_modifier, bail, error};

const MAX_NAME_BYTES: usize = 63;

/// The spellings of a boolean that PostgreSQL takes, for settings too.
pub fn parse_bool(text: &str) -> Option<bool> {
    let begins = |word: &&str| word.get(..text.len()).is_some_and(|start| start.eq_ignore_ascii_case(text));
    match (["true", "yes", "on", "1"].iter().any(begins), ["false", "no", "off", "0"].iter().any(begins)) {
        (true, false) => Some(true),
        (false, true) => Some(false),
        _ => None,
    }
}

fn truncate_name(text: &str) -> Value {
    Value::text(&text[..text.floor_char_boundary(MAX_NAME_BYTES)])
}

pub(crate) fn enum_labels(ty: Type, cx: &dyn Context) -> Result<Arc<[EnumLabel]>> {
    cx.enum_labels(ty.oid()).ok_or_else(|| error!(UNDEFINED_OBJECT, "type with OID {} does not exist", ty.oid()))
}

/// Reads the text form, and applies the type's modifier as an assignment would.
pub fn parse_text(text: &str, ty: Type, cx: &dyn Context) -> Result<Value> {
    let invalid = || invalid_syntax(ty, text);
    let value = match ty.kind() {
        Kind::Int2 | Kind::Int4 | Kind::Int8 => return parse_int(text, ty).map(Value::Int),
        Kind::Text | Kind::Varchar | Kind::Unknown | Kind::Cstring | Kind::RefCursor | Kind::AclItem => {
            Value::text(text)
        }
        Kind::Bpchar => return crate::cast::fit_string(text, ty, CastContext::Assignment),
        Kind::Bool => parse_bool(trim_space(text)).ok_or_else(invalid)?.into(),
        Kind::Float4 | Kind::Float8 => float::parse(text, ty)?.into(),
        Kind::Numeric => Numeric::parse(text)?.into(),
        Kind::Name => truncate_name(text),
        Kind::Char => {
            let escaped =
                (text.len() == 4 && text.starts_with('\\')).then(|| bytea::parse_escaped(text).ok()).flatten();
            Value::Int(escaped.as_deref().unwrap_or(text.as_bytes()).first().copied().unwrap_or(0).into())
        }
        Kind::Bytea => text.strip_prefix("\\x").map_or_else(|| bytea::parse_escaped(text), bytea::parse_hex)?.into(),
        Kind::Date => Value::Date(datetime::parse_date(text, cx)?),
        Kind::Time => Value::Time(datetime::parse_time(text, false, cx)?.0),
        Kind::TimeTz => {
            datetime::parse_time(text, true, cx).map(|(micros, seconds_east)| Value::TimeTz { micros, seconds_east })?
        }
        Kind::Timestamp => Value::Timestamp(datetime::parse_timestamp(text, false, cx)?),
        Kind::TimestampTz => Value::Timestamp(datetime::parse_timestamp(text, true, cx)?),
        Kind::Interval => datetime::parse_interval(text, ty, cx.formats().interval_style)?.into(),
        Kind::Uuid => Value::Uuid(parse_uuid(text).ok_or_else(invalid)?),
        Kind::Json => crate::json::parse::parse(text).map(|_| Value::Text(Text::new(text)))?,
        Kind::JsonPath => Path::parse(text)?.to_string().into(),
        Kind::Snapshot | Kind::TxidSnapshot => super::Snapshot::parse(text, Type::PG_SNAPSHOT)?.into(),
        Kind::Inet | Kind::Cidr => Network::parse(text, ty)?.into(),
        Kind::Bit | Kind::VarBit => bits::parse(text)?,
        Kind::Jsonb => Json::parse(text)?.into(),
        Kind::Oid | Kind::Xid | Kind::Cid => Value::Int(parse_unsigned(text, ty)? as i64),
        Kind::Xid8 => Value::Unsigned(parse_unsigned(text, ty)?),
        Kind::Tid => parse_tid(text).ok_or_else(invalid)?,
        Kind::PgLsn => Value::Unsigned(parse_lsn(text).ok_or_else(invalid)?),
        kind if kind.is_reg() => match text {
            "-" => Value::Int(0),
            _ if !text.is_empty() && text.bytes().all(|b| b.is_ascii_digit()) => parse_text(text, Type::OID, cx)?,
            _ => cx.reg_oid(kind, text)?.into(),
        },
        Kind::Int2Vector | Kind::OidVector => parse_vector(text, element_of(ty)?, cx)?,
        Kind::Enum => match enum_labels(ty, cx)?.iter().find(|label| label.name == text) {
            Some(label) => Value::Enum(label.rank),
            None => {
                bail!(INVALID_TEXT_REPRESENTATION, "invalid input value for enum {}: \"{text}\"", ty.base().name(cx))
            }
        },
        Kind::Array => return array_text::parse(text, element_of(ty)?, cx).map(Value::from),
        Kind::Record | Kind::Composite => record_text::parse(text, ty, cx)?,
        Kind::Void => Value::VOID,
        _ => bail!(FEATURE_NOT_SUPPORTED, "cannot accept a value of type {}", ty.catalog_name()),
    };
    apply_modifier(value, ty, CastContext::Assignment)
}

/// Numbers between blanks. An error shows the text from where the reading stopped.
fn parse_vector(text: &str, element: Type, cx: &dyn Context) -> Result<Value> {
    let (mut items, mut rest) = (Vec::new(), text.trim_start_matches(is_space));
    while !rest.is_empty() {
        let digits = split_sign(rest).1;
        let after = digits.trim_start_matches(|c: char| c.is_ascii_digit());
        let runs_on = element == Type::INT2 && after.starts_with(|c| !is_space(c));
        if runs_on || after.len() == digits.len() {
            return Err(invalid_syntax(element, rest));
        }
        items.push(parse_text(&rest[..rest.len() - after.len()], element, cx)?);
        rest = after.trim_start_matches(is_space);
    }
    Ok(Array::vector(items).into())
}

/// Braces are optional, and a hyphen may follow any group of four digits.
fn parse_uuid(text: &str) -> Option<[u8; 16]> {
    let mut rest = text.strip_prefix('{').and_then(|inner| inner.strip_suffix('}')).unwrap_or(text);
    let mut number = 0u128;
    for group in 0..8 {
        let (digits, after) = rest.split_at_checked(4)?;
        number = digits.chars().try_fold(number, |sum, c| Some(sum << 4 | u128::from(c.to_digit(16)?)))?;
        rest = after.strip_prefix('-').filter(|_| group < 7).unwrap_or(after);
    }
    rest.is_empty().then(|| number.to_be_bytes())
}

fn parse_tid(text: &str) -> Option<Value> {
    let (page, slot) = text.split_once('(')?.1.split_once(')')?.0.split_once(',')?;
    let page =
        page.trim_start().parse::<i64>().ok().filter(|page| (i32::MIN.into()..=u32::MAX.into()).contains(page))?;
    Some(Value::Tid { page: page as u32, slot: slot.trim_start().parse().ok()? })
}

fn parse_lsn(text: &str) -> Option<u64> {
    let half =
        |digits: &str| u64::from_str_radix(digits, 16).ok().filter(|_| digits.len() <= 8 && !digits.starts_with('+'));
    let (high, low) = text.split_once('/')?;
    Some(half(high)? << 32 | half(low)?)
}

pub fn to_text(value: &Value, ty: Type, cx: &dyn Context) -> Result<String> {
    let mut out = Vec::with_capacity(64);
    write_text(value, ty, cx, &mut out)?;
    Ok(into_string(out))
}

pub fn write_text(value: &Value, ty: Type, cx: &dyn Context, out: &mut Vec<u8>) -> Result<()> {
    match *value {
        Value::Int(number) if ty.is_integer() => _ = out.int(number),
        Value::Text(ref text) => _ = out.text(text),
        Value::Int(number) => write_identifier(number, ty.kind(), cx, out),
        Value::Bool(flag) => out.push(if flag { b't' } else { b'f' }),
        Value::Float(number) => float::write(number, ty.kind() == Kind::Float4, cx.formats().extra_float_digits, out),
        Value::Numeric(ref number) => number.write(out),
        Value::Bytes(_) if ty.category() == Category::Network => _ = out.text(&Network::of(value).to_text(ty.kind())),
        Value::Bytes(ref bits) if ty.category() == Category::BitString => out.extend_from_slice(bits),
        Value::Bytes(ref bytes) => match cx.formats().bytea_output {
            ByteaOutput::Hex => bytea::write_hex(bytes, out.text("\\x")),
            ByteaOutput::Escape => bytea::write_escaped(bytes, false, out),
        },
        Value::Date(days) => output::write_date(days, cx.formats().date_style, out),
        Value::Time(micros) => output::write_time(micros, out),
        Value::TimeTz { micros, seconds_east } => {
            output::write_time(micros, out);
            output::write_offset(seconds_east, false, out);
        }
        Value::Timestamp(micros) => {
            let formats = cx.formats();
            let zone = (ty.kind() == Kind::TimestampTz).then_some(&formats.time_zone);
            output::write_timestamp(micros, zone, Some(formats.date_style), out);
        }
        Value::Interval(interval) => datetime::write_interval(interval, cx.formats().interval_style, out),
        Value::Uuid(bytes) => _ = out.text(uuid::Uuid::from_bytes(bytes).hyphenated().encode_lower(&mut [0; 36])),
        Value::Jsonb(ref json) => json.write(None, out)?,
        Value::Unsigned(number) if ty.kind() == Kind::Xid8 => _ = out.display(&number),
        Value::Unsigned(lsn) => _ = out.display(&format_args!("{:X}/{:X}", lsn >> 32, lsn as u32)),
        Value::Tid { page, slot } => _ = out.display(&format_args!("({page},{slot})")),
        Value::Enum(rank) => match enum_labels(ty, cx)?.iter().find(|label| label.rank == rank) {
            Some(label) => _ = out.text(&label.name),
            None => bail!(INVALID_BINARY_REPRESENTATION, "invalid internal value for enum: {rank}"),
        },
        Value::Array(ref array) if !ty.is_array() => {
            for (at, item) in array.items().iter().enumerate() {
                out.text(if at > 0 { " " } else { "" }).int(item.int());
            }
        }
        Value::Array(ref array) => array_text::write(array, element_of(ty)?, cx, out)?,
        Value::Record(ref record) => record_text::write(record, cx, out)?,
        Value::Null => return Err(Error::internal("NULL has no text form")),
    }
    Ok(())
}

/// `"char"`, OIDs and their aliases.
fn write_identifier(number: i64, kind: Kind, cx: &dyn Context, out: &mut Vec<u8>) {
    let oid = Oid(number as u32);
    let name = match (kind, number) {
        (Kind::Char, 0) => return,
        (Kind::Char, ..0x80) => return out.push(number as u8),
        (Kind::Char, _) => return bytea::write_escaped(&[number as u8], false, out),
        _ if !kind.is_reg() => None,
        (_, 0) => Some("-".into()),
        (Kind::RegType, _) => cx.type_by_oid(oid).map(|ty| ty.name(cx)),
        _ => cx.reg_name(kind, oid),
    };
    match name {
        Some(name) => out.text(&name),
        None => out.int(number),
    };
}
