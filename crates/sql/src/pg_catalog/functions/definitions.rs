//! The `pg_get_*` functions, which give definitions as SQL, and the functions that give comments.

use surety_types::{Kind, Oid, Result, RowShape, Rows, Type, Value};

use super::rows;
use crate::catalog::{self, Object};
use crate::ir::SystemFunction as F;
use crate::pg_catalog::deparse::{self, NodeTree};
use crate::pg_catalog::{find_relation, identity};
use crate::session::Context;

const OID: Type = Type::OID;
const TEXT: Type = Type::TEXT;
const BOOL: Type = Type::BOOL;
const INT4: Type = Type::INT4;
const NAME: Type = Type::NAME;

const fn text(name: &'static str, args: &'static [Type], body: crate::ir::SystemScalarFn) -> F {
    F::new(name, args, TEXT, body).stable()
}

/// The definition of a kind of object that Surety does not have. No OID is that of one, which gives NULL.
const fn absent(name: &'static str, args: &'static [Type]) -> F {
    text(name, args, |_, _| Ok(Value::Null))
}

macro_rules! expand_array {
    ($array:expr, $element:expr) => {{
        const COLUMNS: &[(&str, Type)] = &[("x", $element), ("n", INT4)];
        F::set("_pg_expandarray", &[$array], Type::RECORD, |_, args| Ok(numbered(&args[0], COLUMNS)))
            .stable()
            .returning(COLUMNS)
    }};
}

const EXTENSION_COLUMNS: &[(&str, Type)] = &[("name", NAME), ("default_version", TEXT), ("comment", TEXT)];

pub(super) static FUNCTIONS: &[F] = &[
    text("pg_get_expr", &[Type::NODE_TREE, OID], expression),
    text("pg_get_expr", &[Type::NODE_TREE, OID, BOOL], expression),
    text("pg_get_indexdef", &[OID], index),
    text("pg_get_indexdef", &[OID, INT4, BOOL], index),
    text("pg_get_constraintdef", &[OID], constraint),
    text("pg_get_constraintdef", &[OID, BOOL], constraint),
    text("pg_get_viewdef", &[OID], view),
    text("pg_get_viewdef", &[OID, BOOL], view),
    text("pg_get_viewdef", &[OID, INT4], view),
    text("pg_get_viewdef", &[TEXT], view),
    text("pg_get_viewdef", &[TEXT, BOOL], view),
    text("pg_get_triggerdef", &[OID], trigger),
    text("pg_get_triggerdef", &[OID, BOOL], trigger),
    F::new("pg_trigger_depth", &[], INT4, |cx, _| Ok(cx.pending.trigger_depth.into())).stable(),
    absent("pg_get_ruledef", &[OID]),
    absent("pg_get_ruledef", &[OID, BOOL]),
    F::set("pg_available_extensions", &[], Type::RECORD, |_, _| {
        let shape = surety_types::RowShape::named(EXTENSION_COLUMNS);
        let available = crate::extensions::AVAILABLE.iter().map(|each| [each.name, each.version, each.comment]);
        Ok(rows(available.map(|texts| Value::record(shape.clone(), texts.map(Value::text).into())).collect()))
    })
    .returning(EXTENSION_COLUMNS),
    absent("pg_get_partkeydef", &[OID]),
    absent("pg_get_partition_constraintdef", &[OID]),
    absent("pg_get_statisticsobjdef", &[OID]),
    absent("pg_get_statisticsobjdef_columns", &[OID]),
    F::set("pg_partition_ancestors", &[Type::REGCLASS], Type::REGCLASS, |_, _| Ok(rows(vec![])))
        .returning(&[("relid", Type::REGCLASS)]),
    F::new("pg_relation_is_publishable", &[Type::REGCLASS], BOOL, |cx, args| {
        let is_lasting = |table: &catalog::TableDef| table.persistence == catalog::Persistence::Permanent;
        Ok(cx.catalog.table(args[0].oid()).is_some_and(|table| is_lasting(&table)).into())
    })
    .stable(),
    text("pg_tablespace_location", &[OID], |_, _| Ok("".into())),
    text("obj_description", &[OID], comment),
    text("obj_description", &[OID, NAME], comment),
    text("shobj_description", &[OID, NAME], comment),
    text("col_description", &[OID, INT4], |cx, args| {
        let column = usize::try_from(args[1].int()).ok().filter(|&number| number <= catalog::MAX_COLUMNS);
        Ok(column
            .and_then(|number| cx.catalog.comment(args[0].oid(), number.checked_sub(1)))
            .map(|text| Value::text(&text))
            .into())
    }),
    expand_array!(Type::INT2VECTOR, Type::INT2),
    expand_array!(Type::INT2.array(), Type::INT2),
    expand_array!(Type::OIDVECTOR, OID),
    expand_array!(OID.array(), OID),
    expand_array!(INT4.array(), INT4),
    expand_array!(TEXT.array(), TEXT),
];

/// Whether the last argument asks for the pretty style. A number there is a line width, which implies it.
fn is_pretty(args: &[Value], position: usize) -> bool {
    args.get(position).is_some_and(|flag| *flag != Value::Bool(false))
}

fn expression(cx: &mut Context, args: &[Value]) -> Result<Value> {
    match NodeTree::parse(args[0].str()) {
        Some(tree) => tree.print(cx, is_pretty(args, 2)).map(Value::from),
        None => Ok(Value::Null),
    }
}

fn index(cx: &mut Context, args: &[Value]) -> Result<Value> {
    let Some((table, Object::Index(index))) = deparse::with_table(cx, args[0].oid()) else { return Ok(Value::Null) };
    match args.get(1).map_or(0, Value::int) {
        0 => deparse::index(cx, &table, &index, is_pretty(args, 2)),
        ..0 => Ok(String::new()),
        number => deparse::index_column(cx, &table, &index, number as usize - 1, is_pretty(args, 2)),
    }
    .map(Value::from)
}

fn constraint(cx: &mut Context, args: &[Value]) -> Result<Value> {
    let Some((table, Object::Constraint(rule))) = deparse::with_table(cx, args[0].oid()) else {
        return Ok(Value::Null);
    };
    deparse::constraint(cx, &table, &rule, is_pretty(args, 1)).map(Value::from)
}

fn trigger(cx: &mut Context, args: &[Value]) -> Result<Value> {
    let Some((table, Object::Trigger(trigger))) = deparse::with_table(cx, args[0].oid()) else {
        return Ok(Value::Null);
    };
    deparse::trigger::definition(cx, &table, &trigger, is_pretty(args, 1)).map(Value::from)
}

fn view(cx: &mut Context, args: &[Value]) -> Result<Value> {
    let oid = match &args[0] {
        Value::Text(name) => catalog::reg_oid(cx, Kind::RegClass, name.as_str())?,
        other => other.oid(),
    };
    deparse::view(cx, oid, is_pretty(args, 1)).map(Value::from)
}

/// The second argument, if any, names the catalog that lists the object.
fn comment(cx: &mut Context, args: &[Value]) -> Result<Value> {
    let wanted: Option<Option<Oid>> = args.get(1).map(|name| find_relation(cx, Some("pg_catalog"), name.str()));
    let object =
        cx.catalog.row(args[0].oid()).filter(|found| wanted.is_none_or(|oid| oid == Some(identity::catalog_of(found))));
    Ok(object.and_then(|object| cx.catalog.comment(object.oid(), None)).map(|text| Value::text(&text)).into())
}

fn numbered(array: &Value, columns: &[(&str, Type)]) -> Rows {
    let shape = RowShape::named(columns);
    let record = |(item, number): (&Value, i64)| Value::record(shape.clone(), vec![item.clone(), number.into()]);
    rows(array.array().items().iter().zip(1..).map(record).collect())
}
