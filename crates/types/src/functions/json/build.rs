//! Making documents from SQL values.

use std::collections::BTreeSet;

use super::Namer;
use crate::codec::{Append, check_length, into_string};
use crate::functions::{aggregate::start, lasting, ok, ty::*};
use crate::json::convert::{to_jsonb, to_key, write_json, write_separated};
use crate::json::write_string;
use crate::registry::Registry;
use crate::{Accumulator, Call, Error, Json, Result, Text, Type, Value, bail, error};

/// An array or an object in the making: as text if the function returns `json`, and otherwise as a tree.
#[derive(Default)]
struct Builder {
    text: Vec<u8>,
    /// An array's items have empty keys.
    members: Vec<(Text, Json)>,
    tree_bytes: usize,
}

impl Builder {
    fn push(&mut self, call: &Call, separator: &str, key: Option<&str>, value: &Value, ty: Type) -> Result<()> {
        if call.result.is(JSONB) {
            let json = to_jsonb(value, ty, call.cx)?;
            self.tree_bytes += size_of::<Text>() + key.map_or(0, str::len) + json.heap_bytes();
            self.members.push((Text::new(key.unwrap_or("")), json));
            return Ok(());
        }
        if !self.text.is_empty() {
            self.text.text(separator);
        }
        if let Some(key) = key {
            write_string(key, &mut self.text).text(" : ");
        }
        write_json(value, ty, call.cx, &mut self.text)?;
        check_length(self.text.len())
    }

    fn finish(&self, call: &Call, [open, close]: [&str; 2]) -> Result<Value> {
        match open {
            _ if call.result.is(JSON) => ok(into_string([open.as_bytes(), &self.text, close.as_bytes()].concat())),
            "[" => ok(Json::Array(self.members.iter().map(|member| member.1.clone()).collect()).check_limits()?),
            _ => ok(Json::object(self.members.clone()).check_limits()?),
        }
    }
}

fn null_key() -> Error {
    error!(NULL_VALUE_NOT_ALLOWED, "null value not allowed for object key")
}

fn to_document(call: &Call, args: &[Value]) -> Result<Value> {
    if call.result.is(JSONB) {
        return ok(to_jsonb(&args[0], call.arg_types[0], call.cx)?);
    }
    let (separator, mut out) = (if args.get(1).is_some_and(Value::bool) { ",\n " } else { "," }, Vec::new());
    write_separated(&args[0], call.arg_types[0], separator, call.cx, &mut out)?;
    ok(into_string(out))
}

pub(super) fn build_array(call: &Call, args: &[Value]) -> Result<Value> {
    let mut builder = Builder::default();
    args.iter().zip(call.arg_types).try_for_each(|(value, &ty)| builder.push(call, ", ", None, value, ty))?;
    builder.finish(call, ["[", "]"])
}

pub(super) fn build_object(call: &Call, args: &[Value]) -> Result<Value> {
    let (pairs, []) = args.as_chunks::<2>() else {
        return Err(error!(INVALID_PARAMETER_VALUE, "argument list must have even number of elements").with_hint(
            format!("The arguments of {}_build_object() must consist of alternating keys and values.", call.result),
        ));
    };
    let mut builder = Builder::default();
    for (at, [key, value]) in (0..).step_by(2).zip(pairs) {
        let key = match key {
            Value::Null if call.result.is(JSON) => return Err(null_key()),
            Value::Null => bail!(INVALID_PARAMETER_VALUE, "argument {}: key must not be null", at + 1),
            _ => to_key(key, call.arg_types[at], call.cx)?,
        };
        builder.push(call, ", ", Some(&key), value, call.arg_types[at + 1])?;
    }
    builder.finish(call, ["{", "}"])
}

/// From one array of keys and values in turn, or from an array of each.
fn object_of_texts(call: &Call, args: &[Value]) -> Result<Value> {
    let (first, second) = (args[0].array(), args.get(1).map(Value::array));
    let fault = match (first.dimensions(), second.map(|second| second.dimensions())) {
        ([], None | Some([])) => None,
        ([only], None) => (only.length % 2 != 0).then_some("array must have even number of elements"),
        ([_, columns], None) => (columns.length != 2).then_some("array must have two columns"),
        ([keys], Some([values])) => (keys.length != values.length).then_some("mismatched array dimensions"),
        _ => Some("wrong number of array subscripts"),
    };
    if let Some(fault) = fault {
        bail!(ARRAY_SUBSCRIPT_ERROR, "{fault}");
    }
    let mut builder = Builder::default();
    let mut push =
        |key: &Value, value| builder.push(call, ", ", Some(key.non_null().ok_or_else(null_key)?.str()), value, TEXT);
    match second {
        Some(values) => first.items().iter().zip(values.items()).try_for_each(|(key, value)| push(key, value))?,
        None => first.items().chunks(2).try_for_each(|pair| push(&pair[0], &pair[1]))?,
    }
    builder.finish(call, ["{", "}"])
}

/// `json_agg` with one argument, and `json_object_agg` with two.
#[derive(Default)]
struct Gather<const SKIPS_NULLS: bool, const UNIQUE: bool> {
    builder: Builder,
    keys: BTreeSet<String>,
    brackets: Option<[&'static str; 2]>,
}

impl<const SKIPS_NULLS: bool, const UNIQUE: bool> Gather<SKIPS_NULLS, UNIQUE> {
    fn key(&mut self, call: &Call, key: &Value) -> Result<String> {
        let key = match key {
            Value::Null if call.result.is(JSON) => return Err(null_key()),
            Value::Null => bail!(INVALID_PARAMETER_VALUE, "field name must not be null"),
            _ => to_key(key, call.arg_types[0], call.cx)?,
        };
        if UNIQUE && !self.keys.insert(key.clone()) {
            let shown =
                if call.result.is(JSON) { format!(": {}", Json::String(Text::new(&key))) } else { String::new() };
            bail!(DUPLICATE_JSON_OBJECT_KEY_VALUE, "duplicate JSON object key value{shown}");
        }
        Ok(key)
    }
}

impl<const SKIPS_NULLS: bool, const UNIQUE: bool> Accumulator for Gather<SKIPS_NULLS, UNIQUE> {
    fn add(&mut self, call: &Call, args: &[Value]) -> Result<()> {
        let key = (args.len() == 2).then(|| self.key(call, &args[0])).transpose()?;
        let (value, ty) = (&args[args.len() - 1], call.arg_types[args.len() - 1]);
        self.brackets = Some(if key.is_some() { ["{ ", " }"] } else { ["[", "]"] });
        match value {
            Value::Null if SKIPS_NULLS => Ok(()),
            Value::Array(_) | Value::Record(_) if key.is_none() => self.builder.push(call, ", \n ", None, value, ty),
            _ => self.builder.push(call, ", ", key.as_deref(), value, ty),
        }
    }

    fn result(&self, call: &Call) -> Result<Value> {
        self.brackets.map_or(Ok(Value::Null), |brackets| self.builder.finish(call, brackets))
    }

    fn heap_bytes(&self) -> usize {
        self.builder.text.capacity() + self.builder.tree_bytes
    }
}

pub(super) fn register(r: &mut Registry, ty: Type, name: Namer) {
    r.scalar(lasting(format!("to_{ty}")), &[ANYELEMENT], ty, to_document).stable();
    for count in (1..=2).filter(|_| ty == JSON) {
        r.scalar("array_to_json", &[ANYARRAY, BOOL][..count], ty, to_document).stable();
        r.scalar("row_to_json", &[RECORD, BOOL][..count], ty, to_document).stable();
    }
    r.scalar(name("_build_array"), &[], ty, build_array).stable();
    r.scalar(name("_build_array"), &[ANY], ty, build_array).variadic().takes_null().stable();
    r.scalar(name("_build_object"), &[], ty, build_object).stable();
    r.scalar(name("_build_object"), &[ANY], ty, build_object).variadic().takes_null().stable();
    r.scalar(name("_object"), &[TEXTS], ty, object_of_texts);
    r.scalar(name("_object"), &[TEXTS, TEXTS], ty, object_of_texts);
    r.aggregate(name("_agg"), &[ANYELEMENT], ty, start::<Gather<false, false>>).takes_null();
    r.aggregate(name("_agg_strict"), &[ANYELEMENT], ty, start::<Gather<true, false>>).takes_null();
    r.aggregate(name("_object_agg"), &[ANY, ANY], ty, start::<Gather<false, false>>).takes_null();
    r.aggregate(name("_object_agg_strict"), &[ANY, ANY], ty, start::<Gather<true, false>>).takes_null();
    r.aggregate(name("_object_agg_unique"), &[ANY, ANY], ty, start::<Gather<false, true>>).takes_null();
    r.aggregate(name("_object_agg_unique_strict"), &[ANY, ANY], ty, start::<Gather<true, true>>).takes_null();
}
