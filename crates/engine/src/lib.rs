//! Surety's storage and transaction engine.
#![allow(unused)]
mod api; mod codec; mod config; mod error; mod ids; mod lock; mod row;
pub use api::*; pub use config::Config; pub use error::{Error, Result}; pub use ids::*; pub use lock::*; pub use row::*;
pub use surety_wal::Lsn;
