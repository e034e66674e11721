//! Flattens a tree of joins into its relations and the conditions between them, so that they can be joined in any order.
//!
//! The right side of a left, semi or anti join stays one relation. It may be joined, in that same way, to any set of
//! the others that holds all those which its condition reads.

use surety_types::Result;

use super::choose::Want;
use super::expr::{as_column, as_equality, conjuncts, has_subplan, is_leaf, rejects_nulls};
use super::simplify::connective;
use super::{ColumnSet, Node, Op, Planner};
use crate::ir::{Expr, ExprKind, JoinKind};

/// A set of relations, by their positions in [`JoinGraph::relations`].
pub(super) type Set = u64;

pub(super) struct Relation {
    pub tree: Node,
    /// How it is joined to the relations before it.
    pub kind: JoinKind,
    pub produces: ColumnSet,
    /// The relations that must come before it.
    pub requires: Set,
    /// It reads their registers, and so must run once for each of their rows.
    pub lateral: bool,
    pub volatile: bool,
    /// The predicates on it alone.
    pub predicates: Vec<Expr>,
}

pub(super) struct Condition {
    pub expr: Expr,
    /// It can be tested once these are joined.
    pub relations: Set,
    /// The left, semi or anti relation whose own condition it is.
    pub owner: Option<usize>,
    /// For an equality that a hash join can test: the relations that each side reads.
    pub sides: Option<(Set, Set)>,
    pub selectivity: f64,
}

#[derive(Default)]
pub(super) struct JoinGraph {
    pub relations: Vec<Relation>,
    pub conditions: Vec<Condition>,
    /// Conditions that read none of the relations.
    pub outside: Vec<Expr>,
    /// The relations whose rows depend on a query around this one.
    pub correlated: Set,
}

#[derive(Default)]
struct Flattened {
    /// Each with its own conditions.
    relations: Vec<(Node, JoinKind, Vec<Expr>)>,
    /// These hold for every row of the result.
    predicates: Vec<Expr>,
    joins: u32,
}

impl JoinGraph {
    fn readers(&self, columns: &ColumnSet) -> Set {
        let read = self.relations.iter().enumerate().filter(|(_, relation)| relation.produces.overlaps(columns));
        read.fold(0, |set, (position, _)| set | 1 << position)
    }
}

impl Planner<'_> {
    pub(super) fn join_graph(&mut self, node: Node, predicates: Vec<Expr>) -> Result<JoinGraph> {
        let mut flat = Flattened { predicates, ..Flattened::default() };
        self.flatten(node, &mut flat)?;
        let settled = self.spread_constants(&mut flat);

        let mut graph = JoinGraph::default();
        let mut conditions: Vec<_> = flat.predicates.into_iter().map(|expr| (expr, None)).collect();
        for (position, (tree, kind, on)) in flat.relations.into_iter().enumerate() {
            let requires = graph.readers(&self.outer_columns(&tree));
            let (produces, volatile) = (tree.produces(), self.is_volatile_tree(&tree));
            let lateral = requires != 0;
            graph.relations.push(Relation {
                tree,
                kind,
                produces,
                requires,
                lateral,
                volatile,
                predicates: Vec::new(),
            });
            conditions.extend(on.into_iter().map(|expr| (expr, Some(position))));
        }
        let mut all = ColumnSet::default();
        graph.relations.iter().for_each(|relation| all.add_all(&relation.produces));

        for (expr, owner) in conditions {
            let read = graph.readers(&self.columns_of(&expr));
            let relations = read | owner.map_or(0, |owner| 1 << owner);
            if relations == 0 {
                graph.outside.push(expr);
                continue;
            }
            let only = &mut graph.relations[relations.trailing_zeros() as usize];
            let volatile = self.is_volatile(&expr);
            let is_local = if owner.is_some() { !volatile } else { only.kind == JoinKind::Inner };
            if relations.is_power_of_two() && is_local {
                only.predicates.push(expr);
                continue;
            }
            if let Some(owner) = owner {
                graph.relations[owner].requires |= read & !(1 << owner);
            }
            let sides = as_equality(&expr)
                .map(|(left, right)| (graph.readers(&self.columns_of(left)), graph.readers(&self.columns_of(right))))
                .filter(|&(left, right)| left != 0 && right != 0 && !volatile);
            let mut selectivity =
                if settled.contains(&expr) { 1.0 } else { self.selectivity(std::slice::from_ref(&expr), &all) };
            for at in (0..graph.relations.len()).filter(|at| read & 1 << at != 0) {
                let may_narrow = owner.map_or(graph.relations[at].kind == JoinKind::Inner, |owner| owner == at);
                if let Some(implied) = self.implied_for(&expr, &graph, at).filter(|_| may_narrow) {
                    selectivity =
                        (selectivity / self.selectivity(std::slice::from_ref(&implied), &all).max(1e-9)).min(1.0);
                    graph.relations[at].predicates.push(implied);
                }
            }
            graph.conditions.push(Condition { expr, relations, owner, sides, selectivity });
        }
        for (position, relation) in graph.relations.iter().enumerate() {
            let mut read = self.outer_columns(&relation.tree);
            read.add_all(&self.columns_of_all(&relation.predicates));
            graph.correlated |= Set::from(!read.is_subset(&all)) << position;
        }
        Ok(graph)
    }

    /// What an OR demands of one relation alone: `(a.x = 1 AND b.y = 2) OR (a.x = 3 AND b.y = 4)` of `a`, say.
    fn implied_for(&self, condition: &Expr, graph: &JoinGraph, relation: usize) -> Option<Expr> {
        let ExprKind::Or(arms) = &condition.kind else { return None };
        let is_own = |part: &Expr| {
            graph.readers(&self.columns_of(part)) == 1 << relation && !has_subplan(part) && !self.is_volatile(part)
        };
        let own_parts = |arm: &Expr| {
            let parts: Vec<Expr> = conjuncts(arm.clone()).into_iter().filter(is_own).collect();
            (!parts.is_empty()).then(|| connective(parts, false))
        };
        Some(connective(arms.iter().map(own_parts).collect::<Option<_>>()?, true))
    }

    fn flatten(&mut self, mut node: Node, flat: &mut Flattened) -> Result<()> {
        self.descend()?;
        let (mut kind, mut on) = match &mut node.op {
            Op::Filter(predicates) if !predicates.iter().any(|predicate| self.is_volatile(predicate)) => {
                flat.predicates.append(predicates);
                return self.flatten(node.inputs.remove(0), flat);
            }
            Op::Join { kind, on } if flat.joins < Set::BITS - 1 => {
                let kind = self.narrowed(*kind, &mut node.inputs, &flat.predicates);
                if kind == JoinKind::Full {
                    flat.relations.push((node, JoinKind::Inner, Vec::new()));
                    return Ok(());
                }
                (kind, std::mem::take(on))
            }
            _ => {
                flat.relations.push((node, JoinKind::Inner, Vec::new()));
                return Ok(());
            }
        };
        flat.joins += 1;
        let (mut right, left) = (node.inputs.remove(1), node.inputs.remove(0));
        if kind == JoinKind::Semi && matches!(right.op, Op::Unit) {
            kind = JoinKind::Inner;
        }
        if kind == JoinKind::Inner {
            flat.predicates.append(&mut on);
            self.flatten(left, flat)?;
            return self.flatten(right, flat);
        }
        self.flatten(left, flat)?;
        // A filter that reads the left side becomes part of the join's condition, which frees the choice of method.
        while let Op::Filter(predicates) = &mut right.op
            && !predicates.iter().any(|predicate| self.is_volatile(predicate))
        {
            on.append(predicates);
            right = right.inputs.remove(0);
        }
        if kind == JoinKind::Left
            && let Some(at) = flat.predicates.iter().position(|above| self.wants_no_match(above, &right, &on))
        {
            flat.predicates.remove(at);
            kind = JoinKind::Anti;
        }
        flat.relations.push((right, kind, on));
        Ok(())
    }

    /// Whether the predicate holds for just those rows of a left join that found nothing in `right`.
    fn wants_no_match(&self, predicate: &Expr, right: &Node, on: &[Expr]) -> bool {
        let ExprKind::IsNull { arg, negated: false } = &predicate.kind else { return false };
        let Some(id) = as_column(arg).filter(|&id| !arg.ty.is_row() && right.produces().contains(id)) else {
            return false;
        };
        let is_required = matches!(right.op, Op::Scan(_))
            && self.origin(arg).is_some_and(|origin| origin.table.columns[origin.column].not_null);
        is_required || on.iter().any(|condition| rejects_nulls(condition, &[id].into_iter().collect()))
    }

    /// An outer join need not make the rows with NULLs that a predicate above it would reject. May swap the inputs.
    pub(super) fn narrowed(&self, kind: JoinKind, inputs: &mut [Node], predicates: &[Expr]) -> JoinKind {
        let is_required = |side: &Node| {
            let columns = side.produces();
            predicates.iter().any(|predicate| rejects_nulls(predicate, &columns))
        };
        match kind {
            JoinKind::Left if is_required(&inputs[1]) => JoinKind::Inner,
            JoinKind::Full => match (is_required(&inputs[0]), is_required(&inputs[1])) {
                (true, true) => JoinKind::Inner,
                (true, false) => JoinKind::Left,
                (false, true) => {
                    inputs.swap(0, 1);
                    JoinKind::Left
                }
                (false, false) => JoinKind::Full,
            },
            _ => kind,
        }
    }

    /// From `a = b` and `a = 5`, adds `b = 5`. Returns the equalities that then reject no more rows.
    fn spread_constants(&self, flat: &mut Flattened) -> Vec<Expr> {
        let mut settled = Vec::new();
        let mut known = 0;
        while known < flat.predicates.len() {
            let fixed = as_equality(&flat.predicates[known]).and_then(|(left, right)| {
                let (column, value) = if as_column(left).is_some() { (left, right) } else { (right, left) };
                Some((as_column(column)?, value.clone())).filter(|_| is_leaf(value) && as_column(value).is_none())
            });
            known += 1;
            let Some((id, value)) = fixed else { continue };
            for list in flat.relations.iter_mut().map(|(_, _, on)| on).chain([&mut flat.predicates]) {
                for at in 0..list.len() {
                    let columns =
                        as_equality(&list[at]).and_then(|(left, right)| Some([as_column(left)?, as_column(right)?]));
                    let Some(side) = columns.filter(|[a, b]| a != b).and_then(|ids| ids.iter().position(|&c| c == id))
                    else {
                        continue;
                    };
                    if !settled.contains(&list[at]) {
                        settled.push(list[at].clone());
                        let mut derived = list[at].clone();
                        if let ExprKind::Call(call) = &mut derived.kind {
                            call.args[side] = value.clone();
                        }
                        list.push(derived);
                    }
                }
            }
        }
        settled
    }

    /// Plans a relation with its own predicates and any `more`.
    pub(super) fn choose_relation(&mut self, relation: &Relation, more: Vec<Expr>, want: &Want) -> Result<Node> {
        self.choose(relation.tree.clone(), relation.predicates.iter().cloned().chain(more).collect(), want)
    }
}
