"""Holds CPU time against the kernel's accounts, and its shares against perf as root.

perf watches the very run that flamewatch records, so the two see the same work.
"""

import json
import math
import re
import subprocess
from collections import Counter
from pathlib import Path
from typing import Any

import software
from software import AS_NOBODY, Row

KERNEL = "the kernel"
MOST_PERCENT = 3.0
MOST_POINTS = 3.0
# Two samplers differ by chance too, which only matters in a short run.
STANDARD_ERRORS = 3.5


def quick_rows(binary: Path, _cache: Path) -> list[Row]:
    programs = {"Redis": software.redis(60_000), "OpenSSL": software.openssl(1)}
    return [row for name, script in programs.items() for row in compare(binary, name, script)]


def rows(binary: Path, cache: Path) -> list[Row]:
    programs = {
        "Redis": software.redis(150_000),
        "OpenSSL": software.openssl(2),
        "numpy": software.numpy(cache),
        "rustc": software.rustc(cache),
        "make -j2": software.make(cache),
    }
    return [row for name, script in programs.items() for row in compare(binary, name, script)]


def compare(binary: Path, name: str, script: str) -> list[Row]:
    found: list[Row] = []
    for sampler in ("perf", "ptrace"):
        with software.nobodys_folder() as folder:
            record(binary, sampler, script, folder)
            report = json.loads(output(folder, binary, "report", "--json", "--top", "0", "out"))
            cpu = json.loads(output(folder, binary, "report", "--json", "--metric", "cpu", "out"))
            charged, ours = charged_seconds(folder), cpu["weight"] / 1e9
            holds = abs(100 * ours / charged - 100) <= MOST_PERCENT
            found.append((name, sampler, "CPU time", f"{charged:.2f} s", f"{ours:.2f} s", holds))
            pids = {thread["pid"] for thread in report["threads"]}
            found.append((name, sampler, *largest_gap(perf_shares(folder, pids), shares(report))))
    return found


def record(binary: Path, sampler: str, script: str, folder: Path) -> None:
    perf = ["perf", "record", "-q", "-N", "-e", "cpu-clock", "-F", "1171", "-o", "perf.data", "--"]
    flamewatch = [str(binary), "record", "--no-ui", "--sampler", sampler, "-o", "out", "--"]
    program = ["bash", "-ec", f"{script}\ntimes > {folder}/times"]
    environment = {"PATH": "/usr/bin:/bin", "HOME": str(folder), "LC_ALL": "C"}
    command = [*perf, *AS_NOBODY, *flamewatch, *program]
    done = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        raise SystemExit(f"{script}\n{done.stderr}")


def output(folder: Path, *command: str | Path) -> str:
    return subprocess.check_output(command, cwd=folder, text=True)


def charged_seconds(folder: Path) -> float:
    """The user and system time of the shell and of its children."""
    times = re.findall(r"(\d+)m([\d.]+)s", (folder / "times").read_text())
    return sum(60 * int(minutes) + float(seconds) for minutes, seconds in times)


def shares(report: dict[str, Any]) -> Counter[str]:
    """Self samples by library."""
    counts: Counter[str] = Counter()
    for function in report["functions"]:
        library = function["library"] or function["name"]
        counts[KERNEL if library.startswith("[kernel") else library] += function["self"]
    return counts


def perf_shares(folder: Path, pids: set[int]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for line in output(folder, "perf", "script", "-f", "-F", "pid,ip,dso").splitlines():
        pid, address, library = line.split(maxsplit=2)
        if int(pid) in pids:
            is_in_kernel = int(address, 16) >= 1 << 63
            counts[KERNEL if is_in_kernel else Path(library.strip("()")).name] += 1
    return counts


def largest_gap(theirs: Counter[str], ours: Counter[str]) -> tuple[str, str, str, bool]:
    """The library, or the kernel, on whose share the two agree least."""

    def percents(library: str) -> list[float]:
        return [100 * counts[library] / counts.total() for counts in (theirs, ours)]

    library = max(theirs | ours, key=lambda it: abs(percents(it)[0] - percents(it)[1]))
    expected, share = percents(library)
    error = math.sqrt(expected * (100 - expected) * (1 / theirs.total() + 1 / ours.total()))
    holds = abs(expected - share) <= max(MOST_POINTS, STANDARD_ERRORS * error)
    return f"Share of {library}", f"{expected:.1f}%", f"{share:.1f}%", holds
