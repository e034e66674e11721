# shellcheck shell=bash
# What the examples share: a scratch folder, and servers that stop when the example ends.
set -euo pipefail

SURETY=${SURETY:-$(dirname "${BASH_SOURCE[0]}")/../target/release/surety}
export PGHOST=127.0.0.1 PGUSER=postgres PGDATABASE=postgres
scratch=$(mktemp -d)
started=()

finish() {
    for pid in "${started[@]}"; do
        if kill -INT "$pid" 2>/dev/null; then wait "$pid" || true; fi
    done
    rm -rf "$scratch"
}
trap finish EXIT

# PostgreSQL and PgBouncer refuse to run as root.
unprivileged=(env -C "$scratch")
if ((EUID == 0)); then
    chown nobody "$scratch"
    unprivileged+=(setpriv --reuid=nobody --regid=nogroup --clear-groups)
fi

free_port() { python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'; }

# start PORT COMMAND...: runs a server in the background, and waits until it answers. $! is its process id.
start() {
    "${@:2}" 2>>"$scratch/$1.log" &
    started+=($!)
    for _ in $(seq 300); do
        if pg_isready -q -p "$1"; then return; fi
        sleep 0.1
    done
    cat "$scratch/$1.log" >&2
    return 1
}

start_surety() { start "$1" "$SURETY" serve -D "$scratch/$1" -p "$1"; }

sql() { psql -XAtq -v ON_ERROR_STOP=1 -p "$@"; }

# show WHAT ACTUAL EXPECTED
show() {
    echo "$1: $2"
    if [[ $2 != "$3" ]]; then
        echo "expected $3" >&2
        return 1
    fi
}
