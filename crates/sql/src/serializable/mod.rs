//! SERIALIZABLE, as serializable snapshot isolation.
//!
//! A serializable transaction runs as a repeatable-read one does, and also tells the [`Tracker`] what it reads and
//! writes (`footprint`). The tracker fails one transaction of every pattern that could be part of a cycle (`graph`).
//! Whichever of a read and a write is told second finds the other, so it does not matter when the rows are touched.
//!
//! 1. It takes no lock that anyone waits for, and transactions at other levels never reach it.
//! 2. A prepared transaction can always commit. It marks its tables with locks that conflict with nothing, which the
//!    engine saves with it, and after a restart it stands in the graph for the worst that it could have done to them.
//! 3. Memory is bounded: large footprints widen to whole tables, and old transactions merge.

mod footprint;
mod graph;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use parking_lot::Mutex;
use surety_engine::{Engine, IfLocked, LockMode, LockScope, LockTag, Snapshot, TxnId};
use surety_types::{Error, Oid, Result, error};

pub use self::footprint::{Stretch, Touch};
pub use self::graph::Tick;
use self::graph::{Doom, Graph};
use crate::session::{Backend, Context, EngineResult};

/// The high half of the id of a lock that marks a prepared transaction's table.
const MARK: u64 = 0xFFFF_FFFF;

#[derive(Default)]
struct State {
    graph: Graph,
    /// Transactions of two-phase commit.
    prepared: BTreeMap<TxnId, Tick>,
    /// The connections that wait for a safe snapshot, by process id.
    deferring: BTreeMap<i32, (Tick, Arc<Backend>)>,
}

impl State {
    fn end(&mut self, id: Tick, committed: bool) {
        self.graph.end(id, committed);
        self.deferring.values().for_each(|(_, backend)| backend.wake());
    }
}

/// What the server knows of its serializable transactions.
#[derive(Default)]
pub struct Tracker {
    state: Mutex<State>,
    /// Spares two-phase commit the lock, on a server that has never prepared a serializable transaction.
    has_prepared: AtomicBool,
}

/// The table that a lock marks, if it is such a lock.
pub fn marked_table(tag: LockTag) -> Option<Oid> {
    if let LockTag::Object(id) = tag
        && id >> 32 == MARK
    {
        Some(Oid(id as u32))
    } else {
        None
    }
}

impl Tracker {
    pub fn recover(engine: &Engine) -> Tracker {
        let mut state = State::default();
        for prepared in engine.prepared() {
            for (table, mode) in prepared.locks.iter().filter_map(|&(tag, mode)| Some((marked_table(tag)?, mode))) {
                let id = *state.prepared.entry(prepared.txn).or_insert_with(|| state.graph.recover());
                let member = state.graph.member(id);
                if mode == LockMode::AccessShare { &mut member.reads } else { &mut member.writes }
                    .add(table, &Touch::Whole);
            }
        }
        Tracker { has_prepared: AtomicBool::new(!state.prepared.is_empty()), state: Mutex::new(state) }
    }

    /// Starts over after a promotion. Until then no transaction can have been serializable.
    pub fn restart(&self, engine: &Engine) {
        let Tracker { state, has_prepared } = Tracker::recover(engine);
        *self.state.lock() = state.into_inner();
        self.has_prepared.store(has_prepared.into_inner(), SeqCst);
    }

    /// Comes after COMMIT PREPARED or ROLLBACK PREPARED, of a transaction at any level.
    #[inline]
    pub fn decide(&self, txn: TxnId, committed: bool) {
        if self.has_prepared.load(SeqCst) {
            let mut state = self.state.lock();
            if let Some(id) = state.prepared.remove(&txn) {
                state.end(id, committed);
            }
        }
    }

    /// The connections that keep one from getting a safe snapshot.
    pub fn blockers(&self, pid: i32) -> Vec<i32> {
        let state = self.state.lock();
        state
            .deferring
            .get(&pid)
            .into_iter()
            .flat_map(|(id, _)| state.graph.threats(*id))
            .map(|member| member.pid)
            .collect()
    }
}

fn failure(Doom(reason): Doom) -> Error {
    error!(SERIALIZATION_FAILURE, "could not serialize access due to read/write dependencies among transactions")
        .with_detail(format!("Reason code: {reason}"))
        .with_hint("The transaction might succeed if retried.")
}

/// Takes a transaction's first snapshot. One that only reads is not tracked if no cycle can include that snapshot, and
/// a deferrable one waits until it has such a snapshot.
pub fn begin(cx: &mut Context, read_only: bool, deferrable: bool) -> Result<Snapshot> {
    if cx.server.is_in_recovery() {
        return Err(error!(FEATURE_NOT_SUPPORTED, "cannot use serializable mode in a hot standby")
            .with_hint("You can use REPEATABLE READ instead."));
    }
    loop {
        let id = cx.server.serializable.state.lock().graph.begin(cx.pid(), read_only);
        cx.serializable = Some(id);
        let snapshot = cx.engine.snapshot();
        cx.server.serializable.state.lock().graph.note_snapshot(id);
        if !read_only {
            return Ok(snapshot);
        }
        let state = &cx.server.serializable.state;
        let is_safe = || {
            let graph = &state.lock().graph;
            if graph.is_unsafe(id) { Some(false) } else { graph.threats(id).next().is_none().then_some(true) }
        };
        let verdict = if deferrable {
            state.lock().deferring.insert(cx.pid(), (id, cx.backend.clone()));
            let verdict = cx.wait_for(None, is_safe);
            state.lock().deferring.remove(&cx.pid());
            verdict
        } else {
            Ok(is_safe())
        };
        if deferrable || verdict == Ok(Some(true)) {
            end(cx, false);
        }
        if verdict? == Some(true) || !deferrable {
            return Ok(snapshot);
        }
    }
}

/// Comes before the engine's commit.
#[inline]
pub fn before_commit(cx: &Context) -> Result<()> {
    cx.serializable.map_or(Ok(()), |id| cx.server.serializable.state.lock().graph.prepare(id).map_err(failure))
}

/// Comes after the engine's commit or rollback.
#[inline]
pub fn end(cx: &mut Context, committed: bool) {
    if let Some(id) = cx.serializable.take() {
        cx.server.serializable.state.lock().end(id, committed);
    }
}

/// Runs the engine's `prepare`, after which any connection may decide the transaction.
pub fn around_prepare(cx: &mut Context, prepare: impl FnOnce(&mut Context) -> Result<()>) -> Result<()> {
    let Some(id) = cx.serializable else { return prepare(cx) };
    let (server, txn) = (cx.server.clone(), cx.engine.assign_txn_id().sql()?);
    let tracker = &server.serializable;
    let marks: Vec<_> = {
        let mut state = tracker.state.lock();
        let member = state.graph.member(id);
        let reads = member.reads.tables().map(|table| (table, LockMode::AccessShare));
        reads.chain(member.writes.tables().map(|table| (table, LockMode::RowExclusive))).collect()
    };
    for (table, mode) in marks {
        cx.engine
            .lock(LockTag::Object(MARK << 32 | u64::from(table.0)), mode, LockScope::Transaction, IfLocked::Wait)
            .sql()?;
    }
    before_commit(cx)?;
    cx.serializable = None;
    tracker.has_prepared.store(true, SeqCst);
    tracker.state.lock().prepared.insert(txn, id);
    prepare(cx).inspect_err(|_| tracker.decide(txn, false))
}

impl Context {
    /// Whether reads and writes must be noted.
    #[inline]
    pub fn is_tracked(&self) -> bool {
        self.serializable.is_some()
    }

    #[inline]
    pub fn note_read(&self, table: Oid, touch: impl FnOnce() -> Touch) -> Result<()> {
        let Some(id) = self.serializable else { return Ok(()) };
        let touch = touch();
        self.server.serializable.state.lock().graph.read(id, table, &touch).map_err(failure)
    }

    /// `follows` made the version that the write ends, if the write brings no new key.
    pub fn note_write(&self, table: Oid, touch: &Touch, follows: Option<TxnId>) -> Result<()> {
        let Some(id) = self.serializable else { return Ok(()) };
        let graph = &mut self.server.serializable.state.lock().graph;
        graph.member(id).txn = self.engine.txn_id();
        graph.write(id, table, touch, follows).map_err(failure)
    }
}
