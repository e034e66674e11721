//! Queries and their clauses.

use rupg_sql::nodes::{self as raw, List, Node};
use surety_types::Result;

use super::expr::{expr, exprs, optional_expr, window};
use super::table::column_def;
use super::{
    descend, dml, each, list, malformed, node_as, optional_text, pos, qualified_name, relation_name, relations,
    required, strings, syntax_error, text, unsupported,
};
use crate::ast::{
    Alias, Cte, Cycle, Direction, Distinct, Expr, FromFunction, FromItem, GroupItem, Join, JoinCondition, JoinKind,
    LockStrength, LockWait, LockingClause, OrderItem, Query, QueryBody, Sample, Search, Select, SelectItem,
    SetOperator, Traversal, With,
};

pub(super) fn subquery(node: &Node) -> Result<Box<Query>> {
    query(node_as(node)?, false)
}

/// The expression of a `SELECT` that has one expression and nothing else.
pub(crate) fn sole_expr(node: &Node) -> Result<Option<Expr>> {
    let Query { body: QueryBody::Select(mut select), order_by, offset: None, limit: None, .. } = *subquery(node)?
    else {
        return Ok(None);
    };
    let is_bare = order_by.is_empty() && select.from.is_empty() && select.filter.is_none();
    Ok(select.items.pop().filter(|_| is_bare && select.items.is_empty()).map(|item| item.expr))
}

/// The `INTO` of a query, which stands in its first `SELECT`.
pub(super) fn into_clause(mut select: &raw::SelectStmt) -> Option<&raw::IntoClause> {
    while let Some(left) = &select.larg {
        select = left;
    }
    select.intoClause.as_deref()
}

/// `into_allowed` says that the caller deals with [`into_clause`].
pub(super) fn query(select: &raw::SelectStmt, into_allowed: bool) -> Result<Box<Query>> {
    let _level = descend()?;
    let operator = match select.op {
        raw::SetOperation::SETOP_UNION => SetOperator::Union,
        raw::SetOperation::SETOP_INTERSECT => SetOperator::Intersect,
        raw::SetOperation::SETOP_EXCEPT => SetOperator::Except,
        _ => return with_clauses(select, simple_body(select, into_allowed)?),
    };
    let left = query(required(&select.larg)?, into_allowed)?;
    let right = query(required(&select.rarg)?, false)?;
    with_clauses(select, QueryBody::SetOperation { operator, all: select.all, left, right })
}

fn with_clauses(select: &raw::SelectStmt, body: QueryBody) -> Result<Box<Query>> {
    Ok(Box::new(Query {
        with: with(&select.withClause)?,
        body,
        order_by: order_by(&select.sortClause)?,
        offset: optional_expr(&select.limitOffset)?,
        limit: optional_expr(&select.limitCount)?,
        with_ties: select.limitOption == raw::LimitOption::LIMIT_OPTION_WITH_TIES,
        locking: each(&select.lockingClause, |node| locking_clause(node_as(node)?))?,
    }))
}

fn simple_body(select: &raw::SelectStmt, into_allowed: bool) -> Result<QueryBody> {
    if let Some(into) = select.intoClause.as_ref().filter(|_| !into_allowed) {
        return Err(syntax_error("SELECT ... INTO is not allowed here", required(&into.rel)?.location));
    }
    if !select.valuesLists.is_empty() {
        return each(&select.valuesLists, |row| exprs(list(row)?)).map(QueryBody::Values);
    }
    let distinct = match select.distinctClause.as_slice() {
        [] => Distinct::No,
        [None] => Distinct::Rows,
        _ => Distinct::On(exprs(&select.distinctClause)?),
    };
    Ok(QueryBody::Select(Box::new(Select {
        distinct,
        items: select_items(&select.targetList)?,
        from: from_items(&select.fromClause)?,
        filter: optional_expr(&select.whereClause)?,
        group_by: each(&select.groupClause, group_item)?,
        group_distinct: select.groupDistinct,
        having: optional_expr(&select.havingClause)?,
        windows: each(&select.windowClause, |node| {
            let definition: &raw::WindowDef = node_as(node)?;
            Ok((text(&definition.name)?, window(definition)?))
        })?,
    })))
}

pub(super) fn select_items(targets: &List) -> Result<Vec<SelectItem>> {
    each(targets, |node| {
        let target: &raw::ResTarget = node_as(node)?;
        let expr = expr(required(&target.val)?)?;
        Ok(SelectItem { expr, alias: optional_text(&target.name), pos: pos(target.location) })
    })
}

fn group_item(node: &Node) -> Result<GroupItem> {
    let _level = descend()?;
    let Node::GroupingSet(set) = node else { return expr(node).map(GroupItem::Expr) };
    Ok(match set.kind {
        raw::GroupingSetKind::GROUPING_SET_EMPTY => GroupItem::Empty,
        raw::GroupingSetKind::GROUPING_SET_ROLLUP => GroupItem::Rollup(exprs(&set.content)?),
        raw::GroupingSetKind::GROUPING_SET_CUBE => GroupItem::Cube(exprs(&set.content)?),
        _ => GroupItem::Sets(each(&set.content, group_item)?),
    })
}

pub(super) fn nulls_first(nulls: raw::SortByNulls) -> Option<bool> {
    (nulls != raw::SortByNulls::SORTBY_NULLS_DEFAULT).then_some(nulls == raw::SortByNulls::SORTBY_NULLS_FIRST)
}

pub(super) fn order_by(items: &List) -> Result<Vec<OrderItem>> {
    each(items, |node| {
        let item: &raw::SortBy = node_as(node)?;
        let direction = match item.sortby_dir {
            raw::SortByDir::SORTBY_DESC => Direction::Descending,
            raw::SortByDir::SORTBY_USING => Direction::Using(Box::new(qualified_name(&item.useOp, item.location)?)),
            _ => Direction::Ascending,
        };
        Ok(OrderItem { expr: expr(required(&item.node)?)?, direction, nulls_first: nulls_first(item.sortby_nulls) })
    })
}

fn locking_clause(clause: &raw::LockingClause) -> Result<LockingClause> {
    let strength = match clause.strength {
        raw::LockClauseStrength::LCS_FORKEYSHARE => LockStrength::KeyShare,
        raw::LockClauseStrength::LCS_FORSHARE => LockStrength::Share,
        raw::LockClauseStrength::LCS_FORNOKEYUPDATE => LockStrength::NoKeyUpdate,
        _ => LockStrength::Update,
    };
    let wait = match clause.waitPolicy {
        raw::LockWaitPolicy::LockWaitSkip => LockWait::SkipLocked,
        raw::LockWaitPolicy::LockWaitError => LockWait::NoWait,
        _ => LockWait::Wait,
    };
    Ok(LockingClause { strength, tables: relations(&clause.lockedRels)?, wait })
}

pub(super) fn with(clause: &Option<Box<raw::WithClause>>) -> Result<Option<With>> {
    let Some(clause) = clause else { return Ok(None) };
    let ctes = each(&clause.ctes, |node| {
        let cte: &raw::CommonTableExpr = node_as(node)?;
        let materialized = (cte.ctematerialized != raw::CTEMaterialize::CTEMaterializeDefault)
            .then_some(cte.ctematerialized == raw::CTEMaterialize::CTEMaterializeAlways);
        Ok(Cte {
            name: text(&cte.ctename)?,
            columns: strings(&cte.aliascolnames)?,
            materialized,
            statement: dml::row_statement(required(&cte.ctequery)?)?,
            traversal: Traversal {
                search: cte.search_clause.as_deref().map(search).transpose()?,
                cycle: cte.cycle_clause.as_deref().map(cycle).transpose()?,
            },
            pos: pos(cte.location),
        })
    })?;
    Ok(Some(With { recursive: clause.recursive, ctes, pos: pos(clause.location) }))
}

fn search(clause: &raw::CTESearchClause) -> Result<Search> {
    Ok(Search {
        breadth_first: clause.search_breadth_first,
        columns: strings(&clause.search_col_list)?,
        set: text(&clause.search_seq_column)?,
        pos: pos(clause.location),
    })
}

fn cycle(clause: &raw::CTECycleClause) -> Result<Cycle> {
    Ok(Cycle {
        columns: strings(&clause.cycle_col_list)?,
        set: text(&clause.cycle_mark_column)?,
        marks: [expr(required(&clause.cycle_mark_value)?)?, expr(required(&clause.cycle_mark_default)?)?],
        path: text(&clause.cycle_path_column)?,
        pos: pos(clause.location),
    })
}

pub(super) fn alias(alias: &Option<Box<raw::Alias>>) -> Result<Option<Alias>> {
    let Some(alias) = alias else { return Ok(None) };
    Ok(Some(Alias { name: text(&alias.aliasname)?, columns: strings(&alias.colnames)? }))
}

pub(super) fn from_items(items: &List) -> Result<Vec<FromItem>> {
    each(items, from_item)
}

pub(super) fn from_item(node: &Node) -> Result<FromItem> {
    let _level = descend()?;
    match node {
        Node::RangeVar(table) => named_relation(table, None),
        Node::RangeSubselect(item) => Ok(FromItem::Subquery {
            query: subquery(required(&item.subquery)?)?,
            lateral: item.lateral,
            alias: alias(&item.alias)?,
        }),
        Node::RangeFunction(item) => functions(item),
        Node::JoinExpr(item) => join(item),
        Node::RangeTableSample(sample) => {
            let (method, arguments) =
                (super::qualified_name(&sample.method, sample.location)?, each(&sample.args, expr)?);
            let lowered = Sample { method, arguments, seed: optional_expr(&sample.repeatable)? };
            named_relation(node_as(required(&sample.relation)?)?, Some(Box::new(lowered)))
        }
        Node::RangeTableFunc(table) => Err(unsupported("XMLTABLE", table.location)),
        Node::JsonTable(table) => super::json_table::from_item(table),
        _ => Err(malformed()),
    }
}

fn named_relation(table: &raw::RangeVar, sample: Option<Box<Sample>>) -> Result<FromItem> {
    Ok(FromItem::Relation { name: relation_name(table)?, alias: alias(&table.alias)?, sample })
}

fn functions(item: &raw::RangeFunction) -> Result<FromItem> {
    let column_defs = |columns: &List| each(columns, |node| column_def(node_as(node)?));
    let mut calls = each(&item.functions, |node| match list(node)?.as_slice() {
        [Some(call), None] => Ok(FromFunction { call: expr(call)?, columns: Vec::new() }),
        [Some(call), Some(columns)] => Ok(FromFunction { call: expr(call)?, columns: column_defs(list(columns)?)? }),
        _ => Err(malformed()),
    })?;
    if let Some(Some(Node::ColumnDef(first))) = item.coldeflist.first() {
        let complaint = match calls.as_slice() {
            [only] if !only.columns.is_empty() => {
                Some("multiple column definition lists are not allowed for the same function")
            }
            [_] if item.ordinality => Some("WITH ORDINALITY cannot be used with a column definition list"),
            [_] => None,
            _ => Some("ROWS FROM() with multiple functions cannot have a column definition list"),
        };
        if let Some(complaint) = complaint {
            return Err(syntax_error(complaint, first.location));
        }
        calls[0].columns = column_defs(&item.coldeflist)?;
    }
    Ok(FromItem::Functions { calls, with_ordinality: item.ordinality, alias: alias(&item.alias)? })
}

fn join(item: &raw::JoinExpr) -> Result<FromItem> {
    let (left, right) = (from_item(required(&item.larg)?)?, from_item(required(&item.rarg)?)?);
    let kind = match item.jointype {
        raw::JoinType::JOIN_LEFT => JoinKind::Left,
        raw::JoinType::JOIN_RIGHT => JoinKind::Right,
        raw::JoinType::JOIN_FULL => JoinKind::Full,
        _ => JoinKind::Inner,
    };
    let condition = if item.isNatural {
        JoinCondition::Natural
    } else if let Some(condition) = &item.quals {
        JoinCondition::On(expr(condition)?)
    } else if item.usingClause.is_empty() {
        JoinCondition::Cross
    } else {
        let alias = alias(&item.join_using_alias)?.map(|alias| alias.name);
        JoinCondition::Using { columns: strings(&item.usingClause)?, alias }
    };
    Ok(FromItem::Join(Box::new(Join { kind, left, right, condition, alias: alias(&item.alias)? })))
}
