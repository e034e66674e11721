//! BASE_BACKUP: the data folder as one tar archive, and then its manifest.
//!
//! The engine's state file comes last of the data, so an archive that is cut short never unpacks to a folder that opens.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::time::{Duration, Instant};

use surety_engine::{Backup, Engine, Lsn};
use surety_sql::session::{Connection, EngineResult, Server, Severity};
use surety_sql::settings::CONFIG_FILES;
use surety_types::{Result, Type, bail, error};
use tar::{EntryType, Header};

use super::command::BackupOptions;
use super::manifest::{Algorithm, Manifest};
use super::{POLL, begin_message, complete, describe, send_row, show, text_column};
use crate::reply::Signal;
use crate::wire::Wire;

const TAR_BLOCK_BYTES: usize = 512;
/// The most in one message. It also sets how evenly a rate limit is kept.
const PIECE_BYTES: usize = 64 << 10;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(500);
const FIRST_ARCHIVE_WARNING: Duration = Duration::from_secs(60);

pub fn run(
    server: &Server,
    connection: &Connection,
    wire: &mut Wire,
    backup: &mut Backup,
    options: &BackupOptions,
) -> Result<()> {
    let (engine, start, timeline) = (server.engine(), backup.start(), backup.timeline());
    let first_new_segment = Lsn(engine.flush_lsn().0 / engine.segment_bytes() * engine.segment_bytes());
    send_position(wire, start, timeline);
    let kilobytes = options.has_progress.then(|| (backup.total_bytes() >> 10).to_string());
    describe(wire, &[("spcoid", Type::OID), text_column("spclocation"), ("size", Type::INT8)]);
    wire.replies.text_row([None, None, kilobytes.as_deref()].into_iter());
    complete(wire, "SELECT");
    wire.replies.copy_response(false, false, 0);
    wire.replies.copy_data(b"nbase.tar\0\0");
    wire.flush()?;

    let (manifest, now) = (Manifest::new(options.manifest.unwrap_or(Algorithm::None)), Instant::now());
    let mut tar = Tar { connection, wire, options, manifest, sent_bytes: 0, due: now, reported_at: now };
    // pg_basebackup complains if it finds no folder for tablespaces.
    for folder in Backup::FOLDERS.into_iter().chain(["pg_tblspc"]) {
        tar.header(&format!("{folder}/"), EntryType::Directory, 0)?;
    }
    // The copy needs these to start as the original does. Those that are kept elsewhere stay there.
    let named = ["hba_file", "ssl_cert_file", "ssl_key_file"].map(|name| server.settings().text(name));
    let named: BTreeSet<&str> = named.iter().flatten().map(String::as_str).filter(|path| !path.contains('/')).collect();
    for name in CONFIG_FILES.into_iter().chain(named) {
        match server.disk().read(name) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => bail!(IO_ERROR, "could not read file \"{name}\": {error}"),
            Ok(bytes) => tar.whole_file(name, &bytes)?,
        }
    }
    while let Some((path, size)) = backup.next_file().sql()? {
        tar.file(&path, size, |piece| backup.read(piece).sql())?;
    }
    let end = backup.finish().sql()?;
    if options.has_log {
        tar.log(engine, start, end.lsn)?;
    } else if options.waits {
        // This client streams no log of its own, and counts on an archive that may be no older than its request. A
        // backup starts at the last checkpoint, so it must bring the log that lies between the two.
        tar.log(engine, start, first_new_segment)?;
    }
    tar.whole_file(end.path, &end.bytes)?;
    tar.send(&[0; 2 * TAR_BLOCK_BYTES])?;
    tar.report_progress();

    let manifest = tar.manifest.finish(engine.system_id(), timeline, start, end.lsn);
    if options.waits && !engine.is_in_recovery() {
        await_archive(server, connection, wire, end.lsn)?;
    }
    if options.manifest.is_some() {
        wire.replies.copy_data(b"m");
        manifest.as_bytes().chunks(PIECE_BYTES).for_each(|piece| wire.replies.marked_copy_data(b'd', piece));
    }
    wire.replies.signal(Signal::CopyDone);
    send_position(wire, end.lsn, timeline);
    Ok(())
}

fn send_position(wire: &mut Wire, position: Lsn, timeline: u32) {
    send_row(wire, &[text_column("recptr"), ("tli", Type::INT8)], &[show(position), timeline.to_string()]);
    complete(wire, "SELECT");
}

fn await_archive(server: &Server, connection: &Connection, wire: &mut Wire, end: Lsn) -> Result<()> {
    if !server.settings().is_on("archive_mode") {
        let notice = "WAL archiving is not enabled; the backup needs its log to be copied by other means";
        wire.replies.report(Severity::Notice, &error!(SUCCESSFUL_COMPLETION, "{notice}"));
        return Ok(());
    }
    let (began, mut patience) = (Instant::now(), FIRST_ARCHIVE_WARNING);
    while !server.engine().is_archived(end) {
        if began.elapsed() >= patience {
            let warning = error!(WARNING, "still waiting for all required WAL segments to be archived");
            wire.replies.report(Severity::Warning, &warning.with_hint("See pg_stat_archiver and the server's log."));
            patience *= 2;
        }
        // This also notices a client that has given up.
        wire.has_input()?;
        connection.sleep(POLL)?;
    }
    Ok(())
}

struct Tar<'a, 'w> {
    connection: &'a Connection,
    wire: &'a mut Wire<'w>,
    options: &'a BackupOptions,
    manifest: Manifest,
    sent_bytes: u64,
    /// When the rate limit allows what has been sent.
    due: Instant,
    reported_at: Instant,
}

impl Tar<'_, '_> {
    fn send(&mut self, bytes: &[u8]) -> Result<()> {
        for piece in bytes.chunks(PIECE_BYTES) {
            self.wire.replies.marked_copy_data(b'd', piece);
            self.sent_bytes += piece.len() as u64;
            if self.reported_at.elapsed() >= PROGRESS_INTERVAL {
                self.report_progress();
            }
            self.wire.flush_if_full()?;
            self.connection.check_cancel()?;
            if let Some(rate) = self.options.bytes_per_second {
                // Time that was lost to a slow client earns only a short burst.
                let now = Instant::now();
                self.due = self.due.max(now - POLL) + Duration::from_secs_f64(piece.len() as f64 / rate as f64);
                if self.due > now {
                    self.connection.sleep(self.due - now)?;
                }
            }
        }
        Ok(())
    }

    fn report_progress(&mut self) {
        let mut message = Vec::new();
        begin_message(&mut message, b'p', &[self.sent_bytes]);
        self.wire.replies.copy_data(&message);
        self.reported_at = Instant::now();
    }

    fn header(&mut self, path: &str, kind: EntryType, size: u64) -> Result<()> {
        let mut header = Header::new_ustar();
        header
            .set_path(path)
            .map_err(|cause| error!(IO_ERROR, "could not put \"{path}\" in a tar archive: {cause}"))?;
        header.set_entry_type(kind);
        header.set_size(size);
        header.set_mode(if kind.is_dir() { 0o700 } else { 0o600 });
        header.set_uid(rustix::process::geteuid().as_raw().into());
        header.set_gid(rustix::process::getegid().as_raw().into());
        header.set_mtime(surety_os::clock::unix_micros().unsigned_abs() / 1_000_000);
        header.set_cksum();
        self.send(header.as_bytes())
    }

    /// `read` appends the next piece of the file, and returns false at its end.
    fn file(&mut self, path: &str, size: u64, mut read: impl FnMut(&mut Vec<u8>) -> Result<bool>) -> Result<()> {
        self.header(path, EntryType::Regular, size)?;
        let (mut checksum, mut piece, mut length) = (self.manifest.algorithm.start(), Vec::new(), 0);
        let mut has_more = true;
        while has_more {
            piece.clear();
            has_more = read(&mut piece)?;
            length += piece.len() as u64;
            checksum.add(&piece);
            self.send(&piece)?;
        }
        if length != size {
            bail!(INTERNAL_ERROR, "file \"{path}\" gave {length} bytes to the backup in place of {size}");
        }
        self.send(&[0; TAR_BLOCK_BYTES][..size.wrapping_neg() as usize % TAR_BLOCK_BYTES])?;
        // Log has checksums of its own, and a restore may take it from elsewhere.
        if path.starts_with("pg_wal/") { Ok(()) } else { self.manifest.add(path, size, checksum) }
    }

    fn whole_file(&mut self, path: &str, bytes: &[u8]) -> Result<()> {
        self.file(path, bytes.len() as u64, |piece| {
            piece.extend_from_slice(bytes);
            Ok(false)
        })
    }

    /// The segments from `start` to `end`, the last of which may be unfinished on a standby.
    fn log(&mut self, engine: &Engine, start: Lsn, end: Lsn) -> Result<()> {
        let (mut log, size) = (engine.log_sender(), engine.segment_bytes());
        for first in (start.0 / size * size..end.0).step_by(size as usize) {
            let mut position = first;
            self.file(&format!("pg_wal/{}", engine.segment_name(Lsn(first))), size, |piece| {
                log.read(Lsn(position), 16 * PIECE_BYTES, piece).sql()?;
                if piece.is_empty() {
                    piece.resize((first + size - position) as usize, 0);
                }
                position += piece.len() as u64;
                Ok(position < first + size)
            })?;
        }
        Ok(())
    }
}
