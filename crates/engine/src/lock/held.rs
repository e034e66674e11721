//! What one session holds, so that taking a lock again needs nothing shared.

use foldhash::HashMap;

use super::{LockMode, LockScope, LockTag};

type Lock = (LockTag, LockMode);

#[derive(Default)]
struct Holds {
    by_transaction: bool,
    by_session: u64,
}

#[derive(Default)]
pub(crate) struct HeldLocks {
    holds: HashMap<Lock, Holds>,
    /// In the order taken, so that a savepoint is a length.
    of_transaction: Vec<Lock>,
}

impl HeldLocks {
    /// Notes a hold, calling `acquire` first unless the lock is held already.
    #[inline]
    pub(crate) fn add<E>(
        &mut self,
        lock: Lock,
        scope: LockScope,
        acquire: impl FnOnce() -> Result<(), E>,
    ) -> Result<(), E> {
        let entry = self.holds.entry(lock);
        if matches!(entry, std::collections::hash_map::Entry::Vacant(_)) {
            acquire()?;
        }
        let holds = entry.or_default();
        match scope {
            LockScope::Session => holds.by_session += 1,
            LockScope::Transaction if holds.by_transaction => {}
            LockScope::Transaction => {
                holds.by_transaction = true;
                self.of_transaction.push(lock);
            }
        }
        Ok(())
    }

    pub(crate) fn of_transaction(&self) -> &[Lock] {
        &self.of_transaction
    }

    /// Whether the transaction and the session both hold a lock on one thing.
    pub(crate) fn has_mixed_scopes(&self) -> bool {
        let is_held = |tag, mode| self.holds.get(&(tag, mode)).is_some_and(|holds| holds.by_transaction);
        let mut by_session = self.holds.iter().filter(|(_, holds)| holds.by_session > 0);
        by_session.any(|((tag, _), _)| LockMode::ALL.into_iter().any(|mode| is_held(*tag, mode)))
    }

    /// Ends the transaction's holds after the first `kept`, and gives `release` the locks that are now not held.
    pub(crate) fn end_transaction_holds<R>(&mut self, kept: usize, release: impl FnOnce(&[Lock]) -> R) -> R {
        let mut freed = kept;
        for index in kept..self.of_transaction.len() {
            let lock = self.of_transaction[index];
            let by_session = self.holds.remove(&lock).expect("held").by_session;
            if by_session > 0 {
                self.holds.insert(lock, Holds { by_transaction: false, by_session });
            } else {
                self.of_transaction[freed] = lock;
                freed += 1;
            }
        }
        let result = release(&self.of_transaction[kept..freed]);
        self.of_transaction.truncate(kept);
        result
    }

    /// Ends one hold of the session. `None` if it had none; otherwise whether the lock is now not held.
    pub(crate) fn end_session_hold(&mut self, lock: Lock) -> Option<bool> {
        let holds = self.holds.get_mut(&lock)?;
        holds.by_session = holds.by_session.checked_sub(1)?;
        Some(holds.by_session == 0 && !holds.by_transaction && self.holds.remove(&lock).is_some())
    }

    /// Ends all the session's holds on what `which` selects, and gives the locks that are now not held.
    pub(crate) fn end_session_holds(&mut self, which: impl Fn(LockTag) -> bool) -> Vec<Lock> {
        let ended = self.holds.extract_if(|(tag, _), holds| {
            if which(*tag) {
                holds.by_session = 0;
            }
            holds.by_session == 0 && !holds.by_transaction
        });
        let mut freed: Vec<Lock> = ended.map(|(lock, _)| lock).collect();
        freed.sort_unstable();
        freed
    }
}
