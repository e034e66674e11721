//! Functions of `uuid`, `pg_lsn` and enums.

use uuid::{Builder, Uuid, Variant};

use super::{ok, ty::*};
use crate::cast::numeric_to_lsn;
use crate::codec::enum_labels;
use crate::datetime::{DAY, UNIX_EPOCH_DAY, from_unix_micros, is_finite};
use crate::registry::Registry;
use crate::{Call, Numeric, Result, Value, bail};

fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    surety_os::random::fill(&mut bytes);
    bytes
}

/// Nanoseconds since 1970, each far enough past the last that the UUIDs made from them ascend.
fn ascending_nanos() -> i64 {
    use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
    /// A UUID holds a millisecond in 4096 steps.
    const STEP_NANOS: i64 = 1_000_000 / 4096 + 1;
    static LAST: AtomicI64 = AtomicI64::new(0);
    let now = surety_os::clock::unix_micros() * 1000;
    let next = |last: i64| now.max(last + STEP_NANOS);
    next(LAST.update(Relaxed, Relaxed, next))
}

fn uuid_v7(call: &Call, args: &[Value]) -> Result<Value> {
    let nanos = ascending_nanos();
    let mut moment = from_unix_micros(nanos / 1000);
    if let Some(shift) = args.first() {
        moment = shift.interval().after(moment, Some(&call.formats().time_zone))?;
    }
    let micros = moment.saturating_sub(UNIX_EPOCH_DAY * DAY);
    if !is_finite(moment) || !(0..1 << 48).contains(&micros.div_euclid(1000)) {
        bail!(DATETIME_FIELD_OVERFLOW, "timestamp out of range for UUID version 7");
    }
    let mut rest: [u8; 10] = random_bytes();
    let steps = (micros % 1000 * 1000 + nanos % 1000) * 4096 / 1_000_000;
    rest[..2].copy_from_slice(&(steps as u16).to_be_bytes());
    Ok(Value::Uuid(Builder::from_unix_timestamp_millis(micros as u64 / 1000, &rest).into_uuid().into_bytes()))
}

fn uuid_version(value: &Value) -> Option<usize> {
    let uuid = Uuid::from_bytes(value.uuid());
    (uuid.get_variant() == Variant::RFC4122).then(|| uuid.get_version_num())
}

fn uuid_timestamp(_: &Call, args: &[Value]) -> Result<Value> {
    /// From 1582-10-15 to 1970-01-01.
    const GREGORIAN_MICROS: i64 = 141_427 * DAY;
    let uuid = Uuid::from_bytes(args[0].uuid());
    let micros = match uuid_version(&args[0]) {
        Some(1) => uuid.get_timestamp().map(|time| (time.to_gregorian().0 / 10) as i64 - GREGORIAN_MICROS),
        Some(7) => Some((uuid.as_u128() >> 80) as i64 * 1000),
        _ => None,
    };
    ok(micros.map(|micros| Value::Timestamp(from_unix_micros(micros))))
}

fn lsn_number(lsn: &Value) -> Numeric {
    i128::from(lsn.unsigned()).into()
}

fn lsn_plus(lsn: &Value, bytes: &Numeric, [verb, preposition]: [&str; 2]) -> Result<Value> {
    if bytes.is_nan() {
        bail!(FEATURE_NOT_SUPPORTED, "cannot {verb} NaN {preposition} pg_lsn");
    }
    numeric_to_lsn(&lsn_number(lsn).plus(bytes)?)
}

/// The values of the argument's enum, in order.
fn enum_values(call: &Call) -> Result<Vec<Value>> {
    Ok(enum_labels(call.arg_types[0], call.cx)?.iter().map(|label| Value::Enum(label.rank)).collect())
}

fn enum_end(call: &Call, end: Option<&Value>) -> Result<Value> {
    match end {
        Some(value) => Ok(value.clone()),
        None => bail!(OBJECT_NOT_IN_PREREQUISITE_STATE, "enum {} contains no values", call.arg_types[0].name(call.cx)),
    }
}

fn enum_between(call: &Call, args: &[Value]) -> Result<Value> {
    // NULL sorts last, so it needs no test as the upper end.
    let within = |value: &Value| (args[0].is_null() || *value >= args[0]) && *value <= args[1];
    Ok(Value::list(enum_values(call)?.into_iter().filter(within).collect()))
}

pub(super) fn register(r: &mut Registry) {
    r.scalar("gen_random_uuid uuidv4", &[], UUID, |_, _| {
        Ok(Value::Uuid(Builder::from_random_bytes(random_bytes()).into_uuid().into_bytes()))
    })
    .volatile();
    r.scalar("uuidv7", &[], UUID, uuid_v7).volatile();
    r.scalar("uuidv7", &[INTERVAL], UUID, uuid_v7).named(&["shift"]).volatile();
    r.scalar("uuid_extract_version", &[UUID], INT2, |_, a| ok(uuid_version(&a[0])));
    r.scalar("uuid_extract_timestamp", &[UUID], TIMESTAMPTZ, uuid_timestamp);

    r.scalar("- pg_wal_lsn_diff", &[PG_LSN, PG_LSN], NUMERIC, |_, a| ok(lsn_number(&a[0]).minus(&lsn_number(&a[1]))?));
    r.scalar("+", &[PG_LSN, NUMERIC], PG_LSN, |_, a| lsn_plus(&a[0], a[1].numeric(), ["add", "to"]));
    r.scalar("+", &[NUMERIC, PG_LSN], PG_LSN, |_, a| lsn_plus(&a[1], a[0].numeric(), ["add", "to"]));
    r.scalar("-", &[PG_LSN, NUMERIC], PG_LSN, |_, a| lsn_plus(&a[0], &a[1].numeric().negated(), ["subtract", "from"]));
    r.scalar("pg_lsn", &[NUMERIC], PG_LSN, |_, a| numeric_to_lsn(a[0].numeric()));

    r.scalar("enum_first", &[ANYENUM], ANYENUM, |call, _| enum_end(call, enum_values(call)?.first()))
        .takes_null()
        .stable();
    r.scalar("enum_last", &[ANYENUM], ANYENUM, |call, _| enum_end(call, enum_values(call)?.last()))
        .takes_null()
        .stable();
    r.scalar("enum_range", &[ANYENUM], ANYARRAY, |call, _| enum_values(call).map(Value::list)).takes_null().stable();
    r.scalar("enum_range", &[ANYENUM, ANYENUM], ANYARRAY, enum_between).takes_null().stable();
}
