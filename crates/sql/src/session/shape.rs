//! The shape of SQL text: the text with its numbers and plain strings taken out.
//!
//! Two texts of one shape have the same tokens apart from those literals, and each pair of literals has the same
//! type, so they parse to trees that differ only there. The scanner is much faster than the parser because it knows
//! only where tokens end, and gives up on every spelling that it does not fully understand.

use std::borrow::Cow;

use memchr::{memchr, memchr2};

/// Starts each literal's mark in a key. Text that holds it has no shape.
const MARK: u8 = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Class {
    Int4 = 1,
    Int8,
    Numeric,
    String,
}

/// Where a literal's token lies in its text.
#[derive(Clone, Copy, Debug)]
pub struct Literal {
    pub start: u32,
    end: u32,
}

impl Literal {
    pub fn token(self, text: &str) -> &str {
        &text[self.start as usize..self.end as usize]
    }

    /// A number's digits, or a string's content.
    pub fn content(self, text: &str) -> Cow<'_, str> {
        let token = self.token(text);
        match token.strip_prefix('\'').map(|rest| &rest[..rest.len() - 1]) {
            Some(inner) if memchr(b'\'', inner.as_bytes()).is_some() => Cow::Owned(inner.replace("''", "'")),
            Some(inner) => Cow::Borrowed(inner),
            None => Cow::Borrowed(token),
        }
    }
}

/// The result of a scan. Its buffers are reused from one text to the next.
#[derive(Default)]
pub struct Shape {
    pub key: Vec<u8>,
    pub literals: Vec<Literal>,
}

impl Shape {
    /// Scans a text, which must be shorter than 4 GiB. Returns false if it has no shape.
    pub fn scan(&mut self, text: &str) -> bool {
        self.key.clear();
        self.literals.clear();
        self.scan_bytes(text.as_bytes()).is_some()
    }

    fn scan_bytes(&mut self, text: &[u8]) -> Option<()> {
        let (mut at, mut copied) = (0, 0);
        // Two strings with only space and comments between them are one literal.
        let mut after_string = false;
        while let Some(&byte) = text.get(at) {
            let start = at;
            let next = text.get(at + 1).copied().unwrap_or(b' ');
            let mut class = None;
            match byte {
                b' ' | b'\t'..=b'\r' => {
                    at += 1;
                    continue;
                }
                b'-' if next == b'-' => {
                    at = memchr2(b'\n', b'\r', &text[at..]).map_or(text.len(), |length| at + length);
                    continue;
                }
                b'/' if next == b'*' => {
                    at = comment_end(text, at)?;
                    continue;
                }
                b'\'' if after_string || (at > 0 && (text[at - 1] == b'&' || is_word(text[at - 1]))) => return None,
                b'\'' => (at, class) = (quoted_end(text, at)?, Some(Class::String)),
                b'"' => at = quoted_end(text, at)?,
                b'0'..=b'9' => (at, class) = number_end(text, at)?,
                b'.' if next.is_ascii_digit() => (at, class) = number_end(text, at)?,
                b'.' if next == b'.' => return None,
                b'$' | MARK => return None,
                _ if is_word(byte) => at += text[at..].iter().take_while(|&&byte| is_word(byte)).count(),
                _ => at += 1,
            }
            after_string = class == Some(Class::String);
            if let Some(class) = class {
                self.key.extend_from_slice(&text[copied..start]);
                self.key.extend_from_slice(&[MARK, class as u8]);
                self.literals.push(Literal { start: start as u32, end: at as u32 });
                copied = at;
            }
        }
        self.key.extend_from_slice(&text[copied..]);
        Some(())
    }
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$' || byte >= 0x80
}

/// The end of the token that opens with the quote at `start`, inside which that quote is doubled.
fn quoted_end(text: &[u8], start: usize) -> Option<usize> {
    let quote = text[start];
    let mut at = start;
    while text.get(at) == Some(&quote) {
        at += 1 + memchr2(quote, MARK, &text[at + 1..])?;
        if text[at] == MARK {
            return None;
        }
        at += 1;
    }
    Some(at)
}

fn comment_end(text: &[u8], start: usize) -> Option<usize> {
    let (mut at, mut depth) = (start + 2, 1);
    while depth > 0 {
        match text.get(at..at + 2)? {
            b"/*" => (at, depth) = (at + 2, depth + 1),
            b"*/" => (at, depth) = (at + 2, depth - 1),
            _ => at += 1,
        }
    }
    Some(at)
}

fn number_end(text: &[u8], start: usize) -> Option<(usize, Option<Class>)> {
    let digits_end = |from: usize| from + text[from..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    let whole = digits_end(start);
    let end = if text.get(whole) == Some(&b'.') { digits_end(whole + 1) } else { whole };
    // An exponent, a radix, a digit separator or plain junk.
    if text.get(end).is_some_and(|&byte| is_word(byte) || byte == b'.') {
        return None;
    }
    let value = text[start..whole]
        .iter()
        .try_fold(0i64, |value, digit| value.checked_mul(10)?.checked_add(i64::from(digit - b'0')));
    let class = match value {
        Some(value) if end == whole && value <= i64::from(i32::MAX) => Class::Int4,
        Some(_) if end == whole => Class::Int8,
        _ => Class::Numeric,
    };
    Some((end, Some(class)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(text: &str) -> Option<Vec<u8>> {
        let mut shape = Shape::default();
        shape.scan(text).then_some(shape.key)
    }

    fn contents(text: &str) -> Vec<String> {
        let mut shape = Shape::default();
        assert!(shape.scan(text), "{text}");
        shape.literals.iter().map(|literal| literal.content(text).into_owned()).collect()
    }

    #[test]
    fn texts_that_differ_only_in_literals_share_a_key() {
        assert_eq!(key("update t set a = 5 where b = 'x'"), key("update t set a = 712 where b = 'it''s'"));
        assert_ne!(key("select c1 from t"), key("select c2 from t"));
    }

    #[test]
    fn a_key_keeps_each_literals_type() {
        let texts = ["select 2147483647", "select 2147483648", "select 9223372036854775808", "select '1'"];
        for (i, a) in texts.iter().enumerate() {
            assert!(texts[i + 1..].iter().all(|b| key(a) != key(b)), "{a}");
        }
        assert_eq!(key("select 1.5"), key("select 9223372036854775808"));
    }

    #[test]
    fn names_and_comments_hold_no_literals() {
        let text = "select \"a 1 \"\" '\", t1.x2, 'it''s', '', .5 /* 7 /* ' */ 8 */ -- 9 '\n, -3";
        assert_eq!(contents(text), ["it's", "", ".5", "3"]);
    }

    #[test]
    fn unusual_spellings_have_no_shape() {
        let texts =
            [r"e'\''", "x'1f'", "u&'a'", "$$a$$", "$1", "1e5", "0x1f", "1_000", "'a'\n'b'", "'a", "/* a", "1..2"];
        for text in texts {
            assert_eq!(key(&format!("select {text}")), None, "{text}");
        }
    }
}
