//! Circular and hyperbolic functions. Those in degrees are exact at multiples of 30 and 45.

use crate::functions::{ok, ty::*};
use crate::registry::{Registry, ScalarFn};
use crate::{Result, Value, bail};

fn within(value: &Value, low: f64, high: f64) -> Result<f64> {
    if value.float() < low || value.float() > high {
        bail!(NUMERIC_VALUE_OUT_OF_RANGE, "input is out of range");
    }
    Ok(value.float())
}

fn angle(value: &Value) -> Result<f64> {
    within(value, f64::MIN, f64::MAX)
}

/// Up to 30 degrees. Dividing by the library's own value at 30 makes that point exact.
fn low_sine(degrees: f64) -> f64 {
    degrees.to_radians().sin() / 30f64.to_radians().sin() / 2.0
}

/// Up to 60 degrees.
fn low_cosine(degrees: f64) -> f64 {
    1.0 - (1.0 - degrees.to_radians().cos()) / (1.0 - 60f64.to_radians().cos()) / 2.0
}

/// The sine and cosine of any angle in degrees.
fn sine_and_cosine(value: &Value) -> Result<(f64, f64)> {
    let turn = angle(value)? % 360.0;
    let (mut x, mut sine_sign, mut cosine_sign) = (turn.abs(), turn.signum(), 1.0);
    if x > 180.0 {
        (x, sine_sign) = (360.0 - x, -sine_sign);
    }
    if x > 90.0 {
        (x, cosine_sign) = (180.0 - x, -1.0);
    }
    let sine = if x <= 30.0 { low_sine(x) } else { low_cosine(90.0 - x) };
    let cosine = if x <= 60.0 { low_cosine(x) } else { low_sine(90.0 - x) };
    Ok((sine_sign * sine, cosine_sign * cosine))
}

/// A tangent or cotangent that is exactly 1 at 45 degrees, and never minus zero.
fn ratio(dividend: f64, divisor: f64) -> Result<Value> {
    let (sine, cosine) = sine_and_cosine(&Value::Float(45.0))?;
    ok(dividend / divisor / (sine / cosine) + 0.0)
}

/// The arc sine and arc cosine in degrees, of the size of `x`.
fn arcs(x: f64) -> (f64, f64) {
    if x.abs() <= 0.5 {
        let arc = x.abs().asin() / 0.5f64.asin() * 30.0;
        (arc, 90.0 - arc)
    } else {
        let arc = x.abs().acos() / 0.5f64.acos() * 60.0;
        (90.0 - arc, arc)
    }
}

fn tangent_degrees(radians: f64) -> Result<Value> {
    ok(radians / 1f64.atan() * 45.0)
}

pub(super) fn register(r: &mut Registry) {
    r.scalar("atan2", &[FLOAT8, FLOAT8], FLOAT8, |_, a| ok(a[0].float().atan2(a[1].float())));
    r.scalar("atan2d", &[FLOAT8, FLOAT8], FLOAT8, |_, a| tangent_degrees(a[0].float().atan2(a[1].float())));
    let mut unary = |name, body: ScalarFn| _ = r.scalar(name, &[FLOAT8], FLOAT8, body);
    unary("sin", |_, a| ok(angle(&a[0])?.sin()));
    unary("cos", |_, a| ok(angle(&a[0])?.cos()));
    unary("tan", |_, a| ok(angle(&a[0])?.tan()));
    unary("cot", |_, a| ok(1.0 / angle(&a[0])?.tan()));
    unary("asin", |_, a| ok(within(&a[0], -1.0, 1.0)?.asin()));
    unary("acos", |_, a| ok(within(&a[0], -1.0, 1.0)?.acos()));
    unary("atan", |_, a| ok(a[0].float().atan()));
    unary("sind", |_, a| ok(sine_and_cosine(&a[0])?.0));
    unary("cosd", |_, a| ok(sine_and_cosine(&a[0])?.1));
    unary("tand", |_, a| sine_and_cosine(&a[0]).and_then(|(sine, cosine)| ratio(sine, cosine)));
    unary("cotd", |_, a| sine_and_cosine(&a[0]).and_then(|(sine, cosine)| ratio(cosine, sine)));
    unary("asind", |_, a| ok(arcs(within(&a[0], -1.0, 1.0)?).0.copysign(a[0].float())));
    unary("acosd", |_, a| {
        let (sine, cosine) = arcs(within(&a[0], -1.0, 1.0)?);
        ok(if a[0].float() >= 0.0 { cosine } else { 90.0 + sine })
    });
    unary("atand", |_, a| tangent_degrees(a[0].float().atan()));
    unary("sinh", |_, a| ok(a[0].float().sinh()));
    unary("cosh", |_, a| ok(a[0].float().cosh()));
    unary("tanh", |_, a| ok(a[0].float().tanh()));
    unary("asinh", |_, a| ok(libm::asinh(a[0].float())));
    unary("acosh", |_, a| ok(libm::acosh(within(&a[0], 1.0, f64::INFINITY)?)));
    unary("atanh", |_, a| ok(libm::atanh(within(&a[0], -1.0, 1.0)?)));
}
