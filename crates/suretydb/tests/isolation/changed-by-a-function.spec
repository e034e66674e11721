# A row that a function of the same statement has changed cannot be changed again.

setup {
  CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 0), (2, 0); CREATE FUNCTION bump() RETURNS int LANGUAGE sql AS 'UPDATE t SET v = v + 1 WHERE id = 1 RETURNING v';
}
teardown { DROP TABLE t; DROP FUNCTION bump; }

session s1
setup { BEGIN; }
step w1 { UPDATE t SET v = v + 10 WHERE id = 1; }
step c1 { COMMIT; }

session s2
setup { BEGIN; }
step twice { WITH u AS (UPDATE t SET v = v + 100 WHERE id = 1 RETURNING *) UPDATE t SET v = u.v + 1000 FROM u RETURNING *; }
step called { WITH u AS (UPDATE t SET v = v + 100 WHERE id = 1 RETURNING *, bump()) UPDATE t SET v = u.v + 1000 FROM u RETURNING *; }
step removed { WITH u AS (UPDATE t SET v = v + 100 WHERE id = 1 RETURNING *, bump()) DELETE FROM t USING u RETURNING *; }
step c2 { COMMIT; }

permutation w1 twice c1 c2
permutation w1 c1 twice c2
permutation w1 called c1 c2
permutation w1 c1 called c2
permutation w1 removed c1 c2
permutation w1 c1 removed c2
