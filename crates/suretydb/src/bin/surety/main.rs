//! The `surety` command.

mod archive;
mod backup;
mod log;
mod restore;
mod serve;

use std::process::ExitCode;

use clap::Parser;
use surety_os::memory::Metered;

#[global_allocator]
static ALLOCATOR: Metered<mimalloc::MiMalloc> = Metered(mimalloc::MiMalloc);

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
    log::start();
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
