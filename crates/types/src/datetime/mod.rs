//! Dates, times and intervals.
use std::fmt;
/// Converts microseconds since 1970 to those of [`Value::Timestamp`](crate::Value::Timestamp).
pub const fn from_unix_micros(micros: i64) -> i64 {
    micros - 946_684_800_000_000
}
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Interval {
    pub months: i32,
    pub days: i32,
    pub micros: i64,
}
impl Interval {
    pub fn span(self) -> i128 {
        todo!()
    }
}
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct IntervalFields(pub i32);
impl IntervalFields {
    pub const ALL: IntervalFields = IntervalFields(0x7FFF);
    pub fn name(self) -> Option<&'static str> {
        todo!()
    }
}
/// The DateStyle setting. It prints as SHOW does: "ISO, MDY".
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DateStyle;
impl DateStyle {
    /// Applies a value of the setting; what it leaves out stays as in `self`. The error is a DETAIL line.
    pub fn parse(self, text: &str) -> Result<DateStyle, String> {
        todo!("{text}")
    }
}
impl fmt::Display for DateStyle {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("ISO, MDY")
    }
}
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum IntervalStyle {
    #[default]
    Postgres,
    PostgresVerbose,
    SqlStandard,
    Iso8601,
}
impl IntervalStyle {
    pub fn parse(text: &str) -> Option<IntervalStyle> {
        todo!("{text}")
    }
    pub fn name(self) -> &'static str {
        todo!()
    }
}
/// Cheap to clone.
#[derive(Clone, Debug)]
pub struct TimeZone;
impl TimeZone {
    pub fn utc() -> TimeZone {
        TimeZone
    }
    /// A value of the TimeZone setting: a name in any case, a POSIX rule, hours east, or `INTERVAL '...'`.
    pub fn parse(text: &str) -> Option<TimeZone> {
        todo!("{text}")
    }
    /// As SHOW prints it.
    pub fn name(&self) -> &str {
        "UTC"
    }
}
