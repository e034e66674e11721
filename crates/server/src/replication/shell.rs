//! `archive_command` and `restore_command`, run by `sh` in the data folder.
//!
//! Only names that the engine makes are put into a command, and those hold nothing that the shell would interpret.

use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use parking_lot::Mutex;
use surety_sql::replication::{Fetch, Store};
use surety_types::{Error, Result, bail};

use super::Live;

const FETCHED: &str = "pg_wal/RECOVERYXLOG";
/// The shell's own exit codes start here: it could not run the command, or a signal ended that.
const SHELL_FAILURE: i32 = 126;

struct Script {
    setting: &'static str,
    template: String,
    folder: PathBuf,
}

impl Script {
    fn new(setting: &'static str, template: &str, folder: &Path) -> Result<Script> {
        let script = Script { setting, template: template.to_owned(), folder: folder.to_owned() };
        script.expand("", "").map(|_| script)
    }

    fn expand(&self, name: &str, path: &str) -> Result<String> {
        let (mut command, mut rest) = (String::new(), self.template.as_str());
        while let Some((before, after)) = rest.split_once('%') {
            command.push_str(before);
            command.push_str(match after.chars().next() {
                Some('f') => name,
                Some('p') => path,
                Some('%') => "%",
                Some('r') => return Err(Error::unsupported(format_args!("%r in \"{}\"", self.setting))),
                _ => bail!(INVALID_PARAMETER_VALUE, "\"{}\" holds a % that is not %f, %p or %%", self.setting),
            });
            rest = &after[1..];
        }
        Ok(command + rest)
    }

    fn run(&self, name: &str, path: &str) -> Result<ExitStatus, String> {
        let text = self.expand(name, path).map_err(|error| error.to_string())?;
        let mut shell = Command::new("/bin/sh");
        // In a group of its own, so that the Ctrl-C which stops the server lets it finish.
        shell.arg("-c").arg(text).current_dir(&self.folder).stdin(Stdio::null()).process_group(0);
        shell.env_remove("SURETY_PASSWORD").status().map_err(|cause| format!("could not run {}: {cause}", self.setting))
    }
}

pub fn store(settings: Live, folder: &Path) -> Result<Store> {
    let folder = folder.to_owned();
    let script = move || match settings.load().text("archive_command") {
        Some(template) => Script::new("archive_command", &template, &folder),
        None => bail!(INVALID_PARAMETER_VALUE, "\"archive_command\" is empty"),
    };
    script()?;
    Ok(Box::new(move |name| {
        match script().map_err(|error| error.to_string())?.run(name, &format!("pg_wal/{name}"))? {
            status if status.success() => Ok(()),
            status => Err(format!("archive_command ended with {status}")),
        }
    }))
}

pub fn fetch(template: &str, folder: &Path) -> Result<Fetch> {
    let (script, path) = (Mutex::new(Script::new("restore_command", template, folder)?), folder.join(FETCHED));
    Ok(Box::new(move |name| {
        let script = script.lock();
        let remove = || match std::fs::remove_file(&path) {
            Err(cause) if cause.kind() != ErrorKind::NotFound => Err(format!("could not remove {path:?}: {cause}")),
            _ => Ok(()),
        };
        remove()?;
        let status = script.run(name, FETCHED)?;
        let outcome = match status.code() {
            Some(0) => {
                std::fs::read(&path).map(Some).map_err(|cause| format!("restore_command gave no {name}: {cause}"))
            }
            Some(1..SHELL_FAILURE) => Ok(None),
            _ => Err(format!("restore_command for {name} ended with {status}")),
        };
        remove().and(outcome)
    }))
}
