//! `to_char` of numbers.

use super::number_pattern::{Item, SignStyle, Template};
use super::{in_case_of, ordinal_suffix, roman};
use crate::codec::number::split_sign;
use crate::functions::{ok, ty::*};
use crate::numeric::{Decimal, Rounding};
use crate::{Call, Numeric, Result, Value, bail};

/// The width of the longest Roman numeral.
pub(super) const ROMAN_WIDTH: usize = 15;

pub(super) fn format_number(call: &Call, args: &[Value]) -> Result<Value> {
    let mut template = Template::parse(args[1].str())?;
    let value = &if let Value::Int(number) = args[0] { Value::Numeric(number.into()) } else { args[0].clone() };
    if template.scientific {
        return ok(scientific(value, &template)?);
    }
    let text = if template.roman {
        numeral(value)
    } else {
        fixed(value, &mut template, if call.arg_types[0].is(FLOAT4) { 6 } else { 15 })?
    };
    let (negative, digits) = split_sign(&text);
    let whole = if template.roman { template.whole } else { digits.find('.').unwrap_or(digits.len()) };
    let overflowed = format!("{}.{}", "#".repeat(template.whole), "#".repeat(template.fraction));
    let digits = if whole > template.whole { &overflowed } else { digits };
    ok(Writer::new(&template, digits, negative, template.whole.saturating_sub(whole)).run()?)
}

fn numeral(value: &Value) -> String {
    let number = if let Value::Float(number) = value {
        number.round_ties_even() as i128
    } else {
        value.numeric().to_i128().unwrap_or(0)
    };
    if (1..4000).contains(&number) { roman(number as i64) } else { "#".repeat(ROMAN_WIDTH) }
}

fn scientific(value: &Value, template: &Template) -> Result<String> {
    /// No float has more digits.
    const FLOAT_DIGITS: usize = 800;
    let (scale, exact) = (template.fraction, template.fraction.min(FLOAT_DIGITS));
    let (mantissa, exponent) = match value {
        Value::Float(number) if let Some((mantissa, exponent)) = format!("{number:.exact$e}").split_once('e') => {
            (mantissa.to_owned() + &"0".repeat(scale - exact), exponent.parse().unwrap_or(0))
        }
        Value::Numeric(number) if let Some(exact) = number.decimal() => {
            let exponent = number.exponent().unwrap_or(0);
            let mantissa =
                Decimal::new(exact.coefficient, exact.scale + exponent).rescale(scale as i64, Rounding::Nearest);
            (Numeric::from_decimal(mantissa)?.to_string(), exponent)
        }
        _ => return Ok(format!(" {}.{}", "#".repeat(template.whole), "#".repeat(scale + 4))),
    };
    Ok(format!("{}{mantissa}e{exponent:+03}", if mantissa.starts_with('-') { "" } else { " " }))
}

/// The number with as many digits after the point as the template has, or as a float's `precision` allows.
fn fixed(value: &Value, template: &mut Template, precision: usize) -> Result<String> {
    let shift = template.shift.unwrap_or(0);
    template.whole += shift;
    let Value::Float(number) = value else {
        let shifted = value.numeric().times(&Numeric::from_decimal(Decimal::new(1, -(shift as i64)))?)?;
        return Ok(shifted.round(template.fraction as i64, Rounding::Nearest)?.to_string());
    };
    let number = number * 10f64.powi(shift as i32);
    let print = |scale: usize| format!("{number:.scale$}").replace("inf", "Infinity");
    template.fraction = template.fraction.min(precision.saturating_sub(split_sign(&print(0)).1.len()));
    Ok(print(template.fraction))
}

struct Writer<'a> {
    template: &'a Template<'a>,
    digits: &'a [u8],
    negative: bool,
    /// How many of the template's places come before the number's first digit.
    padding: usize,
    style: SignStyle,
    /// With `FM`, the last of `digits` that is shown.
    last_shown: Option<usize>,
    /// The place after which a trailing sign goes, counting from 1.
    last_place: usize,
    sign_written: bool,
    /// The template's next place, and the next of `digits`.
    place: usize,
    next: usize,
    after_digit: bool,
    out: String,
}

impl<'a> Writer<'a> {
    fn new(template: &'a Template, digits: &'a str, negative: bool, padding: usize) -> Writer<'a> {
        let placed = template.minus || template.plus;
        let unsigned = !placed && !negative && template.fill;
        let style = match template.sign {
            SignStyle::Leading(digits) if digits == template.whole => SignStyle::Trailing,
            SignStyle::Brackets if unsigned => SignStyle::Plain,
            style => style,
        };
        let sign_written = template.minus || (unsigned && !template.is_anchored());
        let last_shown = (template.fill && template.has_point && digits.contains('.')).then(|| {
            let zeros = template.zeros_end.saturating_sub(padding).min(digits.len() - 1);
            zeros.max(digits.trim_end_matches('0').len() - 1)
        });
        let places = template.whole + template.fraction + usize::from(template.has_point);
        let last_place = places.saturating_sub(usize::from(sign_written && padding == 0));
        let (digits, out) = (digits.as_bytes(), String::new());
        Writer {
            template,
            digits,
            negative,
            padding,
            style,
            last_shown,
            last_place,
            sign_written,
            place: 0,
            next: 0,
            after_digit: false,
            out,
        }
    }

    fn sign(&self) -> char {
        if self.negative { '-' } else { '+' }
    }

    fn blank(&mut self) {
        self.out.extend((!self.template.fill).then_some(' '));
    }

    fn run(mut self) -> Result<String> {
        let digits = &String::from_utf8_lossy(self.digits);
        for &item in &self.template.items {
            match item {
                Item::Nine | Item::Zero | Item::Point if self.template.roman => {}
                Item::Nine | Item::Zero | Item::Point => self.write_place(item),
                Item::Group if self.after_digit => self.out.push(','),
                Item::Minus if self.negative => self.out.push('-'),
                Item::Plus if !self.negative => self.out.push('+'),
                Item::Group | Item::Minus | Item::Plus => self.blank(),
                Item::Sign => self.out.push(self.sign()),
                Item::Currency => self.out.push(' '),
                Item::Literal(c) => self.out.push(c),
                Item::Roman(written) => {
                    self.out += &format!(
                        "{:>1$}",
                        in_case_of(written, digits),
                        if self.template.fill { 0 } else { ROMAN_WIDTH }
                    )
                }
                Item::Ordinal(_)
                    if self.template.roman || self.template.has_point || self.negative || digits.starts_with('#') => {}
                Item::Ordinal(written) if digits.ends_with(|c: char| c.is_ascii_digit()) => {
                    self.out += &in_case_of(written, ordinal_suffix(digits))
                }
                Item::Ordinal(_) => bail!(INVALID_TEXT_REPRESENTATION, "\"{digits}\" is not a number"),
            }
        }
        // The output ends where the digits ran out.
        self.out.truncate(self.out.find('\0').unwrap_or(self.out.len()));
        Ok(self.out)
    }

    fn write_leading_sign(&mut self) {
        match self.style {
            SignStyle::Trailing => return,
            SignStyle::Leading(_) => self.out.push(self.sign()),
            SignStyle::Brackets => self.out.push(if self.negative { '<' } else { ' ' }),
            SignStyle::Plain if self.negative => self.out.push('-'),
            SignStyle::Plain => self.blank(),
        }
        self.sign_written = true;
    }

    fn write_place(&mut self, item: Item) {
        let first_zero = self.template.first_zero;
        // The zero of 0.5 is left out, unless nothing else would be shown.
        let spare_zero =
            first_zero.is_none() && self.next == 0 && self.digits[0] == b'0' && self.template.fraction != 0;
        let ends_at_point = self.last_shown.is_some_and(|last| self.digits[last] == b'.');
        if !self.sign_written
            && (self.place >= self.padding || first_zero == Some(self.place))
            && (!spare_zero || ends_at_point)
        {
            self.write_leading_sign();
        }
        self.after_digit = false;
        if self.place < self.padding {
            self.after_digit = first_zero.is_some_and(|first| first <= self.place);
            if self.after_digit { self.out.push('0') } else { self.blank() }
        } else {
            match self.digits.get(self.next).map_or('\0', |&digit| char::from(digit)) {
                '.' => self.out.push('.'),
                _ if item != Item::Zero && self.last_shown.is_some_and(|last| self.next > last) => {}
                _ if spare_zero && ends_at_point => self.out.push('0'),
                _ if spare_zero => self.blank(),
                digit => {
                    self.out.push(digit);
                    self.after_digit = true;
                }
            }
            self.next = self.digits.len().min(self.next + 1);
        }
        self.place += 1;
        if self.place == self.last_place && self.last_shown != Some(self.next) {
            match self.style {
                SignStyle::Brackets if self.sign_written => self.out.push(if self.negative { '>' } else { ' ' }),
                SignStyle::Trailing => self.out.push(self.sign()),
                _ => {}
            }
        }
    }
}
