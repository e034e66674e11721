//! The task that archives finished segments, oldest first.
//!
//! The engine keeps a segment until it is marked as archived, so a failure loses nothing: the same file is tried
//! again, for as long as it takes. A crash between storing and marking stores the file a second time.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;
use surety_engine::{Engine, Lsn};
use surety_os::sync::Signal;
use surety_os::{clock, task};
use surety_types::{Result, error};

use super::Store;
use crate::session::now;
use crate::settings::Settings;

/// The longest that a file waits when nothing announces it, and the first pause after a failure.
const POLL: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// How many files had one outcome, and the name and time of the last.
#[derive(Clone, Default)]
pub struct Tally {
    pub count: u64,
    pub last: Option<(String, i64)>,
}

pub struct Archiver {
    pub archived: Mutex<Tally>,
    pub failed: Mutex<Tally>,
    store: Option<Store>,
    /// `archive_timeout`.
    switch_after: Mutex<Option<Duration>>,
    is_stopping: AtomicBool,
    changed: Signal,
    task: Mutex<Option<task::Handle>>,
}

impl Archiver {
    pub(super) fn new(settings: &Settings, store: Option<Store>) -> Archiver {
        let (archived, failed, switch_after, is_stopping, changed, task) = Default::default();
        let archiver = Archiver { archived, failed, store, switch_after, is_stopping, changed, task };
        archiver.retune(settings);
        archiver
    }

    pub(super) fn retune(&self, settings: &Settings) {
        *self.switch_after.lock() =
            Some(Duration::from_secs(settings.integer("archive_timeout"))).filter(|d| !d.is_zero());
    }

    pub fn is_on(&self) -> bool {
        self.store.is_some()
    }

    pub(super) fn start(self: &Arc<Self>, engine: &Engine) -> Result<()> {
        if self.is_on() {
            let (archiver, engine) = (self.clone(), engine.clone());
            let task = task::spawn("archiver", move || archiver.run(&engine));
            let task = task.map_err(|cause| error!(SYSTEM_ERROR, "could not start the archiver: {cause}"))?;
            *self.task.lock() = Some(task);
        }
        Ok(())
    }

    /// Finishes the current segment, and makes one attempt at all that is not archived.
    pub fn stop(&self, engine: &Engine) {
        let Some(task) = self.task.lock().take() else { return };
        self.is_stopping.store(true, SeqCst);
        self.changed.notify();
        task.join();
        if super::finish_log(engine, true).is_ok() {
            self.archive_ready(engine);
        }
    }

    fn run(&self, engine: &Engine) {
        let is_over = || self.is_stopping.load(SeqCst) || engine.failure().is_some();
        let (mut pause, mut awaited) = (POLL, Lsn(0));
        let mut switched = (clock::now(), engine.insert_lsn());
        while !is_over() {
            let switch_after = *self.switch_after.lock();
            if switch_after.is_some_and(|limit| clock::now() >= switched.0 + limit) {
                if engine.insert_lsn() != switched.1 {
                    super::finish_log(engine, true).unwrap_or_else(|e| tracing::warn!("could not switch segment: {e}"));
                }
                switched = (clock::now(), engine.insert_lsn());
            }
            let is_well = self.archive_ready(engine);
            let last_byte = Lsn(engine.flush_lsn().0 | (engine.segment_bytes() - 1));
            if std::mem::replace(&mut awaited, last_byte) != last_byte {
                engine.wake_when_flushed_past(last_byte, task::waker());
            }
            let has_work = || is_over() || (is_well && engine.next_to_archive().is_some());
            self.changed.wait_for(Some(clock::now() + if is_well { POLL } else { pause }), || has_work().then_some(()));
            pause = if is_well { POLL } else { LONGEST_PAUSE.min(2 * pause) };
        }
    }

    /// Returns false at the first failure.
    fn archive_ready(&self, engine: &Engine) -> bool {
        while let Some((store, name)) = self.store.as_ref().zip(engine.next_to_archive()) {
            // After a panic too the file is tried again, where a dead task would let the log pile up unnoticed.
            let stored = panic::catch_unwind(AssertUnwindSafe(|| store(&name))).unwrap_or(Err("a panic".into()));
            let outcome = stored.and_then(|()| engine.mark_archived(&name).map_err(|error| error.to_string()));
            let mut tally = if outcome.is_ok() { &self.archived } else { &self.failed }.lock();
            *tally = Tally { count: tally.count + 1, last: Some((name.clone(), now())) };
            if let Err(cause) = outcome {
                tracing::warn!("could not archive {name}, which is kept for another attempt: {cause}");
                return false;
            }
        }
        true
    }
}
