//! The text of a PL/pgSQL block. One that parses is also run, in a transaction that is then rolled back.

#![no_main]

use std::cell::RefCell;

use libfuzzer_sys::fuzz_target;
use surety_fuzz::accepted;
use surety_sql::session::Connection;
use surety_syntax::program::Program;
use surety_types::codec;

thread_local! {
    static CONNECTION: RefCell<Connection> =
        RefCell::new(surety_fuzz::connection("CREATE TABLE t (a int PRIMARY KEY, b text); INSERT INTO t VALUES (1, 'x')"));
}

fuzz_target!(|data: &[u8]| {
    let Ok(text) = codec::check_utf8(data) else { return };
    if accepted(Program::plpgsql(text, "f", &["found"])).is_some() {
        CONNECTION.with_borrow_mut(|connection| {
            accepted(connection.query(&format!("BEGIN; DO {}", codec::quote_literal(text))));
            connection.query("ROLLBACK").unwrap();
        });
    }
});
