//! Turning the fields that a template found into a date and a time.

use crate::datetime::calendar::{self, Clock, Date};
use crate::datetime::{FIRST_DAY, SECOND};
use crate::{Result, TimeZone, bail, error};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Convention {
    Gregorian,
    Iso,
}

/// As in PostgreSQL, a field that is zero counts as absent.
#[derive(Default)]
pub(super) struct Fields {
    convention: Option<Convention>,
    pub before_christ: i64,
    pub century: i64,
    pub year: i64,
    pub year_digits: u32,
    pub month: i64,
    pub week: i64,
    pub week_of_month: i64,
    pub day: i64,
    pub day_of_year: i64,
    /// 1 is Sunday.
    pub weekday: i64,
    pub julian: i64,
    pub twelve_hours: bool,
    pub afternoon: i64,
    pub hour: i64,
    pub minute: i64,
    pub second: i64,
    pub second_of_day: i64,
    pub millis: i64,
    pub micros: i64,
    pub precision: Option<u32>,
    pub offset_sign: i64,
    pub offset_hours: i64,
    pub offset_minutes: i64,
    pub abbreviated: Option<TimeZone>,
}

fn or(field: i64, otherwise: i64) -> i64 {
    if field != 0 { field } else { otherwise }
}

impl Fields {
    pub fn follow(&mut self, convention: Option<Convention>) -> Result<()> {
        if convention.is_some_and(|convention| *self.convention.get_or_insert(convention) != convention) {
            return Err(error!(INVALID_DATETIME_FORMAT, "invalid combination of date conventions")
                .with_hint("Do not mix Gregorian and ISO week date conventions in a formatting template."));
        }
        Ok(())
    }

    pub fn resolve(&self, text: &str) -> Result<(Date, i64)> {
        let (time, date) = (self.time()?, self.date()?);
        date.zip(time).ok_or_else(|| error!(DATETIME_FIELD_OVERFLOW, "date/time field value out of range: \"{text}\""))
    }

    pub fn zone(&mut self, text: &str) -> Result<Option<TimeZone>> {
        if self.offset_sign == 0 {
            return Ok(self.abbreviated.take());
        }
        if !(0..16).contains(&self.offset_hours) || !(0..60).contains(&self.offset_minutes) {
            bail!(INVALID_TIME_ZONE_DISPLACEMENT_VALUE, "time zone displacement out of range: \"{text}\"");
        }
        Ok(Some(TimeZone::fixed((self.offset_sign * (self.offset_hours * 60 + self.offset_minutes) * 60) as i32)))
    }

    /// `None` if a field is out of range.
    fn time(&self) -> Result<Option<i64>> {
        let base = Clock::of(self.second_of_day * SECOND);
        let (minute, second) = (or(self.minute, base.minute), or(self.second, base.second));
        let mut clock =
            Clock { hour: or(self.hour, base.hour), minute, second, micros: self.millis * 1000 + self.micros };
        if self.twelve_hours {
            if !(1..=12).contains(&clock.hour) {
                return Err(error!(
                    INVALID_DATETIME_FORMAT,
                    "hour \"{}\" is invalid for the 12-hour clock", clock.hour
                )
                .with_hint("Use the 24-hour clock, or give an hour between 1 and 12."));
            }
            clock.hour = clock.hour % 12 + 12 * self.afternoon;
        }
        Ok(clock.time_of_day().filter(|_| clock.hour < 24 && clock.second < 60 && clock.micros < SECOND))
    }

    fn astronomical_year(&self) -> i64 {
        let sign = 1 - 2 * self.before_christ;
        let (century, year) = (sign * self.century, sign * self.year);
        if century == 0 || self.year_digits > 2 && year != 0 {
            return year + i64::from(year < 0);
        }
        match (self.year, self.year % 100, century > 0) {
            (0, _, true) => century * 100 - 99,
            (_, 0, true) => century * 100,
            (_, 0, false) => century * 100 + 1,
            (_, within, true) => (century - 1) * 100 + within,
            (_, within, false) => (century + 1) * 100 - within + 1,
        }
    }

    /// `None` if a field is out of range.
    fn date(&self) -> Result<Option<Date>> {
        let iso = self.convention == Some(Convention::Iso);
        let year = self.astronomical_year();
        let mut date = if self.julian != 0 { Date::from_days(self.julian + FIRST_DAY) } else { Date::new(year, 1, 1) };
        let first_of_week = |week: i64| if week != 0 { (week - 1) * 7 + 1 } else { 0 };
        if iso && self.week != 0 {
            let from_monday = if self.weekday != 0 { (self.weekday + 5) % 7 } else { 0 };
            date = Date::from_days(calendar::iso_year_start(date.year) + (self.week - 1) * 7 + from_monday);
        }
        date.day = or(first_of_week(self.week_of_month), or(self.day, date.day));
        date.month = or(self.month, date.month);
        let day_of_year = if iso { self.day_of_year } else { or(first_of_week(self.week), self.day_of_year) };
        if day_of_year != 0 && (date.month <= 1 || date.day <= 1) {
            if date.year == 0 && self.before_christ == 0 {
                bail!(INVALID_DATETIME_FORMAT, "cannot calculate day of year without year information");
            }
            let start = if iso { calendar::iso_year_start(date.year) } else { Date::new(date.year, 1, 1).days() };
            let counted = Date::from_days(start + day_of_year - 1);
            date = match iso {
                true => counted,
                false if counted.year != date.year => return Ok(None),
                false => {
                    let given = |field: i64, otherwise: i64| if field > 1 { field } else { otherwise };
                    Date::new(date.year, given(date.month, counted.month), given(date.day, counted.day))
                }
            };
        }
        // Without a year, a day past the end of its month runs on into the next.
        let lenient =
            self.year == 0 && self.century == 0 && (1..=12).contains(&date.month) && (1..=31).contains(&date.day);
        let fits = i32::try_from(date.year).is_ok() && i32::try_from(first_of_week(self.week)).is_ok();
        Ok((fits && (lenient || date.is_valid())).then_some(date))
    }
}
