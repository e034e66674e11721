//! Polling for a moment before a loop goes to sleep.
//!
//! A lone client that sends its next message at once spends much of each round trip on waking the server's core. So
//! while cores are to spare and messages have been coming quickly, the loop stays awake for the next one.

use std::io;
use std::time::{Duration, Instant};

use mio::{Events, Poll};

const LONGEST: Duration = Duration::from_micros(200);
/// A commit's flush is one slow wait among quick ones. After this many in a row, the loop sleeps at once.
const SLOW_WAITS_MAX: u8 = 3;

#[derive(Default)]
pub struct Linger {
    tries_left: u8,
}

impl Linger {
    /// Like [`Poll::poll`].
    pub fn poll(&mut self, poll: &mut Poll, events: &mut Events, timeout: Option<Duration>) -> io::Result<()> {
        let start = Instant::now();
        events.clear();
        while self.tries_left > 0 && events.is_empty() && start.elapsed() < LONGEST {
            // The client may be waiting for this very core.
            std::thread::yield_now();
            poll.poll(events, Some(Duration::ZERO))?;
        }
        if events.is_empty() {
            poll.poll(events, timeout)?;
        }
        self.note_wait(start.elapsed());
        Ok(())
    }

    fn note_wait(&mut self, waited: Duration) {
        self.tries_left = if waited < LONGEST { SLOW_WAITS_MAX } else { self.tries_left.saturating_sub(1) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_client_soon_costs_no_polling() {
        let mut linger = Linger::default();
        let tries = [50, 900, 50, 900, 900, 900, 900, 50].map(|micros| {
            linger.note_wait(Duration::from_micros(micros));
            linger.tries_left
        });
        assert_eq!(tries, [3, 2, 3, 2, 1, 0, 0, 3]);
    }
}
