//! The one error type of the SQL layers: the fields of PostgreSQL's ErrorResponse, behind one pointer.

use std::fmt;
use std::ops::{Deref, DerefMut};

use crate::SqlState;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Builds an [`Error`] from the name of a [`SqlState`] and a format string:
/// `error!(UNDEFINED_TABLE, "relation \"{name}\" does not exist")`.
#[macro_export]
macro_rules! error {
    ($state:ident, $($message:tt)+) => {
        $crate::Error::formatted($crate::SqlState::$state, format_args!($($message)+))
    };
}

/// Returns early with an [`error!`].
#[macro_export]
macro_rules! bail {
    ($($arguments:tt)+) => {
        return Err($crate::error!($($arguments)+))
    };
}

/// Fails with 53200 unless the statement may take this much more memory.
#[inline]
pub fn check_memory(bytes: usize) -> Result<()> {
    #[cold]
    fn exceeded() -> Error {
        error!(OUT_OF_MEMORY, "out of memory")
            .with_detail("The statement needs more than \"max_statement_memory\" allows.")
    }
    if surety_os::memory::has_room(bytes) { Ok(()) } else { Err(exceeded()) }
}

/// An error or notice for the client. Its [`ErrorFields`] are reached directly: `error.state`, `error.message`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<ErrorFields>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ErrorFields {
    pub state: SqlState,
    pub message: String,
    pub detail: Option<String>,
    pub hint: Option<String>,
    /// Zero-based byte offset into the statement's text. The protocol wants one-based characters.
    pub position: Option<usize>,
    /// Lines that say where it happened, innermost first.
    pub context: Option<String>,
    pub schema: Option<String>,
    pub table: Option<String>,
    pub column: Option<String>,
    pub data_type: Option<String>,
    pub constraint: Option<String>,
}

impl Error {
    #[cold]
    pub fn new(state: SqlState, message: impl Into<String>) -> Error {
        Error(Box::new(ErrorFields {
            state,
            message: message.into(),
            detail: None,
            hint: None,
            position: None,
            context: None,
            schema: None,
            table: None,
            column: None,
            data_type: None,
            constraint: None,
        }))
    }

    #[cold]
    #[doc(hidden)]
    pub fn formatted(state: SqlState, message: fmt::Arguments) -> Error {
        Error::new(state, fmt::format(message))
    }

    /// SQLSTATE 0A000, reading "`what` is not supported".
    pub fn unsupported(what: impl fmt::Display) -> Error {
        error!(FEATURE_NOT_SUPPORTED, "{what} is not supported")
    }

    /// SQLSTATE XX000: a fault of Surety's that harms only this statement.
    pub fn internal(message: impl Into<String>) -> Error {
        Error::new(SqlState::INTERNAL_ERROR, message)
    }

    /// SQLSTATE 54001.
    pub fn stack_depth() -> Error {
        error!(STATEMENT_TOO_COMPLEX, "stack depth limit exceeded")
    }

    pub fn with_detail(mut self, detail: impl Into<String>) -> Error {
        self.detail = Some(detail.into());
        self
    }

    pub fn with_hint(mut self, hint: impl Into<String>) -> Error {
        self.hint = Some(hint.into());
        self
    }

    /// Points at a byte offset of the statement, unless the error already points somewhere.
    pub fn at(mut self, offset: usize) -> Error {
        self.position.get_or_insert(offset);
        self
    }

    /// Adds an outer line of context.
    pub fn with_context(mut self, line: impl Into<String>) -> Error {
        let line = line.into();
        self.context = Some(match self.context.take() {
            Some(inner) => inner + "\n" + &line,
            None => line,
        });
        self
    }

    pub fn with_table(mut self, schema: impl Into<String>, table: impl Into<String>) -> Error {
        self.schema = Some(schema.into());
        self.table = Some(table.into());
        self
    }

    pub fn with_column(mut self, column: impl Into<String>) -> Error {
        self.column = Some(column.into());
        self
    }

    pub fn with_constraint(mut self, constraint: impl Into<String>) -> Error {
        self.constraint = Some(constraint.into());
        self
    }
}

impl Deref for Error {
    type Target = ErrorFields;

    fn deref(&self) -> &ErrorFields {
        &self.0
    }
}

impl DerefMut for Error {
    fn deref_mut(&mut self) -> &mut ErrorFields {
        &mut self.0
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
