//! A row: a list of byte fields that describes itself, so that the engine needs no SQL types.
//!
//! Each field is a varint tag and then its bytes. Tag 0 is NULL. Tag 1 is an out-of-line value, whose 15-byte
//! pointer follows. Any other tag `n` is followed by `n - 2` bytes of value.

use crate::codec::{put_varint, split_varint};

const NULL: u8 = 0;
const EXTERNAL: u8 = 1;
const INLINE: usize = 2;

/// Points at a value that is stored out of line. [`Table::read_external`](crate::Table::read_external) fetches it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
// Unaligned, it would overlap the words of a `Field::Inline`, and each move of one would stall.
#[repr(align(8))]
pub struct External(pub(crate) [u8; External::BYTES]);

impl External {
    pub(crate) const BYTES: usize = 15;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field<'a> {
    Null,
    Inline(&'a [u8]),
    External(External),
}

/// The bytes of a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row<'a>(&'a [u8]);

impl<'a> Row<'a> {
    /// `bytes` must have come from [`Row::bytes`].
    pub fn from_bytes(bytes: &'a [u8]) -> Row<'a> {
        Row(bytes)
    }

    pub fn bytes(self) -> &'a [u8] {
        self.0
    }

    /// As many fields as the row was written with.
    pub fn fields(self) -> Fields<'a> {
        Fields(self.0)
    }
}

/// The fields of a row, in order.
#[derive(Clone, Debug)]
pub struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    /// The next field as it is stored, with its tag.
    pub(crate) fn next_stored(&mut self) -> Option<&'a [u8]> {
        let before = self.0;
        self.next()?;
        Some(&before[..before.len() - self.0.len()])
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = Field<'a>;

    #[inline]
    fn next(&mut self) -> Option<Field<'a>> {
        let (tag, rest) = split_varint(self.0)?;
        let (field, rest) = match (tag as usize).checked_sub(INLINE) {
            Some(length) => rest.split_at_checked(length).map(|(value, rest)| (Field::Inline(value), rest))?,
            None if tag == u64::from(NULL) => (Field::Null, rest),
            None => rest.split_first_chunk().map(|(pointer, rest)| (Field::External(External(*pointer)), rest))?,
        };
        self.0 = rest;
        Some(field)
    }
}

/// A row being built, or a copy of one. Reuse it to avoid allocation.
#[derive(Clone, Debug, Default)]
pub struct RowBuf(pub(crate) Vec<u8>);

impl RowBuf {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn row(&self) -> Row<'_> {
        Row(&self.0)
    }

    /// Replaces the contents with a copy of `row`.
    pub fn set(&mut self, row: Row<'_>) {
        self.0.clear();
        self.0.extend_from_slice(row.0);
    }

    #[inline]
    pub fn push(&mut self, field: Field<'_>) {
        match field {
            Field::Null => self.0.push(NULL),
            Field::Inline(value) => {
                put_varint(&mut self.0, (value.len() + INLINE) as u64);
                self.0.extend_from_slice(value);
            }
            Field::External(pointer) => {
                self.0.push(EXTERNAL);
                self.0.extend_from_slice(&pointer.0);
            }
        }
    }

    /// Adds a field made of what `write` appends to the buffer.
    #[inline]
    pub fn push_with<R>(&mut self, write: impl FnOnce(&mut Vec<u8>) -> R) -> R {
        let tag_at = self.0.len();
        self.0.push(NULL);
        let result = write(&mut self.0);
        let tag = self.0.len() - tag_at - 1 + INLINE;
        if tag < 0x80 {
            self.0[tag_at] = tag as u8;
        } else {
            let value_end = self.0.len();
            put_varint(&mut self.0, tag as u64);
            let tag_bytes = self.0.len() - value_end;
            self.0[tag_at..].rotate_right(tag_bytes);
            self.0.remove(tag_at + tag_bytes);
        }
        result
    }
}
