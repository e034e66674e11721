//! Statements in the server's log. A text is logged only once it has parsed, on one line, and without its passwords.

use std::time::Duration;

use surety_syntax::ast::{Query, Statement};

use super::{Context, now};
use crate::settings::Logged;

/// The least `log_statement` that logs a statement, leaving aside what an EXECUTE runs.
pub(super) fn class(statement: &Statement) -> Logged {
    match statement {
        Statement::Ddl(_) | Statement::AlterSystem(_) => Logged::Ddl,
        Statement::Insert(_) | Statement::Update(_) | Statement::Delete(_) => Logged::Mod,
        Statement::Copy(copy) if copy.is_from => Logged::Mod,
        Statement::Query(query) if writes(query) => Logged::Mod,
        Statement::Prepare { statement, .. } => class(statement),
        Statement::Explain { statement, options } if options.iter().any(|option| option.name == "analyze") => {
            class(statement)
        }
        _ => Logged::All,
    }
}

fn writes(query: &Query) -> bool {
    query.with.iter().flat_map(|with| &with.ctes).any(|cte| !matches!(cte.statement, Statement::Query(_)))
}

impl Context {
    pub(super) fn log_class(&self, statement: &Statement) -> Logged {
        let Statement::Execute { name, .. } = statement else { return class(statement) };
        self.statements.get(name).ok().and_then(|prepared| prepared.tree.as_ref()).map_or(Logged::All, class)
    }

    #[inline]
    pub(super) fn logs_statements(&self) -> bool {
        self.settings().log_statement != Logged::None
    }

    /// Logs a text that is about to run, if any of its statements is of a class that is wanted.
    #[cold]
    pub(super) fn log_statement(&self, text: &str, classes: impl IntoIterator<Item = Logged>) {
        if classes.into_iter().any(|class| class <= self.settings().log_statement) {
            self.log(format_args!("statement: {:?}", surety_syntax::without_passwords(text)));
        }
    }

    #[inline]
    pub(super) fn log_if_slow(&self, text: &str) {
        let Some(limit) = self.settings().slow_statement else { return };
        let taken = Duration::from_micros(u64::try_from(now() - self.statement_time).unwrap_or(0));
        if taken >= limit {
            let (millis, text) = (taken.as_secs_f64() * 1e3, surety_syntax::without_passwords(text));
            self.log(format_args!("duration: {millis:.3} ms  statement: {text:?}"));
        }
    }

    pub(super) fn log_disconnection(&self) {
        if self.settings().is_on("log_disconnections") {
            let seconds = (now() - self.backend.started_at) as f64 / 1e6;
            self.log(format_args!("disconnection: session time: {seconds:.3} s"));
        }
    }

    pub(crate) fn log(&self, message: std::fmt::Arguments) {
        tracing::info!(pid = self.pid(), user = self.backend.user, database = self.backend.database, "{message}");
    }
}
