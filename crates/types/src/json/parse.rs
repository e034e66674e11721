//! Parses JSON text into nodes that point back into it, since `json` operators return their operand's own spelling.

use std::borrow::Cow;

use super::{Json, MAX_DEPTH, too_deep};
use crate::{Error, Numeric, Result, Text, check_memory, error};

#[derive(Debug)]
pub(crate) struct Node<'a> {
    pub text: &'a str,
    /// An array's items; or an object's keys and values in turn.
    children: Vec<Node<'a>>,
}

struct Parser<'a> {
    text: &'a str,
    /// The current token, which is empty at the end of the text.
    start: usize,
    end: usize,
}

fn invalid(detail: impl Into<String>) -> Error {
    error!(INVALID_TEXT_REPRESENTATION, "invalid input syntax for type json").with_detail(detail)
}

pub(crate) fn parse(text: &str) -> Result<Node<'_>> {
    let mut parser = Parser { text, start: 0, end: 0 };
    parser.advance()?;
    let node = parser.value(0)?;
    if parser.token().is_empty() { Ok(node) } else { Err(parser.expected("end of input")) }
}

fn is_number(token: &str) -> bool {
    let digits = |text: &str| !text.is_empty() && text.bytes().all(|b| b.is_ascii_digit());
    let unsigned = token.strip_prefix('-').unwrap_or(token);
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, "0"));
    digits(whole)
        && (whole == "0" || !whole.starts_with('0'))
        && digits(fraction)
        && digits(exponent.strip_prefix(['+', '-']).unwrap_or(exponent))
}

impl<'a> Parser<'a> {
    fn token(&self) -> &'a str {
        &self.text[self.start..self.end]
    }

    /// Shows the line up to the current token.
    fn fail(&self, detail: impl Into<String>) -> Error {
        const SHOWN_BYTES: usize = 49;
        let before = &self.text[..self.start];
        let line_start = before.rfind('\n').map_or(0, |at| at + 1);
        let cut = self.text.ceil_char_boundary(self.end.saturating_sub(SHOWN_BYTES));
        let (dots, from) = if cut > line_start + 3 { ("...", cut) } else { ("", line_start) };
        let more = if self.text[self.end..].starts_with(|c| c != '\n' && c != '\r') { "..." } else { "" };
        let line = before.matches('\n').count() + 1;
        invalid(detail).with_context(format!("JSON data, line {line}: {dots}{}{more}", &self.text[from..self.end]))
    }

    fn expected(&self, what: &str) -> Error {
        match self.token() {
            "" => self.fail("The input string ended unexpectedly."),
            token => self.fail(format!("Expected {what}, but found \"{token}\".")),
        }
    }

    fn bad_token(&self) -> Error {
        self.fail(format!("Token \"{}\" is invalid.", self.token()))
    }

    fn advance(&mut self) -> Result<()> {
        let bytes = self.text.as_bytes();
        self.start = self.end + bytes[self.end..].iter().take_while(|b| b" \t\n\r".contains(b)).count();
        self.end = self.start;
        let Some(&first) = bytes.get(self.start) else { return Ok(()) };
        self.end += 1;
        let in_word = |b: u8| b.is_ascii_alphanumeric() || b == b'_' || b >= 0x80;
        match first {
            b'{' | b'}' | b'[' | b']' | b',' | b':' => return Ok(()),
            b'"' => return self.string(),
            b'-' | b'0'..=b'9' => {
                let in_number =
                    |at: usize| bytes[at] == b'.' || (b"+-".contains(&bytes[at]) && b"eE".contains(&bytes[at - 1]));
                while self.end < bytes.len() && (in_word(bytes[self.end]) || in_number(self.end)) {
                    self.end += 1;
                }
            }
            _ if in_word(first) => self.end += bytes[self.end..].iter().take_while(|&&b| in_word(b)).count(),
            _ => {}
        }
        if matches!(self.token(), "true" | "false" | "null") || is_number(self.token()) {
            Ok(())
        } else {
            Err(self.bad_token())
        }
    }

    fn next_char(&mut self) -> Result<char> {
        let c = self.text[self.end..].chars().next().ok_or_else(|| self.bad_token())?;
        self.end += c.len_utf8();
        Ok(c)
    }

    fn string(&mut self) -> Result<()> {
        loop {
            let plain = |&&b: &&u8| b != b'"' && b != b'\\' && b >= 32;
            self.end += self.text.as_bytes()[self.end..].iter().take_while(plain).count();
            match self.next_char()? {
                '"' => return Ok(()),
                '\\' => match self.next_char()? {
                    '"' | '\\' | '/' | 'b' | 'f' | 'n' | 'r' | 't' => {}
                    'u' => {
                        for _ in 0..4 {
                            if !self.next_char()?.is_ascii_hexdigit() {
                                return Err(self.fail("\"\\u\" must be followed by four hexadecimal digits."));
                            }
                        }
                    }
                    other => return Err(self.fail(format!("Escape sequence \"\\{other}\" is invalid."))),
                },
                control => {
                    self.end -= 1;
                    return Err(
                        self.fail(format!("Character with value 0x{:02x} must be escaped.", u32::from(control)))
                    );
                }
            }
        }
    }

    fn value(&mut self, depth: usize) -> Result<Node<'a>> {
        let start = self.start;
        let children = match self.token() {
            "[" | "{" if depth == MAX_DEPTH || surety_os::stack::is_low() => return Err(too_deep()),
            "[" => self.children("]", depth)?,
            "{" => self.children("}", depth)?,
            "" | "]" | "}" | "," | ":" => return Err(self.expected("JSON value")),
            _ => Vec::new(),
        };
        let node = Node { text: &self.text[start..self.end], children };
        self.advance()?;
        Ok(node)
    }

    /// Stops on the closing bracket.
    fn children(&mut self, close: &str, depth: usize) -> Result<Vec<Node<'a>>> {
        let mut children = Vec::new();
        self.advance()?;
        while self.token() != close {
            if !children.is_empty() {
                self.skip(",", if close == "]" { "\",\" or \"]\"" } else { "\",\" or \"}\"" })?;
            }
            if close == "}" {
                if !self.token().starts_with('"') {
                    return Err(self.expected(if children.is_empty() { "string or \"}\"" } else { "string" }));
                }
                children.push(self.value(depth)?);
                self.skip(":", "\":\"")?;
            }
            children.push(self.value(depth + 1)?);
            check_memory(0)?;
        }
        Ok(children)
    }

    fn skip(&mut self, token: &str, wanted: &str) -> Result<()> {
        if self.token() == token { self.advance() } else { Err(self.expected(wanted)) }
    }
}

impl<'a> Node<'a> {
    pub fn type_name(&self) -> &'static str {
        match self.text.as_bytes()[0] {
            b'{' => "object",
            b'[' => "array",
            b'"' => "string",
            b't' | b'f' => "boolean",
            b'n' => "null",
            _ => "number",
        }
    }

    pub fn items(&self) -> &[Node<'a>] {
        if self.text.starts_with('[') { &self.children } else { &[] }
    }

    /// As written: in order, with any repeated keys.
    pub fn members(&self) -> &[[Node<'a>; 2]] {
        if self.text.starts_with('{') { self.children.as_chunks().0 } else { &[] }
    }

    pub fn member(&self, key: &str) -> Result<Option<&Node<'a>>> {
        for [name, value] in self.members().iter().rev() {
            if name.unquoted()? == key {
                return Ok(Some(value));
            }
        }
        Ok(None)
    }

    /// A string's characters; anything else as it is written.
    pub fn unquoted(&self) -> Result<Cow<'a, str>> {
        let Some(mut rest) = self.text.strip_prefix('"').and_then(|text| text.strip_suffix('"')) else {
            return Ok(self.text.into());
        };
        let mut plain = String::new();
        while let Some((before, escape)) = rest.split_once('\\') {
            let (c, length) = match escape.as_bytes()[0] {
                b'u' => unicode_escape(escape)?,
                b'b' => ('\x08', 1),
                b'f' => ('\x0C', 1),
                b'n' => ('\n', 1),
                b'r' => ('\r', 1),
                b't' => ('\t', 1),
                itself => (itself.into(), 1),
            };
            plain.push_str(before);
            plain.push(c);
            rest = &escape[length..];
        }
        Ok(if plain.is_empty() { rest.into() } else { (plain + rest).into() })
    }

    /// Fails if a string anywhere within has an escape that is no character.
    pub fn check_escapes(&self) -> Result<()> {
        self.unquoted()?;
        self.children.iter().try_for_each(Node::check_escapes)
    }

    pub fn to_jsonb(&self) -> Result<Json> {
        check_memory(self.children.len() * size_of::<Json>())?;
        let mut converted = Vec::with_capacity(self.children.len());
        for child in &self.children {
            converted.push(child.to_jsonb()?);
            check_memory(0)?;
        }
        self.assemble(converted)
    }

    /// Apart from the recursion, to keep its frames small.
    fn assemble(&self, children: Vec<Json>) -> Result<Json> {
        Ok(match self.text.as_bytes()[0] {
            b'[' => Json::Array(children.into()),
            b'{' => {
                let mut members = Vec::with_capacity(children.len() / 2);
                let mut children = children.into_iter();
                while let (Some(Json::String(key)), Some(value)) = (children.next(), children.next()) {
                    members.push((key, value));
                }
                Json::object(members)
            }
            b'"' => Json::String(Text::new(&self.unquoted()?)),
            b'n' => Json::Null,
            first @ (b't' | b'f') => Json::Bool(first == b't'),
            _ => Json::Number(Numeric::parse(self.text)?),
        })
    }
}

/// The character of `uXXXX` or of a surrogate pair, and the bytes that it takes.
fn unicode_escape(escape: &str) -> Result<(char, usize)> {
    let unit = |text: &str| u32::from_str_radix(text.strip_prefix('u')?.get(..4)?, 16).ok();
    let (code, length) = match (unit(escape), escape[5..].strip_prefix('\\').and_then(unit)) {
        (Some(0), _) => {
            return Err(error!(UNTRANSLATABLE_CHARACTER, "unsupported Unicode escape sequence")
                .with_detail("\\u0000 cannot be converted to text."));
        }
        (Some(high @ 0xD800..0xDC00), Some(low @ 0xDC00..0xE000)) => {
            (Some(0x10000 + ((high & 0x3FF) << 10) + (low & 0x3FF)), 11)
        }
        (Some(0xD800..0xDC00), Some(0xD800..0xDC00)) => {
            return Err(invalid("Unicode high surrogate must not follow a high surrogate."));
        }
        (code, _) => (code, 5),
    };
    let c =
        code.and_then(char::from_u32).ok_or_else(|| invalid("Unicode low surrogate must follow a high surrogate."))?;
    Ok((c, length))
}
