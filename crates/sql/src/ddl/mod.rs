//! Statements that change the catalog, with PostgreSQL's checks, errors and notices.
//!
//! Each takes its locks, then writes definitions through [`catalog`] and files through [`store`](crate::store). All of
//! that belongs to the running transaction, so a statement that fails half-way needs no clean-up of its own.

mod access;
mod alter_column;
mod alter_table;
mod column;
mod composite;
mod concurrent;
mod constraint;
mod create_table;
mod database;
mod derived;
mod domain;
mod drop;
mod expressions;
mod extension;
mod foreign_key;
mod function;
mod index;
mod index_marks;
mod like;
mod materialized;
mod names;
mod options;
mod removal;
mod rename;
mod retype;
mod schema;
mod sequence;
mod template;
mod temporary;
mod trigger;
mod truncate;
mod types;
mod view;

pub use index::index_column_names;
pub use options::flag;
pub use removal::describe_object;
pub use sequence::is_identity_sequence;
use surety_syntax::ast::{self, Ddl, ObjectKind};
use surety_types::{Oid, Result, bail};
pub use temporary::{before_commit, discard_temp, disconnect, drop_abandoned};

use crate::catalog;
use crate::session::{Arguments, Context};

/// Runs a statement and returns its command tag. The arguments are those of CREATE TABLE AS.
pub fn run(cx: &mut Context, statement: &Ddl, arguments: Arguments) -> Result<String> {
    let tag = tag(statement);
    cx.require_writable(&tag)?;
    catalog::refresh(cx)?;
    if cx.catalog.shared().take_vacuum_turn() {
        crate::store::clean_catalog(cx)?;
    }
    // These commit along the way, so they write each row of the catalog at once.
    if transaction_rule(statement).is_some_and(|name| name.ends_with("CONCURRENTLY")) {
        return dispatch(cx, statement, arguments, tag);
    }
    catalog::batched(cx, |cx| dispatch(cx, statement, arguments, tag))
}

fn dispatch(cx: &mut Context, statement: &Ddl, arguments: Arguments, tag: String) -> Result<String> {
    let selected = |rows: u64| format!("SELECT {rows}");
    match statement {
        Ddl::CreateTableAs(create) => return Ok(create_table::create_as(cx, create, arguments)?.map_or(tag, selected)),
        Ddl::CreateMaterializedView(create) => return Ok(materialized::create(cx, create)?.map_or(tag, selected)),
        Ddl::Refresh { name, concurrently, with_data } => materialized::refresh(cx, name, *concurrently, *with_data),
        Ddl::CreateDatabase { name, options } => database::create(cx, name, options),
        Ddl::DropDatabase { name, if_exists, force } => database::remove(cx, name, *if_exists, *force),
        Ddl::AlterDatabase { name, options } => database::alter(cx, name, options),
        Ddl::AlterDatabaseSet { name, set } => database::set(cx, name, set),
        Ddl::CreateSchema { name, owner, if_not_exists, elements } => {
            schema::create(cx, name.as_deref(), owner.as_ref(), *if_not_exists, elements)
        }
        Ddl::CreateExtension { name, if_not_exists, options } => extension::create(cx, name, *if_not_exists, options),
        Ddl::Access(statement) => access::run(cx, statement),
        Ddl::CreateTable(create) => create_table::create(cx, create),
        Ddl::CreateIndex(create) => index::create(cx, create),
        Ddl::AlterFunction(name, attributes) => function::alter(cx, name, attributes),
        Ddl::CreateFunction(create) => function::create(cx, create).map(drop),
        Ddl::DropFunctions { names, if_exists, cascade } => function::remove(cx, names, *if_exists, *cascade),
        Ddl::CreateTrigger(create) => trigger::create(cx, create),
        Ddl::DropTrigger { table, name, if_exists } => trigger::remove(cx, table, name, *if_exists),
        Ddl::CreateView(create) => view::create(cx, create),
        Ddl::CreateSequence { name, persistence, if_not_exists, options } => {
            sequence::create(cx, name, *persistence, *if_not_exists, options)
        }
        Ddl::AlterSequence { name, if_exists, options } => sequence::alter(cx, name, *if_exists, options),
        Ddl::CreateEnum { name, labels } => types::create_enum(cx, name, labels),
        Ddl::CreateComposite { name, columns } => types::create_composite(cx, name, columns),
        Ddl::CreateDerived(create) => derived::create(cx, create),
        Ddl::AlterComposite { name, actions } => composite::alter(cx, name, actions),
        Ddl::RenameAttribute { name, old, new } => composite::rename_attribute(cx, name, old, new),
        Ddl::CreateDomain { name, value } => domain::create(cx, name, value),
        Ddl::AlterDomain { name, action } => domain::alter(cx, name, action),
        Ddl::AlterEnum { name, change } => types::alter_enum(cx, name, change),
        Ddl::AlterTable { kind, name, if_exists, actions } => alter_table::run(cx, *kind, name, *if_exists, actions),
        Ddl::Rename { object, new_name, if_exists, .. } => rename::rename(cx, object, new_name, *if_exists),
        Ddl::SetSchema { object, schema, if_exists } => rename::set_schema(cx, object, schema, *if_exists),
        Ddl::SetOwner { object, owner } => rename::set_owner(cx, object, owner),
        Ddl::Drop { kind, names, if_exists, cascade, concurrently } => {
            drop::run(cx, *kind, names, *if_exists, *cascade, *concurrently)
        }
        Ddl::Truncate { tables, restart_identity, cascade } => truncate::run(cx, tables, *restart_identity, *cascade),
        Ddl::Comment { object, text } => rename::comment(cx, object, text.as_deref()),
        Ddl::Reindex { kind, name, options } => index::reindex(cx, *kind, name.as_ref(), options),
    }?;
    Ok(tag)
}

fn tag(statement: &Ddl) -> String {
    let (verb, kind) = match statement {
        Ddl::Access(statement) => return statement.tag().into(),
        Ddl::CreateTableAs(_) => return "CREATE TABLE AS".into(),
        Ddl::CreateFunction(create) => {
            return format!("CREATE {}", if create.is_procedure { "PROCEDURE" } else { "FUNCTION" });
        }
        Ddl::AlterFunction(name, _) => return format!("ALTER {}", name.noun.to_uppercase()),
        Ddl::DropFunctions { names, .. } => return format!("DROP {}", names[0].noun.to_uppercase()),
        Ddl::Comment { .. } => return "COMMENT".into(),
        Ddl::CreateTrigger(_) => return "CREATE TRIGGER".into(),
        Ddl::DropTrigger { .. } => return "DROP TRIGGER".into(),
        Ddl::Reindex { .. } => return "REINDEX".into(),
        Ddl::CreateDatabase { .. } => ("CREATE", ObjectKind::Database),
        Ddl::CreateSchema { .. } => ("CREATE", ObjectKind::Schema),
        Ddl::CreateExtension { .. } => ("CREATE", ObjectKind::Extension),
        Ddl::CreateTable(_) => ("CREATE", ObjectKind::Table),
        Ddl::CreateMaterializedView(_) => ("CREATE", ObjectKind::MaterializedView),
        Ddl::Refresh { .. } => ("REFRESH", ObjectKind::MaterializedView),
        Ddl::CreateIndex(_) => ("CREATE", ObjectKind::Index),
        Ddl::CreateView(_) => ("CREATE", ObjectKind::View),
        Ddl::CreateSequence { .. } => ("CREATE", ObjectKind::Sequence),
        Ddl::CreateEnum { .. } | Ddl::CreateComposite { .. } => ("CREATE", ObjectKind::Type),
        Ddl::AlterDatabase { .. } | Ddl::AlterDatabaseSet { .. } => ("ALTER", ObjectKind::Database),
        Ddl::AlterSequence { .. } => ("ALTER", ObjectKind::Sequence),
        Ddl::CreateDerived(create) if create.aggregation.is_some() => return "CREATE AGGREGATE".into(),
        Ddl::CreateDerived(_) => return "CREATE OPERATOR".into(),
        Ddl::AlterComposite { .. } | Ddl::RenameAttribute { .. } => ("ALTER", ObjectKind::Type),
        Ddl::CreateDomain { .. } => ("CREATE", ObjectKind::Domain),
        Ddl::AlterDomain { .. } => ("ALTER", ObjectKind::Domain),
        Ddl::AlterEnum { .. } => ("ALTER", ObjectKind::Type),
        Ddl::AlterTable { kind, .. } | Ddl::Rename { within: Some(kind), .. } => ("ALTER", *kind),
        Ddl::Rename { object, .. } | Ddl::SetSchema { object, .. } | Ddl::SetOwner { object, .. } => match object {
            ast::Object::Function(name) => return format!("ALTER {}", name.noun.to_uppercase()),
            ast::Object::Trigger { .. } => return "ALTER TRIGGER".into(),
            ast::Object::DomainConstraint { .. } => ("ALTER", ObjectKind::Domain),
            ast::Object::Named(kind, _) => ("ALTER", *kind),
            ast::Object::Column { .. } | ast::Object::Constraint { .. } => ("ALTER", ObjectKind::Table),
        },
        Ddl::DropDatabase { .. } => ("DROP", ObjectKind::Database),
        Ddl::Drop { kind, .. } => ("DROP", *kind),
        Ddl::Truncate { .. } => ("TRUNCATE", ObjectKind::Table),
    };
    format!("{verb} {}", names::kind_name(kind).to_ascii_uppercase())
}

/// The statement's name, if PostgreSQL does not let it run inside a transaction block.
pub fn transaction_rule(statement: &Ddl) -> Option<&'static str> {
    Some(match statement {
        Ddl::CreateDatabase { .. } => "CREATE DATABASE",
        Ddl::DropDatabase { .. } => "DROP DATABASE",
        Ddl::CreateIndex(create) if create.concurrently => "CREATE INDEX CONCURRENTLY",
        Ddl::Drop { concurrently: true, .. } => "DROP INDEX CONCURRENTLY",
        Ddl::Reindex { options, .. } if index::is_concurrent(options) => "REINDEX CONCURRENTLY",
        Ddl::Reindex { kind: ObjectKind::Schema, .. } => "REINDEX SCHEMA",
        Ddl::Reindex { kind: ObjectKind::Database, .. } => "REINDEX DATABASE",
        _ => return None,
    })
}

/// Refuses to change a table under this connection's own statements, cursors or deferred checks, which no lock protects.
fn check_not_in_use(cx: &mut Context, table: Oid, command: &str) -> Result<()> {
    if !catalog::claim_subject(cx, table) {
        let name = cx.catalog.name(table);
        bail!(OBJECT_IN_USE, "cannot {command} \"{name}\" because it is being used by active queries in this session");
    }
    crate::session::check_not_in_use(cx, table, command)?;
    crate::exec::check_no_pending(cx, table, command)
}
