//! The two ways in which a tool opens a data folder: to change it, or behind a shadow that takes all writes.

use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;

use surety_os::{Disk, RealDisk, ShadowDisk};
use surety_server::replication;
use surety_sql::session::Server;
use surety_sql::settings::{Settings, Source};
use surety_types::{Error, Result, error};

/// Every data folder has this file.
const MARK: &str = "checkpoint";
/// Without these, a standby or an unfinished restore opens like any folder after a crash, and runs no command.
const INSTRUCTIONS: [&str; 4] = ["postgresql.conf", "postgresql.auto.conf", "standby.signal", "recovery.signal"];

#[derive(clap::Args)]
pub struct Folder {
    /// The data folder
    #[arg(short = 'D', long = "data", value_name = "DIR", default_value = "./surety-data", global = true)]
    #[arg(value_hint = clap::ValueHint::DirPath)]
    pub path: PathBuf,
}

/// An open folder.
pub struct Opened {
    pub server: Arc<Server>,
    is_shadow: bool,
}

impl Folder {
    fn unusable(&self, cause: io::Error) -> Error {
        error!(IO_ERROR, "could not open the data folder {:?}: {cause}", self.path)
    }

    pub fn exists(&self) -> Result<bool> {
        self.path.join(MARK).try_exists().map_err(|cause| self.unusable(cause))
    }

    pub fn require(&self) -> Result<()> {
        if self.exists()? {
            return Ok(());
        }
        let reason = if self.path.exists() { format!("it has no file \"{MARK}\"") } else { "it does not exist".into() };
        Err(error!(UNDEFINED_FILE, "{:?} is not a data folder: {reason}", self.path)
            .with_hint("Name the folder with -D."))
    }

    /// Whether a server, or another program that can write, has it open.
    pub fn is_in_use(&self, disk: &dyn Disk) -> bool {
        disk.lock().is_err_and(|cause| cause.kind() == ErrorKind::WouldBlock)
    }

    pub fn require_stopped(&self, disk: &dyn Disk, hint: &str) -> Result<()> {
        if self.is_in_use(disk) {
            return Err(
                error!(OBJECT_IN_USE, "the data folder {:?} is in use by another process", self.path).with_hint(hint)
            );
        }
        Ok(())
    }

    /// The folder's files, which nothing done through this can change.
    pub fn shadow(&self) -> Result<Arc<ShadowDisk>> {
        self.require()?;
        let disk = ShadowDisk::open(&self.path).map_err(|cause| self.unusable(cause))?;
        for name in INSTRUCTIONS {
            match disk.remove(name) {
                Err(cause) if cause.kind() != ErrorKind::NotFound => return Err(self.unusable(cause)),
                _ => {}
            }
        }
        Ok(Arc::new(disk))
    }

    /// Opens or creates it as `surety serve` would. `hint` is for finding it in use.
    pub fn open(&self, given: &[(String, String)], hint: &str) -> Result<Opened> {
        // The server could not write the files that another user has made.
        if let Ok(mark) = self.path.join(MARK).metadata()
            && mark.uid() != rustix::process::geteuid().as_raw()
        {
            return Err(error!(
                INSUFFICIENT_PRIVILEGE,
                "the data folder {:?} belongs to user {}",
                self.path,
                mark.uid()
            )
            .with_hint(format!("Run this as that user, as with sudo -u '#{}'.", mark.uid())));
        }
        let disk = RealDisk::open(&self.path).map_err(|cause| self.unusable(cause))?;
        self.require_stopped(&disk, hint)?;
        let path = self.path.canonicalize().map_err(|cause| self.unusable(cause))?;
        let mut settings = Settings::load(&disk, given)?;
        settings.set("data_directory", &path.to_string_lossy(), Source::Override)?;
        // No standby can connect, so a commit that waited for one would never end.
        settings.set("synchronous_standby_names", "", Source::Override)?;
        let mut links = replication::links(&settings, &path)?;
        crate::archive::link(&mut links, &settings, &path)?;
        Ok(Opened { server: Server::start(Arc::new(disk), settings, links, |_| {})?, is_shadow: false })
    }
}

impl Opened {
    /// Recovers the folder behind its shadow.
    pub fn behind(shadow: Arc<ShadowDisk>) -> Result<Opened> {
        let settings = [("autovacuum", "off"), ("max_prepared_transactions", "262143"), ("prepared_warning_age", "0")];
        let settings = settings.map(|(name, value)| (name.to_owned(), value.to_owned()));
        Ok(Opened { server: Server::open(shadow, &settings)?, is_shadow: true })
    }

    /// Does `work`, which must drop its connections, and then closes the folder.
    pub fn and_close<T>(self, work: impl FnOnce(&Arc<Server>) -> Result<T>) -> Result<T> {
        let outcome = work(&self.server);
        if self.is_shadow {
            // A last checkpoint would only fill the temporary file. Closing reports this stop, which is no fault.
            self.server.engine().stop("the tool has finished");
            let _ = self.server.close();
            return outcome;
        }
        let closed = self.server.close();
        outcome.and_then(|value| closed.map(|()| value))
    }
}
