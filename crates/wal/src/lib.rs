//! Log.
mod lsn;
pub use lsn::{Durable, Lsn};
