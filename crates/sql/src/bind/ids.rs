//! What the binder knows of each [`ColumnId`], and the walks over bound expressions that it needs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use surety_syntax::ast::Pos;
use surety_types::{Result, RowShape, Type, Volatility};

use super::{Binder, check_depth};
use crate::catalog::ViewDef;
use crate::ir::{self, ColumnId, CteId, Expr, ExprKind, FromItem, Source};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    /// A column of a FROM item.
    Column,
    /// The result of an aggregate or of `GROUPING`.
    Aggregate,
    Window,
    SetCall,
    /// A value that an expression keeps for itself.
    Local,
}

pub(super) struct Facts {
    pub role: Role,
    /// The position in `Binder::levels` of the query that makes the value.
    pub level: usize,
    /// The fields of an anonymous record, where they are known.
    pub shape: Option<Arc<RowShape>>,
    pub used: bool,
}

#[derive(Default)]
pub(super) struct Ids {
    pub columns: ir::Columns,
    facts: Vec<Facts>,
    /// The ids made only to be the [`presence`](super::scope::Item::presence) of an item.
    pub presences: BTreeSet<ColumnId>,
    /// The views that are read, each by the id of its first column.
    pub views: BTreeMap<ColumnId, Arc<ViewDef>>,
    /// The same for sequences.
    pub sequences: BTreeMap<ColumnId, Arc<crate::catalog::SequenceDef>>,
    pub needs: super::privileges::Needs,
    ctes: u32,
}

impl Ids {
    pub fn facts(&self, id: ColumnId) -> &Facts {
        &self.facts[id.index()]
    }

    pub fn expr(&self, id: ColumnId) -> Expr {
        Expr::column(id, self.columns.get(id).ty)
    }

    pub fn new_cte(&mut self) -> CteId {
        self.ctes += 1;
        CteId(self.ctes - 1)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Mention {
    pub id: ColumnId,
    pub pos: Pos,
    /// It stands in a clause that its own query evaluates after grouping.
    pub after_grouping: bool,
}

impl Binder<'_> {
    /// A new id that belongs to the innermost query.
    pub(super) fn new_id(&mut self, role: Role, name: &str, ty: Type) -> ColumnId {
        self.new_id_at(self.depth(), role, name, ty)
    }

    pub(super) fn new_id_at(&mut self, level: usize, role: Role, name: &str, ty: Type) -> ColumnId {
        self.ids.facts.push(Facts { role, level, shape: None, used: false });
        self.ids.columns.add(name, if role == Role::Column { ty.with_implicit_collation() } else { ty })
    }

    /// A new id that will hold the value of `expr`.
    pub(super) fn id_for(&mut self, role: Role, name: &str, expr: &Expr) -> ColumnId {
        let id = self.new_id(role, name, expr.ty);
        if expr.ty.element().unwrap_or(expr.ty).is(Type::RECORD) {
            self.ids.facts[id.index()].shape = self.shape_of(expr);
        }
        id
    }

    pub(super) fn set_shape(&mut self, id: ColumnId, shape: Option<Arc<RowShape>>) {
        self.ids.facts[id.index()].shape = shape;
    }

    /// The id in which an expression keeps `value`. Equal values get one id, so that an expression written twice (in
    /// the select list and in GROUP BY) binds to equal trees.
    pub(super) fn local_for(&mut self, value: &Expr) -> ColumnId {
        if let Some((_, id)) = self.level().locals.iter().find(|(known, _)| known == value) {
            return *id;
        }
        let id = self.id_for(Role::Local, "?column?", value);
        if is_small(value) && !is_volatile(value) {
            self.level().locals.push((value.clone(), id));
        }
        id
    }

    /// Notes a use of `id`, and returns it as an expression.
    pub(super) fn mention(&mut self, id: ColumnId, pos: Pos) -> Expr {
        let facts = &mut self.ids.facts[id.index()];
        facts.used = true;
        let after_grouping = self.levels.get(facts.level).is_some_and(|level| level.clause.allows_aggregates());
        self.mentions.push(Mention { id, pos, after_grouping });
        self.ids.expr(id)
    }

    /// The first use, since `mentions` had length `since`, of an id that the innermost query makes in this role.
    pub(super) fn mentioned(&self, since: usize, role: Role) -> Option<Pos> {
        let is_wanted = |facts: &Facts| facts.role == role && facts.level == self.depth();
        self.mentions[since..].iter().find(|mention| is_wanted(self.ids.facts(mention.id))).map(|mention| mention.pos)
    }

    /// Copies an expression that was bound on its own into this statement.
    pub(super) fn import(&mut self, stored: ir::TableExpr) -> Result<Expr> {
        let ir::TableExpr { mut expr, columns } = stored;
        let mut known = BTreeMap::new();
        renumber(&mut expr, &mut |id| {
            let info = columns.get(id);
            *known.entry(id).or_insert_with(|| self.new_id(Role::Local, &info.name, info.ty))
        })?;
        Ok(expr)
    }
}

/// Replaces each id that `expr` uses or defines outside its subqueries.
pub(super) fn renumber(expr: &mut Expr, map: &mut dyn FnMut(ColumnId) -> ColumnId) -> Result<()> {
    check_depth()?;
    if let ExprKind::Column(id) | ExprKind::Let { id, .. } | ExprKind::Case { operand: Some((id, _)), .. } =
        &mut expr.kind
    {
        *id = map(*id);
    }
    let mut outcome = Ok(());
    expr.each_operand_mut(&mut |operand| {
        if outcome.is_ok() {
            outcome = renumber(operand, map);
        }
    });
    outcome
}

pub(super) fn operands(expr: &Expr) -> Vec<&Expr> {
    let mut operands = Vec::new();
    expr.each_operand(&mut |operand| operands.push(operand));
    operands
}

/// `expr` and everything in it, subqueries included, parents first.
pub(super) fn parts(expr: &Expr) -> impl Iterator<Item = &Expr> {
    let mut pending = vec![expr];
    std::iter::from_fn(move || {
        let expr = pending.pop()?;
        let first = pending.len();
        expr.each_operand(&mut |operand| pending.push(operand));
        if let ExprKind::Subquery(subquery) = &expr.kind {
            collect_exprs(&subquery.query, &mut pending);
        }
        pending[first..].reverse();
        Some(expr)
    })
}

pub(super) fn ids_in(expr: &Expr) -> impl Iterator<Item = ColumnId> {
    parts(expr).filter_map(as_column)
}

pub(super) fn ids_in_query(query: &ir::Query) -> Vec<ColumnId> {
    let mut exprs = Vec::new();
    collect_exprs(query, &mut exprs);
    exprs.into_iter().flat_map(ids_in).collect()
}

pub(super) fn as_column(expr: &Expr) -> Option<ColumnId> {
    match expr.kind {
        ExprKind::Column(id) => Some(id),
        _ => None,
    }
}

/// Whether copying it is cheap. Copying only such expressions keeps nested copies from growing exponentially.
pub(super) fn is_small(expr: &Expr) -> bool {
    const MAX_PARTS: usize = 64;
    parts(expr).enumerate().all(|(index, part)| index < MAX_PARTS && !matches!(part.kind, ExprKind::Subquery(_)))
}

pub(super) fn is_volatile(expr: &Expr) -> bool {
    let is_volatile_call = |call: &ir::Call| call.callee.volatility() == Volatility::Volatile;
    parts(expr).any(|part| matches!(&part.kind, ExprKind::Call(call) if is_volatile_call(call)))
}

/// Adds the outermost expressions of a query and of the queries that it reads.
fn collect_exprs<'a>(query: &'a ir::Query, out: &mut Vec<&'a Expr>) {
    let mut queries = vec![query];
    while let Some(query) = queries.pop() {
        queries.extend(query.ctes.iter().filter_map(|cte| match &cte.body {
            ir::Body::Query(query) => Some(&**query),
            // A write stands only in the outermost query, which is in no expression.
            ir::Body::Modify(_) => None,
        }));
        out.extend(query.targets.iter().chain(&query.filter).chain(&query.offset).chain(&query.limit));
        out.extend(query.set_calls.iter().flat_map(|(_, call)| &call.args));
        query.windows.iter().for_each(|call| call.each_expr(&mut |expr| out.push(expr)));
        if let Some(grouping) = &query.grouping {
            out.extend(grouping.keys.iter().chain(&grouping.having));
            grouping.aggregates.iter().for_each(|(_, call)| call.each_expr(&mut |expr| out.push(expr)));
        }
        let mut items: Vec<&FromItem> = query.from.iter().collect();
        while let Some(item) = items.pop() {
            match item {
                FromItem::Join(join) => {
                    out.extend(&join.on);
                    items.extend([&join.left, &join.right]);
                }
                FromItem::Relation(relation) => match &relation.source {
                    Source::Query(query) => queries.push(query),
                    Source::Values(rows) => out.extend(rows.iter().flatten()),
                    Source::Functions { functions, .. } => out.extend(functions.iter().map(|function| &function.expr)),
                    Source::SetOperation { left, right, .. } | Source::Recursive { base: left, step: right, .. } => {
                        queries.extend([&**left, &**right]);
                    }
                    Source::Table(table) => out.extend(table.sample.iter().flat_map(|sample| sample.exprs())),
                    Source::SystemView(_) | Source::Cte(_) | Source::WorkTable(_) => {}
                },
            }
        }
    }
}
