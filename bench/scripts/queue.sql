-- Adds a job, then takes the oldest free one and deletes it. Needs queue-init.sql.
INSERT INTO queue (payload) VALUES (md5(random()::text));
BEGIN;
SELECT id AS job FROM queue ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED \gset
DELETE FROM queue WHERE id = :job;
COMMIT;
