//! Reading and printing numerics.

use std::fmt;

use num_bigint::BigInt;

use super::{Decimal, MAX_SCALE, MAX_WHOLE_DIGITS, Numeric, Repr, overflow};
use crate::codec::number::{split_digits, split_radix, split_sign};
use crate::codec::{Append, into_string, invalid_syntax, trim_space};
use crate::{Result, Type};

impl Numeric {
    /// The usual spelling, up to 18 digits with perhaps a minus and a point, in one pass.
    fn parse_short(text: &str) -> Option<Numeric> {
        let unsigned = Some(text.strip_prefix('-').unwrap_or(text)).filter(|text| text.len() <= 18)?;
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let append = |sum: i64, digit: u8| digit.is_ascii_digit().then(|| sum * 10 + i64::from(digit - b'0'));
        let size = whole.bytes().chain(fraction.bytes()).try_fold(0, append).filter(|_| !whole.is_empty())?;
        Some(Numeric::scaled(if unsigned.len() < text.len() { -size } else { size }, fraction.len() as u16))
    }

    pub fn parse(text: &str) -> Result<Numeric> {
        if let Some(number) = Numeric::parse_short(text) {
            return Ok(number);
        }
        let invalid = || invalid_syntax(Type::NUMERIC, text);
        let trimmed = trim_space(text);
        let (negative, unsigned) = split_sign(trimmed);
        if trimmed.eq_ignore_ascii_case("nan") {
            return Ok(Numeric::NAN);
        }
        if unsigned.eq_ignore_ascii_case("inf") || unsigned.eq_ignore_ascii_case("infinity") {
            return Ok(Numeric::infinity(negative));
        }
        let (radix, rest) = split_radix(unsigned);
        let (whole, mut rest) = split_digits(rest, radix);
        let (mut fraction, mut exponent) = ("", 0);
        if radix == 10 {
            if let Some(after) = rest.strip_prefix('.') {
                (fraction, rest) = split_digits(after, 10);
            }
            if let Some(after) = rest.strip_prefix(['e', 'E']) {
                let (negative, after) = split_sign(after);
                let (digits, after) = split_digits(after, 10);
                if digits.is_empty() || (whole.is_empty() && fraction.is_empty()) {
                    return Err(invalid());
                }
                let size: i32 = digits.replace('_', "").parse().map_err(|_| overflow())?;
                (exponent, rest) = (i64::from(if negative { -size } else { size }), after);
            }
        }
        if !rest.is_empty() || (whole.is_empty() && fraction.is_empty()) {
            return Err(invalid());
        }
        let values = |text| str::chars(text).filter_map(|c| c.to_digit(radix));
        let scale = values(fraction).count() as i64 - exponent;
        let digits = || values(whole).chain(values(fraction)).skip_while(|&digit| digit == 0);
        let small = digits().try_fold(0i64, |sum, digit| sum.checked_mul(radix.into())?.checked_add(digit.into()));
        if let (Some(coefficient), 0..=MAX_SCALE) = (small, scale) {
            return Ok(Numeric::scaled(if negative { -coefficient } else { coefficient }, scale as u16));
        }
        let digits: Vec<u8> = digits().map(|digit| digit as u8).collect();
        // Checked before the conversion, whose time grows faster than the length.
        let length = (digits.len() as f64 - 1.0) * f64::from(radix).log10();
        if scale > MAX_SCALE
            || exponent > (i32::MAX / 2).into()
            || (!digits.is_empty() && length as i64 - scale > MAX_WHOLE_DIGITS)
        {
            return Err(overflow());
        }
        let sign = if negative { num_bigint::Sign::Minus } else { num_bigint::Sign::Plus };
        Numeric::from_decimal(Decimal::new(BigInt::from_radix_be(sign, &digits, radix).ok_or_else(invalid)?, scale))
    }

    /// Lends the decimal digits of the coefficient's magnitude; none for NaN and the infinities.
    pub(crate) fn with_digits<T>(&self, read: impl FnOnce(&str) -> T) -> T {
        match &self.0 {
            Repr::Small { coefficient, .. } => read(itoa::Buffer::new().format(coefficient.unsigned_abs())),
            Repr::Large(number) => read(&number.coefficient.magnitude().to_str_radix(10)),
            _ => read(""),
        }
    }

    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        out.text(if self.is_negative() { "-" } else { "" });
        if !self.is_finite() {
            out.text(if self.is_nan() { "NaN" } else { "Infinity" });
            return;
        }
        let scale = self.scale() as usize;
        self.with_digits(|digits| {
            let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
            out.text(if whole.is_empty() { "0" } else { whole }).text(if scale > 0 { "." } else { "" });
            out.resize(out.len() + scale - fraction.len(), b'0');
            out.text(fraction);
        });
    }
}

impl fmt::Display for Numeric {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut out = Vec::new();
        self.write(&mut out);
        f.write_str(&into_string(out))
    }
}
