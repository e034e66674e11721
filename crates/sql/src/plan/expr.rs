//! What the planner asks of expressions, and the few that it builds itself.

use surety_types::{Comparison, Error, Result, Type, Value, Volatility, registry};

use super::{ColumnSet, Node, Op, Planner};
use crate::ir::{Call, Callee, ColumnId, Expr, ExprKind};

/// The expression under any casts that leave values as they are.
pub(crate) fn bare(mut expr: &Expr) -> &Expr {
    while let ExprKind::Cast { arg, cast } = &expr.kind
        && cast.is_noop()
    {
        expr = arg;
    }
    expr
}

pub(super) fn same_value(a: &Expr, b: &Expr) -> bool {
    bare(a).kind == bare(b).kind
}

pub(super) fn as_column(expr: &Expr) -> Option<ColumnId> {
    match bare(expr).kind {
        ExprKind::Column(id) => Some(id),
        _ => None,
    }
}

pub(super) fn as_constant(expr: &Expr) -> Option<&Value> {
    match &bare(expr).kind {
        ExprKind::Const(value) => Some(value),
        _ => None,
    }
}

/// Whether evaluating it is only a look at a register or a constant.
pub(super) fn is_leaf(expr: &Expr) -> bool {
    matches!(bare(expr).kind, ExprKind::Column(_) | ExprKind::Const(_) | ExprKind::Param(_))
}

pub(super) fn as_comparison(expr: &Expr) -> Option<(&Expr, Comparison, &Expr)> {
    match &expr.kind {
        ExprKind::Call(call) => Some((call.args.first()?, call.callee.comparison()?, call.args.get(1)?)),
        _ => None,
    }
}

pub(super) fn as_equality(expr: &Expr) -> Option<(&Expr, &Expr)> {
    as_comparison(expr).filter(|&(_, test, _)| test == Comparison::Equal).map(|(left, _, right)| (left, right))
}

/// Whether `test` holds for the expression or any part of it.
pub(super) fn any_part(expr: &Expr, test: &mut dyn FnMut(&Expr) -> bool) -> bool {
    let mut found = test(expr);
    expr.each_operand(&mut |operand| found = found || any_part(operand, test));
    found
}

pub(super) fn has_subplan(expr: &Expr) -> bool {
    any_part(expr, &mut |part| matches!(part.kind, ExprKind::Subplan(_)))
}

pub(super) fn size(expr: &Expr) -> usize {
    let mut total = 1;
    expr.each_operand(&mut |operand| total += size(operand));
    total
}

/// Replaces each column for which `replacement` has an expression.
pub(super) fn substitute(expr: &mut Expr, replacement: &dyn Fn(ColumnId) -> Option<Expr>) {
    match expr.kind {
        ExprKind::Column(id) => {
            if let Some(new) = replacement(id) {
                *expr = new;
            }
        }
        _ => expr.each_operand_mut(&mut |operand| substitute(operand, replacement)),
    }
}

/// Splits a condition at its top-level ANDs. TRUE has no parts.
pub(super) fn conjuncts(expr: Expr) -> Vec<Expr> {
    let (mut parts, mut pending) = (Vec::new(), vec![expr]);
    while let Some(expr) = pending.pop() {
        match expr.kind {
            ExprKind::And(args) => pending.extend(args.into_iter().rev()),
            ExprKind::Const(Value::Bool(true)) => {}
            _ => parts.push(expr),
        }
    }
    parts
}

pub(super) fn boolean(value: bool) -> Expr {
    Expr::constant(Value::Bool(value), Type::BOOL)
}

pub(super) fn integer(value: i64) -> Expr {
    Expr::constant(Value::Int(value), Type::INT8)
}

pub(super) fn is_not_null(arg: Expr) -> Expr {
    Expr::new(ExprKind::IsNull { arg: Box::new(arg), negated: true }, Type::BOOL)
}

/// A call of the built-in function or operator that takes exactly these arguments.
pub(super) fn call(name: &str, args: Vec<Expr>) -> Result<Expr> {
    let types: Vec<Type> = args.iter().map(|arg| arg.ty).collect();
    let function = registry::find(name, &types).ok_or_else(|| Error::internal(format!("no {name} for {types:?}")))?;
    Ok(Expr::new(ExprKind::Call(Call { callee: Callee::Builtin(function), args }), function.signature.result))
}

/// The volatility of the operation at the top of the expression, its operands aside.
pub(crate) fn own_volatility(expr: &Expr) -> Volatility {
    match &expr.kind {
        ExprKind::Call(call)
        | ExprKind::IsDistinct(call)
        | ExprKind::NullIf(call)
        | ExprKind::Quantified { call, .. } => call.callee.volatility(),
        ExprKind::RowCompare(pairs) => {
            pairs.iter().map(|pair| pair.compare.callee.volatility()).max().unwrap_or(Volatility::Immutable)
        }
        ExprKind::Cast { cast, .. } => cast.volatility(),
        _ => Volatility::Immutable,
    }
}

/// Whether the expression is NULL whenever all of `columns` are.
fn is_null_with(expr: &Expr, columns: &ColumnSet) -> bool {
    match &expr.kind {
        ExprKind::Column(id) => columns.contains(*id),
        ExprKind::Call(call) => call.callee.is_strict() && call.args.iter().any(|arg| is_null_with(arg, columns)),
        ExprKind::Cast { arg, .. } | ExprKind::Not(arg) => is_null_with(arg, columns),
        _ => false,
    }
}

/// Whether the condition fails whenever all of `columns` are NULL.
pub(super) fn rejects_nulls(condition: &Expr, columns: &ColumnSet) -> bool {
    match &condition.kind {
        ExprKind::And(args) => args.iter().any(|arg| rejects_nulls(arg, columns)),
        ExprKind::Or(args) => args.iter().all(|arg| rejects_nulls(arg, columns)),
        ExprKind::IsNull { arg, negated: true } | ExprKind::IsBool { arg, value: Some(_), negated: false } => {
            is_null_with(arg, columns)
        }
        ExprKind::Quantified { call, all: false } => call.callee.is_strict() && is_null_with(&call.args[0], columns),
        _ => is_null_with(condition, columns),
    }
}

impl Planner<'_> {
    /// Adds the registers that the expression reads and does not fill itself.
    pub(super) fn add_columns(&self, expr: &Expr, set: &mut ColumnSet) {
        match &expr.kind {
            ExprKind::Column(id) => set.insert(*id),
            ExprKind::Subplan(index) => set.add_all(&self.subplans[*index].uses),
            kind => {
                expr.each_operand(&mut |operand| self.add_columns(operand, set));
                if let ExprKind::Let { id, .. } | ExprKind::Case { operand: Some((id, _)), .. } = kind {
                    set.remove(*id);
                }
            }
        }
    }

    pub(super) fn columns_of(&self, expr: &Expr) -> ColumnSet {
        self.columns_of_all([expr])
    }

    pub(super) fn columns_of_all<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> ColumnSet {
        let mut set = ColumnSet::default();
        exprs.into_iter().for_each(|expr| self.add_columns(expr, &mut set));
        set
    }

    /// The registers that this operator itself reads.
    pub(super) fn uses_of(&self, op: &Op) -> ColumnSet {
        let mut set: ColumnSet = op.implicit_uses().into_iter().collect();
        op.each_expr(&mut |expr| self.add_columns(expr, &mut set));
        set
    }

    /// The registers that the tree reads and does not fill.
    pub(super) fn outer_columns(&self, node: &Node) -> ColumnSet {
        let mut set = ColumnSet::default();
        node.each_node(&mut |node| set.add_all(&self.uses_of(&node.op)));
        set.remove_all(&node.produces());
        set
    }

    pub(super) fn is_volatile(&self, expr: &Expr) -> bool {
        any_part(expr, &mut |part| match part.kind {
            ExprKind::Subplan(index) => self.subplans[index].volatile,
            _ => own_volatility(part) == Volatility::Volatile,
        })
    }

    /// Whether running the tree twice could give other rows, or have more effects, than running it once.
    pub(super) fn is_volatile_tree(&self, node: &Node) -> bool {
        let mut volatile = false;
        node.each_node(&mut |node| {
            volatile |= match &node.op {
                Op::Lock { .. } | Op::Modify(_) => true,
                Op::Expand(calls) => calls.iter().any(|(_, call)| call.callee.volatility() == Volatility::Volatile),
                _ => false,
            };
            node.op.each_expr(&mut |expr| volatile = volatile || self.is_volatile(expr));
        });
        volatile
    }
}
