//! What values need of the catalog to be read and printed: user types, and the `reg*` names.

use std::sync::Arc;

use surety_syntax::ast;
use surety_types::codec::quote_identifier;
use surety_types::{EnumLabel, Error, Field, Kind, Oid, Result, RowShape, Type, bail, error};

use super::*;
use crate::pg_catalog;
use crate::session::Context;

/// An enum, a domain, a row type, or the array type of one of them.
pub fn user_type(cx: &Context, oid: Oid) -> Option<Type> {
    type_of(cx, oid).or_else(|| type_of(cx, Oid(oid.0.checked_sub(1)?))?.array_type())
}

/// The name of a relation or an enum, quoted where needed, with its schema unless the search path finds it.
pub fn visible_name(cx: &Context, oid: Oid) -> Option<String> {
    let object = cx.catalog.object(oid)?;
    let found = match object {
        Object::Enum(_) | Object::Composite(_) | Object::Domain(_) => {
            resolve_type(cx, None, object.name()).filter(|_| !matches!(Type::from_name(object.name()), Ok(Some(_))))
        }
        Object::Table(_) | Object::View(_) | Object::Sequence(_) | Object::Index(_) => {
            resolve(cx, NameClass::Relation, None, object.name())
        }
        _ => return None,
    };
    Some(if found == Some(oid) { quote_identifier(object.name()).into_owned() } else { qualified_name(cx, &object) })
}

pub use visible_name as user_type_name;

/// `schema.name`, quoted where needed.
pub fn qualified_name(cx: &Context, object: &Object) -> String {
    format!("{}.{}", quote_identifier(&cx.catalog.name(object.namespace())), quote_identifier(object.name()))
}

pub fn enum_labels(cx: &Context, oid: Oid) -> Option<Arc<[EnumLabel]>> {
    if let Object::Enum(definition) = cx.catalog.object(oid)? { Some(definition.labels.clone()) } else { None }
}

/// The fields of a row type.
pub fn row_shape(cx: &Context, oid: Oid) -> Option<Arc<RowShape>> {
    let owner = cx.catalog.object(oid).filter(|owner| !matches!(owner, Object::Enum(_) | Object::Domain(_)))?;
    let fields =
        owner.live_columns().map(|(_, column)| Field { name: column.name.clone(), ty: column.value_type() }).collect();
    Some(Arc::new(RowShape { ty: Type::composite(oid), fields }))
}

/// Reads a type's name, with its modifier.
pub fn parse_type(cx: &Context, text: &str) -> Result<Type> {
    let unlocated = |mut error: Error| {
        error.position = None;
        error
    };
    let ast::TypeName { name, modifiers, is_array } = surety_syntax::parse_type_name(text).map_err(unlocated)?;
    let qualifier = name.schema.as_deref();
    crate::access::check_qualifier(cx, qualifier)?;
    let builtin = match qualifier.map(|qualifier| schema(cx, qualifier)).transpose()? {
        None | Some(PG_CATALOG) => Type::from_name(&name.name),
        Some(_) => Ok(None),
    };
    let own = |name: &str| type_of(cx, resolve_type(cx, qualifier, name)?);
    let found = match builtin {
        Ok(Some(ty)) => Some(ty),
        other => own(&name.name)
            .or_else(|| own(name.name.strip_prefix('_')?)?.array_type())
            .map_or(other, |ty| Ok(Some(ty)))?,
    };
    let undefined = || error!(UNDEFINED_OBJECT, "type \"{name}{}\" does not exist", if is_array { "[]" } else { "" });
    let number = |modifier: &ast::Expr| {
        let number = modifier.to_string().trim_matches(['(', ')']).replace(' ', "").parse();
        number.map_err(|_| error!(SYNTAX_ERROR, "type modifiers must be simple constants or identifiers"))
    };
    let mut ty = found.ok_or_else(undefined)?;
    if !modifiers.is_empty() {
        ty = ty.with_arguments(&modifiers.iter().map(number).collect::<Result<Vec<i32>>>()?, cx)?.0;
    }
    if is_array { array_of(cx, ty)?.ok_or_else(undefined) } else { Ok(ty) }
}

/// What `[]` after a type's name makes of it.
pub fn array_of(cx: &Context, ty: Type) -> Result<Option<Type>> {
    if ty.is_array() && ty.domain().is_some() {
        return Err(Error::unsupported(format_args!("an array of {}, which is a domain over an array,", ty.name(cx))));
    }
    Ok(ty.array_type().or(ty.is_array().then_some(ty)))
}

fn function_oid(cx: &Context, text: &str, with_args: bool) -> Result<Oid> {
    let (name, args) = match text.trim_end().strip_suffix(')').and_then(|rest| rest.split_once('(')) {
        Some((name, list)) if with_args => {
            let types =
                list.split(',').filter(|ty| !ty.trim().is_empty()).map(|ty| parse_type(cx, ty).map(Type::declared));
            (name, Some(types.collect::<Result<Vec<_>>>()?))
        }
        None if with_args => bail!(INVALID_TEXT_REPRESENTATION, "expected a left parenthesis"),
        _ => (text, None),
    };
    let parts = split_name(name)?;
    let (schema, name) = relation_name(cx, &parts)?;
    crate::access::check_qualifier(cx, schema)?;
    let mut users = overloads(cx, schema, name);
    users.retain(|function| args.as_ref().is_none_or(|args| *args == function.input_types()));
    match (schema, name) {
        _ if users.len() == 1 => Ok(users[0].oid),
        _ if users.len() > 1 => bail!(AMBIGUOUS_FUNCTION, "more than one function named \"{text}\""),
        (None | Some("pg_catalog"), name) => pg_catalog::find_function(text, name, args.as_deref()),
        _ => bail!(UNDEFINED_FUNCTION, "function \"{text}\" does not exist"),
    }
}

/// Reads a `regclass` or another such name.
pub fn reg_oid(cx: &Context, kind: Kind, text: &str) -> Result<Oid> {
    match kind {
        Kind::RegType => return parse_type(cx, text).map(Type::declared_oid),
        Kind::RegProc | Kind::RegProcedure => return function_oid(cx, text, kind == Kind::RegProcedure),
        _ => {}
    }
    let parts = split_name(text)?;
    match (kind, parts.as_slice()) {
        (Kind::RegClass, _) => {
            let (schema, name) = relation_name(cx, &parts)?;
            if let Some(schema) = schema.filter(|&schema| schema != "pg_temp") {
                super::schema(cx, schema)?;
            }
            crate::access::check_qualifier(cx, schema)?;
            if let Some(oid) = pg_catalog::find_relation(cx, schema, name) {
                return Ok(oid);
            }
            let oid = resolve(cx, NameClass::Relation, schema, name).ok_or_else(|| undefined_relation(schema, name))?;
            cx.catalog.note_name(NameClass::Relation, schema, name, oid);
            Ok(oid)
        }
        (Kind::RegNamespace, [name]) => schema(cx, name),
        (Kind::RegRole, [name]) => role(cx, name),
        _ => Err(invalid_name()),
    }
}

/// Prints a `regclass` or another such value.
pub fn reg_name(cx: &Context, kind: Kind, oid: Oid) -> Option<String> {
    match (kind, cx.catalog.object(oid)) {
        (Kind::RegClass, Some(object)) => visible_name(cx, object.oid()),

        (Kind::RegClass, None) => pg_catalog::relation_name(cx, oid),
        (Kind::RegProc | Kind::RegProcedure, _) => pg_catalog::function_name(cx, oid, kind == Kind::RegProcedure),
        (Kind::RegNamespace, None) if oid == PG_CATALOG || oid == INFORMATION_SCHEMA => Some(cx.catalog.name(oid)),
        (Kind::RegNamespace, Some(object @ Object::Schema(_))) | (Kind::RegRole, Some(object @ Object::Role(_))) => {
            Some(quote_identifier(object.name()).into_owned())
        }
        _ => None,
    }
}

pub fn role(cx: &Context, name: &str) -> Result<Oid> {
    cx.catalog.find(NameClass::Role, Oid(0), name).ok_or_else(|| undefined_role(name))
}

/// The schema and the name among the parts of a dotted name.
pub fn relation_name<'a>(cx: &Context, parts: &'a [String]) -> Result<(Option<&'a str>, &'a str)> {
    match parts {
        [name] => Ok((None, name)),
        [schema, name] => Ok((Some(schema), name)),
        [database, schema, name] if database == cx.database_name() => Ok((Some(schema), name)),
        [_, _, _] => {
            bail!(FEATURE_NOT_SUPPORTED, "cross-database references are not implemented: \"{}\"", parts.join("."))
        }
        _ => bail!(SYNTAX_ERROR, "improper relation name (too many dotted names): {}", parts.join(".")),
    }
}

/// The most bytes in an identifier.
pub const MAX_NAME_BYTES: usize = 63;

/// Splits `a."B".c` at its dots, folding what is not quoted to lower case.
pub fn split_name(text: &str) -> Result<Vec<String>> {
    let mut parts = Vec::new();
    let mut rest = text.trim_ascii();
    loop {
        let mut part = String::new();
        if rest.starts_with('"') {
            while let Some(quoted) = rest.strip_prefix('"') {
                let (piece, after) = quoted.split_once('"').ok_or_else(invalid_name)?;
                part.push_str(piece);
                part.extend(after.starts_with('"').then_some('"'));
                rest = after;
            }
        } else {
            let end = rest.find(|c: char| c == '.' || c.is_ascii_whitespace()).unwrap_or(rest.len());
            if end == 0 {
                return Err(invalid_name());
            }
            part = rest[..end].to_ascii_lowercase();
            rest = &rest[end..];
        }
        part.truncate(part.floor_char_boundary(MAX_NAME_BYTES));
        parts.push(part);
        if rest.is_empty() {
            return Ok(parts);
        }
        rest = rest.trim_ascii_start().strip_prefix('.').ok_or_else(invalid_name)?.trim_ascii_start();
    }
}

fn invalid_name() -> Error {
    error!(INVALID_NAME, "invalid name syntax")
}

#[cfg(test)]
mod tests {
    use super::split_name;

    #[test]
    fn dotted_names_fold_and_unquote() {
        assert_eq!(split_name(" Public . \"A\"\"b.c\" ").unwrap(), ["public", "A\"b.c"]);
        for bad in ["", "a.", "a b", "\"a", ".a"] {
            assert_eq!(split_name(bad).unwrap_err().message, "invalid name syntax", "{bad}");
        }
    }
}
