"""Large statements: a load, an index build, a join with aggregation and a sort. Both servers must answer alike."""

import math
import os
import random
import tempfile
import time
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise, product
from pathlib import Path
from statistics import median

import report
from plan import Plan, median_ratio, ratio_cell
from servers import BenchmarkError, Server

SETTINGS = {"shared_buffers": "1GB"}
ROWS_PER_CUSTOMER = 100


@dataclass(frozen=True)
class Step:
    seconds: float
    memory_mb: float
    answer: str


def customers(rows: int) -> int:
    return max(1, rows // ROWS_PER_CUSTOMER)


def write_sales(path: Path, rows: int) -> None:
    draw, buyers = random.Random(rows).getrandbits, customers(rows)
    with path.open("w") as file:
        file.writelines(f"{n},{draw(32) % buyers},{draw(14)}.{n % 100:02},{draw(64):016x}\n" for n in range(rows))


def run_steps(server: Server, sales: Path, rows: int) -> dict[str, Step]:
    def timed(statement: str, proof: str | None = None) -> Step:
        with server.watch_memory(0.2) as memory:
            start = time.monotonic()
            answer = server.sql(statement)
            seconds = time.monotonic() - start
        return Step(seconds, max(memory) / 2**20, server.sql(proof) if proof else answer)

    (server.folder / "sales.csv").symlink_to(sales)
    server.sql(
        "CREATE TABLE sales (id bigint, customer int, amount numeric(10, 2), receipt text)",
        "CREATE TABLE customers (id int PRIMARY KEY, region text)",
        f"INSERT INTO customers SELECT n, 'region ' || n % 50 FROM generate_series(0, {customers(rows) - 1}) AS n",
    )
    steps = {"COPY": timed(r"\copy sales FROM 'sales.csv' (FORMAT csv)", "SELECT count(*), sum(amount) FROM sales")}
    server.sql("VACUUM ANALYZE", "CHECKPOINT")
    steps["Join with aggregation"] = timed(
        "SELECT region, count(*), sum(amount) FROM sales JOIN customers ON customers.id = customer"
        " GROUP BY region ORDER BY region"
    )
    steps["Sort"] = timed(f"SELECT id, receipt FROM sales ORDER BY receipt, id OFFSET {rows - 1}")
    steps["Index build"] = timed(
        "CREATE INDEX ON sales (customer)", "SELECT count(*), sum(id) FROM sales WHERE customer = 0"
    )
    return steps


Rounds = list[dict[str, Step]]


def run_sizes(plan: Plan) -> dict[int, list[Rounds]]:
    """Each contender's rounds, by size. The sizes take turns too, so that drift does not pass for growth."""
    results: dict[int, list[Rounds]] = {rows: [[] for _ in plan.large_contenders] for rows in plan.rows}
    with tempfile.TemporaryDirectory(prefix="surety-bench-", dir=plan.tools.scratch) as folder:
        for rows in results:
            write_sales(Path(folder, f"{rows}.csv"), rows)
        os.sync()
        for _, rows in product(range(plan.rounds), results):
            measure = partial(run_steps, sales=Path(folder, f"{rows}.csv"), rows=rows)
            turn = replace(plan, rounds=1).in_turn(f"{rows:,} rows", SETTINGS, measure, plan.large_contenders)
            for rounds, latest in zip(results[rows], turn, strict=True):
                rounds += latest
    return results


def seconds_of(name: str, rounds: Rounds) -> list[float]:
    return [steps[name].seconds for steps in rounds]


def report_growth(results: dict[int, list[Rounds]]) -> None:
    report.heading("Growth of the time (Surety / PostgreSQL)", "Statement", "Rows", "Growth", "n log n")
    for few, many in pairwise(sorted(results)):
        bound = many * math.log(many) / (few * math.log(max(few, 2)))
        for name in results[few][0][0]:
            sizes = zip(results[many], results[few], strict=True)
            growth = (median_ratio(seconds_of(name, large), seconds_of(name, small)) for large, small in sizes)
            report.row(name, f"{few:,} to {many:,}", report.pair(*growth), report.number(bound))


def bulk(plan: Plan) -> None:
    results = run_sizes(plan)
    title = f"Large statements, shared_buffers {SETTINGS['shared_buffers']} (Surety / PostgreSQL)"
    report.heading(title, "Statement", "Rows", "Ratio of times", "Seconds", "Memory MB")
    for rows, contenders in results.items():
        for name in contenders[0][0]:
            runs = [[steps[name] for steps in rounds] for rounds in contenders]
            if len(answers := {step.answer for own in runs for step in own}) > 1:
                raise BenchmarkError(f"{name}: the answers differ: {answers}")
            seconds = [seconds_of(name, rounds) for rounds in contenders]
            memory = report.pair(*(max(step.memory_mb for step in own) for own in runs))
            report.row(name, f"{rows:,}", ratio_cell(seconds), report.pair(*map(median, seconds)), memory)
    if len(results) > 1:
        report_growth(results)
