//! PREPARE TRANSACTION, COMMIT PREPARED and ROLLBACK PREPARED.
//!
//! Whatever could make a commit fail, such as a deferred constraint, is checked before the transaction is prepared.
//! The engine keeps the rest: after that this connection knows no more of the transaction than any other does.

use surety_engine::Outcome;
use surety_syntax::ast::Transaction as Command;
use surety_types::{Result, SqlState, bail};

use super::transaction::{self, Block};
use super::{Context, EngineResult, Tag, notify};
use crate::replication::{self, Confirmation};
use crate::serializable;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    Prepare,
    Commit,
    Rollback,
}

impl Phase {
    /// The phase and the GID, if the command is one of the three.
    pub fn of(command: &Command) -> Option<(Phase, &str)> {
        match command {
            Command::Prepare(gid) => Some((Phase::Prepare, gid)),
            Command::CommitPrepared(gid) => Some((Phase::Commit, gid)),
            Command::RollbackPrepared(gid) => Some((Phase::Rollback, gid)),
            _ => None,
        }
    }
}

pub(super) fn run(cx: &mut Context, phase: Phase, gid: &str) -> Result<Tag> {
    if phase == Phase::Prepare {
        return prepare(cx, gid);
    }
    let command = if phase == Phase::Commit { "COMMIT PREPARED" } else { "ROLLBACK PREPARED" };
    cx.transaction.require_not_failed()?;
    cx.require_no_block(command)?;
    let decision = if phase == Phase::Commit { Outcome::Committed } else { Outcome::RolledBack };
    cx.server.require_primary(command)?;
    crate::catalog::refresh(cx)?;
    let owner = (!cx.is_superuser()).then_some(cx.role().0);
    let level = cx.settings().standby_confirmation;
    let outcome = transaction::vital(cx, |cx| {
        replication::witnessed(cx, level, |cx| {
            cx.engine.finish_prepared(gid, cx.catalog.database().0, owner, decision).sql()
        })
    });
    let outcome = outcome.map(|finished| {
        cx.server.serializable.decide(finished.txn, phase == Phase::Commit);
        if phase == Phase::Commit {
            notify::send_prepared(cx, &finished.notifications);
        }
    });
    match &outcome {
        Ok(()) => replication::await_standbys(cx, level, || cx.engine.last_commit_lsn())?,
        // A coordinator takes "does not exist" to mean that its earlier attempt got through, so that answer waits too.
        Err(error) if error.state == SqlState::UNDEFINED_OBJECT => await_standbys(cx, level)?,
        Err(_) => {}
    }
    outcome.map(|()| Tag::plain(command))
}

fn await_standbys(cx: &Context, level: Option<Confirmation>) -> Result<()> {
    replication::await_standbys(cx, level, || Some(cx.server.engine.flush_lsn()))
}

fn prepare(cx: &mut Context, gid: &str) -> Result<Tag> {
    transaction::warn_of_no_transaction(cx);
    match cx.transaction.block {
        Block::Failed => transaction::roll_back(cx),
        Block::Single => transaction::commit(cx)?,
        _ => {
            let level = cx.settings().standby_confirmation;
            let outcome = check_preparable(cx).and_then(|()| {
                cx.drop_snapshots();
                transaction::vital(cx, |cx| {
                    serializable::around_prepare(cx, |cx| {
                        cx.engine.prepare(gid, cx.role().0, cx.catalog.database().0).sql()
                    })
                })
            });
            transaction::conclude(cx, outcome)?;
            return await_standbys(cx, level).map(|()| Tag::plain("PREPARE TRANSACTION"));
        }
    }
    Ok(Tag::plain("ROLLBACK"))
}

fn check_preparable(cx: &mut Context) -> Result<()> {
    cx.server.require_primary("PREPARE TRANSACTION")?;
    if cx.portals.values().any(|portal| portal.hold && portal.created_in.is_some()) {
        bail!(FEATURE_NOT_SUPPORTED, "cannot PREPARE a transaction that has created a cursor WITH HOLD");
    }
    transaction::finish_work(cx)?;
    if cx.catalog.used_temporary() {
        bail!(FEATURE_NOT_SUPPORTED, "cannot PREPARE a transaction that has operated on temporary objects");
    }
    if !cx.transaction.exported.is_empty() {
        bail!(FEATURE_NOT_SUPPORTED, "cannot PREPARE a transaction that has exported snapshots");
    }
    notify::before_prepare(cx)
}
