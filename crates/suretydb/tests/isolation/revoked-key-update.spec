# An update of the key that is rolled back leaves the locks that came after it.

setup {
  CREATE TABLE t (k int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 1);
}
teardown { DROP TABLE t; }

session s1
setup { BEGIN; }
step save { SAVEPOINT f; }
step rekey { UPDATE t SET k = 2; }
step undo { ROLLBACK TO f; }
step l1 { SELECT * FROM t FOR KEY SHARE; }
step c1 { COMMIT; }

session s2
setup { BEGIN; }
step l2 { SELECT * FROM t FOR KEY SHARE; }
step c2 { COMMIT; }

permutation save rekey undo l1 l2 c1 c2
permutation save rekey l2 undo l1 c2 c1
permutation save l2 rekey c2 undo l1 c1
permutation l2 save rekey c2 undo l1 c1
