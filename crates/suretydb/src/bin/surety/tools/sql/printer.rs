//! Shows a statement's answers, and feeds its COPY.

use std::io::Write;

use surety_sql::session::{Binary, Client, Column, Row, Severity, Tag};
use surety_types::{Category, Error, Result, Value, codec, error};
use unicode_width::UnicodeWidthStr;

use super::input::{Input, Read};
use super::interrupt::Interrupts;
use crate::tools::table::{Heading, Style, Table, printable};
use crate::tools::{complain, explanation, unwritten};

/// How much of a long line is shown on each side of an error.
const EXCERPT_CHARACTERS: usize = 60;

/// The state of the data that follow a statement.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Data {
    Unread,
    Lines,
    Bytes,
    Finished,
}

pub struct Printer<'a> {
    out: &'a mut dyn Write,
    style: Style,
    is_quiet: bool,
    /// Where the data of a COPY are.
    input: &'a mut Input,
    interrupts: &'a Interrupts,
    pub data: Data,
    /// What a notice starts with: the file and the line.
    pub place: String,
    table: Option<Table>,
    has_copied_out: bool,
    /// The first failure to write that could not be returned at once.
    failure: Option<Error>,
}

impl<'a> Printer<'a> {
    pub fn new(
        out: &'a mut dyn Write,
        style: Style,
        is_quiet: bool,
        input: &'a mut Input,
        interrupts: &'a Interrupts,
    ) -> Printer<'a> {
        let (place, table, has_copied_out, failure) = Default::default();
        Printer { out, style, is_quiet, input, interrupts, data: Data::Unread, place, table, has_copied_out, failure }
    }

    /// Fails if the output could not be written.
    pub fn finish(self) -> Result<()> {
        self.failure.map_or_else(|| self.out.flush().map_err(unwritten), Err)
    }

    /// Passes over what a COPY has left of its data, so that none of it is taken for SQL.
    pub fn skip_data(&mut self) -> Result<()> {
        let mut piece = Vec::new();
        while self.copy_in(&mut piece)? {
            piece.clear();
        }
        Ok(())
    }
}

fn canceled() -> Error {
    error!(QUERY_CANCELED, "COPY from stdin failed: canceled by user")
}

impl Client for Printer<'_> {
    fn columns(&mut self, columns: &[Column], _: &Binary) {
        let heading = |column: &Column| Heading {
            name: column.name.clone(),
            is_number: column.ty.category() == Category::Numeric && !column.ty.kind().is_reg(),
        };
        self.table = Some(Table::new(self.style, columns.iter().map(heading).collect()));
    }

    fn row(&mut self, row: Row) -> Result<()> {
        let text = |(value, column): (&Value, &Column)| {
            value.non_null().map(|value| codec::to_text(value, column.ty, row.context)).transpose()
        };
        let values = row.values.iter().zip(row.columns).map(text).collect::<Result<_>>()?;
        self.table.as_mut().map_or(Ok(()), |table| table.push(values, self.out)).map_err(unwritten)
    }

    fn complete(&mut self, tag: Option<&Tag>) {
        let has_output = self.table.is_some() | std::mem::take(&mut self.has_copied_out);
        let is_write =
            |tag: &&Tag| ["INSERT", "UPDATE", "DELETE", "MERGE"].iter().any(|verb| tag.command.starts_with(verb));
        let tag = tag.filter(|tag| !self.is_quiet && (!has_output || is_write(tag)));
        let written = self.table.take().map_or(Ok(()), |table| table.finish(self.out));
        if let Err(cause) = written.and_then(|()| tag.map_or(Ok(()), |tag| writeln!(self.out, "{tag}"))) {
            self.failure.get_or_insert(unwritten(cause));
        }
    }

    fn notice(&mut self, severity: Severity, notice: &Error) {
        complain(&format!("{}{}:  {}{}", self.place, severity.name(), notice.message, explanation(notice)));
    }

    fn start_copy_in(&mut self, binary: bool, _: usize) -> Result<()> {
        if self.input.is_terminal() && !binary {
            complain("Type the data, and then \\. on a line of its own.");
        }
        self.data = if binary { Data::Bytes } else { Data::Lines };
        Ok(())
    }

    fn copy_in(&mut self, buffer: &mut Vec<u8>) -> Result<bool> {
        let (mut line, data) = (Vec::new(), std::mem::replace(&mut self.data, Data::Finished));
        let goes_on = match data {
            Data::Finished => false,
            Data::Bytes => self.input.read_bytes(buffer)?,
            Data::Unread | Data::Lines => match self.input.read(">> ", &mut line)? {
                Read::Interrupted => return Err(canceled()),
                Read::End => false,
                Read::Line => !matches!(&line[..], b"\\." | b"\\.\n" | b"\\.\r\n"),
            },
        };
        // Ctrl-C also ends whatever writes the data, which must not pass for their end.
        if self.interrupts.is_raised() {
            return Err(canceled());
        }
        if goes_on {
            buffer.append(&mut line);
            self.data = data;
        }
        Ok(goes_on)
    }

    fn start_copy_out(&mut self, _: bool, _: usize) {}

    fn copy_out(&mut self, row: &[u8]) -> Result<()> {
        self.out.write_all(row).map_err(unwritten)
    }

    fn end_copy_out(&mut self) {
        self.has_copied_out = true;
    }
}

/// An error as psql shows it, with its SQLSTATE. `text` is the statement, which starts at `first_line` of `file`.
pub fn describe(error: &Error, text: &str, file: Option<&str>, first_line: u64) -> String {
    let offset =
        error.position.map(|position| text.char_indices().nth(position).map_or(text.trim_end().len(), |(at, _)| at));
    let (before, after) = text.split_at(offset.unwrap_or(0));
    let line = first_line + before.matches('\n').count() as u64;
    let place = file.map(|file| format!("{file}:{line}: ")).unwrap_or_default();
    let mut message = format!("{place}ERROR:  {}: {}", error.state, error.message);
    if offset.is_some() {
        let before = before.rsplit(['\n', '\r']).next().unwrap_or_default();
        let after = after.split(['\n', '\r']).next().unwrap_or_default();
        let from = before.char_indices().rev().nth(EXCERPT_CHARACTERS).map(|(at, _)| at);
        let to = after.char_indices().nth(EXCERPT_CHARACTERS).map(|(at, _)| at);
        let dots = |cut: Option<usize>| if cut.is_some() { "..." } else { "" };
        let lead = printable(&format!("LINE {line}: {}{}", dots(from), &before[from.unwrap_or(0)..]));
        message +=
            &format!("\n{lead}{}{}\n{}^", &after[..to.unwrap_or(after.len())], dots(to), " ".repeat(lead.width()));
    }
    message + &explanation(error)
}
