//! COPY FROM. The first byte picks the options. What loads must load again, the same, from what COPY TO makes of it.

#![no_main]

use std::cell::RefCell;

use libfuzzer_sys::fuzz_target;
use surety_fuzz::accepted;
use surety_sql::session::Connection;

const SETUP: &str = "CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE TYPE pair AS (n int, t text);
    CREATE TABLE t (a text, b int DEFAULT 7, c text[], d pair, e mood); SET statement_timeout = 0";
const ROWS: &str = "SELECT t::text FROM t ORDER BY 1";
const OPTIONS: [&str; 10] = [
    "FORMAT text",
    "FORMAT csv",
    "FORMAT binary",
    "FORMAT csv, HEADER",
    "FORMAT csv, DELIMITER ';', QUOTE '''', ESCAPE '\\', NULL 'null'",
    "FORMAT text, DELIMITER '|', NULL '', HEADER",
    "FORMAT text, ENCODING 'WIN1252'",
    "FORMAT csv, HEADER match, FORCE_NULL (a), FORCE_NOT_NULL (e)",
    "FORMAT text, DEFAULT '?', ON_ERROR ignore, REJECT_LIMIT 3",
    "FORMAT csv, DEFAULT '?', ON_ERROR ignore, LOG_VERBOSITY verbose",
];
/// The first so many are also options of COPY TO, and lose nothing.
const ROUND_TRIPS: usize = 5;

thread_local! {
    static CONNECTION: RefCell<Connection> = RefCell::new(surety_fuzz::connection(SETUP));
}

fn load(connection: &mut Connection, choice: usize, data: &[u8]) -> Option<()> {
    let [from, to] = ["FROM STDIN", "TO STDOUT"].map(|direction| format!("COPY t {direction} ({})", OPTIONS[choice]));
    connection.query("BEGIN").unwrap();
    accepted(connection.query_with_input(&from, data)).filter(|_| choice < ROUND_TRIPS)?;
    let (rows, copied) = (connection.query(ROWS).unwrap().rows, connection.query(&to).unwrap().copied);
    connection.query_with_input(&format!("DELETE FROM t; {from}"), &copied).unwrap();
    assert_eq!(connection.query(ROWS).unwrap().rows, rows);
    Some(())
}

fuzz_target!(|data: &[u8]| {
    let [choice, data @ ..] = data else { return };
    CONNECTION.with_borrow_mut(|connection| {
        load(connection, usize::from(*choice) % OPTIONS.len(), data);
        connection.query("ROLLBACK").and_then(|_| connection.query("VACUUM t")).unwrap();
    });
});
