CREATE TABLE queue (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, payload text NOT NULL);
INSERT INTO queue (payload) SELECT md5(n::text) FROM generate_series(1, 1000) AS n;
