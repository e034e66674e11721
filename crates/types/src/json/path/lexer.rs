//! The tokens of a path.

use crate::codec::number::{split_digits, split_radix};
use crate::{Error, Numeric, Result, bail, error};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Token {
    Symbol(&'static str),
    /// A keyword or a bare key.
    Word(String),
    String(String),
    Variable(String),
    /// With whether it is written as an integer.
    Number(Numeric, bool),
    End,
}

#[rustfmt::skip]
const SYMBOLS: [&str; 28] = [
    "&&", "||", "**", "<=", ">=", "==", "<>", "!=", "<", ">", "!", "?", "%", "$", ".", "[", "]", "{", "}", "(", ")", "@",
    ",", "*", "-", "+", "/", "=",
];

fn in_word(c: char) -> bool {
    !"?%$.[]{}()|&!=<>@#,*:-+/\" \t\n\r\x0C".contains(c)
}

/// `near` is empty at the end of the text.
pub(super) fn syntax_error(fault: &str, near: &str) -> Error {
    match near {
        "" => error!(SYNTAX_ERROR, "{fault} at end of jsonpath input"),
        _ => error!(SYNTAX_ERROR, "{fault} at or near \"{near}\" of jsonpath input"),
    }
}

pub(super) struct Lexer<'a> {
    rest: &'a str,
    pub token: Token,
    /// As written.
    pub spelling: &'a str,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Result<Lexer<'a>> {
        let mut lexer = Lexer { rest: text, token: Token::End, spelling: "" };
        lexer.advance()?;
        Ok(lexer)
    }

    /// Returns the token that it leaves.
    pub fn advance(&mut self) -> Result<Token> {
        self.rest = self.rest.trim_ascii_start();
        while let Some(comment) = self.rest.strip_prefix("/*") {
            self.rest = comment
                .split_once("*/")
                .ok_or_else(|| syntax_error("unexpected end of comment", ""))?
                .1
                .trim_ascii_start();
        }
        let start = self.rest;
        let token = self.read()?;
        self.spelling = &start[..start.len() - self.rest.len()];
        Ok(std::mem::replace(&mut self.token, token))
    }

    fn read(&mut self) -> Result<Token> {
        let is_digit = |c: char| c.is_ascii_digit();
        if self.rest.strip_prefix('.').unwrap_or(self.rest).starts_with(is_digit) {
            return self.number();
        }
        if let Some(name) = self.rest.strip_prefix('$').filter(|name| name.starts_with(|c| c == '"' || in_word(c))) {
            self.rest = name;
            return self.text().map(Token::Variable);
        }
        if let Some(symbol) = SYMBOLS.into_iter().find(|symbol| self.rest.starts_with(symbol)) {
            self.rest = &self.rest[symbol.len()..];
            return Ok(Token::Symbol(symbol));
        }
        match self.rest.chars().next() {
            None => Ok(Token::End),
            Some('"') => self.text().map(Token::String),
            Some(c) if in_word(c) => self.text().map(Token::Word),
            Some(_) => Err(syntax_error("syntax error", &self.rest[..1])),
        }
    }

    fn number(&mut self) -> Result<Token> {
        let (radix, digits) = split_radix(self.rest);
        let mut rest =
            if radix == 10 && digits.starts_with('0') { &digits[1..] } else { split_digits(digits, radix).1 };
        let after_whole = rest;
        if radix == 10 {
            rest = rest.strip_prefix('.').map_or(rest, |fraction| split_digits(fraction, 10).1);
            let exponent =
                rest.strip_prefix(['e', 'E']).map(|signed| signed.strip_prefix(['+', '-']).unwrap_or(signed));
            rest = exponent
                .map(|digits| split_digits(digits, 10))
                .filter(|split| !split.0.is_empty())
                .map_or(rest, |split| split.1);
        }
        let written = &self.rest[..self.rest.len() - rest.len()];
        let junk = rest.chars().next().filter(|&c| in_word(c));
        if junk.is_some() || (radix != 10 && (written.len() == 2 || written[2..].starts_with('_'))) {
            return Err(syntax_error(
                "trailing junk after numeric literal",
                &written.chars().chain(junk).collect::<String>(),
            ));
        }
        self.rest = rest;
        Ok(Token::Number(Numeric::parse(written)?, rest.len() == after_whole.len()))
    }

    /// A quoted string or a word, with JavaScript's escapes.
    fn text(&mut self) -> Result<String> {
        let quoted = self.rest.starts_with('"');
        self.rest = &self.rest[usize::from(quoted)..];
        let mut units: Vec<u16> = Vec::new();
        loop {
            let (plain, rest) = self.rest.split_at(
                self.rest.find(|c| c == '\\' || c == '"' || !(quoted || in_word(c))).unwrap_or(self.rest.len()),
            );
            units.extend(plain.encode_utf16());
            self.rest = match rest.strip_prefix('\\') {
                Some(escape) => read_escape(escape, &mut units)?,
                None if !quoted => break self.rest = rest,
                None => {
                    break self.rest =
                        rest.strip_prefix('"').ok_or_else(|| syntax_error("unterminated quoted string", ""))?;
                }
            };
        }
        String::from_utf16(&units).map_err(|_| {
            error!(INVALID_TEXT_REPRESENTATION, "invalid input syntax for type jsonpath")
                .with_detail("Unicode low surrogate must follow a high surrogate.")
        })
    }
}

/// Returns what follows the escape.
fn read_escape<'a>(escape: &'a str, units: &mut Vec<u16>) -> Result<&'a str> {
    let hex = |split: Option<(&str, &'a str)>, what: &str| {
        let code = split.filter(|(digits, _)| digits.len() <= 6 && !digits.starts_with('+'));
        code.and_then(|(digits, rest)| Some((u32::from_str_radix(digits, 16).ok()?, rest)))
            .ok_or_else(|| syntax_error(&format!("invalid {what} sequence"), &format!("\\{}", &escape[..1])))
    };
    let mut chars = escape.chars();
    let (code, rest) = match (chars.next(), chars.as_str()) {
        (None, _) => return Err(syntax_error("unexpected end after backslash", "\\")),
        (Some('x'), rest) => hex(rest.split_at_checked(2), "hexadecimal character")?,
        (Some('u'), rest) => {
            hex(rest.strip_prefix('{').map_or(rest.split_at_checked(4), |rest| rest.split_once('}')), "Unicode escape")?
        }
        (Some(c), rest) => ("btnvfr".find(c).map_or(c.into(), |at| 8 + at as u32), rest),
    };
    match (code, char::from_u32(code)) {
        (0, _) => {
            return Err(error!(UNTRANSLATABLE_CHARACTER, "unsupported Unicode escape sequence")
                .with_detail("\\u0000 cannot be converted to text."));
        }
        (..=0xFFFF, _) => units.push(code as u16),
        (_, Some(c)) => units.extend(&*c.encode_utf16(&mut [0; 2])),
        (_, None) => bail!(SYNTAX_ERROR, "invalid Unicode code point"),
    }
    Ok(rest)
}
