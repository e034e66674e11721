//! The system relations, grouped by subject.

/// Defines `VIEWS`. Each relation names what it has a row for, then its columns with their values. A column without
/// a value is NULL. The columns after `by` are its [`Definition::keys`].
macro_rules! relations {
    ($schema:literal; $(
        $name:ident($cx:pat_param $(, $focus:ident by $($key:ident),*)?) for $item:pat in $items:expr => {
            $($column:ident: $ty:ident $(= $value:expr)?,)*
        }
    )*) => {
        pub(super) static VIEWS: &[Definition] = &[$({
            fn read($cx: &mut Context, request: Request) -> surety_types::Result<Vec<Vec<Value>>> {
                $(let $focus = request.focus;)?
                let (mut rows, width) = (Vec::new(), request.wanted.iter().filter(|&&is_wanted| is_wanted).count());
                for $item in $items {
                    let (mut wanted, mut row) = (request.wanted.iter(), Vec::with_capacity(width));
                    $(if wanted.next() != Some(&false) {
                        row.push(relations!(@cell $($value)?));
                    })*
                    rows.push(row);
                }
                Ok(rows)
            }
            let columns = &[$((stringify!($column), column_type::$ty)),*];
            let view = SystemView { schema: $schema, name: stringify!($name), columns, rows: |cx| read(cx, Request::ALL) };
            Definition { view, keys: &[$($(stringify!($key)),*)?], read }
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
mod derived;
mod extensions;
mod grants;
pub(super) mod information_schema;
mod roles;
mod summaries;
mod triggers;
mod type_usage;
mod types;
mod usage;

use std::sync::{Arc, LazyLock};

use surety_types::{Oid, Result, Value};

pub(super) use self::builtin::{LANGUAGES, special_operator_class};
pub(super) use self::cluster::TABLESPACES;
use super::acl_items::stored_value as stored_acl;
use crate::catalog::{ColumnDef, ConstraintDef, IndexDef, NameClass, Object, SequenceDef, TableDef};
use crate::ir::SystemView;
use crate::session::Context;

/// A relation that can make just the rows and columns that a query needs.
pub struct Definition {
    view: SystemView,
    /// The columns that hold the OID or the name of the object that a row is about, or is a part of.
    keys: &'static [&'static str],
    read: fn(&mut Context, Request) -> Result<Vec<Vec<Value>>>,
}

impl Definition {
    pub fn of(view: &SystemView) -> Option<&'static Definition> {
        definitions().find(|definition| std::ptr::eq(&definition.view, view))
    }

    pub fn is_key(&self, column: usize) -> bool {
        self.keys.contains(&self.view.columns[column].0)
    }

    /// With the value of a key column, the rows that have it, and perhaps a few more. Columns that are not `wanted`
    /// are left out.
    pub fn read(&self, cx: &mut Context, key: Option<&Value>, wanted: &[bool]) -> Result<Vec<Vec<Value>>> {
        let focus = match key {
            Some(Value::Null) => return Ok(Vec::new()),
            Some(oid @ Value::Int(_)) => Focus::Oid(oid.oid()),
            Some(Value::Text(name)) => Focus::Name(name.significant()),
            _ => Focus::All,
        };
        (self.read)(cx, Request { focus, wanted })
    }
}

#[derive(Clone, Copy)]
struct Request<'a> {
    focus: Focus<'a>,
    /// By position. Columns past its end are wanted.
    wanted: &'a [bool],
}

impl Request<'_> {
    const ALL: Self = Request { focus: Focus::All, wanted: &[] };
}

/// The objects whose rows are asked for.
#[derive(Clone, Copy)]
enum Focus<'a> {
    All,
    Oid(Oid),
    Name(&'a str),
}

impl Focus<'_> {
    fn admits(self, oid: Oid, name: &str) -> bool {
        match self {
            Focus::All => true,
            Focus::Oid(wanted) => wanted == oid,
            Focus::Name(wanted) => wanted == name,
        }
    }

    /// The relations and types in focus. An index or a constraint brings its table, and an array type its element.
    fn objects(self, cx: &Context) -> Vec<Object> {
        let mut found = match self {
            Focus::All => return cx.catalog.contents(),
            Focus::Name(name) => {
                [NameClass::Relation, NameClass::Type].map(|class| cx.catalog.named(class, name)).concat()
            }
            Focus::Oid(oid) => match cx.catalog.object(Oid(oid.0 & !1)) {
                Some(Object::Trigger(trigger)) => Vec::from_iter(cx.catalog.object(trigger.table)),
                Some(Object::Constraint(rule)) => Vec::from_iter(cx.catalog.object(rule.table)),
                Some(Object::Index(index)) => {
                    cx.catalog.object(index.table).into_iter().chain([Object::Index(index)]).collect()
                }
                other => Vec::from_iter(other),
            },
        };
        let is_local = |schema| matches!(cx.catalog.row(schema), Some(Object::Schema(found)) if found.database == cx.catalog.database());
        found.retain(|object| is_local(object.namespace()));
        found
    }
}

fn definitions() -> impl Iterator<Item = &'static Definition> {
    let groups = [classes::VIEWS, types::VIEWS, builtin::VIEWS, cluster::VIEWS, dependencies::VIEWS, summaries::VIEWS];
    groups
        .into_iter()
        .chain([derived::VIEWS, type_usage::VIEWS])
        .chain([extensions::VIEWS])
        .chain([triggers::VIEWS, triggers::standard::views(), information_schema::VIEWS, usage::VIEWS])
        .chain([roles::VIEWS, grants::VIEWS, grants::standard::views()])
        .flatten()
}

/// Relations that have the rows of another, since the system's tables have no files.
const SYNONYMS: [(&str, &str); 3] = [
    ("pg_stat_all_tables", "pg_stat_user_tables"),
    ("pg_stat_all_indexes", "pg_stat_user_indexes"),
    ("pg_statio_all_tables", "pg_statio_user_tables"),
];

pub fn views() -> impl Iterator<Item = &'static SystemView> {
    static COPIES: LazyLock<Vec<SystemView>> = LazyLock::new(|| {
        let copy = |&(name, original): &(&'static str, &str)| {
            definitions().find(|found| found.view.name == original).map(|found| SystemView { name, ..found.view })
        };
        SYNONYMS.iter().filter_map(copy).collect()
    });
    definitions().map(|definition| &definition.view).chain(absent::VIEWS).chain(COPIES.iter())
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
        fn $name(cx: &Context, focus: Focus) -> Vec<Arc<$definition>> {
            let pick = |object| if let Object::$variant(found) = object { Some(found) } else { None };
            focus.objects(cx).into_iter().filter_map(pick).collect()
        }
    )*};
}

listings! {
    tables: Table(TableDef);
    domains: Domain(crate::catalog::DomainDef);
    enums: Enum(crate::catalog::EnumDef);
    sequences: Sequence(SequenceDef);
}

/// Each item with each of its parts.
fn with_parts<T: Clone, I: IntoIterator>(items: Vec<T>, parts: impl Fn(&T) -> I) -> impl Iterator<Item = (T, I::Item)> {
    items.into_iter().flat_map(move |item| parts(&item).into_iter().map(move |part| (item.clone(), part)))
}

fn indexes(cx: &Context, focus: Focus) -> impl Iterator<Item = (Arc<TableDef>, Arc<IndexDef>)> + use<> {
    with_parts(tables(cx, focus), |table| table.all_indexes().cloned().collect::<Vec<_>>())
}

fn constraints(cx: &Context, focus: Focus) -> impl Iterator<Item = (Arc<TableDef>, Arc<ConstraintDef>)> + use<> {
    with_parts(tables(cx, focus), |table| table.constraints.clone())
}

/// The constraints of tables, then those of domains, each with whether it is a domain's.
fn all_constraints(
    cx: &Context,
    focus: Focus,
) -> impl Iterator<Item = ((Arc<TableDef>, Arc<ConstraintDef>), bool)> + use<> {
    // A domain's constraint has `conrelid` 0.
    let domains = domains(cx, if matches!(focus, Focus::Oid(Oid(0))) { Focus::All } else { focus })
        .iter()
        .map(|domain| Arc::new(cx.catalog.domain_as_table(domain)))
        .collect();
    let of_domains = with_parts(domains, |domain: &Arc<TableDef>| domain.constraints.clone());
    constraints(cx, focus).zip(std::iter::repeat(false)).chain(of_domains.zip(std::iter::repeat(true)))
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
fn columns_with_defaults(cx: &Context, focus: Focus) -> impl Iterator<Item = (Arc<TableDef>, usize)> + use<> {
    let has_default = |(i, column): (usize, &ColumnDef)| column.default.expression().map(|_| i);
    let relations = focus.objects(cx).into_iter().filter_map(Object::into_relation);
    let tables: Vec<_> = relations.filter_map(|relation| cx.catalog.as_table(relation.oid())).collect();
    with_parts(tables, move |table| table.live_columns().filter_map(has_default).collect::<Vec<_>>())
}
