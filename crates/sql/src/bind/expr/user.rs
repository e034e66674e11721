//! Calls of users' functions and procedures.

use std::sync::Arc;

use surety_syntax::ast::{self, Pos};
use surety_types::resolve::{self, Resolved};
use surety_types::{Error, Result, Signature, Type, error, registry};

use crate::bind::Binder;
use crate::catalog::{self, FunctionDef};
use crate::ir::{Callee, Expr, ExprKind, UserFunction};

impl Binder<'_> {
    pub(super) fn procedure_call(&mut self, call: &ast::Call, pos: Pos) -> Result<Expr> {
        self.procedure_at = Some(pos);
        let expr = self.call(call, pos).map_err(|mut error| {
            if error.position == pos.offset() && error.message.starts_with("function ") {
                error.message = error.message.replacen("function", "procedure", 1);
            }
            error
        })?;
        if self.procedure_at.is_some() {
            fail!(pos, WRONG_OBJECT_TYPE, "{} is not a procedure", call.name);
        }
        Ok(expr)
    }

    /// Chooses an operator, built in or not. `symbol` has a schema and a dot before it if one is written.
    pub(super) fn find_operator(&mut self, symbol: &str, types: &[Type], pos: Pos) -> Result<(Callee, Resolved)> {
        let (schema, name) = symbol.rsplit_once('.').map_or((None, symbol), |(schema, name)| (Some(schema), name));
        let builtins = if catalog::may_call_builtin(self.cx, schema, name) { registry::named(symbol) } else { &[] };
        let mut users = catalog::callable(self.cx, schema, name);
        users.retain(|user| user.is_operator());
        let signatures: Vec<Signature> = users.iter().map(|user| user.signature()).collect();
        let candidates = builtins.iter().map(|builtin| &builtin.signature).chain(&signatures);
        let resolved =
            resolve::operator_among(symbol, candidates, types, &*self.cx).map_err(|error| pos.locate(error))?;
        let Some(operator) = resolved.index.checked_sub(builtins.len()).map(|position| &users[position]) else {
            catalog::note_builtin_call(self.cx, schema, name);
            return Ok((Callee::Builtin(&builtins[resolved.index]), resolved));
        };
        catalog::note_call(self.cx, schema, name, operator.oid);
        operator.supports().for_each(|function| self.ids.needs.call(function));
        // Its function may have been altered since.
        let function = operator.supports().find_map(|oid| catalog::function(self.cx, oid));
        let &FunctionDef { volatility, strict, .. } = function.as_deref().unwrap_or(operator);
        let user =
            UserFunction { oid: operator.oid, volatility, strict, returns_set: false, omitted: 0, is_operator: true };
        Ok((Callee::User(user), resolved))
    }

    /// Refuses a call by position that defaults or VARIADIC make fit two functions of one schema alike.
    pub(super) fn check_unrivalled(
        &self,
        chosen: &FunctionDef,
        all: &[Arc<FunctionDef>],
        name: &str,
        given: &[Type],
        pos: Pos,
    ) -> Result<()> {
        let taken = |function: &FunctionDef| {
            let Signature { args, defaults, variadic, .. } = function.signature();
            let gathers = variadic && given.len() >= args.len();
            let fits = gathers || (args.len() - defaults.len()..=args.len()).contains(&given.len());
            fits.then(|| (Vec::from_iter((0..given.len()).map(|at| args[at.min(args.len() - 1)])), gathers))
        };
        let mut others = all.iter().filter(|other| other.oid != chosen.oid && other.schema == chosen.schema);
        if others.any(|other| taken(other) == taken(chosen)) {
            let types: Vec<String> = given.iter().map(|&ty| self.type_text(ty)).collect();
            let error = error!(AMBIGUOUS_FUNCTION, "function {name}({}) is not unique", types.join(", "))
                .with_hint("Could not choose a best candidate function. You might need to add explicit type casts.");
            return Err(pos.locate(error));
        }
        Ok(())
    }

    /// `position` is the parameter's among the arguments, as [`FunctionDef::signature`] spells it.
    pub(super) fn default_argument(
        &mut self,
        function: &FunctionDef,
        position: &str,
        earlier: &[Expr],
    ) -> Result<Expr> {
        let parameter = position.parse().ok().and_then(|position| function.passed().nth(position));
        let parameter = parameter.ok_or_else(|| Error::internal("a default has no parameter"))?;
        let ty = function.real_type(parameter.ty, &Vec::from_iter(earlier.iter().map(|arg| arg.ty)));
        if ty.is_polymorphic() {
            return Err(Error::unsupported("a polymorphic default that no earlier argument gives a type"));
        }
        let stored = catalog::parameter_default(self.cx, &catalog::Parameter { ty, ..parameter.clone() })?;
        let default = self.import(stored)?;
        Ok(self.checked(default, parameter.ty))
    }

    /// Checks that the function can be called here, and gathers its variadic arguments into an array.
    pub(super) fn user_callee(
        &mut self,
        function: &FunctionDef,
        call: &ast::Call,
        args: &mut Vec<Expr>,
        pos: Pos,
    ) -> Result<Callee> {
        if function.result == Type::TRIGGER {
            fail!(Pos::NONE, FEATURE_NOT_SUPPORTED, "trigger functions can only be called as triggers");
        }
        if function.is_procedure && self.procedure_at.take_if(|at| *at == pos).is_none() {
            let types: Vec<String> = args.iter().map(|arg| self.type_text(arg.ty)).collect();
            let error = error!(WRONG_OBJECT_TYPE, "{}({}) is a procedure", call.name, types.join(", "));
            return Err(pos.locate(error.with_hint("To call a procedure, use CALL.")));
        }
        catalog::note_place(self.cx, pos, function.oid);
        let signature = function.signature();
        // A default, like an argument marked VARIADIC, is an array already.
        if signature.variadic && !call.variadic && call.arguments.len() >= signature.args.len() {
            let items = args.split_off(signature.args.len() - 1);
            let ty = self.array_type(items[0].ty.declared(), pos)?;
            args.push(Expr::new(ExprKind::Array(items), ty));
        }
        self.ids.needs.call(function.oid);
        catalog::note_call(self.cx, call.name.schema.as_deref(), &call.name.name, function.oid);
        let &FunctionDef { oid, volatility, strict, returns_set, .. } = function;
        let is_positional = call.arguments.iter().all(|argument| argument.name.is_none());
        let omitted = if is_positional { args.len().saturating_sub(call.arguments.len()) } else { 0 };
        Ok(Callee::User(UserFunction {
            oid,
            volatility,
            strict,
            returns_set,
            omitted,
            is_operator: function.is_operator(),
        }))
    }
}
