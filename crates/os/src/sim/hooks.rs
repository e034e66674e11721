//! How a test reaches into the code under it: by removing a safeguard, or by stopping a task at a race point.
//!
//! Both belong to one simulation. Outside of one, every safeguard is kept and no task stops.

use std::rc::Rc;
use std::time::Duration;

use super::{with_world, world};
use crate::sync::Event;
use crate::task;

/// One task in so many lingers at a race point, long enough for others to do I/O.
const LINGER_ONE_IN: u32 = 32;
const LINGER_MAX_MICROS: u64 = 4000;

#[derive(Default)]
pub(super) struct Hooks {
    removed: Vec<&'static str>,
    pauses: Vec<(&'static str, Rc<Meeting>)>,
}

#[derive(Default)]
struct Meeting {
    reached: Event,
    resumed: Event,
}

/// False only in a simulation that is meant to show what goes wrong without this safeguard.
#[inline]
pub fn keeps(safeguard: &'static str) -> bool {
    with_world(|world| !world.hooks.removed.contains(&safeguard)).unwrap_or(true)
}

/// Makes [`keeps`] false for the rest of the running simulation.
pub fn remove_safeguard(safeguard: &'static str) {
    world(|world| world.hooks.removed.push(safeguard));
}

/// Holds one task at a race point, until dropped.
#[must_use]
pub struct Pause(Rc<Meeting>);

impl Pause {
    /// Waits until a task has stopped at the point.
    pub fn wait_reached(&self) {
        self.0.reached.wait();
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        self.0.resumed.set();
    }
}

/// Stops the next task that comes to the [`race_point`](task::race_point) of this name. Later ones pass.
pub fn pause_at(point: &'static str) -> Pause {
    let meeting = Rc::new(Meeting::default());
    world(|world| world.hooks.pauses.push((point, meeting.clone())));
    Pause(meeting)
}

pub(crate) fn reach(point: &'static str) {
    let pause = world(|world| world.hooks.pauses.extract_if(.., |(name, _)| *name == point).next());
    if let Some((_, meeting)) = pause {
        meeting.reached.set();
        return meeting.resumed.wait();
    }
    match world(|world| (world.rng.u32(..LINGER_ONE_IN) == 0).then(|| world.rng.u64(..LINGER_MAX_MICROS))) {
        Some(micros) => task::sleep(Duration::from_micros(micros)),
        None => task::yield_now(),
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;
    use crate::sim;

    #[test]
    fn a_removed_safeguard_is_back_when_its_simulation_ends() {
        sim::run(1, || {
            remove_safeguard("one");
            assert!(!keeps("one") && keeps("another"));
        });
        assert!(keeps("one") && sim::run(1, || keeps("one")));
    }

    #[test]
    fn a_pause_holds_the_first_task_only_and_until_it_is_dropped() {
        sim::run(1, || {
            let (pause, passed) = (pause_at("here"), Rc::new(Cell::new(0)));
            for passed in [passed.clone(), passed.clone()] {
                sim::spawn(move || {
                    task::race_point("here");
                    passed.set(passed.get() + 1);
                });
            }
            pause.wait_reached();
            task::sleep(Duration::from_secs(1));
            assert_eq!(passed.get(), 1);
            drop(pause);
            task::sleep(Duration::from_secs(1));
            assert_eq!(passed.get(), 2);
        });
    }
}
