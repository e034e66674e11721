//! Counters: the state of a sequence, outside transactions.
//!
//! The log always holds a state at or beyond every value handed out. Whoever draws a value remembers that record, even
//! if another session wrote it, and a guaranteed commit waits for its flush. So no committed value is drawn again.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use surety_wal::Wal;

use crate::codec::Input;
use crate::{FileId, Lsn, Result, Session, record};

/// How many values one record reserves beyond the one that is drawn.
const AHEAD: u32 = 32;
const RECORD_BYTES: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CounterState {
    pub value: i64,
    pub is_called: bool,
}

impl CounterState {
    pub(crate) fn encode(self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.value.to_le_bytes());
        out.push(self.is_called.into());
    }

    pub(crate) fn decode(input: &mut Input<'_>) -> Option<CounterState> {
        Some(CounterState { value: i64::from_le_bytes(input.array()?), is_called: input.byte()? != 0 })
    }
}

struct Progress {
    current: CounterState,
    /// Where recovery would resume, which is `reserved` steps past `current`.
    logged: CounterState,
    reserved: u32,
    lsn: Lsn,
}

impl Progress {
    fn at(state: CounterState) -> Progress {
        Progress { current: state, logged: state, reserved: 0, lsn: Lsn(0) }
    }

    fn log(&mut self, id: FileId, logged: CounterState, reserved: u32, wal: &Wal, buffer: &mut Vec<u8>) {
        record::counter(buffer, id, logged);
        (self.logged, self.reserved, self.lsn) = (logged, reserved, wal.append(buffer));
    }
}

pub(crate) struct CounterCell {
    id: FileId,
    progress: Mutex<Progress>,
}

impl CounterCell {
    pub(crate) fn new(id: FileId, state: CounterState) -> CounterCell {
        CounterCell { id, progress: Mutex::new(Progress::at(state)) }
    }

    pub(crate) fn logged(&self) -> CounterState {
        self.progress.lock().logged
    }

    pub(crate) fn replay(&self, state: CounterState) {
        *self.progress.lock() = Progress::at(state);
    }

    /// Gives back the values reserved and not drawn, so that a clean stop leaves no gap.
    pub(crate) fn settle(&self, wal: &Wal) {
        let progress = &mut *self.progress.lock();
        if progress.reserved > 0 {
            progress.log(self.id, progress.current, 0, wal, &mut Vec::new());
        }
    }
}

/// A handle of a counter. Cheap to clone.
#[derive(Clone)]
pub struct Counter(pub(crate) Arc<CounterCell>);

impl fmt::Debug for Counter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Counter({})", self.0.id.0)
    }
}

impl Counter {
    pub fn id(&self) -> FileId {
        self.0.id
    }

    pub fn state(&self) -> CounterState {
        self.0.progress.lock().current
    }

    /// How many more values can be drawn without a log record.
    pub fn reserved(&self) -> u32 {
        self.0.progress.lock().reserved
    }

    pub fn set(&self, session: &mut Session, state: CounterState) -> Result<()> {
        let wal = &session.engine.0.wal;
        wal.reserve(RECORD_BYTES)?;
        let mut progress = self.0.progress.lock();
        progress.current = state;
        progress.log(self.0.id, state, 0, wal, &mut session.record);
        session.txn.counters_lsn = progress.lsn;
        Ok(())
    }

    /// Gives `value` itself if not yet called, else `step(value)`; `None` when `step` says that the sequence is
    /// exhausted. `step` must be pure, since it is also applied ahead. Call [`Counter::set`] when it changes.
    pub fn next(&self, session: &mut Session, step: impl Fn(i64) -> Option<i64>) -> Result<Option<i64>> {
        let wal = &session.engine.0.wal;
        wal.reserve(RECORD_BYTES)?;
        let mut progress = self.0.progress.lock();
        let CounterState { value, is_called } = progress.current;
        let Some(value) = (if is_called { step(value) } else { Some(value) }) else { return Ok(None) };
        progress.current = CounterState { value, is_called: true };
        if progress.reserved == 0 {
            let ahead = (0..=AHEAD).zip(std::iter::successors(Some(value), |value| step(*value)));
            let (reserved, value) = ahead.last().expect("it starts with the value drawn");
            progress.log(self.0.id, CounterState { value, is_called: true }, reserved, wal, &mut session.record);
        } else {
            progress.reserved -= 1;
        }
        session.txn.counters_lsn = session.txn.counters_lsn.max(progress.lsn);
        Ok(Some(value))
    }
}
