//! Stackful coroutines that [`park`](super::park) suspends. A scheduler owns them and never moves one between threads.

use std::cell::Cell;
use std::io;
use std::ptr::NonNull;
use std::task::Waker;
use std::time::Instant;

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult, Yielder};

use crate::memory::Allowance;
use crate::stack::Switch;

/// Why [`Fiber::resume`] returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Resume it after its waker is called (also if that happened while it ran), or at this deadline.
    Parked(Option<Instant>),
    /// Resume it after the others have had a turn.
    Yielded,
    Done,
}

/// A guarded stack, which can serve one fiber after another.
pub struct FiberStack(DefaultStack);

impl FiberStack {
    /// Reserves `bytes` of address space. Only the pages that get touched cost memory.
    pub fn new(bytes: usize) -> io::Result<FiberStack> {
        DefaultStack::new(bytes).map(FiberStack)
    }
}

/// Lives at the bottom of a fiber's stack.
struct Running<'a> {
    yielder: &'a Yielder<(), Step>,
    waker: Waker,
}

thread_local! {
    /// Set exactly while a fiber runs on this thread.
    static RUNNING: Cell<Option<NonNull<Running<'static>>>> = const { Cell::new(None) };
}

/// Makes a fiber the running one (or none) until dropped, also by a panic.
struct Enter(Option<NonNull<Running<'static>>>);

impl Drop for Enter {
    fn drop(&mut self) {
        RUNNING.set(self.0);
    }
}

/// A task with its own stack. Dropping one that is suspended unwinds it.
pub struct Fiber(Coroutine<(), Step, ()>);

impl Fiber {
    /// `waker` is what [`waker`](super::waker) gives inside `work`.
    pub fn new(stack: FiberStack, waker: Waker, work: impl FnOnce() + 'static) -> Fiber {
        let limit = crate::stack::limit_of(&stack.0);
        Fiber(Coroutine::with_stack(stack.0, move |yielder: &Yielder<(), Step>, ()| {
            let running = Running { yielder, waker };
            let _leave = Enter(None);
            RUNNING.set(Some(NonNull::from(&running).cast()));
            std::mem::forget(Switch::to(limit));
            work();
        }))
    }

    /// Runs the fiber until it waits or ends. A panic in it continues in the caller.
    pub fn resume(&mut self) -> Step {
        let _scheduler = (Switch::to(Switch::current()), Enter(RUNNING.get()), Allowance::save());
        match self.0.resume(()) {
            CoroutineResult::Yield(step) => step,
            CoroutineResult::Return(()) => Step::Done,
        }
    }

    /// The stack of a fiber that is done.
    pub fn into_stack(self) -> FiberStack {
        FiberStack(self.0.into_stack())
    }
}

fn running() -> Option<&'static Running<'static>> {
    // SAFETY: the pointer is set only while its fiber runs, and it points at that fiber's outermost frame, which
    // outlives every caller. No caller lets the reference escape.
    RUNNING.get().map(|running| unsafe { running.as_ref() })
}

pub(super) fn waker() -> Option<Waker> {
    running().map(|running| running.waker.clone())
}

pub(super) fn is_running() -> bool {
    RUNNING.get().is_some()
}

/// Returns false at once on a plain thread.
pub(super) fn suspend(step: Step) -> bool {
    let Some(running) = running() else { return false };
    let _restore_on_resume = (Switch::to(Switch::current()), Enter(RUNNING.get()), Allowance::save());
    running.yielder.suspend(step);
    true
}
