//! Runs each `.slt` file below this folder in a database of its own. README.md tells how to write and check one.

#[path = "../process/harness.rs"]
pub mod harness;

use std::path::Path;
use std::{env, fmt, future, process};

use postgres::error::ErrorPosition;
use postgres::{Client, Config, NoTls, SimpleQueryMessage};
use sqllogictest::harness::{Arguments, Failed, Trial, glob};
use sqllogictest::{DB, DBOutput, DefaultColumnType, Runner};

struct Connection {
    client: Client,
    engine: &'static str,
}

/// Prints as `42703 column "x" does not exist at character 8`.
#[derive(Debug)]
struct Failure(postgres::Error);

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Some(error) = self.0.as_db_error() else { return write!(f, "{:?}", self.0) };
        write!(f, "{} {}", error.code().code(), error.message())?;
        match error.position() {
            Some(ErrorPosition::Original(position)) => write!(f, " at character {position}"),
            _ => Ok(()),
        }
    }
}

impl std::error::Error for Failure {}

impl Connection {
    fn open(config: &Config) -> Result<Connection, Failure> {
        let mut client = config.connect(NoTls).map_err(Failure)?;
        client.batch_execute("SET TimeZone = 'UTC'; SET DateStyle = 'ISO, MDY'").map_err(Failure)?;
        let engine =
            if harness::rows(&mut client, "SELECT version()").contains("Surety") { "surety" } else { "postgres" };
        Ok(Connection { client, engine })
    }
}

impl DB for Connection {
    type Error = Failure;
    type ColumnType = DefaultColumnType;

    fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, Failure> {
        let (mut width, mut rows, mut count) = (None, Vec::new(), 0);
        for message in self.client.simple_query(sql).map_err(Failure)? {
            match message {
                SimpleQueryMessage::RowDescription(columns) => width = Some(columns.len()),
                SimpleQueryMessage::Row(row) => rows.push((0..row.len()).map(|at| cell(row.get(at))).collect()),
                SimpleQueryMessage::CommandComplete(changed) => count = changed,
                _ => {}
            }
        }
        Ok(match width {
            Some(width) => DBOutput::Rows { types: vec![DefaultColumnType::Text; width], rows },
            None => DBOutput::StatementComplete(count),
        })
    }

    fn engine_name(&self) -> &str {
        self.engine
    }

    fn error_sql_state(failure: &Failure) -> Option<String> {
        failure.0.code().map(|state| state.code().to_owned())
    }
}

fn cell(value: Option<&str>) -> String {
    match value {
        None => "NULL".to_owned(),
        Some("") => "(empty)".to_owned(),
        Some(text) => text.replace('\n', "\\n"),
    }
}

fn run_file(path: &Path, config: &Config) -> Result<(), Failed> {
    let mut runner = Runner::new(|| future::ready(Connection::open(config)));
    if env::var_os("SQL_TEST_RECORD").is_some() {
        let (rows, normalizer) = (sqllogictest::default_validator, sqllogictest::default_normalizer);
        let update =
            runner.update_test_file(path, " ", rows, normalizer, |actual, written| actual.len() == written.len());
        return Ok(futures::executor::block_on(update)?);
    }
    let mut failures = Vec::new();
    for record in sqllogictest::parse_file(path)? {
        failures.extend(runner.run(record).err().map(|failure| failure.display(false).to_string()));
    }
    if failures.is_empty() { Ok(()) } else { Err(failures.join("\n").into()) }
}

fn run_in_new_database(path: &Path, server: &Config, database: &str) -> Result<(), Failed> {
    let mut admin = server.connect(NoTls).map_err(Failure)?;
    admin.batch_execute(&format!("CREATE DATABASE {database}")).map_err(Failure)?;
    let outcome = run_file(path, server.clone().dbname(database));
    outcome.and(
        admin.batch_execute(&format!("DROP DATABASE {database} WITH (FORCE)")).map_err(|error| Failure(error).into()),
    )
}

fn main() -> process::ExitCode {
    let mut own_server = None;
    let address = env::var("SQL_TEST_SERVER").unwrap_or_else(|_| {
        let server = own_server.insert(harness::Server::start(&["fsync=off", "max_prepared_transactions=10"]));
        format!("host=127.0.0.1 port={} user=postgres", server.port)
    });
    let server: Config = address.parse().expect("SQL_TEST_SERVER must be a connection string");
    let files =
        glob("tests/sql/**/*.slt").expect("the pattern is valid").map(|path| path.expect("the folder is readable"));
    let trials = files.enumerate().map(|(number, path)| {
        let (server, database) = (server.clone(), format!("sql_test_{}_{number}", process::id()));
        Trial::test(path.display().to_string(), move || run_in_new_database(&path, &server, &database))
    });
    sqllogictest::harness::run(&Arguments::from_args(), trials.collect()).exit_code()
}
