//! Materialized views: tables that only REFRESH writes.

use std::sync::Arc;

use surety_engine::TableScan;
use surety_syntax::ast::{self, ObjectKind, QualifiedName};
use surety_types::{Result, bail, error};

use super::{create_table, names, truncate};
use crate::access::Need;
use crate::catalog::{self, LockMode, Materialized, Relation, TableDef};
use crate::session::{self, Arguments, Context, EngineResult};
use crate::{bind, store};

/// Returns the number of rows stored, if the query was run.
pub(super) fn create(cx: &mut Context, statement: &ast::CreateTableAs) -> Result<Option<u64>> {
    let ast::Statement::Query(written) = &statement.query else {
        bail!(SYNTAX_ERROR, "a materialized view needs a query")
    };
    if statement.table.persistence != ast::Persistence::Permanent {
        bail!(FEATURE_NOT_SUPPORTED, "materialized views cannot be unlogged");
    }
    let (query, outputs) = catalog::capture(cx, written.to_string(), None, |cx| bind::view_columns(cx, written))?;
    let Some(table) = create_table::create_for(cx, statement, outputs)? else { return Ok(None) };
    let is_temporary = |oid| cx.catalog.row(oid).is_some_and(|used| cx.catalog.is_temporary_schema(used.namespace()));
    if table.is_temporary() || query.references().into_iter().any(is_temporary) {
        bail!(FEATURE_NOT_SUPPORTED, "materialized views must not use temporary tables or views");
    }
    let table = TableDef { materialized: Some(Materialized { query, is_populated: statement.with_data }), ..table };
    catalog::put(cx, table.clone())?;
    statement.with_data.then(|| fill(cx, Arc::new(table))).transpose()
}

fn fill(cx: &mut Context, table: Arc<TableDef>) -> Result<u64> {
    let view = table.as_view().expect("the caller has checked");
    cx.on_behalf_of(table.owner, |cx| {
        let (mut query, _) = catalog::with_view_query(cx, &view, |cx, query| {
            session::compile_source(cx, &ast::Statement::Query(Box::new(query.clone())), Arguments::default())
        })?;
        create_table::store_rows(cx, table, &mut query, &[])
    })
}

/// CONCURRENTLY replaces the rows as DELETE and INSERT would, so readers go on seeing the old ones meanwhile.
pub(super) fn refresh(cx: &mut Context, name: &QualifiedName, concurrently: bool, with_data: bool) -> Result<()> {
    let relation = names::relation_for(
        cx,
        name,
        if concurrently { LockMode::Exclusive } else { LockMode::AccessExclusive },
        Need::Privilege(catalog::Privileges::MAINTAIN),
    )?;
    let Relation::Table(table) = &relation else {
        return Err(names::wrong_kind(&relation, ObjectKind::MaterializedView));
    };
    let Some(Materialized { query, is_populated }) = table.materialized.clone() else {
        bail!(FEATURE_NOT_SUPPORTED, "\"{}\" is not a materialized view", table.name);
    };
    super::check_not_in_use(cx, table.oid, "REFRESH MATERIALIZED VIEW")?;
    if concurrently {
        check_concurrent(cx, table, is_populated, with_data)?;
        delete_all(cx, table)?;
    } else {
        let materialized = Some(Materialized { query, is_populated: with_data });
        truncate::empty(cx, &TableDef { materialized, ..TableDef::clone(table) })?;
    }
    if with_data { fill(cx, catalog::table(cx, table.oid)?).map(drop) } else { Ok(()) }
}

fn check_concurrent(cx: &Context, table: &TableDef, is_populated: bool, with_data: bool) -> Result<()> {
    if !is_populated {
        bail!(FEATURE_NOT_SUPPORTED, "CONCURRENTLY cannot be used when the materialized view is not populated");
    }
    if !with_data {
        bail!(SYNTAX_ERROR, "CONCURRENTLY and WITH NO DATA options cannot be used together");
    }
    if !table.indexes.iter().any(|index| index.unique && index.expressions().next().is_none()) {
        let name = format!("{}.{}", cx.catalog.name(table.schema), table.name);
        return Err(error!(
            OBJECT_NOT_IN_PREREQUISITE_STATE,
            "cannot refresh materialized view \"{name}\" concurrently"
        )
        .with_hint("Create a unique index with no WHERE clause on one or more columns of the materialized view."));
    }
    Ok(())
}

/// The table's lock keeps other writers away, so every delete succeeds.
fn delete_all(cx: &mut Context, table: &TableDef) -> Result<()> {
    let (heap, snapshot) = (store::files::heap(cx, table)?, cx.engine.snapshot());
    let mut scan = TableScan::default();
    scan.start(&heap, 0..heap.pages());
    while let Some((id, _)) = scan.next(&cx.engine, &snapshot).sql()? {
        cx.check_cancel()?;
        heap.delete(&mut cx.engine, id).sql()?;
    }
    Ok(())
}
