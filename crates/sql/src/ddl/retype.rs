//! ALTER COLUMN TYPE. All the changes of one statement share one rewrite, and each reads the row as it was.

use std::sync::Arc;

use surety_syntax::ast::{self, AlterAction, ColumnChange};
use surety_types::codec::quote_identifier;
use surety_types::{Cast, CastContext, Kind, Oid, Result, SqlState, Type, bail, error};

use super::removal::{self, Target};
use super::{alter_table, column, expressions, foreign_key, index, names, sequence};
use crate::bind::{self, ExprUse};
use crate::catalog::{
    self, ColumnDefault, ConstraintDef, ConstraintKind, IndexKey, LockMode, Object, StoredExpr, TableDef,
};
use crate::exec;
use crate::exec::RowExpr;
use crate::ir::{self, ExprKind};
use crate::session::Context;

/// Stored row values are not converted, so a row type must keep its shape while a table holds any, at any depth.
pub(super) fn check_row_type_unused(cx: &Context, oid: Oid) -> Result<()> {
    let (mut waiting, mut seen) = (vec![oid], std::collections::BTreeSet::new());
    while let Some(owner) = waiting.pop() {
        for user in cx.catalog.referrers(owner) {
            if matches!(user, Object::Domain(_)) && seen.insert(user.oid()) {
                waiting.push(user.oid());
            }
            let Some((_, column)) = user.live_columns().find(|(_, column)| column.type_owner() == Some(owner)) else {
                continue;
            };
            if let Object::Table(table) = &user {
                let kind = if matches!(cx.catalog.row(oid), Some(Object::Composite(_))) { "type" } else { "table" };
                let (name, table, column) = (cx.catalog.name(oid), &table.name, &column.name);
                bail!(
                    FEATURE_NOT_SUPPORTED,
                    "cannot alter {kind} \"{name}\" because column \"{table}.{column}\" uses its row type"
                );
            }
            waiting.extend(seen.insert(user.oid()).then_some(user.oid()));
        }
    }
    Ok(())
}

fn uses(expr: &StoredExpr, table: Oid, columns: &[usize]) -> bool {
    expr.columns_of(table).any(|used| columns.contains(&used))
}

fn check_unused(cx: &Context, table: &TableDef, position: usize) -> Result<()> {
    let name = &table.columns[position].name;
    for (_, other) in table.live_columns().filter(|(_, other)| other.is_generated()) {
        if other.default.expression().is_some_and(|expr| uses(expr, table.oid, &[position])) {
            return Err(error!(FEATURE_NOT_SUPPORTED, "cannot alter type of a column used by a generated column")
                .with_detail(format!("Column \"{name}\" is used by generated column \"{}\".", other.name)));
        }
    }
    if let Some(trigger) = table.triggers.iter().find(|trigger| trigger.columns_read().any(|used| used == position)) {
        let trigger = removal::describe(cx, Target::Object(trigger.oid));
        return Err(error!(FEATURE_NOT_SUPPORTED, "cannot alter type of a column used in a trigger definition")
            .with_detail(format!("{trigger} depends on column \"{name}\"")));
    }
    for referrer in cx.catalog.referrers(table.oid) {
        if referrer.bound_text().is_some_and(|query| uses(query, table.oid, &[position])) {
            let view = removal::describe(cx, Target::Object(referrer.oid()));
            if referrer.query().is_none() {
                return Err(error!(
                    FEATURE_NOT_SUPPORTED,
                    "cannot alter type of a column used by a function or procedure"
                )
                .with_detail(format!("{view} depends on column \"{name}\"")));
            }
            return Err(error!(FEATURE_NOT_SUPPORTED, "cannot alter type of a column used by a view or rule")
                .with_detail(format!("rule _RETURN on {view} depends on column \"{name}\"")));
        }
    }
    check_row_type_unused(cx, table.oid)
}

/// Whether the stored bytes of the old type are valid, and mean the same, as the new.
fn keeps_bytes(from: Type, to: Type) -> bool {
    let is_text = |ty: Type| matches!(ty.kind(), Kind::Text | Kind::Varchar);
    let widens = match (from.max_characters(), to.max_characters()) {
        (Some(old), Some(new)) => old <= new,
        (_, new) => new.is_none(),
    };
    from == to || (is_text(from) && is_text(to) && widens) || (from.kind() == Kind::Numeric && to == Type::NUMERIC)
}

/// The column's new value, from the old row.
fn conversion(
    cx: &mut Context,
    table: &TableDef,
    position: usize,
    ty: Type,
    using: Option<&ast::Expr>,
) -> Result<ir::TableExpr> {
    let old = &table.columns[position];
    let name = &old.name;
    if using.is_some() && old.is_generated() {
        return Err(error!(INVALID_COLUMN_DEFINITION, "cannot specify USING when altering type of generated column")
            .with_detail(format!("Column \"{name}\" is a generated column.")));
    }
    let itself = ast::Expr { kind: ast::ExprKind::Column(vec![name.clone()]), pos: ast::Pos::NONE };
    if let Some(
        untyped @ ast::Expr { kind: ast::ExprKind::Literal(ast::Literal::String(_) | ast::Literal::Null), .. },
    ) = using
    {
        return bind::column_expr(cx, untyped, Some(table), ExprUse::AlterUsing, name, ty);
    }
    let mut bound = catalog::bind_table_expr(cx, using.unwrap_or(&itself), table, ExprUse::AlterUsing, None)?;
    let Some(cast) = Cast::find(bound.expr.ty, ty, CastContext::Assignment) else {
        let failure = format!("column \"{name}\" cannot be cast automatically to type {}", ty.name(cx));
        return Err(match using {
            Some(_) => error!(DATATYPE_MISMATCH, "result of USING clause for {failure}")
                .with_hint("You might need to add an explicit cast."),
            None if old.is_generated() => error!(DATATYPE_MISMATCH, "{failure}"),
            None => error!(DATATYPE_MISMATCH, "{failure}").with_hint(format!(
                "You might need to specify \"USING {}::{}\".",
                quote_identifier(name),
                ty.full_name(cx)
            )),
        });
    };
    bound.expr = ir::Expr::new(ExprKind::Cast { arg: Box::new(bound.expr), cast }, ty);
    Ok(bound)
}

/// Whether `USING` only casts the column itself, which is how migration tools spell a plain change.
fn is_plain(bound: &ir::Expr, position: usize) -> bool {
    match &bound.kind {
        ExprKind::Column(id) => id.index() == position,
        ExprKind::Cast { arg, .. } => keeps_bytes(arg.ty, bound.ty) && is_plain(arg, position),
        _ => false,
    }
}

fn converted_default(cx: &mut Context, old: &TableDef, new: &TableDef, position: usize) -> Result<ColumnDefault> {
    let (from, column) = (old.columns[position].ty, &new.columns[position]);
    let what = if column.is_generated() { "generation expression" } else { "default" };
    let (name, to) = (&column.name, column.ty.name(cx));
    let uncastable =
        || error!(DATATYPE_MISMATCH, "{what} for column \"{name}\" cannot be cast automatically to type {to}");
    let mut default = column.default.clone();
    let (stored, usage) = match &mut default {
        ColumnDefault::None => return Ok(default),
        ColumnDefault::Identity { sequence, .. } => {
            column::check_identity_type(column.ty)?;
            sequence::change(cx, *sequence, Some(column.ty), &[])?;
            return Ok(default);
        }
        ColumnDefault::Expr(stored) => (stored, ExprUse::Default),
        ColumnDefault::Generated { expr, .. } => (expr, ExprUse::Generated),
    };
    // A bare quoted constant had the column's old type, though its text would do for any.
    let is_quoted =
        matches!(surety_syntax::parse_expr(stored.text())?.kind, ast::ExprKind::Literal(ast::Literal::String(_)));
    if is_quoted && usage == ExprUse::Default {
        Cast::find(from, column.ty, CastContext::Assignment).ok_or_else(uncastable)?;
        let typed = crate::pg_catalog::default_text(cx, old, position, false)?.unwrap_or_default();
        return expressions::default(cx, new, position, &surety_syntax::parse_expr(&typed)?).map(ColumnDefault::Expr);
    }
    match catalog::recapture(cx, new, stored, usage, Some(position)) {
        Err(error) if error.state == SqlState::DATATYPE_MISMATCH => return Err(uncastable()),
        again => *stored = again?.0,
    }
    Ok(default)
}

fn convert_indexes(cx: &mut Context, table: &mut TableDef, changed: &[usize]) -> Result<()> {
    let mut indexes: Vec<_> = table.all_indexes().cloned().collect();
    for index in indexes.iter_mut().filter(|index| index.columns_read().any(|used| changed.contains(&used))) {
        let index = Arc::make_mut(index);
        for key in &mut index.columns {
            key.ty = match &mut key.key {
                IndexKey::Column(column) => table.columns[*column].ty,
                IndexKey::Expr(stored) => {
                    let (again, bound) = catalog::recapture(cx, table, stored, ExprUse::IndexExpr, None)?;
                    expressions::check_immutable(&bound.expr, "expression")?;
                    *stored = again;
                    bound.expr.ty
                }
            };
            index::check_key_type(cx, key.ty)?;
            key.operator_class.iter().try_for_each(|class| index::check_operator_class(cx, class, key.ty))?;
        }
        if let Some(stored) = &mut index.predicate {
            let (again, bound) = catalog::recapture(cx, table, stored, ExprUse::IndexPredicate, None)?;
            expressions::check_immutable(&bound.expr, "predicate")?;
            *stored = again;
        }
    }
    table.invalid_indexes = indexes.split_off(table.indexes.len());
    table.indexes = indexes;
    Ok(())
}

/// `actions` are all changes of type.
pub(super) fn run(cx: &mut Context, oid: Oid, actions: &[AlterAction]) -> Result<()> {
    let old = catalog::table(cx, oid)?;
    let mut new = TableDef::clone(&old);
    let (mut changed, mut conversions) = (Vec::new(), Vec::new());
    for action in actions {
        let AlterAction::AlterColumn { name, change: ColumnChange::Type { type_name, collation, using } } = action
        else {
            continue;
        };
        let position = names::column_to("alter", &old, name)?;
        if changed.contains(&position) {
            bail!(FEATURE_NOT_SUPPORTED, "cannot alter type of column \"{name}\" twice");
        }
        let catalog::ColumnDef { ty, collation, .. } = column::typed(cx, name, type_name, collation.as_ref())?;
        let column = &mut new.columns[position];
        (column.ty, column.collation) = (ty, collation);
        column::check_all(cx, oid, &new.columns, true)?;
        let bound = conversion(cx, &old, position, ty, using.as_ref())?;
        new.columns[position].default = converted_default(cx, &old, &new, position)?;
        check_unused(cx, &old, position)?;
        if !is_plain(&bound.expr, position) {
            conversions.push((position, RowExpr::compile(cx, bound)?));
        }
        changed.push(position);
    }
    convert_indexes(cx, &mut new, &changed)?;
    for constraint in &old.constraints {
        if let ConstraintKind::Check(stored) = &constraint.kind
            && uses(stored, oid, &changed)
        {
            let kind = ConstraintKind::Check(catalog::recapture(cx, &new, stored, ExprUse::Check, None)?.0);
            catalog::put(cx, ConstraintDef { kind, ..ConstraintDef::clone(constraint) })?;
        }
    }
    if conversions.is_empty() {
        new.all_indexes().try_for_each(|index| catalog::put(cx, Object::Index(index.clone())))?;
        catalog::put(cx, new)?;
        return changed.iter().try_for_each(|&column| crate::store::domain::check_column(cx, oid, column));
    }
    alter_table::rewrite(cx, &old, new, &conversions)?;
    revalidate(cx, oid, &changed)
}

/// Checks again the checks and foreign keys over columns whose values were replaced.
pub(super) fn revalidate(cx: &mut Context, oid: Oid, changed: &[usize]) -> Result<()> {
    let table = catalog::table(cx, oid)?;
    changed.iter().try_for_each(|&column| crate::store::domain::check_column(cx, oid, column))?;
    let own = table.constraints.iter().filter(|rule| changed.iter().any(|&i| removal::uses_column(&table, rule, i)));
    let mut affected: Vec<(Oid, Oid)> = own.map(|rule| (oid, rule.oid)).collect();
    let incoming = table.referenced_by.iter().filter(|key| key.columns.iter().any(|column| changed.contains(column)));
    affected.extend(incoming.map(|key| (key.child, key.constraint)));
    for (child, constraint) in affected {
        let child = catalog::open_table(cx, child, LockMode::AccessExclusive)?;
        let Some(constraint) = child.constraint_by_oid(constraint) else { continue };
        if let Some(key) = constraint.foreign_key() {
            let parent = catalog::open_table(cx, key.parent, LockMode::AccessExclusive)?;
            foreign_key::check_types(cx, &constraint.name, &child, &parent, key)?;
        }
        if constraint.is_valid() && matches!(constraint.kind, ConstraintKind::Check(_) | ConstraintKind::ForeignKey(_))
        {
            exec::validate(cx, &child, constraint)?;
        }
    }
    Ok(())
}
