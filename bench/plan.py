"""What every part of the benchmark shares: its sizes, and the rule that the contenders take turns."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import TypeVar

import report
from servers import POSTGRES, SURETY, Server, Tools, fresh_server

T = TypeVar("T")


@dataclass(frozen=True)
class Contender:
    name: str
    settings: Mapping[str, str] = field(default_factory=dict)


BOTH = (Contender(SURETY), Contender(POSTGRES))


@dataclass(frozen=True)
class Plan:
    tools: Tools
    rounds: int
    seconds: int
    max_scale: int
    rows: Sequence[int]
    recovery_transactions: int
    idle_connections: int
    soak_seconds: int
    only: str
    chart: Path | None
    large_contenders: Sequence[Contender]
    """Who runs the parts `restore` and `bulk`, which take long at full size."""

    def selects(self, title: str) -> bool:
        return self.only.lower() in title.lower()

    def in_turn(
        self,
        title: str,
        settings: Mapping[str, str],
        measure: Callable[[Server], T],
        contenders: Sequence[Contender] = BOTH,
    ) -> list[list[T]]:
        """Each contender's results by round. Only one server runs at a time, each time on a new folder."""
        results: list[list[T]] = [[] for _ in contenders]
        for number in range(1, self.rounds + 1):
            for contender, own in zip(contenders, results, strict=True):
                report.progress(f"{title}: {contender.name}, round {number}")
                with fresh_server(contender.name, self.tools, {**settings, **contender.settings}) as server:
                    own.append(measure(server))
        return results


def median_ratio(ours: Iterable[float], theirs: Iterable[float]) -> float:
    """Compares within each round, so that a drift in the machine's speed cancels out."""
    return median(one / other for one, other in zip(ours, theirs, strict=True))


def ratio_cell(rounds: Sequence[Iterable[float]]) -> str:
    """Empty if Surety ran alone."""
    return report.times(median_ratio(rounds[0], rounds[1])) if len(rounds) > 1 else ""
