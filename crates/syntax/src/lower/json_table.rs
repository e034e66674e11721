//! `JSON_TABLE`, as the lateral subquery that it stands for.
//!
//! Each path gives the rows of `jsonb_array_elements(JSON_QUERY(document, path WITH WRAPPER)) WITH ORDINALITY`. A column
//! is `JSON_VALUE` or one of its kin over that row. Nested paths are joined to it with LEFT JOIN, and to each other with
//! FULL JOIN ON false.

use std::collections::BTreeSet;

use rupg_sql::nodes::{self as raw, JsonTableColumnType as Column, List};
use surety_types::json::standard::{Fallback, Form};
use surety_types::{Result, SqlState};

use super::expr::{expr, type_name};
use super::json::{PathClauses, is_formatted, path_call, placed, plain_call, select, unplaced, value, variables};
use super::{descend, each, error_at, node_as, pos, query, required, syntax_error, text};
use crate::ast::{
    Alias, Expr, ExprKind, FromFunction, FromItem, Join, JoinCondition, JoinKind, JsonCall, Literal, QualifiedName,
    Query, SelectItem, TypeName,
};

struct Table {
    variables: Vec<Expr>,
    fails_on_error: bool,
    /// Of the columns and paths so far.
    names: BTreeSet<String>,
    paths: usize,
}

fn join(kind: JoinKind, left: FromItem, right: FromItem) -> FromItem {
    let condition = JoinCondition::On(unplaced(ExprKind::Literal(Literal::Bool(kind == JoinKind::Left))));
    FromItem::Join(Box::new(Join { kind, left, right, condition, alias: None }))
}

fn cast(operand: Expr, to: TypeName) -> Expr {
    unplaced(ExprKind::Cast { operand: Box::new(operand), to: Box::new(to) })
}

fn builtin_type(name: &str) -> TypeName {
    TypeName { name: QualifiedName::in_schema("pg_catalog", name), modifiers: Vec::new(), is_array: false }
}

impl Table {
    fn claim(&mut self, name: &str, location: i32) -> Result<()> {
        if self.names.insert(name.to_owned()) {
            return Ok(());
        }
        Err(error_at(SqlState::DUPLICATE_ALIAS, format!("duplicate JSON_TABLE column or path name: {name}"), location))
    }

    /// The rows of one path with those of the paths nested in it.
    fn rows(&mut self, document: Expr, path: &raw::JsonTablePathSpec, columns: &List) -> Result<Box<Query>> {
        let _level = descend()?;
        path.name.iter().try_for_each(|name| self.claim(name, path.name_location))?;
        self.paths += 1;
        // The names are unusual, so that they hide nothing that PASSING mentions.
        let alias = Alias {
            name: format!("json path {}", self.paths),
            columns: vec!["json item".into(), "json number".into()],
        };
        let [item, number] =
            [0, 1].map(|at| unplaced(ExprKind::Column(vec![alias.name.clone(), alias.columns[at].clone()])));
        let (wrapper, quotes) = (raw::JsonWrapper::JSW_UNCONDITIONAL, raw::JsonQuotes::JS_QUOTES_UNSPEC);
        let clauses = PathClauses { wrapper, quotes, on_empty: &None, on_error: &None, location: path.location };
        let mut found = path_call(Form::Query, [document, expr(required(&path.string)?)?], &self.variables, clauses)?;
        found.construct.on_error = if self.fails_on_error { Fallback::Error } else { Fallback::Unstated };
        let call = plain_call(QualifiedName::in_schema("pg_catalog", "jsonb_array_elements"), vec![placed(found, -1)]);
        let calls = vec![FromFunction { call: unplaced(ExprKind::Call(Box::new(call))), columns: Vec::new() }];
        let mut from = FromItem::Functions { calls, with_ordinality: true, alias: Some(alias.clone()) };

        let (mut items, mut nested, mut is_numbered) = (Vec::new(), None, false);
        each(columns, |node| {
            let column: &raw::JsonTableColumn = node_as(node)?;
            let expr = match column.coltype {
                Column::JTC_NESTED => {
                    let query = self.rows(item.clone(), required(&column.pathspec)?, &column.columns)?;
                    let alias = Some(Alias { name: format!("json rows {}", self.paths), columns: Vec::new() });
                    let rows = FromItem::Subquery { query, lateral: false, alias };
                    nested =
                        Some(nested.take().into_iter().fold(rows, |rows, before| join(JoinKind::Full, before, rows)));
                    return Ok(());
                }
                Column::JTC_FOR_ORDINALITY if std::mem::replace(&mut is_numbered, true) => {
                    return Err(syntax_error("only one FOR ORDINALITY column is allowed", column.location));
                }
                Column::JTC_FOR_ORDINALITY => cast(number.clone(), builtin_type("int4")),
                _ => self.column(item.clone(), column)?,
            };
            let name = text(&column.name)?;
            self.claim(&name, column.location)?;
            items.push(SelectItem { expr, alias: Some(name), pos: pos(column.location) });
            Ok(())
        })?;
        if let Some(nested) = nested {
            let star = |names| SelectItem { expr: unplaced(ExprKind::Star(names)), alias: None, pos: pos(-1) };
            let name = format!("{} nested", alias.name);
            items.push(star(vec![name.clone()]));
            let (query, alias) = (select(vec![star(Vec::new())], nested), Some(Alias { name, columns: Vec::new() }));
            from = join(JoinKind::Left, from, FromItem::Subquery { query, lateral: true, alias });
        }
        Ok(select(items, from))
    }

    fn column(&self, item: Expr, column: &raw::JsonTableColumn) -> Result<Expr> {
        let &raw::JsonTableColumn { wrapper, quotes, ref on_empty, ref on_error, location, .. } = column;
        let ty = type_name(required(&column.typeName)?)?;
        let has_query_clause = wrapper != raw::JsonWrapper::JSW_UNSPEC || quotes != raw::JsonQuotes::JS_QUOTES_UNSPEC;
        let is_document = ty.is_array || matches!(ty.name.name.as_str(), "json" | "jsonb");
        let form = match column.coltype {
            Column::JTC_EXISTS => Form::Exists,
            _ if is_formatted(&column.format)? || has_query_clause || is_document => Form::Query,
            _ => Form::Value,
        };
        let path = match &column.pathspec {
            Some(path) => expr(required(&path.string)?)?,
            None => {
                let key = surety_types::Json::String(surety_types::Text::new(&text(&column.name)?));
                unplaced(ExprKind::Literal(Literal::String(format!("$.{key}"))))
            }
        };
        let call = path_call(
            form,
            [item, path],
            &self.variables,
            PathClauses { wrapper, quotes, on_empty, on_error, location },
        )?;
        Ok(match form {
            Form::Exists => cast(placed(call, location), ty),
            _ => placed(JsonCall { returning: Some(ty), is_column: true, ..call }, location),
        })
    }
}

pub(super) fn from_item(written: &raw::JsonTable) -> Result<FromItem> {
    use raw::JsonBehaviorType as Raw;
    let fails_on_error = match written.on_error.as_deref() {
        Some(clause) if ![Raw::JSON_BEHAVIOR_EMPTY, Raw::JSON_BEHAVIOR_EMPTY_ARRAY].contains(&clause.btype) => {
            if clause.btype != Raw::JSON_BEHAVIOR_ERROR {
                return Err(syntax_error("invalid ON ERROR behavior", clause.location));
            }
            true
        }
        _ => false,
    };
    let mut table = Table { variables: variables(&written.passing)?, fails_on_error, names: BTreeSet::new(), paths: 0 };
    let query = table.rows(value(required(&written.context_item)?)?, required(&written.pathspec)?, &written.columns)?;
    let alias = query::alias(&written.alias)?.unwrap_or(Alias { name: "json_table".into(), columns: Vec::new() });
    Ok(FromItem::Subquery { query, lateral: true, alias: Some(alias) })
}
