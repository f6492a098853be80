"""What a user waits for in Chromium. The scripts in browser/ measure, and check the answers."""

import json
import statistics
import subprocess
from dataclasses import asdict, replace
from typing import Any

import inputs
import peers
from inputs import Input
from measure import WORKLOADS, Options, cached, require, table, verdict

Figures = dict[str, float]

MILLION = 1_000_000
FORMS = ["gecko", "folded", "cpuprofile", "chrome-trace"]
# speedscope's page reads these too.
PEER_FORMS = ["folded", "cpuprofile", "chrome-trace"]
ACTIONS = ["Invert", "Search", "Transform", "Back again", "Select"]
PANELS = ["Call tree", "Functions", "Stack chart", "Markers", "Heat map", "Flame graph"]
GESTURES = ["drag", "zoom", "pan"]
LIVE_RATE = 10_000
JOB_SECONDS = 300


def run_job(name: str, **job: Any) -> Any:
    e2e = peers.playwright_project()
    command = [
        str(peers.node()),
        "bench/browser/main.ts",
        json.dumps({"name": name, **job}, default=str),
    ]
    limit = JOB_SECONDS + job.get("seconds", 0)
    done = subprocess.run(command, cwd=e2e, stdout=subprocess.PIPE, timeout=limit, check=False)
    require(done.returncode == 0, f"the browser's job {name} failed")
    return json.loads(done.stdout)


def medians(runs: list[Figures]) -> Figures:
    return {key: statistics.median(run[key] for run in runs) for key in runs[0]}


def explore(options: Options, given: Input, parts: list[str], runs: int) -> Figures:
    job = {"binary": options.binary, "input": asdict(given), "parts": parts}
    return medians([run_job("explore", **job) for _ in range(runs)])


def label(given: Input) -> str:
    return f"{given.form}, {given.count:,}"


def start_up(options: Options) -> bool:
    """With an empty browser cache. There is no target."""
    found = medians([run_job("startUp", binary=options.binary) for _ in range(options.runs)])
    row = [f"{found['bytes'] / 1e3:,.0f} kB", f"{found['milliseconds']:.0f} ms"]
    table(["Download", "Navigation to the start page"], [row])
    return True


def first_paint(options: Options) -> bool:
    """The peer runs once, since it takes so much longer."""
    rows, leads = [], []
    for form in FORMS:
        given = inputs.generated(form, min(options.largest, MILLION))
        ours, peer = explore(options, given, [], options.runs), ["", ""]
        if form in PEER_FORMS:
            job = {"folder": peers.speedscope_page(), "input": asdict(given)}
            theirs = run_job("speedscope", **job, seconds=options.peer_seconds)
            leads.append(theirs.get("open", 1000 * options.peer_seconds) / ours["open"])
            peer = [f"not done in {options.peer_seconds} s", ""]
            if theirs:
                peer = [f"{theirs['open'] / 1000:.2f} s", f"{theirs['tab']:.0f} MiB"]
        rows.append([label(given), *opening_cells(ours), *peer])
    table(["Input", "Drop to paint", "Tab", "Server", "speedscope's import", "Its tab"], rows)
    figure = f"at least {min(leads):.1f} times speedscope's speed"
    return verdict(min(leads) >= 5, figure, "5 times")


def folding(options: Options) -> bool:
    """The two kinds of run take turns, so that a change in the machine's load falls on both."""
    given = inputs.with_runtime(inputs.generated("gecko", min(options.largest, MILLION)))
    job = {"binary": options.binary, "path": given.path}
    pairs = [
        [run_job("firstView", **job, isPlain=is_plain) for is_plain in (True, False)]
        for _ in range(options.runs)
    ]
    plain, full = (medians(list(runs)) for runs in zip(*pairs, strict=True))
    row = [label(given), *(f"{it:.0f} ms" for it in (plain["open"], full["open"], full["found"]))]
    table(["Input", "First paint with neither", "With folding and findings", "Findings"], [row])
    added = full["open"] / plain["open"] - 1
    return verdict(added < 0.1, f"they add {added:.1%}", "under 10%")


def opening_cells(found: Figures) -> list[str]:
    return [
        f"{found['open'] / 1000:.2f} s",
        f"{found['tab']:.0f} MiB",
        f"{found['server']:.0f} MiB",
    ]


def interactions(options: Options) -> bool:
    """The target is for the first input. The others run once."""
    count = min(options.largest, MILLION)
    main = inputs.generated("gecko", count)
    found = {
        name: explore(replace(options, binary=binary), main, ["interactions"], options.runs)
        for name, binary in options.binaries().items()
    }
    trace = inputs.generated("chrome-trace", count)
    shapes = {inputs.SHAPES[it].label: inputs.shaped(it) for it in ["deep", "functions", "threads"]}
    for name, given in ({label(trace): trace} | shapes).items():
        found[name] = explore(options, given, ["interactions"], 1)
    steps = {"Drop to paint": "open"} | {step: step for step in ACTIONS + PANELS}
    rows = ([name, *(f"{it[key]:.0f}" for it in found.values())] for name, key in steps.items())
    table(["Milliseconds", *found], rows)
    if not options.released:
        print("not compared: pass --released")
        return True
    speed = min(found["released"][step] / found["now"][step] for step in ACTIONS[:3])
    return verdict(speed >= 2, f"at least {speed:.1f} times the release's speed", "2 times")


def smoothness(options: Options) -> bool:
    """One run each: a gesture is already many frames."""
    rows, rates, fresh, growths = [], [], [], []
    for form in ["gecko", "chrome-trace"]:
        small, large = (inputs.generated(form, n) for n in (inputs.SIZES[0], options.largest))
        found = [explore(options, given, ["gestures"], 1) for given in (small, large)]
        for given, figures in zip((small, large), found, strict=True):
            cells = [f"{figures[it]:.0f} ({figures[f'{it} fresh']:.0f})" for it in GESTURES]
            memory = [f"{figures[key]:.0f} MiB" for key in ("tabAtEnd", "serverAtEnd")]
            rows.append([label(given), f"{figures['open'] / 1000:.2f} s", *cells, *memory])
        rates += [found[1][gesture] for gesture in GESTURES]
        fresh += [found[1][f"{gesture} fresh"] for gesture in GESTURES]
        growths.append(found[1]["tabAtEnd"] / found[0]["tabAtEnd"])
    table(
        ["Input", "Drop to paint", "Drag, frames/s (fresh)", "Zoom", "Pan", "Tab", "Server"], rows
    )
    figure = f"at least {min(rates):.0f} frames a second, {min(fresh):.0f} with a new answer"
    is_smooth = verdict(round(min(fresh)) >= 30, figure, "30")
    figure = f"the tab takes {max(growths):.2f} times what it does for the smallest input"
    return verdict(max(growths) < 1.25, figure, "no growth, to within a quarter") and is_smooth


def hundred_million(options: Options) -> bool:
    """Each binary opens the file that it saved."""
    found: dict[str, Figures] = {}
    for name, binary in options.binaries().items():
        job = {"binary": binary, "input": asdict(inputs.hundred_million(binary, name))}
        found[name] = medians([run_job("reopen", **job) for _ in range(options.runs)])
    rows = (
        [name, f"{it['flame']:.0f} ms", f"{it['open']:.0f} ms", f"{it['server']:.0f} MiB"]
        + [f"{it[gesture]:.0f} ({it[f'{gesture} fresh']:.0f})" for gesture in GESTURES]
        for name, it in found.items()
    )
    table(["Binary", "Flame graph", "Whole page", "Server", "Drag", "Zoom", "Pan"], rows)
    fresh = min(found["now"][f"{gesture} fresh"] for gesture in GESTURES)
    return verdict(round(fresh) >= 15, f"at least {fresh:.0f} new answers a second", "15")


def live_delay(options: Options) -> bool:
    """The high rate stands in for a long recording: 360 s of it hold an hour's samples at 1 kHz."""
    program, flags = cached("beacon"), ["-O2", "-g", "-fomit-frame-pointer", "-pthread"]
    subprocess.check_call(["cc", *flags, WORKLOADS / "beacon.c", "-o", program])
    job = {"binary": options.binary, "program": program, "rate": LIVE_RATE}
    looks = run_job("live", **job, seconds=options.live_seconds)
    rows = (
        [f"{it['samples']:,}", f"{it['median']} ms", f"{it['worst']} ms", f"{it['cpu']:.1%}"]
        for it in looks
    )
    table(["Samples so far", "Sample to screen", "Worst of nine", "Server CPU for the page"], rows)
    delay = max(look["median"] for look in looks)
    return verdict(delay < 300, f"{delay} ms", "under 300 ms")
