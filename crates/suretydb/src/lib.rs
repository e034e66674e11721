//! Surety inside your own program: PostgreSQL's dialect and transactions, without a server.
//!
//! ```
//! # let folder = tempfile::tempdir()?;
//! let database = suretydb::Database::open(folder.path())?;
//! let mut connection = database.connect()?;
//! connection.batch("CREATE TABLE accounts (owner text PRIMARY KEY, balance bigint CHECK (balance >= 0))")?;
//! connection.execute("INSERT INTO accounts VALUES ($1, $2), ('Bo', 0)", &[&"O'Hara", &100])?;
//!
//! let mut transfer = connection.transaction()?;
//! transfer.execute("UPDATE accounts SET balance = balance - $1 WHERE owner = $2", &[&30, &"O'Hara"])?;
//! transfer.execute("UPDATE accounts SET balance = balance + $1 WHERE owner = $2", &[&30, &"Bo"])?;
//! transfer.commit()?;
//!
//! for row in connection.query("SELECT owner, balance FROM accounts ORDER BY owner", &[])? {
//!     let (owner, balance): (&str, i64) = (row.get("owner")?, row.get("balance")?);
//!     println!("{owner} has {balance}");
//! }
//!
//! let error = connection.execute("UPDATE accounts SET balance = -1", &[]).unwrap_err();
//! assert_eq!(error.sqlstate(), "23514");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Calls block the calling thread. Share the [`Database`], and give each thread its own [`Connection`]. Statements run
//! on a stack that the connection owns, so any thread will do. [`ToSql`] and [`FromSql`] list the types of parameters
//! and columns, and [`Transaction`] has guaranteed, deferred and two-phase commit.

#![warn(missing_docs)]

mod connection;
mod database;
mod error;
mod from_sql;
mod row;
mod to_sql;
mod transaction;

pub use connection::{Connection, Notification};
pub use database::Database;
pub use error::{Error, Result};
pub use from_sql::{Field, FromSql};
pub use row::{ColumnIndex, Row};
pub use to_sql::{Parameter, ToSql};
pub use transaction::{DeferredCommit, Transaction};

/// Programs rely on these, so losing one would break them.
const _: () = {
    const fn moves_between_threads<T: Send>() {}
    const fn is_shared_by_threads<T: Send + Sync>() {}
    moves_between_threads::<Connection>();
    moves_between_threads::<Transaction>();
    is_shared_by_threads::<Database>();
    is_shared_by_threads::<DeferredCommit>();
    is_shared_by_threads::<Error>();
    is_shared_by_threads::<Row>();
};
