CREATE FUNCTION pg_prewarm(
    regclass, mode text DEFAULT 'buffer', fork text DEFAULT 'main', first_block int8 DEFAULT NULL, last_block int8 DEFAULT NULL
) RETURNS int8 LANGUAGE sql AS 'SELECT pg_catalog.pg_prewarm($1, $2, $3, $4, $5)';
