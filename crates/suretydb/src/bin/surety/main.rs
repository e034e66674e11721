//! The `surety` command.

mod archive;
mod backup;
mod restore;
mod serve;

use std::process::ExitCode;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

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
}

fn main() -> ExitCode {
    let command = Command::parse();
    // A closed standard error must not take the server down with it.
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).log_internal_errors(false).init();
    let outcome = match command {
        Command::Serve(arguments) => serve::run(arguments),
        Command::Backup(arguments) => backup::run(arguments),
        Command::Restore(arguments) => restore::run(arguments),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    tracing::error!("{}", error.message);
    for line in [&error.context, &error.detail, &error.hint].into_iter().flatten() {
        tracing::error!("{line}");
    }
    ExitCode::FAILURE
}
