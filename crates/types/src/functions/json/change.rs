//! What only `jsonb` has: tests of containment, and changed copies.

use crate::codec::into_string;
use crate::functions::{ok, ty::*};
use crate::json::edit::{Edit, edit};
use crate::json::position;
use crate::registry::Registry;
use crate::{Call, Json, Result, Value, bail, error};

fn keys(list: &Value) -> impl Iterator<Item = &str> {
    list.array().items().iter().filter_map(Value::non_null).map(Value::str)
}

fn flat(list: &Value) -> Result<&[Value]> {
    if list.array().dimensions().len() > 1 {
        bail!(ARRAY_SUBSCRIPT_ERROR, "wrong number of array subscripts");
    }
    Ok(list.array().items())
}

fn delete_keys(_: &Call, args: &[Value]) -> Result<Value> {
    let unwanted = if let Value::Array(_) = args[1] { flat(&args[1])? } else { &args[1..] };
    ok(args[0].jsonb().without_keys(&|key| unwanted.iter().any(|text| !text.is_null() && text.str() == key))?)
}

fn delete_item(_: &Call, args: &[Value]) -> Result<Value> {
    match args[0].jsonb() {
        Json::Array(items) => {
            let mut items = items.to_vec();
            if let Some(at) = position(args[1].int(), items.len()) {
                items.remove(at);
            }
            ok(Json::Array(items.into()))
        }
        Json::Object(_) => bail!(INVALID_PARAMETER_VALUE, "cannot delete from object using integer index"),
        _ => bail!(INVALID_PARAMETER_VALUE, "cannot delete from scalar"),
    }
}

/// Changes the document in `args[0]` at the path in `args[1]`.
fn at_path(args: &[Value], change: Edit) -> Result<Value> {
    let (document, path) = (args[0].jsonb(), flat(&args[1])?);
    let adds = !matches!(change, Edit::Delete | Edit::Replace(_));
    match change {
        Edit::Delete if document.is_scalar() => bail!(INVALID_PARAMETER_VALUE, "cannot delete path in scalar"),
        _ if document.is_scalar() => bail!(INVALID_PARAMETER_VALUE, "cannot set path in scalar"),
        _ if !adds && document.items().is_empty() && document.members().is_empty() => Ok(args[0].clone()),
        _ => ok(edit(document, path, change)?),
    }
}

fn set(args: &[Value], item: &Json) -> Result<Value> {
    at_path(args, if args[3].bool() { Edit::Set(item) } else { Edit::Replace(item) })
}

fn set_lax(_: &Call, args: &[Value]) -> Result<Value> {
    match (&args[2], args[4].non_null().map(Value::str)) {
        _ if [0, 1, 3].iter().any(|&at| args[at].is_null()) => Ok(Value::Null),
        (Value::Jsonb(item), Some(_)) => set(args, item),
        (_, Some("use_json_null")) => set(args, &Json::Null),
        (_, Some("delete_key")) => at_path(args, Edit::Delete),
        (_, Some("return_target")) => Ok(args[0].clone()),
        (_, Some("raise_exception")) => Err(error!(NULL_VALUE_NOT_ALLOWED, "JSON value must not be null")
            .with_detail("Exception was raised because null_value_treatment is \"raise_exception\".")
            .with_hint(
                "To avoid, either change the null_value_treatment argument or ensure that an SQL NULL is not passed.",
            )),
        _ => bail!(
            INVALID_PARAMETER_VALUE,
            "null_value_treatment must be \"delete_key\", \"return_target\", \"use_json_null\", or \"raise_exception\""
        ),
    }
}

fn pretty(_: &Call, args: &[Value]) -> Result<Value> {
    let mut out = Vec::new();
    args[0].jsonb().write(Some(0), &mut out)?;
    ok(into_string(out))
}

pub(super) fn register(r: &mut Registry) {
    r.scalar("@> jsonb_contains", &[JSONB, JSONB], BOOL, |_, a| ok(a[0].jsonb().contains(a[1].jsonb())));
    r.scalar("<@ jsonb_contained", &[JSONB, JSONB], BOOL, |_, a| ok(a[1].jsonb().contains(a[0].jsonb())));
    r.scalar("? jsonb_exists", &[JSONB, TEXT], BOOL, |_, a| ok(a[0].jsonb().has_key(a[1].str())));
    r.scalar("?| jsonb_exists_any", &[JSONB, TEXTS], BOOL, |_, a| ok(keys(&a[1]).any(|key| a[0].jsonb().has_key(key))));
    r.scalar("?& jsonb_exists_all", &[JSONB, TEXTS], BOOL, |_, a| ok(keys(&a[1]).all(|key| a[0].jsonb().has_key(key))));
    r.scalar("|| jsonb_concat", &[JSONB, JSONB], JSONB, |_, a| ok(a[0].jsonb().concatenated(a[1].jsonb())?));
    r.scalar("-", &[JSONB, TEXT], JSONB, delete_keys);
    r.scalar("jsonb_delete", &[JSONB, TEXT], JSONB, delete_keys).variadic();
    r.scalar("-", &[JSONB, TEXTS], JSONB, delete_keys);
    r.scalar("- jsonb_delete", &[JSONB, INT4], JSONB, delete_item);
    r.scalar("#- jsonb_delete_path", &[JSONB, TEXTS], JSONB, |_, a| at_path(a, Edit::Delete));
    let (types, names) = (
        [JSONB, TEXTS, JSONB, BOOL, TEXT],
        ["jsonb_in", "path", "replacement", "create_if_missing", "null_value_treatment"],
    );
    r.scalar("jsonb_set", &types[..4], JSONB, |_, a| set(a, a[2].jsonb())).named(&names[..4]).defaults(&["true"]);
    r.scalar("jsonb_set_lax", &types, JSONB, set_lax).named(&names).defaults(&["true", "use_json_null"]).takes_null();
    r.scalar("jsonb_insert", &types[..4], JSONB, |_, a| {
        at_path(a, Edit::Insert { item: a[2].jsonb(), after: a[3].bool() })
    })
    .named(&["jsonb_in", "path", "replacement", "insert_after"])
    .defaults(&["false"]);
    r.scalar("jsonb_pretty", &[JSONB], TEXT, pretty);
}
