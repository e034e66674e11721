//! Between names and OIDs: the search path, visibility, and the names of types, roles and encodings.

use surety_types::{Kind, Oid, Result, Type, Value, codec};

use super::UTF8;
use crate::catalog::{self, NameClass, Object};
use crate::ir::SystemFunction as F;
use crate::pg_catalog::{find_relation, identity};
use crate::session::Context;

const OID: &[Type] = &[Type::OID];
const NAME: Type = Type::NAME;
const BOOL: Type = Type::BOOL;

macro_rules! to_reg {
    ($name:literal, $ty:ident) => {
        F::new($name, &[Type::TEXT], Type::$ty, |cx, args| find_quietly(cx, args[0].str(), Type::$ty)).stable()
    };
}

/// For the kinds of object that are all in `pg_catalog`, which is always searched.
const fn always_visible(name: &'static str) -> F {
    F::new(name, OID, BOOL, |_, _| Ok(true.into())).stable()
}

pub(super) static FUNCTIONS: &[F] = &[
    F::new("current_schema", &[], NAME, |cx, _| Ok(path(cx, false).into_iter().next().into())).stable(),
    F::new("current_schemas", &[BOOL], NAME.array(), |cx, args| Ok(Value::list(path(cx, args[0].bool())))).stable(),
    to_reg!("to_regclass", REGCLASS),
    to_reg!("to_regtype", REGTYPE),
    to_reg!("to_regnamespace", REGNAMESPACE),
    to_reg!("to_regrole", REGROLE),
    to_reg!("to_regproc", REGPROC),
    to_reg!("to_regprocedure", REGPROCEDURE),
    F::new("to_regtypemod", &[Type::TEXT], Type::INT4, |cx, args| {
        Ok(catalog::parse_type(cx, args[0].str())
            .ok()
            .map(|ty| if ty.has_domain() { -1 } else { ty.modifier() })
            .into())
    })
    .stable(),
    F::new("format_type", &[Type::OID, Type::INT4], Type::TEXT, format_type).stable().takes_null(),
    F::new("pg_table_is_visible", OID, BOOL, |cx, args| Ok(relation_is_visible(cx, args[0].oid()).into())).stable(),
    F::new("pg_type_is_visible", OID, BOOL, |cx, args| Ok(type_is_visible(cx, args[0].oid()).into())).stable(),
    F::new("pg_operator_is_visible", OID, BOOL, |cx, args| {
        Ok((!catalog::function_name(cx, args[0].oid()).contains('.')).into())
    })
    .stable(),
    always_visible("pg_opclass_is_visible"),
    always_visible("pg_opfamily_is_visible"),
    always_visible("pg_conversion_is_visible"),
    always_visible("pg_statistics_obj_is_visible"),
    always_visible("pg_ts_config_is_visible"),
    always_visible("pg_ts_dict_is_visible"),
    always_visible("pg_ts_parser_is_visible"),
    always_visible("pg_ts_template_is_visible"),
    // What `name[position]` is bound to.
    F::new("surety_name_byte", &[NAME, Type::INT4], Type::CHAR, |_, args| {
        let position = usize::try_from(args[1].int()).ok().filter(|&position| position <= catalog::MAX_NAME_BYTES);
        Ok(position.map(|at| args[0].str().as_bytes().get(at).map_or(0, |&byte| i64::from(byte))).into())
    })
    .stable(),
    always_visible("pg_collation_is_visible"),
    F::new("pg_my_temp_schema", &[], Type::OID, |cx, _| Ok(cx.catalog.temporary_schema().unwrap_or_default().into()))
        .stable(),
    F::new("pg_is_other_temp_schema", OID, BOOL, |cx, args| {
        let schema = args[0].oid();
        Ok((cx.catalog.is_temporary_schema(schema) && cx.catalog.temporary_schema() != Some(schema)).into())
    })
    .stable(),
    F::new("pg_get_userbyid", OID, NAME, |cx, args| match cx.catalog.row(args[0].oid()) {
        Some(Object::Role(role)) => Ok(Value::text(&role.name)),
        _ => Ok(format!("unknown (OID={})", args[0].oid()).into()),
    })
    .stable(),
    F::new("getdatabaseencoding", &[], NAME, |_, _| Ok("UTF8".into())).stable(),
    F::new("pg_encoding_to_char", &[Type::INT4], NAME, |_, args| {
        Ok(ENCODINGS.iter().find(|(number, _)| i64::from(*number) == args[0].int()).map_or("", |(_, name)| name).into())
    })
    .stable(),
    F::new("pg_char_to_encoding", &[NAME], Type::INT4, |_, args| {
        let bare = |name: &str| name.replace(['-', '_'], "").to_uppercase();
        Ok(ENCODINGS
            .iter()
            .find(|(_, name)| bare(name) == bare(args[0].str()))
            .map_or(-1, |&(number, _)| number)
            .into())
    })
    .stable(),
];

const ENCODINGS: [(i32, &str); 4] = [(0, "SQL_ASCII"), (UTF8, "UTF8"), (8, "LATIN1"), (24, "WIN1252")];

fn path(cx: &Context, implicit: bool) -> Vec<Value> {
    catalog::search_path(cx, implicit).into_iter().map(|schema| cx.catalog.name(schema).into()).collect()
}

/// NULL where the cast would fail, unless a type's name is malformed.
fn find_quietly(cx: &Context, name: &str, ty: Type) -> Result<Value> {
    if ty.kind() == Kind::RegType {
        surety_syntax::parse_type_name(name)?;
    }
    Ok(codec::parse_text(name, ty, cx).unwrap_or_default())
}

fn format_type(cx: &mut Context, args: &[Value]) -> Result<Value> {
    let Some(oid) = args[0].non_null().map(Value::oid) else { return Ok(Value::Null) };
    Ok(match (surety_types::Context::type_by_oid(cx, oid), args[1].non_null()) {
        (Some(ty), Some(modifier)) => ty.with_modifier(modifier.int() as i32).full_name(cx).into(),
        (Some(ty), None) => ty.name(cx).into(),
        (None, _) if oid == Oid(0) => "-".into(),
        (None, _) => "???".into(),
    })
}

fn relation_is_visible(cx: &Context, oid: Oid) -> Option<bool> {
    if let Some(relation) = identity::system_relation(oid) {
        return Some(find_relation(cx, None, relation.view.name) == Some(oid));
    }
    let relation = match cx.catalog.row(oid)? {
        Object::Composite(_) => return type_is_visible(cx, oid),
        other => other.into_relation()?,
    };
    let found = catalog::resolve(cx, NameClass::Relation, None, relation.name());
    Some(found == Some(oid) && find_relation(cx, None, relation.name()).is_none())
}

fn type_is_visible(cx: &Context, oid: Oid) -> Option<bool> {
    let owner = surety_types::Context::type_by_oid(cx, oid)?.owner();
    Some(owner.is_none_or(|owner| catalog::resolve_type(cx, None, &cx.catalog.name(owner)) == Some(owner)))
}
