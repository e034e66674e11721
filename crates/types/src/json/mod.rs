//! JSON documents. A `json` value is its text, checked by [`parse`]; a `jsonb` value is a [`Json`] tree.
//!
//! Invariants of a tree: an object's keys are distinct and ordered by length, then bytewise; nesting is at most
//! [`MAX_DEPTH`] deep, which is what lets the rest of this module recurse without checking its stack.

pub(crate) mod convert;
pub(crate) mod edit;
pub(crate) mod parse;
pub(crate) mod path;
pub mod standard;

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

pub use edit::{assign_subscript, subscript};

use crate::codec::Append;
use crate::{Error, Numeric, Result, Text, check_memory, error};

/// Recursion this deep fits the half of a statement's stack that `surety_os::stack::is_low` keeps free.
pub const MAX_DEPTH: usize = 10_000;
/// Of a tree that is put together from others, which share their parts and so could double in size at no cost.
const MAX_BYTES: usize = 1 << 30;

#[derive(Clone, Debug)]
pub enum Json {
    Null,
    String(Text),
    Number(Numeric),
    Bool(bool),
    Array(Arc<[Json]>),
    Object(Arc<[(Text, Json)]>),
    /// A date or time in the middle of a path. No document holds one; if one did, it would count as a string.
    Moment(Arc<path::Moment>),
}

fn key_order(a: &str, b: &str) -> Ordering {
    a.len().cmp(&b.len()).then_with(|| a.cmp(b))
}

pub(crate) fn too_deep() -> Error {
    Error::stack_depth().with_detail(format!("JSON may be nested at most {MAX_DEPTH} levels deep."))
}

fn too_large() -> Error {
    error!(PROGRAM_LIMIT_EXCEEDED, "total size of jsonb elements exceeds the maximum of {MAX_BYTES} bytes")
}

/// A position that may count from the end.
pub(crate) fn position(index: i64, length: usize) -> Option<usize> {
    usize::try_from(if index < 0 { index + length as i64 } else { index }).ok().filter(|&at| at < length)
}

/// A step of a path, read as an array's index.
pub(crate) fn parse_index(step: &str) -> Option<i64> {
    step.trim_start().parse::<i32>().ok().map(i64::from)
}

impl Json {
    pub fn parse(text: &str) -> Result<Json> {
        parse::parse(text)?.to_jsonb()
    }

    /// Of two members with one key, the later stays.
    pub(crate) fn object(mut members: Vec<(Text, Json)>) -> Json {
        members.reverse();
        members.sort_by(|a, b| key_order(&a.0, &b.0));
        members.dedup_by(|a, b| *a.0 == *b.0);
        Json::Object(members.into())
    }

    /// For a tree that was just put together from others.
    pub(crate) fn check_limits(self) -> Result<Json> {
        fn check(json: &Json, depth: usize, bytes: &mut usize) -> Result<()> {
            *bytes += json.own_bytes();
            match () {
                _ if *bytes > MAX_BYTES => Err(too_large()),
                _ if depth == MAX_DEPTH && !json.is_scalar() => Err(too_deep()),
                _ => json.children().try_for_each(|child| check(child, depth + 1, bytes)),
            }
        }
        let mut bytes = 0;
        check(&self, 0, &mut bytes).and_then(|()| check_memory(bytes)).map(|()| self)
    }

    pub(crate) fn is_scalar(&self) -> bool {
        !matches!(self, Json::Array(_) | Json::Object(_))
    }

    pub(crate) fn items(&self) -> &[Json] {
        if let Json::Array(items) = self { items } else { &[] }
    }

    pub(crate) fn members(&self) -> &[(Text, Json)] {
        if let Json::Object(members) = self { members } else { &[] }
    }

    fn children(&self) -> impl Iterator<Item = &Json> {
        self.items().iter().chain(self.members().iter().map(|member| &member.1))
    }

    pub(crate) fn member(&self, key: &str) -> Option<&Json> {
        self.members().binary_search_by(|member| key_order(&member.0, key)).ok().map(|at| &self.members()[at].1)
    }

    pub(crate) fn item(&self, index: i64) -> Option<&Json> {
        position(index, self.items().len()).map(|at| &self.items()[at])
    }

    /// One step of a path.
    pub(crate) fn step(&self, step: &str) -> Option<&Json> {
        self.member(step).or_else(|| self.item(parse_index(step)?))
    }

    pub(crate) fn type_name(&self) -> &'static str {
        ["null", "string", "number", "boolean", "array", "object"][usize::from(self.class())]
    }

    /// Orders values of different kinds, and is their tag in the stored form.
    pub(crate) fn class(&self) -> u8 {
        match self {
            Json::Null => 0,
            Json::String(_) | Json::Moment(_) => 1,
            Json::Number(_) => 2,
            Json::Bool(_) => 3,
            Json::Array(_) => 4,
            Json::Object(_) => 5,
        }
    }

    /// At the top of a document, and only there, PostgreSQL puts the empty array before every scalar.
    pub(crate) fn sorts_first(&self) -> bool {
        matches!(self, Json::Array(items) if items.is_empty())
    }

    pub(crate) fn compare_documents(&self, other: &Json) -> Ordering {
        other.sorts_first().cmp(&self.sorts_first()).then_with(|| self.compare(other))
    }

    fn compare(&self, other: &Json) -> Ordering {
        let differs = |order: &Ordering| order.is_ne();
        let inside = match (self, other) {
            (Json::String(a), Json::String(b)) => return a.as_str().cmp(b),
            (Json::Number(a), Json::Number(b)) => return a.cmp(b),
            (Json::Bool(a), Json::Bool(b)) => return a.cmp(b),
            (Json::Array(a), Json::Array(b)) if a.len() != b.len() => return a.len().cmp(&b.len()),
            (Json::Object(a), Json::Object(b)) if a.len() != b.len() => return a.len().cmp(&b.len()),
            (Json::Array(a), Json::Array(b)) => a.iter().zip(&**b).map(|(a, b)| a.compare(b)).find(differs),
            (Json::Object(a), Json::Object(b)) => {
                a.iter().zip(&**b).map(|(a, b)| a.0.as_str().cmp(&b.0).then_with(|| a.1.compare(&b.1))).find(differs)
            }
            _ => return self.class().cmp(&other.class()),
        };
        inside.unwrap_or(Ordering::Equal)
    }

    /// The `@>` operator.
    pub(crate) fn contains(&self, part: &Json) -> bool {
        fn within(whole: &Json, part: &Json) -> bool {
            match (whole, part) {
                (Json::Object(_), Json::Object(parts)) => {
                    parts.iter().all(|(key, part)| whole.member(key).is_some_and(|whole| within(whole, part)))
                }
                (Json::Array(items), Json::Array(parts)) => {
                    parts.iter().all(|part| items.iter().any(|item| within(item, part)))
                }
                _ => whole.compare(part).is_eq(),
            }
        }
        within(self, part) || (part.is_scalar() && self.items().iter().any(|item| within(item, part)))
    }

    /// The `?` operator.
    pub(crate) fn has_key(&self, key: &str) -> bool {
        let is_key = |json: &Json| matches!(json, Json::String(text) if text.as_str() == key);
        is_key(self) || self.member(key).is_some() || self.items().iter().any(is_key)
    }

    /// The memory of the node without its children.
    fn own_bytes(&self) -> usize {
        size_of::<Json>()
            + match self {
                Json::String(text) => text.heap_bytes(),
                Json::Number(number) => number.heap_bytes(),
                _ => self.members().iter().map(|member| size_of::<Text>() + member.0.heap_bytes()).sum(),
            }
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        self.own_bytes() + self.children().map(Json::heap_bytes).sum::<usize>()
    }

    /// With an `indent`, as `jsonb_pretty` prints a value that is nested so deep.
    pub(crate) fn write(&self, indent: Option<usize>, out: &mut Vec<u8>) -> Result<()> {
        crate::codec::check_length(out.len())?;
        let inner = indent.map(|level| level + 1);
        let separate = |at: usize, level: Option<usize>, out: &mut Vec<u8>| {
            out.text(if at > 0 { "," } else { "" });
            match level {
                Some(level) => out.text("\n").text(&"    ".repeat(level)),
                None => out.text(if at > 0 { " " } else { "" }),
            };
        };
        match self {
            Json::Null => _ = out.text("null"),
            Json::Bool(flag) => _ = out.text(if *flag { "true" } else { "false" }),
            Json::Number(number) => number.write(out),
            Json::String(text) => _ = write_string(text, out),
            Json::Moment(moment) => _ = write_string(&moment.text, out),
            Json::Array(items) => {
                out.text("[");
                for (at, item) in items.iter().enumerate() {
                    separate(at, inner, out);
                    item.write(inner, out)?;
                }
                separate(0, indent, out);
                out.text("]");
            }
            Json::Object(members) => {
                out.text("{");
                for (at, (key, value)) in members.iter().enumerate() {
                    separate(at, inner, out);
                    value.write(inner, write_string(key, out).text(": "))?;
                }
                separate(0, indent, out);
                out.text("}");
            }
        }
        Ok(())
    }
}

pub(crate) fn write_string<'a>(text: &str, out: &'a mut Vec<u8>) -> &'a mut Vec<u8> {
    out.push(b'"');
    for byte in text.bytes() {
        match byte {
            b'"' | b'\\' => out.extend([b'\\', byte]),
            8 | 9 | 10 | 12 | 13 => out.extend([b'\\', b"btn-fr"[usize::from(byte - 8)]]),
            ..32 => out.extend(format!("\\u{byte:04x}").bytes()),
            _ => out.push(byte),
        }
    }
    out.text("\"")
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut out = Vec::new();
        // It is for messages, in which a text that is cut short will do.
        let _ = self.write(None, &mut out);
        f.write_str(&String::from_utf8_lossy(&out))
    }
}
