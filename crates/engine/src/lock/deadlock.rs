//! Who waits for whom, and cycles among them.
//!
//! An edge is *hard* when the blocker holds what the waiter wants, and *soft* when it is only ahead in the queue. A
//! cycle of hard edges is a deadlock. Any other cycle is broken by moving a waiter ahead.

use std::collections::{BTreeMap, VecDeque};

use super::table::State;
use super::{Holder, LockTable, LockTag, LockerId, Wait};
use crate::txn::Transactions;
use crate::{Error, Result};

#[derive(Clone, Copy)]
struct Edge {
    waiter: LockerId,
    blocker: LockerId,
    is_soft: bool,
}

impl State {
    fn edges(&self, waiter: LockerId, transactions: &Transactions) -> Vec<Edge> {
        let Some(wait) = self.waits.get(&waiter) else { return Vec::new() };
        let edge = |is_soft| move |blocker| Edge { waiter, blocker, is_soft };
        if let LockTag::Transaction(txn) = wait.tag {
            return transactions.locker_of(txn).map(edge(false)).into_iter().collect();
        }
        let (entry, conflicts) = (&self.entries[&wait.tag], wait.mode.conflicts());
        if entry.watches.iter().any(|watch| watch.watcher == waiter) {
            let watches = entry.watches.iter().filter(|watch| watch.watcher == waiter);
            return watches.map(|watch| watch.holder).map(edge(false)).collect();
        }
        let holders = entry.granted.iter().filter(|(holder, modes)| *holder != waiter && modes & conflicts != 0);
        let ahead = entry.queue.iter().take_while(|(queued, _)| *queued != waiter);
        let ahead = ahead.filter(|(_, mode)| mode.bit() & conflicts != 0).map(|(queued, _)| *queued);
        holders.map(|(holder, _)| *holder).map(edge(false)).chain(ahead.map(edge(true))).collect()
    }

    /// Everyone whom `start` waits for, directly or not, each with the last edge of a shortest path to it.
    fn reach(&self, start: LockerId, follow_soft: bool, transactions: &Transactions) -> BTreeMap<LockerId, Edge> {
        let (mut reached, mut pending) = (BTreeMap::new(), VecDeque::from([start]));
        while let Some(waiter) = pending.pop_front() {
            for edge in self.edges(waiter, transactions).into_iter().filter(|edge| follow_soft || !edge.is_soft) {
                reached.entry(edge.blocker).or_insert_with(|| {
                    pending.push_back(edge.blocker);
                    edge
                });
            }
        }
        reached
    }

    /// A cycle that begins and ends with `start`.
    fn cycle(&self, start: LockerId, follow_soft: bool, transactions: &Transactions) -> Option<Vec<Edge>> {
        let reached = self.reach(start, follow_soft, transactions);
        let before = |edge: &Edge| (edge.waiter != start).then(|| reached[&edge.waiter]);
        let mut cycle: Vec<Edge> = std::iter::successors(Some(*reached.get(&start)?), before).collect();
        cycle.reverse();
        Some(cycle)
    }

    pub(super) fn resolve_deadlock(&mut self, me: LockerId, transactions: &Transactions) -> Result<()> {
        let mut reorders_left = self.waits.len().pow(2);
        loop {
            let found = self.cycle(me, false, transactions).or_else(|| self.cycle(me, true, transactions));
            let Some(cycle) = found else { return Ok(()) };
            let Some(soft) = cycle.iter().rfind(|edge| edge.is_soft && reorders_left > 0) else {
                return Err(Error::Deadlock(cycle.iter().filter_map(|edge| self.describe(edge)).collect()));
            };
            let tag = self.waits[&soft.waiter].tag;
            let queue = &mut self.entries.get_mut(&tag).expect("somebody waits for it").queue;
            let place = |locker| queue.iter().position(|(queued, _)| *queued == locker).expect("in this queue");
            let passed = place(soft.blocker)..=place(soft.waiter);
            queue[passed].rotate_right(1);
            self.serve(tag);
            reorders_left -= 1;
        }
    }

    /// The GIDs of the prepared transactions that stand in `me`'s way, directly or not.
    pub(super) fn prepared_blockers(&self, me: LockerId, transactions: &Transactions) -> Vec<String> {
        let gid = |locker| match &self.lockers.get(&locker)?.holder {
            Holder::Prepared(gid) => Some(gid.clone()),
            Holder::Connection(_) => None,
        };
        self.reach(me, true, transactions).into_keys().filter_map(gid).collect()
    }

    fn describe(&self, edge: &Edge) -> Option<Wait> {
        let Holder::Connection(waiter) = self.lockers.get(&edge.waiter)?.holder else { return None };
        let wait = &self.waits[&edge.waiter];
        Some(Wait { waiter, tag: wait.tag, mode: wait.mode, blocker: self.lockers.get(&edge.blocker)?.holder.clone() })
    }
}

impl LockTable {
    /// Whether anybody waits for a lock that `holder` has.
    pub(crate) fn is_in_the_way(&self, holder: LockerId, transactions: &Transactions) -> bool {
        let state = self.state.lock();
        let for_objects = state.waits.iter().filter(|(_, wait)| matches!(wait.tag, LockTag::Object(_)));
        for_objects.flat_map(|(waiter, _)| state.edges(*waiter, transactions)).any(|edge| edge.blocker == holder)
    }

    pub(crate) fn waits(&self, transactions: &Transactions) -> Vec<Wait> {
        let state = self.state.lock();
        let edges = state.waits.keys().flat_map(|&waiter| state.edges(waiter, transactions));
        edges.filter_map(|edge| state.describe(&edge)).collect()
    }
}
