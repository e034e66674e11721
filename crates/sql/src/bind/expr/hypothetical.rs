//! `rank(value) WITHIN GROUP (ORDER BY key)` and its kin, which are bound as counts of the rows that sort earlier.

use surety_syntax::ast::{self, Pos};
use surety_types::codec::SortOrder;
use surety_types::{Error, Result, Type, Value, error, registry};

use super::boolean;
use super::operator::{all_of, any_of};
use crate::bind::{Binder, Typed};
use crate::ir::{AggregateCall, Expr, ExprKind};

pub(super) const HYPOTHETICAL_AGGREGATES: [&str; 4] = ["rank", "dense_rank", "percent_rank", "cume_dist"];

fn is_null(expr: &Expr, negated: bool) -> Expr {
    boolean(ExprKind::IsNull { arg: Box::new(expr.clone()), negated })
}

impl Binder<'_> {
    /// `arguments` are the hypothetical row, then the sort keys.
    pub(super) fn hypothetical(
        &mut self,
        call: &ast::Call,
        mut arguments: Vec<Typed>,
        since: usize,
        pos: Pos,
    ) -> Result<Expr> {
        let name = call.name.name.as_str();
        if call.over.is_some() {
            fail!(pos, FEATURE_NOT_SUPPORTED, "OVER is not supported for ordered-set aggregate {name}");
        }
        if call.arguments.len() != call.order_by.len() {
            let types: Vec<String> = arguments.iter().map(|argument| self.type_text(argument.ty())).collect();
            let error = error!(UNDEFINED_FUNCTION, "function {name}({}) does not exist", types.join(", "));
            return Err(pos
                .locate(error.with_hint("The number of direct arguments must match the number of ordering columns.")));
        }
        let keys = arguments.split_off(call.arguments.len());
        let (mut sorts_earlier, mut ties, mut key_values, mut direct) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for ((key, value), item) in keys.into_iter().zip(arguments).zip(&call.order_by) {
            let (pair, ty) = self.unify("WITHIN GROUP", vec![key, value])?;
            let order = self.sort_order(item, ty, item.expr.pos)?;
            let (earlier, tie) = self.compare_for_order(&pair[0], &pair[1], order, pos)?;
            sorts_earlier.push(all_of([&ties[..], &[earlier]].concat()));
            ties.push(tie);
            key_values.push(Typed::new(pair[0].clone(), pos));
            direct.push(pair[1].clone());
        }
        sorts_earlier.extend((name == "cume_dist").then(|| all_of(ties)));
        let filter = self.aggregate_filter(call)?;
        let level = self.aggregation_level(since, "aggregate functions", pos)?;
        self.levels[level].direct_arguments.extend(direct);

        let counted = match name {
            "dense_rank" => vec![self.row_of(key_values, pos)?],
            _ => Vec::new(),
        };
        let earlier = all_of(filter.iter().cloned().chain([any_of(sorts_earlier)]).collect());
        let earlier = self.count(level, counted, Some(earlier), pos)?;
        let one = || Typed::new(Expr::constant(Value::Int(1), Type::INT8), pos);
        let plus_one = |binder: &mut Self, count| binder.binary("+", Typed::new(count, pos), one(), pos);
        let fraction = match name {
            "percent_rank" => {
                let rows = self.count(level, Vec::new(), filter, pos)?;
                [earlier, Expr::new(ExprKind::Greatest(vec![rows, one().expr]), Type::INT8)]
            }
            "cume_dist" => {
                let rows = self.count(level, Vec::new(), filter, pos)?;
                [plus_one(self, earlier)?, plus_one(self, rows)?]
            }
            _ => return plus_one(self, earlier),
        };
        let [part, whole] = fraction.map(|count| self.cast(Typed::new(count, pos), Type::FLOAT8, pos));
        self.binary("/", Typed::new(part?, pos), Typed::new(whole?, pos), pos)
    }

    /// The conditions that `key` sorts before `value`, and that it ties with it.
    fn compare_for_order(&mut self, key: &Expr, value: &Expr, order: SortOrder, pos: Pos) -> Result<(Expr, Expr)> {
        let mut compare =
            |symbol| self.binary(symbol, Typed::new(key.clone(), pos), Typed::new(value.clone(), pos), pos);
        let by_null = all_of(vec![is_null(key, !order.nulls_first), is_null(value, order.nulls_first)]);
        let both_null = all_of(vec![is_null(key, false), is_null(value, false)]);
        let earlier = any_of(vec![compare(if order.descending { ">" } else { "<" })?, by_null]);
        Ok((earlier, any_of(vec![compare("=")?, both_null])))
    }

    /// `count(*)`, or with an argument the count of its distinct values.
    fn count(&mut self, level: usize, args: Vec<Expr>, filter: Option<Expr>, pos: Pos) -> Result<Expr> {
        let aggregate = registry::named("count").iter().find(|count| count.signature.args.len() == args.len());
        let aggregate = aggregate.ok_or_else(|| Error::internal("count is not registered"))?;
        let call = AggregateCall { aggregate, distinct: !args.is_empty(), args, order_by: Vec::new(), filter };
        Ok(self.add_aggregate(level, call, Type::INT8, pos))
    }
}
