//! How many rows pass a predicate, and how many groups an expression makes.

use surety_types::{Comparison, Kind, Result, Value};

use super::expr::{any_part, as_column, as_comparison, bare, has_subplan};
use super::statistics::{Assumption, DEFAULT_DISTINCT, Operand, Origin, Restriction, TableSize};
use super::{ColumnSet, Planner, TableColumns};
use crate::exec;
use crate::ir::{Call, Callee, ColumnId, Expr, ExprKind};

/// Assumed for an array whose length is not known yet.
const DEFAULT_LIST_LENGTH: f64 = 10.0;

/// The text and the pattern of a `LIKE`.
pub(super) fn as_like(expr: &Expr) -> Option<(&Expr, &Expr)> {
    match &expr.kind {
        ExprKind::Call(call) if call.callee.name() == "~~" && call.args[1].ty.kind() == Kind::Text => {
            Some((&call.args[0], &call.args[1]))
        }
        _ => None,
    }
}

fn put_parameters(expr: &mut Expr, values: &[Value]) {
    match expr.kind {
        ExprKind::Param(index) if index < values.len() => expr.kind = ExprKind::Const(values[index].clone()),
        _ => expr.each_operand_mut(&mut |operand| put_parameters(operand, values)),
    }
}

impl Planner<'_> {
    pub(super) fn size_of(&mut self, source: &TableColumns) -> Result<TableSize> {
        if let Some(size) = self.sizes.iter().find(|size| size.table.oid == source.table.oid) {
            return Ok(size.clone());
        }
        let size = TableSize::measure(self.cx, &source.table)?;
        self.sizes.push(size.clone());
        Ok(size)
    }

    pub(super) fn note_origins(&mut self, source: &TableColumns) -> Result<()> {
        let rows = self.size_of(source)?.rows;
        for (column, id) in source.columns.iter().enumerate() {
            self.origins[id.index()] = Some(Origin { table: source.table.clone(), column, rows });
        }
        Ok(())
    }

    pub(super) fn origin(&self, expr: &Expr) -> Option<&Origin> {
        self.origins[as_column(expr)?.index()].as_ref()
    }

    fn operand(&mut self, expr: &Expr) -> Operand {
        match &bare(expr).kind {
            ExprKind::Const(value) => Operand::Known(value.clone()),
            ExprKind::Param(index) => Operand::Parameter(*index),
            _ if !self.columns_of(expr).is_empty() || has_subplan(expr) || self.is_volatile(expr) => Operand::Unknown,
            _ => {
                let mut expr = expr.clone();
                put_parameters(&mut expr, self.parameter_values);
                // A system function may need the snapshot, which is taken after planning.
                let is_early = |part: &Expr| {
                    matches!(
                        part.kind,
                        ExprKind::Param(_) | ExprKind::Call(Call { callee: Callee::System(_) | Callee::User(_), .. })
                    )
                };
                if any_part(&expr, &mut |part| is_early(part)) {
                    return Operand::Unknown;
                }
                // An error here is raised when, and if, the statement evaluates the expression.
                exec::evaluate_constant(self.cx, &expr).map_or(Operand::Unknown, Operand::Known)
            }
        }
    }

    /// The value that the expression will probably have.
    pub(super) fn likely_value(&mut self, expr: &Expr) -> Option<Value> {
        self.operand(expr).value(self.parameter_values).cloned()
    }

    pub(super) fn list_length(&mut self, array: &Expr) -> f64 {
        if let ExprKind::Array(items) = &bare(array).kind {
            return items.len() as f64;
        }
        match self.likely_value(array) {
            Some(Value::Array(array)) => array.items().len().max(1) as f64,
            _ => DEFAULT_LIST_LENGTH,
        }
    }

    /// The share of rows that pass all the predicates. Registers outside `local` count as parameters.
    pub(super) fn selectivity(&mut self, predicates: &[Expr], local: &ColumnSet) -> f64 {
        let mut share = 1.0;
        // The two ends of a range are far from independent, so they are estimated together.
        let mut ranges: Vec<(&Expr, Option<Operand>, Option<Operand>)> = Vec::new();
        for predicate in predicates {
            match self.oriented(predicate, local) {
                Some((column, test, other)) if !matches!(test, Comparison::Equal | Comparison::NotEqual) => {
                    let at = ranges.iter().position(|range| bare(range.0) == bare(column)).unwrap_or_else(|| {
                        ranges.push((column, None, None));
                        ranges.len() - 1
                    });
                    match test {
                        Comparison::Greater | Comparison::GreaterOrEqual => ranges[at].1 = Some(self.operand(other)),
                        _ => ranges[at].2 = Some(self.operand(other)),
                    }
                }
                _ => share *= self.share_of(predicate, local),
            }
        }
        for (column, lower, upper) in ranges {
            share *= self.restricted(column, Restriction::Range { lower, upper });
        }
        share.clamp(0.0, 1.0)
    }

    /// A comparison of something local with something that is not, the local side first.
    pub(super) fn oriented<'e>(
        &self,
        predicate: &'e Expr,
        local: &ColumnSet,
    ) -> Option<(&'e Expr, Comparison, &'e Expr)> {
        let (left, test, right) = as_comparison(predicate)?;
        match (self.columns_of(left).overlaps(local), self.columns_of(right).overlaps(local)) {
            (true, false) => Some((left, test, right)),
            (false, true) => Some((right, test.commuted(), left)),
            _ => None,
        }
    }

    fn restricted(&mut self, column: &Expr, restriction: Restriction) -> f64 {
        let Some(origin) = self.origin(column).cloned() else { return restriction.share(None, self.parameter_values) };
        let share = restriction.share(Some(&origin), self.parameter_values);
        let value_matters = match (&restriction, origin.statistics()) {
            (Restriction::Like(_), _) => true,
            (_, None) => false,
            (Restriction::Equal(_), Some(statistics)) => !statistics.most_common.is_empty() && !origin.is_unique(),
            (Restriction::Range { .. }, Some(_)) => true,
        };
        let noted = |other: &Assumption| other.restriction == restriction && other.share == share;
        if value_matters && restriction.has_parameter() && !self.assumptions.iter().any(noted) {
            self.assumptions.push(Assumption { origin, restriction, share });
        }
        share
    }

    fn share_of(&mut self, predicate: &Expr, local: &ColumnSet) -> f64 {
        if let Some((column, test @ (Comparison::Equal | Comparison::NotEqual), other)) =
            self.oriented(predicate, local)
        {
            let operand = self.operand(other);
            let equal = self.restricted(column, Restriction::Equal(operand));
            return if test == Comparison::Equal { equal } else { 1.0 - equal };
        }
        if let Some((left, test, right)) = as_comparison(predicate) {
            let distinct =
                [left, right].iter().filter_map(|side| self.origin(side)).map(Origin::distinct).reduce(f64::max);
            let equal = 1.0 / distinct.unwrap_or(DEFAULT_DISTINCT);
            return match test {
                Comparison::Equal => equal,
                Comparison::NotEqual => 1.0 - equal,
                _ => 1.0 / 3.0,
            };
        }
        if let Some((text, pattern)) = as_like(predicate) {
            let pattern = self.operand(pattern);
            return self.restricted(text, Restriction::Like(pattern));
        }
        match &predicate.kind {
            ExprKind::Const(value) => f64::from(value.is_true()),
            ExprKind::And(args) => self.selectivity(args, local),
            ExprKind::Or(args) => {
                1.0 - args.iter().map(|arg| 1.0 - self.selectivity(std::slice::from_ref(arg), local)).product::<f64>()
            }
            ExprKind::Not(arg) => 1.0 - self.selectivity(std::slice::from_ref(arg), local),
            ExprKind::IsNull { arg, negated } => {
                let null = self.origin(arg).and_then(Origin::null_share).unwrap_or(0.005);
                if *negated { 1.0 - null } else { null }
            }
            ExprKind::Column(_) => match self.origin(predicate).filter(|origin| origin.statistics().is_some()) {
                Some(origin) => origin.equal_share(Some(&Value::Bool(true))),
                None => 0.5,
            },
            ExprKind::Quantified { call, all } => match (call.callee.comparison(), all) {
                (Some(Comparison::Equal), false) => self.list_share(call),
                (Some(Comparison::NotEqual), true) => 1.0 - self.list_share(call),
                _ => 0.5,
            },
            ExprKind::Call(_) | ExprKind::RowCompare(_) => 1.0 / 3.0,
            _ => 0.5,
        }
    }

    fn list_share(&mut self, call: &Call) -> f64 {
        let (list, length) = (self.likely_value(&call.args[1]), self.list_length(&call.args[1]));
        let share = match (self.origin(&call.args[0]), list) {
            (Some(origin), Some(Value::Array(list))) if list.items().len() <= 100 => {
                list.items().iter().map(|item| origin.equal_share(Some(item))).sum()
            }
            (Some(origin), _) => origin.equal_share(None) * length,
            (None, _) => length / DEFAULT_DISTINCT,
        };
        share.min(1.0)
    }

    /// How many different values the expressions take together over `rows` rows.
    pub(super) fn groups(&self, keys: &[Expr], rows: f64) -> f64 {
        let distinct = |id: ColumnId| self.origins[id.index()].as_ref().map_or(DEFAULT_DISTINCT, Origin::distinct);
        self.columns_of_all(keys).iter().map(distinct).product::<f64>().min(rows).max(1.0)
    }

    /// The cost of evaluating the expressions once.
    pub(super) fn cost_of<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> f64 {
        let mut cost = 0.0;
        for expr in exprs {
            any_part(expr, &mut |part| {
                cost += match &part.kind {
                    ExprKind::Const(_) | ExprKind::Param(_) | ExprKind::Column(_) => 0.0,
                    ExprKind::Subplan(index) if !self.subplans[*index].depends.is_empty() => {
                        self.subplans[*index].rows.node.estimate.total
                    }
                    _ => self.settings.cpu_operator_cost,
                };
                false
            });
        }
        cost
    }
}
