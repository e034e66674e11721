//! Roots, logarithms and powers.
//!
//! Each is worked out in fixed point with [`GUARD`] spare digits and then rounded to the scale that PostgreSQL picks.

use std::f64::consts::{LN_10, LOG10_E};
use std::sync::LazyLock;

use num_bigint::BigInt;
use num_integer::Integer;
use num_traits::{ToPrimitive, Zero};

use super::decimal::power_of_ten;
use super::{Decimal, MAX_INEXACT_SCALE, MAX_WHOLE_DIGITS, MIN_SIGNIFICANT_DIGITS};
use super::{Numeric, Rounding, division_by_zero, overflow};
use crate::{Result, bail};

const GUARD: i64 = 24;
/// Beyond this, `exp` overflows or is zero.
const MAX_EXP_ARGUMENT: f64 = 6000.0;

fn rounded(number: Decimal, scale: i64) -> Result<Numeric> {
    Numeric::from_decimal(number.rescale(scale, Rounding::Nearest))
}

/// The logarithm of a number from 1 to 10, both with this many bits after the point.
fn binary_ln(x: BigInt, bits: u64) -> BigInt {
    // Roots bring the argument close to 1, where ln(x) = 2 atanh((x - 1) / (x + 1)) converges quickly.
    let roots = (bits / 100).clamp(2, 16);
    let (x, one) = ((0..roots).fold(x, |x, _| (x << bits).sqrt()), BigInt::from(1) << bits);
    let mut power = ((&x - &one) << bits) / (x + one);
    let square = (&power * &power) >> bits;
    let (mut sum, mut n) = (BigInt::ZERO, 1u32);
    while !power.is_zero() {
        sum += &power / n;
        power = (power * &square) >> bits;
        n += 2;
    }
    sum << (roots + 1)
}

/// The logarithm of a positive number, good to `scale` digits after the point.
fn ln(number: Decimal, scale: i64) -> Decimal {
    const KEPT_BITS: u64 = 512;
    static LN_TEN: LazyLock<BigInt> = LazyLock::new(|| binary_ln(BigInt::from(10) << KEPT_BITS, KEPT_BITS));
    let scale = scale.max(0) + GUARD;
    let (one, bits, exponent) = (power_of_ten(scale), scale as u64 * 10 / 3 + 1, number.exponent());
    let mut result = binary_ln((number.rescale(scale - exponent, Rounding::Down).coefficient << bits) / &one, bits);
    if exponent != 0 {
        let ln_ten =
            if bits <= KEPT_BITS { &*LN_TEN >> (KEPT_BITS - bits) } else { binary_ln(BigInt::from(10) << bits, bits) };
        result += ln_ten * exponent;
    }
    Decimal::new((result * one) >> bits, scale)
}

/// Good to `scale` digits after the point, for an argument up to about [`MAX_EXP_ARGUMENT`].
fn exp(argument: Decimal, whole_digits: f64, scale: i64) -> Decimal {
    const HALVINGS: u32 = 20;
    let scale = scale + whole_digits.max(0.0) as i64 + GUARD;
    let one = power_of_ten(scale);
    let x = argument.rescale(scale, Rounding::Down).coefficient >> HALVINGS;
    let (mut sum, mut term, mut n) = (BigInt::ZERO, one.clone(), 1u32);
    while !term.is_zero() {
        sum += &term;
        term = term * &x / &one / n;
        n += 1;
    }
    Decimal::new((0..HALVINGS).fold(sum, |x, _| &x * &x / &one), scale)
}

fn approximate(number: &Decimal) -> f64 {
    let size = if number.is_zero() { 0.0 } else { 10f64.powf(number.log10()) };
    if number.is_negative() { -size } else { size }
}

/// `base` to a whole power, by squaring, keeping `digits` significant digits along the way.
fn whole_power(mut base: Decimal, mut exponent: u32, digits: i64) -> Decimal {
    let shorten = |number: Decimal| {
        let scale = number.scale - (number.digits_at_least() - digits).max(0);
        number.rescale(scale, Rounding::Nearest)
    };
    let mut result = Decimal::new(1, 0);
    while exponent > 0 {
        if exponent & 1 == 1 {
            result = shorten(result.times(&base));
        }
        exponent >>= 1;
        if exponent > 0 {
            base = shorten(base.times(&base));
        }
    }
    result
}

impl Numeric {
    pub(crate) fn sqrt(&self) -> Result<Numeric> {
        self.sqrt_at(Numeric::inexact_scale(self.leading_group().0 * 2 + 1, &[self]))
    }

    pub(crate) fn sqrt_at(&self, scale: i64) -> Result<Numeric> {
        if self.is_negative() {
            bail!(INVALID_ARGUMENT_FOR_POWER_FUNCTION, "cannot take square root of a negative number");
        }
        let Some(number) = self.decimal() else { return Ok(self.clone()) };
        rounded(Decimal::new(number.rescale(2 * (scale + 1), Rounding::Down).coefficient.sqrt(), scale + 1), scale)
    }

    pub(crate) fn exp(&self) -> Result<Numeric> {
        let Some(number) = self.decimal() else {
            return Ok(if self.is_negative() { Numeric::ZERO } else { self.clone() });
        };
        let argument = self.to_f64();
        let digits = argument.clamp(-MAX_EXP_ARGUMENT, MAX_EXP_ARGUMENT) * LOG10_E;
        let scale = Numeric::inexact_scale(digits as i64, &[self]);
        match argument {
            MAX_EXP_ARGUMENT.. => Err(overflow()),
            _ if argument <= -MAX_EXP_ARGUMENT => Ok(Numeric::scaled(0, scale as u16)),
            _ => rounded(exp(number, digits, scale), scale),
        }
    }

    fn check_logarithm(&self) -> Result<()> {
        if self.is_zero() {
            bail!(INVALID_ARGUMENT_FOR_LOG, "cannot take logarithm of zero");
        }
        if self.is_negative() {
            bail!(INVALID_ARGUMENT_FOR_LOG, "cannot take logarithm of a negative number");
        }
        Ok(())
    }

    /// About the power of ten of the first digit of this positive number's logarithm.
    fn ln_exponent(&self) -> Result<i64> {
        if (Numeric::scaled(9, 1)..=Numeric::scaled(11, 1)).contains(self) {
            return Ok(self.minus(&Numeric::ONE)?.exponent().unwrap_or(0));
        }
        Ok(self.decimal().map_or(0, |number| (number.log10() * LN_10).abs().log10() as i64))
    }

    pub(crate) fn ln(&self) -> Result<Numeric> {
        self.check_logarithm()?;
        let Some(number) = self.decimal() else { return Ok(self.clone()) };
        let scale = Numeric::inexact_scale(self.ln_exponent()?, &[self]);
        rounded(ln(number, scale), scale)
    }

    pub(crate) fn log(&self, base: &Numeric) -> Result<Numeric> {
        if self.is_nan() || base.is_nan() {
            return Ok(Numeric::NAN);
        }
        base.check_logarithm()?;
        self.check_logarithm()?;
        let (number, base_number) = match (self.decimal(), base.decimal()) {
            (Some(number), Some(base)) => (number, base),
            (Some(_), None) => return Ok(Numeric::ZERO),
            (None, Some(_)) => return Ok(self.clone()),
            (None, None) => return Ok(Numeric::NAN),
        };
        if *base == Numeric::ONE {
            return Err(division_by_zero());
        }
        let base_exponent = base.ln_exponent()?;
        let scale = Numeric::inexact_scale(self.ln_exponent()? - base_exponent, &[self, base]);
        let working = scale + 2 * (-base_exponent).max(0) + 8;
        Numeric::from_decimal(ln(number, working).divide(ln(base_number, working), scale, Rounding::Nearest))
    }

    pub(crate) fn power(&self, exponent: &Numeric) -> Result<Numeric> {
        if self.is_nan() || exponent.is_nan() {
            return Ok(if exponent.is_zero() || *self == Numeric::ONE { Numeric::ONE } else { Numeric::NAN });
        }
        if self.is_zero() && exponent.is_negative() {
            bail!(INVALID_ARGUMENT_FOR_POWER_FUNCTION, "zero raised to a negative power is undefined");
        }
        let integral = exponent.is_integral();
        if self.is_negative() && !integral {
            bail!(
                INVALID_ARGUMENT_FOR_POWER_FUNCTION,
                "a negative number raised to a non-integer power yields a complex result"
            );
        }
        let whole = exponent.decimal().filter(|_| integral).map(|number| number.rescale(0, Rounding::Down).coefficient);
        let negative = self.is_negative() && whole.as_ref().is_some_and(Integer::is_odd);
        let (Some(base), Some(power)) = (self.abs().decimal(), exponent.decimal()) else {
            return Ok(match self.abs().cmp(&Numeric::ONE) {
                size if size.is_eq() || exponent.is_zero() => Numeric::ONE,
                size if size.is_gt() != exponent.is_negative() => Numeric::infinity(negative),
                _ => Numeric::ZERO,
            });
        };
        let size = match whole.and_then(|whole| whole.to_i32()) {
            Some(whole) => self.small_power(base, whole, exponent)?,
            None if self.is_zero() => Numeric::scaled(0, MIN_SIGNIFICANT_DIGITS as u16),
            None => self.general_power(base, &power, exponent)?,
        };
        Ok(if negative { size.negated() } else { size })
    }

    fn small_power(&self, base: Decimal, whole: i32, exponent: &Numeric) -> Result<Numeric> {
        let digits = if base.is_zero() { 0.0 } else { base.log10() * f64::from(whole) };
        if digits > MAX_WHOLE_DIGITS as f64 {
            return Err(overflow());
        }
        if digits + 1.0 < -MAX_INEXACT_SCALE as f64 {
            return Ok(Numeric::scaled(0, MAX_INEXACT_SCALE as u16));
        }
        let scale = Numeric::inexact_scale(digits as i64, &[self, exponent]);
        let power = whole_power(base, whole.unsigned_abs(), (digits as i64 + scale).max(0) + GUARD);
        rounded(if whole < 0 { Decimal::new(1, 0).divide(power, scale, Rounding::Nearest) } else { power }, scale)
    }

    fn general_power(&self, base: Decimal, power: &Decimal, exponent: &Numeric) -> Result<Numeric> {
        let estimate = match self.abs() {
            size if size == Numeric::ONE => 0.0,
            size => approximate(&ln(base.clone(), -size.ln_exponent()?).times(power)),
        };
        if estimate.abs() >= MAX_EXP_ARGUMENT {
            return if estimate > 0.0 { Err(overflow()) } else { Ok(Numeric::scaled(0, MAX_INEXACT_SCALE as u16)) };
        }
        let digits = estimate * LOG10_E;
        let scale = Numeric::inexact_scale(digits as i64, &[self, exponent]);
        if estimate == 0.0 {
            return rounded(Decimal::new(1, 0), scale);
        }
        let working = scale + digits.max(0.0) as i64 + power.exponent().max(0);
        rounded(exp(ln(base, working).times(power), digits, scale), scale)
    }
}
