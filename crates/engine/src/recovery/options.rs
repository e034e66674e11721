//! How to restore a backup or follow a primary.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::record::Record;
use crate::{ConnectionId, Lsn, Receiver, TxnId};

/// Where more log comes from. The engine calls it on tasks of its own, so it may block.
pub trait LogSource: Send + Sync {
    /// A segment or a history file from the archive, if it is there. An error ends a restore; a standby tries again.
    fn fetch(&self, name: &str) -> Result<Option<Vec<u8>>, String>;

    fn has_primary(&self) -> bool;

    /// Feeds `receiver` from one connection to the primary, until that breaks or [`Receiver::should_stop`].
    fn stream(&self, receiver: &mut Receiver) -> Result<(), String>;

    /// Ends a connection that has held a lock against replay for too long.
    fn evict(&self, connection: ConnectionId);
}

impl fmt::Debug for dyn LogSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("LogSource")
    }
}

/// Where replay stops.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// As soon as the data are consistent.
    Immediate,
    Lsn(Lsn),
    /// Before the first commit after this time, in microseconds since 1970.
    Time(i64),
    /// At a restore point.
    Name(String),
    Txn(TxnId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AtTarget {
    /// Serves reads until replay is resumed or the server promoted, and then promotes.
    Pause,
    Promote,
    Shutdown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimelineChoice {
    Latest,
    Current,
    Number(u32),
}

#[derive(Clone, Debug)]
pub struct Recovery {
    /// A standby waits for more log, where a restore would end.
    pub is_standby: bool,
    pub target: Option<Target>,
    /// Whether a record exactly at the target is replayed.
    pub is_inclusive: bool,
    pub at_target: AtTarget,
    pub timeline: TimelineChoice,
    pub serves_reads: bool,
    /// How far replay may fall behind for readers' sake before they are failed. `None` waits for ever.
    pub max_conflict_delay: Option<Duration>,
    pub retry_interval: Duration,
    pub source: Arc<dyn LogSource>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stop {
    Before,
    After,
}

impl Recovery {
    /// Whether replay stops at this record, which ends at `lsn`.
    pub(super) fn stop_at(&self, lsn: Lsn, record: &Record<'_>) -> Option<Stop> {
        let exactly = if self.is_inclusive { Stop::After } else { Stop::Before };
        match (self.target.as_ref()?, record) {
            (Target::Lsn(target), _) => (lsn >= *target).then_some(if lsn == *target { exactly } else { Stop::Before }),
            (Target::Time(target), Record::Commit { unix_micros, .. } | Record::Outcome { unix_micros, .. }) => {
                (unix_micros > target || (unix_micros == target && !self.is_inclusive)).then_some(Stop::Before)
            }
            (Target::Name(target), Record::RestorePoint(name)) => (name == target).then_some(Stop::After),
            (
                Target::Txn(target),
                Record::Commit { txn, .. } | Record::Abort { txn, .. } | Record::Outcome { txn, .. },
            ) => (txn == target).then_some(exactly),
            _ => None,
        }
    }
}
