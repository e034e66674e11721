//! From a name as written to a locked object.

use std::sync::Arc;

use surety_engine::{IfLocked, LockScope, LockTag};
use surety_types::{Error, Oid, Result, Type, bail, error};

use super::*;
use crate::session::{Context, EngineResult};

/// A schema by name. `pg_temp` stands for the connection's temporary schema.
pub fn find_schema(cx: &Context, name: &str) -> Option<Oid> {
    match name {
        "pg_catalog" => Some(PG_CATALOG),
        "information_schema" => Some(INFORMATION_SCHEMA),
        "pg_temp" => cx.catalog.temporary_schema(),
        _ => cx.catalog.find(NameClass::Schema, cx.catalog.database, name),
    }
}

pub fn schema(cx: &Context, name: &str) -> Result<Oid> {
    find_schema(cx, name).ok_or_else(|| error!(UNDEFINED_SCHEMA, "schema \"{name}\" does not exist"))
}

/// The name of the schema that an entry of `search_path` stands for.
pub fn path_entry<'a>(cx: &Context, entry: &'a str) -> std::borrow::Cow<'a, str> {
    if entry == "$user" { cx.catalog.name(cx.role()).into() } else { entry.into() }
}

pub fn may_use(cx: &Context, schema: Oid) -> bool {
    crate::access::has_on(cx, cx.role(), schema, Privileges::USAGE)
}

/// The schemas of `search_path` that exist and may be used, in order.
/// With `implicit`, the temporary schema and `pg_catalog` come
/// first unless the path places them.
pub fn search_path(cx: &Context, implicit: bool) -> Vec<Oid> {
    let mut path = Vec::from_iter(cx.catalog.first_schema);
    for name in cx.settings().search_path.iter() {
        let found = find_schema(cx, &path_entry(cx, name));
        path.extend(found.filter(|&schema| !path.contains(&schema) && may_use(cx, schema)));
    }
    if implicit {
        for schema in [Some(PG_CATALOG), cx.catalog.temporary_schema()].into_iter().flatten() {
            if !path.contains(&schema) {
                path.insert(0, schema);
            }
        }
    }
    path
}

/// What a relation's or an enum's name means now, without locking it.
pub fn resolve(cx: &Context, class: NameClass, schema: Option<&str>, name: &str) -> Option<Oid> {
    match schema {
        Some(schema) => cx.catalog.find(class, find_schema(cx, schema)?, name),
        None => search_path(cx, true).into_iter().find_map(|schema| cx.catalog.find(class, schema, name)),
    }
}

/// Locks an object until the transaction ends, then catches up with what committed during the wait.
pub fn lock(cx: &mut Context, oid: Oid, mode: LockMode) -> Result<()> {
    lock_number(cx, oid.0.into(), mode)
}

pub(super) fn lock_number(cx: &mut Context, number: u64, mode: LockMode) -> Result<()> {
    cx.engine.lock(LockTag::Object(number), mode, LockScope::Transaction, IfLocked::Wait).sql()?;
    refresh(cx)
}

/// Like [`lock`], but returns false instead of waiting.
pub fn try_lock(cx: &mut Context, oid: Oid, mode: LockMode) -> Result<bool> {
    match cx.engine.lock(LockTag::Object(oid.0.into()), mode, LockScope::Transaction, IfLocked::Fail) {
        Err(surety_engine::Error::LockNotAvailable) => Ok(false),
        outcome => outcome.sql().and_then(|()| refresh(cx)).map(|()| true),
    }
}

/// Locks a relation. `None` if it does not exist, or was dropped during the wait.
pub fn open(cx: &mut Context, oid: Oid, mode: LockMode) -> Result<Option<Relation>> {
    lock(cx, oid, mode)?;
    let Some(relation) = cx.catalog.relation(oid) else { return Ok(None) };
    let temporary = Some(relation.schema()) == cx.catalog.temporary_schema;
    cx.catalog.used_temporary |= temporary;
    cx.catalog.note_lock(oid, mode, temporary);
    Ok(Some(relation))
}

/// Locks a table that is known by its OID.
pub fn open_table(cx: &mut Context, oid: Oid, mode: LockMode) -> Result<Arc<TableDef>> {
    open(cx, oid, mode)?;
    table(cx, oid)
}

/// The current definition of a table that the caller has locked.
pub fn table(cx: &Context, oid: Oid) -> Result<Arc<TableDef>> {
    cx.catalog.table(oid).ok_or_else(|| vanished(oid))
}

pub fn vanished(oid: Oid) -> Error {
    error!(UNDEFINED_TABLE, "could not open relation with OID {oid}")
}

/// Finds a relation and locks it. The name is looked up again after the lock is granted, since the holder may have
/// dropped, renamed or replaced the relation.
pub fn find_relation(cx: &mut Context, schema: Option<&str>, name: &str, mode: LockMode) -> Result<Option<Relation>> {
    if let Some(oid) = cx.catalog.remembered(NameClass::Relation, schema, name) {
        let relation = open(cx, oid, mode)?.ok_or_else(|| vanished(oid))?;
        return Ok(Some(cx.catalog.as_remembered(schema, name, relation)));
    }
    refresh(cx)?;
    crate::access::check_qualifier(cx, schema)?;
    while let Some(oid) = resolve(cx, NameClass::Relation, schema, name) {
        let relation = open(cx, oid, mode)?;
        if let Some(relation) = relation.filter(|_| resolve(cx, NameClass::Relation, schema, name) == Some(oid)) {
            if Some(relation.schema()) != cx.catalog.temporary_schema
                && cx.catalog.is_temporary_schema(relation.schema())
            {
                bail!(FEATURE_NOT_SUPPORTED, "cannot access temporary tables of other sessions");
            }
            cx.catalog.note_name(NameClass::Relation, schema, name, oid);
            return Ok(Some(cx.catalog.as_remembered(schema, name, relation)));
        }
    }
    Ok(None)
}

/// The system relation that a name means. A stored text has a record of each name that meant something else.
pub fn find_system_view(cx: &Context, schema: Option<&str>, name: &str) -> Option<&'static crate::ir::SystemView> {
    match cx.catalog.replay() {
        None => crate::pg_catalog::find_view(cx, schema, name),
        Some(_) if cx.catalog.remembered(NameClass::Relation, schema, name).is_some() => None,
        Some(_) => crate::system::view(schema, name)
            .or_else(|| crate::system::view(schema.or(Some("information_schema")), name)),
    }
}

/// [`find_relation`], failing with 42P01.
pub fn relation(cx: &mut Context, schema: Option<&str>, name: &str, mode: LockMode) -> Result<Relation> {
    find_relation(cx, schema, name, mode)?.ok_or_else(|| undefined_relation(schema, name))
}

pub fn undefined_relation(schema: Option<&str>, name: &str) -> Error {
    match schema {
        Some(schema) => error!(UNDEFINED_TABLE, "relation \"{schema}.{name}\" does not exist"),
        None => error!(UNDEFINED_TABLE, "relation \"{name}\" does not exist"),
    }
}

/// The enum, or else the table or view, that a type's name means now.
pub fn resolve_type(cx: &Context, schema: Option<&str>, name: &str) -> Option<Oid> {
    let path = match schema {
        Some(schema) => vec![find_schema(cx, schema)?],
        None => search_path(cx, true),
    };
    path.into_iter().find_map(|schema| {
        let row_type = || cx.catalog.find(NameClass::Relation, schema, name).filter(|&oid| type_of(cx, oid).is_some());
        cx.catalog.find(NameClass::Type, schema, name).or_else(row_type)
    })
}

/// The type that an enum, a domain, a table or a view defines.
pub fn type_of(cx: &Context, oid: Oid) -> Option<Type> {
    match cx.catalog.object(oid)? {
        Object::Enum(_) => Some(Type::enumeration(oid)),
        Object::Domain(domain) => Some(domain.ty()),
        Object::Table(_) | Object::View(_) | Object::Composite(_) => Some(Type::composite(oid)),
        _ => None,
    }
}

/// What defines the type of this name, by the text being bound or else by the search path.
fn find_type_owner(cx: &mut Context, schema: Option<&str>, name: &str) -> Result<Option<Oid>> {
    refresh(cx)?;
    let found = cx.catalog.remembered(NameClass::Type, schema, name).or_else(|| {
        resolve_type(cx, schema, name).inspect(|&oid| cx.catalog.note_name(NameClass::Type, schema, name, oid))
    });
    Ok(found.inspect(|&oid| cx.catalog.remember_name(NameClass::Type, schema, name, oid)))
}

/// A user's type: an enum, a domain, a row type, or (`_name`) the array type of one.
pub fn find_type(cx: &mut Context, schema: Option<&str>, name: &str) -> Result<Option<Type>> {
    let mut scalar = |name: &str| find_type_owner(cx, schema, name).map(|found| type_of(cx, found?));
    match (scalar(name)?, name.strip_prefix('_')) {
        (None, Some(element)) => Ok(scalar(element)?.and_then(Type::array_type)),
        (found, _) => Ok(found),
    }
}
