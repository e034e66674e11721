//! The rows of a result.

use std::fmt;
use std::sync::Arc;

use surety_sql::session::{self, Binary, Client, Column, Severity, Tag};
use surety_types::{Value, error};

use crate::from_sql::detach;
use crate::{Error, Field, FromSql, Result};

/// One row of a result. It does not borrow from its connection.
#[derive(Clone)]
pub struct Row {
    columns: Arc<[Column]>,
    values: Box<[Value]>,
}

impl Row {
    /// The value in a column, which is given by its position from 0 or by its name. [`FromSql`] lists the types.
    pub fn get<'a, T: FromSql<'a>>(&'a self, column: impl ColumnIndex) -> Result<T> {
        let position = column.position_in(self)?;
        T::from_sql(self.field(position))
    }

    /// The names of the columns.
    pub fn columns(&self) -> impl ExactSizeIterator<Item = &str> {
        self.columns.iter().map(|column| column.name.as_str())
    }

    fn field(&self, position: usize) -> Field<'_> {
        let Column { name, ty, .. } = &self.columns[position];
        Field { value: &self.values[position], ty: *ty, column: name }
    }
}

impl fmt::Debug for Row {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_map().entries(self.columns().zip((0..).map(|position| self.field(position)))).finish()
    }
}

/// What picks a column of a [`Row`]: a `usize` or a `&str`.
pub trait ColumnIndex {
    /// Fails with SQLSTATE 42703 if the row has no such column, and with 42702 if it has several.
    fn position_in(&self, row: &Row) -> Result<usize>;
}

impl ColumnIndex for usize {
    fn position_in(&self, row: &Row) -> Result<usize> {
        let count = row.columns.len();
        let missing =
            || Error(error!(UNDEFINED_COLUMN, "there is no column {self} in a row of {count}, counted from 0"));
        Some(*self).filter(|&position| position < count).ok_or_else(missing)
    }
}

impl ColumnIndex for &str {
    fn position_in(&self, row: &Row) -> Result<usize> {
        let mut found = row.columns().enumerate().filter(|(_, name)| name == self);
        match (found.next(), found.next()) {
            (Some((position, _)), None) => Ok(position),
            (Some(_), Some(_)) => Err(Error(error!(AMBIGUOUS_COLUMN, "the row has several columns named \"{self}\""))),
            (None, _) => Err(Error(error!(UNDEFINED_COLUMN, "the row has no column named \"{self}\""))),
        }
    }
}

/// Receives a statement's answer.
pub(crate) struct Collector {
    pub(crate) rows: Vec<Row>,
    /// From the command tag.
    pub(crate) count: u64,
    rows_max: usize,
    columns: Option<Arc<[Column]>>,
}

impl Collector {
    pub(crate) fn keeping(rows_max: usize) -> Collector {
        Collector { rows: Vec::new(), count: 0, rows_max, columns: None }
    }
}

fn no_copy() -> surety_types::Error {
    surety_types::Error::unsupported("COPY in the library")
        .with_hint("Use INSERT or SELECT, or the command surety sql.")
}

impl Client for Collector {
    fn columns(&mut self, _: &[Column], _: &Binary) {}

    fn row(&mut self, row: session::Row) -> surety_types::Result<()> {
        if self.rows.len() < self.rows_max {
            let values =
                row.values.iter().zip(row.columns).map(|(value, column)| detach(value, column.ty, row.context));
            let columns = self.columns.get_or_insert_with(|| row.columns.into()).clone();
            self.rows.push(Row { columns, values: values.collect::<surety_types::Result<_>>()? });
        }
        Ok(())
    }

    fn complete(&mut self, tag: Option<&Tag>) {
        self.count = tag.and_then(|tag| tag.rows).unwrap_or(0);
    }

    fn notice(&mut self, severity: Severity, notice: &surety_types::Error) {
        match severity {
            Severity::Warning => tracing::warn!(code = %notice.state, "{:?}", notice.message),
            _ => tracing::info!(code = %notice.state, "{:?}", notice.message),
        }
    }

    fn start_copy_in(&mut self, _: bool, _: usize) -> surety_types::Result<()> {
        Err(no_copy())
    }

    fn copy_in(&mut self, _: &mut Vec<u8>) -> surety_types::Result<bool> {
        Err(no_copy())
    }

    fn start_copy_out(&mut self, _: bool, _: usize) {}

    fn copy_out(&mut self, _: &[u8]) -> surety_types::Result<()> {
        Err(no_copy())
    }

    fn end_copy_out(&mut self) {}
}
