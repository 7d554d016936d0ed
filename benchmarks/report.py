"""Measure memory, and write the tables that the benchmarks guide includes."""

import os
import platform
import re
import tracemalloc
from collections.abc import Callable, Iterable, Sequence
from importlib.metadata import version
from pathlib import Path

import numpy as np

TABLES = Path(__file__).resolve().parents[1] / "nbs" / "guides" / "tables"


def working_megabytes(work: Callable[[], object]) -> float:
    """Give the peak memory that `work` allocates, less the array that it returns."""
    tracemalloc.start()
    try:
        result = work()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    return (peak - (result.nbytes if isinstance(result, np.ndarray) else 0)) / 1e6


def figure(value: float) -> str:
    """Round to two significant digits, or to a whole number from 10 up."""
    return f"{value:,.0f}" if value >= 9.95 else f"{value:#.2g}"


def duration(seconds: float) -> str:
    return f"{figure(seconds)}\N{NBSP}s" if seconds >= 1 else f"{figure(1e3 * seconds)}\N{NBSP}ms"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Lay out a Markdown table."""
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def versions(*peers: str) -> str:
    names = ("numpy", "scipy", "scikit-learn", *peers)
    return ", ".join([f"Python {platform.python_version()}", *(f"{n} {version(n)}" for n in names)])


def hardware(threads: int) -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    processor = named[1] if named else platform.processor()
    system = f"{platform.system()} {platform.machine()}"
    return f"{processor}, {os.cpu_count()} cores, {system}; threads for each method: {threads}"


def publish(name: str, *blocks: str, write: bool) -> None:
    """Print a result and, if `write`, replace the guide's copy."""
    text = "\n\n".join(blocks) + "\n"
    print(text, flush=True)
    if write:
        (TABLES / f"{name}.txt").write_text(text, encoding="utf-8")
