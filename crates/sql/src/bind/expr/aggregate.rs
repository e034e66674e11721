//! Aggregate calls and `GROUPING`, each of which belongs to the innermost query whose columns it uses.

use surety_syntax::ast::{self, Direction, Pos};
use surety_types::codec::SortOrder;
use surety_types::{Function, Result, Type, error, resolve};

use super::call::{Chosen, LATERAL_HINT};
use crate::bind::Binder;
use crate::bind::clause::Clause;
use crate::bind::ids::{Role, is_volatile};
use crate::ir::{AggregateCall, Expr, ExprKind, SortKey};

const MAX_GROUPING_ARGUMENTS: usize = 31;

/// The expression without the conversion that a function's signature may have added.
fn unconverted(expr: &Expr) -> &Expr {
    match &expr.kind {
        ExprKind::Cast { arg, cast } if cast.context == surety_types::CastContext::Implicit => arg,
        _ => expr,
    }
}

impl Binder<'_> {
    pub(in crate::bind) fn sort_order(&self, item: &ast::OrderItem, ty: Type, pos: Pos) -> Result<SortOrder> {
        let descending = match &item.direction {
            Direction::Using(name) => match self.symbol(name)?.as_str() {
                symbol @ ("<" | ">" | "~<~" | "~>~") => {
                    resolve::operator(symbol, &[ty, ty], &*self.cx).map_err(|error| name.pos.locate(error))?;
                    symbol.contains('>')
                }
                symbol => {
                    resolve::operator(symbol, &[ty, ty], &*self.cx).map_err(|error| name.pos.locate(error))?;
                    let error = error!(WRONG_OBJECT_TYPE, "operator {symbol} is not a valid ordering operator");
                    let hint = "Ordering operators must be \"<\" or \">\" members of btree operator families.";
                    return Err(name.pos.locate(error.with_hint(hint)));
                }
            },
            direction => *direction == Direction::Descending,
        };
        self.require_ordering(ty, pos)?;
        Ok(SortOrder { descending, nulls_first: item.nulls_first.unwrap_or(descending) })
    }

    /// The ORDER BY of an aggregate or a window, where a number is only a number.
    pub(super) fn sort_keys(&mut self, items: &[ast::OrderItem]) -> Result<Vec<SortKey>> {
        let mut keys = Vec::with_capacity(items.len());
        for item in items {
            let typed = self.expr(&item.expr)?;
            let pos = typed.pos;
            let expr = self.resolve_unknown(typed)?;
            keys.push(SortKey { order: self.sort_order(item, expr.ty, pos)?, expr });
        }
        Ok(keys)
    }

    pub(super) fn aggregate_filter(&mut self, call: &ast::Call) -> Result<Option<Expr>> {
        let filter = call.filter.as_ref();
        filter.map(|filter| self.within(Clause::Filter, |binder| binder.condition(filter, "FILTER"))).transpose()
    }

    pub(super) fn aggregate(&mut self, aggregate: &'static Function, call: &ast::Call, chosen: Chosen) -> Result<Expr> {
        let Chosen { args, ty, pos, since, .. } = chosen;
        let mut order_by = self.with_hiding(false, |binder| binder.sort_keys(&call.order_by))?;
        let filter = self.aggregate_filter(call)?;
        if call.distinct {
            for (key, item) in order_by.iter_mut().zip(&call.order_by) {
                let Some(arg) = args.iter().find(|&arg| *arg == key.expr || *unconverted(arg) == key.expr) else {
                    fail!(
                        item.expr.pos,
                        INVALID_COLUMN_REFERENCE,
                        "in an aggregate with DISTINCT, ORDER BY expressions must appear in argument list"
                    );
                };
                key.expr = arg.clone();
            }
            for (arg, written) in args.iter().zip(&call.arguments) {
                self.require_equality(arg.ty, written.value.pos)?;
            }
        }
        let level = self.aggregation_level(since, "aggregate functions", pos)?;
        if call.within_group {
            self.levels[level].direct_arguments.extend_from_slice(&args[..call.arguments.len()]);
        }
        let call = AggregateCall { aggregate, args, distinct: call.distinct, order_by, filter };
        Ok(self.add_aggregate(level, call, ty, pos))
    }

    pub(super) fn add_aggregate(&mut self, level: usize, call: AggregateCall, ty: Type, pos: Pos) -> Expr {
        let is_key = matches!(self.levels[level].clause, Clause::OrderBy | Clause::DistinctOn);
        let may_share = is_key || !call.args.iter().any(is_volatile);
        let known = self.levels[level].aggregates.iter().find(|(_, known)| may_share && *known == call);
        let id = known.map(|(id, _)| *id).unwrap_or_else(|| {
            let id = self.new_id_at(level, Role::Aggregate, call.aggregate.name, ty);
            self.levels[level].aggregates.push((id, call));
            id
        });
        self.mention(id, pos)
    }

    pub(super) fn grouping_call(&mut self, arguments: &[ast::Expr], pos: Pos) -> Result<Expr> {
        if arguments.len() > MAX_GROUPING_ARGUMENTS {
            fail!(pos, TOO_MANY_ARGUMENTS, "GROUPING must have fewer than {} arguments", MAX_GROUPING_ARGUMENTS + 1);
        }
        let since = self.mentions.len();
        let args: Vec<Expr> = self.exprs(arguments)?.into_iter().map(|typed| typed.expr).collect();
        let level = self.aggregation_level(since, "grouping operations", pos)?;
        let known = self.levels[level].grouping_calls.iter().find(|(_, known, _)| *known == args);
        let id = known.map(|(id, ..)| *id).unwrap_or_else(|| {
            let id = self.new_id_at(level, Role::Aggregate, "grouping", Type::INT4);
            self.levels[level].grouping_calls.push((id, args, arguments[0].pos));
            id
        });
        Ok(self.mention(id, pos))
    }

    /// Finds the query that a call with the mentions from `since` on belongs to, and checks that it may stand here.
    /// That query's columns then no longer count as mentioned: the call stands for them.
    pub(super) fn aggregation_level(&mut self, since: usize, what: &str, pos: Pos) -> Result<usize> {
        let depth = self.depth();
        let levels = self.mentions[since..].iter().map(|mention| self.ids.facts(mention.id));
        let levels =
            levels.filter(|facts| matches!(facts.role, Role::Column | Role::Aggregate)).map(|facts| facts.level);
        let level = levels.filter(|&level| level <= depth).max().unwrap_or(depth);
        for mention in &self.mentions[since..] {
            let facts = self.ids.facts(mention.id);
            match facts.role {
                Role::Aggregate if facts.level == level => {
                    fail!(mention.pos, GROUPING_ERROR, "aggregate function calls cannot be nested");
                }
                Role::Window if facts.level == depth => {
                    fail!(mention.pos, GROUPING_ERROR, "aggregate function calls cannot contain window function calls");
                }
                Role::SetCall if facts.level == depth => {
                    let error = error!(
                        FEATURE_NOT_SUPPORTED,
                        "aggregate function calls cannot contain set-returning function calls"
                    );
                    return Err(mention.pos.locate(error.with_hint(LATERAL_HINT)));
                }
                _ => {}
            }
        }
        let clause = self.levels[level].clause;
        if !clause.allows_aggregates() {
            fail!(pos, GROUPING_ERROR, "{what} are not allowed in {}", clause.name());
        }
        let inner = self.mentions.split_off(since);
        self.mentions.extend(inner.into_iter().filter(|mention| self.ids.facts(mention.id).level < level));
        Ok(level)
    }
}
