//! A temporary file that is written at its end and read anywhere.

use std::io;
use std::sync::Arc;

use surety_os::DiskFile;
use surety_types::{Error, Result, SqlState};

use crate::session::Context;

/// The file is made at the first write, and vanishes when this is dropped.
#[derive(Default)]
pub(super) struct SpillFile {
    file: Option<Arc<dyn DiskFile>>,
    length: u64,
}

fn failure(action: &str, cause: io::Error) -> Error {
    let state = if cause.kind() == io::ErrorKind::StorageFull { SqlState::DISK_FULL } else { SqlState::IO_ERROR };
    Error::new(state, format!("could not {action} temporary file: {cause}"))
}

impl SpillFile {
    pub fn length(&self) -> u64 {
        self.length
    }

    pub fn append(&mut self, cx: &Context, bytes: &[u8]) -> Result<()> {
        let file = match &self.file {
            Some(file) => file,
            None => self.file.insert(cx.disk().temporary().map_err(|cause| failure("create", cause))?),
        };
        file.write_at(bytes, self.length).map_err(|cause| failure("write to", cause))?;
        self.length += bytes.len() as u64;
        Ok(())
    }

    pub fn read(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        match self.file.as_ref().map_or(Ok(0), |file| file.read_at(buffer, offset)) {
            Ok(length) if length == buffer.len() => Ok(()),
            Ok(_) => Err(failure("read from", io::ErrorKind::UnexpectedEof.into())),
            Err(cause) => Err(failure("read from", cause)),
        }
    }
}
