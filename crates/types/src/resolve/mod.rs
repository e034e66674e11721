//! Choosing among overloads, and finding the common type of several expressions, by PostgreSQL's rules.

mod polymorphic;
mod ranking;

use ranking::{Candidate, Unresolved};

use crate::{Cast, CastContext, Comparison, Context, Error, Function, Kind, Result, Signature, Type, error, registry};

/// The arguments of a call as written. An untyped literal or parameter has [`Type::UNKNOWN`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Arguments<'a> {
    pub types: &'a [Type],
    /// The names of the last arguments, where the call uses named notation.
    pub names: &'a [&'a str],
    /// The last argument is marked VARIADIC: run it with [`Function::call_spread`].
    pub spread: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resolved {
    /// The chosen candidate.
    pub index: usize,
    /// The type to coerce each written argument to, implicitly. None is polymorphic or unknown. A row passed for
    /// `record` keeps its own type.
    pub arg_types: Vec<Type>,
    pub result: Type,
    /// What to pass to the body, in order.
    pub passed: Vec<Passed>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Passed {
    /// The written argument at this position.
    Written(usize),
    /// A default, to be read by `codec::parse_text`.
    Default(String, Type),
}

fn coerces(from: Type, to: Type) -> bool {
    Cast::find(from, to, CastContext::Implicit).is_some()
}

/// For each written argument, the parameter that takes it; `None` if the call cannot fit the signature.
fn parameters(signature: &Signature, args: Arguments) -> Option<Vec<usize>> {
    let (written, declared) = (args.types.len(), signature.args.len());
    if written > declared && (!signature.variadic || args.spread) {
        return None;
    }
    let mut taken: Vec<usize> = (0..written - args.names.len()).map(|at| at.min(declared - 1)).collect();
    for name in args.names {
        taken.push(signature.names.iter().position(|own| own == name).filter(|at| !taken.contains(at))?);
    }
    let complete = (0..declared - signature.defaults.len()).all(|at| taken.get(at) == Some(&at) || taken.contains(&at));
    complete.then_some(taken)
}

/// Picks one of `candidates`, or fails with PostgreSQL's 42883, 42725 or 42804 (0A000 if PostgreSQL has it and
/// Surety does not). Of two that fit identically the earlier wins.
pub fn function(name: &str, candidates: &[&Signature], args: Arguments, cx: &dyn Context) -> Result<Resolved> {
    let mut fitting: Vec<Candidate> = Vec::new();
    for (index, signature) in candidates.iter().enumerate() {
        let Some(taken) = parameters(signature, args) else { continue };
        let mut types: Vec<Type> = taken.into_iter().map(|at| signature.args[at]).collect();
        if let (true, Some(last)) = (args.spread && signature.variadic, types.last_mut()) {
            *last = last.array_type().unwrap_or(*last);
        }
        if fitting.iter().all(|earlier| earlier.types != types) {
            fitting.push(Candidate { index, types });
        }
    }
    let chosen = ranking::choose(fitting, args.types).map_err(|why| {
        let first_named = args.types.len() - args.names.len();
        let label =
            |at: usize| at.checked_sub(first_named).map_or(String::new(), |at| format!("{} => ", args.names[at]));
        let list: Vec<String> = args.types.iter().enumerate().map(|(at, ty)| label(at) + &ty.name(cx)).collect();
        let call = format!("{name}({})", list.join(", "));
        match why {
            Unresolved::NoMatch if candidates.is_empty() && registry::is_missing(name) => {
                Error::unsupported(format_args!("function {call}"))
            }
            Unresolved::NoMatch => error!(UNDEFINED_FUNCTION, "function {call} does not exist").with_hint(
                "No function matches the given name and argument types. You might need to add explicit type casts.",
            ),
            Unresolved::Ambiguous => error!(AMBIGUOUS_FUNCTION, "function {call} is not unique")
                .with_hint("Could not choose a best candidate function. You might need to add explicit type casts."),
        }
    })?;
    let signature = candidates[chosen.index];
    let (arg_types, result) = polymorphic::instantiate(&chosen.types, signature.result, args.types, cx)?;
    if args.spread && signature.variadic && arg_types.last().is_some_and(|ty| ty.element().is_none()) {
        return Err(error!(DATATYPE_MISMATCH, "VARIADIC argument must be an array"));
    }
    let (taken, declared) = (parameters(signature, args).unwrap_or_default(), signature.args.len());
    let pass = |at: usize| match taken.iter().position(|&parameter| parameter == at) {
        Some(written) => Passed::Written(written),
        None if at >= declared => Passed::Written(at),
        None => {
            Passed::Default(signature.defaults[at + signature.defaults.len() - declared].clone(), signature.args[at])
        }
    };
    Ok(Resolved { index: chosen.index, arg_types, result, passed: (0..declared.max(taken.len())).map(pass).collect() })
}

/// Picks a built-in operator for one operand (prefix) or two.
pub fn operator(symbol: &str, operands: &[Type], cx: &dyn Context) -> Result<(&'static Function, Resolved)> {
    let overloads = registry::named(symbol);
    let resolved = operator_among(symbol, overloads.iter().map(|overload| &overload.signature), operands, cx)?;
    Ok((&overloads[resolved.index], resolved))
}

/// `candidates` are all the built-in overloads of `symbol` in their order, or none of them, and then any others.
pub fn operator_among<'a>(
    symbol: &str,
    candidates: impl Iterator<Item = &'a Signature> + Clone,
    operands: &[Type],
    cx: &dyn Context,
) -> Result<Resolved> {
    // An unknown operand is first tried as having the other's type.
    let assumed = match *operands {
        [known, other] | [other, known] if other.kind() == Kind::Unknown => &[known, known][..],
        _ => operands,
    };
    let taking = |view: fn(Type) -> Type| {
        candidates
            .clone()
            .enumerate()
            .find(|(_, signature)| signature.args.iter().copied().eq(assumed.iter().copied().map(view)))
    };
    let exact = assumed
        .iter()
        .any(|ty| ty.has_domain())
        .then(|| taking(Type::declared))
        .flatten()
        .or_else(|| taking(Type::base));
    let candidate = |(index, signature): (usize, &Signature)| Candidate { index, types: signature.args.clone() };
    let fitting = candidates.clone().enumerate().filter(|(_, signature)| signature.args.len() == operands.len());
    let chosen =
        exact.map_or_else(|| ranking::choose(fitting.map(candidate).collect(), operands), |index| Ok(candidate(index)));
    let chosen = chosen.map_err(|why| {
        let (use_, hint) = match operands {
            [left, right] => (
                format!("{} {symbol} {}", left.name(cx), right.name(cx)),
                "types. You might need to add explicit type casts.",
            ),
            _ => (format!("{symbol} {}", operands[0].name(cx)), "type. You might need to add an explicit type cast."),
        };
        match why {
            Unresolved::NoMatch if symbol == "@@" => Error::unsupported(format_args!("operator {use_}")),
            Unresolved::NoMatch => error!(UNDEFINED_FUNCTION, "operator does not exist: {use_}")
                .with_hint(format!("No operator matches the given name and argument {hint}")),
            Unresolved::Ambiguous => error!(AMBIGUOUS_FUNCTION, "operator is not unique: {use_}")
                .with_hint("Could not choose a best candidate operator. You might need to add explicit type casts."),
        }
    })?;
    let result = candidates.clone().nth(chosen.index).map_or(Type::UNKNOWN, |signature| signature.result);
    let (arg_types, result) = polymorphic::instantiate(&chosen.types, result, operands, cx)?;
    if let Some(item) = arg_types[0].element()
        && let Some(overload) = registry::named(symbol).get(chosen.index)
        && candidates.clone().nth(chosen.index).is_some_and(|signature| std::ptr::eq(signature, &overload.signature))
        && let Some(comparison) = overload.comparison
        && !item.has_equality()
    {
        let is_equality = matches!(comparison, Comparison::Equal | Comparison::NotEqual);
        let needed = if is_equality { "an equality operator" } else { "a comparison function" };
        return Err(error!(UNDEFINED_FUNCTION, "could not identify {needed} for type {item}"));
    }
    Ok(Resolved { index: chosen.index, arg_types, result, passed: (0..operands.len()).map(Passed::Written).collect() })
}

/// The type that the known ones tend to, or the first that is of another category and the choice until then.
fn preferred_among(types: &[Type]) -> Result<Type, (usize, Type)> {
    let mut chosen = Type::UNKNOWN;
    for (at, &ty) in types.iter().enumerate().filter(|(_, ty)| ty.kind() != Kind::Unknown) {
        if chosen.kind() != Kind::Unknown && ty.category() != chosen.category() {
            return Err((at, chosen));
        }
        if chosen.kind() == Kind::Unknown || (!chosen.is_preferred() && coerces(chosen, ty) && !coerces(ty, chosen)) {
            chosen = ty;
        }
    }
    let is_shared = |view: fn(Type) -> Type| types.iter().all(|&ty| view(ty) == view(chosen));
    let common = match chosen {
        Type::UNKNOWN => Type::TEXT,
        _ if is_shared(|ty| ty.with_collation(None)) => chosen,
        // Arrays of a domain stay so beside an untyped literal, where the domain itself gives way to its base type.
        _ if types
            .iter()
            .all(|&ty| ty == Type::UNKNOWN || ty.underlying().declared() == chosen.underlying().declared()) =>
        {
            chosen.underlying().declared()
        }
        _ => chosen.base(),
    };
    Ok(common.collated_as(types))
}

/// The type of a CASE, UNION, VALUES, ARRAY, COALESCE and the like, which `construct` names in the error. It keeps a
/// modifier that all share, and is `text` if all are unknown. A failure comes with the index of the misfit.
pub fn common_type(construct: &str, types: &[Type], cx: &dyn Context) -> Result<Type, (usize, Error)> {
    let chosen = preferred_among(types).map_err(|(at, so_far)| {
        (
            at,
            error!(
                DATATYPE_MISMATCH,
                "{construct} types {} and {} cannot be matched",
                so_far.name(cx),
                types[at].name(cx)
            ),
        )
    })?;
    Type::check_collations(types).map_err(|error| (types.len() - 1, error))?;
    match types.iter().position(|&ty| !coerces(ty, chosen)) {
        Some(at) => Err((
            at,
            error!(CANNOT_COERCE, "{construct} could not convert type {} to {}", types[at].name(cx), chosen.name(cx)),
        )),
        None => Ok(chosen),
    }
}
