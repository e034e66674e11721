//! Converts expressions to the types that their places demand, which is also what types literals and parameters.

use std::sync::Arc;

use surety_syntax::ast::Pos;
use surety_types::{Cast, CastContext, Category, Error, Kind, Oid, Result, RowShape, Type, Value, error, resolve};

use super::{Binder, HiddenLiteral, Typed, check_depth};
use crate::catalog;
use crate::ir::{Call, Callee, Expr, ExprKind};
use crate::store::domain;

pub(super) const REWRITE_HINT: &str = "You will need to rewrite or cast the expression.";

impl Binder<'_> {
    /// `None` if the context allows no such conversion.
    pub(super) fn coerce(&mut self, typed: Typed, to: Type, context: CastContext) -> Result<Option<Expr>> {
        let is_known_good = typed.ty().is(to) && typed.ty().domains() == to.domains();
        let expr = self.convert(typed, to, context)?;
        Ok(if is_known_good { expr } else { expr.map(|expr| self.checked(expr, to)) })
    }

    /// Adds the test of the domains in `ty`, if it holds any.
    pub(super) fn checked(&self, value: Expr, ty: Type) -> Expr {
        // A constructor's fields have been tested one by one.
        let is_built = matches!(value.kind, ExprKind::Row { .. }) && !ty.has_domain();
        if is_built || !domain::applies(self.cx, ty) {
            return value;
        }
        let ty = ty.collated_as(&[value.ty]);
        let args = vec![value, Expr::constant(ty.declared_oid().into(), Type::OID)];
        Expr::new(ExprKind::Call(Call { callee: Callee::System(&domain::CAST), args }), ty)
    }

    /// Converts to the type that `to` is based on, with no regard to the rules of its domains.
    pub(super) fn convert(&mut self, typed: Typed, to: Type, context: CastContext) -> Result<Option<Expr>> {
        let from = typed.ty();
        if from.has_domain() && from.declared() == to.declared() {
            return Ok(Some(typed.expr));
        }
        let (declared, to) = (to.declared(), to.with_domains([Oid(0); 2]).with_collation(None).collated_as(&[from]));
        let expr = match &typed.expr.kind {
            _ if to == Type::UNKNOWN && typed.ty() == to => return Ok(Some(typed.expr)),
            ExprKind::Const(_) if typed.ty() == Type::UNKNOWN => self.read_literal(typed, to)?,
            &ExprKind::Param(index) if typed.ty() == Type::UNKNOWN => {
                self.infer_parameter(index, declared, typed.pos)?
            }
            ExprKind::Row { .. } if typed.ty() == Type::RECORD && to.kind() == Kind::Composite => {
                return self.coerce_row(typed, to, context).map(Some);
            }
            _ => typed.expr,
        };
        // Only a cast that is written takes a modifier away.
        let keeps_modifier = to.modifier() < 0 && context != CastContext::Explicit && !expr.ty.has_domain();
        if expr.ty == to || expr.ty.is(to) && keeps_modifier || expr.ty.is_row() && to == Type::RECORD {
            return Ok(Some(expr));
        }
        Ok(Cast::find(expr.ty, to, context).map(|cast| Expr::new(ExprKind::Cast { arg: Box::new(expr), cast }, to)))
    }

    fn read_literal(&mut self, typed: Typed, to: Type) -> Result<Expr> {
        // The fields of an interval type decide what a bare number means. Other modifiers are applied by a cast.
        let ty = if to.is(Type::INTERVAL) { to } else { to.base() };
        let ExprKind::Const(Value::Text(text)) = &typed.expr.kind else { return Ok(Expr::constant(Value::Null, ty)) };
        let value = catalog::read_literal(self.cx, text.as_str(), ty).map_err(|error| typed.pos.locate(error))?;
        let scalar = ty.element().unwrap_or(ty);
        // A name in a `regclass` is looked up once, like any other name of the statement.
        if let Some(literal) = typed.literal.filter(|_| !scalar.kind().is_reg()) {
            let slot = self.parameters.hide(HiddenLiteral { literal, ty, negated: false, is_number: false });
            return Ok(Expr::new(ExprKind::Param(slot), ty));
        }
        if matches!(scalar.category(), Category::DateTime | Category::Timespan | Category::Composite) {
            self.parameters.reusable = false;
        }
        Ok(Expr::constant(value, ty))
    }

    fn infer_parameter(&mut self, index: usize, ty: Type, pos: Pos) -> Result<Expr> {
        let known = self.parameters.types[index];
        if known != Type::UNKNOWN && known != ty {
            let error = error!(AMBIGUOUS_PARAMETER, "inconsistent types deduced for parameter ${}", index + 1);
            return Err(pos.locate(error.with_detail(format!(
                "{} versus {}",
                self.type_text(known),
                self.type_text(ty)
            ))));
        }
        self.parameters.types[index] = ty;
        Ok(Expr::new(ExprKind::Param(index), ty.base()))
    }

    /// Converts `ROW(...)` field by field, which lets its literals take the fields' types.
    fn coerce_row(&mut self, typed: Typed, to: Type, context: CastContext) -> Result<Expr> {
        check_depth()?;
        let refusal = typed.pos.locate(self.cannot_cast(Type::RECORD, to));
        let (ExprKind::Row { fields: given, .. }, Some(shape)) = (typed.expr.kind, self.named_shape(to)) else {
            return Err(refusal);
        };
        if given.len() != shape.fields.len() {
            let amount = if given.len() < shape.fields.len() { "few" } else { "many" };
            return Err(refusal.with_detail(format!("Input has too {amount} columns.")));
        }
        let mut fields = Vec::with_capacity(given.len());
        for (number, (expr, field)) in (1..).zip(given.into_iter().zip(&shape.fields)) {
            let from = expr.ty;
            let Some(field) = self.coerce(Typed::new(expr, typed.pos), field.ty, context)? else {
                let (from, to) = (self.type_text(from), self.type_text(field.ty));
                return Err(refusal.with_detail(format!("Cannot cast type {from} to {to} in column {number}.")));
            };
            fields.push(field);
        }
        Ok(Expr::new(ExprKind::Row { fields, shape }, to))
    }

    pub(super) fn named_shape(&self, ty: Type) -> Option<Arc<RowShape>> {
        catalog::row_shape(self.cx, ty.oid())
    }

    fn cannot_cast(&self, from: Type, to: Type) -> Error {
        error!(CANNOT_COERCE, "cannot cast type {} to {}", self.type_text(from), self.type_text(to))
    }

    /// A cast that is written at `pos`.
    pub(super) fn cast(&mut self, typed: Typed, to: Type, pos: Pos) -> Result<Expr> {
        let from = typed.ty();
        self.coerce(typed, to, CastContext::Explicit)?.ok_or_else(|| pos.locate(self.cannot_cast(from, to)))
    }

    /// A conversion that overload resolution has found possible.
    pub(super) fn implicitly(&mut self, typed: Typed, to: Type) -> Result<Expr> {
        let (from, pos) = (typed.ty(), typed.pos);
        self.coerce(typed, to, CastContext::Implicit)?.ok_or_else(|| pos.locate(self.cannot_cast(from, to)))
    }

    /// Makes `text` of a literal or parameter that nothing has given a type.
    pub(super) fn resolve_unknown(&mut self, typed: Typed) -> Result<Expr> {
        if typed.ty() == Type::UNKNOWN { self.implicitly(typed, Type::TEXT) } else { Ok(typed.expr) }
    }

    /// The argument of a construct that takes one type, such as WHERE or LIMIT.
    pub(super) fn require_type(&mut self, typed: Typed, to: Type, construct: &str) -> Result<Expr> {
        let (from, pos) = (typed.ty(), typed.pos);
        let Some(expr) = self.coerce(typed, to, CastContext::Assignment)? else {
            let (from, to) = (self.type_text(from), self.type_text(to));
            fail!(pos, DATATYPE_MISMATCH, "argument of {construct} must be type {to}, not type {from}");
        };
        Ok(expr)
    }

    /// The type that the branches of a construct such as CASE or UNION share.
    pub(super) fn common_type<'t>(&self, construct: &str, branches: impl Iterator<Item = &'t Typed>) -> Result<Type> {
        let (types, positions): (Vec<Type>, Vec<Pos>) = branches.map(|typed| (typed.ty(), typed.pos)).unzip();
        resolve::common_type(construct, &types, &*self.cx).map_err(|(index, error)| positions[index].locate(error))
    }

    pub(super) fn coerce_branch(&mut self, construct: &str, typed: Typed, to: Type) -> Result<Expr> {
        let (from, pos) = (typed.ty(), typed.pos);
        let Some(expr) = self.coerce(typed, to, CastContext::Implicit)? else {
            let (from, to) = (self.type_text(from), self.type_text(to));
            fail!(pos, CANNOT_COERCE, "{construct} could not convert type {from} to {to}");
        };
        Ok(expr)
    }

    /// Converts all the branches to their common type.
    pub(super) fn unify(&mut self, construct: &str, branches: Vec<Typed>) -> Result<(Vec<Expr>, Type)> {
        let ty = self.common_type(construct, branches.iter())?;
        let exprs = branches.into_iter().map(|typed| self.coerce_branch(construct, typed, ty));
        Ok((exprs.collect::<Result<_>>()?, ty))
    }

    pub(super) fn require_equality(&self, ty: Type, pos: Pos) -> Result<()> {
        if !ty.has_equality() {
            fail!(pos, UNDEFINED_FUNCTION, "could not identify an equality operator for type {}", self.type_text(ty));
        }
        Ok(())
    }

    pub(super) fn require_ordering(&self, ty: Type, pos: Pos) -> Result<()> {
        if !ty.has_ordering() {
            let error =
                error!(UNDEFINED_FUNCTION, "could not identify an ordering operator for type {}", self.type_text(ty));
            return Err(pos.locate(error.with_hint("Use an explicit ordering operator or modify the query.")));
        }
        Ok(())
    }
}
