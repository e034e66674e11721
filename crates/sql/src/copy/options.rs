//! The options of COPY, checked as PostgreSQL checks them.

use surety_syntax::ast::{NamedOption, OptionValue};
use surety_types::{Result, bail, error};

use crate::settings::Encoding;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Text,
    Csv,
    Binary,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Header {
    Absent,
    Present,
    /// Present, and must name the columns.
    Match,
}

/// The columns that one of the FORCE options names.
#[derive(Clone, Debug)]
pub enum Forced {
    All,
    Named(Vec<String>),
}

/// What COPY FROM does with a value that its column's type rejects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnError {
    Stop,
    Ignore { limit: Option<u64> },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verbosity {
    Silent,
    Default,
    Verbose,
}

#[derive(Clone, Debug)]
pub struct Options {
    pub format: Format,
    pub delimiter: u8,
    pub quote: u8,
    pub escape: u8,
    pub null: String,
    pub default: Option<String>,
    pub header: Header,
    pub force_quote: Option<Forced>,
    pub force_not_null: Option<Forced>,
    pub force_null: Option<Forced>,
    pub encoding: Encoding,
    pub on_error: OnError,
    pub verbosity: Verbosity,
    pub freeze: bool,
}

/// Each option's name, then whether it serves only CSV, and the one direction that it serves (true is FROM).
const KNOWN: &[(&str, bool, Option<bool>)] = &[
    ("format", false, None),
    ("delimiter", false, None),
    ("null", false, None),
    ("header", false, None),
    ("encoding", false, None),
    ("log_verbosity", false, None),
    ("quote", true, None),
    ("escape", true, None),
    ("force_quote", true, Some(false)),
    ("force_not_null", true, Some(true)),
    ("force_null", true, Some(true)),
    ("freeze", false, Some(true)),
    ("default", false, Some(true)),
    ("on_error", false, Some(true)),
    ("reject_limit", false, None),
];

struct Given<'a>(&'a [NamedOption]);

impl Given<'_> {
    fn get(&self, name: &str) -> Option<&OptionValue> {
        self.0.iter().find(|option| option.name == name).map(|option| &option.value)
    }

    fn text(&self, name: &str) -> Result<Option<String>> {
        let text =
            |value: &OptionValue| value.as_text().ok_or_else(|| error!(SYNTAX_ERROR, "{name} requires a parameter"));
        self.get(name).map(text).transpose()
    }

    fn byte(&self, name: &str) -> Result<Option<u8>> {
        match self.text(name)?.as_deref().map(str::as_bytes) {
            None => Ok(None),
            Some(&[byte]) => Ok(Some(byte)),
            Some(_) => bail!(FEATURE_NOT_SUPPORTED, "COPY {name} must be a single one-byte character"),
        }
    }

    fn choice<T: Copy>(&self, name: &str, label: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let Some(word) = self.text(name)? else { return Ok(None) };
        match choices.iter().find(|(choice, _)| choice.eq_ignore_ascii_case(&word)) {
            Some((_, value)) => Ok(Some(*value)),
            None => bail!(INVALID_PARAMETER_VALUE, "COPY {label} \"{word}\" not recognized"),
        }
    }

    fn columns(&self, name: &str) -> Result<Option<Forced>> {
        match self.get(name) {
            None => Ok(None),
            Some(OptionValue::Star) => Ok(Some(Forced::All)),
            Some(OptionValue::Names(names)) => Ok(Some(Forced::Named(names.clone()))),
            Some(_) => bail!(INVALID_PARAMETER_VALUE, "argument to option \"{name}\" must be a list of column names"),
        }
    }

    fn header(&self, is_from: bool) -> Result<Header> {
        let Some(value) = self.get("header") else { return Ok(Header::Absent) };
        match value.as_bool() {
            Some(present) => Ok(if present { Header::Present } else { Header::Absent }),
            None if !value.as_text().is_some_and(|word| word.eq_ignore_ascii_case("match")) => {
                bail!(SYNTAX_ERROR, "header requires a Boolean value or \"match\"")
            }
            None if is_from => Ok(Header::Match),
            None => bail!(FEATURE_NOT_SUPPORTED, "cannot use \"match\" with HEADER in COPY TO"),
        }
    }

    fn on_error(&self) -> Result<OnError> {
        let ignore = self.choice("on_error", "ON_ERROR", &[("stop", false), ("ignore", true)])?.unwrap_or(false);
        let Some(limit) = self.text("reject_limit")? else {
            return Ok(if ignore { OnError::Ignore { limit: None } } else { OnError::Stop });
        };
        match limit.parse::<i64>() {
            Err(_) => bail!(INVALID_TEXT_REPRESENTATION, "invalid input syntax for type bigint: \"{limit}\""),
            Ok(..=0) => bail!(INVALID_PARAMETER_VALUE, "REJECT_LIMIT ({limit}) must be greater than zero"),
            Ok(_) if !ignore => {
                bail!(INVALID_PARAMETER_VALUE, "COPY REJECT_LIMIT requires ON_ERROR to be set to IGNORE")
            }
            Ok(limit) => Ok(OnError::Ignore { limit: Some(limit.unsigned_abs()) }),
        }
    }

    fn check_names(&self) -> Result<()> {
        for (i, option) in self.0.iter().enumerate() {
            let mut error = if !KNOWN.iter().any(|(name, ..)| *name == option.name) {
                error!(SYNTAX_ERROR, "option \"{}\" not recognized", option.name)
            } else if self.0[..i].iter().any(|earlier| earlier.name == option.name) {
                error!(SYNTAX_ERROR, "conflicting or redundant options")
            } else {
                continue;
            };
            error.position = option.pos.offset();
            return Err(error);
        }
        Ok(())
    }

    fn check_uses(&self, format: Format, is_from: bool) -> Result<()> {
        for &(name, csv_only, direction) in KNOWN.iter().filter(|(name, ..)| self.get(name).is_some()) {
            let label = name.to_ascii_uppercase();
            if format == Format::Binary && matches!(name, "delimiter" | "null" | "default") {
                bail!(SYNTAX_ERROR, "cannot specify {label} in BINARY mode");
            }
            if csv_only && format != Format::Csv {
                bail!(FEATURE_NOT_SUPPORTED, "COPY {label} requires CSV mode");
            }
            if direction == Some(!is_from) {
                let mut error = error!(
                    INVALID_PARAMETER_VALUE,
                    "COPY {label} cannot be used with COPY {}",
                    if is_from { "FROM" } else { "TO" }
                );
                if matches!(name, "force_quote" | "default") {
                    error.state = surety_types::SqlState::FEATURE_NOT_SUPPORTED;
                }
                return Err(error);
            }
        }
        Ok(())
    }
}

impl Options {
    pub fn new(given: &[NamedOption], is_from: bool, client: Encoding) -> Result<Options> {
        let given = Given(given);
        given.check_names()?;
        let formats = [("text", Format::Text), ("csv", Format::Csv), ("binary", Format::Binary)];
        let format = given.choice("format", "format", &formats)?.unwrap_or(Format::Text);
        given.check_uses(format, is_from)?;
        if given.get("freeze").is_some_and(|value| value.as_bool().is_none()) {
            bail!(SYNTAX_ERROR, "freeze requires a Boolean value");
        }
        let csv = format == Format::Csv;
        let quote = given.byte("quote")?.unwrap_or(b'"');
        let levels = [("silent", Verbosity::Silent), ("default", Verbosity::Default), ("verbose", Verbosity::Verbose)];
        let options = Options {
            format,
            delimiter: given.byte("delimiter")?.unwrap_or(if csv { b',' } else { b'\t' }),
            quote,
            escape: given.byte("escape")?.unwrap_or(quote),
            null: given.text("null")?.unwrap_or_else(|| if csv { "" } else { "\\N" }.to_owned()),
            default: given.text("default")?,
            header: given.header(is_from)?,
            force_quote: given.columns("force_quote")?,
            force_not_null: given.columns("force_not_null")?,
            force_null: given.columns("force_null")?,
            encoding: given.text("encoding")?.map_or(Ok(client), |name| Encoding::named(&name))?,
            freeze: given.get("freeze").and_then(OptionValue::as_bool).unwrap_or(false),
            on_error: given.on_error()?,
            verbosity: given.choice("log_verbosity", "LOG_VERBOSITY", &levels)?.unwrap_or(Verbosity::Default),
        };
        options.check()?;
        Ok(options)
    }

    /// Refuses combinations under which a line could be read in two ways.
    fn check(&self) -> Result<()> {
        let (csv, delimiter) = (self.format == Format::Csv, self.delimiter);
        if self.format == Format::Binary && self.header != Header::Absent {
            bail!(FEATURE_NOT_SUPPORTED, "cannot specify HEADER in BINARY mode");
        }
        if self.format == Format::Binary && self.on_error != OnError::Stop {
            bail!(SYNTAX_ERROR, "only ON_ERROR STOP is allowed in BINARY mode");
        }
        if matches!(delimiter, b'\r' | b'\n') {
            bail!(INVALID_PARAMETER_VALUE, "COPY delimiter cannot be newline or carriage return");
        }
        if !csv && matches!(delimiter, b'\\' | b'.' | b'a'..=b'z' | b'0'..=b'9') {
            bail!(INVALID_PARAMETER_VALUE, "COPY delimiter cannot be \"{}\"", char::from(delimiter));
        }
        if csv && delimiter == self.quote {
            bail!(INVALID_PARAMETER_VALUE, "COPY delimiter and quote must be different");
        }
        self.check_marker("NULL", &self.null)?;
        if let Some(default) = &self.default {
            self.check_marker("DEFAULT", default)?;
            if *default == self.null {
                bail!(FEATURE_NOT_SUPPORTED, "NULL specification and DEFAULT specification cannot be the same");
            }
        }
        Ok(())
    }

    fn check_marker(&self, label: &str, marker: &str) -> Result<()> {
        if marker.contains(['\r', '\n']) {
            let label = label.to_ascii_lowercase();
            bail!(INVALID_PARAMETER_VALUE, "COPY {label} representation cannot use newline or carriage return");
        }
        let culprit = if marker.as_bytes().contains(&self.delimiter) {
            "COPY delimiter"
        } else if self.format == Format::Csv && marker.as_bytes().contains(&self.quote) {
            "CSV quote"
        } else {
            return Ok(());
        };
        let message = format!("{culprit} character must not appear in the {label} specification");
        Err(if label == "NULL" {
            error!(INVALID_PARAMETER_VALUE, "{message}")
        } else {
            error!(FEATURE_NOT_SUPPORTED, "{message}")
        })
    }
}

/// For each copied column, whether a FORCE option applies to it. `is_column` fails for a name that the table lacks.
pub fn forced_columns(
    forced: Option<&Forced>,
    label: &str,
    copied: &[&str],
    is_column: &dyn Fn(&str) -> Result<()>,
) -> Result<Vec<bool>> {
    let Some(Forced::Named(names)) = forced else { return Ok(vec![forced.is_some(); copied.len()]) };
    if let Some(name) = names.iter().find(|name| !copied.contains(&name.as_str())) {
        is_column(name)?;
        bail!(INVALID_COLUMN_REFERENCE, "{label} column \"{name}\" not referenced by COPY");
    }
    Ok(copied.iter().map(|column| names.iter().any(|name| name == column)).collect())
}
