//! `to_date` and `to_timestamp`: matching text against a template.

use super::roman;
use super::time_fields::{Convention, Fields};
use super::time_pattern::{self, Item, Key, Pattern, is_separator};
use crate::codec::{is_space, number::split_sign};
use crate::datetime::words::{MONTHS, WEEKDAYS};
use crate::datetime::{self, round_micros};
use crate::{Call, Error, Result, TimeZone, Type, Value, bail, error};

const FILL_HINT: &str = "If your source string is not fixed-width, try using the \"FM\" modifier.";

pub(super) fn to_date(call: &Call, args: &[Value]) -> Result<Value> {
    let text = args[0].str();
    let mut fields = read(call, args[0].str(), &time_pattern::parse(args[1].str())?, false)?;
    let (date, _) = fields.resolve(text)?;
    fields.zone(text)?;
    datetime::valid_date(date.days())
        .map(Value::Date)
        .ok_or_else(|| error!(DATETIME_FIELD_OVERFLOW, "date out of range: \"{text}\""))
}

pub(super) fn to_timestamp(call: &Call, args: &[Value]) -> Result<Value> {
    let mut fields = read(call, args[0].str(), &time_pattern::parse(args[1].str())?, false)?;
    let (date, time) = fields.resolve(args[0].str())?;
    let zone = fields.zone(args[0].str())?.unwrap_or_else(|| call.formats().time_zone.clone());
    let moment = datetime::checked_timestamp(zone.to_utc(date.at(time)))?;
    Ok(Value::Timestamp(round_micros(moment, fields.precision.unwrap_or(6)).unwrap_or(moment)))
}

/// Reads by the SQL standard's rules, under which all of the text must match all of the template. The template
/// decides the type. The zone is the one that the text names.
pub(crate) fn read_strictly(call: &Call, text: &str, template: &str) -> Result<(Value, Type, Option<TimeZone>)> {
    use Key::*;
    let (items, mut parts) = (time_pattern::parse(template)?, [false; 3]);
    for item in &items {
        match *item {
            Item::Separator(c) if !"-./,':; ".contains(c) => {
                bail!(INVALID_DATETIME_FORMAT, "invalid datetime format separator: \"{c}\"")
            }
            Item::Pattern(Pattern { key: Zone | ZoneHour | ZoneMinute | Offset, .. }) => parts[2] = true,
            Item::Pattern(Pattern {
                key:
                    Meridiem | Hour12 | Hour24 | Minute | Second | SecondOfDay | Millisecond | Microsecond | Fraction(_),
                ..
            }) => parts[1] = true,
            Item::Pattern(Pattern { key, .. }) if key != Fixed => parts[0] = true,
            _ => {}
        }
    }
    let mut fields = read(call, text, &items, true)?;
    let ((date, time), zone) = (fields.resolve(text)?, fields.zone(text)?);
    let rounded = |micros| round_micros(micros, fields.precision.unwrap_or(6)).unwrap_or(micros);
    let timestamp = |micros| datetime::checked_timestamp(micros).map(|micros| Value::Timestamp(rounded(micros)));
    let (value, ty) = match (parts, &zone) {
        ([true, true, true], Some(zone)) => (timestamp(zone.to_utc(date.at(time)))?, Type::TIMESTAMPTZ),
        ([true, true, false], _) => (timestamp(date.at(time))?, Type::TIMESTAMP),
        ([true, false, false], _) => {
            let too_far = || error!(DATETIME_FIELD_OVERFLOW, "date out of range: \"{text}\"");
            (Value::Date(datetime::valid_date(date.days()).ok_or_else(too_far)?), Type::DATE)
        }
        ([false, true, true], Some(zone)) => {
            (Value::TimeTz { micros: rounded(time), seconds_east: zone.offset_of_local(date.at(time)) }, Type::TIMETZ)
        }
        ([false, true, false], _) => (Value::Time(rounded(time)), Type::TIME),
        ([true, false, true], _) => bail!(INVALID_DATETIME_FORMAT, "datetime format is zoned but not timed"),
        _ => bail!(INVALID_DATETIME_FORMAT, "datetime format is not dated and not timed"),
    };
    Ok((value, ty, zone))
}

fn read(call: &Call, text: &str, items: &[Item], is_strict: bool) -> Result<Fields> {
    let mut input = Input { text, rest: text, spare: 0, exact: is_strict };
    let mut fields = Fields::default();
    for (at, item) in items.iter().enumerate() {
        match *item {
            _ if input.rest.is_empty() && is_strict => {
                bail!(INVALID_DATETIME_FORMAT, "input string is too short for datetime format")
            }
            _ if input.rest.is_empty() => break,
            Item::Separator(c) | Item::Literal(c) if is_strict => {
                let what = if matches!(item, Item::Literal(_)) { "character" } else { "separator" };
                input.rest = input
                    .rest
                    .strip_prefix(c)
                    .ok_or_else(|| error!(INVALID_DATETIME_FORMAT, "unmatched format {what} \"{c}\""))?;
            }
            Item::Pattern(Pattern { key: Key::Fixed, .. }) => input.exact = true,
            Item::Pattern(pattern) => {
                input.skip_blanks();
                let followed_by_digits = match items.get(at + 1) {
                    Some(Item::Pattern(next)) => {
                        !next.key.is_name() && !matches!(next.key, Key::Fixed | Key::Offset | Key::ZoneHour)
                    }
                    Some(Item::Literal(c)) => c.is_ascii_digit(),
                    _ => false,
                };
                let fixed_width = followed_by_digits && !pattern.fill && pattern.ordinal.is_none();
                Field { input: &mut input, pattern, fixed_width }.read(&mut fields, &call.formats().time_zone)?;
                input.spare = 0;
                input.skip_blanks();
            }
            _ => {
                if at == 0 {
                    input.skip_blanks();
                }
                input.skip_for(item);
            }
        }
    }
    if is_strict && !input.rest.trim_start_matches(is_space).is_empty() {
        bail!(INVALID_DATETIME_FORMAT, "trailing characters remain in input string after datetime format");
    }
    Ok(fields)
}

struct Input<'a> {
    text: &'a str,
    rest: &'a str,
    /// How many more blanks and separators were skipped since the last field than the template has.
    spare: i64,
    exact: bool,
}

impl Input<'_> {
    fn skip(&mut self, characters: usize) {
        self.rest = &self.rest[crate::functions::string::byte_offset(self.rest, characters)..];
    }

    fn skip_blanks(&mut self) {
        while !self.exact && self.rest.starts_with(is_space) {
            self.skip(1);
            self.spare += 1;
        }
    }

    fn skip_for(&mut self, item: &Item) {
        match item {
            _ if self.exact => self.skip(1),
            Item::Separator(_) if self.rest.starts_with(is_separator) => self.skip(1),
            Item::Literal(_) if self.spare <= 0 => self.skip(1),
            _ => self.spare -= 1,
        }
    }

    /// The sign of an offset, which a separator of the template may already have taken.
    fn take_sign(&mut self) -> i64 {
        let before = &self.text[..self.text.len() - self.rest.len()];
        let negative = match self.rest.strip_prefix(['+', '-', ' ']) {
            Some(after) => std::mem::replace(&mut self.rest, after).starts_with('-'),
            None => self.spare > 0 && before.ends_with('-'),
        };
        if negative { -1 } else { 1 }
    }
}

/// The signed digits that `text` starts with.
fn leading_number(text: &str) -> &str {
    let unsigned = split_sign(text).1;
    match unsigned.bytes().take_while(u8::is_ascii_digit).count() {
        0 => "",
        digits => &text[..text.len() - unsigned.len() + digits],
    }
}

/// Reads one pattern's value.
struct Field<'a, 'b> {
    input: &'a mut Input<'b>,
    pattern: Pattern<'a>,
    fixed_width: bool,
}

impl Field<'_, '_> {
    fn invalid(&self, value: &str, detail: impl Into<String>) -> Error {
        error!(INVALID_DATETIME_FORMAT, "invalid value \"{value}\" for \"{}\"", self.pattern.written)
            .with_detail(detail)
    }

    fn set(&self, slot: &mut i64, value: i64) -> Result<()> {
        if *slot != 0 && *slot != value {
            return Err(error!(
                INVALID_DATETIME_FORMAT,
                "conflicting values for \"{}\" field in formatting string", self.pattern.written
            )
            .with_detail("This value contradicts a previous setting for the same field type."));
        }
        *slot = value;
        Ok(())
    }

    /// Returns how many characters the number took.
    fn number(&mut self, slot: &mut i64, width: usize) -> Result<usize> {
        let (name, text) = (self.pattern.written, self.input.rest.trim_start_matches(is_space));
        let field = &text[..text.floor_char_boundary(width)];
        let digits = leading_number(if self.fixed_width { field } else { text });
        if self.fixed_width && text.len() < width {
            return Err(error!(INVALID_DATETIME_FORMAT, "source string too short for \"{name}\" formatting field")
                .with_detail(format!("Field requires {width} characters, but only {} remain.", text.len()))
                .with_hint(FILL_HINT));
        }
        if digits.is_empty() {
            return Err(self.invalid(field, "Value must be an integer."));
        }
        if self.fixed_width && digits.len() < width {
            let detail = format!("Field requires {width} characters, but only {} could be parsed.", digits.len());
            return Err(self.invalid(field, detail).with_hint(FILL_HINT));
        }
        self.set(slot, digits.parse::<i32>().map_err(|_| self.out_of_range())?.into())?;
        self.input.rest = &text[digits.len()..];
        Ok(digits.len())
    }

    fn out_of_range(&self) -> Error {
        error!(DATETIME_FIELD_OVERFLOW, "value for \"{}\" in source string is out of range", self.pattern.written)
            .with_detail(format!("Value must be in the range {} to {}.", i32::MIN, i32::MAX))
    }

    /// Sets the slot to `first` plus the position of the longest name that comes next.
    fn name<S: AsRef<str>>(&mut self, slot: &mut i64, first: i64, names: impl IntoIterator<Item = S>) -> Result<()> {
        let rest = self.input.rest;
        let is_next = |name: &str| rest.get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name));
        let found = names.into_iter().zip(first..).filter(|(name, _)| is_next(name.as_ref()));
        let Some((length, value)) = found.map(|(name, value)| (name.as_ref().len(), value)).max() else {
            let word = rest.split(is_space).next().unwrap_or(rest);
            return Err(self.invalid(word, "The given value did not match any of the allowed values for this field."));
        };
        self.input.skip(length);
        self.set(slot, value)
    }

    fn fraction(&mut self, slot: &mut i64, width: usize, digits: usize) -> Result<()> {
        let taken = self.number(slot, width)?;
        *slot *= 10i64.pow(digits.saturating_sub(taken) as u32);
        Ok(())
    }

    fn year(&mut self, fields: &mut Fields, digits: u32) -> Result<()> {
        fields.year_digits = digits;
        if self.number(&mut fields.year, digits as usize)? < 4 && digits < 4 {
            // The nearest to 2020.
            fields.year += match fields.year {
                ..70 | 100..520 => 2000,
                70..100 => 1900,
                _ => 1000,
            };
        }
        Ok(())
    }

    fn year_with_comma(&mut self, fields: &mut Fields) -> Result<()> {
        let thousands = leading_number(self.input.rest);
        let after = self.input.rest[thousands.len()..].strip_prefix(',').unwrap_or("");
        let units = leading_number(&after[..after.floor_char_boundary(3)]);
        let (Ok(high), Ok(low)) = (thousands.parse::<i32>(), units.parse::<i32>()) else {
            bail!(INVALID_DATETIME_FORMAT, "invalid value \"{}\" for \"Y,YYY\"", self.input.rest);
        };
        let year = high.checked_mul(1000).and_then(|high| high.checked_add(low)).ok_or_else(|| self.out_of_range())?;
        (self.input.rest, fields.year_digits) = (&after[units.len()..], 4);
        self.set(&mut fields.year, year.into())
    }

    fn zone(&mut self, fields: &mut Fields, own_zone: &TimeZone) -> Result<()> {
        const LONGEST_ABBREVIATION: usize = 10;
        let (key, rest) = (self.pattern.key, self.input.rest);
        let letters = rest.bytes().take(LONGEST_ABBREVIATION).take_while(u8::is_ascii_alphabetic).count();
        if key == Key::Zone && letters > 0 {
            let find = |length: usize| Some((length, own_zone.abbreviated(&rest[..length].to_ascii_lowercase())?));
            let found = (1..=letters).rev().find_map(find);
            let (length, found) =
                found.ok_or_else(|| self.invalid(rest, "Time zone abbreviation is not recognized."))?;
            (fields.abbreviated, fields.offset_sign) = (Some(found.zone), 0);
            self.input.skip(length);
            return Ok(());
        }
        fields.offset_sign = self.input.take_sign();
        self.number(&mut fields.offset_hours, 2)?;
        if key != Key::ZoneHour
            && let Some(minutes) = self.input.rest.strip_prefix(':')
        {
            self.input.rest = minutes;
            self.number(&mut fields.offset_minutes, 2)?;
        }
        Ok(())
    }

    fn read(&mut self, f: &mut Fields, own_zone: &TimeZone) -> Result<()> {
        use Key::*;
        let Pattern { key, written, .. } = self.pattern;
        f.follow(match key {
            IsoYear(_) | IsoWeek | IsoDayOfYear | IsoWeekday => Some(Convention::Iso),
            Year(_) | YearWithComma | Month | MonthName | ShortMonthName | RomanMonth | WeekOfYear | WeekOfMonth
            | DayOfYear | Day | Weekday => Some(Convention::Gregorian),
            _ => None,
        })?;
        f.twelve_hours |= matches!(key, Meridiem | Hour12);
        let dotted = written.contains('.');
        match key {
            Era => self.name(&mut f.before_christ, 0, if dotted { ["A.D.", "B.C."] } else { ["AD", "BC"] })?,
            Meridiem => self.name(&mut f.afternoon, 0, if dotted { ["A.M.", "P.M."] } else { ["AM", "PM"] })?,
            MonthName => self.name(&mut f.month, 1, MONTHS)?,
            ShortMonthName => self.name(&mut f.month, 1, MONTHS.map(|name| &name[..3]))?,
            RomanMonth => self.name(&mut f.month, 1, (1..=12).map(roman))?,
            DayName => self.name(&mut f.weekday, 1, WEEKDAYS)?,
            ShortDayName => self.name(&mut f.weekday, 1, WEEKDAYS.map(|name| &name[..3]))?,
            Year(digits) | IsoYear(digits) => self.year(f, digits)?,
            YearWithComma => self.year_with_comma(f)?,
            IsoWeekday => {
                self.number(&mut f.weekday, 1)?;
                f.weekday = if f.weekday >= 7 { 1 } else { f.weekday + 1 };
            }
            Millisecond => self.fraction(&mut f.millis, 3, 3)?,
            Microsecond => self.fraction(&mut f.micros, 6, 6)?,
            Fraction(digits) => {
                f.precision = Some(digits);
                self.fraction(&mut f.micros, digits as usize, 6)?;
            }
            Zone | Offset | ZoneHour => self.zone(f, own_zone)?,
            _ => {
                f.offset_sign += i64::from(key == ZoneMinute && f.offset_sign == 0);
                let (slot, width) = match key {
                    Century => (&mut f.century, 2),
                    Month => (&mut f.month, 2),
                    WeekOfYear | IsoWeek => (&mut f.week, 2),
                    WeekOfMonth => (&mut f.week_of_month, 1),
                    DayOfYear | IsoDayOfYear => (&mut f.day_of_year, 3),
                    Day => (&mut f.day, 2),
                    Weekday => (&mut f.weekday, 1),
                    Julian => (&mut f.julian, 1),
                    Hour12 | Hour24 => (&mut f.hour, 2),
                    Minute => (&mut f.minute, 2),
                    Second => (&mut f.second, 2),
                    SecondOfDay => (&mut f.second_of_day, written.len()),
                    ZoneMinute => (&mut f.offset_minutes, 2),
                    // A quarter is read and ignored.
                    _ => (&mut 0, 1),
                };
                self.number(slot, width)?;
            }
        }
        if self.pattern.ordinal.is_some() && !key.is_name() && !matches!(key, Offset | ZoneHour | ZoneMinute) {
            self.input.skip(2);
        }
        Ok(())
    }
}
