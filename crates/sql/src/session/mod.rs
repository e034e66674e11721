//! A connection's state, without sockets.

mod context;

pub use context::Context;
use surety_syntax::ast::IsolationLevel;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    #[default]
    Notice,
    Warning,
    Error,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TransactionModes {
    pub isolation: IsolationLevel,
    pub read_only: bool,
    pub deferrable: bool,
}

impl Default for TransactionModes {
    fn default() -> Self {
        Self { isolation: IsolationLevel::ReadCommitted, read_only: false, deferrable: false }
    }
}
