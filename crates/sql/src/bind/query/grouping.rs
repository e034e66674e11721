//! GROUP BY, grouping sets, and the check that a grouped query uses only grouped columns.

use std::collections::BTreeSet;
use std::mem;

use surety_syntax::ast::{self, ExprKind as Written, GroupItem, Pos};
use surety_types::{Result, bail};

use super::{Targets, relation};
use crate::bind::clause::Clause;
use crate::bind::from::{cross_join, relations};
use crate::bind::ids::{as_column, ids_in, ids_in_query, operands};
use crate::bind::{Binder, check_depth};
use crate::ir::{self, ColumnId, Expr, ExprKind, FromFunction, Grouping, Source};

const MAX_CUBE_ELEMENTS: usize = 12;
const MAX_GROUPING_SETS: usize = 4096;

/// Grouping sets, each a list of positions among the keys.
type Sets = Vec<Vec<usize>>;

#[derive(Default)]
struct Keys {
    exprs: Vec<Expr>,
    /// The positions of the outputs that were grouped by name or number.
    outputs: BTreeSet<usize>,
    /// Two of those have one expression. PostgreSQL makes two keys of them, which a set can tell apart.
    has_twin_outputs: bool,
}

fn check_set_count(count: usize) -> Result<()> {
    if count > MAX_GROUPING_SETS {
        bail!(STATEMENT_TOO_COMPLEX, "too many grouping sets present (maximum {MAX_GROUPING_SETS})");
    }
    Ok(())
}

/// The expressions that a query evaluates once for each group.
fn grouped_exprs<'a>(query: &'a ir::Query, grouping: &'a Grouping) -> Vec<&'a Expr> {
    let mut exprs: Vec<&Expr> = query.targets.iter().collect();
    exprs.extend(query.set_calls.iter().flat_map(|(_, call)| &call.args));
    query.windows.iter().for_each(|call| call.each_expr(&mut |expr| exprs.push(expr)));
    exprs.extend(&grouping.having);
    exprs
}

impl Binder<'_> {
    pub(super) fn group_by(&mut self, select: &ast::Select, targets: &mut Targets) -> Result<Grouping> {
        let mut keys = Keys::default();
        let mut sets: Sets = vec![Vec::new()];
        for item in &select.group_by {
            let choices = self.group_item(item, targets, &mut keys)?;
            check_set_count(sets.len() * choices.len())?;
            sets = sets.iter().flat_map(|set| choices.iter().map(move |choice| [&set[..], choice].concat())).collect();
        }
        for set in &mut sets {
            set.sort_unstable();
            set.dedup();
        }
        if select.group_distinct {
            let mut seen = BTreeSet::new();
            sets.retain(|set| seen.insert(set.clone()));
        }
        if sets.len() == 1 {
            sets.clear();
        } else if keys.has_twin_outputs {
            bail!(FEATURE_NOT_SUPPORTED, "grouping sets over two outputs with the same expression are not supported");
        }
        Ok(Grouping { keys: keys.exprs, sets, ..Grouping::default() })
    }

    fn group_item(&mut self, item: &GroupItem, targets: &mut Targets, keys: &mut Keys) -> Result<Sets> {
        check_depth()?;
        let mut units = |exprs: &[ast::Expr]| -> Result<Sets> {
            exprs.iter().map(|expr| self.group_unit(expr, targets, keys)).collect()
        };
        Ok(match item {
            GroupItem::Empty => vec![Vec::new()],
            GroupItem::Expr(expr) => units(std::slice::from_ref(expr))?,
            GroupItem::Rollup(exprs) => {
                check_set_count(exprs.len() + 1)?;
                let units = units(exprs)?;
                (0..=units.len()).rev().map(|count| units[..count].concat()).collect()
            }
            GroupItem::Cube(exprs) if exprs.len() > MAX_CUBE_ELEMENTS => {
                fail!(exprs[0].pos, TOO_MANY_COLUMNS, "CUBE is limited to {MAX_CUBE_ELEMENTS} elements")
            }
            GroupItem::Cube(exprs) => units(exprs)?.iter().fold(vec![Vec::new()], |sets, unit| {
                sets.into_iter().flat_map(|set| [[&set[..], unit].concat(), set]).collect()
            }),
            GroupItem::Sets(items) => {
                let mut sets = Vec::new();
                for item in items {
                    sets.extend(self.group_item(item, targets, keys)?);
                    check_set_count(sets.len())?;
                }
                sets
            }
        })
    }

    /// The positions among `keys` of one expression, or of several in parentheses.
    fn group_unit(&mut self, written: &ast::Expr, targets: &mut Targets, keys: &mut Keys) -> Result<Vec<usize>> {
        check_depth()?;
        if let Written::Row(fields) = &written.kind {
            let units = fields.iter().map(|field| self.group_unit(field, targets, keys));
            return Ok(units.collect::<Result<Sets>>()?.concat());
        }
        let key = match self.named_output(written, Clause::GroupBy, targets)? {
            Some(position) => {
                let target = &mut targets.values[position];
                self.settle(target)?;
                self.check_groupable(&target.expr, target.pos)?;
                let key = target.expr.clone();
                let is_twin = |&other: &usize| other != position && targets.values[other].expr == key;
                keys.has_twin_outputs |= keys.outputs.iter().any(is_twin);
                keys.outputs.insert(position);
                key
            }
            None => {
                let key = self.within(Clause::GroupBy, |binder| binder.expr(written))?;
                self.resolve_unknown(key)?
            }
        };
        self.require_equality(key.ty, written.pos)?;
        Ok(vec![keys.exprs.iter().position(|known| *known == key).unwrap_or_else(|| {
            keys.exprs.push(key);
            keys.exprs.len() - 1
        })])
    }

    fn check_groupable(&mut self, output: &Expr, pos: Pos) -> Result<()> {
        let level = self.level();
        for id in ids_in(output) {
            if level.aggregates.iter().any(|call| call.0 == id) || level.grouping_calls.iter().any(|call| call.0 == id)
            {
                fail!(pos, GROUPING_ERROR, "aggregate functions are not allowed in GROUP BY");
            }
            if level.windows.iter().any(|call| call.output == id) {
                fail!(pos, WINDOWING_ERROR, "window functions are not allowed in GROUP BY");
            }
        }
        Ok(())
    }

    /// Completes the grouping of a query whose expressions are all bound.
    pub(super) fn finish_grouping(&mut self, query: &mut ir::Query) -> Result<()> {
        let aggregates = mem::take(&mut self.level().aggregates);
        let grouping_calls = mem::take(&mut self.level().grouping_calls);
        if query.grouping.is_none() && aggregates.is_empty() && grouping_calls.is_empty() {
            expand_early(query, &[], &self.ids.columns);
            return Ok(());
        }
        if let Some((id, _)) = aggregates.first().filter(|_| self.level().reads_work_table) {
            let pos = self.position_of(*id);
            fail!(pos, INVALID_RECURSION, "aggregate functions are not allowed in a recursive query's recursive term");
        }
        let mut grouping = Grouping { aggregates, ..query.grouping.take().unwrap_or_default() };
        for (id, args, pos) in grouping_calls {
            let positions = args.iter().map(|arg| grouping.keys.iter().position(|key| key == arg)).collect();
            let Some(positions) = positions else {
                fail!(
                    pos,
                    GROUPING_ERROR,
                    "arguments to GROUPING must be grouping expressions of the associated query level"
                );
            };
            grouping.grouping_calls.push((id, positions));
        }
        expand_early(query, &grouping.keys, &self.ids.columns);
        for id in self.dependent_columns(query, &grouping)? {
            grouping.sets.iter_mut().for_each(|set| set.push(grouping.keys.len()));
            grouping.keys.push(self.ids.expr(id));
        }
        query.grouping = Some(grouping);
        Ok(())
    }

    fn position_of(&self, id: ColumnId) -> Pos {
        let mut mentions = self.mentions.iter().filter(|mention| mention.id == id && mention.after_grouping);
        mentions.next().map_or(Pos::NONE, |mention| mention.pos)
    }

    /// The columns that are used without being grouped, which is allowed where a grouped primary key decides them.
    fn dependent_columns(&self, query: &ir::Query, grouping: &Grouping) -> Result<BTreeSet<ColumnId>> {
        let mut ungrouped = BTreeSet::<ColumnId>::new();
        for relation in query.from.iter().flat_map(relations) {
            ungrouped.extend(&relation.columns);
            if let Source::Table(table) = &relation.source {
                ungrouped.extend(table.system_columns.iter().map(|(_, id)| id));
            }
        }
        for id in grouping.keys.iter().filter_map(as_column) {
            ungrouped.remove(&id);
        }
        let mut dependent = BTreeSet::new();
        let mut pending = grouped_exprs(query, grouping);
        pending.extend(&self.levels[self.depth()].direct_arguments);
        pending.reverse();
        while let Some(expr) = pending.pop() {
            if grouping.keys.contains(expr) {
                continue;
            }
            let used: Vec<ColumnId> = match &expr.kind {
                ExprKind::Column(id) => vec![*id],
                ExprKind::Subquery(subquery) => ids_in_query(&subquery.query),
                _ => Vec::new(),
            };
            for id in used.into_iter().filter(|id| ungrouped.contains(id)) {
                self.check_dependent(id, grouping, as_column(expr).is_none())?;
                dependent.insert(id);
            }
            pending.extend(operands(expr).into_iter().rev());
        }
        Ok(dependent)
    }

    fn check_dependent(&self, id: ColumnId, grouping: &Grouping, in_subquery: bool) -> Result<()> {
        let is_it = |expr: &Expr| as_column(expr) == Some(id);
        let owner = self.levels[self.depth()].items.iter().find(|item| {
            item.presence == Some(id)
                || item.system_columns.iter().any(|column| column.1 == id)
                || item.columns.iter().any(|column| is_it(&column.expr))
        });
        let is_always_grouped = |column: &ColumnId| {
            let position = grouping.keys.iter().position(|key| as_column(key) == Some(*column));
            position.is_some_and(|position| grouping.sets.iter().all(|set| set.contains(&position)))
        };
        if owner.is_some_and(|item| !item.key.is_empty() && item.key.iter().all(is_always_grouped)) {
            return Ok(());
        }
        let column = owner.and_then(|item| item.columns.iter().find(|column| is_it(&column.expr)));
        let column = column.map_or(&self.ids.columns.get(id).name, |column| &column.name);
        let (table, pos) = (owner.map_or("", |item| &item.name), self.position_of(id));
        if in_subquery {
            fail!(pos, GROUPING_ERROR, "subquery uses ungrouped column \"{table}.{column}\" from outer query");
        }
        fail!(
            pos,
            GROUPING_ERROR,
            "column \"{table}.{column}\" must appear in the GROUP BY clause or be used in an aggregate function"
        )
    }
}

/// Moves the set-returning calls that grouping keys or windows use into FROM, since they must run before those do.
fn expand_early(query: &mut ir::Query, keys: &[Expr], known: &ir::Columns) {
    if query.set_calls.is_empty() {
        return;
    }
    let mut users: Vec<&Expr> = keys.iter().collect();
    query.windows.iter().for_each(|call| call.each_expr(&mut |expr| users.push(expr)));
    let mut needed: BTreeSet<ColumnId> = users.iter().flat_map(|expr| ids_in(expr)).collect();
    for (id, call) in query.set_calls.iter().rev() {
        if needed.contains(id) {
            needed.extend(call.args.iter().flat_map(ids_in));
        }
    }
    let (mut early, late): (Vec<_>, _) =
        mem::take(&mut query.set_calls).into_iter().partition(|call| needed.contains(&call.0));
    query.set_calls = late;
    while !early.is_empty() {
        let waiting: Vec<ColumnId> = early.iter().map(|call| call.0).collect();
        let is_ready =
            |(_, call): &(ColumnId, ir::Call)| !call.args.iter().flat_map(ids_in).any(|id| waiting.contains(&id));
        let ready: Vec<_>;
        (ready, early) = early.into_iter().partition(is_ready);
        let mut columns = Vec::new();
        let mut functions = Vec::new();
        for (id, call) in ready {
            let ty = known.get(id).ty;
            columns.push(id);
            functions.push(FromFunction { expr: Expr::new(ExprKind::Call(call), ty), fields: None });
        }
        let item = relation(Source::Functions { functions, ordinality: false }, columns, "");
        query.from = Some(cross_join(query.from.take(), item));
    }
}
