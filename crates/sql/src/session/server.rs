//! What all connections share: the engine, the catalog, the server's settings, and the list of connections.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use surety_engine::{Config, ConnectionId, Engine, PAGE_BYTES, Session};
use surety_os::Disk;
use surety_types::{Error, Oid, Result, bail, error};

use super::context::now;
use super::export::Exports;
use super::notify::Channels;
use super::reload::Configuration;
use super::{Backend, Channel, Connection, Context, EngineResult, Peer, PlanPool, Tally};
use crate::catalog::SharedCatalog;
use crate::replication::{Links, Replication};
use crate::serializable::Tracker;
use crate::settings::Settings;
use crate::store::Autovacuum;

const NAME_MAX_BYTES: usize = 63;
/// What `pg_locks` shows for a background task.
const BACKGROUND_PID: i32 = i32::MAX;

/// An open data folder.
pub struct Server {
    pub(crate) engine: Engine,
    pub(crate) serializable: Tracker,
    pub(crate) autovacuum: Autovacuum,
    pub(crate) started_at: i64,
    pub(crate) replication: Replication,
    pub(crate) catalog: Arc<SharedCatalog>,
    pub(super) disk: Arc<dyn Disk>,
    pub(super) channels: Channels,
    pub(super) exports: Exports,
    pub(crate) configuration: Configuration,
    /// The end of the log when the server started.
    first_lsn: u64,
    registry: Mutex<Registry>,
}

#[derive(Default)]
struct Registry {
    backends: BTreeMap<i32, Arc<Backend>>,
    last_pid: i32,
    /// Of the connections that have ended, by database.
    past: BTreeMap<Oid, Tally>,
    /// Why no connection is let in any more.
    dismissal: Option<Error>,
}

/// Who connects to what.
pub struct Startup {
    pub user: String,
    pub database: String,
    pub settings: Vec<(String, String)>,
    /// The length of the key that a cancel request must quote.
    pub secret_bytes: usize,
    pub address: Option<SocketAddr>,
    pub channel: Channel,
    pub peer: Option<Arc<dyn Peer>>,
    /// Where it keeps its plans, which other connections of this server may share.
    pub plans: Arc<PlanPool>,
    /// It takes replication commands, and enters no database.
    pub is_replication: bool,
}

impl Startup {
    pub fn new(user: &str, database: &str) -> Startup {
        let [user, database] = [user, database].map(|name| name[..name.floor_char_boundary(NAME_MAX_BYTES)].to_owned());
        Startup {
            user,
            database,
            settings: Vec::new(),
            secret_bytes: 4,
            address: None,
            channel: Channel::default(),
            peer: None,
            plans: Arc::default(),
            is_replication: false,
        }
    }
}

fn engine_config(settings: &Settings) -> Config {
    Config {
        buffer_bytes: settings.integer("shared_buffers") * PAGE_BYTES as u64,
        max_prepared_transactions: settings.integer("max_prepared_transactions") as usize,
        remembered_outcomes: settings.integer("prepared_outcome_history") as usize,
        prepared_warning_age: Duration::from_secs(settings.integer("prepared_warning_age")),
        max_wal_bytes: settings.integer("max_wal_size") << 20,
        checkpoint_timeout: Duration::from_secs(settings.integer("checkpoint_timeout")),
        wal_writer_delay: Duration::from_millis(settings.integer("wal_writer_delay")),
        deferred_cache_entries: settings.integer("deferred_cache_entries") as usize,
        delta_updates: settings.is_on("delta_updates"),
        snapshot_cache: settings.is_on("snapshot_cache"),
        flush_delay: Duration::from_millis(settings.integer("debug_flush_delay")),
        keep_bytes: settings.integer("wal_keep_size") << 20,
        max_slot_bytes: settings.limit("max_slot_wal_keep_size").map(|megabytes| megabytes << 20),
        ..Config::default()
    }
}

fn backend(pid: i32, startup: Startup, secret: Vec<u8>, session: &Session) -> Arc<Backend> {
    Arc::new(Backend {
        pid,
        user: startup.user,
        database: startup.database,
        address: startup.address,
        channel: startup.channel,
        counts: Default::default(),
        is_replication: startup.is_replication,
        started_at: now(),
        activity: Mutex::default(),
        secret,
        peer: startup.peer,
        interrupt: session.interrupt().clone(),
        woken: Default::default(),
        termination: OnceLock::new(),
        mailbox: Default::default(),
    })
}

impl Server {
    /// Opens a folder, or formats an empty one. `settings` override those of its `postgresql.conf`.
    pub fn open(disk: Arc<dyn Disk>, settings: &[(String, String)]) -> Result<Arc<Server>> {
        Server::open_with(disk, settings, |_| {})
    }

    /// The same, with a last word on the engine's configuration.
    pub fn open_with(
        disk: Arc<dyn Disk>,
        settings: &[(String, String)],
        tune: impl FnOnce(&mut Config),
    ) -> Result<Arc<Server>> {
        let settings = Settings::load(&*disk, settings)?;
        let linked = ["archive_command", "archive_url", "restore_command", "restore_url", "primary_conninfo"];
        if let Some(name) =
            linked.iter().chain(&["synchronous_standby_names"]).find(|name| settings.text(name).is_some())
        {
            return Err(Error::unsupported(format_args!("\"{name}\" outside of surety serve")));
        }
        Server::start(disk, settings, Links::default(), tune)
    }

    /// The same, with settings that are already loaded, and the links that they name.
    pub fn start(
        disk: Arc<dyn Disk>,
        settings: Settings,
        mut links: Links,
        tune: impl FnOnce(&mut Config),
    ) -> Result<Arc<Server>> {
        let (mut config, hook) = (engine_config(&settings), links.on_reload.take());
        let replication = Replication::new(&*disk, &settings, links, &mut config)?;
        tune(&mut config);
        let engine = Engine::open(disk.clone(), config).sql()?;
        let catalog = SharedCatalog::open(&engine).inspect_err(|error| {
            engine.stop(&error.message);
            // It reports the stop just made. What matters is that it ends the background tasks and frees the folder.
            let _ = engine.close();
        })?;
        let (channels, registry) = (Channels::default(), Mutex::default());
        let server = Arc::new(Server {
            autovacuum: Autovacuum::default(),
            replication,
            serializable: Tracker::recover(&engine),
            first_lsn: engine.insert_lsn().0,
            engine,
            started_at: now(),
            catalog,
            disk,
            channels,
            exports: Exports::default(),
            configuration: Configuration::new(settings),
            registry,
        });
        hook.into_iter().for_each(|hook| server.on_reload(hook));
        server
            .replication
            .start(&server)
            .and_then(|()| Autovacuum::start(&server))
            .inspect_err(|_| drop(server.close()))?;
        Ok(server)
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    pub fn disk(&self) -> &dyn Disk {
        &*self.disk
    }

    /// Hands the settings of a reload to the parts that keep their own copies.
    pub(super) fn retune(&self, settings: &Settings) {
        self.engine.retune(&engine_config(settings));
        self.replication.retune(settings);
    }

    pub fn log_bytes_written(&self) -> u64 {
        self.engine.insert_lsn().0.saturating_sub(self.first_lsn)
    }

    /// By database, over past and present connections.
    pub(crate) fn tallies(&self) -> BTreeMap<Oid, Tally> {
        let registry = self.registry.lock();
        let mut tallies = registry.past.clone();
        for backend in registry.backends.values() {
            tallies.entry(backend.activity.lock().database).or_default().add(backend);
        }
        tallies
    }

    pub fn connect(self: &Arc<Self>, mut startup: Startup) -> Result<Connection> {
        let (settings, plans) = (std::mem::take(&mut startup.settings), startup.plans.clone());
        if self.is_in_recovery() && !self.settings().is_on("hot_standby") {
            return Err(error!(CANNOT_CONNECT_NOW, "the database system is not accepting connections")
                .with_detail("Hot standby mode is disabled."));
        }
        let (backend, session) = self.register(startup)?;
        Connection::open(Context::new(self.clone(), backend, session, plans), &settings)
    }

    /// The state of a background task, which is in no database and is not listed among the connections.
    pub(crate) fn background_context(self: &Arc<Self>) -> Context {
        let session = self.engine.session(ConnectionId(BACKGROUND_PID.cast_unsigned()));
        Context::new(
            self.clone(),
            backend(BACKGROUND_PID, Startup::new("", ""), Vec::new(), &session),
            session,
            Arc::default(),
        )
    }

    fn register(&self, startup: Startup) -> Result<(Arc<Backend>, Session)> {
        let (limit, mut secret) = (self.settings().integer("max_connections"), vec![0; startup.secret_bytes]);
        surety_os::random::fill(&mut secret);
        let mut registry = self.registry.lock();
        if let Some(reason) = &registry.dismissal {
            return Err(reason.clone());
        }
        if registry.backends.len() as u64 >= limit {
            bail!(TOO_MANY_CONNECTIONS, "sorry, too many clients already");
        }
        let mut pid = registry.last_pid % (BACKGROUND_PID - 1) + 1;
        while registry.backends.contains_key(&pid) {
            pid = pid % (BACKGROUND_PID - 1) + 1;
        }
        let session = self.engine.session(ConnectionId(pid.cast_unsigned()));
        let backend = backend(pid, startup, secret, &session);
        registry.last_pid = pid;
        registry.backends.insert(pid, backend.clone());
        Ok((backend, session))
    }

    pub(super) fn unregister(&self, pid: i32) {
        let mut registry = self.registry.lock();
        if let Some(backend) = registry.backends.remove(&pid) {
            registry.past.entry(backend.activity.lock().database).or_default().add(&backend);
        }
    }

    /// In order of process id.
    pub(crate) fn backends(&self) -> Vec<Arc<Backend>> {
        self.registry.lock().backends.values().cloned().collect()
    }

    pub(crate) fn connection_count(&self) -> usize {
        self.registry.lock().backends.len()
    }

    pub(crate) fn backend(&self, pid: i32) -> Option<Arc<Backend>> {
        self.registry.lock().backends.get(&pid).cloned()
    }

    /// Tells a connection to end, if there is one with this process id.
    pub(crate) fn terminate(&self, pid: i32) {
        self.backend(pid).inspect(|backend| backend.terminate_by_command());
    }

    /// Carries out a cancel request. One with a wrong key is dropped without a word, as the protocol asks.
    pub fn cancel_with_key(&self, pid: i32, key: &[u8]) {
        if let Some(backend) = self.backend(pid).filter(|backend| backend.secret.len() == key.len())
            && backend.secret.iter().zip(key).fold(0, |difference, (a, b)| difference | (a ^ b)) == 0
        {
            backend.cancel();
        }
    }

    /// Tells every connection to end, and refuses new ones.
    pub fn dismiss_all(&self) {
        self.dismiss(|_| true);
    }

    pub(crate) fn dismiss(&self, is_chosen: fn(&Backend) -> bool) {
        // PostgreSQL says 57P01, but XA coordinators retry a COMMIT PREPARED only after an error of class 08.
        let reason = error!(CONNECTION_FAILURE, "terminating connection because the server is shutting down");
        self.registry.lock().dismissal = Some(reason.clone());
        self.backends()
            .iter()
            .filter(|backend| is_chosen(backend))
            .for_each(|backend| backend.terminate(reason.clone()));
    }

    /// Makes every commit durable and frees the folder. Drop the connections first.
    pub fn close(&self) -> Result<()> {
        self.dismiss_all();
        self.autovacuum.stop();
        self.replication.archiver.stop(&self.engine);
        self.engine.close().sql()
    }
}
