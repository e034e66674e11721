//! Automatic vacuum and analyze.
//!
//! One background task looks at every table once each `autovacuum_naptime`, with PostgreSQL's thresholds. A table that
//! fills with dead rows quickly, such as a queue, does not wait for that: it is looked at four times a second. The task
//! rests as it works, never waits for a lock, and gives up a table when somebody waits for it.

use std::collections::BTreeSet;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use surety_engine::{Activity, FileId, Interrupt, Lsn};
use surety_os::sync::Signal;
use surety_os::{clock, task};
use surety_types::codec::parse_bool;
use surety_types::{Oid, Result, SqlState, error};

use super::{analyze, files, vacuum};
use crate::catalog::{self, LockMode, NameClass, Object, TableDef};
use crate::session::{Context, Server};
use crate::settings::Settings;

const GLANCE_INTERVAL: Duration = Duration::from_millis(250);
/// Between the regular rounds, only a table with this many dead rows is considered.
const URGENT_DEAD_ROWS: u64 = 2000;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Round {
    Regular,
    Glance,
}

/// The handle of the background task.
#[derive(Default)]
pub(crate) struct Autovacuum {
    should_stop: AtomicBool,
    stopping: Signal,
    /// Of the round in progress.
    interrupt: Mutex<Interrupt>,
    task: Mutex<Option<task::Handle>>,
}

impl Autovacuum {
    /// Starts the task if it is wanted and does not run yet.
    pub fn start(server: &Arc<Server>) -> Result<()> {
        let mut running = server.autovacuum.task.lock();
        if running.is_none()
            && server.settings().is_on("autovacuum")
            && !server.autovacuum.should_stop.load(Ordering::SeqCst)
        {
            let own = server.clone();
            let task = task::spawn("autovacuum", move || own.autovacuum.run(&own));
            let task = task.map_err(|cause| error!(INSUFFICIENT_RESOURCES, "could not start autovacuum: {cause}"))?;
            *running = Some(task);
        }
        Ok(())
    }

    pub fn stop(&self) {
        self.should_stop.store(true, Ordering::SeqCst);
        self.interrupt.lock().raise();
        self.stopping.notify();
        let task = self.task.lock().take();
        task.into_iter().for_each(task::Handle::join);
    }

    fn run(&self, server: &Arc<Server>) {
        let (engine, mut last_regular, mut seen) = (server.engine(), clock::now(), Lsn(0));
        let is_over = || (self.should_stop.load(Ordering::SeqCst) || !engine.is_running()).then_some(());
        while self.stopping.wait_for(Some(clock::now() + GLANCE_INTERVAL), is_over).is_none() {
            let settings = server.settings();
            let due = last_regular + Duration::from_secs(settings.integer("autovacuum_naptime"));
            let round = if clock::now() >= due { Round::Regular } else { Round::Glance };
            let is_quiet = std::mem::replace(&mut seen, engine.insert_lsn()) == seen;
            if !settings.is_on("autovacuum") || engine.is_in_recovery() || (is_quiet && round == Round::Glance) {
                continue;
            }
            // The panic has been logged, and the next round starts afresh.
            let _ = panic::catch_unwind(AssertUnwindSafe(|| self.visit(server, round)));
            if round == Round::Regular {
                last_regular = clock::now();
            }
        }
    }

    fn visit(&self, server: &Arc<Server>, round: Round) {
        let (settings, engine) = (&server.settings(), server.engine());
        let is_candidate = |activity: Activity| match round {
            Round::Regular => {
                activity.dead_rows + activity.changes_since_analyze > 0 || is_too_old(&activity, settings)
            }
            Round::Glance => activity.dead_rows >= URGENT_DEAD_ROWS && !activity.is_held_back,
        };
        let candidates = engine.tables().into_iter().filter(|table| is_candidate(table.activity()));
        let candidates: BTreeSet<FileId> = candidates.map(|table| table.id()).collect();
        if candidates.is_empty() {
            return;
        }
        let mut cx = server.background_context();
        cx.engine.move_to_background(Duration::from_secs_f64(settings.real("autovacuum_vacuum_cost_delay") / 1000.0));
        *self.interrupt.lock() = cx.engine.interrupt().clone();
        let attempt = |cx: &mut Context, work: &dyn Fn(&mut Context) -> Result<()>| {
            if !self.should_stop.load(Ordering::SeqCst)
                && let Err(error) = cx.in_own_transaction(work)
                && error.state != SqlState::QUERY_CANCELED
                && engine.is_running()
            {
                tracing::warn!(code = %error.state, "autovacuum failed, and will try again: {:?}", error.message);
            }
        };
        attempt(&mut cx, &|cx| {
            let activity = engine.root_table().activity();
            let is_due = activity.dead_rows >= URGENT_DEAD_ROWS || is_too_old(&activity, settings);
            if is_due && !activity.is_held_back { vacuum::clean_catalog(cx) } else { catalog::refresh(cx) }
        });
        for database in cx.catalog.all(NameClass::Database).iter().map(Object::oid) {
            cx.catalog.visit(database);
            for oid in cx.catalog.tables() {
                if cx.catalog.table(oid).is_some_and(|table| candidates.contains(&table.file)) {
                    attempt(&mut cx, &|cx| tend(cx, oid, round));
                }
            }
        }
    }
}

/// Whether the table keeps the commit log from being cut.
fn is_too_old(activity: &Activity, settings: &Settings) -> bool {
    activity.age > settings.integer("autovacuum_freeze_max_age")
}

/// Whether the table needs a vacuum, and an analysis.
fn needs(cx: &Context, table: &TableDef, round: Round) -> Result<(bool, bool)> {
    let (activity, settings) = (files::heap(cx, table)?.activity(), cx.settings());
    let number = |name: &str| {
        table.options.get(name).and_then(|own| own.trim().parse().ok()).unwrap_or_else(|| settings.real(name))
    };
    let rows = table.statistics.as_ref().map_or(0.0, |statistics| statistics.rows);
    let limit = |work| {
        number(&format!("autovacuum_{work}_threshold")) + number(&format!("autovacuum_{work}_scale_factor")) * rows
    };
    let is_enabled = table.options.get("autovacuum_enabled").and_then(parse_bool).unwrap_or(true);
    let is_littered = is_enabled && activity.dead_rows as f64 > limit("vacuum") && !activity.is_held_back;
    let has_changed = is_enabled && activity.changes_since_analyze as f64 > limit("analyze");
    Ok((is_littered || is_too_old(&activity, settings), has_changed && round == Round::Regular))
}

fn tend(cx: &mut Context, oid: Oid, round: Round) -> Result<()> {
    let Some(table) = cx.catalog.table(oid) else { return Ok(()) };
    let (needs_vacuum, needs_analysis) = needs(cx, &table, round)?;
    if !(needs_vacuum || needs_analysis)
        || !catalog::try_lock(cx, cx.catalog.database(), LockMode::AccessShare)?
        || !catalog::try_lock(cx, oid, LockMode::ShareUpdateExclusive)?
    {
        return Ok(());
    }
    // It may have been changed or dropped before the lock was ours.
    let Some(table) = cx.catalog.table(oid) else { return Ok(()) };
    if needs_vacuum {
        vacuum::remove_dead_rows(cx, &table)?;
    }
    if needs_analysis { analyze::table(cx, &table, &[]) } else { Ok(()) }
}
