//! What functions, procedures and triggers do that one connection's answers cannot show.

use std::io::Write;
use std::sync::mpsc;
use std::thread;

use postgres::{Config, NoTls};

use crate::harness::{Server, rows, wait_until};

#[test]
fn an_update_of_a_wide_row_under_a_before_trigger_logs_at_most_150_bytes() {
    const UPDATES: i32 = 1500;
    let server = Server::start(&["fsync=off", "autovacuum=off"]);
    let mut client = server.connect();
    let columns: String = (1..=18).map(|n| format!(", c{n} char(100) not null")).collect();
    let values: String =
        (1..=18).map(|n| format!(", substr(encode(sha512((g * 18 + {n})::text::bytea), 'hex'), 1, 100)")).collect();
    rows(
        &mut client,
        &format!(
            "create table wide (id int primary key{columns}); insert into wide select g{values} from generate_series(1, 500) g;
             alter table wide add note text, add changed timestamptz;
             create function touch() returns trigger language plpgsql as 'begin new.changed := now(); return new; end';
             create trigger touch before update on wide for each row execute function touch()"
        ),
    );
    let (start, mut rng) = (rows(&mut client, "select pg_current_wal_insert_lsn()"), fastrand::Rng::with_seed(1));
    let update = client.prepare("update wide set note = $1 where id = $2").unwrap();
    for _ in 0..UPDATES {
        let note: Option<String> = (rng.u8(..4) > 0).then(|| (0..rng.u8(..=20)).map(|_| rng.alphanumeric()).collect());
        assert_eq!(client.execute(&update, &[&note, &rng.i32(1..=500)]).unwrap(), 1);
    }
    let logged: i32 = rows(&mut client, &format!("select pg_current_wal_insert_lsn() - '{start}'")).parse().unwrap();
    assert!(logged / UPDATES <= 150, "{} bytes a transaction", logged / UPDATES);
    assert_eq!(rows(&mut client, "select count(changed) > 400 from wide"), "t");
}

#[test]
fn a_procedure_shows_its_commits_and_notices_while_it_runs_and_keeps_no_old_snapshot() {
    let server = Server::start(&["fsync=off", "autovacuum=off"]);
    let (mut client, (sender, notices)) = (server.connect(), mpsc::channel());
    rows(
        &mut client,
        "create table t as select generate_series(1, 100) n; select pg_advisory_lock(1);
         create procedure batch(inout n int) language plpgsql as $$ begin
           delete from t; commit; raise notice 'half'; perform pg_advisory_lock(1); n := n + 1;
         end $$",
    );
    let mut config: Config = format!("host=127.0.0.1 port={} user=postgres", server.port).parse().unwrap();
    let mut caller =
        config.notice_callback(move |notice| sender.send(notice.message().to_owned()).unwrap()).connect(NoTls).unwrap();
    thread::scope(|scope| {
        let call = scope.spawn(|| caller.query_one("call batch($1)", &[&1]).unwrap().get::<_, i32>(0));
        assert_eq!(notices.recv().unwrap(), "half");
        wait_until(&mut client, "select count(*) from pg_locks where not granted", "1");
        rows(&mut client, "vacuum t");
        let state = "select (table t limit 1), n_dead_tup from pg_stat_user_tables where relname = 't'";
        let seen = rows(&mut client, state);
        rows(&mut client, "select pg_advisory_unlock(1)");
        assert_eq!((seen.as_str(), call.join().unwrap()), ("NULL|0", 2));
    });
}

#[test]
fn copy_into_a_view_goes_through_its_trigger() {
    let server = Server::start(&["fsync=off"]);
    let mut client = server.connect();
    rows(
        &mut client,
        "create table t (n int); create view v as select -n as n from t;
         create function negate() returns trigger language plpgsql as $$ begin
           if new.n = 0 then return null; end if; insert into t values (-new.n); return new;
         end $$;
         create trigger negate instead of insert on v for each row execute function negate()",
    );
    let mut copy = client.copy_in("copy v from stdin").unwrap();
    copy.write_all(b"1\n0\n2\n").unwrap();
    assert_eq!(copy.finish().unwrap(), 3);
    assert_eq!(rows(&mut client, "table t"), "-1\n-2");
}
