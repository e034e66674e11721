//! Dates, times and intervals, over PostgreSQL's range: the proleptic Gregorian calendar from 4714 BC, to the
//! microsecond, with both infinities. Years are astronomical inside: 1 BC is year 0.

pub(crate) mod calendar;
mod input;
pub(crate) mod interval;
mod interval_input;
mod interval_output;
mod iso;
mod lexer;
pub(crate) mod output;
mod style;
pub(crate) mod words;
pub(crate) mod zone;

pub(crate) use input::{parse_date, parse_offset, parse_time, parse_timestamp};
pub use interval::Interval;
pub(crate) use interval::IntervalFields;
pub(crate) use interval_input::parse_interval;
pub(crate) use interval_output::write_interval;
pub(crate) use lexer::Fault;
pub use style::{DateStyle, IntervalStyle};
pub use zone::{TimeZone, ZoneState};

use crate::{Error, Result, error};

pub(crate) const SECOND: i64 = 1_000_000;
pub(crate) const MINUTE: i64 = 60 * SECOND;
pub(crate) const HOUR: i64 = 60 * MINUTE;
pub(crate) const DAY: i64 = 24 * HOUR;

/// 1970-01-01, in days.
pub(crate) const UNIX_EPOCH_DAY: i64 = -10_957;
/// 4714-11-24 BC, which is Julian day 0.
pub(crate) const FIRST_DAY: i64 = -2_451_545;
/// 5874898-01-01, just past the last date.
const END_OF_DATES: i64 = 2_145_031_949;
/// 294277-01-01, just past the last timestamp.
const END_OF_TIMESTAMPS: i64 = 106_751_983 * DAY;

/// Converts microseconds since 1970 to those of [`Value::Timestamp`](crate::Value::Timestamp).
pub const fn from_unix_micros(micros: i64) -> i64 {
    micros + UNIX_EPOCH_DAY * DAY
}

pub(crate) fn is_finite(timestamp: i64) -> bool {
    timestamp != i64::MIN && timestamp != i64::MAX
}

pub(crate) fn is_finite_date(date: i32) -> bool {
    date != i32::MIN && date != i32::MAX
}

pub(crate) fn valid_date(days: i64) -> Option<i32> {
    (FIRST_DAY..END_OF_DATES).contains(&days).then_some(days as i32)
}

pub(crate) fn valid_timestamp(micros: i128) -> Option<i64> {
    i64::try_from(micros).ok().filter(|micros| (FIRST_DAY * DAY..END_OF_TIMESTAMPS).contains(micros))
}

pub(crate) fn out_of_range(what: &str) -> Error {
    error!(DATETIME_FIELD_OVERFLOW, "{what} out of range")
}

pub fn checked_timestamp(micros: i128) -> Result<i64> {
    valid_timestamp(micros).ok_or_else(|| out_of_range("timestamp"))
}

pub(crate) fn midnight(days: i64) -> i128 {
    i128::from(days) * i128::from(DAY)
}

/// The start of a date, in `zone` if one is given, without regard to the range of timestamps.
pub(crate) fn start_of_date(date: i32, zone: Option<&TimeZone>) -> i128 {
    match date {
        i32::MIN => i128::MIN,
        i32::MAX => i128::MAX,
        _ => zone.map_or(midnight(date.into()), |zone| zone.to_utc(midnight(date.into()))),
    }
}

pub(crate) fn date_to_timestamp(date: i32, zone: Option<&TimeZone>) -> Result<i64> {
    match date {
        i32::MIN => Ok(i64::MIN),
        i32::MAX => Ok(i64::MAX),
        _ => valid_timestamp(start_of_date(date, zone))
            .ok_or_else(|| error!(DATETIME_FIELD_OVERFLOW, "date out of range for timestamp")),
    }
}

pub(crate) fn timestamp_to_date(timestamp: i64) -> i32 {
    match timestamp {
        i64::MIN => i32::MIN,
        i64::MAX => i32::MAX,
        _ => timestamp.div_euclid(DAY) as i32,
    }
}

/// Rounds half away from zero, to this many digits of a second.
pub(crate) fn round_micros(micros: i64, digits: u32) -> Option<i64> {
    let unit = 10i64.pow(6 - digits);
    Some(micros.checked_add(micros.signum() * (unit / 2))? / unit * unit)
}
