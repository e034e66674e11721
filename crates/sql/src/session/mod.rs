//! A database without sockets: the [`Server`] that connections share, and each [`Connection`]'s state.
//!
//! A connection runs one request at a time, and answers it through a [`Client`]. Other tasks reach it only through its
//! `Backend`, to watch, cancel or end it.

mod backend;
mod cache;
mod client;
mod compiled;
mod connection;
mod context;
mod cursor;
mod direct;
mod errors;
mod export;
mod inner;
mod interrupt;
mod logging;
mod notices;
mod notify;
mod output;
mod pool;
mod portal;
mod prepared;
mod reload;
mod run;
mod script;
mod server;
mod set;
mod shape;
mod tally;
mod transaction;
mod two_phase;

pub use crate::access::Credentials;
pub(crate) use backend::{Backend, State as BackendState};
pub use backend::{Channel, Encryption, Peer};
pub use client::{Answer, Binary, Client, Column, Row, Severity, Tag};
pub(crate) use compiled::{Arguments, Compiled, planned_command};
pub use connection::Connection;
pub use context::now;
pub(crate) use context::{Context, KEPT_SNAPSHOTS};
pub(crate) use cursor::{CURRENT_OF, close_cursor, open_cursor, open_stored_cursor, pin_cursor};
pub use direct::Control;
pub use errors::EngineResult;
pub(crate) use errors::{mode_name, outcome_name};
pub(crate) use inner::{end_and_begin, run_utility, within_statement};
pub use notify::Notification;
use output::Output;
pub use pool::PlanPool;
pub use portal::Progress;
pub(crate) use portal::check_not_in_use;
pub(crate) use prepared::compile_source;
pub use prepared::{Prepared, RESULT_TYPE_CHANGED};
pub use reload::ReloadHook;
pub use server::{Server, Startup};
pub(crate) use set::flatten;
pub use tally::{Readings, Tally};
pub(crate) use transaction::attempt;
pub use transaction::{TransactionModes, TransactionStatus};
