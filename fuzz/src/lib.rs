//! What the targets share. A panic on any thread ends a run, even where the server would have caught it.

use std::sync::Arc;

use surety_os::{RealDisk, ShadowDisk};
use surety_sql::session::{Connection, Server, Startup};
use surety_types::Result;

/// A new database whose files vanish with the process. No statement in it runs for long.
pub fn server(more_settings: &[(&str, &str)]) -> Arc<Server> {
    let empty = std::env::temp_dir().join("surety-fuzz");
    let disk = RealDisk::open(&empty).and_then(|_| ShadowDisk::open(&empty)).unwrap();
    let settings = [("statement_timeout", "200ms"), ("synchronous_commit", "off"), ("autovacuum", "off")];
    let settings = settings.iter().chain(more_settings).map(|&(name, value)| (name.to_owned(), value.to_owned()));
    Server::open(Arc::new(disk), &settings.collect::<Vec<_>>()).unwrap()
}

pub fn connection(setup: &str) -> Connection {
    let mut connection = server(&[]).connect(Startup::new("postgres", "postgres")).unwrap();
    connection.query(&format!("SET LOCAL statement_timeout = 0; {setup}")).unwrap();
    connection
}

/// Bad input may get any error but one that blames Surety.
#[track_caller]
pub fn accepted<T>(outcome: Result<T>) -> Option<T> {
    outcome.inspect_err(|error| assert!(!error.state.code().starts_with("XX"), "{error:?}")).ok()
}
