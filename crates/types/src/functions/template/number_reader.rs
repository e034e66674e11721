//! `to_number`.

use super::number_pattern::{Item, SignStyle, Template};
use super::{ROMAN, number_writer::ROMAN_WIDTH, roman};
use crate::codec::is_space;
use crate::functions::ok;
use crate::{Call, Error, Numeric, Result, Value, bail};

pub(super) fn to_number(_: &Call, args: &[Value]) -> Result<Value> {
    if args[1].str().is_empty() {
        return Ok(Value::Null);
    }
    let template = &Template::parse(args[1].str())?;
    if template.scientific {
        return Err(Error::new(crate::SqlState::FEATURE_NOT_SUPPORTED, "\"EEEE\" not supported for input"));
    }
    let mut reader = Reader { template, rest: args[0].str(), sign: None, digits: String::new(), fraction: None };
    for &item in &template.items {
        if reader.rest.is_empty() {
            break;
        }
        match item {
            Item::Nine | Item::Zero | Item::Point => reader.read_place(item),
            Item::Group if !template.fill => drop(reader.take(|c| c == ',')),
            Item::Minus => reader.read_placed_sign("-"),
            Item::Plus => reader.read_placed_sign("+"),
            Item::Sign => reader.read_placed_sign("+-"),
            Item::Currency => reader.skip_decoration(1),
            Item::Ordinal(_) if !template.has_point && !template.roman => reader.skip_decoration(2),
            Item::Literal(_) => drop(reader.take(|_| true)),
            Item::Roman(_) => return ok(Numeric::from(read_roman(reader.rest)?)),
            Item::Group | Item::Ordinal(_) => {}
        }
    }
    let number = Numeric::parse(&format!("{}{}", reader.sign.unwrap_or(' '), reader.digits.trim_end_matches('.')))?;
    let (shift, scale) = (template.shift.unwrap_or(0), reader.fraction.unwrap_or(0));
    let number = number.fit((template.whole + shift + scale) as i32, scale as i32)?;
    ok(match template.shift {
        Some(shift) => number.times(&Numeric::from(10i64).power(&Numeric::from(-(shift as i64)))?)?,
        None => number,
    })
}

fn read_roman(text: &str) -> Result<i64> {
    let letters = text.trim_start_matches(is_space).chars().map(|c| c.to_ascii_uppercase());
    let numeral: String = letters.take_while(|&c| "IVXLCDM".contains(c)).take(ROMAN_WIDTH).collect();
    let (mut rest, mut number) = (numeral.as_str(), 0);
    for (letters, value) in ROMAN {
        while let Some(after) = rest.strip_prefix(letters) {
            (rest, number) = (after, number + value);
        }
    }
    if !(1..4000).contains(&number) || roman(number) != numeral {
        bail!(INVALID_TEXT_REPRESENTATION, "invalid Roman numeral");
    }
    Ok(number)
}

struct Reader<'a> {
    template: &'a Template<'a>,
    rest: &'a str,
    sign: Option<char>,
    /// With the point.
    digits: String,
    /// How many digits followed the point, once it has come.
    fraction: Option<usize>,
}

fn is_sign(c: char) -> bool {
    c == '+' || c == '-'
}

impl Reader<'_> {
    fn take(&mut self, wanted: impl Fn(char) -> bool) -> Option<char> {
        let c = self.rest.chars().next().filter(|&c| wanted(c))?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }

    fn skip_decoration(&mut self, count: usize) {
        for _ in 0..count {
            self.take(|c| !c.is_ascii_digit() && !".,+-".contains(c));
        }
    }

    fn read_placed_sign(&mut self, signs: &str) {
        match self.take(|c| signs.contains(c)) {
            Some(sign) => self.sign = Some(sign),
            None => self.skip_decoration(1),
        }
    }

    fn has_digits(&self) -> bool {
        !matches!(self.digits.as_str(), "" | ".")
    }

    /// Each place takes a character, whatever it is, and perhaps a blank and a sign beside it.
    fn read_place(&mut self, item: Item) {
        let template = self.template;
        self.take(|c| c == ' ');
        if self.sign.is_none() && item != Item::Point && !self.has_digits() {
            let opens = |c: char| is_sign(c) || (c == '<' && template.sign == SignStyle::Brackets);
            self.sign = self.take(opens).map(|c| if c == '+' { '+' } else { '-' });
        }
        let Some(c) = self.take(|_| true) else { return };
        match (c, &mut self.fraction) {
            ('0'..='9', Some(count)) if *count == template.fraction => return,
            ('0'..='9', Some(count)) => *count += 1,
            ('0'..='9', None) => {}
            ('.', None) if template.has_point => self.fraction = Some(0),
            _ => {
                let placed = template.plus || template.minus;
                self.sign = self.sign.or((placed && is_sign(c) && self.has_digits()).then_some(c));
                return;
            }
        }
        self.digits.push(c);
        if self.sign.is_none() && template.is_anchored() && self.has_digits() {
            self.sign = self.take(is_sign);
        }
    }
}
