//! The data of COPY FROM, cut into lines or counted bytes however the client happened to split it.

use memchr::memchr3;
use surety_types::{Error, Result, bail, error};

use super::options::{Format, Options};

/// The longest line or binary field.
pub const RECORD_MAX_BYTES: usize = 1 << 30;

/// Appends more data to the buffer, or returns false at the end.
pub type Source<'a> = &'a mut dyn FnMut(&mut Vec<u8>) -> Result<bool>;

/// The first line's end is the only one that the others may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum LineEnd {
    Lf,
    Cr,
    CrLf,
}

pub struct Input<'a> {
    source: Source<'a>,
    buffer: Vec<u8>,
    /// Where the unread data begins. Offsets in this module count from here.
    start: usize,
    exhausted: bool,
    line_end: Option<LineEnd>,
    /// The line being read, counting those inside quoted values.
    pub line_number: u64,
}

impl<'a> Input<'a> {
    pub fn new(source: Source<'a>) -> Input<'a> {
        Input { source, buffer: Vec::new(), start: 0, exhausted: false, line_end: None, line_number: 0 }
    }

    fn unread(&self) -> &[u8] {
        &self.buffer[self.start..]
    }

    /// Waits until `count` bytes are unread. Returns false if the data ends first.
    #[inline]
    pub fn has(&mut self, count: usize) -> Result<bool> {
        while self.unread().len() < count {
            if self.exhausted {
                return Ok(false);
            }
            if count > RECORD_MAX_BYTES {
                bail!(PROGRAM_LIMIT_EXCEEDED, "COPY data has a line or field of more than {RECORD_MAX_BYTES} bytes");
            }
            self.buffer.drain(..self.start);
            self.start = 0;
            self.exhausted = !(self.source)(&mut self.buffer)?;
        }
        Ok(true)
    }

    fn peek(&mut self, offset: usize) -> Result<Option<u8>> {
        Ok(self.has(offset + 1)?.then(|| self.unread()[offset]))
    }

    /// The next `count` bytes, or `None` if the data ends first.
    pub fn take(&mut self, count: usize) -> Result<Option<&[u8]>> {
        Ok(if self.has(count)? { Some(self.consume(count, 0)) } else { None })
    }

    fn consume(&mut self, length: usize, skip: usize) -> &[u8] {
        let start = self.start;
        self.start += length + skip;
        &self.buffer[start..start + length]
    }

    /// Reads and drops whatever the client has left to send.
    pub fn discard_rest(&mut self) -> Result<()> {
        while self.has(1)? {
            self.start = self.buffer.len();
        }
        Ok(())
    }

    /// The next line's number, and the line without its end, or `None` at the end of the data.
    pub fn next_line(&mut self, options: &Options) -> Result<Option<(u64, &[u8])>> {
        let csv = options.format == Format::Csv;
        let special = if csv { options.quote } else { b'\\' };
        self.line_number += 1;
        let mut at = 0;
        while self.has(at + 1)? {
            let Some(distance) = memchr3(b'\n', b'\r', special, &self.unread()[at..]) else {
                at = self.unread().len();
                continue;
            };
            at += distance;
            if self.unread()[at] != special {
                let skip = self.line_end_at(at, csv)?;
                return Ok(Some((self.line_number, self.consume(at, skip))));
            } else if csv {
                at = self.past_closing_quote(at + 1, options)?;
            } else if self.peek(at + 1)? == Some(b'.') {
                return self.end_marker_at(at).map(|()| None);
            } else {
                at += 2;
            }
        }
        let length = self.unread().len();
        Ok((length > 0).then(|| (self.line_number, self.consume(length, 0))))
    }

    fn past_closing_quote(&mut self, mut at: usize, options: &Options) -> Result<usize> {
        let newline = if self.line_end == Some(LineEnd::Cr) { b'\r' } else { b'\n' };
        while self.has(at + 1)? {
            let Some(distance) = memchr3(options.quote, options.escape, newline, &self.unread()[at..]) else {
                at = self.unread().len();
                continue;
            };
            let byte = self.unread()[at + distance];
            at += distance + 1;
            if byte == options.quote {
                break;
            } else if byte == newline {
                self.line_number += 1;
            } else if self.peek(at)?.is_some_and(|next| next == options.quote || next == options.escape) {
                at += 1;
            }
        }
        Ok(at)
    }

    fn end_marker_at(&mut self, at: usize) -> Result<()> {
        if at > 0 || !matches!(self.peek(at + 2)?, Some(b'\n' | b'\r')) {
            bail!(BAD_COPY_FILE_FORMAT, "end-of-copy marker is not alone on its line");
        }
        self.line_end_at(at + 2, false)
            .map(drop)
            .map_err(|_| error!(BAD_COPY_FILE_FORMAT, "end-of-copy marker does not match previous newline style"))
    }

    /// Checks the line end at an offset, and returns its length.
    fn line_end_at(&mut self, at: usize, csv: bool) -> Result<usize> {
        let (first, may_be_pair) = (self.unread()[at], self.line_end != Some(LineEnd::Cr));
        let found = match first {
            b'\n' => LineEnd::Lf,
            _ if may_be_pair && self.peek(at + 1)? == Some(b'\n') => LineEnd::CrLf,
            _ => LineEnd::Cr,
        };
        if *self.line_end.get_or_insert(found) != found {
            return Err(stray_line_end(found, csv));
        }
        Ok(if found == LineEnd::CrLf { 2 } else { 1 })
    }
}

fn stray_line_end(found: LineEnd, csv: bool) -> Error {
    let (name, escape) = if found == LineEnd::Lf { ("newline", "\\n") } else { ("carriage return", "\\r") };
    if csv {
        error!(BAD_COPY_FILE_FORMAT, "unquoted {name} found in data")
            .with_hint(format!("Use quoted CSV field to represent {name}."))
    } else {
        error!(BAD_COPY_FILE_FORMAT, "literal {name} found in data")
            .with_hint(format!("Use \"{escape}\" to represent {name}."))
    }
}
