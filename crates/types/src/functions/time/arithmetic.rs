//! Adding, subtracting and scaling.

use super::{timestamp, zone_of};
use crate::datetime::calendar::{self, days_in_month};
use crate::datetime::{self, DAY, SECOND, is_finite, is_finite_date, out_of_range};
use crate::functions::{ok, ty::*};
use crate::registry::{Registry, ScalarFn};
use crate::{Call, Interval, Result, TimeZone, Value, bail, error};

/// The operand that is not the `interval`, `int4` or time being added, and then that one, however they were written.
fn in_order(args: &[Value]) -> (&Value, &Value) {
    match args {
        [first @ (Value::Interval(_) | Value::Int(_)), second] | [first, second @ Value::Date(_)] => (second, first),
        _ => (&args[0], &args[1]),
    }
}

fn add_days<const SIGN: i64>(_: &Call, args: &[Value]) -> Result<Value> {
    let (date, days) = in_order(args);
    if !is_finite_date(date.date()) {
        return Ok(date.clone());
    }
    datetime::valid_date(i64::from(date.date()) + SIGN * days.int())
        .map(Value::Date)
        .ok_or_else(|| out_of_range("date"))
}

fn days_between(_: &Call, args: &[Value]) -> Result<Value> {
    if !args.iter().all(|date| is_finite_date(date.date())) {
        bail!(DATETIME_FIELD_OVERFLOW, "cannot subtract infinite dates");
    }
    ok(args[0].date() - args[1].date())
}

fn date_with_time(call: &Call, args: &[Value]) -> Result<Value> {
    let (date, time) = in_order(args);
    let start = datetime::date_to_timestamp(date.date(), None)?;
    timestamp(match *time {
        _ if !is_finite(start) => Ok(start),
        Value::TimeTz { micros, seconds_east } => {
            datetime::valid_timestamp((start + micros - i64::from(seconds_east) * SECOND).into())
                .ok_or_else(|| error!(DATETIME_FIELD_OVERFLOW, "date out of range for timestamp"))
        }
        _ => datetime::checked_timestamp((start + time.time()).into())
            .and_then(|local| zone_of(call, call.result).map_or(Ok(local), |zone| zone.checked_utc(local))),
    })
}

/// Moves a date or a timestamp by an interval, in the zone that a third argument names.
fn shift<const SIGN: i64>(call: &Call, args: &[Value]) -> Result<Value> {
    let (moment, interval) = in_order(args);
    let start =
        if let Value::Date(days) = *moment { datetime::date_to_timestamp(days, None)? } else { moment.timestamp() };
    let named = args.get(2).map(|name| call.formats().time_zone.lookup(name.str())).transpose()?;
    let interval = if SIGN < 0 { interval.interval().negated()? } else { interval.interval() };
    timestamp(interval.after(start, named.as_ref().or(zone_of(call, call.result))))
}

fn shift_time<const SIGN: i64>(_: &Call, args: &[Value]) -> Result<Value> {
    let (time, interval) = in_order(args);
    if !interval.interval().is_finite() {
        let what = if SIGN > 0 { "add infinite interval to" } else { "subtract infinite interval from" };
        bail!(DATETIME_FIELD_OVERFLOW, "cannot {what} time");
    }
    let moved = |micros: i64| (micros + SIGN * (interval.interval().micros % DAY)).rem_euclid(DAY);
    Ok(match *time {
        Value::TimeTz { micros, seconds_east } => Value::TimeTz { micros: moved(micros), seconds_east },
        _ => Value::Time(moved(time.time())),
    })
}

/// The difference in years, months and days. A month is borrowed at the length of the earlier moment's.
fn age(first: i64, second: i64, zone: Option<&TimeZone>) -> Result<Value> {
    if !is_finite(first) || !is_finite(second) {
        return ok(Interval::between(first, second)?);
    }
    let split = |moment: i64| calendar::split(zone.map_or(moment, |zone| zone.to_local(moment)));
    let ((later, later_time), (earlier, earlier_time)) = (split(first.max(second)), split(first.min(second)));
    let micros = later_time - earlier_time;
    let days = later.day - earlier.day + micros.div_euclid(DAY);
    let month_length = days_in_month(earlier.year, earlier.month);
    let borrowed = days.div_euclid(month_length).min(0);
    let months = (later.year - earlier.year) * 12 + later.month - earlier.month + borrowed;
    let age = Interval::checked(months, days - borrowed * month_length, micros.rem_euclid(DAY).into())?;
    ok(if first < second { age.negated()? } else { age })
}

fn age_today(call: &Call, args: &[Value]) -> Result<Value> {
    let zone = zone_of(call, call.arg_types[0]);
    let today = datetime::timestamp_to_date(call.formats().time_zone.to_local(call.cx.transaction_time()));
    age(datetime::date_to_timestamp(today, zone)?, args[0].timestamp(), zone)
}

/// The ends of a period, in order. NULL sorts last, so a period with one known end starts there.
fn period(call: &Call, args: &[Value], at: usize) -> Result<[Value; 2]> {
    let call = Call { result: call.arg_types[0], ..*call };
    let end = match &args[at..at + 2] {
        [Value::Null, Value::Interval(_)] => Value::Null,
        pair @ [Value::Time(_), Value::Interval(_)] => shift_time::<1>(&call, pair)?,
        pair @ [_, Value::Interval(_)] => shift::<1>(&call, pair)?,
        pair => pair[1].clone(),
    };
    let mut ends = [args[at].clone(), end];
    ends.sort();
    Ok(ends)
}

fn overlaps(call: &Call, args: &[Value]) -> Result<Value> {
    let mut periods = [period(call, args, 0)?, period(call, args, 2)?];
    periods.sort();
    let [[start, end], [later_start, later_end]] = &periods;
    ok(match () {
        _ if later_start.is_null() || end.is_null() => None,
        _ if start != later_start && later_start < end => Some(true),
        _ => later_end.non_null().map(|_| start == later_start),
    })
}

pub(super) fn register(r: &mut Registry) {
    let mut commutative = |left, right, result, body: ScalarFn| {
        for args in [[left, right], [right, left]] {
            let function = r.scalar("+", &args, result, body);
            if left == TIMESTAMPTZ {
                function.stable();
            }
        }
    };
    commutative(DATE, INT4, DATE, add_days::<1>);
    commutative(DATE, TIME, TIMESTAMP, date_with_time);
    commutative(DATE, TIMETZ, TIMESTAMPTZ, date_with_time);
    commutative(DATE, INTERVAL, TIMESTAMP, shift::<1>);
    commutative(TIMESTAMP, INTERVAL, TIMESTAMP, shift::<1>);
    commutative(TIMESTAMPTZ, INTERVAL, TIMESTAMPTZ, shift::<1>);
    commutative(TIME, INTERVAL, TIME, shift_time::<1>);
    commutative(TIMETZ, INTERVAL, TIMETZ, shift_time::<1>);
    r.scalar("timestamp", &[DATE, TIME], TIMESTAMP, date_with_time);
    r.scalar("timestamptz", &[DATE, TIME], TIMESTAMPTZ, date_with_time).stable();
    r.scalar("timestamptz", &[DATE, TIMETZ], TIMESTAMPTZ, date_with_time);

    r.scalar("-", &[DATE, INT4], DATE, add_days::<-1>);
    r.scalar("-", &[DATE, DATE], INT4, days_between);
    r.scalar("-", &[DATE, INTERVAL], TIMESTAMP, shift::<-1>);
    r.scalar("-", &[TIMESTAMP, INTERVAL], TIMESTAMP, shift::<-1>);
    r.scalar("- date_subtract", &[TIMESTAMPTZ, INTERVAL], TIMESTAMPTZ, shift::<-1>).stable();
    r.scalar("date_subtract", &[TIMESTAMPTZ, INTERVAL, TEXT], TIMESTAMPTZ, shift::<-1>);
    r.scalar("date_add", &[TIMESTAMPTZ, INTERVAL], TIMESTAMPTZ, shift::<1>).stable();
    r.scalar("date_add", &[TIMESTAMPTZ, INTERVAL, TEXT], TIMESTAMPTZ, shift::<1>);
    r.scalar("-", &[TIME, INTERVAL], TIME, shift_time::<-1>);
    r.scalar("-", &[TIMETZ, INTERVAL], TIMETZ, shift_time::<-1>);
    r.scalar("-", &[TIME, TIME], INTERVAL, |_, a| ok(Interval::from_micros(a[0].time() - a[1].time())));
    for ty in [TIMESTAMP, TIMESTAMPTZ] {
        r.scalar("-", &[ty, ty], INTERVAL, |_, a| ok(Interval::between(a[0].timestamp(), a[1].timestamp())?));
        r.scalar("age", &[ty, ty], INTERVAL, |call, a| {
            age(a[0].timestamp(), a[1].timestamp(), zone_of(call, call.arg_types[0]))
        });
        r.scalar("age", &[ty], INTERVAL, age_today).stable();
        r.scalar("isfinite", &[ty], BOOL, |_, a| ok(is_finite(a[0].timestamp())));
    }
    r.scalar("isfinite", &[DATE], BOOL, |_, a| ok(is_finite_date(a[0].date())));
    r.scalar("isfinite", &[INTERVAL], BOOL, |_, a| ok(a[0].interval().is_finite()));

    r.scalar("+", &[INTERVAL, INTERVAL], INTERVAL, |_, a| ok(a[0].interval().add(a[1].interval(), 1)?));
    r.scalar("-", &[INTERVAL, INTERVAL], INTERVAL, |_, a| ok(a[0].interval().add(a[1].interval(), -1)?));
    r.scalar("-", &[INTERVAL], INTERVAL, |_, a| ok(a[0].interval().negated()?));
    r.scalar("*", &[INTERVAL, FLOAT8], INTERVAL, |_, a| ok(a[0].interval().times(a[1].float())?));
    r.scalar("*", &[FLOAT8, INTERVAL], INTERVAL, |_, a| ok(a[1].interval().times(a[0].float())?));
    r.scalar("/", &[INTERVAL, FLOAT8], INTERVAL, |_, a| ok(a[0].interval().divided_by(a[1].float())?));
    r.scalar("justify_hours", &[INTERVAL], INTERVAL, |_, a| ok(a[0].interval().justify_hours()?));
    r.scalar("justify_days", &[INTERVAL], INTERVAL, |_, a| ok(a[0].interval().justify_days()?));
    r.scalar("justify_interval", &[INTERVAL], INTERVAL, |_, a| ok(a[0].interval().justify()?));

    r.scalar("overlaps", &[TIMETZ; 4], BOOL, overlaps).takes_null();
    for ty in [TIME, TIMESTAMP, TIMESTAMPTZ] {
        for (first, second) in [(ty, ty), (ty, INTERVAL), (INTERVAL, ty), (INTERVAL, INTERVAL)] {
            let function = r.scalar("overlaps", &[ty, first, ty, second], BOOL, overlaps).takes_null();
            if ty == TIMESTAMPTZ && [first, second].contains(&INTERVAL) {
                function.stable();
            }
        }
    }
}
