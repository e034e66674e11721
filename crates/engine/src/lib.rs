//! Surety's storage and transaction engine. It knows rows as lists of bytes, and nothing of SQL.
//!
//! An [`Engine`] is an open data folder, and a [`Session`] runs transactions in it, on [`Table`]s, [`Index`]es and
//! [`Counter`]s. The five mechanisms of the commit path are here:
//!
//! | Mechanism | Module |
//! |---|---|
//! | compact prepare record | `record::prepare` |
//! | deferred commit | `txn::deferred`, `session::commit`, and the WAL writer in `surety_wal` |
//! | shared snapshot cache | `txn::snapshot` |
//! | two-phase recovery in memory | `txn::prepared`, `recovery::replay` |
//! | delta updates | `heap::delta` |

mod btree;
mod codec;
mod config;
mod counter;
mod engine;
mod error;
mod files;
mod heap;
mod ids;
pub mod inspect;
mod lock;
mod record;
mod recovery;
mod replication;
mod row;
mod session;
mod stats;
mod storage;
#[cfg(test)]
mod tests;
mod txn;

pub use btree::{Direction, Index, IndexBuilder, IndexScan, KEY_MAX_BYTES};
pub use config::Config;
pub use counter::{Counter, CounterState};
pub use engine::Engine;
pub use error::{Error, Result};
pub use heap::{
    Activity, Attempt, Changes, Fill, IndexBuildRow, IndexBuildScan, Runs, Table, TableScan, Updated, VacuumReport,
};
pub use ids::{ConnectionId, FileId, RowId, TxnId};
pub use lock::{Holder, IfLocked, Interrupt, LockInfo, LockMode, LockScope, LockTag, RowLock, Wait, WaitLimits};
pub use record::GID_MAX_BYTES;
pub use recovery::{AtTarget, LogSource, Recovery, Target, TimelineChoice};
pub use replication::{Backup, BackupEnd, Feedback, LogSender, Receiver, Shelter, Slot, SlotInfo};
pub use row::{External, Field, Fields, Row, RowBuf};
pub use session::{Durability, Finished, Savepoint, Session, Witness};
pub use stats::Stats;
pub use storage::PAGE_BYTES;
pub use surety_wal::Lsn;
pub use txn::{Outcome, PreparedInfo, Snapshot, TxnStatus};
