//! Reads dates and times in the many spellings that PostgreSQL takes.
//!
//! Fields are read from left to right. Each claims some parts (year, month, zone and so on); claiming one twice is an
//! error, and what a bare number means depends on the parts that are still open and on DateStyle.

use super::calendar::{self, Clock, Date};
use super::iso;
use super::lexer::{self, Fault, Field, Shape, fraction, fraction_micros, leading_int};
use super::style::FieldOrder;
use super::words::Word;
use super::{DAY, FIRST_DAY, SECOND, TimeZone, UNIX_EPOCH_DAY, from_unix_micros, valid_date, valid_timestamp};
use crate::{Context, Result, error};

type Parts = u32;
const YEAR: Parts = 1;
const MONTH: Parts = 1 << 1;
const DAY_OF_MONTH: Parts = 1 << 2;
const DATE: Parts = YEAR | MONTH | DAY_OF_MONTH;
const TIME: Parts = 1 << 3;
const ZONE: Parts = 1 << 4;
const DAY_OF_YEAR: Parts = 1 << 5;
const MERIDIEM: Parts = 1 << 6;
const ERA: Parts = 1 << 7;
const WEEKDAY: Parts = 1 << 8;
const SUMMER_ZONE: Parts = 1 << 9;
const SUMMER_WORD: Parts = 1 << 10;

const MAX_FIELD_BYTES: usize = 153;
const MAX_OFFSET_HOURS: i64 = 15;

enum Zone {
    Connection,
    Offset(i32),
    Abbreviated(TimeZone),
    Named(TimeZone),
}

struct Reader<'a> {
    cx: &'a dyn Context,
    time_only: bool,
    seen: Parts,
    date: Date,
    clock: Clock,
    zone: Zone,
    day_of_year: i64,
    two_digit_year: bool,
    month_was_word: bool,
    julian: bool,
    before_christ: bool,
    afternoon: bool,
    /// A word that says what the next field is.
    prefix: Option<Word>,
    /// "epoch" or an infinity.
    special: Option<Word>,
}

/// `+h`, `+hhmm` or `+h:m:s`, as seconds east.
pub(crate) fn parse_offset(text: &str) -> Result<i32, Fault> {
    let number = |text| leading_int(text).map_err(|_| Fault::Offset);
    let (mut hours, mut rest) = number(text.strip_prefix(['+', '-']).ok_or(Fault::Syntax)?)?;
    let (mut minutes, mut seconds) = (0, 0);
    if let Some(after) = rest.strip_prefix(':') {
        (minutes, rest) = number(after)?;
        if let Some(after) = rest.strip_prefix(':') {
            (seconds, rest) = number(after)?;
        }
    } else if rest.is_empty() && text.len() > 3 {
        (hours, minutes) = (hours / 100, hours % 100);
    }
    if !(0..=MAX_OFFSET_HOURS).contains(&hours) || !(0..60).contains(&minutes) || !(0..60).contains(&seconds) {
        return Err(Fault::Offset);
    }
    let size = (hours * 3600 + minutes * 60 + seconds) as i32;
    if rest.is_empty() { Ok(if text.starts_with('-') { -size } else { size }) } else { Err(Fault::Syntax) }
}

impl<'a> Reader<'a> {
    fn read(text: &str, time_only: bool, cx: &'a dyn Context) -> Result<Reader<'a>, Fault> {
        let mut reader = Reader {
            cx,
            time_only,
            seen: 0,
            date: Date::default(),
            clock: Clock::default(),
            zone: Zone::Connection,
            day_of_year: 0,
            two_digit_year: false,
            month_was_word: false,
            julian: false,
            before_christ: false,
            afternoon: false,
            prefix: None,
            special: None,
        };
        if let Some(iso::Moment { date, clock, seconds_east }) = iso::read(text).filter(|_| !time_only) {
            let zone = seconds_east.map_or(Zone::Connection, Zone::Offset);
            return Ok(Reader { seen: DATE | TIME, date, clock, zone, ..reader });
        }
        let text = lexer::normalize(text);
        let fields = lexer::split(&text, MAX_FIELD_BYTES)?;
        for (at, &(shape, text)) in fields.iter().enumerate() {
            let claimed = match shape {
                Shape::Punctuated | Shape::Number if time_only && reader.prefix.is_none() => {
                    reader.part_of_time(&fields, at)?
                }
                Shape::Punctuated => reader.punctuated(text)?,
                Shape::Number => reader.number(text)?,
                Shape::Time => reader.time(text)?,
                Shape::Signed => reader.offset(text)?,
                Shape::Word => reader.word(text)?,
            };
            reader.claim(claimed)?;
        }
        reader.finish()?;
        Ok(reader)
    }

    fn claim(&mut self, parts: Parts) -> Result<(), Fault> {
        let clash = self.seen & parts != 0;
        self.seen |= parts;
        if clash { Err(Fault::Syntax) } else { Ok(()) }
    }

    fn has(&self, parts: Parts) -> bool {
        self.seen & parts == parts
    }

    fn expect_time(&mut self) -> Result<(), Fault> {
        if matches!(self.prefix.take(), None | Some(Word::TimeNext)) { Ok(()) } else { Err(Fault::Syntax) }
    }

    fn time(&mut self, text: &str) -> Result<Parts, Fault> {
        self.expect_time()?;
        self.clock = lexer::clock(text, false)?;
        self.clock.time_of_day().map(|_| TIME).ok_or(Fault::Field)
    }

    fn offset(&mut self, text: &str) -> Result<Parts, Fault> {
        self.zone = Zone::Offset(parse_offset(text)?);
        Ok(ZONE)
    }

    fn julian_day(&mut self, day: i64) {
        self.date = Date::from_days(day + FIRST_DAY);
        self.julian = true;
    }

    fn punctuated(&mut self, text: &str) -> Result<Parts, Fault> {
        if self.prefix.take_if(|word| *word == Word::JulianNext).is_some() {
            let (day, rest) = leading_int(text)?;
            self.julian_day(day);
            Ok(DATE | TIME | self.offset(rest)?)
        } else if self.prefix.is_some() || self.has(MONTH | DAY_OF_MONTH) {
            self.time_or_zone_name(text)
        } else {
            self.whole_date(text)
        }
    }

    /// `040506-08` or `america/new_york`.
    fn time_or_zone_name(&mut self, text: &str) -> Result<Parts, Fault> {
        if self.prefix.is_none() && !text.starts_with(|c: char| c.is_ascii_digit()) {
            self.zone = Zone::Named(TimeZone::named(text).ok_or_else(|| Fault::Zone(text.into()))?);
            return Ok(ZONE);
        }
        self.expect_time()?;
        let (digits, offset) = text.split_at(text.find('-').filter(|_| !self.has(TIME)).ok_or(Fault::Syntax)?);
        Ok(self.offset(offset)? | self.run_together(digits, self.time_only || self.has(DATE))?)
    }

    /// Where only a time is wanted, a date is recognised only at the start and before something more.
    fn part_of_time(&mut self, fields: &[Field], at: usize) -> Result<Parts, Fault> {
        let (shape, text) = fields[at];
        let leads = at == 0 && fields.len() >= 2;
        let ends_punctuated = fields[fields.len() - 1].0 == Shape::Punctuated;
        match (shape, text.find('.')) {
            (Shape::Punctuated, _) if leads && (ends_punctuated || fields[1].0 == Shape::Time) => self.whole_date(text),
            (Shape::Punctuated, _) => self.time_or_zone_name(text),
            (_, Some(_)) if leads && ends_punctuated => self.whole_date(text),
            (_, Some(..=2)) => Err(Fault::Syntax),
            _ => self.run_together(text, true),
        }
    }

    fn number(&mut self, text: &str) -> Result<Parts, Fault> {
        match (self.prefix.take(), text.find('.')) {
            (Some(Word::JulianNext), point) => {
                let (day, rest) = leading_int(text)?;
                self.julian_day(day);
                if point.is_some() {
                    self.clock = Clock::of((fraction(rest)? * DAY as f64) as i64);
                }
                Ok(if point.is_some() { DATE | TIME } else { DATE })
            }
            (Some(Word::TimeNext), _) => leading_int(text).and_then(|_| self.run_together(text, true)),
            (Some(_), _) => Err(Fault::Syntax),
            (None, Some(_)) if self.seen & DATE == 0 => self.whole_date(text),
            (None, Some(3..)) => self.run_together(text, self.has(DATE)),
            (None, _) if text.len() >= 6 && (self.seen & DATE == 0 || !self.has(TIME)) => {
                self.run_together(text, self.has(DATE))
            }
            (None, _) => self.single_number(text, self.month_was_word),
        }
    }

    /// A date in one field, such as `1999-jan-08`. Its words are read before its numbers.
    fn whole_date(&mut self, text: &str) -> Result<Parts, Fault> {
        let (before, mut month_is_word) = (self.seen, false);
        let mut numbers = Vec::with_capacity(3);
        let mut rest = text;
        while !rest.is_empty() {
            rest = &rest[rest.find(|c: char| c.is_ascii_alphanumeric()).ok_or(Fault::Syntax)?..];
            let is_number = rest.as_bytes()[0].is_ascii_digit();
            let alike = |b: &u8| if is_number { b.is_ascii_digit() } else { b.is_ascii_alphabetic() };
            let piece = &rest[..rest.bytes().take_while(alike).count()];
            rest = rest.get(piece.len() + 1..).unwrap_or("");
            if is_number {
                numbers.push(piece);
            } else if let Some(Word::Month(month)) = Word::find(piece) {
                (self.date.month, month_is_word) = (month, true);
                self.claim(MONTH)?;
            } else {
                return Err(Fault::Syntax);
            }
        }
        for number in numbers {
            let claimed = self.single_number(number, month_is_word)?;
            self.claim(claimed)?;
        }
        let after = std::mem::replace(&mut self.seen, before);
        if after & !(DAY_OF_YEAR | ZONE) == DATE { Ok(after & !before) } else { Err(Fault::Syntax) }
    }

    fn single_number(&mut self, text: &str, month_is_word: bool) -> Result<Parts, Fault> {
        let (number, rest) = leading_int(text)?;
        if rest.len() == text.len() {
            return Err(Fault::Syntax);
        }
        if !rest.is_empty() {
            self.clock.micros = fraction_micros(rest)?;
        }
        let (long, order) = (text.len() >= 3, self.cx.formats().date_style.order);
        let part = match (self.has(YEAR), self.has(MONTH), self.has(DAY_OF_MONTH)) {
            (true, false, false) if text.len() == 3 && (1..=366).contains(&number) => {
                self.day_of_year = number;
                return Ok(DAY_OF_YEAR | MONTH | DAY_OF_MONTH);
            }
            (false, false, false) if long || order == FieldOrder::Year => YEAR,
            (false, false, false) if order == FieldOrder::Day => DAY_OF_MONTH,
            (false, false, _) | (true, false, false) => MONTH,
            (false, true, false) if month_is_word && (long || order == FieldOrder::Year) => YEAR,
            (true, true, false) if month_is_word && long && self.two_digit_year => {
                // The first number was the day after all, as in 08-jan-1999.
                (self.date.day, self.date.year, self.two_digit_year) = (self.date.year, number, false);
                return Ok(DAY_OF_MONTH);
            }
            (_, true, false) => DAY_OF_MONTH,
            (false, true, true) => YEAR,
            (true, true, true) => return self.run_together(text, true),
            (true, false, true) => return Err(Fault::Syntax),
        };
        match part {
            YEAR => (self.date.year, self.two_digit_year) = (number, !long),
            MONTH => self.date.month = number,
            _ => self.date.day = number,
        }
        Ok(part)
    }

    /// `19990108`, `040506.7` or `0405`.
    fn run_together(&mut self, text: &str, have_date: bool) -> Result<Parts, Fault> {
        let (digits, rest) = text.split_at(text.find('.').unwrap_or(text.len()));
        if !digits.bytes().all(|b| b.is_ascii_digit()) {
            return Err(Fault::Syntax);
        }
        let pair = |at: usize| digits.get(at..at + 2).and_then(|pair| pair.parse().ok()).unwrap_or(0);
        if rest.is_empty() && !have_date && digits.len() >= 6 {
            let year_length = digits.len() - 4;
            self.date = Date::new(leading_int(&digits[..year_length])?.0, pair(year_length), pair(year_length + 2));
            self.two_digit_year = year_length == 2;
            return Ok(DATE);
        }
        if self.has(TIME) || !matches!(digits.len(), 4 | 6) {
            return Err(Fault::Syntax);
        }
        self.clock = Clock { hour: pair(0), minute: pair(2), second: pair(4), micros: fraction_micros(rest)? };
        Ok(TIME)
    }

    fn local_now(&self) -> (Date, i64) {
        calendar::split(self.cx.formats().time_zone.to_local(self.cx.transaction_time()))
    }

    fn word(&mut self, text: &str) -> Result<Parts, Fault> {
        let connection_zone = &self.cx.formats().time_zone;
        let Some(word) = Word::find(text) else {
            if let Some(found) = connection_zone.abbreviated(text) {
                self.zone = Zone::Abbreviated(found.zone);
                return Ok(if found.summer { ZONE | SUMMER_ZONE } else { ZONE });
            }
            self.zone = Zone::Named(TimeZone::named(text).ok_or(Fault::Syntax)?);
            return Ok(ZONE);
        };
        Ok(match word {
            Word::Filler => 0,
            Word::Summer => SUMMER_WORD | SUMMER_ZONE,
            Word::Afternoon(afternoon) => {
                self.afternoon = afternoon;
                MERIDIEM
            }
            Word::BeforeChrist(before) => {
                self.before_christ = before;
                ERA
            }
            Word::Now => {
                let (date, time) = self.local_now();
                self.clock = Clock::of(time);
                if self.time_only {
                    return Ok(TIME);
                }
                self.date = date;
                self.zone = Zone::Offset(connection_zone.offset_at(self.cx.transaction_time().into()));
                DATE | TIME | ZONE
            }
            Word::Midnight => {
                self.zone = Zone::Offset(0);
                TIME | ZONE
            }
            Word::JulianNext | Word::TimeNext | Word::Unit => {
                let misplaced = word == Word::TimeNext && !self.time_only && !self.has(DATE);
                return if misplaced || self.prefix.replace(word).is_some() { Err(Fault::Syntax) } else { Ok(0) };
            }
            _ if self.time_only => return Err(Fault::Syntax),
            Word::Weekday => WEEKDAY,
            Word::Day(ahead) => {
                self.date = Date::from_days(self.local_now().0.days() + ahead);
                DATE
            }
            Word::Epoch | Word::Infinity { .. } => {
                self.special = Some(word);
                DATE | TIME | ZONE
            }
            Word::Month(month) => {
                // A number that was taken for the month was the day, as in "8 January 1999".
                let was_day = self.has(MONTH)
                    && !self.month_was_word
                    && !self.has(DAY_OF_MONTH)
                    && (1..=31).contains(&self.date.month);
                if was_day {
                    self.date.day = self.date.month;
                }
                (self.date.month, self.month_was_word) = (month, true);
                if was_day { DAY_OF_MONTH } else { MONTH }
            }
        })
    }

    fn finish(&mut self) -> Result<(), Fault> {
        if self.prefix.is_some() {
            return Err(Fault::Syntax);
        }
        if self.special.is_some() {
            return Ok(());
        }
        if self.has(YEAR) && !self.julian {
            self.date.year = match self.date.year {
                year if self.two_digit_year && !self.before_christ => year + if year < 70 { 2000 } else { 1900 },
                ..=0 => return Err(Fault::Field),
                year if self.before_christ => 1 - year,
                year => year,
            };
        }
        if self.has(DAY_OF_YEAR) {
            self.date = Date::from_days(Date::new(self.date.year, 1, self.day_of_year).days());
        }
        if (self.has(MONTH) && !(1..=12).contains(&self.date.month))
            || (self.has(DAY_OF_MONTH) && !(1..=31).contains(&self.date.day))
        {
            return Err(Fault::MonthOrDay);
        }
        if (self.has(DATE) && !self.date.is_valid()) || (self.has(MERIDIEM) && self.clock.hour > 12) {
            return Err(Fault::Field);
        }
        if self.has(MERIDIEM) {
            self.clock.hour = self.clock.hour % 12 + if self.afternoon { 12 } else { 0 };
        }
        if self.time_only && self.clock.time_of_day().is_none() {
            return Err(Fault::Field);
        }
        let complete = match &self.zone {
            _ if !self.time_only => self.has(DATE),
            Zone::Named(zone) if zone.constant_offset().is_none() => self.has(TIME | DATE),
            _ => self.has(TIME) && (self.has(DATE) || self.seen & DATE == 0),
        };
        let stray_summer = self.has(SUMMER_WORD) && matches!(self.zone, Zone::Connection | Zone::Named(_));
        if complete && !stray_summer { Ok(()) } else { Err(Fault::Syntax) }
    }

    fn time_of_day(&self) -> i64 {
        self.clock.total().expect("the hour has at most two digits")
    }

    fn seconds_east(&self, date: Date) -> i32 {
        let local = date.at(self.time_of_day());
        let offset = match &self.zone {
            Zone::Connection => self.cx.formats().time_zone.offset_of_local(local),
            Zone::Offset(offset) => *offset,
            Zone::Abbreviated(zone) | Zone::Named(zone) => zone.offset_of_local(local),
        };
        offset + if self.has(SUMMER_WORD) { 3600 } else { 0 }
    }
}

pub(crate) fn parse_date(text: &str, cx: &dyn Context) -> Result<i32> {
    let read = Reader::read(text, false, cx).map_err(|fault| fault.explain(text, "date"))?;
    match read.special {
        Some(Word::Infinity { negative }) => Ok(if negative { i32::MIN } else { i32::MAX }),
        Some(_) => Ok(UNIX_EPOCH_DAY as i32),
        None => {
            valid_date(read.date.days()).ok_or_else(|| error!(DATETIME_FIELD_OVERFLOW, "date out of range: \"{text}\""))
        }
    }
}

pub(crate) fn parse_timestamp(text: &str, with_zone: bool, cx: &dyn Context) -> Result<i64> {
    let name = if with_zone { "timestamp with time zone" } else { "timestamp" };
    let read = Reader::read(text, false, cx).map_err(|fault| fault.explain(text, name))?;
    match read.special {
        Some(Word::Infinity { negative }) => Ok(if negative { i64::MIN } else { i64::MAX }),
        Some(_) => Ok(from_unix_micros(0)),
        None => {
            let offset = if with_zone { i64::from(read.seconds_east(read.date)) } else { 0 };
            valid_timestamp(read.date.at(read.time_of_day() - offset * SECOND))
                .ok_or_else(|| error!(DATETIME_FIELD_OVERFLOW, "timestamp out of range: \"{text}\""))
        }
    }
}

/// The time of day, and its offset in seconds east.
pub(crate) fn parse_time(text: &str, with_zone: bool, cx: &dyn Context) -> Result<(i64, i32)> {
    let name = if with_zone { "time with time zone" } else { "time" };
    let read = Reader::read(text, true, cx).map_err(|fault| fault.explain(text, name))?;
    let date = if read.has(DATE) { read.date } else { read.local_now().0 };
    Ok((read.time_of_day(), read.seconds_east(date)))
}
