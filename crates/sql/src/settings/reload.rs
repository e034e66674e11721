//! The configuration files of a running server: what reading them again would change, and how ALTER SYSTEM edits one.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};

use surety_os::{Access, Disk};
use surety_types::{Error, Result, bail, error};

use super::file::{self, Entry};
use super::{CONFIG_FILES, Scope, Settings, Source, find, parameters};

const AUTO_FILE: &str = CONFIG_FILES[1];
const AUTO_HEADING: &str = "# ALTER SYSTEM rewrites this file. Edit postgresql.conf instead.\n";

/// Only whoever can edit the server's files may name a program for it to run, or a place for it to copy its log to.
const FILE_ONLY: [&str; 5] = ["archive_command", "restore_command", "archive_url", "restore_url", "allow_alter_system"];

/// One line of a file, as `pg_file_settings` shows it.
pub struct FileLine {
    pub file: &'static str,
    pub number: Option<usize>,
    /// The name and the value, unless the line is not of that form.
    pub assignment: Option<(String, String)>,
    pub is_applied: bool,
    pub error: Option<Error>,
}

/// What the files say now, against the settings in force.
#[derive(Default)]
pub struct Survey {
    pub lines: Vec<FileLine>,
    /// `None` after a syntax error or an unknown name, which leave the whole of the files in doubt.
    pub settings: Option<Settings>,
    /// Those that differ and need a restart.
    pub pending: BTreeSet<&'static str>,
}

pub(super) fn read_text(disk: &dyn Disk, name: &str) -> Result<String> {
    let bytes = match disk.read(name) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        other => other.map_err(|error| error!(CONFIG_FILE_ERROR, "could not read {name}: {error}"))?,
    };
    String::from_utf8(bytes).map_err(|error| error!(CONFIG_FILE_ERROR, "{name} is not UTF-8: {error}"))
}

/// One spelling for all the names of a setting.
fn key(name: &str) -> String {
    find(name).map_or_else(|| name.to_ascii_lowercase(), |parameter| parameter.name.to_owned())
}

fn read_lines(disk: &dyn Disk) -> Vec<FileLine> {
    let mut lines = Vec::new();
    for file in CONFIG_FILES {
        let line = |number, assignment, error| FileLine { file, number, assignment, is_applied: false, error };
        match read_text(disk, file) {
            Ok(text) => lines.extend(file::entries(file, &text).map(|(number, entry)| match entry {
                Ok(Entry { name, value, .. }) => line(Some(number), Some((name, value)), None),
                Err(error) => line(Some(number), None, Some(error)),
            })),
            Err(error) => lines.push(line(None, None, Some(error))),
        }
    }
    lines
}

impl Settings {
    /// Reads the files. A bad value leaves its own setting as it is, and no other.
    pub fn survey(&self, disk: &dyn Disk) -> Survey {
        let mut survey = Survey { lines: read_lines(disk), ..Survey::default() };
        let mut deciding = BTreeMap::new();
        for (index, line) in survey.lines.iter_mut().enumerate() {
            let Some((name, _)) = &line.assignment else { continue };
            line.error = find(name).map_or_else(|| super::custom_name(name).err(), |_| None);
            deciding.insert(key(name), index);
        }
        if survey.lines.iter().any(|line| line.error.is_some()) {
            return survey;
        }
        let mut wanted = Settings::defaults();
        for line in deciding.values().copied() {
            let line = &mut survey.lines[line];
            line.error = line.assignment.as_ref().and_then(|(name, value)| wanted.set(name, value, Source::File).err());
            line.is_applied = line.error.is_none();
        }
        let mut next = self.clone();
        for parameter in parameters().filter(|parameter| parameter.scope != Scope::Fixed) {
            let line = deciding.get(parameter.name).map(|&index| &mut survey.lines[index]);
            let source = self.source(parameter);
            if source == Source::CommandLine || line.as_ref().is_some_and(|line| !line.is_applied) {
                continue;
            }
            if parameter.scope != Scope::Server {
                // The value has passed this check already.
                let _ = next.assign(parameter, wanted.value(parameter), wanted.source(parameter));
            } else if wanted.value(parameter) != self.value(parameter) {
                survey.pending.insert(parameter.name);
                if let Some(line) = line {
                    (line.is_applied, line.error) = (false, super::check_scope(parameter, Source::Session).err());
                }
            }
        }
        next.custom.retain(|_, (_, source)| *source == Source::CommandLine);
        wanted.custom.append(&mut next.custom);
        next.custom = wanted.custom;
        survey.settings = next.derive_defaults().ok().map(|()| next);
        survey
    }

    /// Takes over the server's new values, except for those that this connection has its own of.
    pub(super) fn inherit(&mut self, server: &Settings) {
        for parameter in parameters().filter(|parameter| parameter.scope != Scope::Fixed) {
            let (own, new) = (self.source(parameter), server.source(parameter));
            if own <= Source::CommandLine && (own, new) != (Source::Default, Source::Default) {
                // The server's value has passed this check already.
                let _ = self.assign(parameter, server.value(parameter), new);
            }
        }
        for (value, source) in self.custom.values_mut().filter(|(_, source)| *source <= Source::CommandLine) {
            (*value, *source) = (Default::default(), Source::Default);
        }
        for (name, value) in &server.custom {
            if self.custom.get(name).is_none_or(|(_, source)| *source == Source::Default) {
                self.custom.insert(name.clone(), value.clone());
            }
        }
    }
}

/// A crash leaves the old file or the new one.
pub(crate) fn replace_file(disk: &dyn Disk, name: &str, text: &str) -> Result<()> {
    let replace = || -> io::Result<()> {
        let draft = format!("{name}.tmp");
        let file = disk.open(&draft, Access::Create)?;
        file.set_size(0)?;
        file.write_at(text.as_bytes(), 0)?;
        file.sync()?;
        disk.rename(&draft, name)?;
        disk.sync_folder("")
    };
    replace().map_err(|cause| error!(IO_ERROR, "could not write file \"{name}\": {cause}"))
}

fn check_alterable(name: &str, value: Option<&str>) -> Result<()> {
    let name = key(name);
    if FILE_ONLY.contains(&name.as_str()) && value.is_some() {
        return Err(error!(CANT_CHANGE_RUNTIME_PARAM, "parameter \"{name}\" cannot be changed by ALTER SYSTEM")
            .with_hint("Set it in postgresql.conf."));
    }
    let is_of_transaction =
        matches!(name.as_str(), "transaction_isolation" | "transaction_read_only" | "transaction_deferrable");
    if is_of_transaction || find(&name).is_some_and(|parameter| parameter.scope == Scope::Fixed) {
        bail!(CANT_CHANGE_RUNTIME_PARAM, "parameter \"{name}\" cannot be changed");
    }
    match value {
        Some(text) if text.contains('\n') => {
            bail!(INVALID_PARAMETER_VALUE, "parameter value for ALTER SYSTEM must not contain a newline")
        }
        // The file could not be read back.
        Some(_) if name.contains(char::is_whitespace) => {
            bail!(INVALID_NAME, "invalid configuration parameter name \"{name}\"")
        }
        Some(text) => Settings::defaults().set(&name, text, Source::File),
        None => Ok(()),
    }
}

/// Sets a value in `postgresql.auto.conf`, or with no value removes it, or with no name removes all.
pub(crate) fn alter_system(disk: &dyn Disk, name: Option<&str>, value: Option<&str>) -> Result<()> {
    let mut assignments = Vec::new();
    if let Some(name) = name {
        check_alterable(name, value)?;
        let entries = file::parse_config(AUTO_FILE, &read_text(disk, AUTO_FILE)?)?;
        let (count, changed) = (entries.len(), key(name));
        assignments.extend(entries.into_iter().filter(|entry| key(&entry.name) != changed).map(|e| (e.name, e.value)));
        // An unknown name can be removed, if it is there.
        if assignments.len() == count && find(name).is_none() {
            super::custom_name(name)?;
        }
        assignments.extend(value.map(|value| (changed, value.to_owned())));
    }
    let lines = assignments.iter().map(|(name, value)| format!("{name} = {}\n", file::quote(value)));
    replace_file(disk, AUTO_FILE, &(AUTO_HEADING.to_owned() + &lines.collect::<String>()))
}
