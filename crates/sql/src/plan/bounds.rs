//! Conditions that an index cannot use as they are written, and the forms of them that it can.

use surety_types::{Cast, CastContext, Comparison, Error, Kind, Result, Type, Value, codec};

use super::expr::{as_column, call, same_value};
use super::{ColumnSet, IndexRange, KeyBound, KeyTerm, Planner};
use crate::ir::{Expr, ExprKind};

/// Captures the characters with which every match of a regular expression starts.
const REGEX_PREFIX: &str = r"^\^([A-Za-z0-9 _/@:-]*)(?![*?{(])[^|]*$";

fn text(text: &str) -> Expr {
    Expr::constant(Value::text(text), Type::TEXT)
}

fn cast(arg: &Expr, to: Type) -> Result<Expr> {
    let cast = Cast::find(arg.ty, to, CastContext::Explicit).ok_or_else(|| Error::internal("a cast is missing"))?;
    Ok(Expr::new(ExprKind::Cast { arg: Box::new(arg.clone()), cast }, to))
}

fn is_moment(ty: Type) -> bool {
    matches!(ty.kind(), Kind::Date | Kind::Timestamp | Kind::TimestampTz)
}

impl Planner<'_> {
    /// Conditions on one of `keys` that follow from the predicate. They serve to narrow an index scan, and no more.
    pub(super) fn implied_bounds(&self, predicate: &Expr, keys: &[&Expr], local: &ColumnSet) -> Result<Vec<Expr>> {
        let ExprKind::Call(written) = &predicate.kind else { return Ok(Vec::new()) };
        let ([left, right], name) = (&written.args[..], written.callee.name()) else { return Ok(Vec::new()) };
        let fits =
            |key: &Expr, value: &Expr| keys.iter().any(|own| same_value(own, key)) && self.is_fixed(value, local);
        if left.ty.is(Type::TEXT) && right.ty.is(Type::TEXT) && fits(left, right) {
            let prefix = match name {
                "^@" | "starts_with" => call("replace", vec![right.clone(), text(r"\"), text(r"\\")])?,
                "~" => {
                    let found = call("substring", vec![right.clone(), text(REGEX_PREFIX)])?;
                    Expr::new(ExprKind::Coalesce(vec![found, text("")]), Type::TEXT)
                }
                _ => return Ok(Vec::new()),
            };
            return Ok(vec![call("~~", vec![left.clone(), call("||", vec![prefix, text("%")])?])?]);
        }
        if !is_moment(left.ty) || !is_moment(right.ty) || left.ty.is(right.ty) {
            return Ok(Vec::new());
        }
        let (left_is_above, left_is_below) = (matches!(name, "=" | ">" | ">="), matches!(name, "=" | "<" | "<="));
        let (key, value, ends) = match () {
            () if fits(left, right) => (left, right, [left_is_above, left_is_below]),
            () if fits(right, left) => (right, left, [left_is_below, left_is_above]),
            () => return Ok(Vec::new()),
        };
        let ends = [true, false].into_iter().zip(ends).filter(|&(_, is_bounded)| is_bounded);
        ends.map(|(is_lower, _)| {
            let bound = self.moment_bound(value, key.ty.base(), is_lower)?;
            call(if is_lower { ">=" } else { "<=" }, vec![key.clone(), bound])
        })
        .collect()
    }

    /// A date or time of type `ty` at or beyond all those that equal `value`, which is of another of the three types.
    fn moment_bound(&self, value: &Expr, ty: Type, is_lower: bool) -> Result<Expr> {
        let constant = |text: &str, ty: Type| codec::parse_text(text, ty, &*self.cx).map(|v| Expr::constant(v, ty));
        let converted = match (ty.kind(), value.ty.kind()) {
            (Kind::Date, _) => {
                call(if is_lower { "-" } else { "+" }, vec![cast(value, ty)?, constant("1", Type::INT4)?])?
            }
            // Near a change of the clocks, a local time may be read with the offset from before it or from after.
            (Kind::Timestamp, Kind::TimestampTz) => {
                let day = constant("24 hours", Type::INTERVAL)?;
                let with_offset_of = |there: &str, back: &str| {
                    call(back, vec![cast(&call(there, vec![value.clone(), day.clone()])?, ty)?, day.clone()])
                };
                let both = vec![with_offset_of("-", "+")?, with_offset_of("+", "-")?];
                Expr::new(if is_lower { ExprKind::Least(both) } else { ExprKind::Greatest(both) }, ty)
            }
            _ => cast(value, ty)?,
        };
        // A value so far off that converting it might overflow sets no bound.
        let open = constant(if is_lower { "-infinity" } else { "infinity" }, ty)?;
        let mut branches = Vec::new();
        for (test, limit) in [("<", "0001-01-01"), (">", "9999-12-31")] {
            branches.push((call(test, vec![value.clone(), constant(limit, value.ty.base())?])?, open.clone()));
        }
        Ok(Expr::new(ExprKind::Case { operand: None, branches, otherwise: Box::new(converted) }, ty))
    }

    /// For `(a, b) > (x, y)` over the key's next columns: the ranges `a = x AND b > y` and `a > x`, in the order of
    /// the scan. `range` has the bounds on `a` alone.
    pub(super) fn row_ranges(
        &self,
        predicate: &Expr,
        keys: &[Expr],
        range: &IndexRange,
        local: &ColumnSet,
    ) -> Option<Vec<IndexRange>> {
        let ExprKind::RowCompare(pairs) = &predicate.kind else { return None };
        let first = range.equal.len();
        let usable = pairs.iter().zip(&keys[first..]).map_while(|(pair, key)| {
            let ([own, value], test) = (&pair.compare.args[..], pair.compare.callee.comparison()?) else { return None };
            (same_value(own, key) && as_column(own).is_some() && self.is_fixed(value, local)).then_some((value, test))
        });
        let steps: Vec<(&Expr, Comparison)> = usable.collect();
        if steps.len() < 2 || range.equal.iter().any(|term| matches!(term, KeyTerm::AnyOf(_))) {
            return None;
        }
        let mut ranges = Vec::new();
        for (at, &(value, test)) in steps.iter().enumerate().rev() {
            let is_above = matches!(test, Comparison::Greater | Comparison::GreaterOrEqual);
            let is_strict = matches!(test, Comparison::Greater | Comparison::Less) && steps.len() == pairs.len();
            let (value, inclusive) = (value.clone(), at + 1 == steps.len() && !is_strict);
            let mut part = range.clone();
            if at > 0 {
                (part.bounds, part.conditions) = (Vec::new(), Vec::new());
                part.equal.extend(steps[..at].iter().map(|&(value, _)| KeyTerm::Equal(value.clone())));
            }
            part.bounds.push(match is_above {
                true => KeyBound::Above { value, inclusive },
                false => KeyBound::Below { value, inclusive },
            });
            let ascends = range.index.columns[first + at].descending == range.backward;
            ranges.insert(if is_above == ascends { ranges.len() } else { 0 }, part);
        }
        Some(ranges)
    }
}
