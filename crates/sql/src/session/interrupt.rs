//! The start and end of a statement, and what may cut it short: a cancel request, a timeout, the connection's end.
//!
//! Each of them raises the engine session's interrupt or passes its deadline. That ends a lock wait at once, and a
//! computation at its next [`Context::check_cancel`], which is also where a long statement lets others run.

use std::cell::Cell;
use std::time::{Duration, Instant};

use surety_engine::WaitLimits;
use surety_os::{clock, memory, task};
use surety_types::{Error, Result, check_memory, error};

use super::backend::State;
use super::context::now;
use super::transaction::{self, Block};
use super::{Context, TransactionStatus};

/// Reading the clock costs as much as handling a row, so only one check in this many does.
const CHECKS_PER_CLOCK_READING: u32 = 128;
/// How long a statement runs before the other connections of its event loop get a turn.
const TURN: Duration = Duration::from_micros(500);

#[derive(Default)]
pub(super) struct Pace {
    checks: Cell<u32>,
    turn_started: Cell<Option<Instant>>,
    /// A request has come since the client was last told that the connection is ready.
    busy: bool,
    /// A statement has started. In the extended protocol it spans all messages up to its Execute.
    running: bool,
    statement_deadline: Option<Instant>,
}

pub(super) fn transaction_timeout() -> Error {
    error!(TRANSACTION_TIMEOUT, "terminating connection due to transaction timeout")
}

impl Context {
    /// Fails if the statement must stop. It may park the task, so no mutex may be held.
    #[inline]
    pub fn check_cancel(&self) -> Result<()> {
        let checks = self.pace.checks.get() + 1;
        self.pace.checks.set(checks);
        if checks < CHECKS_PER_CLOCK_READING { check_memory(0) } else { self.check_now() }
    }

    /// The same, without waiting for its turn among the checks.
    #[cold]
    pub fn check_now(&self) -> Result<()> {
        self.pace.checks.set(0);
        let now = clock::now();
        match self.pace.turn_started.get() {
            None => self.pace.turn_started.set(Some(now)),
            Some(started) if now < started + TURN => {}
            Some(_) => {
                task::yield_now();
                self.pace.turn_started.set(None);
            }
        }
        if self.backend.interrupt.is_raised() || self.engine.limits.deadline.is_some_and(|deadline| now >= deadline) {
            return Err(self.interruption());
        }
        check_memory(0)
    }

    /// Why the statement was interrupted.
    pub(crate) fn interruption(&self) -> Error {
        if self.transaction_time_left().is_some_and(|left| left.is_zero()) {
            self.backend.terminate(transaction_timeout());
        }
        if let Some(reason) = self.backend.termination.get() {
            return reason.clone();
        }
        let timed_out = self.pace.statement_deadline.is_some_and(|deadline| clock::now() >= deadline);
        error!(
            QUERY_CANCELED,
            "canceling statement due to {}",
            if timed_out { "statement timeout" } else { "user request" }
        )
    }

    /// Waits, unless the statement is interrupted. `None` is for ever.
    pub fn sleep(&self, duration: Option<Duration>) -> Result<()> {
        let end = duration.and_then(|duration| clock::now().checked_add(duration));
        self.backend.activity.lock().state = State::Sleeping;
        let outcome = self.wait_for(end, || None::<()>);
        self.backend.activity.lock().state = State::Active;
        outcome.map(drop)
    }

    /// Parks until `ready` gives a value, or gives `None` at `end`. Whoever makes it ready wakes the backend after.
    pub fn wait_for<T>(&self, end: Option<Instant>, ready: impl FnMut() -> Option<T>) -> Result<Option<T>> {
        let deadline = end.into_iter().chain(self.engine.limits.deadline).min();
        let value = self.backend.wait_for(deadline, ready);
        self.check_now().map(|()| value)
    }

    pub(super) fn transaction_time_left(&self) -> Option<Duration> {
        let limit = self.settings().transaction_timeout.filter(|_| self.transaction.block != Block::Idle)?;
        let spent = u64::try_from(now() - self.transaction.started_at).unwrap_or(0);
        Some(limit.saturating_sub(Duration::from_micros(spent)))
    }

    /// Notes that a message has come from the client.
    #[inline]
    pub(super) fn start_request(&mut self) {
        memory::grant(self.settings().statement_memory_bytes);
        if !self.pace.running {
            self.statement_time = now();
        }
        if !std::mem::replace(&mut self.pace.busy, true) {
            self.backend.forget_cancel();
            self.pace.checks.set(0);
            self.pace.turn_started.set(None);
            if self.transaction.block == Block::Idle {
                self.follow_reloads();
            }
        }
    }

    /// Shows others what the connection is running.
    #[inline]
    pub(super) fn report_statement(&self, text: &str) {
        let is_idle = self.transaction.block == Block::Idle;
        let transaction_at = if is_idle { self.statement_time } else { self.transaction.started_at };
        self.backend.report_statement(text, self.statement_time, transaction_at);
    }

    /// Starts the statement's clock, and a transaction if none is running.
    #[inline]
    pub(super) fn start_statement(&mut self) -> Result<()> {
        if self.backend.interrupt.is_raised() {
            return Err(self.interruption());
        }
        transaction::ensure_started(self);
        if !std::mem::replace(&mut self.pace.running, true) {
            let settings = self.settings.current();
            memory::grant(settings.statement_memory_bytes);
            self.pace.statement_deadline = settings.statement_timeout.map(|limit| clock::now() + limit);
            let transaction_deadline = self.transaction_time_left().map(|left| clock::now() + left);
            self.engine.limits = WaitLimits {
                deadlock_timeout: settings.deadlock_timeout,
                lock_timeout: settings.lock_timeout,
                deadline: self.pace.statement_deadline.into_iter().chain(transaction_deadline).min(),
            };
        }
        Ok(())
    }

    #[inline]
    pub(super) fn end_statement(&mut self) {
        self.release_snapshot();
        (self.pace.running, self.pace.statement_deadline, self.engine.limits.deadline) = (false, None, None);
    }

    /// Notes that every request is answered.
    #[inline]
    pub(super) fn end_requests(&mut self) {
        self.pace.busy = false;
        let (now, mut activity) = (now(), self.backend.activity.lock());
        activity.state = match self.transaction.status() {
            TransactionStatus::Idle => State::Idle,
            TransactionStatus::InBlock => State::IdleInTransaction,
            TransactionStatus::Failed => State::IdleInFailedTransaction,
        };
        activity.transaction_at = (activity.state == State::IdleInTransaction).then_some(self.transaction.started_at);
        (activity.changed_at, activity.txn) = (now, self.engine.txn_id());
    }

    /// Lets the connection tidy up after it has been told to end.
    pub(super) fn stop_interrupts(&mut self) {
        self.end_statement();
        self.backend.interrupt.clear();
        memory::grant(None);
    }
}
