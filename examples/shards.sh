#!/usr/bin/env bash
# One table spread over two Surety servers, under a PostgreSQL coordinator with postgres_fdw.
# Needs PostgreSQL 18's programs on PATH.
# shellcheck source=examples/common.sh
. "$(dirname "$0")/common.sh"

front=$(free_port)
"${unprivileged[@]}" initdb -D front -U postgres -A trust --no-locale -E UTF8 --no-sync >/dev/null
start "$front" "${unprivileged[@]}" postgres -D front -p "$front" -k ''
sql "$front" -c 'CREATE EXTENSION postgres_fdw' \
    -c 'CREATE TABLE accounts (id int, balance int) PARTITION BY HASH (id)'

shards=()
for number in 0 1; do
    port=$(free_port)
    shards+=("$port")
    start_surety "$port"
    sql "$port" -c 'CREATE TABLE accounts (id int PRIMARY KEY, balance int CHECK (balance >= 0))'
    sql "$front" <<SQL
CREATE SERVER shard$number FOREIGN DATA WRAPPER postgres_fdw
    OPTIONS (host '127.0.0.1', port '$port', dbname 'postgres', batch_size '100', async_capable 'true');
CREATE USER MAPPING FOR postgres SERVER shard$number;
CREATE FOREIGN TABLE accounts$number PARTITION OF accounts FOR VALUES WITH (MODULUS 2, REMAINDER $number)
    SERVER shard$number OPTIONS (table_name 'accounts');
SQL
done

sql "$front" -c 'INSERT INTO accounts SELECT id, 100 FROM generate_series(1, 1000) id'
show 'Rows on the first shard' "$(sql "${shards[0]}" -c 'SELECT count(*) FROM accounts')" 535
show 'Rows on the second shard' "$(sql "${shards[1]}" -c 'SELECT count(*) FROM accounts')" 465

# postgres_fdw commits shard after shard, so a crash between the two could split this. transfer.sh shows the remedy.
sql "$front" -c 'UPDATE accounts SET balance = balance - 30 WHERE id = 1;
                 UPDATE accounts SET balance = balance + 30 WHERE id = 3'
show 'Lowest, highest and total balance' \
    "$(sql "$front" -c 'SELECT min(balance), max(balance), sum(balance) FROM accounts')" '70|130|100000'
