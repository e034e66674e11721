# Two writers are serializable until a reader sees the state between them.

setup {
  CREATE TABLE account (id text PRIMARY KEY, balance numeric NOT NULL); INSERT INTO account VALUES ('x', 0), ('y', 0);
}
teardown { DROP TABLE account; }

session s1
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step r1 { SELECT balance FROM account WHERE id = 'y'; }
step w1 { UPDATE account SET balance = 20 WHERE id = 'y'; }
step c1 { COMMIT; }

session s2
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step rx { SELECT balance FROM account WHERE id = 'x'; }
step ry { SELECT balance FROM account WHERE id = 'y'; }
step w2 { UPDATE account SET balance = -11 WHERE id = 'x'; }
step c2 { COMMIT; }

session s3
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step r3 { SELECT * FROM account WHERE id IN ('x', 'y') ORDER BY id; }
step c3 { COMMIT; }

permutation rx ry r1 w1 c1 w2 c2 c3
permutation rx ry r1 w1 c1 r3 c3 w2 c2
permutation rx ry r1 w1 c1 w2 r3 c3 c2
permutation rx ry r1 w1 c1 w2 c2 r3 c3
