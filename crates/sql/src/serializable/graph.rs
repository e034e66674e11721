//! The read-write conflicts among serializable transactions, and the patterns that must not commit.
//!
//! An edge `reader -> writer` says that the reader did not see a change of the writer's to something that it read.
//! Every cycle under snapshot isolation holds `first -> pivot -> last` where `last` commits before the other two, and,
//! if `first` only reads, before its snapshot. Each such pattern costs one of its transactions.
//!
//! Snapshots and commits happen in the engine, outside this graph's lock, so each has two [`Tick`]s: one from before it
//! and one from after. Every comparison takes the pair that errs toward a conflict.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use surety_engine::TxnId;
use surety_types::Oid;

use super::footprint::{Footprint, Touch};

/// Committed transactions beyond this many are merged, which can only add conflicts.
const COMMITTED_MAX: usize = 1000;

/// A moment in the order of this graph's events. A transaction is named by the one from before its snapshot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tick(u64);

const NEVER: Tick = Tick(u64::MAX);

/// Why a transaction must roll back, as PostgreSQL words it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Doom(pub &'static str);

pub struct Member {
    pub reads: Footprint,
    pub writes: Footprint,
    pub pid: i32,
    /// Known once it has written.
    pub txn: Option<TxnId>,
    read_only: bool,
    /// It must roll back, so its edges no longer matter.
    doomed: bool,
    /// It was prepared before a restart, so its edges of that time are unknown.
    recovered: bool,
    snapshot_taken: Tick,
    /// From then on it cannot be made to fail, and may be visible.
    prepared: Tick,
    /// From then on it is visible.
    committed: Tick,
    readers: BTreeSet<Tick>,
    writers: BTreeSet<Tick>,
    /// The earliest `prepared` of its writers that have left the graph.
    forgotten_writer: Tick,
}

#[derive(Default)]
pub struct Graph {
    clock: Tick,
    members: BTreeMap<Tick, Member>,
    /// Those that may still read or write.
    active: BTreeSet<Tick>,
    prepared: BTreeSet<Tick>,
    /// In order of commit: those that an active transaction may not see.
    committed: VecDeque<Tick>,
}

impl Graph {
    fn tick(&mut self) -> Tick {
        self.clock.0 += 1;
        self.clock
    }

    pub fn member(&mut self, id: Tick) -> &mut Member {
        self.members.get_mut(&id).expect("a transaction stays in the graph until it has ended")
    }

    /// Comes before the snapshot.
    pub fn begin(&mut self, pid: i32, read_only: bool) -> Tick {
        let id = self.tick();
        let member = Member {
            reads: Footprint::default(),
            writes: Footprint::default(),
            pid,
            txn: None,
            read_only,
            doomed: false,
            recovered: false,
            snapshot_taken: NEVER,
            prepared: NEVER,
            committed: NEVER,
            readers: BTreeSet::new(),
            writers: BTreeSet::new(),
            forgotten_writer: NEVER,
        };
        self.members.insert(id, member);
        self.active.insert(id);
        id
    }

    pub fn note_snapshot(&mut self, id: Tick) {
        self.member(id).snapshot_taken = self.tick();
    }

    /// Adds a transaction that was prepared before the restart, with the worst edges that it could have had.
    pub fn recover(&mut self) -> Tick {
        let id = self.begin(0, false);
        self.mark_prepared(id);
        let member = self.member(id);
        (member.recovered, member.forgotten_writer) = (true, Tick::default());
        id
    }

    /// The others that had not committed when `id` began.
    fn concurrent(&self, id: Tick) -> impl Iterator<Item = (Tick, &Member)> {
        let committed = self.committed.iter().rev().take_while(move |other| self.members[other].committed > id);
        let all = self.active.iter().chain(&self.prepared).chain(committed).map(|other| (*other, &self.members[other]));
        all.filter(move |(other, member)| *other != id && !member.doomed)
    }

    /// The earliest moment at which one of a transaction's writers may have committed.
    fn first_writer(&self, member: &Member) -> Tick {
        member.writers.iter().map(|writer| self.members[writer].prepared).fold(member.forgotten_writer, Tick::min)
    }

    /// The unfinished transactions that could still make the snapshot of `id`, which only reads, part of a cycle.
    pub fn threats(&self, id: Tick) -> impl Iterator<Item = &Member> {
        let taken = self.members[&id].snapshot_taken;
        let overlapping = self.concurrent(id).filter(move |(other, _)| *other < taken).map(|(_, member)| member);
        overlapping.filter(|member| !member.read_only && member.committed == NEVER)
    }

    /// Whether one of them has committed in a way that does so.
    pub fn is_unsafe(&self, id: Tick) -> bool {
        let taken = self.members[&id].snapshot_taken;
        self.concurrent(id)
            .any(|(_, other)| other.committed != NEVER && !other.read_only && self.first_writer(other) < taken)
    }

    pub fn read(&mut self, id: Tick, table: Oid, touch: &Touch) -> Result<(), Doom> {
        let me = self.member(id);
        if me.doomed {
            return Err(Doom("Canceled on identification as a pivot, during conflict out checking."));
        }
        if me.reads.has_whole(table) {
            return Ok(());
        }
        me.reads.add(table, touch);
        // This may have widened the footprint, and then no later read of the table gets this far.
        let touch = if me.reads.has_whole(table) { &Touch::Whole } else { touch };
        let writers = self.concurrent(id).filter(|(_, other)| other.writes.changes(table, touch));
        for writer in writers.map(|(writer, _)| writer).collect::<Vec<_>>() {
            if self.link_is_dangerous(id, writer) {
                // The writer goes if it can, since its retry will then not meet the same pattern.
                let victim = if self.member(writer).prepared == NEVER { writer } else { id };
                self.member(victim).doomed = true;
                if victim == id {
                    return Err(Doom("Canceled on conflict out to pivot, during read."));
                }
            }
        }
        Ok(())
    }

    /// Whether a reader conflicts already with this transaction, and surely does not see what it wrote.
    fn precedes(&self, reader: &Member, txn: TxnId) -> bool {
        let mut writers = reader.writers.iter().map(|writer| &self.members[writer]);
        writers.any(|writer| writer.txn == Some(txn) && writer.prepared > reader.snapshot_taken)
    }

    /// `follows` made the version that the write ends, if the write brings no new key. A reader that comes before that
    /// transaction comes before this one too, and needs no edge to say so.
    pub fn write(&mut self, id: Tick, table: Oid, touch: &Touch, follows: Option<TxnId>) -> Result<(), Doom> {
        let me = self.member(id);
        if me.doomed {
            return Err(Doom("Canceled on identification as a pivot, during conflict in checking."));
        }
        me.writes.add(table, touch);
        // PostgreSQL draws that edge all the same after a read of the whole table.
        let is_implied =
            |other: &Member| !other.reads.has_whole(table) && follows.is_some_and(|txn| self.precedes(other, txn));
        let readers =
            self.concurrent(id).filter(|(_, other)| other.reads.is_changed_by(table, touch) && !is_implied(other));
        for reader in readers.map(|(reader, _)| reader).collect::<Vec<_>>() {
            if self.link_is_dangerous(reader, id) {
                self.member(id).doomed = true;
                return Err(Doom("Canceled on identification as a pivot, during write."));
            }
        }
        Ok(())
    }

    /// Adds an edge, and says whether it is new and completes a pattern.
    fn link_is_dangerous(&mut self, reader: Tick, writer: Tick) -> bool {
        if !self.member(reader).writers.insert(writer) {
            return false;
        }
        self.member(writer).readers.insert(reader);
        let (reader, writer) = (&self.members[&reader], &self.members[&writer]);
        let completes = |first: &Member, pivot: &Member, last: Tick| {
            let first_ends = if first.read_only { first.snapshot_taken } else { first.committed };
            !first.doomed && last < pivot.committed && last < first_ends
        };
        completes(reader, writer, self.first_writer(writer))
            || reader.readers.iter().any(|first| completes(&self.members[first], reader, writer.prepared))
    }

    /// Comes before the engine's commit or prepare. If it succeeds, no conflict can make the transaction fail.
    pub fn prepare(&mut self, id: Tick) -> Result<(), Doom> {
        let me = &self.members[&id];
        if me.doomed {
            return Err(Doom("Canceled on identification as a pivot, during commit attempt."));
        }
        let is_open = |member: &Member| member.committed == NEVER && !member.doomed;
        let is_pivot = |pivot: &Tick| {
            let is_first =
                |first: &Tick| *first == id || (is_open(&self.members[first]) && !self.members[first].read_only);
            let member = &self.members[pivot];
            let had_readers = || self.prepared.iter().any(|other| other != pivot && self.members[other].recovered);
            is_open(member) && (member.readers.iter().any(is_first) || (member.recovered && had_readers()))
        };
        let pivots: Vec<Tick> = me.readers.iter().copied().filter(is_pivot).collect();
        if pivots.iter().any(|pivot| self.prepared.contains(pivot)) {
            return Err(Doom("Canceled on commit attempt with conflict in from prepared pivot."));
        }
        pivots.into_iter().for_each(|pivot| self.member(pivot).doomed = true);
        self.mark_prepared(id);
        Ok(())
    }

    fn mark_prepared(&mut self, id: Tick) {
        self.member(id).prepared = self.tick();
        self.active.remove(&id);
        self.prepared.insert(id);
    }

    /// Comes after the engine has ended the transaction. Only a prepared one can have committed.
    pub fn end(&mut self, id: Tick, committed: bool) {
        self.active.remove(&id);
        self.prepared.remove(&id);
        if committed {
            let (now, member) = (self.tick(), self.member(id));
            (member.committed, member.read_only) = (now, member.writes.is_empty());
            self.committed.push_back(id);
        } else {
            self.remove(id);
        }
        let horizon = self.active.first().copied().unwrap_or(NEVER);
        while let Some(old) = self.committed.pop_front_if(|old| self.members[old].committed < horizon) {
            let old = self.remove(old);
            for reader in &old.readers {
                let reader = self.member(*reader);
                reader.forgotten_writer = reader.forgotten_writer.min(old.prepared);
            }
        }
        if self.committed.len() > COMMITTED_MAX {
            self.merge_oldest();
        }
    }

    fn remove(&mut self, id: Tick) -> Member {
        let member = self.members.remove(&id).expect("a transaction ends once");
        for other in member.readers.iter().chain(&member.writers) {
            let other = self.member(*other);
            other.readers.remove(&id);
            other.writers.remove(&id);
        }
        member
    }

    /// Folds the oldest committed transaction into the next, which then stands for the worst of both.
    fn merge_oldest(&mut self) {
        let Some((old, &heir)) = self.committed.pop_front().zip(self.committed.front()) else { return };
        let first_writer = self.first_writer(&self.members[&old]);
        let old = self.remove(old);
        for &reader in old.readers.iter().filter(|&&reader| reader != heir) {
            self.member(reader).writers.insert(heir);
            self.member(heir).readers.insert(reader);
        }
        for &writer in old.writers.iter().filter(|&&writer| writer != heir) {
            self.member(writer).readers.insert(heir);
            self.member(heir).writers.insert(writer);
        }
        let is_own_writer = old.readers.contains(&heir);
        let heir = self.member(heir);
        old.reads.tables().for_each(|table| heir.reads.add(table, &Touch::Whole));
        old.writes.tables().for_each(|table| heir.writes.add(table, &Touch::Whole));
        heir.read_only &= old.read_only;
        heir.snapshot_taken = heir.snapshot_taken.max(old.snapshot_taken);
        heir.prepared = heir.prepared.min(old.prepared);
        heir.forgotten_writer =
            heir.forgotten_writer.min(first_writer).min(if is_own_writer { old.prepared } else { NEVER });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::serializable::Stretch;

    fn start(graph: &mut Graph) -> Tick {
        let id = graph.begin(1, false);
        graph.note_snapshot(id);
        id
    }

    fn commit(graph: &mut Graph, id: Tick) -> bool {
        let committed = graph.prepare(id).is_ok();
        graph.end(id, committed);
        committed
    }

    #[test]
    fn write_skew_is_caught_behind_more_commits_than_are_kept() {
        let mut graph = Graph::default();
        let (slow, quick) = (start(&mut graph), start(&mut graph));
        graph.read(quick, Oid(1), &Touch::Whole).unwrap();
        graph.write(quick, Oid(2), &Touch::Whole, None).unwrap();
        assert!(commit(&mut graph, quick));
        for _ in 0..2 * COMMITTED_MAX {
            let other = start(&mut graph);
            graph.write(other, Oid(3), &Touch::Whole, None).unwrap();
            assert!(commit(&mut graph, other));
        }
        assert_eq!(graph.members.len(), COMMITTED_MAX + 1);
        graph.read(slow, Oid(2), &Touch::Whole).unwrap();
        assert!(graph.write(slow, Oid(1), &Touch::Whole, None).is_err());
        assert!(!commit(&mut graph, slow));
        assert!(graph.members.is_empty());
    }

    #[test]
    fn a_read_that_comes_after_its_footprint_has_widened_still_conflicts() {
        let key = |key: u32| Touch::Keys(vec![(Oid(9), Some(Stretch::key(&key.to_be_bytes())))]);
        let mut graph = Graph::default();
        let (wide, narrow) = (start(&mut graph), start(&mut graph));
        graph.read(narrow, Oid(2), &Touch::Whole).unwrap();
        graph.write(narrow, Oid(1), &key(20_000), None).unwrap();
        assert!(commit(&mut graph, narrow));
        (0..=10_000).for_each(|half| graph.read(wide, Oid(1), &key(2 * half)).unwrap());
        assert!(graph.write(wide, Oid(2), &Touch::Whole, None).is_err());
    }

    /// Whether the committed transactions' dependencies have a cycle. Times are steps of the test.
    fn has_cycle(done: &[Run]) -> bool {
        let precedes = |a: &Run, b: &Run| {
            (a.writes & (b.reads | b.writes) != 0 && a.ended < b.began)
                || (a.reads & b.writes != 0 && a.began < b.ended)
        };
        let mut left: Vec<&Run> = done.iter().collect();
        while let Some(free) = left.iter().position(|b| !left.iter().any(|a| a.id != b.id && precedes(a, b))) {
            left.swap_remove(free);
        }
        !left.is_empty()
    }

    #[derive(Clone, Copy)]
    struct Run {
        id: Tick,
        began: u32,
        ended: u32,
        reads: u8,
        writes: u8,
        prepared: bool,
    }

    #[test]
    fn no_history_of_committed_transactions_has_a_cycle() {
        let mut commits = 0;
        for seed in 0..3000 {
            let (mut random, mut graph) = (fastrand::Rng::with_seed(seed), Graph::default());
            let (mut slots, mut done) = ([None::<Run>; 4], Vec::<Run>::new());
            for step in 0..70 {
                let (slot, table) = (random.usize(..slots.len()), random.u32(..5));
                let Some(mut run) = slots[slot].take() else {
                    slots[slot] = Some(Run {
                        id: start(&mut graph),
                        began: step,
                        ended: 0,
                        reads: 0,
                        writes: 0,
                        prepared: false,
                    });
                    continue;
                };
                let overlapping = slots.iter().flatten().chain(done.iter().filter(|other| other.ended > run.began));
                let is_free = overlapping.fold(0, |written, other| written | other.writes) & 1 << table == 0;
                let outcome = match random.u8(..7) {
                    0..3 if run.prepared => {
                        graph.end(run.id, true);
                        done.push(Run { ended: step, ..run });
                        continue;
                    }
                    _ if run.prepared => Ok(()),
                    0..3 => graph.read(run.id, Oid(table), &Touch::Whole).map(|()| run.reads |= 1 << table),
                    3..5 if is_free => {
                        graph.write(run.id, Oid(table), &Touch::Whole, None).map(|()| run.writes |= 1 << table)
                    }
                    _ => graph.prepare(run.id).map(|()| run.prepared = true),
                };
                match outcome {
                    Ok(()) => slots[slot] = Some(run),
                    Err(_) => graph.end(run.id, false),
                }
            }
            assert!(!has_cycle(&done), "seed {seed}");
            commits += done.len();
        }
        assert!(commits > 15_000, "only {commits} transactions committed");
    }
}
