//! Evening out the work of the event loops.
//!
//! New connections are dealt out by count, which says nothing of how busy they will be. So each loop reports on itself
//! once a period, and one that is much busier than another hands it some connections, each between two requests.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::event_loop::Inbox;

const PERIOD: Duration = Duration::from_millis(100);
/// A loop that is awake for less of its time than this keeps its connections.
const BUSY: f32 = 0.6;
const NEARLY_IDLE: f32 = 0.1;

/// One period of a loop.
#[derive(Clone, Copy, Debug, Default)]
pub struct Report {
    /// The share of the time for which it was awake.
    awake: f32,
    /// How many connections had a turn.
    active: usize,
}

impl Report {
    /// How many connections to give to the other loop.
    fn surplus_over(self, other: Report) -> usize {
        if self.awake < BUSY || self.active < 2 || other.awake > self.awake / 2.0 {
            return 0;
        }
        // Half of what would level the counts, since the other loop may be sent more from elsewhere.
        let surplus = (self.active.saturating_sub(other.active) + 2) / 4;
        surplus.max(usize::from(other.awake < NEARLY_IDLE))
    }
}

pub struct Balance {
    loops: Vec<Arc<Inbox>>,
    period: u64,
    started: Instant,
    slept: Duration,
    active: usize,
    /// The loop that is to get connections in this period, and how many more.
    owed: (usize, usize),
    has_spare_cores: bool,
}

impl Balance {
    pub fn among(loops: Vec<Arc<Inbox>>) -> Balance {
        let (slept, active, owed, has_spare_cores) = Default::default();
        Balance { loops, period: 1, started: Instant::now(), slept, active, owed, has_spare_cores }
    }

    /// `last` is the period of the connection's last turn.
    pub fn note_turn(&mut self, last: &mut u64) {
        self.active += usize::from(std::mem::replace(last, self.period) != self.period);
    }

    pub fn note_poll(&mut self, own: &Inbox, asleep_since: Option<Instant>, now: Instant) {
        self.slept += asleep_since.map_or(Duration::ZERO, |since| now - since);
        if now < self.started + PERIOD {
            return;
        }
        let report = Report { awake: 1.0 - self.slept.div_duration_f32(now - self.started), active: self.active };
        *own.report.lock() = Some((now, report));
        // A loop that has not reported lately has been asleep.
        let current = |inbox: &Arc<Inbox>| inbox.report.lock().filter(|(at, _)| now < *at + 2 * PERIOD);
        let reports = self.loops.iter().map(|inbox| current(inbox).map(|(_, report)| report).unwrap_or_default());
        self.has_spare_cores = reports.clone().map(|report| 2 * report.active).sum::<usize>() <= self.loops.len();
        let idlest = reports.enumerate().min_by(|(_, a), (_, b)| a.awake.total_cmp(&b.awake));
        self.owed = idlest.map_or((0, 0), |(index, other)| (index, report.surplus_over(other)));
        (self.period, self.started, self.slept, self.active) = (self.period + 1, now, Duration::ZERO, 0);
    }

    /// Whether, in the last period, each active connection could have had one core for its loop and one for its client.
    pub fn has_spare_cores(&self) -> bool {
        self.has_spare_cores
    }

    /// The loop that the next resting connection is to move to, if any.
    pub fn take_destination(&mut self) -> Option<Arc<Inbox>> {
        self.owed.1 = self.owed.1.checked_sub(1)?;
        Some(self.loops[self.owed.0].clone())
    }
}

#[cfg(test)]
mod tests {
    use super::Report;

    #[test]
    fn only_a_much_busier_loop_gives_connections_away() {
        let surplus = |(awake, active), (other, others)| {
            Report { awake, active }.surplus_over(Report { awake: other, active: others })
        };
        assert_eq!(surplus((1.0, 400), (0.0, 0)), 100);
        assert_eq!(surplus((1.0, 6), (0.4, 2)), 1);
        assert_eq!(surplus((1.0, 2), (0.05, 30)), 1);
        for (own, other) in [((1.0, 1), (0.0, 0)), ((0.5, 8), (0.0, 0)), ((0.9, 8), (0.6, 2)), ((0.9, 4), (0.4, 4))] {
            assert_eq!(surplus(own, other), 0, "{own:?} {other:?}");
        }
    }
}
