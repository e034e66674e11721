//! Knowing how much stack is left, so that deep input gets an error instead of a fault.
//!
//! What builds a tree asks [`is_low`] at each level. What copies, compares or drops one cannot. So on a stack of
//! [`STATEMENT_BYTES`] the answer is yes from the middle on, and the second half has room for those, wherever they start.

use std::cell::Cell;
use std::io;

use corosensei::stack::{DefaultStack, Stack};

/// The size of a stack that runs SQL. It is address space: only the pages that are touched cost memory.
pub const STATEMENT_BYTES: usize = 16 << 20;
/// What is kept free for code that does not check, such as libraries and error paths.
const MARGIN_BYTES: usize = 256 << 10;
/// How far a thread that we did not start may go below its first check. Rust gives new threads 2 MiB.
const THREAD_BUDGET_BYTES: usize = 1536 << 10;

thread_local! {
    /// The lowest usable address of the running stack; zero until a plain thread first asks.
    static LIMIT: Cell<usize> = const { Cell::new(0) };
}

/// True when recursion must stop.
#[inline]
pub fn is_low() -> bool {
    let marker = 0u8;
    let here = &raw const marker as usize;
    if LIMIT.get() == 0 {
        LIMIT.set(here.saturating_sub(THREAD_BUDGET_BYTES));
    }
    here < LIMIT.get() + MARGIN_BYTES
}

/// What to make the limit while on this stack.
pub(crate) fn limit_of(stack: &DefaultStack) -> usize {
    let (limit, bytes) = (stack.limit().get(), stack.base().get() - stack.limit().get());
    if bytes >= STATEMENT_BYTES { limit + bytes / 2 - MARGIN_BYTES } else { limit }
}

/// Runs `work` on a new stack of `bytes`. Only the pages that it touches cost memory.
pub fn with_size<R>(bytes: usize, work: impl FnOnce() -> R) -> io::Result<R> {
    Ok(OwnStack::new(bytes)?.run(work))
}

/// A stack that serves one call after another, at no more cost than a function call.
pub struct OwnStack(DefaultStack);

impl OwnStack {
    pub fn new(bytes: usize) -> io::Result<OwnStack> {
        DefaultStack::new(bytes).map(OwnStack)
    }

    /// A panic in `work` continues in the caller.
    #[inline]
    pub fn run<R>(&mut self, work: impl FnOnce() -> R) -> R {
        let _outer = Switch::to(limit_of(&self.0));
        corosensei::on_stack(&mut self.0, work)
    }
}

/// Makes another stack's limit the current one until dropped.
pub(crate) struct Switch(usize);

impl Switch {
    pub(crate) fn to(limit: usize) -> Switch {
        Switch(LIMIT.replace(limit))
    }

    pub(crate) fn current() -> usize {
        LIMIT.get()
    }
}

impl Drop for Switch {
    fn drop(&mut self) {
        LIMIT.set(self.0);
    }
}
