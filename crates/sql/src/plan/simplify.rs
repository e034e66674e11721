//! Prepares expressions: puts in the columns of merged subqueries, plans subqueries, and folds constants.
//!
//! Like PostgreSQL, folding raises a constant's error at once, except in a branch that is known never to run.

use std::mem;

use surety_types::{Comparison, Result, Type, Value, Volatility};

use super::Planner;
use super::expr::{
    as_comparison, as_constant, as_equality, boolean, call, conjuncts, is_leaf, own_volatility, same_value,
};
use crate::exec;
use crate::ir::{Call, Expr, ExprKind, SubqueryKind};

fn take(expr: &mut Expr) -> Expr {
    mem::replace(expr, boolean(true))
}

/// Turns `<> ALL` into its opposite, `= ANY`, whose rows can be looked up by value. Returns whether it did.
fn negate_to_membership(kind: &mut SubqueryKind) -> bool {
    if let SubqueryKind::Quantified { test, all: all @ true, .. } = kind
        && let Some((left, Comparison::NotEqual, right)) = as_comparison(test)
        && let Ok(equal) = call("=", vec![left.clone(), right.clone()])
    {
        (*test, *all) = (equal, false);
        return true;
    }
    false
}

impl Planner<'_> {
    pub(super) fn simplified(&mut self, mut expr: Expr) -> Result<Expr> {
        self.simplify(&mut expr)?;
        Ok(expr)
    }

    pub(super) fn simplify_all<'e>(&mut self, exprs: impl IntoIterator<Item = &'e mut Expr>) -> Result<()> {
        exprs.into_iter().try_for_each(|expr| self.simplify(expr))
    }

    /// The simplified parts of a condition, all of which must hold.
    pub(super) fn predicates(&mut self, condition: Option<Expr>) -> Result<Vec<Expr>> {
        let Some(condition) = condition else { return Ok(Vec::new()) };
        let mut predicates = Vec::new();
        for part in conjuncts(self.simplified(condition)?) {
            match part.kind {
                ExprKind::Or(arms) => self.factor_alternatives(arms, &mut predicates),
                _ => predicates.push(part),
            }
        }
        Ok(predicates)
    }

    pub(super) fn simplify(&mut self, expr: &mut Expr) -> Result<()> {
        self.descend()?;
        match &mut expr.kind {
            ExprKind::Const(_) | ExprKind::Subplan(_) => {}
            ExprKind::Param(index) => self.parameter_count = self.parameter_count.max(*index + 1),
            ExprKind::Column(id) => {
                if let Some(alias) = &self.aliases[id.index()] {
                    *expr = alias.clone();
                }
            }
            ExprKind::Subquery(_) => {
                if let ExprKind::Subquery(mut subquery) = mem::replace(&mut expr.kind, ExprKind::Const(Value::Null)) {
                    let is_negated = negate_to_membership(&mut subquery.kind);
                    expr.kind = ExprKind::Subplan(self.plan_subquery(*subquery)?);
                    if is_negated {
                        expr.kind = ExprKind::Not(Box::new(take(expr)));
                    }
                }
            }
            ExprKind::And(args) => *expr = self.simplify_connective(mem::take(args), false)?,
            ExprKind::Or(args) => *expr = self.simplify_connective(mem::take(args), true)?,
            ExprKind::Case { .. } => self.simplify_case(expr)?,
            ExprKind::Coalesce(args) => {
                for mut arg in mem::take(args) {
                    self.simplify(&mut arg)?;
                    match as_constant(&arg).map(Value::is_null) {
                        Some(true) => {}
                        Some(false) => {
                            args.push(arg);
                            break;
                        }
                        None => args.push(arg),
                    }
                }
                self.fold(expr)?;
            }
            ExprKind::Let { id, value, body } => {
                self.simplify(value)?;
                let inline = is_leaf(value);
                self.aliases[id.index()] = inline.then(|| (**value).clone());
                self.simplify(body)?;
                if inline {
                    *expr = take(body);
                }
            }
            _ => {
                let mut result = Ok(());
                expr.each_operand_mut(&mut |operand| {
                    if result.is_ok() {
                        result = self.simplify(operand);
                    }
                });
                result?;
                self.fold(expr)?;
            }
        }
        Ok(())
    }

    /// Evaluates an operation whose operands are already folded, if its result is known.
    fn fold(&mut self, expr: &mut Expr) -> Result<()> {
        let (mut all_constant, mut any_null) = (true, false);
        expr.each_operand(&mut |operand| match as_constant(operand) {
            Some(value) => any_null |= value.is_null(),
            None => all_constant = false,
        });
        match &mut expr.kind {
            ExprKind::Call(call) if call.callee.returns_set() => {}
            ExprKind::Call(call) if any_null && call.callee.is_strict() => expr.kind = ExprKind::Const(Value::Null),
            ExprKind::Not(arg) if !all_constant => {
                if let ExprKind::Not(inner) = &mut arg.kind {
                    *expr = take(inner);
                }
            }
            _ => {
                if all_constant && own_volatility(expr) == Volatility::Immutable {
                    expr.kind = ExprKind::Const(exec::evaluate_constant(self.cx, expr)?);
                }
            }
        }
        Ok(())
    }

    /// An OR if `decisive` is true, otherwise an AND.
    fn simplify_connective(&mut self, args: Vec<Expr>, decisive: bool) -> Result<Expr> {
        let mut kept = Vec::with_capacity(args.len());
        for mut arg in args {
            self.simplify(&mut arg)?;
            match arg.kind {
                ExprKind::Const(Value::Bool(value)) if value == decisive => return Ok(arg),
                ExprKind::Const(Value::Bool(_)) => {}
                ExprKind::Or(inner) if decisive => kept.extend(inner),
                ExprKind::And(inner) if !decisive => kept.extend(inner),
                _ => kept.push(arg),
            }
        }
        Ok(connective(kept, decisive))
    }

    fn simplify_case(&mut self, expr: &mut Expr) -> Result<()> {
        let ExprKind::Case { operand, branches, otherwise } = &mut expr.kind else { return Ok(()) };
        if let Some((id, value)) = operand {
            self.simplify(value)?;
            let inline = is_leaf(value);
            self.aliases[id.index()] = inline.then(|| (**value).clone());
            if inline {
                *operand = None;
            }
        }
        for (mut condition, result) in mem::take(branches) {
            self.simplify(&mut condition)?;
            match as_constant(&condition).map(Value::is_true) {
                Some(false) => {}
                Some(true) => {
                    **otherwise = result;
                    break;
                }
                None => branches.push((condition, self.simplified(result)?)),
            }
        }
        self.simplify(otherwise)?;
        if branches.is_empty() && operand.is_none() {
            *expr = take(otherwise);
        }
        Ok(())
    }

    /// Rewrites an OR so that indexes and joins can use it: `(a AND b) OR (a AND c)` gives `a` and `b OR c`, and
    /// `x = 1 OR x = 2` gives `x = ANY (ARRAY[1, 2])`.
    fn factor_alternatives(&self, arms: Vec<Expr>, predicates: &mut Vec<Expr>) {
        let mut arms: Vec<Vec<Expr>> = arms.into_iter().map(conjuncts).collect();
        let shared = |part: &&Expr| arms[1..].iter().all(|arm| arm.contains(part)) && !self.is_volatile(part);
        let common: Vec<Expr> = arms[0].iter().filter(shared).cloned().collect();
        arms.iter_mut().for_each(|arm| arm.retain(|part| !common.contains(part)));
        predicates.extend(common);
        if arms.iter().all(|arm| !arm.is_empty()) {
            let arms: Vec<Expr> = arms.into_iter().map(|arm| connective(arm, false)).collect();
            predicates.push(self.as_list_test(&arms).unwrap_or_else(|| connective(arms, true)));
        }
    }

    fn as_list_test(&self, arms: &[Expr]) -> Option<Expr> {
        let ExprKind::Call(first) = &arms[0].kind else { return None };
        if first.callee.comparison() != Some(Comparison::Equal) || self.is_volatile(&first.args[0]) {
            return None;
        }
        let items = arms.iter().map(|arm| {
            let (left, right) = as_equality(arm)?;
            let same_operator = matches!(&arm.kind, ExprKind::Call(call) if call.callee == first.callee);
            let fixed = is_leaf(right) && self.columns_of(right).is_empty();
            (same_operator && fixed && same_value(left, &first.args[0])).then(|| right.clone())
        });
        let list = Expr::new(ExprKind::Array(items.collect::<Option<_>>()?), first.args[1].ty.base().array_type()?);
        let call = Call { callee: first.callee, args: vec![first.args[0].clone(), list] };
        Some(Expr::new(ExprKind::Quantified { call, all: false }, Type::BOOL))
    }
}

/// The OR of `args` if `decisive` is true, otherwise their AND.
pub(super) fn connective(mut args: Vec<Expr>, decisive: bool) -> Expr {
    match args.len() {
        0 => boolean(!decisive),
        1 => args.remove(0),
        _ => Expr::new(if decisive { ExprKind::Or(args) } else { ExprKind::And(args) }, Type::BOOL),
    }
}
