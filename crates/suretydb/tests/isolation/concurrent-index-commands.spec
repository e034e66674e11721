# What the concurrent commands wait for, and that nobody waits for them.

setup {
  CREATE TABLE t (id serial PRIMARY KEY, v text); INSERT INTO t (v) VALUES ('a'), ('b'); CREATE INDEX old ON t (v); CREATE TABLE other (id int);
  CREATE FUNCTION hold() RETURNS bool IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_advisory_xact_lock_shared(7); RETURN true; END $$;
  CREATE FUNCTION free() RETURNS bool IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_advisory_unlock_all(); RETURN true; END $$;
}
teardown { DROP TABLE t, other; DROP FUNCTION hold, free; }

session s1
step read { BEGIN; SELECT v FROM t WHERE id = 1; }
step write { BEGIN; UPDATE t SET v = 'c' WHERE id = 1; }
step keep { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1; }
step lock { SET LOCAL deadlock_timeout = '10ms'; LOCK t IN SHARE MODE; }
step gate { SELECT pg_advisory_lock(7); }
step second { CREATE INDEX CONCURRENTLY ON other (id) WHERE free(); }
step c1 { COMMIT; }

session s2
setup { SET deadlock_timeout = '100s'; }
step create { CREATE INDEX CONCURRENTLY new ON t (v); }
step drop { DROP INDEX CONCURRENTLY old; }
step rebuild { REINDEX TABLE CONCURRENTLY t; }
step held { CREATE INDEX CONCURRENTLY ON t (id) WHERE hold(); }

session s3
step add { INSERT INTO t (v) VALUES ('d'); }
step show { SELECT indexrelid::regclass::text, indisready, indisvalid FROM pg_index WHERE indrelid = 't'::regclass ORDER BY 1; }

permutation read create add show c1
permutation write create add show c1 show
permutation keep create add show c1 show
permutation read drop add show c1 show
permutation write drop add show c1 show
permutation read rebuild add show c1 show
permutation write rebuild add show c1 show
permutation keep rebuild add show c1 show
permutation write create(lock) lock(*) c1 show
permutation gate held second(*, held)
