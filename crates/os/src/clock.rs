//! The time: the machine's, or the simulator's on a simulated thread.

use std::time::{Instant, SystemTime, UNIX_EPOCH};

/// A monotonic reading, for deadlines.
pub fn now() -> Instant {
    crate::sim::with_world(|world| world.now()).unwrap_or_else(Instant::now)
}

/// Microseconds since 1970-01-01 UTC.
pub fn unix_micros() -> i64 {
    crate::sim::with_world(|world| world.unix_micros())
        .unwrap_or_else(|| SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_micros() as i64))
}
