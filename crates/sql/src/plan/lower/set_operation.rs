//! UNION, INTERSECT and EXCEPT, built from appending and grouping, which both spill to disk.

use surety_types::{Error, Result, Type, registry};

use super::grouping::distinct;
use crate::ir::{AggregateCall, ColumnId, Expr, ExprKind, FromFunction, JoinKind, Query, SetOperator};
use crate::plan::expr::{as_column, boolean, call, integer};
use crate::plan::{Aggregate, Node, Op, Planner, Rows};

/// Appends the sides. One that only passes on the rows of another append is replaced by that one's inputs.
fn append(sides: Vec<Rows>, columns: Vec<ColumnId>, ignore_duplicates: bool) -> Node {
    let (mut inputs, mut sources) = (Vec::new(), Vec::new());
    for Rows { mut node, outputs } in sides {
        let are_outputs = |exprs: &mut dyn Iterator<Item = Option<ColumnId>>| {
            exprs.eq(outputs.iter().map(as_column)) && outputs.iter().all(|output| as_column(output).is_some())
        };
        if let Op::Aggregate(inner) = &node.op
            && ignore_duplicates
            && inner.calls.is_empty()
            && inner.empty_sets.is_none()
            && !inner.keys.is_empty()
            && are_outputs(&mut inner.keys.iter().map(as_column))
        {
            node = node.inputs.remove(0);
        }
        match node.op {
            Op::Append { columns, sources: inner, .. } if are_outputs(&mut columns.iter().copied().map(Some)) => {
                inputs.extend(node.inputs);
                sources.extend(inner);
            }
            _ => {
                inputs.push(node);
                sources.push(outputs);
            }
        }
    }
    Node::new(Op::Append { columns, sources, orders: Vec::new() }, inputs)
}

impl Planner<'_> {
    pub(super) fn lower_set_operation(
        &mut self,
        operator: SetOperator,
        all: bool,
        [left, right]: [Query; 2],
        mut columns: Vec<ColumnId>,
    ) -> Result<Node> {
        let mut sides = vec![self.lower_query(left)?, self.lower_query(right)?];
        let mut keys: Vec<Expr> = columns.iter().map(|&id| self.column(id)).collect();
        if operator == SetOperator::Union {
            let node = append(sides, columns, !all);
            return Ok(if all { node } else { distinct(node, keys) });
        }

        // Count each distinct row on either side, then decide from the counts how often it appears.
        let from_left = self.new_column("from_left", Type::BOOL);
        columns.push(from_left);
        sides[0].outputs.push(boolean(true));
        sides[1].outputs.push(boolean(false));
        let count = registry::find("count", &[]).ok_or_else(|| Error::internal("count(*) is missing"))?;
        let from_right = Expr::new(ExprKind::Not(Box::new(self.column(from_left))), Type::BOOL);
        let calls = [("left_count", self.column(from_left)), ("right_count", from_right)].map(|(name, filter)| {
            let (args, order_by, filter) = (Vec::new(), Vec::new(), Some(filter));
            (
                self.new_column(name, Type::INT8),
                AggregateCall { aggregate: count, args, distinct: false, order_by, filter },
            )
        });
        let (left, right) = (self.column(calls[0].0), self.column(calls[1].0));
        if keys.is_empty() {
            keys.push(boolean(true));
        }
        let aggregate = Aggregate { keys, calls: calls.into(), hashed: true, empty_sets: None };
        let counted = append(sides, columns, false).under(Op::Aggregate(Box::new(aggregate)));
        let copies = match operator {
            SetOperator::Intersect => Expr::new(ExprKind::Least(vec![left, right]), Type::INT8),
            _ if all => call("-", vec![left, right])?,
            _ => return Ok(counted.under(Op::Filter(vec![call("=", vec![right, integer(0)])?]))),
        };
        if !all {
            return Ok(counted.under(Op::Filter(vec![call(">", vec![copies, integer(0)])?])));
        }
        let functions = vec![FromFunction { expr: call("generate_series", vec![integer(1), copies])?, fields: None }];
        let columns = vec![self.new_column("copy", Type::INT8)];
        let repeat = Node::leaf(Op::Functions { functions, ordinality: false, columns, alias: "copies".into() });
        Ok(Node::new(Op::Join { kind: JoinKind::Inner, on: Vec::new() }, vec![counted, repeat]))
    }
}
