//! The client's messages, decoded without copying.
//!
//! After the startup packet each message is a type byte, a big-endian `u32` length that counts itself, and a body.

use surety_sql::session::Binary;
use surety_sql::settings::Encoding;
use surety_types::{Oid, Result, bail, codec, error};

/// The longest message that carries SQL or data, and the longest of any other kind.
pub const LARGE_MESSAGE_MAX_BYTES: usize = (1 << 30) - 1;
pub const SMALL_MESSAGE_MAX_BYTES: usize = 10_000;

/// The most that a message of this type may hold, or `None` if no client sends that type.
pub fn size_limit(kind: u8) -> Option<usize> {
    match kind {
        b'Q' | b'P' | b'B' | b'F' | b'd' => Some(LARGE_MESSAGE_MAX_BYTES),
        b'E' | b'D' | b'C' | b'H' | b'S' | b'X' | b'c' | b'f' => Some(SMALL_MESSAGE_MAX_BYTES),
        _ => None,
    }
}

/// The body of a message, with the names and SQL at its start converted to UTF-8.
pub fn to_utf8(kind: u8, body: &[u8], encoding: Encoding) -> Result<Vec<u8>> {
    let strings = match kind {
        b'P' | b'B' => 2,
        b'Q' | b'E' | b'D' | b'C' => 1,
        _ => 0,
    };
    let convert =
        |(i, part)| Ok(if i < strings { encoding.decode(part)?.as_bytes().to_vec() } else { <[u8]>::to_vec(part) });
    let parts = body.splitn(strings + 1, |&byte| byte == 0).enumerate().map(convert);
    Ok(parts.collect::<Result<Vec<_>>>()?.join(&0))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Statement,
    Portal,
}

#[derive(Debug, PartialEq)]
pub struct Bind<'a> {
    pub portal: &'a str,
    pub statement: &'a str,
    pub binary_parameters: Binary,
    pub parameters: smallvec::SmallVec<[Option<&'a [u8]>; 8]>,
    pub binary_results: Binary,
}

/// What is left of a message's body.
pub struct Body<'a>(pub &'a [u8]);

impl<'a> Body<'a> {
    pub fn bytes(&mut self, count: usize) -> Result<&'a [u8]> {
        self.0.split_off(..count).ok_or_else(|| error!(PROTOCOL_VIOLATION, "insufficient data left in message"))
    }

    pub fn count(&mut self) -> Result<usize> {
        Ok(self.bytes(2)?.iter().fold(0, |number, &byte| number << 8 | usize::from(byte)))
    }

    pub fn u32(&mut self) -> Result<u32> {
        Ok(self.bytes(4)?.iter().fold(0, |number, &byte| number << 8 | u32::from(byte)))
    }

    pub fn string(&mut self) -> Result<&'a str> {
        let length =
            memchr::memchr(0, self.0).ok_or_else(|| error!(PROTOCOL_VIOLATION, "invalid string in message"))?;
        codec::check_utf8(&self.bytes(length + 1)?[..length])
    }

    fn formats(&mut self) -> Result<Binary> {
        let count = self.count()?;
        let mut is_binary = || match self.count()? {
            code @ (0 | 1) => Ok(code == 1),
            code => bail!(INVALID_PARAMETER_VALUE, "unsupported format code: {}", code as i16),
        };
        Ok(match count {
            0 => Binary::None,
            1 => {
                if is_binary()? {
                    Binary::All
                } else {
                    Binary::None
                }
            }
            _ => Binary::Each((0..count).map(|_| is_binary()).collect::<Result<_>>()?),
        })
    }

    fn finish<T>(self, message: T) -> Result<T> {
        if !self.0.is_empty() {
            bail!(PROTOCOL_VIOLATION, "invalid message format");
        }
        Ok(message)
    }

    pub fn query(mut self) -> Result<&'a str> {
        let text = self.string()?;
        self.finish(text)
    }

    /// The statement's name, its text and the types given for its parameters.
    pub fn parse(mut self) -> Result<(&'a str, &'a str, Vec<Oid>)> {
        let (name, text) = (self.string()?, self.string()?);
        let types = (0..self.count()?).map(|_| self.u32().map(Oid)).collect::<Result<_>>()?;
        self.finish((name, text, types))
    }

    pub fn bind(mut self) -> Result<Bind<'a>> {
        let (portal, statement, binary_parameters) = (self.string()?, self.string()?, self.formats()?);
        let mut parameters = smallvec::SmallVec::new();
        for _ in 0..self.count()? {
            parameters.push(match self.u32()? {
                u32::MAX => None,
                length => Some(self.bytes(length as usize)?),
            });
        }
        let binary_results = self.formats()?;
        self.finish(Bind { portal, statement, binary_parameters, parameters, binary_results })
    }

    /// The portal, and the most rows wanted of it.
    pub fn execute(mut self) -> Result<(&'a str, Option<u64>)> {
        let (portal, limit) = (self.string()?, self.u32()?.cast_signed());
        self.finish((portal, u64::try_from(limit).ok().filter(|&limit| limit > 0)))
    }

    /// The body of Describe or Close.
    pub fn subject(mut self, message: &str) -> Result<(Subject, &'a str)> {
        let subject = match self.bytes(1)?[0] {
            b'S' => Subject::Statement,
            b'P' => Subject::Portal,
            other => bail!(PROTOCOL_VIOLATION, "invalid {message} message subtype {other}"),
        };
        let name = self.string()?;
        self.finish((subject, name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BIND: &[u8] = b"p\0s\0\0\x02\0\0\0\x01\0\x02\xff\xff\xff\xff\0\0\0\x02ab\0\x01\0\x01";

    #[test]
    fn bind_keeps_nulls_and_formats() {
        let bind = Body(BIND).bind().unwrap();
        assert_eq!((bind.portal, bind.statement), ("p", "s"));
        assert_eq!(bind.parameters[..], [None, Some(&b"ab"[..])]);
        assert_eq!((bind.binary_parameters, bind.binary_results), (Binary::Each(vec![false, true]), Binary::All));
    }

    #[test]
    fn a_bind_of_any_other_length_is_a_protocol_violation() {
        let longer = [BIND, b"x"].concat();
        for body in (0..BIND.len()).map(|length| &BIND[..length]).chain([&longer[..]]) {
            assert_eq!(Body(body).bind().unwrap_err().state.code(), "08P01", "{body:?}");
        }
    }
}
