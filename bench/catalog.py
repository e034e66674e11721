"""Reading the catalog of a database with many tables: psql's \\d, and SQLAlchemy's reflection."""

import importlib.util
import time
from statistics import median

import report
from plan import Plan, median_ratio
from servers import BenchmarkError, Server

TABLES = 1000
DESCRIBED = range(0, TABLES, 10)


def definition(number: int) -> str:
    return f"""
        CREATE TABLE t{number} (
            id bigserial PRIMARY KEY, name varchar(40) NOT NULL UNIQUE, amount numeric(10, 2) CHECK (amount >= 0),
            created timestamptz DEFAULT now(), tags text[], details jsonb, parent bigint REFERENCES t{number // 2}
        );
        CREATE INDEX ON t{number} (created DESC);
        COMMENT ON TABLE t{number} IS 'Table {number}';
    """


def describe(server: Server) -> float:
    """Seconds for one table."""
    start = time.monotonic()
    shown = server.sql(*(rf"\d t{number}" for number in DESCRIBED))
    seconds = time.monotonic() - start
    if shown.count("numeric(10,2)") != len(DESCRIBED):
        raise BenchmarkError(f"{server.name} did not describe every table")
    return seconds / len(DESCRIBED)


def reflect(server: Server) -> tuple[float, float]:
    """The seconds in all, and those spent waiting for queries."""
    import sqlalchemy  # Only this part needs it.

    engine = sqlalchemy.create_engine(f"postgresql+psycopg://postgres@127.0.0.1:{server.port}/postgres")
    marks: list[float] = []
    for event in ("before_cursor_execute", "after_cursor_execute"):
        sqlalchemy.event.listen(engine, event, lambda *_: marks.append(time.monotonic()))
    metadata = sqlalchemy.MetaData()
    with engine.connect() as connection:
        start = time.monotonic()
        metadata.reflect(connection)
        seconds = time.monotonic() - start
    engine.dispose()
    shapes = [(len(table.columns), len(table.indexes), len(table.constraints)) for table in metadata.tables.values()]
    if shapes != [(7, 1, 4)] * TABLES:
        raise BenchmarkError(f"{server.name} gave {len(shapes)} tables, of the shapes {set(shapes)}")
    return seconds, sum(marks[1::2]) - sum(marks[::2])


def measure(server: Server) -> dict[str, float]:
    (server.folder / "tables.sql").write_text("".join(map(definition, range(TABLES))))
    server.psql("-f", "tables.sql")
    server.sql("VACUUM ANALYZE")
    described = describe(server)
    reflected, waited = reflect(server)
    return {r"psql's `\d table`": described, "SQLAlchemy's reflection": reflected, "Its queries alone": waited}


def catalog(plan: Plan) -> None:
    if not all(map(importlib.util.find_spec, ("sqlalchemy", "psycopg"))):
        raise BenchmarkError("the catalog part needs `pip install sqlalchemy 'psycopg[binary]'`")
    report.heading(
        f"The catalog of {TABLES:,} tables (Surety / PostgreSQL)", "Client", "Ratio of times", "Milliseconds"
    )
    results = plan.in_turn("catalog", {}, measure)
    for name in results[0][0]:
        times = [[1000 * seconds[name] for seconds in rounds] for rounds in results]
        report.row(name, report.times(median_ratio(*times)), report.pair(*map(median, times)))
