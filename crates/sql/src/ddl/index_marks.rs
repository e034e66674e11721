//! CLUSTER ON and REPLICA IDENTITY. Both are recorded for the catalogs and for dumps, and steer nothing.

use std::sync::Arc;

use surety_syntax::ast::{ObjectKind, ReplicaIdentity};
use surety_types::{Oid, Result, bail};

use super::names;
use crate::catalog::{self, IndexDef, IndexState, NameClass, Relation, TableDef};
use crate::session::Context;

fn own_index(cx: &Context, table: &TableDef, name: &str) -> Result<Arc<IndexDef>> {
    match cx.catalog.find(NameClass::Relation, table.schema, name).and_then(|oid| cx.catalog.relation(oid)) {
        Some(Relation::Index(index)) if index.table == table.oid => Ok(index),
        Some(Relation::Index(_)) => bail!(WRONG_OBJECT_TYPE, "\"{name}\" is not an index for table \"{}\"", table.name),
        Some(other) => Err(names::wrong_kind(&other, ObjectKind::Index)),
        None => bail!(UNDEFINED_OBJECT, "index \"{name}\" for table \"{}\" does not exist", table.name),
    }
}

pub(super) fn cluster_on(cx: &mut Context, oid: Oid, name: Option<&str>) -> Result<()> {
    let table = catalog::table(cx, oid)?;
    let index = name.map(|name| own_index(cx, &table, name)).transpose()?;
    if let Some(index) = index.as_ref().filter(|index| index.predicate.is_some() || index.state != IndexState::Valid) {
        let fault = if index.predicate.is_some() { "partial" } else { "invalid" };
        bail!(FEATURE_NOT_SUPPORTED, "cannot cluster on {fault} index \"{}\"", index.name);
    }
    catalog::put(cx, TableDef { clustered_on: index.map(|index| index.oid), ..TableDef::clone(&table) })
}

pub(super) fn replica_identity(cx: &mut Context, oid: Oid, written: &ReplicaIdentity<String>) -> Result<()> {
    let table = catalog::table(cx, oid)?;
    let replica_identity = match written {
        ReplicaIdentity::Default => ReplicaIdentity::Default,
        ReplicaIdentity::Nothing => ReplicaIdentity::Nothing,
        ReplicaIdentity::Full => ReplicaIdentity::Full,
        ReplicaIdentity::Index(name) => ReplicaIdentity::Index(identifying_index(cx, &table, name)?),
    };
    catalog::put(cx, TableDef { replica_identity, ..TableDef::clone(&table) })
}

fn identifying_index(cx: &Context, table: &TableDef, name: &str) -> Result<Oid> {
    let index = own_index(cx, table, name)?;
    let fault = match index.plain_columns() {
        _ if !index.unique => bail!(WRONG_OBJECT_TYPE, "cannot use non-unique index \"{name}\" as replica identity"),
        _ if index.deferrable => "non-immediate",
        None => "expression",
        _ if index.predicate.is_some() => "partial",
        Some(columns) => match columns.into_iter().find(|&column| table.not_null_constraint(column).is_none()) {
            None => return Ok(index.oid),
            Some(column) => bail!(
                WRONG_OBJECT_TYPE,
                "index \"{name}\" cannot be used as replica identity because column \"{}\" is nullable",
                table.columns[column].name
            ),
        },
    };
    bail!(FEATURE_NOT_SUPPORTED, "cannot use {fault} index \"{name}\" as replica identity")
}
