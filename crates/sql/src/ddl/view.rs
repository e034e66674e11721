//! CREATE [OR REPLACE] VIEW.

use surety_syntax::ast::{self, ObjectKind};
use surety_types::{Result, bail, error};

use super::{column, names, options};
use crate::access::Need;
use crate::bind;
use crate::catalog::{self, ColumnDef, LockMode, NameClass, Relation, TableOptions, ViewDef};
use crate::session::Context;

pub(super) fn create(cx: &mut Context, statement: &ast::CreateView) -> Result<()> {
    if statement.persistence == ast::Persistence::Unlogged {
        bail!(SYNTAX_ERROR, "views cannot be unlogged because they do not have storage");
    }
    let bind = |cx: &mut Context| bind::view_columns(cx, &statement.query);
    let (query, outputs) = catalog::capture(cx, statement.query.to_string(), None, bind)?;
    if statement.columns.len() > outputs.len() {
        bail!(SYNTAX_ERROR, "CREATE VIEW specifies more column names than columns");
    }
    let column = |(i, (name, ty))| ColumnDef::new(statement.columns.get(i).unwrap_or(&name), ty);
    let mut columns: Vec<ColumnDef> = outputs.into_iter().enumerate().map(column).collect();

    let name = &statement.name.name;
    let mut temporary = statement.persistence == ast::Persistence::Temporary;
    let is_temporary = |oid| cx.catalog.relation(oid).is_some_and(|used| cx.catalog.is_temporary_schema(used.schema()));
    if !temporary && query.references().into_iter().any(is_temporary) {
        cx.notice(error!(SUCCESSFUL_COMPLETION, "view \"{name}\" will be a temporary view"));
        temporary = true;
    }
    let (schema, temporary) = names::creation_schema(cx, &statement.name, temporary)?;
    let options = options::set(ObjectKind::View, &TableOptions::default(), &statement.options)?;

    let existing = cx.catalog.find(NameClass::Relation, schema, name).filter(|_| statement.or_replace);
    existing.map_or(Ok(()), |oid| Need::Owner.check_oid(cx, oid))?;
    let (oid, owner) =
        match existing.map(|oid| catalog::open(cx, oid, LockMode::AccessExclusive)).transpose()?.flatten() {
            Some(Relation::View(old)) => {
                Need::Owner.check_oid(cx, old.oid)?;
                check_replacement(cx, &old.columns, &columns)?;
                if columns.len() > old.columns.len() {
                    super::retype::check_row_type_unused(cx, old.oid)?;
                }
                columns[..old.columns.len()].clone_from_slice(&old.columns);
                (old.oid, old.owner)
            }
            Some(other) => return Err(names::wrong_kind(&other, ObjectKind::View)),
            None => {
                names::claim_relation_name(cx, schema, name, false)?;
                names::check_row_type_name(cx, schema, name)?;
                (catalog::new_oid(cx)?, names::current_role(cx)?)
            }
        };
    column::check_all(cx, oid, &columns, false)?;
    let view = ViewDef { oid, schema, name: name.clone(), owner, temporary, columns, options, query };
    check_options(cx, &view)?;
    catalog::put(cx, view)?;
    catalog::open(cx, oid, LockMode::AccessExclusive).map(drop)
}

pub(super) fn check_options(cx: &mut Context, view: &ViewDef) -> Result<()> {
    if view.options.get("check_option").is_some() && !bind::is_updatable(cx, view, None)? {
        bail!(FEATURE_NOT_SUPPORTED, "WITH CHECK OPTION is supported only on automatically updatable views");
    }
    Ok(())
}

/// Other views count on the old columns, so a replacement may only add more.
fn check_replacement(cx: &Context, old: &[ColumnDef], new: &[ColumnDef]) -> Result<()> {
    if new.len() < old.len() {
        bail!(INVALID_TABLE_DEFINITION, "cannot drop columns from view");
    }
    for (old, new) in old.iter().zip(new) {
        let name = &old.name;
        if *name != new.name {
            return Err(error!(
                INVALID_TABLE_DEFINITION,
                "cannot change name of view column \"{name}\" to \"{}\"", new.name
            )
            .with_hint("Use ALTER VIEW ... RENAME COLUMN ... to change name of view column instead."));
        }
        if old.ty != new.ty {
            let (from, to) = (old.ty.full_name(cx), new.ty.full_name(cx));
            bail!(INVALID_TABLE_DEFINITION, "cannot change data type of view column \"{name}\" from {from} to {to}");
        }
    }
    Ok(())
}
