# Which readers and writers wait for DDL that takes less than the strongest lock.

setup {
  CREATE TABLE a (i int PRIMARY KEY); CREATE TABLE b (a int); INSERT INTO a VALUES (0), (1); INSERT INTO b VALUES (0), (1);
  CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE NOTICE 'fired'; RETURN NULL; END $$;
  CREATE TRIGGER old AFTER UPDATE ON a EXECUTE FUNCTION f(); ALTER TABLE b ADD CONSTRAINT known FOREIGN KEY (a) REFERENCES a NOT VALID;
}
teardown { DROP TABLE a, b; DROP FUNCTION f; }

session s1
setup { BEGIN; }
step create { CREATE TRIGGER new AFTER UPDATE ON a EXECUTE FUNCTION f(); }
step disable { ALTER TABLE a DISABLE TRIGGER old; }
step add { ALTER TABLE b ADD FOREIGN KEY (a) REFERENCES a NOT VALID; }
step validate { ALTER TABLE b VALIDATE CONSTRAINT known; }
step empty { TRUNCATE b; }
step c1 { COMMIT; }

session s2
setup { BEGIN; }
step read { SELECT * FROM a WHERE i = 1 FOR UPDATE; }
step write { UPDATE a SET i = i WHERE i = 1; }
step child { INSERT INTO b VALUES (0); }
step c2 { COMMIT; }

permutation create read write c1 c2
permutation read write create c2 c1
permutation create child c1 c2
permutation disable read write c1 c2
permutation read write disable c2 c1
permutation disable child c1 c2
permutation add read write c1 c2
permutation read write add c2 c1
permutation add child c1 c2
permutation validate read write c1 c2
permutation read write validate c2 c1
permutation validate child c1 c2
permutation empty child c1 c2
permutation child empty c2 c1
