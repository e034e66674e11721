//! The library `suretydb`, used as a program would.

use std::thread;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use suretydb::{Connection, Database, FromSql, ToSql};
use tempfile::TempDir;

use crate::harness::copy_folder;

/// With this, nothing is flushed that nobody asks for.
const SLOW_WRITER: &[(&str, &str)] = &[("wal_writer_delay", "10s"), ("autovacuum", "off")];

fn open(settings: &[(&str, &str)]) -> (Connection, Database, TempDir) {
    let folder = TempDir::new().unwrap();
    let database = Database::open_with(folder.path(), settings).unwrap();
    let mut connection = database.connect().unwrap();
    connection.batch("CREATE TABLE t (id int PRIMARY KEY, n bigint NOT NULL DEFAULT 0)").unwrap();
    (connection, database, folder)
}

#[track_caller]
fn one<T: for<'a> FromSql<'a>>(connection: &mut Connection, sql: &str, parameters: &[&dyn ToSql]) -> T {
    connection.query_one(sql, parameters).unwrap().get(0).unwrap()
}

fn ids(connection: &mut Connection) -> Vec<i32> {
    one(connection, "SELECT array(SELECT id FROM t ORDER BY id)", &[])
}

#[track_caller]
fn state<T>(outcome: suretydb::Result<T>) -> String {
    outcome.err().expect("it must fail").sqlstate().to_owned()
}

#[test]
fn values_come_back_as_they_went_in() {
    let (mut connection, _database, _folder) = open(&[]);
    #[track_caller]
    fn check<T: ToSql + for<'a> FromSql<'a> + PartialEq + std::fmt::Debug>(
        connection: &mut Connection,
        value: T,
        ty: &str,
    ) {
        let row = connection.query_one("SELECT $1, $2, pg_typeof(coalesce($1, $2))", &[&value, &None::<T>]).unwrap();
        assert_eq!((row.get(0).unwrap(), row.get::<Option<T>>(1).unwrap(), row.get(2).unwrap()), (value, None, ty));
    }
    check(&mut connection, true, "boolean");
    check(&mut connection, i16::MIN, "smallint");
    check(&mut connection, i32::MAX, "integer");
    check(&mut connection, i64::MIN, "bigint");
    check(&mut connection, u32::MAX, "bigint");
    check(&mut connection, 7usize, "bigint");
    check(&mut connection, 0.1f32, "real");
    check(&mut connection, f64::INFINITY, "double precision");
    check(&mut connection, "'); DROP TABLE t; -- é".to_owned(), "text");
    check(&mut connection, vec![0u8, 255], "bytea");
    check(&mut connection, UNIX_EPOCH - Duration::from_micros(1), "timestamp with time zone");
    check(&mut connection, vec![Some(1i64), None], "bigint[]");
    check(&mut connection, Vec::<String>::new(), "text[]");
    let epoch: f64 =
        one(&mut connection, "SELECT date_part('epoch', $1)", &[&(UNIX_EPOCH + Duration::from_secs(86_400))]);
    assert_eq!(epoch, 86_400.0);
}

#[test]
fn other_types_travel_as_text() {
    let (mut connection, _database, _folder) = open(&[]);
    connection
        .batch("CREATE TYPE mood AS ENUM ('glad'); CREATE TABLE v (a numeric(5, 2), b date, c jsonb, d mood[])")
        .unwrap();
    let insert = "INSERT INTO v VALUES ($1, $2, $3, $4) RETURNING *";
    let row = connection.query_one(insert, &[&"1.5", &"2030-01-31", &r#"{"k":1}"#, &"{glad}"]).unwrap();
    assert_eq!(format!("{row:?}"), r#"{"a": "1.50", "b": "2030-01-31", "c": "{\"k\": 1}", "d": ["glad"]}"#);
    assert_eq!(state(connection.execute(insert, &[&"x", &"2030-01-31", &"1", &"{}"])), "22P02");
    assert_eq!(one::<i64>(&mut connection, "SELECT sum(n) FROM unnest($1) n", &[&[1i64, 2]]), 3);
}

#[test]
fn a_mistake_is_an_error_that_names_it() {
    let (mut connection, _database, _folder) = open(&[]);
    let row = connection
        .query_one("SELECT 70000 AS a, NULL::int AS b, 1.5 AS c, 1 AS c, '{{1}}'::int[], 'infinity'::timestamp", &[]);
    let row = row.unwrap();
    assert_eq!(
        [state(row.get::<i16>("a")), state(row.get::<bool>("a")), state(row.get::<i32>("b"))],
        ["22003", "42804", "22004"]
    );
    assert_eq!(
        [state(row.get::<i32>(2)), state(row.get::<i32>("c")), state(row.get::<i32>("d"))],
        ["22003", "42702", "42703"]
    );
    assert_eq!(
        [state(row.get::<Vec<i32>>(4)), state(row.get::<SystemTime>(5)), state(row.get::<i32>(6))],
        ["42804", "22003", "42703"]
    );
    assert_eq!(state(connection.query("SELECT $1, $2", &[&1])), "42601");
    assert_eq!(state(connection.query("SELECT 1", &[&1])), "42601");
    assert_eq!(state(connection.query("SELECT $1", &[&u64::MAX])), "22003");
    assert_eq!(state(connection.query("SELECT 1; SELECT 2", &[])), "42601");
    assert_eq!(state(connection.query("SELECT $1", &[&"\0"])), "22021");
    assert_eq!(state(connection.query("SELECT $1", &[&[[1]]])), "0A000");
    assert_eq!(state(connection.batch("SELECT 1\0")), "22021");
    assert_eq!(state(connection.batch("COPY t FROM STDIN")), "0A000");
    assert_eq!(state(connection.query_one("SELECT FROM t", &[])), "P0002");
    assert_eq!(state(connection.query_one("VALUES (1), (2)", &[])), "P0003");
    assert_eq!(connection.query("SELECT 'é', x", &[]).unwrap_err().position(), Some(12));
    let error = connection.execute("INSERT INTO t VALUES ($1), ($1)", &[&1]).unwrap_err();
    assert_eq!((error.constraint(), error.detail()), (Some("t_pkey"), Some("Key (id)=(1) already exists.")));
}

#[test]
fn a_kept_plan_follows_the_schema_and_the_types_of_its_values() {
    let (mut connection, _database, _folder) = open(&[]);
    assert_eq!(connection.execute("INSERT INTO t VALUES (1), (2)", &[]).unwrap(), 2);
    let mut select = |before: &str, id: &dyn ToSql| {
        connection.batch(before).unwrap();
        format!("{:?}", connection.query("SELECT * FROM t WHERE id = $1", &[id]).unwrap())
    };
    assert_eq!([select("", &1), select("", &1), select("", &1i64), select("", &"1")], [r#"[{"id": 1, "n": 0}]"#; 4]);
    assert_eq!(select("ALTER TABLE t DROP n, ALTER id TYPE text", &"2"), r#"[{"id": "2"}]"#);
}

#[test]
fn statements_other_than_queries_take_parameters_too() {
    let (mut connection, _database, _folder) = open(&[]);
    connection.batch("CREATE PROCEDURE p(i int) LANGUAGE sql AS 'INSERT INTO t VALUES (i)'").unwrap();
    connection.execute("CALL p($1)", &[&1]).unwrap();
    connection.execute("CREATE TABLE u AS SELECT $1 AS n", &[&2]).unwrap();
    connection.execute("EXPLAIN ANALYZE INSERT INTO t SELECT n FROM u WHERE n = $1", &[&2]).unwrap();
    connection.execute("DECLARE c CURSOR WITH HOLD FOR SELECT sum(id) + $1 FROM t", &[&10]).unwrap();
    assert_eq!(one::<i64>(&mut connection, "FETCH c", &[]), 13);
    assert_eq!(state(connection.execute("DROP TABLE u", &[&1])), "42601");
}

#[test]
fn the_handle_of_a_deferred_commit_outlives_its_database_and_does_not_lock_the_folder() {
    let (mut connection, database, folder) = open(SLOW_WRITER);
    let mut transaction = connection.transaction().unwrap();
    transaction.execute("INSERT INTO t VALUES (1)", &[]).unwrap();
    let commit = transaction.commit_deferred().unwrap();
    drop(connection);
    database.close().unwrap();
    assert_eq!(ids(&mut Database::open(folder.path()).unwrap().connect().unwrap()), [1]);
    assert!(commit.is_durable());
    commit.wait().unwrap();
}

#[test]
fn a_transaction_that_is_not_committed_leaves_nothing() {
    let (mut connection, _database, _folder) = open(&[]);
    connection.transaction().unwrap().execute("INSERT INTO t VALUES (1)", &[]).unwrap();

    let mut failed = connection.transaction().unwrap();
    failed.execute("INSERT INTO t VALUES (2)", &[]).unwrap();
    assert_eq!(state(failed.execute("SELECT $1", &[&"\0"])), "22021");
    assert_eq!(state(failed.commit()), "25P02");

    let panicked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        let mut transaction = connection.transaction().unwrap();
        transaction.execute("INSERT INTO t VALUES (3)", &[]).unwrap();
        std::panic::resume_unwind(Box::new(()));
    }));
    assert!(panicked.is_err());

    let mut mended = connection.transaction().unwrap();
    mended.batch("SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; INSERT INTO t VALUES (4); SAVEPOINT s").unwrap();
    assert_eq!([state(mended.transaction()), state(mended.batch("SELECT 1 / 0"))], ["25001", "22012"]);
    mended.batch("ROLLBACK TO s").unwrap();
    mended.commit().unwrap();
    assert_eq!(ids(&mut connection), [4]);
}

#[test]
fn a_crash_keeps_what_was_guaranteed_waited_for_or_prepared() {
    let (mut connection, _database, folder) = open(SLOW_WRITER);
    let after_a_crash = |work: &dyn Fn(&mut Connection)| {
        let copy = copy_folder(folder.path());
        let mut connection = Database::open(copy.path()).unwrap().connect().unwrap();
        work(&mut connection);
        ids(&mut connection)
    };
    fn insert(connection: &mut Connection, id: i32) -> suretydb::Transaction<'_> {
        let mut transaction = connection.transaction().unwrap();
        transaction.execute("INSERT INTO t VALUES ($1)", &[&id]).unwrap();
        transaction
    }
    connection.batch("SET synchronous_commit = off").unwrap();
    insert(&mut connection, 1).commit().unwrap();
    assert_eq!(after_a_crash(&|_| {}), [1]);

    connection.batch("SET synchronous_commit = on").unwrap();
    let deferred = insert(&mut connection, 2).commit_deferred().unwrap();
    assert_eq!(ids(&mut connection), [1, 2]);
    assert_eq!(one::<i64>(&mut connection, "SELECT deferred_commits FROM surety_stat_commit", &[]), 1);
    thread::scope(|scope| scope.spawn(|| deferred.wait()).join().unwrap().unwrap());
    assert!(deferred.is_durable());
    assert_eq!(after_a_crash(&|_| {}), [1, 2]);

    insert(&mut connection, 3).prepare("it's 3").unwrap();
    assert_eq!(state(insert(&mut connection, 4).prepare("it's 3")), "42710");
    assert_eq!(after_a_crash(&|recovered| recovered.commit_prepared("it's 3").unwrap()), [1, 2, 3]);
    connection.rollback_prepared("it's 3").unwrap();
    assert_eq!(connection.commit_prepared("it's 3").unwrap_err().detail(), Some("It was already rolled back."));
}

#[test]
fn threads_that_commit_at_once_lose_nothing() {
    let (mut connection, database, folder) = open(&[("wal_writer_delay", "1ms")]);
    connection.batch("INSERT INTO t SELECT generate_series(0, 3)").unwrap();
    thread::scope(|scope| {
        for seed in 0..8 {
            let (mut connection, mut random) = (database.connect().unwrap(), fastrand::Rng::with_seed(seed));
            scope.spawn(move || {
                for _ in 0..100 {
                    let mut transaction = connection.transaction().unwrap();
                    transaction.execute("UPDATE t SET n = n + 1 WHERE id = $1", &[&random.i32(0..4)]).unwrap();
                    match random.u8(..3) {
                        0 => transaction.commit(),
                        1 => transaction.commit_deferred().and_then(|commit| commit.wait()),
                        _ => transaction
                            .prepare(&seed.to_string())
                            .and_then(|()| connection.commit_prepared(&seed.to_string())),
                    }
                    .unwrap();
                }
            });
        }
    });
    let copy = copy_folder(folder.path());
    assert_eq!(
        one::<i64>(&mut Database::open(copy.path()).unwrap().connect().unwrap(), "SELECT sum(n) FROM t", &[]),
        800
    );
}

#[test]
fn a_tiny_stack_is_enough_and_endless_recursion_is_an_error() {
    let work = || {
        let (mut connection, _database, _folder) = open(&[]);
        let nested = |depth| format!("SELECT {}1{}", "(1 + ".repeat(depth), ")".repeat(depth));
        assert_eq!(one::<i32>(&mut connection, &nested(200), &[]), 201);
        assert!(connection.query(&nested(100_000), &[]).is_err());
        connection.batch("CREATE FUNCTION f() RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN f(); END'").unwrap();
        assert_eq!(state(connection.query("SELECT f()", &[])), "54001");
    };
    thread::Builder::new().stack_size(64 << 10).spawn(work).unwrap().join().unwrap();
}

#[test]
fn the_folder_is_locked_until_its_last_user_has_gone() {
    let (mut connection, database, folder) = open(SLOW_WRITER);
    connection.batch("LISTEN c; NOTIFY c, 'hello'; SET synchronous_commit = off; INSERT INTO t VALUES (1)").unwrap();
    assert_eq!(connection.notifications().iter().map(|sent| &sent.payload).collect::<Vec<_>>(), ["hello"]);
    assert_eq!([state(database.connect_to("none")), state(database.close())], ["3D000", "55006"]);
    assert_eq!(state(Database::open(folder.path())), "55000");
    drop(connection);
    assert_eq!(ids(&mut Database::open(folder.path()).unwrap().connect().unwrap()), [1]);
}
