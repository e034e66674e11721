//! Prints intervals in each IntervalStyle.

use super::calendar::Clock;
use super::output::{write_seconds, write_time};
use super::{Interval, IntervalStyle, MINUTE, SECOND};
use crate::codec::Append;

pub(crate) fn write_interval(interval: Interval, style: IntervalStyle, out: &mut Vec<u8>) {
    if !interval.is_finite() {
        out.text(if interval.months < 0 { "-infinity" } else { "infinity" });
        return;
    }
    let (months, days, _) = interval.widened();
    let date = [months / 12, months % 12, days];
    match style {
        IntervalStyle::Postgres => postgres(date, interval.micros, out),
        IntervalStyle::PostgresVerbose => verbose(date, interval.micros, out),
        IntervalStyle::SqlStandard => standard(date, interval.micros, out),
        IntervalStyle::Iso8601 => iso(date, interval.micros, out),
    }
}

fn plural(count: i64) -> &'static str {
    if count == 1 { "" } else { "s" }
}

fn postgres(date: [i64; 3], micros: i64, out: &mut Vec<u8>) {
    let mut previous = 0;
    let mut lead_in = |count: i64, out: &mut Vec<u8>| {
        out.text(if previous == 0 { "" } else { " " }).text(if previous < 0 && count > 0 { "+" } else { "" });
        previous = count;
    };
    for (count, name) in date.into_iter().zip([" year", " mon", " day"]).filter(|part| part.0 != 0) {
        lead_in(count, out);
        out.int(count).text(name).text(plural(count));
    }
    if micros != 0 || date == [0; 3] {
        lead_in(micros, out);
        write_time(micros, out.text(if micros < 0 { "-" } else { "" }));
    }
}

fn verbose([years, months, days]: [i64; 3], micros: i64, out: &mut Vec<u8>) {
    let clock = Clock::of(micros);
    let counts = [years, months, days, clock.hour, clock.minute, micros % MINUTE];
    let sign = counts.into_iter().find(|&count| count != 0).map_or(0, i64::signum);
    out.text(if sign == 0 { "@ 0" } else { "@" });
    for (count, name) in counts.into_iter().zip([" year", " mon", " day", " hour", " min"]).filter(|part| part.0 != 0) {
        out.text(" ").int(count * sign).text(name).text(plural(count * sign));
    }
    let seconds = counts[5] * sign;
    if seconds != 0 {
        write_seconds(clock, 1, out.text(if seconds < 0 { " -" } else { " " }));
        out.text(if seconds.abs() == SECOND { " sec" } else { " secs" });
    }
    out.text(if sign < 0 { " ago" } else { "" });
}

fn standard([years, months, days]: [i64; 3], micros: i64, out: &mut Vec<u8>) {
    let clock = Clock::of(micros);
    let counts = [years, months, days, micros];
    let (negative, positive) = (counts.iter().any(|&count| count < 0), counts.iter().any(|&count| count > 0));
    let (has_months, has_time) = (years != 0 || months != 0, days != 0 || micros != 0);
    let time = |out: &mut Vec<u8>| {
        write_seconds(clock, 2, out.int(clock.hour.abs()).text(":").padded(clock.minute.abs(), 2).text(":"));
    };
    if (negative && positive) || (has_months && has_time) {
        // The standard has no such value, so every group shows its sign.
        let sign = |count: i64| if count < 0 { "-" } else { "+" };
        out.text(sign(years + months)).int(years.abs()).text("-").int(months.abs());
        time(out.text(" ").text(sign(days)).int(days.abs()).text(" ").text(sign(micros)));
        return;
    }
    out.text(if negative { "-" } else { "" });
    if has_months {
        out.int(years.abs()).text("-").int(months.abs());
    } else if days != 0 {
        time(out.int(days.abs()).text(" "));
    } else if micros != 0 {
        time(out);
    } else {
        out.text("0");
    }
}

fn iso(date: [i64; 3], micros: i64, out: &mut Vec<u8>) {
    let clock = Clock::of(micros);
    out.text(if date == [0; 3] && micros == 0 { "PT0S" } else { "P" });
    for (count, letter) in date.into_iter().zip(["Y", "M", "D"]).filter(|part| part.0 != 0) {
        out.int(count).text(letter);
    }
    out.text(if micros != 0 { "T" } else { "" });
    for (count, letter) in [(clock.hour, "H"), (clock.minute, "M")].into_iter().filter(|part| part.0 != 0) {
        out.int(count).text(letter);
    }
    if micros % MINUTE != 0 {
        write_seconds(clock, 1, out.text(if micros < 0 { "-" } else { "" }));
        out.text("S");
    }
}
