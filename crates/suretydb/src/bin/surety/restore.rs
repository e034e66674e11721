//! `surety restore`: makes a data folder from a backup in an archive, set to recover at its first start.
//!
//! The backup's last file is the one without which a folder does not open. It gets its name only after everything
//! else is verified and durable, so a restore that fails leaves nothing that could be taken for a database.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Component, Path, PathBuf};

use jiff::civil::DateTime;
use jiff::tz::Offset;
use serde_json::Value as Json;
use surety_archive::{Archive, IfMissing};
use surety_os::{Access, Disk, RealDisk};
use surety_server::replication::{Algorithm, Conninfo};
use surety_sql::replication::{parse_lsn, parse_time};
use surety_sql::settings::CONFIG_FILES;
use surety_types::{Error, Formats, Result, bail, error};

use crate::archive::{self, BACKUPS, failed};

const UNFINISHED: &str = "restore-unfinished";
const BUFFER_BYTES: usize = 1 << 20;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("end").args(["to_time", "to_lsn", "to_name", "to_backup_end", "standby_of"]))]
pub struct Arguments {
    /// The archive: a folder, or s3://BUCKET/PREFIX
    #[arg(long, value_name = "ARCHIVE")]
    from: String,
    /// The data folder to make. It must be missing or empty.
    #[arg(short = 'D', long = "data", value_name = "DIR")]
    folder: PathBuf,
    /// The backup to start from [default: the newest that ends before the time or position]
    #[arg(long, value_name = "NAME")]
    backup: Option<String>,
    /// Recover up to this time, in UTC unless it names a zone [default: all the log in the archive]
    #[arg(long, value_name = "TIME")]
    to_time: Option<String>,
    /// Recover up to this log position
    #[arg(long, value_name = "LSN")]
    to_lsn: Option<String>,
    /// Recover up to this restore point
    #[arg(long, value_name = "NAME")]
    to_name: Option<String>,
    /// Recover no further than the backup's end
    #[arg(long)]
    to_backup_end: bool,
    /// Make a standby of this primary, such as "port=5432"
    #[arg(long, value_name = "CONNINFO")]
    standby_of: Option<String>,
}

/// What a manifest says.
struct Backup {
    name: String,
    end_lsn: u64,
    /// No earlier than the backup's end.
    end_unix_micros: i64,
    /// Each path, with its algorithm and checksum.
    files: BTreeMap<String, (Algorithm, String)>,
    last_file: String,
}

impl Backup {
    fn parse(name: &str, manifest: &[u8]) -> Option<Backup> {
        let manifest: Json = serde_json::from_slice(manifest).ok()?;
        let text = |object: &Json, key: &str| object[key].as_str().map(str::to_owned);
        let file = |file| {
            let algorithm = Algorithm::named(&text(file, "Checksum-Algorithm")?)?;
            Some((text(file, "Path")?, (algorithm, text(file, "Checksum")?)))
        };
        let files = manifest["Files"].as_array()?;
        let written = DateTime::strptime("%F %T GMT", text(files.last()?, "Last-Modified")?).ok()?;
        Some(Backup {
            name: name.to_owned(),
            end_lsn: parse_lsn(&text(&manifest["WAL-Ranges"][0], "End-LSN")?).ok()?.0,
            end_unix_micros: Offset::UTC.to_timestamp(written).ok()?.as_microsecond() + 1_000_000,
            files: files.iter().map(file).collect::<Option<_>>()?,
            last_file: text(files.last()?, "Path")?,
        })
    }

    fn damaged(&self, problem: &str) -> Error {
        error!(DATA_CORRUPTED, "backup {} is damaged: {problem}", self.name)
    }
}

pub fn run(arguments: Arguments) -> Result<()> {
    let time = arguments.to_time.as_deref().map(|text| parse_time(text, &Formats::default())).transpose()?;
    let position = arguments.to_lsn.as_deref().map(parse_lsn).transpose()?;
    arguments.standby_of.as_deref().map(|text| Conninfo::parse(text, "")).transpose()?;
    let archive = archive::open(&arguments.from, Path::new(""), IfMissing::Fail)?;
    let backup = choose(&archive, |backup| match &arguments.backup {
        Some(name) => backup.name == *name,
        None => {
            time.is_none_or(|time| backup.end_unix_micros <= time)
                && position.is_none_or(|position| backup.end_lsn <= position.0)
        }
    })?;

    let unwritten = failed("write the data folder");
    let disk = RealDisk::open(&arguments.folder).map_err(&unwritten)?;
    let _lock = disk.lock().map_err(failed("lock the data folder"))?;
    if disk.list("").map_err(&unwritten)?.iter().any(|name| name != "lost+found") {
        bail!(OBJECT_NOT_IN_PREREQUISITE_STATE, "the data folder {:?} is not empty", arguments.folder);
    }
    disk.open(UNFINISHED, Access::Create).map_err(&unwritten)?;
    unpack(&archive, &backup, &disk)?;
    let signal = if arguments.standby_of.is_some() { "standby.signal" } else { "recovery.signal" };
    configure(&disk, arguments, time)
        .and_then(|()| disk.open(signal, Access::Create)?.sync())
        .and_then(|()| disk.sync_folder(""))
        .and_then(|()| disk.rename(UNFINISHED, &backup.last_file))
        .and_then(|()| disk.sync_folder(""))
        .map_err(&unwritten)?;
    tracing::info!("restored backup {}; `surety serve` on the folder now replays the log", backup.name);
    Ok(())
}

/// The newest finished backup that suits.
fn choose(archive: &Archive, suits: impl Fn(&Backup) -> bool) -> Result<Backup> {
    let unread = failed("read the archive");
    let names = archive.folders(BACKUPS).map_err(&unread)?;
    for name in names.iter().rev() {
        let Some(manifest) = archive.get(&archive::manifest_path(name)).map_err(&unread)? else { continue };
        match Backup::parse(name, &manifest) {
            Some(backup) if suits(&backup) => return Ok(backup),
            Some(_) => {}
            None => tracing::warn!("passing over backup {name}, whose manifest is damaged"),
        }
    }
    Err(error!(UNDEFINED_FILE, "the archive has no finished backup that suits")
        .with_detail(format!("Its backups are: {names:?}.")))
}

fn unpack(archive: &Archive, backup: &Backup, disk: &RealDisk) -> Result<()> {
    let (unread, unwritten) = (failed("read the backup"), failed("write the data folder"));
    let download = archive.download(&archive::tar_path(&backup.name)).map_err(&unread)?;
    let bar = archive::progress_bar(download.size);
    let mut tar = tar::Archive::new(bar.wrap_read(download));
    let (mut expected, mut folders, mut buffer) = (backup.files.clone(), Vec::new(), vec![0; BUFFER_BYTES]);
    for entry in tar.entries().map_err(&unread)? {
        let mut entry = entry.map_err(&unread)?;
        let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        if !Path::new(&path).components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(backup.damaged(&format!("{path:?} leads out of the data folder")));
        }
        if entry.header().entry_type().is_dir() {
            disk.create_folder(&path).map_err(&unwritten)?;
            folders.push(path);
            continue;
        }
        // Recovery verifies the log.
        let unlisted = || path.starts_with("pg_wal/").then(|| (Algorithm::None, String::new()));
        let (algorithm, wanted) = expected
            .remove(&path)
            .or_else(unlisted)
            .ok_or_else(|| backup.damaged(&format!("{path:?} is not listed")))?;
        let name = if path == backup.last_file { UNFINISHED } else { &path };
        let (file, mut checksum, mut size) =
            (disk.open(name, Access::Create).map_err(&unwritten)?, algorithm.start(), 0);
        while let count @ 1.. = entry.read(&mut buffer).map_err(&unread)? {
            checksum.add(&buffer[..count]);
            file.write_at(&buffer[..count], size).map_err(&unwritten)?;
            size += count as u64;
        }
        if size != entry.size() || checksum.finish() != wanted {
            return Err(backup.damaged(&format!("{path:?} does not match its checksum")));
        }
        file.sync().map_err(&unwritten)?;
    }
    if let Some(path) = expected.keys().next() {
        return Err(backup.damaged(&format!("{path:?} is missing")));
    }
    bar.finish();
    folders.iter().try_for_each(|folder| disk.sync_folder(folder)).map_err(&unwritten)
}

/// Writes every setting of recovery, since the backup may hold those of an earlier one.
fn configure(disk: &RealDisk, arguments: Arguments, unix_micros: Option<i64>) -> std::io::Result<()> {
    let location = match arguments.from.contains("://") {
        true => arguments.from,
        false => Path::new(&arguments.from).canonicalize()?.to_string_lossy().into_owned(),
    };
    let time = unix_micros.map(jiff::Timestamp::from_microsecond).transpose().map_err(std::io::Error::other)?;
    let settings = [
        ("restore_url", Some(location)),
        ("restore_command", None),
        ("primary_conninfo", arguments.standby_of),
        ("primary_slot_name", None),
        ("recovery_target", arguments.to_backup_end.then(|| "immediate".into())),
        ("recovery_target_time", time.map(|time| time.to_string())),
        ("recovery_target_lsn", arguments.to_lsn),
        ("recovery_target_name", arguments.to_name),
        ("recovery_target_xid", None),
        ("recovery_target_action", Some("promote".into())),
    ];
    let mut text = "\n# Written by surety restore.\n".to_owned();
    for (name, value) in settings {
        let value = value.unwrap_or_default().replace('\\', "\\\\").replace('\'', "''").replace('\n', "\\n");
        text += &format!("{name} = '{value}'\n");
    }
    let file = disk.open(CONFIG_FILES[1], Access::Create)?;
    file.write_at(text.as_bytes(), file.size()?)?;
    file.sync()
}
