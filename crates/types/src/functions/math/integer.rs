//! Integers. All are held in 64 bits; an operation checks that its result fits the result's type.

use num_integer::Integer;

use crate::cast::int_out_of_range;
use crate::codec::number::fits;
use crate::functions::{compare::pair_name, lasting, ok, ty::*};
use crate::numeric::division_by_zero;
use crate::registry::{Registry, ScalarFn};
use crate::{Call, Result, Value};

#[inline]
fn checked(call: &Call, number: Option<i64>) -> Result<Value> {
    match number {
        Some(number) if fits(number, call.result.kind()) => Ok(Value::Int(number)),
        _ => Err(int_out_of_range(call.result)),
    }
}

#[inline]
fn divisor(value: &Value) -> Result<i64> {
    if value.int() == 0 { Err(division_by_zero()) } else { Ok(value.int()) }
}

/// Drops the bits that the result's type has no room for.
fn wrapped(call: &Call, number: i64) -> Result<Value> {
    let unused = 64 - 8 * call.result.length();
    ok(number << unused >> unused)
}

/// As the processor does, a shift looks only at the low bits of its count.
fn shift_count(call: &Call, count: &Value) -> i64 {
    count.int() & if call.result == INT8 { 63 } else { 31 }
}

fn wide(value: &Value) -> i128 {
    value.int().into()
}

/// The bits of the argument, as many as its type has.
fn unsigned(call: &Call, value: &Value) -> u64 {
    if call.arg_types[0].is(INT4) { (value.int() as u32).into() } else { value.int() as u64 }
}

pub(super) fn register(r: &mut Registry) {
    let arithmetic: [(&str, &str, ScalarFn); 4] = [
        ("+", "pl", |call, a| checked(call, a[0].int().checked_add(a[1].int()))),
        ("-", "mi", |call, a| checked(call, a[0].int().checked_sub(a[1].int()))),
        ("*", "mul", |call, a| checked(call, a[0].int().checked_mul(a[1].int()))),
        ("/", "div", |call, a| checked(call, a[0].int().checked_div(divisor(&a[1])?))),
    ];
    for ty in INTEGERS {
        for other in INTEGERS {
            let wider = if ty.length() > other.length() { ty } else { other };
            for (symbol, suffix, body) in arithmetic {
                r.scalar(lasting(format!("{symbol} {}{suffix}", pair_name(ty, other))), &[ty, other], wider, body);
            }
        }
        let name = |names: &str, suffix: &str| lasting(format!("{names} {}{suffix}", ty.catalog_name()));
        r.scalar(name("% mod", "mod"), &[ty, ty], ty, |_, a| ok(a[0].int().wrapping_rem(divisor(&a[1])?)));
        r.scalar(name("-", "um"), &[ty], ty, |call, a| checked(call, a[0].int().checked_neg()));
        r.scalar(name("+", "up"), &[ty], ty, |_, a| ok(a[0].int()));
        r.scalar(name("@ abs", "abs"), &[ty], ty, |call, a| checked(call, a[0].int().checked_abs()));
        r.scalar(name("&", "and"), &[ty, ty], ty, |_, a| ok(a[0].int() & a[1].int()));
        r.scalar(name("|", "or"), &[ty, ty], ty, |_, a| ok(a[0].int() | a[1].int()));
        r.scalar(name("#", "xor"), &[ty, ty], ty, |_, a| ok(a[0].int() ^ a[1].int()));
        r.scalar(name("~", "not"), &[ty], ty, |_, a| ok(!a[0].int()));
        r.scalar(name("<<", "shl"), &[ty, INT4], ty, |call, a| wrapped(call, a[0].int() << shift_count(call, &a[1])));
        r.scalar(name(">>", "shr"), &[ty, INT4], ty, |call, a| ok(a[0].int() >> shift_count(call, &a[1])));
        let name = |suffix: &str| lasting(ty.catalog_name() + suffix);
        r.scalar(name("larger"), &[ty, ty], ty, |_, a| ok(a[0].int().max(a[1].int())));
        r.scalar(name("smaller"), &[ty, ty], ty, |_, a| ok(a[0].int().min(a[1].int())));
    }
    for ty in [INT4, INT8] {
        r.scalar("gcd", &[ty, ty], ty, |call, a| checked(call, wide(&a[0]).gcd(&wide(&a[1])).try_into().ok()));
        r.scalar("lcm", &[ty, ty], ty, |call, a| checked(call, wide(&a[0]).lcm(&wide(&a[1])).try_into().ok()));
        r.scalar("to_bin", &[ty], TEXT, |call, a| ok(format!("{:b}", unsigned(call, &a[0]))));
        r.scalar("to_oct", &[ty], TEXT, |call, a| ok(format!("{:o}", unsigned(call, &a[0]))));
        r.scalar("to_hex", &[ty], TEXT, |call, a| ok(format!("{:x}", unsigned(call, &a[0]))));
    }
    r.scalar("int4inc", &[INT4], INT4, |call, a| checked(call, a[0].int().checked_add(1)));
    r.scalar("int8inc", &[INT8], INT8, |call, a| checked(call, a[0].int().checked_add(1)));
}
