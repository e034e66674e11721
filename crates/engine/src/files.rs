//! Which tables, indexes and counters exist. Ids are even: a table's out-of-line values have the odd id after its own.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::RwLock;

use crate::btree::Tree;
use crate::counter::CounterCell;
use crate::heap::{Backlog, Heaps};
use crate::storage::{Pool, Store};
use crate::{CounterState, FileId, TxnId};

pub(crate) const ROOT_TABLE: FileId = FileId(2);
pub(crate) const ROOT_INDEX: FileId = FileId(4);
pub(crate) const ROOT_COUNTER: FileId = FileId(6);
pub(crate) const FIRST_FREE: FileId = FileId(8);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FileKind {
    Table = 1,
    Index = 2,
    Counter = 3,
}

impl FileKind {
    pub(crate) fn from_byte(byte: u8) -> Option<FileKind> {
        [FileKind::Table, FileKind::Index, FileKind::Counter].into_iter().find(|kind| *kind as u8 == byte)
    }
}

/// What a checkpoint saves of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Extent {
    Table { pages: u32, overflow_pages: u32, backlog: Backlog },
    Index { pages: u32 },
    Counter(CounterState),
}

impl Extent {
    pub(crate) fn empty(kind: FileKind) -> Extent {
        match kind {
            FileKind::Table => Extent::Table { pages: 0, overflow_pages: 0, backlog: Backlog::NONE },
            FileKind::Index => Extent::Index { pages: 0 },
            FileKind::Counter => Extent::Counter(CounterState { value: 0, is_called: false }),
        }
    }
}

#[derive(Clone)]
pub(crate) enum File {
    Table(Arc<Heaps>),
    Index(Arc<Tree>),
    Counter(Arc<CounterCell>),
}

impl File {
    fn stores(&self) -> impl Iterator<Item = &Arc<Store>> {
        let stores = match self {
            File::Table(heaps) => [Some(&heaps.main.store), Some(&heaps.overflow.store)],
            File::Index(tree) => [Some(&tree.store), None],
            File::Counter(_) => [None, None],
        };
        stores.into_iter().flatten()
    }

    pub(crate) fn store(&self, id: FileId) -> Option<&Arc<Store>> {
        self.stores().find(|store| store.id == id)
    }

    /// Covers every record logged so far.
    pub(crate) fn extent(&self) -> Extent {
        match self {
            File::Table(heaps) => Extent::Table {
                pages: heaps.main.store.logged_pages(),
                overflow_pages: heaps.overflow.store.logged_pages(),
                backlog: heaps.ledger.backlog(),
            },
            File::Index(tree) => Extent::Index { pages: tree.store.logged_pages() },
            File::Counter(counter) => Extent::Counter(counter.logged()),
        }
    }
}

/// Files that have left the registry, and still take space.
#[must_use]
#[derive(Default)]
pub(crate) struct Dropped(Vec<File>);

impl Dropped {
    /// Only once no recovery can bring them back: their drop is durable, or their creator has aborted.
    pub(crate) fn remove(self, pool: &Pool) {
        self.0.iter().flat_map(File::stores).for_each(|store| pool.remove(store));
    }
}

struct Registry {
    /// With the transaction that created each.
    files: BTreeMap<FileId, (TxnId, File)>,
    next: FileId,
}

/// It changes only while the state of transactions is locked.
pub(crate) struct Files(RwLock<Registry>);

impl Files {
    pub(crate) fn new(next: FileId) -> Files {
        Files(RwLock::new(Registry { files: BTreeMap::new(), next }))
    }

    pub(crate) fn next_id(&self) -> FileId {
        self.0.read().next
    }

    /// No transaction after `newest_writer` has written to it.
    pub(crate) fn add(&self, id: FileId, creator: TxnId, extent: Extent, newest_writer: TxnId) {
        let file = match extent {
            Extent::Table { pages, overflow_pages, backlog } => {
                let stores = [Store::new(id, pages), Store::new(FileId(id.0 + 1), overflow_pages)];
                File::Table(Arc::new(Heaps::new(stores, backlog, newest_writer)))
            }
            Extent::Index { pages } => File::Index(Arc::new(Tree::new(Store::new(id, pages)))),
            Extent::Counter(state) => File::Counter(Arc::new(CounterCell::new(id, state))),
        };
        let mut registry = self.0.write();
        registry.files.insert(id, (creator, file));
        registry.next = registry.next.max(FileId(id.0 + 2));
    }

    pub(crate) fn get(&self, id: FileId) -> Option<File> {
        self.0.read().files.get(&id).map(|(_, file)| file.clone())
    }

    /// The file that the store with this id belongs to.
    pub(crate) fn owner(&self, id: FileId) -> Option<File> {
        self.get(FileId(id.0 & !1))
    }

    pub(crate) fn store(&self, id: FileId) -> Option<Arc<Store>> {
        self.owner(id)?.store(id).cloned()
    }

    pub(crate) fn take(&self, ids: &[FileId]) -> Dropped {
        Dropped(ids.iter().filter_map(|id| self.0.write().files.remove(id)).map(|(_, file)| file).collect())
    }

    pub(crate) fn all(&self) -> Vec<(FileId, TxnId, File)> {
        self.0.read().files.iter().map(|(id, (creator, file))| (*id, *creator, file.clone())).collect()
    }
}
