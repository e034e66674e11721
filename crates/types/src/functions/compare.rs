//! The six comparison operators of every type that has them.

use std::cmp::Ordering;

use super::{lasting, ok, ty::*};
use crate::registry::{Registry, ScalarFn};
use crate::{Call, Comparison, Kind, Result, Type, Value, bail, codec, datetime};

const TESTS: [(Comparison, &str); 6] = [
    (Comparison::Equal, "eq"),
    (Comparison::NotEqual, "ne"),
    (Comparison::Less, "lt"),
    (Comparison::LessOrEqual, "le"),
    (Comparison::Greater, "gt"),
    (Comparison::GreaterOrEqual, "ge"),
];

/// One body for each of [`TESTS`], from an expression that orders the operands.
macro_rules! bodies {
    (|$call:pat_param, $a:ident| $order:expr) => {
        [
            |$call, $a| ok($order.is_eq()),
            |$call, $a| ok($order.is_ne()),
            |$call, $a| ok($order.is_lt()),
            |$call, $a| ok($order.is_le()),
            |$call, $a| ok($order.is_gt()),
            |$call, $a| ok($order.is_ge()),
        ]
    };
}

const BY_VALUE: [ScalarFn; 6] = bodies!(|_, a| a[0].cmp(&a[1]));

/// Each type, and how the names of the functions behind its operators begin.
#[rustfmt::skip]
const ORDERED: &[(Type, &str)] = &[
    (BOOL, "bool"), (NUMERIC, "numeric_"), (BPCHAR, "bpchar"), (NAME, "name"), (CHAR, "char"), (BYTEA, "bytea"),
    (DATE, "date_"), (TIME, "time_"), (TIMETZ, "timetz_"), (TIMESTAMP, "timestamp_"), (TIMESTAMPTZ, "timestamptz_"),
    (INTERVAL, "interval_"), (UUID, "uuid_"), (JSONB, "jsonb_"), (OID, "oid"), (TID, "tid"), (XID8, "xid8"),
    (PG_LSN, "pg_lsn_"), (ANYENUM, "enum_"), (ANYARRAY, "array_"), (INET, "network_"), (BIT, "bit"), (VARBIT, "varbit"),
];

pub(super) fn register(r: &mut Registry) {
    let mut by_value = |left: Type, right: Type, count: usize, function: &dyn Fn(&str) -> String| {
        for ((test, suffix), body) in TESTS.into_iter().zip(BY_VALUE).take(count) {
            let name = lasting(format!("{} {}", test.symbol(), function(suffix)));
            r.scalar(name, &[left, right], BOOL, body).comparison = Some(test);
        }
    };
    for family in [&INTEGERS[..], &[FLOAT4, FLOAT8]] {
        for (&left, &right) in family.iter().flat_map(|left| family.iter().map(move |right| (left, right))) {
            by_value(left, right, 6, &|suffix| pair_name(left, right) + suffix);
        }
    }
    for &(ty, prefix) in ORDERED {
        by_value(ty, ty, 6, &|suffix| format!("{prefix}{suffix}"));
    }
    by_value(TEXT, TEXT, 6, &|suffix| format!("text{}{suffix}", if matches!(suffix, "eq" | "ne") { "" } else { "_" }));
    by_value(NAME, TEXT, 6, &|suffix| format!("name{suffix}text"));
    by_value(TEXT, NAME, 6, &|suffix| format!("text{suffix}name"));
    by_value(XID, XID, 2, &|suffix| format!("xid{}", suffix.replace("ne", "neq")));

    by_value(Type::CID, Type::CID, 1, &|_| "cideq".into());
    by_value(Type::ACLITEM, Type::ACLITEM, 1, &|_| "aclitemeq".into());

    let mut others = |left: Type, right: Type, bodies: [ScalarFn; 6]| {
        for ((test, _), body) in TESTS.into_iter().zip(bodies) {
            let function = r.scalar(test.symbol(), &[left, right], BOOL, body);
            if [left, right].contains(&TIMESTAMPTZ) {
                function.stable();
            }
        }
    };
    others(RECORD, RECORD, bodies!(|call, a| order_rows(call, &a[0], &a[1], order_fields)?));
    for left in [DATE, TIMESTAMP, TIMESTAMPTZ] {
        for right in [DATE, TIMESTAMP, TIMESTAMPTZ].into_iter().filter(|&right| right != left) {
            others(left, right, bodies!(|call, a| moment(call, a, 0).cmp(&moment(call, a, 1))));
        }
    }
    r.scalar("=", &[XID, INT4], BOOL, |_, a| ok(a[0].oid() == a[1].oid()));
    r.scalar("<>", &[XID, INT4], BOOL, |_, a| ok(a[0].oid() != a[1].oid()));
    let by_image: [ScalarFn; 6] = bodies!(|call, a| order_rows(call, &a[0], &a[1], order_images)?);
    for ((test, _), body) in TESTS.into_iter().zip(by_image) {
        r.scalar(lasting(format!("*{}", test.symbol())), &[RECORD, RECORD], BOOL, body);
    }
    for ty in [TEXT, BPCHAR] {
        for (name, body) in ["~<~", "~<=~", "~>~", "~>=~"].into_iter().zip(&BY_VALUE[2..]) {
            r.scalar(name, &[ty, ty], BOOL, *body);
        }
    }
    let others = [
        (INT2, "btint2"),
        (INT4, "btint4"),
        (INT8, "btint8"),
        (FLOAT4, "btfloat4"),
        (FLOAT8, "btfloat8"),
        (TEXT, "bttext"),
    ];
    for &(ty, prefix) in ORDERED.iter().chain(&others) {
        let family = if [BOOL, NAME, CHAR, OID, TID, ANYARRAY].contains(&ty) { "bt" } else { "" };
        let name = format!("{family}{}cmp", if ty == ANYARRAY { "array" } else { prefix });
        r.scalar(lasting(name), &[ty, ty], INT4, |_, a| ok(a[0].cmp(&a[1]) as i32));
    }
    let more = [(FLOAT4, "float4"), (FLOAT8, "float8"), (TEXT, "text_")];
    for &(ty, prefix) in ORDERED.iter().chain(&more) {
        if ![BOOL, NAME, CHAR, UUID, JSONB, BIT, VARBIT].contains(&ty) {
            let gap = if [BPCHAR, BYTEA, XID8].contains(&ty) { "_" } else { "" };
            r.scalar(lasting(format!("{prefix}{gap}larger")), &[ty, ty], ty, |_, a| ok((&a[0]).max(&a[1]).clone()));
            r.scalar(lasting(format!("{prefix}{gap}smaller")), &[ty, ty], ty, |_, a| ok((&a[1]).min(&a[0]).clone()));
        }
    }
    r.scalar("num_nulls", &[ANY], INT4, |_, a| ok(a.iter().filter(|arg| arg.is_null()).count()))
        .variadic()
        .takes_null();
    r.scalar("num_nonnulls", &[ANY], INT4, |_, a| ok(a.iter().filter_map(Value::non_null).count()))
        .variadic()
        .takes_null();
    r.scalar("booland_statefunc", &[BOOL, BOOL], BOOL, |_, a| ok(a[0].bool() && a[1].bool()));
    r.scalar("boolor_statefunc", &[BOOL, BOOL], BOOL, |_, a| ok(a[0].bool() || a[1].bool()));
}

/// "int4" for two `int4`s, "int48" for an `int4` and an `int8`.
pub(super) fn pair_name(left: Type, right: Type) -> String {
    if left == right { left.catalog_name() } else { format!("{}{}", left.catalog_name(), right.length()) }
}

/// An operand on the scale of the finer of the two types, even where it lies beyond that type's range.
fn moment(call: &Call, args: &[Value], at: usize) -> i128 {
    let zone = (call.arg_types[1 - at].kind() == Kind::TimestampTz).then(|| &call.formats().time_zone);
    match args[at] {
        Value::Date(days) => datetime::start_of_date(days, zone),
        Value::Timestamp(i64::MIN) => i128::MIN,
        Value::Timestamp(i64::MAX) => i128::MAX,
        ref finite => zone.map_or(finite.timestamp().into(), |zone| zone.to_utc(finite.timestamp().into())),
    }
}

type FieldOrder = fn(&Value, &Value, Type) -> Result<Ordering>;

fn order_fields(a: &Value, b: &Value, ty: Type) -> Result<Ordering> {
    if !ty.has_equality() {
        bail!(UNDEFINED_FUNCTION, "could not identify an equality operator for type {ty}");
    }
    Ok(a.cmp(b))
}

/// By the bits, so that `1.0` differs from `1.00`.
fn order_images(a: &Value, b: &Value, ty: Type) -> Result<Ordering> {
    let image = |value: &Value| {
        let mut bytes = Vec::new();
        codec::write_stored(value, ty, &mut bytes);
        if (1..=8).contains(&ty.length()) {
            bytes.reverse();
        }
        (value.is_null(), bytes)
    };
    Ok(image(a).cmp(&image(b)))
}

/// Anonymous rows carry their field types, so these can be checked only now.
fn order_rows(call: &Call, left: &Value, right: &Value, order: FieldOrder) -> Result<Ordering> {
    let (left, right) = (left.row(), right.row());
    for (at, (a, b)) in left.shape.fields.iter().zip(&right.shape.fields).enumerate() {
        if !a.ty.is(b.ty) {
            let (a, b) = (a.ty.name(call.cx), b.ty.name(call.cx));
            bail!(DATATYPE_MISMATCH, "cannot compare dissimilar column types {a} and {b} at record column {}", at + 1);
        }
        match order(&left.values[at], &right.values[at], a.ty)? {
            Ordering::Equal => {}
            order => return Ok(order),
        }
    }
    if left.values.len() != right.values.len() {
        bail!(DATATYPE_MISMATCH, "cannot compare record types with different numbers of columns");
    }
    Ok(Ordering::Equal)
}
