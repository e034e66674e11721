//! Templates for dates and times.

use super::{take_literal, take_word};
use crate::{Result, check_memory};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Key {
    Era,
    Meridiem,
    Century,
    /// With this many digits.
    Year(u32),
    IsoYear(u32),
    YearWithComma,
    Quarter,
    Month,
    MonthName,
    ShortMonthName,
    RomanMonth,
    WeekOfYear,
    WeekOfMonth,
    IsoWeek,
    DayOfYear,
    IsoDayOfYear,
    Day,
    Weekday,
    IsoWeekday,
    DayName,
    ShortDayName,
    Julian,
    Hour12,
    Hour24,
    Minute,
    Second,
    SecondOfDay,
    Millisecond,
    Microsecond,
    /// `FF1` to `FF6`.
    Fraction(u32),
    Zone,
    ZoneHour,
    ZoneMinute,
    Offset,
    /// `FX`: from here on, blanks and separators must match one for one.
    Fixed,
}

/// A pattern comes before any other that it begins with.
#[rustfmt::skip]
const KEYS: &[(&str, Key)] = {
    use Key::*;
    &[
        ("A.D.", Era), ("B.C.", Era), ("AD", Era), ("BC", Era), ("A.M.", Meridiem), ("P.M.", Meridiem),
        ("AM", Meridiem), ("PM", Meridiem), ("CC", Century), ("DAY", DayName), ("Day", DayName), ("DDD", DayOfYear),
        ("DD", Day), ("DY", ShortDayName), ("Dy", ShortDayName), ("D", Weekday), ("FF1", Fraction(1)),
        ("FF2", Fraction(2)), ("FF3", Fraction(3)), ("FF4", Fraction(4)), ("FF5", Fraction(5)), ("FF6", Fraction(6)),
        ("FX", Fixed), ("HH24", Hour24), ("HH12", Hour12), ("HH", Hour12), ("IDDD", IsoDayOfYear), ("ID", IsoWeekday),
        ("IW", IsoWeek), ("IYYY", IsoYear(4)), ("IYY", IsoYear(3)), ("IY", IsoYear(2)), ("I", IsoYear(1)),
        ("J", Julian), ("MI", Minute), ("MM", Month), ("MONTH", MonthName), ("Month", MonthName),
        ("MON", ShortMonthName), ("Mon", ShortMonthName), ("MS", Millisecond), ("OF", Offset), ("Q", Quarter),
        ("RM", RomanMonth), ("SSSSS", SecondOfDay), ("SSSS", SecondOfDay), ("SS", Second), ("TZH", ZoneHour),
        ("TZM", ZoneMinute), ("TZ", Zone), ("US", Microsecond), ("WW", WeekOfYear), ("W", WeekOfMonth),
        ("Y,YYY", YearWithComma), ("YYYY", Year(4)), ("YYY", Year(3)), ("YY", Year(2)), ("Y", Year(1)),
    ]
};

impl Key {
    pub fn is_name(self) -> bool {
        use Key::*;
        matches!(self, Era | Meridiem | MonthName | ShortMonthName | RomanMonth | DayName | ShortDayName | Zone)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Pattern<'a> {
    pub key: Key,
    pub written: &'a str,
    /// `FM`: no padding.
    pub fill: bool,
    /// `TM`: names are not padded.
    pub translate: bool,
    /// "TH" or "th".
    pub ordinal: Option<&'a str>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Item<'a> {
    Pattern(Pattern<'a>),
    /// A blank or punctuation outside quotes.
    Separator(char),
    Literal(char),
}

pub(super) fn is_separator(c: char) -> bool {
    c.is_ascii_punctuation() || crate::codec::is_space(c)
}

pub(super) fn parse(mut template: &str) -> Result<Vec<Item<'_>>> {
    check_memory(template.len() * size_of::<Item>())?;
    let mut items = Vec::with_capacity(16);
    while !template.is_empty() {
        let rest = &mut template;
        let fill = take_word(rest, "FM").is_some();
        let translate = !fill && take_word(rest, "TM").is_some();
        let initial = rest.bytes().next().map(|b| b.to_ascii_uppercase());
        let mut keys = KEYS.iter().filter(|(name, _)| name.bytes().next() == initial);
        if let Some((written, key)) = keys.find_map(|&(name, key)| Some((take_word(rest, name)?, key))) {
            let ordinal = take_word(rest, "TH");
            if ordinal.is_none() {
                *rest = rest.strip_prefix("SP").unwrap_or(rest);
            }
            items.push(Item::Pattern(Pattern { key, written, fill, translate, ordinal }));
        } else {
            let (literal, quoted) = take_literal(rest);
            items.extend(
                literal.chars().map(|c| if !quoted && is_separator(c) { Item::Separator(c) } else { Item::Literal(c) }),
            );
        }
    }
    Ok(items)
}
