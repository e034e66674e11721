//! Evaluates the SQL standard's JSON constructs. The first argument is the [`SqlJson`], and the operands follow.

use std::collections::BTreeSet;

use super::build::{build_array, build_object};
use super::query::parsed;
use super::{Part, populate};
use crate::functions::{ok, ty::*};
use crate::json::convert::{to_jsonb, to_key};
use crate::json::parse::{self, Node};
use crate::json::path::{Evaluator, Moment};
use crate::json::standard::{Fallback, Form, SqlJson, Wrapper};
use crate::{Call, Category, Error, Json, Kind, Result, Text, TimeZone, Type, Value, bail, codec, error};

pub(crate) fn evaluate(call: &Call, args: &[Value]) -> Result<Value> {
    let (construct, args) = (SqlJson::from_number(args[0].int()), &args[1..]);
    let call = &Call { arg_types: &call.arg_types[1..], ..*call };
    match construct.form {
        Form::Object | Form::Array => build(construct, call, args),
        _ if args[0].is_null() => Ok(Value::Null),
        Form::Parse if has_repeated_key(&parse::parse(args[0].str())?)? => Err(repeated_key(String::new())),
        Form::Parse => Ok(args[0].clone()),
        form if form.is_test() => test(construct, &args[0]),
        _ if args[1].is_null() => Ok(Value::Null),
        _ => match follow(construct, call, args) {
            Ok(Some(result)) => Ok(result),
            Ok(None) if construct.on_empty == Fallback::Error => {
                bail!(NO_SQL_JSON_ITEM, "no SQL/JSON item found for specified path")
            }
            Ok(None) => stand_in(construct.on_empty, call, &args[2]),
            Err(error) if construct.on_error == Fallback::Error || !error.state.to_string().starts_with("22") => {
                Err(error)
            }
            Err(_) if construct.form == Form::Exists && construct.on_error == Fallback::Unstated => ok(false),
            Err(_) => stand_in(construct.on_error, call, &args[3]),
        },
    }
}

fn repeated_key(shown: String) -> Error {
    error!(DUPLICATE_JSON_OBJECT_KEY_VALUE, "duplicate JSON object key value{shown}")
}

fn build(construct: SqlJson, call: &Call, args: &[Value]) -> Result<Value> {
    let width = if construct.form == Form::Object { 2 } else { 1 };
    let (mut kept, mut types, mut keys) = (Vec::new(), Vec::new(), BTreeSet::new());
    for (member, member_types) in args.chunks(width).zip(call.arg_types.chunks(width)) {
        if construct.unique_keys && !member[0].is_null() {
            let key = to_key(&member[0], member_types[0], call.cx)?;
            if let Some(key) = keys.replace(key) {
                let shown = format!(": {}", Json::String(Text::new(&key)));
                return Err(repeated_key(if call.result.is(JSON) { shown } else { String::new() }));
            }
        }
        let lacks_key = width == 2 && member[0].is_null();
        if lacks_key || !(construct.absent_on_null && member[width - 1].is_null()) {
            kept.extend_from_slice(member);
            types.extend_from_slice(member_types);
        }
    }
    let call = &Call { arg_types: &types, ..*call };
    if width == 2 { build_object(call, &kept) } else { build_array(call, &kept) }
}

fn has_repeated_key(document: &Node) -> Result<bool> {
    let mut waiting = vec![document];
    while let Some(node) = waiting.pop() {
        let mut keys = BTreeSet::new();
        for [key, value] in node.members() {
            if !keys.insert(key.unquoted()?) {
                return Ok(true);
            }
            waiting.push(value);
        }
        waiting.extend(node.items());
    }
    Ok(false)
}

fn test(construct: SqlJson, value: &Value) -> Result<Value> {
    let found = match value {
        Value::Jsonb(json) => json.type_name(),
        text => match parse::parse(text.str()) {
            Ok(node) if construct.unique_keys && has_repeated_key(&node)? => return ok(false),
            Ok(node) => node.type_name(),
            Err(error) if error.state.to_string().starts_with("22") => return ok(false),
            Err(error) => return Err(error),
        },
    };
    ok(match construct.form {
        Form::IsObject => found == "object",
        Form::IsArray => found == "array",
        Form::IsScalar => found != "object" && found != "array",
        _ => true,
    })
}

/// `None` if the path finds nothing.
fn follow(construct: SqlJson, call: &Call, args: &[Value]) -> Result<Option<Value>> {
    let variable = |(pair, types): (&[Value], &[Type])| {
        let value = match &pair[1] {
            moment if !moment.is_null() && types[1].category() == Category::DateTime => {
                Moment::new(moment.clone(), types[1], Some(TimeZone::utc()), call.cx)?.into()
            }
            other => to_jsonb(other, types[1], call.cx)?,
        };
        Ok((Text::new(pair[0].str()), value))
    };
    // Of two variables with one name the first counts.
    let passed = args[4..].chunks(2).zip(call.arg_types[4..].chunks(2)).rev();
    let variables = Json::object(passed.map(variable).collect::<Result<_>>()?);
    let (path, mut found) = (parsed(args[1].str())?, Vec::new());
    let limit = if construct.form == Form::Exists && !path.strict { 1 } else { usize::MAX };
    Evaluator::new(&path, args[0].jsonb(), &variables, call.cx)?
        .using_zone(true)
        .run_keeping_moments(&mut found, limit)?;
    if construct.form != Form::Value || call.result.is(JSON) || call.result.is(JSONB) {
        found.iter_mut().for_each(Moment::flatten);
    }
    let result = match (construct.form, construct.wrapper, found.as_slice()) {
        (Form::Exists, ..) => ok(!found.is_empty()),
        (_, _, []) => return Ok(None),
        (Form::Value, _, [Json::Null]) => Ok(Value::Null),
        (Form::Value, _, [only]) if only.is_scalar() => match only {
            _ if call.result.is(JSON) || call.result.is(JSONB) => convert(call, only),
            Json::String(text) => codec::parse_text(text, call.result, call.cx),
            Json::Moment(moment) => codec::parse_text(&moment.sql_text(call.cx)?, call.result, call.cx),
            Json::Bool(flag) => codec::parse_text(if *flag { "t" } else { "f" }, call.result, call.cx),
            _ => codec::parse_text(&only.to_string(), call.result, call.cx),
        },
        (Form::Value, _, items) => {
            let message = "JSON path expression in JSON_VALUE must return single scalar item";
            match items {
                [_] => bail!(SQL_JSON_SCALAR_REQUIRED, "{message}"),
                _ => bail!(MORE_THAN_ONE_SQL_JSON_ITEM, "{message}"),
            }
        }
        (_, Wrapper::Always, _) | (_, Wrapper::Conditional, [_, _, ..]) => {
            convert(call, &Json::Array(found.into()).check_limits()?)
        }
        (_, _, [Json::String(text)]) if construct.omit_quotes => codec::parse_text(text, call.result, call.cx),
        (_, _, [only]) => convert(call, &only.clone().check_limits()?),
        _ => Err(error!(
            MORE_THAN_ONE_SQL_JSON_ITEM,
            "JSON path expression in JSON_QUERY must return single item when no wrapper is requested"
        )
        .with_hint("Use the WITH WRAPPER clause to wrap SQL/JSON items into an array.")),
    };
    result.map(Some)
}

/// An item as a value of the RETURNING type. A string keeps its quotes.
fn convert(call: &Call, item: &Json) -> Result<Value> {
    match (call.result.kind(), item) {
        (Kind::Jsonb, _) => ok(item.clone()),
        (Kind::Array | Kind::Composite, Json::Array(_) | Json::Object(_)) => {
            populate::convert(Part::Jsonb(item), call.result, &Value::Null, "", call.cx)
        }
        _ => codec::parse_text(&item.to_string(), call.result, call.cx),
    }
}

fn stand_in(fallback: Fallback, call: &Call, default: &Value) -> Result<Value> {
    match fallback {
        Fallback::True | Fallback::False => ok(fallback == Fallback::True),
        Fallback::EmptyArray => convert(call, &Json::Array([].into())),
        Fallback::EmptyObject => convert(call, &Json::Object([].into())),
        _ => Ok(default.clone()),
    }
}
