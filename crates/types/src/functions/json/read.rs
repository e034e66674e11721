//! Taking documents apart.

use super::{Namer, Part, with_contents, with_document};
use crate::codec::{Append, into_string};
use crate::functions::{ok, rows, ty::*};
use crate::json::parse::{self, Node};
use crate::json::write_string;
use crate::registry::Registry;
use crate::{Call, Result, RowShape, Rows, Type, Value, bail};

fn output(call: &Call, part: Option<Part>) -> Result<Value> {
    part.map_or(Ok(Value::Null), |part| part.output(call.result))
}

fn field(call: &Call, args: &[Value]) -> Result<Value> {
    if let Value::Jsonb(document) = &args[0] {
        return output(call, document.follow([args[1].str()], false).as_ref().map(Part::Jsonb));
    }
    with_contents(&args[0], |document| output(call, document.member(args[1].str())?))
}

fn element(call: &Call, args: &[Value]) -> Result<Value> {
    with_contents(&args[0], |document| match document {
        // PostgreSQL keeps a scalar document as an array of one.
        Part::Jsonb(json) if json.is_scalar() => output(call, matches!(args[1].int(), -1 | 0).then_some(document)),
        _ => output(call, document.item(args[1].int())),
    })
}

fn follow(call: &Call, document: &Value, path: &[Value]) -> Result<Value> {
    if let (Value::Jsonb(document), false) = (document, path.contains(&Value::Null)) {
        return output(call, document.follow(path.iter().map(Value::str), true).as_ref().map(Part::Jsonb));
    }
    with_contents(document, |document| {
        let mut part = Some(document);
        for step in path {
            part = part.zip(step.non_null()).map_or(Ok(None), |(part, step)| part.step(step.str()))?;
        }
        output(call, part)
    })
}

fn array_length(_: &Call, args: &[Value]) -> Result<Value> {
    with_document(&args[0], |document| match document.items() {
        Some(items) => ok(items.len()),
        None => bail!(
            INVALID_PARAMETER_VALUE,
            "cannot get array length of {}",
            document.shape().replace("an object", "a non-array")
        ),
    })
}

fn object_keys(_: &Call, args: &[Value]) -> Result<Rows> {
    with_contents(&args[0], |document| match document.shape() {
        "an object" => rows(document.members()?.into_iter().map(|(key, _)| key.into()).collect()),
        other => bail!(INVALID_PARAMETER_VALUE, "cannot call {}_object_keys on {other}", document.ty()),
    })
}

fn each<const AS_TEXT: bool>(_: &Call, args: &[Value]) -> Result<Rows> {
    with_contents(&args[0], |document| {
        match (document, document.shape()) {
            (_, "an object") => {}
            (Part::Jsonb(_), _) => bail!(
                INVALID_PARAMETER_VALUE,
                "cannot call jsonb_each{} on a non-object",
                if AS_TEXT { "_text" } else { "" }
            ),
            (_, "an array") => bail!(INVALID_PARAMETER_VALUE, "cannot deconstruct an array as an object"),
            _ => bail!(INVALID_PARAMETER_VALUE, "cannot deconstruct a scalar"),
        }
        let ty = if AS_TEXT { TEXT } else { document.ty() };
        let shape = RowShape::named(&[("key", TEXT), ("value", ty)]);
        let members = document.members()?.into_iter();
        rows(
            members
                .map(|(key, value)| Ok(Value::record(shape.clone(), vec![key.into(), value.output(ty)?])))
                .collect::<Result<_>>()?,
        )
    })
}

fn elements(call: &Call, args: &[Value]) -> Result<Rows> {
    with_document(&args[0], |document| match (document.items(), document) {
        (Some(items), _) => rows(items.into_iter().map(|item| item.output(call.result)).collect::<Result<_>>()?),
        (None, Part::Jsonb(_)) => bail!(INVALID_PARAMETER_VALUE, "cannot extract elements from {}", document.shape()),
        (None, Part::Json(_)) => {
            let (suffix, shape) =
                (if call.result.is(TEXT) { "_text" } else { "" }, document.shape().replace("an object", "a non-array"));
            bail!(INVALID_PARAMETER_VALUE, "cannot call json_array_elements{suffix} on {shape}")
        }
    })
}

fn write_without_nulls(node: &Node, in_arrays: bool, out: &mut Vec<u8>) -> Result<()> {
    let close = match node.type_name() {
        "array" => "]",
        "object" => "}",
        "string" => return node.unquoted().map(|text| _ = write_string(&text, out)),
        _ => {
            out.text(node.text);
            return Ok(());
        }
    };
    out.text(&node.text[..1]);
    let items = node.items().iter().filter(|item| !in_arrays || item.text != "null").map(|item| (None, item));
    let members =
        node.members().iter().filter(|[_, value]| value.text != "null").map(|[key, value]| (Some(key), value));
    for (at, (key, value)) in items.chain(members).enumerate() {
        out.text(if at > 0 { "," } else { "" });
        if let Some(key) = key {
            write_string(&key.unquoted()?, out).text(":");
        }
        write_without_nulls(value, in_arrays, out)?;
    }
    out.text(close);
    Ok(())
}

fn strip_nulls(_: &Call, args: &[Value]) -> Result<Value> {
    if let Value::Jsonb(json) = &args[0] {
        return ok(json.without_nulls(args[1].bool()));
    }
    let mut out = Vec::new();
    write_without_nulls(&parse::parse(args[0].str())?, args[1].bool(), &mut out)?;
    ok(into_string(out))
}

pub(super) fn register(r: &mut Registry, ty: Type, name: Namer) {
    for (arrow, suffix, result) in [(">", "", ty), (">>", "_text", TEXT)] {
        let name = |names: &str| name(&format!("{}{suffix}", names.replace('>', arrow)));
        r.scalar(name("-> _object_field"), &[ty, TEXT], result, field);
        r.scalar(name("-> _array_element"), &[ty, INT4], result, element);
        r.scalar(if result == TEXT { "#>>" } else { "#>" }, &[ty, TEXTS], result, |call, a| {
            follow(call, &a[0], a[1].array().items())
        });
        r.scalar(name("_extract_path"), &[ty, TEXT], result, |call, a| follow(call, &a[0], &a[1..])).variadic();
        r.set(name("_array_elements"), &[ty], result, elements).returning(&[("value", result)]);
        r.set(name("_each"), &[ty], RECORD, if result == TEXT { each::<true> } else { each::<false> })
            .returning(&[("key", TEXT), ("value", result)]);
    }
    r.scalar(name("_typeof"), &[ty], TEXT, |_, a| with_document(&a[0], |document| ok(document.type_name())));
    r.scalar(name("_array_length"), &[ty], INT4, array_length);
    r.set(name("_object_keys"), &[ty], TEXT, object_keys);
    r.scalar(name("_strip_nulls"), &[ty, BOOL], ty, strip_nulls)
        .named(&["target", "strip_in_arrays"])
        .defaults(&["false"]);
}
