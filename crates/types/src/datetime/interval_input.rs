//! Reads intervals: PostgreSQL's own spelling, the SQL standard's, and ISO 8601's.

use super::interval::{IntervalFields, overflow};
use super::lexer::{self, Fault, Shape, fraction, leading_int, leading_long};
use super::words::{Unit, Word};
use super::{DAY, HOUR, Interval, IntervalStyle, MINUTE, SECOND};
use crate::{Result, Type};

const MAX_FIELD_BYTES: usize = 256;

/// A whole number and the fraction beside it, which has the same sign.
type Amount = (i64, f64);

/// Years stay apart from months until the end, where a different error reports their sum's overflow.
#[derive(Default)]
struct Sum {
    years: i32,
    months: i32,
    days: i32,
    micros: i64,
}

fn bump(field: &mut i32, count: i64, factor: i64) -> Option<()> {
    *field = field.checked_add(count.checked_mul(factor)?.try_into().ok()?)?;
    Some(())
}

impl Sum {
    fn add_micros(&mut self, (whole, fraction): Amount, unit: i64) -> Option<()> {
        let part = fraction * unit as f64;
        let rounded = part as i64 + if part.fract().abs() > 0.5 { part.signum() as i64 } else { 0 };
        self.micros = self.micros.checked_add(whole.checked_mul(unit)?)?.checked_add(rounded)?;
        Some(())
    }

    fn add_days(&mut self, (whole, fraction): Amount, unit: i64) -> Option<()> {
        let part = fraction * unit as f64;
        bump(&mut self.days, whole, unit)?;
        bump(&mut self.days, part as i64, 1)?;
        self.add_micros((0, part.fract()), DAY)
    }

    fn add_years(&mut self, (whole, fraction): Amount, unit: i64) -> Option<()> {
        bump(&mut self.years, whole, unit)?;
        bump(&mut self.months, (fraction * unit as f64 * 12.0).round_ties_even() as i64, 1)
    }

    fn add(&mut self, amount: Amount, unit: Unit) -> Result<(), Fault> {
        let added = match unit {
            Unit::Microsecond => self.add_micros(amount, 1),
            Unit::Millisecond => self.add_micros(amount, 1000),
            Unit::Second => self.add_micros(amount, SECOND),
            Unit::Minute => self.add_micros(amount, MINUTE),
            Unit::Hour => self.add_micros(amount, HOUR),
            Unit::Day => self.add_days(amount, 1),
            Unit::Week => self.add_days(amount, 7),
            Unit::Month => bump(&mut self.months, amount.0, 1).and_then(|()| self.add_days((0, amount.1), 30)),
            Unit::Year => self.add_years(amount, 1),
            Unit::Decade => self.add_years(amount, 10),
            Unit::Century => self.add_years(amount, 100),
            Unit::Millennium => self.add_years(amount, 1000),
            _ => return Err(Fault::Syntax),
        };
        added.ok_or(Fault::Field)
    }

    fn negated(self) -> Option<Sum> {
        let (years, months) = (self.years.checked_neg()?, self.months.checked_neg()?);
        Some(Sum { years, months, days: self.days.checked_neg()?, micros: self.micros.checked_neg()? })
    }
}

/// Applies the type's modifier, whose fields also say what a bare number counts.
pub(crate) fn parse_interval(text: &str, ty: Type, style: IntervalStyle) -> Result<Interval> {
    let normal = lexer::normalize(text);
    let sum = match lexer::split(&normal, MAX_FIELD_BYTES).as_deref() {
        Ok([(Shape::Word, word)]) if let Some(Word::Infinity { negative }) = Word::find(word) => {
            return Ok(Interval::infinity(negative));
        }
        Ok(fields) => read_fields(fields, ty.interval_fields(), style),
        Err(_) => Err(Fault::Syntax),
    };
    let sum = match sum {
        Err(Fault::Syntax) => read_iso(text),
        other => other,
    };
    let sum = sum.map_err(|fault| {
        if matches!(fault, Fault::Field) { Fault::Interval } else { fault }.explain(text, "interval")
    })?;
    let months = i32::try_from(i64::from(sum.years) * 12 + i64::from(sum.months)).map_err(|_| overflow())?;
    Interval { months, days: sum.days, micros: sum.micros }.fit(ty)
}

/// Reads from right to left, so that each unit is met before its number.
fn read_fields(fields: &[lexer::Field], range: IntervalFields, style: IntervalStyle) -> Result<Sum, Fault> {
    let bit = |unit: Unit| 1u32 << unit as u32;
    let all_seconds = bit(Unit::Second) | bit(Unit::Millisecond) | bit(Unit::Microsecond);
    // In standard SQL, a lone leading minus applies to every field.
    let all_negative = style == IntervalStyle::SqlStandard
        && fields.first().is_some_and(|first| first.1.starts_with('-'))
        && !fields[1..].iter().any(|field| field.1.starts_with(['+', '-']));
    let mut unit = match range.finest() {
        IntervalFields::YEAR => Unit::Year,
        IntervalFields::MONTH => Unit::Month,
        IntervalFields::DAY => Unit::Day,
        IntervalFields::HOUR => Unit::Hour,
        IntervalFields::MINUTE => Unit::Minute,
        _ => Unit::Second,
    };
    let (mut sum, mut seen, mut unit_unused, mut ago) = (Sum::default(), 0, false, false);
    for (from_end, &(shape, text)) in fields.iter().rev().enumerate() {
        let negative = text.starts_with('-');
        let clock = || {
            lexer::clock(
                text.trim_start_matches(['+', '-']),
                range.0 == IntervalFields::MINUTE | IntervalFields::SECOND,
            )?
            .total()
            .ok_or(Fault::Field)
        };
        let claimed = if shape == Shape::Word {
            if unit_unused {
                return Err(Fault::Syntax);
            }
            if text == "ago" && from_end == 0 {
                (ago, unit) = (true, Unit::Other);
            } else {
                (unit, unit_unused) = (Unit::of_interval(text).ok_or(Fault::Syntax)?, true);
            }
            continue;
        } else if shape == Shape::Time || (shape == Shape::Signed && clock().is_ok()) {
            sum.micros = if negative || all_negative { -clock()? } else { clock()? };
            unit = Unit::Day;
            all_seconds | bit(Unit::Minute) | bit(Unit::Hour)
        } else {
            let (mut whole, rest) = leading_long(text)?;
            let mut part = 0.0;
            if let Some(months) = rest.strip_prefix('-') {
                let (months, rest) = leading_int(months)?;
                if !(0..12).contains(&months) {
                    return Err(Fault::Field);
                }
                if !rest.is_empty() {
                    return Err(Fault::Syntax);
                }
                let months = if negative { -months } else { months };
                whole = whole.checked_mul(12).and_then(|whole| whole.checked_add(months)).ok_or(Fault::Field)?;
                unit = Unit::Month;
            } else {
                part = fraction(rest)?;
            }
            let amount = (
                if all_negative && !negative { -whole } else { whole },
                if negative || all_negative { -part } else { part },
            );
            sum.add(amount, unit)?;
            let claimed = if unit == Unit::Second && part != 0.0 { all_seconds } else { bit(unit) };
            if unit == Unit::Hour {
                unit = Unit::Day;
            }
            claimed
        };
        if seen & claimed != 0 {
            return Err(Fault::Syntax);
        }
        (seen, unit_unused) = (seen | claimed, false);
    }
    if seen == 0 || unit_unused {
        return Err(Fault::Syntax);
    }
    if ago { sum.negated().ok_or(Fault::Field) } else { Ok(sum) }
}

fn iso_number(text: &str) -> Result<(Amount, &str), Fault> {
    let length = crate::codec::float::prefix_length(text);
    let number: f64 = text[..length].parse().ok().filter(|_| !text.starts_with('+')).ok_or(Fault::Syntax)?;
    if number.abs() > 1e15 { Err(Fault::Field) } else { Ok(((number as i64, number.fract()), &text[length..])) }
}

/// `P1Y2M3DT4H5M6S`, `P0001-02-03T04:05:06` or `P00010203T040506`.
fn read_iso(text: &str) -> Result<Sum, Fault> {
    let body = text.strip_prefix('P').filter(|body| !body.is_empty()).ok_or(Fault::Syntax)?;
    let (date, time) = body.split_once('T').unwrap_or((body, ""));
    let mut sum = Sum::default();
    read_iso_half(
        &mut sum,
        date,
        &[('Y', Unit::Year), ('M', Unit::Month), ('D', Unit::Day), ('W', Unit::Week)],
        '-',
        8,
    )?;
    read_iso_half(&mut sum, time, &[('H', Unit::Hour), ('M', Unit::Minute), ('S', Unit::Second)], ':', 6)?;
    Ok(sum)
}

fn read_iso_half(
    sum: &mut Sum,
    text: &str,
    units: &[(char, Unit)],
    mark: char,
    compact_digits: usize,
) -> Result<(), Fault> {
    if !text.contains(|c| units.iter().any(|unit| unit.0 == c)) && !text.is_empty() {
        let (amount, mut rest) = iso_number(text)?;
        if rest.is_empty()
            && text.trim_start_matches('-').bytes().take_while(u8::is_ascii_digit).count() == compact_digits
        {
            sum.add((amount.0 / 10_000, 0.0), units[0].1)?;
            sum.add((amount.0 / 100 % 100, 0.0), units[1].1)?;
            sum.add((amount.0 % 100, 0.0), units[2].1)?;
            return sum.add((0, amount.1), if mark == '-' { Unit::Day } else { Unit::Microsecond });
        }
        sum.add(amount, units[0].1)?;
        for &(_, unit) in &units[1..3] {
            if let Some(after) = rest.strip_prefix(mark) {
                let (amount, after) = iso_number(after)?;
                sum.add(amount, unit)?;
                rest = after;
            }
        }
        return if rest.is_empty() { Ok(()) } else { Err(Fault::Syntax) };
    }
    let mut rest = text;
    while !rest.is_empty() {
        let (amount, after) = iso_number(rest)?;
        sum.add(amount, units.iter().find(|unit| after.starts_with(unit.0)).ok_or(Fault::Syntax)?.1)?;
        rest = &after[1..];
    }
    Ok(())
}
