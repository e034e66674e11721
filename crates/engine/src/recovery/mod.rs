//! Checkpoints, and recovery from the last one.
//!
//! A start takes these steps. A crash at any of them leaves the next start the same job.
//! 1. Read the checkpoint's state, or write the first one.
//! 2. Repair torn pages from the double-write file.
//! 3. Replay the log from the checkpoint's mark, taking checkpoints if that is long.
//! 4. Restore the locks of prepared transactions, and count every other unfinished transaction as aborted.
//! 5. Continue the log under a new epoch, and only then remove the files that nothing owns.

mod checkpoint;
mod replay;
mod state;

pub(crate) use checkpoint::{Checkpoints, Urgency};
pub(crate) use replay::recover;
pub(crate) use state::Saved;
