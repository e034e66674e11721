# Two take the next free number. Only those who both looked first are told to retry.

setup {
  CREATE TABLE invoice (year int, number int, PRIMARY KEY (year, number)); INSERT INTO invoice VALUES (2020, 1), (2020, 2);
}
teardown { DROP TABLE invoice; }

session s1
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step r1 { SELECT coalesce(max(number) + 1, 1) FROM invoice WHERE year = 2020; }
step k1 { SELECT * FROM invoice WHERE year = 2020 AND number = 3; }
step w1 { INSERT INTO invoice VALUES (2020, 3); }
step n1 { INSERT INTO invoice VALUES (2020, 3) ON CONFLICT DO NOTHING; }
step c1 { COMMIT; }

session s2
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step r2 { SELECT coalesce(max(number) + 1, 1) FROM invoice WHERE year = 2020; }
step k2 { SELECT * FROM invoice WHERE year = 2020 AND number = 3; }
step w2 { INSERT INTO invoice VALUES (2020, 3); }
step n2 { INSERT INTO invoice VALUES (2020, 3) ON CONFLICT DO NOTHING; }
step c2 { COMMIT; }

permutation r1 r2 w1 w2 c1 c2
permutation r1 w1 w2 c1 c2
permutation r2 w1 w2 c1 c2
permutation k1 k2 w1 w2 c1 c2
permutation k1 w1 c1 k2 w2 c2
permutation k1 k2 w1 c1 w2 c2
permutation n1 n2 c1 c2
permutation n1 c1 n2 c2
permutation r1 r2 n1 n2 c1 c2
