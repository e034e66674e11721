//! The file `checkpoint`: all that recovery needs besides pages and log. It is replaced whole, by a rename.
//!
//! It is cut into blocks of 4,096 bytes, each ending with the CRC32C of the rest, XORed with the block's number.
//! Numbers are varints unless a width is given, `bytes` is a length and then that many, and a list starts with its count.
//!
//! ```text
//! state = "SURETYCP" version:u32 salt segment_bytes redo_lsn redo_epoch
//!         next_txn oldest_running commit_log_start next_file files prepared outcomes
//! file  = id creator (01 pages overflow_pages | 02 pages | 03 value:i64 is_called:u8)
//! prepared = bytes, holding a prepare record with its row locks where they now are
//! outcome  = is_commit:u8 bytes, holding the GID; oldest first
//! ```

use std::io::ErrorKind;
use std::sync::Arc;

use surety_os::{Access, Disk, random};
use surety_wal::{Layout, Mark, Wal};

use crate::codec::{Input, put_bytes, put_list, put_varint};
use crate::error::{failed_sync, io_error};
use crate::files::{self, Extent, FileKind};
use crate::record::PrepareRecord;
use crate::{CounterState, Error, FileId, Lsn, Outcome, Result, TxnId};

const PATH: &str = "checkpoint";
const UNFINISHED: &str = "checkpoint.new";
/// What may be in a folder that has not been formatted yet, besides hidden files.
const HARMLESS: [&str; 4] = [UNFINISHED, "postgresql.conf", "pg_hba.conf", "lost+found"];
const MAGIC: &[u8; 8] = b"SURETYCP";
const VERSION: u32 = 1;
const BLOCK_BYTES: usize = 4096;
/// Older ids count as committed. This version never cuts the commit log.
const COMMIT_LOG_START: u64 = 0;

#[derive(Debug, PartialEq)]
pub(crate) struct Saved {
    pub(crate) layout: Layout,
    pub(crate) redo: Mark,
    pub(crate) next_txn: TxnId,
    /// The commit log has the outcome of every id below this.
    pub(super) oldest_running: TxnId,
    pub(crate) next_file: FileId,
    pub(super) files: Vec<(FileId, TxnId, Extent)>,
    pub(super) prepared: Vec<PrepareRecord>,
    pub(super) outcomes: Vec<(Arc<str>, Outcome)>,
}

fn damage(offset: usize, problem: &str) -> Error {
    Error::Corrupt { path: PATH.into(), offset: offset as u64, problem: problem.into() }
}

fn checksum(number: u32, bytes: &[u8]) -> [u8; 4] {
    (crc_fast::crc32_iscsi(bytes) ^ number).to_le_bytes()
}

impl Saved {
    /// Formats the folder if it is empty.
    pub(crate) fn read_or_create(disk: &Arc<dyn Disk>, segment_bytes: u64) -> Result<Saved> {
        // After a killed process, the last rename may be only in the kernel's cache.
        disk.sync_folder("").map_err(io_error("sync", "."))?;
        match disk.read(PATH) {
            Err(error) if error.kind() == ErrorKind::NotFound => Saved::create(disk, segment_bytes),
            read => Saved::decode(&read.map_err(io_error("read", PATH))?),
        }
    }

    fn create(disk: &Arc<dyn Disk>, segment_bytes: u64) -> Result<Saved> {
        let names = disk.list("").map_err(io_error("list", "."))?;
        if let Some(name) = names.iter().find(|name| !name.starts_with('.') && !HARMLESS.contains(&name.as_str())) {
            return Err(Error::Unusable(format!(
                "the data folder has no file \"{PATH}\" and is not empty: it has \"{name}\""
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
            next_txn: TxnId::FIRST,
            oldest_running: TxnId::FIRST,
            next_file: files::FIRST_FREE,
            files: roots.map(|(id, kind)| (id, TxnId::NONE, Extent::empty(kind))).into(),
            prepared: Vec::new(),
            outcomes: Vec::new(),
        };
        first.install(disk.as_ref(), &Wal::new(disk.clone(), layout))?;
        Ok(first)
    }

    /// Until the rename is durable, a crash leaves the previous state, whose log must still be there.
    pub(super) fn install(&self, disk: &dyn Disk, wal: &Wal) -> Result<()> {
        let (bytes, file) =
            (self.encode(), disk.open(UNFINISHED, Access::Create).map_err(io_error("create", UNFINISHED))?);
        file.write_at(&bytes, 0)
            .and_then(|()| file.set_size(bytes.len() as u64))
            .map_err(io_error("write", UNFINISHED))?;
        file.sync().map_err(failed_sync(wal, UNFINISHED))?;
        wal.check()?;
        disk.rename(UNFINISHED, PATH).map_err(io_error("rename", UNFINISHED))?;
        disk.sync_folder("").map_err(failed_sync(wal, "."))
    }

    fn encode(&self) -> Vec<u8> {
        let mut body = [&MAGIC[..], &VERSION.to_le_bytes()].concat();
        let log = [self.layout.salt, self.layout.segment_bytes, self.redo.lsn.0, self.redo.epoch];
        let ids = [self.next_txn.0, self.oldest_running.0, COMMIT_LOG_START, self.next_file.0];
        log.into_iter().chain(ids).for_each(|number| put_varint(&mut body, number));
        put_list(&mut body, &self.files, |out, (id, creator, extent)| {
            let mut numbers = |kind: FileKind, pages: &[u32]| {
                let all = [id.0, creator.0, kind as u64].into_iter().chain(pages.iter().map(|&pages| pages.into()));
                all.for_each(|number| put_varint(out, number));
            };
            match *extent {
                Extent::Table { pages, overflow_pages } => numbers(FileKind::Table, &[pages, overflow_pages]),
                Extent::Index { pages } => numbers(FileKind::Index, &[pages]),
                Extent::Counter(state) => {
                    numbers(FileKind::Counter, &[]);
                    state.encode(out);
                }
            }
        });
        let mut record = Vec::new();
        put_list(&mut body, &self.prepared, |out, prepared| {
            prepared.encode(&mut record);
            put_bytes(out, &record);
        });
        put_list(&mut body, &self.outcomes, |out, (gid, outcome)| {
            out.push((*outcome == Outcome::Committed).into());
            put_bytes(out, gid.as_bytes());
        });
        let mut bytes = Vec::with_capacity(body.len() + body.len() / 1000 + 4);
        for (number, block) in (0..).zip(body.chunks(BLOCK_BYTES - 4)) {
            bytes.extend_from_slice(block);
            bytes.extend_from_slice(&checksum(number, block));
        }
        bytes
    }

    fn decode(bytes: &[u8]) -> Result<Saved> {
        let mut body = Vec::with_capacity(bytes.len());
        for (number, block) in (0..).zip(bytes.chunks(BLOCK_BYTES)) {
            let valid = block.split_last_chunk().filter(|(content, stored)| **stored == checksum(number, content));
            body.extend_from_slice(
                valid.ok_or_else(|| damage(number as usize * BLOCK_BYTES, "the block fails its checksum"))?.0,
            );
        }
        let mut input = Input(body.strip_prefix(MAGIC).ok_or_else(|| damage(0, "it is not a checkpoint's state"))?);
        if let Some(version) = input.array().map(u32::from_le_bytes).filter(|version| *version != VERSION) {
            return Err(Error::Unusable(format!(
                "the data folder has format {version}, and this version reads format {VERSION}"
            )));
        }
        let saved = Saved::decode_fields(&mut input).filter(|_| input.is_empty());
        saved.ok_or_else(|| damage(body.len() - input.0.len(), "the state is malformed or cut short"))
    }

    fn decode_fields(input: &mut Input<'_>) -> Option<Saved> {
        let layout = Some(Layout { salt: input.number()?, segment_bytes: input.number()? })
            .filter(|layout| layout.is_valid())?;
        let redo = Mark { lsn: Lsn(input.number()?), epoch: input.number()? };
        let (next_txn, oldest_running) = (TxnId(input.number()?), TxnId(input.number()?));
        input.number().filter(|start: &u64| *start == COMMIT_LOG_START)?;
        let next_file = FileId(input.number()?);
        let files = input.list(|input| {
            let (id, creator) = (FileId(input.number()?), TxnId(input.number()?));
            let extent = match FileKind::from_byte(input.byte()?)? {
                FileKind::Table => Extent::Table { pages: input.number()?, overflow_pages: input.number()? },
                FileKind::Index => Extent::Index { pages: input.number()? },
                FileKind::Counter => Extent::Counter(CounterState::decode(input)?),
            };
            Some((id, creator, extent))
        })?;
        let prepared = input.list(|input| PrepareRecord::decode(input.bytes()?))?;
        let outcomes = input.list(|input| {
            let outcome = if input.byte()? == 1 { Outcome::Committed } else { Outcome::RolledBack };
            Some((str::from_utf8(input.bytes()?).ok()?.into(), outcome))
        })?;
        Some(Saved { layout, redo, next_txn, oldest_running, next_file, files, prepared, outcomes })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn saved(outcomes: usize) -> Saved {
        Saved {
            layout: Layout { salt: 7, segment_bytes: 8192 },
            redo: Mark { lsn: Lsn(9), epoch: 11 },
            next_txn: TxnId(5),
            oldest_running: TxnId(4),
            next_file: FileId(8),
            files: vec![
                (FileId(2), TxnId(0), Extent::Table { pages: 3, overflow_pages: 1 }),
                (FileId(6), TxnId(1), Extent::Counter(CounterState { value: 33, is_called: true })),
            ],
            prepared: Vec::new(),
            outcomes: vec![("g".into(), Outcome::Committed); outcomes],
        }
    }

    #[test]
    fn the_state_keeps_its_layout() {
        let body = b"SURETYCP\x01\0\0\0\x07\x80\x40\x09\x0b\x05\x04\0\x08\x02\x02\0\x01\x03\x01\x06\x01\x03\x21\0\0\0\0\0\0\0\x01\0\x01\x01\x01g";
        let bytes = [&body[..], &crc_fast::crc32_iscsi(body).to_le_bytes()].concat();
        assert_eq!(saved(1).encode(), bytes);
        assert_eq!(Saved::decode(&bytes).unwrap(), saved(1));
    }

    #[test]
    fn damage_is_reported_with_its_block() {
        let mut bytes = saved(4000).encode();
        assert!(matches!(Saved::decode(&bytes[..2 * BLOCK_BYTES]), Err(Error::Corrupt { .. })));
        bytes[5000] ^= 1;
        assert!(matches!(Saved::decode(&bytes), Err(Error::Corrupt { offset: 4096, .. })));
    }
}
