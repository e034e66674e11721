//! Everything that a running statement may touch.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use surety_engine::{IfLocked, LockMode, LockScope, LockTag, Session, Snapshot};
use surety_os::Disk;
use surety_syntax::ast::IsolationLevel;
use surety_types::{EnumLabel, Error, Formats, Kind, Oid, Random, Result, RowShape, Type, bail, datetime};

use super::interrupt::Pace;
use super::notify::Notifications;
use super::pool::{PlanPool, Pools};
use super::portal::Portals;
use super::prepared::Statements;
use super::transaction::{self, Block, Transaction};
use super::{Backend, Client, EngineResult, Server, Severity, TransactionModes};
use crate::catalog::{self, Catalog};
use crate::replication::HeldSlot;
use crate::settings::{SettingStack, Settings};
use crate::{exec, serializable, store};

/// The high half of the number of [`Context::kept_snapshots`]. The low half is the database.
pub(crate) const KEPT_SNAPSHOTS: u64 = 0x100;

/// The state of one connection, as the binder, planner, executor and catalog see it.
pub(crate) struct Context {
    pub portals: Portals,
    pub statements: Statements,
    pub routines: crate::routine::Routines,
    pub store: store::State,
    pub temporary_slots: Vec<HeldSlot>,
    pub pending: exec::Pending,
    pub engine: Session,
    pub catalog: Catalog,
    pub server: Arc<Server>,
    pub backend: Arc<Backend>,
    pub notifications: Notifications,
    /// The transaction's place among the serializable ones, if its reads and writes are tracked.
    pub serializable: Option<serializable::Tick>,
    pub identity: crate::access::Identity,
    pub(super) settings: SettingStack,
    /// How many reloads the settings have followed.
    pub(super) settings_generation: u64,
    pub(super) transaction: Transaction,
    pub(super) pace: Pace,
    pub(super) statement_time: i64,
    pub(super) snapshot: Option<Snapshot>,
    pub(super) notices: Vec<(Severity, Error)>,
    pub(super) listener: Option<super::notices::Listener>,
    pub(super) pools: Pools,
    pub(super) random: Random,
    /// The size of all its temporary files.
    pub(crate) spilled_bytes: Arc<AtomicU64>,
}

/// The present, as a timestamp.
#[inline]
pub fn now() -> i64 {
    datetime::from_unix_micros(surety_os::clock::unix_micros())
}

impl Context {
    pub(super) fn new(server: Arc<Server>, backend: Arc<Backend>, engine: Session, plans: Arc<PlanPool>) -> Context {
        Context {
            portals: Portals::default(),
            statements: Statements::default(),
            routines: Default::default(),
            store: store::State::default(),
            temporary_slots: Vec::new(),
            pending: exec::Pending::default(),
            engine,
            catalog: Catalog::new(server.catalog.clone()),
            notifications: Notifications::default(),
            serializable: None,
            identity: Default::default(),
            settings: SettingStack::new(server.settings()),
            settings_generation: 0,
            transaction: Transaction::default(),
            pace: Pace::default(),
            statement_time: backend.started_at,
            pools: Pools { shared: plans, own: PlanPool::default(), discards: 0 },
            snapshot: None,
            notices: Vec::new(),
            listener: None,
            random: Random::default(),
            spilled_bytes: Arc::default(),
            server,
            backend,
        }
    }

    #[inline]
    pub fn settings(&self) -> &Arc<Settings> {
        self.settings.current()
    }

    /// What RESET returns to.
    pub fn base_settings(&self) -> &Settings {
        self.settings.base()
    }

    /// The name under which the client logged in.
    pub fn user(&self) -> &str {
        &self.backend.user
    }

    pub fn database_name(&self) -> &str {
        &self.backend.database
    }

    pub fn pid(&self) -> i32 {
        self.backend.pid
    }

    pub fn disk(&self) -> &Arc<dyn Disk> {
        &self.server.disk
    }

    pub fn notice(&mut self, notice: Error) {
        self.tell(Severity::Notice, notice);
    }

    pub fn warning(&mut self, warning: Error) {
        self.tell(Severity::Warning, warning);
    }

    pub fn info(&mut self, info: Error) {
        self.tell(Severity::Info, info);
    }

    pub fn tell(&mut self, severity: Severity, mut message: Error) {
        if severity >= self.settings().client_min_messages {
            message.position = None;
            self.notices.push((severity, message));
        }
    }

    #[inline]
    pub fn send_notices(&mut self, client: &mut dyn Client) {
        if !self.notices.is_empty() {
            std::mem::take(&mut self.notices).iter().for_each(|(severity, notice)| client.notice(*severity, notice));
        }
    }

    /// Whether all statements of this transaction see others' work as its first did.
    #[inline]
    pub fn is_repeatable_read(&self) -> bool {
        matches!(self.transaction.modes.isolation, IsolationLevel::RepeatableRead | IsolationLevel::Serializable)
    }

    /// Gives the statement a new view of the data, which includes all that the transaction has written.
    #[inline]
    pub fn take_snapshot(&mut self) -> Result<()> {
        self.transaction.has_read = true;
        let TransactionModes { isolation, read_only, deferrable } = self.transaction.lasting_modes();
        let snapshot = match &self.transaction.snapshot {
            Some(first) => self.engine.renew(first),
            None if isolation == IsolationLevel::Serializable => serializable::begin(self, read_only, deferrable)?,
            None => self.engine.snapshot(),
        };
        if self.transaction.snapshot.is_none() && self.is_repeatable_read() {
            self.keep_snapshot(snapshot.clone())?;
        }
        self.snapshot = Some(snapshot);
        Ok(())
    }

    /// Makes it the snapshot of the whole transaction.
    pub(super) fn keep_snapshot(&mut self, snapshot: Snapshot) -> Result<()> {
        self.engine.lock(self.kept_snapshots(), LockMode::AccessShare, LockScope::Session, IfLocked::Wait).sql()?;
        self.transaction.snapshot = Some(snapshot);
        Ok(())
    }

    /// What each transaction of this database holds a weak lock on while it keeps a snapshot. Nobody takes a strong one.
    pub fn kept_snapshots(&self) -> LockTag {
        LockTag::Object(KEPT_SNAPSHOTS << 32 | u64::from(self.catalog.database().0))
    }

    /// For a function that reads data, and may be called while a statement is planned or a cursor is fetched.
    pub fn ensure_snapshot(&mut self) -> Result<()> {
        if self.snapshot.is_none() { self.take_snapshot() } else { Ok(()) }
    }

    #[inline]
    pub fn snapshot(&self) -> &Snapshot {
        self.snapshot.as_ref().expect("the statement has taken a snapshot")
    }

    #[inline]
    pub fn release_snapshot(&mut self) {
        self.snapshot = None;
    }

    /// Lets go of the transaction's snapshot too, so that its end holds back no pruning while it waits for the log.
    #[inline]
    pub(super) fn drop_snapshots(&mut self) {
        self.snapshot = None;
        if self.transaction.snapshot.take().is_some() {
            self.engine.unlock(self.kept_snapshots(), LockMode::AccessShare);
        }
    }

    /// Frees the advisory locks that are not tied to a transaction.
    pub fn release_advisory_locks(&mut self) {
        self.engine.unlock_all(|tag| matches!(tag, LockTag::Advisory { .. }));
    }

    /// Whether a table was created or truncated since the innermost savepoint, or in the transaction if it has none.
    pub fn is_new_table(&self, table: &catalog::TableDef) -> bool {
        catalog::is_new_since(self, table, self.transaction.catalog_mark())
    }

    pub fn require_writable(&self, command: &str) -> Result<()> {
        if self.transaction.modes.read_only {
            bail!(READ_ONLY_SQL_TRANSACTION, "cannot execute {command} in a read-only transaction");
        }
        Ok(())
    }

    /// Refuses a command whose effect would end with the statement itself.
    pub fn require_block(&self, command: &str) -> Result<()> {
        if self.transaction.block == Block::Single {
            bail!(NO_ACTIVE_SQL_TRANSACTION, "{command} can only be used in transaction blocks");
        }
        Ok(())
    }

    /// Refuses a command that cannot be rolled back, unless it is alone in its transaction, which then ends with it.
    pub fn require_no_block(&mut self, command: &str) -> Result<()> {
        if self.transaction.block != Block::Single {
            bail!(ACTIVE_SQL_TRANSACTION, "{command} cannot run inside a transaction block");
        }
        self.transaction.ends_with_statement = true;
        Ok(())
    }

    /// For a background task.
    pub fn in_own_transaction(&mut self, work: impl FnOnce(&mut Context) -> Result<()>) -> Result<()> {
        transaction::ensure_started(self);
        work(self).inspect_err(|_| transaction::roll_back(self))?;
        transaction::commit_locally(self)
    }

    /// Commits the work so far and frees its locks, if the statement is alone in its transaction.
    pub fn commit_and_continue(&mut self) -> Result<()> {
        if self.transaction.block == Block::Single {
            transaction::commit(self)?;
            transaction::ensure_started(self);
            self.transaction.ends_with_statement = true;
        }
        Ok(())
    }
}

impl surety_types::Context for Context {
    fn formats(&self) -> &Formats {
        &self.settings().formats
    }

    fn transaction_time(&self) -> i64 {
        self.transaction.started_at
    }

    fn statement_time(&self) -> i64 {
        self.statement_time
    }

    fn random(&self) -> &Random {
        &self.random
    }

    fn check_cancel(&self) -> Result<()> {
        Context::check_cancel(self)
    }

    fn user_type(&self, oid: Oid) -> Option<Type> {
        catalog::user_type(self, oid)
    }

    fn user_type_name(&self, oid: Oid) -> Option<String> {
        catalog::user_type_name(self, oid)
    }

    fn enum_labels(&self, oid: Oid) -> Option<Arc<[EnumLabel]>> {
        catalog::enum_labels(self, oid)
    }

    fn row_shape(&self, oid: Oid) -> Option<Arc<RowShape>> {
        catalog::row_shape(self, oid)
    }

    fn parse_type(&self, text: &str) -> Result<Type> {
        catalog::parse_type(self, text)
    }

    fn reg_oid(&self, kind: Kind, name: &str) -> Result<Oid> {
        catalog::reg_oid(self, kind, name)
    }

    fn reg_name(&self, kind: Kind, oid: Oid) -> Option<String> {
        catalog::reg_name(self, kind, oid)
    }
}
