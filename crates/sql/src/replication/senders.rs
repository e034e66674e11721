//! The replication connections, what their receivers have confirmed, and the commits that wait for that.
//!
//! A commit that waits is durable here already, and cannot be undone. If its wait is cut short, its client is told
//! that the outcome is unknown: success is reported only for what the synchronous standbys hold.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Instant;

use parking_lot::Mutex;
use surety_engine::Lsn;
use surety_types::{Result, bail, error};

use super::quorum::Quorum;
use super::recovery::invalid;
use crate::session::{Backend, BackendState, Connection, Context, Server, now};
use crate::settings::Settings;

/// The most moments of sending that are kept for each receiver, to tell its lag.
const SAMPLES_MAX: usize = 1024;

/// What a standby has done with log. It indexes arrays of three.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Confirmation {
    Write,
    Flush,
    Apply,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    #[default]
    Startup,
    Backup,
    Catchup,
    Streaming,
}

/// One replication connection, as `pg_stat_replication` shows it. Position zero means none.
#[derive(Clone, Default)]
pub struct Progress {
    pub phase: Phase,
    pub sent: Lsn,
    pub confirmed: [Lsn; 3],
    pub lag_micros: [Option<i64>; 3],
    pub replied_at: Option<i64>,
    pub priority: Option<usize>,
    /// Positions that were sent and are not confirmed in every way, each with its time.
    samples: VecDeque<(Lsn, i64)>,
}

#[derive(Default)]
struct State {
    quorum: Option<Arc<Quorum>>,
    senders: BTreeMap<i32, (Arc<Backend>, Progress)>,
    /// How far the synchronous standbys have come.
    reached: [Lsn; 3],
    waiters: [BTreeMap<(Lsn, i32), Arc<Backend>>; 3],
}

pub struct Senders {
    /// Whether the state has a quorum, for commits to ask without the lock.
    has_quorum: AtomicBool,
    most: usize,
    is_draining: AtomicBool,
    state: Mutex<State>,
}

impl State {
    /// The process ids of the senders whose standbys count at this moment.
    fn synchronous(&self, quorum: &Quorum) -> Vec<i32> {
        let is_ready = |progress: &Progress| {
            progress.phase == Phase::Streaming && progress.confirmed[Confirmation::Flush as usize] > Lsn(0)
        };
        let ready = self.senders.iter().filter(|(_, (_, progress))| is_ready(progress));
        let mut ranked: Vec<_> = ready.filter_map(|(&pid, (_, progress))| Some((progress.priority?, pid))).collect();
        ranked.sort_unstable();
        ranked.into_iter().take(if quorum.is_any { usize::MAX } else { quorum.needed }).map(|(_, pid)| pid).collect()
    }

    fn priority(&self, application: &str) -> Option<usize> {
        self.quorum.as_ref()?.priority(application)
    }

    fn release(&mut self) {
        let Some(quorum) = self.quorum.clone() else { return };
        let pids = self.synchronous(&quorum);
        for (level, waiters) in self.waiters.iter().enumerate() {
            let positions = pids.iter().map(|pid| self.senders[pid].1.confirmed[level]).collect();
            if let Some(reached) = quorum.reached(positions).filter(|&reached| reached > self.reached[level]) {
                self.reached[level] = reached;
                waiters.range(..=(reached, i32::MAX)).for_each(|(_, backend)| backend.wake());
            }
        }
    }
}

const STANDBY_NAMES: &str = "synchronous_standby_names";

pub fn check_standby_names(text: &str) -> Result<()> {
    if text.is_empty() || Quorum::parse(text).is_some() { Ok(()) } else { Err(invalid(STANDBY_NAMES, text)) }
}

impl Senders {
    pub(super) fn new(settings: &Settings) -> Senders {
        let (has_quorum, is_draining, state) = Default::default();
        let senders = Senders { has_quorum, most: settings.integer("max_wal_senders") as usize, is_draining, state };
        senders.choose_standbys(settings);
        senders
    }

    /// Follows `synchronous_standby_names`. Once it is empty, the commits that wait are let go.
    pub(super) fn choose_standbys(&self, settings: &Settings) {
        let quorum = settings.text(STANDBY_NAMES).and_then(|text| Quorum::parse(&text)).map(Arc::new);
        let mut state = self.state.lock();
        for (backend, progress) in state.senders.values_mut() {
            progress.priority =
                quorum.as_ref().and_then(|quorum| quorum.priority(&backend.activity.lock().application));
        }
        self.has_quorum.store(quorum.is_some(), SeqCst);
        state.quorum = quorum;
        state.release();
        state.waiters.iter().flat_map(BTreeMap::values).for_each(|backend| backend.wake());
    }

    /// Each sender, with its `sync_state`.
    pub fn list(&self) -> Vec<(Arc<Backend>, Progress, &'static str)> {
        let state = self.state.lock();
        let synchronous = state.quorum.as_ref().map(|quorum| state.synchronous(quorum)).unwrap_or_default();
        let describe = |(backend, progress): &(Arc<Backend>, Progress)| {
            let role = match state.quorum.as_ref().filter(|_| progress.priority.is_some()) {
                None => "async",
                Some(_) if !synchronous.contains(&backend.pid) => "potential",
                Some(quorum) if quorum.is_any => "quorum",
                Some(_) => "sync",
            };
            (backend.clone(), progress.clone(), role)
        };
        state.senders.values().map(describe).collect()
    }

    /// Whether every receiver that takes log has written it up to `end`.
    pub(super) fn have_written(&self, end: Lsn) -> bool {
        self.state.lock().senders.values().all(|(_, progress)| {
            matches!(progress.phase, Phase::Startup | Phase::Backup)
                || progress.confirmed[Confirmation::Write as usize] >= end
        })
    }

    /// False if the connection is interrupted first, or the deadline passes.
    fn wait(&self, backend: &Arc<Backend>, level: Confirmation, end: Lsn, deadline: Option<Instant>) -> bool {
        let level = level as usize;
        let is_reached = || {
            let state = self.state.lock();
            state.quorum.is_none() || state.reached[level] >= end
        };
        if !is_reached() {
            self.state.lock().waiters[level].insert((end, backend.pid), backend.clone());
            backend.activity.lock().state = BackendState::AwaitingStandbys;
            backend.wait_for(deadline, || is_reached().then_some(()));
            backend.activity.lock().state = BackendState::Active;
            self.state.lock().waiters[level].remove(&(end, backend.pid));
        }
        is_reached()
    }

    pub(super) fn ask_for_reports(&self) {
        self.is_draining.store(true, SeqCst);
        self.state.lock().senders.values().for_each(|(backend, _)| backend.ring());
    }
}

/// Runs `commit`, which others see only once the synchronous standbys have it, or the wait for them has been cut
/// short. [`await_standbys`] tells which.
#[inline]
pub fn witnessed<T>(cx: &mut Context, level: Option<Confirmation>, commit: impl FnOnce(&mut Context) -> T) -> T {
    let Some(level) = level.filter(|_| cx.server.replication.senders.has_quorum.load(SeqCst)) else {
        return commit(cx);
    };
    let (server, backend, deadline) = (cx.server.clone(), cx.backend.clone(), cx.engine.limits.deadline);
    cx.engine.witness = Some(Box::new(move |end| server.replication.senders.wait(&backend, level, end, deadline)));
    let outcome = commit(cx);
    cx.engine.witness = None;
    outcome
}

/// Waits until the synchronous standbys, if there are any, have confirmed the log up to `end`.
#[inline]
pub fn await_standbys(cx: &Context, level: Option<Confirmation>, end: impl FnOnce() -> Option<Lsn>) -> Result<()> {
    let senders = &cx.server.replication.senders;
    match level.filter(|_| senders.has_quorum.load(SeqCst)).and_then(|level| Some((level, end()?))) {
        Some((level, end)) if !senders.wait(&cx.backend, level, end, cx.engine.limits.deadline) => {
            let cause = cx.interruption();
            Err(error!(TRANSACTION_RESOLUTION_UNKNOWN, "the wait for synchronous replication was cut short: {cause}")
                .with_detail("The work is durable on this server, but a standby may not have it."))
        }
        _ => Ok(()),
    }
}

/// A replication connection's place among the senders, until it is dropped.
pub struct Sender {
    server: Arc<Server>,
    pid: i32,
}

impl Sender {
    pub fn register(connection: &Connection) -> Result<Sender> {
        let cx = connection.context();
        let (senders, application) = (&cx.server.replication.senders, cx.show_setting("application_name")?);
        let mut state = senders.state.lock();
        let priority = state.priority(&application);
        if state.senders.len() >= senders.most {
            bail!(
                TOO_MANY_CONNECTIONS,
                "number of requested standby connections exceeds \"max_wal_senders\" (currently {})",
                senders.most
            );
        }
        state.senders.insert(cx.pid(), (cx.backend.clone(), Progress { priority, ..Progress::default() }));
        Ok(Sender { server: cx.server.clone(), pid: cx.pid() })
    }

    fn change(&self, change: impl FnOnce(&mut State, i32)) {
        let mut state = self.server.replication.senders.state.lock();
        change(&mut state, self.pid);
        state.release();
    }

    fn update(&self, update: impl FnOnce(&mut Progress)) {
        self.change(|state, pid| update(&mut state.senders.get_mut(&pid).expect("only a drop removes it").1));
    }

    pub fn enter(&self, phase: Phase) {
        self.update(|progress| progress.phase = phase);
    }

    pub fn note_sent(&self, end: Lsn) {
        let time = now();
        self.update(|progress| {
            progress.sent = end;
            if progress.samples.len() == SAMPLES_MAX {
                progress.samples.pop_back();
            }
            progress.samples.push_back((end, time));
        });
    }

    /// Takes a receiver's report, in the order of [`Confirmation`].
    pub fn note_confirmed(&self, confirmed: [Lsn; 3]) {
        let time = now();
        self.update(|progress| {
            let is_idle = progress.confirmed == confirmed && progress.samples.is_empty();
            for (level, lag) in progress.lag_micros.iter_mut().enumerate() {
                let first_new = progress.samples.partition_point(|&(end, _)| end <= progress.confirmed[level]);
                let sample = progress.samples.get(first_new).filter(|(end, _)| *end <= confirmed[level]);
                *lag = sample.map(|(_, sent_at)| time - sent_at).or(*lag).filter(|_| !is_idle);
            }
            let slowest = confirmed.into_iter().filter(|&end| end > Lsn(0)).min().unwrap_or_default();
            progress.samples.drain(..progress.samples.partition_point(|&(end, _)| end <= slowest));
            (progress.confirmed, progress.replied_at) = (confirmed, Some(time));
        });
    }

    /// Whether the server is stopping, and waits to hear that the receiver has all of the log.
    pub fn is_draining(&self) -> bool {
        self.server.replication.senders.is_draining.load(SeqCst)
    }
}

impl Drop for Sender {
    fn drop(&mut self) {
        self.change(|state, pid| drop(state.senders.remove(&pid)));
    }
}
