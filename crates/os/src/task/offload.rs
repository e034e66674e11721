//! Helper threads for blocking system calls: off the event loop while its fiber is parked, or beside a task that goes on.

use std::collections::VecDeque;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::thread;

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::sync::{Event, Signal};

/// The most calls in flight at once; more wait their turn.
const THREADS_MAX: usize = 16;

enum Job {
    Borrowed(&'static mut (dyn FnMut() + Send), Arc<Event>),
    Owned(Box<dyn FnOnce() + Send>),
}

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
        if let Some(job) = pool.jobs.pop_front() {
            drop(pool);
            match job {
                Job::Borrowed(work, done) => {
                    work();
                    done.set();
                }
                Job::Owned(work) => work(),
            }
            pool = POOL.lock();
        } else {
            pool.idle += 1;
            ARRIVED.wait(&mut pool);
            pool.idle -= 1;
        }
    }
}

/// The pool, ready for one more job. `None` in a simulation, or if no thread can be had.
fn staffed_pool() -> Option<MutexGuard<'static, Pool>> {
    if crate::sim::is_active() {
        return None;
    }
    let mut pool = POOL.lock();
    if pool.idle <= pool.jobs.len() && pool.threads < THREADS_MAX {
        pool.threads += usize::from(thread::Builder::new().name("io".into()).spawn(serve).is_ok());
    }
    (pool.threads > 0).then_some(pool)
}

fn submit(mut pool: MutexGuard<'_, Pool>, job: Job) {
    pool.jobs.push_back(job);
    drop(pool);
    ARRIVED.notify_one();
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
    let Some(pool) = super::fiber::is_running().then(staffed_pool).flatten() else { return work() };
    let (mut work, mut result) = (Some(work), None);
    let mut run = || result = work.take().map(|work| panic::catch_unwind(AssertUnwindSafe(work)));
    // SAFETY: only the lifetime changes. `done` is dropped before `run`, on every path, and its drop waits until
    // the helper has made its last use of the reference.
    let job = unsafe { std::mem::transmute::<&mut (dyn FnMut() + Send), &'static mut (dyn FnMut() + Send)>(&mut run) };
    let done = WaitOnDrop(Arc::default());
    submit(pool, Job::Borrowed(job, done.0.clone()));
    done.0.wait();
    drop(done);
    result.expect("the job has run").unwrap_or_else(|payload| panic::resume_unwind(payload))
}

/// The result of work that has [begun](begin). If this is dropped, the work is done all the same.
pub struct Pending<R>(Arc<(Mutex<Option<thread::Result<R>>>, Signal)>);

impl<R> Pending<R> {
    pub fn wait(self) -> R {
        let (result, changed) = &*self.0;
        changed.wait(|| result.lock().take()).unwrap_or_else(|payload| panic::resume_unwind(payload))
    }
}

/// Has a helper thread do `work` while the caller goes on. A simulation does it in place.
///
/// `work` must not wait for a task, because that task may be waiting for a helper.
pub fn begin<R: Send + 'static>(work: impl FnOnce() -> R + Send + 'static) -> Pending<R> {
    let pending = Pending(Arc::default());
    let shared = pending.0.clone();
    match staffed_pool() {
        None => {
            let result = work();
            *shared.0.lock() = Some(Ok(result));
        }
        Some(pool) => {
            let run = move || {
                let result = panic::catch_unwind(AssertUnwindSafe(work));
                *shared.0.lock() = Some(result);
                shared.1.notify();
            };
            submit(pool, Job::Owned(Box::new(run)));
        }
    }
    pending
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_that_has_begun_runs_beside_its_caller() {
        let (sender, receiver) = std::sync::mpsc::channel();
        let pending = begin(move || receiver.recv().unwrap() + 1);
        sender.send(41).unwrap();
        assert_eq!(pending.wait(), 42);
    }
}
