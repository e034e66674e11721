//! Functions and operators of `json` and `jsonb`.

mod build;
mod change;
mod populate;
mod query;
mod read;
pub(crate) mod standard;

use super::{lasting, ty::*};
use crate::json::parse::{self, Node};
use crate::json::{parse_index, position};
use crate::registry::Registry;
use crate::{Json, Result, Text, Type, Value};

pub(super) fn register(r: &mut Registry) {
    for ty in [JSON, JSONB] {
        // "-> _object_field" gives the operator and the function "json_object_field".
        let name = |names: &str| lasting(format!(" {names}").replace(" _", &format!(" {ty}_")).split_off(1));
        read::register(r, ty, &name);
        build::register(r, ty, &name);
        populate::register(r, ty, &name);
    }
    change::register(r);
    query::register(r);
}

type Namer<'a> = &'a dyn Fn(&str) -> &'static str;

/// A part of a document of either type.
#[derive(Clone, Copy)]
enum Part<'a> {
    Json(&'a Node<'a>),
    Jsonb(&'a Json),
}

fn with_document<T>(document: &Value, read: impl FnOnce(Part) -> Result<T>) -> Result<T> {
    match document {
        Value::Jsonb(json) => read(Part::Jsonb(json)),
        text => read(Part::Json(&parse::parse(text.str())?)),
    }
}

/// For the functions that look into strings, which in PostgreSQL means into all of them.
fn with_contents<T>(document: &Value, read: impl FnOnce(Part) -> Result<T>) -> Result<T> {
    with_document(document, |part| match part {
        Part::Json(node) if node.text.contains("\\u") => node.check_escapes().and_then(|()| read(part)),
        _ => read(part),
    })
}

impl<'a> Part<'a> {
    fn ty(self) -> Type {
        if matches!(self, Part::Json(_)) { JSON } else { JSONB }
    }

    fn type_name(self) -> &'static str {
        match self {
            Part::Json(node) => node.type_name(),
            Part::Jsonb(json) => json.type_name(),
        }
    }

    /// For messages.
    fn shape(self) -> &'static str {
        match self.type_name() {
            "array" => "an array",
            "object" => "an object",
            _ => "a scalar",
        }
    }

    fn items(self) -> Option<Vec<Part<'a>>> {
        (self.type_name() == "array").then(|| match self {
            Part::Json(node) => node.items().iter().map(Part::Json).collect(),
            Part::Jsonb(json) => json.items().iter().map(Part::Jsonb).collect(),
        })
    }

    /// None, if it is no object.
    fn members(self) -> Result<Vec<(Text, Part<'a>)>> {
        match self {
            Part::Json(node) => {
                node.members().iter().map(|[key, value]| Ok((Text::new(&key.unquoted()?), Part::Json(value)))).collect()
            }
            Part::Jsonb(json) => {
                Ok(json.members().iter().map(|(key, value)| (key.clone(), Part::Jsonb(value))).collect())
            }
        }
    }

    fn member(self, key: &str) -> Result<Option<Part<'a>>> {
        Ok(match self {
            Part::Json(node) => node.member(key)?.map(Part::Json),
            Part::Jsonb(json) => json.member(key).map(Part::Jsonb),
        })
    }

    fn item(self, index: i64) -> Option<Part<'a>> {
        match self {
            Part::Json(node) => position(index, node.items().len()).map(|at| Part::Json(&node.items()[at])),
            Part::Jsonb(json) => json.item(index).map(Part::Jsonb),
        }
    }

    fn step(self, step: &str) -> Result<Option<Part<'a>>> {
        Ok(self.member(step)?.or_else(|| self.item(parse_index(step)?)))
    }

    /// The part as a document.
    fn value(self) -> Value {
        match self {
            Part::Json(node) => node.text.into(),
            Part::Jsonb(json) => json.clone().into(),
        }
    }

    /// The part as `text`: a string without its quotes, and null as NULL.
    fn text(self) -> Result<Value> {
        Ok(match self {
            _ if self.type_name() == "null" => Value::Null,
            Part::Json(node) => Value::text(&node.unquoted()?),
            Part::Jsonb(Json::String(text)) => text.clone().into(),
            Part::Jsonb(json) => json.to_string().into(),
        })
    }

    /// As `text` or as a document, whichever `ty` is.
    fn output(self, ty: Type) -> Result<Value> {
        if ty.is(TEXT) { self.text() } else { Ok(self.value()) }
    }
}
