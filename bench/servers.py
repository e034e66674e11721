"""Starts Surety or PostgreSQL on a scratch folder, and measures the processes from outside."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

SURETY = "Surety"
POSTGRES = "PostgreSQL"
START_TIMEOUT_SECONDS = 900

# PostgreSQL at its best. Surety gets the same, and ignores full_page_writes: its protection is always on.
BEST_SETTINGS = {
    "shared_buffers": "2GB",
    "max_wal_size": "16GB",
    "checkpoint_timeout": "1h",
    "full_page_writes": "off",
    "max_connections": "1000",
    "max_prepared_transactions": "1000",
}


class BenchmarkError(Exception):
    """A command failed, or a server gave a wrong answer."""


@dataclass(frozen=True)
class Tools:
    surety: Path
    postgres_bin: Path
    scratch: Path


class Server:
    def __init__(self, name: str, tools: Tools, folder: Path, settings: Mapping[str, str]) -> None:
        self.name = name
        self.tools = tools
        self.folder = folder
        self.settings = {**BEST_SETTINGS, **settings}
        self.process: subprocess.Popen[bytes] | None = None
        # PostgreSQL refuses to run as root.
        self.user = "nobody" if name == POSTGRES and os.geteuid() == 0 else None
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port: int = probe.getsockname()[1]
        if self.user:
            shutil.chown(folder, self.user)
        if name == POSTGRES:
            initdb = [str(tools.postgres_bin / "initdb"), "-D", "data", "-U", "postgres", "--locale=C", "-E", "UTF8"]
            output_of(initdb, folder, self.user)

    def start(self) -> None:
        """Returns once the server has answered a query."""
        if self.name == SURETY:
            command = [str(self.tools.surety), "serve"]
        else:
            command = [str(self.tools.postgres_bin / "postgres"), "-k", ""]
        command += ["-D", "data", "-p", str(self.port)]
        for name, value in self.settings.items():
            command += ["-c", f"{name}={value}"]
        log = self.folder / "server.log"
        with log.open("ab") as output:
            self.process = subprocess.Popen(command, cwd=self.folder, user=self.user, stdout=output, stderr=output)
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(BenchmarkError):
                self.sql("SELECT 1")
                return
            time.sleep(0.03)
        raise BenchmarkError(f"{self.name} did not start:\n{log.read_text()}")

    def stop(self) -> None:
        if self.process:
            self.process.send_signal(signal.SIGINT)
            self.process.wait()
            self.process = None

    def kill(self) -> None:
        processes = self.processes()
        for process in processes:
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(process.name), signal.SIGKILL)
        self.stop()
        # PostgreSQL will not start while a process of the old server holds its shared memory.
        while any("VmSize" in status_of(process) for process in processes):
            time.sleep(0.01)

    def client(self, program: str, *arguments: str) -> str:
        address = ["-h", "127.0.0.1", "-p", str(self.port), "-U", "postgres"]
        return output_of([str(self.tools.postgres_bin / program), *address, *arguments, "postgres"], self.folder)

    def psql(self, *arguments: str) -> str:
        return self.client("psql", "-XAtq", "-v", "ON_ERROR_STOP=1", *arguments)

    def sql(self, *statements: str) -> str:
        return self.psql(*(word for statement in statements for word in ("-c", statement)))

    def expect(self, query: str, answer: object) -> None:
        if (found := self.sql(query)) != str(answer):
            raise BenchmarkError(f"{self.name} answered {found!r} instead of {str(answer)!r} to: {query}")

    def log_position(self) -> int:
        high, low = self.sql("SELECT pg_current_wal_insert_lsn()").split("/")
        return int(high, 16) << 32 | int(low, 16)

    def processes(self) -> list[Path]:
        """The server's folders in /proc, its main process first."""
        if not self.process:
            return []
        pid = self.process.pid
        children = read_proc(Path(f"/proc/{pid}/task/{pid}/children")).split()
        return [Path("/proc", str(each)) for each in (pid, *children)]

    def cpu_seconds(self) -> float:
        """User and system time, that of ended children included."""
        stats = (read_proc(process / "stat").rpartition(")")[2].split() for process in self.processes())
        return sum(int(ticks) for stat in stats for ticks in stat[11:15]) / os.sysconf("SC_CLK_TCK")

    def device_bytes(self) -> float:
        """All writes to the scratch disk. A process's own count takes a whole large folio for each dirty block."""
        os.sync()
        device = self.folder.stat().st_dev
        statistics = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/stat")
        # Folders on tmpfs, overlayfs or btrfs name no device.
        return int(statistics.read_text().split()[6]) * 512 if statistics.exists() else float("nan")

    def memory_bytes(self) -> int:
        """Private memory and page tables of every process, and shared memory once."""
        statuses = [status_of(process) for process in self.processes()]
        private = sum(status.get("RssAnon", 0) + status.get("VmPTE", 0) for status in statuses)
        return 1024 * (private + max(status.get("RssShmem", 0) for status in statuses))

    @contextlib.contextmanager
    def watch_memory(self, interval_seconds: float) -> Iterator[list[int]]:
        samples: list[int] = []
        done = threading.Event()

        def sample() -> None:
            while not done.wait(interval_seconds):
                samples.append(self.memory_bytes())

        watcher = threading.Thread(target=sample)
        watcher.start()
        try:
            yield samples
            samples.append(self.memory_bytes())
        finally:
            done.set()
            watcher.join()


@contextlib.contextmanager
def fresh_server(name: str, tools: Tools, settings: Mapping[str, str]) -> Iterator[Server]:
    with tempfile.TemporaryDirectory(prefix="surety-bench-", dir=tools.scratch) as folder:
        server = Server(name, tools, Path(folder), settings)
        try:
            server.start()
            yield server
        finally:
            server.stop()


def output_of(command: list[str], folder: Path, user: str | None = None) -> str:
    result = subprocess.run(command, cwd=folder, user=user, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise BenchmarkError(f"{' '.join(command)} failed:\n{result.stdout}{result.stderr}")
    return result.stdout.strip()


def read_proc(path: Path) -> str:
    """Empty if the process has ended meanwhile."""
    try:
        return path.read_text()
    except (FileNotFoundError, ProcessLookupError):
        return ""


def status_of(process: Path) -> dict[str, int]:
    lines = (line.split() for line in read_proc(process / "status").splitlines())
    return {words[0].rstrip(":"): int(words[1]) for words in lines if len(words) > 1 and words[1].isdigit()}
