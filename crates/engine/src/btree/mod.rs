//! Indexes: B-link trees of (key, row id) entries, ordered as bytes. The root is page 0.
//!
//! 1. A search latches one node at a time. If a split has moved its place to the right, it follows the link.
//! 2. Splits and merges happen one at a time, under `Tree::shape`. Each is one record that includes the parent, so
//!    no crash leaves one half done. They latch the parent, then the left node, then the right. Their operations
//!    are logged in an order that a standby's readers can meet one by one.
//! 3. A merge frees a node for reuse, so it raises `Tree::merges`, and a search that sees that change starts again.
//! 4. A scan remembers a key and never a page.

mod build;
mod inspect;
mod node;
mod op;
mod scan;
mod split;
mod unique;
mod vacuum;

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Deref;
use std::sync::atomic::{AtomicU16, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;
use surety_os::sync::Gate;
use surety_os::task;

pub use build::IndexBuilder;
pub(crate) use inspect::node_flaw;
use node::{CAPACITY_BYTES, CHILD_BYTES, ITEM_OVERHEAD_BYTES, Node, Seek, split_item};
pub(crate) use op::NodeOp;
pub use scan::{Direction, IndexScan};
pub(crate) use unique::KeyGates;

use crate::engine::Core;
use crate::record::Change;
use crate::storage::{Page, Store, WriteGuard};
use crate::{Error, FileId, Result, RowId, Session, Snapshot, TxnId};

/// Longer index keys give [`Error::LimitExceeded`].
pub const KEY_MAX_BYTES: usize = 2700;
// Two of the largest items and a high key fit a node, so every split makes progress.
const _: () = assert!(3 * (KEY_MAX_BYTES + RowId::BYTES + CHILD_BYTES + ITEM_OVERHEAD_BYTES) <= CAPACITY_BYTES);
const ROOT: u32 = 0;

/// The nodes that have left a tree.
#[derive(Default)]
struct FreeNodes {
    pages: BTreeSet<u32>,
    /// After a start, the first vacuum finds them again.
    is_complete: bool,
}

pub(crate) struct Tree {
    /// With no pages, the tree is empty.
    pub(crate) store: Arc<Store>,
    shape: Gate<FreeNodes>,
    merges: AtomicU64,
    /// As last seen. It saves latching the root twice when that is the node sought.
    root_level: AtomicU16,
    /// If it was built over chains of versions: by whom, and at which generation of snapshots.
    built_over_chains: OnceLock<(TxnId, u64)>,
}

impl Tree {
    pub(crate) fn new(store: Arc<Store>) -> Tree {
        let (shape, merges, root_level, built_over_chains) = Default::default();
        Tree { store, shape, merges, root_level, built_over_chains }
    }

    pub(crate) fn hide_from_snapshots_before(&self, builder: TxnId, generation: u64) {
        self.built_over_chains.get_or_init(|| (builder, generation));
    }

    /// Comes before a node is freed, under its latch.
    pub(crate) fn restart_searches(&self) {
        self.merges.fetch_add(1, Ordering::SeqCst);
    }
}

/// A handle of an index. Cheap to clone. No key may be a proper prefix of another.
///
/// Entries say nothing of visibility: use [`Table::fetch`](crate::Table::fetch).
#[derive(Clone)]
pub struct Index {
    pub(crate) core: Arc<Core>,
    pub(crate) tree: Arc<Tree>,
}

impl fmt::Debug for Index {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Index({})", self.id().0)
    }
}

type Entry = SmallVec<[u8; 64]>;

fn entry(key: &[u8], id: RowId) -> Result<Entry> {
    if key.len() > KEY_MAX_BYTES {
        return Err(Error::LimitExceeded(format!("index row size {} exceeds maximum {KEY_MAX_BYTES}", key.len())));
    }
    let mut entry = Entry::from_slice(key);
    entry.extend_from_slice(&id.to_bytes());
    Ok(entry)
}

#[inline]
fn split_entry(entry: &[u8]) -> (&[u8], RowId) {
    let (key, id) = entry.split_last_chunk().expect("an entry ends with its row id");
    (key, RowId::from_bytes(*id))
}

impl Index {
    pub fn id(&self) -> FileId {
        self.tree.store.id
    }

    pub fn pages(&self) -> u32 {
        self.tree.store.pages()
    }

    /// False if the snapshot is older than the index and could miss rows through it.
    #[inline]
    pub fn is_usable_by(&self, snapshot: &Snapshot) -> bool {
        self.tree.built_over_chains.get().is_none_or(|&(builder, generation)| {
            if snapshot.taker == builder {
                snapshot.view().generation >= generation
            } else {
                snapshot.view().has_ended(builder)
            }
        })
    }

    pub fn insert(&self, session: &mut Session, key: &[u8], id: RowId) -> Result<()> {
        self.insert_if(session, &entry(key, id)?, |_, _, _| true).map(drop)
    }

    /// Inserts if `allows` the leaf, the position in it and its low bound.
    fn insert_if(
        &self,
        session: &mut Session,
        entry: &[u8],
        allows: impl Fn(Node<'_>, usize, &[u8]) -> bool,
    ) -> Result<bool> {
        self.core.wal.reserve(entry.len())?;
        self.plant(&mut session.record)?;
        loop {
            let mut leaf = self.descend(Seek::At(entry), 0, &mut session.scratch, |page| self.write(page))?;
            let position = Node(&leaf).position(Seek::At(entry));
            if !allows(Node(&leaf), position, &session.scratch) {
                return Ok(false);
            }
            if Node(&leaf).fits(entry.len()) {
                let op = NodeOp::Insert { position: position as u16, item: entry };
                Change::begin(&mut session.record).node(&mut leaf, op).log(&self.core.wal, [&mut leaf]);
                return Ok(true);
            }
            drop(leaf);
            self.make_room(&mut self.tree.shape.lock(), entry, 0, entry.len(), &mut session.record)?;
        }
    }

    fn read(&self, page: u32) -> Result<impl Deref<Target = Page>> {
        self.core.pool.read(&self.tree.store, page)
    }

    fn write(&self, page: u32) -> Result<WriteGuard<'_>> {
        self.core.pool.write(&self.tree.store, page)
    }

    /// Latches the node at `level` that covers `seek`, and leaves the lowest key that it covers in `low`. The tree must
    /// have that level.
    #[inline]
    fn descend<Guard: Deref<Target = Page>>(
        &self,
        seek: Seek<'_>,
        level: u16,
        low: &mut Vec<u8>,
        latch: impl Fn(u32) -> Result<Guard>,
    ) -> Result<Guard> {
        loop {
            let merges = self.tree.merges.load(Ordering::SeqCst);
            let (mut page, mut expected_level) = (ROOT, self.tree.root_level.load(Ordering::Relaxed));
            low.clear();
            loop {
                let (mut sought, passing) =
                    if expected_level == level { (Some(latch(page)?), None) } else { (None, Some(self.read(page)?)) };
                if self.tree.merges.load(Ordering::SeqCst) != merges {
                    break;
                }
                let node = Node(sought.as_deref().or(passing.as_deref()).expect("one is latched"));
                let mut follow = |bound: &[u8], next| {
                    if !bound.is_empty() {
                        low.clear();
                        low.extend_from_slice(bound);
                    }
                    page = next;
                };
                if node.level() != expected_level {
                    expected_level = node.level();
                    self.tree.root_level.store(expected_level, Ordering::Relaxed);
                } else if let Some(sibling) = node.sibling().filter(|sibling| seek.has_reached(sibling.high)) {
                    follow(sibling.high, sibling.page);
                } else if expected_level > level {
                    let (separator, child) = split_item(node.item(node.position(seek) - 1));
                    follow(separator, child);
                    expected_level -= 1;
                } else {
                    return Ok(sought.take().expect("the tree has this level"));
                }
                drop((sought, passing));
                task::race_point("tree-descent");
            }
        }
    }
}
