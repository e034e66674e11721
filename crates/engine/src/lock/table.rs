//! The table of locks and their queues.
//!
//! Nearly every statement takes a weak lock on its tables, and almost nobody wants a strong one. So a weak lock is
//! only noted in its locker's own fast list. Whoever wants a strong one first raises a count, which sends later weak
//! lockers to the table, and then moves what the fast lists hold into the table.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};
use std::task::Waker;

use foldhash::HashMap;
use parking_lot::Mutex;
use smallvec::SmallVec;
use surety_os::task;

use super::{Holder, IfLocked, LockInfo, LockMode, LockTag, Waiter};
use crate::{Error, Result};

const FAST_LOCKS_MAX: usize = 16;
const STRONG_BUCKETS: usize = 1024;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct LockerId(u64);

/// A session or a prepared transaction.
pub(crate) struct Locker {
    pub(crate) id: LockerId,
    pub(super) holder: Holder,
    fast: Mutex<SmallVec<[(LockTag, LockMode); 4]>>,
}

#[derive(Default)]
pub(super) struct Entry {
    /// With the bits of their modes.
    pub(super) granted: SmallVec<[(LockerId, u8); 2]>,
    pub(super) queue: Vec<(LockerId, LockMode)>,
    pub(super) watches: Vec<Watch>,
}

/// Somebody who wants no lock, and waits until one holder has none that conflicts with `mode`.
#[derive(Clone, Copy)]
pub(super) struct Watch {
    pub(super) watcher: LockerId,
    pub(super) holder: LockerId,
    mode: LockMode,
}

impl Entry {
    fn modes_of_others(&self, locker: LockerId) -> u8 {
        self.granted.iter().filter(|(holder, _)| *holder != locker).fold(0, |all, (_, modes)| all | modes)
    }

    fn grant(&mut self, locker: LockerId, mode: LockMode) {
        match self.granted.iter_mut().find(|(holder, _)| *holder == locker) {
            Some((_, modes)) => *modes |= mode.bit(),
            None => self.granted.push((locker, mode.bit())),
        }
    }

    fn revoke(&mut self, locker: LockerId, mode: LockMode) {
        self.granted.retain(|(holder, modes)| {
            if *holder == locker {
                *modes &= !mode.bit();
            }
            *modes != 0
        });
    }
}

pub(super) struct Waiting {
    pub(super) tag: LockTag,
    pub(super) mode: LockMode,
    pub(super) waker: Waker,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) entries: HashMap<LockTag, Entry>,
    pub(super) lockers: BTreeMap<LockerId, Arc<Locker>>,
    /// A wait is over when it has been removed from here.
    pub(super) waits: BTreeMap<LockerId, Waiting>,
    lockers_made: u64,
}

impl State {
    /// Grants the lock to each waiter that conflicts with no holder and no waiter ahead of it.
    pub(super) fn serve(&mut self, tag: LockTag) {
        let Some(entry) = self.entries.get_mut(&tag) else { return };
        let (mut queue, mut ahead) = (std::mem::take(&mut entry.queue), 0);
        queue.retain(|&(locker, mode)| {
            let must_wait = mode.conflicts() & (ahead | entry.modes_of_others(locker)) != 0;
            if must_wait {
                ahead |= mode.bit();
            } else {
                entry.grant(locker, mode);
                self.waits.remove(&locker).expect("queued lockers wait").waker.wake();
            }
            must_wait
        });
        entry.queue = queue;
        if !entry.watches.is_empty() {
            let Entry { granted, watches, .. } = entry;
            let is_over = |watch: &mut Watch| {
                granted.iter().all(|(holder, modes)| *holder != watch.holder || modes & watch.mode.conflicts() == 0)
            };
            for over in watches.extract_if(.., is_over).collect::<Vec<_>>() {
                if watches.iter().all(|watch| watch.watcher != over.watcher) {
                    self.waits.remove(&over.watcher).into_iter().for_each(|wait| wait.waker.wake());
                }
            }
        }
        if entry.granted.is_empty() {
            self.entries.remove(&tag);
        }
    }

    fn enrol(&mut self, holder: Holder) -> Arc<Locker> {
        self.lockers_made += 1;
        let locker = Arc::new(Locker { id: LockerId(self.lockers_made), holder, fast: Mutex::default() });
        self.lockers.insert(locker.id, locker.clone());
        locker
    }

    fn collect_fast_locks(&mut self, tag: LockTag) {
        for locker in self.lockers.values() {
            locker.fast.lock().retain(|&mut (held, mode)| {
                if held == tag {
                    self.entries.entry(tag).or_default().grant(locker.id, mode);
                }
                held != tag
            });
        }
    }
}

pub(crate) struct LockTable {
    pub(super) state: Mutex<State>,
    /// How many strong locks are held or wanted, by a hash of the object.
    strong: Box<[AtomicU32]>,
    /// So that the end of a transaction need not lock `state` when nobody waits for one.
    pub(super) transaction_waits: AtomicUsize,
}

fn take_fast(fast: &mut SmallVec<[(LockTag, LockMode); 4]>, lock: (LockTag, LockMode)) -> bool {
    fast.iter().rposition(|held| *held == lock).map(|at| fast.swap_remove(at)).is_some()
}

impl LockTable {
    pub(crate) fn new() -> LockTable {
        let strong = (0..STRONG_BUCKETS).map(|_| AtomicU32::new(0)).collect();
        LockTable { state: Mutex::default(), strong, transaction_waits: AtomicUsize::new(0) }
    }

    pub(crate) fn enrol(&self, holder: Holder) -> Arc<Locker> {
        self.state.lock().enrol(holder)
    }

    /// Releases the last `locks` of a locker and forgets it.
    pub(crate) fn dismiss(&self, locker: &Locker, locks: &[(LockTag, LockMode)]) {
        self.release(locker, locks);
        self.state.lock().lockers.remove(&locker.id);
    }

    fn strong_count(&self, tag: LockTag) -> Option<&AtomicU32> {
        let LockTag::Object(id) = tag else { return None };
        Some(&self.strong[id as usize % STRONG_BUCKETS])
    }

    /// The waiter must not hold this lock in this mode already.
    pub(crate) fn acquire(&self, waiter: &Waiter<'_>, tag: LockTag, mode: LockMode, if_locked: IfLocked) -> Result<()> {
        let (locker, strong) = (waiter.locker, self.strong_count(tag));
        if let Some(strong) = strong.filter(|_| mode.is_weak()) {
            let mut fast = locker.fast.lock();
            if fast.len() < FAST_LOCKS_MAX && strong.load(Ordering::SeqCst) == 0 {
                fast.push((tag, mode));
                return Ok(());
            }
        }
        let strong = strong.filter(|_| mode.is_strong());
        let mut state = self.state.lock();
        if let Some(strong) = strong {
            strong.fetch_add(1, Ordering::SeqCst);
            state.collect_fast_locks(tag);
        }
        let entry = state.entries.entry(tag).or_default();
        // Queueing behind somebody who waits for a lock that we hold would be a deadlock.
        let held = entry.granted.iter().find(|(holder, _)| *holder == locker.id).map_or(0, |(_, modes)| *modes);
        let place =
            entry.queue.iter().position(|(_, wanted)| wanted.conflicts() & held != 0).unwrap_or(entry.queue.len());
        let ahead = entry.queue[..place].iter().fold(0, |all, (_, wanted)| all | wanted.bit());
        if mode.conflicts() & (ahead | entry.modes_of_others(locker.id)) == 0 {
            entry.grant(locker.id, mode);
            return Ok(());
        }
        let waited = if if_locked == IfLocked::Wait {
            let has_overtaken = place < entry.queue.len();
            entry.queue.insert(place, (locker.id, mode));
            state.waits.insert(locker.id, Waiting { tag, mode, waker: task::waker() });
            drop(state);
            // The one overtaken waits for us, and may well hold what we want: then no delay will help.
            self.wait(waiter, has_overtaken)
        } else {
            Err(Error::LockNotAvailable)
        };
        if let (Some(strong), Err(_)) = (strong, &waited) {
            strong.fetch_sub(1, Ordering::SeqCst);
        }
        waited
    }

    /// Waits for those who now hold a lock that conflicts with `mode`, and stands in nobody's way.
    pub(crate) fn outlast_holders(&self, waiter: &Waiter<'_>, tag: LockTag, mode: LockMode) -> Result<()> {
        let (watcher, mut state) = (waiter.locker.id, self.state.lock());
        state.collect_fast_locks(tag);
        let Some(entry) = state.entries.get_mut(&tag) else { return Ok(()) };
        let holders =
            entry.granted.iter().filter(|(holder, modes)| *holder != watcher && modes & mode.conflicts() != 0);
        let watches: Vec<Watch> = holders.map(|&(holder, _)| Watch { watcher, holder, mode }).collect();
        if watches.is_empty() {
            return Ok(());
        }
        entry.watches.extend(watches);
        state.waits.insert(watcher, Waiting { tag, mode, waker: task::waker() });
        drop(state);
        self.wait(waiter, false)
    }

    /// Gives a recovered prepared transaction its locks. At most a standby's readers hold any, and may keep them.
    pub(crate) fn restore(&self, holder: Holder, locks: &[(LockTag, LockMode)]) -> Arc<Locker> {
        let mut state = self.state.lock();
        let locker = state.enrol(holder);
        for &(tag, mode) in locks {
            state.entries.entry(tag).or_default().grant(locker.id, mode);
            if let Some(strong) = self.strong_count(tag).filter(|_| mode.is_strong()) {
                strong.fetch_add(1, Ordering::SeqCst);
                state.collect_fast_locks(tag);
            }
        }
        locker
    }

    pub(crate) fn release(&self, locker: &Locker, locks: &[(LockTag, LockMode)]) {
        let mut fast = locker.fast.lock();
        let in_table: SmallVec<[_; 4]> = locks.iter().rev().filter(|lock| !take_fast(&mut fast, **lock)).collect();
        drop(fast);
        if in_table.is_empty() {
            return;
        }
        let mut state = self.state.lock();
        for &(tag, mode) in in_table {
            state.entries.get_mut(&tag).expect("the lock is held").revoke(locker.id, mode);
            state.serve(tag);
            if let Some(strong) = self.strong_count(tag).filter(|_| mode.is_strong()) {
                strong.fetch_sub(1, Ordering::SeqCst);
            }
        }
    }

    /// Hands `locks` to a new locker, without letting go of them in between.
    pub(crate) fn transfer(&self, from: &Locker, locks: &[(LockTag, LockMode)], to: Holder) -> Arc<Locker> {
        let mut state = self.state.lock();
        let heir = state.enrol(to);
        let (mut fast, mut inherited) = (from.fast.lock(), heir.fast.lock());
        for &(tag, mode) in locks {
            if take_fast(&mut fast, (tag, mode)) {
                inherited.push((tag, mode));
            } else {
                let entry = state.entries.get_mut(&tag).expect("the lock is held");
                entry.revoke(from.id, mode);
                entry.grant(heir.id, mode);
                entry
                    .watches
                    .iter_mut()
                    .filter(|watch| watch.holder == from.id)
                    .for_each(|watch| watch.holder = heir.id);
            }
        }
        drop(inherited);
        heir
    }

    /// All that is held or wanted. `running` gives each running transaction's id, which counts as a lock, and locker.
    pub(crate) fn list(&self, running: impl Iterator<Item = (LockTag, LockerId)>) -> Vec<LockInfo> {
        let state = self.state.lock();
        let mut all: Vec<_> = running.map(|(tag, locker)| (locker, tag, LockMode::Exclusive, true)).collect();
        for (&tag, entry) in &state.entries {
            for &(locker, modes) in &entry.granted {
                all.extend(
                    LockMode::ALL.iter().filter(|mode| modes & mode.bit() != 0).map(|&mode| (locker, tag, mode, true)),
                );
            }
        }
        for locker in state.lockers.values() {
            all.extend(locker.fast.lock().iter().map(|&(tag, mode)| (locker.id, tag, mode, true)));
        }
        all.extend(state.waits.iter().map(|(&locker, wait)| (locker, wait.tag, wait.mode, false)));
        all.sort_unstable();
        let info = |(locker, tag, mode, granted)| {
            Some(LockInfo { holder: state.lockers.get(&locker)?.holder.clone(), tag, mode, granted })
        };
        all.into_iter().filter_map(info).collect()
    }
}
