//! Expressions. This file has the dispatch, the leaves and the conditional forms.

mod access;
mod aggregate;
mod call;
mod hypothetical;
mod json;
mod name;
mod operator;
mod subquery;
mod user;
mod window;

pub(super) use access::MAX_FIELDS;
pub use call::{ORDERED_SET_AGGREGATES, output_shape};
pub(super) use name::output_name;
pub(super) use operator::{all_of, with_values};
pub(super) use window::NamedWindow;

use surety_syntax::ast::{self, CurrentValue, ExprKind as Written, Literal, Pos};
use surety_types::{Cast, CastContext, Result, Type, Value, error};

use super::ids::Role;
use super::{Binder, HiddenLiteral, Typed, check_collation, check_depth, parameters, type_name};
use crate::ir::{Expr, ExprKind};

pub(super) fn boolean(kind: ExprKind) -> Expr {
    Expr::new(kind, Type::BOOL)
}

impl Binder<'_> {
    pub(super) fn expr(&mut self, written: &ast::Expr) -> Result<Typed> {
        check_depth()?;
        let outer = std::mem::replace(&mut self.leftmost, written.pos);
        let mut typed = match &written.kind {
            Written::Literal(literal) => self.literal(literal, written.pos),
            _ => self.compound(written).map(|expr| Typed::new(expr, Pos::NONE)),
        }?;
        typed.pos = self.leftmost;
        self.leftmost = outer.min(typed.pos);
        Ok(typed)
    }

    pub(super) fn exprs(&mut self, written: &[ast::Expr]) -> Result<Vec<Typed>> {
        written.iter().map(|expr| self.expr(expr)).collect()
    }

    pub(super) fn condition(&mut self, written: &ast::Expr, construct: &str) -> Result<Expr> {
        let since = self.mentions.len();
        let typed = self.expr(written)?;
        self.boolean_operand(typed, since, construct)
    }

    /// `since` is the length that `mentions` had before the operand was bound.
    fn boolean_operand(&mut self, typed: Typed, since: usize, construct: &str) -> Result<Expr> {
        if !self.level().set_calls.is_empty() && self.mentioned(since, Role::SetCall).is_some() {
            fail!(typed.pos, DATATYPE_MISMATCH, "argument of {construct} must not return a set");
        }
        self.require_type(typed, Type::BOOL, construct)
    }

    /// Unless `hiding`, binds with every literal kept as a constant, inside subqueries too.
    pub(super) fn with_hiding<T>(&mut self, hiding: bool, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = self.hiding;
        self.hiding &= hiding;
        let bound = bind(self);
        self.hiding = outer;
        bound
    }

    // Each arm is one call, which keeps this frame small: it is on the stack once for each level of nesting.
    fn compound(&mut self, written: &ast::Expr) -> Result<Expr> {
        let pos = written.pos;
        match &written.kind {
            Written::Operator { name, left, right } => self.operator(name, left.as_deref(), right, pos),
            Written::And(operands) => self.logical(operands, "AND", ExprKind::And),
            Written::Or(operands) => self.logical(operands, "OR", ExprKind::Or),
            // Such calls are compared with their sort keys and with each other.
            Written::Call(call) => self
                .with_hiding(!call.distinct && !call.within_group && call.over.is_none(), |binder| {
                    binder.call(call, pos)
                }),
            Written::Cast { operand, to } => self.written_cast(operand, to, pos),
            Written::Case { operand, branches, otherwise } => {
                self.conditional("CASE", |binder| binder.case(operand.as_deref(), branches, otherwise.as_deref()))
            }
            Written::Coalesce(operands) => {
                self.conditional("COALESCE", |binder| binder.choice("COALESCE", operands, ExprKind::Coalesce))
            }
            Written::Subquery(_)
            | Written::Exists(_)
            | Written::ArraySubquery(_)
            | Written::SubqueryComparison { .. } => self.subquery_expr(written),
            Written::ArrayComparison { name, quantifier, left, array } => {
                self.array_comparison(name, *quantifier, left, array, pos)
            }
            Written::IsDistinct { left, right, negated } => self.is_distinct(left, right, *negated, pos),
            Written::InList { operand, list, negated } => self.in_list(operand, list, *negated, pos),
            Written::Between { operand, low, high, negated, symmetric } => {
                self.between([operand, low, high], *negated, *symmetric, pos)
            }
            Written::NullIf(left, right) => self.null_if(left, right, pos),
            Written::Greatest(operands) => self.extreme("GREATEST", operands, ExprKind::Greatest),
            Written::Least(operands) => self.extreme("LEAST", operands, ExprKind::Least),
            Written::Array(elements) => self.array(elements, None, pos),
            Written::Row(fields) => self.row(fields, pos),
            Written::Access { operand, path } => self.access(operand, path),
            Written::Procedure(call) => self.procedure_call(call, pos),
            Written::Json(json) => self.sql_json(json, pos),
            Written::Grouping(arguments) => self.grouping_call(arguments, pos),
            Written::Current(value, precision) => self.current(*value, *precision, pos),
            _ => self.simple(written),
        }
    }

    fn simple(&mut self, written: &ast::Expr) -> Result<Expr> {
        let pos = written.pos;
        Ok(match &written.kind {
            Written::Column(names) => self.column_reference(names, pos)?.expr,
            Written::Star(names) if !names.is_empty() => match self.starred_variable(names, pos)? {
                Some(variable) => variable,
                None => {
                    let visible = self.qualifier(names, "*", pos)?;
                    self.whole_row(&visible, pos)
                }
            },
            Written::Replace { whole, path, value } => {
                let (whole, value) = (self.expr(whole)?, self.expr(value)?);
                self.assign_part(whole.expr, "variable", path, value, pos)?
            }
            &Written::Parameter(number)
                if let Some(variables) = &mut self.parameters.variables
                    && (1..=variables.numbered).contains(&(number as usize)) =>
            {
                variables.parameter(number as usize - 1)
            }
            Written::Parameter(0) if let Some(result) = self.variable(&["$0".to_owned()], pos)? => result,
            Written::Parameter(number) => {
                let ty = self.parameters.mention(*number, pos)?;
                let value = Expr::new(ExprKind::Param(*number as usize - 1), ty.base());
                match ty.has_domain() {
                    true => self.implicitly(Typed::new(value, pos), ty)?,
                    false => Expr { ty, ..value },
                }
            }
            Written::Not(operand) => boolean(ExprKind::Not(Box::new(self.condition(operand, "NOT")?))),
            Written::IsNull { operand, negated } => {
                boolean(ExprKind::IsNull { arg: Box::new(self.expr(operand)?.expr), negated: *negated })
            }
            &Written::IsBool { ref operand, value, negated } => {
                let word = value.map_or("UNKNOWN", |value| if value { "TRUE" } else { "FALSE" });
                let arg = self.condition(operand, &format!("IS {}{word}", if negated { "NOT " } else { "" }))?;
                boolean(ExprKind::IsBool { arg: Box::new(arg), value, negated })
            }
            Written::Collate { operand, collation } => {
                let operand = self.expr(operand)?;
                let arg = Box::new(self.resolve_unknown(operand)?);
                let to = arg.ty.with_explicit_collation(check_collation(self.cx, collation, arg.ty)?);
                Expr::new(ExprKind::Cast { cast: Cast { from: arg.ty, to, context: CastContext::Implicit }, arg }, to)
            }
            Written::MergeAction => self.merge_action(pos)?,
            Written::Default => fail!(pos, SYNTAX_ERROR, "DEFAULT is not allowed in this context"),
            _ => fail!(pos, FEATURE_NOT_SUPPORTED, "row expansion via \"*\" is not supported here"),
        })
    }

    fn literal(&mut self, literal: &Literal, pos: Pos) -> Result<Typed> {
        let constant = |value, ty| Typed::new(Expr::constant(value, ty), pos);
        let (value, ty, negated) = match literal {
            Literal::Null => return Ok(constant(Value::Null, Type::UNKNOWN)),
            Literal::Bool(value) => return Ok(constant(Value::Bool(*value), Type::BOOL)),
            Literal::String(text) => {
                let literal = self.stripped_literal(pos, false);
                return Ok(Typed { literal, ..constant(Value::text(text), Type::UNKNOWN) });
            }
            Literal::Integer(number) => (Value::from(*number), Type::INT4, *number < 0),
            Literal::Number(digits) => {
                let (value, ty) = parameters::number(digits, self.cx).map_err(|error| pos.locate(error))?;
                (value, ty, digits.starts_with('-'))
            }
        };
        Ok(match self.stripped_literal(pos, negated) {
            Some(literal) => {
                let slot = self.parameters.hide(HiddenLiteral { literal, ty, negated, is_number: true });
                Typed::new(Expr::new(ExprKind::Param(slot), ty), pos)
            }
            None => constant(value, ty),
        })
    }

    /// Notes a use of the literal at `pos`, and returns its index if it may become a hidden parameter.
    fn stripped_literal(&mut self, pos: Pos, behind_sign: bool) -> Option<usize> {
        let literal = self.parameters.literal_at(pos, behind_sign)?;
        self.parameters.note_constant(literal);
        (self.hiding && !self.keeps_literals).then_some(literal)
    }

    pub(super) fn duplicate(&mut self, typed: &Typed) -> Typed {
        if let Some(literal) = typed.literal {
            self.parameters.note_constant(literal);
        }
        Typed { expr: typed.expr.clone(), ..*typed }
    }

    fn logical(&mut self, operands: &[ast::Expr], construct: &str, kind: fn(Vec<Expr>) -> ExprKind) -> Result<Expr> {
        let mut conditions = Vec::with_capacity(operands.len());
        for operand in operands {
            conditions.push(self.condition(operand, construct)?);
        }
        Ok(boolean(kind(conditions)))
    }

    fn written_cast(&mut self, operand: &ast::Expr, to: &ast::TypeName, pos: Pos) -> Result<Expr> {
        let to = type_name(self.cx, to)?;
        let typed = match &operand.kind {
            Written::Array(elements) if to.is_array() => {
                Typed::new(self.array(elements, Some(to.underlying()), operand.pos)?, operand.pos)
            }
            _ => self.expr(operand)?,
        };
        if to.is_polymorphic() && typed.ty() != Type::UNKNOWN {
            return Ok(typed.expr);
        }
        self.cast(typed, to, pos)
    }

    /// Binds a construct that evaluates only some of its operands.
    fn conditional(&mut self, construct: &str, bind: impl FnOnce(&mut Self) -> Result<Expr>) -> Result<Expr> {
        let since = self.mentions.len();
        // The planner evaluates its constant operands whether or not they are reached, so they stay constants.
        let expr = self.with_hiding(false, bind)?;
        if let Some(pos) = self.mentioned(since, Role::SetCall) {
            let error = error!(FEATURE_NOT_SUPPORTED, "set-returning functions are not allowed in {construct}");
            return Err(pos.locate(error.with_hint(call::LATERAL_HINT)));
        }
        Ok(expr)
    }

    fn case(
        &mut self,
        operand: Option<&ast::Expr>,
        branches: &[ast::CaseBranch],
        otherwise: Option<&ast::Expr>,
    ) -> Result<Expr> {
        let operand = match operand {
            Some(operand) => {
                let typed = self.expr(operand)?;
                let value = self.resolve_unknown(typed)?;
                Some((self.local_for(&value), Box::new(value)))
            }
            None => None,
        };
        let (mut conditions, mut results) = (Vec::new(), Vec::new());
        for branch in branches {
            let since = self.mentions.len();
            let mut when = self.expr(&branch.when)?;
            if let Some((id, _)) = operand {
                let value = Typed::new(self.ids.expr(id), branch.pos);
                when = Typed::new(self.binary("=", value, when, branch.pos)?, branch.pos);
            }
            conditions.push(self.boolean_operand(when, since, "CASE/WHEN")?);
            results.push(self.expr(&branch.then)?);
        }
        let otherwise = match otherwise {
            Some(otherwise) => self.expr(otherwise)?,
            None => Typed::new(Expr::constant(Value::Null, Type::UNKNOWN), Pos::NONE),
        };
        // ELSE has the first say in the type.
        let ty = self.common_type("CASE", std::iter::once(&otherwise).chain(&results))?;
        let otherwise = Box::new(self.coerce_branch("CASE/ELSE", otherwise, ty)?);
        let results = results.into_iter().map(|result| self.coerce_branch("CASE/WHEN", result, ty));
        let branches = conditions.into_iter().zip(results.collect::<Result<Vec<_>>>()?).collect();
        Ok(Expr::new(ExprKind::Case { operand, branches, otherwise }, ty))
    }

    fn choice(&mut self, construct: &str, operands: &[ast::Expr], kind: fn(Vec<Expr>) -> ExprKind) -> Result<Expr> {
        let operands = self.exprs(operands)?;
        let (operands, ty) = self.unify(construct, operands)?;
        Ok(Expr::new(kind(operands), ty))
    }

    fn extreme(&mut self, construct: &str, operands: &[ast::Expr], kind: fn(Vec<Expr>) -> ExprKind) -> Result<Expr> {
        let expr = self.choice(construct, operands, kind)?;
        if !expr.ty.has_ordering() {
            let ty = self.type_text(expr.ty);
            fail!(Pos::NONE, UNDEFINED_FUNCTION, "could not identify a comparison function for type {ty}");
        }
        Ok(expr)
    }

    fn current(&mut self, value: CurrentValue, precision: Option<i32>, pos: Pos) -> Result<Expr> {
        let (function, ty) = match value {
            CurrentValue::Date => ("transaction_timestamp", Type::DATE),
            CurrentValue::Time => ("transaction_timestamp", Type::TIMETZ),
            CurrentValue::Timestamp => ("transaction_timestamp", Type::TIMESTAMPTZ),
            CurrentValue::LocalTime => ("transaction_timestamp", Type::TIME),
            CurrentValue::LocalTimestamp => ("transaction_timestamp", Type::TIMESTAMP),
            CurrentValue::Role | CurrentValue::CurrentUser | CurrentValue::User => ("current_user", Type::NAME),
            CurrentValue::SessionUser => ("session_user", Type::NAME),
            CurrentValue::Catalog => ("current_database", Type::NAME),
            CurrentValue::Schema => ("current_schema", Type::NAME),
        };
        let (ty, warning) = match precision {
            Some(digits) => ty.with_arguments(&[digits], &*self.cx)?,
            None => (ty, None),
        };
        if let Some(warning) = warning {
            self.cx.warning(warning);
        }
        let call = self.call_by_name(function, Vec::new(), pos)?;
        self.cast(Typed::new(call, pos), ty, pos)
    }
}
