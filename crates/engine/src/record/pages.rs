//! Records that change pages. A record is atomic, and each of its operations needs only its own page.
//!
//! ```text
//! operation = kind:u8 file page fields        kinds 0x10 to 0x1f are the heap's, 0x20 to 0x2f the B-tree's
//!           | (0x80 | kind) fields            on the same page as the operation before
//! ```
//!
//! Live work and replay change a page through the same function, [`PageOp::apply`].

use surety_wal::Wal;

use crate::FileId;
use crate::btree::NodeOp;
use crate::codec::{Input, put_varint};
use crate::heap::HeapOp;
use crate::storage::{Page, WriteGuard};

const SAME_PAGE: u8 = 0x80;

#[derive(Clone, Copy, Debug)]
pub(crate) enum PageOp<'a> {
    Heap(HeapOp<'a>),
    Node(NodeOp<'a>),
}

impl PageOp<'_> {
    /// Writes the fields.
    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        match self {
            PageOp::Heap(op) => op.encode(out),
            PageOp::Node(op) => op.encode(out),
        }
    }

    /// `None` if the operation does not fit the page.
    #[inline]
    pub(crate) fn apply(&self, page: &mut Page) -> Option<()> {
        match self {
            PageOp::Heap(op) => op.apply(page),
            PageOp::Node(op) => op.apply(page),
        }
    }

    /// Whether the page's earlier contents do not matter.
    pub(crate) fn is_format(&self) -> bool {
        matches!(self, PageOp::Heap(HeapOp::Format) | PageOp::Node(NodeOp::Format { .. } | NodeOp::Free))
    }
}

/// A record in the making, whose operations are applied as they are added.
pub(crate) struct Change<'a> {
    record: &'a mut Vec<u8>,
    last_page: Option<(FileId, u32)>,
}

impl<'a> Change<'a> {
    #[inline]
    pub(crate) fn begin(record: &'a mut Vec<u8>) -> Change<'a> {
        record.clear();
        Change { record, last_page: None }
    }

    #[inline]
    pub(crate) fn heap(&mut self, page: &mut WriteGuard<'_>, op: HeapOp<'_>) -> &mut Self {
        self.add(page, op.kind(), PageOp::Heap(op));
        op.encode(self.record);
        self
    }

    pub(crate) fn node(&mut self, page: &mut WriteGuard<'_>, op: NodeOp<'_>) -> &mut Self {
        self.add(page, op.kind(), PageOp::Node(op));
        op.encode(self.record);
        self
    }

    /// Applying comes first, so that an operation that cannot be applied stops the engine and never reaches the log.
    #[inline]
    fn add(&mut self, page: &mut WriteGuard<'_>, kind: u8, op: PageOp<'_>) {
        op.apply(page.change()).expect("the operation was made for this page");
        let address = (page.file(), page.number());
        if self.last_page.replace(address) == Some(address) {
            self.record.push(SAME_PAGE | kind);
        } else {
            self.record.push(kind);
            put_varint(self.record, address.0.0);
            put_varint(self.record, address.1.into());
        }
    }

    /// Appends the record, and gives its length. `pages` are all that it changed.
    #[inline]
    pub(crate) fn log<const N: usize>(&mut self, wal: &Wal, pages: [&mut WriteGuard<'_>; N]) -> usize {
        let lsn = wal.append(self.record);
        pages.into_iter().for_each(|page| page.stamp(lsn));
        self.record.len()
    }
}

/// The operations of a record. Those on one page follow each other.
pub(crate) struct PageOps<'a>(Input<'a>);

impl<'a> PageOps<'a> {
    pub(crate) fn new(record: &'a [u8]) -> PageOps<'a> {
        PageOps(Input(record))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The next page, with all the record's operations on it, and their bytes. `None` if the record is malformed.
    #[inline]
    pub(crate) fn next_page(&mut self, ops: &mut impl Extend<PageOp<'a>>) -> Option<((FileId, u32), &'a [u8])> {
        let start = self.0.0;
        let mut kind = self.0.byte()?;
        let address = (FileId(self.0.number()?), self.0.number()?);
        loop {
            ops.extend([match kind >> 4 {
                1 => PageOp::Heap(HeapOp::decode(kind, &mut self.0)?),
                2 => PageOp::Node(NodeOp::decode(kind, &mut self.0)?),
                _ => return None,
            }]);
            if self.0.0.first().is_none_or(|next| next & SAME_PAGE == 0) {
                return Some((address, &start[..start.len() - self.0.0.len()]));
            }
            kind = self.0.byte()? ^ SAME_PAGE;
        }
    }
}
