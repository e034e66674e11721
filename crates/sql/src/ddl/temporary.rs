//! Temporary objects.
//!
//! They are ordinary, logged objects in a schema that belongs to one connection. The schema is dropped when the
//! connection ends, or after a crash by the next connection to its database.

use surety_types::{Oid, Result, error};

use super::removal::{self, Target};
use super::truncate;
use crate::catalog::{self, LockMode, Object, OnCommit, Persistence, SchemaDef};
use crate::session::Context;

/// The connection's temporary schema, made at first use.
pub(super) fn schema(cx: &mut Context) -> Result<Oid> {
    if let Some(schema) = cx.catalog.temporary_schema() {
        return Ok(schema);
    }
    if !crate::access::has_on(cx, cx.role(), cx.catalog.database(), catalog::Privileges::TEMPORARY) {
        let database = cx.database_name();
        return Err(error!(
            INSUFFICIENT_PRIVILEGE,
            "permission denied to create temporary tables in database \"{database}\""
        ));
    }
    let (oid, database, owner) = (catalog::new_oid(cx)?, cx.catalog.database(), catalog::BOOTSTRAP_ROLE);
    catalog::put(cx, SchemaDef { oid, database, name: format!("pg_temp_{oid}"), owner, temporary: true })?;
    cx.catalog.adopt_temporary_schema(oid);
    Ok(oid)
}

/// DISCARD TEMP.
pub fn discard_temp(cx: &mut Context) -> Result<()> {
    let Some(schema) = cx.catalog.temporary_schema() else { return Ok(()) };
    let contents: Vec<_> = cx.catalog.referrers(schema).iter().map(|object| Target::Object(object.oid())).collect();
    removal::remove_quietly(cx, &contents)
}

/// Drops the connection's temporary schema. Call it in a transaction of its own, and commit.
pub fn disconnect(cx: &mut Context) -> Result<()> {
    let schema = cx.catalog.temporary_schema().map(Target::Object);
    removal::remove_quietly(cx, schema.as_slice())
}

/// Drops the temporary schemas that a crash left in this database. Call it after connecting, and commit.
pub fn drop_abandoned(cx: &mut Context) -> Result<()> {
    let schemas = cx.catalog.shared().take_abandoned(cx.catalog.database());
    removal::remove_quietly(cx, &schemas.into_iter().map(Target::Object).collect::<Vec<_>>())
}

/// Carries out ON COMMIT.
#[inline]
pub fn before_commit(cx: &mut Context) -> Result<()> {
    if cx.catalog.used_temporary() { carry_out_on_commit(cx) } else { Ok(()) }
}

fn carry_out_on_commit(cx: &mut Context) -> Result<()> {
    let Some(schema) = cx.catalog.temporary_schema() else { return Ok(()) };
    let (mut emptied, mut dropped) = (Vec::new(), Vec::new());
    for object in cx.catalog.referrers(schema) {
        let Object::Table(table) = object else { continue };
        match table.persistence {
            Persistence::Temporary(OnCommit::DeleteRows) => emptied.push(table),
            Persistence::Temporary(OnCommit::Drop) => dropped.push(Target::Object(table.oid)),
            _ => {}
        }
    }
    for table in &emptied {
        if let Some(kept) = table.referenced_by.iter().find(|key| emptied.iter().all(|other| other.oid != key.child)) {
            let (child, parent) = (cx.catalog.name(kept.child), &table.name);
            return Err(error!(FEATURE_NOT_SUPPORTED, "unsupported ON COMMIT and foreign key combination")
                .with_detail(format!(
                    "Table \"{child}\" references \"{parent}\", but they do not have the same ON COMMIT setting."
                )));
        }
        if crate::store::files::heap(cx, table)?.pages() > 0 {
            catalog::lock(cx, table.oid, LockMode::AccessExclusive)?;
            truncate::empty(cx, table)?;
        }
    }
    removal::remove_quietly(cx, &dropped)
}
