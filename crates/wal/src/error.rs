//! What can go wrong with the log.

use std::io;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("could not {action} file \"{path}\": {source}")]
    Io { action: &'static str, path: String, source: io::Error },
    #[error("file \"{path}\" is damaged at offset {offset}: {problem}")]
    Corrupt { path: String, offset: u64, problem: String },
    #[error("{0}")]
    Stopped(String),
    #[error("the log is being replayed, and cannot be written")]
    InRecovery,
    #[error("requested WAL segment {0} has already been removed")]
    Removed(String),
}

/// For `map_err`.
pub(crate) fn io_error(action: &'static str, path: &str) -> impl FnOnce(io::Error) -> Error {
    move |source| Error::Io { action, path: path.to_owned(), source }
}
