//! CREATE OPERATOR and CREATE AGGREGATE.

use surety_syntax::ast::{Aggregation, CreateDerived, QualifiedName};
use surety_types::resolve::{self, Arguments};
use surety_types::{Body, Cast, CastContext, Error, Oid, Result, Signature, Type, Volatility, bail, codec, registry};

use super::{function, names};
use crate::catalog::{self, Derivation, FunctionDef, Language, Privileges, Support};
use crate::session::Context;
use crate::{access, bind};

struct Found {
    support: Support,
    signature: Signature,
    strict: bool,
    volatility: Volatility,
}

impl Found {
    fn if_callable(self, cx: &Context) -> Result<Found> {
        if let Support::User(function) = self.support {
            access::require(cx, function, Privileges::EXECUTE)?;
        }
        Ok(self)
    }
}

/// The plain function that takes values of these types as they are. Its result is that for these types.
fn find(cx: &mut Context, name: &QualifiedName, types: &[Type]) -> Result<Found> {
    let schema = names::qualifier(cx, name)?;
    let builtin = registry::named(&name.name).iter().filter(|_| matches!(schema, None | Some("pg_catalog")));
    let builtin = builtin.filter(|function| matches!(function.body, Body::Scalar(_))).map(|function| Found {
        support: Support::Builtin(function),
        signature: function.signature.clone(),
        strict: function.strict,
        volatility: function.volatility,
    });
    let users = catalog::overloads(cx, schema, &name.name).into_iter();
    let users = users.filter(|function| function.noun() == "function" && !function.returns_set).map(|function| Found {
        support: Support::User(function.oid),
        signature: function.signature(),
        strict: function.strict,
        volatility: function.volatility,
    });
    let mut candidates: Vec<Found> = builtin.chain(users).collect();
    candidates.retain(|found| found.signature.args.len() == types.len() && !found.signature.variadic);
    if let Some(exact) = candidates.iter().position(|found| found.signature.args == types) {
        return candidates.swap_remove(exact).if_callable(cx);
    }
    let signatures: Vec<&Signature> = candidates.iter().map(|found| &found.signature).collect();
    let resolved = resolve::function(&name.to_string(), &signatures, Arguments { types, ..Arguments::default() }, cx)?;
    let passes = |(&from, &to): (&Type, &Type)| {
        Cast::find(from, to, CastContext::Implicit).is_some_and(Cast::is_noop) && (from == to || !to.has_domain())
    };
    if !types.iter().zip(&resolved.arg_types).all(passes) {
        bail!(DATATYPE_MISMATCH, "function {name} requires run-time type coercion");
    }
    let mut found = candidates.swap_remove(resolved.index);
    found.signature.result = resolved.result;
    found.if_callable(cx)
}

/// Fills in what the functions of an aggregate decide.
fn aggregate(cx: &mut Context, defined: &mut FunctionDef, step: &QualifiedName, written: &Aggregation) -> Result<()> {
    let (state, inputs) = (bind::type_name(cx, &written.state)?.declared(), defined.input_types());
    if state.is_polymorphic() && !inputs.iter().any(|ty| ty.is_polymorphic()) {
        bail!(INVALID_FUNCTION_DEFINITION, "cannot determine transition data type");
    }
    if state.is_pseudo() && !state.is_polymorphic() {
        bail!(INVALID_FUNCTION_DEFINITION, "aggregate transition data type cannot be {state}");
    }
    let found = find(cx, step, &[&[state], &inputs[..]].concat())?;
    if found.signature.result != state {
        bail!(DATATYPE_MISMATCH, "return type of transition function {step} is not {}", state.name(cx));
    }
    match &written.start {
        Some(text) if !state.is_polymorphic() => drop(codec::parse_text(text, state, cx)?),
        None if found.strict && inputs.first().is_none_or(|first| first.declared_oid() != state.declared_oid()) => {
            bail!(
                INVALID_FUNCTION_DEFINITION,
                "must not omit initial value when transition function is strict and transition type is not compatible with input type"
            )
        }
        _ => {}
    }
    let finish = written.finish.as_ref().map(|name| find(cx, name, &[state])).transpose()?;
    defined.result = finish.as_ref().map_or(state, |finish| finish.signature.result);
    defined.body = written.start.clone().unwrap_or_default();
    let (step, finish, has_start) = (found.support, finish.map(|finish| finish.support), written.start.is_some());
    defined.language = Language::Derived(Derivation::Aggregate { step, finish, state, has_start });
    Ok(())
}

pub(super) fn create(cx: &mut Context, statement: &CreateDerived) -> Result<()> {
    let mut defined = FunctionDef {
        oid: Oid(0),
        schema: names::creation_schema(cx, &statement.name, false)?.0,
        name: statement.name.name.clone(),
        owner: names::current_role(cx)?,
        is_procedure: false,
        parameters: function::parameters(cx, &statement.parameters)?,
        result: Type::VOID,
        returns_set: false,
        language: Language::Sql,
        body: String::new(),
        volatility: Volatility::Immutable,
        strict: false,
        security_definer: false,
        settings: Vec::new(),
        hints: Default::default(),
        meanings: None,
    };
    if let Some(aggregation) = &statement.aggregation {
        aggregate(cx, &mut defined, &statement.function, aggregation)?;
    } else {
        let Found { support, signature, strict, volatility } = find(cx, &statement.function, &defined.input_types())?;
        let language = Language::Derived(Derivation::Operator(support));
        defined = FunctionDef { result: signature.result, language, strict, volatility, ..defined };
    }
    if defined.result == Type::TRIGGER {
        return Err(Error::unsupported("a trigger function in this place"));
    }
    function::identify(cx, &mut defined, statement.or_replace)?;
    catalog::put(cx, catalog::Object::Function(defined.into()))
}
