//! Base backups, which start at once: one is the last checkpoint's state, and the pages that this state counts.
//!
//! The pages are copied while they change, each verified. Replay from the checkpoint's mark brings them to one moment,
//! and makes all pages and files that came later. The state goes last, with the position that replay must reach, so a
//! backup that was cut short does not open. The double-write file is left out: no copied page is torn.

use std::collections::VecDeque;
use std::sync::Arc;

use super::retention::BackupHold;
use crate::files::Extent;
use crate::recovery::{STATE, Saved};
use crate::storage::{Folder, PAGE_BYTES, PageCopier, Store};
use crate::txn::CommitLog;
use crate::{Engine, Error, FileId, Lsn, Result};

const CHUNK_PAGES: u32 = 32;

/// A backup under way. Its log is kept until it is dropped.
pub struct Backup {
    engine: Engine,
    saved: Saved,
    waiting: VecDeque<(Arc<Store>, u32)>,
    copying: Option<PageCopier>,
    total_bytes: u64,
    _hold: BackupHold,
}

/// The last file of a backup.
pub struct BackupEnd {
    /// A restore needs the log up to here.
    pub lsn: Lsn,
    pub path: &'static str,
    pub bytes: Vec<u8>,
}

impl Engine {
    pub fn begin_backup(&self) -> Result<Backup> {
        let hold = BackupHold::take(self);
        let saved = Saved::read(self.0.disk.as_ref())?
            .ok_or_else(|| Error::Unusable(format!("file \"{}\" is missing", STATE.path)))?;
        let mut waiting = VecDeque::from(CommitLog::files(saved.commit_log_cut, saved.next_txn));
        for &(id, _, extent) in &saved.files {
            let counts = match extent {
                Extent::Table { pages, overflow_pages, .. } => [pages, overflow_pages],
                Extent::Index { pages } => [pages, 0],
                Extent::Counter(_) => continue,
            };
            // A file that has been dropped since is not needed: replay will come to its drop.
            let stores = (id.0..).zip(counts).filter_map(|(id, pages)| Some((self.0.files.store(FileId(id))?, pages)));
            waiting.extend(stores.filter(|(_, pages)| *pages > 0));
        }
        let total_bytes = waiting.iter().map(|(_, pages)| u64::from(*pages) * PAGE_BYTES as u64).sum();
        Ok(Backup { engine: self.clone(), saved, waiting, copying: None, total_bytes, _hold: hold })
    }
}

impl Backup {
    /// The folders that a restored data folder has.
    pub const FOLDERS: [&str; 2] = [Folder::PATH, surety_wal::FOLDER];

    /// A restore needs the log from here on.
    pub fn start(&self) -> Lsn {
        self.saved.redo.lsn
    }

    /// The timeline on which to ask for that log.
    pub fn timeline(&self) -> u32 {
        self.engine.timeline()
    }

    pub fn total_bytes(&self) -> u64 {
        self.total_bytes
    }

    /// The path and size of the next file, whose bytes [`Backup::read`] then gives.
    pub fn next_file(&mut self) -> Result<Option<(String, u64)>> {
        while let Some((store, pages)) = self.waiting.pop_front() {
            let path = store.path();
            self.copying = self.engine.0.pool.copier(store, pages)?;
            if self.copying.is_some() {
                return Ok(Some((path, u64::from(pages) * PAGE_BYTES as u64)));
            }
        }
        Ok(None)
    }

    /// Appends the next chunk of the file. False, with nothing appended, at its end.
    pub fn read(&mut self, out: &mut Vec<u8>) -> Result<bool> {
        self.copying.as_mut().map_or(Ok(false), |copier| copier.copy(&self.engine.0.pool, CHUNK_PAGES, out))
    }

    /// Comes after the last file. On a primary it finishes the segment, so that the backup's log gets archived.
    pub fn finish(&mut self) -> Result<BackupEnd> {
        let lsn = if self.engine.is_in_recovery() {
            self.engine.flush_lsn()
        } else {
            let lsn = self.engine.create_restore_point("")?;
            self.engine.switch_segment().map(|_| lsn)?
        };
        (self.saved.consistent_at, self.saved.history) = (lsn, self.engine.0.wal.history());
        Ok(BackupEnd { lsn, path: STATE.path, bytes: self.saved.encode() })
    }
}
