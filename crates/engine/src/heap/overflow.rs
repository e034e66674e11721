//! Out-of-line values. In a row above 2 KB, the largest values are compressed and cut into chunks, which are versions
//! in the table's second heap. They are created and deleted by the transactions that create and delete the value.
//!
//! ```text
//! pointer = first_chunk:row_id stored_bytes:u32 value_bytes:u32 method:u8       method: 0 none, 1 an LZ4 block
//! chunk   = next_chunk:row_id byte*
//! ```

use super::insert::NewVersion;
use super::op::HeapOp;
use super::page::{HeapPage, HeapPageMut, ROW_MAX_BYTES};
use super::{Fill, Table};
use crate::codec::Input;
use crate::record::Change;
use crate::session::Author;
use crate::storage::PAGE_BYTES;
use crate::txn::View;
use crate::{Error, External, Field, Result, Row, RowBuf, RowId, Session};

const ROW_TARGET_BYTES: usize = 2040;
/// Smaller values leave only a row that would otherwise not fit a page.
const WORTH_MOVING_BYTES: usize = 128;
const CHUNK_BYTES: usize = ROW_MAX_BYTES - RowId::BYTES;
const VALUE_MAX_BYTES: usize = 1 << 30;

struct Pointer {
    first: RowId,
    stored_bytes: usize,
    value_bytes: usize,
    is_compressed: bool,
}

impl Pointer {
    fn encode(&self) -> External {
        let length = |bytes: usize| (bytes as u32).to_le_bytes();
        let parts = [
            &self.first.to_bytes()[..],
            &length(self.stored_bytes),
            &length(self.value_bytes),
            &[self.is_compressed.into()],
        ];
        External(parts.concat().try_into().expect("the parts add up"))
    }

    fn decode(External(bytes): External) -> Pointer {
        let mut input = Input(&bytes);
        let first = RowId::from_bytes(input.array().expect("in the pointer"));
        let mut length = || u32::from_le_bytes(input.array().expect("in the pointer")) as usize;
        Pointer { first, stored_bytes: length(), value_bytes: length(), is_compressed: bytes[External::BYTES - 1] == 1 }
    }
}

/// The pointers in a row.
pub(super) fn externals(row: Row<'_>) -> impl Iterator<Item = External> {
    row.fields().filter_map(|field| if let Field::External(pointer) = field { Some(pointer) } else { None })
}

/// The positions and values of the fields that must leave, largest first.
fn choose<'a>(fields: &[Field<'a>], mut row_bytes: usize) -> Result<Vec<(usize, &'a [u8])>> {
    let inline = |(position, field): (usize, &Field<'a>)| {
        if let Field::Inline(value) = *field { Some((position, value)) } else { None }
    };
    let mut values: Vec<_> = fields.iter().enumerate().filter_map(inline).collect();
    values.sort_by_key(|(_, value)| std::cmp::Reverse(value.len()));
    if let Some((_, value)) = values.first().filter(|(_, value)| value.len() > VALUE_MAX_BYTES) {
        return Err(Error::LimitExceeded(format!(
            "value is too big: size {}, maximum size {VALUE_MAX_BYTES}",
            value.len()
        )));
    }
    values.retain(|(_, value)| {
        let limit = if value.len() >= WORTH_MOVING_BYTES { ROW_TARGET_BYTES } else { ROW_MAX_BYTES };
        let leaves = row_bytes > limit && value.len() > External::BYTES;
        // A long value's tag shrinks too, so this errs on the safe side.
        row_bytes -= if leaves { value.len() - External::BYTES } else { 0 };
        leaves
    });
    if row_bytes > ROW_MAX_BYTES {
        return Err(Error::LimitExceeded(format!("row is too big: size {row_bytes}, maximum size {ROW_MAX_BYTES}")));
    }
    Ok(values)
}

impl Table {
    /// The row as it is to be stored, and the values that have left it. `None` for a row that is small enough.
    #[inline]
    pub(super) fn shrink(
        &self,
        session: &mut Session,
        author: Author,
        row: Row<'_>,
    ) -> Result<Option<(RowBuf, Vec<External>)>> {
        if row.bytes().len() <= ROW_TARGET_BYTES {
            return Ok(None);
        }
        let (mut fields, mut moved): (Vec<_>, _) = (row.fields().collect(), Vec::new());
        for (position, value) in choose(&fields, row.bytes().len())? {
            let pointer = self.write_external(session, author, value)?;
            fields[position] = Field::External(pointer);
            moved.push(pointer);
        }
        let mut shrunk = RowBuf::default();
        fields.into_iter().for_each(|field| shrunk.push(field));
        Ok(Some((shrunk, moved)))
    }

    fn write_external(&self, session: &mut Session, author: Author, value: &[u8]) -> Result<External> {
        let compressed = lz4_flex::compress(value);
        let is_compressed = compressed.len() < value.len() - value.len() / 8;
        let stored = if is_compressed { &compressed } else { value };
        let (mut next, mut row) = (RowId::default(), Vec::new());
        for chunk in stored.chunks(CHUNK_BYTES).rev() {
            self.core.wal.reserve(PAGE_BYTES)?;
            row.clear();
            row.extend_from_slice(&next.to_bytes());
            row.extend_from_slice(chunk);
            let new = NewVersion { author, row: &row, fill: Fill::Tight, is_chained: true };
            next = self.heaps.overflow.place(&self.core, session, new)?;
        }
        Ok(Pointer { first: next, stored_bytes: stored.len(), value_bytes: value.len(), is_compressed }.encode())
    }

    /// Appends an out-of-line value to `out`.
    pub fn read_external(&self, pointer: External, out: &mut Vec<u8>) -> Result<()> {
        let (pointer, store, mut compressed) = (Pointer::decode(pointer), &self.heaps.overflow.store, Vec::new());
        let stored = if pointer.is_compressed { &mut compressed } else { &mut *out };
        stored.reserve(pointer.stored_bytes);
        self.walk(&pointer, |id| {
            let page = self.core.pool.read(store, id.page)?;
            let chunk = HeapPage(&page).version(id.slot).and_then(|version| split_chunk(version.row()));
            Ok(chunk.map(|(next, bytes)| {
                stored.extend_from_slice(bytes);
                (next, bytes.len())
            }))
        })?;
        if pointer.is_compressed {
            let start = out.len();
            out.resize(start + pointer.value_bytes, 0);
            if lz4_flex::decompress_into(&compressed, &mut out[start..]).ok() != Some(pointer.value_bytes) {
                return Err(store.damage(pointer.first.page, "an out-of-line value does not decompress"));
            }
        }
        Ok(())
    }

    /// The same for a check, which trusts no length, and wants no chunk that vacuum would remove.
    pub(super) fn verify_external(&self, external: External, horizon: &View, out: &mut Vec<u8>) -> Result<()> {
        let (pointer, store) = (Pointer::decode(external), &self.heaps.overflow.store);
        if pointer.stored_bytes.max(pointer.value_bytes) > VALUE_MAX_BYTES {
            return Err(store.damage(pointer.first.page, "the length of an out-of-line value is impossible"));
        }
        self.walk(&pointer, |id| {
            let Some(page) = (id.page < store.pages()).then(|| self.core.pool.read(store, id.page)).transpose()? else {
                return Ok(None);
            };
            let version = HeapPage(&page).version(id.slot).filter(|version| !self.core.is_dead(horizon, version));
            Ok(version.and_then(|version| split_chunk(version.row())).map(|(next, bytes)| (next, bytes.len())))
        })?;
        self.read_external(external, out)
    }

    pub(super) fn delete_externals(&self, session: &mut Session, author: Author, pointers: &[External]) -> Result<()> {
        pointers.iter().try_for_each(|pointer| {
            self.walk(&Pointer::decode(*pointer), |id| {
                self.core.wal.reserve(0)?;
                let mut page = self.core.pool.write(&self.heaps.overflow.store, id.page)?;
                let chunk = HeapPage(&page).version(id.slot).and_then(|version| split_chunk(version.row()));
                let Some((next, length)) = chunk.map(|(next, bytes)| (next, bytes.len())) else { return Ok(None) };
                let mut change = Change::begin(&mut session.record);
                change.heap(&mut page, HeapOp::Delete { slot: id.slot, txn: author.txn });
                HeapPageMut(&mut page).set_deleted_in(id.slot, author.command);
                change.log(&self.core.wal, [&mut page]);
                Ok(Some((next, length)))
            })
        })
    }

    /// `visit` gives the next chunk and this one's length, or `None` if there is no chunk.
    fn walk(&self, pointer: &Pointer, mut visit: impl FnMut(RowId) -> Result<Option<(RowId, usize)>>) -> Result<()> {
        let (mut id, mut left) = (pointer.first, pointer.stored_bytes);
        while left > 0 {
            let Some((next, length)) = visit(id)?.filter(|(_, length)| *length == left.min(CHUNK_BYTES)) else {
                return Err(self.heaps.overflow.store.damage(id.page, "a chunk of an out-of-line value is missing"));
            };
            (id, left) = (next, left - length);
        }
        Ok(())
    }
}

fn split_chunk(chunk: &[u8]) -> Option<(RowId, &[u8])> {
    chunk.split_first_chunk().map(|(next, bytes)| (RowId::from_bytes(*next), bytes))
}
