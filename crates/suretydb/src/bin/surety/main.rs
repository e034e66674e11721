//! The `surety` command.

mod allocator;
mod archive;
mod backup;
mod log;
mod remote;
mod restore;
mod serve;
mod tools;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

/// A transactional SQL database that speaks PostgreSQL's protocol.
#[derive(Parser)]
#[command(name = "surety", version)]
enum Command {
    /// Run the server until SIGINT or SIGTERM.
    Serve(serve::Arguments),
    /// Copy a running server into an archive, and print the backup's name.
    Backup(backup::Arguments),
    /// Make a data folder from an archive.
    Restore(restore::Arguments),
    #[command(flatten)]
    Tool(tools::Tool),
}

fn main() -> ExitCode {
    let command = match Command::parse() {
        Command::Tool(tool) => return tools::run(tool, Command::command()),
        command => command,
    };
    log::start();
    let outcome = match command {
        Command::Serve(arguments) => serve::run(arguments),
        Command::Backup(arguments) => backup::run(arguments),
        Command::Restore(arguments) => restore::run(arguments),
        Command::Tool(_) => unreachable!("a tool has returned above"),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    tracing::error!("{}", error.message);
    for line in [&error.context, &error.detail, &error.hint].into_iter().flatten() {
        tracing::error!("{line}");
    }
    ExitCode::FAILURE
}
