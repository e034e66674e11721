//! The state and final functions that PostgreSQL offers to CREATE AGGREGATE. The built-in aggregates do not call them.

use super::statistics::Axis;
use crate::cast::int_out_of_range;
use crate::functions::{lasting, math::checked_float, ok, ty::*};
use crate::registry::Registry;
use crate::{Array, Call, Numeric, Result, Type, Value, bail};

const FLOATS: Type = FLOAT8.array();
const BIGINTS: Type = INT8.array();

fn state<const N: usize>(array: &Value) -> Result<&[Value; N]> {
    match <&[Value; N]>::try_from(array.array().items()) {
        Ok(items) if !items.iter().any(Value::is_null) => Ok(items),
        _ => bail!(INVALID_PARAMETER_VALUE, "the state of this aggregate must be an array of {N} numbers"),
    }
}

/// The count, the sum, and the sum of the squared distances from the mean.
fn moments(array: &Value) -> Result<[f64; 3]> {
    Ok(state(array)?.each_ref().map(Value::float))
}

fn from_moments(moments: [f64; 3]) -> Result<Value> {
    ok(Array::list(moments.map(Value::Float).into()))
}

fn add_float(_: &Call, args: &[Value]) -> Result<Value> {
    let [before, sum, squares] = moments(&args[0])?;
    let (count, mut axis) = (before + 1.0, Axis { sum, squares });
    axis.add(args[1].float(), count, |distance| distance * distance * (1.0 / (count * before)))?;
    from_moments([count, axis.sum, axis.squares])
}

fn combine_floats(_: &Call, args: &[Value]) -> Result<Value> {
    from_moments(match (moments(&args[0])?, moments(&args[1])?) {
        ([0.0, ..], only) | (only, [0.0, ..]) => only,
        ([m, a, aa], [n, b, bb]) => {
            let gap = a / m - b / n;
            [m + n, checked_float(a + b, &[a, b])?, checked_float(aa + bb + m * n * gap * gap / (m + n), &[aa, bb])?]
        }
    })
}

fn spread<const SAMPLE: bool, const ROOT: bool>(_: &Call, args: &[Value]) -> Result<Value> {
    let [count, _, squares] = moments(&args[0])?;
    let freedom = count - f64::from(u8::from(SAMPLE));
    ok((freedom > 0.0).then(|| squares / freedom).map(|variance| if ROOT { variance.sqrt() } else { variance }))
}

fn plus(a: i64, b: i64) -> Result<Value> {
    a.checked_add(b).map(Value::Int).ok_or_else(|| int_out_of_range(INT8))
}

/// Adds an integer to a count and a sum, or takes it out again.
fn tally<const SIGN: i64>(_: &Call, args: &[Value]) -> Result<Value> {
    let [count, sum] = state(&args[0])?;
    ok(Array::list(vec![plus(count.int(), SIGN)?, plus(sum.int(), SIGN * args[1].int())?]))
}

pub(super) fn register(r: &mut Registry) {
    r.scalar("float4_accum", &[FLOATS, FLOAT4], FLOATS, add_float);
    r.scalar("float8_accum", &[FLOATS, FLOAT8], FLOATS, add_float);
    r.scalar("float8_combine", &[FLOATS, FLOATS], FLOATS, combine_floats);
    r.scalar("float8_avg", &[FLOATS], FLOAT8, |_, a| {
        ok(moments(&a[0]).map(|[count, sum, _]| (count != 0.0).then(|| sum / count))?)
    });
    r.scalar("float8_var_pop", &[FLOATS], FLOAT8, spread::<false, false>);
    r.scalar("float8_var_samp", &[FLOATS], FLOAT8, spread::<true, false>);
    r.scalar("float8_stddev_pop", &[FLOATS], FLOAT8, spread::<false, true>);
    r.scalar("float8_stddev_samp", &[FLOATS], FLOAT8, spread::<true, true>);
    for ty in [INT2, INT4] {
        let name = |suffix: &str| lasting(ty.catalog_name() + suffix);
        r.scalar(name("_avg_accum"), &[BIGINTS, ty], BIGINTS, tally::<1>);
        r.scalar(name("_avg_accum_inv"), &[BIGINTS, ty], BIGINTS, tally::<-1>);
        r.scalar(name("_sum"), &[INT8, ty], INT8, |_, a| match a {
            [Value::Null, only] | [only, Value::Null] => Ok(only.clone()),
            _ => plus(a[0].int(), a[1].int()),
        })
        .takes_null();
    }
    r.scalar("int8_avg", &[BIGINTS], NUMERIC, |_, a| match state(&a[0])?.each_ref().map(Value::int) {
        [0, _] => Ok(Value::Null),
        [count, sum] => ok(Numeric::from(sum).divided_by(&count.into())?),
    });
    r.scalar("int8inc_any", &[INT8, ANY], INT8, |_, a| plus(a[0].int(), 1));
}
