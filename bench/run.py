#!/usr/bin/env python3
"""Runs Surety and PostgreSQL 18 in turn, checks the data after each run, and prints Markdown tables."""

import argparse
import os
from collections.abc import Callable
from pathlib import Path

import bulk
import catalog
import commits
import restore
import steadiness
from command import add_tool_arguments, find_tools, run_command
from plan import BOTH, Plan
from servers import output_of

PARTS: dict[str, Callable[[Plan], None]] = {
    "rates": commits.rates,
    "log": commits.log_size,
    "recovery": commits.recovery,
    "restore": restore.drill,
    "standby": restore.standby,
    "bulk": bulk.bulk,
    "catalog": catalog.catalog,
    "pressure": commits.pressure,
    "idle": commits.idle,
    "mechanisms": commits.mechanisms,
    "soak": steadiness.soak,
    "fairness": steadiness.fairness,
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
    add("--soak-seconds", type=positive, default=600, help="length of a soak")
    add("--alone", action="store_true", help="leave PostgreSQL out of the parts restore and bulk")
    add("--chart", type=Path, metavar="SVG", help="where to draw the rates")
    add_tool_arguments(parser)
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    plan = Plan(
        tools=find_tools(arguments),
        rounds=arguments.rounds,
        seconds=arguments.seconds,
        max_scale=arguments.max_scale,
        rows=arguments.rows,
        recovery_transactions=arguments.recovery_transactions,
        idle_connections=arguments.idle_connections,
        soak_seconds=arguments.soak_seconds,
        only=arguments.only,
        chart=arguments.chart,
        large_contenders=BOTH[:1] if arguments.alone else BOTH,
    )
    version = output_of([str(plan.tools.postgres_bin / "postgres"), "--version"], plan.tools.scratch)
    print(f"{version}, {os.cpu_count()} cores, median of {plan.rounds} rounds of {plan.seconds} s")
    for part in arguments.parts:
        PARTS[part](plan)


if __name__ == "__main__":
    run_command(main)
