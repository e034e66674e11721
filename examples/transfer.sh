#!/usr/bin/env bash
# An atomic transfer between two Surety servers, one of which is killed between the two phases.
# Needs psql and pg_isready on PATH, and `pip install sqlalchemy 'psycopg[binary]'`.
# shellcheck source=examples/common.sh
. "$(dirname "$0")/common.sh"

ports=()
for _ in payer payee; do
    ports+=("$(free_port)")
    start_surety "${ports[-1]}"
    sql "${ports[-1]}" -c 'CREATE TABLE accounts (id int PRIMARY KEY, balance int CHECK (balance >= 0))' \
        -c 'INSERT INTO accounts VALUES (1, 100)'
done
payee_pid=$!
coordinator() { python3 "$(dirname "$0")/coordinator.py" "$1" "$scratch/decisions" "${ports[@]}" "${@:2}"; }
balances() { for port in "${ports[@]}"; do sql "$port" -c 'SELECT balance FROM accounts'; done | xargs; }

coordinator transfer
show 'Balances after a transfer' "$(balances)" '70 130'

if coordinator transfer --kill "$payee_pid"; then exit 1; fi
start_surety "${ports[1]}"
show 'In doubt on the restarted payee' "$(sql "${ports[1]}" -c 'SELECT count(*) FROM surety_in_doubt')" 1
gid=$(sql "${ports[1]}" -c 'SELECT gid FROM surety_in_doubt')

coordinator recover
show 'Outcome' "$(sql "${ports[1]}" -v gid="$gid" <<<"SELECT surety_prepared_outcome(:'gid')")" committed
show 'Balances after recovery' "$(balances)" '40 160'
