//! Definitions turned back into SQL, in PostgreSQL's spelling, which tools parse and replay.
//!
//! The stored text is bound, and the bound tree is printed. So the result has today's names, qualified as far as the
//! connection's search path requires. `pretty` leaves out the parentheses that precedence makes needless.

mod expr;
mod from;
mod json;
mod printer;
mod query;
pub(super) mod trigger;
mod window;

use std::fmt;

use surety_syntax::ast;
use surety_types::codec::quote_identifier;
use surety_types::{Oid, Result};

use self::printer::Printer;
use super::tables::special_operator_class;
use crate::bind::{self, ExprUse, Parameters};
use crate::catalog::{self, ConstraintDef, ConstraintKind, IndexDef, IndexKey, LockMode, Object, ReferentialAction};
use crate::catalog::{Relation, StoredExpr, TableDef, Timing};
use crate::ir::{self, ExprKind};
use crate::session::Context;

/// A value of type `pg_node_tree`. It only says where the expression is, so listing it costs no binding.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum NodeTree {
    Default(Oid, usize),
    Check(Oid),
    IndexKeys(Oid),
    IndexPredicate(Oid),
}

impl fmt::Display for NodeTree {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            NodeTree::Default(table, column) => write!(f, "{{DEFAULT {table} {column}}}"),
            NodeTree::Check(constraint) => write!(f, "{{CHECK {constraint}}}"),
            NodeTree::IndexKeys(index) => write!(f, "{{KEYS {index}}}"),
            NodeTree::IndexPredicate(index) => write!(f, "{{PREDICATE {index}}}"),
        }
    }
}

impl NodeTree {
    pub fn parse(text: &str) -> Option<NodeTree> {
        let mut words = text.strip_prefix('{')?.strip_suffix('}')?.split(' ');
        let (kind, oid) = (words.next()?, Oid(words.next()?.parse().ok()?));
        Some(match kind {
            "DEFAULT" => NodeTree::Default(oid, words.next()?.parse().ok()?),
            "CHECK" => NodeTree::Check(oid),
            "KEYS" => NodeTree::IndexKeys(oid),
            "PREDICATE" => NodeTree::IndexPredicate(oid),
            _ => return None,
        })
    }

    /// `None` if the expression is gone.
    pub fn print(self, cx: &mut Context, pretty: bool) -> Result<Option<String>> {
        let (NodeTree::Default(oid, _)
        | NodeTree::Check(oid)
        | NodeTree::IndexKeys(oid)
        | NodeTree::IndexPredicate(oid)) = self;
        let Some((table, object)) = with_table(cx, oid) else { return Ok(None) };
        match (self, &object) {
            (NodeTree::Default(_, column), _) if column < table.columns.len() => default(cx, &table, column, pretty),
            (NodeTree::Check(_), Object::Constraint(rule)) => match &rule.kind {
                ConstraintKind::Check(expr) => condition(cx, &table, expr, pretty).map(Some),
                _ => Ok(None),
            },
            (NodeTree::IndexPredicate(_), Object::Index(index)) => {
                index.predicate.as_ref().map(|expr| condition(cx, &table, expr, pretty)).transpose()
            }
            (NodeTree::IndexKeys(_), Object::Index(index)) => {
                let mut keys = Vec::new();
                for key in &index.columns {
                    if let IndexKey::Expr(stored) = &key.key {
                        let bound = catalog::bind_stored(cx, &table, stored)?;
                        keys.push(table_expr(cx, &table, &bound, pretty)?);
                    }
                }
                Ok(Some(keys.join(", ")))
            }
            _ => Ok(None),
        }
    }
}

/// A table, index or constraint, with the table that it belongs to.
pub(super) fn with_table(cx: &Context, oid: Oid) -> Option<(std::sync::Arc<TableDef>, Object)> {
    let object = cx.catalog.object(oid)?;
    let table = match &object {
        Object::Index(index) => index.table,
        Object::Constraint(rule) => rule.table,
        Object::Trigger(trigger) => trigger.table,
        _ => oid,
    };
    Some((cx.catalog.as_table(table)?, object))
}

fn table_expr(cx: &Context, table: &TableDef, bound: &ir::TableExpr, pretty: bool) -> Result<String> {
    let mut printer = Printer::for_table(cx, table, &bound.columns, pretty);
    printer.expr(&bound.expr)?;
    Ok(printer.out)
}

pub(super) fn condition(cx: &mut Context, table: &TableDef, stored: &StoredExpr, pretty: bool) -> Result<String> {
    let bound = catalog::bind_condition(cx, table, stored)?;
    table_expr(cx, table, &bound, pretty)
}

/// A column's default or generation expression, without the conversion to the column's type.
pub fn default(cx: &mut Context, table: &TableDef, column: usize, pretty: bool) -> Result<Option<String>> {
    let definition = &table.columns[column];
    let Some(stored) = definition.default.expression() else { return Ok(None) };
    let usage = if definition.is_generated() { ExprUse::Generated } else { ExprUse::Default };
    // Only these take their type from the column.
    let is_untyped = matches!(
        surety_syntax::parse_expr(stored.text())?.kind,
        ast::ExprKind::Literal(ast::Literal::String(_) | ast::Literal::Null) | ast::ExprKind::Row(_)
    );
    let mut bound = catalog::bind_as(cx, table, stored, usage, is_untyped.then_some(column))?;
    if let (true, ExprKind::Cast { arg, .. }) = (is_untyped, &bound.expr.kind) {
        bound.expr = (**arg).clone();
    }
    let mut printer = Printer::for_table(cx, table, &bound.columns, pretty);
    let is_converted =
        !bound.expr.ty.is(definition.ty) || (definition.ty.modifier() >= 0 && bound.expr.ty != definition.ty);
    if is_converted { printer.converted(&bound.expr) } else { printer.expr(&bound.expr) }?;
    Ok(Some(printer.out))
}

pub(super) fn parameter_default(cx: &mut Context, parameter: &catalog::Parameter) -> Result<String> {
    let bound = catalog::parameter_default(cx, parameter)?;
    let mut printer = Printer::new(cx, &bound.columns, false);
    printer.expr(&bound.expr)?;
    Ok(printer.out)
}

pub(super) fn column_list(table: &TableDef, columns: &[usize]) -> String {
    columns.iter().map(|&column| quote_identifier(&table.columns[column].name)).collect::<Vec<_>>().join(", ")
}

/// An index's expression, in parentheses unless it looks like a call.
pub fn index_expression(cx: &mut Context, table: &TableDef, stored: &StoredExpr, pretty: bool) -> Result<String> {
    let bound = catalog::bind_stored(cx, table, stored)?;
    let text = table_expr(cx, table, &bound, pretty)?;
    Ok(if expr::looks_like_call(&bound.expr) { text } else { format!("({text})") })
}

/// One column of an index, counted from 0, without its options. The columns of INCLUDE follow the key's.
pub(super) fn index_column(
    cx: &mut Context,
    table: &TableDef,
    index: &IndexDef,
    position: usize,
    pretty: bool,
) -> Result<String> {
    let column = match index.columns.get(position).map(|column| &column.key) {
        Some(IndexKey::Column(column)) => Some(column),
        None => index.include.get(position - index.columns.len()),
        Some(IndexKey::Expr(stored)) => return index_expression(cx, table, stored, pretty),
    };
    Ok(column_list(table, column.copied().as_slice()))
}

fn include_clause(table: &TableDef, index: &IndexDef) -> String {
    if index.include.is_empty() { String::new() } else { format!(" INCLUDE ({})", column_list(table, &index.include)) }
}

fn only_if(condition: bool, text: &str) -> &str {
    if condition { text } else { "" }
}

/// The CREATE INDEX statement.
pub(super) fn index(cx: &mut Context, table: &TableDef, index: &IndexDef, pretty: bool) -> Result<String> {
    let mut keys = Vec::new();
    for (position, key) in index.columns.iter().enumerate() {
        let class = special_operator_class(key).map(|class| format!(" {class}")).unwrap_or_default();
        let order = expr::order_text(key.order());
        let inherited = key.column().and_then(|column| table.columns[column].collation.as_ref());
        let collation = key.collation.as_ref().filter(|&own| Some(own) != inherited);
        let collation = collation.map(|name| format!(" COLLATE {}", quote_identifier(name))).unwrap_or_default();
        keys.push(format!("{}{collation}{class}{order}", index_column(cx, table, index, position, pretty)?));
    }
    let target = match (pretty, table.is_temporary()) {
        (true, _) => catalog::visible_name(cx, table.oid).unwrap_or_default(),
        (false, true) => format!("pg_temp.{}", quote_identifier(&table.name)),
        (false, false) => {
            format!("{}.{}", quote_identifier(&cx.catalog.name(table.schema)), quote_identifier(&table.name))
        }
    };
    let mut text = format!(
        "CREATE {}INDEX {} ON {target} USING btree ({}){}{}",
        only_if(index.unique, "UNIQUE "),
        quote_identifier(&index.name),
        keys.join(", "),
        include_clause(table, index),
        only_if(index.nulls_not_distinct, " NULLS NOT DISTINCT"),
    );
    if !index.options.0.is_empty() {
        let option = |(name, value): &(String, String)| match quote_identifier(value) == *value {
            true => format!("{name}={value}"),
            false => format!("{name}={}", surety_types::codec::quote_literal(value)),
        };
        text += &format!(" WITH ({})", index.options.0.iter().map(option).collect::<Vec<_>>().join(", "));
    }
    if let Some(predicate) = &index.predicate {
        text += &format!(" WHERE {}", condition(cx, table, predicate, pretty)?);
    }
    Ok(text)
}

pub(super) fn action(action: ReferentialAction) -> &'static str {
    match action {
        ReferentialAction::NoAction => "NO ACTION",
        ReferentialAction::Restrict => "RESTRICT",
        ReferentialAction::Cascade => "CASCADE",
        ReferentialAction::SetNull => "SET NULL",
        ReferentialAction::SetDefault => "SET DEFAULT",
    }
}

fn foreign_key(cx: &Context, table: &TableDef, key: &catalog::ForeignKey) -> Result<String> {
    let parent = catalog::table(cx, key.parent)?;
    let mut text = format!(
        "FOREIGN KEY ({}) REFERENCES {}({}){}",
        column_list(table, &key.columns),
        catalog::visible_name(cx, parent.oid).unwrap_or_default(),
        column_list(&parent, &key.parent_columns),
        only_if(key.match_full, " MATCH FULL"),
    );
    for (event, response) in [("UPDATE", key.on_update), ("DELETE", key.on_delete)] {
        if response != ReferentialAction::NoAction {
            text += &format!(" ON {event} {}", action(response));
        }
    }
    if !key.on_delete_columns.is_empty() {
        text += &format!(" ({})", column_list(table, &key.on_delete_columns));
    }
    Ok(text)
}

/// What follows `ADD CONSTRAINT name`.
pub(super) fn constraint(cx: &mut Context, table: &TableDef, rule: &ConstraintDef, pretty: bool) -> Result<String> {
    let body = match &rule.kind {
        ConstraintKind::NotNull { .. } if cx.catalog.domain(table.oid).is_some() => "NOT NULL".to_owned(),
        ConstraintKind::NotNull { column } => format!("NOT NULL {}", column_list(table, &[*column])),
        ConstraintKind::Check(expr) => format!("CHECK ({})", condition(cx, table, expr, pretty)?),
        ConstraintKind::ForeignKey(key) => foreign_key(cx, table, key)?,
        ConstraintKind::PrimaryKey { index } | ConstraintKind::Unique { index } => {
            let index = table.index(*index).ok_or_else(|| catalog::vanished(*index))?;
            format!(
                "{}{} ({}){}",
                if index.primary { "PRIMARY KEY" } else { "UNIQUE" },
                only_if(index.nulls_not_distinct, " NULLS NOT DISTINCT"),
                column_list(table, &index.plain_columns().unwrap_or_default()),
                include_clause(table, index),
            )
        }
    };
    let timing = match rule.timing {
        Timing::NotDeferrable => "",
        Timing::InitiallyImmediate => " DEFERRABLE",
        Timing::InitiallyDeferred => " DEFERRABLE INITIALLY DEFERRED",
    };
    let validity = match rule.validity {
        catalog::Validity::NotEnforced => " NOT ENFORCED",
        catalog::Validity::NotValid => " NOT VALID",
        catalog::Validity::Valid => "",
    };
    Ok(format!("{body}{timing}{validity}"))
}

/// A view's query, with a semicolon. `None` if the OID is not that of a stored view.
pub(super) fn view(cx: &mut Context, oid: Oid, pretty: bool) -> Result<Option<String>> {
    let view = match catalog::open(cx, oid, LockMode::AccessShare)? {
        Some(Relation::View(view)) => view,
        Some(Relation::Table(table)) if let Some(view) = table.as_view() => view.into(),
        _ => return Ok(None),
    };
    let bound = catalog::with_view_query(cx, &view, |cx, query| bind::query(cx, query, &mut Parameters::none()))?;
    let ir::Body::Query(query) = &bound.statement.body else { return Ok(None) };
    let names: Vec<String> = view.columns.iter().map(|column| column.name.clone()).collect();
    let mut printer = Printer::new(cx, &bound.statement.columns, pretty);
    printer.relations = &bound.relations;
    // A common table expression's column names are learnt from its uses, which are printed after it.
    printer.query(query, Some(&names))?;
    printer.out.clear();
    printer.query(query, Some(&names))?;
    Ok(Some(printer.out + ";"))
}
