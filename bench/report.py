"""Prints Markdown tables and draws the chart."""

import sys
from collections.abc import Mapping
from html import escape
from pathlib import Path


def heading(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    row(*columns)
    row("---", *["--:"] * (len(columns) - 1))


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def progress(text: str) -> None:
    print(f"  {text}", file=sys.stderr, flush=True)


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def pair(*values: float) -> str:
    return " / ".join(map(number, values))


def times(ratio: float) -> str:
    return f"{ratio:.2f}x"


def chart(path: Path, ratios: Mapping[str, float]) -> None:
    """One bar for each workload's rate, against a line at PostgreSQL's."""
    left, span, step = 400, 360, 28
    unit = span / max(1.0, *ratios.values())
    height = step * (len(ratios) + 2)
    shapes = ['<rect width="100%" height="100%" fill="white"/>']
    for index, (title, ratio) in enumerate(ratios.items()):
        top = step * index + 16
        shapes += [
            f'<text x="{left - 10}" y="{top + 15}" text-anchor="end">{escape(title)}</text>',
            f'<rect x="{left}" y="{top}" width="{ratio * unit:.0f}" height="20" fill="#2f6f9f"/>',
            f'<text x="{left + max(ratio, 1) * unit + 6:.0f}" y="{top + 15}">{times(ratio)}</text>',
        ]
    shapes += [
        f'<path d="M{left + unit:.0f} 8V{height - 34}" stroke="black" stroke-dasharray="4"/>',
        f'<text x="{left + unit:.0f}" y="{height - 16}" text-anchor="middle">PostgreSQL 18</text>',
    ]
    frame = f'width="{left + span + 70}" height="{height}" font-family="sans-serif" font-size="13"'
    path.write_text("\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', *shapes, "</svg>\n"]))
