//! Copying a file's pages while they are being written, for a backup.

use std::io::ErrorKind;
use std::ops::Range;
use std::sync::Arc;

use surety_os::{Access, DiskFile};

use super::store::offset;
use super::{PAGE_BYTES, Page, Pool, Store};
use crate::Result;
use crate::error::io_error;

pub(crate) struct PageCopier {
    store: Arc<Store>,
    file: Arc<dyn DiskFile>,
    pages: Range<u32>,
}

impl Pool {
    /// Of the first `pages`, which a checkpoint must have written. `None` if the store has been removed.
    pub(crate) fn copier(&self, store: Arc<Store>, pages: u32) -> Result<Option<PageCopier>> {
        match self.folder.file(&store, Access::Existing) {
            Ok(file) => Ok(Some(PageCopier { store, file, pages: 0..pages })),
            Err(error) if error.kind() == ErrorKind::NotFound && store.is_removed() => Ok(None),
            Err(error) => Err(io_error("open", &store.path())(error)),
        }
    }
}

impl PageCopier {
    /// Appends up to `most` verified pages. False if none are left.
    pub(crate) fn copy(&mut self, pool: &Pool, most: u32, out: &mut Vec<u8>) -> Result<bool> {
        let (first, at) = (self.pages.start, out.len());
        self.pages.start = self.pages.end.min(first.saturating_add(most));
        out.resize(at + (self.pages.start - first) as usize * PAGE_BYTES, 0);
        if self.read(first, &mut out[at..]).is_err() {
            // The read may have met a write. With the writer held off, what is wrong is damaged.
            let mut writer = pool.writer.lock();
            writer.finish(&pool.folder, &pool.wal)?;
            self.read(first, &mut out[at..])?;
        }
        Ok(out.len() > at)
    }

    fn read(&self, first: u32, bytes: &mut [u8]) -> Result<()> {
        self.file.read_at(bytes, offset(first)).map_err(io_error("read", &self.store.path()))?;
        let mut page = Page::zeroed();
        for (number, copy) in (first..).zip(bytes.chunks_exact(PAGE_BYTES)) {
            page.0.copy_from_slice(copy);
            if let Some(problem) = page.problem(self.store.id, number).filter(|_| !self.store.is_removed()) {
                return Err(self.store.damage(number, problem));
            }
        }
        Ok(())
    }
}
