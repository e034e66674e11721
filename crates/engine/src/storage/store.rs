//! Files of pages. One is created when its first page is written, and only so many are open at once.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use surety_os::sync::Gate;
use surety_os::{Access, Disk, DiskFile};

use super::chunked::Chunked;
use super::{PAGE_BYTES, Page};
use crate::error::io_error;
use crate::{Error, FileId, Result};

const OPEN_FILES_MAX: usize = 400;
/// Set in the ids of the commit log's files.
const COMMIT_LOG_BIT: u64 = 1 << 63;
const COMMIT_LOG_PREFIX: &str = "commits-";

/// One file of pages.
pub(crate) struct Store {
    pub(crate) id: FileId,
    /// Grows only under `growth`, and only once the new page's format is in the log.
    pages: AtomicU32,
    pub(super) growth: Mutex<()>,
    /// For each page, where the pool has it.
    pub(super) frames: Chunked<AtomicU32>,
    file: Mutex<Option<Arc<dyn DiskFile>>>,
    /// Held to open or remove the file, so that a late write cannot bring it back.
    naming: Gate,
    is_removed: AtomicBool,
}

impl Store {
    pub(crate) fn new(id: FileId, pages: u32) -> Arc<Store> {
        Arc::new(Store {
            id,
            pages: AtomicU32::new(pages),
            growth: Mutex::new(()),
            frames: Chunked::default(),
            file: Mutex::new(None),
            naming: Gate::default(),
            is_removed: AtomicBool::new(false),
        })
    }

    pub(crate) fn of_commit_log(number: u64) -> Arc<Store> {
        Store::new(FileId(COMMIT_LOG_BIT | number), 0)
    }

    #[inline]
    pub(crate) fn pages(&self) -> u32 {
        self.pages.load(Ordering::Acquire)
    }

    /// Counts every page whose format has been logged.
    pub(crate) fn logged_pages(&self) -> u32 {
        let _growth = self.growth.lock();
        self.pages()
    }

    pub(super) fn cover(&self, page: u32) {
        self.pages.fetch_max(page + 1, Ordering::AcqRel);
    }

    pub(crate) fn is_removed(&self) -> bool {
        self.is_removed.load(Ordering::Acquire)
    }

    pub(crate) fn path(&self) -> String {
        match self.id.0 & COMMIT_LOG_BIT {
            0 => format!("{}/{}", Folder::PATH, self.id.0),
            _ => format!("{}/{COMMIT_LOG_PREFIX}{}", Folder::PATH, self.id.0 ^ COMMIT_LOG_BIT),
        }
    }

    pub(crate) fn damage(&self, page: u32, problem: &str) -> Error {
        Error::Corrupt { path: self.path(), offset: offset(page), problem: problem.to_owned() }
    }
}

pub(super) fn offset(page: u32) -> u64 {
    u64::from(page) * PAGE_BYTES as u64
}

/// The folder that holds all stores.
pub(crate) struct Folder {
    pub(super) disk: Arc<dyn Disk>,
    /// Oldest first.
    open: Mutex<VecDeque<Weak<Store>>>,
}

impl Folder {
    pub(crate) const PATH: &str = "data";

    pub(crate) fn open(disk: Arc<dyn Disk>) -> Result<Folder> {
        disk.create_folder(Folder::PATH).map_err(io_error("create", Folder::PATH))?;
        Ok(Folder { disk, open: Mutex::default() })
    }

    /// `NotFound` also means that the store has been removed.
    pub(super) fn file(&self, store: &Arc<Store>, access: Access) -> io::Result<Arc<dyn DiskFile>> {
        if let Some(file) = store.file.lock().clone() {
            return Ok(file);
        }
        let _naming = store.naming.lock();
        if store.is_removed() {
            return Err(ErrorKind::NotFound.into());
        }
        let file = self.disk.open(&store.path(), access)?;
        *store.file.lock() = Some(file.clone());
        let mut open = self.open.lock();
        open.push_back(Arc::downgrade(store));
        if open.len() > OPEN_FILES_MAX
            && let Some(oldest) = open.pop_front().and_then(|oldest| oldest.upgrade())
        {
            oldest.file.lock().take();
        }
        Ok(file)
    }

    /// Reads and verifies a page.
    pub(crate) fn read(&self, store: &Arc<Store>, number: u32, page: &mut Page) -> Result<()> {
        let length = match self.file(store, Access::Existing).and_then(|file| file.read_at(&mut page.0, offset(number)))
        {
            Err(error) if error.kind() == ErrorKind::NotFound && !store.is_removed() => 0,
            read => read.map_err(|error| io_error("read", &store.path())(error))?,
        };
        let problem = if length < PAGE_BYTES { Some("the page is missing") } else { page.problem(store.id, number) };
        problem.map_or(Ok(()), |problem| Err(store.damage(number, problem)))
    }

    /// The removal need not be durable, nor even succeed: the next start removes what no table owns.
    pub(super) fn remove(&self, store: &Store) {
        let _naming = store.naming.lock();
        store.is_removed.store(true, Ordering::Release);
        store.file.lock().take();
        self.remove_path(&store.path());
    }

    fn remove_path(&self, path: &str) {
        if let Err(error) = self.disk.remove(path)
            && error.kind() != ErrorKind::NotFound
        {
            tracing::warn!("{}", io_error("remove", path)(error));
        }
    }

    /// Removes the stores that `is_known` does not claim.
    pub(crate) fn remove_orphans(&self, is_known: impl Fn(FileId) -> bool) -> Result<()> {
        for name in self.disk.list(Folder::PATH).map_err(io_error("list", Folder::PATH))? {
            let (number, kind) =
                name.strip_prefix(COMMIT_LOG_PREFIX).map_or((&name[..], 0), |number| (number, COMMIT_LOG_BIT));
            if number.parse().is_ok_and(|number: u64| !is_known(FileId(kind | number))) {
                self.remove_path(&format!("{}/{name}", Folder::PATH));
            }
        }
        Ok(())
    }
}
