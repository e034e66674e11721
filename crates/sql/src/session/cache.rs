//! A bounded map from text to what was made of it, which forgets the least recently used first.

use foldhash::HashMap;

/// Longer texts are not kept: they rarely come twice, and their plans are large.
pub const TEXT_MAX_BYTES: usize = 16 << 10;
const ENTRIES_MAX: usize = 512;
const KEYS_MAX_BYTES: usize = 512 << 10;

pub struct Cache<T> {
    /// Each value with the time of its last use. No two times are equal, so eviction does not depend on hash order.
    entries: HashMap<Box<[u8]>, (u64, T)>,
    clock: u64,
    key_bytes: usize,
}

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Cache { entries: HashMap::default(), clock: 0, key_bytes: 0 }
    }
}

impl<T> Cache<T> {
    #[inline]
    pub fn get(&mut self, key: &[u8]) -> Option<&mut T> {
        let (used, value) = self.entries.get_mut(key)?;
        self.clock += 1;
        *used = self.clock;
        Some(value)
    }

    pub fn insert(&mut self, key: &[u8], value: T) {
        self.clock += 1;
        if self.entries.insert(key.into(), (self.clock, value)).is_none() {
            self.key_bytes += key.len();
        }
        while self.entries.len() > ENTRIES_MAX || self.key_bytes > KEYS_MAX_BYTES {
            self.forget_older_half();
        }
    }

    /// Evicting many at once keeps an insertion's average cost constant.
    fn forget_older_half(&mut self) {
        let mut times: Vec<u64> = self.entries.values().map(|(used, _)| *used).collect();
        let middle = (times.len() - 1) / 2;
        let (_, &mut median, _) = times.select_nth_unstable(middle);
        self.entries.retain(|_, (used, _)| *used > median);
        self.key_bytes = self.entries.keys().map(|key| key.len()).sum();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_of_new_keys_stays_bounded_and_spares_the_one_in_use() {
        let mut cache = Cache::default();
        cache.insert(b"hot", 0);
        for i in 1..5000 {
            cache.insert(format!("{i:>0$}", i % 4000).as_bytes(), i);
            assert_eq!(cache.get(b"hot"), Some(&mut 0));
            assert!(cache.entries.len() <= ENTRIES_MAX && cache.key_bytes <= KEYS_MAX_BYTES);
        }
    }
}
