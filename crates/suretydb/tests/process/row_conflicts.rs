//! Statements that meet rows which another transaction is changing.

use std::thread;

use postgres::Client;

use crate::harness::{Server, code, rows, wait_until};

const TABLES: &str = "create table parent (id int primary key, n int); insert into parent values (1, 10), (2, 20);
    create table child (id int primary key, parent int references parent on delete cascade);
    insert into child values (1, 1), (2, 1), (3, 2)";

struct Pair {
    first: Client,
    second: Client,
    _server: Server,
}

impl Pair {
    fn new() -> Pair {
        let server = Server::start(&["fsync=off"]);
        Pair { first: server.connect(), second: server.connect(), _server: server }
    }

    /// On new tables, `second` waits for `first`, which then commits. Gives the rows of `second`, or its SQLSTATE.
    fn race(&mut self, first: &str, second: &str) -> String {
        rows(&mut self.second, "rollback; drop table if exists parent, child");
        rows(&mut self.first, TABLES);
        rows(&mut self.first, &format!("begin; {first}"));
        let blocked =
            format!("select pg_blocking_pids({}) <> '{{}}'", rows(&mut self.second, "select pg_backend_pid()"));
        thread::scope(|scope| {
            let waiter = scope.spawn(|| match self.second.simple_query(second) {
                Ok(messages) => crate::harness::lines(&messages),
                failure => code(failure),
            });
            wait_until(&mut self.first, &blocked, "t");
            rows(&mut self.first, "commit");
            waiter.join().unwrap()
        })
    }
}

#[test]
fn read_committed_tests_the_newer_version_again() {
    let (mut pair, raise) = (Pair::new(), "update parent set n = n + 1 where id = 1");
    assert_eq!(pair.race(raise, "update parent set n = n * 2 where id = 1 returning old.n, n"), "11|22");
    assert_eq!(pair.race(raise, "delete from parent where n % 10 = 0 returning id"), "2");
    let joined = "update parent p set n = n + c.id from child c where c.parent = p.id and c.id <> 1";
    assert_eq!(pair.race(raise, &format!("{joined} and n < 20 returning n")), "13");
    assert_eq!(pair.race(raise, &format!("{joined} and n = c.id * 5 returning n")), "");
    let outer = "select p.n, c.id from parent p left join child c on c.id * 10 = p.n order by p.id for update of p";
    assert_eq!(pair.race(raise, outer), "11|NULL\n20|2");
    let twice = "select p.n, c.id from parent p join child c on c.parent = p.id where n < 20 order by 2 for share";
    assert_eq!(pair.race(raise, twice), "11|1\n11|2");
    assert_eq!(pair.race("delete from parent where id = 1", "update parent set n = 0 returning id"), "2");
    assert_eq!(
        pair.race(raise, "insert into parent values (1) on conflict (id) do update set n = parent.n + 5 returning n"),
        "16"
    );
}

#[test]
fn merge_judges_the_newer_version_from_its_first_clause() {
    let mut pair = Pair::new();
    let merge = "with m as (merge into parent p using (select 1 id) s on p.id = s.id
        when matched and n < 50 then update set n = n + 1 when matched then delete
        when not matched by source and p.id > 2 then update set n = -n when not matched then insert values (s.id, 0)
        returning merge_action(), p.*) select * from m order by 1";
    assert_eq!(pair.race("update parent set n = 11 where id = 1", merge), "UPDATE|1|12");
    assert_eq!(pair.race("update parent set n = 99 where id = 1", merge), "DELETE|1|99");
    assert_eq!(pair.race("delete from parent where id = 1", merge), "INSERT|1|0");
    let rekey = "delete from child; update parent set id = 5 where id = 1";
    assert_eq!(pair.race(rekey, merge), "INSERT|1|0\nUPDATE|5|-10");
    assert_eq!(pair.race(rekey, &format!("begin isolation level repeatable read; {merge}")), "40001");
}

#[test]
fn repeatable_read_refuses_a_row_that_has_changed() {
    let mut pair = Pair::new();
    for (first, second) in [
        ("update parent set n = 0", "update parent set n = 1"),
        ("delete from parent", "select from parent for share"),
        ("delete from parent", "insert into child values (9, 1)"),
        ("insert into parent values (3)", "insert into parent values (3) on conflict do nothing"),
        ("insert into child values (9, 1)", "delete from parent"),
    ] {
        assert_eq!(pair.race(first, &format!("begin isolation level repeatable read; {second}")), "40001", "{second}");
    }
}

#[test]
fn no_order_of_writes_leaves_a_child_without_its_parent() {
    let mut pair = Pair::new();
    assert_eq!(pair.race("delete from parent where id = 2", "insert into child values (9, 2)"), "23503");
    assert_eq!(
        pair.race("insert into child values (9, 2)", "delete from parent where id = 2; select id from child"),
        "1\n2"
    );
    let renumber = "delete from child where id = 3; update parent set id = 7 where id = 2";
    assert_eq!(pair.race("insert into child values (9, 2)", renumber), "23503");
}

#[test]
fn an_index_newer_than_the_snapshot_loses_none_of_its_rows() {
    let Pair { first, second, .. } = &mut Pair::new();
    rows(first, TABLES);
    rows(second, "begin isolation level repeatable read; set local enable_seqscan = off; select 1");
    rows(first, "update parent set n = n + 100");
    rows(first, "create index on parent (n)");
    assert_eq!(rows(second, "select id from parent where n in (10, 120)"), "1");
    assert_eq!(rows(second, "select n from parent where n < 50 order by n desc"), "20\n10");
}
