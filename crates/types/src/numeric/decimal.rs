//! The working form of a finite number: any coefficient, any scale, no limits.

use num_bigint::{BigInt, Sign};
use num_integer::Integer;
use num_traits::{Signed, ToPrimitive, Zero};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rounding {
    Nearest,
    /// Toward zero.
    Down,
    Floor,
    Ceiling,
}

impl Rounding {
    /// `dividend / divisor`, rounded to an integer.
    pub fn divide<T: Integer + Signed + Clone>(self, dividend: &T, divisor: &T) -> T {
        let (quotient, remainder) = dividend.div_rem(divisor);
        let step = remainder.signum() * divisor.signum();
        let away = match self {
            Rounding::Nearest => remainder.abs() >= divisor.abs() - remainder.abs(),
            Rounding::Down => false,
            Rounding::Floor => step.is_negative(),
            Rounding::Ceiling => step.is_positive(),
        };
        if away { quotient + step } else { quotient }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Decimal {
    pub coefficient: BigInt,
    pub scale: i64,
}

pub(super) fn power_of_ten(exponent: i64) -> BigInt {
    let exponent = u32::try_from(exponent).expect("callers bound their exponents");
    10u128.checked_pow(exponent).map_or_else(|| BigInt::from(10).pow(exponent), BigInt::from)
}

impl Decimal {
    pub fn new(coefficient: impl Into<BigInt>, scale: i64) -> Decimal {
        Decimal { coefficient: coefficient.into(), scale }
    }

    pub fn is_zero(&self) -> bool {
        self.coefficient.is_zero()
    }

    pub fn is_negative(&self) -> bool {
        self.coefficient.sign() == Sign::Minus
    }

    /// A count of the coefficient's digits that is exact or one too few.
    pub(super) fn digits_at_least(&self) -> i64 {
        (self.coefficient.bits().saturating_sub(1) as f64 * std::f64::consts::LOG10_2) as i64 + 1
    }

    /// The power of ten of the first digit.
    pub fn exponent(&self) -> i64 {
        let digits = self.digits_at_least();
        digits + i64::from(self.coefficient.magnitude() >= power_of_ten(digits).magnitude()) - 1 - self.scale
    }

    /// The decimal logarithm of the magnitude, roughly.
    pub(super) fn log10(&self) -> f64 {
        let exponent = self.exponent();
        let leading = self.clone().rescale(16 - exponent, Rounding::Down).coefficient;
        (leading.to_f64().unwrap_or(1.0).abs() / 1e16).log10() + exponent as f64
    }

    pub fn rescale(self, scale: i64, rounding: Rounding) -> Decimal {
        let coefficient = match scale - self.scale {
            _ if self.is_zero() => self.coefficient,
            0 => self.coefficient,
            more @ 1.. => self.coefficient * power_of_ten(more),
            fewer => rounding.divide(&self.coefficient, &power_of_ten(-fewer)),
        };
        Decimal { coefficient, scale }
    }

    /// Both coefficients at the larger scale, and that scale.
    pub fn align(self, other: Decimal) -> (BigInt, BigInt, i64) {
        let scale = self.scale.max(other.scale);
        (self.rescale(scale, Rounding::Down).coefficient, other.rescale(scale, Rounding::Down).coefficient, scale)
    }

    pub fn times(&self, other: &Decimal) -> Decimal {
        Decimal::new(&self.coefficient * &other.coefficient, self.scale + other.scale)
    }

    /// The divisor is not zero.
    pub fn divide(self, divisor: Decimal, scale: i64, rounding: Rounding) -> Decimal {
        let (dividend, divisor, _) = Decimal::new(self.coefficient, self.scale - scale).align(divisor);
        Decimal::new(rounding.divide(&dividend, &divisor), scale)
    }
}
