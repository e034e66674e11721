//! From a typed expression to [`Code`].

use std::cmp::Ordering;

use surety_types::{Comparison, Error, Kind, Result, Type, Volatility};

use super::containers::{Step, Subscripting};
use super::{Code, Invocation, Routine};
use crate::exec::run::{LEVELS_PER_STACK_CHECK, check_stack};
use crate::ir::{Call, Callee, Expr, ExprKind, Subscript};
use crate::plan::{Plan, bare, own_volatility};

#[derive(Default)]
pub(in crate::exec) struct Compiler {
    first_parameter: usize,
    /// How many values are kept for the length of a run. `None` if there is no run to keep them in, or the expression
    /// at hand is part of one that is kept.
    constants: Option<usize>,
    /// By subplan: whether it has one result throughout a run.
    fixed_subplans: Vec<bool>,
    depth: usize,
}

/// Whether the expression has one value throughout a run. It looks only so deep, since it is asked at every level.
fn is_run_constant(expr: &Expr, levels: usize) -> bool {
    let mut constant = match &expr.kind {
        ExprKind::Column(_) | ExprKind::Subplan(_) => false,
        // These read the connection's state, which another call in the same statement may change.
        ExprKind::Call(Call { callee: Callee::System(_) | Callee::User(_), .. }) => false,
        _ => levels > 0 && own_volatility(expr) != Volatility::Volatile,
    };
    expr.each_operand(&mut |operand| constant = constant && is_run_constant(operand, levels - 1));
    constant
}

const CONSTANT_LEVELS: usize = 8;

impl Compiler {
    pub fn for_plan(plan: &Plan) -> Compiler {
        let fixed_subplans = plan.subplans.iter().map(|subplan| subplan.uses.is_empty()).collect();
        Compiler { first_parameter: plan.columns.count(), constants: Some(0), fixed_subplans, depth: 0 }
    }

    pub fn constant_count(&self) -> usize {
        self.constants.unwrap_or(0)
    }

    pub fn all<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) -> Result<Vec<Code>> {
        exprs.into_iter().map(|expr| self.compile(expr)).collect()
    }

    pub fn optional(&mut self, expr: Option<&Expr>) -> Result<Option<Code>> {
        expr.map(|expr| self.compile(expr)).transpose()
    }

    pub fn compile(&mut self, expr: &Expr) -> Result<Code> {
        let expr = bare(expr);
        match &expr.kind {
            ExprKind::Const(value) => return Ok(Code::Const(value.clone())),
            ExprKind::Column(id) => return Ok(Code::Register(id.index())),
            ExprKind::Param(index) => return Ok(Code::Register(self.first_parameter + index)),
            _ if self.keeps(expr) => return self.once(|compiler| compiler.compile(expr)),
            _ => check_stack()?,
        }
        self.depth += 1;
        let code = self.operation(expr)?;
        let guarded = self.depth.is_multiple_of(LEVELS_PER_STACK_CHECK);
        self.depth -= 1;
        Ok(if guarded { Code::Guarded(Box::new(code)) } else { code })
    }

    fn keeps(&self, expr: &Expr) -> bool {
        self.constants.is_some() && is_run_constant(expr, CONSTANT_LEVELS)
    }

    fn once(&mut self, compile: impl FnOnce(&mut Self) -> Result<Code>) -> Result<Code> {
        let slot = self.constants.take().unwrap_or(0);
        let code = compile(self)?;
        self.constants = Some(slot + 1);
        Ok(Code::Once(slot, Box::new(code)))
    }

    fn boxed(&mut self, expr: &Expr) -> Result<Box<Code>> {
        self.compile(expr).map(Box::new)
    }

    fn pair(&mut self, first: &Expr, second: &Expr) -> Result<Box<[Code; 2]>> {
        Ok(Box::new([self.compile(first)?, self.compile(second)?]))
    }

    pub fn invocation(&mut self, call: &Call, result: Type) -> Result<Invocation> {
        Ok(Invocation { routine: Routine::new(call.callee, &call.args, result), args: self.all(&call.args)? })
    }

    fn operation(&mut self, expr: &Expr) -> Result<Code> {
        Ok(match &expr.kind {
            ExprKind::Call(call) => match call.callee.comparison() {
                Some(test) => Code::Compare(test, self.pair(&call.args[0], &call.args[1])?),
                None => Code::Call(Box::new(self.invocation(call, expr.ty)?)),
            },
            ExprKind::Cast { arg, cast } => Code::Cast(*cast, self.boxed(arg)?),
            ExprKind::And(args) => Code::Connective { decisive: false, args: self.all(args)? },
            ExprKind::Or(args) => Code::Connective { decisive: true, args: self.all(args)? },
            ExprKind::Not(arg) => Code::Not(self.boxed(arg)?),
            ExprKind::IsNull { arg, negated } => Code::IsNull { arg: self.boxed(arg)?, negated: *negated },
            ExprKind::IsBool { arg, value, negated } => {
                Code::IsBool { arg: self.boxed(arg)?, value: *value, negated: *negated }
            }
            ExprKind::IsDistinct(call) => Code::IsDistinct(Box::new(self.invocation(call, Type::BOOL)?)),
            ExprKind::NullIf(call) => Code::NullIf(Box::new(self.invocation(call, Type::BOOL)?)),
            ExprKind::Case { operand, branches, otherwise } => {
                let branches = branches.iter().map(|(test, result)| Ok((self.compile(test)?, self.compile(result)?)));
                let case = Code::Case { branches: branches.collect::<Result<_>>()?, otherwise: self.boxed(otherwise)? };
                match operand {
                    Some((id, value)) => Code::Let(id.index(), Box::new([self.compile(value)?, case])),
                    None => case,
                }
            }
            ExprKind::Coalesce(args) => Code::Coalesce(self.all(args)?),
            ExprKind::Greatest(args) => Code::Extreme(Ordering::Greater, self.all(args)?),
            ExprKind::Least(args) => Code::Extreme(Ordering::Less, self.all(args)?),
            ExprKind::Quantified { call, all } => self.quantified(call, *all)?,
            ExprKind::RowCompare(pairs) => {
                let pairs = pairs.iter().map(|pair| {
                    let equal = Routine::new(pair.equal, &pair.compare.args, Type::BOOL);
                    Ok((self.invocation(&pair.compare, Type::BOOL)?, equal))
                });
                Code::RowCompare(pairs.collect::<Result<_>>()?)
            }
            ExprKind::Array(items) => {
                Code::Array { nested: items.iter().any(|item| item.ty.is_array()), items: self.all(items)? }
            }
            ExprKind::Row { fields, shape } => Code::Row(shape.clone(), self.all(fields)?),
            ExprKind::Field { record, index } => Code::Field(self.boxed(record)?, *index),
            ExprKind::Subscript { container, subscripts } => self.subscripting(container, subscripts, None)?,
            ExprKind::SubscriptAssign { container, subscripts, value } => {
                self.subscripting(container, subscripts, Some(value))?
            }
            ExprKind::Let { id, value, body } => Code::Let(id.index(), self.pair(value, body)?),
            ExprKind::Subplan(index) => Code::Subquery(*index),
            ExprKind::Subquery(_) => return Err(Error::unsupported("a subquery in this place")),
            ExprKind::Const(_) | ExprKind::Column(_) | ExprKind::Param(_) => self.compile(expr)?,
        })
    }

    fn quantified(&mut self, call: &Call, all: bool) -> Result<Code> {
        let (value, array) = (&call.args[0], &call.args[1]);
        let membership = if all { Comparison::NotEqual } else { Comparison::Equal };
        let is_fixed = match bare(array).kind {
            ExprKind::Subplan(index) => self.constants.is_some() && self.fixed_subplans[index],
            _ => self.keeps(array),
        };
        if call.callee.comparison() == Some(membership) && is_fixed {
            let sorted = self.once(|compiler| Ok(Code::Sorted(compiler.boxed(array)?)))?;
            return Ok(Code::Member { args: Box::new([self.compile(value)?, sorted]), negated: all });
        }
        let mut call = Box::new(self.invocation(call, Type::BOOL)?);
        call.routine.arg_types[1] = array.ty.element().unwrap_or(array.ty);
        Ok(Code::Quantified { call, all })
    }

    fn subscripting(&mut self, container: &Expr, subscripts: &[Subscript], assigned: Option<&Expr>) -> Result<Code> {
        let steps = subscripts.iter().map(|subscript| match subscript {
            Subscript::Index(index) => Ok(Step::Index(self.compile(index)?)),
            Subscript::Slice { lower, upper } => {
                Ok(Step::Slice(self.optional(lower.as_ref())?, self.optional(upper.as_ref())?))
            }
        });
        Ok(Code::Subscript(Box::new(Subscripting {
            steps: steps.collect::<Result<_>>()?,
            is_json: container.ty.kind() == Kind::Jsonb,
            container: self.compile(container)?,
            assigned: self.optional(assigned)?,
        })))
    }
}

impl Routine {
    fn new(callee: Callee, args: &[Expr], result: Type) -> Routine {
        let fills_rows = matches!(callee, Callee::Builtin(function) if crate::store::domain::fills_rows(function));
        Routine { callee, arg_types: args.iter().map(|arg| arg.ty).collect(), result, columns: None, fills_rows }
    }
}
