//! Finds the rows of a table that have given values in given columns, through an index if one fits.

use std::ops::Bound;

use surety_engine::{Direction, Index, IndexScan, RowBuf, RowId, Snapshot, TableScan};
use surety_types::codec::{self, SortOrder};
use surety_types::{Cast, CastContext, Kind, Oid, Result, Type, Value};

use crate::catalog::{IndexDef, TableDef};
use crate::exec::table::{RowReader, ascending};
use crate::serializable::Touch;
use crate::session::{Context, EngineResult};

/// Whether a foreign key's column of one type may point at a column of the other.
pub(crate) fn can_reference(from: Type, to: Type) -> bool {
    let is_instant = |ty: Type| matches!(ty.kind(), Kind::Date | Kind::Timestamp | Kind::TimestampTz);
    have_same_values(from, to)
        || (is_instant(from) && is_instant(to))
        || (!to.is_array() && Cast::find(from.base(), to.base(), CastContext::Implicit).is_some())
}

/// Whether values of the two types compare, and make keys, without a conversion.
fn have_same_values(a: Type, b: Type) -> bool {
    let widens =
        |from: Type, to: Type| Cast::find(from.base(), to.base(), CastContext::Implicit).is_some_and(Cast::is_noop);
    a.is(b) || (!a.is_array() && (widens(a, b) || widens(b, a)))
}

/// Converts the values of one column to those of another that they are compared with.
#[derive(Clone, Copy)]
pub(super) struct Conversion(Option<Cast>);

impl Conversion {
    pub const NONE: Conversion = Conversion(None);

    pub fn new(from: Type, to: Type) -> Conversion {
        Conversion(Cast::find(from.base(), to.base(), CastContext::Assignment).filter(|_| !have_same_values(from, to)))
    }

    /// NULL if no value of the other type equals it.
    pub fn apply(self, cx: &Context, value: &Value) -> Result<Value> {
        let Some(cast) = self.0 else { return Ok(value.clone()) };
        let converted = cast.apply(value.clone(), cx)?;
        let is_exact =
            cast.to.kind() != Kind::Date || Conversion::new(cast.to, cast.from).apply(cx, &converted)? == *value;
        Ok(if is_exact { converted } else { Value::Null })
    }
}

/// For each leading column of an index: its place in a key, and its order.
type KeyParts = Vec<(usize, SortOrder)>;

pub(super) struct Lookup {
    table: Oid,
    pub reader: RowReader,
    /// The positions of the columns, each with what makes its values comparable with a key's.
    columns: Vec<(usize, Conversion)>,
    sorted_positions: Vec<usize>,
    index: Option<(Index, Oid, KeyParts)>,
    uses_index: bool,
    index_scan: IndexScan,
    table_scan: TableScan,
    bytes: Vec<u8>,
    /// The row last found or fetched.
    pub row: RowBuf,
    values: Vec<Value>,
}

impl Lookup {
    pub fn new(cx: &Context, table: &TableDef, columns: Vec<(usize, Conversion)>) -> Result<Lookup> {
        let leading = |index: &IndexDef| -> KeyParts {
            let place =
                |position| columns.iter().position(|&(own, conversion)| own == position && conversion.0.is_none());
            index.columns.iter().map_while(|column| Some((place(column.column()?)?, column.order()))).collect()
        };
        let whole = table.indexes.iter().filter(|index| index.predicate.is_none());
        let best = whole.map(|index| (index, leading(index))).max_by_key(|(index, parts)| (parts.len(), index.unique));
        let index = match best {
            Some((index, parts)) if !parts.is_empty() => {
                Some((cx.engine.engine().index(index.file).sql()?, index.oid, parts))
            }
            _ => None,
        };
        Ok(Lookup {
            table: table.oid,
            reader: RowReader::new(cx, table)?,
            sorted_positions: ascending(columns.iter().map(|&(position, _)| position)),
            columns,
            index,
            uses_index: false,
            index_scan: IndexScan::default(),
            table_scan: TableScan::default(),
            bytes: Vec::new(),
            row: RowBuf::default(),
            values: vec![Value::Null; table.columns.len()],
        })
    }

    /// The values of the columns in [`Lookup::row`], as they are stored.
    pub fn stored_key(&mut self) -> Result<Vec<Value>> {
        self.reader.read_columns(self.row.row(), &self.sorted_positions, &mut self.values)?;
        Ok(self.columns.iter().map(|&(position, _)| self.values[position].clone()).collect())
    }

    pub fn converted(&self, cx: &Context, stored_key: &[Value]) -> Result<Vec<Value>> {
        self.columns.iter().zip(stored_key).map(|((_, conversion), value)| conversion.apply(cx, value)).collect()
    }

    /// Whether [`Lookup::row`] has this key. NULL equals nothing.
    pub fn has_key(&mut self, cx: &Context, key: &[Value]) -> Result<bool> {
        self.reader.read_columns(self.row.row(), &self.sorted_positions, &mut self.values)?;
        for ((position, conversion), wanted) in self.columns.iter().zip(key) {
            if wanted.is_null() || conversion.apply(cx, &self.values[*position])? != *wanted {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Reads one version into [`Lookup::row`], if it exists and the snapshot, when given, sees it.
    pub fn fetch(&mut self, cx: &Context, snapshot: Option<&Snapshot>, id: RowId) -> Result<bool> {
        self.reader.heap().fetch_version(&cx.engine, snapshot, id, &mut self.row).sql()
    }

    pub fn start(&mut self, cx: &Context, snapshot: &Snapshot, key: &[Value]) -> Result<()> {
        self.start_unnoted(snapshot, key);
        self.note_read(cx)
    }

    /// For a search past the transaction's snapshot, in which a newer row is an error of its own kind. If there is none,
    /// [`Lookup::note_read`] must follow.
    pub fn start_unnoted(&mut self, snapshot: &Snapshot, key: &[Value]) {
        let index = self.index.as_ref().filter(|(index, ..)| index.is_usable_by(snapshot));
        self.uses_index = index.is_some();
        let Some((index, _, parts)) = index else {
            return self.table_scan.start(self.reader.heap(), 0..self.reader.heap().pages());
        };
        self.bytes.clear();
        parts.iter().for_each(|&(place, order)| codec::write_key(&key[place], order, &mut self.bytes));
        let bound = Bound::Included(&self.bytes[..]);
        self.index_scan.start(index, bound, bound, Direction::Forward);
    }

    /// Tells the other serializable transactions of the last search.
    pub fn note_read(&self, cx: &Context) -> Result<()> {
        let bound = Bound::Included(&self.bytes[..]);
        let index = self.index.as_ref().filter(|_| self.uses_index);
        cx.note_read(self.table, || index.map_or(Touch::Whole, |(_, oid, _)| Touch::range(*oid, bound, bound)))
    }

    /// The next row with the key that the search was started with.
    pub fn next(&mut self, cx: &Context, snapshot: &Snapshot, key: &[Value]) -> Result<Option<RowId>> {
        loop {
            cx.check_cancel()?;
            let found = if self.uses_index {
                let Some((_, entry)) = self.index_scan.next().sql()? else { return Ok(None) };
                self.reader.heap().fetch(&cx.engine, snapshot, entry, &mut self.row).sql()?
            } else {
                let Some((id, row)) = self.table_scan.next(&cx.engine, snapshot).sql()? else { return Ok(None) };
                self.row.set(row);
                Some(id)
            };
            if found.is_some() && self.has_key(cx, key)? {
                return Ok(found);
            }
        }
    }
}
