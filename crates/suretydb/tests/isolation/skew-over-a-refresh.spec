# A refresh reads the table, and a writer reads the materialized view.

setup {
  CREATE TABLE sale (day int, n int); INSERT INTO sale VALUES (1, 10), (2, 20); CREATE MATERIALIZED VIEW total AS SELECT day, sum(n) FROM sale GROUP BY day; CREATE UNIQUE INDEX ON total (day); INSERT INTO sale VALUES (3, 20);
}
teardown { DROP MATERIALIZED VIEW total; DROP TABLE sale; }

session s1
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step refresh { REFRESH MATERIALIZED VIEW CONCURRENTLY total; }
step c1 { COMMIT; }

session s2
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step read { SELECT max(day) FROM total; }
step ins { INSERT INTO sale VALUES (2, 40); }
step upd { UPDATE sale SET n = n + 1; }
step c2 { COMMIT; }

permutation refresh read ins c1 c2
permutation refresh read upd c1 c2
permutation read refresh ins c1 c2
permutation read ins refresh c1 c2
permutation read upd refresh c1 c2
