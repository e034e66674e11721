//! Chooses the order and the methods of joins.
//!
//! Relations are added one at a time, and of all the ways to reach a set of relations the cheapest is kept. Up to seven
//! relations that covers every order; beyond, only the most promising sets of each size are carried on.

use std::collections::BTreeMap;

use surety_types::{Error, Result};

use super::choose::{Want, clamp_rows, penalty};
use super::expr::{as_equality, has_subplan};
use super::join_graph::{Condition, JoinGraph, Set};
use super::rerun::FIRST_RUN_SHARE;
use super::{Access, Aggregate, ColumnSet, Estimate, Node, Op, Planner};
use crate::ir::{Expr, JoinKind};

#[derive(Clone, Copy, PartialEq)]
enum Method {
    /// The first relation.
    Start,
    /// Runs the new relation for each row so far, with the join's conditions pushed into it.
    Lookup,
    /// Runs the new relation for each row so far, and tests the conditions on its rows.
    Loop,
    /// The same over a stored copy of its rows.
    StoredLoop,
    /// Hashes the new relation.
    Hash,
    /// Hashes the rows so far.
    ReverseHash,
}

/// One more relation joined to those before.
#[derive(Clone, Copy)]
struct Step {
    previous: Option<usize>,
    joined: Set,
    relation: usize,
    /// A position in [`Search::trees`].
    tree: usize,
    method: Method,
    estimate: Estimate,
}

struct Search<'a> {
    graph: &'a JoinGraph,
    /// Plans of single relations, starting with the plain one of each.
    trees: Vec<Node>,
    /// The tree, if any is worth trying, for a relation with these conditions pushed into it.
    lookups: BTreeMap<(usize, Vec<usize>), Option<usize>>,
    steps: Vec<Step>,
}

impl JoinGraph {
    /// The conditions that become testable when `relation` joins `before`: those of the join, and those of its result.
    fn conditions_at(&self, before: Set, relation: usize) -> (Vec<usize>, Vec<usize>) {
        let joined = before | 1 << relation;
        let is_new = |condition: &Condition| condition.relations & !joined == 0 && condition.relations & !before != 0;
        let inner = self.relations[relation].kind == JoinKind::Inner;
        (0..self.conditions.len())
            .filter(|&at| is_new(&self.conditions[at]))
            .partition(|&at| inner || self.conditions[at].owner == Some(relation))
    }

    /// Whether the join runs again for each outer row, while these relations stay the same.
    fn are_steady(&self, relations: Set) -> bool {
        self.correlated != 0 && self.correlated & relations == 0
    }

    fn exprs(&self, conditions: &[usize]) -> Vec<Expr> {
        let mut exprs: Vec<Expr> = conditions.iter().map(|&at| self.conditions[at].expr.clone()).collect();
        exprs.sort_by_key(has_subplan);
        exprs
    }

    /// Conditions between the same relations are seldom independent, so each counts for less than the one before.
    fn selectivity(&self, conditions: &[usize]) -> f64 {
        let mut shares: Vec<f64> = conditions.iter().map(|&at| self.conditions[at].selectivity).collect();
        shares.sort_by(f64::total_cmp);
        shares.iter().zip(0..).map(|(share, rank)| share.powf(0.5f64.powi(rank))).product()
    }
}

impl Condition {
    /// If it equates an expression over `relation` with one over others: those two, the relation's own last.
    fn key_for(&self, relation: usize) -> Option<(&Expr, &Expr)> {
        let ((left_reads, right_reads), (left, right)) = (self.sides?, as_equality(&self.expr)?);
        let own = 1 << relation;
        match () {
            () if right_reads == own && left_reads & own == 0 => Some((left, right)),
            () if left_reads == own && right_reads & own == 0 => Some((right, left)),
            () => None,
        }
    }
}

/// Whether it is a scan that makes itself an index once it has run often.
fn indexes_itself(tree: &Node) -> bool {
    matches!(&tree.op, Op::Scan(scan) if !scan.repeated_keys.is_empty())
}

impl Planner<'_> {
    pub(super) fn choose_joins(&mut self, mut node: Node, predicates: Vec<Expr>, want: &Want) -> Result<Node> {
        let all = node.produces();
        if let Op::Join { kind: kind @ JoinKind::Full, on } = &mut node.op {
            *kind = self.narrowed(*kind, &mut node.inputs, &predicates);
            if *kind == JoinKind::Full {
                let join = self.choose_full_join(std::mem::take(on), node.inputs)?;
                return Ok(self.filter(join, predicates, &all));
            }
        }
        let graph = self.join_graph(node, predicates)?;
        let mut search = Search { graph: &graph, trees: Vec::new(), lookups: BTreeMap::new(), steps: Vec::new() };
        for relation in &graph.relations {
            let tree = self.choose_relation(relation, Vec::new(), &Want::default())?;
            search.trees.push(tree);
        }
        let can_start = |at: &usize| graph.relations[*at].kind == JoinKind::Inner && graph.relations[*at].requires == 0;
        let mut starts: Vec<(usize, usize)> = (0..graph.relations.len()).filter(can_start).map(|at| (at, at)).collect();
        for at in 0..graph.relations.len() {
            if let Some(tree) = self.deduplicated(&search, at) {
                starts.push((at, search.trees.len()));
                search.trees.push(tree);
            }
        }
        let cheapest = self.search(&mut search, &starts, false)?;
        let mut best =
            (cheapest.ok_or_else(|| Error::internal("the relations of a join cannot be put in any order"))?, false);

        // Nested loops keep the order of their first relation, and give their first rows early.
        for at in
            (0..graph.relations.len()).filter(can_start).filter(|_| want.limit.is_some() || !want.order.is_empty())
        {
            let relation = &graph.relations[at];
            let keys = self.columns_of_all(want.order.iter().map(|key| &key.expr));
            if !keys.is_subset(&relation.produces) || keys.is_empty() != want.order.is_empty() {
                continue;
            }
            let first = match want.order.is_empty() {
                true => at,
                false if !self.may_plan_again() => continue,
                false => {
                    let tree = self.choose_again(&search, at, &[], want)?;
                    search.trees.push(tree);
                    search.trees.len() - 1
                }
            };
            let ordered = search.trees[first].ordered;
            if (ordered || want.order.is_empty())
                && let Some(step) = self.search(&mut search, &[(at, first)], true)?
            {
                let cost = |(step, ordered): (usize, bool)| self.cost_for(search.steps[step].estimate, ordered, want);
                if cost((step, ordered)) < cost(best) {
                    best = (step, ordered);
                }
            }
        }

        let mut node = self.build(search, best.0, &all);
        node.ordered = best.1;
        let (volatile, gate) = graph.outside.into_iter().partition(|expr| self.is_volatile(expr));
        let node = self.filter(node, volatile, &all);
        Ok(self.gated(node, gate))
    }

    /// The right side of a semi join may come first, as in an inner join, if each of its keys appears once.
    fn deduplicated(&self, search: &Search, at: usize) -> Option<Node> {
        let relation = &search.graph.relations[at];
        if relation.kind != JoinKind::Semi || relation.lateral {
            return None;
        }
        let own = search.graph.conditions.iter().filter(|condition| condition.relations & 1 << at != 0);
        let keys: Vec<Expr> = own.map(|condition| Some(condition.key_for(at)?.1.clone())).collect::<Option<_>>()?;
        let Estimate { rows, total, .. } = search.trees[at].estimate;
        let (groups, total) = (self.groups(&keys, rows), total + rows * 4.0 * self.settings.cpu_tuple_cost);
        let distinct = Aggregate { keys, calls: Vec::new(), hashed: true, empty_sets: None };
        (!distinct.keys.is_empty() && self.settings.enable_hashagg)
            .then(|| search.trees[at].clone().under(Op::Aggregate(Box::new(distinct))).estimated(groups, total, total))
    }

    /// The last step of the cheapest order that begins with one of `starts`, each a relation and a tree for it.
    fn search(&mut self, search: &mut Search, starts: &[(usize, usize)], loops_only: bool) -> Result<Option<usize>> {
        let count = search.graph.relations.len();
        let width = if loops_only { 4 } else { (4096 / (count * count)).max(4) };
        let start = |&(relation, tree): &(usize, usize)| {
            let estimate = search.trees[tree].estimate;
            Step { previous: None, joined: 1 << relation, relation, tree, method: Method::Start, estimate }
        };
        let mut level: Vec<Step> = starts.iter().map(start).collect();
        for _ in 1..count {
            self.descend()?;
            let mut next: BTreeMap<Set, Step> = BTreeMap::new();
            for step in level {
                search.steps.push(step);
                let previous = search.steps.len() - 1;
                for relation in 0..count {
                    if step.joined & 1 << relation != 0 || search.graph.relations[relation].requires & !step.joined != 0
                    {
                        continue;
                    }
                    let new = self.best_step(search, previous, relation, loops_only)?;
                    let best = next.entry(new.joined).or_insert(new);
                    if new.estimate.total < best.estimate.total {
                        *best = new;
                    }
                }
            }
            level = next.into_values().collect();
            let promise = |step: &Step| step.estimate.total + step.estimate.rows * self.settings.random_page_cost;
            level.sort_by(|a, b| promise(a).total_cmp(&promise(b)));
            level.truncate(width);
        }
        Ok(level.first().map(|&last| {
            search.steps.push(last);
            search.steps.len() - 1
        }))
    }

    fn choose_again(&mut self, search: &Search, relation: usize, conditions: &[usize], want: &Want) -> Result<Node> {
        self.parameterized_depth += 1;
        let tree = self.choose_relation(&search.graph.relations[relation], search.graph.exprs(conditions), want);
        self.parameterized_depth -= 1;
        tree
    }

    /// A tree for the relation that uses the conditions to read fewer rows, if there is one.
    fn lookup(&mut self, search: &mut Search, at: usize, conditions: &[usize]) -> Result<Option<usize>> {
        let relation = &search.graph.relations[at];
        let is_table = matches!(relation.tree.op, Op::Scan(_) | Op::SystemScan { .. });
        if conditions.is_empty() || relation.volatile || (!is_table && !self.may_plan_again()) {
            return Ok(None);
        }
        let key = (at, conditions.to_vec());
        if let Some(&known) = search.lookups.get(&key) {
            return Ok(known);
        }
        let mut has_table = relation.lateral;
        relation.tree.each_node(&mut |node| has_table |= matches!(node.op, Op::Scan(_) | Op::SystemScan { .. }));
        let mut found = None;
        // A subquery is tried with a few sets of conditions only, since each means planning it whole.
        if is_table || (has_table && search.lookups.keys().filter(|(other, _)| *other == at).count() < 3) {
            let tree = self.choose_again(search, at, conditions, &Want::default())?;
            let mut narrows = false;
            tree.each_node(&mut |node| {
                narrows |= matches!(node.op, Op::SystemScan { key: Some(_), .. });
                narrows |= matches!(&node.op, Op::Scan(scan) if !matches!(scan.access, Access::Sequential));
            });
            let is_cheaper = tree.estimate.total < search.trees[at].estimate.total || tree.estimate.rows <= 1.0;
            let stops_early = matches!(relation.kind, JoinKind::Semi | JoinKind::Anti);
            let is_too_large = search.graph.are_steady(1 << at) && !self.stays_hashed(search.trees[at].estimate.rows);
            if (narrows && (is_cheaper || stops_early)) || relation.lateral || (is_too_large && indexes_itself(&tree)) {
                search.trees.push(tree);
                found = Some(search.trees.len() - 1);
            }
        }
        search.lookups.insert(key, found);
        Ok(found)
    }

    fn best_step(&mut self, search: &mut Search, previous: usize, at: usize, loops_only: bool) -> Result<Step> {
        let graph = search.graph;
        let (before, relation) = (search.steps[previous], &graph.relations[at]);
        let (on, after) = graph.conditions_at(before.joined, at);
        let lookup = self.lookup(search, at, &on)?;
        let (outer, inner) = (before.estimate, search.trees[at].estimate);
        let matches = inner.rows * graph.selectivity(&on);
        let per_outer_row = match relation.kind {
            JoinKind::Left => matches.max(1.0),
            JoinKind::Semi => matches.min(1.0),
            JoinKind::Anti => (1.0 - matches).max(0.1),
            _ => matches,
        };
        let rows = clamp_rows(outer.rows * per_outer_row * graph.selectivity(&after));

        let settings = &self.settings;
        let (tuple, test) = (settings.cpu_tuple_cost, self.cost_of(on.iter().map(|&at| &graph.conditions[at].expr)));
        let stops_early = matches!(relation.kind, JoinKind::Semi | JoinKind::Anti);
        let share_read = if stops_early { 1.0 / matches.max(1.0) } else { 1.0 };
        let mut options: Vec<(Method, usize, f64, f64)> = Vec::new();
        let mut looping = |method, tree, once: f64, each: f64| {
            let once = once + penalty(settings.enable_nestloop);
            options.push((method, tree, outer.startup + once, outer.total + once + outer.rows * each));
        };
        let rerun = |tree: Estimate| tree.startup + (tree.total - tree.startup) * share_read;
        match lookup {
            Some(tree) if indexes_itself(&search.trees[tree]) && !relation.lateral => {
                looping(Method::Lookup, tree, inner.total, settings.seq_page_cost + matches * tuple);
            }
            Some(tree) => looping(Method::Lookup, tree, 0.0, rerun(search.trees[tree].estimate)),
            None => {}
        }
        let hashable = !relation.lateral && on.iter().any(|&c| graph.conditions[c].key_for(at).is_some());
        // Testing every pair is never chosen over hashing: were the estimates too low, the time would be quadratic.
        // Nor over a look-up where one match is enough, since a row without any would read them all.
        let has_better = (hashable && !loops_only && settings.enable_hashjoin)
            || (lookup.is_some() && (stops_early || relation.lateral));
        let pairs = penalty(!has_better) / 2.0;
        if relation.lateral || !(relation.volatile || settings.enable_material) {
            looping(Method::Loop, at, pairs, rerun(inner) + inner.rows * share_read * test);
        } else {
            let each = inner.rows * share_read * (test + tuple);
            looping(Method::StoredLoop, at, pairs + inner.total + inner.rows * tuple, each);
        }
        if hashable && !loops_only {
            let mut hashing = |method, probe: Estimate, build: Estimate, hashed: Set| {
                let share =
                    if graph.are_steady(hashed) && self.stays_hashed(build.rows) { FIRST_RUN_SHARE } else { 1.0 };
                let once = (build.total + build.rows * 4.0 * tuple) * share + penalty(settings.enable_hashjoin);
                options.push((method, at, once + probe.startup, once + probe.total + probe.rows * 2.0 * tuple));
            };
            hashing(Method::Hash, outer, inner, 1 << at);
            if !stops_early {
                hashing(Method::ReverseHash, inner, outer, before.joined);
            }
        }
        let (method, tree, startup, total) =
            options.into_iter().min_by(|a, b| a.3.total_cmp(&b.3)).expect("a nested loop is always possible");
        let estimate = Estimate { rows, startup, total: total + rows * tuple };
        Ok(Step { previous: Some(previous), joined: before.joined | 1 << at, relation: at, tree, method, estimate })
    }

    fn build(&mut self, mut search: Search, last: usize, all: &ColumnSet) -> Node {
        let graph = search.graph;
        let mut steps: Vec<Step> =
            std::iter::successors(Some(search.steps[last]), |step| step.previous.map(|at| search.steps[at])).collect();
        let mut take = |tree: usize| std::mem::replace(&mut search.trees[tree], Node::leaf(Op::Unit));
        let first = steps.pop().expect("a join has a first relation");
        let (mut node, mut joined) = (take(first.tree), first.joined);
        for step in steps.into_iter().rev() {
            let (kind, mut tree) = (graph.relations[step.relation].kind, take(step.tree));
            let (on, after) = graph.conditions_at(joined, step.relation);
            let key_for = |&at: &usize| graph.conditions[at].key_for(step.relation);
            let keys = on.iter().filter_map(key_for).map(|(before, new)| (before.clone(), new.clone()));
            let rest = graph.exprs(&on.iter().copied().filter(|at| key_for(at).is_none()).collect::<Vec<_>>());
            if step.method == Method::StoredLoop {
                let Estimate { rows, total, .. } = tree.estimate;
                tree = tree.under(Op::Materialize).estimated(rows, total, total);
            }
            node = match step.method {
                Method::Hash => Node::new(Op::HashJoin { kind, keys: keys.collect(), on: rest }, vec![node, tree]),
                Method::ReverseHash => {
                    let kind = if kind == JoinKind::Left { JoinKind::Right } else { kind };
                    let keys = keys.map(|(before, new)| (new, before)).collect();
                    Node::new(Op::HashJoin { kind, keys, on: rest }, vec![tree, node])
                }
                Method::Lookup => Node::new(Op::NestedLoop { kind, on: Vec::new() }, vec![node, tree]),
                _ => Node::new(Op::NestedLoop { kind, on: graph.exprs(&on) }, vec![node, tree]),
            };
            node.estimate = step.estimate;
            node = self.filter(node, graph.exprs(&after), all);
            node.estimate = step.estimate;
            joined = step.joined;
        }
        node
    }

    /// Always a hash join. Without an equality all rows share one key, and each pair is tested.
    fn choose_full_join(&mut self, conditions: Vec<Expr>, inputs: Vec<Node>) -> Result<Node> {
        let mut inputs: Vec<Node> =
            inputs.into_iter().map(|input| self.choose(input, Vec::new(), &Want::default())).collect::<Result<_>>()?;
        inputs.sort_by(|a, b| b.estimate.rows.total_cmp(&a.estimate.rows));
        let (probing, hashed) = (inputs[0].produces(), inputs[1].produces());
        let (mut keys, mut on) = (Vec::new(), Vec::new());
        for condition in conditions {
            match self.oriented(&condition, &hashed) {
                Some((own, surety_types::Comparison::Equal, other))
                    if !self.columns_of(own).overlaps(&probing) && !self.is_volatile(&condition) =>
                {
                    keys.push((other.clone(), own.clone()));
                }
                _ => on.push(condition),
            }
        }
        let (probe, build) = (inputs[0].estimate, inputs[1].estimate);
        let total = probe.total + build.total + (probe.rows + build.rows) * 4.0 * self.settings.cpu_tuple_cost;
        Ok(Node::new(Op::HashJoin { kind: JoinKind::Full, keys, on }, inputs).estimated(probe.rows, build.total, total))
    }
}
