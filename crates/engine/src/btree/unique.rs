//! Unique checks. Those for one key run one at a time, and none waits for a transaction while it has its turn.

use std::hash::BuildHasher;
use std::ops::Bound;

use foldhash::fast::FixedState;
use surety_os::sync::Gate;

use super::node::Node;
use super::{Direction, Index, IndexScan, entry};
use crate::heap::Liveness;
use crate::{Result, RowId, Session, Table};

const GATES: usize = 256;
const ENTRIES_BETWEEN_PAUSES: u64 = 1024;

/// Shared by all indexes, by a hash of the key.
pub(crate) struct KeyGates(Box<[Gate]>);

impl KeyGates {
    pub(crate) fn new() -> KeyGates {
        KeyGates((0..GATES).map(|_| Gate::default()).collect())
    }
}

/// Whether this leaf alone shows that no entry has `key`, whose entries would lie around `position`.
fn is_surely_absent(key: &[u8], leaf: Node<'_>, position: usize, low: &[u8]) -> bool {
    let before = position.checked_sub(1).map_or(low, |before| leaf.item(before));
    let after =
        if position < leaf.count() { Some(leaf.item(position)) } else { leaf.sibling().map(|sibling| sibling.high) };
    !before.starts_with(key) && !after.is_some_and(|after| after.starts_with(key))
}

impl Index {
    /// Waits for undecided rows with this key. If a live one exists, inserts nothing and gives its newest version's id.
    pub fn insert_unique(&self, session: &mut Session, table: &Table, key: &[u8], id: RowId) -> Result<Option<RowId>> {
        let entry = entry(key, id)?;
        self.decide(session, key, |session| {
            if self.insert_if(session, &entry, |leaf, position, low| is_surely_absent(key, leaf, position, low))? {
                return Ok(Liveness::Gone);
            }
            let liveness = self.liveness(session, table, key, None)?;
            if matches!(liveness, Liveness::Gone) {
                self.insert_if(session, &entry, |_, _, _| true)?;
            }
            Ok(liveness)
        })
    }

    /// The same check without an insert, passing over the row that is indexed as `except`.
    pub fn find_live(
        &self,
        session: &mut Session,
        table: &Table,
        key: &[u8],
        except: Option<RowId>,
    ) -> Result<Option<RowId>> {
        self.decide(session, key, |session| self.liveness(session, table, key, except))
    }

    /// Adds the entry of a committed row to an index that writers are using, unless it is there. False if the row must
    /// be unique, and both it and another with its key are live.
    ///
    /// The entry goes in before the check, so of this and a writer's [`Index::insert_unique`] one sees the other.
    pub fn insert_missing(
        &self,
        session: &mut Session,
        table: &Table,
        key: &[u8],
        id: RowId,
        is_unique: bool,
    ) -> Result<bool> {
        if self.scan_of(&entry(key, id)?).next()?.is_some() {
            return Ok(true);
        }
        self.insert(session, key, id)?;
        // A row never comes back to life. So if this one is live after the other was, both were at once.
        Ok(!is_unique
            || self.find_live(session, table, key, Some(id))?.is_none()
            || self.decide(session, key, |session| table.liveness(session, id))?.is_none())
    }

    fn scan_of(&self, prefix: &[u8]) -> IndexScan {
        let mut scan = IndexScan::default();
        scan.start(self, Bound::Included(prefix), Bound::Included(prefix), Direction::Forward);
        scan
    }

    /// Whether a row with this key, other than the one indexed as `except`, is live or undecided. It never waits.
    pub fn is_contested(&self, session: &Session, table: &Table, key: &[u8], except: RowId) -> Result<bool> {
        Ok(!matches!(self.liveness(session, table, key, Some(except))?, Liveness::Gone))
    }

    fn decide(
        &self,
        session: &mut Session,
        key: &[u8],
        check: impl Fn(&mut Session) -> Result<Liveness>,
    ) -> Result<Option<RowId>> {
        let gate = &self.core.key_gates.0[FixedState::default().hash_one((self.id(), key)) as usize % GATES];
        loop {
            let turn = gate.lock();
            let liveness = check(session)?;
            drop(turn);
            match liveness {
                Liveness::Live(id) => return Ok(Some(id)),
                Liveness::Gone => return Ok(None),
                Liveness::Undecided(txn) => self.core.locks.wait_for_transaction(&session.waiter(), txn)?,
            }
        }
    }

    fn liveness(&self, session: &Session, table: &Table, key: &[u8], except: Option<RowId>) -> Result<Liveness> {
        let (mut same_key, mut seen) = (self.scan_of(key), 0u64);
        while let Some((_, id)) = same_key.next()? {
            seen += 1;
            if seen.is_multiple_of(ENTRIES_BETWEEN_PAUSES) {
                session.pause()?;
            }
            let liveness = if Some(id) == except { Liveness::Gone } else { table.liveness(session, id)? };
            // Since the entry was copied, vacuum may have removed it and given its slot to another row.
            if !matches!(liveness, Liveness::Gone) && self.scan_of(&entry(key, id)?).next()?.is_some() {
                return Ok(liveness);
            }
        }
        Ok(Liveness::Gone)
    }
}
