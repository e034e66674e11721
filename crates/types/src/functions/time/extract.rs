//! EXTRACT, which gives a `numeric`, and `date_part`, which gives a `float8`.

use super::{era, unfit_unit, unit, unknown_unit, zone_of};
use crate::datetime::calendar::{self, Clock, Date, historical_year};
use crate::datetime::words::Unit;
use crate::datetime::{self, DAY, FIRST_DAY, MINUTE, SECOND, UNIX_EPOCH_DAY, is_finite, is_finite_date};
use crate::functions::{ok, ty::*};
use crate::registry::Registry;
use crate::{Call, Interval, Numeric, Result, Value};

#[derive(Clone, Copy)]
enum Part {
    Whole(i64),
    /// Microseconds, shown with this many digits after the point.
    Fraction(i128, u16),
    /// A Julian day and a time of that day.
    Julian(i64, i64),
    /// Of an infinite value: a field that grows without bound, and whether it is negative.
    Unbounded(bool),
    /// Of an infinite value: a field that goes round.
    Undefined,
}

impl Part {
    fn numeric(self) -> Result<Option<Numeric>> {
        Ok(Some(match self {
            Part::Whole(number) => number.into(),
            Part::Fraction(micros, scale) => Numeric::wide(micros, scale),
            Part::Julian(day, time) => Numeric::from(time).divided_by(&DAY.into())?.plus(&day.into())?,
            Part::Unbounded(negative) => Numeric::infinity(negative),
            Part::Undefined => return Ok(None),
        }))
    }

    /// Rounds where PostgreSQL does.
    fn float(self, unit: Unit) -> Result<Option<f64>> {
        let sum = |micros: i64, per_unit: f64| {
            (micros / SECOND * SECOND) as f64 / per_unit + (micros % SECOND) as f64 / per_unit
        };
        Ok(match self {
            Part::Fraction(micros, scale) if unit != Unit::Epoch => Some(sum(micros as i64, 10f64.powi(scale.into()))),
            Part::Julian(day, time) => Some(day as f64 + sum(time, 1e6) / 86_400.0),
            _ => self.numeric()?.map(|number| number.to_f64()),
        })
    }
}

fn of_clock(unit: Unit, micros: i64) -> Option<Part> {
    Some(match unit {
        Unit::Microsecond => Part::Whole(micros % MINUTE),
        Unit::Millisecond => Part::Fraction((micros % MINUTE).into(), 3),
        Unit::Second => Part::Fraction((micros % MINUTE).into(), 6),
        Unit::Minute => Part::Whole(Clock::of(micros).minute),
        Unit::Hour => Part::Whole(Clock::of(micros).hour),
        _ => return None,
    })
}

fn of_offset(unit: Unit, seconds_east: i32) -> Option<Part> {
    Some(Part::Whole(i64::from(match unit {
        Unit::Zone => seconds_east,
        Unit::ZoneHour => seconds_east / 3600,
        Unit::ZoneMinute => seconds_east / 60 % 60,
        _ => return None,
    })))
}

fn of_day(unit: Unit, days: i64) -> Option<Part> {
    let date = Date::from_days(days);
    Some(Part::Whole(match unit {
        Unit::Day => date.day,
        Unit::Week => calendar::iso_week(days).1,
        Unit::Month => date.month,
        Unit::Quarter => (date.month + 2) / 3,
        Unit::Year => historical_year(date.year),
        Unit::Decade => date.year.div_euclid(10),
        Unit::Century => era(date.year, 100),
        Unit::Millennium => era(date.year, 1000),
        Unit::Weekday => calendar::weekday(days),
        Unit::IsoWeekday => calendar::iso_weekday(days),
        Unit::DayOfYear => date.day_of_year(),
        Unit::IsoYear => historical_year(calendar::iso_week(days).0),
        Unit::Julian => days - FIRST_DAY,
        Unit::Epoch => (days - UNIX_EPOCH_DAY) * (DAY / SECOND),
        _ => return None,
    }))
}

fn of_infinity(unit: Unit, negative: bool) -> Part {
    use Unit::*;
    if matches!(unit, Year | Decade | Century | Millennium | IsoYear | Julian | Epoch) {
        Part::Unbounded(negative)
    } else {
        Part::Undefined
    }
}

fn of_time(unit: Unit, micros: i64, offset: Option<i32>) -> Option<Part> {
    match unit {
        Unit::Epoch => Some(Part::Fraction((micros - i64::from(offset.unwrap_or(0)) * SECOND).into(), 6)),
        _ => of_clock(unit, micros).or_else(|| of_offset(unit, offset?)),
    }
}

fn of_timestamp(unit: Unit, moment: i64, offset: Option<i32>) -> Option<Part> {
    let local = moment + i64::from(offset.unwrap_or(0)) * SECOND;
    let (days, time) = (local.div_euclid(DAY), local.rem_euclid(DAY));
    match unit {
        Unit::Epoch => Some(Part::Fraction(i128::from(moment) - datetime::midnight(UNIX_EPOCH_DAY), 6)),
        Unit::Julian => Some(Part::Julian(days - FIRST_DAY, time)),
        _ => of_time(unit, time, offset).or_else(|| of_day(unit, days)),
    }
}

fn of_interval(unit: Unit, interval: Interval) -> Option<Part> {
    let (months, days, micros) = interval.widened();
    let part = Part::Whole(match unit {
        Unit::Day => days,
        Unit::Week => days / 7,
        Unit::Month => months % 12,
        Unit::Quarter => months % 12 / 3 + if months < 0 { -1 } else { 1 },
        Unit::Year => months / 12,
        Unit::Decade => months / 120,
        Unit::Century => months / 1200,
        Unit::Millennium => months / 12_000,
        Unit::Epoch => {
            // A year counts as 365 days and a quarter.
            let quarter_days = months / 12 * 1461 + (months % 12 * 30 + days) * 4;
            return Some(Part::Fraction(i128::from(quarter_days) * i128::from(DAY / 4) + micros, 6));
        }
        _ => return of_clock(unit, interval.micros),
    });
    Some(part)
}

fn extract(call: &Call, args: &[Value]) -> Result<Value> {
    let unit = unit(call, args, Unit::of_extract)?;
    let part = match args[1] {
        Value::Date(days) if is_finite_date(days) => of_day(unit, days.into()),
        Value::Date(days) => of_day(unit, 0).map(|_| of_infinity(unit, days < 0)),
        Value::Timestamp(moment) if is_finite(moment) => {
            of_timestamp(unit, moment, zone_of(call, call.arg_types[1]).map(|zone| zone.offset_at(moment.into())))
        }
        Value::Timestamp(moment) => of_timestamp(unit, 0, Some(0)).map(|_| of_infinity(unit, moment < 0)),
        _ if unit == Unit::Other => return Err(unknown_unit(call, args)),
        Value::Time(micros) => of_time(unit, micros, None),
        Value::TimeTz { micros, seconds_east } => of_time(unit, micros, Some(seconds_east)),
        _ => of_interval(unit, args[1].interval()).map(|part| match args[1].interval() {
            finite if finite.is_finite() => part,
            infinite if matches!(unit, Unit::Hour | Unit::Day) => Part::Unbounded(infinite.months < 0),
            infinite => of_infinity(unit, infinite.months < 0),
        }),
    };
    let part = part.ok_or_else(|| unfit_unit(call, args))?;
    if call.result.is(FLOAT8) { ok(part.float(unit)?) } else { ok(part.numeric()?) }
}

fn part_of_date(call: &Call, args: &[Value]) -> Result<Value> {
    let start = Value::Timestamp(datetime::date_to_timestamp(args[1].date(), None)?);
    extract(&Call { arg_types: &[TEXT, TIMESTAMP], ..*call }, &[args[0].clone(), start])
}

pub(super) fn register(r: &mut Registry) {
    for (name, result) in [("extract", NUMERIC), ("date_part", FLOAT8)] {
        r.scalar(name, &[TEXT, DATE], result, if result == NUMERIC { extract } else { part_of_date });
        r.scalar(name, &[TEXT, TIMESTAMPTZ], result, extract).stable();
        for ty in [TIME, TIMETZ, TIMESTAMP, INTERVAL] {
            r.scalar(name, &[TEXT, ty], result, extract);
        }
    }
}
