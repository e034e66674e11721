//! A column's definition, as CREATE TABLE and ADD COLUMN give it.

use std::sync::Arc;

use surety_syntax::ast::{self, ConstraintKind};
use surety_types::{Error, Oid, Result, Type, bail, error};

use super::names::is_system_column;
use super::{expressions, options, sequence};
use crate::bind;
use crate::catalog::{self, ColumnDef, ColumnDefault, MAX_COLUMNS, Object, TableDef};
use crate::session::Context;

/// Where a new column's values come from. It is bound once the table has all its columns.
pub(super) enum Source {
    None,
    Serial,
    Default(ast::Expr),
    Identity { always: bool, options: Vec<ast::NamedOption> },
    Generated { expr: ast::Expr, stored: bool },
}

pub(super) struct NewColumn {
    pub definition: ColumnDef,
    pub source: Source,
    /// NOT NULL, CHECK and keys, to be added like those of the table.
    pub constraints: Vec<ast::Constraint>,
}

fn serial_type(name: &ast::TypeName) -> Option<Type> {
    match name.name.name.as_str() {
        _ if name.name.schema.is_some() => None,
        "smallserial" | "serial2" => Some(Type::INT2),
        "serial" | "serial4" => Some(Type::INT4),
        "bigserial" | "serial8" => Some(Type::INT8),
        _ => None,
    }
}

pub(super) fn not_null(column: &str) -> ast::Constraint {
    let kind = ConstraintKind::NotNull { column: column.to_owned() };
    let pos = ast::Pos::NONE;
    ast::Constraint {
        name: None,
        kind,
        deferrable: false,
        initially_deferred: false,
        validity: ast::Validity::Valid,
        pos,
    }
}

/// A column with nothing but its type, which may be a domain.
pub(super) fn typed(
    cx: &mut Context,
    name: &str,
    ty: &ast::TypeName,
    collate: Option<&ast::QualifiedName>,
) -> Result<ColumnDef> {
    let ty = bind::type_name(cx, ty)?;
    let column = ColumnDef::new(name, ty);
    Ok(if collate.is_some() { ColumnDef { collation: collation(cx, collate, ty)?, ..column } } else { column })
}

/// Resolves a column's type, and sorts its clauses.
pub(super) fn analyze(cx: &mut Context, table: &str, column: &ast::ColumnDef) -> Result<NewColumn> {
    let name = &column.name;
    let (definition, mut source) = match serial_type(&column.type_name) {
        Some(_) if column.type_name.is_array => {
            return Err(column
                .type_name
                .name
                .pos
                .locate(error!(FEATURE_NOT_SUPPORTED, "array of serial is not implemented")));
        }
        Some(ty) => (
            ColumnDef { collation: collation(cx, column.collation.as_ref(), ty)?, ..ColumnDef::new(name, ty) },
            Source::Serial,
        ),
        None => (typed(cx, name, &column.type_name, column.collation.as_ref())?, Source::None),
    };
    column.storage.iter().try_for_each(|storage| options::check_storage(cx, storage, definition.ty))?;
    column.compression.iter().try_for_each(|method| options::check_compression(cx, method, definition.ty))?;
    let fault = |what: &str, pos: ast::Pos| {
        pos.locate(error!(SYNTAX_ERROR, "{what} for column \"{name}\" of table \"{table}\""))
    };
    let (mut constraints, mut declared_null, mut declared_not_null) = (Vec::new(), None, None);
    for constraint in &column.constraints {
        let given = match &constraint.kind {
            ConstraintKind::Default(expr) => Source::Default(expr.clone()),
            ConstraintKind::Identity { always, options } => {
                Source::Identity { always: *always, options: options.clone() }
            }
            ConstraintKind::Generated { expr, stored } => Source::Generated { expr: expr.clone(), stored: *stored },
            ConstraintKind::Null => {
                declared_null = Some(constraint.pos);
                continue;
            }
            kind => {
                declared_not_null =
                    declared_not_null.or(matches!(kind, ConstraintKind::NotNull { .. }).then_some(constraint.pos));
                constraints.push(constraint.clone());
                continue;
            }
        };
        if let Some(conflict) = conflict(&source, &given) {
            return Err(fault(conflict, constraint.pos));
        }
        source = given;
    }
    let implied = matches!(source, Source::Serial | Source::Identity { .. });
    if let Some(pos) = declared_null.filter(|_| implied || declared_not_null.is_some()) {
        let pos = declared_not_null.map_or(pos, |other| pos.max(other));
        return Err(fault("conflicting NULL/NOT NULL declarations", pos));
    }
    if declared_not_null.is_none() && implied {
        constraints.push(not_null(name));
    }
    Ok(NewColumn { definition, source, constraints })
}

fn conflict(first: &Source, second: &Source) -> Option<&'static str> {
    use Source::{Default, Generated, Identity, Serial};
    Some(match (first, second) {
        (Source::None, _) | (_, Source::None) => return None,
        (Identity { .. }, Identity { .. }) => "multiple identity specifications",
        (Generated { .. }, Generated { .. }) => "multiple generation clauses specified",
        (Default(_) | Serial, Default(_) | Serial) => "multiple default values specified",
        (Identity { .. }, Generated { .. }) | (Generated { .. }, Identity { .. }) => {
            "both identity and generation expression specified"
        }
        (Identity { .. }, _) | (_, Identity { .. }) => "both default and identity specified",
        _ => "both default and generation expression specified",
    })
}

/// The name to record for a COLLATE clause.
pub(super) fn collation(cx: &Context, written: Option<&ast::QualifiedName>, ty: Type) -> Result<Option<String>> {
    written.iter().try_for_each(|name| bind::check_collation(cx, name, ty).map(drop))?;
    Ok(written.map(|name| name.name.clone()).filter(|name| name != "default"))
}

/// Checks the columns that a relation is about to have.
pub(super) fn check_all(cx: &Context, relation: Oid, columns: &[ColumnDef], is_table: bool) -> Result<()> {
    if columns.len() > MAX_COLUMNS {
        bail!(TOO_MANY_COLUMNS, "tables can have at most {MAX_COLUMNS} columns");
    }
    let mut seen = std::collections::BTreeSet::new();
    for ColumnDef { name, ty, .. } in columns.iter().filter(|column| !column.dropped) {
        if !seen.insert(name) {
            bail!(DUPLICATE_COLUMN, "column \"{name}\" specified more than once");
        }
        if is_table && is_system_column(name) {
            bail!(DUPLICATE_COLUMN, "column name \"{name}\" conflicts with a system column name");
        }
        if ty.is_pseudo() {
            bail!(INVALID_TABLE_DEFINITION, "column \"{name}\" has pseudo-type {}", ty.name(cx));
        }
        if contains_row_type(cx, *ty, relation) {
            let name = Type::composite(relation).name(cx);
            bail!(INVALID_TABLE_DEFINITION, "composite type {name} cannot be made a member of itself");
        }
    }
    Ok(())
}

/// Whether values of the type hold rows of the relation, at any depth.
fn contains_row_type(cx: &Context, ty: Type, relation: Oid) -> bool {
    let mut waiting = Vec::from_iter(catalog::type_owner(ty));
    let mut seen = std::collections::BTreeSet::new();
    while let Some(owner) = waiting.pop() {
        if let Some(found) = cx.catalog.row(owner).filter(|_| seen.insert(owner)) {
            waiting.extend(cx.catalog.domain(owner).and_then(|domain| domain.value.ty.owner()));
            waiting.extend(found.live_columns().filter_map(|(_, column)| catalog::type_owner(column.ty)));
        }
    }
    seen.contains(&relation)
}

/// Binds a column's source, and creates its sequence if it has one. The table must be in the catalog.
pub(super) fn default_from(
    cx: &mut Context,
    table: &TableDef,
    column: usize,
    source: &Source,
    is_generated: &dyn Fn(usize) -> bool,
) -> Result<ColumnDefault> {
    Ok(match source {
        Source::None => ColumnDefault::None,
        Source::Default(ast::Expr { kind: ast::ExprKind::Literal(ast::Literal::Null), .. })
            if table.columns[column].ty.domain().is_none() =>
        {
            ColumnDefault::None
        }
        Source::Default(expr) => ColumnDefault::Expr(expressions::default(cx, table, column, expr)?),
        Source::Serial => ColumnDefault::Expr(catalog::next_value_of(sequence::create_owned(cx, table, column, &[])?)),
        Source::Identity { always, options } => {
            check_identity_type(table.columns[column].ty)?;
            ColumnDefault::Identity { always: *always, sequence: sequence::create_owned(cx, table, column, options)? }
        }
        Source::Generated { expr, stored } => {
            let expr = expressions::generation(cx, table, column, expr, is_generated)?;
            ColumnDefault::Generated { expr, stored: *stored }
        }
    })
}

pub(super) fn check_identity_type(ty: Type) -> Result<()> {
    if !ty.is_integer() {
        bail!(INVALID_PARAMETER_VALUE, "identity column type must be smallint, integer, or bigint");
    }
    Ok(())
}

/// Stores a change to one column of a table, a view, a composite type or a domain.
pub(super) fn change(cx: &mut Context, owner: Oid, column: usize, change: impl FnOnce(&mut ColumnDef)) -> Result<()> {
    let mut object = cx.catalog.row(owner).ok_or_else(|| catalog::vanished(owner))?;
    match &mut object {
        Object::Table(table) => change(&mut Arc::make_mut(table).columns[column]),
        Object::View(view) => change(&mut Arc::make_mut(view).columns[column]),
        Object::Domain(domain) => change(&mut Arc::make_mut(domain).value),
        Object::Composite(composite) => change(&mut Arc::make_mut(composite).columns[column]),
        _ => return Err(Error::internal("this kind of object has no columns to change")),
    }
    catalog::put(cx, object)
}
