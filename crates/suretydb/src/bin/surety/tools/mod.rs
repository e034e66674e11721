//! The commands that a person runs on a data folder. They answer on standard output, and complain on standard error.

mod check;
mod folder;
mod in_doubt;
mod sql;
mod table;
mod waldump;

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use surety_types::{Error, error};

/// The statement of a tool has as much as one in the server.
const STACK_BYTES: usize = 8 << 20;
const READER_LEFT: &str = "the reader of the output has gone";

#[derive(clap::Subcommand)]
pub enum Tool {
    /// Run SQL on a data folder without a server: a shell, a command or a file.
    #[command(after_help = sql::EXAMPLES)]
    Sql(sql::Arguments),
    /// Verify a stopped data folder, without changing it.
    #[command(after_help = check::EXAMPLES)]
    Check(check::Arguments),
    /// Print the records of the log, or their statistics.
    #[command(after_help = waldump::EXAMPLES)]
    Waldump(waldump::Arguments),
    /// List, commit or roll back prepared transactions.
    #[command(after_help = in_doubt::EXAMPLES)]
    InDoubt(in_doubt::Arguments),
    /// Print the script that completes this command in a shell.
    #[command(after_help = "Example:\n  surety completions bash > ~/.local/share/bash-completion/completions/surety")]
    Completions { shell: clap_complete::Shell },
}

/// `command` describes the whole program.
pub fn run(tool: Tool, mut command: clap::Command) -> ExitCode {
    let log = tracing_subscriber::fmt().with_writer(io::stderr).with_max_level(tracing::Level::WARN);
    log.with_target(false).without_time().log_internal_errors(false).init();
    let outcome = surety_os::stack::with_size(STACK_BYTES, || match tool {
        Tool::Sql(arguments) => sql::run(arguments),
        Tool::Check(arguments) => check::run(arguments),
        Tool::Waldump(arguments) => waldump::run(arguments),
        Tool::InDoubt(arguments) => in_doubt::run(arguments),
        Tool::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut command, "surety", &mut script);
            io::stdout().write_all(&script).map(|()| ExitCode::SUCCESS).map_err(unwritten)
        }
    });
    match outcome.unwrap_or_else(|cause| Err(error!(OUT_OF_MEMORY, "could not reserve a stack: {cause}"))) {
        Ok(status) => status,
        Err(error) => {
            if !has_reader_left(&error) {
                complain(&format!("surety: {}{}", error.message, explanation(&error)));
            }
            ExitCode::FAILURE
        }
    }
}

/// For a failed write to standard output.
fn unwritten(cause: io::Error) -> Error {
    match cause.kind() {
        ErrorKind::BrokenPipe => error!(IO_ERROR, "{READER_LEFT}"),
        _ => error!(IO_ERROR, "could not write the output: {cause}"),
    }
}

/// As after `| head`, which needs no message.
fn has_reader_left(error: &Error) -> bool {
    error.message == READER_LEFT
}

/// The lines that follow an error's message.
fn explanation(error: &Error) -> String {
    let parts = [("DETAIL", &error.detail), ("HINT", &error.hint), ("CONTEXT", &error.context)];
    parts.into_iter().filter_map(|(label, text)| Some(format!("\n{label}:  {}", text.as_ref()?))).collect()
}

/// Writes lines to standard error, with nothing in them that could steer a terminal.
fn complain(text: &str) {
    let lines: String = text.split('\n').map(|line| table::printable(line) + "\n").collect();
    // There is nowhere left to report a failure.
    let _ = io::stderr().write_all(lines.as_bytes());
}

/// As in "1 table" and "2 tables".
fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}
