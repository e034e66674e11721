//! `surety sql`: the database inside this process, driven from a terminal, the command line or a file.

mod commands;
mod input;
mod interrupt;
mod printer;
mod shell;
mod split;

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use surety_types::Result;

use self::input::Input;
use self::shell::Shell;
use super::complain;
use super::folder::Folder;
use super::table::StyleArguments;

pub const EXAMPLES: &str = "\
A script stops at its first error, and the exit status is then 1. A missing folder is created, with a message.

Examples:
  surety sql -D data                                  a shell; \\? lists its commands
  surety sql -D data -c 'SELECT count(*) FROM orders'
  surety sql -D data -q -1 -f dump.sql                load a plain pg_dump, all or nothing
  surety sql -D data -c 'COPY orders FROM STDIN (FORMAT csv, HEADER)' < orders.csv";

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    folder: Folder,
    /// The database in the folder
    #[arg(short, long, value_name = "NAME", default_value = "postgres")]
    dbname: String,
    /// The role to act as. No password is asked of one who can read the folder
    #[arg(short = 'U', long, value_name = "NAME", default_value = "postgres")]
    user: String,
    /// Run this text, as one transaction, and exit. May be repeated
    #[arg(short, long, value_name = "SQL", allow_hyphen_values = true)]
    command: Vec<String>,
    /// Run this file, or with - standard input, and exit. May be repeated
    #[arg(short, long, conflicts_with = "command", value_hint = clap::ValueHint::FilePath)]
    file: Vec<PathBuf>,
    /// Run all commands or files as one transaction
    #[arg(short = '1', long)]
    single_transaction: bool,
    /// Go on after a statement has failed
    #[arg(long, conflicts_with = "single_transaction")]
    keep_going: bool,
    /// Print only rows, and not what each statement did
    #[arg(short, long)]
    quiet: bool,
    #[command(flatten)]
    style: StyleArguments,
    /// A setting, which overrides postgresql.conf in the folder. May be repeated
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = crate::serve::setting)]
    settings: Vec<(String, String)>,
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    // Before the folder is opened, so that a mistyped file creates nothing.
    let mut inputs = arguments.file.iter().map(|path| Input::file(path)).collect::<Result<Vec<_>>>()?;
    if inputs.is_empty() {
        let is_typed = io::stdin().is_terminal() && !arguments.single_transaction;
        inputs.push(if is_typed && arguments.command.is_empty() {
            Input::terminal()
        } else {
            Input::file(Path::new("-"))
        }?);
    }
    let is_new = !arguments.folder.exists()?;
    let opened = arguments.folder.open(&arguments.settings, "Connect to the running server with psql.")?;
    if is_new {
        complain(&format!("surety: created a new data folder in {:?}", arguments.folder.path));
    }
    opened.and_close(|server| Shell::connect(server, &arguments)?.run(inputs))
}
