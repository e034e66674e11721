use std::collections::BTreeSet;

use proptest::prelude::*;

use super::check;
use super::values::{column_types, nullable, of_type};
use crate::{
    Body, Call, Cast, CastContext, Function, Kind, PlainContext, Result, SqlState, TimeZone, Type, Value, codec,
    registry,
};

/// A type that the declared one accepts.
fn concrete(ty: Type) -> Type {
    match ty.kind() {
        Kind::AnyArray | Kind::AnyCompatibleArray => Type::INT4.array(),
        _ if ty.is_polymorphic() || ty == Type::ANY => Type::INT4,
        _ => ty,
    }
}

fn run(function: &Function, call: &Call, args: &[Value]) -> Result<Vec<Value>> {
    match function.body {
        Body::Scalar(body) => Ok(vec![body(call, args)?]),
        Body::Set(body) => body(call, args)?.take(5).collect(),
        Body::Aggregate(start) => {
            let mut state = start();
            let empty = state.result(call)?;
            (0..2).try_for_each(|_| state.add(call, args))?;
            Ok(vec![empty, state.result(call)?])
        }
    }
}

fn is_of_type(outcome: Result<Vec<Value>>, ty: Type) -> std::result::Result<(), TestCaseError> {
    prop_assert!(!outcome.as_ref().is_err_and(|error| error.state == SqlState::INTERNAL_ERROR), "{outcome:?}");
    for value in outcome.iter().flatten().filter_map(Value::non_null) {
        let mut stored = Vec::new();
        codec::write_stored(value, ty, &mut stored);
        prop_assert_eq!(&codec::read_stored(&stored, ty)?, value);
    }
    Ok(())
}

fn context() -> PlainContext {
    let mut cx = PlainContext::default();
    cx.formats.time_zone = TimeZone::parse("Australia/Lord_Howe").unwrap();
    cx
}

#[test]
fn every_function_gives_a_value_of_its_type_or_an_error() {
    // Their results can be as large as an argument says.
    const SIZED_BY_ARGUMENT: [&str; 5] = ["repeat", "lpad", "rpad", "array_fill", "factorial"];
    let cx = &context();
    for function in registry::all().filter(|function| !SIZED_BY_ARGUMENT.contains(&function.name)) {
        let types: Vec<Type> = function.signature.args.iter().copied().map(concrete).collect();
        let argument = |&ty: &Type| if function.strict { of_type(ty) } else { nullable(ty).boxed() };
        let call = Call::new(cx, &types, concrete(function.signature.result));
        check(function, 24, types.iter().map(argument).collect::<Vec<_>>(), |args| {
            is_of_type(run(function, &call, &args), call.result)
        });
    }
}

#[test]
fn every_cast_gives_a_value_of_its_type_or_an_error() {
    let cx = &context();
    let scalars = || column_types().filter(|ty| !ty.is_array());
    for cast in scalars().flat_map(|from| scalars().filter_map(move |to| Cast::find(from, to, CastContext::Explicit))) {
        check(cast, 24, of_type(cast.from), |value| {
            let outcome = cast.apply(value.clone(), cx);
            prop_assert!(!cast.is_noop() || outcome.as_ref().is_ok_and(|result| result.is_identical(&value)));
            is_of_type(outcome.map(|result| vec![result]), cast.to)
        });
    }
}

#[test]
fn a_name_and_argument_types_identify_one_function_with_a_built_in_oid() {
    let mut seen = BTreeSet::new();
    for function in registry::all() {
        assert!(seen.insert(format!("{function:?}")), "{function:?} is listed twice");
        assert!(function.oid.0 < 16_384, "{function:?}");
    }
}
