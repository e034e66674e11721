//! CREATE INDEX, DROP INDEX and REINDEX with CONCURRENTLY, which keep no reader and no writer waiting.
//!
//! Each is a series of transactions that move an index one [`IndexState`] at a time. Throughout, the connection holds
//! `ShareUpdateExclusive` on the table, so there is no other DDL, and no vacuum to give a row's id to another. After
//! each commit it *outlasts* those who hold a lock on the table, prepared transactions included. Whoever locks the table
//! later sees the new state, and plans again. So writers never differ by more than one state.
//!
//! **A build** must give each chain of versions that a later snapshot sees one entry, with the key of all it can see.
//!
//! 1. Commit `Declared`, and outlast the writers. From now on an update that changes the key starts a new chain. Older
//!    chains may hold several keys, but every change among them has committed or aborted.
//! 2. Take a snapshot, and index what it sees, under each chain's root. By (1) the rest of such a chain has the same
//!    key, now and for ever. Older snapshots could meet another key, or miss a row, so the engine hides the index from them.
//! 3. Commit `Maintained` with the new file, and outlast the writers. Each writer now indexes its own new chains.
//! 4. Add the chains that have been committed since the snapshot and have no entry. That snapshot is still held, so even
//!    those deleted since are there, and the index is right for every later one, also on a standby.
//! 5. Outlast the transactions that keep a snapshot, and commit `Valid`. The index could be hidden from them, but a
//!    serializable one must not read through an index that an earlier writer did not report its keys in.
//!
//! Two live rows with one key are found by (2) if both are older than the snapshot. Otherwise the later of the two
//! entries is added by a writer or by (4), and either looks for the other.
//!
//! **A drop** commits `Maintained` and outlasts all, after which nobody reads the file. It commits `Declared` and
//! outlasts all, after which nobody writes it. Then it removes it. A standby's readers cannot be waited for, so the
//! second commit shuts them out for a moment.
//!
//! **A rebuild** builds a twin up to `Maintained`, makes the two trade files in one commit, and drops the twin. The index
//! keeps its OID, so its constraint and whatever else refers to it stay as they are.
//!
//! An error or a crash leaves the last state that was committed, and each is safe for ever: an index that is not `Valid`
//! is never read. Its entries are logged ahead of the commit that relies on them. It stays until it is dropped or rebuilt.

use std::sync::Arc;

use surety_engine::{IfLocked, LockScope, LockTag};
use surety_os::task;
use surety_types::{Oid, Result};

use super::index;
use super::names::{self, Avoid};
use super::removal::{self, Target};
use crate::catalog::{self, IndexDef, IndexState, LockMode, Relation, TableDef};
use crate::exec;
use crate::session::{Context, EngineResult};
use crate::store::files;

/// The modes that conflict with the locks of writers, and with those of everybody.
const WRITERS: LockMode = LockMode::Share;
const EVERYBODY: LockMode = LockMode::AccessExclusive;

/// Proof that the connection holds the table's lock from one transaction to the next.
struct Held {
    table: Oid,
}

impl Held {
    fn during(cx: &mut Context, table: Oid, work: impl FnOnce(&mut Context, &Held) -> Result<()>) -> Result<()> {
        let (held, mode) = (Held { table }, LockMode::ShareUpdateExclusive);
        cx.engine.lock(held.tag(), mode, LockScope::Session, IfLocked::Wait).sql()?;
        let outcome = work(cx, &held).and_then(|()| cx.commit_and_continue());
        cx.engine.unlock(held.tag(), mode);
        outcome
    }

    fn tag(&self) -> LockTag {
        LockTag::Object(self.table.0.into())
    }

    fn commit_and_outlast(&self, cx: &mut Context, tag: LockTag, whom: LockMode) -> Result<()> {
        cx.commit_and_continue()?;
        task::race_point("index-state-committed");
        cx.engine.outlast_holders(tag, whom).sql()
    }

    fn open(&self, cx: &mut Context, oid: Oid) -> Result<IndexDef> {
        match catalog::open(cx, oid, LockMode::ShareUpdateExclusive)? {
            Some(Relation::Index(index)) => Ok(Arc::unwrap_or_clone(index)),
            _ => Err(catalog::vanished(oid)),
        }
    }

    fn lower(&self, cx: &mut Context, oid: Oid, state: IndexState) -> Result<()> {
        let index = self.open(cx, oid)?;
        catalog::put(cx, IndexDef { state: state.min(index.state), ..index })
    }

    /// Takes indexes that this transaction has declared up to the point where they may become valid.
    fn build(&self, cx: &mut Context, oids: &[Oid]) -> Result<()> {
        self.commit_and_outlast(cx, self.tag(), WRITERS)?;
        let snapshot = cx.engine.snapshot();
        for &oid in oids {
            let (index, table) = (self.open(cx, oid)?, catalog::table(cx, self.table)?);
            let file = exec::build_index_as_of(cx, &table, &index, Some(&snapshot))?;
            files::remove(cx, index.file)?;
            catalog::put(cx, IndexDef { file, state: IndexState::Maintained, ..index })?;
        }
        self.commit_and_outlast(cx, self.tag(), WRITERS)?;
        for &oid in oids {
            let (index, table) = (self.open(cx, oid)?, catalog::table(cx, self.table)?);
            exec::complete_index(cx, &table, &index, &snapshot)?;
        }
        drop(snapshot);
        self.commit_and_outlast(cx, cx.kept_snapshots(), EVERYBODY)
    }

    /// Removes indexes that are not valid as of this transaction.
    fn retire(&self, cx: &mut Context, oids: &[Oid]) -> Result<()> {
        self.commit_and_outlast(cx, self.tag(), EVERYBODY)?;
        oids.iter().try_for_each(|&oid| self.lower(cx, oid, IndexState::Declared))?;
        cx.engine.shut_out_standby_readers(self.table.0.into());
        self.commit_and_outlast(cx, self.tag(), EVERYBODY)?;
        for &oid in oids {
            catalog::lock(cx, oid, LockMode::AccessExclusive)?;
            let index = self.open(cx, oid)?;
            removal::destroy(cx, &index.into())?;
        }
        Ok(())
    }
}

fn declare(cx: &mut Context, index: IndexDef) -> Result<Oid> {
    Ok(index::add(cx, IndexDef { state: IndexState::Declared, ..index }, false)?.oid)
}

pub(super) fn create(cx: &mut Context, index: IndexDef) -> Result<()> {
    Held::during(cx, index.table, |cx, held| {
        let oid = declare(cx, index)?;
        held.build(cx, &[oid])?;
        let index = held.open(cx, oid)?;
        catalog::put(cx, IndexDef { state: IndexState::Valid, ..index })
    })
}

pub(super) fn remove(cx: &mut Context, oid: Oid) -> Result<()> {
    let Some(Relation::Index(index)) = cx.catalog.relation(oid) else { return Err(catalog::vanished(oid)) };
    if catalog::table(cx, index.table)?.is_temporary() {
        return removal::remove(cx, &[Target::Object(oid)], false);
    }
    removal::check_unneeded(cx, oid)?;
    Held::during(cx, index.table, |cx, held| {
        held.lower(cx, oid, IndexState::Maintained)?;
        held.retire(cx, &[oid])
    })
}

/// A free name made of the index's and a suffix.
fn twin_name(cx: &Context, table: &TableDef, index: &IndexDef, suffix: &str) -> String {
    let namesake = TableDef { name: index.name.clone(), ..table.clone() };
    names::choose(cx, &namesake, &[""; 0], suffix, Avoid::Relations)
}

pub(super) fn rebuild(cx: &mut Context, table: &TableDef, indexes: &[&Arc<IndexDef>]) -> Result<()> {
    Held::during(cx, table.oid, |cx, held| {
        if indexes.is_empty() {
            return Ok(());
        }
        let mut twins = Vec::new();
        for index in indexes {
            let name = twin_name(cx, table, index, "ccnew");
            twins.push(declare(
                cx,
                IndexDef { name, primary: false, twin_of: Some(index.oid), ..IndexDef::clone(index) },
            )?);
        }
        held.build(cx, &twins)?;
        for (index, &twin) in indexes.iter().zip(&twins) {
            let (index, twin) = (held.open(cx, index.oid)?, held.open(cx, twin)?);
            let (name, fresh) = (twin_name(cx, table, &index, "ccold"), twin.file);
            let state = index.state.min(IndexState::Maintained);
            catalog::put(cx, IndexDef { name, file: index.file, state, ..twin })?;
            catalog::put(cx, IndexDef { file: fresh, state: IndexState::Valid, twin_of: None, ..index })?;
        }
        held.retire(cx, &twins)
    })
}
