"""Runs commands, and takes their time and peak memory."""

import os
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
WORKLOADS = ROOT / "e2e/workloads"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "flamewatch/bench"

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Options:
    binary: Path
    # A build of the last release, for the targets that are set against it.
    released: Path | None
    runs: int
    ring_seconds: int
    live_seconds: int
    peer_seconds: int
    largest: int

    def binaries(self) -> dict[str, Path]:
        return {"now": self.binary} | ({"released": self.released} if self.released else {})


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_mib: float


class Failure(Exception):
    """A command gave no answer, or a wrong one. The message fits in a table's cell."""


def cached(name: str) -> Path:
    CACHE.mkdir(parents=True, exist_ok=True)
    return CACHE / name


def measure(command: Command, output: Path, limit_seconds: float = 600) -> Cost:
    """The output goes to a file: a child's peak memory starts from this process's own."""
    with output.open("wb") as stdout:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=stdout)
        timer = threading.Timer(limit_seconds, process.kill)
        timer.daemon = True
        timer.start()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        timer.cancel()
    process.returncode = os.waitstatus_to_exitcode(status)
    if seconds >= limit_seconds:
        raise Failure(f"stopped after {limit_seconds} s")
    if process.returncode != 0:
        raise Failure(f"exited with {process.returncode}")
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def median(costs: Sequence[Cost]) -> Cost:
    return Cost(
        statistics.median(cost.seconds for cost in costs),
        statistics.median(cost.cpu_seconds for cost in costs),
        statistics.median(cost.peak_mib for cost in costs),
    )


def slowdowns(
    rounds: int, alone: Callable[[], float], ways: Mapping[str, Callable[[], float]]
) -> dict[str, list[float]]:
    """Each way's quartiles, as ratios of its time to that of the plain runs on both sides of it.

    A machine's speed drifts, so only runs that are neighbours can be compared.
    """
    ratios: dict[str, list[float]] = {name: [] for name in ways}
    before = alone()
    for _ in range(rounds):
        for name, way in ways.items():
            time_taken, after = way(), alone()
            ratios[name].append(2 * time_taken / (before + after))
            before = after
    return {name: statistics.quantiles(values) for name, values in ratios.items()}


def require(holds: bool, problem: str) -> None:
    """A fast wrong answer counts for nothing, so it ends the run."""
    if not holds:
        sys.exit(f"error: {problem}")


def verdict(is_met: bool, figure: str, target: str) -> bool:
    print(f"{'met' if is_met else 'MISSED'}: {figure} (target: {target})", flush=True)
    return is_met


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Prints Markdown, each row as soon as it is known."""
    print(f"\n| {' | '.join(header)} |\n{'|---' * len(header)}|", flush=True)
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
    print(flush=True)
