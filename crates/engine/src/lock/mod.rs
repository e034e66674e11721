//! Locks on objects and rows, and waiting for them.
//!
//! 1. Waiters for one lock are served in order, unless changing the order resolves a deadlock.
//! 2. A wait ends when the lock is granted, or with an error: a deadlock, a timeout, an interrupt, a stopped engine.
//!
//! Lock order: page latch, row locks, the lock table, a locker's fast list, the state of transactions.

mod deadlock;
mod held;
mod mode;
mod rows;
mod table;
mod wait;

pub(crate) use held::HeldLocks;
pub use mode::{IfLocked, LockMode, LockScope, LockTag, RowLock};
pub(crate) use rows::{PageLocks, RowLocks, RowLocksGuard, SLOTS_MAX};
pub(crate) use table::{LockTable, Locker, LockerId};
pub(crate) use wait::Waiter;
pub use wait::{Interrupt, WaitLimits};

use crate::ConnectionId;

/// Who holds or wants a lock.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Holder {
    Connection(ConnectionId),
    /// With its GID.
    Prepared(String),
}

/// One connection waiting for one holder.
#[derive(Clone, Debug)]
pub struct Wait {
    pub waiter: ConnectionId,
    pub tag: LockTag,
    pub mode: LockMode,
    pub blocker: Holder,
}

/// A lock that is held or wanted.
#[derive(Clone, Debug)]
pub struct LockInfo {
    pub holder: Holder,
    pub tag: LockTag,
    pub mode: LockMode,
    pub granted: bool,
}
