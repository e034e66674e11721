//! The four operations, rounding and their kin.

use num_bigint::BigInt;
use num_traits::{Signed, Zero};

use super::{Decimal, MAX_INEXACT_SCALE, MAX_SCALE, MAX_WHOLE_DIGITS, MIN_SIGNIFICANT_DIGITS};
use super::{Numeric, Repr, Rounding, division_by_zero};
use crate::Result;

impl Numeric {
    pub fn negated(&self) -> Numeric {
        match &self.0 {
            Repr::Small { coefficient, scale } => Numeric::wide(-i128::from(*coefficient), *scale),
            Repr::Large(number) => {
                Numeric::from_decimal(Decimal::new(-&number.coefficient, number.scale)).expect("the size is the same")
            }
            Repr::NaN => Numeric::NAN,
            _ => Numeric::infinity(!self.is_negative()),
        }
    }

    pub fn abs(&self) -> Numeric {
        if self.is_negative() { self.negated() } else { self.clone() }
    }

    pub fn plus(&self, other: &Numeric) -> Result<Numeric> {
        if let Some((a, b, scale)) = self.aligned(other) {
            return Ok(Numeric::wide(a + b, scale));
        }
        match (self.decimal(), other.decimal()) {
            (Some(a), Some(b)) => {
                let (a, b, scale) = a.align(b);
                Numeric::from_decimal(Decimal::new(a + b, scale))
            }
            (Some(_), None) => Ok(other.clone()),
            (None, Some(_)) => Ok(self.clone()),
            (None, None) => Ok(if self == other { self.clone() } else { Numeric::NAN }),
        }
    }

    pub fn minus(&self, other: &Numeric) -> Result<Numeric> {
        self.plus(&other.negated())
    }

    pub fn times(&self, other: &Numeric) -> Result<Numeric> {
        if let (Some((a, a_scale)), Some((b, b_scale))) = (self.small(), other.small())
            && i64::from(a_scale + b_scale) <= MAX_SCALE
        {
            return Ok(Numeric::wide(i128::from(a) * i128::from(b), a_scale + b_scale));
        }
        match (self.decimal(), other.decimal()) {
            (Some(a), Some(b)) => {
                Numeric::from_decimal(a.times(&b).rescale((a.scale + b.scale).min(MAX_SCALE), Rounding::Nearest))
            }
            _ if self.is_nan() || other.is_nan() || self.is_zero() || other.is_zero() => Ok(Numeric::NAN),
            _ => Ok(Numeric::infinity(self.is_negative() != other.is_negative())),
        }
    }

    /// The place and value of the first group of four digits, counting groups from the point.
    pub(super) fn leading_group(&self) -> (i64, i128) {
        let Some(exponent) = self.exponent() else { return (0, 0) };
        let place = exponent.div_euclid(4);
        let drop = i64::from(self.scale()) + place * 4;
        let group = match self.small() {
            Some((number, _)) if drop >= 0 => i128::from(number) / 10i128.pow(drop as u32),
            Some((number, _)) => i128::from(number) * 10i128.pow(-drop as u32),
            None => self
                .decimal()
                .and_then(|number| i128::try_from(number.rescale(-place * 4, Rounding::Down).coefficient).ok())
                .unwrap_or(0),
        };
        (place, group.abs())
    }

    /// PostgreSQL estimates a quotient's size from groups of four digits, and the scale that clients see follows.
    pub(crate) fn quotient_scale(&self, divisor: &Numeric) -> i64 {
        let ((place, group), (divisor_place, divisor_group)) = (self.leading_group(), divisor.leading_group());
        let quotient_place = place - divisor_place - i64::from(group <= divisor_group);
        Numeric::inexact_scale(quotient_place * 4, &[self, divisor])
    }

    /// The scale for an inexact result whose first digit has about this power of ten.
    pub(super) fn inexact_scale(exponent: i64, inputs: &[&Numeric]) -> i64 {
        let shown = inputs.iter().map(|input| i64::from(input.scale())).max().unwrap_or(0);
        (MIN_SIGNIFICANT_DIGITS - exponent).max(shown).min(MAX_INEXACT_SCALE)
    }

    pub fn divided_by(&self, divisor: &Numeric) -> Result<Numeric> {
        self.divide(divisor, self.quotient_scale(divisor), Rounding::Nearest)
    }

    pub(crate) fn divide(&self, divisor: &Numeric, scale: i64, rounding: Rounding) -> Result<Numeric> {
        if self.is_nan() || divisor.is_nan() {
            return Ok(Numeric::NAN);
        }
        if divisor.is_zero() {
            return Err(division_by_zero());
        }
        if let Some((a, b, _)) = self.aligned(divisor)
            && let Some(a) = 10i128.checked_pow(scale as u32).and_then(|factor| a.checked_mul(factor))
        {
            return Ok(Numeric::wide(rounding.divide(&a, &b), scale as u16));
        }
        match (self.decimal(), divisor.decimal()) {
            (Some(a), Some(b)) => Numeric::from_decimal(a.divide(b, scale, rounding)),
            (Some(_), None) => Ok(Numeric::ZERO),
            (None, Some(_)) => Ok(Numeric::infinity(self.is_negative() != divisor.is_negative())),
            (None, None) => Ok(Numeric::NAN),
        }
    }

    pub fn modulo(&self, divisor: &Numeric) -> Result<Numeric> {
        if divisor.is_zero() && !self.is_nan() {
            return Err(division_by_zero());
        }
        if let Some((a, b, scale)) = self.aligned(divisor) {
            return Ok(Numeric::wide(a % b, scale));
        }
        match (self.decimal(), divisor.decimal()) {
            (Some(a), Some(b)) => {
                let (a, b, scale) = a.align(b);
                Numeric::from_decimal(Decimal::new(a % b, scale))
            }
            (Some(_), None) if divisor.is_infinite() => Ok(self.clone()),
            _ => Ok(Numeric::NAN),
        }
    }

    /// A negative `scale` rounds to tens, hundreds and so on.
    pub(crate) fn round(&self, scale: i64, rounding: Rounding) -> Result<Numeric> {
        if scale == self.scale().into() {
            return Ok(self.clone());
        }
        let scale = scale.clamp(-MAX_WHOLE_DIGITS - 1, MAX_SCALE);
        if let Some((coefficient, own)) = self.small()
            && scale >= 0
            && let Some(factor) = 10i64.checked_pow(scale.abs_diff(own.into()) as u32)
        {
            let (coefficient, factor) = (i128::from(coefficient), i128::from(factor));
            let exact = scale >= own.into();
            let rounded = if exact { coefficient * factor } else { rounding.divide(&coefficient, &factor) };
            return Ok(Numeric::wide(rounded, scale as u16));
        }
        self.decimal().map_or(Ok(self.clone()), |number| Numeric::from_decimal(number.rescale(scale, rounding)))
    }

    /// The same number without zeros at the end of its fraction.
    pub(crate) fn trim_scale(&self) -> Numeric {
        let zeros = self.with_digits(|digits| digits.len() - digits.trim_end_matches('0').len()) as i64;
        let scale = if self.is_zero() { 0 } else { (i64::from(self.scale()) - zeros).max(0) };
        self.round(scale, Rounding::Down).expect("the number is no longer than it was")
    }

    /// True of the infinities too.
    pub(crate) fn is_integral(&self) -> bool {
        !self.is_nan() && self.trim_scale().scale() == 0
    }

    pub(crate) fn gcd(&self, other: &Numeric) -> Result<Numeric> {
        let (Some(a), Some(b)) = (self.decimal(), other.decimal()) else { return Ok(Numeric::NAN) };
        let (a, b, scale) = a.align(b);
        Numeric::from_decimal(Decimal::new(gcd(a, b), scale))
    }

    pub(crate) fn lcm(&self, other: &Numeric) -> Result<Numeric> {
        let (Some(a), Some(b)) = (self.decimal(), other.decimal()) else { return Ok(Numeric::NAN) };
        let (a, b, scale) = a.align(b);
        let product = (&a * &b).abs();
        Numeric::from_decimal(Decimal::new(if product.is_zero() { product } else { product / gcd(a, b) }, scale))
    }
}

/// By Euclid's method. The library's removes one bit at a time, which is slow when the sizes differ much.
fn gcd(mut a: BigInt, mut b: BigInt) -> BigInt {
    while !b.is_zero() {
        a %= &b;
        std::mem::swap(&mut a, &mut b);
    }
    a.abs()
}
