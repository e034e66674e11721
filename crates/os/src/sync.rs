//! Waiting primitives that park the task instead of blocking its thread.

use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};
use std::task::Waker;
use std::time::Instant;

use parking_lot::{Mutex, MutexGuard};

use crate::{clock, task};

/// Wakes all tasks that wait for some condition to change.
#[derive(Default)]
pub struct Signal(Mutex<Vec<Waker>>);

impl Signal {
    /// Parks until `ready` gives a value, or gives `None` at `deadline`. Whoever makes it ready calls `notify` after.
    pub fn wait_for<T>(&self, deadline: Option<Instant>, mut ready: impl FnMut() -> Option<T>) -> Option<T> {
        loop {
            if let Some(value) = ready() {
                return Some(value);
            }
            if deadline.is_some_and(|deadline| clock::now() >= deadline) {
                return None;
            }
            let (me, mut waiters) = (task::waker(), self.0.lock());
            if !waiters.last().is_some_and(|last| last.will_wake(&me)) {
                waiters.push(me);
            }
            drop(waiters);
            if let Some(value) = ready() {
                return Some(value);
            }
            task::park(deadline);
        }
    }

    /// Like [`Signal::wait_for`], without a deadline.
    pub fn wait<T>(&self, ready: impl FnMut() -> Option<T>) -> T {
        self.wait_for(None, ready).expect("only a deadline ends a wait early")
    }

    pub fn notify(&self) {
        let waiters = std::mem::take(&mut *self.0.lock());
        waiters.into_iter().for_each(Waker::wake);
    }
}

/// Something that happens once.
#[derive(Default)]
pub struct Event {
    is_set: Mutex<bool>,
    changed: Signal,
}

impl Event {
    pub fn set(&self) {
        *self.is_set.lock() = true;
        self.changed.notify();
    }

    pub fn wait(&self) {
        self.changed.wait(|| self.is_set.lock().then_some(()));
    }
}

/// A first-come, first-served mutex that may be held while parked.
#[derive(Default)]
pub struct Gate<T = ()> {
    queue: Mutex<Queue>,
    value: Mutex<T>,
}

#[derive(Default)]
struct Queue {
    tickets_given: u64,
    serving: u64,
    waiters: VecDeque<Waker>,
}

/// Access to what a [`Gate`] guards.
pub struct GateGuard<'a, T> {
    // Dropped in this order, so the next task finds the value free.
    value: MutexGuard<'a, T>,
    _turn: Turn<'a>,
}

struct Turn<'a>(&'a Mutex<Queue>);

impl<T> Gate<T> {
    pub fn new(value: T) -> Gate<T> {
        Gate { queue: Mutex::default(), value: Mutex::new(value) }
    }

    pub fn lock(&self) -> GateGuard<'_, T> {
        let mut queue = self.queue.lock();
        let ticket = queue.tickets_given;
        queue.tickets_given += 1;
        if queue.serving != ticket {
            queue.waiters.push_back(task::waker());
        }
        while queue.serving != ticket {
            MutexGuard::unlocked(&mut queue, || task::park(None));
        }
        drop(queue);
        GateGuard { value: self.value.lock(), _turn: Turn(&self.queue) }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut queue = self.0.lock();
        queue.serving += 1;
        let next = queue.waiters.pop_front();
        drop(queue);
        if let Some(next) = next {
            next.wake();
        }
    }
}

impl<T> Deref for GateGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for GateGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}
