//! PostgreSQL's physical replication protocol, from both ends.
//!
//! A replication connection is served like any other, on a fiber, but its queries are the commands of `command`. Two
//! of them run long: `stream` sends log, and `base_backup` sends the data folder. `client` is the other end, through
//! which a `standby` follows its primary and `surety backup` takes a backup. `shell` runs the archive's commands.

mod base_backup;
mod client;
mod command;
mod conninfo;
mod login;
mod manifest;
mod shell;
mod standby;
mod stream;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use arc_swap::ArcSwap;
use surety_engine::{Backup, Lsn};
use surety_sql::replication::{Links, Phase, Sender};
use surety_sql::session::{Column, Connection, EngineResult, Server, Tag};
use surety_sql::settings::Settings;
use surety_types::{Result, SqlState, Type, error};

pub use client::{BackupPiece, Client};
pub use conninfo::Conninfo;
pub use manifest::{Algorithm, Checksum};

use self::command::Command;
use crate::wire::Wire;

/// How often a command looks again at something that does not announce itself.
const POLL: Duration = Duration::from_millis(20);

/// The links that the settings name: the archive's commands, run in `folder`, and the primary.
pub fn links(settings: &Settings, folder: &Path) -> Result<Links> {
    let live = Arc::new(ArcSwap::from_pointee(settings.clone()));
    let lacks_primary = Arc::new(AtomicBool::new(settings.text("primary_conninfo").is_none()));
    Ok(Links {
        store: settings.text("archive_command").map(|_| shell::store(live.clone(), folder)).transpose()?,
        fetch: settings.text("restore_command").map(|command| shell::fetch(&command, folder)).transpose()?,
        stream: Some(standby::link(live.clone(), folder.join("standby.signal").exists())?),
        lacks_primary: lacks_primary.clone(),
        on_reload: Some(Box::new(move |settings| {
            live.store(settings.clone());
            lacks_primary.store(settings.text("primary_conninfo").is_none(), Ordering::Relaxed);
        })),
    })
}

/// The server's settings, as of its last reload.
type Live = Arc<ArcSwap<Settings>>;

/// What a replication connection keeps between its commands.
pub(crate) struct Replica {
    server: Arc<Server>,
    sender: Sender,
    /// The last backup. It holds its log back, which a second connection may still be fetching.
    backup: Option<Backup>,
}

impl Replica {
    pub fn new(server: &Arc<Server>, connection: &Connection) -> Result<Replica> {
        Ok(Replica { server: server.clone(), sender: Sender::register(connection)?, backup: None })
    }

    /// Answers a simple query.
    pub fn run(&mut self, connection: &mut Connection, text: &str, wire: &mut Wire) -> Result<()> {
        let (name, command) = command::parse(text)?;
        connection.start_command(text);
        let engine = self.server.engine();
        match command {
            Command::Show => return connection.simple_query(text, wire),
            Command::IdentifySystem => {
                let columns = [text_column("systemid"), ("timeline", Type::INT8), text_column("xlogpos")];
                let values = [engine.system_id().to_string(), engine.timeline().to_string(), show(engine.flush_lsn())];
                send_row(wire, &[&columns[..], &[text_column("dbname")]].concat(), &values);
            }
            Command::TimelineHistory(timeline) => {
                let file = format!("{timeline:08X}.history");
                let missing = || error!(UNDEFINED_FILE, "there is no timeline history file \"{file}\"");
                let content = engine.timeline_history(timeline).ok_or_else(missing)?;
                send_row(wire, &["filename", "content"].map(text_column), &[file, content]);
            }
            Command::CreateSlot { name, is_temporary, reserve } => {
                connection.create_slot(&name, is_temporary, reserve)?;
                let columns = ["slot_name", "consistent_point", "snapshot_name", "output_plugin"].map(text_column);
                send_row(wire, &columns, &[name, show(Lsn(0))]);
            }
            Command::ReadSlot(name) => {
                let slot = engine.slots().into_iter().find(|slot| slot.name == name);
                let mut values: Vec<_> = slot.iter().map(|_| "physical".to_owned()).collect();
                if let Some(restart) = slot.filter(|slot| !slot.is_lost).and_then(|slot| slot.restart_lsn) {
                    let holds = |&timeline: &u32| engine.timeline_end(timeline).is_some_and(|(end, _)| restart < end);
                    let timeline = (1..engine.timeline()).find(holds).unwrap_or(engine.timeline());
                    values.extend([show(restart), timeline.to_string()]);
                }
                let columns = [text_column("slot_type"), text_column("restart_lsn"), ("restart_tli", Type::INT8)];
                send_row(wire, &columns, &values);
            }
            Command::DropSlot { name, waits } => {
                while let Err(error) = connection.drop_slot(&name) {
                    if !waits || error.state != SqlState::OBJECT_IN_USE {
                        return Err(error);
                    }
                    connection.sleep(POLL)?;
                }
            }
            Command::Start { slot, from, timeline } => {
                let outcome = connection.with_slot(slot.as_deref(), |connection, slot| {
                    stream::run(self, connection, wire, slot, from, timeline)
                });
                self.sender.enter(Phase::Startup);
                outcome?;
            }
            Command::BaseBackup(options) => {
                self.sender.enter(Phase::Backup);
                let outcome = engine.begin_backup().sql().and_then(|mut backup| {
                    base_backup::run(&self.server, connection, wire, &mut backup, &options).map(|()| backup)
                });
                self.sender.enter(Phase::Startup);
                self.backup = Some(outcome?);
            }
        }
        complete(wire, name);
        Ok(())
    }
}

fn text_column(name: &str) -> (&str, Type) {
    (name, Type::TEXT)
}

fn show(position: Lsn) -> String {
    format!("{:X}/{:X}", position.0 >> 32, position.0 as u32)
}

/// A result of one row. The columns that have no value are NULL.
fn send_row(wire: &mut Wire, columns: &[(&str, Type)], values: &[String]) {
    describe(wire, columns);
    wire.replies.text_row((0..columns.len()).map(|i| values.get(i).map(String::as_str)));
}

fn describe(wire: &mut Wire, columns: &[(&str, Type)]) {
    let columns: Vec<_> = columns.iter().map(|&(name, ty)| Column { name: name.into(), ty, source: None }).collect();
    wire.replies.row_description(&columns, &Default::default());
}

fn complete(wire: &mut Wire, command: &'static str) {
    wire.replies.command_complete(&Tag { command: command.into(), rows: None });
}

/// The big-endian numbers that follow the first byte of a streamed message.
fn words<const N: usize>(message: &[u8]) -> Result<[u64; N]> {
    let words = message.get(1..).and_then(|rest| rest.as_chunks().0.first_chunk::<N>());
    let words = words.ok_or_else(|| error!(PROTOCOL_VIOLATION, "insufficient data left in replication message"))?;
    Ok(words.map(u64::from_be_bytes))
}

/// Starts a streamed message with its kind and its numbers.
fn begin_message(message: &mut Vec<u8>, kind: u8, words: &[u64]) {
    message.clear();
    message.push(kind);
    message.extend(words.iter().flat_map(|word| word.to_be_bytes()));
}

/// The present, as streamed messages carry it.
fn clock() -> u64 {
    surety_sql::session::now().cast_unsigned()
}

/// Zero turns a timeout off.
fn timeout(settings: &Settings, name: &str) -> Option<Duration> {
    Some(Duration::from_millis(settings.integer(name))).filter(|limit| !limit.is_zero())
}
