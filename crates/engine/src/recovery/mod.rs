//! Checkpoints, and recovery from the last one: after a crash, from a backup, and on a standby.
//!
//! A start takes these steps. A crash at any of them leaves the next start the same job.
//! 1. Read the checkpoint's state, or write the first one.
//! 2. Repair torn pages from the double-write file.
//! 3. Replay the log from the checkpoint's mark, with checkpoints along the way. A restore or a standby fetches more
//!    when it runs out, and may serve reads once it has passed all that the pages already have.
//! 4. Restore the locks of prepared transactions, and count every other unfinished transaction as aborted.
//! 5. Continue the log under a new epoch, and only then remove the files that nothing owns.

mod checkpoint;
mod conflicts;
mod driver;
mod options;
mod pages;
mod replay;
mod sprint;
mod state;
mod workers;

pub(crate) use checkpoint::{Checkpoints, Urgency};
pub(crate) use driver::{Progress, recover};
pub use options::{AtTarget, LogSource, Recovery, Target, TimelineChoice};
pub(crate) use state::{STATE, Saved};
