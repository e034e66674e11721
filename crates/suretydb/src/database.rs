//! Opening and closing a data folder.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use surety_os::RealDisk;
use surety_os::stack::OwnStack;
use surety_sql::session::{Server, Startup};
use surety_types::error;

use crate::{Connection, Error, Result};

/// As much as a statement has in the server, so that both take the same nesting.
const STACK_BYTES: usize = 8 << 20;
const SUPERUSER: &str = "postgres";

/// An open data folder, which no other process can open meanwhile.
///
/// Clones are cheap, and share the folder. It closes when they and all connections have been dropped.
#[derive(Clone)]
pub struct Database(Arc<Folder>);

struct Folder {
    path: PathBuf,
    /// Until it is closed.
    server: Option<Arc<Server>>,
}

/// The caller's stack may be small, or nearly used up, so nothing runs on it.
fn new_stack() -> Result<OwnStack> {
    OwnStack::new(STACK_BYTES).map_err(|cause| Error(error!(OUT_OF_MEMORY, "could not reserve a stack: {cause}")))
}

impl Database {
    /// Opens a data folder, recovering it after a crash, or creates one where there is none or an empty folder.
    pub fn open(folder: impl AsRef<Path>) -> Result<Database> {
        Database::open_with(folder, &[])
    }

    /// The same, with settings that override those of the folder's `postgresql.conf`.
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// let database = suretydb::Database::open_with(folder.path(), &[("shared_buffers", "16MB")])?;
    /// let row = database.connect()?.query_one("SHOW shared_buffers", &[])?;
    /// assert_eq!(row.get::<&str>(0)?, "16MB");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn open_with(folder: impl AsRef<Path>, settings: &[(&str, &str)]) -> Result<Database> {
        let path = folder.as_ref().to_owned();
        let disk = RealDisk::open(&path);
        let disk = disk.map_err(|cause| Error(error!(IO_ERROR, "could not open the data folder {path:?}: {cause}")))?;
        let settings: Vec<_> = settings.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect();
        let server = new_stack()?.run(|| Server::open(Arc::new(disk), &settings)).map_err(Error)?;
        Ok(Database(Arc::new(Folder { path, server: Some(server) })))
    }

    /// Connects to the database `postgres`, which every new folder has, as the superuser of the same name.
    pub fn connect(&self) -> Result<Connection> {
        self.connect_to("postgres")
    }

    /// Connects to another database of the folder, as the same user.
    pub fn connect_to(&self, database: &str) -> Result<Connection> {
        let mut stack = new_stack()?;
        let session = stack.run(|| self.server().connect(Startup::new(SUPERUSER, database)).map(Box::new));
        Ok(Connection::new(session.map_err(Error)?, stack, self.clone()))
    }

    /// Makes deferred commits durable and closes the folder. Dropping does the same, but can only log a failure.
    ///
    /// While clones or connections exist this fails with SQLSTATE 55006, and the folder closes with the last of them.
    pub fn close(self) -> Result<()> {
        let in_use = || Error(error!(OBJECT_IN_USE, "cannot close a database that still has connections or clones"));
        Arc::into_inner(self.0).ok_or_else(in_use)?.close()
    }

    pub(crate) fn server(&self) -> &Arc<Server> {
        self.0.server.as_ref().expect("only closing takes the server")
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Database").field(&self.0.path).finish()
    }
}

impl Folder {
    fn close(&mut self) -> Result<()> {
        let Some(server) = self.server.take() else { return Ok(()) };
        let close = move || server.close().map_err(Error);
        match new_stack() {
            Ok(mut stack) => stack.run(close),
            Err(_) => close(),
        }
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if let Err(error) = self.close() {
            tracing::error!("could not close the data folder {:?}: {error}", self.path);
        }
    }
}
