//! Savepoints. What follows one is done under a subtransaction with an id of its own, which can abort alone.

use super::Session;
use crate::TxnId;
use crate::record::Lists;

/// A place in a transaction to roll back to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Savepoint(usize);

/// A savepoint's subtransaction, and the lengths that the transaction's lists had when it was made.
#[derive(Clone, Copy)]
pub(super) struct Level {
    /// `TxnId::NONE` until it first writes or locks a row.
    pub(super) id: TxnId,
    subtransactions: usize,
    drop_on_commit: usize,
    drop_on_abort: usize,
    invalidations: usize,
    locks: usize,
}

impl Session {
    pub fn savepoint(&mut self) -> Savepoint {
        let lists = &self.txn.lists;
        self.txn.savepoints.push(Level {
            id: TxnId::NONE,
            subtransactions: lists.subtransactions.len(),
            drop_on_commit: lists.drop_on_commit.len(),
            drop_on_abort: lists.drop_on_abort.len(),
            invalidations: lists.invalidations.len(),
            locks: self.held.of_transaction().len(),
        });
        Savepoint(self.txn.savepoints.len() - 1)
    }

    /// Ends this savepoint and later ones, keeping their work.
    pub fn release(&mut self, savepoint: Savepoint) {
        self.txn.savepoints.truncate(savepoint.0);
    }

    /// Undoes all since the savepoint: rows, files, locks and invalidations. The savepoint stays usable.
    pub fn rollback_to(&mut self, savepoint: Savepoint) {
        self.txn.savepoints.truncate(savepoint.0 + 1);
        let level = &mut self.txn.savepoints[savepoint.0];
        level.id = TxnId::NONE;
        let (level, lists) = (*level, &mut self.txn.lists);
        lists.drop_on_commit.truncate(level.drop_on_commit);
        lists.invalidations.truncate(level.invalidations);
        let mut subtransactions = lists.subtransactions.split_off(level.subtransactions);
        let drop_on_abort = lists.drop_on_abort.split_off(level.drop_on_abort);
        if !subtransactions.is_empty() {
            let first = subtransactions.remove(0);
            self.abort(first, Lists { subtransactions, drop_on_abort, ..Lists::default() });
        }
        self.held.end_transaction_holds(level.locks, |locks| self.engine.0.locks.release(&self.locker, locks));
    }
}
