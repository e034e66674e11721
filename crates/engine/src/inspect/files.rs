//! What the checks of heaps and trees share.

use std::ops::Range;
use std::sync::Arc;

use surety_os::Disk;

use crate::files::{Extent, File};
use crate::recovery::Saved;
use crate::storage::{Folder, PAGE_BYTES, Page, Store};
use crate::{Engine, Error, FileId, Index, Result, Table};

/// Hears of each thing that is wrong. The check goes on afterwards.
pub type Flaws<'a> = &'a mut dyn FnMut(Error);

pub(crate) fn flaw_at(store: &Store, page: u32, problem: impl std::fmt::Display) -> Error {
    store.damage(page, &format!("page {page}: {problem}"))
}

/// Each of `taken` must have its own part of the page, from `upper` on.
pub(crate) fn overlap_flaw(mut taken: Vec<Range<usize>>, upper: usize) -> Option<&'static str> {
    taken.sort_unstable_by_key(|range| range.start);
    if taken.iter().any(|range| range.start < upper || range.end > PAGE_BYTES) {
        return Some("an item lies outside the page's used space");
    }
    taken.array_windows().any(|[first, next]| first.end > next.start).then_some("two items overlap")
}

/// A file that has pages.
pub enum StoredFile {
    Table(Table),
    Index(Index),
}

impl Engine {
    /// All of them, also those whose creation has not committed.
    pub fn stored_files(&self) -> Vec<(FileId, StoredFile)> {
        let stored = |(id, _, file)| match file {
            File::Table(heaps) => Some((id, StoredFile::Table(Table { core: self.0.clone(), heaps }))),
            File::Index(tree) => Some((id, StoredFile::Index(Index { core: self.0.clone(), tree }))),
            File::Counter(_) => None,
        };
        self.0.files.all().into_iter().filter_map(stored).collect()
    }
}

/// For a folder that cannot be recovered: reads the pages that its last checkpoint wrote, and gives their number. A file
/// that is gone may have been dropped since.
pub fn verify_saved_pages(disk: Arc<dyn Disk>, flaws: Flaws) -> Result<u64> {
    let Some(saved) = Saved::read(&*disk)? else { return Ok(0) };
    let (folder, mut page, mut count) = (Folder::open(disk.clone())?, Page::zeroed(), 0);
    let stores = saved.files.iter().flat_map(|&(id, _, extent)| match extent {
        Extent::Table { pages, overflow_pages, .. } => [(id, pages), (FileId(id.0 + 1), overflow_pages)],
        Extent::Index { pages } => [(id, pages), (id, 0)],
        Extent::Counter(_) => [(id, 0); 2],
    });
    for store in stores.map(|(id, pages)| Store::new(id, pages)) {
        if disk.open(&store.path(), surety_os::Access::Existing).is_ok() {
            (0..store.pages()).filter_map(|number| folder.read(&store, number, &mut page).err()).for_each(&mut *flaws);
            count += u64::from(store.pages());
        }
    }
    Ok(count)
}
