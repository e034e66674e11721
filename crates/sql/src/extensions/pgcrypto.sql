CREATE FUNCTION digest(bytea, text) RETURNS bytea LANGUAGE sql IMMUTABLE STRICT
    AS $$SELECT pg_catalog.surety_digest($1, $2)$$;
CREATE FUNCTION digest(text, text) RETURNS bytea LANGUAGE sql IMMUTABLE STRICT
    AS $$SELECT pg_catalog.surety_digest(pg_catalog.convert_to($1, 'UTF8'), $2)$$;
CREATE FUNCTION hmac(bytea, bytea, text) RETURNS bytea LANGUAGE sql IMMUTABLE STRICT
    AS $$SELECT pg_catalog.surety_hmac($1, $2, $3)$$;
CREATE FUNCTION hmac(text, text, text) RETURNS bytea LANGUAGE sql IMMUTABLE STRICT
    AS $$SELECT pg_catalog.surety_hmac(pg_catalog.convert_to($1, 'UTF8'), pg_catalog.convert_to($2, 'UTF8'), $3)$$;
CREATE FUNCTION gen_random_bytes(int4) RETURNS bytea LANGUAGE sql VOLATILE STRICT
    AS $$SELECT pg_catalog.surety_random_bytes($1)$$;
CREATE FUNCTION gen_random_uuid() RETURNS uuid LANGUAGE sql VOLATILE STRICT
    AS $$SELECT pg_catalog.gen_random_uuid()$$;
