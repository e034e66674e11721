//! Time zones, from a copy of the IANA database inside the binary, so that every machine gives the same answers.
//!
//! Offsets are in seconds east of Greenwich.

mod abbreviations;
mod listing;

use std::cell::RefCell;
use std::sync::{Arc, LazyLock, OnceLock};

use jiff::tz::{self, AmbiguousOffset};

use super::{DAY, IntervalStyle, SECOND, UNIX_EPOCH_DAY, checked_timestamp, is_finite, parse_interval};
use crate::codec::number::split_sign;
use crate::{Result, Type, error};
use abbreviations::Meaning;
pub use listing::ZoneState;

static DATABASE: LazyLock<tz::TimeZoneDatabase> = LazyLock::new(tz::TimeZoneDatabase::bundled);

/// A zone's rules repeat with the calendar, which lets dates beyond the library's year 9999 be moved into range.
const SECONDS_IN_400_YEARS: i64 = 146_097 * 86_400;
const MAX_POSIX_HOURS: i32 = 167;

/// Cheap to clone.
#[derive(Clone, Debug)]
pub struct TimeZone(Arc<Zone>);

#[derive(Debug)]
struct Zone {
    name: String,
    rule: Rule,
}

#[derive(Debug)]
enum Rule {
    Fixed {
        offset: i32,
        abbreviation: String,
    },
    Changing {
        zone: tz::TimeZone,
        history: OnceLock<Vec<Period>>,
    },
    /// An abbreviation whose offset has changed over the years.
    Abbreviated {
        zone: TimeZone,
        abbreviation: String,
    },
}

#[derive(Debug)]
struct Period {
    start: i64,
    offset: i32,
    summer: bool,
    abbreviation: String,
}

/// What a word such as "PDT" stands for.
pub(crate) struct Abbreviation {
    pub zone: TimeZone,
    pub summer: bool,
}

fn to_library_time(micros: i128) -> jiff::Timestamp {
    let mut seconds = micros.div_euclid(SECOND.into()) as i64 - UNIX_EPOCH_DAY * (DAY / SECOND);
    if seconds.abs() > 10 * SECONDS_IN_400_YEARS {
        seconds = seconds % SECONDS_IN_400_YEARS + seconds.signum() * 9 * SECONDS_IN_400_YEARS;
    }
    jiff::Timestamp::from_second(seconds).expect("within 4,000 years of 1970")
}

impl TimeZone {
    fn new(name: impl Into<String>, rule: Rule) -> TimeZone {
        TimeZone(Arc::new(Zone { name: name.into(), rule }))
    }

    pub fn utc() -> TimeZone {
        TimeZone::new("UTC", Rule::Fixed { offset: 0, abbreviation: "UTC".into() })
    }

    pub(crate) fn fixed(offset: i32) -> TimeZone {
        let mut digits = Vec::new();
        super::output::write_offset(offset, false, &mut digits);
        let abbreviation = String::from_utf8_lossy(&digits).into_owned();
        let name = format!("<{abbreviation}>{}{}", if offset < 0 { '+' } else { '-' }, &abbreviation[1..]);
        TimeZone::new(name, Rule::Fixed { offset, abbreviation })
    }

    /// A value of the TimeZone setting: a name in any case, a POSIX rule, hours east, or `INTERVAL '...'`.
    pub fn parse(text: &str) -> Option<TimeZone> {
        let seconds = if text.get(..8).is_some_and(|word| word.eq_ignore_ascii_case("interval")) {
            let quoted = text[8..].trim_start().strip_prefix('\'')?.strip_suffix('\'')?;
            let interval = parse_interval(quoted, Type::INTERVAL, IntervalStyle::Postgres).ok()?;
            (interval.months == 0 && interval.days == 0).then_some(interval.micros / SECOND)?
        } else if let Some(hours) = text.parse::<f64>().ok().filter(|hours| hours.is_finite()) {
            (hours * 3600.0) as i64
        } else {
            return TimeZone::named(text);
        };
        (seconds.unsigned_abs() / 3600 <= MAX_POSIX_HOURS as u64).then(|| TimeZone::fixed(seconds as i32))
    }

    /// As SHOW prints it.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// An IANA name or a POSIX rule.
    pub(crate) fn named(name: &str) -> Option<TimeZone> {
        thread_local! {
            /// A statement tends to ask for the same zone in every row.
            static LAST: RefCell<Option<TimeZone>> = const { RefCell::new(None) };
        }
        LAST.with_borrow_mut(|last| match last {
            Some(zone) if zone.name().eq_ignore_ascii_case(name) => Some(zone.clone()),
            _ => Some(last.insert(TimeZone::load(name)?).clone()),
        })
    }

    fn load(name: &str) -> Option<TimeZone> {
        let Some(zone) = DATABASE.get(name).ok().filter(|zone| !zone.is_unknown()) else {
            return TimeZone::posix(&name.to_ascii_uppercase());
        };
        let name = zone.iana_name().unwrap_or(name).to_owned();
        if zone.following(jiff::Timestamp::MIN).next().is_none() {
            let info = zone.to_offset_info(jiff::Timestamp::UNIX_EPOCH);
            let rule = Rule::Fixed { offset: info.offset().seconds(), abbreviation: info.abbreviation().into() };
            return Some(TimeZone::new(name, rule));
        }
        Some(TimeZone::new(name, Rule::Changing { zone, history: OnceLock::new() }))
    }

    /// PostgreSQL is laxer than POSIX: the abbreviation may be of any length, and summer time needs no dates.
    fn posix(rule: &str) -> Option<TimeZone> {
        let (abbreviation, rest) = match rule.strip_prefix('<') {
            Some(quoted) => quoted.split_once('>')?,
            None => rule.split_at(rule.find(|c: char| c.is_ascii_digit() || "+-,".contains(c))?),
        };
        let (east, rest) = split_sign(rest);
        let (clock, summer) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit() && c != ':').unwrap_or(rest.len()));
        if !summer.is_empty() {
            let dates = if summer.contains(',') { "" } else { ",M3.2.0,M11.1.0" };
            let zone = tz::TimeZone::posix(&format!("{rule}{dates}")).ok()?;
            return Some(TimeZone::new(rule, Rule::Changing { zone, history: OnceLock::new() }));
        }
        let mut seconds = 0;
        for (part, (unit, max)) in clock.splitn(3, ':').zip([(3600, MAX_POSIX_HOURS), (60, 59), (1, 60)]) {
            seconds += unit * part.parse::<i32>().ok().filter(|&count| count <= max)?;
        }
        let offset = if east { seconds } else { -seconds };
        Some(TimeZone::new(rule, Rule::Fixed { offset, abbreviation: abbreviation.into() }))
    }

    /// The operand of AT TIME ZONE, where an abbreviation comes before a name.
    pub(crate) fn lookup(&self, name: &str) -> Result<TimeZone> {
        let abbreviated = if name.contains('/') { None } else { self.abbreviated(&name.to_ascii_lowercase()) };
        let abbreviated = abbreviated.map(|found| found.zone);
        abbreviated
            .or_else(|| TimeZone::named(name))
            .ok_or_else(|| error!(INVALID_PARAMETER_VALUE, "time zone \"{name}\" not recognized"))
    }

    /// What an abbreviation means to a connection in this zone, whose own use of it comes first.
    pub(crate) fn abbreviated(&self, lowercase: &str) -> Option<Abbreviation> {
        let of = |zone: TimeZone| TimeZone::new("", Rule::Abbreviated { zone, abbreviation: lowercase.into() });
        if let Rule::Fixed { abbreviation, .. } = &self.0.rule
            && abbreviation.eq_ignore_ascii_case(lowercase)
        {
            return Some(Abbreviation { zone: self.clone(), summer: false });
        }
        if let Some(period) = self.history().iter().find(|period| period.abbreviation.eq_ignore_ascii_case(lowercase)) {
            return Some(Abbreviation { zone: of(self.clone()), summer: period.summer });
        }
        let fixed = |minutes: i32| TimeZone::new("", Rule::Fixed { offset: minutes * 60, abbreviation: String::new() });
        Some(match abbreviations::find(lowercase)? {
            Meaning::Standard(minutes) => Abbreviation { zone: fixed(minutes), summer: false },
            Meaning::Summer(minutes) => Abbreviation { zone: fixed(minutes), summer: true },
            Meaning::Of(name) => Abbreviation { zone: of(TimeZone::named(name)?), summer: false },
        })
    }

    /// The zone's periods until its rules have settled.
    fn history(&self) -> &[Period] {
        const YEAR_2040: i64 = 2_208_988_800;
        let Rule::Changing { zone, history } = &self.0.rule else { return &[] };
        history.get_or_init(|| {
            let first = to_library_time(i128::from(-200 * 365 * DAY));
            let changes = zone.following(first).map(|change| change.timestamp());
            let starts = [first].into_iter().chain(changes).take_while(|start| start.as_second() < YEAR_2040);
            let period = |start: jiff::Timestamp| {
                let info = zone.to_offset_info(start);
                let (offset, abbreviation) = (info.offset().seconds(), info.abbreviation().into());
                Period { start: start.as_second(), offset, summer: info.dst().is_dst(), abbreviation }
            };
            starts.map(period).collect()
        })
    }

    /// The offset, if it has always been the same.
    pub(crate) fn constant_offset(&self) -> Option<i32> {
        match &self.0.rule {
            Rule::Fixed { offset, .. } => Some(*offset),
            _ => None,
        }
    }

    pub(crate) fn offset_at(&self, instant: i128) -> i32 {
        match &self.0.rule {
            Rule::Fixed { offset, .. } => *offset,
            Rule::Changing { zone, .. } => zone.to_offset(to_library_time(instant)).seconds(),
            Rule::Abbreviated { zone, abbreviation } => {
                let second = to_library_time(instant).as_second();
                let uses =
                    || zone.history().iter().filter(|period| period.abbreviation.eq_ignore_ascii_case(abbreviation));
                let nearest = uses().rfind(|period| period.start <= second).or_else(|| uses().next());
                nearest.map_or_else(|| zone.offset_at(instant), |period| period.offset)
            }
        }
    }

    pub(crate) fn abbreviation_at(&self, instant: i64) -> String {
        match &self.0.rule {
            Rule::Fixed { abbreviation, .. } | Rule::Abbreviated { abbreviation, .. } => abbreviation.clone(),
            Rule::Changing { zone, .. } => zone.to_offset_info(to_library_time(instant.into())).abbreviation().into(),
        }
    }

    /// The offset at a time on the wall clock. One that was skipped or repeated is taken as the later instant.
    pub(crate) fn offset_of_local(&self, local: i128) -> i32 {
        match &self.0.rule {
            Rule::Fixed { offset, .. } => *offset,
            Rule::Changing { zone, .. } => {
                match zone.to_ambiguous_timestamp(tz::Offset::UTC.to_datetime(to_library_time(local))).offset() {
                    AmbiguousOffset::Unambiguous { offset }
                    | AmbiguousOffset::Gap { before: offset, .. }
                    | AmbiguousOffset::Fold { after: offset, .. } => offset.seconds(),
                }
            }
            Rule::Abbreviated { zone, .. } => self.offset_at(zone.to_utc(local)),
        }
    }

    pub(crate) fn to_utc(&self, local: i128) -> i128 {
        local - i128::from(self.offset_of_local(local)) * i128::from(SECOND)
    }

    /// The wall clock at an instant, which near the ends of time may lie outside the range of timestamps.
    pub(crate) fn to_local(&self, instant: i64) -> i64 {
        if is_finite(instant) { instant + i64::from(self.offset_at(instant.into())) * SECOND } else { instant }
    }

    /// `timestamptz` to `timestamp`.
    pub(crate) fn checked_local(&self, instant: i64) -> Result<i64> {
        if is_finite(instant) { checked_timestamp(self.to_local(instant).into()) } else { Ok(instant) }
    }

    /// `timestamp` to `timestamptz`.
    pub(crate) fn checked_utc(&self, local: i64) -> Result<i64> {
        if is_finite(local) { checked_timestamp(self.to_utc(local.into())) } else { Ok(local) }
    }
}
