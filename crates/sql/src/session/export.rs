//! Snapshots that one transaction lends to others, which is how a parallel dump sees one state of the data.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use surety_engine::Snapshot;
use surety_syntax::ast::IsolationLevel;
use surety_types::{Error, Oid, Result, bail};

use super::Context;

/// The snapshots on offer, each with its database, by identifier.
pub(super) type Exports = Mutex<BTreeMap<String, (Oid, Snapshot)>>;

impl Context {
    /// Offers the statement's view of other transactions until this one ends, and returns its identifier.
    pub fn export_snapshot(&mut self) -> Result<String> {
        if self.transaction.has_savepoints() {
            bail!(ACTIVE_SQL_TRANSACTION, "cannot export a snapshot from a subtransaction");
        }
        self.ensure_snapshot()?;
        let number = self.transaction.exported.len() + 1;
        let id = format!("{:08X}-{:08X}-{number}", self.pid(), self.transaction.started_at as u32);
        self.server.exports.lock().insert(id.clone(), (self.catalog.database(), self.snapshot().clone()));
        self.transaction.exported.push(id.clone());
        Ok(id)
    }

    /// SET TRANSACTION SNAPSHOT.
    pub(super) fn import_snapshot(&mut self, id: &str) -> Result<()> {
        if self.transaction.has_read || self.transaction.has_savepoints() {
            bail!(ACTIVE_SQL_TRANSACTION, "SET TRANSACTION SNAPSHOT must be called before any query");
        }
        if !self.is_repeatable_read() {
            bail!(
                FEATURE_NOT_SUPPORTED,
                "a snapshot-importing transaction must have isolation level SERIALIZABLE or REPEATABLE READ"
            );
        }
        if !id.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'A'..=b'F' | b'-')) {
            bail!(INVALID_PARAMETER_VALUE, "invalid snapshot identifier: \"{id}\"");
        }
        let Some((database, snapshot)) = self.server.exports.lock().get(id).cloned() else {
            bail!(UNDEFINED_OBJECT, "snapshot \"{id}\" does not exist");
        };
        if database != self.catalog.database() {
            bail!(FEATURE_NOT_SUPPORTED, "cannot import a snapshot from a different database");
        }
        if self.transaction.modes.isolation == IsolationLevel::Serializable {
            return Err(Error::unsupported("importing a snapshot into a SERIALIZABLE transaction"));
        }
        self.keep_snapshot(snapshot)?;
        self.transaction.has_read = true;
        Ok(())
    }

    #[inline]
    pub(super) fn withdraw_snapshots(&mut self) {
        while let Some(id) = self.transaction.exported.pop() {
            self.server.exports.lock().remove(&id);
        }
    }
}
