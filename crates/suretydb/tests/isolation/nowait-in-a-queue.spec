# A holder of a lock may take a second ahead of those who wait for its first.

setup {
  CREATE TABLE a ();
}
teardown { DROP TABLE a; }

session s1
setup { BEGIN; }
step x1 { LOCK a; }
step n1 { LOCK a IN SHARE ROW EXCLUSIVE MODE NOWAIT; }
step h1 { LOCK a IN SHARE MODE; }
step c1 { COMMIT; }

session s2
setup { BEGIN; }
step x2 { LOCK a IN EXCLUSIVE MODE; }
step c2 { COMMIT; }

permutation x1 x2 n1 c1 c2
permutation h1 x2 n1 c1 c2
