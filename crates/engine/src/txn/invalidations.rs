//! Telling the caches of other connections what committed transactions have changed. The keys are the caller's.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

const KEYS_KEPT: usize = 4096;

#[derive(Default)]
pub(crate) struct Invalidations {
    /// How many keys have been announced.
    generation: AtomicU64,
    newest: Mutex<VecDeque<u64>>,
}

impl Invalidations {
    pub(super) fn announce(&self, keys: &[u64]) {
        if !keys.is_empty() {
            let mut newest = self.newest.lock();
            newest.extend(keys);
            let excess = newest.len().saturating_sub(KEYS_KEPT);
            newest.drain(..excess);
            self.generation.fetch_add(keys.len() as u64, Ordering::SeqCst);
        }
    }

    #[inline]
    pub(crate) fn generation(&self) -> u64 {
        self.generation.load(Ordering::SeqCst)
    }

    pub(crate) fn since(&self, generation: u64) -> (u64, Option<Vec<u64>>) {
        let newest = self.newest.lock();
        let now = self.generation();
        let first = now.checked_sub(generation).and_then(|missed| newest.len().checked_sub(missed as usize));
        (now, first.map(|first| newest.range(first..).copied().collect()))
    }
}
