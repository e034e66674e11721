//! Floats as text.

use num_bigint::BigUint;

use super::number::split_sign;
use super::{Append, invalid_syntax, trim_space};
use crate::{Kind, Result, Type, bail};

/// How many bytes at the start of `text` spell a decimal number.
pub(crate) fn prefix_length(text: &str) -> usize {
    fn after_digits(text: &str) -> &str {
        text.trim_start_matches(|c: char| c.is_ascii_digit())
    }
    let whole = after_digits(split_sign(text).1);
    let mut rest = whole.strip_prefix('.').map_or(whole, after_digits);
    if let Some((_, exponent)) = rest.strip_prefix(['e', 'E']).map(split_sign)
        && after_digits(exponent).len() < exponent.len()
    {
        rest = after_digits(exponent);
    }
    text.len() - rest.len()
}

pub(crate) fn parse(text: &str, ty: Type) -> Result<f64> {
    let trimmed = trim_space(text);
    let parsed = if ty.kind() == Kind::Float4 { trimmed.parse::<f32>().map(f64::from) } else { trimmed.parse() };
    let Ok(number) = parsed else { return parse_hexadecimal(trimmed, ty).ok_or_else(|| invalid_syntax(ty, text))? };
    let has_size = || trimmed.bytes().take_while(|b| !b"eE".contains(b)).any(|b| (b'1'..=b'9').contains(&b));
    if (number.is_infinite() || number == 0.0) && has_size() {
        bail!(NUMERIC_VALUE_OUT_OF_RANGE, "\"{trimmed}\" is out of range for type {ty}");
    }
    Ok(if number.is_nan() { f64::NAN } else { number })
}

/// `0x1.8p3`, with up to 120 bits of digits. `None` if the text is not of that form.
fn parse_hexadecimal(text: &str, ty: Type) -> Option<Result<f64>> {
    let (is_negative, unsigned) = split_sign(text);
    let rest = unsigned.strip_prefix("0x").or(unsigned.strip_prefix("0X"))?;
    let (digits, exponent) = rest.split_once(['p', 'P']).unwrap_or((rest, "0"));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let mantissa = u128::from_str_radix(&[whole, fraction].concat(), 16).ok().filter(|_| !digits.contains('+'))?;
    let power = (i64::from(exponent.parse::<i32>().ok()?) - 4 * fraction.len() as i64).clamp(-2000, 2000) as i32;
    // Two steps, since one factor alone may be out of range where the product is not.
    let exact = mantissa as f64 * 2f64.powi(power / 2) * 2f64.powi(power - power / 2);
    let size = if ty.kind() == Kind::Float4 { f64::from(exact as f32) } else { exact };
    Some(match size {
        _ if mantissa != 0 && (size == 0.0 || size.is_infinite()) => {
            Err(crate::error!(NUMERIC_VALUE_OUT_OF_RANGE, "\"{text}\" is out of range for type {ty}"))
        }
        _ => Ok(if is_negative { -size } else { size }),
    })
}

/// The significant digits of `1.5e3` or `0.015`, and the power of ten of the first.
fn split_scientific(text: &str) -> (String, i32) {
    let (mantissa, exponent) = text.split_once('e').unwrap_or((text, "0"));
    let (whole, digits) = (mantissa.find('.').unwrap_or(mantissa.len()), mantissa.replace('.', ""));
    let Some(zeros) = digits.find(|digit| digit != '0') else { return ("0".into(), 0) };
    let exponent: i32 = exponent.parse().expect("the exponent is a number");
    (digits.trim_matches('0').into(), exponent + whole as i32 - 1 - zeros as i32)
}

/// Like PostgreSQL, and unlike the standard library, Ryu settles a tie in the last digit to even.
fn print_shortest(size: f64, single: bool, buffer: &mut ryu::Buffer) -> &str {
    if single { buffer.format_finite(size as f32) } else { buffer.format_finite(size) }
}

/// The fewest digits that are strictly nearer to this float than to any other. Ryu also takes digits that lie halfway
/// and round the right way, which can happen only to large whole numbers; PostgreSQL does not.
fn shortest(size: f64, single: bool) -> (String, i32) {
    let mut text = print_shortest(size, single, &mut ryu::Buffer::new()).to_owned();
    let mantissa_bits = if single { 24 } else { 53 };
    let power = (size.to_bits() >> 52) as i32 - 1023;
    if (mantissa_bits..140).contains(&power) {
        let exact = BigUint::from(size.to_bits() & ((1 << 52) - 1) | 1 << 52) << power >> 52;
        let half_step = BigUint::from(1u8) << (power - mantissa_bits);
        for precision in split_scientific(&text).0.len()..17 {
            let (digits, exponent) = split_scientific(&text);
            let whole: BigUint = format!("{digits:0<0$}", exponent as usize + 1).parse().expect("these are digits");
            if whole != &exact + &half_step && whole != &exact - &half_step {
                break;
            }
            text = format!("{size:.precision$e}");
        }
    }
    split_scientific(&text)
}

pub(crate) fn write(number: f64, single: bool, extra_digits: i32, out: &mut Vec<u8>) {
    out.text(if number.is_sign_negative() && !number.is_nan() { "-" } else { "" });
    if !number.is_finite() {
        out.text(if number.is_nan() { "NaN" } else { "Infinity" });
        return;
    }
    // In this range Ryu's layout is PostgreSQL's too.
    if extra_digits > 0 && (1e-4..if single { 1e6 } else { 1e15 }).contains(&number.abs()) {
        out.text(print_shortest(number.abs(), single, &mut ryu::Buffer::new()).trim_end_matches(".0"));
        return;
    }
    let precision = (if single { 6 } else { 15 } + extra_digits.min(0)).max(1);
    let (digits, exponent) = match extra_digits {
        1.. => shortest(number.abs(), single),
        _ => split_scientific(&format!("{:.*e}", precision as usize - 1, number.abs())),
    };
    let whole = exponent.max(0) as usize + 1;
    if !(-4..precision).contains(&exponent) {
        out.text(&digits[..1]).text(if digits.len() > 1 { "." } else { "" }).text(&digits[1..]);
        out.text(if exponent < 0 { "e-" } else { "e+" }).padded(exponent.abs().into(), 2);
    } else if exponent < 0 {
        out.text(&"0.000"[..(1 - exponent) as usize]).text(&digits);
    } else if digits.len() > whole {
        out.text(&digits[..whole]).text(".").text(&digits[whole..]);
    } else {
        out.display(&format_args!("{digits:0<whole$}"));
    }
}

/// With six significant digits, as PostgreSQL's messages show a float.
pub(crate) fn brief(number: f64) -> String {
    let mut out = Vec::new();
    write(number, true, 0, &mut out);
    super::into_string(out)
}
