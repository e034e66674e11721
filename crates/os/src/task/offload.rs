//! Running a blocking system call off the event loop while its fiber is parked.

use std::collections::VecDeque;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::thread;

use parking_lot::{Condvar, Mutex};

use crate::sync::Event;

/// The most calls in flight at once; more wait their turn.
const THREADS_MAX: usize = 16;

type Job = (&'static mut (dyn FnMut() + Send), Arc<Event>);

struct Pool {
    jobs: VecDeque<Job>,
    threads: usize,
    idle: usize,
}

static POOL: Mutex<Pool> = Mutex::new(Pool { jobs: VecDeque::new(), threads: 0, idle: 0 });
static ARRIVED: Condvar = Condvar::new();

fn serve() {
    let mut pool = POOL.lock();
    loop {
        if let Some((work, done)) = pool.jobs.pop_front() {
            drop(pool);
            work();
            done.set();
            pool = POOL.lock();
        } else {
            pool.idle += 1;
            ARRIVED.wait(&mut pool);
            pool.idle -= 1;
        }
    }
}

/// Waits even when the fiber is being unwound, since the job borrows from its stack.
struct WaitOnDrop(Arc<Event>);

impl Drop for WaitOnDrop {
    fn drop(&mut self) {
        self.0.wait();
    }
}

/// Runs `work` on a helper thread if the caller is a fiber of an event loop, and in place otherwise.
pub fn offload<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    super::assert_may_park();
    if !super::fiber::is_running() || crate::sim::is_active() {
        return work();
    }
    let mut pool = POOL.lock();
    if pool.idle <= pool.jobs.len() && pool.threads < THREADS_MAX {
        pool.threads += usize::from(thread::Builder::new().name("io".into()).spawn(serve).is_ok());
    }
    if pool.threads == 0 {
        drop(pool);
        return work();
    }
    let (mut work, mut result) = (Some(work), None);
    let mut run = || result = work.take().map(|work| panic::catch_unwind(AssertUnwindSafe(work)));
    // SAFETY: only the lifetime changes. `done` is dropped before `run`, on every path, and its drop waits until
    // the helper has made its last use of the reference.
    let job = unsafe { std::mem::transmute::<&mut (dyn FnMut() + Send), &'static mut (dyn FnMut() + Send)>(&mut run) };
    let done = WaitOnDrop(Arc::default());
    pool.jobs.push_back((job, done.0.clone()));
    drop(pool);
    ARRIVED.notify_one();
    done.0.wait();
    drop(done);
    result.expect("the job has run").unwrap_or_else(|payload| panic::resume_unwind(payload))
}
