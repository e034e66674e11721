//! Plans the scan of a system view, which one equality may narrow.

use surety_types::{Type, Value};

use super::expr::{as_column, as_equality, has_subplan};
use super::{ColumnSet, Node, Op, Planner};
use crate::ir::{Call, Callee, Expr, ExprKind, SystemFunction};
use crate::pg_catalog::Definition;

/// Guesses, as system views have no statistics: the rows of a whole view, and those about one object.
const ALL_ROWS: f64 = 1000.0;
const OBJECT_ROWS: f64 = 3.0;
/// What making one row costs, in units of `cpu_tuple_cost`.
const ROW_COST: f64 = 10.0;

/// The one name that a pattern matches, if it has the form `^(name)$`. Any other gives a value that is no name, and so
/// narrows nothing.
static ONLY_MATCH: SystemFunction = SystemFunction::new("only_match", &[Type::TEXT], Type::TEXT, |_, args| {
    let inner = args[0].str().strip_prefix("^(").and_then(|rest| rest.strip_suffix(")$"));
    let name = inner.filter(|name| name.chars().all(|c| c.is_alphanumeric() || c == '_'));
    Ok(name.map_or(Value::Bool(false), Value::text))
})
.stable();

fn only_match(pattern: Expr) -> Expr {
    Expr::new(ExprKind::Call(Call { callee: Callee::System(&ONLY_MATCH), args: vec![pattern] }), Type::TEXT)
}

/// The operands of `name ~ pattern`.
fn as_match(predicate: &Expr) -> Option<(&Expr, &Expr)> {
    let ExprKind::Call(Call { callee, args }) = &predicate.kind else { return None };
    let [name, pattern] = args.as_slice() else { return None };
    (callee.name() == "~" && name.ty.is(Type::NAME)).then_some((name, pattern))
}

impl Planner<'_> {
    /// `op` is an [`Op::SystemScan`]. Its key only spares work: every predicate is still tested.
    pub(super) fn choose_system_scan(&mut self, mut op: Op, predicates: Vec<Expr>) -> Node {
        let Op::SystemScan { view, columns, key, .. } = &mut op else { unreachable!("the caller has matched it") };
        let own: ColumnSet = columns.iter().copied().collect();
        let as_key = |(column, value): (&Expr, &Expr)| {
            let position = columns.iter().position(|&id| Some(id) == as_column(column))?;
            let is_fixed = !self.columns_of(value).overlaps(&own) && !self.is_volatile(value) && !has_subplan(value);
            is_fixed.then(|| (position, value.clone()))
        };
        let is_direct = |position: usize| Definition::of(view).is_some_and(|found| found.is_key(position));
        let equalities = predicates.iter().filter_map(as_equality).flat_map(|(a, b)| [(a, b), (b, a)]);
        let keys =
            equalities.filter_map(as_key).map(|key| (is_direct(key.0), !self.columns_of(&key.1).is_empty(), key));
        // Any other column is looked up in a hash table, which pays only if the scan is repeated with other values.
        let best =
            keys.filter(|&(direct, varies, _)| direct || varies).max_by_key(|&(direct, varies, _)| (direct, varies));
        let direct = best.as_ref().is_some_and(|&(direct, ..)| direct);
        // psql finds a relation by a pattern, which is mostly just its name.
        let mut patterns = predicates.iter().filter_map(as_match).filter_map(as_key);
        let named = patterns.find(|(position, pattern)| is_direct(*position) && self.columns_of(pattern).is_empty());
        *key = best.map(|(.., key)| key).or(named.map(|(position, pattern)| (position, only_match(pattern))));

        let rows = if direct { OBJECT_ROWS } else { ALL_ROWS };
        let scan = Node::leaf(op).estimated(rows, 0.0, rows * ROW_COST * self.settings.cpu_tuple_cost);
        self.filter(scan, predicates, &own)
    }
}
