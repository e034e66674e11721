//! What all pages share. Numbers are little-endian.
//!
//! | Offset | Bytes | Field |
//! |---|---|---|
//! | 0 | 4 | CRC32C of the rest of the page; set only on the way to disk |
//! | 4 | 4 | page number |
//! | 8 | 8 | file id |
//! | 16 | 8 | LSN of the last record that changed the page |
//! | 24 | 1 | format version |
//! | 25 | 1 | [`PageKind`] |

use crate::{FileId, Lsn};

/// The size of a page.
pub const PAGE_BYTES: usize = 8192;
const NUMBER: usize = 4;
const FILE: usize = NUMBER + 4;
const LSN: usize = FILE + 8;
const VERSION: usize = LSN + 8;
const KIND: usize = VERSION + 1;
pub(crate) const HEADER_BYTES: usize = KIND + 1;
const CURRENT_VERSION: u8 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PageKind {
    Heap = 1,
    Node = 2,
    /// A node that has left its tree.
    Free = 3,
    CommitLog = 4,
}

#[derive(Clone)]
#[repr(transparent)]
pub(crate) struct Page(pub(crate) [u8; PAGE_BYTES]);

impl Page {
    pub(crate) fn zeroed() -> Box<Page> {
        Box::new(Page([0; PAGE_BYTES]))
    }

    #[inline]
    pub(crate) fn field<const N: usize>(&self, at: usize) -> [u8; N] {
        *self.0[at..].first_chunk().expect("the field is inside the page")
    }

    #[inline]
    pub(crate) fn u16(&self, at: usize) -> u16 {
        u16::from_le_bytes(self.field(at))
    }

    #[inline]
    pub(crate) fn u32(&self, at: usize) -> u32 {
        u32::from_le_bytes(self.field(at))
    }

    #[inline]
    pub(crate) fn u64(&self, at: usize) -> u64 {
        u64::from_le_bytes(self.field(at))
    }

    #[inline]
    pub(crate) fn put(&mut self, at: usize, bytes: &[u8]) {
        self.0[at..at + bytes.len()].copy_from_slice(bytes);
    }

    /// Stores a count or an offset.
    #[inline]
    pub(crate) fn put_u16(&mut self, at: usize, value: usize) {
        self.put(at, &(value as u16).to_le_bytes());
    }

    pub(crate) fn number(&self) -> u32 {
        self.u32(NUMBER)
    }

    pub(crate) fn file(&self) -> FileId {
        FileId(self.u64(FILE))
    }

    pub(crate) fn lsn(&self) -> Lsn {
        Lsn(self.u64(LSN))
    }

    pub(crate) fn set_lsn(&mut self, lsn: Lsn) {
        self.put(LSN, &lsn.0.to_le_bytes());
    }

    pub(crate) fn is(&self, kind: PageKind) -> bool {
        self.0[KIND] == kind as u8
    }

    /// Gives the page its address, before its first format.
    pub(crate) fn assign(&mut self, file: FileId, number: u32) {
        self.put(NUMBER, &number.to_le_bytes());
        self.put(FILE, &file.0.to_le_bytes());
        self.set_lsn(Lsn(0));
        self.0[KIND] = 0;
    }

    /// Zeroes all but the address and the LSN.
    pub(crate) fn format(&mut self, kind: PageKind) {
        self.0[HEADER_BYTES..].fill(0);
        (self.0[VERSION], self.0[KIND]) = (CURRENT_VERSION, kind as u8);
    }

    pub(super) fn compute_checksum(&self) -> u32 {
        crc_fast::crc32_iscsi(&self.0[NUMBER..])
    }

    pub(super) fn stored_checksum(&self) -> u32 {
        self.u32(0)
    }

    /// Why these bytes from disk are not the page asked for, if they are not.
    pub(super) fn problem(&self, file: FileId, number: u32) -> Option<&'static str> {
        if self.stored_checksum() != self.compute_checksum() {
            Some("the page fails its checksum")
        } else if self.0[VERSION] != CURRENT_VERSION {
            Some("the page has an unknown format version")
        } else {
            ((self.file(), self.number()) != (file, number)).then_some("the page belongs elsewhere")
        }
    }
}
