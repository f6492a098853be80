"""How fast, and in how much memory, a large file is read."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from inputs import SHAPES, SIZES, Input, converted, generated, shaped
from measure import Cost, Failure, Options, cached, measure, median, require, table, verdict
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

    def judge(self, label: str, memory_share: float | None) -> bool:
        if isinstance(self.theirs, str):
            print(f"not compared: {label} ({self.theirs or 'no peer reads it'})")
            return True
        speed = self.theirs.seconds / self.ours.seconds
        share = self.ours.peak_mib / self.theirs.peak_mib
        figure = f"{label}, {speed:.1f} times the speed in {share:.0%} of the memory"
        target = f"5 times, in {memory_share:.0%}" if memory_share else "5 times"
        return verdict(speed >= 5 and (not memory_share or share <= memory_share), figure, target)


def seconds(time: float) -> str:
    return f"{time:.{3 if time < 0.1 else 2 if time < 10 else 1}f} s"


def memory(cost: Cost) -> str:
    return f"{cost.peak_mib:,.0f} MiB"


def short(count: int) -> str:
    return f"{count // 1_000_000}M" if count >= 1_000_000 else f"{count // 1000}k"


def run_report(options: Options, given: Input) -> Cost:
    output = cached("report.json")
    cost = measure([options.binary, "report", "--json", given.path], output)
    report = json.loads(output.read_text())
    top = report["functions"][0]
    found = (report["samples"] or report["slices"], top["name"], top["self"])
    truth = (given.count, given.top_function, given.top_self)
    require(found == truth, f"in {given.path.name} flamewatch found {found}, not {truth}")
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
        ours.append(run_report(options, given))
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
            # Ten million samples of perf script would be 35 GB.
            largest = min(options.largest, SIZES[1] if form == "perf-script" else SIZES[2])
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
        if form == "perf-script":
            met.append(result.judge(label, 1 / 2))
        elif count > SIZES[0]:
            met.append(result.judge(label, 1 / 3 if count == SIZES[2] else None))
    return all(met)


def growth(smaller: Race, larger: Race) -> list[str]:
    before, after = (
        (it.given.path.stat().st_size, it.ours.seconds, it.ours.peak_mib)
        for it in (smaller, larger)
    )
    return [f"{new / old:.1f}×" for old, new in zip(before, after, strict=True)]


def reopening(options: Options) -> bool:
    results = {}
    for form in ["gecko", "chrome-trace"]:
        source = generated(form, options.largest)
        saved = converted(options.binary, source, "flamewatch", "flamewatch")
        results[f"{FORMATS[form][0]}, {short(source.count)}"] = race(options, saved, None)
    table(["Saved from", *COLUMNS[:4]], ([name, *it.cells()[:4]] for name, it in results.items()))
    slowest = max(result.ours.seconds for result in results.values())
    return verdict(slowest < 1, f"{seconds(slowest)} at most", "under 1 s")


def shapes(options: Options) -> bool:
    """These have no target but a right answer."""
    rows = (
        [shape.label, label, *race(options, shaped(name), peer).cells()]
        for name, shape in SHAPES.items()
        for label, peer in [FORMATS[shape.form]]
    )
    table(["Shape", "Format", *COLUMNS], rows)
    return True
