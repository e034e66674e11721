# Of three overlapping transactions in a row of conflicts one must fail, and never a prepared one.

setup {
  CREATE TABLE a (n int); CREATE TABLE b (n int); CREATE TABLE c (n int);
}
teardown { DROP TABLE a, b, c; }

session s1
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; INSERT INTO a VALUES (1); }
step r1 { SELECT * FROM b; }
step p1 { PREPARE TRANSACTION 'rs1'; }
step c1 { COMMIT PREPARED 'rs1'; }

session s2
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; INSERT INTO a VALUES (2); }
step r2 { SELECT * FROM c; }
step w2 { INSERT INTO b VALUES (2); }
step p2 { PREPARE TRANSACTION 'rs2'; }
step c2 { COMMIT PREPARED 'rs2'; }

session s3
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; INSERT INTO a VALUES (3); }
step w3 { INSERT INTO c VALUES (3); }
step p3 { PREPARE TRANSACTION 'rs3'; }
step c3 { COMMIT PREPARED 'rs3'; }

permutation r1 p1 r2 w2 p2 w3 p3 c3 c1 c2
permutation r1 r2 p1 w2 w3 p3 p2 c3 c2 c1
permutation r1 r2 w2 w3 p3 p2 c3 p1 c2 c1
permutation r1 r2 w3 p3 p1 c3 w2 c1 p2 c2
permutation r1 w3 r2 p1 w2 p2 p3 c3 c2 c1
permutation r1 w3 r2 p3 w2 p2 p1 c3 c2 c1
permutation r1 w3 p3 r2 c3 p1 w2 c1 p2 c2
permutation r2 r1 w2 p2 w3 p1 p3 c3 c1 c2
permutation r2 r1 w3 w2 p2 p1 p3 c3 c1 c2
permutation r2 w2 r1 p1 w3 p2 p3 c3 c1 c2
permutation r2 w2 p2 w3 r1 p3 c3 p1 c2 c1
permutation r2 w2 w3 p3 r1 p1 c3 p2 c1 c2
permutation r2 w3 r1 w2 p2 p3 c3 p1 c2 c1
permutation r2 w3 w2 r1 p2 p1 p3 c3 c1 c2
permutation r2 w3 w2 p3 p2 c3 r1 p1 c1 c2
permutation r2 w3 p3 w2 r1 c3 p1 p2 c1 c2
permutation w3 r1 p1 p3 r2 w2 p2 c3 c1 c2
permutation w3 r1 r2 p3 p1 w2 p2 c3 c1 c2
permutation w3 r1 p3 r2 w2 p1 c3 c1 p2 c2
permutation w3 r2 r1 w2 p1 p3 c3 p2 c1 c2
permutation w3 r2 w2 r1 p1 p2 p3 c3 c1 c2
permutation w3 r2 w2 p3 r1 c3 p2 p1 c2 c1
permutation w3 r2 p3 w2 r1 p1 c3 p2 c2 c1
permutation w3 p3 r1 p1 c3 c1 r2 w2 p2 c2
permutation w3 p3 r2 r1 p1 c3 c1 w2 p2 c2
permutation w3 p3 r2 w2 c3 r1 p2 c2 p1 c1
