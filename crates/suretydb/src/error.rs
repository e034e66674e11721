//! The library's one error type.

use std::fmt;

/// The result of a call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. It displays as PostgreSQL's primary message.
#[derive(Clone)]
pub struct Error(pub(crate) surety_types::Error);

impl Error {
    /// PostgreSQL's five-character code, such as `23505`.
    ///
    /// After `40001` and `40P01`, run the transaction again. After `08006` the database has stopped because of a
    /// fault, such as a failed flush: a commit's outcome is known only once the folder has been opened again.
    pub fn sqlstate(&self) -> &str {
        self.0.state.code()
    }

    /// More about the cause, such as the key that was a duplicate.
    pub fn detail(&self) -> Option<&str> {
        self.0.detail.as_deref()
    }

    /// What might help.
    pub fn hint(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }

    /// The name of the constraint that was violated.
    pub fn constraint(&self) -> Option<&str> {
        self.0.constraint.as_deref()
    }

    /// How many characters of the statement come before the fault.
    pub fn position(&self) -> Option<usize> {
        self.0.position
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut fields = f.debug_struct("Error");
        fields.field("sqlstate", &self.sqlstate()).field("message", &self.0.message);
        for (name, text) in [("detail", &self.0.detail), ("hint", &self.0.hint), ("context", &self.0.context)] {
            if let Some(text) = text {
                fields.field(name, text);
            }
        }
        fields.finish()
    }
}

impl std::error::Error for Error {}
