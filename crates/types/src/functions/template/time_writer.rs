//! `to_char` of timestamps and intervals.

use super::time_pattern::{self, Item, Key, Pattern};
use super::{in_case_of, ordinal_suffix, roman};
use crate::datetime::calendar::{self, Clock, Date, historical_year};
use crate::datetime::words::{MONTHS, WEEKDAYS};
use crate::datetime::{FIRST_DAY, SECOND, is_finite};
use crate::functions::{ok, time};
use crate::{Call, Result, Value, error};

struct Fields {
    date: Date,
    clock: Clock,
    is_interval: bool,
    offset: i64,
    zone_name: String,
}

pub(in crate::functions) fn format_time(call: &Call, args: &[Value]) -> Result<Value> {
    let fields = match args[0] {
        _ if args[1].str().is_empty() => return Ok(Value::Null),
        Value::Timestamp(moment) if is_finite(moment) => {
            let zone = time::zone_of(call, call.arg_types[0]);
            let offset = zone.map_or(0, |zone| zone.offset_at(moment.into()).into());
            let (date, time) = calendar::split(moment + offset * SECOND);
            let zone_name = zone.map(|zone| zone.abbreviation_at(moment)).unwrap_or_default();
            Fields { date, clock: Clock::of(time), is_interval: false, offset, zone_name }
        }
        Value::Interval(interval) if interval.is_finite() => {
            let (months, days, _) = interval.widened();
            let date = Date::new(months / 12, months % 12, days);
            Fields { date, clock: Clock::of(interval.micros), is_interval: true, offset: 0, zone_name: String::new() }
        }
        _ => return Ok(Value::Null),
    };
    let mut out = String::with_capacity(32);
    for item in time_pattern::parse(args[1].str())? {
        match item {
            Item::Separator(c) | Item::Literal(c) => out.push(c),
            Item::Pattern(pattern) => out += &fields.format(pattern)?,
        }
    }
    ok(out)
}

impl Fields {
    fn format(&self, pattern: Pattern) -> Result<String> {
        use Key::*;
        let Fields { date, clock, offset, .. } = *self;
        let needs_calendar = matches!(pattern.key, Weekday | IsoWeekday | ZoneHour | ZoneMinute | Offset)
            || (pattern.key.is_name() && !matches!(pattern.key, Meridiem | RomanMonth));
        if self.is_interval && needs_calendar {
            return Err(error!(INVALID_DATETIME_FORMAT, "invalid format specification for an interval value")
                .with_hint("Intervals are not tied to specific calendar dates."));
        }
        let name = |name: &str, width: usize| {
            let width = if pattern.fill || (pattern.translate && pattern.key != RomanMonth) { 0 } else { width };
            format!("{:width$}", in_case_of(pattern.written, name))
        };
        let either = |plain: &str, dotted: &str| name(if pattern.written.contains('.') { dotted } else { plain }, 0);
        let (month, weekday) =
            (|| MONTHS[date.month as usize - 1], || WEEKDAYS[calendar::weekday(date.days()) as usize]);
        let (sign, hours, minutes) = (if offset < 0 { '-' } else { '+' }, offset.abs() / 3600, offset.abs() / 60 % 60);
        Ok(match pattern.key {
            Era if date.year <= 0 => either("BC", "B.C."),
            Era => either("AD", "A.D."),
            Meridiem if clock.hour % 24 >= 12 => either("PM", "P.M."),
            Meridiem => either("AM", "A.M."),
            MonthName => name(month(), 9),
            ShortMonthName => name(&month()[..3], 0),
            DayName => name(weekday(), 9),
            ShortDayName => name(&weekday()[..3], 0),
            RomanMonth => match (date.month, date.year) {
                (0, 0) => String::new(),
                (0, year) => name(if year > 0 { "XII" } else { "I" }, 4),
                (month, _) => name(&roman(if month < 0 { 13 + month } else { month }), 4),
            },
            Zone if pattern.written == "TZ" => self.zone_name.clone(),
            Zone => name(&self.zone_name, 0),
            ZoneHour => format!("{sign}{hours:02}"),
            ZoneMinute => format!("{minutes:02}"),
            Offset => {
                let hours = format!("{sign}{hours:00$}", if pattern.fill { 0 } else { 2 });
                if offset % 3600 == 0 { hours } else { format!("{hours}:{minutes:02}") }
            }
            Fixed => String::new(),
            Quarter if date.month == 0 => String::new(),
            _ => {
                let digits = self.digits(pattern);
                let suffix = pattern.ordinal.map(|written| in_case_of(written, ordinal_suffix(&digits)));
                digits + &suffix.unwrap_or_default()
            }
        })
    }

    fn digits(&self, pattern: Pattern) -> String {
        use Key::*;
        let Fields { date, clock, is_interval, .. } = *self;
        // An interval's month may be zero or negative.
        let days = Date::new(date.year, 1, 1).plus_months(date.month - 1).days() + date.day - 1;
        let day_of_year = if is_interval { (date.year * 12 + date.month) * 30 + date.day } else { date.day_of_year() };
        let shown = |year: i64| if is_interval { year } else { historical_year(year).abs() };
        let padded = |number: i64, width: u32| {
            let (mut buffer, sign) = (itoa::Buffer::new(), if number < 0 { "-" } else { "" });
            let digits = buffer.format(number.unsigned_abs());
            let zeros = if pattern.fill { 0 } else { (width as usize).saturating_sub(sign.len() + digits.len()) };
            [sign, &"00000"[..zeros], digits].concat()
        };
        // Some fields make room for a minus sign, and some count it as a digit.
        let signed = |number: i64, whole: i64, width: u32| padded(number, width + u32::from(whole < 0));
        let year = |year: i64, digits: u32| match digits {
            1 => (year % 10).to_string(),
            4 => signed(year, shown(date.year), 4),
            _ => signed(year % 10i64.pow(digits), shown(date.year), digits),
        };
        let fraction = |digits: u32| format!("{:01$}", clock.micros / 10i64.pow(6 - digits), digits as usize);
        match pattern.key {
            Century => {
                let century = if is_interval { date.year / 100 } else { time::era(date.year, 100) };
                signed(century, century, 2)
            }
            Year(digits) => year(shown(date.year), digits),
            IsoYear(digits) => year(shown(calendar::iso_week(days).0), digits),
            YearWithComma => format!("{},{:03}", shown(date.year) / 1000, shown(date.year) % 1000),
            Quarter => ((date.month - 1) / 3 + 1).to_string(),
            Month => signed(date.month, date.month, 2),
            WeekOfYear => padded((day_of_year - 1) / 7 + 1, 2),
            WeekOfMonth => ((date.day - 1) / 7 + 1).to_string(),
            IsoWeek => padded(calendar::iso_week(days).1, 2),
            DayOfYear => padded(day_of_year, 3),
            IsoDayOfYear => padded(days - calendar::iso_year_start(calendar::iso_week(days).0) + 1, 3),
            Day => padded(date.day, 2),
            Weekday => (calendar::weekday(days) + 1).to_string(),
            IsoWeekday => calendar::iso_weekday(days).to_string(),
            Julian => (days - FIRST_DAY).to_string(),
            Hour12 => signed(if clock.hour % 12 == 0 { 12 } else { clock.hour % 12 }, clock.hour, 2),
            Hour24 => signed(clock.hour, clock.hour, 2),
            Minute => signed(clock.minute, clock.minute, 2),
            Second => signed(clock.second, clock.second, 2),
            SecondOfDay => (clock.hour * 3600 + clock.minute * 60 + clock.second).to_string(),
            Millisecond => fraction(3),
            Fraction(digits) => fraction(digits),
            _ => fraction(6),
        }
    }
}
