//! Lowers GROUP BY, grouping sets and HAVING.

use std::sync::Arc;

use surety_types::{Array, Result, Type, Value};

use super::computing;
use crate::ir::{ColumnId, Expr, ExprKind, Grouping, JoinKind, Query, Subscript};
use crate::plan::expr::{boolean, integer, is_leaf};
use crate::plan::{Aggregate, Node, Op, Planner};

pub(super) fn distinct(node: Node, keys: Vec<Expr>) -> Node {
    if keys.is_empty() {
        return node.under(Op::Unique(keys));
    }
    node.under(Op::Aggregate(Box::new(Aggregate { keys, calls: Vec::new(), hashed: true, empty_sets: None })))
}

pub(super) fn replace_keys(expr: &mut Expr, keys: &[(Expr, Expr)]) {
    match keys.iter().find(|(key, _)| key == expr) {
        Some((_, register)) => *expr = register.clone(),
        None => expr.each_operand_mut(&mut |operand| replace_keys(operand, keys)),
    }
}

impl Planner<'_> {
    /// Also rewrites the later clauses of `query` to read the computed keys.
    pub(super) fn lower_grouping(&mut self, mut node: Node, query: &mut Query) -> Result<Node> {
        let Some(mut grouping) = query.grouping.take() else { return Ok(node) };
        let written = grouping.keys.clone();
        let mut exprs: Vec<&mut Expr> = grouping.keys.iter_mut().collect();
        grouping.aggregates.iter_mut().for_each(|(_, call)| call.each_expr_mut(&mut |expr| exprs.push(expr)));
        self.simplify_all(exprs)?;
        node = self.compute_targets(node, &mut grouping.keys, |_, _, _| true);

        let mut empty_sets = None;
        let mut keys = grouping.keys.clone();
        if grouping.sets.is_empty() {
            for (id, _) in &grouping.grouping_calls {
                self.aliases[id.index()] = Some(Expr::constant(Value::Int(0), Type::INT4));
            }
        } else {
            let set = self.new_column("grouping_set", Type::INT8);
            node = self.repeat_for_sets(node, &grouping, set, &mut keys);
            let empty = (0..).zip(&grouping.sets).filter(|(_, set)| set.is_empty()).map(|(number, _)| number);
            empty_sets = Some((set, empty.collect()));
        }

        let mut replaced = Vec::new();
        for (written, key) in written.into_iter().zip(&keys) {
            match written.kind {
                // An alias also reaches the subqueries that use the column.
                ExprKind::Column(id) if key.kind != written.kind => self.aliases[id.index()] = Some(key.clone()),
                _ if is_leaf(&written) && empty_sets.is_none() => {}
                _ => replaced.push((written, key.clone())),
            }
        }
        let visit = &mut |expr: &mut Expr| replace_keys(expr, &replaced);
        query.targets.iter_mut().chain(&mut grouping.having).for_each(&mut *visit);
        query.windows.iter_mut().for_each(|call| call.each_expr_mut(visit));
        query.set_calls.iter_mut().flat_map(|(_, call)| &mut call.args).for_each(visit);

        keys.extend(empty_sets.iter().map(|&(set, _)| self.column(set)));
        let aggregate = Aggregate { keys, calls: grouping.aggregates, hashed: false, empty_sets };
        self.lower_filter(node.under(Op::Aggregate(Box::new(aggregate))), grouping.having)
    }

    /// Repeats each row for each grouping set, with the set's number in `set`. The keys are replaced by registers that
    /// are NULL where the set leaves them out, so one grouping by all of them and the number serves every set.
    fn repeat_for_sets(&mut self, node: Node, grouping: &Grouping, set: ColumnId, keys: &mut [Expr]) -> Node {
        for (id, args) in &grouping.grouping_calls {
            let bits =
                |members: &Vec<usize>| args.iter().fold(0, |bits, arg| bits << 1 | i64::from(!members.contains(arg)));
            let by_set = Array::vector(grouping.sets.iter().map(|members| Value::Int(bits(members))).collect());
            let container = Box::new(Expr::constant(by_set.into(), Type::INT4.array()));
            let subscripts = vec![Subscript::Index(self.column(set))];
            self.aliases[id.index()] = Some(Expr::new(ExprKind::Subscript { container, subscripts }, Type::INT4));
        }
        let (mut columns, mut computed) = (vec![set], Vec::new());
        for key in keys.iter_mut() {
            let (is_member, id) = (self.new_column("in_grouping_set", Type::BOOL), self.new_column("", key.ty));
            let (branches, otherwise) =
                (vec![(self.column(is_member), key.clone())], Expr::constant(Value::Null, key.ty));
            computed.push((
                id,
                Expr::new(ExprKind::Case { operand: None, branches, otherwise: Box::new(otherwise) }, key.ty),
            ));
            columns.push(is_member);
            *key = self.column(id);
        }
        let row = |(number, members): (i64, &Vec<usize>)| {
            [integer(number)].into_iter().chain((0..keys.len()).map(|key| boolean(members.contains(&key)))).collect()
        };
        let sets = Node::leaf(Op::Values { rows: Arc::new((0..).zip(&grouping.sets).map(row).collect()), columns });
        computing(Node::new(Op::Join { kind: JoinKind::Inner, on: Vec::new() }, vec![node, sets]), computed)
    }
}
