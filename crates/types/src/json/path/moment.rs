//! Dates and times as items of a path. They exist only while a path is followed, and leave it as strings.

use std::cmp::Ordering;
use std::sync::{Arc, LazyLock};

use regex_automata::meta::Regex;

use crate::codec::{self, into_string};
use crate::datetime::output;
use crate::functions::template::read_strictly;
use crate::{Call, Cast, CastContext, Context, DateStyle, Error, Json, Kind, Result, Text, TimeZone, Type, Value};
use crate::{bail, error};

#[derive(Debug)]
pub struct Moment {
    value: Value,
    ty: Type,
    /// For a `timestamptz`, the offset that it was written with.
    zone: Option<TimeZone>,
    /// In ISO 8601.
    pub(crate) text: Text,
}

/// Each method that gives one type, with that type.
pub(super) const METHODS: [(&str, Type); 5] = [
    ("date", Type::DATE),
    ("time", Type::TIME),
    ("time_tz", Type::TIMETZ),
    ("timestamp", Type::TIMESTAMP),
    ("timestamp_tz", Type::TIMESTAMPTZ),
];

fn has_date(ty: Type) -> bool {
    !matches!(ty.kind(), Kind::Time | Kind::TimeTz)
}

fn has_zone(ty: Type) -> bool {
    matches!(ty.kind(), Kind::TimeTz | Kind::TimestampTz)
}

fn not_recognized(method: &str, text: &str) -> Error {
    error!(INVALID_ARGUMENT_FOR_SQL_JSON_DATETIME_FUNCTION, "{method} format is not recognized: \"{text}\"")
}

impl Moment {
    /// A `timestamptz` without a `zone` is shown in the connection's.
    pub(crate) fn new(value: Value, ty: Type, zone: Option<TimeZone>, cx: &dyn Context) -> Result<Moment> {
        let (zone, mut out) = (zone.filter(|_| ty.is(Type::TIMESTAMPTZ)), Vec::new());
        match value {
            Value::Date(days) => output::write_date(days, DateStyle::default(), &mut out),
            Value::Timestamp(micros) => {
                let shown = has_zone(ty).then(|| zone.as_ref().unwrap_or(&cx.formats().time_zone));
                output::write_timestamp(micros, shown, None, &mut out);
            }
            Value::TimeTz { micros, seconds_east } => {
                output::write_time(micros, &mut out);
                output::write_offset(seconds_east, true, &mut out);
            }
            _ => codec::write_text(&value, ty, cx, &mut out)?,
        }
        Ok(Moment { value, ty: ty.base(), zone, text: Text::new(&into_string(out)) })
    }

    /// By a template, or else in whichever form of ISO 8601 the text has.
    pub(super) fn read(method: &str, item: &Json, template: Option<&str>, cx: &dyn Context) -> Result<Moment> {
        let Json::String(text) = item else {
            bail!(
                INVALID_ARGUMENT_FOR_SQL_JSON_DATETIME_FUNCTION,
                "jsonpath item method .{method}() can only be applied to a string"
            );
        };
        let read = |template: &str| read_strictly(&Call::new(cx, &[], Type::TEXT), text, template);
        let (value, ty, zone) = match template {
            Some(template) => read(template)?,
            None => iso_template(codec::trim_space(text))
                .and_then(|template| read(&template).ok())
                .ok_or_else(|| not_recognized(method, text))?,
        };
        Moment::new(value, ty, zone, cx)
    }

    /// Makes a string of the item, if it is a date or time.
    pub(crate) fn flatten(item: &mut Json) {
        if let Json::Moment(moment) = item {
            *item = Json::String(moment.text.clone());
        }
    }

    pub(super) fn type_name(&self) -> String {
        self.ty.to_string()
    }

    /// A change of zone depends on the connection, so only the functions that `use_zone` may make one.
    fn value_as(&self, to: Type, uses_zone: bool, cx: &dyn Context) -> Result<Value> {
        if has_zone(self.ty) != has_zone(to) && !uses_zone {
            let (from, to) = (self.ty.catalog_name(), to.catalog_name());
            return Err(error!(
                FEATURE_NOT_SUPPORTED,
                "cannot convert value from {from} to {to} without time zone usage"
            )
            .with_hint("Use *_tz() function for time zone support."));
        }
        Cast { from: self.ty, to, context: CastContext::Explicit }.apply(self.value.clone(), cx)
    }

    /// As the method of this name gives it, which has the type `to`.
    pub(super) fn read_as(method: &str, item: &Json, to: Type, uses_zone: bool, cx: &dyn Context) -> Result<Moment> {
        let found = Moment::read(method, item, None, cx)?;
        if let (None, Json::String(text)) = (Cast::find(found.ty, to, CastContext::Explicit), item) {
            return Err(not_recognized(method, text));
        }
        Moment::new(found.value_as(to, uses_zone, cx)?, to, found.zone, cx)
    }

    /// As the connection prints a value of its type.
    pub(crate) fn sql_text(&self, cx: &dyn Context) -> Result<String> {
        codec::to_text(&self.value, self.ty, cx)
    }

    /// `None` for a time of day against a day.
    pub(super) fn compare(&self, other: &Moment, uses_zone: bool, cx: &dyn Context) -> Result<Option<Ordering>> {
        let common = match (has_date(self.ty), has_zone(self.ty) || has_zone(other.ty)) {
            (dated, _) if dated != has_date(other.ty) => return Ok(None),
            _ if self.ty == other.ty => self.ty,
            (false, _) => Type::TIMETZ,
            (true, true) => Type::TIMESTAMPTZ,
            (true, false) => Type::TIMESTAMP,
        };
        // A date can lie beyond the last timestamp.
        let is_beyond = |error: &Error| error.state == crate::SqlState::DATETIME_FIELD_OVERFLOW;
        Ok(Some(match (self.value_as(common, uses_zone, cx), other.value_as(common, uses_zone, cx)) {
            (Err(error), _) if is_beyond(&error) => Ordering::Greater,
            (_, Err(error)) if is_beyond(&error) => Ordering::Less,
            (left, right) => left?.cmp(&right?),
        }))
    }
}

impl From<Moment> for Json {
    fn from(moment: Moment) -> Json {
        Json::Moment(Arc::new(moment))
    }
}

/// The template that a text in ISO 8601 follows.
fn iso_template(text: &str) -> Option<String> {
    static PARTS: LazyLock<Regex> = LazyLock::new(|| {
        let form = r"^(?:([0-9]+-[0-9]+-[0-9]+)(?:$|( +|T)))?(?:([0-9]+:[0-9]+:[0-9]+)(\.[0-9]+)? *([-+A-Za-z].*)?)?$";
        Regex::new(form).expect("the pattern is valid")
    });
    let mut parts = PARTS.create_captures();
    PARTS.captures(text, &mut parts);
    let between = if parts.get_group(2).is_some_and(|span| &text[span] != "T") { " " } else { "\"T\"" };
    let pieces = (1..).zip(["YYYY-MM-DD", between, "HH24:MI:SS", ".US", "TZ"]);
    let template: String = pieces.filter(|&(group, _)| parts.get_group(group).is_some()).map(|piece| piece.1).collect();
    (!template.is_empty()).then_some(template)
}
