//! An array that grows without moving, so that it can be read without a lock.

use std::sync::OnceLock;

use surety_os::memory::uncharged;

const FIRST_CHUNK: u64 = 64;
/// Each chunk is twice the one before, and these cover every `u32`.
const CHUNKS: usize = 27;

#[derive(Default)]
pub(super) struct Chunked<T>([OnceLock<Box<[T]>>; CHUNKS]);

impl<T: Default> Chunked<T> {
    #[inline]
    pub(super) fn get(&self, index: u32) -> &T {
        let shifted = u64::from(index) + FIRST_CHUNK;
        let length = 1 << shifted.ilog2();
        let chunk = &self.0[(shifted.ilog2() - FIRST_CHUNK.ilog2()) as usize];
        &chunk.get_or_init(|| uncharged(|| (0..length).map(|_| T::default()).collect()))[(shifted - length) as usize]
    }
}
