//! The sizes of relations and databases, in bytes.

use surety_types::{Oid, Result, Type, Value, bail};

use crate::catalog::{self, LockMode, NameClass, Object, Relation};
use crate::ir::SystemFunction as F;
use crate::pg_catalog::identity::system_relation;
use crate::session::Context;
use crate::store::files;

const RELATION: &[Type] = &[Type::REGCLASS];
const INT8: Type = Type::INT8;

pub(super) static FUNCTIONS: &[F] = &[
    F::new("pg_relation_size", RELATION, INT8, |cx, args| measure(cx, args, |size| size.main)),
    F::new("pg_relation_size", &[Type::REGCLASS, Type::TEXT], INT8, |cx, args| match args[1].str() {
        "main" => measure(cx, args, |size| size.main),
        "fsm" | "vm" | "init" => measure(cx, args, |_| 0),
        _ => bail!(INVALID_PARAMETER_VALUE, "invalid fork name"),
    }),
    F::new("pg_table_size", RELATION, INT8, |cx, args| measure(cx, args, |size| size.main + size.out_of_line)),
    F::new("pg_indexes_size", RELATION, INT8, |cx, args| measure(cx, args, |size| size.indexes)),
    F::new("pg_total_relation_size", RELATION, INT8, |cx, args| measure(cx, args, Size::total)),
    F::new("pg_database_size", &[Type::NAME], INT8, |cx, args| {
        let found = cx.catalog.find(NameClass::Database, Oid(0), args[0].str());
        database_size(cx, found.ok_or_else(|| catalog::undefined_database(args[0].str()))?)
    }),
    F::new("pg_database_size", &[Type::OID], INT8, |cx, args| match cx.catalog.row(args[0].oid()) {
        Some(Object::Database(database)) => database_size(cx, database.oid),
        _ => bail!(UNDEFINED_OBJECT, "database with OID {} does not exist", args[0].oid()),
    }),
    F::new("pg_relation_filenode", RELATION, Type::OID, |cx, args| {
        Ok(cx.catalog.relation(args[0].oid()).and_then(|found| found.file()).map(|file| Oid(file.0 as u32)).into())
    })
    .stable(),
];

#[derive(Clone, Copy, Default)]
struct Size {
    main: i64,
    out_of_line: i64,
    indexes: i64,
}

impl Size {
    fn of(cx: &Context, relation: &Relation) -> Result<Size> {
        let mut size = Size::default();
        match relation {
            Relation::Table(table) => {
                let heap = files::heap(cx, table)?;
                (size.main, size.out_of_line) = (files::bytes(heap.pages()), files::bytes(heap.overflow_pages()));
                for index in table.maintained_indexes() {
                    size.indexes += files::bytes(files::tree(cx, index)?.pages());
                }
            }
            Relation::Index(index) if index.state == crate::catalog::IndexState::Declared => {}
            Relation::Index(index) => size.main = files::bytes(files::tree(cx, index)?.pages()),
            Relation::Sequence(_) => size.main = files::bytes(1),
            Relation::View(_) => {}
        }
        Ok(size)
    }

    fn total(self) -> i64 {
        self.main + self.out_of_line + self.indexes
    }
}

/// NULL if there is no such relation.
fn measure(cx: &mut Context, args: &[Value], part: fn(Size) -> i64) -> Result<Value> {
    let oid = args[0].oid();
    // An index's file is replaced under its table's lock.
    if let Some(Object::Index(index)) = cx.catalog.row(oid) {
        catalog::lock(cx, index.table, LockMode::AccessShare)?;
    }
    catalog::lock(cx, oid, LockMode::AccessShare)?;
    match cx.catalog.relation(oid) {
        Some(relation) => Ok(part(Size::of(cx, &relation)?).into()),
        None => Ok(system_relation(oid).map(|_| 0).into()),
    }
}

/// It takes no locks, so a table whose file goes meanwhile counts as empty.
fn database_size(cx: &Context, database: Oid) -> Result<Value> {
    if !cx.has_privileges_of(catalog::READ_ALL_STATS) {
        crate::access::require(cx, database, catalog::Privileges::CONNECT)?;
    }
    let contents = cx.catalog.referrers(database).into_iter().flat_map(|schema| cx.catalog.referrers(schema.oid()));
    let owners = contents.filter_map(Object::into_relation).filter(|relation| !matches!(relation, Relation::Index(_)));
    Ok(owners.map(|relation| Size::of(cx, &relation).map_or(0, Size::total)).sum::<i64>().into())
}
