//! Asking whether a text is a value of a type.

use surety_types::{Error, Result, RowShape, SqlState, Type, Value, codec};

use crate::catalog;
use crate::ir::SystemFunction as F;
use crate::session::Context;
use crate::store::domain;

const TEXT: Type = Type::TEXT;
const ERROR_COLUMNS: &[(&str, Type)] = &[("message", TEXT), ("detail", TEXT), ("hint", TEXT), ("sql_error_code", TEXT)];

pub(super) static FUNCTIONS: &[F] = &[
    F::new("pg_input_is_valid", &[TEXT, TEXT], Type::BOOL, |cx, args| Ok(fault(cx, args)?.is_none().into())).stable(),
    F::new("pg_input_error_info", &[TEXT, TEXT], Type::RECORD, error_info).returning(ERROR_COLUMNS).stable(),
];

/// What is wrong with `args[0]` as the text of a value of the type that `args[1]` names.
fn fault(cx: &mut Context, args: &[Value]) -> Result<Option<Error>> {
    // These say nothing about the text.
    const OUR_OWN: [SqlState; 3] =
        [SqlState::STATEMENT_TOO_COMPLEX, SqlState::QUERY_CANCELED, SqlState::FEATURE_NOT_SUPPORTED];
    let ty = catalog::parse_type(cx, args[1].str())?;
    match codec::parse_text(args[0].str(), ty, cx) {
        Err(error) if OUR_OWN.contains(&error.state) => Err(error),
        Err(error) => Ok(Some(error)),
        Ok(value) => match domain::check(cx, ty, &value) {
            Err(error) if !domain::is_violation(&error) => Err(error),
            outcome => Ok(outcome.err()),
        },
    }
}

fn error_info(cx: &mut Context, args: &[Value]) -> Result<Value> {
    let fields = fault(cx, args)?.map_or([const { None }; 4], |error| {
        [Some(error.message.clone()), error.detail.clone(), error.hint.clone(), Some(error.state.to_string())]
    });
    Ok(Value::record(RowShape::named(ERROR_COLUMNS), fields.map(Value::from).into()))
}
