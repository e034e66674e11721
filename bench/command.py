"""What the scripts' command lines share: finding the programs to run, and reporting failure."""

import argparse
import resource
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from servers import BenchmarkError, Tools, output_of

ROOT = Path(__file__).resolve().parent.parent


def add_tool_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--surety", type=Path, help="the program to run, instead of a new release build")
    add("--postgres-bin", type=Path, help="the folder of postgres, psql and pgbench, if they are not on PATH")
    add("--scratch", type=Path, default=Path(tempfile.gettempdir()), help="where the data folders go")


def find_tools(arguments: argparse.Namespace) -> Tools:
    found = shutil.which("postgres", path=arguments.postgres_bin)
    postgres = Path(found).resolve() if found else None
    if not postgres or "(PostgreSQL) 18" not in output_of([str(postgres), "--version"], ROOT):
        raise BenchmarkError("PostgreSQL 18 was not found: put its programs on PATH, or give --postgres-bin")
    if not arguments.surety:
        subprocess.run(["cargo", "build", "--release", "-p", "suretydb"], cwd=ROOT, check=True)
    surety: Path = arguments.surety or ROOT / "target/release/surety"
    return Tools(surety.resolve(), postgres.parent, arguments.scratch.resolve())


def run_command(main: Callable[[], None]) -> None:
    # Thousands of connections each take a descriptor.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    try:
        main()
    except (BenchmarkError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")
