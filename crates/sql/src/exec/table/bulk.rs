//! Work on a whole table: building an index, and copying the rows to a new file.

use surety_engine::{FileId, RowBuf, RowId, Snapshot};
use surety_types::{Error, Result, Value, error};

use super::keys::{KeyMaker, Keyed, check_key_size};
use super::reader::RowReader;
use super::rules::{Generated, located};
use super::writer::{fill_of, push_value};
use crate::catalog::{IndexDef, TableDef};
use crate::exec::RowExpr;
use crate::exec::constraints::contains_nulls;
use crate::exec::hold::Sorter;
use crate::session::{Context, EngineResult};

/// Makes and fills a new file for the index. The caller holds a lock that keeps writers out.
pub(crate) fn build_index(cx: &mut Context, table: &TableDef, index: &IndexDef) -> Result<FileId> {
    build_index_as_of(cx, table, index, None)
}

/// With a snapshot, it takes only the rows that this sees, and writers may go on.
pub(crate) fn build_index_as_of(
    cx: &mut Context,
    table: &TableDef,
    index: &IndexDef,
    snapshot: Option<&Snapshot>,
) -> Result<FileId> {
    as_owner(cx, table, index, |cx| fill_index(cx, table, index, snapshot))
}

/// An index's expressions run with the rights of the table's owner.
fn as_owner<T>(
    cx: &mut Context,
    table: &TableDef,
    index: &IndexDef,
    work: impl FnOnce(&mut Context) -> Result<T>,
) -> Result<T> {
    match index.expressions().next() {
        Some(_) => cx.on_behalf_of(table.owner, work),
        None => work(cx),
    }
}

fn fill_index(cx: &mut Context, table: &TableDef, index: &IndexDef, snapshot: Option<&Snapshot>) -> Result<FileId> {
    let (reader, keys) = (RowReader::new(cx, table)?, KeyMaker::new(cx, table, index)?);
    let tree = cx.engine.create_index().sql()?;
    let (mut values, mut key) = (vec![Value::Null; table.columns.len()], Vec::new());
    let mut sorter = Sorter::default();
    sorter.start(cx.settings().maintenance_work_mem_bytes, None);

    // The scan goes in the order of the ids but for versions that are indexed under an older one's, hence both in the key.
    let mut scan = match snapshot {
        Some(snapshot) => reader.heap().scan_for_index_as_of(&cx.engine, &tree, snapshot),
        None => reader.heap().scan_for_index(&tree),
    };
    while let Some(found) = scan.next(&mut cx.engine).sql()? {
        cx.check_cancel()?;
        reader.read_columns(found.row, &keys.columns, &mut values)?;
        let keyed = keys.write(cx, &values, &mut key)?;
        if keyed != Keyed::Excluded {
            check_key_size(index, &key)?;
            key.extend(found.id.to_bytes());
            sorter.push(cx, &key, |must_be_unique| {
                must_be_unique.extend((found.alive && keyed == Keyed::Unique).then_some(1))
            })?;
        }
    }
    sorter.finish(cx)?;

    let (mut builder, mut last_unique) = (tree.builder(), Vec::new());
    while let Some((entry, must_be_unique)) = sorter.next()? {
        cx.check_cancel()?;
        let (key, id) = entry.split_last_chunk().ok_or_else(|| Error::internal("an index entry has no row id"))?;
        let id = RowId::from_bytes(*id);
        if !must_be_unique.is_empty() {
            if key == last_unique {
                return Err(duplicated(cx, table, index, &keys, &reader, id)?);
            }
            key.clone_into(&mut last_unique);
        }
        builder.push(key, id).sql()?;
    }
    builder.finish().sql()?;
    Ok(tree.id())
}

/// Adds to an index that was built as of `snapshot`, and that all writers maintain by now, the rows of the meantime.
pub(crate) fn complete_index(cx: &mut Context, table: &TableDef, index: &IndexDef, snapshot: &Snapshot) -> Result<()> {
    as_owner(cx, table, index, |cx| add_missing(cx, table, index, snapshot))
}

fn add_missing(cx: &mut Context, table: &TableDef, index: &IndexDef, snapshot: &Snapshot) -> Result<()> {
    let (reader, keys) = (RowReader::new(cx, table)?, KeyMaker::new(cx, table, index)?);
    let tree = cx.engine.engine().index(index.file).sql()?;
    let (mut values, mut key) = (vec![Value::Null; table.columns.len()], Vec::new());
    let mut scan = reader.heap().scan_for_index_since(snapshot);
    while let Some(found) = scan.next(&mut cx.engine).sql()? {
        cx.check_cancel()?;
        reader.read_columns(found.row, &keys.columns, &mut values)?;
        let keyed = keys.write(cx, &values, &mut key)?;
        if keyed == Keyed::Excluded {
            continue;
        }
        check_key_size(index, &key)?;
        // A deferrable index here is the twin of a valid one, which has seen to uniqueness.
        let is_unique = keyed == Keyed::Unique && !index.deferrable;
        if !tree.insert_missing(&mut cx.engine, reader.heap(), &key, found.id, is_unique).sql()? {
            return Err(keys.duplicate(cx, table, index, &values)?);
        }
    }
    Ok(())
}

fn duplicated(
    cx: &mut Context,
    table: &TableDef,
    index: &IndexDef,
    keys: &KeyMaker,
    reader: &RowReader,
    id: RowId,
) -> Result<Error> {
    let (snapshot, mut row, mut values) = (cx.engine.snapshot(), RowBuf::default(), Vec::new());
    let mut detail = "Duplicate keys exist.".to_owned();
    if reader.heap().fetch(&cx.engine, &snapshot, id, &mut row).sql()?.is_some() {
        reader.read_all(row.row(), &mut values)?;
        detail = keys.describe(cx, table, index, &values)?.map_or(detail, |key| format!("Key {key} is duplicated."));
    }
    let error = error!(UNIQUE_VIOLATION, "could not create unique index \"{}\"", index.name);
    Ok(located(cx, table, error.with_detail(detail).with_constraint(&index.name)))
}

/// Copies the current rows of `old` to the file of `new`, which has no index yet. Each change is computed from the
/// old row.
pub(crate) fn rewrite(cx: &mut Context, old: &TableDef, new: &TableDef, changes: &[(usize, RowExpr)]) -> Result<()> {
    let (reader, generated) = (RowReader::new(cx, old)?, Generated::new(cx, new)?);
    let (heap, fill) = (cx.engine.engine().table(new.file).sql()?, fill_of(new));
    let (snapshot, all) = (cx.engine.snapshot(), Vec::from_iter(0..old.columns.len()));
    let (mut row, mut values) = (RowBuf::default(), Vec::new());
    reader.each_row(cx, &snapshot, &all, |cx, _, before| {
        before.clone_into(&mut values);
        values.resize(new.columns.len(), Value::Null);
        for (position, change) in changes {
            values[*position] = change.eval(cx, before)?;
        }
        generated.fill(cx, &mut values)?;
        row.clear();
        for (position, (value, column)) in values.iter().zip(&new.columns).enumerate() {
            if value.is_null() && new.not_null_constraint(position).is_some_and(|constraint| constraint.is_valid()) {
                return Err(contains_nulls(cx, new, position));
            }
            push_value(&mut row, value, column.ty);
        }
        heap.insert(&mut cx.engine, row.row(), fill).sql().map(drop)
    })
}
