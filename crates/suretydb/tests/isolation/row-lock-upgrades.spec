# Those who hold a row already do not queue behind those who wait for it.

setup {
  CREATE TABLE job (id int PRIMARY KEY, name text); INSERT INTO job VALUES (1, 'a');
}
teardown { DROP TABLE job; }

session s0
setup { BEGIN; }
step key0 { SELECT id FROM job FOR KEY SHARE; }
step share0 { SELECT id FROM job FOR SHARE; }
step nokey0 { SELECT id FROM job FOR NO KEY UPDATE; }
step lock0 { SELECT id FROM job FOR UPDATE; }
step set0 { UPDATE job SET name = '0'; }
step del0 { DELETE FROM job; }
step save0 { SAVEPOINT e; }
step undo0 { ROLLBACK TO e; }
step inner0 { SAVEPOINT f; }
step back0 { ROLLBACK TO f; }
step c0 { COMMIT; }
step r0 { ROLLBACK; }

session s1
setup { BEGIN; }
step key1 { SELECT id FROM job FOR KEY SHARE; }
step share1 { SELECT id FROM job FOR SHARE; }
step nokey1 { SELECT id FROM job FOR NO KEY UPDATE; }
step lock1 { SELECT id FROM job FOR UPDATE; }
step set1 { UPDATE job SET name = '1'; }
step del1 { DELETE FROM job; }
step save1 { SAVEPOINT e; }
step undo1 { ROLLBACK TO e; }
step inner1 { SAVEPOINT f; }
step back1 { ROLLBACK TO f; }
step c1 { COMMIT; }
step r1 { ROLLBACK; }

session s2
setup { BEGIN; }
step key2 { SELECT id FROM job FOR KEY SHARE; }
step share2 { SELECT id FROM job FOR SHARE; }
step nokey2 { SELECT id FROM job FOR NO KEY UPDATE; }
step lock2 { SELECT id FROM job FOR UPDATE; }
step set2 { UPDATE job SET name = '2'; }
step del2 { DELETE FROM job; }
step save2 { SAVEPOINT e; }
step undo2 { ROLLBACK TO e; }
step inner2 { SAVEPOINT f; }
step back2 { ROLLBACK TO f; }
step c2 { COMMIT; }
step r2 { ROLLBACK; }

session s3
setup { BEGIN; }
step key3 { SELECT id FROM job FOR KEY SHARE; }
step share3 { SELECT id FROM job FOR SHARE; }
step nokey3 { SELECT id FROM job FOR NO KEY UPDATE; }
step lock3 { SELECT id FROM job FOR UPDATE; }
step set3 { UPDATE job SET name = '3'; }
step del3 { DELETE FROM job; }
step save3 { SAVEPOINT e; }
step undo3 { ROLLBACK TO e; }
step inner3 { SAVEPOINT f; }
step back3 { ROLLBACK TO f; }
step c3 { COMMIT; }
step r3 { ROLLBACK; }

permutation share1 lock2 share3 set3 r1 r3 r2 r0
permutation key1 lock2 key3 set1 set3 r1 r3 r2 r0
permutation key1 lock2 key3 set1 set3 c1 r3 r2 r0
permutation key1 lock2 key3 del3 r1 r3 r2 r0
permutation key1 lock2 key3 del3 r1 c3 r2 r0
permutation share1 set2 set3 r1 r2 r3 r0
permutation share1 set2 set3 c1 c2 r3 r0
permutation key1 set3 lock2 r3 r1 r2 r0
permutation key1 lock2 key3 nokey3 r1 r3 r2 r0
permutation key1 lock3 key2 save1 share1 inner1 nokey1 nokey2 key0 back1 key0 undo1 r1 r2 r0 r3 
permutation key1 save1 lock1 key2 undo1 c1 c2 r0 r3
permutation key1 save1 del1 undo1 lock2 c1 c2 r0 r3
permutation key1 save1 nokey1 undo1 nokey2 lock2 c1 c2 r0 r3
permutation key1 set2 r2 nokey3 lock3 c1 c3 r0
permutation key1 set2 c2 lock3 c1 c3 r0
