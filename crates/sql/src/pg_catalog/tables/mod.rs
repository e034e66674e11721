//! The system relations, grouped by subject.

/// Defines `VIEWS`. Each relation names what it has a row for, then its columns with their values. A column without
/// a value is NULL.
macro_rules! relations {
    ($schema:literal; $(
        $name:ident($cx:pat_param) for $item:pat in $items:expr => { $($column:ident: $ty:ident $(= $value:expr)?,)* }
    )*) => {
        pub(super) static VIEWS: &[SystemView] = &[$(SystemView {
            schema: $schema,
            name: stringify!($name),
            columns: &[$((stringify!($column), column_type::$ty)),*],
            rows: |context| {
                let $cx = context;
                let mut rows = Vec::new();
                for $item in $items {
                    rows.push(vec![$(relations!(@cell $($value)?)),*]);
                }
                Ok(rows)
            },
        }),*];
    };
    (@cell) => { Value::Null };
    (@cell $value:expr) => { Cell::into_value($value) };
}

mod absent;
mod builtin;
mod classes;
mod cluster;
mod dependencies;
mod information_schema;
mod summaries;
mod types;

use std::sync::Arc;

pub(super) use builtin::special_operator_class;
use surety_types::{Oid, Value};

use crate::catalog::{ColumnDef, ConstraintDef, IndexDef, Object, SequenceDef, TableDef, ViewDef};
use crate::ir::SystemView;
use crate::session::Context;

pub fn views() -> impl Iterator<Item = &'static SystemView> {
    let groups = [
        classes::VIEWS,
        types::VIEWS,
        builtin::VIEWS,
        cluster::VIEWS,
        dependencies::VIEWS,
        summaries::VIEWS,
        absent::VIEWS,
        information_schema::VIEWS,
    ];
    groups.into_iter().flatten()
}

/// The types of system columns, by one-word names. A plural is an array.
mod column_type {
    use surety_types::Type;

    macro_rules! constants {
        ($($name:ident)*; $($plural:ident $element:ident)*) => {
            $(pub const $name: Type = Type::$name;)*
            $(pub const $plural: Type = Type::$element.array();)*
        };
    }

    constants! {
        BOOL BYTEA CHAR FLOAT4 FLOAT8 INT2 INT2VECTOR INT4 INT8 NAME NODE_TREE OID OIDVECTOR PG_LSN REGPROC REGTYPE TEXT
        TIMESTAMPTZ VARCHAR XID;
        ACLS ACLITEM CHARS CHAR FLOAT4S FLOAT4 INT2S INT2 NAMES NAME OIDS OID TEXTS TEXT
    }
}

/// What can be written as a column's value.
trait Cell {
    fn into_value(self) -> Value;
}

macro_rules! cells {
    ($($plain:ty),*; $($ty:ty => |$cell:ident| $value:expr;)*) => {
        $(impl Cell for $plain {
            fn into_value(self) -> Value {
                self.into()
            }
        })*
        $(impl Cell for $ty {
            fn into_value(self) -> Value {
                let $cell = self;
                $value
            }
        })*
    };
}

cells! {
    Value, bool, i16, i32, i64, usize, Oid, f64, &str, String;
    u32 => |number| Value::Int(number.into());
    f32 => |number| Value::Float(number.into());
    char => |letter| Value::Int(letter as i64);
    &String => |text| Value::text(text);
}

impl<T: Cell> Cell for Option<T> {
    fn into_value(self) -> Value {
        self.map_or(Value::Null, Cell::into_value)
    }
}

/// An array, or NULL if it would be empty.
fn list<T: Cell>(items: impl IntoIterator<Item = T>) -> Value {
    let items: Vec<Value> = items.into_iter().map(Cell::into_value).collect();
    if items.is_empty() { Value::Null } else { Value::list(items) }
}

/// An `int2vector` or an `oidvector`.
fn vector<T: Cell>(items: impl IntoIterator<Item = T>) -> Value {
    surety_types::Array::vector(items.into_iter().map(Cell::into_value).collect()).into()
}

/// An array of `name=value`.
fn assignments(pairs: &[(String, String)]) -> Value {
    list(pairs.iter().map(|(name, value)| format!("{name}={value}")))
}

/// An OID for a numbered part of an object, which has none of its own.
fn part_oid(owner: Oid, position: usize) -> Oid {
    Oid(owner.0.wrapping_mul(1601).wrapping_add(position as u32))
}

macro_rules! listings {
    ($($name:ident: $variant:ident($definition:ty);)*) => {$(
        fn $name(cx: &Context) -> Vec<Arc<$definition>> {
            let pick = |object| if let Object::$variant(found) = object { Some(found) } else { None };
            cx.catalog.contents().into_iter().filter_map(pick).collect()
        }
    )*};
}

listings! {
    tables: Table(TableDef);
    stored_views: View(ViewDef);
    sequences: Sequence(SequenceDef);
}

/// Each item with each of its parts.
fn with_parts<T: Clone, I: IntoIterator>(items: Vec<T>, parts: impl Fn(&T) -> I) -> impl Iterator<Item = (T, I::Item)> {
    items.into_iter().flat_map(move |item| parts(&item).into_iter().map(move |part| (item.clone(), part)))
}

fn indexes(cx: &Context) -> impl Iterator<Item = (Arc<TableDef>, Arc<IndexDef>)> + use<> {
    with_parts(tables(cx), |table| table.indexes.clone())
}

fn constraints(cx: &Context) -> impl Iterator<Item = (Arc<TableDef>, Arc<ConstraintDef>)> + use<> {
    with_parts(tables(cx), |table| table.constraints.clone())
}

/// The positions of the columns that a constraint covers.
fn constrained_columns(table: &TableDef, constraint: &ConstraintDef) -> Vec<usize> {
    use crate::catalog::ConstraintKind::*;
    match &constraint.kind {
        NotNull { column } => vec![*column],
        Check(expr) => expr.columns_of(table.oid).collect(),
        PrimaryKey { index } | Unique { index } => {
            table.index(*index).and_then(|index| index.plain_columns()).unwrap_or_default()
        }
        ForeignKey(key) => key.columns.clone(),
    }
}

/// The columns that have a default or a generation expression.
fn columns_with_defaults(cx: &Context) -> impl Iterator<Item = (Arc<TableDef>, usize)> + use<> {
    let has_default = |(i, column): (usize, &ColumnDef)| column.default.expression().map(|_| i);
    with_parts(tables(cx), move |table| table.live_columns().filter_map(has_default).collect::<Vec<_>>())
}
