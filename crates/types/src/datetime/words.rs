//! The English words of dates and intervals.

pub(crate) const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];

pub(crate) const WEEKDAYS: [&str; 7] = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

/// A word of a date or time, other than a time zone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Word {
    Month(i64),
    Weekday,
    Afternoon(bool),
    BeforeChrist(bool),
    Summer,
    Filler,
    Now,
    /// Days from today.
    Day(i64),
    Midnight,
    Epoch,
    Infinity {
        negative: bool,
    },
    /// The next field is a Julian day.
    JulianNext,
    /// The next field is a time.
    TimeNext,
    /// A unit's name, which is known but fits no date.
    Unit,
}

impl Word {
    pub fn find(lowercase: &str) -> Option<Word> {
        let spells = |name: &&str| lowercase.eq_ignore_ascii_case(name) || lowercase.eq_ignore_ascii_case(&name[..3]);
        Some(match lowercase {
            "t" => Word::TimeNext,
            "sept" => Word::Month(9),
            "tues" | "weds" | "thur" | "thurs" => Word::Weekday,
            "am" | "pm" => Word::Afternoon(lowercase == "pm"),
            "ad" | "bc" => Word::BeforeChrist(lowercase == "bc"),
            "dst" => Word::Summer,
            "at" | "on" => Word::Filler,
            "now" => Word::Now,
            "yesterday" => Word::Day(-1),
            "today" => Word::Day(0),
            "tomorrow" => Word::Day(1),
            "allballs" => Word::Midnight,
            "epoch" => Word::Epoch,
            "infinity" | "+infinity" | "-infinity" => Word::Infinity { negative: lowercase.starts_with('-') },
            "j" | "jd" | "julian" => Word::JulianNext,
            "d" | "dow" | "doy" | "h" | "isodow" | "isoyear" | "m" | "mm" | "s" | "y" => Word::Unit,
            _ if WEEKDAYS.iter().any(spells) => Word::Weekday,
            _ => Word::Month(MONTHS.iter().position(spells)? as i64 + 1),
        })
    }
}

/// A unit of an interval, or a field for EXTRACT and `date_trunc`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Unit {
    Microsecond,
    Millisecond,
    Second,
    Minute,
    Hour,
    Day,
    Week,
    Month,
    Quarter,
    Year,
    Decade,
    Century,
    Millennium,
    Zone,
    ZoneHour,
    ZoneMinute,
    Weekday,
    IsoWeekday,
    DayOfYear,
    IsoYear,
    Julian,
    Epoch,
    /// A word such as "now", which is recognised but is no field.
    Other,
}

impl Unit {
    pub fn of_interval(lowercase: &str) -> Option<Unit> {
        // PostgreSQL looks at the first ten letters only.
        Some(match lowercase.get(..10).unwrap_or(lowercase) {
            "us" | "usec" | "usecs" | "usecond" | "useconds" | "microsecon" => Unit::Microsecond,
            "ms" | "msec" | "msecs" | "msecond" | "mseconds" | "millisecon" => Unit::Millisecond,
            "s" | "sec" | "secs" | "second" | "seconds" => Unit::Second,
            "m" | "min" | "mins" | "minute" | "minutes" => Unit::Minute,
            "h" | "hr" | "hrs" | "hour" | "hours" => Unit::Hour,
            "d" | "day" | "days" => Unit::Day,
            "w" | "week" | "weeks" => Unit::Week,
            "mon" | "mons" | "month" | "months" => Unit::Month,
            "qtr" | "quarter" => Unit::Quarter,
            "y" | "yr" | "yrs" | "year" | "years" => Unit::Year,
            "dec" | "decs" | "decade" | "decades" => Unit::Decade,
            "c" | "cent" | "century" | "centuries" => Unit::Century,
            "mil" | "mils" | "millennia" | "millennium" => Unit::Millennium,
            "timezone" => Unit::Zone,
            "timezone_h" => Unit::ZoneHour,
            "timezone_m" => Unit::ZoneMinute,
            _ => return None,
        })
    }

    pub fn of_extract(lowercase: &str) -> Option<Unit> {
        Some(match lowercase {
            "dow" => Unit::Weekday,
            "isodow" => Unit::IsoWeekday,
            "doy" => Unit::DayOfYear,
            "isoyear" => Unit::IsoYear,
            "j" | "jd" | "julian" => Unit::Julian,
            "epoch" => Unit::Epoch,
            "mm" => Unit::Minute,
            "now" | "today" | "tomorrow" | "yesterday" | "allballs" | "infinity" | "-infinity" => Unit::Other,
            _ => return Unit::of_interval(lowercase),
        })
    }
}
