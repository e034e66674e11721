//! Parallel replay. Each operation needs only its own page, so the pages are dealt out among workers, and each worker
//! applies those of one page in log order.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use surety_os::sync::Signal;
use surety_os::{sim, task};

use super::pages::{Pages, Unreadable};
use crate::codec::{Input, put_bytes, put_varint};
use crate::engine::Core;
use crate::record::PageOps;
use crate::{Error, FileId, Lsn, Result};

const OFFSET_BITS: u32 = 21;
const BATCH_BYTES: usize = 1 << OFFSET_BITS;
const BATCH_BYTES_SIMULATED: usize = 4 << 10;
const BATCHES_QUEUED_MAX: usize = 2;
/// The one task that reads the log cannot feed more.
const WORKERS_MAX: usize = 16;

/// Applied page by page, so that a page is brought into the pool, and into the processor's cache, once for each batch.
#[derive(Default)]
struct Batch {
    /// Again and again, an LSN and the bytes of one page's operations.
    entries: Vec<u8>,
    /// For each entry: the low bits of its file, its page, and its offset.
    keys: Vec<u64>,
}

impl Batch {
    #[inline]
    fn add(&mut self, lsn: Lsn, (file, page): (FileId, u32), ops: &[u8]) {
        debug_assert!(!self.is_full());
        self.keys.push((file.0 << u32::BITS | u64::from(page)) << OFFSET_BITS | self.entries.len() as u64);
        put_varint(&mut self.entries, lsn.0);
        put_bytes(&mut self.entries, ops);
    }

    fn is_full(&self) -> bool {
        self.entries.len() >= if sim::is_active() { BATCH_BYTES_SIMULATED } else { BATCH_BYTES }
    }

    fn apply(mut self, pages: &mut Pages) -> Result<()> {
        self.keys.sort_unstable();
        let mut ops = Vec::new();
        for key in self.keys {
            let mut entry = Input(&self.entries[key as usize % BATCH_BYTES..]);
            let (lsn, bytes) = entry.number().zip(entry.bytes()).expect("it was added whole");
            ops.clear();
            let (address, _) = PageOps::new(bytes).next_page(&mut ops).expect("it has been decoded once");
            pages.apply(Lsn(lsn), address, &ops)?;
        }
        Ok(())
    }
}

#[derive(Default)]
struct Queue {
    batches: VecDeque<Batch>,
    is_busy: bool,
    is_closed: bool,
    failure: Option<Error>,
}

#[derive(Default)]
struct Lane {
    queue: Mutex<Queue>,
    changed: Signal,
}

impl Lane {
    fn update(&self, change: impl FnOnce(&mut Queue)) {
        change(&mut self.queue.lock());
        self.changed.notify();
    }

    /// Fails if the worker has.
    fn wait(&self, is_ready: impl Fn(&Queue) -> bool) -> Result<()> {
        self.changed.wait(|| {
            let mut queue = self.queue.lock();
            if queue.is_closed {
                return Some(Err(queue
                    .failure
                    .take()
                    .unwrap_or_else(|| Error::Stopped("a replay worker has failed".into()))));
            }
            is_ready(&queue).then_some(Ok(()))
        })
    }

    fn work(&self, pages: &mut Pages) -> Result<()> {
        let next = || {
            let mut queue = self.queue.lock();
            let batch = queue.batches.pop_front().filter(|_| !queue.is_closed);
            queue.is_busy |= batch.is_some();
            (batch.is_some() || queue.is_closed).then_some(batch)
        };
        while let Some(batch) = self.changed.wait(next) {
            batch.apply(pages)?;
            self.update(|queue| queue.is_busy = false);
        }
        Ok(())
    }
}

/// Also after a panic.
struct CloseOnExit(Arc<Lane>);

impl Drop for CloseOnExit {
    fn drop(&mut self) {
        self.0.update(|queue| queue.is_closed = true);
    }
}

struct Worker {
    lane: CloseOnExit,
    filling: Batch,
    task: task::Handle,
}

impl Worker {
    fn hand_over(&mut self) -> Result<()> {
        self.lane.0.wait(|queue| queue.batches.len() < BATCHES_QUEUED_MAX)?;
        self.lane.0.update(|queue| queue.batches.push_back(std::mem::take(&mut self.filling)));
        Ok(())
    }
}

pub(super) struct Workers(Vec<Worker>);

impl Workers {
    pub(super) fn start(core: &Arc<Core>, unreadable: &Arc<Unreadable>) -> Result<Workers> {
        let cores = if sim::is_active() { 2 } else { std::thread::available_parallelism().map_or(1, usize::from) };
        let start = |_| {
            let (lane, mut pages) = (Arc::new(Lane::default()), Pages::new(core.clone(), unreadable.clone()));
            let own = CloseOnExit(lane.clone());
            let task = crate::engine::spawn("replay", move || {
                let failure = own.0.work(&mut pages).err();
                own.0.queue.lock().failure = failure;
                drop(own);
            })?;
            Ok(Worker { lane: CloseOnExit(lane), filling: Batch::default(), task })
        };
        (0..cores.min(WORKERS_MAX)).map(start).collect::<Result<_>>().map(Workers)
    }

    /// `ops` are the bytes of a record's operations on one page.
    #[inline]
    pub(super) fn send(&mut self, lsn: Lsn, (file, page): (FileId, u32), ops: &[u8]) -> Result<()> {
        let choice = (file.0 as usize / 2 + page as usize) % self.0.len();
        let worker = &mut self.0[choice];
        worker.filling.add(lsn, (file, page), ops);
        if worker.filling.is_full() { worker.hand_over() } else { Ok(()) }
    }

    /// Waits until every worker has passed all that it has been sent.
    pub(super) fn drain(&mut self) -> Result<()> {
        self.0.iter_mut().filter(|worker| !worker.filling.keys.is_empty()).try_for_each(Worker::hand_over)?;
        self.0.iter().try_for_each(|worker| worker.lane.0.wait(|queue| queue.batches.is_empty() && !queue.is_busy))
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        for Worker { lane, task, .. } in self.0.drain(..) {
            drop(lane);
            task.join();
        }
    }
}
