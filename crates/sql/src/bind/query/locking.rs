//! FOR UPDATE and its kin.

use surety_syntax::ast::{self, LockStrength, QueryBody};
use surety_types::{Error, Result, bail, error};

use crate::bind::from::relations;
use crate::bind::{Binder, check_depth};
use crate::ir::{self, ColumnId, Distinct, Expr, ExprKind, FromItem, JoinKind, RowLock, Source};

fn bound_strength(strength: LockStrength) -> ir::LockStrength {
    match strength {
        LockStrength::KeyShare => ir::LockStrength::KeyShare,
        LockStrength::Share => ir::LockStrength::Share,
        LockStrength::NoKeyUpdate => ir::LockStrength::NoKeyUpdate,
        LockStrength::Update => ir::LockStrength::Update,
    }
}

pub(super) fn not_allowed(strength: LockStrength, construct: &str) -> Error {
    error!(FEATURE_NOT_SUPPORTED, "{} is not allowed with {construct}", strength.keywords())
}

/// What the query does that makes a row of its result something else than a row of each of its tables.
fn obstacle(query: &ir::Query) -> Option<&'static str> {
    let is_set_operation = |relation: &ir::Relation| matches!(relation.source, Source::SetOperation { .. });
    Some(match &query.grouping {
        _ if query.from.iter().flat_map(relations).any(is_set_operation) => "UNION/INTERSECT/EXCEPT",
        _ if query.distinct != Distinct::No => "DISTINCT clause",
        Some(grouping) if !grouping.keys.is_empty() => "GROUP BY clause",
        Some(grouping) if grouping.having.is_some() => "HAVING clause",
        Some(_) => "aggregate functions",
        None if !query.windows.is_empty() => "window functions",
        None if !query.set_calls.is_empty() => "set-returning functions in the target list",
        None => return None,
    })
}

/// Columns that are not NULL in any row that passes the condition. An outer join makes up no such row.
fn non_null_columns(condition: &Expr) -> Vec<ColumnId> {
    let mut columns = Vec::new();
    let mut pending = vec![(condition, true)];
    while let Some((expr, must_be_true)) = pending.pop() {
        match &expr.kind {
            ExprKind::Column(id) => columns.push(*id),
            ExprKind::And(parts) if must_be_true => pending.extend(parts.iter().map(|part| (part, true))),
            ExprKind::IsNull { arg, negated: true } if must_be_true => pending.push((arg, false)),
            ExprKind::Quantified { call, all: false } if must_be_true => pending.push((&call.args[0], false)),
            ExprKind::Call(call) if call.callee.is_strict() => pending.extend(call.args.iter().map(|arg| (arg, false))),
            ExprKind::Cast { arg, .. } | ExprKind::Not(arg) => pending.push((arg, false)),
            _ => {}
        }
    }
    columns
}

/// Marks the tables of the FROM items with these names, or with no names all of them.
fn mark(
    query: &mut ir::Query,
    clause: &ast::LockingClause,
    names: &[ast::QualifiedName],
    nullable: bool,
) -> Result<()> {
    check_depth()?;
    if let Some(construct) = obstacle(query) {
        return Err(not_allowed(clause.strength, construct));
    }
    let (strength, keyword) = (bound_strength(clause.strength), clause.strength.keywords());
    let wait = match clause.wait {
        ast::LockWait::Wait => ir::LockWait::Block,
        ast::LockWait::SkipLocked => ir::LockWait::SkipLocked,
        ast::LockWait::NoWait => ir::LockWait::NoWait,
    };
    let required = query.filter.as_ref().map_or(Vec::new(), non_null_columns);
    let mut pending: Vec<(&mut FromItem, bool)> = query.from.iter_mut().map(|item| (item, nullable)).collect();
    while let Some((item, nullable)) = pending.pop() {
        match item {
            FromItem::Join(join) => {
                pending.push((&mut join.left, nullable || matches!(join.kind, JoinKind::Right | JoinKind::Full)));
                pending.push((&mut join.right, nullable || matches!(join.kind, JoinKind::Left | JoinKind::Full)));
            }
            FromItem::Relation(relation)
                if names.is_empty() || names.iter().any(|name| name.name == relation.alias) =>
            {
                let nullable = nullable && !relation.columns.iter().any(|id| required.contains(id));
                match &mut relation.source {
                    Source::Table(_) if nullable => {
                        bail!(
                            FEATURE_NOT_SUPPORTED,
                            "{keyword} cannot be applied to the nullable side of an outer join"
                        )
                    }
                    Source::Table(table) if table.table.materialized.is_some() => {
                        bail!(WRONG_OBJECT_TYPE, "cannot lock rows in materialized view \"{}\"", table.table.name)
                    }
                    Source::Table(table) => {
                        let earlier = table.lock.unwrap_or(RowLock { strength, wait });
                        table.lock =
                            Some(RowLock { strength: strength.max(earlier.strength), wait: wait.max(earlier.wait) });
                    }
                    Source::Query(inner) => mark(inner, clause, &[], nullable)?,
                    _ => {}
                }
            }
            FromItem::Relation(_) => {}
        }
    }
    Ok(())
}

impl Binder<'_> {
    pub(super) fn lock_rows(
        &mut self,
        written: &ast::Query,
        clause: &ast::LockingClause,
        query: &mut ir::Query,
    ) -> Result<()> {
        let keyword = clause.strength.keywords();
        if let QueryBody::Values(_) = written.body {
            bail!(FEATURE_NOT_SUPPORTED, "{keyword} cannot be applied to VALUES");
        }
        for name in &clause.tables {
            if name.schema.is_some() {
                fail!(name.pos, SYNTAX_ERROR, "{keyword} must specify unqualified relation names");
            }
            let found = query.from.iter().flat_map(relations).find(|relation| relation.alias == name.name);
            let kind = match found.map(|relation| &relation.source) {
                Some(Source::Functions { .. }) => "a function",
                Some(Source::Cte(_) | Source::WorkTable(_)) => "a WITH query",
                Some(_) => continue,
                None if self.level().items.iter().any(|item| item.name == name.name) => "a join",
                None => {
                    fail!(name.pos, UNDEFINED_TABLE, "relation \"{name}\" in {keyword} clause not found in FROM clause")
                }
            };
            fail!(name.pos, FEATURE_NOT_SUPPORTED, "{keyword} cannot be applied to {kind}");
        }
        self.demand_row_locks(query, clause)?;
        mark(query, clause, &clause.tables, false)
    }
}
