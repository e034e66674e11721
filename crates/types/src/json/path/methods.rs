//! The methods that turn one item into another, and `like_regex`.

use std::sync::Arc;

use crate::numeric::Rounding;
use crate::regex::{Options, Regex};
use crate::{Cast, CastContext, Context, Error, Json, Numeric, Result, Text, Type, Value, bail, codec, error};

#[rustfmt::skip]
pub(super) const METHODS: [&str; 13] = [
    "type", "size", "keyvalue", "abs", "floor", "ceiling", "double", "number", "decimal", "integer", "bigint", "boolean",
    "string",
];

/// With the flags of XQuery.
pub(super) fn regex(pattern: &str, flags: &str) -> Result<Arc<Regex>> {
    if let Some(flag) = flags.chars().find(|&flag| !"ismxq".contains(flag)) {
        return Err(error!(SYNTAX_ERROR, "invalid input syntax for type jsonpath")
            .with_detail(format!("Unrecognized flag character \"{flag}\" in LIKE_REGEX predicate.")));
    }
    if flags.contains('x') && !flags.contains('q') {
        bail!(FEATURE_NOT_SUPPORTED, "XQuery \"x\" flag (expanded regular expressions) is not implemented");
    }
    let mut options = Options::default();
    options.set([['p', 'n'], ['s', 'w']][usize::from(flags.contains('s'))][usize::from(flags.contains('m'))])?;
    for flag in flags.chars().filter(|&flag| "iq".contains(flag)) {
        options.set(flag)?;
    }
    Regex::cached(pattern, options)
}

fn fault(message: String) -> Error {
    error!(NON_NUMERIC_SQL_JSON_ITEM, "{message}")
}

/// Applies any method but `type`, `size`, `keyvalue` and those of dates and times.
pub(super) fn apply(name: &str, arguments: &[i64], item: &Json, cx: &dyn Context) -> Result<Json> {
    let only =
        |kinds: &str| Err(fault(format!("jsonpath item method .{name}() can only be applied to a {kinds} value")));
    Ok(match (name, item) {
        ("abs", Json::Number(number)) => Json::Number(number.abs()),
        ("floor", Json::Number(number)) => Json::Number(number.round(0, Rounding::Floor)?),
        ("ceiling", Json::Number(number)) => Json::Number(number.round(0, Rounding::Ceiling)?),
        ("abs" | "floor" | "ceiling", _) => return only("numeric"),
        ("string", Json::String(_)) | ("boolean", Json::Bool(_)) => item.clone(),
        ("string", Json::Number(_) | Json::Bool(_)) => Json::String(Text::new(&item.to_string())),
        ("string", Json::Moment(moment)) => Json::String(moment.text.clone()),
        ("string", _) => return only("boolean, string, numeric, or datetime"),
        (_, Json::String(text)) => convert(name, arguments, item, text, cx)?,
        (_, Json::Number(number)) => convert(name, arguments, item, &number.to_string(), cx)?,
        ("boolean", _) => return only("boolean, string, or numeric"),
        _ => return only("string or numeric"),
    })
}

/// Converts a string or a number, whose text is given.
fn convert(name: &str, arguments: &[i64], item: &Json, text: &str, cx: &dyn Context) -> Result<Json> {
    let ty = match name {
        "boolean" => Type::BOOL,
        "integer" => Type::INT4,
        "bigint" => Type::INT8,
        "double" => Type::FLOAT8,
        _ => Type::NUMERIC,
    };
    let invalid = || fault(format!("argument \"{text}\" of jsonpath item method .{name}() is invalid for type {ty}"));
    let cast = |value: Value, from: Type, to: Type| {
        Cast { from, to, context: CastContext::Explicit }.apply(value, cx).map_err(|_| invalid())
    };
    let value = match item {
        Json::Number(_) if ty == Type::BOOL => cast(cast(text.into(), Type::TEXT, Type::INT4)?, Type::INT4, ty)?,
        Json::Number(number) => cast(number.clone().into(), Type::NUMERIC, ty)?,
        _ if ty == Type::BOOL => codec::parse_bool(text).ok_or_else(invalid)?.into(),
        _ => cast(text.into(), Type::TEXT, ty)?,
    };
    let number: Numeric = match (&value, item) {
        (Value::Bool(flag), _) => return Ok(Json::Bool(*flag)),
        (Value::Float(_), Json::Number(_)) => return Ok(item.clone()),
        _ => cast(value, ty, Type::NUMERIC)?.numeric().clone(),
    };
    if !number.is_finite() {
        return Err(fault(format!("NaN or Infinity is not allowed for jsonpath item method .{name}()")));
    }
    let narrow = |(&number, what): (&i64, &str)| {
        i32::try_from(number)
            .map_err(|_| fault(format!("{what} of jsonpath item method .{name}() is out of range for type integer")))
    };
    let arguments = arguments.iter().zip(["precision", "scale"]).map(narrow).collect::<Result<Vec<_>>>()?;
    let (limited, _) = Type::NUMERIC.with_arguments(&arguments, cx)?;
    Ok(Json::Number(cast(number.into(), Type::NUMERIC, limited)?.numeric().clone()))
}
