"""Surety alone: whether long runs level off without tending, and whether long queries hold up short ones."""

import contextlib
import os
import struct
from statistics import median

import pgbench
import report
from commits import TPCB_GUARANTEED, connect, selected, sized
from pgbench import QUEUE, Workload
from plan import Contender, Plan
from servers import SURETY, Server, fresh_server

STRETCHES = 10
# Small enough that the pool fills, and the log is recycled, early in the run.
SOAK_SETTINGS = {"shared_buffers": "192MB", "max_wal_size": "128MB", "checkpoint_timeout": "5min"}
SOAKS = (
    Workload("TPC-B, 16 clients", TPCB_GUARANTEED.script, "prepared", 16, 10),
    Workload("Queue, 8 clients", QUEUE, "prepared", 8, 1),
)
# The history is left out: it grows by design.
UPDATED_TABLES = """
    SELECT sum(pg_table_size(oid)), sum(pg_indexes_size(oid)) FROM pg_class
    WHERE relnamespace = 'public'::regnamespace AND relkind = 'r' AND relname <> 'pgbench_history'"""
ENDLESS_QUERY = b"SELECT count(*) FROM generate_series(1, 1000000) AS a, generate_series(1, 1000000) AS b\0"


def megabytes(server: Server) -> list[float]:
    tables, indexes = map(int, server.sql(UPDATED_TABLES).split("|"))
    log = sum(path.stat().st_size for path in (server.folder / "data" / "pg_wal").iterdir())
    return [size / 2**20 for size in (tables, indexes, log, server.memory_bytes())]


def soak(plan: Plan) -> None:
    seconds = max(1, plan.soak_seconds // STRETCHES)
    for workload in selected(plan, SOAKS):
        report.heading(f"Soak: {workload.title}", "Seconds", "tps", "Tables MB", "Indexes MB", "Log MB", "Memory MB")
        with fresh_server(SURETY, plan.tools, SOAK_SETTINGS) as server:
            pgbench.load(server, workload)
            total = 0
            for stretch in range(1, STRETCHES + 1):
                count, tps = pgbench.drive(server, workload, "-T", str(seconds))
                total += count
                report.row(str(stretch * seconds), *map(report.number, (tps, *megabytes(server))))
            pgbench.check(server, workload, total)


def fairness(plan: Plan) -> None:
    cores = os.cpu_count() or 1
    workload = sized(plan, Workload("Point reads", "select-only", "prepared", 2 * cores, 10))

    def measure(server: Server) -> tuple[float, float]:
        pgbench.load(server, workload)
        with contextlib.ExitStack() as connections:
            for _ in range(cores):
                query = b"Q" + struct.pack("!i", len(ENDLESS_QUERY) + 4) + ENDLESS_QUERY
                connections.enter_context(connect(server)).sendall(query)
            pgbench.drive(server, workload, "-T", str(plan.seconds), *pgbench.LATENCY_LOG)
            others = "FROM pg_stat_activity WHERE state = 'active' AND pid <> pg_backend_pid()"
            server.expect(f"SELECT count(pg_cancel_backend(pid)) {others}", cores)
        return pgbench.latencies_ms(server)

    report.heading("Point reads on Surety beside one long query for each core", "Median ms", "99% ms")
    (runs,) = plan.in_turn(workload.title, {}, measure, [Contender(SURETY)])
    report.row(*(report.number(median(column)) for column in zip(*runs, strict=True)))
