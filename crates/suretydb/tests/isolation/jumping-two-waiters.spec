# A cycle through a queue is undone by moving one waiter past two.

setup {
  CREATE TABLE a (); CREATE TABLE b ();
}
teardown { DROP TABLE a, b; }

session s1
setup { BEGIN; SET deadlock_timeout = '10ms'; }
step a1 { LOCK a IN SHARE UPDATE EXCLUSIVE MODE; }
step b1 { LOCK b IN SHARE UPDATE EXCLUSIVE MODE; }
step c1 { COMMIT; }

session s2
setup { BEGIN; SET deadlock_timeout = '100s'; }
step b2 { LOCK b IN ACCESS SHARE MODE; }
step a2 { LOCK a IN SHARE UPDATE EXCLUSIVE MODE; }
step c2 { COMMIT; }

session s3
setup { BEGIN; SET deadlock_timeout = '100s'; }
step b3 { LOCK b; }
step c3 { COMMIT; }

session s4
setup { BEGIN; SET deadlock_timeout = '100s'; }
step b4 { LOCK b; }
step c4 { COMMIT; }

permutation a1 b2 a2 b3 b4 b1(*) c1 c2 c3 c4
