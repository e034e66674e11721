//! A change of the schema is all or nothing, with its files and its locks, whenever the power goes.

use crate::rig::{GIDS, Rig, cut_at_every_io, settle, test};

const MIGRATION: &str = "
    CREATE TYPE mood AS ENUM ('sad', 'glad');
    CREATE TABLE fresh (id serial PRIMARY KEY, k int REFERENCES t, mood mood DEFAULT 'glad');
    INSERT INTO fresh (k) VALUES (1);
    ALTER TABLE t ALTER v TYPE text USING 'v' || k, ADD COLUMN w int DEFAULT 7;
    SAVEPOINT undone; TRUNCATE t CASCADE; CREATE INDEX ON t (w); ROLLBACK TO undone;
    DROP TABLE doomed";

const BEFORE: &str = "doomed t t_pkey; 1|0";
const AFTER: &str = "fresh fresh_id_seq fresh_pkey t t_pkey; 1|v1|7";

/// The relations, and a row of `t` as its index finds it.
fn state(rig: &Rig) -> String {
    let relations = rig.run("SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace ORDER BY 1");
    format!("{relations}; {}", rig.run("SET enable_seqscan = off; SELECT * FROM t WHERE k = 1"))
}

/// How many files there are beyond one for each of this database's relations.
fn other_files(rig: &Rig) -> u64 {
    rig.run("CHECKPOINT");
    let owned = rig.run("SELECT 'data/' || relfilenode FROM pg_class");
    rig.disk().files("data/").iter().filter(|(path, _)| !owned.split(' ').any(|file| file == path)).count() as u64
}

/// Runs the test on a server that has the table `doomed`, and gives it that server's count of other files.
fn with_doomed_table(body: impl FnOnce(Rig, u64) + 'static) {
    test(|rig| {
        rig.run("CREATE TABLE doomed AS SELECT 1 AS a");
        let files = other_files(&rig);
        body(rig, files);
    });
}

#[test]
fn a_migration_cut_at_any_io_is_whole_or_absent_and_leaves_no_files() {
    with_doomed_table(|rig, files| {
        let migrate = |rig: &Rig| {
            let committed = rig.attempt(&format!("BEGIN; {MIGRATION}; COMMIT")).is_ok();
            drop(rig.attempt("CHECKPOINT"));
            committed
        };
        let check = |rig: &Rig, &committed: &bool| {
            let found = state(rig);
            assert!(found == AFTER || (found == BEFORE && !committed), "{found}");
            assert_eq!(other_files(rig), files);
        };
        cut_at_every_io(&rig, |_| {}, migrate, check);
    });
}

#[test]
fn a_prepared_migration_keeps_its_files_and_locks_through_checkpoints_and_crashes() {
    with_doomed_table(|mut rig, files| {
        for (outcome, expected) in [("ROLLBACK", BEFORE), ("COMMIT", AFTER)] {
            rig.prepare("g", MIGRATION);
            for before_crash in ["SELECT", "CHECKPOINT"] {
                rig.run(before_crash);
                rig = rig.crash();
                assert_eq!(
                    [rig.run(GIDS), rig.run("SELECT to_regclass('fresh'), to_regtype('mood')")],
                    ["g", "NULL|NULL"]
                );
                for sql in ["TABLE t", "TABLE doomed", "CREATE TABLE fresh ()", "DROP SCHEMA public CASCADE"] {
                    assert!(rig.is_blocked(sql), "{sql}");
                }
            }
            // It waits with the old definition in memory, and must wake to the new one.
            let reader = rig.start("SELECT * FROM t WHERE k = 1");
            settle();
            rig.run(&format!("{outcome} PREPARED 'g'"));
            assert!(expected.ends_with(&reader.join().unwrap()));
            assert_eq!(state(&rig), expected);
            rig = rig.crash();
            assert_eq!((state(&rig).as_str(), other_files(&rig)), (expected, files));
        }
        assert_eq!(rig.run("INSERT INTO fresh (k) VALUES (2) RETURNING id > 1, mood"), "t|glad");
    });
}

#[test]
fn a_crash_leaves_no_temporary_table() {
    with_doomed_table(|rig, files| {
        let owner = rig.open("CREATE TEMP TABLE scratch (k serial PRIMARY KEY); INSERT INTO scratch DEFAULT VALUES");
        rig.run("CHECKPOINT");
        let after = rig.fork(0);
        assert_eq!(after.run("SELECT count(*) FROM pg_class WHERE relpersistence = 't'"), "0");
        assert_eq!(other_files(&after), files);
        drop(owner);
        assert_eq!(other_files(&rig), files);
    });
}

#[test]
fn a_database_is_copied_and_dropped_with_all_its_files() {
    with_doomed_table(|rig, files| {
        rig.run(&format!("BEGIN; {MIGRATION}; CREATE VIEW moods AS SELECT mood FROM fresh; COMMIT"));
        rig.run("CREATE DATABASE twin TEMPLATE postgres");
        rig.run("DROP TABLE t, fresh CASCADE; DROP TYPE mood");
        let rig = rig.crash();
        let mut twin = rig.connect_to("twin");
        assert_eq!(twin.run("INSERT INTO fresh (k, mood) VALUES (2, 'sad'); TABLE moods"), "glad sad");
        twin.refuse("INSERT INTO fresh (k) VALUES (9)", "23503");
        twin.refuse("INSERT INTO t VALUES (1)", "23505");
        rig.connect().refuse("DROP DATABASE twin", "55006");
        drop(twin);
        rig.run("DROP DATABASE twin");
        assert_eq!(other_files(&rig), files);
    });
}

#[test]
fn two_transactions_cannot_take_one_name() {
    test(|rig| {
        let mut first = rig.open("BEGIN; CREATE TABLE contested (a int)");
        let rivals = [
            "CREATE TABLE contested ()",
            "CREATE TABLE IF NOT EXISTS contested ()",
            "CREATE TYPE contested AS ENUM ()",
        ];
        let rivals = rivals.map(|sql| rig.start(sql));
        settle();
        first.run("COMMIT");
        let states = rivals.map(|rival| rival.join().err().map(|error| error.state.code().to_owned()));
        assert_eq!(states, [Some("42P07".to_owned()), None, Some("42710".to_owned())]);
    });
}

#[test]
fn a_definition_never_outlives_what_it_depends_on() {
    test(|rig| {
        rig.run("CREATE TYPE mood AS ENUM ('sad'); CREATE SCHEMA s; CREATE SEQUENCE q");
        let mut dropper = rig.open("BEGIN; DROP TYPE mood; DROP SCHEMA s; DROP SEQUENCE q; ALTER TABLE t DROP v");
        let users = [
            "CREATE TABLE a (m mood)",
            "CREATE TABLE s.b ()",
            "CREATE TABLE c (n bigint DEFAULT nextval('q'))",
            "CREATE VIEW d AS SELECT v FROM t",
        ];
        let users = users.map(|sql| (sql, rig.start(sql)));
        settle();
        dropper.run("COMMIT");
        users.into_iter().for_each(|(sql, user)| assert!(user.join().is_err(), "{sql}"));
    });
}
