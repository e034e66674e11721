//! CREATE DOMAIN and ALTER DOMAIN.

use std::collections::BTreeSet;
use std::sync::Arc;

use surety_syntax::ast::{self, AlterAction, ColumnChange, ConstraintKind as Written, QualifiedName};
use surety_types::{Error, Oid, Result, Type, Value, bail, error};

use super::names::{self, Avoid};
use super::{column, constraint, expressions, types};
use crate::access::Need;
use crate::catalog::{
    self, ColumnDefault, ConstraintDef, ConstraintKind, DomainDef, LockMode, Object, TableDef, Timing,
};
use crate::exec::RowExpr;
use crate::session::Context;
use crate::store;

/// `value` is the domain's definition, written as that of a column.
pub(super) fn create(cx: &mut Context, name: &QualifiedName, value: &ast::ColumnDef) -> Result<()> {
    let (schema, _) = names::creation_schema(cx, name, false)?;
    types::check_name_is_free(cx, schema, &name.name)?;
    let mut base = column::typed(cx, &value.name, &value.type_name, value.collation.as_ref())?;
    if base.ty.is_pseudo() {
        let written = &value.type_name.name;
        return Err(written
            .pos
            .locate(error!(DATATYPE_MISMATCH, "\"{written}\" is not a valid base type for a domain")));
    }
    if let Some(parent) = base.ty.domain().and_then(|parent| cx.catalog.domain(parent)) {
        base.default = parent.value.default.clone();
    }
    let (oid, owner) = (catalog::new_oid(cx)?, names::current_role(cx)?);
    catalog::put(cx, DomainDef { oid, schema, name: name.name.clone(), owner, value: base })?;
    for (i, written) in value.constraints.iter().enumerate() {
        let refuse = |message: &str| Err(written.pos.locate(error!(SYNTAX_ERROR, "{message}")));
        let mut earlier = value.constraints[..i].iter().map(|other| &other.kind);
        match &written.kind {
            Written::Default(_) if earlier.any(|kind| matches!(kind, Written::Default(_))) => {
                refuse("multiple default expressions")
            }
            Written::Default(expr) => set_default(cx, oid, Some(expr)),
            kind @ (Written::Null | Written::NotNull { .. })
                if earlier.any(|other| matches!(other, Written::Null | Written::NotNull { .. }) && other != kind) =>
            {
                refuse("conflicting NULL/NOT NULL constraints")
            }
            Written::Null => Ok(()),
            _ => add_constraint(cx, oid, written),
        }?;
    }
    Ok(())
}

pub(super) fn alter(cx: &mut Context, name: &QualifiedName, action: &AlterAction) -> Result<()> {
    // The lock keeps new columns of the domain away while the existing ones are tested.
    let oid = match types::find_type(cx, name, LockMode::AccessExclusive, Need::Owner)? {
        Some(Object::Domain(domain)) => domain.oid,
        Some(_) => bail!(WRONG_OBJECT_TYPE, "{name} is not a domain"),
        None => return Err(types::undefined_type(cx, name)),
    };
    let find = |cx: &Context, wanted: &str| find_constraint(cx, oid, wanted);
    match action {
        AlterAction::AlterColumn { change: ColumnChange::SetDefault(expr), .. } => set_default(cx, oid, Some(expr)),
        AlterAction::AlterColumn { change: ColumnChange::DropDefault, .. } => set_default(cx, oid, None),
        AlterAction::AlterColumn { change: ColumnChange::SetNotNull, .. } => {
            add_constraint(cx, oid, &column::not_null(""))
        }
        AlterAction::AlterColumn { change: ColumnChange::DropNotNull, .. } => {
            as_table(cx, oid)?.not_null_constraint(0).map_or(Ok(()), |found| drop_constraint(cx, found))
        }
        AlterAction::AddConstraint(written) => add_constraint(cx, oid, written),
        AlterAction::DropConstraint { name, if_exists, .. } => match find(cx, name) {
            Err(missing) if *if_exists => {
                cx.notice(error!(SUCCESSFUL_COMPLETION, "{missing}, skipping"));
                Ok(())
            }
            found => drop_constraint(cx, &*found?),
        },
        AlterAction::ValidateConstraint(name) => {
            let constraint = Arc::unwrap_or_clone(find(cx, name)?);
            validate(cx, &constraint)?;
            catalog::put(cx, ConstraintDef { validity: ast::Validity::Valid, ..constraint })
        }
        _ => Err(Error::unsupported("this form of ALTER DOMAIN")),
    }
}

fn find_constraint(cx: &Context, oid: Oid, name: &str) -> Result<Arc<ConstraintDef>> {
    let domain = as_table(cx, oid)?;
    let missing = || error!(UNDEFINED_OBJECT, "constraint \"{name}\" of domain \"{}\" does not exist", domain.name);
    domain.constraint(name).cloned().ok_or_else(missing)
}

pub(super) fn open_constraint(cx: &mut Context, domain: &QualifiedName, name: &str) -> Result<Arc<ConstraintDef>> {
    match types::open(cx, domain)? {
        Object::Domain(found) => find_constraint(cx, found.oid, name),
        _ => bail!(WRONG_OBJECT_TYPE, "{domain} is not a domain"),
    }
}

fn as_table(cx: &Context, oid: Oid) -> Result<Arc<TableDef>> {
    cx.catalog.as_table(oid).ok_or_else(|| catalog::vanished(oid))
}

fn set_default(cx: &mut Context, oid: Oid, expr: Option<&ast::Expr>) -> Result<()> {
    let table = as_table(cx, oid)?;
    let default = expr.map(|expr| expressions::default(cx, &table, 0, expr)).transpose()?;
    column::change(cx, oid, 0, |value| value.default = default.map_or(ColumnDefault::None, ColumnDefault::Expr))
}

fn add_constraint(cx: &mut Context, oid: Oid, written: &ast::Constraint) -> Result<()> {
    let table = as_table(cx, oid)?;
    let (kind, label) = match &written.kind {
        Written::Check(expr) => (ConstraintKind::Check(expressions::check(cx, &table, expr)?), "check"),
        Written::NotNull { .. } if table.columns[0].not_null => return Ok(()),
        Written::NotNull { .. } => {
            column::change(cx, oid, 0, |value| value.not_null = true)?;
            (ConstraintKind::NotNull { column: 0 }, "not_null")
        }
        other => {
            let kind = match other {
                Written::Unique(_) => "unique",
                Written::PrimaryKey(_) => "primary key",
                Written::ForeignKey(_) => "foreign key",
                _ => return Err(written.pos.locate(Error::unsupported("specifying GENERATED for domains"))),
            };
            return Err(written.pos.locate(error!(SYNTAX_ERROR, "{kind} constraints not possible for domains")));
        }
    };
    let name = written.name.clone().unwrap_or_else(|| names::choose(cx, &table, &[""; 0], label, Avoid::Constraints));
    let added = constraint::record(cx, oid, name, kind, Timing::NotDeferrable, written.validity)?;
    if added.is_valid() { validate(cx, &added) } else { Ok(()) }
}

fn drop_constraint(cx: &mut Context, constraint: &ConstraintDef) -> Result<()> {
    if matches!(constraint.kind, ConstraintKind::NotNull { .. }) {
        column::change(cx, constraint.table, 0, |value| value.not_null = false)?;
    }
    catalog::remove(cx, constraint.oid)
}

/// The tables with a column of this domain, or of one that is based on it, each with those columns. A column that
/// holds the domain's values inside an array or a row is refused.
fn users(cx: &mut Context, oid: Oid) -> Result<Vec<(Arc<TableDef>, usize)>> {
    let (mut found, mut seen) = (Vec::new(), BTreeSet::new());
    // Types, each with whether it has the domain's values nested in it.
    let mut waiting = vec![(oid, false)];
    while let Some((owner, is_nested)) = waiting.pop() {
        if !seen.insert(owner) {
            continue;
        }
        if !is_nested {
            catalog::lock(cx, owner, LockMode::AccessExclusive)?;
        }
        let nests = |ty: Type| is_nested || ty.domain() != Some(owner);
        for user in cx.catalog.referrers(owner) {
            match &user {
                Object::Domain(derived) if derived.value.ty.owner() == Some(owner) => {
                    waiting.push((derived.oid, nests(derived.value.ty)));
                }
                _ if user.live_columns().any(|(_, column)| column.ty.owner() == Some(owner)) => {
                    waiting.push((user.oid(), true));
                }
                _ => continue,
            }
            let Object::Table(table) = user else { continue };
            catalog::lock(cx, table.oid, LockMode::Share)?;
            let Some(table) = cx.catalog.table(table.oid) else { continue };
            for (position, column) in table.live_columns().filter(|(_, column)| column.ty.owner() == Some(owner)) {
                if nests(column.ty) {
                    let (domain, table, column) = (cx.catalog.name(oid), &table.name, &column.name);
                    bail!(
                        FEATURE_NOT_SUPPORTED,
                        "cannot alter type \"{domain}\" because column \"{table}.{column}\" uses it"
                    );
                }
                found.push((table.clone(), position));
            }
        }
    }
    Ok(found)
}

/// Tests a domain's constraint on all that is stored.
fn validate(cx: &mut Context, constraint: &ConstraintDef) -> Result<()> {
    let condition = match &constraint.kind {
        ConstraintKind::Check(stored) => {
            let bound = catalog::bind_condition(cx, &*as_table(cx, constraint.table)?, stored)?;
            Some(RowExpr::compile(cx, bound)?)
        }
        _ => None,
    };
    for (table, position) in users(cx, constraint.table)? {
        let column = &table.columns[position].name;
        let place = format!("column \"{column}\" of table \"{}\"", table.name);
        store::domain::each_value(cx, &table, position, |cx, value| {
            let error = match &condition {
                None if value.is_null() => error!(NOT_NULL_VIOLATION, "{place} contains null values"),
                Some(check) if check.eval(cx, std::slice::from_ref(value))? == Value::Bool(false) => {
                    error!(CHECK_VIOLATION, "{place} contains values that violate the new constraint")
                }
                _ => return Ok(()),
            };
            Err(error.with_table(cx.catalog.name(table.schema), &table.name).with_column(column))
        })?;
    }
    Ok(())
}
