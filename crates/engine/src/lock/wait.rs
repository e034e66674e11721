//! Waiting for a lock or for the end of a transaction.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Waker;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use surety_os::{clock, task};
use surety_wal::Wal;

use super::table::Waiting;
use super::{LockMode, LockTable, LockTag, Locker};
use crate::txn::{Status, Transactions};
use crate::{Error, Result, TxnId};

/// Ends a session's lock waits from another task: they return [`Error::Interrupted`] until it is cleared.
#[derive(Clone, Default)]
pub struct Interrupt(Arc<(AtomicBool, Mutex<Option<Waker>>)>);

impl Interrupt {
    pub fn raise(&self) {
        self.0.0.store(true, Ordering::SeqCst);
        if let Some(waiter) = self.0.1.lock().take() {
            waiter.wake();
        }
    }

    #[inline]
    pub fn is_raised(&self) -> bool {
        self.0.0.load(Ordering::SeqCst)
    }

    pub fn clear(&self) {
        self.0.0.store(false, Ordering::SeqCst);
    }
}

/// How long a session's lock waits may last.
#[derive(Clone, Copy, Debug)]
pub struct WaitLimits {
    /// How long to wait before each search for a deadlock.
    pub deadlock_timeout: Duration,
    pub lock_timeout: Option<Duration>,
    /// Then [`Error::Interrupted`].
    pub deadline: Option<Instant>,
}

impl Default for WaitLimits {
    fn default() -> WaitLimits {
        WaitLimits { deadlock_timeout: Duration::from_secs(1), lock_timeout: None, deadline: None }
    }
}

/// A session, as far as waiting needs it.
pub(crate) struct Waiter<'a> {
    pub(crate) locker: &'a Locker,
    pub(crate) limits: &'a WaitLimits,
    pub(crate) interrupt: &'a Interrupt,
    pub(crate) transactions: &'a Transactions,
    pub(crate) wal: &'a Wal,
}

impl Waiter<'_> {
    /// Fails if the session should give up what it is doing.
    pub(crate) fn check(&self) -> Result<()> {
        self.wal.check()?;
        let is_late = self.limits.deadline.is_some_and(|deadline| clock::now() >= deadline);
        if is_late || self.interrupt.is_raised() { Err(Error::Interrupted) } else { Ok(()) }
    }
}

impl LockTable {
    /// Parks until the wait that the caller has registered is over.
    pub(super) fn wait(&self, waiter: &Waiter<'_>, search_at_once: bool) -> Result<()> {
        let (me, limits, start) = (waiter.locker.id, waiter.limits, clock::now());
        let timeout = limits.lock_timeout.map(|timeout| start + timeout);
        // Searched again and again, because reordering a queue can close a cycle among those who searched before.
        let mut search = if search_at_once { start } else { start + limits.deadlock_timeout };
        loop {
            *waiter.interrupt.0.1.lock() = Some(task::waker());
            let mut state = self.state.lock();
            if !state.waits.contains_key(&me) {
                return Ok(());
            }
            let (now, mut verdict) = (clock::now(), waiter.check());
            if verdict.is_ok() && timeout.is_some_and(|timeout| now >= timeout) {
                verdict = Err(Error::LockTimeout { prepared: state.prepared_blockers(me, waiter.transactions) });
            }
            if verdict.is_ok() && now >= search {
                verdict = state.resolve_deadlock(me, waiter.transactions);
                search = now + limits.deadlock_timeout.max(Duration::from_millis(100));
            }
            if verdict.is_err() {
                let tag = state.waits.remove(&me).expect("still waiting").tag;
                if let Some(entry) = state.entries.get_mut(&tag) {
                    entry.queue.retain(|(locker, _)| *locker != me);
                    entry.watches.retain(|watch| watch.watcher != me);
                }
                state.serve(tag);
                return verdict;
            }
            drop(state);
            task::park([timeout, limits.deadline, Some(search)].into_iter().flatten().min());
        }
    }

    pub(crate) fn wait_for_transaction(&self, waiter: &Waiter<'_>, txn: TxnId) -> Result<()> {
        // Either this sees the transaction's end, or its end sees this count.
        self.transaction_waits.fetch_add(1, Ordering::SeqCst);
        let mut state = self.state.lock();
        let mut waited = Ok(());
        if waiter.transactions.status(txn) == Status::Running {
            let wait = Waiting { tag: LockTag::Transaction(txn), mode: LockMode::Share, waker: task::waker() };
            state.waits.insert(waiter.locker.id, wait);
            drop(state);
            waited = self.wait(waiter, false);
        }
        self.transaction_waits.fetch_sub(1, Ordering::SeqCst);
        waited
    }

    /// Call this after transactions have ended.
    pub(crate) fn wake_transaction_waiters(&self, transactions: &Transactions) {
        if self.transaction_waits.load(Ordering::SeqCst) == 0 {
            return;
        }
        let has_ended = |tag| matches!(tag, LockTag::Transaction(txn) if transactions.status(txn) != Status::Running);
        let over: Vec<_> = self.state.lock().waits.extract_if(.., |_, wait| has_ended(wait.tag)).collect();
        over.into_iter().for_each(|(_, wait)| wait.waker.wake());
    }

    /// Has every waiter look again, after the engine has stopped.
    pub(crate) fn wake_all(&self) {
        self.state.lock().waits.values().for_each(|wait| wait.waker.wake_by_ref());
    }
}
