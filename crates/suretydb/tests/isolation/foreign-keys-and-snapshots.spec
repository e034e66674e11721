# What the checks of a foreign key see at each level.

setup {
  CREATE TABLE p (id int PRIMARY KEY, v int); CREATE TABLE c (id int PRIMARY KEY, p int REFERENCES p, v int);
  CREATE TABLE d (p int REFERENCES p ON DELETE CASCADE); CREATE TABLE e (p int REFERENCES p DEFERRABLE INITIALLY DEFERRED);
  INSERT INTO p VALUES (1, 0), (2, 0); INSERT INTO c VALUES (2, 2, 0);
}
teardown { DROP TABLE p, c, d, e; }

session s1
step rc { BEGIN; SELECT 1; }
step rr { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1; }
step ser { BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT 1; }
step remove { DELETE FROM p WHERE id = 1; }
step refer { INSERT INTO c VALUES (5, 1); }
step refer3 { INSERT INTO c VALUES (6, 3); }
step twice { UPDATE c SET v = 1; UPDATE c SET v = 2; }
step c1 { COMMIT; }

session s2
step b { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step inc { INSERT INTO c VALUES (1, 1); }
step ind { INSERT INTO d VALUES (1); }
step ine { INSERT INTO e VALUES (1); }
step touch { UPDATE p SET v = 1; }
step gone { DELETE FROM p WHERE id = 1; }
step anew { DELETE FROM p WHERE id = 1; INSERT INTO p VALUES (1, 9); }
step add3 { INSERT INTO p VALUES (3); }
step c2 { COMMIT; }

permutation rc b inc remove c2 c1
permutation rc b ind remove c2 c1
permutation rc b ine c2 remove c1
permutation rc b touch refer twice c2 c1
permutation rc b gone refer c2 c1
permutation rc b anew refer c2 c1
permutation rc b anew c2 refer c1
permutation rc b add3 c2 refer3 c1
permutation rr b inc remove c2 c1
permutation rr b ind remove c2 c1
permutation rr b ine c2 remove c1
permutation rr b touch refer twice c2 c1
permutation rr b gone refer c2 c1
permutation rr b anew refer c2 c1
permutation rr b anew c2 refer c1
permutation rr b add3 c2 refer3 c1
permutation ser b inc remove c2 c1
permutation ser b ind remove c2 c1
permutation ser b ine c2 remove c1
permutation ser b touch refer twice c2 c1
permutation ser b gone refer c2 c1
permutation ser b anew refer c2 c1
permutation ser b anew c2 refer c1
permutation ser b add3 c2 refer3 c1
