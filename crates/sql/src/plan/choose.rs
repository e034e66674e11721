//! The second pass: moves predicates as far down as they may go, and settles how each operator runs.

use surety_types::codec::SortOrder;
use surety_types::{Result, Value};

use super::expr::{as_column, has_subplan, is_not_null, same_value, substitute};
use super::lower::ascending;
use super::{Aggregate, ColumnSet, Estimate, Node, Op, Planner};
use crate::ir::{ColumnId, Expr, ExprKind, FromFunction, JoinKind, SortKey};

/// Added for a method that an `enable_*` setting has turned off. It is still used where there is no other.
const DISABLED_COST: f64 = 1e10;

/// What the parent will do with a tree's rows.
#[derive(Clone, Debug, Default)]
pub(super) struct Want {
    /// It sorts them by these keys, unless they come [`ordered`](Node::ordered).
    pub order: Vec<SortKey>,
    /// It stops after about this many.
    pub limit: Option<f64>,
}

pub(super) fn penalty(enabled: bool) -> f64 {
    if enabled { 0.0 } else { DISABLED_COST }
}

pub(super) fn clamp_rows(rows: f64) -> f64 {
    rows.round().clamp(1.0, 1e30)
}

impl Node {
    pub(super) fn estimated(mut self, rows: f64, startup: f64, total: f64) -> Node {
        self.estimate = Estimate { rows: clamp_rows(rows), startup, total };
        self
    }

    /// Puts an operator on top that works a row at a time, and so keeps the order.
    fn streaming(self, op: Op, rows: f64, cost_per_row: f64) -> Node {
        let (input, ordered) = (self.estimate, self.ordered);
        let mut node = self.under(op).estimated(rows, input.startup, input.total + input.rows * cost_per_row);
        node.ordered = ordered;
        node
    }
}

impl Planner<'_> {
    /// Returns a runnable tree for the rows of `node` that pass `predicates`.
    pub(super) fn choose(&mut self, node: Node, mut predicates: Vec<Expr>, want: &Want) -> Result<Node> {
        self.descend()?;
        self.choices += 1;
        if let Op::Filter(own) = node.op {
            predicates.splice(0..0, own);
            return self.choose(node.inputs.into_iter().next().expect("a filter has an input"), predicates, want);
        }
        let produced = if predicates.is_empty() { ColumnSet::default() } else { node.produces() };
        let independent = |expr: &Expr| !self.columns_of(expr).overlaps(&produced) && !self.is_volatile(expr);
        let (gate, predicates): (Vec<_>, Vec<_>) = predicates.into_iter().partition(independent);
        let node = match node.op {
            Op::Scan(scan) => self.choose_scan(*scan, predicates, want)?,
            Op::SystemScan { .. } => self.choose_system_scan(node.op, predicates),
            Op::Join { .. } => self.choose_joins(node, predicates, want)?,
            _ => {
                let (node, rest) = self.choose_operator(node, predicates, want)?;
                self.filter_for_reruns(node, rest, &produced)
            }
        };
        Ok(self.gated(node, gate))
    }

    pub(super) fn gated(&mut self, node: Node, gate: Vec<Expr>) -> Node {
        let rows = node.estimate.rows;
        if gate.is_empty() { node } else { node.streaming(Op::Gate(gate), rows, 0.0) }
    }

    pub(super) fn filter(&mut self, node: Node, mut predicates: Vec<Expr>, local: &ColumnSet) -> Node {
        if predicates.is_empty() {
            return node;
        }
        predicates.sort_by_key(has_subplan);
        let (rows, cost) = (node.estimate.rows * self.selectivity(&predicates, local), self.cost_of(&predicates));
        node.streaming(Op::Filter(predicates), rows, cost)
    }

    /// What the parent would pay in all for a tree with this estimate.
    pub(super) fn cost_for(&self, estimate: Estimate, ordered: bool, want: &Want) -> f64 {
        if !ordered && !want.order.is_empty() {
            return estimate.total + self.sort_cost(estimate.rows, want.limit);
        }
        let share = want.limit.map_or(1.0, |limit| (limit / estimate.rows).min(1.0));
        estimate.startup + (estimate.total - estimate.startup) * share
    }

    fn sort_cost(&self, rows: f64, limit: Option<f64>) -> f64 {
        let held = limit.map_or(rows, |limit| rows.min(2.0 * limit)).max(2.0);
        rows * (self.settings.cpu_tuple_cost + self.settings.cpu_operator_cost * held.log2())
            + penalty(self.settings.enable_sort)
    }

    fn sorted(&mut self, node: Node, predicates: Vec<Expr>, order: Vec<SortKey>, limit: Option<f64>) -> Result<Node> {
        let want = Want { order, limit };
        let may_be_partial = limit.is_some() && want.order.len() > 1 && self.may_plan_again();
        let copy = may_be_partial.then(|| (node.clone(), predicates.clone()));
        self.parameterized_depth += usize::from(may_be_partial);
        let input = self.choose(node, predicates, &want)?;
        let partial = match copy.filter(|_| !input.ordered) {
            Some((node, predicates)) => self.partly_sorted(node, predicates, &want)?,
            None => None,
        };
        self.parameterized_depth -= usize::from(may_be_partial);
        let whole = self.cost_for(input.estimate, false, &want);
        let partial = partial.filter(|partial| self.cost_for(partial.estimate, true, &want) < whole);
        Ok(partial.unwrap_or_else(|| self.in_order(input, want)))
    }

    /// Sorts the rows, unless they come in the order that is wanted.
    fn in_order(&self, input: Node, want: Want) -> Node {
        if input.ordered || want.order.is_empty() {
            return input;
        }
        let Estimate { rows, total, .. } = input.estimate;
        let startup = total + self.sort_cost(rows, want.limit);
        input.sorted_by(want.order).estimated(rows, startup, startup + rows * self.settings.cpu_operator_cost)
    }

    /// A sort over an input that an index gives in the order of the first key, so that a LIMIT can stop it early.
    fn partly_sorted(&mut self, node: Node, predicates: Vec<Expr>, want: &Want) -> Result<Option<Node>> {
        let input = self.choose(node, predicates, &Want { order: want.order[..1].to_vec(), limit: want.limit })?;
        let Estimate { rows, startup, total } = input.estimate;
        let groups = self.groups(std::slice::from_ref(&want.order[0].expr), rows);
        let sorting = self.sort_cost(rows / groups, None);
        let (startup, total) = (startup + (total - startup) / groups + sorting, total + sorting * groups);
        let sort = Op::Sort { keys: want.order.clone(), presorted: 1 };
        Ok(input.ordered.then(|| input.under(sort).estimated(rows, startup, total)))
    }

    /// Splits off the predicates that may move below an operator: those that have no effects, and read none of its
    /// input's registers but `allowed`.
    fn movable(&self, predicates: Vec<Expr>, produced: &ColumnSet, allowed: &ColumnSet) -> (Vec<Expr>, Vec<Expr>) {
        predicates.into_iter().partition(|predicate| {
            let mut columns = self.columns_of(predicate);
            columns.remove_all(allowed);
            !columns.overlaps(produced) && !self.is_volatile(predicate)
        })
    }

    /// The expression in terms of what `definitions` are computed from, if evaluating those again changes nothing.
    fn in_terms_of(&self, expr: &Expr, definitions: &[(ColumnId, &Expr)]) -> Option<Expr> {
        let columns = self.columns_of(expr);
        let used: Vec<_> = definitions.iter().filter(|(id, _)| columns.contains(*id)).collect();
        let repeatable = |expr: &Expr| !has_subplan(expr) && !self.is_volatile(expr);
        if used.iter().any(|(_, definition)| !repeatable(definition) || !repeatable(expr)) {
            return None;
        }
        let mut expr = expr.clone();
        substitute(&mut expr, &|id| used.iter().find(|(other, _)| *other == id).map(|&&(_, new)| new.clone()));
        // Each level of nesting could otherwise multiply its size.
        (used.is_empty() || super::expr::size(&expr) <= 500).then_some(expr)
    }

    /// Also returns the predicates that must be tested above the operator.
    fn choose_operator(&mut self, node: Node, predicates: Vec<Expr>, want: &Want) -> Result<(Node, Vec<Expr>)> {
        let produced = if predicates.is_empty() { ColumnSet::default() } else { node.produces() };
        let Node { op, mut inputs, .. } = node;
        let (tuple_cost, any) = (self.settings.cpu_tuple_cost, Want::default());
        let keys_in = |keys: &[Expr]| keys.iter().filter_map(as_column).collect::<ColumnSet>();
        if inputs.is_empty() {
            let rows = self.source_rows(&op);
            return Ok((Node::leaf(op).estimated(rows, 0.0, rows * tuple_cost), predicates));
        }
        if let Op::Append { .. } | Op::Recursive { .. } = op {
            return self.choose_union(op, inputs, predicates, want);
        }
        let input = inputs.remove(0);
        let mut cost = 0.0;
        op.each_expr(&mut |expr| cost += self.cost_of([expr]));
        let (mut node, rest) = match op {
            Op::Compute(exprs) => {
                let definitions: Vec<_> = exprs.iter().map(|(id, expr)| (*id, expr)).collect();
                let (mut below, mut rest) = (Vec::new(), Vec::new());
                for predicate in predicates {
                    match self.in_terms_of(&predicate, &definitions) {
                        Some(moved) => below.push(moved),
                        None => rest.push(predicate),
                    }
                }
                let moved = |key: &SortKey| Some(SortKey { expr: self.in_terms_of(&key.expr, &definitions)?, ..*key });
                let want = match want.order.iter().map(moved).collect() {
                    Some(order) => Want { order, limit: want.limit.filter(|_| rest.is_empty()) },
                    None => any,
                };
                let input = self.choose(input, below, &want)?;
                let rows = input.estimate.rows;
                return Ok((input.streaming(Op::Compute(exprs), rows, cost), rest));
            }
            Op::Sort { keys: order, .. } => {
                let ordered = !want.order.is_empty() && order.starts_with(&want.order);
                let limit = want.limit.filter(|_| ordered || want.order.is_empty());
                let mut node = self.sorted(input, predicates, order, limit)?;
                node.ordered = ordered;
                return Ok((node, Vec::new()));
            }
            Op::Barrier => {
                let (below, rest): (_, Vec<Expr>) = predicates.into_iter().partition(Expr::is_leakproof);
                let want = Want { order: want.order.clone(), limit: want.limit.filter(|_| rest.is_empty()) };
                return Ok((self.choose(input, below, &want)?, rest));
            }
            Op::Unique(keys) => {
                let (below, rest) = self.movable(predicates, &produced, &keys_in(&keys));
                let input = self.choose(input, below, want)?;
                let rows = self.groups(&keys, input.estimate.rows);
                return Ok((input.streaming(Op::Unique(keys), rows, tuple_cost), rest));
            }
            Op::Window(calls) => {
                let (below, rest) = self.movable(predicates, &produced, &keys_in(&calls[0].partition_by));
                // Only a sort below may answer for the order: an index chosen for it would decide the order of peers.
                let keeps_order = matches!(input.op, Op::Sort { .. });
                let want = Want { order: if keeps_order { want.order.clone() } else { Vec::new() }, limit: None };
                let input = self.choose(input, below, &want)?;
                let rows = input.estimate.rows;
                return Ok((input.streaming(Op::Window(calls), rows, cost + 2.0 * tuple_cost), rest));
            }
            Op::Aggregate(aggregate) => {
                let (below, rest) = match aggregate.empty_sets.is_some() || aggregate.keys.is_empty() {
                    true => (Vec::new(), predicates),
                    false => self.movable(predicates, &produced, &keys_in(&aggregate.keys)),
                };
                return Ok((self.choose_aggregate(*aggregate, input, below, want, cost)?, rest));
            }
            Op::Limit { offset, count, ties } => {
                let mut likely = |expr: &Option<Expr>| match expr.as_ref().map(|expr| self.likely_value(expr)) {
                    Some(Some(Value::Int(number))) => Some(number.max(0) as f64),
                    Some(None) => Some(100.0),
                    _ => None,
                };
                let (skipped, wanted) = (likely(&offset).unwrap_or(0.0), likely(&count));
                let want = Want { order: Vec::new(), limit: wanted.map(|wanted| wanted + skipped) };
                let input = self.choose(input, Vec::new(), &want)?;
                let (estimate, total) = (input.estimate, self.cost_for(input.estimate, true, &want));
                let rows = (estimate.rows - skipped).min(wanted.unwrap_or(f64::MAX));
                (input.under(Op::Limit { offset, count, ties }).estimated(rows, estimate.startup, total), predicates)
            }
            Op::Lock { tables, mut recheck } => {
                let (below, rest) = self.movable(predicates, &produced, &produced);
                recheck.extend(below.iter().cloned().map(super::Recheck::Require));
                let limit = want.limit.filter(|_| want.order.is_empty());
                let input = self.choose(input, below, &Want { order: Vec::new(), limit })?;
                let rows = input.estimate.rows;
                (input.streaming(Op::Lock { tables, recheck }, rows, tuple_cost), rest)
            }
            op => {
                let mut own = ColumnSet::default();
                op.add_defined(&mut own);
                let (below, rest) = self.movable(predicates, &own, &ColumnSet::default());
                let input = self.choose(input, below, &any)?;
                let rows = input.estimate.rows * if let Op::Expand(_) = op { 10.0 } else { 1.0 };
                (input.streaming(op, rows, cost + tuple_cost), rest)
            }
        };
        node.ordered = false;
        Ok((node, rest))
    }

    fn source_rows(&mut self, op: &Op) -> f64 {
        match op {
            Op::Values { rows, .. } => rows.len() as f64,
            Op::Functions { functions, .. } => functions.iter().map(|f| self.function_rows(f)).fold(1.0, f64::max),
            Op::CteScan { cte, .. } => self.ctes[*cte].rows.node.estimate.rows,
            Op::WorkTable { .. } => 10.0,
            _ => 1.0,
        }
    }

    fn function_rows(&mut self, function: &FromFunction) -> f64 {
        let ExprKind::Call(call) = &function.expr.kind else { return 1.0 };
        match (call.callee.name(), &call.args[..]) {
            _ if !call.callee.returns_set() => 1.0,
            ("unnest", [array]) => self.list_length(array),
            ("generate_series", [first, last]) => match (self.likely_value(first), self.likely_value(last)) {
                (Some(Value::Int(first)), Some(Value::Int(last))) => last as f64 - first as f64 + 1.0,
                _ => 1000.0,
            },
            _ => 100.0,
        }
    }

    fn choose_union(
        &mut self,
        mut op: Op,
        inputs: Vec<Node>,
        predicates: Vec<Expr>,
        want: &Want,
    ) -> Result<(Node, Vec<Expr>)> {
        let (mut below, mut rest) = (vec![Vec::new(); inputs.len()], Vec::new());
        let mut wants = vec![Want::default(); inputs.len()];
        if let Op::Append { columns, sources, .. } = &op {
            let moved = |expr: &Expr, source: &Vec<Expr>| {
                self.in_terms_of(expr, &columns.iter().copied().zip(source).collect::<Vec<_>>())
            };
            for predicate in predicates {
                match sources.iter().map(|source| moved(&predicate, source)).collect::<Option<Vec<Expr>>>() {
                    Some(moved) => below.iter_mut().zip(moved).for_each(|(below, moved)| below.push(moved)),
                    None => rest.push(predicate),
                }
            }
            let own_want = |source: &Vec<Expr>| {
                let order = want.order.iter().map(|key| Some(SortKey { expr: moved(&key.expr, source)?, ..*key }));
                Some(Want { order: order.collect::<Option<_>>()?, limit: Some(want.limit?) })
            };
            wants = sources.iter().map(own_want).collect::<Option<_>>().unwrap_or(wants);
        } else {
            rest = predicates;
        }
        let mut inputs: Vec<Node> = (inputs.into_iter().zip(below).zip(&wants))
            .map(|((input, below), want)| self.choose(input, below, want))
            .collect::<Result<_>>()?;
        // Under a LIMIT, inputs that come sorted from an index need only be read as far as they are merged.
        let merges = !wants[0].order.is_empty() && inputs.iter().any(|input| input.ordered);
        if let (Op::Append { orders, .. }, true) = (&mut op, merges) {
            *orders = wants.iter().map(|want| want.order.clone()).collect();
            inputs = inputs.into_iter().zip(wants).map(|(input, want)| self.in_order(input, want)).collect();
        }
        let rounds = |position: usize| if position > 0 && matches!(op, Op::Recursive { .. }) { 10.0 } else { 1.0 };
        let sum = |part: fn(&Estimate) -> f64| -> f64 {
            inputs.iter().enumerate().map(|(position, input)| part(&input.estimate) * rounds(position)).sum()
        };
        let startup = if merges { sum(|e| e.startup) } else { inputs[0].estimate.startup };
        let (rows, total) = (sum(|e| e.rows), sum(|e| e.total));
        Ok((Node { ordered: merges, ..Node::new(op, inputs).estimated(rows, startup, total) }, rest))
    }

    fn choose_aggregate(
        &mut self,
        mut aggregate: Aggregate,
        input: Node,
        predicates: Vec<Expr>,
        want: &Want,
        call_cost: f64,
    ) -> Result<Node> {
        let extremes = self.extremes_by_index(&aggregate, &input)?;
        // A call with DISTINCT or ORDER BY sorts its own input, which is bounded only if one group is open at a time.
        let sorts = aggregate.calls.iter().any(|(_, call)| call.distinct || !call.order_by.is_empty());
        let hashable = !aggregate.keys.is_empty() && !sorts && self.settings.enable_hashagg;
        let is_key = |key: &SortKey| aggregate.keys.iter().any(|other| same_value(other, &key.expr));
        let serves_parent = !want.order.is_empty() && aggregate.empty_sets.is_none() && want.order.iter().all(is_key);
        let mut order = if serves_parent { want.order.clone() } else { Vec::new() };
        let unsorted = aggregate.keys.iter().filter(|key| !order.iter().any(|other| same_value(key, &other.expr)));
        order.extend(unsorted.map(ascending).collect::<Vec<_>>());

        let input = match want.limit {
            _ if !hashable => self.sorted(input, predicates, order, None)?,
            // With an index in the right order, the first groups are ready without reading the rest.
            Some(limit) if serves_parent => {
                self.choose(input, predicates, &Want { order, limit: Some(limit * 100.0) })?
            }
            _ => self.choose(input, predicates, &Want::default())?,
        };
        aggregate.hashed = hashable && !input.ordered;
        let Estimate { rows, startup, total } = input.estimate;
        let steps = (aggregate.keys.len() + aggregate.calls.len()) as f64;
        let total = total + rows * (call_cost + steps * self.settings.cpu_operator_cost);
        let startup = if aggregate.hashed || aggregate.keys.is_empty() { total } else { startup };
        let (groups, ordered) = (self.groups(&aggregate.keys, rows), serves_parent && !aggregate.hashed);
        let mut node = input.under(Op::Aggregate(Box::new(aggregate)));
        node = node.estimated(groups, startup, total + groups * self.settings.cpu_tuple_cost);
        node.ordered = ordered;
        Ok(extremes.filter(|other| other.estimate.total < total).unwrap_or(node))
    }

    /// `min` and `max` over one table or a union of tables, each as the first row of an index.
    fn extremes_by_index(&mut self, aggregate: &Aggregate, input: &Node) -> Result<Option<Node>> {
        fn unfiltered(node: &Node) -> &Node {
            if let Op::Filter(_) = node.op { &node.inputs[0] } else { node }
        }
        let (scan, is_table) = (unfiltered(input), |node: &Node| matches!(unfiltered(node).op, Op::Scan(_)));
        let is_union = matches!(scan.op, Op::Append { .. }) && scan.inputs.iter().all(is_table);
        if !aggregate.keys.is_empty() || !(is_table(scan) || is_union) || self.is_volatile_tree(input) {
            return Ok(None);
        }
        let mut all: Option<Node> = None;
        for (id, call) in &aggregate.calls {
            let (order, arg) = match (call.aggregate.name, &call.args[..], &call.filter) {
                ("min", [arg], None) if !arg.ty.is_row() => (SortOrder::ASCENDING, arg),
                ("max", [arg], None) if !arg.ty.is_row() => (SortOrder::DESCENDING, arg),
                _ => return Ok(None),
            };
            let want = Want { order: vec![SortKey { expr: arg.clone(), order }], limit: Some(1.0) };
            let first = self.choose(input.clone(), vec![is_not_null(arg.clone())], &want)?;
            if !first.ordered {
                return Ok(None);
            }
            let cost = self.cost_for(first.estimate, true, &want);
            let limit = Op::Limit { offset: None, count: Some(super::expr::integer(1)), ties: Vec::new() };
            let one = Aggregate { keys: Vec::new(), calls: vec![(*id, call.clone())], hashed: false, empty_sets: None };
            let node = first
                .under(limit)
                .estimated(1.0, cost, cost)
                .under(Op::Aggregate(Box::new(one)))
                .estimated(1.0, cost, cost);
            all = Some(match all {
                None => node,
                Some(others) => {
                    let cost = cost + others.estimate.total;
                    let join = Op::NestedLoop { kind: JoinKind::Inner, on: Vec::new() };
                    Node::new(join, vec![others, node]).estimated(1.0, cost, cost)
                }
            });
        }
        Ok(all)
    }
}
