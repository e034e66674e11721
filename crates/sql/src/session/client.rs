//! Where a connection's answers go. The protocol server is one client, and [`Answer`] is another.

use std::fmt;

use surety_types::{Error, Oid, Result, Type, Value, codec};

/// A column of a result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    pub name: String,
    pub ty: Type,
    /// The table and column number that it is read from unchanged.
    pub source: Option<(Oid, i16)>,
}

impl Column {
    pub(super) fn text(name: &str) -> Column {
        Column { name: name.to_owned(), ty: Type::TEXT, source: None }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Debug,
    Log,
    #[default]
    Notice,
    Warning,
    Error,
    /// The connection ends.
    Fatal,
    /// Output that the client asked for, such as `VACUUM VERBOSE`'s. No setting holds it back.
    Info,
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Severity::Debug => "DEBUG",
            Severity::Log => "LOG",
            Severity::Notice => "NOTICE",
            Severity::Warning => "WARNING",
            Severity::Error => "ERROR",
            Severity::Fatal => "FATAL",
            Severity::Info => "INFO",
        }
    }
}

/// Which of a list of values travel in binary form.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Binary {
    #[default]
    None,
    All,
    Each(Vec<bool>),
}

impl Binary {
    #[inline]
    pub fn at(&self, index: usize) -> bool {
        match self {
            Binary::None => false,
            Binary::All => true,
            Binary::Each(each) => each[index],
        }
    }

    /// The length of the list, if it is not `count` and should be.
    pub(super) fn mismatch(&self, count: usize) -> Option<usize> {
        match self {
            Binary::Each(each) if each.len() != count => Some(each.len()),
            _ => None,
        }
    }
}

/// What a finished statement did: `UPDATE 3`, `BEGIN`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tag {
    pub command: std::borrow::Cow<'static, str>,
    pub rows: Option<u64>,
}

impl Tag {
    pub(crate) const fn plain(command: &'static str) -> Tag {
        Tag { command: std::borrow::Cow::Borrowed(command), rows: None }
    }

    pub(crate) const fn counted(command: &'static str, rows: u64) -> Tag {
        Tag { command: std::borrow::Cow::Borrowed(command), rows: Some(rows) }
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.command)?;
        self.rows.map_or(Ok(()), |rows| write!(f, " {rows}"))
    }
}

/// One row of a result, with what it takes to print it.
pub struct Row<'a> {
    pub values: &'a [Value],
    pub columns: &'a [Column],
    pub binary: &'a Binary,
    pub encoding: crate::settings::Encoding,
    pub context: &'a dyn surety_types::Context,
}

/// The receiver of a connection's answers. Its methods may wait, which is how a slow reader holds a query back.
pub trait Client {
    /// Rows with these columns follow. Only simple queries announce them.
    fn columns(&mut self, columns: &[Column], binary: &Binary);

    fn row(&mut self, row: Row) -> Result<()>;

    /// A statement has finished, or with `None` there was no statement in the text.
    fn complete(&mut self, tag: Option<&Tag>);

    fn notice(&mut self, severity: Severity, notice: &Error);

    /// Passes on what it has been given, since the statement may go on for long.
    fn deliver(&mut self) -> Result<()> {
        Ok(())
    }

    fn start_copy_in(&mut self, binary: bool, columns: usize) -> Result<()>;

    /// Appends the next piece of COPY data to `buffer`, or returns false at its end.
    fn copy_in(&mut self, buffer: &mut Vec<u8>) -> Result<bool>;

    fn start_copy_out(&mut self, binary: bool, columns: usize);

    fn copy_out(&mut self, row: &[u8]) -> Result<()>;

    fn end_copy_out(&mut self);
}

/// The answer to the last statement of a text, held in memory.
#[derive(Debug, Default)]
pub struct Answer {
    pub columns: Vec<(String, Type)>,
    /// Each value in text form; `None` is NULL.
    pub rows: Vec<Vec<Option<String>>>,
    /// Such as `UPDATE 3`.
    pub tag: String,
    pub notices: Vec<Error>,
    pub notifications: Vec<std::sync::Arc<super::Notification>>,
    /// What COPY TO STDOUT wrote.
    pub copied: Vec<u8>,
}

/// The client that builds an [`Answer`].
#[derive(Default)]
pub(super) struct Collector<'a> {
    pub copy_input: &'a [u8],
    pub current: Answer,
    pub last: Answer,
    pub notices: Vec<Error>,
}

impl Client for Collector<'_> {
    fn columns(&mut self, columns: &[Column], _: &Binary) {
        self.current.columns = columns.iter().map(|column| (column.name.clone(), column.ty)).collect();
    }

    fn row(&mut self, row: Row) -> Result<()> {
        let text = |(value, column): (&Value, &Column)| {
            (!value.is_null()).then(|| codec::to_text(value, column.ty, row.context)).transpose()
        };
        self.current.rows.push(row.values.iter().zip(row.columns).map(text).collect::<Result<_>>()?);
        Ok(())
    }

    fn complete(&mut self, tag: Option<&Tag>) {
        self.current.tag = tag.map(Tag::to_string).unwrap_or_default();
        self.last = std::mem::take(&mut self.current);
    }

    fn notice(&mut self, _: Severity, notice: &Error) {
        self.notices.push(notice.clone());
    }

    fn start_copy_in(&mut self, _: bool, _: usize) -> Result<()> {
        Ok(())
    }

    fn copy_in(&mut self, buffer: &mut Vec<u8>) -> Result<bool> {
        let input = std::mem::take(&mut self.copy_input);
        buffer.extend_from_slice(input);
        Ok(!input.is_empty())
    }

    fn start_copy_out(&mut self, _: bool, _: usize) {}

    fn copy_out(&mut self, row: &[u8]) -> Result<()> {
        self.current.copied.extend_from_slice(row);
        Ok(())
    }

    fn end_copy_out(&mut self) {}
}
