//! Seeded random statements, whose results must not depend on the plan, nor on whether Surety or PostgreSQL runs them.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `QUERY_SEEDS` | the seeds to try, such as `100..200`; each makes its own tables and statements |
//! | `QUERY_REFERENCE` | a connection string for PostgreSQL (C collation), whose results are then the expected ones |
//! | `QUERY_SERVER` | a connection string for a running Surety, in place of one that the test starts |

mod expressions;
mod queries;
mod tables;

use std::env;

use postgres::{Client, NoTls, SimpleQueryMessage};

use self::queries::Generator;
use crate::harness::Server;

const STATEMENTS_PER_SEED: usize = 40;

/// Each rules out, or all but forces, some kinds of plan.
const PLAN_SETTINGS: &[&str] = &[
    "",
    "SET LOCAL enable_seqscan = off; SET LOCAL enable_hashjoin = off; SET LOCAL enable_sort = off",
    "SET LOCAL enable_indexscan = off; SET LOCAL enable_nestloop = off; SET LOCAL work_mem = 64",
    "SET LOCAL enable_hashagg = off; SET LOCAL enable_hashjoin = off; SET LOCAL enable_material = off; SET LOCAL work_mem = 64",
];

struct Statement {
    /// One statement, or a write and then a query of what it left.
    sql: String,
    /// Its ORDER BY decides the place of every row.
    is_ordered: bool,
}

/// The rows, or the SQLSTATE and the message.
type Outcome = Result<Vec<String>, (String, String)>;

fn run(client: &mut Client, settings: &str, statement: &Statement) -> Outcome {
    client.batch_execute(&format!("BEGIN; {settings}")).unwrap();
    let outcome = client.simple_query(&statement.sql);
    client.batch_execute("ROLLBACK").unwrap_or_else(|error| panic!("{}: {error:?}", statement.sql));
    let line = |message: &SimpleQueryMessage| match message {
        SimpleQueryMessage::Row(row) => Some(format!("{:?}", (0..row.len()).map(|at| row.get(at)).collect::<Vec<_>>())),
        SimpleQueryMessage::CommandComplete(count) => Some(format!("{count} rows")),
        _ => None,
    };
    let messages = outcome.map_err(|error| {
        let error = error.as_db_error().expect("the connection must last");
        (error.code().code().to_owned(), error.message().to_owned())
    })?;
    let mut rows: Vec<String> =
        messages.iter().filter_map(line).map(|row| row.replace(&tables::padding(), "~")).collect();
    if !statement.is_ordered {
        rows.sort();
    }
    Ok(rows)
}

fn difference(expected: &Outcome, found: &Outcome) -> Option<String> {
    match (expected, found) {
        (Ok(expected), Ok(found)) => {
            let at = (0..expected.len().max(found.len())).find(|&at| expected.get(at) != found.get(at))?;
            let (counts, rows) = ((expected.len(), found.len()), (expected.get(at), found.get(at)));
            Some(format!("expected and found {counts:?} lines; line {at}: {rows:?}"))
        }
        // Only a write may fail, and then only on a constraint. Which of several it meets first depends on the plan.
        (Err((expected, _)), Err((found, _))) if expected.starts_with("23") && found.starts_with("23") => None,
        _ => Some(format!("expected {:?}, found {:?}", expected.as_ref().map(Vec::len), found.as_ref().map(Vec::len))),
    }
}

#[test]
fn results_do_not_depend_on_the_plan_or_the_server() {
    let connect = |variable: &str| env::var(variable).ok().map(|address| Client::connect(&address, NoTls).unwrap());
    let (mut own_server, mut reference) = (None, connect("QUERY_REFERENCE"));
    let mut surety =
        connect("QUERY_SERVER").unwrap_or_else(|| own_server.insert(Server::start(&["fsync=off"])).connect());
    let seeds = env::var("QUERY_SEEDS").unwrap_or_else(|_| "0..8".to_owned());
    let (first, end) = seeds.split_once("..").expect("QUERY_SEEDS must be a range such as 100..200");

    let (mut faults, mut compared) = (0, 0);
    for seed in first.parse::<u64>().unwrap()..end.parse().unwrap() {
        let mut generator = Generator::new(seed);
        let setup = generator.tables();
        reference.iter_mut().chain([&mut surety]).for_each(|client| client.batch_execute(&setup).unwrap());
        for _ in 0..STATEMENTS_PER_SEED {
            let statement = generator.statement();
            let expected = match &mut reference {
                Some(reference) => run(reference, "SET LOCAL jit = off", &statement),
                None => run(&mut surety, PLAN_SETTINGS[0], &statement),
            };
            // PostgreSQL refuses some full joins that Surety runs.
            if reference.is_some() && expected.as_ref().is_err_and(|(state, _)| state == "0A000") {
                continue;
            }
            compared += 1;
            let differs = |settings: &&'static str| {
                Some((*settings, difference(&expected, &run(&mut surety, settings, &statement))?))
            };
            if let Some((settings, difference)) = PLAN_SETTINGS.iter().find_map(differs) {
                faults += 1;
                eprintln!("-- seed {seed}: {difference}\n{settings};\n{};\n", statement.sql);
            }
        }
    }
    println!("{compared} statements compared, each under {} sets of planner settings", PLAN_SETTINGS.len());
    assert_eq!(faults, 0, "the statements are printed above");
}
