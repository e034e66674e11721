//! Functions of `numeric`.

use num_bigint::BigInt;

use crate::functions::{ok, ty::*};
use crate::numeric::{Rounding, overflow};
use crate::registry::{Registry, ScalarFn};
use crate::{Numeric, Result, Value, bail};

/// Rounds to the scale in the second argument, or to an integer.
fn round(args: &[Value], rounding: Rounding) -> Result<Value> {
    ok(args[0].numeric().round(args.get(1).map_or(0, Value::int), rounding)?)
}

fn sign(number: &Numeric) -> Numeric {
    if number.is_nan() { Numeric::NAN } else { Numeric::from(number.cmp(&Numeric::ZERO) as i64) }
}

fn scale(number: &Numeric) -> Result<Value> {
    ok(number.is_finite().then(|| i64::from(number.scale())))
}

fn factorial(number: i64) -> Result<Value> {
    /// The factorial of the next has more digits than a numeric holds.
    const LARGEST: i64 = 32_177;
    match number {
        ..0 => bail!(NUMERIC_VALUE_OUT_OF_RANGE, "factorial of a negative number is undefined"),
        0..=LARGEST => ok(Numeric::try_from((2..=number).product::<BigInt>())?),
        _ => Err(overflow()),
    }
}

pub(super) fn register(r: &mut Registry) {
    let mut binary = |name, body: ScalarFn| _ = r.scalar(name, &[NUMERIC, NUMERIC], NUMERIC, body);
    binary("+ numeric_add", |_, a| ok(a[0].numeric().plus(a[1].numeric())?));
    binary("- numeric_sub", |_, a| ok(a[0].numeric().minus(a[1].numeric())?));
    binary("* numeric_mul", |_, a| ok(a[0].numeric().times(a[1].numeric())?));
    binary("/ numeric_div", |_, a| ok(a[0].numeric().divided_by(a[1].numeric())?));
    binary("% mod numeric_mod", |_, a| ok(a[0].numeric().modulo(a[1].numeric())?));
    binary("^ pow power numeric_power", |_, a| ok(a[0].numeric().power(a[1].numeric())?));
    binary("div", |_, a| ok(a[0].numeric().divide(a[1].numeric(), 0, Rounding::Down)?));
    binary("log", |_, a| ok(a[1].numeric().log(a[0].numeric())?));
    binary("gcd", |_, a| ok(a[0].numeric().gcd(a[1].numeric())?));
    binary("lcm", |_, a| ok(a[0].numeric().lcm(a[1].numeric())?));

    let mut unary = |name, body: ScalarFn| _ = r.scalar(name, &[NUMERIC], NUMERIC, body);
    unary("-", |_, a| ok(a[0].numeric().negated()));
    unary("+", |_, a| Ok(a[0].clone()));
    unary("@ abs", |_, a| ok(a[0].numeric().abs()));
    unary("sign", |_, a| ok(sign(a[0].numeric())));
    unary("ceil ceiling", |_, a| round(a, Rounding::Ceiling));
    unary("floor", |_, a| round(a, Rounding::Floor));
    unary("sqrt", |_, a| ok(a[0].numeric().sqrt()?));
    unary("exp", |_, a| ok(a[0].numeric().exp()?));
    unary("ln", |_, a| ok(a[0].numeric().ln()?));
    unary("log log10", |_, a| ok(a[0].numeric().log(&Numeric::from(10i64))?));
    unary("trim_scale", |_, a| ok(a[0].numeric().trim_scale()));
    unary("numeric_inc", |_, a| ok(a[0].numeric().plus(&Numeric::ONE)?));

    for args in [&[NUMERIC][..], &[NUMERIC, INT4]] {
        r.scalar("round", args, NUMERIC, |_, a| round(a, Rounding::Nearest));
        r.scalar("trunc", args, NUMERIC, |_, a| round(a, Rounding::Down));
    }
    r.scalar("scale", &[NUMERIC], INT4, |_, a| scale(a[0].numeric()));
    r.scalar("min_scale", &[NUMERIC], INT4, |_, a| scale(&a[0].numeric().trim_scale()));
    r.scalar("factorial", &[INT8], NUMERIC, |_, a| factorial(a[0].int()));
}
