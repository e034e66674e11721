//! The parser crate's tree to Surety's.
//!
//! Every field that changes a statement's meaning is either carried over or refused with 0A000.

mod access;
mod alter;
mod ddl;
mod derived;
mod dml;
mod expr;
mod json;
mod json_table;
mod query;
mod routine;
mod statement;
mod table;
mod trigger;

pub(crate) use expr::type_name;
pub(crate) use query::sole_expr;
pub(crate) use statement::statement;

use std::cell::Cell;

use rupg_sql::nodes::{self as raw, List, Node, NodeType, Str};
use surety_types::{Error, Result, SqlState};

use crate::ast::{NamedOption, OptionValue, Persistence, Pos, QualifiedName, Role};

fn pos(location: i32) -> Pos {
    u32::try_from(location).map_or(Pos::NONE, Pos)
}

fn error_at(state: SqlState, message: impl Into<String>, location: i32) -> Error {
    pos(location).locate(Error::new(state, message.into()))
}

fn syntax_error(message: impl Into<String>, location: i32) -> Error {
    error_at(SqlState::SYNTAX_ERROR, message, location)
}

/// The refusal of `what`, a noun in the singular.
fn unsupported(what: &str, location: i32) -> Error {
    error_at(SqlState::FEATURE_NOT_SUPPORTED, format!("{what} is not supported"), location)
}

fn refuse_if(present: bool, what: &str, location: i32) -> Result<()> {
    if present { Err(unsupported(what, location)) } else { Ok(()) }
}

/// The error for a tree that the grammar cannot build.
fn malformed() -> Error {
    Error::internal("the parser produced an unexpected tree")
}

/// Cloning, comparing, printing and dropping a tree all recurse without looking at the stack, so its depth is bounded.
const MAX_DEPTH: usize = 10_000;

thread_local! {
    /// Lowering never yields, so no other connection can run on this thread meanwhile.
    static DEPTH: Cell<usize> = const { Cell::new(0) };
}

/// One level of nesting, until it is dropped.
pub(crate) struct Nesting;

pub(crate) fn descend() -> Result<Nesting> {
    if DEPTH.get() == MAX_DEPTH || surety_os::stack::is_low() {
        return Err(Error::stack_depth());
    }
    DEPTH.set(DEPTH.get() + 1);
    Ok(Nesting)
}

impl Drop for Nesting {
    fn drop(&mut self) {
        DEPTH.set(DEPTH.get() - 1);
    }
}

fn required<T>(field: &Option<T>) -> Result<&T> {
    field.as_ref().ok_or_else(malformed)
}

fn node_as<T: NodeType>(node: &Node) -> Result<&T> {
    T::peek(node).ok_or_else(malformed)
}

fn each<T>(list: &List, lower: impl FnMut(&Node) -> Result<T>) -> Result<Vec<T>> {
    list.iter().flatten().map(lower).collect()
}

fn text(field: &Option<Str>) -> Result<String> {
    required(field).map(|text| text.to_string())
}

fn optional_text(field: &Option<Str>) -> Option<String> {
    field.as_deref().map(str::to_owned)
}

fn string(node: &Node) -> Result<String> {
    match node {
        Node::String(text) => Ok(text.to_string()),
        _ => Err(malformed()),
    }
}

fn strings(list: &List) -> Result<Vec<String>> {
    each(list, string)
}

fn list(node: &Node) -> Result<&List> {
    match node {
        Node::List(list) => Ok(list),
        _ => Err(malformed()),
    }
}

fn name_of_parts(mut parts: Vec<String>, location: i32) -> Result<QualifiedName> {
    if parts.len() > 3 {
        let message = format!("improper qualified name (too many dotted names): {}", parts.join("."));
        return Err(syntax_error(message, location));
    }
    let name = parts.pop().ok_or_else(malformed)?;
    let schema = parts.pop();
    Ok(QualifiedName { database: parts.pop(), schema, name, pos: pos(location) })
}

fn qualified_name(parts: &List, location: i32) -> Result<QualifiedName> {
    name_of_parts(strings(parts)?, location)
}

fn optional_name(parts: &List, location: i32) -> Result<Option<QualifiedName>> {
    (!parts.is_empty()).then(|| qualified_name(parts, location)).transpose()
}

fn relation_name(relation: &raw::RangeVar) -> Result<QualifiedName> {
    Ok(QualifiedName {
        database: optional_text(&relation.catalogname),
        schema: optional_text(&relation.schemaname),
        name: text(&relation.relname)?,
        pos: pos(relation.location),
    })
}

fn relation(field: &Option<Box<raw::RangeVar>>) -> Result<QualifiedName> {
    relation_name(required(field)?)
}

fn relations(list: &List) -> Result<Vec<QualifiedName>> {
    each(list, |node| relation_name(node_as(node)?))
}

fn persistence(relation: &Option<Box<raw::RangeVar>>) -> Result<Persistence> {
    Ok(match required(relation)?.relpersistence {
        raw::RELPERSISTENCE_TEMP => Persistence::Temporary,
        raw::RELPERSISTENCE_UNLOGGED => Persistence::Unlogged,
        _ => Persistence::Permanent,
    })
}

fn role(spec: &raw::RoleSpec) -> Result<Role> {
    Ok(match spec.roletype {
        raw::RoleSpecType::ROLESPEC_CSTRING => Role::Named(text(&spec.rolename)?),
        raw::RoleSpecType::ROLESPEC_SESSION_USER => Role::SessionUser,
        raw::RoleSpecType::ROLESPEC_PUBLIC => Role::Public,
        _ => Role::CurrentUser,
    })
}

fn options(list: &List) -> Result<Vec<NamedOption>> {
    each(list, |node| {
        let option: &raw::DefElem = node_as(node)?;
        let name = text(&option.defname)?;
        let value = match &option.arg {
            None => OptionValue::Absent,
            Some(Node::Boolean(value)) => OptionValue::Bool(*value),
            Some(Node::Integer(value)) => OptionValue::Integer(*value),
            Some(Node::Float(digits)) => OptionValue::Number(digits.to_string()),
            Some(Node::String(word)) => OptionValue::Text(word.to_string()),
            Some(Node::A_Star(_)) => OptionValue::Star,
            Some(Node::List(names)) => OptionValue::Names(strings(names)?),
            Some(Node::TypeName(written)) if name == "as" => OptionValue::Type(type_name(written)?),
            // The grammar reads an unquoted word as the name of a type.
            Some(Node::TypeName(written)) => OptionValue::Text(strings(&written.names)?.join(".")),
            Some(_) => return Err(unsupported(&format!("this value of option \"{name}\""), option.location)),
        };
        Ok(NamedOption { namespace: optional_text(&option.defnamespace), name, value, pos: pos(option.location) })
    })
}
