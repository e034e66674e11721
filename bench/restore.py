"""The restore drill, and a standby under full load. Both use PostgreSQL's own programs on both servers."""

import contextlib
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from statistics import median

import pgbench
import report
from commits import TPCB_DEFERRED, TPCB_GUARANTEED, TWO_PHASE, sized
from pgbench import Workload
from plan import Plan, ratio_cell
from servers import POSTGRES, START_TIMEOUT_SECONDS, SURETY, BenchmarkError, Server, output_of

ONE_PHASE = replace(TWO_PHASE, title="onephase.sql, 16 clients", script="onephase.sql")
STRETCHES = 4
BALANCES = "SELECT sum(abalance::bigint * aid), sum(abs(abalance)) FROM pgbench_accounts"


def program(server: Server, name: str, *arguments: str) -> list[str]:
    address = ["-h", "127.0.0.1", "-p", str(server.port), "-U", "postgres"]
    return [str(server.tools.postgres_bin / name), *address, *arguments]


def base_backup(server: Server, *arguments: str) -> None:
    output_of(program(server, "pg_basebackup", "-c", "fast", *arguments), server.folder, server.user)


def wait_for(server: Server, condition: str) -> None:
    deadline = time.monotonic() + START_TIMEOUT_SECONDS
    while server.sql(f"SELECT {condition}") != "t":
        if time.monotonic() > deadline:
            raise BenchmarkError(f"{server.name} never came to: {condition}")
        time.sleep(0.02)


@contextlib.contextmanager
def receiving_log(server: Server) -> Iterator[None]:
    """Copies the server's log to the folder `log`, up to the end of the block."""
    output_of(["mkdir", "log"], server.folder, server.user)
    server.sql("SELECT pg_create_physical_replication_slot('drill', true)")
    command = program(server, "pg_receivewal", "-D", "log", "-S", "drill", "--no-loop")
    with subprocess.Popen(command, cwd=server.folder, user=server.user, stderr=subprocess.DEVNULL) as receiver:
        try:
            yield
            last = server.sql("SELECT pg_walfile_name(pg_switch_wal() - 1)")
            while not (server.folder / "log" / last).exists():
                if receiver.poll() is not None:
                    raise BenchmarkError(f"pg_receivewal lost its connection to {server.name}")
                time.sleep(0.02)
        finally:
            receiver.send_signal(signal.SIGINT)


def restore_seconds(plan: Plan, workload: Workload, server: Server) -> float:
    pgbench.load(server, workload)
    with receiving_log(server):
        base_backup(server, "-D", "backup", "-X", "none")
        count = 0
        for _ in range(STRETCHES):
            each = max(1, plan.recovery_transactions // workload.clients // STRETCHES)
            count += pgbench.drive(server, workload, "-t", str(each))[0]
            server.sql("CHECKPOINT")
        server.sql("BEGIN", "UPDATE pgbench_accounts SET abalance = 1 WHERE aid = 1", "PREPARE TRANSACTION 'left'")
        acknowledged = server.sql(BALANCES)
    server.kill()
    shutil.rmtree(server.folder / "data")
    (server.folder / "backup").rename(server.folder / "data")
    (server.folder / "data" / "recovery.signal").touch()
    server.settings["restore_command"] = "cp ../log/%f %p"
    os.sync()
    start = time.monotonic()
    server.start()
    wait_for(server, "NOT pg_is_in_recovery()")
    seconds = time.monotonic() - start
    server.expect(BALANCES, acknowledged)
    server.expect("SELECT gid FROM pg_prepared_xacts", "left")
    server.sql("ROLLBACK PREPARED 'left'")
    pgbench.check(server, workload, count)
    return seconds


def drill(plan: Plan) -> None:
    title = f"Seconds to replay {plan.recovery_transactions:,} transactions onto a base backup"
    report.heading(title, "Workload", *(contender.name for contender in plan.large_contenders), "Ratio")
    results = []
    for workload in (TWO_PHASE, ONE_PHASE):
        measure = partial(restore_seconds, plan, sized(plan, workload))
        results.append(seconds := plan.in_turn(workload.title, {}, measure, plan.large_contenders))
        report.row(workload.title, *(report.number(median(own)) for own in seconds), ratio_cell(seconds))
    report.row("Two-phase against one-phase", *map(ratio_cell, zip(*results, strict=True)), "")


def standby_lag(plan: Plan, workload: Workload, primary: Server) -> tuple[float, float]:
    """The primary's rate, and the seconds that its standby needs afterwards to show the last commit."""
    pgbench.load(primary, workload)
    output_of(["mkdir", "standby"], primary.folder, primary.user)
    standby = Server(primary.name, primary.tools, primary.folder / "standby", primary.settings)
    shutil.rmtree(standby.folder / "data", ignore_errors=True)
    base_backup(primary, "-D", "standby/data", "-R", "-C", "-S", "standby")
    try:
        standby.start()
        count, rate = pgbench.drive(primary, workload, "-T", str(plan.seconds))
        start = time.monotonic()
        wait_for(standby, f"pg_last_wal_replay_lsn() >= '{primary.sql('SELECT pg_current_wal_flush_lsn()')}'")
        seconds = time.monotonic() - start
        wait_for(standby, f"count(*) = {count} FROM pgbench_history")
        pgbench.check(standby, workload, count)
    finally:
        standby.stop()
    return rate, seconds


def standby(plan: Plan) -> None:
    title = f"With a standby on the same machine, {SURETY} / {POSTGRES}"
    report.heading(title, "Workload", "Transactions a second", "Seconds behind at the end")
    for workload in (TPCB_GUARANTEED, TPCB_DEFERRED):
        runs = plan.in_turn(workload.title, workload.settings, partial(standby_lag, plan, sized(plan, workload)))
        cells = (report.pair(*(median(run[i] for run in own) for own in runs)) for i in (0, 1))
        report.row(workload.title, *cells)
