# A read of a row conflicts with its next version only, and the cycle runs through all four.

setup {
  CREATE TABLE t (id int NOT NULL, txt text) WITH (fillfactor = 50); INSERT INTO t SELECT x FROM generate_series(1, 20000) x; ALTER TABLE t ADD PRIMARY KEY (id);
}
teardown { DROP TABLE t; }

session s1
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step r1 { SELECT * FROM t WHERE id = 20000; }
step w1 { UPDATE t SET txt = 'a' WHERE id = 1; }
step c1 { COMMIT; }

session s2
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step w2 { UPDATE t SET txt = 'b' WHERE id = 20000; }
step c2 { COMMIT; }

session s3
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step w3 { UPDATE t SET txt = 'c' WHERE id = 20000; }
step r3 { SELECT * FROM t WHERE id = 10000; }
step c3 { COMMIT; }

session s4
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step w4 { UPDATE t SET txt = 'd' WHERE id = 10000; }
step r4 { SELECT * FROM t WHERE id = 1; }
step c4 { COMMIT; }

permutation r1 w2 c2 w3 r3 w4 r4 c4 c3 w1 c1
permutation r1 w2 c2 w3 r3 w4 r4 w1 c4 c3 c1
