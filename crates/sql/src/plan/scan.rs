//! Chooses how to read one table: from end to end, by row id, or through an index.

use std::sync::Arc;

use surety_types::{Comparison, Kind, Result, Type};

use super::choose::{Want, clamp_rows, penalty};
use super::estimate::as_like;
use super::expr::{as_column, as_comparison, as_constant, bare, conjuncts, has_subplan, rejects_nulls, same_value};
use super::statistics::TableSize;
use super::{Access, ColumnSet, Estimate, IndexRange, KeyBound, KeyTerm, Node, Op, Planner, Scan, TableColumns};
use crate::catalog::{self, IndexDef, IndexKey, StoredExpr};
use crate::ir::{ColumnId, Expr, ExprKind, SortKey, SystemColumn};

/// The share of `random_page_cost` charged for fetching one row. Most pages that an index leads to are in memory.
const FETCH_SHARE: f64 = 0.1;

/// An index, with its keys and predicate in terms of a scan's registers.
struct BoundIndex {
    definition: Arc<IndexDef>,
    keys: Vec<Expr>,
    predicate: Vec<Expr>,
}

struct Path {
    access: Access,
    /// Which of the predicates the access itself ensures.
    ensured: Vec<bool>,
    /// The rows that it fetches, and what that costs.
    fetched: Estimate,
    ordered: bool,
    /// It finds one row at most.
    is_lookup: bool,
}

/// What is needed to judge the paths of one scan.
struct Table<'a> {
    size: TableSize,
    local: ColumnSet,
    want: &'a Want,
}

impl Planner<'_> {
    pub(super) fn choose_scan(&mut self, mut scan: Scan, mut predicates: Vec<Expr>, want: &Want) -> Result<Node> {
        predicates.sort_by_key(has_subplan);
        let table = Table { size: self.size_of(&scan.source)?, local: scan.source.ids().collect(), want };
        let mut indexes = Vec::new();
        if self.settings.enable_indexscan && scan.sample.is_none() && !(predicates.is_empty() && want.order.is_empty())
        {
            for index in scan.source.table.indexes.clone() {
                indexes.push(self.bind_index(&scan.source, index)?);
            }
        }
        let (written, keys): (_, Vec<&Expr>) =
            (predicates.len(), indexes.iter().flat_map(|index| &index.keys).collect());
        for at in 0..written {
            predicates.extend(self.implied_bounds(&predicates[at], &keys, &table.local)?);
        }
        let rows = clamp_rows(table.size.rows * self.selectivity(&predicates, &table.local));

        let startup = penalty(self.settings.enable_seqscan);
        let total = startup + table.size.pages as f64 * self.settings.seq_page_cost;
        let fetched = Estimate { rows: table.size.rows, startup, total };
        let ensured = vec![false; predicates.len()];
        let mut paths = vec![Path { access: Access::Sequential, ensured, fetched, ordered: false, is_lookup: false }];
        paths.extend(self.row_id_path(&scan.source, &predicates, &table).filter(|_| scan.sample.is_none()));
        paths.extend(indexes.iter().filter_map(|index| self.index_path(index, &predicates, &table)));
        paths.extend((0..written).filter_map(|at| self.alternatives_path(&indexes, &predicates, at, &table)));
        predicates.truncate(written);

        let complete = |path: &Path| {
            let rest = predicates.iter().zip(&path.ensured).filter(|(_, ensured)| !**ensured).map(|(rest, _)| rest);
            let total = path.fetched.total + path.fetched.rows * (self.settings.cpu_tuple_cost + self.cost_of(rest));
            Estimate { rows: if path.is_lookup { 1.0 } else { rows }, startup: path.fetched.startup, total }
        };
        // A lookup wins even on a tiny table, whose pages may fill with old versions faster than statistics follow.
        let rank = |path: &Path| if path.is_lookup { 0.0 } else { self.cost_for(complete(path), path.ordered, want) };
        let best =
            paths.into_iter().min_by(|a, b| rank(a).total_cmp(&rank(b))).expect("a table can be read in sequence");
        let estimate = complete(&best);
        scan.access = best.access;
        scan.filter =
            predicates.into_iter().zip(best.ensured).filter(|(_, ensured)| !ensured).map(|(rest, _)| rest).collect();
        if matches!(scan.access, Access::Sequential) && scan.sample.is_none() {
            let repeated_key = |predicate: &Expr| {
                let (outer, own) = self.outer_key(predicate, &table.local)?;
                Some((scan.source.columns.iter().position(|&id| Some(id) == as_column(own))?, outer.clone()))
            };
            scan.repeated_keys = scan.filter.iter().filter_map(repeated_key).collect();
            if scan.repeated_keys.is_empty()
                && self.is_worth_hashing(table.size.rows)
                && scan.filter.iter().any(|predicate| self.outer_key(predicate, &table.local).is_some())
            {
                let is_own = |predicate: &Expr| self.columns_of(predicate).is_subset(&table.local);
                let (own, correlated) = std::mem::take(&mut scan.filter).into_iter().partition(is_own);
                let node = self.choose_scan(scan, own, &Want::default())?;
                return Ok(self.filter_for_reruns(node, correlated, &table.local));
            }
        }
        let mut node = Node::leaf(Op::Scan(Box::new(scan)));
        (node.estimate, node.ordered) = (estimate, best.ordered);
        Ok(node)
    }

    fn bind_index(&mut self, source: &TableColumns, definition: Arc<IndexDef>) -> Result<BoundIndex> {
        let mut keys = Vec::new();
        for column in &definition.columns {
            keys.push(match &column.key {
                IndexKey::Column(position) => self.column(source.columns[*position]),
                IndexKey::Expr(stored) => self.bind_stored(source, stored)?,
            });
        }
        let predicate = definition.predicate.as_ref().map(|stored| self.bind_stored(source, stored)).transpose()?;
        let predicate = self.predicates(predicate)?;
        Ok(BoundIndex { definition, keys, predicate })
    }

    fn bind_stored(&mut self, source: &TableColumns, stored: &StoredExpr) -> Result<Expr> {
        let mut bound = catalog::bind_stored(self.cx, &source.table, stored)?;
        let mut ids = source.columns.clone();
        for own in ids.len()..bound.columns.count() {
            ids.push(self.new_column("", bound.columns.get(ColumnId(own as u32)).ty));
        }
        bound.expr.renumber(&mut |id| ids[id.index()])?;
        // An alias that grouping sets have since given to a column does not apply this far down.
        let aliases: Vec<_> = source.columns.iter().map(|id| self.aliases[id.index()].take()).collect();
        let simplified = self.simplified(bound.expr);
        source.columns.iter().zip(aliases).for_each(|(id, alias)| self.aliases[id.index()] = alias);
        simplified
    }

    /// Whether the expression has one value throughout a scan.
    pub(super) fn is_fixed(&self, expr: &Expr, local: &ColumnSet) -> bool {
        !self.columns_of(expr).overlaps(local) && !self.is_volatile(expr)
    }

    /// The values that a predicate allows `key`, if it names them.
    fn key_term(&self, predicate: &Expr, key: &Expr, local: &ColumnSet) -> Option<KeyTerm> {
        let boolean = |value| KeyTerm::Equal(super::expr::boolean(value));
        match &predicate.kind {
            _ if key.ty.kind() == Kind::Bool && same_value(predicate, key) => Some(boolean(true)),
            ExprKind::Not(arg) if same_value(arg, key) => Some(boolean(false)),
            ExprKind::IsNull { arg, negated: false } if same_value(arg, key) && !key.ty.is_row() => Some(KeyTerm::Null),
            ExprKind::Quantified { call, all: false } => {
                let usable = call.callee.comparison() == Some(Comparison::Equal)
                    && same_value(&call.args[0], key)
                    && self.is_fixed(&call.args[1], local);
                usable.then(|| KeyTerm::AnyOf(call.args[1].clone()))
            }
            _ => match self.oriented(predicate, local)? {
                (side, Comparison::Equal, value) if same_value(side, key) && !self.is_volatile(value) => {
                    Some(KeyTerm::Equal(value.clone()))
                }
                _ => None,
            },
        }
    }

    /// The bound that a predicate puts on `key`, and whether the bound says all that the predicate does.
    fn key_bound(&self, predicate: &Expr, key: &Expr, local: &ColumnSet) -> Option<(KeyBound, bool)> {
        let bound = |test: Comparison, value: &Expr, widened: bool| {
            let inclusive = widened || matches!(test, Comparison::GreaterOrEqual | Comparison::LessOrEqual);
            let value = Some(value).filter(|value| self.is_fixed(value, local))?.clone();
            match test {
                Comparison::Greater | Comparison::GreaterOrEqual => {
                    Some((KeyBound::Above { value, inclusive }, !widened))
                }
                Comparison::Less | Comparison::LessOrEqual => Some((KeyBound::Below { value, inclusive }, !widened)),
                _ => None,
            }
        };
        if let Some((text, pattern)) = as_like(predicate) {
            let usable = same_value(text, key) && matches!(key.ty.kind(), Kind::Text | Kind::Varchar | Kind::Name);
            return (usable && self.is_fixed(pattern, local)).then(|| (KeyBound::Like(pattern.clone()), false));
        }
        match &predicate.kind {
            ExprKind::IsNull { arg, negated: true } if same_value(arg, key) && !key.ty.is_row() => {
                Some((KeyBound::NotNull, true))
            }
            ExprKind::RowCompare(pairs) => {
                let first = &pairs.first()?.compare;
                same_value(&first.args[0], key).then(|| bound(first.callee.comparison()?, &first.args[1], true))?
            }
            _ => {
                let (side, test, value) = self.oriented(predicate, local)?;
                same_value(side, key).then(|| bound(test, value, false))?
            }
        }
    }

    fn row_id_path(&mut self, source: &TableColumns, predicates: &[Expr], table: &Table) -> Option<Path> {
        let &(_, id) = source.system.iter().find(|(column, _)| *column == SystemColumn::Ctid)?;
        let key = Expr::column(id, Type::TID);
        let (ids, rows) = match predicates.iter().find_map(|predicate| self.key_term(predicate, &key, &table.local))? {
            KeyTerm::Equal(id) => (id, 1.0),
            KeyTerm::AnyOf(ids) => (ids.clone(), self.list_length(&ids)),
            KeyTerm::Null => return None,
        };
        let fetched = Estimate { rows, startup: 0.0, total: rows * self.settings.random_page_cost * FETCH_SHARE };
        let ensured = vec![false; predicates.len()];
        let path = Path { access: Access::RowIds(ids), ensured, fetched, ordered: false, is_lookup: rows == 1.0 };
        self.settings.enable_tidscan.then_some(path)
    }

    fn index_path(&mut self, index: &BoundIndex, predicates: &[Expr], table: &Table) -> Option<Path> {
        if !index.predicate.iter().all(|needed| self.implies(predicates, needed)) {
            return None;
        }
        let definition = &index.definition;
        let mut ensured: Vec<bool> = predicates.iter().map(|predicate| index.predicate.contains(predicate)).collect();
        let (mut equal, mut bounds, mut conditions) = (Vec::new(), Vec::new(), Vec::new());
        let mut exact_bounds = Vec::new();
        for key in &index.keys {
            let terms =
                predicates.iter().enumerate().filter_map(|(at, p)| Some((at, self.key_term(p, key, &table.local)?)));
            if let Some((at, term)) = terms.min_by_key(|(_, term)| matches!(term, KeyTerm::AnyOf(_))) {
                ensured[at] = true;
                conditions.push(predicates[at].clone());
                equal.push(term);
                continue;
            }
            for (at, predicate) in predicates.iter().enumerate() {
                if let Some((bound, exact)) = self.key_bound(predicate, key, &table.local) {
                    exact_bounds.extend(exact.then_some(at));
                    conditions.push(predicate.clone());
                    bounds.push(bound);
                }
            }
            break;
        }

        let is_lookup = definition.unique
            && !definition.deferrable
            && equal.len() == index.keys.len()
            && equal.iter().all(|term| matches!(term, KeyTerm::Equal(_)));
        let backward = match &table.want.order[..] {
            [] => None,
            _ if is_lookup => Some(false),
            order => self.direction_for(index, &equal, order, &table.local),
        };
        if conditions.is_empty() && index.predicate.is_empty() && backward.is_none() {
            return None;
        }

        let mut descents = 1.0;
        for term in &equal {
            if let KeyTerm::AnyOf(list) = term {
                descents *= self.list_length(list);
            }
        }
        let narrowing: Vec<Expr> = conditions.iter().chain(&index.predicate).cloned().collect();
        let mut rows = clamp_rows(table.size.rows * self.selectivity(&narrowing, &table.local));
        if definition.unique
            && equal.len() == index.keys.len()
            && !equal.iter().any(|term| matches!(term, KeyTerm::Null))
        {
            rows = rows.min(descents);
        }
        let statistics = self.origin(&index.keys[0]).and_then(|origin| origin.statistics());
        let clustering = statistics.map_or(0.0, |statistics| f64::from(statistics.correlation).powi(2));
        let scattered = self.settings.random_page_cost * FETCH_SHARE;
        let in_order =
            self.settings.seq_page_cost * table.size.pages as f64 / table.size.rows + self.settings.cpu_tuple_cost;
        let per_row = self.settings.cpu_index_tuple_cost + scattered + (in_order - scattered).min(0.0) * clustering;
        let startup = (table.size.rows.max(2.0).log2() + 100.0) * self.settings.cpu_operator_cost;
        let fetched = Estimate { rows, startup, total: descents * (startup + scattered) + rows * per_row };
        let range =
            IndexRange { index: definition.clone(), equal, bounds, backward: backward == Some(true), conditions };
        let split =
            predicates.iter().find_map(|predicate| self.row_ranges(predicate, &index.keys, &range, &table.local));
        let ranges = split.unwrap_or_else(|| {
            exact_bounds.into_iter().for_each(|at| ensured[at] = true);
            vec![range]
        });
        let access = Access::Index { ranges, may_overlap: false };
        Some(Path { access, ensured, fetched, ordered: backward.is_some(), is_lookup })
    }

    /// Whether the index gives this order when read backward, or forward; `None` if in neither direction.
    fn direction_for(
        &self,
        index: &BoundIndex,
        equal: &[KeyTerm],
        order: &[SortKey],
        local: &ColumnSet,
    ) -> Option<bool> {
        let is_constant = |at: usize| matches!(equal.get(at), Some(KeyTerm::Equal(_) | KeyTerm::Null));
        let mut varying = (0..index.keys.len()).filter(|&at| !is_constant(at));
        let mut backward = None;
        for key in order {
            let pinned = (0..equal.len()).any(|at| is_constant(at) && same_value(&index.keys[at], &key.expr));
            if pinned || self.is_fixed(&key.expr, local) {
                continue;
            }
            let at = varying.next().filter(|&at| same_value(&index.keys[at], &key.expr))?;
            let column = &index.definition.columns[at];
            let reversed = column.descending != key.order.descending;
            let nulls_fit = (column.nulls_first != key.order.nulls_first) == reversed
                || self.origin(&key.expr).is_some_and(|origin| origin.table.columns[origin.column].not_null);
            if !nulls_fit || *backward.get_or_insert(reversed) != reversed {
                return None;
            }
        }
        Some(backward.unwrap_or(false))
    }

    /// For `a OR b`: one index range for each arm.
    fn alternatives_path(
        &mut self,
        indexes: &[BoundIndex],
        predicates: &[Expr],
        at: usize,
        table: &Table,
    ) -> Option<Path> {
        let ExprKind::Or(arms) = &predicates[at].kind else { return None };
        let table = Table { size: table.size.clone(), local: table.local.clone(), want: &Want::default() };
        let others = predicates.iter().filter(|other| !matches!(other.kind, ExprKind::Or(_)));
        let (mut ranges, mut fetched) = (Vec::new(), Estimate::default());
        for arm in arms {
            let predicates: Vec<Expr> = conjuncts(arm.clone()).into_iter().chain(others.clone().cloned()).collect();
            let paths = indexes.iter().filter_map(|index| self.index_path(index, &predicates, &table));
            let best = paths.min_by(|a, b| a.fetched.total.total_cmp(&b.fetched.total))?;
            fetched.rows += best.fetched.rows;
            fetched.total += best.fetched.total + best.fetched.rows * self.settings.cpu_tuple_cost;
            if let Access::Index { ranges: own, .. } = best.access {
                ranges.extend(own);
            }
        }
        let ensured = vec![false; predicates.len()];
        let access = Access::Index { ranges, may_overlap: true };
        Some(Path { access, ensured, fetched, ordered: false, is_lookup: false })
    }

    /// Whether every row that passes `known` also passes `needed`. It may say no when the answer is yes.
    fn implies(&self, known: &[Expr], needed: &Expr) -> bool {
        match &needed.kind {
            _ if known.contains(needed) => true,
            ExprKind::And(parts) => parts.iter().all(|part| self.implies(known, part)),
            ExprKind::Or(arms) => arms.iter().any(|arm| self.implies(known, arm)),
            ExprKind::IsNull { arg, negated: true } if !arg.ty.is_row() => as_column(arg)
                .is_some_and(|id| known.iter().any(|known| rejects_nulls(known, &[id].into_iter().collect()))),
            _ => known.iter().any(|known| test_implies(known, needed).unwrap_or(false)),
        }
    }
}

/// A test of one expression against constants: `subject test value` holds for at least one of the values.
fn as_constant_test(expr: &Expr) -> Option<(&Expr, Comparison, &[surety_types::Value])> {
    static TRUTH: [surety_types::Value; 2] = [surety_types::Value::Bool(false), surety_types::Value::Bool(true)];
    match &expr.kind {
        ExprKind::Column(_) => Some((expr, Comparison::Equal, &TRUTH[1..])),
        ExprKind::Not(arg) => Some((arg, Comparison::Equal, &TRUTH[..1])),
        ExprKind::Quantified { call, all: false } => {
            Some((&call.args[0], call.callee.comparison()?, as_constant(&call.args[1])?.non_null()?.array().items()))
        }
        _ => match as_comparison(expr)? {
            (left, test, right) if as_constant(left).is_some() => {
                Some((right, test.commuted(), std::slice::from_ref(as_constant(left)?)))
            }
            (left, test, right) => Some((left, test, std::slice::from_ref(as_constant(right)?))),
        },
    }
}

/// Compares two tests of one expression against constants, as in `x > 10` and `x > 0`.
fn test_implies(known: &Expr, needed: &Expr) -> Option<bool> {
    use Comparison::*;
    let ((subject, given, values), (other, wanted, limits)) = (as_constant_test(known)?, as_constant_test(needed)?);
    let suffices = |order: std::cmp::Ordering| match (given, wanted) {
        (Equal, _) => wanted.holds(order),
        (NotEqual, NotEqual) => order.is_eq(),
        (Greater, Greater | GreaterOrEqual | NotEqual) | (GreaterOrEqual, GreaterOrEqual) => order.is_ge(),
        (GreaterOrEqual, Greater | NotEqual) => order.is_gt(),
        (Less, Less | LessOrEqual | NotEqual) | (LessOrEqual, LessOrEqual) => order.is_le(),
        (LessOrEqual, Less | NotEqual) => order.is_lt(),
        _ => false,
    };
    let passes =
        |value: &surety_types::Value| limits.iter().any(|limit| !limit.is_null() && suffices(value.cmp(limit)));
    Some(bare(subject).kind == bare(other).kind && values.iter().filter(|value| !value.is_null()).all(passes))
}
