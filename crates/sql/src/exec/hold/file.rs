//! A temporary file that is written at its end and read anywhere.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use surety_os::DiskFile;
use surety_os::task::{self, Pending};
use surety_types::{Error, Result, SqlState, bail};

use crate::session::Context;

/// Closing a file of this size frees so many blocks that it is left to a helper thread.
const SLOW_TO_CLOSE_BYTES: u64 = 1 << 20;

/// The file is made at the first write, and vanishes when this is dropped.
#[derive(Default)]
pub(super) struct SpillFile {
    file: Option<Arc<dyn DiskFile>>,
    length: u64,
    /// The connection's total, which `length` is part of.
    total: Option<Arc<AtomicU64>>,
    /// The last write, which gives its buffer back.
    writing: Option<Pending<io::Result<Vec<u8>>>>,
}

fn failure(action: &str, cause: io::Error) -> Error {
    let state = if cause.kind() == io::ErrorKind::StorageFull { SqlState::DISK_FULL } else { SqlState::IO_ERROR };
    Error::new(state, format!("could not {action} temporary file: {cause}"))
}

impl SpillFile {
    pub fn length(&self) -> u64 {
        self.length
    }

    /// Empties `bytes`, which are written while the caller goes on. [`SpillFile::settle`] must come before a read.
    pub fn append(&mut self, cx: &Context, bytes: &mut Vec<u8>) -> Result<()> {
        let total = self.total.get_or_insert_with(|| cx.spilled_bytes.clone()).clone();
        if let Some(limit) = cx.settings().temp_file_limit_bytes
            && total.load(Ordering::Relaxed) + bytes.len() as u64 > limit
        {
            let limit = limit / 1024;
            bail!(CONFIGURATION_LIMIT_EXCEEDED, "temporary file size exceeds \"temp_file_limit\" ({limit}kB)");
        }
        let file = match &self.file {
            Some(file) => file.clone(),
            None => self.file.insert(cx.disk().temporary().map_err(|cause| failure("create", cause))?).clone(),
        };
        let (offset, full) = (self.length, std::mem::replace(bytes, self.await_write()?));
        bytes.clear();
        self.length += full.len() as u64;
        total.fetch_add(full.len() as u64, Ordering::Relaxed);
        self.writing = Some(task::begin(move || file.write_at(&full, offset).map(|()| full)));
        Ok(())
    }

    fn await_write(&mut self) -> Result<Vec<u8>> {
        self.writing.take().map_or(Ok(Vec::new()), Pending::wait).map_err(|cause| failure("write to", cause))
    }

    /// Waits until all that was appended has been written.
    pub fn settle(&mut self) -> Result<()> {
        self.await_write().map(drop)
    }

    pub fn read(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        assert!(self.writing.is_none(), "a temporary file is read while it is written");
        match self.file.as_ref().map_or(Ok(0), |file| file.read_at(buffer, offset)) {
            Ok(length) if length == buffer.len() => Ok(()),
            Ok(_) => Err(failure("read from", io::ErrorKind::UnexpectedEof.into())),
            Err(cause) => Err(failure("read from", cause)),
        }
    }

    /// Has these bytes fetched from the device while the caller goes on.
    pub fn prefetch(&self, bytes: Range<u64>) {
        if let Some(file) = self.file.clone() {
            task::begin(move || file.prefetch(bytes));
        }
    }
}

impl Drop for SpillFile {
    fn drop(&mut self) {
        if let Some(total) = &self.total {
            total.fetch_sub(self.length, Ordering::Relaxed);
        }
        if let Some(file) = self.file.take().filter(|_| self.length >= SLOW_TO_CLOSE_BYTES) {
            task::begin(move || drop(file));
        }
    }
}
