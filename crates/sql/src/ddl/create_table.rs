//! CREATE TABLE, with LIKE, and the table of CREATE TABLE AS.
//!
//! The bare table goes into the catalog first. Its sequences, defaults and constraints are then added by the code that
//! ALTER TABLE uses, in the order that gives them PostgreSQL's names.

use std::sync::Arc;

use surety_syntax::ast::{self, ConstraintKind as Written, ObjectKind, TableElement};
use surety_types::{Oid, Result, Type, Value, bail, error};

use super::column::{self, NewColumn, Source};
use super::{constraint, foreign_key, like, names, options};
use crate::catalog::{self, ColumnDef, LockMode, OnCommit, Persistence, TableDef, TableOptions};
use crate::exec::TableWriter;
use crate::session::{Arguments, Compiled, Context};
use crate::store;

/// The schema and persistence of a new table. `None` if IF NOT EXISTS found one.
fn place(cx: &mut Context, new: &ast::NewTable) -> Result<Option<(Oid, Persistence)>> {
    let (schema, temporary) = names::creation_schema(cx, &new.name, new.persistence == ast::Persistence::Temporary)
        .map_err(|error| new.name.pos.locate(error))?;
    let persistence = match (temporary, new.persistence, new.on_commit) {
        (true, ast::Persistence::Unlogged, _) => {
            let error =
                error!(INVALID_TABLE_DEFINITION, "only temporary relations may be created in temporary schemas");
            return Err(new.name.pos.locate(error));
        }
        (true, _, on_commit) => Persistence::Temporary(on_commit.unwrap_or(OnCommit::PreserveRows)),
        (false, _, Some(_)) => bail!(INVALID_TABLE_DEFINITION, "ON COMMIT can only be used on temporary tables"),
        (false, ast::Persistence::Unlogged, None) => Persistence::Unlogged,
        (false, _, None) => Persistence::Permanent,
    };
    let is_new = !new.if_not_exists || names::claim_relation_name(cx, schema, &new.name.name, true)?;
    Ok(is_new.then_some((schema, persistence)))
}

fn create_bare(
    cx: &mut Context,
    new: &ast::NewTable,
    (schema, persistence): (Oid, Persistence),
    columns: Vec<ColumnDef>,
) -> Result<TableDef> {
    let options = options::set(ObjectKind::Table, &TableOptions::default(), &new.options)?;
    let oid = catalog::new_oid(cx)?;
    column::check_all(cx, oid, &columns, true)?;
    names::claim_relation_name(cx, schema, &new.name.name, false)?;
    names::check_row_type_name(cx, schema, &new.name.name)?;
    let (owner, file) = (names::current_role(cx)?, store::files::create_heap(cx)?);
    let table = TableDef { persistence, options, file, ..TableDef::new(oid, schema, &new.name.name, owner, columns) };
    catalog::put(cx, table.clone())?;
    catalog::open(cx, oid, LockMode::AccessExclusive)?;
    Ok(table)
}

/// The table for a query with these outputs. `None` if IF NOT EXISTS found one.
pub(super) fn create_for(
    cx: &mut Context,
    statement: &ast::CreateTableAs,
    outputs: Vec<(String, Type)>,
) -> Result<Option<TableDef>> {
    let Some(place) = place(cx, &statement.table)? else { return Ok(None) };
    if statement.columns.len() > outputs.len() {
        bail!(SYNTAX_ERROR, "too many column names were specified");
    }
    let column = |(i, (name, ty))| ColumnDef::new(statement.columns.get(i).unwrap_or(&name), ty);
    create_bare(cx, &statement.table, place, outputs.into_iter().enumerate().map(column).collect()).map(Some)
}

/// Runs a query into a table, and returns the number of rows.
pub(super) fn store_rows(
    cx: &mut Context,
    table: Arc<TableDef>,
    query: &mut Compiled,
    values: &[Value],
) -> Result<u64> {
    catalog::claim_subject(cx, table.oid);
    let (mut writer, mut row) = (TableWriter::new(cx, table)?, Vec::new());
    query.run_with(cx, values, |cx, values| {
        values.clone_into(&mut row);
        writer.insert(cx, &mut row).map(drop)
    })
}

/// CREATE TABLE AS. Returns the number of rows stored, if the query was run.
pub(super) fn create_as(cx: &mut Context, statement: &ast::CreateTableAs, arguments: Arguments) -> Result<Option<u64>> {
    // The name comes before any error that planning the query would raise.
    let Some((schema, _)) = place(cx, &statement.table)? else { return Ok(None) };
    names::claim_relation_name(cx, schema, &statement.table.name.name, false)?;
    let (mut query, values) = crate::session::compile_source(cx, &statement.query, arguments)?;
    let outputs =
        query.columns.iter().flat_map(|columns| columns.iter()).map(|output| (output.name.clone(), output.ty));
    let table = create_for(cx, statement, outputs.collect())?.filter(|_| statement.with_data);
    table.map(|table| store_rows(cx, Arc::new(table), &mut query, &values)).transpose()
}

pub(super) fn create(cx: &mut Context, statement: &ast::CreateTable) -> Result<()> {
    let Some(place) = place(cx, &statement.table)? else { return Ok(()) };
    let (mut columns, mut sources, mut constraints, mut models) = (vec![], vec![], vec![], vec![]);
    for element in &statement.elements {
        let added = match element {
            TableElement::Column(column) => vec![column::analyze(cx, &statement.table.name.name, column)?],
            TableElement::Like(name, including) => {
                let model = like::Model::open(cx, name, *including, columns.len())?;
                models.push_mut(model).columns(cx)
            }
            TableElement::Constraint(constraint) => {
                constraints.push(constraint.clone());
                continue;
            }
        };
        for NewColumn { definition, source, constraints: own } in added {
            columns.push(definition);
            sources.push(source);
            constraints.extend(own);
        }
    }
    let mut table = create_bare(cx, &statement.table, place, columns)?;

    let is_generated = |column: usize| matches!(sources[column], Source::Generated { .. });
    for (column, source) in sources.iter().enumerate() {
        table.columns[column].default = column::default_from(cx, &table, column, source, &is_generated)?;
    }
    for model in &models {
        model.copy_defaults(&mut table);
    }
    let oid = table.oid;
    catalog::put(cx, table)?;

    // A new table has no rows that NOT VALID could excuse.
    for constraint in constraints.iter_mut().filter(|constraint| constraint.validity == ast::Validity::NotValid) {
        constraint.validity = ast::Validity::Valid;
    }
    constraint::add_to_new_table(cx, oid, &constraints)?;
    for model in &models {
        model.copy_parts(cx, oid)?;
    }
    for constraint in &constraints {
        if let Written::ForeignKey(key) = &constraint.kind {
            foreign_key::add(cx, oid, constraint, key)?;
        }
    }
    Ok(())
}
