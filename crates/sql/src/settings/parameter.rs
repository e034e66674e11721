//! What a setting is: its kind, who may change it, and how its value is read and shown.

use std::sync::Arc;

use surety_types::codec::parse_bool;
use surety_types::{Error, Result, SqlState};

use super::Settings;
use super::units::{Unit, Unreadable};

/// The value of a setting. Numbers are in the parameter's unit.
#[derive(Clone, Debug, PartialEq)]
pub enum Setting {
    Bool(bool),
    Integer(i64),
    Real(f64),
    Text(Arc<str>),
}

impl Setting {
    pub(super) fn is_on(&self) -> bool {
        *self == Setting::Bool(true)
    }

    pub(super) fn integer(&self) -> i64 {
        if let Setting::Integer(number) = self { *number } else { 0 }
    }

    pub(super) fn real(&self) -> f64 {
        if let Setting::Real(number) = self { *number } else { 0.0 }
    }

    pub(super) fn text(&self) -> &str {
        if let Setting::Text(text) = self { text } else { "" }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Bool,
    Integer { min: i64, max: i64, unit: Unit },
    Real { min: f64, max: f64 },
    Choice(&'static [&'static str]),
    Text,
}

/// When a setting may change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Never: it reports a fact about the server.
    Fixed,
    /// Only as the server starts.
    Server,
    /// For the whole server, as it starts or reloads its files.
    Reload,
    /// At any time, for one connection.
    Connection,
}

/// Copies a value into its typed field. It may refuse the value, or respell it.
pub(super) type Apply = fn(&mut Settings, &mut Setting) -> Result<()>;

/// One row of the table of settings.
#[derive(Clone, Copy)]
pub struct Parameter {
    pub name: &'static str,
    pub kind: Kind,
    pub default: &'static str,
    pub scope: Scope,
    pub summary: &'static str,
    /// The client is told of each change.
    pub reported: bool,
    /// A plan made under another value must not be reused.
    pub shapes_plans: bool,
    /// `SET` takes several values, and joins them with commas.
    pub list: bool,
    pub(super) apply: Option<Apply>,
}

impl Parameter {
    pub(super) const fn new(name: &'static str, kind: Kind, default: &'static str, summary: &'static str) -> Self {
        let scope = Scope::Connection;
        Self { name, kind, default, scope, summary, reported: false, shapes_plans: false, list: false, apply: None }
    }

    pub(super) const fn scope(self, scope: Scope) -> Self {
        Self { scope, ..self }
    }

    pub(super) const fn reported(self) -> Self {
        Self { reported: true, ..self }
    }

    pub(super) const fn shapes_plans(self) -> Self {
        Self { shapes_plans: true, ..self }
    }

    pub(super) const fn list(self) -> Self {
        Self { list: true, ..self }
    }

    pub(super) const fn apply(self, apply: Apply) -> Self {
        Self { apply: Some(apply), ..self }
    }

    pub fn unit(&self) -> Unit {
        if let Kind::Integer { unit, .. } = self.kind { unit } else { Unit::None }
    }

    pub fn parse(&self, text: &str) -> Result<Setting> {
        match self.kind {
            Kind::Bool => parse_bool(text).map(Setting::Bool).ok_or_else(|| {
                let message = format!("parameter \"{}\" requires a Boolean value", self.name);
                Error::new(SqlState::INVALID_PARAMETER_VALUE, message)
            }),
            Kind::Integer { min, max, unit } => {
                let number = self.parse_number(text)?.round_ties_even();
                if number.abs() > f64::from(i32::MAX) {
                    return Err(invalid_value(self.name, text).with_hint("Value exceeds integer range."));
                }
                let number = number as i64;
                let suffix = unit.name().map(|name| format!(" {name}")).unwrap_or_default();
                if !(min..=max).contains(&number) {
                    let [number, min, max] = [number, min, max].map(|amount| format!("{amount}{suffix}"));
                    return Err(self.out_of_range(&number, &min, &max));
                }
                Ok(Setting::Integer(number))
            }
            Kind::Real { min, max } => {
                let number = self.parse_number(text)?;
                if !(min..=max).contains(&number) {
                    return Err(self.out_of_range(&show_real(number), &show_real(min), &show_real(max)));
                }
                Ok(Setting::Real(number))
            }
            Kind::Choice(choices) => {
                let word = match parse_bool(text) {
                    Some(on) if choices.contains(&"off") => ["off", "on"][usize::from(on)],
                    _ => text,
                };
                let choice = choices.iter().find(|choice| choice.eq_ignore_ascii_case(word)).ok_or_else(|| {
                    invalid_value(self.name, text).with_hint(format!("Available values: {}.", choices.join(", ")))
                })?;
                Ok(Setting::Text((*choice).into()))
            }
            Kind::Text => Ok(Setting::Text(text.into())),
        }
    }

    fn parse_number(&self, text: &str) -> Result<f64> {
        self.unit().parse(text).map_err(|reason| match (reason, self.unit().hint()) {
            (Unreadable::UnknownUnit, Some(hint)) => invalid_value(self.name, text).with_hint(hint),
            _ => invalid_value(self.name, text),
        })
    }

    fn out_of_range(&self, number: &str, min: &str, max: &str) -> Error {
        let message = format!("{number} is outside the valid range for parameter \"{}\" ({min} .. {max})", self.name);
        Error::new(SqlState::INVALID_PARAMETER_VALUE, message)
    }
}

impl Setting {
    /// The value as `SHOW` spells it, given its unit.
    pub fn show(&self, unit: Unit) -> String {
        match self {
            Setting::Bool(on) => if *on { "on" } else { "off" }.to_owned(),
            Setting::Integer(number) => unit.show(*number),
            Setting::Real(number) => show_real(*number),
            Setting::Text(text) => text.to_string(),
        }
    }
}

/// Six significant digits, with an exponent for the very large.
pub fn show_real(number: f64) -> String {
    let rounded: f64 = format!("{number:.5e}").parse().unwrap_or(number);
    match format!("{rounded:e}").split_once('e') {
        Some((digits, exponent)) if rounded.abs() >= 1e6 => format!("{digits}e+{exponent:0>2}"),
        _ => rounded.to_string(),
    }
}

pub(super) fn invalid_value(name: &str, text: &str) -> Error {
    Error::new(SqlState::INVALID_PARAMETER_VALUE, format!("invalid value for parameter \"{name}\": \"{text}\""))
}
