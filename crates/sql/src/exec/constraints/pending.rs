//! A transaction's waiting checks, and what SET CONSTRAINTS has said. Both go back with a savepoint.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use surety_engine::RowId;
use surety_types::{Oid, Result};

use crate::catalog::{Timing, TriggerOperation};
use crate::session::Context;

/// A statement tries its events early each time that it has made this many more.
const BATCH_EVENTS: usize = 1 << 16;

#[derive(Clone, Copy)]
pub(in crate::exec) struct Event {
    /// The table that has the constraint.
    pub table: Oid,
    /// Or the trigger.
    pub constraint: Oid,
    pub what: Happening,
}

#[derive(Clone, Copy)]
pub(in crate::exec) enum Happening {
    /// A row went into a deferrable unique index beside another that has its key, or may come to.
    Keyed(RowId),
    /// A row with a foreign key was written.
    Refers(RowId),
    /// A referenced row was deleted.
    Deleted(RowId),
    /// The key of a referenced row changed.
    Rekeyed { old: RowId, new: RowId },
    /// A row was written, for an AFTER trigger, which runs as the role that wrote it.
    Written { old: Option<RowId>, new: Option<RowId>, role: Oid },
    /// A part of the statement has ended its writes to the table. The trigger fires for the last of these.
    Ended { operation: TriggerOperation, serial: u32 },
}

/// The versions that one kind of write to a table has ended, and those that it has made.
type Transition = [Arc<Vec<RowId>>; 2];

/// What waits for the end of one statement.
#[derive(Default)]
struct Statement {
    events: VecDeque<Event>,
    /// How many at the front have been tried early.
    tried: usize,
    /// The tables whose BEFORE STATEMENT triggers have fired.
    begun: Vec<(Oid, TriggerOperation)>,
    /// The AFTER STATEMENT triggers that are due, each with the serial of its last event.
    endings: Vec<(Oid, TriggerOperation, u32)>,
    transitions: Vec<((Oid, TriggerOperation), Transition)>,
}

#[derive(Default)]
pub(crate) struct Pending {
    statement: Statement,
    /// The statements around the current one, outermost first.
    outer: Vec<Statement>,
    pub trigger_depth: usize,
    /// The engine's commands that finished statements inside the running ones have written in, ascending.
    inner_commands: Vec<Range<u32>>,
    /// The tables of running statements, as often as they are used.
    pub(in crate::exec) in_use: Vec<Oid>,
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
    let outer = std::mem::take(&mut cx.pending.statement);
    cx.pending.outer.push(outer);
    let result = work(cx);
    cx.pending.statement = cx.pending.outer.pop().unwrap_or_default();
    result
}

/// Runs `work`, during which no function that it calls may change the table's definition or files.
pub(crate) fn using<T>(cx: &mut Context, table: Oid, work: impl FnOnce(&mut Context) -> Result<T>) -> Result<T> {
    cx.pending.in_use.push(table);
    let result = work(cx);
    cx.pending.end_use(table);
    result
}

impl Pending {
    pub fn mark(&self) -> PendingMark {
        PendingMark { deferred: self.deferred.len(), modes: self.modes.len() }
    }

    pub fn roll_back_to(&mut self, mark: PendingMark) {
        self.deferred.truncate(mark.deferred);
        if self.modes.len() > mark.modes {
            self.modes.truncate(mark.modes);
            for (_, checked_at) in &mut self.deferred {
                checked_at.take_if(|modes| *modes as usize > mark.modes);
            }
        }
        self.end_statement();
    }

    #[inline]
    pub fn clear(&mut self) {
        self.deferred = Vec::new();
        self.inner_commands.clear();
        self.modes.clear();
        self.end_statement();
    }

    pub(super) fn end_statement(&mut self) {
        self.statement.events.clear();
        self.statement.events.shrink_to(64);
        self.statement.tried = 0;
        self.statement.begun.clear();
        self.statement.endings.clear();
        self.statement.transitions.clear();
        if self.outer.is_empty() {
            self.inner_commands.clear();
            if self.deferred.is_empty() {
                self.awaited.clear();
            }
        }
    }

    /// Whether the current statement runs inside another.
    #[inline]
    pub fn is_inner(&self) -> bool {
        !self.outer.is_empty()
    }

    pub fn note_inner_commands(&mut self, mut commands: Range<u32>) {
        while let Some(last) = self.inner_commands.pop_if(|last| last.end >= commands.start) {
            commands.start = commands.start.min(last.start);
        }
        self.inner_commands.push(commands);
    }

    pub(in crate::exec) fn is_inner_command(&self, command: u32) -> bool {
        let at = self.inner_commands.partition_point(|commands| commands.end <= command);
        self.inner_commands.get(at).is_some_and(|commands| commands.contains(&command))
    }

    pub(in crate::exec) fn push(&mut self, event: Event) {
        if matches!(event.what, Happening::Refers(_)) && !self.awaits(event.constraint) {
            self.awaited.push(event.constraint);
        }
        self.statement.events.push_back(event);
    }

    /// Whether this is the statement's first such write to the table.
    pub(in crate::exec) fn begins(&mut self, table: Oid, operation: TriggerOperation) -> bool {
        let is_first = !self.statement.begun.contains(&(table, operation));
        self.statement.begun.extend(is_first.then_some((table, operation)));
        is_first
    }

    pub(in crate::exec) fn transition(&mut self, table: Oid, operation: TriggerOperation) -> &mut Transition {
        let all = &mut self.statement.transitions;
        match all.iter().position(|(key, _)| *key == (table, operation)) {
            Some(at) => &mut all[at].1,
            None => &mut all.push_mut(((table, operation), Transition::default())).1,
        }
    }

    pub(in crate::exec) fn push_ending(&mut self, table: Oid, trigger: Oid, operation: TriggerOperation) {
        let endings = &mut self.statement.endings;
        let known = endings.iter().position(|&(other, kind, _)| (other, kind) == (trigger, operation));
        let serial = known.map_or(0, |at| endings.swap_remove(at).2.wrapping_add(1));
        endings.push((trigger, operation, serial));
        self.push(Event { table, constraint: trigger, what: Happening::Ended { operation, serial } });
    }

    #[inline]
    pub(super) fn has_events(&self) -> bool {
        !self.statement.events.is_empty()
    }

    pub(super) fn pop(&mut self) -> Option<Event> {
        let Statement { events, endings, .. } = &mut self.statement;
        std::iter::from_fn(|| events.pop_front()).find(|event| match event.what {
            Happening::Ended { operation, serial } => endings.contains(&(event.constraint, operation, serial)),
            _ => true,
        })
    }

    /// The events of the statements around this one, and those that have been put off.
    pub(super) fn waiting(&self) -> impl Iterator<Item = Event> {
        let deferred = (0..self.deferred.len()).filter_map(|position| self.unchecked(position));
        self.outer.iter().flat_map(|statement| &statement.events).copied().chain(deferred)
    }

    #[inline]
    pub(in crate::exec) fn end_use(&mut self, table: Oid) {
        if let Some(at) = self.in_use.iter().rposition(|&used| used == table) {
            self.in_use.swap_remove(at);
        }
    }

    pub(in crate::exec) fn awaits(&self, constraint: Oid) -> bool {
        self.awaited.contains(&constraint)
    }

    /// The statement's untried events, once there are many.
    #[inline]
    pub(super) fn take_batch(&mut self) -> Option<VecDeque<Event>> {
        (self.statement.events.len() >= self.statement.tried + BATCH_EVENTS)
            .then(|| self.statement.events.split_off(self.statement.tried))
    }

    pub(super) fn put_back(&mut self, event: Event) {
        self.statement.events.push_back(event);
        self.statement.tried += 1;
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

    pub(super) fn is_deferred(&self, constraint: Oid, timing: Timing) -> bool {
        let said = self.modes.iter().rfind(|(which, _)| which.is_none_or(|oid| oid == constraint));
        timing != Timing::NotDeferrable && said.map_or(timing == Timing::InitiallyDeferred, |&(_, deferred)| deferred)
    }
}
