//! Decodes stored rows. Column `i` of a table's definition is field `i`; a row that is older than a column ends early.

use surety_engine::{Field, Row, Snapshot, Table, TableScan};
use surety_types::{Result, Type, Value, codec};

use crate::catalog::TableDef;
use crate::session::{Context, EngineResult};

pub(crate) struct RowReader {
    heap: Table,
    columns: Vec<Column>,
}

struct Column {
    ty: Type,
    dropped: bool,
    /// The stored value for rows that are older than the column.
    missing: Option<Vec<u8>>,
}

impl RowReader {
    pub fn new(cx: &Context, table: &TableDef) -> Result<RowReader> {
        let columns = table.columns.iter().map(|c| Column { ty: c.ty, dropped: c.dropped, missing: c.missing.clone() });
        Ok(RowReader { heap: cx.engine.engine().table(table.file).sql()?, columns: columns.collect() })
    }

    #[inline]
    pub fn heap(&self) -> &Table {
        &self.heap
    }

    /// What a column holds, given the row's field at its position, if the row has one.
    #[inline]
    pub(super) fn field<'a>(&'a self, position: usize, stored: Option<Field<'a>>) -> Field<'a> {
        let column = &self.columns[position];
        match stored {
            _ if column.dropped => Field::Null,
            Some(field) => field,
            None => column.missing.as_deref().map_or(Field::Null, Field::Inline),
        }
    }

    /// Decodes the columns at ascending positions, each into its place in `out`.
    #[inline]
    pub fn read(&self, row: Row, wanted: impl Iterator<Item = (usize, usize)>, out: &mut [Value]) -> Result<()> {
        let (mut fields, mut next) = (row.fields(), 0);
        for (position, place) in wanted {
            let ty = self.columns[position].ty;
            match self.field(position, fields.nth(position - next)) {
                Field::Inline(bytes) => codec::read_stored_into(bytes, ty, &mut out[place])?,
                Field::Null => out[place] = Value::Null,
                Field::External(pointer) => {
                    let mut bytes = Vec::new();
                    self.heap.read_external(pointer, &mut bytes).sql()?;
                    out[place] = codec::read_stored(&bytes, ty)?;
                }
            }
            next = position + 1;
        }
        Ok(())
    }

    /// Decodes the columns at ascending positions into the same positions of `out`.
    #[inline]
    pub fn read_columns(&self, row: Row, positions: &[usize], out: &mut [Value]) -> Result<()> {
        self.read(row, positions.iter().map(|&position| (position, position)), out)
    }

    pub fn read_all(&self, row: Row, out: &mut Vec<Value>) -> Result<()> {
        out.resize(self.columns.len(), Value::Null);
        self.read(row, (0..self.columns.len()).zip(0..), out)
    }

    /// Visits each row that the snapshot sees, with the columns at these ascending positions decoded.
    pub(in crate::exec) fn each_row(
        &self,
        cx: &mut Context,
        snapshot: &Snapshot,
        positions: &[usize],
        mut visit: impl FnMut(&mut Context, surety_engine::RowId, &mut [Value]) -> Result<()>,
    ) -> Result<()> {
        let (mut scan, mut values) = (TableScan::default(), vec![Value::Null; self.columns.len()]);
        scan.start(&self.heap, 0..self.heap.pages());
        while let Some((id, row)) = scan.next(&cx.engine, snapshot).sql()? {
            cx.check_cancel()?;
            self.read_columns(row, positions, &mut values)?;
            visit(cx, id, &mut values)?;
        }
        Ok(())
    }
}

/// Positions in the form that [`RowReader::read_columns`] takes.
pub(in crate::exec) fn ascending(positions: impl IntoIterator<Item = usize>) -> Vec<usize> {
    let mut positions = Vec::from_iter(positions);
    positions.sort_unstable();
    positions.dedup();
    positions
}
