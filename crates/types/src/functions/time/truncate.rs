//! `date_trunc` and `date_bin`.

use super::{timestamp, unfit_unit, unit, zone_of};
use crate::datetime::calendar::{self, Date};
use crate::datetime::words::Unit;
use crate::datetime::{self, DAY, HOUR, MINUTE, SECOND, is_finite};
use crate::functions::{ok, ty::*};
use crate::registry::Registry;
use crate::{Call, Interval, Result, Value, bail};

/// The length of a unit below a day.
fn micros_in(unit: Unit) -> Option<i64> {
    [1, 1000, SECOND, MINUTE, HOUR].get(unit as usize).copied()
}

/// The length of a unit above a week.
fn months_in(unit: Unit) -> Option<i64> {
    [1, 3, 12, 120, 1200, 12_000].get((unit as usize).checked_sub(Unit::Month as usize)?).copied()
}

fn first_day(unit: Unit, days: i64) -> i64 {
    let Some(length) = months_in(unit) else {
        return if unit == Unit::Week { days + 1 - calendar::iso_weekday(days) } else { days };
    };
    // Centuries and millennia are counted from the year 1, and decades from the year 0.
    let (date, origin) = (Date::from_days(days), i64::from(unit > Unit::Decade));
    let months = ((date.year - origin) * 12 + date.month - 1).div_euclid(length) * length;
    Date::new(origin, 1, 1).plus_months(months).days()
}

fn truncation_unit(call: &Call, args: &[Value]) -> Result<Unit> {
    Some(unit(call, args, Unit::of_interval)?)
        .filter(|&unit| unit <= Unit::Millennium)
        .ok_or_else(|| unfit_unit(call, args))
}

fn truncate_timestamp(call: &Call, args: &[Value]) -> Result<Value> {
    let named = args.get(2).map(|name| call.formats().time_zone.lookup(name.str())).transpose()?;
    let (zone, unit, moment) =
        (named.as_ref().or(zone_of(call, call.result)), truncation_unit(call, args)?, args[1].timestamp());
    if !is_finite(moment) {
        return Ok(args[1].clone());
    }
    let local = zone.map_or(moment, |zone| zone.to_local(moment));
    timestamp(datetime::checked_timestamp(match micros_in(unit) {
        Some(length) => (moment - local.rem_euclid(length)).into(),
        None => {
            let start = datetime::midnight(first_day(unit, local.div_euclid(DAY)));
            zone.map_or(start, |zone| zone.to_utc(start))
        }
    }))
}

fn truncate_interval(call: &Call, args: &[Value]) -> Result<Value> {
    let (unit, interval) = (truncation_unit(call, args)?, args[1].interval());
    ok(match (micros_in(unit), months_in(unit)) {
        _ if unit == Unit::Week => {
            return Err(unfit_unit(call, args).with_detail("Months usually have fractional weeks."));
        }
        _ if !interval.is_finite() => interval,
        (Some(length), _) => Interval { micros: interval.micros / length * length, ..interval },
        (_, Some(length)) => Interval { months: interval.months / length as i32 * length as i32, days: 0, micros: 0 },
        _ => Interval { micros: 0, ..interval },
    })
}

fn bin(_: &Call, args: &[Value]) -> Result<Value> {
    let (stride, moment, origin) = (args[0].interval(), args[1].timestamp(), args[2].timestamp());
    match () {
        _ if !is_finite(moment) => return Ok(args[1].clone()),
        _ if !is_finite(origin) => return Err(datetime::out_of_range("origin")),
        _ if !stride.is_finite() => {
            bail!(DATETIME_FIELD_OVERFLOW, "timestamps cannot be binned into infinite intervals")
        }
        _ if stride.months != 0 => {
            bail!(FEATURE_NOT_SUPPORTED, "timestamps cannot be binned into intervals containing months or years")
        }
        _ => {}
    }
    let length = i64::try_from(stride.span()).map_err(|_| datetime::interval::overflow())?;
    if length <= 0 {
        bail!(DATETIME_FIELD_OVERFLOW, "stride must be greater than zero");
    }
    let distance = moment.checked_sub(origin).ok_or_else(datetime::interval::overflow)?;
    timestamp(datetime::checked_timestamp(i128::from(moment) - i128::from(distance.rem_euclid(length))))
}

pub(super) fn register(r: &mut Registry) {
    r.scalar("date_trunc", &[TEXT, TIMESTAMP], TIMESTAMP, truncate_timestamp);
    r.scalar("date_trunc", &[TEXT, TIMESTAMPTZ], TIMESTAMPTZ, truncate_timestamp).stable();
    r.scalar("date_trunc", &[TEXT, TIMESTAMPTZ, TEXT], TIMESTAMPTZ, truncate_timestamp);
    r.scalar("date_trunc", &[TEXT, INTERVAL], INTERVAL, truncate_interval);
    for ty in [TIMESTAMP, TIMESTAMPTZ] {
        r.scalar("date_bin", &[INTERVAL, ty, ty], ty, bin);
    }
}
