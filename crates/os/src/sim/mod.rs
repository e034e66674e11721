//! A simulated machine: one thread, a seeded scheduler, a virtual clock and a disk that can lose power.
//!
//! Inside [`run`], [`task`](crate::task), [`clock`](crate::clock) and [`random`](crate::random) all answer from the
//! seed, so a run replays exactly.

mod hooks;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Wake;
use std::time::{Duration, Instant};

pub(crate) use hooks::reach;
pub use hooks::{Pause, keeps, pause_at, remove_safeguard};

use crate::task::{Fiber, FiberStack, Step};

const STACK_BYTES: usize = 2 << 20;
/// The virtual time that passes between two turns.
const TURN: Duration = Duration::from_micros(5);
/// A run that takes longer than this on its own clock is stuck.
const PATIENCE: Duration = Duration::from_secs(4 * 3600);
const START_UNIX_MICROS: i64 = 1_800_000_000_000_000;

pub(crate) struct World {
    start: Instant,
    elapsed: Duration,
    rng: fastrand::Rng,
    spawned: Vec<Box<dyn FnOnce()>>,
    hooks: hooks::Hooks,
}

impl World {
    pub(crate) fn now(&self) -> Instant {
        self.start + self.elapsed
    }

    pub(crate) fn unix_micros(&self) -> i64 {
        START_UNIX_MICROS + self.elapsed.as_micros() as i64
    }

    pub(crate) fn fill_random(&mut self, bytes: &mut [u8]) {
        self.rng.fill(bytes);
    }
}

thread_local! {
    static ACTIVE: Cell<bool> = const { Cell::new(false) };
    static WORLD: RefCell<Option<World>> = const { RefCell::new(None) };
    static SPARE_STACKS: RefCell<Vec<FiberStack>> = const { RefCell::new(Vec::new()) };
}

/// Whether the caller runs inside a simulation.
#[inline]
pub fn is_active() -> bool {
    ACTIVE.get()
}

#[inline]
pub(crate) fn with_world<R>(work: impl FnOnce(&mut World) -> R) -> Option<R> {
    if is_active() { WORLD.with_borrow_mut(|world| world.as_mut().map(work)) } else { None }
}

fn world<R>(work: impl FnOnce(&mut World) -> R) -> R {
    with_world(work).expect("called inside a simulation")
}

/// Starts a task in the running simulation.
pub fn spawn(work: impl FnOnce() + 'static) {
    world(|world| world.spawned.push(Box::new(work)));
}

struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}

struct Task {
    fiber: Fiber,
    woken: Arc<Woken>,
    deadline: Option<Instant>,
}

/// The tasks, by order of birth.
#[derive(Default)]
struct Scheduler {
    tasks: BTreeMap<u64, Task>,
    born: u64,
}

impl Scheduler {
    fn admit(&mut self) {
        for work in world(|world| std::mem::take(&mut world.spawned)) {
            let stack = SPARE_STACKS.with_borrow_mut(Vec::pop);
            let stack = stack.unwrap_or_else(|| FiberStack::new(STACK_BYTES).expect("memory for a stack"));
            let woken = Arc::new(Woken(AtomicBool::new(true)));
            let fiber = Fiber::new(stack, woken.clone().into(), work);
            self.tasks.insert(self.born, Task { fiber, woken, deadline: None });
            self.born += 1;
        }
    }

    /// Picks a task that can run, moving the clock on to the next deadline if there is none.
    fn pick(&self, world: &mut World) -> u64 {
        world.elapsed += TURN;
        loop {
            assert!(world.elapsed < PATIENCE, "the simulation is stuck: only timers are running");
            let now = world.now();
            let mut ready = self.tasks.iter().filter(|(_, task)| {
                task.woken.0.load(Ordering::Relaxed) || task.deadline.is_some_and(|deadline| deadline <= now)
            });
            let count = ready.clone().count() as u64;
            if let Some((id, _)) = ready.nth(world.rng.u64(..count.max(1)) as usize) {
                return *id;
            }
            let next = self.tasks.values().filter_map(|task| task.deadline).min();
            world.elapsed = next.expect("the simulation is stuck: every task waits for another") - world.start;
        }
    }

    fn turn(&mut self) {
        let id = world(|world| self.pick(world));
        let task = self.tasks.get_mut(&id).expect("just picked");
        task.woken.0.store(false, Ordering::Relaxed);
        match task.fiber.resume() {
            Step::Parked(deadline) => task.deadline = deadline,
            Step::Yielded => task.woken.0.store(true, Ordering::Relaxed),
            Step::Done => {
                let done = self.tasks.remove(&id).expect("just ran");
                SPARE_STACKS.with_borrow_mut(|spare| spare.push(done.fiber.into_stack()));
            }
        }
    }
}

impl Drop for Scheduler {
    fn drop(&mut self) {
        // Tasks remain only after a panic. Their destructors might wait for each other, so they are leaked.
        std::mem::forget((std::mem::take(&mut self.tasks), WORLD.take()));
        ACTIVE.set(false);
    }
}

/// Runs `main` and every task that it starts, until all have ended. A panic in any task continues in the caller.
pub fn run<R: 'static>(seed: u64, main: impl FnOnce() -> R + 'static) -> R {
    assert!(!ACTIVE.replace(true), "simulations do not nest");
    let rng = fastrand::Rng::with_seed(seed);
    let hooks = hooks::Hooks::default();
    WORLD.set(Some(World { start: Instant::now(), elapsed: Duration::ZERO, rng, spawned: Vec::new(), hooks }));
    let mut scheduler = Scheduler::default();
    let result = Rc::new(Cell::new(None));
    let slot = result.clone();
    spawn(move || slot.set(Some(main())));
    loop {
        scheduler.admit();
        if scheduler.tasks.is_empty() {
            return result.take().expect("the main task has ended");
        }
        scheduler.turn();
    }
}
