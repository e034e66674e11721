//! Questions about values and types, and sizes as people read them.

use super::{lasting, ok, rows, ty::*};
use crate::cast::numeric_to_int;
use crate::codec::{self, float, trim_space};
use crate::numeric::Rounding;
use crate::registry::Registry;
use crate::{Call, Collation, Numeric, Result, RowShape, Rows, Type, Value, error};

/// The bytes of the value in a row, before any compression.
fn column_size(call: &Call, args: &[Value]) -> Result<Value> {
    let mut stored = Vec::new();
    codec::write_stored(&args[0], call.arg_types[0], &mut stored);
    ok(stored.len())
}

fn collation_for(call: &Call, _: &[Value]) -> Result<Value> {
    let ty = call.arg_types[0];
    if !ty.is_collatable() {
        return Err(error!(DATATYPE_MISMATCH, "collations are not supported by type {}", ty.name(call.cx)));
    }
    ok(&*codec::quote_identifier(ty.collation().unwrap_or(Collation::Default).name()))
}

fn send(call: &Call, args: &[Value]) -> Result<Value> {
    let mut out = Vec::new();
    codec::write_binary(&args[0], call.arg_types[0], call.cx, &mut out)?;
    ok(out)
}

const UNITS: [&str; 6] = ["bytes", "kB", "MB", "GB", "TB", "PB"];

fn size_pretty(bytes: &Numeric) -> Result<Value> {
    let divided = |number: &Numeric, divisor: i64, rounding| number.divide(&divisor.into(), 0, rounding);
    if bytes.abs() < (10 * 1024i64).into() {
        return ok(format!("{bytes} bytes"));
    }
    // One bit is kept for rounding.
    let (mut halves, mut unit) = (divided(bytes, 512, Rounding::Down)?, 1);
    while unit + 1 < UNITS.len() && halves.abs() >= (20 * 1024i64 - 1).into() {
        (halves, unit) = (divided(&halves, 1024, Rounding::Down)?, unit + 1);
    }
    ok(format!("{} {}", divided(&halves, 2, Rounding::Nearest)?, UNITS[unit]))
}

fn size_bytes(_: &Call, args: &[Value]) -> Result<Value> {
    let invalid = || error!(INVALID_PARAMETER_VALUE, "invalid size: \"{}\"", args[0].str());
    let text = trim_space(args[0].str());
    let (number, unit) = text.split_at(float::prefix_length(text));
    if !number.bytes().take_while(|b| !b"eE".contains(b)).any(|b| b.is_ascii_digit()) {
        return Err(invalid());
    }
    let (number, unit) = (Numeric::parse(number)?, trim_space(unit));
    let known = UNITS.iter().position(|name| name.eq_ignore_ascii_case(unit));
    let power = known.or(matches!(unit, "" | "b" | "B").then_some(0)).ok_or_else(|| {
        invalid()
            .with_detail(format!("Invalid size unit: \"{unit}\"."))
            .with_hint("Valid units are \"bytes\", \"B\", \"kB\", \"MB\", \"GB\", \"TB\", and \"PB\".")
    })?;
    numeric_to_int(&number.times(&(1i64 << (10 * power)).into())?, INT8)
}

/// Splits each `name=value` of a table's options.
fn options_to_table(_: &Call, args: &[Value]) -> Result<Rows> {
    let shape = RowShape::named(&OPTION_COLUMNS);
    let row = |option: &str| {
        let (name, value) = option.split_once('=').map_or((option, None), |(name, value)| (name, Some(value)));
        Value::record(shape.clone(), vec![name.into(), value.into()])
    };
    rows(args[0].array().items().iter().filter_map(Value::non_null).map(|option| row(option.str())).collect())
}

const OPTION_COLUMNS: [(&str, Type); 2] = [("option_name", TEXT), ("option_value", TEXT)];

pub(super) fn register(r: &mut Registry) {
    r.scalar("pg_typeof", &[ANY], Type::REGTYPE, |call, _| ok(call.arg_types[0].declared_oid())).takes_null().stable();
    for ty in [BOOL, INT2, INT4, INT8, FLOAT4, FLOAT8, TEXT, BYTEA, OID] {
        r.scalar(lasting(ty.catalog_name() + "send"), &[ty], BYTEA, send);
    }
    for ty in
        [NUMERIC, DATE, TIME, TIMETZ, TIMESTAMP, TIMESTAMPTZ, INTERVAL, UUID, JSONB, JSONPATH, INET, CIDR, BIT, VARBIT]
    {
        r.scalar(lasting(ty.catalog_name() + "_send"), &[ty], BYTEA, send);
    }
    r.scalar("array_send", &[ANYARRAY], BYTEA, send).stable();
    r.scalar("record_send", &[RECORD], BYTEA, send).stable();
    r.scalar("pg_column_size", &[ANY], INT4, column_size).stable();
    r.scalar("pg_collation_for", &[ANY], TEXT, collation_for).takes_null().stable();
    r.scalar("pg_size_pretty", &[INT8], TEXT, |_, a| size_pretty(&a[0].int().into()));
    r.scalar("pg_size_pretty", &[NUMERIC], TEXT, |_, a| size_pretty(a[0].numeric()));
    r.scalar("oidvectortypes", &[Type::OIDVECTOR], TEXT, |call, a| {
        let name = |oid: &Value| call.cx.type_by_oid(oid.oid()).map_or("???".into(), |ty| ty.name(call.cx));
        ok(a[0].array().items().iter().map(name).collect::<Vec<_>>().join(", "))
    })
    .stable();
    r.scalar("pg_size_bytes", &[TEXT], INT8, size_bytes);
    r.set("pg_options_to_table", &[TEXTS], RECORD, options_to_table).returning(&OPTION_COLUMNS).stable();
}
