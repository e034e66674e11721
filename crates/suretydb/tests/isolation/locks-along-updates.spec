# A locker whose snapshot is older than a series of updates follows them. An advisory lock holds it back.

setup {
  CREATE TABLE t (k int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 1), (2, 2);
}
teardown { DROP TABLE t; }

session s1
step rc { BEGIN; }
step rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step share { SELECT * FROM t WHERE pg_advisory_xact_lock(0) IS NOT NULL AND k = 1 FOR KEY SHARE; }
step nowait { SELECT * FROM t WHERE pg_advisory_xact_lock(0) IS NOT NULL FOR UPDATE NOWAIT; }
step skip { SELECT * FROM t WHERE pg_advisory_xact_lock(0) IS NOT NULL ORDER BY k LIMIT 1 FOR UPDATE SKIP LOCKED; }
step c1 { COMMIT; }

session s2
setup { SELECT pg_advisory_lock(0); }
step b { BEGIN; }
step value { UPDATE t SET v = v + 1 WHERE k = 1; }
step key { UPDATE t SET k = 3 WHERE k = 1; }
step remove { DELETE FROM t WHERE k = 1; }
step hold { SELECT * FROM t WHERE k = 1 FOR SHARE; }
step go { SELECT pg_advisory_unlock(0); }
step c2 { COMMIT; }
step r2 { ROLLBACK; }

permutation rc b share value value go c2 c1
permutation rc b share value value go r2 c1
permutation rc b share value value c2 go c1
permutation rc b share value key go c2 c1
permutation rc b share value key go r2 c1
permutation rc b share value key c2 go c1
permutation rc b share value remove go c2 c1
permutation rc b share value remove go r2 c1
permutation rc b share value remove c2 go c1
permutation rr b share value value go c2 c1
permutation rr b share value value go r2 c1
permutation rr b share value value c2 go c1
permutation rr b share value key go c2 c1
permutation rr b share value key go r2 c1
permutation rr b share value key c2 go c1
permutation rr b share value remove go c2 c1
permutation rr b share value remove go r2 c1
permutation rr b share value remove c2 go c1
permutation rc nowait value b value go c1 c2
permutation rc nowait value b hold go c1 c2
permutation rc skip value b value go c1 c2
permutation rc skip value b hold go c1 c2
