//! A disk in memory that grants no more than [the contract](super) does, and fails on demand.
//!
//! A [`SimDisk`] is one boot of one machine. Once its power is cut or its process killed, every call on it fails, so
//! that whatever still runs there comes to an end; the next boot is a new `SimDisk`. All chance comes from the seed.
//! Wherever a call takes a `prefix`, it means the paths that start so, and `""` means all.
//!
//! Lock order: the disk's state, then one inode.

mod calls;
mod content;
mod names;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};

use self::content::Luck;
use self::names::Names;
use crate::sync::Signal;
use crate::{sim, task};

/// A failure of one call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// A sync fails, and the writes to a file that it covered stay in the cache without ever reaching the disk.
    Sync,
    /// A write stores only some of its first sectors, and reports a full disk.
    ShortWrite,
}

/// What was asked of the disk during one boot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct IoCounts {
    pub creations: u64,
    pub writes: u64,
    pub written_bytes: u64,
    /// Of files and of folders.
    pub syncs: u64,
}

struct ArmedFault {
    fault: Fault,
    prefix: String,
    calls_to_spare: u64,
}

#[derive(Default)]
struct State {
    names: Names,
    rng: Rng,
    is_off: bool,
    is_locked: bool,
    is_full: bool,
    ios: u64,
    cut_at_io: Option<u64>,
    faults: Vec<ArmedFault>,
    stalled: Vec<String>,
    latency: Duration,
    counts: BTreeMap<String, IoCounts>,
}

impl State {
    fn require_power(&self) -> io::Result<()> {
        if self.is_off { Err(io::Error::other("the simulated machine is off")) } else { Ok(()) }
    }

    fn require_room(&self) -> io::Result<()> {
        if self.is_full { Err(ErrorKind::StorageFull.into()) } else { Ok(()) }
    }

    fn counts(&mut self, path: &str) -> &mut IoCounts {
        self.counts.entry(path.to_owned()).or_default()
    }

    fn strikes(&mut self, fault: Fault, path: &str) -> bool {
        let due = self.faults.extract_if(.., |armed| {
            let matches = armed.fault == fault && path.starts_with(&armed.prefix);
            let is_due = matches && armed.calls_to_spare == 0;
            armed.calls_to_spare -= u64::from(matches && !is_due);
            is_due
        });
        due.count() > 0
    }
}

/// One boot of a simulated machine's disk. Clones are handles to the same boot.
#[derive(Clone)]
pub struct SimDisk {
    state: Arc<Mutex<State>>,
    unstalled: Arc<Signal>,
}

impl SimDisk {
    /// An empty data folder.
    pub fn new(seed: u64) -> SimDisk {
        SimDisk::boot(Names::default(), seed, Duration::ZERO)
    }

    fn boot(names: Names, seed: u64, latency: Duration) -> SimDisk {
        let state = State { names, rng: Rng::with_seed(seed), latency, ..State::default() };
        SimDisk { state: Arc::new(Mutex::new(state)), unstalled: Arc::default() }
    }

    /// Ends this boot, if an armed cut has not, and gives the next. Unsynced work is dropped, reordered and torn.
    pub fn cut_power(&self) -> SimDisk {
        self.fork(self.switch_off())
    }

    /// The power cut that keeps nothing unsynced.
    pub fn cut_power_losing_all(&self) -> SimDisk {
        self.fork_with(self.switch_off(), |_| Luck::NONE)
    }

    /// What a power cut might leave now. This boot is not disturbed, and each seed gives another outcome.
    pub fn fork(&self, seed: u64) -> SimDisk {
        self.fork_with(seed, Luck::draw)
    }

    fn fork_with(&self, seed: u64, draw: fn(&mut Rng) -> Luck) -> SimDisk {
        let (state, mut rng) = (self.state.lock(), Rng::with_seed(seed));
        SimDisk::boot(state.names.after_power_cut(draw, &mut rng), rng.u64(..), state.latency)
    }

    /// Ends the process alone. The next one sees all that was written, and what was unsynced still is.
    pub fn kill(&self) -> SimDisk {
        let seed = self.switch_off();
        let state = self.state.lock();
        SimDisk::boot(state.names.clone(), seed, state.latency)
    }

    /// Gives a seed for the next boot.
    fn switch_off(&self) -> u64 {
        let mut state = self.state.lock();
        state.is_off = true;
        self.unstalled.notify();
        state.rng.u64(..)
    }

    /// Lets `ios` more changing calls pass (see [`SimDisk::ios`]) and switches off in the middle of the next.
    pub fn cut_after(&self, ios: u64) {
        let mut state = self.state.lock();
        state.cut_at_io = Some(state.ios + ios);
    }

    pub fn is_off(&self) -> bool {
        self.state.lock().is_off
    }

    /// How many writes, syncs, resizings, creations, renames and removals this boot has seen.
    pub fn ios(&self) -> u64 {
        self.state.lock().ios
    }

    /// Lets `calls_to_spare` syncs or writes under `prefix` pass, and fails the next one only.
    pub fn fail(&self, fault: Fault, prefix: &str, calls_to_spare: u64) {
        self.state.lock().faults.push(ArmedFault { fault, prefix: prefix.to_owned(), calls_to_spare });
    }

    /// Whether a fault is still waiting for its call.
    pub fn has_armed_fault(&self) -> bool {
        !self.state.lock().faults.is_empty()
    }

    /// On a full disk no file can be created or grow. The next boot has room again.
    pub fn set_full(&self, is_full: bool) {
        self.state.lock().is_full = is_full;
    }

    /// Makes syncs under `prefix` wait until [`SimDisk::resume_syncs`] or the end of this boot.
    pub fn stall_syncs(&self, prefix: &str) {
        self.state.lock().stalled.push(prefix.to_owned());
    }

    pub fn resume_syncs(&self) {
        self.state.lock().stalled.clear();
        self.unstalled.notify();
    }

    /// Inside a simulation a sync takes up to `most`, and other calls up to an eighth of it. Later boots inherit this.
    pub fn set_latency(&self, most: Duration) {
        self.state.lock().latency = most;
    }

    /// The sum over the paths under `prefix`.
    pub fn counts(&self, prefix: &str) -> IoCounts {
        let state = self.state.lock();
        let under = state.counts.iter().filter(|(path, _)| path.starts_with(prefix));
        under.fold(IoCounts::default(), |sum, (_, one)| IoCounts {
            creations: sum.creations + one.creations,
            writes: sum.writes + one.writes,
            written_bytes: sum.written_bytes + one.written_bytes,
            syncs: sum.syncs + one.syncs,
        })
    }

    /// The path and size of each file under `prefix`.
    pub fn files(&self, prefix: &str) -> Vec<(String, u64)> {
        let state = self.state.lock();
        let under = state.names.files().filter(|(path, _)| path.starts_with(prefix));
        under.map(|(path, inode)| (path.clone(), inode.lock().content.size() as u64)).collect()
    }

    /// Inverts one stored byte, which must exist.
    pub fn flip_byte(&self, path: &str, offset: u64) {
        let inode = self.state.lock().names.file(path).expect("the file to damage exists");
        let content = &mut inode.lock().content;
        assert!((offset as usize) < content.size(), "{path} ends before offset {offset}");
        content.flip(offset as usize);
    }

    /// Spends a call's time, during which other tasks run, and then gives the state if the machine is still on.
    fn begin(&self, latency_divisor: u32) -> io::Result<MutexGuard<'_, State>> {
        if sim::is_active() {
            let mut state = self.state.lock();
            let most = (state.latency / latency_divisor).as_micros() as u64;
            let micros = state.rng.u64(..=most);
            drop(state);
            if micros == 0 { task::yield_now() } else { task::sleep(Duration::from_micros(micros)) }
        }
        let state = self.state.lock();
        state.require_power()?;
        Ok(state)
    }

    fn begin_call(&self) -> io::Result<MutexGuard<'_, State>> {
        self.begin(8)
    }

    fn begin_sync(&self, path: &str) -> io::Result<MutexGuard<'_, State>> {
        self.unstalled.wait(|| {
            let state = self.state.lock();
            (state.is_off || !state.stalled.iter().any(|prefix| path.starts_with(prefix))).then_some(())
        });
        let mut state = self.begin(1)?;
        state.counts(path).syncs += 1;
        self.count_io(&mut state)?;
        Ok(state)
    }

    /// Counts a call that changes the disk, and fails it if this is where the power goes.
    fn count_io(&self, state: &mut State) -> io::Result<()> {
        state.ios += 1;
        state.is_off |= state.cut_at_io.is_some_and(|at| state.ios > at);
        state.require_power().inspect_err(|_| self.unstalled.notify())
    }
}
