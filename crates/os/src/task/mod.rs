//! The one way to wait.
//!
//! A task is a [`Fiber`] or a plain thread. To wait for something, leave [`waker`] where the other side will find
//! it, then [`park`] in a loop that checks the condition: a wake that comes before the park is not lost, and a park
//! may end for no reason.

mod fiber;
mod offload;

use std::cell::Cell;
use std::io;
use std::marker::PhantomData;
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::thread::{self, JoinHandle, Thread};
use std::time::{Duration, Instant};

pub use fiber::{Fiber, FiberStack, Step};
pub use offload::{Pending, begin, offload};

use crate::clock;
use crate::sync::Event;

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.0.unpark();
    }
}

thread_local! {
    static THREAD_WAKER: Waker = Arc::new(Unpark(thread::current())).into();
    static LATCHES_HELD: Cell<u32> = const { Cell::new(0) };
}

/// What ends the calling task's next [`park`].
pub fn waker() -> Waker {
    fiber::waker().unwrap_or_else(|| THREAD_WAKER.with(Waker::clone))
}

/// Suspends the calling task until it is woken or `deadline` passes.
pub fn park(deadline: Option<Instant>) {
    assert_may_park();
    if !fiber::suspend(Step::Parked(deadline)) {
        match deadline {
            Some(deadline) => thread::park_timeout(deadline.saturating_duration_since(Instant::now())),
            None => thread::park(),
        }
    }
}

/// Lets the other fibers of this thread run. Does nothing on a plain thread.
pub fn yield_now() {
    assert_may_park();
    fiber::suspend(Step::Yielded);
}

/// Whether the task has its thread to itself, so that a slow system call holds up nobody else. The simulator tries
/// both answers.
#[inline]
pub fn may_block() -> bool {
    !fiber::is_running() || (crate::sim::is_active() && crate::random::u64().is_multiple_of(2))
}

/// Marks a place where another thread could overtake this one, so that the simulator tries that too.
/// A test can [stop a task there](crate::sim::pause_at) by `name`.
#[inline]
pub fn race_point(name: &'static str) {
    if crate::sim::is_active() {
        crate::sim::reach(name);
    }
}

/// Waits for all of `duration`.
pub fn sleep(duration: Duration) {
    let deadline = clock::now() + duration;
    while clock::now() < deadline {
        park(Some(deadline));
    }
}

fn assert_may_park() {
    debug_assert_eq!(LATCHES_HELD.get(), 0, "parked while holding a latch");
}

/// Held beside a latch: in debug builds, parking while one exists is a panic.
pub struct NoParking(PhantomData<*const ()>);

impl NoParking {
    #[inline]
    pub fn begin() -> NoParking {
        if cfg!(debug_assertions) {
            LATCHES_HELD.set(LATCHES_HELD.get() + 1);
        }
        NoParking(PhantomData)
    }
}

impl Drop for NoParking {
    #[inline]
    fn drop(&mut self) {
        if cfg!(debug_assertions) {
            LATCHES_HELD.set(LATCHES_HELD.get() - 1);
        }
    }
}

/// A background task that can be waited for.
pub struct Handle {
    ended: Arc<Event>,
    thread: Option<JoinHandle<()>>,
}

impl Handle {
    /// Waits until the task has returned or panicked.
    pub fn join(self) {
        self.ended.wait();
        if let Some(thread) = self.thread {
            // A panic has been reported by the panic hook already.
            let _ = thread.join();
        }
    }
}

/// Starts a thread, or a simulated task.
pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<Handle> {
    struct SetOnDrop(Arc<Event>);
    impl Drop for SetOnDrop {
        fn drop(&mut self) {
            self.0.set();
        }
    }
    let ended = Arc::new(Event::default());
    let guard = SetOnDrop(ended.clone());
    let run = move || {
        let _guard = guard;
        work();
    };
    let thread = if crate::sim::is_active() {
        crate::sim::spawn(run);
        None
    } else {
        Some(thread::Builder::new().name(name.to_owned()).stack_size(crate::stack::STATEMENT_BYTES).spawn(run)?)
    };
    Ok(Handle { ended, thread })
}
