//! Places to hold rows back: lists, sorts and hash tables.
//!
//! Lists and sorts spill to a temporary file by themselves. A hash table only reports its size: its user sends what
//! does not fit to [`Partitions`].

mod file;
mod hash;
mod partitions;
mod row_store;
mod runs;
mod sorted_rows;
mod sorter;

use surety_types::Value;

pub(super) use self::hash::{HashRows, hash_of};
pub(super) use self::partitions::{Partition, Partitions};
pub(crate) use self::row_store::RowStore;
pub(super) use self::sorted_rows::SortedRows;
pub(super) use self::sorter::Sorter;

/// A buffer up to this size is kept for the next run of a cached statement.
const RETAINED_BYTES: usize = 16 << 10;

/// Empties a buffer, and gives its memory back if that is much.
pub(super) fn recycle<T>(buffer: &mut Vec<T>) {
    buffer.clear();
    if buffer.capacity() * size_of::<T>() > RETAINED_BYTES {
        *buffer = Vec::new();
    }
}

#[inline]
fn row_bytes(row: &[Value]) -> usize {
    size_of_val(row) + row.iter().map(Value::heap_bytes).sum::<usize>()
}
