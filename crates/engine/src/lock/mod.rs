mod mode;
pub use mode::*;
use crate::ConnectionId;
/// Who holds or wants a lock.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Holder { Connection(ConnectionId), Prepared(String) }
/// One connection waiting for one holder.
#[derive(Clone, Debug)]
pub struct Wait { pub waiter: ConnectionId, pub tag: LockTag, pub mode: LockMode, pub blocker: Holder }
/// A lock that is held or wanted.
#[derive(Clone, Debug)]
pub struct LockInfo { pub holder: Holder, pub tag: LockTag, pub mode: LockMode, pub granted: bool }
