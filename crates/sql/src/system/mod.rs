//! The functions and views that show or steer the running server, and the lookup of all that need a connection.

mod activity;
mod commit;
mod configuration;
mod connection;
mod input;
mod locks;
mod replication;
mod snapshots;
mod statistics;
mod zones;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use surety_types::{Oid, Value};

use crate::ir::{SystemFunction, SystemView};
use crate::session::Context;

const SCHEMA: &str = "pg_catalog";

type Rows = Vec<Vec<Value>>;

pub fn all_functions() -> impl Iterator<Item = &'static SystemFunction> {
    [activity::FUNCTIONS, commit::FUNCTIONS, connection::FUNCTIONS, locks::FUNCTIONS, replication::FUNCTIONS]
        .into_iter()
        .flatten()
        .chain(crate::extensions::functions())
        .chain(input::FUNCTIONS)
        .chain(snapshots::FUNCTIONS)
        .chain(configuration::FUNCTIONS)
        .chain(crate::pg_catalog::functions())
}

pub fn all_views() -> impl Iterator<Item = &'static SystemView> {
    [activity::VIEWS, commit::VIEWS, connection::VIEWS, locks::VIEWS, replication::VIEWS, zones::VIEWS]
        .into_iter()
        .flatten()
        .chain(configuration::VIEWS)
        .chain(statistics::VIEWS)
        .chain(crate::pg_catalog::views())
}

/// The overloads of a name.
pub fn functions(name: &str) -> impl Iterator<Item = &'static SystemFunction> + use<> {
    static BY_NAME: LazyLock<BTreeMap<&str, Vec<&SystemFunction>>> = LazyLock::new(|| {
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        all_functions().for_each(|function| by_name.entry(function.name).or_default().push(function));
        by_name
    });
    BY_NAME.get(name).into_iter().flatten().copied()
}

/// Without a schema, only the views of `pg_catalog` are found.
pub fn view(schema: Option<&str>, name: &str) -> Option<&'static SystemView> {
    all_views().find(|view| view.name == name && view.schema == schema.unwrap_or(SCHEMA))
}

/// What a function of type `void` returns.
fn void() -> Value {
    Value::text("")
}

fn timestamp(time: impl Into<Option<i64>>) -> Value {
    time.into().map_or(Value::Null, Value::Timestamp)
}

fn count(number: u64) -> Value {
    Value::Int(number.cast_signed())
}

/// The type `xid` holds the low half of a transaction's id.
fn xid(txn: surety_engine::TxnId) -> Value {
    Value::Int((txn.0 as u32).into())
}

fn name_of(cx: &Context, oid: u32) -> Value {
    Some(cx.catalog.name(Oid(oid))).filter(|name| !name.is_empty()).into()
}
