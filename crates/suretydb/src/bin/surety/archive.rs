//! The layout of the built-in archive, and its use by a server.
//!
//! ```text
//! wal/<segment or history file>
//! backups/<name>/base.tar           the data folder, with the log that it needs
//! backups/<name>/backup_manifest    written last: a backup without it is unfinished
//! ```

use std::io::{self, ErrorKind};
use std::path::Path;

use indicatif::{ProgressBar, ProgressStyle};
use surety_archive::{Archive, IfMissing};
use surety_sql::replication::Links;
use surety_sql::settings::Settings;
use surety_types::{Error, Result, bail, error};

pub const BACKUPS: &str = "backups";
const LOG: &str = "wal";

pub fn tar_path(backup: &str) -> String {
    format!("{BACKUPS}/{backup}/base.tar")
}

pub fn manifest_path(backup: &str) -> String {
    format!("{BACKUPS}/{backup}/backup_manifest")
}

/// For `map_err`.
pub fn failed(action: &str) -> impl Fn(io::Error) -> Error {
    move |cause| error!(IO_ERROR, "could not {action}: {cause}")
}

pub fn open(location: &str, base: &Path, if_missing: IfMissing) -> Result<Archive> {
    Archive::open(location, base, if_missing).map_err(failed(&format!("open the archive {location:?}")))
}

/// It is drawn only on a terminal.
pub fn progress_bar(bytes: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}, {bytes_per_sec}, {eta} left");
    ProgressBar::new(bytes).with_style(style.expect("the template is valid"))
}

/// Adds what `archive_url` and `restore_url` name. `folder` is the data folder.
pub fn link(links: &mut Links, settings: &Settings, folder: &Path) -> Result<()> {
    for [url, command] in [["archive_url", "archive_command"], ["restore_url", "restore_command"]] {
        if settings.text(url).is_some() && settings.text(command).is_some() {
            bail!(INVALID_PARAMETER_VALUE, "both \"{url}\" and \"{command}\" are set");
        }
    }
    if let Some(location) = settings.text("archive_url").filter(|_| settings.is_on("archive_mode")) {
        let (archive, log) = (open(&location, folder, IfMissing::Create)?, folder.join("pg_wal"));
        links.store = Some(Box::new(move |name| {
            let stored = std::fs::read(log.join(name)).and_then(|bytes| archive.put(&format!("{LOG}/{name}"), bytes));
            stored.map_err(|cause| cause.to_string())
        }));
    }
    if let Some(location) = settings.text("restore_url") {
        // Opened at each use, because the setting outlives the recovery and the archive may not.
        let folder = folder.to_owned();
        links.fetch = Some(Box::new(move |name| {
            fetch(&location, &folder, name).map_err(|cause| format!("{location:?}: {cause}"))
        }));
    }
    Ok(())
}

fn fetch(location: &str, base: &Path, name: &str) -> io::Result<Option<Vec<u8>>> {
    let archive = Archive::open(location, base, IfMissing::Fail)?;
    let file = archive.get(&format!("{LOG}/{name}"))?;
    // A mistyped location must not pass for the end of the log.
    if file.is_none() && !archive.folders("")?.iter().any(|folder| folder == LOG || folder == BACKUPS) {
        return Err(io::Error::new(ErrorKind::NotFound, "there is no archive there"));
    }
    Ok(file)
}
