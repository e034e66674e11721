//! The `surety` command.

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
}

fn main() -> ExitCode {
    let Command::Serve(arguments) = Command::parse();
    // A closed standard error must not take the server down with it.
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).log_internal_errors(false).init();
    let Err(error) = serve::run(arguments) else { return ExitCode::SUCCESS };
    tracing::error!("{}", error.message);
    for line in [&error.context, &error.detail, &error.hint].into_iter().flatten() {
        tracing::error!("{line}");
    }
    ExitCode::FAILURE
}
