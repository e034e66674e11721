//! `width_bucket`: the number of the histogram bucket that a value falls into.

use crate::cast::int_out_of_range;
use crate::functions::{ok, ty::*};
use crate::numeric::Rounding;
use crate::registry::Registry;
use crate::{Call, Numeric, Result, Value, bail, error};

/// Whether a float or a numeric is NaN, and whether it is infinite.
fn classify(value: &Value) -> (bool, bool) {
    match value {
        Value::Float(number) => (number.is_nan(), number.is_infinite()),
        _ => (value.numeric().is_nan(), value.numeric().is_infinite()),
    }
}

fn equal_widths(_: &Call, args: &[Value]) -> Result<Value> {
    let (operand, first, last, count) = (&args[0], &args[1], &args[2], args[3].int());
    let fault = match args[..3].iter().map(classify).collect::<Vec<_>>().as_slice() {
        _ if count <= 0 => Some("count must be greater than zero"),
        all if all.iter().any(|class| class.0) => Some("operand, lower bound, and upper bound cannot be NaN"),
        [_, (_, true), _] | [_, _, (_, true)] => Some("lower and upper bounds must be finite"),
        _ => (first == last).then_some("lower bound cannot equal upper bound"),
    };
    if let Some(fault) = fault {
        bail!(INVALID_ARGUMENT_FOR_WIDTH_BUCKET_FUNCTION, "{fault}");
    }
    let rising = first.cmp(last);
    if operand.cmp(first) == rising {
        return ok(0);
    }
    let before = match operand {
        _ if operand.cmp(last) != rising => count,
        Value::Float(operand) => {
            let (first, last) = (first.float(), last.float());
            // Halving keeps the widest ranges finite.
            let unit = if (last - first).is_finite() { 1.0 } else { 2.0 };
            let part = (operand / unit - first / unit) / (last / unit - first / unit);
            ((count as f64 * part) as i64).min(count - 1)
        }
        _ => {
            let distance = operand.numeric().minus(first.numeric())?.times(&Numeric::from(count))?;
            let whole = distance.divide(&last.numeric().minus(first.numeric())?, 0, Rounding::Down)?;
            whole.to_i128().unwrap_or(0) as i64
        }
    };
    ok(i32::try_from(before + 1).map_err(|_| int_out_of_range(INT4))?)
}

fn by_thresholds(_: &Call, args: &[Value]) -> Result<Value> {
    let thresholds = args[1].array();
    if thresholds.dimensions().len() > 1 {
        bail!(ARRAY_SUBSCRIPT_ERROR, "thresholds must be one-dimensional array");
    }
    if thresholds.items().iter().any(Value::is_null) {
        return Err(error!(NULL_VALUE_NOT_ALLOWED, "thresholds array must not contain NULLs"));
    }
    ok(thresholds.items().partition_point(|threshold| *threshold <= args[0]))
}

pub(super) fn register(r: &mut Registry) {
    for ty in [FLOAT8, NUMERIC] {
        r.scalar("width_bucket", &[ty, ty, ty, INT4], INT4, equal_widths);
    }
    r.scalar("width_bucket", &[ANYCOMPATIBLE, ANYCOMPATIBLEARRAY], INT4, by_thresholds);
}
