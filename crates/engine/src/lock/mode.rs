//! What can be locked, in which modes, and which modes conflict. The modes are PostgreSQL's.

use crate::{FileId, RowId, TxnId};

/// The modes of tables and other objects. Shared and exclusive advisory locks are `Share` and `Exclusive`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum LockMode {
    AccessShare,
    RowShare,
    RowExclusive,
    ShareUpdateExclusive,
    Share,
    ShareRowExclusive,
    Exclusive,
    AccessExclusive,
}

impl LockMode {
    pub(crate) const ALL: [LockMode; 8] = {
        use LockMode::*;
        [
            AccessShare,
            RowShare,
            RowExclusive,
            ShareUpdateExclusive,
            Share,
            ShareRowExclusive,
            Exclusive,
            AccessExclusive,
        ]
    };

    pub(crate) fn bit(self) -> u8 {
        1 << self as u8
    }

    /// The bits of the modes that this one conflicts with.
    pub(crate) fn conflicts(self) -> u8 {
        match self {
            LockMode::AccessShare => 0b1000_0000,
            LockMode::RowShare => 0b1100_0000,
            LockMode::RowExclusive => 0b1111_0000,
            LockMode::ShareUpdateExclusive => 0b1111_1000,
            LockMode::Share => 0b1110_1100,
            LockMode::ShareRowExclusive => 0b1111_1100,
            LockMode::Exclusive => 0b1111_1110,
            LockMode::AccessExclusive => 0b1111_1111,
        }
    }

    /// Weak modes never conflict with each other.
    pub(crate) fn is_weak(self) -> bool {
        self <= LockMode::RowExclusive
    }

    /// Strong modes conflict with some weak one.
    pub(crate) fn is_strong(self) -> bool {
        self >= LockMode::Share
    }
}

/// The strengths of a row lock, weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum RowLock {
    KeyShare,
    Share,
    NoKeyUpdate,
    Update,
}

impl RowLock {
    pub(crate) const ALL: [RowLock; 4] = [RowLock::KeyShare, RowLock::Share, RowLock::NoKeyUpdate, RowLock::Update];

    /// The mode with the same conflicts, in which waiters for a row queue.
    pub(crate) fn mode(self) -> LockMode {
        match self {
            RowLock::KeyShare => LockMode::AccessShare,
            RowLock::Share => LockMode::RowShare,
            RowLock::NoKeyUpdate => LockMode::Exclusive,
            RowLock::Update => LockMode::AccessExclusive,
        }
    }

    pub(crate) fn conflicts_with(self, other: RowLock) -> bool {
        self.mode().conflicts() & other.mode().bit() != 0
    }
}

/// Something to lock or wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum LockTag {
    /// A table or any other catalog object, under an id of the caller's choice that is unique in the server.
    Object(u64),
    /// `pair` tells a key made of two 32-bit numbers from a 64-bit one.
    Advisory { database: u32, key: u64, pair: bool },
    /// The queue for a row. The engine takes these itself.
    Row(FileId, RowId),
    /// The end of a transaction. The engine waits for these itself.
    Transaction(TxnId),
}

impl LockTag {
    /// Whether a standby must take this lock too, to commit the transaction that held it.
    pub(crate) fn shuts_out_readers(self, mode: LockMode) -> bool {
        matches!(self, LockTag::Object(_)) && mode == LockMode::AccessExclusive
    }
}

/// When a lock is given up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockScope {
    /// When the transaction ends, or rolls back to a savepoint made before it.
    Transaction,
    /// After as many unlocks as locks, or when the session ends.
    Session,
}

/// What to do when a lock is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfLocked {
    Wait,
    /// Return [`Error::LockNotAvailable`](crate::Error::LockNotAvailable), which leaves the transaction usable.
    Fail,
}
