//! The proleptic Gregorian calendar, over a far wider range of years than date libraries offer.

use super::{DAY, HOUR, MINUTE, SECOND, midnight};

const DAYS_IN_400_YEARS: i64 = 146_097;
/// From 0000-03-01 to 2000-01-01. Counting years from March puts the leap day last.
const DAYS_TO_2000: i64 = 730_425;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Date {
    pub year: i64,
    pub month: i64,
    pub day: i64,
}

pub(crate) fn is_leap(year: i64) -> bool {
    year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)
}

pub(crate) fn days_in_month(year: i64, month: i64) -> i64 {
    match month {
        2 => 28 + i64::from(is_leap(year)),
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}

/// 0 is Sunday.
pub(crate) fn weekday(days: i64) -> i64 {
    (days + 6).rem_euclid(7)
}

/// 1 is Monday, 7 is Sunday.
pub(crate) fn iso_weekday(days: i64) -> i64 {
    (days + 5).rem_euclid(7) + 1
}

/// The Monday of the first week of an ISO year.
pub(crate) fn iso_year_start(year: i64) -> i64 {
    let fourth = Date::new(year, 1, 4).days();
    fourth - (iso_weekday(fourth) - 1)
}

/// The ISO year and week: those of the week's Thursday.
pub(crate) fn iso_week(days: i64) -> (i64, i64) {
    let thursday = Date::from_days(days + 4 - iso_weekday(days));
    (thursday.year, (thursday.day_of_year() - 1) / 7 + 1)
}

/// A year as people count it: there is no year 0, and 1 BC is -1.
pub(crate) fn historical_year(year: i64) -> i64 {
    if year > 0 { year } else { year - 1 }
}

impl Date {
    pub fn new(year: i64, month: i64, day: i64) -> Date {
        Date { year, month, day }
    }

    /// Days since 2000-01-01. A day past the month's end runs on into the next.
    pub fn days(self) -> i64 {
        let year = self.year - i64::from(self.month <= 2);
        let (era, year) = (year.div_euclid(400), year.rem_euclid(400));
        let day_of_year = (153 * ((self.month + 9) % 12) + 2) / 5 + self.day - 1;
        era * DAYS_IN_400_YEARS + year * 365 + year / 4 - year / 100 + day_of_year - DAYS_TO_2000
    }

    pub fn from_days(days: i64) -> Date {
        let days = days + DAYS_TO_2000;
        let (era, day) = (days.div_euclid(DAYS_IN_400_YEARS), days.rem_euclid(DAYS_IN_400_YEARS));
        let year = (day - day / 1460 + day / 36_524 - day / 146_096) / 365;
        let day_of_year = day - (365 * year + year / 4 - year / 100);
        let from_march = (5 * day_of_year + 2) / 153;
        let month = (from_march + 2) % 12 + 1;
        Date {
            year: era * 400 + year + i64::from(month <= 2),
            month,
            day: day_of_year - (153 * from_march + 2) / 5 + 1,
        }
    }

    pub fn is_valid(self) -> bool {
        (1..=12).contains(&self.month) && (1..=days_in_month(self.year, self.month)).contains(&self.day)
    }

    pub fn day_of_year(self) -> i64 {
        self.days() - Date::new(self.year, 1, 1).days() + 1
    }

    /// Stops at the end of a shorter month.
    pub fn plus_months(self, months: i64) -> Date {
        let count = self.year * 12 + self.month - 1 + months;
        let (year, month) = (count.div_euclid(12), count.rem_euclid(12) + 1);
        Date { year, month, day: self.day.min(days_in_month(year, month)) }
    }

    /// Microseconds since 2000-01-01 at this time of this day.
    pub fn at(self, time: i64) -> i128 {
        midnight(self.days()) + i128::from(time)
    }
}

/// A finite timestamp's date and time of day.
pub(crate) fn split(timestamp: i64) -> (Date, i64) {
    (Date::from_days(timestamp.div_euclid(DAY)), timestamp.rem_euclid(DAY))
}

/// A time of day or a duration, taken apart. Every field has the sign of the whole.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Clock {
    pub hour: i64,
    pub minute: i64,
    pub second: i64,
    pub micros: i64,
}

impl Clock {
    pub fn of(micros: i64) -> Clock {
        Clock {
            hour: micros / HOUR,
            minute: micros / MINUTE % 60,
            second: micros / SECOND % 60,
            micros: micros % SECOND,
        }
    }

    pub fn total(self) -> Option<i64> {
        self.hour.checked_mul(HOUR)?.checked_add(self.minute * MINUTE + self.second * SECOND + self.micros)
    }

    /// Allows a leap second, and midnight at the end of the day.
    pub fn time_of_day(self) -> Option<i64> {
        let valid = (0..=24).contains(&self.hour)
            && (0..60).contains(&self.minute)
            && (0..=60).contains(&self.second)
            && (0..=SECOND).contains(&self.micros);
        if valid { self.total().filter(|&total| total <= DAY) } else { None }
    }
}
