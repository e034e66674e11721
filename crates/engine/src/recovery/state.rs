//! The file `checkpoint`: all that recovery needs besides pages and log. It is a [`SmallFile`].
//!
//! Numbers are varints unless a width is given, `bytes` is a length and then that many, and a list starts with its count.
//!
//! ```text
//! state = salt segment_bytes redo_lsn redo_epoch consistent_lsn commit_time timeline history:bytes
//!         next_txn oldest_running commit_log_cut next_file files prepared outcomes committed
//! file  = id creator (01 pages overflow_pages oldest_writer+1 dead_rows changes | 02 pages | 03 value:i64 is_called:u8)
//! prepared = bytes, holding a prepare record with its row locks where they now are
//! outcome  = is_commit:u8 bytes, holding the GID; oldest first
//! committed = the id of a transaction whose commit is logged, and is not in the commit log while it awaits a standby
//! ```

use std::sync::Arc;

use surety_os::{Disk, random};
use surety_wal::{History, Layout, Mark, Wal};

use crate::codec::{Input, put_bytes, put_list, put_varint};
use crate::error::io_error;
use crate::files::{self, Extent, FileKind};
use crate::heap::Backlog;
use crate::record::PrepareRecord;
use crate::storage::SmallFile;
use crate::{CounterState, Error, FileId, Lsn, Outcome, Result, TxnId};

pub(crate) const STATE: SmallFile = SmallFile { path: "checkpoint", magic: b"SURETYCP", version: 1 };
/// What may be in a folder that has not been formatted yet, besides hidden files.
const HARMLESS: [&str; 8] = [
    "checkpoint.new",
    "postgresql.conf",
    "postgresql.auto.conf",
    "pg_hba.conf",
    "server.crt",
    "server.key",
    "root.crt",
    "lost+found",
];

#[derive(Debug, PartialEq)]
pub(crate) struct Saved {
    pub(crate) layout: Layout,
    pub(crate) redo: Mark,
    /// The pages may have changes up to here, so replay must get this far. In a backup it is the backup's end.
    pub(crate) consistent_at: Lsn,
    /// Of the last commit that was replayed before the mark, or zero. A restore cannot stop earlier.
    pub(super) commit_time: i64,
    pub(crate) history: History,
    pub(crate) next_txn: TxnId,
    /// The commit log has the outcome of every id below this.
    pub(super) oldest_running: TxnId,
    /// Older ids count as committed.
    pub(crate) commit_log_cut: TxnId,
    pub(crate) next_file: FileId,
    pub(crate) files: Vec<(FileId, TxnId, Extent)>,
    pub(super) prepared: Vec<PrepareRecord>,
    pub(super) outcomes: Vec<(Arc<str>, Outcome)>,
    /// Their records are before the mark, and the commit log may not have them.
    pub(super) committed: Vec<TxnId>,
}

impl Saved {
    pub(crate) fn read(disk: &dyn Disk) -> Result<Option<Saved>> {
        STATE.read(disk, Saved::decode)
    }

    /// Formats the folder if it is empty.
    pub(crate) fn read_or_create(disk: &Arc<dyn Disk>, segment_bytes: u64) -> Result<Saved> {
        // After a killed process, the last rename may be only in the kernel's cache.
        disk.sync_folder("").map_err(io_error("sync", "."))?;
        Saved::read(disk.as_ref())?.map_or_else(|| Saved::create(disk, segment_bytes), Ok)
    }

    fn create(disk: &Arc<dyn Disk>, segment_bytes: u64) -> Result<Saved> {
        let names = disk.list("").map_err(io_error("list", "."))?;
        if let Some(name) = names.iter().find(|name| !name.starts_with('.') && !HARMLESS.contains(&name.as_str())) {
            return Err(Error::Unusable(format!(
                "the data folder has no file \"{}\" and is not empty: it has \"{name}\"",
                STATE.path
            )));
        }
        let layout = Layout { salt: random::u64(), segment_bytes };
        if !layout.is_valid() {
            return Err(Error::Unusable(format!("a log segment cannot have {segment_bytes} bytes")));
        }
        let roots = [
            (files::ROOT_TABLE, FileKind::Table),
            (files::ROOT_INDEX, FileKind::Index),
            (files::ROOT_COUNTER, FileKind::Counter),
        ];
        let first = Saved {
            layout,
            redo: Wal::origin(layout),
            consistent_at: Lsn(0),
            commit_time: 0,
            history: History::default(),
            next_txn: TxnId::FIRST,
            oldest_running: TxnId::FIRST,
            commit_log_cut: TxnId::NONE,
            next_file: files::FIRST_FREE,
            files: roots.map(|(id, kind)| (id, TxnId::NONE, Extent::empty(kind))).into(),
            prepared: Vec::new(),
            outcomes: Vec::new(),
            committed: Vec::new(),
        };
        STATE.replace(disk.as_ref(), &Wal::new(disk.clone(), layout, History::default()), &first.encode())?;
        Ok(first)
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let numbers = |out: &mut Vec<u8>, numbers: &[u64]| numbers.iter().for_each(|number| put_varint(out, *number));
        STATE.encode(|out| {
            let (Layout { salt, segment_bytes }, timeline) = (self.layout, self.history.current());
            numbers(out, &[salt, segment_bytes, self.redo.lsn.0, self.redo.epoch, self.consistent_at.0]);
            numbers(out, &[self.commit_time as u64, timeline.into()]);
            put_bytes(out, self.history.text(timeline).unwrap_or_default().as_bytes());
            numbers(out, &[self.next_txn.0, self.oldest_running.0, self.commit_log_cut.0, self.next_file.0]);
            put_list(out, &self.files, |out, (id, creator, extent)| {
                numbers(out, &[id.0, creator.0]);
                match *extent {
                    Extent::Table { pages, overflow_pages, backlog } => {
                        numbers(out, &[FileKind::Table as u64, pages.into(), overflow_pages.into()]);
                        numbers(
                            out,
                            &[
                                backlog.oldest_writer.0.wrapping_add(1),
                                backlog.dead_rows,
                                backlog.changes_since_analyze,
                            ],
                        );
                    }
                    Extent::Index { pages } => numbers(out, &[FileKind::Index as u64, pages.into()]),
                    Extent::Counter(state) => {
                        out.push(FileKind::Counter as u8);
                        state.encode(out);
                    }
                }
            });
            let mut record = Vec::new();
            put_list(out, &self.prepared, |out, prepared| {
                prepared.encode(&mut record);
                put_bytes(out, &record);
            });
            put_list(out, &self.outcomes, |out, (gid, outcome)| {
                out.push((*outcome == Outcome::Committed).into());
                put_bytes(out, gid.as_bytes());
            });
            put_list(out, &self.committed, |out, txn| put_varint(out, txn.0));
        })
    }

    fn decode(input: &mut Input<'_>) -> Option<Saved> {
        let file = |input: &mut Input<'_>| {
            let (id, creator) = (FileId(input.number()?), TxnId(input.number()?));
            let extent = match FileKind::from_byte(input.byte()?)? {
                FileKind::Table => Extent::Table {
                    pages: input.number()?,
                    overflow_pages: input.number()?,
                    backlog: Backlog {
                        oldest_writer: TxnId(input.number::<u64>()?.wrapping_sub(1)),
                        dead_rows: input.number()?,
                        changes_since_analyze: input.number()?,
                    },
                },
                FileKind::Index => Extent::Index { pages: input.number()? },
                FileKind::Counter => Extent::Counter(CounterState::decode(input)?),
            };
            Some((id, creator, extent))
        };
        let outcome = |input: &mut Input<'_>| {
            let outcome = if input.byte()? == 1 { Outcome::Committed } else { Outcome::RolledBack };
            Some((input.text()?.into(), outcome))
        };
        Some(Saved {
            layout: Some(Layout { salt: input.number()?, segment_bytes: input.number()? })
                .filter(|layout| layout.is_valid())?,
            redo: Mark { lsn: Lsn(input.number()?), epoch: input.number()? },
            consistent_at: Lsn(input.number()?),
            commit_time: input.number()?,
            history: History::parse(input.number()?, input.text()?)?,
            next_txn: TxnId(input.number()?),
            oldest_running: TxnId(input.number()?),
            commit_log_cut: TxnId(input.number()?),
            next_file: FileId(input.number()?),
            files: input.list(file)?,
            prepared: input.list(|input| PrepareRecord::decode(input.bytes()?))?,
            outcomes: input.list(outcome)?,
            committed: input.list(|input| input.number().map(TxnId))?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn saved(outcomes: usize) -> Saved {
        Saved {
            layout: Layout { salt: 7, segment_bytes: 8192 },
            redo: Mark { lsn: Lsn(9), epoch: 11 },
            consistent_at: Lsn(12),
            commit_time: 13,
            history: History::default(),
            next_txn: TxnId(5),
            oldest_running: TxnId(4),
            commit_log_cut: TxnId(3),
            next_file: FileId(8),
            files: vec![
                (FileId(2), TxnId(0), Extent::Table { pages: 3, overflow_pages: 1, backlog: Backlog::NONE }),
                (FileId(6), TxnId(1), Extent::Counter(CounterState { value: 33, is_called: true })),
            ],
            prepared: Vec::new(),
            outcomes: vec![("g".into(), Outcome::Committed); outcomes],
            committed: vec![TxnId(4)],
        }
    }

    #[test]
    fn the_state_keeps_its_layout() {
        let (log, ids) = (b"\x07\x80\x40\x09\x0b\x0c\x0d\x01\0", b"\x05\x04\x03\x08");
        let files = b"\x02\x02\0\x01\x03\x01\0\0\0\x06\x01\x03\x21\0\0\0\0\0\0\0\x01";
        let body = [&b"SURETYCP\x01\0\0\0"[..], log, ids, files, b"\0\x01\x01\x01g\x01\x04"].concat();
        let bytes = [&body[..], &crc_fast::crc32_iscsi(&body).to_le_bytes()].concat();
        assert_eq!(saved(1).encode(), bytes);
        assert_eq!(STATE.decode(&bytes, Saved::decode).unwrap(), saved(1));
    }

    #[test]
    fn damage_is_reported_with_its_block() {
        let mut bytes = saved(4000).encode();
        assert!(matches!(STATE.decode(&bytes[..8192], Saved::decode), Err(Error::Corrupt { .. })));
        bytes[5000] ^= 1;
        assert!(matches!(STATE.decode(&bytes, Saved::decode), Err(Error::Corrupt { offset: 4096, .. })));
    }
}
