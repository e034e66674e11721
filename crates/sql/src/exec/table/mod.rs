//! Between values and what the engine stores: rows, index keys, and the writes that keep both in step.

mod bulk;
mod keys;
mod reader;
mod rules;
mod stand_in;
mod triggers;
mod verify;
mod writer;

use surety_engine::{Attempt, IfLocked, RowBuf, RowId, RowLock, Table};
use surety_types::{Error, Result, error};

pub(crate) use self::bulk::{build_index, build_index_as_of, complete_index, rewrite};
pub(super) use self::keys::{KeyMaker, Keyed};
pub(crate) use self::reader::RowReader;
pub(super) use self::reader::ascending;
pub(super) use self::rules::{describe_columns, located};
pub(super) use self::stand_in::StandIn;
pub(crate) use self::triggers::{Occasion, TransitionTable, TriggerCall, Triggers, around_truncate, shape_of};
pub(crate) use self::verify::{verify_index, verify_rows};
pub(super) use self::writer::Insertion;
pub(crate) use self::writer::{TableWriter, fill_of};
use crate::session::{Context, EngineResult};

/// `change` is "update" or "delete".
pub(super) fn concurrent(change: &str) -> Error {
    error!(SERIALIZATION_FAILURE, "could not serialize access due to concurrent {change}")
}

/// The row was changed by a statement that this one set off, whose work it can neither keep nor undo.
pub(super) fn already_modified(deletes: bool) -> Error {
    let verb = if deletes { "deleted" } else { "updated" };
    let message = format!("tuple to be {verb} was already modified by an operation triggered by the current command");
    error!(TRIGGERED_DATA_CHANGE_VIOLATION, "{message}")
        .with_hint("Consider using an AFTER trigger instead of a BEFORE trigger to propagate changes to other rows.")
}

/// Only READ COMMITTED may go on after another transaction has changed the row at hand.
pub(super) fn check_read_committed(cx: &Context, change: &str) -> Result<()> {
    if cx.is_repeatable_read() { Err(concurrent(change)) } else { Ok(()) }
}

pub(super) enum Locked {
    Same,
    /// It has been replaced by this version, which is locked and must be tested again.
    Newer(RowId),
    Gone,
}

/// Locks a row, or under READ COMMITTED its newest version, which is then copied to `newer`.
pub(super) fn lock_newest(
    cx: &mut Context,
    heap: &Table,
    id: RowId,
    strength: RowLock,
    if_locked: IfLocked,
    newer: &mut RowBuf,
) -> Result<Locked> {
    match heap.lock(&mut cx.engine, id, strength, if_locked).sql()? {
        Attempt::Done(()) => return Ok(Locked::Same),
        Attempt::ChangedBySelf => return Ok(Locked::Gone),
        Attempt::Deleted => return check_read_committed(cx, "update").map(|()| Locked::Gone),
        Attempt::Updated => check_read_committed(cx, "update")?,
    }
    match heap.lock_latest(&mut cx.engine, id, strength, if_locked, newer).sql()? {
        Attempt::Done(newest) => Ok(Locked::Newer(newest)),
        _ => Ok(Locked::Gone),
    }
}
