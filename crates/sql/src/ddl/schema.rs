//! CREATE SCHEMA.

use std::sync::Arc;

use surety_syntax::ast::{self, Ddl};
use surety_types::{Error, Result, bail, error};

use super::names;
use crate::access::{self, Acting, Need};
use crate::catalog::{self, LockMode, NameClass, Object, SchemaDef};
use crate::session::Context;

/// Finds and locks a stored schema that the current user owns.
pub(super) fn find(cx: &mut Context, name: &str, mode: LockMode) -> Result<Option<Arc<SchemaDef>>> {
    while let Some(oid) = catalog::find_schema(cx, name) {
        Need::Owner.check_oid(cx, oid)?;
        catalog::lock(cx, oid, mode)?;
        Need::Owner.check_oid(cx, oid)?;
        match cx.catalog.object(oid) {
            Some(Object::Schema(schema)) if catalog::find_schema(cx, name) == Some(oid) => return Ok(Some(schema)),
            None if oid.0 < catalog::FIRST_USER_OID && catalog::find_schema(cx, name) == Some(oid) => {
                bail!(INSUFFICIENT_PRIVILEGE, "permission denied: \"{name}\" is a system schema")
            }
            _ => {}
        }
    }
    Ok(None)
}

pub(super) fn open(cx: &mut Context, name: &str, mode: LockMode) -> Result<Arc<SchemaDef>> {
    find(cx, name, mode)?.ok_or_else(|| error!(UNDEFINED_SCHEMA, "schema \"{name}\" does not exist"))
}

pub(super) fn check_name_is_free(cx: &Context, name: &str) -> Result<()> {
    if name.starts_with("pg_") {
        return Err(error!(RESERVED_NAME, "unacceptable schema name \"{name}\"")
            .with_detail("The prefix \"pg_\" is reserved for system schemas."));
    }
    if catalog::find_schema(cx, name).is_some() {
        bail!(DUPLICATE_SCHEMA, "schema \"{name}\" already exists");
    }
    Ok(())
}

pub(super) fn create(
    cx: &mut Context,
    name: Option<&str>,
    owner: Option<&ast::Role>,
    if_not_exists: bool,
    elements: &[Ddl],
) -> Result<()> {
    let owner = owner.map_or_else(|| names::current_role(cx), |owner| names::role(cx, owner))?;
    let name = name.map_or_else(|| cx.catalog.name(owner), str::to_owned);
    access::require(cx, cx.catalog.database(), catalog::Privileges::CREATE)?;
    access::check_may_become(cx, owner)?;
    catalog::reserve_name(cx, NameClass::Schema, cx.catalog.database(), &name)?;
    if if_not_exists && !name.starts_with("pg_") && catalog::find_schema(cx, &name).is_some() {
        cx.notice(error!(DUPLICATE_SCHEMA, "schema \"{name}\" already exists, skipping"));
        return Ok(());
    }
    check_name_is_free(cx, &name)?;
    let (oid, database) = (catalog::new_oid(cx)?, cx.catalog.database());
    catalog::put(cx, SchemaDef { oid, database, name: name.clone(), owner, temporary: false })?;

    let mut elements = elements.iter().map(|element| place(element, &name)).collect::<Result<Vec<_>>>()?;
    elements.sort_by_key(|(order, _)| *order);
    cx.catalog.first_schema = Some(oid);
    let done = access::act_as(cx, owner, Acting::Definer, |cx| {
        elements.iter().try_for_each(|(_, element)| super::run(cx, element, Default::default()).map(drop))
    });
    cx.catalog.first_schema = None;
    done
}

/// A nested statement with its object put into the schema, and its rank: what others may use comes first.
fn place(element: &Ddl, schema: &str) -> Result<(u8, Ddl)> {
    let mut element = element.clone();
    let (order, name) = match &mut element {
        Ddl::CreateSequence { name, .. } => (0, name),
        Ddl::CreateTable(statement) => (1, &mut statement.table.name),
        Ddl::CreateView(statement) => (2, &mut statement.name),
        Ddl::CreateIndex(statement) => (3, &mut statement.table),
        Ddl::Access(_) => return Ok((u8::MAX, element)),
        _ => return Err(Error::unsupported("this statement inside CREATE SCHEMA")),
    };
    let given = name.schema.get_or_insert_with(|| schema.to_owned());
    if given != schema {
        bail!(
            INVALID_SCHEMA_DEFINITION,
            "CREATE specifies a schema ({given}) different from the one being created ({schema})"
        );
    }
    Ok((order, element))
}
