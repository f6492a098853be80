"""How fast, and in how much memory, a large file is read."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from inputs import SHAPES, SIZES, Input, converted, generated, hundred_million, shaped
from measure import (
    Command,
    Cost,
    Failure,
    Options,
    cached,
    measure,
    median,
    require,
    table,
    verdict,
)
from peers import INFERNO, PROFILER_CLI, Peer

# Each format's name, and the best peer that reads it without a browser.
FORMATS: dict[str, tuple[str, Peer | None]] = {
    "gecko": ("Gecko", PROFILER_CLI),
    "processed": ("Processed", PROFILER_CLI),
    "cpuprofile": ("cpuprofile", PROFILER_CLI),
    "chrome-trace": ("Chrome trace", PROFILER_CLI),
    "folded": ("Folded", PROFILER_CLI),
    "speedscope": ("speedscope", None),
    "perf-script": ("perf script", INFERNO),
}
COLUMNS = ["MB", "Time", "CPU time", "Memory", "Peer", "Its time", "Its memory", "Speed-up"]
# Ten million samples of perf script would be 35 GB, and no peer opens as many of the others.
UP_TO_A_MILLION = ["perf-script", "folded", "speedscope"]
SPLIT = [
    ("perf-script", SIZES[0]),
    ("gecko", SIZES[2]),
    ("processed", SIZES[2]),
    ("cpuprofile", SIZES[1]),
    ("chrome-trace", SIZES[1]),
]
# A peer that takes longer than this runs once.
LONG_SECONDS = 2


@dataclass(frozen=True)
class Race:
    given: Input
    ours: Cost
    peer: Peer | None
    # Text says why the peer has no figures.
    theirs: Cost | str

    def cells(self) -> list[str]:
        ours, theirs, size = self.ours, self.theirs, self.given.path.stat().st_size / 1e6
        cells = [f"{size:,.0f}", seconds(ours.seconds), seconds(ours.cpu_seconds), memory(ours)]
        cells.append(self.peer.name if self.peer else "")
        if isinstance(theirs, str):
            return [*cells, theirs, "", ""]
        speed = theirs.seconds / ours.seconds
        return [*cells, seconds(theirs.seconds), memory(theirs), f"{speed:.1f}×"]

    def judge(self, label: str, least: int, memory_share: float | None = None) -> bool:
        if isinstance(self.theirs, str):
            print(f"not compared: {label} ({self.theirs or 'no peer reads it'})")
            return True
        speed = self.theirs.seconds / self.ours.seconds
        share = self.ours.peak_mib / self.theirs.peak_mib
        figure = f"{label}, {speed:.1f} times the speed in {share:.0%} of the memory"
        target = f"{least} times, in {memory_share:.0%}" if memory_share else f"{least} times"
        return verdict(speed >= least and share <= (memory_share or 1), figure, target)


def seconds(time: float) -> str:
    return f"{time:.{3 if time < 0.1 else 2 if time < 10 else 1}f} s"


def memory(cost: Cost) -> str:
    return f"{cost.peak_mib:,.0f} MiB"


def short(count: int) -> str:
    return f"{count // 1_000_000}M" if count >= 1_000_000 else f"{count // 1000}k"


def bare(name: str) -> str:
    """Names from perf script lose their parameters."""
    return name.partition("(")[0]


def run_report(binary: Command, given: Input) -> Cost:
    output = cached("report.json")
    cost = measure([*binary, "report", "--json", given.path], output)
    report = json.loads(output.read_text())
    top = report["functions"][0]
    counts = (report["samples"], report["slices"])
    found = (report["samples"] or report["slices"], bare(top["name"]), top["self"])
    truth = (given.count, bare(given.top_function), given.top_self)
    is_right = found == truth if given.top_function else given.count in counts
    require(is_right, f"in {given.path.name} flamewatch found {found} and {counts}, not {truth}")
    return cost


def warm(given: Input) -> None:
    """Brings the file into the page cache."""
    with given.path.open("rb") as file:
        while file.read(1 << 20):
            pass


def race(options: Options, given: Input, peer: Peer | None) -> Race:
    """In turns, so that drift hits both."""
    warm(given)
    ours: list[Cost] = []
    theirs: list[Cost] = []
    trouble = ""
    for _ in range(options.runs):
        ours.append(run_report([options.binary], given))
        if peer and not trouble and not (theirs and theirs[0].seconds > LONG_SECONDS):
            try:
                theirs.append(peer.run(given, options.peer_seconds))
            except Failure as failure:
                trouble = str(failure)
    return Race(given, median(ours), peer, trouble or (median(theirs) if theirs else ""))


def make(options: Options, form: str, count: int) -> Input:
    if form == "processed":
        return converted(options.binary, generated("gecko", count), form, "firefox")
    return generated(form, count)


def formats(options: Options) -> bool:
    races: dict[tuple[str, int], Race] = {}

    def rows() -> Iterator[list[str]]:
        for form, (label, peer) in FORMATS.items():
            largest = min(options.largest, SIZES[1] if form in UP_TO_A_MILLION else SIZES[2])
            for count in (count for count in SIZES if count <= largest):
                races[form, count] = race(options, make(options, form, count), peer)
                yield [label, short(count), *races[form, count].cells()]

    table(["Format", "Samples", *COLUMNS], rows())
    steps = [
        [FORMATS[form][0], f"{short(count // 10)} to {short(count)}", *growth(smaller, larger)]
        for (form, count), larger in races.items()
        if (smaller := races.get((form, count // 10)))
    ]
    table(["Format", "Samples", "The file grows", "Time grows", "Memory grows"], steps)
    met = []
    for (form, count), result in races.items():
        label = f"{FORMATS[form][0]} at {short(count)}"
        if form == "processed" and count == SIZES[2]:
            met.append(result.judge(label, 4, 1 / 4))
        elif form == "perf-script" or (
            form in ["gecko", "cpuprofile", "chrome-trace"] and count > SIZES[0]
        ):
            met.append(result.judge(label, 10))
    return all(met)


def growth(smaller: Race, larger: Race) -> list[str]:
    before, after = (
        (it.given.path.stat().st_size, it.ours.seconds, it.ours.peak_mib)
        for it in (smaller, larger)
    )
    return [f"{new / old:.1f}×" for old, new in zip(before, after, strict=True)]


def in_turns(options: Options, runs: Sequence[tuple[Command, Input]]) -> list[Cost]:
    for _, given in runs:
        warm(given)
    rounds = [[run_report(*run) for run in runs] for _ in range(options.runs)]
    return [median(costs) for costs in zip(*rounds, strict=True)]


def reopening(options: Options) -> bool:
    """Each binary opens the file that it saved."""
    binaries = options.binaries()
    files = [hundred_million(binary, name) for name, binary in binaries.items()]
    costs = in_turns(
        options, [([it], file) for it, file in zip(binaries.values(), files, strict=True)]
    )
    rows = zip(binaries, files, costs, strict=True)
    table(
        ["Binary", *COLUMNS[:4]],
        ([name, *Race(file, cost, None, "").cells()[:4]] for name, file, cost in rows),
    )
    if len(costs) == 1:
        print("not compared: pass --released")
        return True
    speed, share = costs[1].seconds / costs[0].seconds, costs[0].peak_mib / costs[1].peak_mib
    figure = f"{speed:.1f} times the release's speed in {share:.0%} of its memory"
    return verdict(speed >= 4 and share <= 0.5, figure, "4 times, in 50%")


def cores(options: Options) -> bool:
    """On one core and on all, and beside the last release, whose memory is the target."""
    files = {
        f"{FORMATS[form][0]}, {short(count)}": make(options, form, min(count, options.largest))
        for form, count in SPLIT
    } | {SHAPES[name].label: shaped(name) for name in ["varied", "functions"]}
    one: Command = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0))), options.binary]
    binaries = [one, [options.binary], *([[options.released]] if options.released else [])]
    costs = {
        name: in_turns(options, [(it, file) for it in binaries]) for name, file in files.items()
    }
    header = ["One core", "All cores", "The release"][: len(binaries)]
    rows = (
        [name, *(f"{seconds(it.seconds)}, {memory(it)}" for it in row)]
        for name, row in costs.items()
    )
    table(["Input", *header], rows)
    most = max(row[1].peak_mib / row[-1].peak_mib for row in costs.values())
    return not options.released or verdict(most <= 1, f"{most:.0%} of the release's memory", "100%")


def shapes(options: Options) -> bool:
    races = {name: race(options, shaped(name), FORMATS[it.form][1]) for name, it in SHAPES.items()}
    rows = ([it.label, FORMATS[it.form][0], *races[name].cells()] for name, it in SHAPES.items())
    table(["Shape", "Format", *COLUMNS], rows)
    met = [races[name].judge(SHAPES[name].label, 6) for name in ["functions", "varied"]]
    return all(met)
