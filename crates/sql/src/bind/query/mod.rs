//! Queries: `SELECT`, `VALUES` and set operations, with the clauses that they share.

mod cte;
mod cursor;
mod grouping;
mod locking;
mod set_operation;
mod targets;
mod traversal;

pub(super) use cte::CteEntry;
pub(super) use targets::Targets;

use surety_syntax::ast::{self, ExprKind as Written, Literal, Pos, QueryBody};
use surety_types::{Result, Type, bail};

use self::cte::CtePlace;
use super::clause::Clause;
use super::ids::Role;
use super::scope::{Item, ItemColumn, Level};
use super::{Binder, Heading, Typed, check_depth};
use crate::catalog::LockMode;
use crate::ir::{self, ColumnId, Expr, FromItem, Relation, Source};

/// What becomes of an output that is an untyped literal or parameter.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Unknowns {
    AsText,
    /// The caller gives it a type, as INSERT and UNION do.
    Keep,
}

pub(super) struct BoundQuery {
    pub query: Box<ir::Query>,
    pub headings: Vec<Heading>,
}

pub(super) fn relation(source: Source, columns: Vec<ColumnId>, alias: &str) -> FromItem {
    FromItem::Relation(Box::new(Relation { source, columns, alias: alias.to_owned() }))
}

/// A query that only computes `targets` for each row of `from`.
pub(super) fn projection(from: Option<FromItem>, targets: Vec<Expr>) -> Box<ir::Query> {
    Box::new(ir::Query { from, width: targets.len(), targets, ..ir::Query::default() })
}

/// Whether the query must recognise an expression that is written in two of its clauses.
fn matches_expressions(query: &ast::Query, select: &ast::Select) -> bool {
    let is_name_or_number = |item: &ast::OrderItem| matches!(item.expr.kind, Written::Column(_) | Written::Literal(_));
    !select.group_by.is_empty()
        || matches!(select.distinct, ast::Distinct::On(_))
        || !query.order_by.iter().all(is_name_or_number)
}

pub(super) fn check_row_length(first: usize, this: usize, row: &[ast::Expr]) -> Result<()> {
    if first != this {
        fail!(row.first().map_or(Pos::NONE, |expr| expr.pos), SYNTAX_ERROR, "VALUES lists must all be the same length");
    }
    Ok(())
}

impl Binder<'_> {
    pub(super) fn query(&mut self, written: &ast::Query, unknowns: Unknowns) -> Result<BoundQuery> {
        self.query_of(written, unknowns, None)
    }

    /// `recursion` is the common table expression that the query defines, if it may refer to itself.
    fn query_of(
        &mut self,
        written: &ast::Query,
        unknowns: Unknowns,
        recursion: Option<CtePlace>,
    ) -> Result<BoundQuery> {
        check_depth()?;
        let outer_lock = self.levels.last().filter(|level| level.clause == Clause::From).map(|level| level.item_lock);
        self.levels.push(Level::new(Clause::From));
        // A reference from here to the query being defined would be evaluated apart from its recursive term.
        self.behind_barrier(recursion.map(|_| "a subquery"), |binder| binder.with_clause(written.with.as_ref()))?;
        let own_lock = (!written.locking.is_empty()).then_some(LockMode::RowShare);
        self.level().item_lock = own_lock.or(outer_lock).unwrap_or(LockMode::AccessShare);
        let mut query = Box::<ir::Query>::default();
        let targets = match &written.body {
            QueryBody::Select(select) => self.select(written, select, &mut query),
            QueryBody::Values(rows) => self.values(written, rows, &mut query),
            QueryBody::SetOperation { .. } => self.set_operation(written, recursion, &mut query),
        }?;
        self.finish_query(written, query, targets, unknowns)
    }

    #[inline(never)]
    fn select(&mut self, written: &ast::Query, select: &ast::Select, query: &mut ir::Query) -> Result<Targets> {
        query.from = self.bind_from(&select.from)?;
        let is_matched = matches_expressions(written, select);
        self.level().subqueries = is_matched.then(Vec::new);
        self.with_hiding(false, |binder| binder.window_clause(&select.windows))?;
        let mut targets =
            self.with_hiding(!is_matched, |binder| binder.select_list(&select.items, Clause::SelectList))?;
        query.filter = self.filter(select.filter.as_ref())?;
        self.with_hiding(false, |binder| {
            let having = select.having.as_ref();
            let having =
                having.map(|having| binder.within(Clause::Having, |binder| binder.condition(having, "HAVING")));
            let having = having.transpose()?;
            query.order_by = binder.order_by(&written.order_by, &mut targets)?;
            if having.is_some() || !select.group_by.is_empty() {
                query.grouping = Some(ir::Grouping { having, ..binder.group_by(select, &mut targets)? });
            }
            query.distinct = binder.distinct(&select.distinct, &query.order_by, &mut targets)?;
            Ok(())
        })?;
        Ok(targets)
    }

    pub(super) fn filter(&mut self, written: Option<&ast::Expr>) -> Result<Option<Expr>> {
        written.map(|filter| self.within(Clause::Where, |binder| binder.condition(filter, "WHERE"))).transpose()
    }

    #[inline(never)]
    fn values(&mut self, written: &ast::Query, rows: &[Vec<ast::Expr>], query: &mut ir::Query) -> Result<Targets> {
        let mut columns: Vec<Vec<Typed>> = Vec::new();
        for (number, row) in rows.iter().enumerate() {
            let values = self.within(Clause::Values, |binder| binder.expanded(row))?;
            if number == 0 {
                columns.resize_with(values.len(), Vec::new);
            }
            check_row_length(columns.len(), values.len(), row)?;
            columns.iter_mut().zip(values).for_each(|(column, value)| column.push(value));
        }
        let mut bound_rows = vec![Vec::new(); rows.len()];
        let mut outputs = Vec::new();
        for (number, column) in (1..).zip(columns) {
            let heading = Heading { name: format!("column{number}"), origin: None, pos: column[0].pos };
            let (values, ty) = self.unify("VALUES", column)?;
            outputs.push((self.id_like(&heading.name, &values[0], ty), heading));
            bound_rows.iter_mut().zip(values).for_each(|(row, value)| row.push(value));
        }
        self.select_all(written, Source::Values(bound_rows), "*VALUES*", outputs, query)
    }

    /// A new column of type `ty`, which has the fields of `model` if it is a record.
    fn id_like(&mut self, name: &str, model: &Expr, ty: Type) -> ColumnId {
        let id = self.new_id(Role::Column, name, ty);
        self.set_shape(id, ty.is(Type::RECORD).then(|| self.shape_of(model)).flatten());
        id
    }

    /// Makes `query` select every column of `source`, in the order that is written.
    fn select_all(
        &mut self,
        written: &ast::Query,
        source: Source,
        alias: &str,
        outputs: Vec<(ColumnId, Heading)>,
        query: &mut ir::Query,
    ) -> Result<Targets> {
        let (ids, headings): (Vec<_>, Vec<_>) = outputs.into_iter().unzip();
        let columns = || ids.iter().zip(&headings).map(|(&id, heading)| (self.ids.expr(id), heading));
        let item = Item::new(alias, columns().map(|(expr, heading)| ItemColumn::new(&heading.name, expr)).collect());
        let values = columns().map(|(expr, heading)| Typed::new(expr, heading.pos)).collect();
        let mut targets = Targets { values, headings };
        self.level().add(item);
        query.from = Some(relation(source, ids, alias));
        query.order_by = self.with_hiding(false, |binder| binder.order_by(&written.order_by, &mut targets))?;
        Ok(targets)
    }

    #[inline(never)]
    fn finish_query(
        &mut self,
        written: &ast::Query,
        mut query: Box<ir::Query>,
        targets: Targets,
        unknowns: Unknowns,
    ) -> Result<BoundQuery> {
        query.offset = self.row_count(written.offset.as_ref(), Clause::Offset, "OFFSET")?;
        query.limit = self.row_count(written.limit.as_ref(), Clause::Limit, "LIMIT")?;
        query.with_ties = written.with_ties;
        if written.with_ties
            && written.limit.as_ref().is_some_and(|limit| limit.kind == Written::Literal(Literal::Null))
        {
            bail!(INVALID_ROW_COUNT_IN_LIMIT_CLAUSE, "row count cannot be null in FETCH FIRST ... WITH TIES clause");
        }
        let Targets { values, headings } = targets;
        query.width = headings.len();
        for value in values {
            query.targets.push(if unknowns == Unknowns::Keep { value.expr } else { self.resolve_unknown(value)? });
        }
        query.windows = std::mem::take(&mut self.level().windows);
        query.set_calls = std::mem::take(&mut self.level().set_calls);
        self.finish_grouping(&mut query)?;
        query.from = query.from.take().map(|from| self.prune(from)).transpose()?;
        for clause in &written.locking {
            self.lock_rows(written, clause, &mut query)?;
        }
        query.ctes = self.pop_level().bound_ctes;
        Ok(BoundQuery { query, headings })
    }

    fn row_count(&mut self, written: Option<&ast::Expr>, clause: Clause, construct: &str) -> Result<Option<Expr>> {
        let Some(written) = written else { return Ok(None) };
        self.with_hiding(false, |binder| {
            let count = binder.without_variables(written, clause, construct)?;
            binder.require_type(count, Type::INT8, construct).map(Some)
        })
    }

    /// New ids for the outputs of a query that is read as a FROM item.
    pub(super) fn output_ids(&mut self, bound: &BoundQuery) -> Vec<ColumnId> {
        let outputs = bound.headings.iter().zip(&bound.query.targets);
        outputs.map(|(heading, target)| self.id_for(Role::Column, &heading.name, target)).collect()
    }
}
