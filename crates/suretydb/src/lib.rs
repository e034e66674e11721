//! Surety inside your own program: PostgreSQL's dialect and transactions, without a server.
//!
//! ```
//! # let folder = tempfile::tempdir()?;
//! let database = suretydb::Database::open(folder.path(), &[("shared_buffers", "16MB")])?;
//! let mut connection = database.connect("postgres")?;
//! connection.execute("CREATE TABLE accounts (owner text PRIMARY KEY, balance int)")?;
//! connection.query("INSERT INTO accounts VALUES ($1, $2)", &[Some("O'Hara"), Some("100")])?;
//!
//! let answer = connection.execute("SELECT sum(balance) FROM accounts")?;
//! assert_eq!(answer.rows()[0][0].as_deref(), Some("100"));
//!
//! let error = connection.execute("INSERT INTO accounts VALUES ('O''Hara', 0)").unwrap_err();
//! assert_eq!(error.sqlstate(), "23505");
//!
//! drop(connection);
//! database.close()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Calls block the calling thread. Give each thread its own [`Connection`].

#![warn(missing_docs)]

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use surety_os::RealDisk;
use surety_sql::session::{self, Server, Startup};
use surety_types::error;

/// An open data folder. It closes when it and all its connections have been dropped.
pub struct Database(Arc<Open>);

struct Open(Option<Arc<Server>>);

impl Database {
    /// Opens a data folder, recovering it if need be, or creates one. `settings` are those of `surety serve -c`.
    pub fn open(folder: impl AsRef<Path>, settings: &[(&str, &str)]) -> Result<Database, Error> {
        let folder = folder.as_ref();
        let disk = RealDisk::open(folder);
        let disk = disk.map_err(|cause| Error(error!(IO_ERROR, "could not open \"{}\": {cause}", folder.display())))?;
        let settings: Vec<_> = settings.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect();
        let server = Server::open(Arc::new(disk), &settings).map_err(Error)?;
        Ok(Database(Arc::new(Open(Some(server)))))
    }

    /// Connects as the user `postgres`. A new folder has one database to connect to, also named `postgres`.
    pub fn connect(&self, database: &str) -> Result<Connection, Error> {
        let server = self.0.0.as_ref().expect("only closing takes the server");
        let inner = server.connect(Startup::new("postgres", database)).map_err(Error)?;
        Ok(Connection { inner, _folder: self.0.clone() })
    }

    /// Closes the folder, and reports a failure that dropping would only log.
    ///
    /// While connections exist this fails with SQLSTATE 55006, and the folder closes when the last is dropped.
    pub fn close(self) -> Result<(), Error> {
        let in_use = || Error(error!(OBJECT_IN_USE, "cannot close a database that still has connections"));
        Arc::into_inner(self.0).ok_or_else(in_use)?.close()
    }
}

impl Open {
    fn close(&mut self) -> Result<(), Error> {
        self.0.take().map_or(Ok(()), |server| server.close().map_err(Error))
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        if let Err(error) = self.close() {
            tracing::error!("could not close the database: {error}");
        }
    }
}

/// A connection, with its own transaction and settings. Dropping it rolls back an open transaction.
pub struct Connection {
    inner: session::Connection,
    // Dropped after `inner`, which needs the folder open to tidy up.
    _folder: Arc<Open>,
}

impl Connection {
    /// Runs any number of statements, and returns the answer to the last. Without `BEGIN` they are one transaction.
    pub fn execute(&mut self, sql: &str) -> Result<Answer, Error> {
        self.inner.query(sql).map(Answer).map_err(Error)
    }

    /// Runs one statement with values for `$1`, `$2` and so on, in PostgreSQL's text form. `None` is NULL.
    pub fn query(&mut self, sql: &str, parameters: &[Option<&str>]) -> Result<Answer, Error> {
        self.inner.query_with_parameters(sql, parameters).map(Answer).map_err(Error)
    }
}

/// The whole result of a statement, in memory. Use a cursor for one that may not fit.
#[derive(Debug)]
pub struct Answer(session::Answer);

impl Answer {
    /// The names of the columns.
    pub fn columns(&self) -> impl ExactSizeIterator<Item = &str> {
        self.0.columns.iter().map(|(name, _)| name.as_str())
    }

    /// Each value in PostgreSQL's text form. `None` is NULL.
    pub fn rows(&self) -> &[Vec<Option<String>>] {
        &self.0.rows
    }

    /// What the statement did, such as `UPDATE 3`. `COMMIT` in a failed transaction gives `ROLLBACK`.
    pub fn tag(&self) -> &str {
        &self.0.tag
    }
}

/// Why a call failed. It displays as PostgreSQL's primary message.
#[derive(Debug)]
pub struct Error(surety_types::Error);

impl Error {
    /// PostgreSQL's five-character code, such as `23505`.
    pub fn sqlstate(&self) -> &str {
        self.0.state.code()
    }

    /// More about the cause, such as the key that was a duplicate.
    pub fn detail(&self) -> Option<&str> {
        self.0.detail.as_deref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Error {}

/// Programs rely on these, so losing one would break them.
const _: () = {
    const fn moves_between_threads<T: Send>() {}
    const fn is_shared_by_threads<T: Send + Sync>() {}
    moves_between_threads::<Connection>();
    is_shared_by_threads::<Database>();
    is_shared_by_threads::<Error>();
};
