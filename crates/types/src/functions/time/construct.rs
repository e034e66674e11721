//! The present moment, and values made from their fields.

use super::timestamp;
use crate::codec::float::brief;
use crate::datetime::calendar::{Clock, Date};
use crate::datetime::{self, DAY, Fault, HOUR, MINUTE, SECOND, UNIX_EPOCH_DAY};
use crate::functions::{math::checked_float, ok, template, ty::*};
use crate::registry::Registry;
use crate::{Call, Interval, Result, TimeZone, Value, bail, error};

fn clock() -> Value {
    Value::Timestamp(datetime::from_unix_micros(surety_os::clock::unix_micros()))
}

/// From a year, a month and a day. The year before 1 is -1.
fn make_date(args: &[Value]) -> Result<i32> {
    let year = args[0].int();
    let date = Date::new(if year < 0 { year + 1 } else { year }, args[1].int(), args[2].int());
    let shown = || format!("{}-{:02}-{:02}", date.year, date.month, date.day);
    if year == 0 || year == i32::MIN.into() || !date.is_valid() {
        let year = if year == i32::MIN.into() { year } else { date.year };
        bail!(DATETIME_FIELD_OVERFLOW, "date field value out of range: {year}-{:02}-{:02}", date.month, date.day);
    }
    datetime::valid_date(date.days()).ok_or_else(|| error!(DATETIME_FIELD_OVERFLOW, "date out of range: {}", shown()))
}

/// From hours, minutes and seconds.
fn make_time(args: &[Value]) -> Result<i64> {
    let (hour, minute, seconds) = (args[0].int(), args[1].int(), args[2].float());
    let micros = (seconds * 1e6).round_ties_even();
    let clock = Clock { hour, minute, second: micros as i64 / SECOND, micros: micros as i64 % SECOND };
    clock.time_of_day().filter(|_| (0.0..=60e6).contains(&micros)).ok_or_else(|| {
        error!(DATETIME_FIELD_OVERFLOW, "time field value out of range: {hour}:{minute:02}:{:0>2}", brief(seconds))
    })
}

/// A zone's name, or an offset east of Greenwich with its sign.
fn zone_or_offset(call: &Call, text: &str) -> Result<TimeZone> {
    if text.starts_with(|c: char| c.is_ascii_digit()) {
        return Err(error!(INVALID_PARAMETER_VALUE, "invalid input syntax for type numeric time zone: \"{text}\"")
            .with_hint("Numeric time zones must have \"-\" or \"+\" as first character."));
    }
    match datetime::parse_offset(text) {
        Ok(offset) => Ok(TimeZone::fixed(offset)),
        Err(Fault::Offset) => bail!(INVALID_PARAMETER_VALUE, "numeric time zone \"{text}\" out of range"),
        Err(_) => call.formats().time_zone.lookup(text),
    }
}

fn make_timestamp(call: &Call, args: &[Value]) -> Result<Value> {
    let local = datetime::midnight(make_date(args)?.into()) + i128::from(make_time(&args[3..])?);
    let local = datetime::checked_timestamp(local)?;
    timestamp(match args.get(6) {
        Some(zone) => zone_or_offset(call, zone.str())?.checked_utc(local),
        None => super::zone_of(call, call.result).map_or(Ok(local), |zone| zone.checked_utc(local)),
    })
}

fn make_interval(_: &Call, args: &[Value]) -> Result<Value> {
    let (field, seconds) = (|at: usize| args[at].int(), args[6].float());
    let micros = checked_float(seconds * 1e6, &[seconds])?.round_ties_even();
    if !micros.is_finite() || micros.abs() > i64::MAX as f64 {
        return Err(datetime::interval::overflow());
    }
    let time = i128::from(field(4) * HOUR + field(5) * MINUTE) + micros as i128;
    ok(Interval::checked(field(0) * 12 + field(1), field(2) * 7 + field(3), time)?)
}

fn from_epoch(_: &Call, args: &[Value]) -> Result<Value> {
    timestamp(match args[0].float() {
        f64::INFINITY => Ok(i64::MAX),
        f64::NEG_INFINITY => Ok(i64::MIN),
        seconds if seconds.is_nan() => bail!(DATETIME_FIELD_OVERFLOW, "timestamp cannot be NaN"),
        seconds => {
            let micros = ((seconds + (UNIX_EPOCH_DAY * DAY / SECOND) as f64) * 1e6).round_ties_even();
            datetime::valid_timestamp(micros as i128)
                .ok_or_else(|| error!(DATETIME_FIELD_OVERFLOW, "timestamp out of range: \"{}\"", brief(seconds)))
        }
    })
}

pub(super) fn register(r: &mut Registry) {
    r.scalar("now transaction_timestamp", &[], TIMESTAMPTZ, |call, _| Ok(Value::Timestamp(call.cx.transaction_time())))
        .stable();
    r.scalar("statement_timestamp", &[], TIMESTAMPTZ, |call, _| Ok(Value::Timestamp(call.cx.statement_time())))
        .stable();
    r.scalar("clock_timestamp", &[], TIMESTAMPTZ, |_, _| Ok(clock())).volatile();
    r.scalar("timeofday", &[], TEXT, |call, _| {
        template::format_time(
            &Call { arg_types: &[TIMESTAMPTZ], ..*call },
            &[clock(), "Dy Mon DD HH24:MI:SS.US YYYY TZ".into()],
        )
    })
    .volatile();
    r.scalar("to_timestamp", &[FLOAT8], TIMESTAMPTZ, from_epoch);

    let (types, names) =
        ([INT4, INT4, INT4, INT4, INT4, FLOAT8, TEXT], ["year", "month", "mday", "hour", "min", "sec", "timezone"]);
    r.scalar("make_date", &types[..3], DATE, |_, a| make_date(a).map(Value::Date)).named(&["year", "month", "day"]);
    r.scalar("make_time", &types[3..6], TIME, |_, a| make_time(a).map(Value::Time)).named(&names[3..6]);
    r.scalar("make_timestamp", &types[..6], TIMESTAMP, make_timestamp).named(&names[..6]);
    r.scalar("make_timestamptz", &types[..6], TIMESTAMPTZ, make_timestamp).named(&names[..6]).stable();
    r.scalar("make_timestamptz", &types, TIMESTAMPTZ, make_timestamp).named(&names).stable();
    r.scalar("make_interval", &[INT4, INT4, INT4, INT4, INT4, INT4, FLOAT8], INTERVAL, make_interval)
        .named(&["years", "months", "weeks", "days", "hours", "mins", "secs"])
        .defaults(&["0"; 7]);
}
