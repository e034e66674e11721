//! The names of types and collations.

use surety_syntax::ast::{ExprKind, Literal, QualifiedName, TypeName};
use surety_types::{Collation, Result, Type, codec};

use crate::catalog;
use crate::session::Context;

/// Fails if the name reaches into another database, or into a schema that the current user may not use.
pub fn check_database(cx: &Context, name: &QualifiedName) -> Result<()> {
    if name.database.as_deref().is_some_and(|database| database != cx.database_name()) {
        fail!(name.pos, FEATURE_NOT_SUPPORTED, "cross-database references are not implemented: {name}");
    }
    let schema = name.schema.as_deref().filter(|_| !cx.catalog.is_replaying());
    crate::access::check_qualifier(cx, schema).map_err(|error| name.pos.locate(error))
}

/// Whether the name can mean a built-in object.
pub(super) fn may_be_builtin(name: &QualifiedName) -> bool {
    matches!(name.schema.as_deref(), None | Some("pg_catalog"))
}

pub(super) fn find_type(cx: &mut Context, name: &QualifiedName) -> Result<Option<Type>> {
    check_database(cx, name)?;
    // A later release may have a built-in type of the name that a stored text gave to a user's.
    let is_users = cx.catalog.remembers_type(name.schema.as_deref(), &name.name);
    match (may_be_builtin(name) && !is_users).then(|| Type::from_name(&name.name)) {
        Some(Ok(Some(builtin))) => Ok(Some(builtin)),
        // A user's type may take the name of one that PostgreSQL has and Surety lacks.
        Some(Err(refusal)) => catalog::find_type(cx, name.schema.as_deref(), &name.name)?.ok_or(refusal).map(Some),
        _ => catalog::find_type(cx, name.schema.as_deref(), &name.name),
    }
}

/// The type that a name stands for, with its modifier.
pub fn type_name(cx: &mut Context, written: &TypeName) -> Result<Type> {
    let TypeName { name, modifiers, is_array } = written;
    let locate = |error| name.pos.locate(error);
    let brackets = if *is_array { "[]" } else { "" };
    let Some(mut ty) = find_type(cx, name).map_err(locate)? else {
        fail!(name.pos, UNDEFINED_OBJECT, "type \"{name}{brackets}\" does not exist");
    };
    catalog::type_owner(ty).into_iter().for_each(|owner| catalog::note_place(cx, name.pos, owner));
    if !modifiers.is_empty() {
        let mut arguments = Vec::new();
        for modifier in modifiers {
            let text = match &modifier.kind {
                ExprKind::Literal(Literal::Integer(number)) => number.to_string(),
                ExprKind::Literal(Literal::Number(text) | Literal::String(text)) => text.clone(),
                ExprKind::Column(names) if names.len() == 1 => names[0].clone(),
                _ => fail!(name.pos, SYNTAX_ERROR, "type modifiers must be simple constants or identifiers"),
            };
            arguments.push(codec::parse_text(&text, Type::INT4, cx).map_err(locate)?.int() as i32);
        }
        let (modified, warning) = ty.with_arguments(&arguments, cx).map_err(locate)?;
        if let Some(warning) = warning {
            cx.warning(locate(warning));
        }
        ty = modified;
    }
    if !is_array {
        return Ok(ty);
    }
    match catalog::array_of(cx, ty).map_err(locate)? {
        Some(array) => Ok(array),
        None => fail!(name.pos, UNDEFINED_OBJECT, "type \"{name}{brackets}\" does not exist"),
    }
}

/// The collation of `COLLATE name` on a value of type `ty`.
pub fn check_collation(cx: &Context, name: &QualifiedName, ty: Type) -> Result<Collation> {
    check_database(cx, name)?;
    if !ty.is_collatable() && ty != Type::UNKNOWN {
        fail!(name.pos, DATATYPE_MISMATCH, "collations are not supported by type {}", ty.name(cx));
    }
    Collation::from_name(&name.name).filter(|_| may_be_builtin(name)).ok_or_else(|| {
        let error = surety_types::Error::unsupported(format_args!("collation \"{name}\""));
        name.pos.locate(error.with_detail("Text always sorts by code point, as under collation \"C\"."))
    })
}
