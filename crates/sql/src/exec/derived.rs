//! Runs users' operators and aggregates through the functions that they are made of.

use surety_types::resolve::{self, Arguments};
use surety_types::{Call, Oid, Result, Signature, Type, Value, codec, error};

use crate::access::Checker;
use crate::catalog::{self, Derivation, Support};
use crate::routine::{self, CallSite};
use crate::session::Context;

fn dropped(oid: Oid) -> surety_types::Error {
    error!(UNDEFINED_FUNCTION, "function {oid} has been dropped")
}

fn is_strict(cx: &Context, support: Support) -> bool {
    match support {
        Support::Builtin(function) => function.strict,
        Support::User(oid) => catalog::function(cx, oid).is_some_and(|function| function.strict),
    }
}

fn call(
    cx: &mut Context,
    support: Support,
    checker: Checker,
    arg_types: &[Type],
    result: Type,
    args: &[Value],
) -> Result<Value> {
    match support {
        Support::Builtin(function) => function.call(&Call::new(cx, arg_types, result), args),
        Support::User(_) if args.iter().any(Value::is_null) && is_strict(cx, support) => Ok(Value::Null),
        Support::User(function) => {
            routine::call(cx, CallSite { function, arg_types, result, columns: None, checker }, args)
        }
    }
}

pub(super) fn operate(
    cx: &mut Context,
    operator: Oid,
    arg_types: &[Type],
    result: Type,
    args: &[Value],
) -> Result<Value> {
    match catalog::function(cx, operator).and_then(|operator| operator.derivation()) {
        Some(Derivation::Operator(support)) => call(cx, support, None, arg_types, result, args),
        _ => Err(dropped(operator)),
    }
}

/// An aggregate at the types of one call. Its progress is NULL before the first row, and then a list of its state.
pub(super) struct Fold {
    step: Support,
    finish: Option<Support>,
    owner: Oid,
    is_strict: bool,
    start: Value,
    /// That of the state, then those of the arguments.
    types: Vec<Type>,
}

impl Fold {
    pub fn new(cx: &Context, oid: Oid, arg_types: &[Type]) -> Result<Fold> {
        let aggregate = catalog::function(cx, oid).ok_or_else(|| dropped(oid))?;
        let Some(Derivation::Aggregate { step, finish, state, has_start }) = aggregate.derivation() else {
            return Err(dropped(oid));
        };
        let (signature, given) =
            (Signature::new(&aggregate.input_types(), state), Arguments { types: arg_types, ..Arguments::default() });
        let state = resolve::function(&aggregate.name, &[&signature], given, cx)?.result;
        let start = if has_start { codec::parse_text(&aggregate.body, state, cx)? } else { Value::Null };
        let types = [&[state], arg_types].concat();
        Ok(Fold { step, finish, owner: aggregate.owner, is_strict: is_strict(cx, step), start, types })
    }

    fn state(&self, progress: &Value) -> Value {
        progress.non_null().map_or(&self.start, |list| &list.array().items()[0]).clone()
    }

    /// The progress after one more row.
    pub fn add(&self, cx: &mut Context, progress: Value, args: &[Value]) -> Result<Value> {
        let state = match self.state(&progress) {
            _ if self.is_strict && args.iter().any(Value::is_null) => return Ok(progress),
            Value::Null if self.is_strict && progress.is_null() && !args.is_empty() => args[0].clone(),
            state => call(cx, self.step, Some(self.owner), &self.types, self.types[0], &[&[state], args].concat())?,
        };
        Ok(Value::list(vec![state]))
    }

    pub fn result(&self, cx: &mut Context, progress: &Value, ty: Type) -> Result<Value> {
        let state = self.state(progress);
        match self.finish {
            Some(finish) => call(cx, finish, Some(self.owner), &self.types[..1], ty, &[state]),
            None => Ok(state),
        }
    }
}
