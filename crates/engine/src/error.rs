//! What can go wrong. A client's mistake, damaged bytes and a stopped engine are different variants.

use std::io;

use crate::Outcome;
use crate::lock::Wait;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file operation failed and nothing was lost. `source.kind()` is `StorageFull` for a full disk.
    #[error("could not {action} file \"{path}\": {source}")]
    Io { action: &'static str, path: String, source: io::Error },
    #[error("file \"{path}\" is damaged at offset {offset}: {problem}")]
    Corrupt { path: String, offset: u64, problem: String },
    /// The engine has stopped, and only a restart helps. A commit that gets this error has an unknown outcome.
    #[error("the database has stopped: {0}")]
    Stopped(String),
    /// The data folder is locked, is not ours, or has a format that this version cannot read.
    #[error("{0}")]
    Unusable(String),
    #[error("{0}")]
    LimitExceeded(String),
    /// The waits that form the cycle, beginning with the caller's.
    #[error("deadlock detected")]
    Deadlock(Vec<Wait>),
    /// The caller asked not to wait.
    #[error("could not obtain lock")]
    LockNotAvailable,
    /// `prepared` holds the GIDs of the prepared transactions that stood in the way.
    #[error("canceling statement due to lock timeout")]
    LockTimeout { prepared: Vec<String> },
    /// The session's interrupt was raised, or its deadline passed.
    #[error("canceling statement")]
    Interrupted,
    #[error("transaction identifier \"{0}\" is too long")]
    GidTooLong(String),
    #[error("transaction identifier \"{0}\" is already in use")]
    GidInUse(String),
    #[error("prepared transaction with identifier \"{gid}\" does not exist")]
    GidUnknown { gid: String, outcome: Option<Outcome> },
    #[error("prepared transaction with identifier \"{0}\" is busy")]
    GidBusy(String),
    #[error("prepared transaction belongs to another database")]
    GidOfOtherDatabase,
    #[error("permission denied to finish prepared transaction")]
    GidOfOtherOwner,
    #[error("cannot PREPARE while holding both session-level and transaction-level locks on the same object")]
    MixedLockScopes,
    /// Holds the limit, which is zero when prepared transactions are disabled.
    #[error("maximum number of prepared transactions reached")]
    TooManyPrepared(usize),
    #[error("cannot write while recovery is in progress")]
    InRecovery,
    /// A standby has pruned what the snapshot could see.
    #[error("canceling statement due to conflict with recovery")]
    RecoveryConflict,
    #[error("requested WAL segment {0} has already been removed")]
    LogRemoved(String),
    #[error("replication slot \"{0}\" already exists")]
    SlotExists(String),
    #[error("replication slot \"{0}\" does not exist")]
    SlotUnknown(String),
    #[error("replication slot \"{0}\" is active")]
    SlotActive(String),
    #[error("can no longer access replication slot \"{0}\"")]
    SlotLost(String),
}

impl From<surety_wal::Error> for Error {
    fn from(error: surety_wal::Error) -> Error {
        match error {
            surety_wal::Error::Io { action, path, source } => Error::Io { action, path, source },
            surety_wal::Error::Corrupt { path, offset, problem } => Error::Corrupt { path, offset, problem },
            surety_wal::Error::Stopped(reason) => Error::Stopped(reason),
            surety_wal::Error::InRecovery => Error::InRecovery,
            surety_wal::Error::Removed(name) => Error::LogRemoved(name),
        }
    }
}

/// For `map_err`.
pub(crate) fn io_error(action: &'static str, path: &str) -> impl FnOnce(io::Error) -> Error {
    move |source| Error::Io { action, path: path.to_owned(), source }
}

/// For `map_err` on a sync. The kernel may have dropped the data, so a retry would prove nothing: the engine stops.
pub(crate) fn failed_sync(wal: &surety_wal::Wal, path: &str) -> impl FnOnce(io::Error) -> Error {
    move |source| {
        let reason = io_error("sync", path)(source).to_string();
        wal.stop(&reason);
        Error::Stopped(reason)
    }
}
