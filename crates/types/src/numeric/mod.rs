//! Exact decimal numbers, with PostgreSQL's result scales.
//!
//! A finite number is an integer coefficient and a scale: `1.50` is 150 at scale 2. Numbers whose coefficient fits 64
//! bits need no allocation, and their everyday operations stay in machine integers. Rounding is half away from zero.

mod arithmetic;
mod decimal;
mod text;
mod transcendental;

use std::cmp::Ordering;
use std::sync::Arc;

use num_bigint::{BigInt, Sign};
use num_traits::ToPrimitive;

pub(crate) use decimal::{Decimal, Rounding};

use crate::{Error, Result, bail, error};

/// Digits allowed before and after the point.
const MAX_WHOLE_DIGITS: i64 = 131_072;
const MAX_SCALE: i64 = 16_383;
/// Inexact results get at least this many significant digits, and at most this scale.
const MIN_SIGNIFICANT_DIGITS: i64 = 16;
const MAX_INEXACT_SCALE: i64 = 1000;

#[derive(Clone, Debug)]
pub struct Numeric(Repr);

/// A coefficient that fits `Small` is never `Large`.
#[derive(Clone, Debug)]
enum Repr {
    Small { coefficient: i64, scale: u16 },
    Large(Arc<Decimal>),
    NegativeInfinity,
    Infinity,
    NaN,
}

pub(crate) fn overflow() -> Error {
    error!(NUMERIC_VALUE_OUT_OF_RANGE, "value overflows numeric format")
}

pub(crate) fn division_by_zero() -> Error {
    error!(DIVISION_BY_ZERO, "division by zero")
}

impl Numeric {
    pub const ZERO: Numeric = Numeric::scaled(0, 0);
    pub const ONE: Numeric = Numeric::scaled(1, 0);
    pub const NAN: Numeric = Numeric(Repr::NaN);

    /// `coefficient` times ten to the power of minus `scale`.
    pub const fn scaled(coefficient: i64, scale: u16) -> Numeric {
        Numeric(Repr::Small { coefficient, scale })
    }

    pub(crate) fn wide(coefficient: i128, scale: u16) -> Numeric {
        match i64::try_from(coefficient) {
            Ok(coefficient) => Numeric::scaled(coefficient, scale),
            Err(_) => Numeric(Repr::Large(Arc::new(Decimal::new(coefficient, scale.into())))),
        }
    }

    pub const fn infinity(negative: bool) -> Numeric {
        Numeric(if negative { Repr::NegativeInfinity } else { Repr::Infinity })
    }

    pub(crate) fn from_decimal(number: Decimal) -> Result<Numeric> {
        // The estimate spares counting the digits of all but the longest numbers.
        let long = number.coefficient.bits() as i64 / 3 - number.scale >= MAX_WHOLE_DIGITS;
        if number.scale > MAX_SCALE || (long && !number.is_zero() && number.exponent() >= MAX_WHOLE_DIGITS) {
            return Err(overflow());
        }
        let number = if number.scale < 0 { number.rescale(0, Rounding::Down) } else { number };
        Ok(match number.coefficient.to_i64() {
            Some(coefficient) => Numeric::scaled(coefficient, number.scale as u16),
            None => Numeric(Repr::Large(Arc::new(number))),
        })
    }

    /// `None` for NaN and the infinities.
    pub(crate) fn decimal(&self) -> Option<Decimal> {
        match &self.0 {
            Repr::Small { coefficient, scale } => Some(Decimal::new(*coefficient, (*scale).into())),
            Repr::Large(number) => Some(Decimal::clone(number)),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn small(&self) -> Option<(i64, u16)> {
        match self.0 {
            Repr::Small { coefficient, scale } => Some((coefficient, scale)),
            _ => None,
        }
    }

    /// Both coefficients at the larger scale, if machine integers can hold them and their sum.
    #[inline]
    fn aligned(&self, other: &Numeric) -> Option<(i128, i128, u16)> {
        let ((a, a_scale), (b, b_scale)) = (self.small()?, other.small()?);
        if a_scale == b_scale {
            return Some((a.into(), b.into(), a_scale));
        }
        let factor = i128::from(10i64.checked_pow(a_scale.abs_diff(b_scale).into())?);
        let (a, b) = (i128::from(a), i128::from(b));
        Some(if a_scale < b_scale { (a * factor, b, b_scale) } else { (a, b * factor, a_scale) })
    }

    pub fn is_nan(&self) -> bool {
        matches!(self.0, Repr::NaN)
    }

    pub fn is_infinite(&self) -> bool {
        matches!(self.0, Repr::Infinity | Repr::NegativeInfinity)
    }

    pub fn is_finite(&self) -> bool {
        matches!(self.0, Repr::Small { .. } | Repr::Large(_))
    }

    pub fn is_zero(&self) -> bool {
        matches!(self.0, Repr::Small { coefficient: 0, .. })
    }

    pub fn is_negative(&self) -> bool {
        match &self.0 {
            Repr::Small { coefficient, .. } => *coefficient < 0,
            Repr::Large(number) => number.coefficient.sign() == Sign::Minus,
            other => matches!(other, Repr::NegativeInfinity),
        }
    }

    /// The digits shown after the point.
    pub fn scale(&self) -> u32 {
        match &self.0 {
            Repr::Small { scale, .. } => (*scale).into(),
            Repr::Large(number) => number.scale as u32,
            _ => 0,
        }
    }

    /// The nearest integer, if it is finite and fits.
    pub fn to_i128(&self) -> Option<i128> {
        match self.small() {
            Some((coefficient, 0)) => Some(coefficient.into()),
            _ => self.decimal()?.rescale(0, Rounding::Nearest).coefficient.to_i128(),
        }
    }

    /// The nearest `f64`; an infinity or zero where it is out of range.
    pub fn to_f64(&self) -> f64 {
        match self.small() {
            // Both operands are exact, so the quotient is correctly rounded.
            Some((coefficient, scale @ ..=18)) if coefficient.unsigned_abs() < 1 << 53 => {
                coefficient as f64 / 10i64.pow(scale.into()) as f64
            }
            _ => self.to_string().parse().expect("a numeric's text is a float's too"),
        }
    }

    /// Keeps `digits` significant digits, as many as the float's type guarantees.
    pub fn from_f64(number: f64, digits: usize) -> Numeric {
        if !number.is_finite() {
            return if number.is_nan() { Numeric::NAN } else { Numeric::infinity(number < 0.0) };
        }
        Numeric::parse(&format!("{number:.*e}", digits - 1)).expect("every float is in range").trim_scale()
    }

    /// Rounds to `numeric(precision, scale)`, or fails if too many digits come before the point.
    pub(crate) fn fit(&self, precision: i32, scale: i32) -> Result<Numeric> {
        let refuse = |rule: String| {
            Err(error!(NUMERIC_VALUE_OUT_OF_RANGE, "numeric field overflow")
                .with_detail(format!("A field with precision {precision}, scale {scale} {rule}.")))
        };
        if self.is_infinite() {
            return refuse("cannot hold an infinite value".into());
        }
        let rounded = self.round(scale.into(), Rounding::Nearest)?;
        let whole_digits = precision - scale;
        if rounded.exponent().is_some_and(|exponent| exponent >= whole_digits.into()) {
            let limit = if whole_digits == 0 { "1".into() } else { format!("10^{whole_digits}") };
            return refuse(format!("must round to an absolute value less than {limit}"));
        }
        Ok(rounded)
    }

    /// The power of ten of the first digit, for a finite number other than zero.
    pub(crate) fn exponent(&self) -> Option<i64> {
        match &self.0 {
            Repr::Small { coefficient, scale } => {
                Some(i64::from(coefficient.unsigned_abs().checked_ilog10()?) - i64::from(*scale))
            }
            Repr::Large(number) => Some(number.exponent()),
            _ => None,
        }
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        match &self.0 {
            Repr::Large(number) => 64 + number.coefficient.bits() as usize / 8,
            _ => 0,
        }
    }

    fn order_class(&self) -> u8 {
        match self.0 {
            Repr::NegativeInfinity => 0,
            Repr::Small { .. } | Repr::Large(_) => 1,
            Repr::Infinity => 2,
            Repr::NaN => 3,
        }
    }
}

impl From<i64> for Numeric {
    fn from(number: i64) -> Numeric {
        Numeric::scaled(number, 0)
    }
}

impl From<i128> for Numeric {
    fn from(number: i128) -> Numeric {
        Numeric::wide(number, 0)
    }
}

impl TryFrom<BigInt> for Numeric {
    type Error = Error;

    fn try_from(number: BigInt) -> Result<Numeric> {
        Numeric::from_decimal(Decimal::new(number, 0))
    }
}

impl Ord for Numeric {
    fn cmp(&self, other: &Numeric) -> Ordering {
        if let Some((a, b, _)) = self.aligned(other) {
            return a.cmp(&b);
        }
        match (self.decimal(), other.decimal()) {
            (Some(a), Some(b)) => {
                let (a, b, _) = a.align(b);
                a.cmp(&b)
            }
            _ => self.order_class().cmp(&other.order_class()),
        }
    }
}

impl PartialOrd for Numeric {
    fn partial_cmp(&self, other: &Numeric) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Numeric {
    fn eq(&self, other: &Numeric) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Numeric {}

/// Refuses NaN and the infinities where an integer type called `name` is wanted.
pub(crate) fn require_finite(number: &Numeric, name: &str) -> Result<()> {
    if !number.is_finite() {
        bail!(FEATURE_NOT_SUPPORTED, "cannot convert {} to {name}", if number.is_nan() { "NaN" } else { "infinity" });
    }
    Ok(())
}
