"""How fast heaptrack's files are read, beside heaptrack_print."""

import json
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from measure import (
    WORKLOADS,
    Command,
    Cost,
    Options,
    cached,
    measure,
    median,
    require,
    table,
    verdict,
)
from opening import memory, seconds

# Python's own allocator would hide most allocations, and its interpreter gives many deep stacks.
PYTHON = (
    "import ast, argparse, inspect; [ast.parse(inspect.getsource(argparse)) for _ in range(20)]"
)


def recorded(name: str, command: Command) -> Path:
    """The file is compressed with zstd or gzip, whichever heaptrack finds."""
    output = cached(f"heaptrack-{name}")
    pattern = f"{output.name}.*"
    for old in output.parent.glob(pattern):
        old.unlink()
    heaptrack: Command = ["env", "PYTHONMALLOC=malloc", "heaptrack", "-o", output, *command]
    subprocess.run(heaptrack, check=True, capture_output=True)
    return next(output.parent.glob(pattern))


def race(options: Options, path: Path) -> tuple[int, Cost, Cost]:
    """The number of allocations, our cost and theirs. They run in turns, so that drift hits both."""
    report, printed = cached("report.json"), cached("heaptrack_print.txt")
    command: Command = [options.binary, "report", "--json", "--metric", "allocations", path]
    ours, theirs = [], []
    for _ in range(options.runs):
        ours.append(measure(command, report))
        theirs.append(measure(["heaptrack_print", path], printed))
    found: int = json.loads(report.read_text())["weight"]
    truth = re.findall(r"^calls to allocation functions: (\d+)", printed.read_text(), re.MULTILINE)
    require(truth == [str(found)], f"in {path.name} flamewatch found {found}, not {truth}")
    return found, median(ours), median(theirs)


def reading(options: Options) -> bool:
    require(shutil.which("heaptrack") is not None, "install heaptrack, and run this again")
    program = cached("alloc")
    subprocess.check_call(["cc", "-O2", "-g", WORKLOADS / "alloc.c", "-o", program])
    commands: dict[str, Command] = {
        "alloc.c": [program, "5"],
        "Python": [sys.executable, "-c", PYTHON],
    }
    speeds = []

    def rows() -> Iterator[list[str]]:
        for name, command in commands.items():
            path = recorded(name.removesuffix(".c"), command)
            count, ours, theirs = race(options, path)
            speeds.append(theirs.seconds / ours.seconds)
            cells = [name, f"{count:,}", f"{path.stat().st_size / 1e6:,.1f}"]
            cells += [seconds(ours.seconds), memory(ours), seconds(theirs.seconds), memory(theirs)]
            yield [*cells, f"{speeds[-1]:.1f}×"]

    header = ["Recorded", "Allocations", "MB", "Time", "Memory", "heaptrack_print", "Its memory"]
    table([*header, "Speed-up"], rows())
    return verdict(min(speeds) > 1, f"{min(speeds):.1f} times the speed at least", "faster")
