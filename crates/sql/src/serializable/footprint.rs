//! What a transaction has read, or written, as stretches of index keys.
//!
//! A write touches its row's old and new key in every index of the table. A read touches the stretch that it scanned,
//! whether or not rows were there. So a write can change what a read finds only if the two overlap.

use std::collections::BTreeMap;
use std::ops::Bound;

use surety_types::Oid;

/// Past this much, a transaction is taken to have touched the whole table.
const TABLE_MAX_BYTES: usize = 256 << 10;
/// Roughly what a stretch costs beside its keys.
const STRETCH_BYTES: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Edge {
    /// Just before this key.
    Before(Vec<u8>),
    End,
}

impl Edge {
    /// Just past every key that starts with `prefix`.
    fn past(prefix: &[u8]) -> Edge {
        match prefix.iter().rposition(|&byte| byte != u8::MAX) {
            Some(last) => Edge::Before([&prefix[..last], &[prefix[last] + 1]].concat()),
            None => Edge::End,
        }
    }

    fn len(&self) -> usize {
        if let Edge::Before(key) = self { key.len() } else { 0 }
    }
}

/// The keys between two edges.
#[derive(Clone, Debug)]
pub struct Stretch(Edge, Edge);

impl Stretch {
    /// The bounds are prefixes, as those of an index scan are.
    pub fn new(low: Bound<&[u8]>, high: Bound<&[u8]>) -> Stretch {
        let start = match low {
            Bound::Unbounded => Edge::Before(Vec::new()),
            Bound::Included(prefix) => Edge::Before(prefix.to_vec()),
            Bound::Excluded(prefix) => Edge::past(prefix),
        };
        let end = match high {
            Bound::Unbounded => Edge::End,
            Bound::Included(prefix) => Edge::past(prefix),
            Bound::Excluded(prefix) => Edge::Before(prefix.to_vec()),
        };
        Stretch(start, end)
    }

    pub fn key(prefix: &[u8]) -> Stretch {
        Stretch::new(Bound::Included(prefix), Bound::Included(prefix))
    }
}

/// Disjoint stretches, from each start to its end.
#[derive(Default)]
struct Stretches(BTreeMap<Edge, Edge>);

impl Stretches {
    fn overlaps(&self, Stretch(start, end): &Stretch) -> bool {
        start < end && self.0.range(..end).next_back().is_some_and(|(_, last_end)| last_end > start)
    }

    /// Returns how many bytes were added.
    fn insert(&mut self, stretch: &Stretch) -> usize {
        let Stretch(mut start, mut end) = stretch.clone();
        if start >= end {
            return 0;
        }
        let mut added = STRETCH_BYTES + start.len() + end.len();
        while let Some((other, _)) = self.0.range(..=&end).next_back().filter(|(_, other_end)| **other_end >= start) {
            let (other_start, other_end) = self.0.remove_entry(&other.clone()).expect("it was just found");
            (start, end, added) = (start.min(other_start), end.max(other_end), 0);
        }
        self.0.insert(start, end);
        added
    }
}

/// One read or write of a table.
pub enum Touch {
    Whole,
    /// Stretches by index. A write lists every index, even one that has no entry for the row.
    Keys(Vec<(Oid, Option<Stretch>)>),
}

impl Touch {
    pub fn range(index: Oid, low: Bound<&[u8]>, high: Bound<&[u8]>) -> Touch {
        Touch::Keys(vec![(index, Some(Stretch::new(low, high)))])
    }
}

enum Part {
    Whole,
    Keys { indexes: BTreeMap<Oid, Stretches>, bytes: usize },
}

/// All the reads, or all the writes, of a transaction.
#[derive(Default)]
pub struct Footprint(BTreeMap<Oid, Part>);

impl Footprint {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn tables(&self) -> impl Iterator<Item = Oid> {
        self.0.keys().copied()
    }

    pub fn has_whole(&self, table: Oid) -> bool {
        matches!(self.0.get(&table), Some(Part::Whole))
    }

    pub fn add(&mut self, table: Oid, touch: &Touch) {
        let part = self.0.entry(table).or_insert(Part::Keys { indexes: BTreeMap::new(), bytes: 0 });
        if let (Part::Keys { indexes, bytes }, Touch::Keys(keys)) = (&mut *part, touch) {
            for (index, stretch) in keys {
                let stretches = indexes.entry(*index).or_default();
                *bytes += stretch.as_ref().map_or(0, |stretch| stretches.insert(stretch));
            }
            if *bytes <= TABLE_MAX_BYTES {
                return;
            }
        }
        *part = Part::Whole;
    }

    /// Whether these writes may change what a read finds. An index that they did not know of could hold any of them.
    pub fn changes(&self, table: Oid, read: &Touch) -> bool {
        match (self.0.get(&table), read) {
            (Some(Part::Keys { indexes, .. }), Touch::Keys(keys)) => keys.iter().any(|(index, stretch)| {
                indexes.get(index).is_none_or(|written| stretch.as_ref().is_some_and(|read| written.overlaps(read)))
            }),
            (written, _) => written.is_some(),
        }
    }

    /// Whether a write may change what these reads found.
    pub fn is_changed_by(&self, table: Oid, write: &Touch) -> bool {
        match (self.0.get(&table), write) {
            (Some(Part::Keys { indexes, .. }), Touch::Keys(keys)) => indexes.iter().any(|(index, read)| {
                let written = || keys.iter().filter(|(each, _)| each == index);
                written().next().is_none() || written().flat_map(|(_, key)| key).any(|key| read.overlaps(key))
            }),
            (read, _) => read.is_some(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stretches_overlap_exactly_where_their_keys_do() {
        let bounds = |byte: &'static [u8]| [Bound::Unbounded, Bound::Included(byte), Bound::Excluded(byte)];
        let all: Vec<Bound<&[u8]>> = [&[1][..], &[1, 255], &[3], &[255]].into_iter().flat_map(bounds).collect();
        let keys = [[0, 0], [1, 0], [1, 255], [2, 0], [3, 7], [4, 0], [255, 255]];
        let holds = |(low, high): (Bound<&[u8]>, Bound<&[u8]>), key: &[u8]| {
            let is_within = |bound: Bound<&[u8]>, side| match bound {
                Bound::Unbounded => true,
                Bound::Included(prefix) => key[..prefix.len()].cmp(prefix) != side,
                Bound::Excluded(prefix) => prefix.cmp(&key[..prefix.len()]) == side,
            };
            is_within(low, std::cmp::Ordering::Less) && is_within(high, std::cmp::Ordering::Greater)
        };
        let ranges: Vec<_> = all.iter().flat_map(|&low| all.iter().map(move |&high| (low, high))).collect();
        for (&first, &second) in
            ranges.iter().flat_map(|first| ranges.iter().step_by(5).map(move |second| (first, second)))
        {
            let mut stretches = Stretches::default();
            stretches.insert(&Stretch::new(first.0, first.1));
            stretches.insert(&Stretch::new(second.0, second.1));
            for key in &keys {
                let expected = holds(first, key) || holds(second, key);
                assert_eq!(stretches.overlaps(&Stretch::key(key)), expected, "{first:?} {second:?} {key:?}");
            }
        }
    }

    #[test]
    fn many_keys_become_the_whole_table() {
        let mut reads = Footprint::default();
        for key in 0..10_000u32 {
            reads.add(Oid(1), &Touch::Keys(vec![(Oid(2), Some(Stretch::key(&(key * 2).to_be_bytes())))]));
            assert!(key > 1000 || !reads.has_whole(Oid(1)));
        }
        assert!(reads.has_whole(Oid(1)));
    }
}
