//! What the zones and their abbreviations mean at one moment.

use std::collections::BTreeSet;

use super::{DATABASE, TimeZone, abbreviations, to_library_time};
use crate::Interval;
use crate::datetime::SECOND;

pub struct ZoneState {
    pub abbreviation: String,
    pub offset: Interval,
    pub summer: bool,
}

fn east(seconds: i32) -> Interval {
    Interval::from_micros(i64::from(seconds) * SECOND)
}

impl TimeZone {
    /// Every zone, with its name.
    pub fn all_at(instant: i64) -> impl Iterator<Item = (String, ZoneState)> {
        DATABASE.available().filter_map(move |name| {
            let zone = DATABASE.get(name.as_str()).ok()?;
            let info = zone.to_offset_info(to_library_time(instant.into()));
            let (abbreviation, offset) = (info.abbreviation().into(), east(info.offset().seconds()));
            Some((name.to_string(), ZoneState { abbreviation, offset, summer: info.dst().is_dst() }))
        })
    }

    /// The abbreviations that a connection in this zone can use.
    pub fn abbreviations_at(&self, instant: i64) -> impl Iterator<Item = ZoneState> {
        let own = self.history().iter().map(|period| period.abbreviation.as_str());
        let mut words: BTreeSet<String> = abbreviations::names().map(str::to_ascii_uppercase).collect();
        words.extend(own.filter(|word| word.starts_with(char::is_alphabetic)).map(str::to_ascii_uppercase));
        words.into_iter().filter_map(move |abbreviation| {
            let found = self.abbreviated(&abbreviation.to_ascii_lowercase())?;
            Some(ZoneState { abbreviation, offset: east(found.zone.offset_at(instant.into())), summer: found.summer })
        })
    }
}
