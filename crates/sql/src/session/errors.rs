//! The engine's errors as PostgreSQL words them.

use std::io::ErrorKind;

use surety_engine::{Error as Fault, Holder, LockMode, LockTag, Outcome, Wait};
use surety_types::{Error, Result, SqlState, error};

/// Stands until the connection, which knows the reason, replaces it.
const INTERRUPTED: &str = "canceling statement";

pub trait EngineResult<T> {
    fn sql(self) -> Result<T>;
}

impl<T> EngineResult<T> for surety_engine::Result<T> {
    #[inline]
    fn sql(self) -> Result<T> {
        self.map_err(convert)
    }
}

pub(super) fn is_interruption(error: &Error) -> bool {
    error.state == SqlState::QUERY_CANCELED && error.message == INTERRUPTED
}

pub(crate) fn outcome_name(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Prepared => "prepared",
        Outcome::Committed => "committed",
        Outcome::RolledBack => "rolled back",
    }
}

pub(crate) fn mode_name(mode: LockMode) -> String {
    format!("{mode:?}Lock")
}

#[cold]
fn convert(fault: Fault) -> Error {
    let plain = |state| Error::new(state, fault.to_string());
    match &fault {
        Fault::Io { source, .. } if matches!(source.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => {
            plain(SqlState::DISK_FULL).with_hint("Check free disk space.")
        }
        Fault::Io { .. } => plain(SqlState::IO_ERROR),
        Fault::Corrupt { .. } => plain(SqlState::DATA_CORRUPTED),
        // Only class 08 tells a coordinator that the outcome is unknown, and to ask again.
        Fault::Stopped(_) => plain(SqlState::CONNECTION_FAILURE),
        Fault::Unusable(_) | Fault::GidBusy(_) => plain(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE),
        Fault::LimitExceeded(_) => plain(SqlState::PROGRAM_LIMIT_EXCEEDED),
        Fault::Deadlock(waits) => {
            plain(SqlState::DEADLOCK_DETECTED).with_detail(waits.iter().map(describe).collect::<Vec<_>>().join("\n"))
        }
        Fault::LockTimeout { prepared } if !prepared.is_empty() => {
            let line = |gid| format!("The lock is held by prepared transaction \"{gid}\".");
            plain(SqlState::LOCK_NOT_AVAILABLE)
                .with_detail(prepared.iter().map(line).collect::<Vec<_>>().join("\n"))
                .with_hint("It stays locked until COMMIT PREPARED or ROLLBACK PREPARED. See the view surety_in_doubt.")
        }
        Fault::LockNotAvailable | Fault::LockTimeout { .. } => plain(SqlState::LOCK_NOT_AVAILABLE),
        Fault::Interrupted => Error::new(SqlState::QUERY_CANCELED, INTERRUPTED),
        Fault::GidTooLong(_) => plain(SqlState::INVALID_PARAMETER_VALUE),
        Fault::GidInUse(_) => plain(SqlState::DUPLICATE_OBJECT),
        Fault::GidUnknown { outcome: Some(outcome @ (Outcome::Committed | Outcome::RolledBack)), .. } => {
            plain(SqlState::UNDEFINED_OBJECT).with_detail(format!("It was already {}.", outcome_name(*outcome)))
        }
        Fault::GidUnknown { .. } => plain(SqlState::UNDEFINED_OBJECT),
        Fault::GidOfOtherDatabase => plain(SqlState::FEATURE_NOT_SUPPORTED)
            .with_hint("Connect to the database where the transaction was prepared to finish it."),
        Fault::GidOfOtherOwner => plain(SqlState::INSUFFICIENT_PRIVILEGE)
            .with_hint("Must be superuser or the user that prepared the transaction."),
        Fault::MixedLockScopes => plain(SqlState::FEATURE_NOT_SUPPORTED),
        Fault::InRecovery => plain(SqlState::READ_ONLY_SQL_TRANSACTION),
        Fault::RecoveryConflict => plain(SqlState::SERIALIZATION_FAILURE)
            .with_detail("User query might have needed to see row versions that must be removed."),
        Fault::LogRemoved(_) => plain(SqlState::UNDEFINED_FILE),
        Fault::SlotExists(_) => plain(SqlState::DUPLICATE_OBJECT),
        Fault::SlotUnknown(_) => plain(SqlState::UNDEFINED_OBJECT),
        Fault::SlotActive(_) => plain(SqlState::OBJECT_IN_USE),
        Fault::SlotLost(_) => plain(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE),
        Fault::TooManyPrepared(0) => error!(OBJECT_NOT_IN_PREREQUISITE_STATE, "prepared transactions are disabled")
            .with_hint("Set \"max_prepared_transactions\" to a nonzero value."),
        Fault::TooManyPrepared(limit) => plain(SqlState::OUT_OF_MEMORY)
            .with_hint(format!("Increase \"max_prepared_transactions\" (currently {limit}).")),
    }
}

fn describe(wait: &Wait) -> String {
    let subject = match wait.tag {
        LockTag::Object(oid) => format!("relation {oid}"),
        LockTag::Advisory { key, .. } => format!("advisory lock {}", key.cast_signed()),
        LockTag::Row(file, row) => format!("tuple ({},{}) of file {}", row.page, u32::from(row.slot) + 1, file.0),
        LockTag::Transaction(txn) => format!("transaction {txn}"),
    };
    let blocker = match &wait.blocker {
        Holder::Connection(id) => format!("process {}", id.0),
        Holder::Prepared(gid) => format!("prepared transaction \"{gid}\""),
    };
    format!("Process {} waits for {} on {subject}; blocked by {blocker}.", wait.waiter.0, mode_name(wait.mode))
}
