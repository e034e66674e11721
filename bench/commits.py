"""The parts that pgbench drives: rates, log size, what each mechanism earns, idle connections and recovery."""

import contextlib
import socket
import struct
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from statistics import median

import pgbench
import report
from pgbench import DEFERRED, TPCB, TPCB_FUNCTION, TRANSFERS, WIDE, Run, Workload
from plan import BOTH, Contender, Plan, median_ratio
from servers import POSTGRES, SURETY, BenchmarkError, Server

TPCB_GUARANTEED = Workload("TPC-B, prepared, 16 clients, guaranteed", TPCB, "prepared", 16, 20)
TPCB_DEFERRED = Workload("TPC-B, prepared, 8 clients, deferred", TPCB, "prepared", 8, 20, DEFERRED)
TWO_PHASE = Workload("twophase.sql, 16 clients", "twophase.sql", "simple", 16, 10)
WIDE_DEFERRED = Workload("wide.sql, prepared, 8 clients, deferred", WIDE, "prepared", 8, 1, DEFERRED)
SELECT_ONLY = Workload("select-only, prepared, 796 clients", "select-only", "prepared", 796, 20)
RATES = (
    TPCB_GUARANTEED,
    TPCB_DEFERRED,
    Workload("TPC-B, simple, 8 clients, deferred", TPCB, "simple", 8, 20, DEFERRED),
    Workload("TPC-B as a function, prepared, 8 clients, deferred", TPCB_FUNCTION, "prepared", 8, 20, DEFERRED),
    TWO_PHASE,
    WIDE_DEFERRED,
    SELECT_ONLY,
    Workload("select1.sql, prepared, 796 clients", "select1.sql", "prepared", 796, 1),
    Workload("TPC-B, prepared, one client, guaranteed", TPCB, "prepared", 1, 1),
    Workload("TPC-B, prepared, one client, deferred", TPCB, "prepared", 1, 1, DEFERRED),
)
COSTS = {
    "tps": "tps",
    "median_ms": "Median ms",
    "p99_ms": "99% ms",
    "cpu_us": "CPU µs",
    "log_bytes": "Log bytes",
    "device_bytes": "Device bytes",
    "memory_mb": "Memory MB",
}
MEGABYTES_PER_SCALE = 16


def sized(plan: Plan, workload: Workload) -> Workload:
    return replace(workload, scale=min(workload.scale, plan.max_scale))


def selected(plan: Plan, workloads: Iterable[Workload]) -> Iterator[Workload]:
    return (sized(plan, workload) for workload in workloads if plan.selects(workload.title))


def contest(plan: Plan, workload: Workload, contenders: Sequence[Contender] = BOTH) -> list[list[Run]]:
    measure = partial(pgbench.measure, workload=workload, seconds=plan.seconds)
    return plan.in_turn(workload.title, workload.settings, measure, contenders)


def compare(plan: Plan, workload: Workload, contenders: Sequence[Contender] = BOTH) -> float:
    ours, theirs = contest(plan, workload, contenders)
    ratio = median_ratio((run.tps for run in ours), (run.tps for run in theirs))
    cells = (report.pair(*(median(getattr(run, cost) for run in runs) for runs in (ours, theirs))) for cost in COSTS)
    report.row(workload.title, report.times(ratio), *cells)
    return ratio


def rates(plan: Plan) -> None:
    report.heading("Rates (Surety / PostgreSQL)", "Workload", "Ratio", *COSTS.values())
    ratios = {workload.title: compare(plan, workload) for workload in selected(plan, RATES)}
    if plan.chart and ratios:
        report.chart(plan.chart, ratios)


def log_size(plan: Plan) -> None:
    report.heading("Log bytes per transaction, 8 clients", "Script", SURETY, POSTGRES)
    workloads = [Workload(script, script, "simple", 8, 10) for script in (*TRANSFERS, TPCB, WIDE)]
    for workload in selected(plan, workloads):
        sizes = (median(run.log_bytes for run in runs) for runs in contest(plan, workload))
        report.row(workload.title, *(f"{size:,.0f}" for size in sizes))


def pressure(plan: Plan) -> None:
    title = "Data four times the buffers, a checkpoint every 30 s, torn pages guarded (Surety / PostgreSQL)"
    report.heading(title, "Workload", "Ratio", *COSTS.values())
    for workload in selected(plan, [replace(TPCB_GUARANTEED, scale=64)]):
        buffers = f"{workload.scale * MEGABYTES_PER_SCALE // 4}MB"
        settings = {"shared_buffers": buffers, "checkpoint_timeout": "30s", "full_page_writes": "on"}
        # Shorter runs would end before the checkpoints that this part is about.
        compare(replace(plan, seconds=max(plan.seconds, 75)), replace(workload, settings=settings))


def mechanisms(plan: Plan) -> None:
    report.heading("What each mechanism earns (on / off)", "Workload", "Ratio", *COSTS.values())
    switches = (
        ("delta_updates", WIDE_DEFERRED),
        ("delta_updates", TPCB_DEFERRED),
        ("snapshot_cache", SELECT_ONLY),
    )
    for setting, base in switches:
        for workload in selected(plan, [replace(base, title=f"{setting}: {base.title}")]):
            compare(plan, workload, (Contender(SURETY), Contender(SURETY, {setting: "off"})))
    slow_disk = {"debug_flush_delay": "10ms"}
    for workload in selected(
        plan, [Workload("deferred commit: one client, 10 ms flush", TPCB, "prepared", 1, 1, slow_disk)]
    ):
        compare(plan, workload, (Contender(SURETY, DEFERRED), Contender(SURETY)))


def connect(server: Server) -> socket.socket:
    connection = socket.create_connection(("127.0.0.1", server.port))
    startup = struct.pack("!hh", 3, 0) + b"user\0postgres\0\0"
    connection.sendall(struct.pack("!i", len(startup) + 4) + startup)
    reply = b""
    while not reply.endswith(b"Z\0\0\0\5I"):
        if not (more := connection.recv(4096)):
            raise BenchmarkError(f"{server.name} refused a connection: {reply!r}")
        reply += more
    return connection


def idle(plan: Plan) -> None:
    workload = sized(plan, TPCB_DEFERRED)

    def measure(server: Server) -> tuple[float, float]:
        pgbench.load(server, workload)
        drive = partial(pgbench.drive, server, workload, "-T", str(plan.seconds))
        before = drive()
        memory = server.memory_bytes()
        with contextlib.ExitStack() as connections:
            for _ in range(plan.idle_connections):
                connections.enter_context(connect(server))
            memory = server.memory_bytes() - memory
            during = drive()
        after = drive()
        pgbench.check(server, workload, before[0] + during[0] + after[0])
        return memory / plan.idle_connections / 1024, 2 * during[1] / (before[1] + after[1])

    report.heading("Idle connections on Surety", "Connections", "KB each", "Rate of the active ones")
    settings = {**workload.settings, "max_connections": str(plan.idle_connections + 100)}
    (runs,) = plan.in_turn("idle connections", settings, measure, [Contender(SURETY)])
    kilobytes, ratio = map(median, zip(*runs, strict=True))
    report.row(f"{plan.idle_connections:,}", report.number(kilobytes), report.times(ratio))


def recovery(plan: Plan) -> None:
    workload = sized(plan, TWO_PHASE)
    balances = "SELECT sum(abalance::bigint * aid), sum(abs(abalance)) FROM pgbench_accounts"

    def measure(server: Server) -> float:
        pgbench.load(server, workload)
        count, _ = pgbench.drive(server, workload, "-t", str(plan.recovery_transactions // workload.clients))
        acknowledged = server.sql(balances)
        server.kill()
        start = time.monotonic()
        server.start()
        seconds = time.monotonic() - start
        server.expect(balances, acknowledged)
        pgbench.check(server, workload, count)
        return seconds

    report.heading(
        "Seconds from a restart after kill -9 to the first answer", "Transactions", SURETY, POSTGRES, "Ratio"
    )
    ours, theirs = plan.in_turn("recovery", {}, measure)
    seconds = (report.number(median(runs)) for runs in (ours, theirs))
    report.row(f"{plan.recovery_transactions:,}", *seconds, report.times(median_ratio(ours, theirs)))
