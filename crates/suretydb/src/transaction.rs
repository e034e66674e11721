//! Transactions, and the three ways to commit one.

use std::fmt;
use std::ops::{Deref, DerefMut};

use surety_engine::{Durability, Engine, Lsn};
use surety_sql::session::{Control, EngineResult};

use crate::{Connection, Error, Result};

/// A transaction, which rolls back when dropped. It has all the methods of its [`Connection`].
///
/// It runs at `default_transaction_isolation`, unless its first statement is `SET TRANSACTION`. After a statement has
/// failed, so does every other until `ROLLBACK TO SAVEPOINT`; a commit then rolls back, and fails with SQLSTATE 25P02.
#[derive(Debug)]
#[must_use = "a transaction rolls back when it is dropped"]
pub struct Transaction<'a>(pub(crate) &'a mut Connection);

impl Transaction<'_> {
    /// Commits, and returns once no crash can undo that, whatever `synchronous_commit` says. Commits of several threads
    /// share one flush.
    pub fn commit(self) -> Result<()> {
        self.0.control(Control::Commit(Durability::Guaranteed))
    }

    /// Commits without waiting for the disk. Others see the changes at once.
    ///
    /// Until the next flush, which comes within `wal_writer_delay`, a crash may lose the transaction: whole, and together
    /// with all that committed after it.
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// # let mut connection = suretydb::Database::open(folder.path())?.connect()?;
    /// # connection.batch("CREATE TABLE events (name text)")?;
    /// let mut transaction = connection.transaction()?;
    /// transaction.execute("INSERT INTO events VALUES ($1)", &[&"clicked"])?;
    /// let commit = transaction.commit_deferred()?;
    /// // Other work, and then, before promising anything to the outside:
    /// commit.wait()?;
    /// assert!(commit.is_durable());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn commit_deferred(self) -> Result<DeferredCommit> {
        let engine = self.0.database.server().engine().clone();
        let before = self.0.session().last_commit_lsn();
        self.0.control(Control::Commit(Durability::Deferred))?;
        // One that only read may have seen any deferred commit so far.
        let own = self.0.session().last_commit_lsn().filter(|&end| Some(end) != before);
        Ok(DeferredCommit { end: own.unwrap_or_else(|| engine.insert_lsn()), engine })
    }

    /// The first phase of a two-phase commit. Once this returns, the transaction can be committed whatever happens, and
    /// keeps its locks until [`Connection::commit_prepared`] or [`Connection::rollback_prepared`] names its `gid`.
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// let mut connection = suretydb::Database::open(folder.path())?.connect()?;
    /// let mut transaction = connection.transaction()?;
    /// transaction.batch("CREATE TABLE orders AS SELECT 17 AS id")?;
    /// transaction.prepare("order-17")?;
    /// drop(connection);
    ///
    /// let mut connection = suretydb::Database::open(folder.path())?.connect()?;
    /// for row in connection.query("SELECT gid FROM pg_prepared_xacts", &[])? {
    ///     connection.commit_prepared(row.get("gid")?)?;
    /// }
    /// assert_eq!(connection.query_one("TABLE orders", &[])?.get::<i32>("id")?, 17);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn prepare(self, gid: &str) -> Result<()> {
        self.0.control(Control::Prepare(gid))
    }

    /// Rolls back, as dropping does. That needs no room on the disk, and cannot fail.
    pub fn rollback(self) {}
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        if self.0.is_in_transaction() {
            self.0.roll_back();
        }
    }
}

impl Deref for Transaction<'_> {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        self.0
    }
}

impl DerefMut for Transaction<'_> {
    fn deref_mut(&mut self) -> &mut Connection {
        self.0
    }
}

/// A commit that may not be durable yet. It becomes so whether or not anybody keeps this.
#[derive(Clone)]
pub struct DeferredCommit {
    engine: Engine,
    end: Lsn,
}

impl DeferredCommit {
    /// Whether it has reached the disk.
    pub fn is_durable(&self) -> bool {
        self.engine.flush_lsn() >= self.end
    }

    /// Flushes the log at once, and returns when this commit and all before it are durable. Any thread may call it.
    pub fn wait(&self) -> Result<()> {
        self.engine.wait_durable(self.end).sql().map_err(Error)
    }
}

impl fmt::Debug for DeferredCommit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("DeferredCommit").field("is_durable", &self.is_durable()).finish_non_exhaustive()
    }
}
