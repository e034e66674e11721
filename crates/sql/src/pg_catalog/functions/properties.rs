//! Small facts about types, relations and the grammar, which tools ask for.

use surety_types::{Oid, Result, RowShape, Rows, Type, Value};

use super::rows;
use crate::catalog::TriggerOperation::{Delete, Insert, Update};
use crate::catalog::{self, LockMode, Object, Relation};
use crate::ir::SystemFunction as F;
use crate::pg_catalog::identity;
use crate::pg_catalog::tables::information_schema::{
    character_bytes, datetime_precision, maximum_length, numeric_facts,
};
use crate::session::Context;

const BOOL: Type = Type::BOOL;
const INT4: Type = Type::INT4;
const TEXT: Type = Type::TEXT;
const REGCLASS: Type = Type::REGCLASS;
const KEYWORD: &[(&str, Type)] =
    &[("word", TEXT), ("catcode", Type::CHAR), ("barelabel", BOOL), ("catdesc", TEXT), ("baredesc", TEXT)];
/// The bits of UPDATE, INSERT and DELETE in the result of `pg_relation_is_updatable`.
const ALL_WRITES: i32 = 28;

/// A helper of `information_schema` that takes a type's OID and modifier.
macro_rules! of_type {
    ($name:literal, $fact:expr) => {
        F::new($name, &[Type::OID, INT4], INT4, |_, args| {
            let fact: fn(Type) -> Option<i64> = $fact;
            Ok(Type::from_oid(args[0].oid()).and_then(|ty| fact(ty.with_modifier(args[1].int() as i32))).into())
        })
        .stable()
    };
}

pub(super) static FUNCTIONS: &[F] = &[
    F::set("pg_get_keywords", &[], Type::RECORD, |_, _| Ok(keywords())).stable().returning(KEYWORD),
    of_type!("_pg_char_max_length", |ty| Some(maximum_length(ty)? as i64)),
    of_type!("_pg_char_octet_length", |ty| Some(character_bytes(ty)? as i64)),
    of_type!("_pg_numeric_precision", |ty| numeric_facts(ty).0.map(i64::from)),
    of_type!("_pg_numeric_precision_radix", |ty| numeric_facts(ty).1.map(i64::from)),
    of_type!("_pg_numeric_scale", |ty| numeric_facts(ty).2.map(i64::from)),
    of_type!("_pg_datetime_precision", |ty| datetime_precision(ty).map(i64::from)),
    F::new("pg_basetype", &[Type::REGTYPE], Type::REGTYPE, |cx, args| {
        Ok(surety_types::Context::type_by_oid(cx, args[0].oid()).map(|ty| ty.underlying().declared_oid()).into())
    })
    .stable(),
    F::new("pg_relation_is_updatable", &[REGCLASS, BOOL], INT4, |cx, args| {
        let view = cx.catalog.as_table(args[0].oid()).filter(|_| args[1].is_true());
        let by_trigger = [(Update, 4), (Insert, 8), (Delete, 16)]
            .into_iter()
            .filter(|&(operation, _)| view.as_ref().is_some_and(|view| view.has_instead(operation)));
        Ok(if is_updatable(cx, args[0].oid(), None)? { ALL_WRITES } else { by_trigger.map(|(_, bit)| bit).sum() }
            .into())
    })
    .stable(),
    F::new("pg_column_is_updatable", &[REGCLASS, Type::INT2, BOOL], BOOL, |cx, args| {
        let Ok(position) = usize::try_from(args[1].int() - 1) else { return Ok(false.into()) };
        Ok(is_updatable(cx, args[0].oid(), Some(position))?.into())
    })
    .stable(),
    F::new("pg_index_has_property", &[REGCLASS, TEXT], BOOL, |cx, args| {
        let is_index = matches!(cx.catalog.row(args[0].oid()), Some(Object::Index(_)));
        let has = match args[1].str().to_ascii_lowercase().as_str() {
            "index_scan" | "backward_scan" => Some(true),
            "bitmap_scan" | "clusterable" => Some(false),
            _ => None,
        };
        Ok(has.filter(|_| is_index).into())
    })
    .stable(),
    F::set("pg_partition_tree", &[REGCLASS], Type::RECORD, |_, _| Ok(rows(Vec::new()))).returning(&[
        ("relid", REGCLASS),
        ("parentrelid", REGCLASS),
        ("isleaf", BOOL),
        ("level", INT4),
    ]),
    F::new("pg_index_column_has_property", &[REGCLASS, INT4, TEXT], BOOL, |cx, args| {
        Ok(column_property(cx, args).into())
    })
    .stable(),
    F::new("pg_describe_object", &[Type::OID, Type::OID, INT4], TEXT, |cx, args| {
        let (oid, column) = (args[1].oid(), usize::try_from(args[2].int() - 1).ok());
        let is_listed = cx.catalog.row(oid).is_some_and(|object| identity::catalog_of(&object) == args[0].oid());
        Ok(crate::ddl::describe_object(cx, oid, column).filter(|_| is_listed).into())
    })
    .stable(),
    F::new("pg_partition_root", &[REGCLASS], REGCLASS, |_, _| Ok(Value::Null)).stable(),
    F::new("pg_relation_filepath", &[REGCLASS], TEXT, |cx, args| {
        Ok(cx
            .catalog
            .relation(args[0].oid())
            .and_then(|found| found.file())
            .map(|file| format!("data/{}", file.0))
            .into())
    })
    .stable(),
];

fn keywords() -> Rows {
    let shape = RowShape::named(KEYWORD);
    let record = |(word, category, is_label): (&str, char, bool)| {
        let description = match category {
            'U' => "unreserved",
            'C' => "unreserved (cannot be function or type name)",
            'T' => "reserved (can be function or type name)",
            _ => "reserved",
        };
        let label = if is_label { "can be bare label" } else { "requires AS" };
        Value::record(
            shape.clone(),
            vec![word.into(), Value::Int(category as i64), is_label.into(), description.into(), label.into()],
        )
    };
    rows(surety_syntax::keywords().map(record).collect())
}

/// Whether INSERT, UPDATE and DELETE work on the relation, or on one of its columns.
pub(in crate::pg_catalog) fn is_updatable(cx: &mut Context, oid: Oid, column: Option<usize>) -> Result<bool> {
    if matches!(cx.catalog.row(oid), Some(Object::View(_))) {
        catalog::lock(cx, oid, LockMode::AccessShare)?;
    }
    match cx.catalog.row(oid).and_then(Object::into_relation) {
        Some(Relation::View(view)) => crate::bind::is_updatable(cx, &view, column),
        Some(Relation::Table(table)) => Ok(table.materialized.is_none()),
        _ => Ok(false),
    }
}

fn column_property(cx: &Context, args: &[Value]) -> Option<bool> {
    let Object::Index(index) = cx.catalog.row(args[0].oid())? else { return None };
    let key = index.columns.get(usize::try_from(args[1].int() - 1).ok()?)?;
    Some(match args[2].str().to_ascii_lowercase().as_str() {
        "asc" => !key.descending,
        "desc" => key.descending,
        "nulls_first" => key.nulls_first,
        "nulls_last" => !key.nulls_first,
        "orderable" | "search_array" | "search_nulls" => true,
        "distance_orderable" | "returnable" => false,
        _ => return None,
    })
}
