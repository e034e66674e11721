//! Settings whose values have a grammar of their own.

use surety_syntax::ast::IsolationLevel;
use surety_types::{ByteaOutput, IntervalStyle, Result, SqlState, TimeZone};

use super::parameter::{Setting, invalid_value};
use super::{Encoding, Settings};
use crate::replication::Confirmation;
use crate::session::Severity;

const NAME_MAX_BYTES: usize = 63;

const ISOLATION_NAMES: [(IsolationLevel, &str); 4] = [
    (IsolationLevel::ReadUncommitted, "read uncommitted"),
    (IsolationLevel::ReadCommitted, "read committed"),
    (IsolationLevel::RepeatableRead, "repeatable read"),
    (IsolationLevel::Serializable, "serializable"),
];

pub fn isolation_name(level: IsolationLevel) -> &'static str {
    ISOLATION_NAMES.iter().find(|(each, _)| *each == level).map_or("", |(_, name)| name)
}

/// Reads the value of a parameter whose choices are the isolation levels.
pub fn parse_isolation(value: &Setting) -> IsolationLevel {
    ISOLATION_NAMES
        .iter()
        .find(|(_, name)| *name == value.text())
        .map_or(IsolationLevel::ReadCommitted, |(level, _)| *level)
}

pub(super) fn default_isolation(settings: &mut Settings, value: &mut Setting) -> Result<()> {
    settings.default_modes.isolation = parse_isolation(value);
    Ok(())
}

pub(super) fn synchronous_commit(settings: &mut Settings, value: &mut Setting) -> Result<()> {
    settings.synchronous_commit = value.text() != "off";
    settings.standby_confirmation = match value.text() {
        "remote_write" => Some(Confirmation::Write),
        "on" => Some(Confirmation::Flush),
        "remote_apply" => Some(Confirmation::Apply),
        _ => None,
    };
    Ok(())
}

pub(super) fn search_path(settings: &mut Settings, value: &mut Setting) -> Result<()> {
    let names = split_names(value.text())
        .ok_or_else(|| invalid_value("search_path", value.text()).with_detail("List syntax is invalid."))?;
    settings.search_path = names.into();
    Ok(())
}

/// Splits a list of names at its commas. Unquoted names are folded to lower case.
pub(crate) fn split_names(list: &str) -> Option<Vec<String>> {
    let mut names = Vec::new();
    let mut rest = list.trim();
    while !rest.is_empty() {
        let mut name = String::new();
        if rest.starts_with('"') {
            while let Some(opened) = rest.strip_prefix('"') {
                let (part, after) = opened.split_once('"')?;
                name.push_str(part);
                name.extend(after.starts_with('"').then_some('"'));
                rest = after;
            }
        } else {
            let end = rest.find(|c: char| c == ',' || c.is_whitespace()).unwrap_or(rest.len());
            name = (end > 0).then(|| rest[..end].to_ascii_lowercase())?;
            rest = &rest[end..];
        }
        name.truncate(name.floor_char_boundary(NAME_MAX_BYTES));
        names.push(name);
        if !rest.is_empty() {
            rest = Some(rest.trim_start().strip_prefix(',')?.trim_start()).filter(|more| !more.is_empty())?;
        }
    }
    Some(names)
}

/// Keeps the name short and printable, since it is shown to other users.
pub(super) fn application_name(_: &mut Settings, value: &mut Setting) -> Result<()> {
    let name = value.text();
    let escape = |byte: u8| match byte {
        b' '..=b'~' => char::from(byte).to_string(),
        _ => format!("\\x{byte:02x}"),
    };
    let clean: String = name[..name.floor_char_boundary(NAME_MAX_BYTES)].bytes().map(escape).collect();
    *value = Setting::Text(clean.into());
    Ok(())
}

pub(super) fn client_encoding(settings: &mut Settings, value: &mut Setting) -> Result<()> {
    settings.client_encoding = Encoding::named(value.text()).map_err(|error| match error.state {
        SqlState::INVALID_PARAMETER_VALUE => invalid_value("client_encoding", value.text()),
        _ => error,
    })?;
    let is_raw = value.text().to_ascii_lowercase().starts_with("sql");
    *value = Setting::Text(if is_raw { "SQL_ASCII".into() } else { settings.client_encoding.name().into() });
    Ok(())
}

pub(super) fn client_min_messages(settings: &mut Settings, value: &mut Setting) -> Result<()> {
    settings.client_min_messages = match value.text() {
        level if level.starts_with("debug") => Severity::Debug,
        "log" => Severity::Log,
        "error" => Severity::Error,
        "warning" => Severity::Warning,
        _ => Severity::Notice,
    };
    Ok(())
}

pub(super) fn date_style(settings: &mut Settings, value: &mut Setting) -> Result<()> {
    let style = settings.formats.date_style.parse(value.text());
    let style = style.map_err(|detail| invalid_value("DateStyle", value.text()).with_detail(detail))?;
    settings.formats.date_style = style;
    *value = Setting::Text(style.to_string().into());
    Ok(())
}

pub(super) fn interval_style(settings: &mut Settings, value: &mut Setting) -> Result<()> {
    settings.formats.interval_style =
        IntervalStyle::parse(value.text()).ok_or_else(|| invalid_value("IntervalStyle", value.text()))?;
    Ok(())
}

pub(super) fn time_zone(settings: &mut Settings, value: &mut Setting) -> Result<()> {
    let zone = TimeZone::parse(value.text()).ok_or_else(|| invalid_value("TimeZone", value.text()))?;
    *value = Setting::Text(zone.name().into());
    settings.formats.time_zone = zone;
    Ok(())
}

pub(super) fn extra_float_digits(settings: &mut Settings, value: &mut Setting) -> Result<()> {
    settings.formats.extra_float_digits = value.integer() as i32;
    Ok(())
}

pub(super) fn bytea_output(settings: &mut Settings, value: &mut Setting) -> Result<()> {
    settings.formats.bytea_output = if value.text() == "hex" { ByteaOutput::Hex } else { ByteaOutput::Escape };
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_search_path_splits_into_unquoted_names() {
        assert_eq!(
            split_names(r#" "$user" , Public,"A ""b"", c","" "#).unwrap(),
            ["$user", "public", "A \"b\", c", ""]
        );
        assert_eq!(split_names(""), Some(vec![]));
        for bad in ["a,", ",a", "a b", "\"a"] {
            assert_eq!(split_names(bad), None, "{bad}");
        }
    }
}
