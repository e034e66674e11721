//! CREATE INDEX, DROP INDEX and REINDEX with CONCURRENTLY.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use postgres::Client;
use rustix::process::Signal;

use crate::harness::{Server, code, rows, wait_until};

const STATES: &str = "select indexrelid::regclass, indisready, indisvalid from pg_index
    where indrelid = 't'::regclass and not indisprimary order by indexrelid";
const WAITERS: &str = "select count(*) from pg_locks where not granted";

fn server(count: u32) -> (Server, Client) {
    let server = Server::start(&["fsync=off", "max_prepared_transactions=5"]);
    let mut client = server.connect();
    rows(&mut client, "create table t (id int primary key, k int, n int default 0) with (fillfactor = 50)");
    rows(&mut client, &format!("insert into t select i, i from generate_series(1, {count}) i"));
    (server, client)
}

/// The index on `k`, and that on `id`, must give what the table does, in the transaction that the client is in.
#[track_caller]
fn compare(client: &mut Client) {
    let scanned =
        rows(client, "set enable_seqscan = on; set enable_indexscan = off; select k, id from t order by 1, 2");
    rows(client, "set enable_seqscan = off; set enable_indexscan = on");
    for column in ["k", "id"] {
        let query = format!("select k, id from t where {column} > -1 order by 1, 2");
        assert!(rows(client, &format!("explain {query}")).contains("Index Scan"));
        assert!(rows(client, &query) == scanned, "the index on {column} differs from the table");
    }
    // A row under a key that it no longer has would show here.
    let misplaced =
        "select count(*) from t a where not exists (select from t b where b.k = a.k and b.id + 0 = a.id offset 0)";
    assert_eq!(rows(client, misplaced), "0");
}

fn write_until(client: &mut Client, seed: u64, is_over: &AtomicBool) {
    let mut rng = fastrand::Rng::with_seed(seed);
    while !is_over.load(Relaxed) {
        let mut script = String::from("begin;");
        for _ in 0..rng.u8(1..4) {
            let (id, slot) = (rng.u32(1..2500), rng.u32(..3));
            // No two rows ever share a key, so that a unique index can be built.
            let k = id + 10_000 * slot;
            script += &match rng.u8(..6) {
                0 => format!("insert into t values ({id}, {k}) on conflict do nothing;"),
                1 => format!("delete from t where id = {id};"),
                2 => format!("update t set n = n + 1 where id = {id};"),
                3 => format!("savepoint s; update t set k = {k} where id = {id}; rollback to s;"),
                _ => format!("update t set k = {k} where id = {id};"),
            };
        }
        script += &match rng.u8(..8) {
            0 => "rollback".to_owned(),
            1 => format!("prepare transaction '{seed}'"),
            _ => "commit".to_owned(),
        };
        match client.batch_execute(&script) {
            Ok(()) if script.contains("prepare") => drop(rows(client, &format!("commit prepared '{seed}'"))),
            Ok(()) => {}
            failure => {
                assert_eq!(code(failure), "40P01", "{script}");
                rows(client, "rollback");
            }
        }
    }
}

#[test]
fn an_index_built_under_writers_agrees_with_its_table() {
    let ((server, mut client), is_over) = (server(2000), &AtomicBool::new(false));
    thread::scope(|scope| {
        for seed in 0..3 {
            let mut writer = server.connect();
            rows(&mut writer, "set deadlock_timeout = 10");
            scope.spawn(move || write_until(&mut writer, seed, is_over));
        }
        let builder = scope.spawn(move || {
            for unique in ["", "unique"].repeat(3) {
                for statement in
                    [&format!("create {unique} index concurrently i on t (k)"), "reindex table concurrently t"]
                {
                    rows(&mut client, statement);
                    rows(&mut client, "begin isolation level repeatable read");
                    compare(&mut client);
                    rows(&mut client, "commit");
                }
                assert_eq!(rows(&mut client, STATES), "i|t|t");
                rows(&mut client, "drop index concurrently i");
            }
        });
        let outcome = builder.join();
        is_over.store(true, Relaxed);
        outcome.unwrap();
    });
}

#[test]
fn each_step_waits_for_the_writers_before_it_and_for_no_others() {
    let (server, mut client) = server(5);
    let [mut builder, mut early, mut late, mut reader] = [(); 4].map(|()| server.connect());
    rows(&mut early, "begin; update t set k = 10 where id = 1; prepare transaction 'early'");
    rows(&mut reader, "begin isolation level repeatable read; select 1");
    thread::scope(|scope| {
        scope.spawn(|| rows(&mut builder, "create unique index concurrently i on t (k)"));
        wait_until(&mut client, WAITERS, "1");
        assert_eq!(rows(&mut client, STATES), "i|f|f");
        rows(&mut late, "begin; update t set k = 20 where id = 2; insert into t values (6, 6)");
        rows(&mut client, "commit prepared 'early'");
        wait_until(&mut client, STATES, "i|t|f");
        assert_eq!(code(client.simple_query("insert into t values (7, 10)")), "23505");
        rows(&mut late, "commit");
        wait_until(&mut client, "select locktype from pg_locks where not granted", "virtualxid");
        assert_eq!(rows(&mut reader, "select string_agg(k::text, ' ' order by k) from t; commit"), "1 2 3 4 5");
    });
    assert_eq!(rows(&mut client, STATES), "i|t|t");
    compare(&mut client);
}

#[test]
fn a_duplicate_written_during_the_build_leaves_an_invalid_index() {
    let (server, mut client) = server(5);
    let [mut builder, mut early, mut late] = [(); 3].map(|()| server.connect());
    rows(&mut early, "begin; lock t in row exclusive mode");
    thread::scope(|scope| {
        let build = scope.spawn(|| code(builder.simple_query("create unique index concurrently i on t (k)")));
        wait_until(&mut client, WAITERS, "1");
        rows(&mut late, "begin; insert into t values (6, 5)");
        rows(&mut early, "commit");
        wait_until(&mut client, STATES, "i|t|f");
        rows(&mut late, "commit");
        assert_eq!(build.join().unwrap(), "23505");
    });
    assert_eq!(rows(&mut client, "set enable_seqscan = off; select count(*) from t where k = 5"), "2");
    rows(&mut client, "delete from t where id = 6");
    rows(&mut client, "reindex index concurrently i");
    assert_eq!(rows(&mut client, STATES), "i|t|t");
    compare(&mut client);
}

#[test]
fn a_drop_spares_a_cursor_that_reads_the_index() {
    let (server, mut client) = server(3000);
    let [mut dropper, mut reader] = [(); 2].map(|()| server.connect());
    rows(&mut client, "create index i on t (k)");
    rows(
        &mut reader,
        "set enable_seqscan = off; begin; declare c no scroll cursor for select k from t order by k; move c",
    );
    thread::scope(|scope| {
        scope.spawn(|| rows(&mut dropper, "drop index concurrently i"));
        wait_until(&mut client, STATES, "i|t|f");
        rows(&mut client, "update t set k = -k");
        assert_eq!(rows(&mut reader, "move 2998 c; fetch all c; commit"), "3000");
    });
    assert_eq!(rows(&mut client, STATES), "");
}

#[test]
fn a_crash_leaves_an_invalid_index_that_can_be_rebuilt() {
    let (mut server, mut client) = server(5);
    let mut builder = server.connect();
    rows(&mut client, "begin; update t set k = 10 where id = 1; prepare transaction 'p'");
    thread::scope(|scope| {
        scope.spawn(|| builder.simple_query("create index concurrently i on t (k)").unwrap_err());
        wait_until(&mut client, WAITERS, "1");
        rows(&mut client, "checkpoint");
        server.stop(Signal::KILL);
    });
    server.restart(&["max_prepared_transactions=5"]);
    let mut client = server.connect();
    assert_eq!(rows(&mut client, STATES), "i|f|f");
    assert_eq!(code(client.simple_query("set lock_timeout = 20; commit; reindex index i")), "55P03");
    rows(&mut client, "commit prepared 'p'");
    rows(&mut client, "reindex index i");
    compare(&mut client);
}

#[test]
fn an_index_that_was_prepared_before_a_checkpoint_stays_hidden_from_older_snapshots() {
    let (mut server, mut client) = server(5);
    rows(&mut client, "begin; update t set k = 10 where id = 1; create index i on t (k); prepare transaction 'p'");
    server.stop(Signal::INT);
    server.restart(&[]);
    let mut reader = server.connect();
    rows(&mut reader, "begin isolation level repeatable read; set enable_seqscan = off; select 1");
    rows(&mut server.connect(), "commit prepared 'p'");
    assert_eq!(rows(&mut reader, "select id from t where k = 1"), "1");
    compare(&mut reader);
}

#[test]
fn an_upsert_does_not_trust_the_unfinished_twin_of_its_index() {
    let (server, mut client) = server(5);
    let [mut builder, mut early, mut late] = [(); 3].map(|()| server.connect());
    rows(&mut early, "begin; insert into t values (6, 6)");
    thread::scope(|scope| {
        let build = scope.spawn(|| code(builder.simple_query("reindex index concurrently t_pkey")));
        wait_until(&mut client, WAITERS, "1");
        rows(&mut late, "begin; insert into t values (7, 7)");
        rows(&mut early, "commit");
        wait_until(&mut client, STATES, "t_pkey_ccnew|t|f");
        wait_until(&mut client, "select pg_cancel_backend(pid) from pg_locks where not granted", "t");
        assert_eq!(build.join().unwrap(), "57014");
    });
    rows(&mut late, "commit");
    rows(&mut client, "reindex index t_pkey");
    assert_eq!(rows(&mut client, "insert into t values (7, 0) on conflict (id) do update set n = 1 returning k"), "7");
}
