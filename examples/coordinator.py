"""The coordinator of transfer.sh: SQLAlchemy's two-phase transactions, with a file of decisions for recovery.

A transfer has committed once its decision is in the file. Recovery commits the prepared transactions that the file
names and rolls back the others, so it must not run beside a transfer.
"""

import argparse
import os
import signal
import sys
import uuid
from pathlib import Path

from sqlalchemy import Engine, create_engine, text
from sqlalchemy.exc import DBAPIError

PREFIX = "transfer-"


def transfer(servers: list[Engine], decisions: Path, victim: int | None) -> None:
    """Moves 30 from the first server to the second. `victim` is a process to kill between the phases."""
    connections = [server.connect() for server in servers]
    gids = [f"{PREFIX}{uuid.uuid4()}" for _ in servers]
    branches = [connection.begin_twophase(gid) for connection, gid in zip(connections, gids, strict=True)]
    for connection, change in zip(connections, (-30, 30), strict=True):
        connection.execute(text("UPDATE accounts SET balance = balance + :change"), {"change": change})
    for branch in branches:
        branch.prepare()

    with decisions.open("a") as file:
        # The leading line break ends a line that a crash cut short, and only a whole line counts.
        file.write(f"\n{' '.join(gids)} commit\n")
        file.flush()
        os.fsync(file.fileno())
    if victim is not None:
        os.kill(victim, signal.SIGKILL)
    for branch in branches:
        branch.commit()


def recover(servers: list[Engine], decisions: Path) -> None:
    lines = decisions.read_text().splitlines()
    committed = {gid for line in lines if line.endswith(" commit") for gid in line.split()}
    for server in servers:
        with server.connect() as connection:
            gids = [gid for gid in connection.recover_twophase() if gid.startswith(PREFIX)]
        for gid in gids:
            with server.connect() as connection:
                finish = connection.commit_prepared if gid in committed else connection.rollback_prepared
                finish(gid, recover=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["transfer", "recover"])
    parser.add_argument("decisions", type=Path)
    parser.add_argument("ports", type=int, nargs=2)
    parser.add_argument("--kill", type=int, metavar="PID", help="a server to kill between the phases")
    arguments = parser.parse_args()
    servers = [create_engine(f"postgresql+psycopg://postgres@127.0.0.1:{port}/postgres") for port in arguments.ports]
    if not arguments.decisions.exists():
        arguments.decisions.touch()
        folder = os.open(arguments.decisions.parent, os.O_RDONLY)
        os.fsync(folder)
        os.close(folder)
    try:
        if arguments.command == "transfer":
            transfer(servers, arguments.decisions, arguments.kill)
        else:
            recover(servers, arguments.decisions)
    except DBAPIError as error:
        sys.exit(f"A server failed, so recovery must run: {str(error.orig).splitlines()[0]}")


if __name__ == "__main__":
    main()
