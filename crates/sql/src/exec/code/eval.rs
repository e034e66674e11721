//! Evaluates [`Code`].

use std::cmp::Ordering;

use smallvec::SmallVec;
use surety_types::{Array, Body, Call, Comparison, Error, Result, Rows, Value, check_memory};

use super::{Code, Invocation, Routine};
use crate::exec::ops::evaluate_subquery;
use crate::exec::run::{Run, check_stack};
use crate::ir::{Callee, SystemBody};
use crate::session::Context;
use crate::store::domain;

/// Whether every condition is true.
#[inline]
pub(in crate::exec) fn all_hold(conditions: &[Code], run: &mut Run) -> Result<bool> {
    for condition in conditions {
        if !condition.holds(run)? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Replaces the contents of `out` with the values.
#[inline]
pub(in crate::exec) fn eval_all(codes: &[Code], run: &mut Run, out: &mut Vec<Value>) -> Result<()> {
    out.clear();
    for code in codes {
        out.push(code.eval(run)?);
        check_memory(0)?;
    }
    Ok(())
}

fn collect(codes: &[Code], run: &mut Run) -> Result<Vec<Value>> {
    codes.iter().map(|code| check_memory(0).and_then(|()| code.eval(run))).collect()
}

#[inline]
fn compare(test: Comparison, left: &Value, right: &Value) -> Option<bool> {
    (!left.is_null() && !right.is_null()).then(|| test.holds(left.cmp(right)))
}

impl Code {
    /// The value, if it is at hand without any work.
    #[inline]
    pub fn peek<'a>(&'a self, run: &'a Run) -> Option<&'a Value> {
        match self {
            Code::Register(register) => Some(&run.registers[*register]),
            Code::Const(value) => Some(value),
            Code::Once(slot, _) => run.shared.constants[*slot].as_ref(),
            _ => None,
        }
    }

    #[inline]
    pub fn eval(&self, run: &mut Run) -> Result<Value> {
        match self.peek(run) {
            Some(value) => Ok(value.clone()),
            None => self.compute(run),
        }
    }

    #[inline]
    pub fn holds(&self, run: &mut Run) -> Result<bool> {
        Ok(self.truth(run)? == Some(true))
    }

    /// The value of a boolean expression.
    fn truth(&self, run: &mut Run) -> Result<Option<bool>> {
        match self {
            Code::Compare(test, args) => match (args[0].peek(run), args[1].peek(run)) {
                (Some(left), Some(right)) => Ok(compare(*test, left, right)),
                _ => Ok(compare(*test, &args[0].eval(run)?, &args[1].eval(run)?)),
            },
            Code::Connective { decisive, args } => {
                let mut result = Some(!decisive);
                for arg in args {
                    match arg.truth(run)? {
                        Some(value) if value == *decisive => return Ok(Some(value)),
                        Some(_) => {}
                        None => result = None,
                    }
                }
                Ok(result)
            }
            Code::Not(arg) => Ok(arg.truth(run)?.map(|value| !value)),
            _ => Ok(self.eval(run)?.non_null().map(Value::bool)),
        }
    }

    fn compute(&self, run: &mut Run) -> Result<Value> {
        match self {
            Code::Call(call) => call.eval(run),
            Code::Cast(cast, arg) => cast.apply(arg.eval(run)?, run.cx),
            Code::Compare(..) | Code::Connective { .. } | Code::Not(_) => self.truth(run).map(Value::from),
            Code::Case { branches, otherwise } => {
                for (condition, result) in branches {
                    if condition.holds(run)? {
                        return result.eval(run);
                    }
                }
                otherwise.eval(run)
            }
            _ => self.compute_other(run),
        }
    }

    /// The less common operations, apart so that the common ones need only a small stack frame.
    #[inline(never)]
    fn compute_other(&self, run: &mut Run) -> Result<Value> {
        Ok(match self {
            Code::Once(slot, code) => {
                let value = code.eval(run)?;
                run.shared.constants[*slot] = Some(value.clone());
                value
            }
            Code::Guarded(code) => return check_stack().and_then(|()| code.eval(run)),
            Code::IsNull { arg, negated } => Value::Bool(match arg.eval(run)? {
                Value::Record(record) => record.values.iter().all(|field| field.is_null() != *negated),
                value => value.is_null() != *negated,
            }),
            Code::IsBool { arg, value, negated } => Value::Bool((arg.truth(run)? == *value) != *negated),
            Code::IsDistinct(call) => Value::Bool(match call.operands(run)? {
                [Value::Null, other] | [other, Value::Null] => !other.is_null(),
                args => !call.routine.apply(run.cx, &args)?.is_true(),
            }),
            Code::NullIf(call) => {
                let args = call.operands(run)?;
                if call.routine.apply(run.cx, &args)?.is_true() { Value::Null } else { args[0].clone() }
            }
            Code::Coalesce(args) => {
                let mut values = args.iter().map(|arg| arg.eval(run));
                return values.find(|value| !matches!(value, Ok(Value::Null))).unwrap_or(Ok(Value::Null));
            }
            Code::Extreme(wanted, args) => extreme(*wanted, args, run)?,
            Code::Quantified { call, all } => call.quantified(*all, run)?.into(),
            Code::Member { args, negated } => {
                let (value, sorted) = (args[0].eval(run)?, args[1].eval(run)?);
                let found = sorted.non_null().and_then(|sorted| is_member(&value, sorted.array().items()));
                found.map(|found| found != *negated).into()
            }
            Code::Sorted(array) => Value::from(array.eval(run)?.non_null().map(|array| {
                let mut items = array.array().items().to_vec();
                items.sort_unstable();
                Array::list(items)
            })),
            Code::RowCompare(pairs) => compare_rows(pairs, run)?,
            Code::Array { items, nested: false } => {
                let items = collect(items, run)?;
                Value::check_weight(&items, 1)?;
                Value::list(items)
            }
            Code::Array { items, nested: true } => Array::nest(&collect(items, run)?)?.into(),
            Code::Row(shape, fields) => Value::checked_record(shape.clone(), collect(fields, run)?)?,
            Code::Field(record, index) => {
                record.eval(run)?.non_null().and_then(|record| record.row().values.get(*index).cloned()).into()
            }
            Code::Subscript(subscripting) => subscripting.eval(run)?,
            Code::Let(register, parts) => {
                run.registers[*register] = parts[0].eval(run)?;
                parts[1].eval(run)?
            }
            Code::Subquery(index) => evaluate_subquery(*index, run)?,
            _ => self.eval(run)?,
        })
    }
}

/// NULL sorts last among the items.
fn is_member(value: &Value, sorted: &[Value]) -> Option<bool> {
    let Some(last) = sorted.last() else { return Some(false) };
    let found = sorted.binary_search(value.non_null()?).is_ok();
    (found || !last.is_null()).then_some(found)
}

fn extreme(wanted: Ordering, args: &[Code], run: &mut Run) -> Result<Value> {
    let mut best = Value::Null;
    for arg in args {
        let value = arg.eval(run)?;
        if !value.is_null() && (best.is_null() || value.cmp(&best) == wanted) {
            best = value;
        }
    }
    Ok(best)
}

fn compare_rows(pairs: &[(Invocation, Routine)], run: &mut Run) -> Result<Value> {
    for (position, (compare, equal)) in pairs.iter().enumerate() {
        let args = compare.operands(run)?;
        if position + 1 == pairs.len() || !equal.apply(run.cx, &args)?.is_true() {
            return compare.routine.apply(run.cx, &args);
        }
    }
    Ok(Value::Null)
}

impl Invocation {
    #[inline]
    fn operands(&self, run: &mut Run) -> Result<[Value; 2]> {
        Ok([self.args[0].eval(run)?, self.args[1].eval(run)?])
    }

    fn eval(&self, run: &mut Run) -> Result<Value> {
        match &self.args[..] {
            [only] => {
                let arg = only.eval(run)?;
                self.routine.apply(run.cx, &[arg])
            }
            [_, _] => {
                let args = self.operands(run)?;
                self.routine.apply(run.cx, &args)
            }
            args => {
                let args: SmallVec<[Value; 4]> =
                    args.iter().map(|arg| check_memory(0).and_then(|()| arg.eval(run))).collect::<Result<_>>()?;
                self.routine.apply(run.cx, &args)
            }
        }
    }

    fn quantified(&self, all: bool, run: &mut Run) -> Result<Option<bool>> {
        let mut args = self.operands(run)?;
        let Value::Array(array) = std::mem::take(&mut args[1]) else { return Ok(None) };
        let mut result = Some(all);
        for item in array.items() {
            args[1] = item.clone();
            match self.routine.apply(run.cx, &args)? {
                Value::Null => result = None,
                value if value.bool() != all => return Ok(Some(!all)),
                _ => {}
            }
        }
        Ok(result)
    }

    /// Starts a function that returns a set. Any other gives its one value.
    pub fn rows(&self, run: &mut Run) -> Result<Rows> {
        let (routine, args) = (&self.routine, collect(&self.args, run)?);
        match routine.callee {
            callee if !callee.returns_set() => Ok(Box::new(std::iter::once(routine.apply(run.cx, &args)))),
            callee if callee.is_strict() && args.iter().any(Value::is_null) => Ok(Box::new(std::iter::empty())),
            Callee::Builtin(surety_types::Function { body: Body::Set(body), .. }) if routine.fills_rows => {
                let rows = body(&routine.call(run.cx), &args)?.collect::<Result<Vec<_>>>()?;
                rows.iter().try_for_each(|row| domain::check(run.cx, routine.result, row))?;
                Ok(Box::new(rows.into_iter().map(Ok)))
            }
            Callee::Builtin(surety_types::Function { body: Body::Set(body), .. }) => body(&routine.call(run.cx), &args),
            Callee::System(crate::ir::SystemFunction { body: SystemBody::Set(body), .. }) => body(run.cx, &args),
            Callee::User(function) => crate::routine::call_for_set(run.cx, routine.site(function), &args),
            callee => Err(Error::unsupported(format_args!("VARIADIC in a call of {}", callee.name()))),
        }
    }
}

impl Routine {
    fn site(&self, function: crate::ir::UserFunction) -> crate::routine::CallSite<'_> {
        let (arg_types, result, columns) = (&self.arg_types, self.result, self.columns.as_ref());
        crate::routine::CallSite { function: function.oid, arg_types, result, columns, checker: None }
    }

    #[inline]
    fn call<'a>(&'a self, cx: &'a Context) -> Call<'a> {
        Call { cx, arg_types: &self.arg_types, result: self.result, columns: self.columns.as_ref() }
    }

    #[inline]
    fn apply(&self, cx: &mut Context, args: &[Value]) -> Result<Value> {
        match self.callee {
            Callee::Builtin(function) if self.fills_rows => {
                let result = function.call(&self.call(cx), args)?;
                domain::check_filled(cx, &self.arg_types, args, self.result, result)
            }
            Callee::Builtin(function) => function.call(&self.call(cx), args),
            Callee::User(operator) if operator.is_operator => {
                crate::exec::derived::operate(cx, operator.oid, &self.arg_types, self.result, args)
            }
            Callee::User(function) if function.strict && args.iter().any(Value::is_null) => Ok(Value::Null),
            Callee::User(function) => crate::routine::call(cx, self.site(function), args),
            Callee::Spread(function) => function.call_spread(&self.call(cx), args),
            Callee::System(function) => match function.body {
                SystemBody::Scalar(_) if function.strict && args.iter().any(Value::is_null) => Ok(Value::Null),
                SystemBody::Scalar(body) => {
                    crate::access::check_builtin_call(cx, function.name).and_then(|()| body(cx, args))
                }
                SystemBody::Set(_) => Err(Error::unsupported("a set-returning function in this place")),
            },
        }
    }
}
