"""How fast a real perf.data with DWARF stacks is unwound and named, beside perf itself."""

from collections import Counter

from measure import Command, Options, measure, median, require, table
from opening import memory, seconds
from recorders import Setup, Stage, staged
from recording import SPLIT_SHARES, rebuild, split_for


def race(
    options: Options, stage: Stage, rate: int, target: Command
) -> tuple[list[str], Counter[str]]:
    """A row's cells, and each function's share with its callees, in percent."""
    stage.perf_record(Setup(rate, as_caller=True), target)
    report: Command = [stage.binary, "report", stage.output]
    ours = median([measure(report, stage.folder / "report") for _ in range(options.runs)])
    # flamewatch finds inline frames too. perf takes many minutes over them in a large library.
    theirs, leaves, _ = stage.perf_script(["--no-inline"])
    found = stage.report()
    samples = found["samples"]
    # perf prints no frame for a sample that it cannot unwind.
    require(
        0.95 * samples < leaves.total() <= samples, f"{samples} samples, {leaves.total()} in perf"
    )
    shares: Counter[str] = Counter()
    for function in found["functions"]:
        shares[function["name"]] += 100 * function["total"] // samples
    cells = [f"{samples:,}", f"{stage.output.stat().st_size / 1e6:,.0f}"]
    cells += [seconds(ours.seconds), memory(ours), seconds(theirs.seconds), memory(theirs)]
    return [*cells, f"{theirs.seconds / ours.seconds:.1f}×"], shares


def with_dwarf_stacks(options: Options) -> bool:
    """There is no target but a right answer."""
    with staged(options) as stage:
        split, shares = race(options, stage, 10_000, split_for(stage, 3))
        for name, truth in SPLIT_SHARES.items():
            require(abs(shares[name] - 100 * truth) <= 3, f"{name} has {shares[name]}%")
        build, _ = race(options, stage, 1000, rebuild())
    header = [
        "Recorded",
        "Samples",
        "MB",
        "Time",
        "Memory",
        "perf script",
        "Its memory",
        "Speed-up",
    ]
    table(header, [["split.c", *split], ["cargo build", *build]])
    return True
