//! Intervals and their arithmetic.

use super::calendar;
use super::{DAY, HOUR, MINUTE, TimeZone, checked_timestamp, is_finite, out_of_range, round_micros};
use crate::{Error, Result, Type};

/// Months, days and time are kept apart, since their lengths vary. `==` compares them one by one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Interval {
    pub months: i32,
    pub days: i32,
    pub micros: i64,
}

/// The fields that `interval day to second` and the like name, as bits in PostgreSQL's modifier.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct IntervalFields(pub i32);

impl IntervalFields {
    pub const ALL: IntervalFields = IntervalFields(0x7FFF);
    pub(super) const MONTH: i32 = 1 << 1;
    pub(super) const YEAR: i32 = 1 << 2;
    pub(super) const DAY: i32 = 1 << 3;
    pub(super) const HOUR: i32 = 1 << 10;
    pub(super) const MINUTE: i32 = 1 << 11;
    pub(super) const SECOND: i32 = 1 << 12;

    /// What follows "interval" in the type's name, if SQL has such a type.
    pub fn name(self) -> Option<&'static str> {
        let has = [Self::YEAR, Self::MONTH, Self::DAY, Self::HOUR, Self::MINUTE, Self::SECOND]
            .map(|bit| u8::from(self.0 & bit != 0));
        Some(match has {
            _ if self == IntervalFields::ALL => "",
            [1, 0, 0, 0, 0, 0] => " year",
            [0, 1, 0, 0, 0, 0] => " month",
            [0, 0, 1, 0, 0, 0] => " day",
            [0, 0, 0, 1, 0, 0] => " hour",
            [0, 0, 0, 0, 1, 0] => " minute",
            [0, 0, 0, 0, 0, 1] => " second",
            [1, 1, 0, 0, 0, 0] => " year to month",
            [0, 0, 1, 1, 0, 0] => " day to hour",
            [0, 0, 1, 1, 1, 0] => " day to minute",
            [0, 0, 1, 1, 1, 1] => " day to second",
            [0, 0, 0, 1, 1, 0] => " hour to minute",
            [0, 0, 0, 1, 1, 1] => " hour to second",
            [0, 0, 0, 0, 1, 1] => " minute to second",
            _ => return None,
        })
    }

    /// The bit of the finest field.
    pub(super) fn finest(self) -> i32 {
        [Self::SECOND, Self::MINUTE, Self::HOUR, Self::DAY, Self::MONTH]
            .into_iter()
            .find(|bit| self.0 & bit != 0)
            .unwrap_or(Self::YEAR)
    }
}

pub(crate) fn overflow() -> Error {
    out_of_range("interval")
}

impl Interval {
    pub const fn from_micros(micros: i64) -> Interval {
        Interval { months: 0, days: 0, micros }
    }

    pub const fn infinity(negative: bool) -> Interval {
        match negative {
            true => Interval { months: i32::MIN, days: i32::MIN, micros: i64::MIN },
            false => Interval { months: i32::MAX, days: i32::MAX, micros: i64::MAX },
        }
    }

    pub fn is_finite(self) -> bool {
        self != Interval::infinity(self.months < 0)
    }

    /// The length in microseconds with 30-day months and 24-hour days, by which intervals are compared.
    pub fn span(self) -> i128 {
        (i128::from(self.months) * 30 + i128::from(self.days)) * i128::from(DAY) + i128::from(self.micros)
    }

    /// A finite interval, if the fields fit.
    pub(crate) fn checked(months: i64, days: i64, micros: i128) -> Result<Interval> {
        let build = || {
            Some(Interval {
                months: months.try_into().ok()?,
                days: days.try_into().ok()?,
                micros: micros.try_into().ok()?,
            })
        };
        build().filter(|interval| interval.is_finite()).ok_or_else(overflow)
    }

    pub(crate) fn widened(self) -> (i64, i64, i128) {
        (self.months.into(), self.days.into(), self.micros.into())
    }

    pub(crate) fn negated(self) -> Result<Interval> {
        Interval::default().add(self, -1)
    }

    /// Adds `other` with a `sign` of 1 or -1.
    pub(crate) fn add(self, other: Interval, sign: i64) -> Result<Interval> {
        if !other.is_finite() {
            let infinity = Interval::infinity((other.months < 0) == (sign > 0));
            return if self.is_finite() || self == infinity { Ok(infinity) } else { Err(overflow()) };
        }
        if !self.is_finite() {
            return Ok(self);
        }
        let (a, b) = (self.widened(), other.widened());
        Interval::checked(a.0 + sign * b.0, a.1 + sign * b.1, a.2 + i128::from(sign) * b.2)
    }

    pub(crate) fn times(self, factor: f64) -> Result<Interval> {
        if factor.is_nan() || (factor == 0.0 && !self.is_finite()) || (factor.is_infinite() && self.span() == 0) {
            return Err(overflow());
        }
        if factor.is_infinite() || !self.is_finite() {
            return Ok(Interval::infinity((self.span() < 0) != (factor < 0.0)));
        }
        self.scale(|field| field * factor)
    }

    pub(crate) fn divided_by(self, divisor: f64) -> Result<Interval> {
        if divisor == 0.0 {
            return Err(crate::numeric::division_by_zero());
        }
        if divisor.is_nan() || (divisor.is_infinite() && !self.is_finite()) {
            return Err(overflow());
        }
        if !self.is_finite() {
            return Ok(Interval::infinity((self.months < 0) != (divisor < 0.0)));
        }
        self.scale(|field| field / divisor)
    }

    /// Fractions of months spill into days and those of days into time, never the other way.
    fn scale(self, scale: impl Fn(f64) -> f64) -> Result<Interval> {
        let to_micro = |x: f64| (x * 1e6).round_ties_even() / 1e6;
        let (months, days) = (scale(self.months.into()), scale(self.days.into()));
        if months.abs() > 1e10 || days.abs() > 1e10 {
            return Err(overflow());
        }
        let spilled_days = to_micro(months.fract() * 30.0);
        let seconds = to_micro((days.fract() + spilled_days - spilled_days.trunc()) * 86_400.0);
        let carried_days = (seconds / 86_400.0).trunc();
        let micros = (scale(self.micros as f64) + (seconds - carried_days * 86_400.0) * 1e6).round_ties_even();
        Interval::checked(months as i64, days as i64 + carried_days as i64 + spilled_days as i64, micros as i128)
    }

    /// Turns each 24 hours into a day, and leaves days and time with one sign.
    pub(crate) fn justify_hours(self) -> Result<Interval> {
        let (months, days, micros) = self.widened();
        let total = i128::from(days) * i128::from(DAY) + micros;
        if self.is_finite() {
            Interval::checked(months, (total / i128::from(DAY)) as i64, total % i128::from(DAY))
        } else {
            Ok(self)
        }
    }

    pub(crate) fn justify_days(self) -> Result<Interval> {
        let (months, days, micros) = self.widened();
        let total = months * 30 + days;
        if self.is_finite() { Interval::checked(total / 30, total % 30, micros) } else { Ok(self) }
    }

    pub(crate) fn justify(self) -> Result<Interval> {
        let days = (self.span() / i128::from(DAY)) as i64;
        if self.is_finite() { Interval::checked(days / 30, days % 30, self.span() % i128::from(DAY)) } else { Ok(self) }
    }

    /// Drops what is finer than the type's fields, and rounds to its precision.
    pub(crate) fn fit(self, ty: Type) -> Result<Interval> {
        if !self.is_finite() {
            return Ok(self);
        }
        let micros = match ty.interval_fields().finest() {
            IntervalFields::YEAR => return Ok(Interval { months: self.months / 12 * 12, days: 0, micros: 0 }),
            IntervalFields::MONTH => return Ok(Interval { days: 0, micros: 0, ..self }),
            IntervalFields::DAY => 0,
            IntervalFields::HOUR => self.micros / HOUR * HOUR,
            IntervalFields::MINUTE => self.micros / MINUTE * MINUTE,
            _ => round_micros(self.micros, ty.second_digits().unwrap_or(6)).ok_or_else(overflow)?,
        };
        Ok(Interval { micros, ..self })
    }

    /// The timestamp this much later. Months and days move the wall clock of `zone`; the time is elapsed time.
    pub(crate) fn after(self, mut timestamp: i64, zone: Option<&TimeZone>) -> Result<i64> {
        if !self.is_finite() {
            let infinity = self.micros;
            return if is_finite(timestamp) || timestamp == infinity {
                Ok(infinity)
            } else {
                Err(out_of_range("timestamp"))
            };
        }
        if !is_finite(timestamp) {
            return Ok(timestamp);
        }
        for (months, days) in [(self.months, 0), (0, self.days)] {
            if months != 0 || days != 0 {
                let (date, time) = calendar::split(zone.map_or(timestamp, |zone| zone.to_local(timestamp)));
                let local = date.plus_months(months.into()).at(time) + super::midnight(days.into());
                timestamp = checked_timestamp(zone.map_or(local, |zone| zone.to_utc(local)))?;
            }
        }
        checked_timestamp(i128::from(timestamp) + i128::from(self.micros))
    }

    /// `later - earlier`, in days and time.
    pub(crate) fn between(later: i64, earlier: i64) -> Result<Interval> {
        match (is_finite(later), is_finite(earlier)) {
            (true, true) => Interval::from_micros(later.checked_sub(earlier).ok_or_else(overflow)?).justify_hours(),
            _ if later == earlier => Err(overflow()),
            _ => Ok(Interval::infinity(later < earlier)),
        }
    }
}
