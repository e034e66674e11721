#!/usr/bin/env python3
"""Runs Surety and PostgreSQL 18 in turn, checks the data after each run, and prints Markdown tables."""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import bulk
import commits
from plan import Plan
from servers import BenchmarkError, Tools, output_of

ROOT = Path(__file__).resolve().parent.parent
PARTS: dict[str, Callable[[Plan], None]] = {
    "rates": commits.rates,
    "log": commits.log_size,
    "recovery": commits.recovery,
    "bulk": bulk.bulk,
    "pressure": commits.pressure,
    "idle": commits.idle,
    "mechanisms": commits.mechanisms,
}


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, default=list(PARTS), help="what to measure")
    add("--only", default="", metavar="TEXT", help="only the pgbench workloads with this in their title")
    add("--rounds", type=positive, default=3, help="turns for each server")
    add("--seconds", type=positive, default=15, help="length of a pgbench run")
    add("--max-scale", type=positive, default=64, help="cap on each workload's pgbench scale")
    add("--rows", type=positive, nargs="+", default=[10_000_000], help="table sizes for the bulk part")
    add("--recovery-transactions", type=positive, default=1_500_000, help="how many come before the kill")
    add("--idle-connections", type=positive, default=10_000, help="how many the idle part opens")
    add("--chart", type=Path, metavar="SVG", help="where to draw the rates")
    add("--surety", type=Path, help="the program to measure, instead of a new release build")
    add("--postgres-bin", type=Path, help="the folder of postgres, psql and pgbench, if they are not on PATH")
    add("--scratch", type=Path, default=Path(tempfile.gettempdir()), help="a folder on the disk to measure")
    return parser.parse_args()


def find_tools(arguments: argparse.Namespace) -> Tools:
    found = shutil.which("postgres", path=arguments.postgres_bin)
    postgres = Path(found).resolve() if found else None
    if not postgres or "(PostgreSQL) 18" not in (version := output_of([str(postgres), "--version"], ROOT)):
        raise BenchmarkError("PostgreSQL 18 was not found: put its programs on PATH, or give --postgres-bin")
    if not arguments.surety:
        subprocess.run(["cargo", "build", "--release", "-p", "suretydb"], cwd=ROOT, check=True)
    print(f"{version}, {os.cpu_count()} cores, median of {arguments.rounds} rounds of {arguments.seconds} s")
    surety: Path = arguments.surety or ROOT / "target/release/surety"
    return Tools(surety.resolve(), postgres.parent, arguments.scratch.resolve())


def main() -> None:
    arguments = parse_arguments()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    try:
        plan = Plan(
            tools=find_tools(arguments),
            rounds=arguments.rounds,
            seconds=arguments.seconds,
            max_scale=arguments.max_scale,
            rows=arguments.rows,
            recovery_transactions=arguments.recovery_transactions,
            idle_connections=arguments.idle_connections,
            only=arguments.only,
            chart=arguments.chart,
        )
        for part in arguments.parts:
            PARTS[part](plan)
    except (BenchmarkError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"benchmark: {error}")


if __name__ == "__main__":
    main()
