"""What `record --memory` costs a program, beside heaptrack."""

import json
import re
import shutil
import subprocess
from collections.abc import Callable
from functools import partial

from measure import WORKLOADS, Command, Options, cached, require, slowdowns, table, verdict

START_SECONDS = "0.4"
OURS = "record --memory"
MILLION_PAIRS = 30
# heaptrack would take minutes over as many.
HEAPTRACK_MILLION_PAIRS = 1
# Each prints its own time, and first lets a tool finish starting, so that only its steady cost counts.
PERL = (
    "use Time::HiRes qw(time sleep); sleep $ARGV[0]; $start = time;"
    "for (1 .. 5) { my %all; $all{$_} = [split //, $_] for 1 .. 25_000 }"
    "printf qq(seconds: %f\\n), time - $start"
)
PYTHON = (
    "import json, sys, time; time.sleep(float(sys.argv[1])); start = time.perf_counter()\n"
    "for _ in range(2): json.loads(json.dumps([{'n': str(n) * 200} for n in range(50_000)]))\n"
    "print('seconds:', time.perf_counter() - start)"
)


def printed(command: Command, label: str) -> float:
    output = subprocess.check_output(command, stderr=subprocess.DEVNULL, text=True)
    return float(re.findall(rf"^{label}: (\S+)", output, re.MULTILINE)[0])


def race(
    options: Options, command: Callable[[int, str], Command], label: str
) -> dict[str, list[float]]:
    output = cached("allocating.flamewatch")
    record: Command = [options.binary, "record", "--no-ui", "-o", output]
    heaptrack: Command = ["heaptrack", "-o", cached("allocating-heaptrack")]
    commands: dict[str, Command] = {
        "record": [*record, "--", *command(MILLION_PAIRS, START_SECONDS)],
        OURS: [*record, "--memory", "--", *command(MILLION_PAIRS, START_SECONDS)],
        "heaptrack": [*heaptrack, *command(HEAPTRACK_MILLION_PAIRS, "0")],
    }
    ways = {name: partial(printed, it, label) for name, it in commands.items()}
    found = slowdowns(4 * options.runs, partial(printed, command(MILLION_PAIRS, "0"), label), ways)
    report: Command = [options.binary, "report", "--json", "--metric", "allocations", output]
    require(json.loads(subprocess.check_output(report))["weight"] > 1e5, "the heap was not sampled")
    return found


def overhead(options: Options) -> bool:
    require(shutil.which("heaptrack") is not None, "install heaptrack, and run this again")
    pairs = cached("pairs")
    subprocess.check_call(["cc", "-O2", "-g", "-pthread", WORKLOADS / "pairs.c", "-o", pairs])
    results = {
        "A pair on one thread": race(options, lambda n, rest: [pairs, "1", str(n), rest], "pair"),
        "A pair on two threads": race(options, lambda n, rest: [pairs, "2", str(n), rest], "pair"),
        "Perl filling hashes": race(options, lambda _, rest: ["perl", "-e", PERL, rest], "seconds"),
        "Python with JSON": race(
            options, lambda _, rest: ["python3", "-c", PYTHON, rest], "seconds"
        ),
    }
    rows = (
        [name, *(f"{median:.2f}× ({low:.2f} to {high:.2f})" for low, median, high in ways.values())]
        for name, ways in results.items()
    )
    table(["", "record", OURS, "heaptrack"], rows)
    one, two, perl, _ = (ways[OURS][1] for ways in results.values())
    is_cheap = verdict(max(one, two) < 1.3, f"a pair costs {max(one, two):.2f} times", "under 1.3")
    return verdict(perl < 1.05, f"Perl is slowed by {perl - 1:.1%}", "under 5%") and is_cheap
