//! The numbers that name things.

use std::fmt;

/// A transaction or subtransaction, numbered at its first write. Ids never wrap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TxnId(pub u64);

impl TxnId {
    pub(crate) const NONE: TxnId = TxnId(0);
    pub(crate) const FIRST: TxnId = TxnId(1);
}

/// A table, index or counter. Once the log has durably named an id, it never recurs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileId(pub u64);

/// Where a row version is stored. Slots count from zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RowId {
    pub page: u32,
    pub slot: u16,
}

impl RowId {
    pub const BYTES: usize = 6;

    /// Big-endian, so that the bytes sort as the ids do.
    pub fn to_bytes(self) -> [u8; RowId::BYTES] {
        let ([a, b, c, d], [e, f]) = (self.page.to_be_bytes(), self.slot.to_be_bytes());
        [a, b, c, d, e, f]
    }

    pub fn from_bytes([a, b, c, d, e, f]: [u8; RowId::BYTES]) -> RowId {
        RowId { page: u32::from_be_bytes([a, b, c, d]), slot: u16::from_be_bytes([e, f]) }
    }
}

/// A connection, as users see it (PostgreSQL's process id).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ConnectionId(pub u32);

impl fmt::Display for TxnId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
