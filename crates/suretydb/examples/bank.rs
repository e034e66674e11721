//! A small bank inside one program: threads that transfer money, a deferred commit and a two-phase commit.
//!
//! `cargo run -p suretydb --example bank -- FOLDER`

use std::error::Error;
use std::thread;

use suretydb::{Connection, Database};

const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS accounts (owner text PRIMARY KEY, balance bigint NOT NULL CHECK (balance >= 0));
    CREATE TABLE IF NOT EXISTS visits (at timestamptz DEFAULT now());
    INSERT INTO accounts VALUES ('Ann', 1000), ('Bo', 1000) ON CONFLICT DO NOTHING";
const ADD: &str = "UPDATE accounts SET balance = balance + $1 WHERE owner = $2";

/// An error drops the transaction, which rolls it back.
fn transfer(connection: &mut Connection, from: &str, to: &str, amount: i64) -> suretydb::Result<()> {
    let mut transaction = connection.transaction()?;
    // Locking in one order keeps opposite transfers from deadlocking.
    transaction.execute("SELECT FROM accounts WHERE owner = ANY($1) ORDER BY owner FOR UPDATE", &[&[from, to]])?;
    transaction.execute(ADD, &[&amount, &to])?;
    transaction.execute(ADD, &[&-amount, &from])?;
    transaction.commit()
}

fn main() -> Result<(), Box<dyn Error>> {
    let database = Database::open(std::env::args_os().nth(1).ok_or("name a data folder")?)?;
    let mut connection = database.connect()?;
    connection.batch(SCHEMA)?;

    let tellers = [("Ann", "Bo"), ("Bo", "Ann")].map(|(from, to)| {
        let database = database.clone();
        thread::spawn(move || {
            let mut connection = database.connect()?;
            (0..100).try_for_each(|_| transfer(&mut connection, from, to, 5))
        })
    });
    for teller in tellers {
        teller.join().expect("a teller has panicked")?;
    }
    match transfer(&mut connection, "Ann", "Bo", 1_000_000) {
        Err(error) if error.sqlstate() == "23514" => println!("refused: {error}"),
        outcome => outcome?,
    }

    let mut visit = connection.transaction()?;
    visit.execute("INSERT INTO visits DEFAULT VALUES", &[])?;
    let visit = visit.commit_deferred()?;

    // An earlier run may have died between the two phases.
    for row in connection.query("SELECT gid FROM pg_prepared_xacts", &[])? {
        connection.rollback_prepared(row.get("gid")?)?;
    }
    let mut deposit = connection.transaction()?;
    deposit.execute(ADD, &[&50, &"Bo"])?;
    deposit.prepare("deposit-1")?;
    connection.commit_prepared("deposit-1")?;

    visit.wait()?;
    for row in connection.query("SELECT owner, balance FROM accounts ORDER BY owner", &[])? {
        println!("{} has {}", row.get::<&str>("owner")?, row.get::<i64>("balance")?);
    }
    drop(connection);
    Ok(database.close()?)
}
