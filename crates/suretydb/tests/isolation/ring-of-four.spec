# The one whose timer runs out first ends a deadlock, and the others go on in turn.

setup {
  CREATE TABLE t1 (); CREATE TABLE t2 (); CREATE TABLE t3 (); CREATE TABLE t4 ();
}
teardown { DROP TABLE t1, t2, t3, t4; }

session s1
setup { BEGIN; SET deadlock_timeout = '100s'; }
step own1 { LOCK t1; }
step next1 { LOCK t2; }
step c1 { COMMIT; }

session s2
setup { BEGIN; SET deadlock_timeout = '100s'; }
step own2 { LOCK t2; }
step next2 { LOCK t3; }
step c2 { COMMIT; }

session s3
setup { BEGIN; SET deadlock_timeout = '100s'; }
step own3 { LOCK t3; }
step next3 { LOCK t4; }
step c3 { COMMIT; }

session s4
setup { BEGIN; SET deadlock_timeout = '10ms'; }
step own4 { LOCK t4; }
step next4 { LOCK t1; }
step c4 { COMMIT; }

permutation own1 own2 own3 own4 next1 next2 next3(next4) next4(*) c4 c3 c2 c1
