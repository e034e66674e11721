//! PostgreSQL's transaction states, and the statements that move between them.
//!
//! ```text
//! Idle --any statement--> Single --a second one before the end of the text, or Sync--> Implicit
//! Single, Implicit --end of the text or Sync: commit; an error: rollback--> Idle
//! Single, Implicit --BEGIN--> Explicit --COMMIT, ROLLBACK, PREPARE TRANSACTION--> Idle
//! Explicit --an error--> Failed --ROLLBACK TO--> Explicit;  Failed --COMMIT, ROLLBACK--> Idle
//! ```
//!
//! An error undoes the work since the last savepoint at once, so a failed transaction holds back nobody for longer
//! than it must. Without a savepoint that is the whole transaction, and only the state `Failed` is left of it.

use std::panic::{self, AssertUnwindSafe};

use surety_engine::{Durability, Snapshot};
use surety_syntax::ast::{IsolationLevel, Statement, Transaction as Command, TransactionMode};
use surety_types::{Result, bail, error};

use super::two_phase::{self, Phase};
use super::{Context, EngineResult, Tag, notify, portal};
use crate::settings::SettingsMark;
use crate::{catalog, ddl, exec, replication, serializable};

/// What ReadyForQuery tells the client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransactionStatus {
    Idle,
    InBlock,
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TransactionModes {
    pub isolation: IsolationLevel,
    pub read_only: bool,
    pub deferrable: bool,
}

impl Default for TransactionModes {
    fn default() -> Self {
        Self { isolation: IsolationLevel::ReadCommitted, read_only: false, deferrable: false }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Block {
    #[default]
    Idle,
    Single,
    Implicit,
    Explicit,
    Failed,
}

/// Orders what a transaction makes against its savepoints: it counts the savepoints set so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Moment(u64);

struct Savepoint {
    name: String,
    moment: Moment,
    engine: surety_engine::Savepoint,
    catalog: catalog::Mark,
    settings: SettingsMark,
    identity: crate::access::IdentityMark,
    notifications: usize,
    checks: exec::PendingMark,
    modes: TransactionModes,
}

#[derive(Default)]
pub(crate) struct Transaction {
    pub(super) block: Block,
    pub(super) modes: TransactionModes,
    pub(super) started_at: i64,
    /// A query has run, so the isolation level is settled.
    pub(super) has_read: bool,
    /// The statement was of a kind that cannot share a transaction, which therefore ends with it.
    pub(super) ends_with_statement: bool,
    /// The first snapshot, at the levels that keep it.
    pub(super) snapshot: Option<Snapshot>,
    /// The identifiers of the snapshots that it offers to others.
    pub(super) exported: Vec<String>,
    /// What the library has chosen for the commit at hand, in place of the settings.
    pub(super) durability: Option<Durability>,
    began_in_recovery: bool,
    moment: Moment,
    savepoints: Vec<Savepoint>,
}

impl Transaction {
    pub(super) fn status(&self) -> TransactionStatus {
        match self.block {
            Block::Idle | Block::Single | Block::Implicit => TransactionStatus::Idle,
            Block::Explicit => TransactionStatus::InBlock,
            Block::Failed => TransactionStatus::Failed,
        }
    }

    /// The modes without those that end with a savepoint.
    #[inline]
    pub(super) fn lasting_modes(&self) -> TransactionModes {
        self.savepoints.first().map_or(self.modes, |outermost| outermost.modes)
    }

    pub(super) fn has_savepoints(&self) -> bool {
        !self.savepoints.is_empty()
    }

    /// The catalog as of the innermost savepoint.
    pub(super) fn catalog_mark(&self) -> Option<&catalog::Mark> {
        self.savepoints.last().map(|savepoint| &savepoint.catalog)
    }

    pub(super) fn moment(&self) -> Moment {
        self.moment
    }

    /// Notes that the transaction holds more than one statement.
    #[inline]
    pub(super) fn mark_implicit_block(&mut self) {
        if self.block == Block::Single {
            self.block = Block::Implicit;
        }
    }

    #[inline]
    pub(super) fn require_not_failed(&self) -> Result<()> {
        if self.block == Block::Failed {
            bail!(
                IN_FAILED_SQL_TRANSACTION,
                "current transaction is aborted, commands ignored until end of transaction block"
            );
        }
        Ok(())
    }

    fn require_explicit(&self, command: &str) -> Result<()> {
        if !matches!(self.block, Block::Explicit | Block::Failed) {
            bail!(NO_ACTIVE_SQL_TRANSACTION, "{command} can only be used in transaction blocks");
        }
        Ok(())
    }

    fn find_savepoint(&self, name: &str) -> Result<usize> {
        let found = self.savepoints.iter().rposition(|savepoint| savepoint.name == name);
        found.ok_or_else(|| error!(INVALID_SAVEPOINT_SPECIFICATION, "savepoint \"{name}\" does not exist"))
    }

    pub(super) fn set_mode(&mut self, mode: TransactionMode) -> Result<()> {
        let nested = self.has_savepoints();
        let refusal = match mode {
            TransactionMode::Isolation(level) if level == self.modes.isolation => return Ok(()),
            TransactionMode::Isolation(_) if self.has_read => {
                "SET TRANSACTION ISOLATION LEVEL must be called before any query"
            }
            TransactionMode::Isolation(_) if nested => {
                "SET TRANSACTION ISOLATION LEVEL must not be called in a subtransaction"
            }
            TransactionMode::ReadOnly(false) if self.began_in_recovery => {
                bail!(FEATURE_NOT_SUPPORTED, "cannot set transaction read-write mode during recovery")
            }
            TransactionMode::ReadOnly(false) if self.modes.read_only && nested => {
                "cannot set transaction read-write mode inside a read-only transaction"
            }
            TransactionMode::ReadOnly(false) if self.modes.read_only && self.has_read => {
                "transaction read-write mode must be set before any query"
            }
            TransactionMode::Deferrable(_) if nested => {
                "SET TRANSACTION [NOT] DEFERRABLE cannot be called within a subtransaction"
            }
            TransactionMode::Deferrable(_) if self.has_read => {
                "SET TRANSACTION [NOT] DEFERRABLE must be called before any query"
            }
            TransactionMode::Isolation(level) => {
                self.modes.isolation = level;
                return Ok(());
            }
            TransactionMode::ReadOnly(on) | TransactionMode::Deferrable(on) => {
                let is_read_only = matches!(mode, TransactionMode::ReadOnly(_));
                *(if is_read_only { &mut self.modes.read_only } else { &mut self.modes.deferrable }) = on;
                return Ok(());
            }
        };
        bail!(ACTIVE_SQL_TRANSACTION, "{refusal}")
    }
}

/// Starts a transaction, if none is running.
#[inline]
pub(super) fn ensure_started(cx: &mut Context) {
    if cx.transaction.block == Block::Idle {
        cx.transaction.block = Block::Single;
        cx.transaction.modes = cx.settings().default_modes;
        cx.transaction.began_in_recovery = cx.server.is_in_recovery();
        cx.transaction.modes.read_only |= cx.transaction.began_in_recovery;
        cx.transaction.started_at = cx.statement_time;
    }
}

/// Refuses, in a failed transaction, every statement that cannot end the failure.
pub(super) fn check_usable(cx: &Context, statement: &Statement) -> Result<()> {
    match statement {
        Statement::Transaction(command) if ends_failure(command) => Ok(()),
        _ => cx.transaction.require_not_failed(),
    }
}

fn ends_failure(command: &Command) -> bool {
    matches!(command, Command::Commit { .. } | Command::Rollback { .. } | Command::RollbackTo(_) | Command::Prepare(_))
}

/// Commits the transaction, unless the client opened it with BEGIN.
#[inline]
pub(super) fn end_implicit(cx: &mut Context) -> Result<()> {
    if matches!(cx.transaction.block, Block::Single | Block::Implicit) { commit(cx) } else { Ok(()) }
}

pub(super) fn commit(cx: &mut Context) -> Result<()> {
    let (level, before) = (cx.settings().standby_confirmation, cx.engine.last_commit_lsn());
    replication::witnessed(cx, level, commit_locally)?;
    replication::await_standbys(cx, level, || cx.engine.last_commit_lsn().filter(|&end| Some(end) != before))
}

/// Commits without waiting for any standby.
pub(super) fn commit_locally(cx: &mut Context) -> Result<()> {
    let outcome = finish_work(cx).and_then(|()| vital(cx, |cx| notify::around_commit(cx, commit_in_engine)));
    conclude(cx, outcome)
}

/// Runs a step that ends a transaction, or a part of one. A panic there may leave the log, the locks and the list of
/// transactions at odds, so it stops the server, and the client hears that the outcome is unknown.
#[inline]
pub(super) fn vital<T>(cx: &mut Context, step: impl FnOnce(&mut Context) -> T) -> T {
    panic::catch_unwind(AssertUnwindSafe(|| step(cx))).unwrap_or_else(|payload| {
        cx.server.engine.stop("a panic while a transaction was ending");
        cx.backend.terminate(error!(CONNECTION_FAILURE, "the database has stopped, and recovers at the next start"));
        panic::resume_unwind(payload)
    })
}

/// Does what was put off until the transaction's end, any of which may fail.
pub(super) fn finish_work(cx: &mut Context) -> Result<()> {
    portal::before_commit(cx)?;
    exec::check_deferred(cx)?;
    ddl::before_commit(cx)
}

fn commit_in_engine(cx: &mut Context) -> Result<()> {
    serializable::before_commit(cx)?;
    cx.drop_snapshots();
    let waits = cx.settings().synchronous_commit && cx.settings().fsync;
    let usual = if waits { Durability::Guaranteed } else { Durability::Deferred };
    cx.engine.commit(cx.transaction.durability.unwrap_or(usual)).sql()
}

/// Ends the transaction after an attempt to commit or prepare it. A failed attempt rolls it back.
pub(super) fn conclude(cx: &mut Context, outcome: Result<()>) -> Result<()> {
    match outcome {
        Ok(()) => {
            cx.backend.counts.commits.raise();
            finish(cx, true);
        }
        Err(_) => roll_back(cx),
    }
    outcome
}

pub(super) fn roll_back(cx: &mut Context) {
    // A failed transaction without savepoints was rolled back as it failed.
    if !matches!(cx.transaction.block, Block::Idle | Block::Failed) || cx.transaction.has_savepoints() {
        cx.backend.counts.rollbacks.raise();
    }
    portal::close_where(cx, |portal| portal.created_in.is_some());
    cx.drop_snapshots();
    cx.notifications.roll_back_to(0);
    vital(cx, |cx| cx.engine.rollback());
    finish(cx, false);
}

fn finish(cx: &mut Context, kept: bool) {
    serializable::end(cx, kept);
    cx.withdraw_snapshots();
    catalog::end_transaction(cx, kept);
    cx.pending.clear();
    cx.settings.end_transaction(kept);
    cx.identity.end_transaction(kept);
    cx.portals.values_mut().for_each(|portal| portal.created_in = None);
    let transaction = &mut cx.transaction;
    transaction.savepoints.clear();
    (transaction.block, transaction.has_read, transaction.ends_with_statement) = (Block::Idle, false, false);
}

/// Undoes what an error has spoiled.
pub(super) fn fail(cx: &mut Context) {
    match cx.transaction.block {
        Block::Idle | Block::Failed => {}
        Block::Single | Block::Implicit => roll_back(cx),
        Block::Explicit => {
            let modes = cx.transaction.modes;
            if let Some(innermost) = cx.transaction.savepoints.len().checked_sub(1) {
                roll_back_to(cx, innermost);
            } else {
                roll_back(cx);
                cx.transaction.modes = modes;
            }
            cx.transaction.block = Block::Failed;
        }
    }
}

fn set_savepoint(cx: &mut Context, name: &str) {
    cx.transaction.moment.0 += 1;
    let savepoint = Savepoint {
        name: name.to_owned(),
        moment: cx.transaction.moment,
        engine: cx.engine.savepoint(),
        catalog: catalog::savepoint(cx),
        settings: cx.settings.mark(),
        identity: cx.identity.mark(),
        notifications: cx.notifications.mark(),
        checks: cx.pending.mark(),
        modes: cx.transaction.modes,
    };
    cx.transaction.savepoints.push(savepoint);
}

fn release(cx: &mut Context, index: usize) {
    let savepoint = &cx.transaction.savepoints[index];
    cx.engine.release(savepoint.engine);
    cx.transaction.modes = savepoint.modes;
    cx.transaction.savepoints.truncate(index);
}

/// Runs `work` as a subtransaction, which an error undoes.
pub(crate) fn attempt<T>(cx: &mut Context, work: impl FnOnce(&mut Context) -> Result<T>) -> Result<T> {
    let index = cx.transaction.savepoints.len();
    set_savepoint(cx, "");
    let outcome = exec::nested(cx, work);
    if outcome.is_err() {
        roll_back_to(cx, index);
    }
    release(cx, index);
    outcome
}

/// The savepoint itself stays.
fn roll_back_to(cx: &mut Context, index: usize) {
    cx.transaction.savepoints.truncate(index + 1);
    let Some(savepoint) = cx.transaction.savepoints.pop() else { return };
    portal::close_where(cx, |portal| portal.created_in >= Some(savepoint.moment));
    vital(cx, |cx| cx.engine.rollback_to(savepoint.engine));
    cx.notifications.roll_back_to(savepoint.notifications);
    cx.pending.roll_back_to(savepoint.checks);
    catalog::rolled_back_to(cx, &savepoint.catalog);
    cx.settings.roll_back_to(&savepoint.settings);
    cx.identity.roll_back_to(savepoint.identity);
    cx.transaction.modes = savepoint.modes;
    cx.transaction.savepoints.push(savepoint);
}

pub(super) fn run(cx: &mut Context, command: &Command) -> Result<Tag> {
    if !ends_failure(command) {
        cx.transaction.require_not_failed()?;
    }
    match command {
        Command::Begin { modes, spelled_start } => {
            if cx.transaction.block == Block::Explicit {
                cx.warning(error!(ACTIVE_SQL_TRANSACTION, "there is already a transaction in progress"));
            }
            modes.iter().try_for_each(|&mode| cx.transaction.set_mode(mode))?;
            cx.transaction.block = Block::Explicit;
            Ok(Tag::plain(if *spelled_start { "START TRANSACTION" } else { "BEGIN" }))
        }
        Command::Commit { chain } => end_block(cx, "COMMIT", *chain),
        Command::Rollback { chain } => end_block(cx, "ROLLBACK", *chain),
        Command::Savepoint(name) => {
            cx.transaction.require_explicit("SAVEPOINT")?;
            set_savepoint(cx, name);
            Ok(Tag::plain("SAVEPOINT"))
        }
        Command::Release(name) => {
            cx.transaction.require_explicit("RELEASE SAVEPOINT")?;
            let index = cx.transaction.find_savepoint(name)?;
            release(cx, index);
            Ok(Tag::plain("RELEASE"))
        }
        Command::RollbackTo(name) => {
            cx.transaction.require_explicit("ROLLBACK TO SAVEPOINT")?;
            let index = cx.transaction.find_savepoint(name)?;
            roll_back_to(cx, index);
            cx.transaction.block = Block::Explicit;
            Ok(Tag::plain("ROLLBACK"))
        }
        Command::Prepare(gid) => two_phase::run(cx, Phase::Prepare, gid),
        Command::CommitPrepared(gid) => two_phase::run(cx, Phase::Commit, gid),
        Command::RollbackPrepared(gid) => two_phase::run(cx, Phase::Rollback, gid),
    }
}

pub(super) fn warn_of_no_transaction(cx: &mut Context) {
    if matches!(cx.transaction.block, Block::Single | Block::Implicit) {
        cx.warning(error!(NO_ACTIVE_SQL_TRANSACTION, "there is no transaction in progress"));
    }
}

fn end_block(cx: &mut Context, command: &'static str, chain: bool) -> Result<Tag> {
    if chain {
        cx.transaction.require_explicit(&format!("{command} AND CHAIN"))?;
    }
    warn_of_no_transaction(cx);
    let modes = cx.transaction.modes;
    let commits = command == "COMMIT" && cx.transaction.block != Block::Failed;
    match commits {
        true => commit(cx)?,
        false => roll_back(cx),
    }
    if chain {
        ensure_started(cx);
        (cx.transaction.block, cx.transaction.modes) = (Block::Explicit, modes);
    }
    Ok(Tag::plain(if commits { "COMMIT" } else { "ROLLBACK" }))
}
