//! The catalog's rows in the engine: its root table, found through its root index.
//!
//! A row has two fields: the key, as eight big-endian bytes, and the content. The index holds the same eight bytes.
//! The row with key 0 holds the format's version. `docs/catalog-format.md` describes the rest.

use std::ops::Bound::Included;

use surety_engine::{Attempt, Changes, Direction, Field, Fill, IndexScan, Row, RowBuf, RowId, Session, Snapshot};
use surety_engine::{Table, TableScan};
use surety_types::{Error, Oid, Result, bail, error};

use super::{Key, Object, codec};
use crate::session::EngineResult;

/// The format that this build reads and writes.
const FORMAT_VERSION: u32 = 1;
const VERSION_KEY: u64 = 0;
const FILL: Fill = Fill::Percent(100);

fn damaged(key: u64) -> Error {
    error!(DATA_CORRUPTED, "the catalog row with key {key:#x} is damaged")
}

/// A row's key and content.
fn split(table: &Table, row: Row) -> Result<(u64, Vec<u8>)> {
    let mut fields = row.fields();
    let key = match fields.next() {
        Some(Field::Inline(bytes)) => bytes.try_into().ok().map(u64::from_be_bytes),
        _ => None,
    };
    let key = key.ok_or_else(|| error!(DATA_CORRUPTED, "a catalog row has no key"))?;
    let mut content = Vec::new();
    match fields.next() {
        Some(Field::Inline(bytes)) => content.extend_from_slice(bytes),
        Some(Field::External(pointer)) => table.read_external(pointer, &mut content).sql()?,
        _ => return Err(damaged(key)),
    }
    Ok((key, content))
}

fn decode(key: u64, content: &[u8]) -> Result<Object> {
    codec::decode(content).ok_or_else(|| damaged(key))
}

fn find(session: &Session, snapshot: &Snapshot, key: u64, out: &mut RowBuf) -> Result<Option<RowId>> {
    let (table, key) = (session.engine().root_table(), key.to_be_bytes());
    let mut scan = IndexScan::default();
    // The newest entry tends to have the highest row id.
    scan.start(&session.engine().root_index(), Included(&key), Included(&key), Direction::Backward);
    while let Some((_, indexed)) = scan.next().sql()? {
        if let Some(id) = table.fetch(session, snapshot, indexed, out).sql()? {
            return Ok(Some(id));
        }
    }
    Ok(None)
}

pub(super) fn read(session: &Session, snapshot: &Snapshot, key: Key) -> Result<Option<Object>> {
    let mut row = RowBuf::default();
    let found = find(session, snapshot, key.to_number(), &mut row)?;
    let stored = found.map(|_| split(&session.engine().root_table(), row.row())).transpose()?;
    snapshot.check().sql()?;
    stored.map(|(key, content)| decode(key, &content)).transpose()
}

/// Every row. `None` for a data folder that has no catalog yet.
pub(super) fn read_all(session: &mut Session) -> Result<Option<Vec<(Key, Object)>>> {
    let (table, snapshot) = (session.engine().root_table(), session.snapshot());
    let mut scan = TableScan::default();
    scan.start(&table, 0..table.pages());
    let mut rows = Vec::new();
    while let Some((_, row)) = scan.next(session, &snapshot).sql()? {
        rows.push(split(&table, row)?);
    }
    snapshot.check().sql()?;
    if rows.is_empty() {
        return Ok(None);
    }
    let version = rows.iter().position(|(key, _)| *key == VERSION_KEY).map(|position| rows.swap_remove(position).1);
    let version = version.and_then(|bytes| bytes.try_into().ok()).ok_or_else(|| damaged(VERSION_KEY))?;
    let version = u32::from_le_bytes(version);
    if version != FORMAT_VERSION {
        bail!(
            OBJECT_NOT_IN_PREREQUISITE_STATE,
            "the data folder has catalog format {version}, but this version of Surety reads format {FORMAT_VERSION}"
        );
    }
    rows.iter()
        .map(|(key, content)| Ok((Key::from_number(*key), decode(*key, content)?)))
        .collect::<Result<_>>()
        .map(Some)
}

pub(super) fn write_version(session: &mut Session) -> Result<()> {
    write_content(session, VERSION_KEY, Some(&FORMAT_VERSION.to_le_bytes()))
}

/// Stores a row, or with `None` deletes it. Other connections hear of it when the transaction commits.
pub(super) fn write(session: &mut Session, key: Key, object: Option<&Object>) -> Result<()> {
    debug_assert_ne!(key.oid, Oid(0), "key 0 is the version's");
    write_content(session, key.to_number(), object.map(codec::encode).as_deref())?;
    session.invalidate(key.to_number());
    Ok(())
}

fn write_content(session: &mut Session, key: u64, content: Option<&[u8]>) -> Result<()> {
    let (table, index, snapshot) = (session.engine().root_table(), session.engine().root_index(), session.snapshot());
    let mut row = RowBuf::default();
    let old = find(session, &snapshot, key, &mut row)?;
    let Some(content) = content else {
        return old.map_or(Ok(()), |id| done(table.delete(session, id).sql()?));
    };
    row.clear();
    row.push(Field::Inline(&key.to_be_bytes()));
    row.push(Field::Inline(content));
    let unindexed = match old {
        None => Some(table.insert(session, row.row(), FILL).sql()?),
        Some(id) => {
            let updated = done(table.update(session, id, row.row(), Changes::Unindexed, FILL).sql()?)?;
            updated.needs_index_entries.then_some(updated.id)
        }
    };
    unindexed.map_or(Ok(()), |id| index.insert(session, &key.to_be_bytes(), id).sql())
}

/// The object's lock keeps other writers away, so nothing else should come of a write.
fn done<T>(attempt: Attempt<T>) -> Result<T> {
    match attempt {
        Attempt::Done(result) => Ok(result),
        _ => Err(Error::internal("tuple concurrently updated")),
    }
}
