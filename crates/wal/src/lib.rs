//! Surety's write-ahead log: an ordered stream of opaque records that survives power loss.
//!
//! 1. What is read back after a crash is a prefix of what was appended, and includes all that was flushed.
//! 2. Damage inside the flushed part is an error, never an early end.
//! 3. One flush serves every task that waits. After a failed write or sync, nothing more is reported durable.
//!
//! A log is first read ([`Wal::reader`]), then continued ([`Wal::resume`], [`Wal::fork`]). While it is in use, one task must run
//! [`Writer::run`] and another [`Wal::supply_segments`].

mod error;
mod files;
mod format;
mod log;
mod lsn;
mod reader;
mod segments;
mod shipping;
mod tail;
#[cfg(test)]
mod tests;
mod timeline;
mod writer;

pub use error::{Error, Result};
pub use format::{FOLDER, Layout, Mark};
pub use log::Wal;
pub use lsn::{Durable, Lsn};
pub use reader::Reader;
pub use shipping::Receiver;
pub use timeline::History;
pub use writer::{Pace, Writer};
