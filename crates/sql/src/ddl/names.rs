//! Names in DDL: where a new object goes, whether its name is free, and what an unnamed one is called.

use std::sync::Arc;

use surety_syntax::ast::{self, ObjectKind, QualifiedName};
use surety_types::{Error, Oid, Result, bail, error};

use super::temporary;
use crate::access::{self, Need};
use crate::catalog::{self, LockMode, MAX_NAME_BYTES, NameClass, Object, Privileges, Relation, TableDef};
use crate::session::Context;

/// The schema part of a name, once its database is found to be this one, and the schema one that may be used.
pub(super) fn qualifier<'a>(cx: &Context, name: &'a QualifiedName) -> Result<Option<&'a str>> {
    local_schema(cx, name).and_then(|schema| access::check_qualifier(cx, schema).map(|()| schema))
}

fn local_schema<'a>(cx: &Context, name: &'a QualifiedName) -> Result<Option<&'a str>> {
    if name.database.as_deref().is_some_and(|database| database != cx.database_name()) {
        bail!(FEATURE_NOT_SUPPORTED, "cross-database references are not implemented: \"{name}\"");
    }
    Ok(name.schema.as_deref())
}

/// The schema for a new object, locked against DROP, and whether that makes the object temporary.
pub(super) fn creation_schema(cx: &mut Context, name: &QualifiedName, temporary: bool) -> Result<(Oid, bool)> {
    let schema = match local_schema(cx, name)? {
        Some("pg_temp") => temporary::schema(cx)?,
        Some(schema) => catalog::schema(cx, schema).map_err(|error| name.pos.locate(error))?,
        None if temporary => temporary::schema(cx)?,
        None => default_schema(cx).map_err(|error| name.pos.locate(error))?,
    };
    let own_temporary = cx.catalog.temporary_schema() == Some(schema);
    if !own_temporary && cx.catalog.is_temporary_schema(schema) {
        let message = "cannot create relations in temporary schemas of other sessions";
        return Err(name.pos.locate(error!(INVALID_TABLE_DEFINITION, "{message}")));
    }
    if temporary && !own_temporary {
        let message = "cannot create temporary relation in non-temporary schema";
        return Err(name.pos.locate(error!(INVALID_TABLE_DEFINITION, "{message}")));
    }
    if own_temporary && cx.identity.is_restricted() {
        bail!(INSUFFICIENT_PRIVILEGE, "cannot create temporary table within security-restricted operation");
    }
    check_user_schema(cx, schema, &name.name)?;
    check_may_create(cx, schema)?;
    catalog::lock(cx, schema, LockMode::AccessShare)?;
    Ok((schema, own_temporary))
}

pub(super) fn check_may_create(cx: &Context, schema: Oid) -> Result<()> {
    access::require(cx, schema, Privileges::CREATE)
}

pub(super) fn check_user_schema(cx: &Context, schema: Oid, name: &str) -> Result<()> {
    if schema == catalog::PG_CATALOG || schema == catalog::INFORMATION_SCHEMA {
        let schema = cx.catalog.name(schema);
        return Err(error!(INSUFFICIENT_PRIVILEGE, "permission denied to create \"{schema}.{name}\"")
            .with_detail("System catalog modifications are currently disallowed."));
    }
    Ok(())
}

fn default_schema(cx: &mut Context) -> Result<Oid> {
    for name in cx.settings().search_path.clone().iter() {
        if name == "pg_temp" {
            return temporary::schema(cx);
        }
        if let Some(schema) =
            catalog::find_schema(cx, &catalog::path_entry(cx, name)).filter(|&schema| catalog::may_use(cx, schema))
        {
            return Ok(schema);
        }
    }
    bail!(UNDEFINED_SCHEMA, "no schema has been selected to create in")
}

/// Whether a relation may be created under this name. With `if_not_exists`, a taken name is a notice and false.
pub(super) fn claim_relation_name(cx: &mut Context, schema: Oid, name: &str, if_not_exists: bool) -> Result<bool> {
    if catalog::reserve_name(cx, NameClass::Relation, schema, name)? {
        return Ok(true);
    }
    if !if_not_exists {
        bail!(DUPLICATE_TABLE, "relation \"{name}\" already exists");
    }
    cx.notice(error!(DUPLICATE_TABLE, "relation \"{name}\" already exists, skipping"));
    Ok(false)
}

/// A table or view gives its name to a type, so an enum must not have it.
pub(super) fn check_row_type_name(cx: &Context, schema: Oid, name: &str) -> Result<()> {
    if let Some(ty) = cx.catalog.find(NameClass::Type, schema, name) {
        if matches!(cx.catalog.row(ty), Some(Object::Composite(_))) {
            bail!(DUPLICATE_TABLE, "relation \"{name}\" already exists");
        }
        return Err(error!(DUPLICATE_OBJECT, "type \"{name}\" already exists").with_hint(
            "A relation has an associated type of the same name, so you must use a name that doesn't conflict with \
             any existing type.",
        ));
    }
    Ok(())
}

/// The role that owns what this connection creates.
pub(super) fn current_role(cx: &Context) -> Result<Oid> {
    cx.catalog.role(cx.role()).map(|role| role.oid).ok_or_else(|| catalog::role_was_dropped(cx.role()))
}

pub(super) fn role(cx: &Context, role: &ast::Role) -> Result<Oid> {
    match role {
        ast::Role::Named(name) => catalog::role(cx, name),
        ast::Role::CurrentUser => current_role(cx),
        ast::Role::SessionUser => Ok(cx.identity.session()),
        ast::Role::Public => catalog::role(cx, "public"),
    }
}

pub(super) fn roles(cx: &Context, written: &[ast::Role]) -> Result<Vec<Oid>> {
    written.iter().map(|each| role(cx, each)).collect()
}

/// Finds and locks a relation. For an index, its table is locked in that mode first, as every writer does.
pub(super) fn find_relation(
    cx: &mut Context,
    name: &QualifiedName,
    mode: LockMode,
    need: Need,
) -> Result<Option<Relation>> {
    let schema = qualifier(cx, name)?;
    let found = catalog::resolve(cx, NameClass::Relation, schema, &name.name).and_then(|oid| cx.catalog.object(oid));
    found.iter().try_for_each(|found| need.check(cx, found))?;
    if let Some(Object::Index(index)) = found {
        catalog::lock(cx, index.table, mode)?;
    }
    let relation = catalog::find_relation(cx, schema, &name.name, mode)?;
    relation.iter().try_for_each(|found| need.check(cx, &found.to_object()))?;
    match &relation {
        Some(Relation::Index(index)) => catalog::lock(cx, index.table, mode)?,
        None if crate::system::view(schema, &name.name).is_some() => {
            bail!(INSUFFICIENT_PRIVILEGE, "permission denied: \"{}\" is a system catalog", name.name)
        }
        None => refuse_catalog_index(schema, &name.name)?,
        Some(_) => {}
    }
    Ok(relation)
}

/// Refuses a name that means nothing here, if it has the form that PostgreSQL gives to the indexes of its catalogs.
pub(super) fn refuse_catalog_index(schema: Option<&str>, name: &str) -> Result<()> {
    let follows_catalog = |(end, _)| crate::system::view(schema, &name[..end]).is_some();
    if name.ends_with("_index") && name.match_indices('_').any(follows_catalog) {
        return Err(Error::unsupported("an index of a system catalog"));
    }
    Ok(())
}

/// A relation that the current user owns.
pub(super) fn relation(cx: &mut Context, name: &QualifiedName, mode: LockMode) -> Result<Relation> {
    relation_for(cx, name, mode, Need::Owner)
}

pub(super) fn relation_for(cx: &mut Context, name: &QualifiedName, mode: LockMode, need: Need) -> Result<Relation> {
    if let Some(relation) = find_relation(cx, name, mode, need)? {
        return Ok(relation);
    }
    if let Some(schema) = name.schema.as_deref().filter(|&schema| schema != "pg_temp") {
        catalog::schema(cx, schema)?;
    }
    Err(catalog::undefined_relation(name.schema.as_deref(), &name.name))
}

/// The relation of an ALTER. With `if_exists`, a missing one is a notice and `None`.
pub(super) fn relation_to_alter(
    cx: &mut Context,
    name: &QualifiedName,
    mode: LockMode,
    if_exists: bool,
) -> Result<Option<Relation>> {
    if !if_exists {
        return relation(cx, name, mode).map(Some);
    }
    let found = find_relation(cx, name, mode, Need::Owner)?;
    if found.is_none() {
        cx.notice(error!(SUCCESSFUL_COMPLETION, "relation \"{}\" does not exist, skipping", name.name));
    }
    Ok(found)
}

pub(super) fn table(cx: &mut Context, name: &QualifiedName, mode: LockMode, need: Need) -> Result<Arc<TableDef>> {
    match relation_for(cx, name, mode, need)? {
        Relation::Table(table) if table.materialized.is_none() => Ok(table),
        other => Err(wrong_kind(&other, ObjectKind::Table)),
    }
}

pub(super) fn kind_of(relation: &Relation) -> ObjectKind {
    match relation {
        Relation::Table(table) if table.materialized.is_some() => ObjectKind::MaterializedView,
        Relation::Table(_) => ObjectKind::Table,
        Relation::View(_) => ObjectKind::View,
        Relation::Sequence(_) => ObjectKind::Sequence,
        Relation::Index(_) => ObjectKind::Index,
    }
}

pub(super) fn kind_name(kind: ObjectKind) -> &'static str {
    match kind {
        ObjectKind::Database => "database",
        ObjectKind::Schema => "schema",
        ObjectKind::Extension => "extension",
        ObjectKind::Table => "table",
        ObjectKind::Index => "index",
        ObjectKind::View => "view",
        ObjectKind::MaterializedView => "materialized view",
        ObjectKind::Sequence => "sequence",
        ObjectKind::Type => "type",
        ObjectKind::Domain => "domain",
    }
}

/// "a table", "an index".
pub(super) fn a_kind(kind: ObjectKind) -> String {
    format!("{} {}", if kind == ObjectKind::Index { "an" } else { "a" }, kind_name(kind))
}

pub(super) fn wrong_kind(relation: &Relation, wanted: ObjectKind) -> Error {
    error!(WRONG_OBJECT_TYPE, "\"{}\" is not {}", relation.name(), a_kind(wanted))
}

pub(super) fn is_system_column(name: &str) -> bool {
    matches!(name, "ctid" | "xmin" | "xmax" | "cmin" | "cmax" | "tableoid")
}

pub(super) fn undefined_column(relation: &str, column: &str) -> Error {
    error!(UNDEFINED_COLUMN, "column \"{column}\" of relation \"{relation}\" does not exist")
}

/// The column that ALTER TABLE is to `verb`.
pub(super) fn column_to(verb: &str, table: &TableDef, name: &str) -> Result<usize> {
    table.column(name).ok_or_else(|| match is_system_column(name) {
        true => error!(FEATURE_NOT_SUPPORTED, "cannot {verb} system column \"{name}\""),
        false => undefined_column(&table.name, name),
    })
}

/// `table_columns_label`, with the longer of the first two parts cut until it fits an identifier.
fn compose(table: &str, columns: Option<&str>, label: &str) -> String {
    let room = MAX_NAME_BYTES - label.len() - 1 - usize::from(columns.is_some());
    let (mut first, mut second) = (table.len(), columns.map_or(0, str::len));
    while first + second > room {
        if first > second { first -= 1 } else { second -= 1 }
    }
    let table = &table[..table.floor_char_boundary(first)];
    match columns {
        Some(columns) => format!("{table}_{}_{label}", &columns[..columns.floor_char_boundary(second)]),
        None => format!("{table}_{label}"),
    }
}

/// What a generated name must not collide with, in its schema.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Avoid {
    Relations,
    Constraints,
    Both,
}

/// PostgreSQL's name for something of a table that the statement did not name, numbered if that is taken.
pub(super) fn choose(cx: &Context, table: &TableDef, columns: &[impl AsRef<str>], label: &str, avoid: Avoid) -> String {
    let columns = (!columns.is_empty()).then(|| columns.iter().map(AsRef::as_ref).collect::<Vec<_>>().join("_"));
    let in_schema = |constraint: &Object| {
        cx.catalog.row(constraint.namespace()).is_some_and(|owner| owner.namespace() == table.schema)
    };
    let is_taken = |name: &str| {
        (avoid != Avoid::Constraints && cx.catalog.find(NameClass::Relation, table.schema, name).is_some())
            || (avoid != Avoid::Relations && cx.catalog.named(NameClass::Constraint, name).iter().any(in_schema))
    };
    let mut name = compose(&table.name, columns.as_deref(), label);
    let mut number = 0;
    while is_taken(&name) {
        number += 1;
        name = compose(&table.name, columns.as_deref(), &format!("{label}{number}"));
    }
    name
}

#[cfg(test)]
mod tests {
    use super::compose;

    #[test]
    fn generated_names_fit_an_identifier() {
        assert_eq!(compose("t", Some("a_b"), "key"), "t_a_b_key");
        assert_eq!(compose("t", None, "pkey"), "t_pkey");
        let long = compose(&"é".repeat(31), Some(&"c".repeat(63)), "fkey");
        assert_eq!(long, format!("{}_{}_fkey", "é".repeat(14), "c".repeat(28)));
    }
}
