//! Random numbers from the connection's generator, which is not fit for secrets.

use num_bigint::BigInt;

use crate::functions::{ok, ty::*};
use crate::numeric::Decimal;
use crate::registry::Registry;
use crate::{Call, Numeric, Result, Value, bail, codec};

/// From 0 up to but not including 1.
fn fraction(call: &Call) -> f64 {
    (call.cx.random().next() >> 11) as f64 / (1u64 << 53) as f64
}

/// A number below `count`, which is at most 2 to the 64.
pub(in crate::functions) fn below(call: &Call, count: u128) -> u64 {
    fastrand::Rng::with_seed(call.cx.random().next()).u128(..count) as u64
}

fn check_bounds(args: &[Value]) -> Result<()> {
    if args[0] > args[1] {
        bail!(INVALID_PARAMETER_VALUE, "lower bound must be less than or equal to upper bound");
    }
    Ok(())
}

fn integer_between(call: &Call, args: &[Value]) -> Result<Value> {
    check_bounds(args)?;
    let (low, high) = (args[0].int(), args[1].int());
    ok(low.wrapping_add_unsigned(below(call, u128::from(high.abs_diff(low)) + 1)))
}

fn numeric_between(call: &Call, args: &[Value]) -> Result<Value> {
    let bound = |number: &Numeric, which: &str| match number.decimal() {
        Some(finite) => Ok(finite),
        None => bail!(
            INVALID_PARAMETER_VALUE,
            "{which} bound cannot be {}",
            if number.is_nan() { "NaN" } else { "infinity" }
        ),
    };
    let (low, high, scale) = bound(args[0].numeric(), "lower")?.align(bound(args[1].numeric(), "upper")?);
    check_bounds(args)?;
    let count: BigInt = high - &low + 1;
    // The spare bits make the bias of the remainder too small to find.
    let bits = (0..count.bits() / 64 + 3).fold(BigInt::ZERO, |bits, _| (bits << 64) + call.cx.random().next());
    ok(Numeric::from_decimal(Decimal::new(low + bits % count, scale))?)
}

fn normal(call: &Call, args: &[Value]) -> Result<Value> {
    let standard = (-2.0 * (1.0 - fraction(call)).ln()).sqrt() * (std::f64::consts::TAU * fraction(call)).sin();
    ok(args[0].float() + args[1].float() * standard)
}

fn set_seed(call: &Call, args: &[Value]) -> Result<Value> {
    if !(-1.0..=1.0).contains(&args[0].float()) {
        let seed = codec::float::brief(args[0].float());
        bail!(INVALID_PARAMETER_VALUE, "setseed parameter {seed} is out of allowed range [-1,1]");
    }
    call.cx.random().restart(args[0].float().to_bits());
    Ok(Value::VOID)
}

pub(super) fn register(r: &mut Registry) {
    r.scalar("random", &[], FLOAT8, |call, _| ok(fraction(call))).volatile();
    for ty in [INT4, INT8] {
        r.scalar("random", &[ty, ty], ty, integer_between).named(&["min", "max"]).volatile();
    }
    r.scalar("random", &[NUMERIC, NUMERIC], NUMERIC, numeric_between).named(&["min", "max"]).volatile();
    r.scalar("random_normal", &[FLOAT8, FLOAT8], FLOAT8, normal)
        .named(&["mean", "stddev"])
        .defaults(&["0", "1"])
        .volatile();
    r.scalar("setseed", &[FLOAT8], VOID, set_seed).volatile();
}
