//! Archiving, recovery and replication, between the engine and whatever carries the log.
//!
//! This crate opens no socket and runs no program: the server hands it [`Links`] that do. Here are the rules: what the
//! settings ask of recovery (`recovery`), when segments are archived (`archiver`), who holds which slot (`slots`), how
//! far each receiver has come (`senders`), and for which of them a commit waits (`quorum`).

mod archiver;
mod quorum;
mod recovery;
mod senders;
mod slots;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use surety_engine::{Config, Engine, Receiver};
use surety_os::sync::Gate;
use surety_os::{Disk, clock, task};
use surety_types::{Result, bail};

pub(crate) use archiver::Archiver;
pub use recovery::{parse_lsn, parse_time};
pub use senders::{Confirmation, Phase, Sender};
pub(crate) use senders::{Senders, await_standbys, check_standby_names, witnessed};
pub use slots::HeldSlot;
pub(crate) use slots::{Holders, create_slot, drop_slot, take_slot};

use crate::session::{EngineResult, ReloadHook, Server};
use crate::settings::Settings;

/// How long a clean stop waits for receivers to take the last of the log.
const DRAIN_LIMIT: Duration = Duration::from_secs(10);
const DRAIN_POLL: Duration = Duration::from_millis(5);

/// Puts the file `pg_wal/<name>` in the archive, durably.
pub type Store = Box<dyn Fn(&str) -> Result<(), String> + Send + Sync>;
/// Gets a file from the archive. `None` means that it is not there, and an error that the archive is out of order.
pub type Fetch = Box<dyn Fn(&str) -> Result<Option<Vec<u8>>, String> + Send + Sync>;
/// Feeds the receiver from one connection to the primary, until that breaks or the receiver has had enough.
pub type Stream = Box<dyn Fn(&mut Receiver) -> Result<(), String> + Send + Sync>;

/// The ways by which log leaves and enters the data folder. They are called on threads that may block.
#[derive(Default)]
pub struct Links {
    pub store: Option<Store>,
    pub fetch: Option<Fetch>,
    pub stream: Option<Stream>,
    /// Set while `stream` has no primary to go to.
    pub lacks_primary: Arc<AtomicBool>,
    /// Lets the others follow a reload.
    pub on_reload: Option<ReloadHook>,
}

pub(crate) struct Replication {
    pub senders: Senders,
    pub holders: Holders,
    pub archiver: Arc<Archiver>,
    /// Stays set a little longer than the engine's flag: until this layer has taken over as a primary.
    in_recovery: AtomicBool,
    taking_over: Gate,
    /// The server, for the recovery that starts before it exists.
    owner: Arc<OnceLock<Weak<Server>>>,
}

impl Replication {
    /// Checks the settings, and puts in `config` what the engine must know of them.
    pub fn new(disk: &dyn Disk, settings: &Settings, links: Links, config: &mut Config) -> Result<Replication> {
        let owner = Arc::default();
        let source = recovery::Source {
            fetch: links.fetch,
            stream: links.stream,
            lacks_primary: links.lacks_primary,
            owner: Arc::clone(&owner),
        };
        config.recovery = recovery::plan(disk, settings, source)?;
        config.is_archiving = settings.is_on("archive_mode");
        if config.is_archiving && links.store.is_none() {
            bail!(INVALID_PARAMETER_VALUE, "\"archive_mode\" is on, but the server has nowhere to archive to");
        }
        Ok(Replication {
            senders: Senders::new(settings),
            holders: Holders::default(),
            archiver: Arc::new(Archiver::new(settings, links.store.filter(|_| config.is_archiving))),
            in_recovery: AtomicBool::new(config.recovery.is_some()),
            taking_over: Gate::default(),
            owner,
        })
    }

    pub fn retune(&self, settings: &Settings) {
        self.senders.choose_standbys(settings);
        self.archiver.retune(settings);
    }

    pub fn start(&self, server: &Arc<Server>) -> Result<()> {
        self.owner.get_or_init(|| Arc::downgrade(server));
        self.archiver.start(&server.engine)
    }
}

impl Server {
    /// Whether writes are refused. It may park, once, just after a promotion.
    #[inline]
    pub fn is_in_recovery(&self) -> bool {
        self.replication.in_recovery.load(Ordering::Acquire) && (self.engine.is_in_recovery() || self.take_over())
    }

    /// Makes of the replayed state what a start makes of the recovered one. Returns false.
    #[cold]
    fn take_over(&self) -> bool {
        let _turn = self.replication.taking_over.lock();
        if self.replication.in_recovery.load(Ordering::Acquire) {
            self.serializable.restart(&self.engine);
            if let Err(error) = self.catalog.abandon_temporary_schemas() {
                tracing::warn!("the old primary's temporary tables stay until the next start: {error}");
            }
            self.replication.in_recovery.store(false, Ordering::Release);
        }
        false
    }

    pub(crate) fn require_primary(&self, command: &str) -> Result<()> {
        if self.is_in_recovery() {
            bail!(READ_ONLY_SQL_TRANSACTION, "cannot execute {command} during recovery");
        }
        Ok(())
    }

    /// Ends the SQL connections, and gives the receivers time to take all that those wrote.
    pub fn drain(&self) {
        let senders = &self.replication.senders;
        let deadline = clock::now() + DRAIN_LIMIT;
        let wait_until = |is_done: &dyn Fn() -> bool| {
            while !is_done() && clock::now() < deadline {
                task::sleep(DRAIN_POLL);
            }
        };
        self.dismiss(|backend| !backend.is_replication);
        if senders.have_written(surety_engine::Lsn(u64::MAX)) {
            return;
        }
        self.autovacuum.stop();
        wait_until(&|| self.backends().iter().all(|backend| backend.is_replication));
        if finish_log(&self.engine, self.replication.archiver.is_on()).is_ok() {
            senders.ask_for_reports();
            wait_until(&|| senders.have_written(self.engine.flush_lsn()));
        }
    }
}

fn finish_log(engine: &Engine, is_archiving: bool) -> Result<()> {
    match (engine.is_in_recovery(), is_archiving) {
        (true, _) => Ok(()),
        (false, true) => engine.switch_segment().map(drop).sql(),
        (false, false) => engine.wait_durable(engine.insert_lsn()).sql(),
    }
}
