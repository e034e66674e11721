//! `generate_series`. Each row is made when it is asked for.

use std::cmp::Ordering;

use super::ty::*;
use crate::registry::Registry;
use crate::{Call, Numeric, Result, Rows, Value, bail};

/// From `args[0]` to `args[1]`, rising or falling as `step` compares with zero.
fn series(
    args: &[Value],
    step: Ordering,
    advance: impl Fn(&Value) -> Option<Result<Value>> + Send + 'static,
) -> Result<Rows> {
    if step.is_eq() {
        bail!(INVALID_PARAMETER_VALUE, "step size cannot equal zero");
    }
    let stop = args[1].clone();
    let values = std::iter::successors(Some(Ok(args[0].clone())), move |last| advance(last.as_ref().ok()?));
    Ok(Box::new(values.take_while(move |value| !value.as_ref().is_ok_and(|value| value.cmp(&stop) == step))))
}

fn integers(_: &Call, args: &[Value]) -> Result<Rows> {
    match args.get(2).map_or(1, Value::int) {
        1 => Ok(Box::new((args[0].int()..=args[1].int()).map(|number| Ok(Value::Int(number))))),
        step => series(args, step.cmp(&0), move |last| last.int().checked_add(step).map(|next| Ok(next.into()))),
    }
}

fn numerics(_: &Call, args: &[Value]) -> Result<Rows> {
    for (arg, name) in args.iter().zip(["start value", "stop value", "step size"]) {
        if !arg.numeric().is_finite() {
            bail!(
                INVALID_PARAMETER_VALUE,
                "{name} cannot be {}",
                if arg.numeric().is_nan() { "NaN" } else { "infinity" }
            );
        }
    }
    let step = args.get(2).map_or(Numeric::ONE, |step| step.numeric().clone());
    series(args, step.cmp(&Numeric::ZERO), move |last| Some(last.numeric().plus(&step).map(Value::from)))
}

fn timestamps(call: &Call, args: &[Value]) -> Result<Rows> {
    let (step, own_zone) = (args[2].interval(), &call.formats().time_zone);
    if !step.is_finite() {
        bail!(INVALID_PARAMETER_VALUE, "step size cannot be infinite");
    }
    let zone = match args.get(3) {
        Some(name) => Some(own_zone.lookup(name.str())?),
        None => call.result.is(TIMESTAMPTZ).then(|| own_zone.clone()),
    };
    series(args, step.span().cmp(&0), move |last| {
        Some(step.after(last.timestamp(), zone.as_ref()).map(Value::Timestamp))
    })
}

pub(super) fn register(r: &mut Registry) {
    for count in [2, 3] {
        r.set("generate_series", &[INT4; 3][..count], INT4, integers);
        r.set("generate_series", &[INT8; 3][..count], INT8, integers);
        r.set("generate_series", &[NUMERIC; 3][..count], NUMERIC, numerics);
    }
    r.set("generate_series", &[TIMESTAMP, TIMESTAMP, INTERVAL], TIMESTAMP, timestamps);
    r.set("generate_series", &[TIMESTAMPTZ, TIMESTAMPTZ, INTERVAL], TIMESTAMPTZ, timestamps).stable();
    r.set("generate_series", &[TIMESTAMPTZ, TIMESTAMPTZ, INTERVAL, TEXT], TIMESTAMPTZ, timestamps);
}
