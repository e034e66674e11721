#!/usr/bin/env bash
# pgbench through PgBouncer in transaction mode: 50 clients on 4 connections.
# Needs pgbouncer and PostgreSQL 18's programs on PATH.
# shellcheck source=examples/common.sh
. "$(dirname "$0")/common.sh"

port=$(free_port)
start_surety "$port"
pooler=$(free_port)
echo '"postgres" ""' >"$scratch/users"
cat >"$scratch/pgbouncer.ini" <<INI
[databases]
postgres = host=127.0.0.1 port=$port

[pgbouncer]
listen_addr = 127.0.0.1
listen_port = $pooler
unix_socket_dir =
auth_type = trust
auth_file = users
pool_mode = transaction
default_pool_size = 4
INI
start "$pooler" "${unprivileged[@]}" pgbouncer pgbouncer.ini

pgbench -p "$pooler" --initialize --quiet
pgbench -p "$pooler" --client 50 --transactions 20 --protocol extended
show 'Transactions in the history' "$(sql "$pooler" -c 'SELECT count(*) FROM pgbench_history')" 1000
show 'Balances agree with it' "$(sql "$pooler" -c 'SELECT (SELECT sum(abalance) FROM pgbench_accounts)
                                                        = (SELECT sum(delta) FROM pgbench_history)')" t
