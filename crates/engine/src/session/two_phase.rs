//! PREPARE TRANSACTION, COMMIT PREPARED and ROLLBACK PREPARED. Each appends one record and waits for its flush.

use std::sync::Arc;

use surety_os::{clock, task};

use super::Session;
use crate::lock::PageLocks;
use crate::record::{self, Lists, PrepareRecord};
use crate::txn::{Ending, Phase, Status};
use crate::{Error, GID_MAX_BYTES, Holder, Outcome, Result, TxnId};

/// A prepared transaction that has been committed or rolled back.
#[derive(Debug)]
pub struct Finished {
    pub txn: TxnId,
    pub notifications: Vec<Vec<u8>>,
}

impl Session {
    /// Saves bytes with the transaction, for whoever finishes it. Call it just before [`Session::prepare`].
    pub fn keep_notification(&mut self, bytes: Vec<u8>) {
        self.txn.lists.notifications.push(bytes);
    }

    /// The transaction is over afterwards. [`Error::Stopped`] leaves it unknown whether it is prepared, and any other
    /// error means that it has been rolled back.
    pub fn prepare(&mut self, gid: &str, owner: u32, database: u32) -> Result<()> {
        if let Err(error) = self.check_prepare(gid) {
            self.rollback();
            return Err(error);
        }
        let (txn, mut lists) = (self.top_id(), self.take_lists());
        let core = &self.engine.0;
        let locker = self.held.end_transaction_holds(0, |locks| {
            lists.locks = locks.to_vec();
            core.locks.transfer(&self.locker, locks, Holder::Prepared(gid.to_owned()))
        });
        let record =
            Arc::new(PrepareRecord { txn, unix_micros: clock::unix_micros(), owner, database, gid: gid.into(), lists });
        record.encode(&mut self.record);

        // Held until the record is appended. So an update that carries one of these locks along either comes first,
        // and its lock is in the record, or logs it later, when replay knows this transaction as prepared.
        let row_locks = self.txn.has_row_locks.then(|| core.row_locks.lock());
        if let Some(row_locks) = &row_locks {
            Lists::encode_row_locks(&mut self.record, txn, &row_locks.of(record.lists.ids(txn)));
        }
        let (mut state, limit) = (core.transactions.lock(), core.config.max_prepared_transactions);
        let logged = if state.prepared.get(gid).is_some() {
            Err(Error::GidInUse(gid.to_owned()))
        } else if state.prepared.len() >= limit {
            Err(Error::TooManyPrepared(limit))
        } else {
            let lsn = core.wal.append(&self.record);
            state.set_running(record.lists.ids(txn), locker.id);
            state.prepared.insert(record.clone(), self.txn.has_row_locks, Some(locker.clone()), lsn);
            core.prepares.add(self.record.len());
            Ok(lsn)
        };
        drop((state, row_locks));

        if logged.is_err() {
            self.abort(txn, record.lists.clone());
            self.engine.0.locks.dismiss(&locker, &record.lists.locks);
        }
        self.reset();
        task::race_point("prepare-logged");
        self.engine.0.await_flush(logged?)
    }

    fn check_prepare(&self, gid: &str) -> Result<()> {
        if gid.len() > GID_MAX_BYTES {
            return Err(Error::GidTooLong(gid.to_owned()));
        }
        if self.held.has_mixed_scopes() {
            return Err(Error::MixedLockScopes);
        }
        let core = &self.engine.0;
        let locked_pages =
            if self.txn.has_row_locks { core.row_locks.lock().pages_of(self.txn.lists.ids(self.txn.id)) } else { 0 };
        Ok(core.wal.reserve(gid.len() + self.lists_bytes() + locked_pages * size_of::<PageLocks>())?)
    }

    /// After any error but [`Error::Stopped`], nothing has changed.
    pub fn commit_prepared(&mut self, gid: &str, database: u32) -> Result<Finished> {
        self.finish_prepared(gid, database, None, Outcome::Committed)
    }

    /// Like [`Session::commit_prepared`].
    pub fn rollback_prepared(&mut self, gid: &str, database: u32) -> Result<Finished> {
        self.finish_prepared(gid, database, None, Outcome::RolledBack)
    }

    /// Either of the two. With an `owner`, only a transaction that was prepared for it is finished.
    pub fn finish_prepared(
        &mut self,
        gid: &str,
        database: u32,
        owner: Option<u32>,
        outcome: Outcome,
    ) -> Result<Finished> {
        let (core, unix_micros) = (&self.engine.0, clock::unix_micros());
        // An outcome fits the log's margin, so a full disk does not keep a coordinator from deciding.
        core.wal.check_writable()?;
        let mut state = core.transactions.lock();
        let durable = core.wal.durable();
        let Some(prepared) = state.prepared.get(gid) else {
            return Err(Error::GidUnknown { gid: gid.to_owned(), outcome: state.prepared.outcome(gid, durable) });
        };
        if prepared.phase == Phase::Finishing || !prepared.is_in_doubt(durable) {
            return Err(Error::GidBusy(gid.to_owned()));
        }
        if owner.is_some_and(|owner| owner != prepared.record.owner) {
            return Err(Error::GidOfOtherOwner);
        }
        if prepared.record.database != database {
            return Err(Error::GidOfOtherDatabase);
        }
        prepared.phase = Phase::Finishing;
        let (record, has_row_locks) = (prepared.record.clone(), prepared.has_row_locks);
        let locker = prepared.locker.take().expect("recovery has restored its locks");
        let (status, files) = match outcome {
            Outcome::Committed => (Status::Committed, &record.lists.drop_on_commit),
            _ => (Status::Aborted, &record.lists.drop_on_abort),
        };
        record::outcome(&mut self.record, record.txn, status == Status::Committed, unix_micros);
        let lsn = core.wal.append(&self.record);
        let dropped = core.files.take(files);
        state.prepared.remember(record.gid.clone(), outcome);
        let ending = Ending::of(record.txn, &record.lists, status).of_prepared(record.gid.clone());
        self.queue_ending(&mut state, lsn, ending);
        drop(state);

        task::race_point("outcome-logged");
        self.await_publication(lsn)?;
        if has_row_locks {
            core.row_locks.lock().release(record.lists.ids(record.txn));
        }
        core.locks.dismiss(&locker, &record.lists.locks);
        self.last_commit_lsn = Some(lsn);
        dropped.remove(&core.pool);
        Ok(Finished { txn: record.txn, notifications: record.lists.notifications.clone() })
    }
}
