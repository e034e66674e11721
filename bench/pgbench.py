"""One measured run of stock pgbench on freshly loaded tables, with the data checked afterwards."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from servers import BenchmarkError, Server

SCRIPTS = {path.name: str(path) for path in Path(__file__).resolve().parent.glob("*/*.sql")}
TPCB = "tpcb-like"
TPCB_FUNCTION = "tpcb-function.sql"
QUEUE = "queue.sql"
WIDE = "wide.sql"
TRANSFERS = ("onephase.sql", "twophase.sql", "twophase-xa.sql")
LATENCY_LOG = ("-l", "--log-prefix=latency")
DEFERRED = {"synchronous_commit": "off"}


@dataclass(frozen=True)
class Workload:
    title: str
    script: str
    """A built-in script of pgbench, or a file in workloads/ or scripts/."""
    protocol: str
    clients: int
    scale: int
    settings: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Run:
    """Costs are for one transaction."""

    tps: float
    median_ms: float
    p99_ms: float
    cpu_us: float
    log_bytes: float
    device_bytes: float
    memory_mb: float


def load(server: Server, workload: Workload) -> None:
    if workload.script == WIDE:
        server.psql("-f", SCRIPTS["wide-init.sql"], "-c", "VACUUM ANALYZE wide")
    elif workload.script == QUEUE:
        server.psql("-f", SCRIPTS["queue-init.sql"], "-c", "VACUUM ANALYZE queue")
    else:
        server.client("pgbench", "-i", "-q", "-s", str(workload.scale))
    if workload.script == TPCB_FUNCTION:
        server.psql("-f", SCRIPTS["tpcb-function-init.sql"])
    warm = "SELECT pg_prewarm(oid) FROM pg_class WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'i')"
    server.sql("CREATE EXTENSION pg_prewarm", warm, "CHECKPOINT")


def drive(server: Server, workload: Workload, *options: str) -> tuple[int, float]:
    """Gives the count of transactions and their rate."""
    if workload.script.endswith(".sql"):
        script = ["-f", SCRIPTS[workload.script], "-s", str(workload.scale)]
    else:
        script = ["-b", workload.script]
    threads = min(workload.clients, os.cpu_count() or 1)
    shape = ["-M", workload.protocol, "-c", str(workload.clients), "-j", str(threads)]
    report = server.client("pgbench", "-n", *script, *shape, *options)
    found = re.search(r"actually processed: (\d+).*failed transactions: 0 .*tps = ([\d.]+)", report, re.DOTALL)
    if not found or int(found[1]) == 0:
        raise BenchmarkError(f"pgbench did not run cleanly on {server.name}:\n{report}")
    return int(found[1]), float(found[2])


def check(server: Server, workload: Workload, transactions: int) -> None:
    server.expect("SELECT count(*) FROM pg_prepared_xacts", 0)
    if workload.script == WIDE:
        server.expect("SELECT count(*), min(length(c2) + length(c9) + length(c17)) FROM wide", "50000|300")
        changed = "substr({}, 1, 32) <> md5((id * 18 + {})::text || 'a')".format
        server.expect(f"SELECT count(*) BETWEEN 1 AND {transactions} FROM wide WHERE {changed('c2', 1)}", "t")
        server.expect(f"SELECT count(*) FROM wide WHERE {changed('c1', 0)} OR {changed('c18', 17)}", 0)
        return
    if workload.script == QUEUE:
        server.expect("SELECT count(*), max(id) FROM queue", f"1000|{1000 + transactions}")
        return
    total = "0"
    if workload.script in (TPCB, TPCB_FUNCTION):
        server.expect("SELECT count(*) FROM pgbench_history", transactions)
        total = server.sql("SELECT sum(delta) FROM pgbench_history")
        server.expect("SELECT sum(tbalance) FROM pgbench_tellers", total)
        server.expect("SELECT sum(bbalance) FROM pgbench_branches", total)
    server.expect("SELECT count(*), sum(abalance) FROM pgbench_accounts", f"{workload.scale * 100_000}|{total}")
    if workload.script in TRANSFERS:
        server.expect(
            f"SELECT count(*) BETWEEN 1 AND {2 * transactions} FROM pgbench_accounts WHERE abalance <> 0", "t"
        )


def latencies_ms(server: Server) -> tuple[float, float]:
    """The median and the 99th percentile of the runs that were given LATENCY_LOG."""
    lines = (line for path in server.folder.glob("latency.*") for line in path.read_text().splitlines())
    latencies = sorted(int(line.split()[2]) / 1000 for line in lines) or [float("nan")]
    return latencies[len(latencies) // 2], latencies[int(len(latencies) * 0.99)]


def measure(server: Server, workload: Workload, seconds: int) -> Run:
    load(server, workload)
    cpu, log, device = server.cpu_seconds(), server.log_position(), server.device_bytes()
    # Reading the status of hundreds of processes takes time from the server under test, so it is done seldom.
    with server.watch_memory(seconds * 0.45) as memory:
        count, tps = drive(server, workload, "-T", str(seconds), *LATENCY_LOG, "--sampling-rate=0.1")
    log = server.log_position() - log
    cpu = server.cpu_seconds() - cpu
    server.sql("CHECKPOINT")
    device = server.device_bytes() - device
    check(server, workload, count)
    return Run(tps, *latencies_ms(server), cpu * 1e6 / count, log / count, device / count, max(memory) / 2**20)
