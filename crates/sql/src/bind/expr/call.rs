//! Function calls: choosing the function, then binding the call as what that function is.

use std::sync::Arc;

use surety_syntax::ast::{self, Pos, QualifiedName};
use surety_types::resolve::{self, Arguments, Passed};
use surety_types::{
    Body, Cast, CastContext, Category, Function, Result, RowShape, Signature, Type, codec, error, registry,
};

use super::hypothetical::HYPOTHETICAL_AGGREGATES;
use super::window::window_signatures;
use crate::bind::clause::Clause;
use crate::bind::ids::{Role, is_volatile};
use crate::bind::types::{find_type, may_be_builtin};
use crate::bind::{Binder, Typed, check_database};
use crate::ir::{Call, Callee, Expr, ExprKind};
use crate::{catalog, system};

pub(super) const LATERAL_HINT: &str = "You might be able to move the set-returning function into a LATERAL FROM item.";

const MAX_ARGUMENTS: usize = 100;

/// The aggregates that take their input from WITHIN GROUP. The registry lists its expressions as last arguments.
pub const ORDERED_SET_AGGREGATES: [&str; 3] = ["mode", "percentile_cont", "percentile_disc"];

#[derive(Clone, Copy)]
pub(super) enum Choice {
    Plain(Callee),
    Aggregate(&'static Function),
    /// A function that exists only with OVER.
    Window,
}

/// A call whose function is chosen and whose arguments are converted.
pub(super) struct Chosen {
    pub choice: Choice,
    pub args: Vec<Expr>,
    pub ty: Type,
    pub pos: Pos,
    /// The length of `Binder::mentions` before the arguments were bound.
    pub since: usize,
}

/// The output parameters of a function, if it has any.
pub fn output_shape(cx: &crate::session::Context, call: &Call) -> Option<Arc<RowShape>> {
    match call.callee {
        Callee::User(function) => {
            catalog::function(cx, function.oid)?.outputs(&Vec::from_iter(call.args.iter().map(|arg| arg.ty)))
        }
        Callee::Builtin(function) | Callee::Spread(function) => function.columns.clone(),
        Callee::System(function) => (!function.columns.is_empty()).then(|| RowShape::named(function.columns)),
    }
}

fn candidates(name: &str) -> Vec<(Signature, Choice)> {
    let builtin = registry::named(name).iter().filter(|function| !function.is_operator).map(|function| {
        let choice = match function.body {
            Body::Aggregate(_) => Choice::Aggregate(function),
            _ => Choice::Plain(Callee::Builtin(function)),
        };
        (function.signature.clone(), choice)
    });
    let system = system::functions(name)
        .map(|function| (Signature::new(function.args, function.result), Choice::Plain(Callee::System(function))));
    let window = window_signatures(name).into_iter().map(|signature| (signature, Choice::Window));
    builtin.chain(system).chain(window).collect()
}

fn plain_call(name: &str) -> ast::Call {
    ast::Call {
        name: QualifiedName::bare(name),
        arguments: Vec::new(),
        star: false,
        distinct: false,
        variadic: false,
        order_by: Vec::new(),
        within_group: false,
        filter: None,
        over: None,
        sql_syntax: false,
    }
}

/// The first thing written in the call that only an aggregate can have.
fn aggregate_syntax(call: &ast::Call) -> Option<String> {
    let clauses = [
        (call.distinct, "DISTINCT"),
        (call.within_group, "WITHIN GROUP"),
        (!call.order_by.is_empty(), "ORDER BY"),
        (call.filter.is_some(), "FILTER"),
    ];
    let star = call.star.then(|| format!("{}(*)", call.name));
    star.or_else(|| clauses.iter().find(|clause| clause.0).map(|clause| clause.1.to_owned()))
}

impl Binder<'_> {
    pub(super) fn call(&mut self, call: &ast::Call, pos: Pos) -> Result<Expr> {
        let since = self.mentions.len();
        let mut arguments = Vec::with_capacity(call.arguments.len());
        let inputs = call.order_by.iter().filter(|_| call.within_group).map(|item| &item.expr);
        for argument in call.arguments.iter().map(|argument| &argument.value).chain(inputs) {
            arguments.push(self.expr(argument)?);
        }
        self.apply(call, arguments, since, pos)
    }

    /// A call that the text implies, with arguments that are already bound.
    pub(in crate::bind) fn call_by_name(&mut self, name: &str, args: Vec<Expr>, pos: Pos) -> Result<Expr> {
        let arguments = args.into_iter().map(|expr| Typed::new(expr, pos)).collect();
        self.apply(&plain_call(name), arguments, self.mentions.len(), pos)
    }

    /// Whether `t.name` can stand for `name(t)`.
    pub(in crate::bind) fn is_function_of_rows(&self, name: &str) -> bool {
        let takes_row = |ty: &Type| [Type::RECORD, Type::ANY, Type::ANYELEMENT, Type::ANYNONARRAY].contains(ty);
        candidates(name).iter().any(|(signature, _)| matches!(signature.args.as_slice(), [only] if takes_row(only)))
            || catalog::callable(self.cx, None, name)
                .iter()
                .any(|user| user.input_types().first().is_some_and(|ty| ty.is_row()))
    }

    pub(super) fn apply(
        &mut self,
        call: &ast::Call,
        mut arguments: Vec<Typed>,
        since: usize,
        pos: Pos,
    ) -> Result<Expr> {
        if arguments.len() > MAX_ARGUMENTS {
            fail!(pos, TOO_MANY_ARGUMENTS, "cannot pass more than {MAX_ARGUMENTS} arguments to a function");
        }
        let (schema, name) = (call.name.schema.as_deref(), &call.name.name);
        let may_call_builtin = catalog::may_call_builtin(self.cx, schema, name);
        let candidates = if may_call_builtin { self.visible_candidates(&call.name)? } else { Vec::new() };
        let mut users = catalog::callable(self.cx, schema, name);
        // Within a schema, a function that takes the arguments one by one comes before one that gathers them.
        for neighbours in users.chunk_by_mut(|a, b| a.schema == b.schema) {
            neighbours.sort_by_cached_key(|function| function.signature().variadic);
        }
        let user_signatures: Vec<Signature> = users.iter().map(|function| function.signature()).collect();
        let signatures: Vec<&Signature> =
            candidates.iter().map(|(signature, _)| signature).chain(&user_signatures).collect();
        let names = argument_names(call)?;
        let is_bare = names.is_empty() && !call.variadic && call.over.is_none() && aggregate_syntax(call).is_none();
        if let [only] = arguments.as_slice()
            && is_bare
            && may_call_builtin
            && !signatures
                .iter()
                .any(|signature| signature.args == [only.ty().base()] || signature.args == [only.ty().declared()])
        {
            if let Some(field) = self.find_field(&only.expr, &call.name.name).filter(|_| signatures.is_empty()) {
                return Ok(field);
            }
            if let Some(ty) = self.conversion(&call.name, only.ty()) {
                catalog::note_builtin_call(self.cx, schema, name);
                return self.cast(arguments.swap_remove(0), ty, pos);
            }
        }
        if call.within_group && !candidates.is_empty() && HYPOTHETICAL_AGGREGATES.contains(&call.name.name.as_str()) {
            catalog::note_builtin_call(self.cx, schema, name);
            return self.hypothetical(call, arguments, since, pos);
        }
        let types: Vec<Type> = arguments.iter().map(Typed::ty).collect();
        let written = Arguments { types: &types, names: &names, spread: call.variadic };
        let shown = if may_be_builtin(&call.name) { call.name.name.clone() } else { call.name.to_string() };
        let resolved = resolve::function(&shown, &signatures, written, &*self.cx).map_err(|error| pos.locate(error))?;
        let mut converted = Vec::with_capacity(arguments.len());
        for (argument, &ty) in arguments.into_iter().zip(&resolved.arg_types) {
            // `pg_typeof` reports the type as it is, even `unknown`.
            let is_reported = call.name.name == "pg_typeof" && matches!(argument.expr.kind, ExprKind::Const(_));
            converted.push(Some(if is_reported { argument.expr } else { self.implicitly(argument, ty)? }));
        }
        let user = resolved.index.checked_sub(candidates.len()).map(|position| &users[position]);
        if let Some(user) = user.filter(|_| names.is_empty() && !call.variadic) {
            self.check_unrivalled(user, &users, &shown, &types, pos)?;
        }
        let mut args = Vec::with_capacity(resolved.passed.len());
        for passed in &resolved.passed {
            match passed {
                Passed::Written(index) => args.extend(converted[*index].take()),
                Passed::Default(position, _) if let Some(user) = user => {
                    args.push(self.default_argument(user, position, &args)?)
                }
                Passed::Default(text, ty) => args.push(Expr::constant(codec::parse_text(text, *ty, &*self.cx)?, *ty)),
            }
        }
        if let Some(aggregate) = user.filter(|user| user.is_aggregate()) {
            catalog::note_call(self.cx, call.name.schema.as_deref(), &call.name.name, aggregate.oid);
            self.ids.needs.call(aggregate.oid);
            args.push(Expr::constant(aggregate.oid.into(), Type::OID));
            let choice = Choice::Aggregate(registry::user_aggregate());
            return self.finish_call(call, Chosen { choice, args, ty: resolved.result, pos, since });
        }
        if let Some(user) = user {
            let choice = Choice::Plain(self.user_callee(user, call, &mut args, pos)?);
            return self.finish_call(call, Chosen { choice, args, ty: resolved.result, pos, since });
        }
        catalog::note_builtin_call(self.cx, schema, name);
        let choice = match &candidates[resolved.index] {
            (signature, Choice::Plain(Callee::Builtin(function))) if call.variadic && signature.variadic => {
                Choice::Plain(Callee::Spread(function))
            }
            (_, choice) => *choice,
        };
        self.finish_call(call, Chosen { choice, args, ty: resolved.result, pos, since })
    }

    fn visible_candidates(&mut self, name: &QualifiedName) -> Result<Vec<(Signature, Choice)>> {
        check_database(self.cx, name)?;
        // The helpers of `information_schema`, and only they, have this prefix.
        let home = if name.name.starts_with("_pg_") { "information_schema" } else { "pg_catalog" };
        match name.schema.as_deref() {
            Some(schema) if schema != home => match catalog::find_schema(self.cx, schema) {
                Some(_) => Ok(Vec::new()),
                None => fail!(name.pos, INVALID_SCHEMA_NAME, "schema \"{schema}\" does not exist"),
            },
            // These check no privilege, and serve only to read a sequence as a relation.
            _ if name.name.starts_with("surety_sequence_") && !self.ids.needs.is_in_sequence => Ok(Vec::new()),
            _ => Ok(candidates(&name.name)),
        }
    }

    /// The type that `name(value)` casts to, if it is a cast.
    fn conversion(&mut self, name: &QualifiedName, from: Type) -> Option<Type> {
        let to = find_type(self.cx, name).ok().flatten().filter(|to| !to.is_row())?;
        // Otherwise `t.name` and `t.text` would be casts wherever the table lacks such a column.
        let prints_row = from.is_row() && to.category() == Category::String;
        (!prints_row && (from.is(to) || Cast::find(from, to, CastContext::Explicit).is_some())).then_some(to)
    }

    fn finish_call(&mut self, call: &ast::Call, chosen: Chosen) -> Result<Expr> {
        let (name, pos) = (&call.name, chosen.pos);
        let is_ordered_set = ORDERED_SET_AGGREGATES.contains(&name.name.as_str());
        match chosen.choice {
            Choice::Plain(callee) => {
                if let Some(clause) = aggregate_syntax(call) {
                    fail!(pos, WRONG_OBJECT_TYPE, "{clause} specified, but {name} is not an aggregate function");
                }
                if call.over.is_some() {
                    fail!(
                        pos,
                        WRONG_OBJECT_TYPE,
                        "OVER specified, but {name} is not a window function nor an aggregate function"
                    );
                }
                let call = Call { callee, args: chosen.args };
                if callee.returns_set() {
                    return self.set_call(call, chosen.ty, pos);
                }
                Ok(Expr::new(ExprKind::Call(call), chosen.ty))
            }
            Choice::Aggregate(_) if is_ordered_set && !call.within_group => {
                fail!(pos, WRONG_OBJECT_TYPE, "WITHIN GROUP is required for ordered-set aggregate {name}")
            }
            Choice::Aggregate(_) if is_ordered_set && call.over.is_some() => {
                fail!(pos, FEATURE_NOT_SUPPORTED, "OVER is not supported for ordered-set aggregate {name}")
            }
            Choice::Aggregate(_) if call.within_group && !is_ordered_set => {
                fail!(pos, WRONG_OBJECT_TYPE, "{name} is not an ordered-set aggregate, so it cannot have WITHIN GROUP")
            }
            Choice::Aggregate(_) if chosen.args.is_empty() && !call.star => {
                fail!(pos, WRONG_OBJECT_TYPE, "{name}(*) must be used to call a parameterless aggregate function")
            }
            Choice::Aggregate(function) if call.over.is_none() => self.aggregate(function, call, chosen),
            Choice::Aggregate(_) | Choice::Window => match &call.over {
                Some(over) => self.window_call(call, over, chosen),
                None => fail!(pos, WRONG_OBJECT_TYPE, "window function {name} requires an OVER clause"),
            },
        }
    }

    fn set_call(&mut self, call: Call, ty: Type, pos: Pos) -> Result<Expr> {
        let clause = self.clause();
        if !clause.allows_sets() {
            fail!(pos, FEATURE_NOT_SUPPORTED, "set-returning functions are not allowed in {}", clause.name());
        }
        // Calls run in step, so two that are equal give equal values.
        let may_share = clause != Clause::SelectList || !call.args.iter().any(is_volatile);
        let known = self.level().set_calls.iter().find(|(_, known)| may_share && *known == call).map(|(id, _)| *id);
        let id = known.unwrap_or_else(|| {
            let id = self.new_id(Role::SetCall, call.callee.name(), ty);
            self.set_shape(id, output_shape(self.cx, &call).filter(|_| ty.is_row()));
            self.level().set_calls.push((id, call));
            id
        });
        Ok(self.mention(id, pos))
    }
}

/// The names of the arguments in named notation, which come last.
fn argument_names(call: &ast::Call) -> Result<Vec<&str>> {
    let mut names = Vec::new();
    for argument in &call.arguments {
        let pos = argument.value.pos;
        match argument.name.as_deref() {
            Some(name) if names.contains(&name) => {
                fail!(pos, SYNTAX_ERROR, "argument name \"{name}\" used more than once")
            }
            Some(name) => names.push(name),
            None if names.is_empty() => {}
            None => return Err(pos.locate(error!(SYNTAX_ERROR, "positional argument cannot follow named argument"))),
        }
    }
    Ok(names)
}
