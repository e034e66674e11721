#!/usr/bin/env python3
"""Kills Surety under stock pgbench, or fills its disk, and checks that no acknowledged commit is lost."""

import argparse
import contextlib
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pgbench
from command import add_tool_arguments, find_tools, run_command
from pgbench import TPCB, Workload
from servers import SURETY, BenchmarkError, Server, Tools, fresh_server

CLIENTS = 8
SMALL_DISK = "192m"


def count_until_failure(server: Server, workload: Workload) -> tuple[int, str]:
    """Runs pgbench until the server fails it. Gives the count of acknowledged transactions, and pgbench's errors."""
    try:
        pgbench.drive(server, workload, "-T", "300")
    except BenchmarkError as error:
        if found := re.search(r"actually processed: (\d+)", str(error)):
            return int(found[1]), str(error)
        raise
    raise BenchmarkError("pgbench met no failure")


def check_history(server: Server, workload: Workload, before: int, acknowledged: int) -> int:
    """Each client may have had one more commit under way. Gives the history's length."""
    rows = int(server.sql("SELECT count(*) FROM pgbench_history"))
    in_flight = CLIENTS if workload.script == TPCB else 0
    if not before + acknowledged <= rows <= before + acknowledged + in_flight:
        raise BenchmarkError(f"{acknowledged} commits were acknowledged, and {rows - before} were kept")
    pgbench.check(server, replace(workload, script=TPCB), rows)
    return rows


def kill_under_load(tools: Tools, scale: int, seconds: float, shared_buffers: str) -> None:
    workloads = [Workload(f"TPC-B, {mode}", TPCB, mode, CLIENTS, scale) for mode in ("simple", "extended", "prepared")]
    workloads.append(Workload("twophase.sql", "twophase.sql", "simple", CLIENTS, scale))
    settings = {"shared_buffers": shared_buffers, "max_wal_size": "32MB"}
    with fresh_server(SURETY, tools, settings) as server, ThreadPoolExecutor() as pool:
        pgbench.load(server, workloads[0])
        server.sql("CREATE TABLE held AS SELECT 0 AS n")
        history = 0
        for number, workload in enumerate(workloads):
            server.sql("BEGIN; UPDATE held SET n = n + 1; PREPARE TRANSACTION 'held'")
            running = pool.submit(count_until_failure, server, workload)
            time.sleep(seconds)
            server.kill()
            acknowledged, _ = running.result()
            server.start()
            server.expect("SELECT n FROM held", number)
            server.expect("SELECT n FROM held FOR SHARE SKIP LOCKED", "")
            for gid in server.sql("SELECT quote_literal(gid) FROM pg_prepared_xacts").splitlines():
                server.sql(f"COMMIT PREPARED {gid}")
            server.expect("SELECT n FROM held", number + 1)
            history = check_history(server, workload, history, acknowledged if workload.script == TPCB else 0)
            print(f"shared_buffers={shared_buffers}, {workload.title}: killed after {acknowledged} commits, all whole")


def fill_disk(tools: Tools) -> None:
    """The log of a server that never checkpoints outgrows a small file system."""
    workload = Workload("TPC-B", TPCB, "prepared", CLIENTS, 1)
    with fresh_server(SURETY, tools, {"shared_buffers": "8MB"}) as server:
        pgbench.load(server, workload)
        ballast = server.folder / "ballast"
        with contextlib.suppress(OSError), ballast.open("wb", buffering=0) as file:
            while file.write(bytes(1 << 16)):
                pass
        acknowledged, errors = count_until_failure(server, workload)
        if "No space left on device" not in errors:
            raise BenchmarkError(f"the clients were not told that the disk is full:\n{errors}")
        server.kill()
        ballast.unlink()
        server.start()
        history = check_history(server, workload, 0, acknowledged)
        more, _ = pgbench.drive(server, workload, "-t", "50")
        check_history(server, workload, history, more)
        print(f"full disk: an error after {acknowledged} commits, all kept; the server works again once there is room")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("test", choices=("kill", "full-disk"))
    parser.add_argument("--scale", type=int, default=20, help="pgbench's scale, for kill")
    parser.add_argument("--seconds", type=float, default=5, help="load before each kill")
    add_tool_arguments(parser)
    parser.add_argument("--in-namespace", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    tools = find_tools(arguments)
    if arguments.test == "kill":
        for shared_buffers in ("1GB", "32MB"):
            kill_under_load(tools, arguments.scale, arguments.seconds, shared_buffers)
    elif arguments.in_namespace:
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={SMALL_DISK}", "tmpfs", tools.scratch], check=True)
        fill_disk(tools)
    else:
        # A mount namespace of its own gives the test a small disk that nobody else sees, and needs no privilege.
        with tempfile.TemporaryDirectory(dir=tools.scratch) as mount_point:
            inner = [*sys.argv, "--in-namespace", "--surety", str(tools.surety), "--scratch", mount_point]
            subprocess.run(["unshare", "--map-root-user", "--mount", sys.executable, *inner], check=True)


if __name__ == "__main__":
    run_command(main)
