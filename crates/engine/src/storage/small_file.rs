//! Files that are read whole and replaced whole, by a rename.
//!
//! One is cut into blocks of 4,096 bytes, each ending with the CRC32C of the rest, XORed with the block's number. Its
//! contents start with eight bytes of magic and a `u32` format version.

use std::io::ErrorKind;

use surety_os::{Access, Disk};
use surety_wal::Wal;

use crate::codec::Input;
use crate::error::{failed_sync, io_error};
use crate::{Error, Result};

const BLOCK_BYTES: usize = 4096;

pub(crate) struct SmallFile {
    pub(crate) path: &'static str,
    pub(crate) magic: &'static [u8; 8],
    pub(crate) version: u32,
}

fn checksum(number: u32, bytes: &[u8]) -> [u8; 4] {
    (crc_fast::crc32_iscsi(bytes) ^ number).to_le_bytes()
}

impl SmallFile {
    pub(crate) fn encode(&self, fields: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
        let mut body = [&self.magic[..], &self.version.to_le_bytes()].concat();
        fields(&mut body);
        let mut bytes = Vec::with_capacity(body.len() + body.len() / 1000 + 4);
        for (number, block) in (0..).zip(body.chunks(BLOCK_BYTES - 4)) {
            bytes.extend_from_slice(block);
            bytes.extend_from_slice(&checksum(number, block));
        }
        bytes
    }

    pub(crate) fn decode<T>(&self, bytes: &[u8], fields: impl FnOnce(&mut Input<'_>) -> Option<T>) -> Result<T> {
        let damage = |offset: usize, problem: &str| Error::Corrupt {
            path: self.path.into(),
            offset: offset as u64,
            problem: problem.into(),
        };
        let mut body = Vec::with_capacity(bytes.len());
        for (number, block) in (0..).zip(bytes.chunks(BLOCK_BYTES)) {
            let valid = block.split_last_chunk().filter(|(content, stored)| **stored == checksum(number, content));
            body.extend_from_slice(
                valid.ok_or_else(|| damage(number as usize * BLOCK_BYTES, "the block fails its checksum"))?.0,
            );
        }
        let mut input = Input(body.strip_prefix(self.magic).ok_or_else(|| damage(0, "it is another kind of file"))?);
        if let Some(version) = input.array().map(u32::from_le_bytes).filter(|version| *version != self.version) {
            let (path, known) = (self.path, self.version);
            return Err(Error::Unusable(format!(
                "file \"{path}\" has format {version}, and this version of Surety reads format {known}"
            )));
        }
        let decoded = fields(&mut input).filter(|_| input.is_empty());
        decoded.ok_or_else(|| damage(body.len() - input.0.len(), "it is malformed or cut short"))
    }

    /// `None` if there is no such file.
    pub(crate) fn read<T>(
        &self,
        disk: &dyn Disk,
        fields: impl FnOnce(&mut Input<'_>) -> Option<T>,
    ) -> Result<Option<T>> {
        match disk.read(self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => self.decode(&read.map_err(io_error("read", self.path))?, fields).map(Some),
        }
    }

    /// Until the rename is durable, a crash leaves the previous contents. One task at a time may call it.
    pub(crate) fn replace(&self, disk: &dyn Disk, wal: &Wal, bytes: &[u8]) -> Result<()> {
        let unfinished = &format!("{}.new", self.path);
        let file = disk.open(unfinished, Access::Create).map_err(io_error("create", unfinished))?;
        file.write_at(bytes, 0)
            .and_then(|()| file.set_size(bytes.len() as u64))
            .map_err(io_error("write", unfinished))?;
        file.sync().map_err(failed_sync(wal, unfinished))?;
        wal.check()?;
        disk.rename(unfinished, self.path).map_err(io_error("rename", unfinished))?;
        disk.sync_folder("").map_err(failed_sync(wal, "."))
    }
}
