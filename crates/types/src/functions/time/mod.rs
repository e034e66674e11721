//! Functions and operators of dates, times and intervals.

mod arithmetic;
mod construct;
mod extract;
mod truncate;
mod zones;

use super::ty::*;
use crate::datetime::words::Unit;
use crate::registry::Registry;
use crate::{Call, Error, Result, TimeZone, Type, Value, error};

pub(super) fn register(r: &mut Registry) {
    arithmetic::register(r);
    construct::register(r);
    extract::register(r);
    truncate::register(r);
    zones::register(r);
}

/// The connection's zone for a `timestamptz`, and none for any other type.
pub(super) fn zone_of<'a>(call: &Call<'a>, ty: Type) -> Option<&'a TimeZone> {
    ty.is(TIMESTAMPTZ).then(|| &call.formats().time_zone)
}

fn timestamp(micros: Result<i64>) -> Result<Value> {
    micros.map(Value::Timestamp)
}

/// The unit that `args[0]` names, of the value in `args[1]`.
fn unit(call: &Call, args: &[Value], find: fn(&str) -> Option<Unit>) -> Result<Unit> {
    let name = args[0].str();
    find(name).or_else(|| find(&name.to_ascii_lowercase())).ok_or_else(|| unknown_unit(call, args))
}

fn unknown_unit(call: &Call, args: &[Value]) -> Error {
    error!(
        INVALID_PARAMETER_VALUE,
        "unit \"{}\" not recognized for type {}",
        args[0].str().to_ascii_lowercase(),
        call.arg_types[1]
    )
}

fn unfit_unit(call: &Call, args: &[Value]) -> Error {
    error!(
        FEATURE_NOT_SUPPORTED,
        "unit \"{}\" not supported for type {}",
        args[0].str().to_ascii_lowercase(),
        call.arg_types[1]
    )
}

/// The number of the century or millennium of an astronomical year. There is none numbered 0.
pub(super) fn era(year: i64, length: i64) -> i64 {
    if year > 0 { (year - 1) / length + 1 } else { year / length - 1 }
}
