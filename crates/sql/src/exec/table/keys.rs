//! The index key of a row: the keys of its columns, one after another.

use surety_engine::KEY_MAX_BYTES;
use surety_types::codec::{self, SortOrder};
use surety_types::{Error, Result, Type, Value, error};

use super::reader::ascending;
use super::rules::{describe, located};
use crate::catalog::{self, IndexDef, IndexKey, TableDef};
use crate::exec::RowExpr;
use crate::session::Context;

pub(in crate::exec) struct KeyMaker {
    parts: Vec<(Part, SortOrder)>,
    predicate: Option<RowExpr>,
    unique: bool,
    nulls_not_distinct: bool,
    /// The positions of the columns that it reads, ascending.
    pub columns: Vec<usize>,
}

enum Part {
    Column(usize),
    Expr(RowExpr),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::exec) enum Keyed {
    /// The row fails the index's predicate.
    Excluded,
    /// Other rows may have the same key.
    Shared,
    Unique,
}

impl KeyMaker {
    pub fn new(cx: &mut Context, table: &TableDef, index: &IndexDef) -> Result<KeyMaker> {
        let (mut parts, mut columns, width) = (Vec::new(), Vec::new(), table.columns.len());
        for column in &index.columns {
            let part = match &column.key {
                IndexKey::Column(position) => Part::Column(*position),
                IndexKey::Expr(stored) => RowExpr::bound(catalog::bind_stored(cx, table, stored)).map(Part::Expr)?,
            };
            match &part {
                Part::Column(position) => columns.push(*position),
                Part::Expr(expr) => columns.extend(expr.columns(width)),
            }
            parts.push((part, column.order()));
        }
        let predicate =
            index.predicate.as_ref().map(|stored| RowExpr::bound(catalog::bind_condition(cx, table, stored)));
        let predicate = predicate.transpose()?;
        columns.extend(predicate.iter().flat_map(|predicate| predicate.columns(width)));
        let (unique, nulls_not_distinct) = (index.unique, index.nulls_not_distinct);
        Ok(KeyMaker { parts, predicate, unique, nulls_not_distinct, columns: ascending(columns) })
    }

    /// Ascending keys over plain columns.
    pub fn of_columns(positions: &[usize]) -> KeyMaker {
        let parts = positions.iter().map(|&position| (Part::Column(position), SortOrder::ASCENDING)).collect();
        let columns = ascending(positions.iter().copied());
        KeyMaker { parts, predicate: None, unique: false, nulls_not_distinct: false, columns }
    }

    /// Replaces the contents of `key`.
    #[inline]
    pub fn write(&self, cx: &mut Context, row: &[Value], key: &mut Vec<u8>) -> Result<Keyed> {
        if let Some(predicate) = &self.predicate
            && !predicate.eval(cx, row)?.is_true()
        {
            return Ok(Keyed::Excluded);
        }
        key.clear();
        let mut unique = self.unique;
        for (part, order) in &self.parts {
            let value = match part {
                Part::Column(position) => &row[*position],
                Part::Expr(expr) => &expr.eval(cx, row)?,
            };
            unique &= self.nulls_not_distinct || !value.is_null();
            codec::write_key(value, *order, key);
        }
        Ok(if unique { Keyed::Unique } else { Keyed::Shared })
    }

    /// As in "(a, b)=(1, 2)".
    pub fn describe(
        &self,
        cx: &mut Context,
        table: &TableDef,
        index: &IndexDef,
        row: &[Value],
    ) -> Result<Option<String>> {
        if !crate::access::may_read(cx, table.oid, self.columns.iter().copied()) {
            return Ok(None);
        }
        let mut parts: Vec<(String, Value, Type)> = Vec::new();
        for ((part, _), column) in self.parts.iter().zip(&index.columns) {
            let name = match &column.key {
                IndexKey::Column(position) => codec::quote_identifier(&table.columns[*position].name).into_owned(),
                IndexKey::Expr(stored) => crate::pg_catalog::index_expression(cx, table, stored, true)?,
            };
            let value = match part {
                Part::Column(position) => row[*position].clone(),
                Part::Expr(expr) => expr.eval(cx, row)?,
            };
            parts.push((name, value, column.ty));
        }
        describe(cx, &parts).map(Some)
    }

    pub fn duplicate(&self, cx: &mut Context, table: &TableDef, index: &IndexDef, row: &[Value]) -> Result<Error> {
        let mut error = error!(UNIQUE_VIOLATION, "duplicate key value violates unique constraint \"{}\"", index.name);
        error.detail = self.describe(cx, table, index, row)?.map(|key| format!("Key {key} already exists."));
        Ok(located(cx, table, error.with_constraint(&index.name)))
    }
}

#[inline]
pub(super) fn check_key_size(index: &IndexDef, key: &[u8]) -> Result<()> {
    if key.len() <= KEY_MAX_BYTES {
        return Ok(());
    }
    let (size, name) = (key.len(), &index.name);
    Err(error!(PROGRAM_LIMIT_EXCEEDED, "index row size {size} exceeds maximum {KEY_MAX_BYTES} for index \"{name}\"")
        .with_hint("Consider an index on a hash of the value, such as md5()."))
}
