//! The functions and operators that take a `jsonpath`.

use std::cell::RefCell;
use std::rc::Rc;

use crate::functions::{lasting, ok, rows, ty::*};
use crate::json::path::{Evaluator, Path};
use crate::registry::{Registry, ScalarFn};
use crate::{Call, Json, Result, Value, Volatility, bail};

/// Most statements follow one path through many documents.
pub(super) fn parsed(text: &str) -> Result<Rc<Path>> {
    thread_local! {
        static LAST: RefCell<Option<(String, Rc<Path>)>> = const { RefCell::new(None) };
    }
    LAST.with_borrow_mut(|last| match last {
        Some((known, path)) if known == text => Ok(path.clone()),
        _ => Ok(last.insert((text.into(), Rc::new(Path::parse(text)?))).1.clone()),
    })
}

/// The operators have no variables, and hide errors.
fn is_silent(args: &[Value]) -> bool {
    args.get(3).is_none_or(Value::bool)
}

/// The items found, and whether the search got to its end without a hidden error.
fn search<const USES_ZONE: bool>(call: &Call, args: &[Value], limit: fn(&Path) -> usize) -> Result<(Vec<Json>, bool)> {
    let (path, no_variables, mut found) = (parsed(args[1].str())?, Json::Object([].into()), Vec::new());
    match Evaluator::new(&path, args[0].jsonb(), args.get(2).map_or(&no_variables, Value::jsonb), call.cx)?
        .using_zone(USES_ZONE)
        .run(&mut found, limit(&path))
    {
        Err(error) if !is_silent(args) || !Evaluator::is_suppressible(&error) => Err(error),
        outcome => Ok((found, outcome.is_ok())),
    }
}

fn all<const USES_ZONE: bool>(call: &Call, args: &[Value]) -> Result<Vec<Json>> {
    Ok(search::<USES_ZONE>(call, args, |_| usize::MAX)?.0)
}

/// `keyvalue` wraps what it finds, so a part of a document can be deeper than the whole.
fn document(item: Json) -> Result<Value> {
    ok(item.check_limits()?)
}

fn exists<const USES_ZONE: bool>(call: &Call, args: &[Value]) -> Result<Value> {
    let (found, complete) = search::<USES_ZONE>(call, args, |path| if path.strict { usize::MAX } else { 1 })?;
    ok(complete.then_some(!found.is_empty()))
}

fn is_match<const USES_ZONE: bool>(call: &Call, args: &[Value]) -> Result<Value> {
    match all::<USES_ZONE>(call, args)?[..] {
        [Json::Bool(flag)] => ok(flag),
        [Json::Null] => Ok(Value::Null),
        _ if is_silent(args) => Ok(Value::Null),
        _ => bail!(SINGLETON_SQL_JSON_ITEM_REQUIRED, "single boolean result is expected"),
    }
}

pub(super) fn register(r: &mut Registry) {
    r.scalar("@?", &[JSONB, JSONPATH], BOOL, exists::<false>);
    r.scalar("@@", &[JSONB, JSONPATH], BOOL, is_match::<false>);
    register_functions::<false>(r);
    register_functions::<true>(r);
}

fn register_functions<const USES_ZONE: bool>(r: &mut Registry) {
    let (suffix, volatility) = if USES_ZONE { ("_tz", Volatility::Stable) } else { ("", Volatility::Immutable) };
    let scalars: [(_, _, ScalarFn); 4] = [
        ("exists", BOOL, exists::<USES_ZONE>),
        ("match", BOOL, is_match::<USES_ZONE>),
        ("query_array", JSONB, |call, a| document(Json::Array(all::<USES_ZONE>(call, a)?.into()))),
        ("query_first", JSONB, |call, a| {
            all::<USES_ZONE>(call, a)?.into_iter().next().map_or(Ok(Value::Null), document)
        }),
    ];
    let (types, names, defaults) =
        ([JSONB, JSONPATH, JSONB, BOOL], ["target", "path", "vars", "silent"], ["{}", "false"]);
    for (name, result, body) in scalars {
        r.scalar(lasting(format!("jsonb_path_{name}{suffix}")), &types, result, body)
            .named(&names)
            .defaults(&defaults)
            .volatility = volatility;
    }
    r.set(lasting(format!("jsonb_path_query{suffix}")), &types, JSONB, |call, a| {
        rows(all::<USES_ZONE>(call, a)?.into_iter().map(document).collect::<Result<_>>()?)
    })
    .named(&names)
    .defaults(&defaults)
    .volatility = volatility;
}
