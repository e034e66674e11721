# A reference that triggers check.

setup {
  CREATE TABLE parent (id serial PRIMARY KEY); CREATE TABLE child (id serial PRIMARY KEY, parent int NOT NULL);
  CREATE FUNCTION unused() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    PERFORM TRUE FROM child WHERE parent = OLD.id;
    IF FOUND THEN RAISE SQLSTATE '23503' USING MESSAGE = 'in use'; END IF;
    RETURN NEW;
  END $$;
  CREATE FUNCTION present() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    PERFORM TRUE FROM parent WHERE id = NEW.parent;
    IF NOT FOUND THEN RAISE SQLSTATE '23503' USING MESSAGE = 'missing'; END IF;
    RETURN NEW;
  END $$;
  CREATE TRIGGER t AFTER UPDATE OR DELETE ON parent FOR EACH ROW EXECUTE FUNCTION unused();
  CREATE TRIGGER t AFTER INSERT OR UPDATE ON child FOR EACH ROW EXECUTE FUNCTION present();
  INSERT INTO parent VALUES (0);
}
teardown { DROP TABLE parent, child; DROP FUNCTION unused, present; }

session s1
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step w1 { INSERT INTO child (parent) VALUES (0); }
step c1 { COMMIT; }

session s2
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step r2 { SELECT TRUE FROM child WHERE parent = 0; }
step w2 { DELETE FROM parent WHERE id = 0; }
step c2 { COMMIT; }
