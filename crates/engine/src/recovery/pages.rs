//! Replaying the operations of a record on one page. The page's LSN is tested once for all of them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::btree::NodeOp;
use crate::engine::Core;
use crate::files::{File, Files};
use crate::record::PageOp;
use crate::{Error, FileId, Lsn, Result};

const FILES_REMEMBERED_MAX: usize = 4096;

/// Pages that could not be read. That is an error, unless the log goes on to drop their file or to format them.
#[derive(Default)]
pub(super) struct Unreadable {
    pages: Mutex<BTreeMap<(FileId, u32), Error>>,
    was_ever_used: AtomicBool,
}

impl Unreadable {
    #[inline]
    fn look<R: Default>(&self, look: impl FnOnce(&mut BTreeMap<(FileId, u32), Error>) -> R) -> R {
        if self.was_ever_used.load(Ordering::Acquire) { look(&mut self.pages.lock()) } else { R::default() }
    }

    pub(super) fn forget_dropped(&self, files: &Files) {
        self.look(|pages| pages.retain(|(file, _), _| files.store(*file).is_some()));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.look(|pages| pages.len()) == 0
    }

    pub(super) fn check(&self) -> Result<()> {
        self.look(BTreeMap::pop_first).map_or(Ok(()), |(_, damage)| Err(damage))
    }
}

/// Saves locking the registry for each record.
#[derive(Default)]
pub(super) struct FileCache(HashMap<FileId, Option<File>>);

impl FileCache {
    /// `id` may be that of a table's out-of-line values.
    #[inline]
    pub(super) fn get(&mut self, files: &Files, id: FileId) -> Option<&File> {
        if self.0.len() > FILES_REMEMBERED_MAX {
            self.0.clear();
        }
        self.0.entry(id).or_insert_with(|| files.owner(id)).as_ref()
    }
}

pub(super) struct Pages {
    core: Arc<Core>,
    files: FileCache,
    pub(super) unreadable: Arc<Unreadable>,
}

impl Pages {
    pub(super) fn new(core: Arc<Core>, unreadable: Arc<Unreadable>) -> Pages {
        Pages { core, files: FileCache::default(), unreadable }
    }

    pub(super) fn apply(&mut self, lsn: Lsn, address: (FileId, u32), ops: &[PageOp<'_>]) -> Result<()> {
        let (pool, (id, number)) = (&self.core.pool, address);
        let Some(file) = self.files.get(&self.core.files, id) else { return Ok(()) };
        let Some(store) = file.store(id).filter(|store| !store.is_removed()) else { return Ok(()) };
        let mut page = if ops[0].is_format() {
            self.unreadable.look(|pages| pages.remove(&address));
            pool.write_without_reading(store, number)?
        } else if self.unreadable.look(|pages| pages.contains_key(&address)) {
            return Ok(());
        } else {
            match pool.write(store, number) {
                Err(damage @ Error::Corrupt { .. }) => {
                    self.unreadable.pages.lock().insert(address, damage);
                    self.unreadable.was_ever_used.store(true, Ordering::Release);
                    return Ok(());
                }
                latched => latched?,
            }
        };
        if page.lsn() < lsn {
            // The parent no longer points here, but a standby's reader may be on its way.
            if let (File::Index(tree), PageOp::Node(NodeOp::Free)) = (file, ops[0]) {
                tree.restart_searches();
            }
            if ops.iter().try_for_each(|op| op.apply(page.change())).is_none() {
                return Err(store.damage(number, &format!("the page does not fit the log record that ends at {lsn}")));
            }
            page.stamp(lsn);
        }
        Ok(())
    }
}
