//! A quick reader for the one spelling that programs write: `2024-02-29 12:34:56.789+05:30`, or its beginning.
//! Whatever it declines, faults included, goes to the general reader.

use super::calendar::{Clock, Date};

pub(super) struct Moment {
    pub date: Date,
    pub clock: Clock,
    pub seconds_east: Option<i32>,
}

fn number(digits: &[u8]) -> Option<i64> {
    digits.iter().try_fold(0, |sum, digit| digit.is_ascii_digit().then(|| sum * 10 + i64::from(digit - b'0')))
}

pub(super) fn read(text: &str) -> Option<Moment> {
    let (day @ [_, _, _, _, b'-', _, _, b'-', _, _], rest) = text.as_bytes().split_first_chunk()? else { return None };
    let date = Date::new(number(&day[..4])?, number(&day[5..7])?, number(&day[8..])?);
    let (clock, rest) = if rest.is_empty() { (Clock::default(), rest) } else { read_clock(rest)? };
    let seconds_east = match *rest {
        [] => None,
        [b'Z'] => Some(0),
        [sign, a, b] => Some(offset(sign, number(&[a, b])?, 0)?),
        [sign, a, b, b':', c, d] => Some(offset(sign, number(&[a, b])?, number(&[c, d])?)?),
        _ => return None,
    };
    (date.year > 0 && date.is_valid() && clock.time_of_day().is_some()).then_some(Moment { date, clock, seconds_east })
}

fn read_clock(text: &[u8]) -> Option<(Clock, &[u8])> {
    let (time @ [b' ' | b'T', _, _, b':', _, _, b':', _, _], rest) = text.split_first_chunk()? else { return None };
    let (fraction, rest) = match rest {
        [b'.', rest @ ..] => rest.split_at(rest.iter().take(6).take_while(|digit| digit.is_ascii_digit()).count()),
        _ => (&[][..], rest),
    };
    let micros = number(fraction)? * 10i64.pow(6 - fraction.len() as u32);
    Some((
        Clock { hour: number(&time[1..3])?, minute: number(&time[4..6])?, second: number(&time[7..])?, micros },
        rest,
    ))
}

fn offset(sign: u8, hours: i64, minutes: i64) -> Option<i32> {
    let size = (hours < 16 && minutes < 60).then_some((hours * 3600 + minutes * 60) as i32)?;
    match sign {
        b'+' => Some(size),
        b'-' => Some(-size),
        _ => None,
    }
}
