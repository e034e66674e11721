//! PostgreSQL's binary form of every type. All numbers are big-endian.

use num_bigint::BigInt;

use super::network::Network;
use super::{Append, bits, check_utf8, element_of, parse_text, write_text};
use crate::datetime::{self, DAY};
use crate::numeric::{Decimal, Rounding};
use crate::{Array, CastContext, Context, Dimension, Error, Interval, Kind, Numeric, Oid, Record, Result, Type, Value};
use crate::{Category, apply_modifier, bail, error};

const JSONB_VERSION: u8 = 1;
const NUMERIC_NEGATIVE: u16 = 0x4000;
const NUMERIC_NAN: u16 = 0xC000;
const NUMERIC_INFINITY: u16 = 0xD000;
const NUMERIC_NEGATIVE_INFINITY: u16 = 0xF000;

struct Input<'a>(&'a [u8]);

fn invalid(message: &str) -> Error {
    error!(INVALID_BINARY_REPRESENTATION, "{message}")
}

impl<'a> Input<'a> {
    fn take<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (first, rest) = self
            .0
            .split_first_chunk()
            .ok_or_else(|| error!(PROTOCOL_VIOLATION, "insufficient data left in message"))?;
        self.0 = rest;
        Ok(*first)
    }

    fn i16(&mut self) -> Result<i16> {
        self.take().map(i16::from_be_bytes)
    }

    fn i32(&mut self) -> Result<i32> {
        self.take().map(i32::from_be_bytes)
    }

    fn i64(&mut self) -> Result<i64> {
        self.take().map(i64::from_be_bytes)
    }

    fn time(&mut self) -> Result<i64> {
        Some(self.i64()?).filter(|micros| (0..=DAY).contains(micros)).ok_or_else(|| datetime::out_of_range("time"))
    }

    fn rest(&mut self) -> &'a [u8] {
        std::mem::take(&mut self.0)
    }

    /// An item or field, after its length.
    fn part(&mut self, ty: Type, cx: &dyn Context) -> Result<Value> {
        let length = self.i32()?;
        if length == -1 {
            return Ok(Value::Null);
        }
        let bytes = usize::try_from(length).ok().and_then(|length| self.0.split_off(..length));
        parse_binary(bytes.ok_or_else(|| invalid("insufficient data left in message"))?, ty, cx)
    }
}

/// Reads PostgreSQL's binary form, and applies the type's modifier.
pub fn parse_binary(bytes: &[u8], ty: Type, cx: &dyn Context) -> Result<Value> {
    let input = &mut Input(bytes);
    let value = match ty.kind() {
        Kind::Bool => Value::Bool(input.take()? != [0]),
        Kind::Char => Value::Int(input.take::<1>()?[0].into()),
        Kind::Int2 => input.i16()?.into(),
        Kind::Int4 => input.i32()?.into(),
        Kind::Int8 => input.i64()?.into(),
        kind if kind.is_reg() || matches!(kind, Kind::Oid | Kind::Xid | Kind::Cid) => Oid(input.i32()? as u32).into(),
        Kind::Float4 => Value::Float(f32::from_be_bytes(input.take()?).into()),
        Kind::Float8 => Value::Float(f64::from_be_bytes(input.take()?)),
        Kind::Numeric => parse_numeric(input)?.into(),
        Kind::Bytea => input.rest().into(),
        Kind::Date => match input.i32()? {
            days if !datetime::is_finite_date(days) || datetime::valid_date(days.into()).is_some() => Value::Date(days),
            _ => return Err(datetime::out_of_range("date")),
        },
        Kind::Time => Value::Time(input.time()?),
        Kind::TimeTz => match (input.time()?, input.i32()?) {
            (micros, west @ -57_599..=57_599) => Value::TimeTz { micros, seconds_east: -west },
            _ => bail!(INVALID_TIME_ZONE_DISPLACEMENT_VALUE, "time zone displacement out of range"),
        },
        Kind::Timestamp | Kind::TimestampTz => match input.i64()? {
            micros if datetime::is_finite(micros) => Value::Timestamp(datetime::checked_timestamp(micros.into())?),
            infinity => Value::Timestamp(infinity),
        },
        Kind::Interval => Interval { micros: input.i64()?, days: input.i32()?, months: input.i32()? }.into(),
        Kind::Uuid => Value::Uuid(input.take()?),
        Kind::PgLsn | Kind::Xid8 => Value::Unsigned(input.i64()? as u64),
        Kind::Tid => Value::Tid { page: input.i32()? as u32, slot: input.i16()? as u16 },
        Kind::Inet | Kind::Cidr => parse_network(input, ty)?.into(),
        Kind::Bit | Kind::VarBit => {
            bits::unpack(input.rest()).ok_or_else(|| invalid("invalid length in external bit string"))?
        }
        Kind::Snapshot | Kind::TxidSnapshot => super::Snapshot::from_binary(input.rest())
            .ok_or_else(|| invalid("invalid external pg_snapshot data"))?
            .into(),
        Kind::Jsonb | Kind::JsonPath => match input.take()? {
            [JSONB_VERSION] => parse_text(check_utf8(input.rest())?, ty, cx)?,
            [version] => return Err(invalid(&format!("unsupported {ty} version number {version}"))),
        },
        Kind::Array | Kind::Int2Vector | Kind::OidVector => parse_array(input, ty, cx)?.into(),
        Kind::Record | Kind::Composite => parse_record(input, ty, cx)?,
        _ => return parse_text(check_utf8(bytes)?, ty, cx),
    };
    if !input.0.is_empty() {
        return Err(invalid("incorrect binary data format"));
    }
    apply_modifier(value, ty, CastContext::Assignment)
}

fn address_family(network: Network) -> u8 {
    network.family() / 2
}

fn parse_network(input: &mut Input, ty: Type) -> Result<Network> {
    let [family, prefix, _, length] = input.take()?;
    let network = input.0.split_off(..length.into()).and_then(|octets| Network::from_octets(octets, prefix));
    let is_valid = |network: &Network| {
        address_family(*network) == family && (ty.kind() == Kind::Inet || *network == network.masked())
    };
    network.filter(is_valid).ok_or_else(|| invalid(&format!("invalid external \"{ty}\" value")))
}

fn parse_numeric(input: &mut Input) -> Result<Numeric> {
    let (count, weight, sign, scale) = (input.i16()? as u16, input.i16()?, input.i16()? as u16, input.i16()?);
    if !(0..=0x3FFF).contains(&scale) {
        return Err(invalid("invalid scale in external \"numeric\" value"));
    }
    let mut coefficient = BigInt::ZERO;
    for _ in 0..count {
        let group = Some(input.i16()?).filter(|group| (0..10_000).contains(group));
        coefficient =
            coefficient * 10_000 + group.ok_or_else(|| invalid("invalid digit in external \"numeric\" value"))?;
    }
    let coefficient = match sign {
        0 => coefficient,
        NUMERIC_NEGATIVE => -coefficient,
        NUMERIC_NAN => return Ok(Numeric::NAN),
        NUMERIC_INFINITY | NUMERIC_NEGATIVE_INFINITY => return Ok(Numeric::infinity(sign != NUMERIC_INFINITY)),
        _ => return Err(invalid("invalid sign in external \"numeric\" value")),
    };
    let number = Decimal::new(coefficient, 4 * (i64::from(count) - 1 - i64::from(weight)));
    Numeric::from_decimal(number.rescale(scale.into(), Rounding::Down))
}

/// Checks the type that the client announces for an item or field, where it can be the same on every server.
fn check_announced(input: &mut Input, expected: Type, what: &str, cx: &dyn Context) -> Result<()> {
    let oid = Oid(input.i32()? as u32);
    if oid == expected.oid() || expected.is_user_defined() || oid.0 >= 10_000 {
        return Ok(());
    }
    let name = Type::from_oid(oid).map_or("-".into(), |ty| ty.name(cx));
    bail!(
        DATATYPE_MISMATCH,
        "binary data has {what} {oid} ({name}) instead of expected {} ({expected})",
        expected.oid()
    )
}

fn parse_array(input: &mut Input, ty: Type, cx: &dyn Context) -> Result<Array> {
    let (element, depth) = (element_of(ty)?, input.i32()?);
    Array::check_depth(
        usize::try_from(depth).map_err(|_| invalid(&format!("invalid number of dimensions: {depth}")))?,
    )?;
    if !matches!(input.i32()?, 0 | 1) {
        return Err(invalid("invalid array flags"));
    }
    check_announced(input, element, "array element type", cx)?;
    let dimensions =
        (0..depth).map(|_| Ok(Dimension { length: input.i32()?, lower: input.i32()? })).collect::<Result<Vec<_>>>()?;
    let items = (0..Array::count(&dimensions)?).map(|_| input.part(element, cx)).collect::<Result<Vec<_>>>()?;
    if !ty.is_array() && (depth > 1 || items.iter().any(Value::is_null)) {
        return Err(invalid(&format!("invalid {ty} data")));
    }
    Array::new(dimensions, items)
}

fn parse_record(input: &mut Input, ty: Type, cx: &dyn Context) -> Result<Value> {
    let Some(shape) = cx.row_shape(ty.oid()) else {
        bail!(FEATURE_NOT_SUPPORTED, "input of anonymous composite types is not implemented");
    };
    let count = input.i32()?;
    if count as usize != shape.fields.len() {
        bail!(DATATYPE_MISMATCH, "wrong number of columns: {count}, expected {}", shape.fields.len());
    }
    let read =
        |field: &crate::Field| check_announced(input, field.ty, "type", cx).and_then(|()| input.part(field.ty, cx));
    let values = shape.fields.iter().map(read).collect::<Result<_>>()?;
    Ok(Value::record(shape, values))
}

pub fn write_binary(value: &Value, ty: Type, cx: &dyn Context, out: &mut Vec<u8>) -> Result<()> {
    match *value {
        Value::Int(number) => out.extend_from_slice(&number.to_be_bytes()[8 - ty.length().clamp(1, 8) as usize..]),
        Value::Bool(flag) => out.push(flag.into()),
        Value::Float(number) if ty.kind() == Kind::Float4 => out.extend((number as f32).to_be_bytes()),
        Value::Float(number) => out.extend(number.to_be_bytes()),
        Value::Numeric(ref number) => write_numeric(number, out),
        Value::Bytes(_) if ty.category() == Category::Network => {
            let network = Network::of(value);
            out.extend([address_family(network), network.prefix, (ty.kind() == Kind::Cidr).into(), network.width / 8]);
            out.extend(network.octets());
        }
        Value::Bytes(ref bits) if ty.category() == Category::BitString => bits::pack(bits, out),
        Value::Bytes(ref bytes) => out.extend_from_slice(bytes),
        Value::Date(days) => out.extend(days.to_be_bytes()),
        Value::Time(micros) | Value::Timestamp(micros) => out.extend(micros.to_be_bytes()),
        Value::TimeTz { micros, seconds_east } => {
            out.extend(micros.to_be_bytes().into_iter().chain((-seconds_east).to_be_bytes()))
        }
        Value::Interval(Interval { months, days, micros }) => {
            out.extend(micros.to_be_bytes().into_iter().chain(days.to_be_bytes()).chain(months.to_be_bytes()));
        }
        Value::Uuid(bytes) => out.extend(bytes),
        Value::Unsigned(number) => out.extend(number.to_be_bytes()),
        Value::Tid { page, slot } => out.extend(page.to_be_bytes().into_iter().chain(slot.to_be_bytes())),
        Value::Jsonb(ref json) => {
            out.push(JSONB_VERSION);
            json.write(None, out)?;
        }
        Value::Array(ref array) => write_array(array, element_of(ty)?, cx, out)?,
        Value::Record(ref record) => write_record(record, cx, out)?,
        Value::Text(ref path) if ty.kind() == Kind::JsonPath => {
            out.extend([JSONB_VERSION].into_iter().chain(path.bytes()))
        }
        Value::Text(ref text) if matches!(ty.kind(), Kind::Snapshot | Kind::TxidSnapshot) => {
            super::Snapshot::parse(text, ty)?.write_binary(out)
        }
        Value::Text(ref text) => _ = out.text(text),
        Value::Enum(_) | Value::Null => write_text(value, ty, cx, out)?,
    }
    Ok(())
}

/// Groups of four digits, aligned on the point, without zero groups at either end.
fn write_numeric(number: &Numeric, out: &mut Vec<u8>) {
    let scale = number.scale() as usize;
    let (weight, groups) = number.exponent().map_or((0, vec![]), |exponent| {
        let leading = 3 - exponent.rem_euclid(4) as usize;
        let digits = number.with_digits(|digits| "0".repeat(leading) + digits.trim_end_matches('0'));
        let group = |chunk: &[u8]| {
            (0..4).fold(0, |sum, at| sum * 10 + chunk.get(at).map_or(0, |digit| u16::from(digit - b'0')))
        };
        (exponent.div_euclid(4), digits.as_bytes().chunks(4).map(group).collect())
    });
    let (sign, scale) = match (number.is_finite(), number.is_negative()) {
        _ if number.is_nan() => (NUMERIC_NAN, 0),
        (true, negative) => (if negative { NUMERIC_NEGATIVE } else { 0 }, scale as u16),
        (false, negative) => (if negative { NUMERIC_NEGATIVE_INFINITY } else { NUMERIC_INFINITY }, 32),
    };
    out.extend([groups.len() as u16, weight as u16, sign, scale].into_iter().chain(groups).flat_map(u16::to_be_bytes));
}

fn write_part(value: &Value, ty: Type, cx: &dyn Context, out: &mut Vec<u8>) -> Result<()> {
    out.extend((-1i32).to_be_bytes());
    if !value.is_null() {
        let start = out.len();
        write_binary(value, ty, cx, out)?;
        let length = (out.len() - start) as u32;
        out[start - 4..start].copy_from_slice(&length.to_be_bytes());
    }
    Ok(())
}

fn write_array(array: &Array, element: Type, cx: &dyn Context, out: &mut Vec<u8>) -> Result<()> {
    let header =
        [array.dimensions().len() as i32, array.items().iter().any(Value::is_null).into(), element.oid().0 as i32];
    out.extend(
        header
            .into_iter()
            .chain(array.dimensions().iter().flat_map(|d| [d.length, d.lower]))
            .flat_map(i32::to_be_bytes),
    );
    array.items().iter().try_for_each(|item| write_part(item, element, cx, out))
}

fn write_record(record: &Record, cx: &dyn Context, out: &mut Vec<u8>) -> Result<()> {
    if surety_os::stack::is_low() {
        return Err(Error::stack_depth());
    }
    out.extend((record.values.len() as u32).to_be_bytes());
    for (field, value) in record.shape.fields.iter().zip(&record.values) {
        out.extend(field.ty.oid().0.to_be_bytes());
        write_part(value, field.ty, cx, out)?;
    }
    Ok(())
}
