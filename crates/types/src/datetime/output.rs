//! Prints dates and times in each DateStyle, and as JSON wants them.

use super::calendar::{self, Clock, Date, historical_year};
use super::style::{DateLayout, FieldOrder};
use super::words::{MONTHS, WEEKDAYS};
use super::{DateStyle, SECOND, TimeZone, is_finite, is_finite_date};
use crate::codec::Append;

fn write_infinity(negative: bool, out: &mut Vec<u8>) {
    out.text(if negative { "-infinity" } else { "infinity" });
}

/// The magnitude of some seconds, with a fraction only if there is one.
pub(super) fn write_seconds(clock: Clock, width: usize, out: &mut Vec<u8>) {
    out.padded(clock.second.abs(), width);
    if clock.micros != 0 {
        out.text(".").padded(clock.micros.abs(), 6);
        while out.pop_if(|digit| *digit == b'0').is_some() {}
    }
}

/// The magnitude of a time.
pub(crate) fn write_time(micros: i64, out: &mut Vec<u8>) {
    let clock = Clock::of(micros);
    out.padded(clock.hour.abs(), 2).text(":").padded(clock.minute.abs(), 2).text(":");
    write_seconds(clock, 2, out);
}

pub(crate) fn write_offset(seconds_east: i32, always_minutes: bool, out: &mut Vec<u8>) {
    let size = i64::from(seconds_east).abs();
    out.text(if seconds_east < 0 { "-" } else { "+" }).padded(size / 3600, 2);
    if always_minutes || size % 3600 != 0 {
        out.text(":").padded(size / 60 % 60, 2);
    }
    if size % 60 != 0 {
        out.text(":").padded(size % 60, 2);
    }
}

fn write_numeric_date(date: Date, style: DateStyle, out: &mut Vec<u8>) {
    let year = historical_year(date.year).abs();
    let (mark, day_first) = match style.layout {
        DateLayout::Iso => {
            out.padded(year, 4).text("-").padded(date.month, 2).text("-").padded(date.day, 2);
            return;
        }
        DateLayout::Sql => ("/", style.order == FieldOrder::Day),
        DateLayout::Postgres => ("-", style.order == FieldOrder::Day),
        DateLayout::German => (".", true),
    };
    let (first, second) = if day_first { (date.day, date.month) } else { (date.month, date.day) };
    out.padded(first, 2).text(mark).padded(second, 2).text(mark).padded(year, 4);
}

fn write_era(date: Date, out: &mut Vec<u8>) {
    if date.year <= 0 {
        out.text(" BC");
    }
}

pub(crate) fn write_date(days: i32, style: DateStyle, out: &mut Vec<u8>) {
    if !is_finite_date(days) {
        return write_infinity(days < 0, out);
    }
    let date = Date::from_days(days.into());
    write_numeric_date(date, style, out);
    write_era(date, out);
}

/// With a zone, it is a `timestamptz`. Without a style, it is ISO 8601 with a "T".
pub(crate) fn write_timestamp(timestamp: i64, zone: Option<&TimeZone>, style: Option<DateStyle>, out: &mut Vec<u8>) {
    if !is_finite(timestamp) {
        return write_infinity(timestamp < 0, out);
    }
    let offset = zone.map_or(0, |zone| zone.offset_at(timestamp.into()));
    let (date, time) = calendar::split(timestamp + i64::from(offset) * SECOND);
    let (strict, style) = (style.is_none(), style.unwrap_or_default());
    if style.layout == DateLayout::Postgres {
        let month = &MONTHS[date.month as usize - 1][..3];
        out.text(&WEEKDAYS[calendar::weekday(date.days()) as usize][..3]).text(" ");
        if style.order == FieldOrder::Day {
            out.padded(date.day, 2).text(" ").text(month).text(" ");
        } else {
            out.text(month).text(" ").padded(date.day, 2).text(" ");
        }
        write_time(time, out);
        out.text(" ").padded(historical_year(date.year).abs(), 4);
    } else {
        write_numeric_date(date, style, out);
        write_time(time, out.text(if strict { "T" } else { " " }));
    }
    if let Some(zone) = zone {
        if style.layout == DateLayout::Iso {
            write_offset(offset, strict, out);
        } else {
            out.text(" ").text(&zone.abbreviation_at(timestamp));
        }
    }
    write_era(date, out);
}
