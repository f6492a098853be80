"""Holds the shares of Python's functions against py-spy, on Debian's stripped Python.

py-spy stops the program to read it, and so watches a run of its own that does the same work.
"""

import http.client
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from cpu_time import largest_gap
from software import AS_NOBODY, NOBODY, ROOT, Row

PACKAGES = ["numpy", "django", "py-spy"]
# Each script takes the amount of work.
PROGRAMS = {"numpy, in Python": ("arrays.py", 2500), "Django": ("catalogue.py", 1500)}
# The stacks that calls.py can have, with the starts of each.
POSSIBLE = [
    "a1 a2 a3",
    "b1 b2 b3",
    "c1 __init__",
    "c1 run step",
    "d1 __init__",
    "d1 run step",
    "e1 e2",
]
MOST_IMPOSSIBLE_PERCENT = 0.5

# Samples by their Python functions, outermost first.
Stacks = Counter[tuple[str, ...]]


def rows(binary: Path, cache: Path) -> list[Row]:
    tools = cache / "python/bin"
    if not (tools / "py-spy").exists():
        subprocess.check_call(["/usr/bin/python3", "-m", "venv", tools.parent])
        subprocess.check_call([tools / "pip", "install", "-q", *PACKAGES], stdout=sys.stderr)
    found: list[Row] = []
    for name, (script, amount) in PROGRAMS.items():
        with tempfile.TemporaryDirectory() as path:
            folder = Path(path)
            os.chown(folder, NOBODY, NOBODY)
            shutil.copy(ROOT / "e2e/workloads" / script, folder)
            program = ["--", str(tools / "python"), script, str(amount)]
            spy = [str(tools / "py-spy"), "record", "-f", "speedscope", "-r", "200"]
            theirs = record([*spy, "-o", "spy.json", *program], folder, amount, "spy.json")
            for sampler in ("perf", "ptrace"):
                out = f"{sampler}.speedscope.json"
                command = [str(binary), "record", "--no-ui", "--sampler", sampler, "-o", out]
                ours = record([*command, *program], folder, amount, out)
                found.append((name, sampler, *largest_gap(innermost(theirs), innermost(ours))))
    return [*found, torn_reads(binary, tools)]


def torn_reads(binary: Path, tools: Path) -> Row:
    """Neither tool stops the program."""
    with tempfile.TemporaryDirectory() as path:
        folder = Path(path)
        os.chown(folder, NOBODY, NOBODY)
        shutil.copy(ROOT / "crates/recorder/tests/recording/programs/calls.py", folder)
        out = "calls.speedscope.json"
        program = ["-o", out, "--", str(tools / "python"), "calls.py", "5"]
        spy = [str(tools / "py-spy"), "record", "--nonblocking", "-f", "speedscope", "-r", "1000"]
        theirs, ours = (
            percent_impossible(record([*recorder, *program], folder, 0, out))
            for recorder in (spy, [str(binary), "record", "--no-ui"])
        )
    measured = ("Impossible stacks", f"{theirs:.2f}%", f"{ours:.2f}%")
    return ("Calls under a microsecond", "perf", *measured, ours < MOST_IMPOSSIBLE_PERCENT)


def percent_impossible(stacks: Stacks) -> float:
    own = Counter[str]()
    for stack, weight in stacks.items():
        names = [name.split()[0] for name in stack]
        if len(names) > 1 and all(name.endswith(" in calls.py") for name in stack):
            own[" ".join(names)] += weight
    wholes = [f"<module> {calls} " for calls in POSSIBLE]
    impossible = (it for it in own if not any(whole.startswith(f"{it} ") for whole in wholes))
    return 100 * sum(own[stack] for stack in impossible) / own.total()


def record(command: list[str], folder: Path, requests: int, output: str) -> Stacks:
    """A program that prints a port gets that many requests."""
    (folder / output).unlink(missing_ok=True)
    environment = {"PATH": "/usr/bin:/bin", "HOME": str(folder), "OPENBLAS_NUM_THREADS": "1"}
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(
            [*AS_NOBODY, *command], cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=log
        ) as process,
    ):
        assert process.stdout
        for line in process.stdout:
            for _ in range(requests if line.startswith(b"port ") else 0):
                connection = http.client.HTTPConnection("127.0.0.1", int(line.split()[1]))
                connection.request("GET", "/")
                assert b"Spare Part" in connection.getresponse().read()
                connection.close()
    # py-spy can fail to wait for a program that it has recorded whole.
    if not (folder / output).exists():
        raise SystemExit((folder / "log").read_text()[-2000:])
    return python_stacks(folder / output)


def innermost(stacks: Stacks) -> Counter[str]:
    counts: Counter[str] = Counter()
    for stack, weight in stacks.items():
        counts[stack[-1]] += weight
    return counts


def python_stacks(speedscope: Path) -> Stacks:
    """py-spy knows no classes, so the names have none."""
    file = json.loads(speedscope.read_text())
    names = [
        f"{frame['name'].rpartition('.')[2]} in {Path(frame['file']).name}"
        if (frame.get("file") or "").endswith((".py", ">"))
        else None
        for frame in file["shared"]["frames"]
    ]
    counts: Stacks = Counter()
    for profile in file["profiles"]:
        # py-spy's weights are all the same fraction of a second.
        is_counted = profile["unit"] == "none"
        for stack, weight in zip(profile["samples"], profile["weights"], strict=True):
            if own := tuple(filter(None, (names[frame] for frame in stack))):
                counts[own] += weight if is_counted else 1
    return counts
