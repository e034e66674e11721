//! Floats. A `float4` operation is done in 64 bits and rounded once more, which gives the same result.

use crate::cast::narrow_float;
use crate::functions::{compare::pair_name, lasting, ok, ty::*};
use crate::numeric::division_by_zero;
use crate::registry::{Registry, ScalarFn};
use crate::{Call, Result, Value, bail};

/// Refuses an infinite result of finite operands.
#[inline]
pub(in crate::functions) fn checked(result: f64, operands: &[f64]) -> Result<f64> {
    if result.is_infinite() && operands.iter().all(|operand| operand.is_finite()) {
        bail!(NUMERIC_VALUE_OUT_OF_RANGE, "value out of range: overflow");
    }
    Ok(result)
}

/// Also refuses a zero, unless an operand is zero or infinite.
fn checked_product(result: f64, operands: &[f64]) -> Result<f64> {
    if result == 0.0 && operands.iter().all(|&operand| operand != 0.0 && operand.is_finite()) {
        bail!(NUMERIC_VALUE_OUT_OF_RANGE, "value out of range: underflow");
    }
    checked(result, operands)
}

#[inline]
fn binary(call: &Call, args: &[Value], operation: impl Fn(f64, f64) -> Result<f64>) -> Result<Value> {
    let result = operation(args[0].float(), args[1].float())?;
    ok(if call.result == FLOAT4 { narrow_float(result)? } else { result })
}

fn divide(x: f64, y: f64) -> Result<f64> {
    if y == 0.0 && !x.is_nan() { Err(division_by_zero()) } else { checked_product(x / y, &[x, y]) }
}

fn power(x: f64, y: f64) -> Result<f64> {
    if x == 0.0 && y < 0.0 {
        bail!(INVALID_ARGUMENT_FOR_POWER_FUNCTION, "zero raised to a negative power is undefined");
    }
    if x < 0.0 && y.floor() != y && !y.is_nan() {
        bail!(
            INVALID_ARGUMENT_FOR_POWER_FUNCTION,
            "a negative number raised to a non-integer power yields a complex result"
        );
    }
    checked_product(x.powf(y), &[x, y])
}

fn logarithm_operand(value: &Value) -> Result<f64> {
    match value.float() {
        0.0 => bail!(INVALID_ARGUMENT_FOR_LOG, "cannot take logarithm of zero"),
        ..0.0 => bail!(INVALID_ARGUMENT_FOR_LOG, "cannot take logarithm of a negative number"),
        x => Ok(x),
    }
}

fn square_root(x: f64) -> Result<Value> {
    if x < 0.0 {
        bail!(INVALID_ARGUMENT_FOR_POWER_FUNCTION, "cannot take square root of a negative number");
    }
    ok(x.sqrt())
}

fn gamma(x: f64) -> Result<Value> {
    match libm::tgamma(x) {
        // The poles, and minus infinity.
        result if !x.is_nan() && result.is_nan() => ok(checked(f64::INFINITY, &[])?),
        result => ok(checked_product(result, &[x])?),
    }
}

pub(super) fn register(r: &mut Registry) {
    let arithmetic: [(&str, &str, ScalarFn); 4] = [
        ("+", "pl", |call, a| binary(call, a, |x, y| checked(x + y, &[x, y]))),
        ("-", "mi", |call, a| binary(call, a, |x, y| checked(x - y, &[x, y]))),
        ("*", "mul", |call, a| binary(call, a, |x, y| checked_product(x * y, &[x, y]))),
        ("/", "div", |call, a| binary(call, a, divide)),
    ];
    for ty in [FLOAT4, FLOAT8] {
        for other in [FLOAT4, FLOAT8] {
            for (symbol, suffix, body) in arithmetic {
                let name = lasting(format!("{symbol} {}{suffix}", pair_name(ty, other)));
                r.scalar(name, &[ty, other], if ty == other { ty } else { FLOAT8 }, body);
            }
        }
        r.scalar("-", &[ty], ty, |_, a| ok(-a[0].float()));
        r.scalar("+", &[ty], ty, |_, a| ok(a[0].float()));
        r.scalar("@ abs", &[ty], ty, |_, a| ok(a[0].float().abs()));
    }
    r.scalar("^ pow power dpow", &[FLOAT8, FLOAT8], FLOAT8, |call, a| binary(call, a, power));
    r.scalar("pi", &[], FLOAT8, |_, _| ok(std::f64::consts::PI));

    const RADIANS_PER_DEGREE: f64 = std::f64::consts::PI / 180.0;
    let mut unary = |name, body: ScalarFn| _ = r.scalar(name, &[FLOAT8], FLOAT8, body);
    unary("|/ sqrt dsqrt", |_, a| square_root(a[0].float()));
    unary("||/ cbrt dcbrt", |_, a| ok(a[0].float().cbrt()));
    unary("ceil ceiling", |_, a| ok(a[0].float().ceil()));
    unary("floor", |_, a| ok(a[0].float().floor()));
    unary("round dround", |_, a| ok(a[0].float().round_ties_even()));
    unary("trunc dtrunc", |_, a| ok(a[0].float().trunc()));
    unary("sign", |_, a| ok(f64::from(i8::from(a[0].float() > 0.0) - i8::from(a[0].float() < 0.0))));
    unary("exp dexp", |_, a| ok(checked_product(a[0].float().exp(), &[a[0].float()])?));
    unary("ln dlog1", |_, a| ok(logarithm_operand(&a[0])?.ln()));
    unary("log log10 dlog10", |_, a| ok(logarithm_operand(&a[0])?.log10()));
    unary("degrees", |_, a| ok(divide(a[0].float(), RADIANS_PER_DEGREE)?));
    unary("radians", |_, a| ok(checked_product(a[0].float() * RADIANS_PER_DEGREE, &[a[0].float()])?));
    unary("erf", |_, a| ok(libm::erf(a[0].float())));
    unary("erfc", |_, a| ok(libm::erfc(a[0].float())));
    unary("gamma", |_, a| gamma(a[0].float()));
    unary("lgamma", |_, a| ok(checked(libm::lgamma(a[0].float()), &[a[0].float()])?));
}
