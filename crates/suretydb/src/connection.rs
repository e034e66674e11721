//! Running statements.

use std::fmt;
use std::panic::{self, AssertUnwindSafe};

use surety_os::stack::OwnStack;
use surety_sql::session::{self, Control, TransactionStatus};
use surety_types::{Oid, Value, codec, error};

use crate::row::Collector;
use crate::{Database, Error, Result, Row, ToSql, Transaction};

/// A connection, with its own transaction and settings. Dropping it rolls back an open transaction.
///
/// Outside a [`Transaction`] each statement commits by itself, as `synchronous_commit` says: guaranteed by default.
/// The plans of the last 512 statements are kept by their text, so there is nothing to prepare by hand.
pub struct Connection {
    /// Until the drop.
    session: Option<Box<session::Connection>>,
    stack: OwnStack,
    status: TransactionStatus,
    /// The parameters of the statement at hand.
    types: Vec<Oid>,
    values: Vec<Value>,
    pub(crate) database: Database,
}

/// What `NOTIFY` has sent to a channel that the connection listens to.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Notification {
    /// The channel's name.
    pub channel: String,
    /// Empty if none was given.
    pub payload: String,
}

impl Connection {
    pub(crate) fn new(session: Box<session::Connection>, stack: OwnStack, database: Database) -> Connection {
        let (types, values) = Default::default();
        Connection { session: Some(session), stack, status: TransactionStatus::Idle, types, values, database }
    }

    /// Runs one statement with values for `$1`, `$2` and so on. Returns how many rows it wrote or selected.
    pub fn execute(&mut self, sql: &str, parameters: &[&dyn ToSql]) -> Result<u64> {
        self.run(sql, parameters, Collector::keeping(0)).map(|collector| collector.count)
    }

    /// Runs one statement, and returns all its rows. For more than fit in memory, `DECLARE` a cursor and `FETCH`.
    pub fn query(&mut self, sql: &str, parameters: &[&dyn ToSql]) -> Result<Vec<Row>> {
        self.run(sql, parameters, Collector::keeping(usize::MAX)).map(|collector| collector.rows)
    }

    /// Runs one statement that must give one row. None is SQLSTATE P0002, and several are P0003.
    ///
    /// The rows are counted after the statement has run, so these two errors undo nothing.
    pub fn query_one(&mut self, sql: &str, parameters: &[&dyn ToSql]) -> Result<Row> {
        let mut rows = self.run(sql, parameters, Collector::keeping(2))?.rows;
        if rows.len() > 1 {
            return Err(Error(error!(TOO_MANY_ROWS, "query returned more than one row")));
        }
        rows.pop().ok_or_else(|| Error(error!(NO_DATA_FOUND, "query returned no rows")))
    }

    /// Runs any number of statements without parameters, and drops their rows. Without `BEGIN` they are one
    /// transaction.
    pub fn batch(&mut self, sql: &str) -> Result<()> {
        codec::check_utf8(sql.as_bytes()).map_err(|error| self.spoil(error))?;
        self.call(|session| session.simple_query(sql, &mut Collector::keeping(0)))
    }

    /// Begins a transaction. Inside another this fails with SQLSTATE 25001, and does that one no harm: use `SAVEPOINT`.
    pub fn transaction(&mut self) -> Result<Transaction<'_>> {
        if self.is_in_transaction() {
            return Err(Error(error!(ACTIVE_SQL_TRANSACTION, "there is already a transaction in progress")));
        }
        self.control(Control::Begin).map(|()| Transaction(self))
    }

    /// Commits the transaction that was [prepared](Transaction::prepare) under `gid`, by any connection to this
    /// database and even before a crash. If there is none this fails with SQLSTATE 42704, and the detail tells how an
    /// earlier one ended.
    pub fn commit_prepared(&mut self, gid: &str) -> Result<()> {
        self.control(Control::CommitPrepared(gid))
    }

    /// Like [`Connection::commit_prepared`], but rolls the transaction back.
    pub fn rollback_prepared(&mut self, gid: &str) -> Result<()> {
        self.control(Control::RollbackPrepared(gid))
    }

    /// Takes what has come since the last call on the channels named in `LISTEN`. It does not wait, and gives nothing
    /// inside a transaction.
    pub fn notifications(&mut self) -> Vec<Notification> {
        let taken = self.session().take_notifications().into_iter();
        taken.map(|sent| Notification { channel: sent.channel.clone(), payload: sent.payload.clone() }).collect()
    }

    pub(crate) fn is_in_transaction(&self) -> bool {
        self.status != TransactionStatus::Idle
    }

    pub(crate) fn session(&self) -> &session::Connection {
        self.session.as_ref().expect("only the drop takes the session")
    }

    pub(crate) fn control(&mut self, control: Control) -> Result<()> {
        self.call(|session| session.control(control))
    }

    pub(crate) fn roll_back(&mut self) {
        // Only a panic could come back, and that has been reported.
        let _ = self.call(|session| {
            session.roll_back();
            Ok(())
        });
    }

    fn run(&mut self, sql: &str, parameters: &[&dyn ToSql], mut collector: Collector) -> Result<Collector> {
        codec::check_utf8(sql.as_bytes()).map_err(|error| self.spoil(error))?;
        let (mut types, mut values) = (std::mem::take(&mut self.types), std::mem::take(&mut self.values));
        for (number, parameter) in (1..).zip(parameters) {
            let parts = parameter.to_sql().into_parts();
            let (ty, value) = parts.map_err(|error| self.spoil(error.with_context(format!("parameter ${number}"))))?;
            types.push(ty);
            values.push(value);
        }
        let outcome = self.call(|session| session.run_with_values(sql, &types, &mut values, &mut collector));
        types.clear();
        values.clear();
        (self.types, self.values) = (types, values);
        outcome.map(|()| collector)
    }

    /// A statement that could not even start fails its transaction like any other.
    fn spoil(&mut self, error: surety_types::Error) -> Error {
        self.call(|_| Err(error)).expect_err("the error comes back")
    }

    fn call(&mut self, request: impl FnOnce(&mut session::Connection) -> surety_types::Result<()>) -> Result<()> {
        let session = self.session.as_mut().expect("only the drop takes the session");
        self.stack.run(|| {
            let outcome = panic::catch_unwind(AssertUnwindSafe(|| request(session)));
            let outcome =
                outcome.unwrap_or_else(|_| Err(error!(INTERNAL_ERROR, "internal error: a statement panicked")));
            if outcome.is_err() {
                session.fail();
            }
            session.send_notices(&mut Collector::keeping(0));
            self.status = session.ready();
            outcome.map_err(Error)
        })
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Connection").field("pid", &self.session().pid()).finish_non_exhaustive()
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let session = self.session.take();
        self.stack.run(|| drop(session));
    }
}
