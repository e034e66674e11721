//! `surety in-doubt`: prepared transactions, seen and decided from the command line.

use std::io::{self, Write};
use std::process::ExitCode;

use surety_server::replication::Client;
use surety_sql::session::Startup;
use surety_types::Result;
use surety_types::codec::quote_literal;

use super::folder::{Folder, Opened};
use super::table::{self, StyleArguments};
use super::unwritten;
use crate::remote::Remote;

pub const EXAMPLES: &str = "\
Deciding a transaction against its coordinator's wish breaks atomicity across the databases that took part. Do it only \
when the coordinator's log is known, or lost.

Examples:
  surety in-doubt list -D data                   a stopped folder, which stays unchanged
  surety in-doubt list -p 5432                   a running server
  surety in-doubt commit -D data transfer-17";

const IN_USE: &str = "Give --port in place of -D, to ask the running server.";
const COLUMNS: [&str; 8] = ["gid", "database", "owner", "prepared", "age", "locks", "locked_rows", "transaction"];
const LIST: &str = "SELECT gid, database, owner, date_trunc('second', prepared), date_trunc('second', age), \
    array_to_string(locks, E'\\n'), locked_rows, transaction FROM pg_catalog.surety_in_doubt ORDER BY prepared";

#[derive(clap::Args)]
#[command(mut_arg("path", |folder| folder.conflicts_with_all(["host", "port"])))]
pub struct Arguments {
    #[command(flatten)]
    folder: Folder,
    #[command(flatten, next_help_heading = "A running server, in place of a folder")]
    remote: Remote,
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the prepared transactions of all databases, oldest first.
    List(StyleArguments),
    /// Commit a prepared transaction.
    Commit {
        /// The name that it was prepared under
        gid: String,
    },
    /// Roll a prepared transaction back.
    Rollback {
        /// The name that it was prepared under
        gid: String,
    },
}

type Rows = Vec<Vec<Option<String>>>;
/// Runs a statement in the database of that name.
type Ask<'a> = &'a dyn Fn(&str, &str) -> Result<Rows>;

pub fn run(Arguments { folder, remote, action }: Arguments) -> Result<ExitCode> {
    if remote.is_given() {
        let server = remote.conninfo("surety in-doubt")?;
        return act(&action, &|database, sql| {
            let rows = Client::connect(&server.to_database(database))?.ask(sql)?;
            Ok(rows.into_iter().map(|row| row.into_iter().map(Some).collect()).collect())
        });
    }
    folder.require()?;
    let opened = if matches!(action, Action::List(_)) {
        let shadow = folder.shadow()?;
        folder.require_stopped(&*shadow, IN_USE)?;
        Opened::behind(shadow)?
    } else {
        folder.open(&[], IN_USE)?
    };
    opened.and_close(|server| {
        act(&action, &|database, sql| Ok(server.connect(Startup::new(&remote.user, database))?.query(sql)?.rows))
    })
}

fn act(action: &Action, ask: Ask) -> Result<ExitCode> {
    // Any database shows the transactions of all, and either of these may have been dropped.
    let ask_any = |sql: &str| ask("postgres", sql).or_else(|error| ask("template1", sql).map_err(|_| error));
    let (gid, command, done) = match action {
        Action::List(style) => {
            let written = table::write(&COLUMNS, 6, style.style(), ask_any(LIST)?, &mut io::stdout().lock());
            return written.map(|()| ExitCode::SUCCESS).map_err(unwritten);
        }
        Action::Commit { gid } => (gid, "COMMIT", "committed"),
        Action::Rollback { gid } => (gid, "ROLLBACK", "rolled back"),
    };
    let literal = quote_literal(gid);
    let home = ask_any(&format!("SELECT database FROM pg_catalog.pg_prepared_xacts WHERE gid = {literal}"))?;
    let statement = format!("{command} PREPARED {literal}");
    match home.into_iter().flatten().flatten().next() {
        Some(database) => ask(&database, &statement)?,
        // This fails, and tells how an earlier transaction of that name has ended.
        None => ask_any(&statement)?,
    };
    writeln!(io::stdout(), "{done} {gid:?}").map(|()| ExitCode::SUCCESS).map_err(unwritten)
}
