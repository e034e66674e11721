//! Checks of the rows that a snapshot sees: that their values can be read, and that an index agrees with them.

use std::ops::Bound::Unbounded;

use surety_engine::{Direction, Field, Index, IndexScan, Row, RowBuf, RowId, Snapshot, Table, TableScan};
use surety_types::{Result, Value, codec};

use super::keys::{KeyMaker, Keyed};
use super::reader::RowReader;
use crate::catalog::{ColumnDef, ColumnDefault, IndexDef, TableDef};
use crate::session::{Context, EngineResult};
use crate::store::files;

/// Hears of each thing that is wrong.
type Flaws<'a> = &'a mut dyn FnMut(String);
/// Writes a row's key.
type KeyOf<'a> = &'a mut dyn FnMut(&mut Context, Row, &mut Vec<u8>) -> Result<Keyed>;

fn ctid(id: RowId) -> String {
    format!("({},{})", id.page, u32::from(id.slot) + 1)
}

/// Gives the number of rows.
pub(crate) fn verify_rows(cx: &mut Context, snapshot: &Snapshot, table: &TableDef, flaws: Flaws) -> Result<u64> {
    let (reader, mut scan) = (RowReader::new(cx, table)?, TableScan::default());
    let (mut values, mut count) = (vec![Value::Null; table.columns.len()], 0);
    let columns = table.columns.iter().enumerate();
    let required =
        columns.filter(|(at, _)| table.not_null_constraint(*at).is_some_and(|constraint| constraint.is_valid()));
    let is_stored =
        |(_, column): &(usize, &ColumnDef)| !matches!(column.default, ColumnDefault::Generated { stored: false, .. });
    let required: Vec<_> = required.filter(is_stored).collect();
    scan.start(reader.heap(), 0..reader.heap().pages());
    while let Some((id, row)) = scan.next(&cx.engine, snapshot).sql()? {
        count += 1;
        if let Err(cause) = reader.read_all(row, &mut values) {
            flaws(format!("row {} cannot be read: {cause}", ctid(id)));
        } else if let Some((_, column)) = required.iter().find(|(position, _)| values[*position].is_null()) {
            flaws(format!("row {} has NULL in column {}", ctid(id), codec::quote_identifier(&column.name)));
        }
    }
    Ok(count)
}

/// Without a definition, it is the catalog's own index, whose key is a row's first field.
pub(crate) fn verify_index(
    cx: &mut Context,
    snapshot: &Snapshot,
    definition: Option<(&TableDef, &IndexDef)>,
    flaws: Flaws,
) -> Result<()> {
    let Some((table, index)) = definition else {
        let (heap, tree) = (cx.engine.engine().root_table(), cx.engine.engine().root_index());
        let mut key_of = |_: &mut Context, row: Row, key: &mut Vec<u8>| {
            key.clear();
            if let Some(Field::Inline(bytes)) = row.fields().next() {
                key.extend_from_slice(bytes);
            }
            Ok(Keyed::Unique)
        };
        return compare(cx, snapshot, &heap, &tree, &mut key_of, flaws);
    };
    let (reader, keys) = (RowReader::new(cx, table)?, KeyMaker::new(cx, table, index)?);
    let (tree, mut values) = (files::tree(cx, index)?, vec![Value::Null; table.columns.len()]);
    let mut key_of = |cx: &mut Context, row: Row, key: &mut Vec<u8>| {
        reader.read_columns(row, &keys.columns, &mut values)?;
        keys.write(cx, &values, key)
    };
    compare(cx, snapshot, reader.heap(), &tree, &mut key_of, flaws)
}

/// A bit for each slot of a table.
#[derive(Default)]
struct RowSet(Vec<Vec<u64>>);

impl RowSet {
    /// False if it was there.
    fn insert(&mut self, id: RowId) -> bool {
        let (page, word, bit) = (id.page as usize, usize::from(id.slot / 64), 1 << (id.slot % 64));
        self.0.resize(self.0.len().max(page + 1), Vec::new());
        let words = &mut self.0[page];
        words.resize(words.len().max(word + 1), 0);
        let is_new = words[word] & bit == 0;
        words[word] |= bit;
        is_new
    }
}

/// Follows each entry to its row, and then looks for the rows that none has led to.
fn compare(
    cx: &mut Context,
    snapshot: &Snapshot,
    heap: &Table,
    tree: &Index,
    key_of: KeyOf,
    flaws: Flaws,
) -> Result<()> {
    let (mut entries, mut found) = (IndexScan::default(), RowSet::default());
    let (mut row, mut key, mut last_unique) = (RowBuf::default(), Vec::new(), None::<(Vec<u8>, RowId)>);
    entries.start(tree, Unbounded, Unbounded, Direction::Forward);
    while let Some((stored_key, root)) = entries.next().sql()? {
        if !heap.is_indexable(root).sql()? {
            flaws(format!("an entry points to {}, where the table has no row", ctid(root)));
            continue;
        }
        let Some(id) = heap.fetch(&cx.engine, snapshot, root, &mut row).sql()? else { continue };
        match key_of(cx, row.row(), &mut key)? {
            Keyed::Excluded => flaws(format!("row {} has an entry, but fails the index's condition", ctid(id))),
            _ if key != stored_key => flaws(format!("an entry for row {} has another key than the row", ctid(id))),
            Keyed::Shared => drop(found.insert(id)),
            Keyed::Unique => {
                found.insert(id);
                let (last_key, last) = last_unique.get_or_insert_with(|| (key.clone(), id));
                if *last_key == key && *last != id {
                    flaws(format!("rows {} and {} have the same key in a unique index", ctid(*last), ctid(id)));
                }
                std::mem::swap(last_key, &mut key);
                *last = id;
            }
        }
    }
    let mut rows = TableScan::default();
    rows.start(heap, 0..heap.pages());
    while let Some((id, row)) = rows.next(&cx.engine, snapshot).sql()? {
        if found.insert(id) && key_of(cx, row, &mut key)? != Keyed::Excluded {
            flaws(format!("row {} is missing from the index", ctid(id)));
        }
    }
    Ok(())
}
