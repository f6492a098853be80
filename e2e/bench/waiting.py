"""What the tag waits-on and the metric caused add to the recorder's own CPU time."""

import statistics
import time

from measure import Command, Options, require, table, verdict
from recorders import Setup, Stage, staged

MILLISECONDS = 5000
MOST_POINTS = 0.3
# Each shape of contention.c, with a value of the tag that its recording must have.
SHAPES = {"running": "config", "chain": "disk", "sockets": "a timer"}


def percent_of_a_cpu(stage: Stage, target: Command, *options: str) -> float:
    start = time.perf_counter()
    spent = stage.run(Setup(), [stage.binary, "record", "--no-ui", *options], target)
    return 100 * spent.cpu_seconds / (time.perf_counter() - start)


def default_cost(options: Options) -> bool:
    """These programs mostly wait, so the cost is given as a share of one CPU, and not of theirs."""
    cells, added = [], []
    with staged(options) as stage:
        program = stage.compile("contention")
        for shape, expected in SHAPES.items():
            target: Command = [program, shape, str(MILLISECONDS)]
            runs_without, runs_with = [], []
            for _ in range(options.runs):
                runs_without.append(percent_of_a_cpu(stage, target, "--no-features", "waits-on"))
                require(not stage.report("--waits")["waits"], "the feature was not turned off")
                runs_with.append(percent_of_a_cpu(stage, target))
                found = [wait["waits_on"] for wait in stage.report("--waits")["waits"]]
                require(expected in found, f"nothing waits on {expected}, only on {found}")
            before, after = statistics.median(runs_without), statistics.median(runs_with)
            added.append(after - before)
            cells.append([shape, f"{before:.2f}%", f"{after:.2f}%", f"{after - before:+.2f}"])
    table(["Shape", "Without", "With", "Points"], cells)
    figure = f"{max(added):.2f} points added at most"
    return verdict(max(added) < MOST_POINTS, figure, f"under {MOST_POINTS}")
