# ON CONFLICT through an index on an expression, and one with included columns.

setup {
  CREATE TABLE t (k text NOT NULL, v text); CREATE UNIQUE INDEX ON t (lower(k)) INCLUDE (v);
}
teardown { DROP TABLE t; }

session s1
setup { BEGIN; }
step u1 { INSERT INTO t VALUES ('Ab', '1') ON CONFLICT (lower(k)) DO UPDATE SET k = excluded.k, v = t.v || '1'; }
step c1 { COMMIT; }
step r1 { ROLLBACK; }

session s2
setup { BEGIN; }
step u2 { INSERT INTO t VALUES ('AB', '2') ON CONFLICT (lower(k)) DO UPDATE SET k = excluded.k, v = t.v || '2'; }
step show { TABLE t; }
step c2 { COMMIT; }

permutation u1 u2 c1 show c2
permutation u1 u2 r1 show c2
