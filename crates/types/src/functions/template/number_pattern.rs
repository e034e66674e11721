//! Templates for numbers.

use super::{take_literal, take_word};
use crate::{Result, bail, error};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Item<'a> {
    Nine,
    Zero,
    Point,
    Group,
    Currency,
    Minus,
    Plus,
    Sign,
    /// As written, for its case.
    Roman(&'a str),
    Ordinal(&'a str),
    Literal(char),
}

/// How a number's sign is shown, apart from `MI`, `PL` and `SG`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum SignStyle {
    /// A minus or a blank before the first digit.
    #[default]
    Plain,
    /// `S`, after this many digits that come before the point.
    Leading(usize),
    Trailing,
    /// `PR`.
    Brackets,
}

#[derive(Debug, Default)]
pub(super) struct Template<'a> {
    pub items: Vec<Item<'a>>,
    /// Digits before the point, after it, and after `V`.
    pub whole: usize,
    pub fraction: usize,
    pub shift: Option<usize>,
    pub has_point: bool,
    /// The digit from which leading zeros are shown, and the count of digits up to the last `0`.
    pub first_zero: Option<usize>,
    pub zeros_end: usize,
    pub sign: SignStyle,
    pub minus: bool,
    pub plus: bool,
    pub fill: bool,
    pub roman: bool,
    pub scientific: bool,
    blank: bool,
}

const WORDS: [&str; 20] =
    [",", ".", "0", "9", "B", "C", "D", "EEEE", "FM", "G", "L", "MI", "PL", "PR", "RN", "SG", "SP", "S", "TH", "V"];

impl<'a> Template<'a> {
    pub fn parse(mut text: &'a str) -> Result<Template<'a>> {
        let mut template = Template::default();
        while !text.is_empty() {
            crate::check_memory(0)?;
            match WORDS.iter().find_map(|&word| Some((word, take_word(&mut text, word)?))) {
                Some((word, written)) => {
                    template.check(word)?;
                    let item = template.apply(word, written);
                    template.items.extend(item);
                }
                None => template.items.extend(take_literal(&mut text).0.chars().map(Item::Literal)),
            }
            if template.roman && (template.is_decorated() || template.has_point || template.first_zero.is_some()) {
                return Err(error!(SYNTAX_ERROR, "\"RN\" is incompatible with other formats")
                    .with_detail("\"RN\" may only be used together with \"FM\"."));
            }
        }
        Ok(template)
    }

    /// Whether it has `S`.
    pub fn is_anchored(&self) -> bool {
        matches!(self.sign, SignStyle::Leading(_) | SignStyle::Trailing)
    }

    fn is_decorated(&self) -> bool {
        self.blank || self.sign != SignStyle::Plain || self.minus || self.plus || self.shift.is_some()
    }

    /// Refuses a word that conflicts with those before it.
    fn check(&self, word: &str) -> Result<()> {
        let (anchored, brackets, placed) =
            (self.is_anchored(), self.sign == SignStyle::Brackets, self.minus || self.plus);
        match word {
            "EEEE" if self.scientific => bail!(SYNTAX_ERROR, "cannot use \"EEEE\" twice"),
            _ if self.scientific => bail!(SYNTAX_ERROR, "\"EEEE\" must be the last pattern used"),
            "EEEE" if self.is_decorated() || self.fill || self.roman => {
                Err(error!(SYNTAX_ERROR, "\"EEEE\" is incompatible with other formats")
                    .with_detail("\"EEEE\" may only be used together with digit and decimal point patterns."))
            }
            "9" | "0" if brackets => bail!(SYNTAX_ERROR, "\"{word}\" must be ahead of \"PR\""),
            "." | "D" if self.has_point => bail!(SYNTAX_ERROR, "multiple decimal points"),
            "." | "D" | "V" if self.has_point || (word != "V" && self.shift.is_some()) => {
                bail!(SYNTAX_ERROR, "cannot use \"V\" and decimal point together")
            }
            "S" if anchored => bail!(SYNTAX_ERROR, "cannot use \"S\" twice"),
            "S" if placed || brackets => {
                bail!(SYNTAX_ERROR, "cannot use \"S\" and \"PL\"/\"MI\"/\"SG\"/\"PR\" together")
            }
            "MI" | "PL" | "SG" if anchored => bail!(SYNTAX_ERROR, "cannot use \"S\" and \"{word}\" together"),
            "PR" if anchored || placed => {
                bail!(SYNTAX_ERROR, "cannot use \"PR\" and \"S\"/\"PL\"/\"MI\"/\"SG\" together")
            }
            "RN" if self.roman => bail!(SYNTAX_ERROR, "cannot use \"RN\" twice"),
            _ => Ok(()),
        }
    }

    fn count_digit(&mut self) {
        *if self.has_point { &mut self.fraction } else { &mut self.whole } += 1;
    }

    fn apply(&mut self, word: &str, written: &'a str) -> Option<Item<'a>> {
        match word {
            "9" => match &mut self.shift {
                Some(shift) => *shift += 1,
                None => self.count_digit(),
            },
            "0" => {
                self.first_zero = self.first_zero.or((!self.has_point).then_some(self.whole));
                self.count_digit();
                self.zeros_end = self.whole + self.fraction;
            }
            "." | "D" => self.has_point = true,
            "B" => self.blank |= self.whole + self.fraction == 0,
            "EEEE" => self.scientific = true,
            "FM" => self.fill = true,
            "MI" => self.minus = true,
            "PL" => self.plus = true,
            "SG" => (self.minus, self.plus) = (true, true),
            "S" => self.sign = if self.has_point { SignStyle::Trailing } else { SignStyle::Leading(self.whole) },
            "PR" => self.sign = SignStyle::Brackets,
            "RN" => self.roman = true,
            "V" => self.shift = self.shift.or(Some(0)),
            _ => {}
        }
        Some(match word {
            "9" => Item::Nine,
            "0" => Item::Zero,
            "." | "D" => Item::Point,
            "," | "G" => Item::Group,
            "L" => Item::Currency,
            "MI" => Item::Minus,
            "PL" => Item::Plus,
            "SG" => Item::Sign,
            "RN" => Item::Roman(written),
            "TH" => Item::Ordinal(written),
            _ => return None,
        })
    }
}
