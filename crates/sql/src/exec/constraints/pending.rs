//! A transaction's waiting checks, and what SET CONSTRAINTS has said. Both go back with a savepoint.

use std::collections::VecDeque;

use surety_engine::RowId;
use surety_types::{Oid, Result};

use crate::catalog::{ConstraintDef, Timing};
use crate::session::Context;

/// A statement tries its events early each time that it has made this many more.
const BATCH_EVENTS: usize = 1 << 16;

#[derive(Clone, Copy)]
pub(in crate::exec) struct Event {
    /// The table that has the constraint.
    pub table: Oid,
    pub constraint: Oid,
    pub what: Happening,
}

#[derive(Clone, Copy)]
pub(in crate::exec) enum Happening {
    /// A row went into a deferrable unique index beside another entry with its key.
    Keyed(RowId),
    /// A row with a foreign key was written.
    Refers(RowId),
    /// A referenced row was deleted.
    Deleted(RowId),
    /// The key of a referenced row changed.
    Rekeyed { old: RowId, new: RowId },
}

#[derive(Default)]
pub(crate) struct Pending {
    pub(super) statement: VecDeque<Event>,
    /// How many at the front of `statement` have been tried early.
    tried: usize,
    /// How many statements around the current one have events of their own.
    nesting: usize,
    /// Each with the length that `modes` had when it was checked, if it has been.
    pub(super) deferred: Vec<(Event, Option<u32>)>,
    /// The foreign keys for which a row may be waiting to be checked.
    awaited: Vec<Oid>,
    /// Each SET CONSTRAINTS in turn: for which constraint, or for all, and whether it is deferred.
    modes: Vec<(Option<Oid>, bool)>,
    pub(super) checker: super::Checker,
}

#[derive(Clone, Copy)]
pub(crate) struct PendingMark {
    deferred: usize,
    modes: usize,
}

/// Runs statements inside another, as a function does. The outer one's events wait for its own end.
pub(crate) fn nested<T>(cx: &mut Context, work: impl FnOnce(&mut Context) -> Result<T>) -> Result<T> {
    let outer = (std::mem::take(&mut cx.pending.statement), std::mem::take(&mut cx.pending.tried));
    cx.pending.nesting += 1;
    let result = work(cx);
    cx.pending.nesting -= 1;
    (cx.pending.statement, cx.pending.tried) = outer;
    result
}

impl Pending {
    pub fn mark(&self) -> PendingMark {
        PendingMark { deferred: self.deferred.len(), modes: self.modes.len() }
    }

    pub fn roll_back_to(&mut self, mark: PendingMark) {
        self.deferred.truncate(mark.deferred);
        self.modes.truncate(mark.modes);
        for (_, checked_at) in &mut self.deferred {
            checked_at.take_if(|modes| *modes as usize > mark.modes);
        }
        self.end_statement();
    }

    #[inline]
    pub fn clear(&mut self) {
        self.deferred = Vec::new();
        self.modes.clear();
        self.end_statement();
    }

    pub(super) fn end_statement(&mut self) {
        self.statement.clear();
        self.statement.shrink_to(64);
        self.tried = 0;
        if self.deferred.is_empty() && self.nesting == 0 {
            self.awaited.clear();
        }
    }

    pub(in crate::exec) fn push(&mut self, event: Event) {
        if matches!(event.what, Happening::Refers(_)) && !self.awaits(event.constraint) {
            self.awaited.push(event.constraint);
        }
        self.statement.push_back(event);
    }

    pub(in crate::exec) fn awaits(&self, constraint: Oid) -> bool {
        self.awaited.contains(&constraint)
    }

    /// The statement's untried events, once there are many.
    #[inline]
    pub(super) fn take_batch(&mut self) -> Option<VecDeque<Event>> {
        (self.statement.len() >= self.tried + BATCH_EVENTS).then(|| self.statement.split_off(self.tried))
    }

    pub(super) fn put_back(&mut self, event: Event) {
        self.statement.push_back(event);
        self.tried += 1;
    }

    pub(super) fn defer(&mut self, event: Event) {
        self.deferred.push((event, None));
    }

    pub(super) fn unchecked(&self, position: usize) -> Option<Event> {
        let (event, checked_at) = self.deferred[position];
        checked_at.is_none().then_some(event)
    }

    pub(super) fn mark_checked(&mut self, position: usize) {
        self.deferred[position].1 = Some(self.modes.len() as u32);
    }

    pub(super) fn set_mode(&mut self, constraint: Option<Oid>, deferred: bool) {
        self.modes.push((constraint, deferred));
    }

    pub(super) fn is_deferred(&self, constraint: &ConstraintDef) -> bool {
        let said = self.modes.iter().rfind(|(which, _)| which.is_none_or(|oid| oid == constraint.oid));
        constraint.timing != Timing::NotDeferrable
            && said.map_or(constraint.timing == Timing::InitiallyDeferred, |&(_, deferred)| deferred)
    }
}
