//! Rows found by the values at their front.
//!
//! Rows are numbered in the order of their arrival, and hashing has fixed seeds, so the same input gives the same
//! order of output on every run.

use std::hash::{BuildHasher, Hash, Hasher};
use std::hint::black_box;

use surety_types::Value;

use super::{recycle, row_bytes};

const NONE: u32 = u32::MAX;
/// A row's link and its share of the buckets.
const ROW_OVERHEAD_BYTES: usize = 16;

/// Rows that have been partitioned `level` times hash differently, so that they spread again.
#[inline]
pub(in crate::exec) fn hash_of(key: &[Value], level: u32) -> u64 {
    let mut hasher = foldhash::quality::FixedState::with_seed(level.into()).build_hasher();
    key.iter().for_each(|value| value.hash(&mut hasher));
    hasher.finish()
}

#[derive(Clone, Copy)]
struct Link {
    hash: u32,
    next: u32,
}

#[derive(Default)]
pub(in crate::exec) struct HashRows {
    width: usize,
    values: Vec<Value>,
    links: Vec<Link>,
    /// A power of two of them, each the first row of a chain.
    buckets: Vec<u32>,
    bytes: usize,
}

impl HashRows {
    pub fn len(&self) -> usize {
        self.links.len()
    }

    /// Whether it has outgrown the memory given, or the numbers of its rows.
    pub fn exceeds(&self, limit_bytes: usize) -> bool {
        self.bytes > limit_bytes || self.len() >= (NONE / 2) as usize
    }

    /// Counts memory that its user keeps beside the rows.
    pub fn charge(&mut self, bytes: usize) {
        self.bytes += bytes;
    }

    pub fn clear(&mut self) {
        recycle(&mut self.values);
        recycle(&mut self.links);
        recycle(&mut self.buckets);
        self.bytes = 0;
    }

    #[inline]
    pub fn row(&self, number: usize) -> &[Value] {
        &self.values[number * self.width..][..self.width]
    }

    /// Adds a row that cannot be found until [`HashRows::link`].
    #[inline]
    pub fn append(&mut self, hash: u64, row: &[Value]) {
        self.width = row.len();
        self.bytes += row_bytes(row) + ROW_OVERHEAD_BYTES;
        self.values.extend_from_slice(row);
        self.links.push(Link { hash: hash as u32, next: NONE });
    }

    /// Makes all rows findable, those with equal keys in the order of their arrival.
    pub fn link(&mut self) {
        self.buckets.clear();
        self.buckets.resize((self.len() * 2).next_power_of_two(), NONE);
        (0..self.len()).rev().for_each(|number| self.link_row(number));
    }

    #[inline]
    fn link_row(&mut self, number: usize) {
        let bucket = self.links[number].hash as usize & (self.buckets.len() - 1);
        self.links[number].next = std::mem::replace(&mut self.buckets[bucket], number as u32);
    }

    /// Adds a row that can be found at once, and returns its number.
    #[inline]
    pub fn insert(&mut self, hash: u64, row: &[Value]) -> usize {
        self.append(hash, row);
        let number = self.len() - 1;
        match self.len() > self.buckets.len() / 4 * 3 {
            true => self.link(),
            false => self.link_row(number),
        }
        number
    }

    /// Adds the row unless an equal one is there. Returns whether it was new.
    pub fn insert_new(&mut self, row: &[Value]) -> bool {
        let hash = hash_of(row, 0);
        let is_new = self.find(hash, row).is_none();
        if is_new {
            self.insert(hash, row);
        }
        is_new
    }

    /// The first row that begins with `key`. NULL equals NULL.
    #[inline]
    pub fn find(&self, hash: u64, key: &[Value]) -> Option<usize> {
        let first = *self.buckets.get(hash as usize & self.buckets.len().wrapping_sub(1))?;
        self.search(first, hash as u32, key)
    }

    /// Brings into the processor's cache what finding these hashes will read. The loads of one pass do not depend on
    /// each other, so their misses overlap.
    pub fn warm(&self, hashes: &[u64]) {
        let first = |hash: &u64| self.buckets[*hash as usize & (self.buckets.len() - 1)];
        black_box(hashes.iter().map(first).fold(0, u32::wrapping_add));
        for number in hashes.iter().map(first).filter(|&number| number != NONE) {
            let row = self.row(number as usize);
            black_box((self.links[number as usize].next, row[0].is_null(), row[self.width - 1].is_null()));
        }
    }

    /// The next row with the same key as this one.
    #[inline]
    pub fn find_next(&self, number: usize, key: &[Value]) -> Option<usize> {
        let link = self.links[number];
        self.search(link.next, link.hash, key)
    }

    #[inline]
    fn search(&self, mut number: u32, hash: u32, key: &[Value]) -> Option<usize> {
        while let Some(link) = self.links.get(number as usize) {
            if link.hash == hash && self.row(number as usize).iter().zip(key).all(|(held, wanted)| held == wanted) {
                return Some(number as usize);
            }
            number = link.next;
        }
        None
    }
}
