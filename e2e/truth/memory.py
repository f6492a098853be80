"""The top allocators of real programs against heaptrack, and resident memory against the kernel."""

import json
import subprocess
from collections import Counter
from pathlib import Path
from typing import Any

from software import AS_NOBODY, Row, nobodys_folder

ENVIRONMENT = {"PATH": "/usr/bin:/bin", "PYTHONMALLOC": "malloc", "PYTHONHASHSEED": "0"}
SQL = """
    create table t (a, b);
    with recursive n(i) as (select 1 union all select i + 1 from n where i < 400000)
    insert into t select i * 7919 % 10007, printf('%.*c%d', i % 200, 'x', i) from n;
    create index by_a on t (a);
    select count(*) from (select a, group_concat(upper(b)) from t group by a order by 2);"""
JQ = '[range(200000) | {id: ., name: "n\\(.)", tags: [., . % 7]} | tojson | fromjson] | length'
PROGRAMS = {"SQLite": ["sqlite3", ":memory:", SQL], "jq": ["jq", "-n", JQ]}
# Each prints the kernel's figure once it has been still for a second, and then exits at once.
RESIDENT = {
    "Python": [
        "python3",
        "-c",
        (
            "import os, time\n"
            "kept = [{'n': str(n)} for n in range(600_000)]\n"
            "gone = bytearray(b'x') * 200_000_000; del gone; time.sleep(1)\n"
            "print(open('/proc/self/status').read(), flush=True); os._exit(0)"
        ),
    ],
    "Perl": [
        "perl",
        "-e",
        (
            "use POSIX; $| = 1; $kept{$_} = 'x' x 200 for 1 .. 500_000; sleep 1;"
            "open STATUS, '/proc/self/status'; print <STATUS>; _exit(0)"
        ),
    ],
}
TOP = 5
MOST_POINTS = 5.0


def rows(binary: Path, _: Path) -> list[Row]:
    found: list[Row] = []
    for name, command in PROGRAMS.items():
        theirs = heaptrack_shares(command)
        for sampler in ("perf", "ptrace"):
            found.append(allocators(binary, name, command, sampler, theirs))
    return found + [resident(binary, name, command) for name, command in RESIDENT.items()]


def run(folder: Path, *command: str | Path) -> str:
    return subprocess.check_output(
        [*AS_NOBODY, *command],
        cwd=folder,
        env={**ENVIRONMENT, "HOME": str(folder)},
        stderr=subprocess.DEVNULL,
        text=True,
        errors="replace",
    )


def heaptrack_shares(command: list[str]) -> dict[str, float]:
    """By function, the percentage of all calls to the allocator that are made in it or below it."""
    with nobodys_folder() as folder:
        run(folder, "heaptrack", "-o", "trace", *command)
        trace = next(folder.glob("trace.*"))
        run(folder, "heaptrack_print", "--flamegraph-cost-type=allocations", "-F", "stacks", trace)
        lines = (folder / "stacks").read_text(errors="replace").splitlines()
    calls: Counter[str] = Counter()
    total = 0
    for stack, _, count in (line.rpartition(" ") for line in lines):
        total += int(count)
        for name in {frame.split(" (")[0] for frame in stack.split(";")}:
            calls[name] += int(count)
    return {name: 100 * count / total for name, count in calls.items()}


def report(binary: Path, folder: Path, metric: str) -> Any:
    return json.loads(run(folder, binary, "report", "--json", "--top=0", "--metric", metric, "out"))


def allocators(
    binary: Path, name: str, command: list[str], sampler: str, theirs: dict[str, float]
) -> Row:
    with nobodys_folder() as folder:
        options = ["--no-ui", "--memory", "--sampler", sampler, "-o", "out"]
        run(folder, binary, "record", *options, "--", *command)
        recorded = report(binary, folder, "allocations")
    ours: Counter[str] = Counter()
    for function in recorded["functions"]:
        ours[function["name"]] += 100 * function["total"] / recorded["weight"]
    # A function that is under nearly every allocation tells nothing.
    named = [it for it in theirs if it.isidentifier() and theirs[it] < 95]
    top = sorted(named, key=lambda it: -theirs[it])[:TOP]
    their_text, our_text = (", ".join(f"{it[key]:.0f}%" for key in top) for it in (theirs, ours))
    holds = len(top) == TOP and all(abs(ours[it] - theirs[it]) <= MOST_POINTS for it in top)
    measured = f"Allocations under {', '.join(f'`{it}`' for it in top)}"
    return (name, sampler, measured, f"heaptrack: {their_text}", our_text, holds)


def resident(binary: Path, name: str, command: list[str]) -> Row:
    """The total is taken from the kernel, so only the part that has stacks is a real test."""
    with nobodys_folder() as folder:
        status = run(folder, binary, "record", "--no-ui", "--memory", "-o", "out", "--", *command)
        recorded = report(binary, folder, "resident")
    fields = dict(line.split(":", 1) for line in status.splitlines() if ":" in line)
    kernels = int(fields["VmRSS"].split()[0]) * 1024
    boxes = sum(it["self"] for it in recorded["functions"] if it["name"].startswith("[resident"))
    ours = [recorded["weight"], recorded["weight"] - boxes]
    value = f"{ours[0] / 1e6:.0f} MB, {ours[1] / 1e6:.0f} MB of it with stacks"
    holds = all(abs(it / kernels - 1) <= 0.1 for it in ours)
    return (name, "perf", "Resident memory", f"The kernel: {kernels / 1e6:.0f} MB", value, holds)
