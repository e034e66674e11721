//! Everything that a running statement may touch.

use std::sync::Arc;

use surety_types::{Error, Formats, Random, Result, bail};

use super::{Severity, TransactionModes};
use crate::settings::{SettingStack, Settings};

/// The state of one connection, as the binder, planner, executor and catalog see it.
pub struct Context {
    pub(super) settings: SettingStack,
    pub(super) modes: TransactionModes,
    pub(super) notices: Vec<(Severity, Error)>,
    pub(super) transaction_time: i64,
    pub(super) statement_time: i64,
    pub(super) random: Random,
}

impl Context {
    #[inline]
    pub fn settings(&self) -> &Arc<Settings> {
        self.settings.current()
    }

    pub fn notice(&mut self, notice: Error) {
        self.notices.push((Severity::Notice, notice));
    }

    pub fn warning(&mut self, warning: Error) {
        self.notices.push((Severity::Warning, warning));
    }

    pub fn check_cancel(&self) -> Result<()> {
        todo!()
    }

    pub fn user(&self) -> &str {
        todo!()
    }

    pub fn database_name(&self) -> &str {
        todo!()
    }

    pub fn pid(&self) -> i32 {
        todo!()
    }

    pub fn require_writable(&self, command: &str) -> Result<()> {
        if self.modes.read_only {
            bail!(READ_ONLY_SQL_TRANSACTION, "cannot execute {command} in a read-only transaction");
        }
        Ok(())
    }
}

impl surety_types::Context for Context {
    fn formats(&self) -> &Formats {
        &self.settings().formats
    }

    fn transaction_time(&self) -> i64 {
        self.transaction_time
    }

    fn statement_time(&self) -> i64 {
        self.statement_time
    }

    fn random(&self) -> &Random {
        &self.random
    }
}
