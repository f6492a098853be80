"""What recording costs beside perf, what it loses under load, and how its memory holds."""

import os
import statistics
import subprocess
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import peers
from measure import ROOT, Command, Options, cached, require, slowdowns, table, verdict
from recorders import Recorded, Setup, Stage, staged, status_mib

SECONDS_BY_RATE = {1000: 20, 10_000: 5}
# inlined_mix is all of phase_thirty.
SPLIT_SHARES = {"phase_sixty": 0.6, "inlined_mix": 0.3, "phase_ten": 0.1}
# The last depends on the others. A build script is compiled, linked and run on the way.
REBUILT = ["flamewatch-profile", "flamewatch-protocol", "flamewatch-engine"]
PING_PONG_SECONDS = 5
RING_ENTRIES = 20_000
RING_PARTS = 10
RELAY_ROUNDS = 50_000
# With the bounds that the manual states, in MiB.
DAYS = {"--entries 100000": (["100000"], 390), "No ring": ([], 1024)}

Row = tuple[str, Setup, Recorded]


def show(rows: Sequence[Row]) -> None:
    header = ["Recorder", "Setup", "Its CPU", "Of the target's", "Peak memory", "Samples", "Lost"]
    cells = [
        [
            recorder,
            str(setup),
            f"{run.spent.cpu_seconds:.2f} s",
            f"{run.spent.share:.1%}",
            f"{run.spent.peak_mib:.0f} MiB",
            f"{run.samples:,}",
            f"{run.lost_share:.2%}",
            f"{run.spent.seconds_to_names:.2f} s",
        ]
        for recorder, setup, run in rows
    ]
    table([*header, "Exit to names"], cells)


def require_all_counted(run: Recorded, setup: Setup) -> None:
    """The target's CPU time says how many samples are due."""
    due = run.spent.target_cpu_seconds * setup.rate
    counted = run.samples + run.warnings["lost_samples"]
    require(abs(counted - due) < 0.05 * due, f"{counted} samples are counted of {due:.0f} due")


def require_split(run: Recorded) -> None:
    for name, truth in SPLIT_SHARES.items():
        share = run.totals[name] / run.samples
        require(abs(share - truth) < 0.03, f"{name} has {share:.1%}, and the truth is {truth:.0%}")


def split_for(stage: Stage, seconds: float) -> Command:
    """split does a fixed amount of work, so its speed here is tried first."""
    program, rounds = stage.compile("split"), 30
    start = time.perf_counter()
    subprocess.check_call([program, str(rounds)])
    return [program, str(round(rounds * seconds / (time.perf_counter() - start)))]


def cheaper_than_perf(ours: Recorded, perf: Recorded) -> bool:
    ratio = ours.spent.share / perf.spent.share
    return verdict(ratio < 0.5, f"{ratio:.0%} of perf's CPU time", "under half")


def overhead(options: Options) -> bool:
    """Two busy threads with known shares, under each setup."""
    ours: dict[Setup, Recorded] = {}
    theirs: dict[Setup, Recorded] = {}
    rows: list[Row] = []
    with staged(options) as stage:
        for rate, seconds in SECONDS_BY_RATE.items():
            plain, split = Setup(rate), split_for(stage, seconds)
            theirs[plain] = stage.perf(plain, split)
            require_split(theirs[plain])
            rows.append(("perf", plain, theirs[plain]))
            setups = [plain, replace(plain, dashboard=True), replace(plain, small_rings=True)]
            # Root also gets kernel stacks, and reads the kernel's names.
            setups += [Setup(as_caller=True)] if os.geteuid() == 0 and plain == Setup() else []
            for setup in setups:
                ours[setup] = stage.flamewatch(setup, split)
                require_split(ours[setup])
                require_all_counted(ours[setup], setup)
                rows.append(("flamewatch", setup, ours[setup]))
        brief = split_for(stage, 1)
        short_runs = [stage.flamewatch(Setup(), brief) for _ in range(options.runs)]
    show(rows)

    usual = ours[Setup()]
    watched, long_wait = ours[Setup(dashboard=True)], usual.spent.seconds_to_names
    share = watched.spent.share
    small, fast = ours[Setup(10_000, small_rings=True)].lost_share, theirs[Setup(10_000)].lost_share
    short_wait = statistics.median(run.spent.seconds_to_names for run in short_runs)
    waits = f"exit to a named file in {short_wait:.3f} s after 1 s, {long_wait:.3f} s after 20 s"
    lost = max(run.lost_share for setup, run in ours.items() if setup.rate == 1000)
    return all(
        [
            verdict(share < 0.015, f"{share:.2%} of the target's CPU time, watched", "under 1.5%"),
            cheaper_than_perf(watched, theirs[Setup()]),
            verdict(small <= fast, f"{small:.2%} lost at 10 kHz with small rings", f"{fast:.2%}"),
            verdict(max(short_wait, long_wait) < 0.1, waits, "0.1 s"),
            verdict(lost < 0.001, f"{lost:.3%} lost in the worst setup at 1 kHz", "under 0.1%"),
        ]
    )


def rebuild() -> Command:
    """Cleans some of this project's crates, and gives the command that builds them again."""
    where = ["--manifest-path", f"{ROOT}/Cargo.toml", "--target-dir", str(cached("cargo-target"))]
    build = ["cargo", "build", "--quiet", "--locked", *where, f"--package={REBUILT[-1]}"]
    clean = ["cargo", "clean", "--quiet", *where, *(f"--package={name}" for name in REBUILT)]
    subprocess.check_call(build, cwd=ROOT)
    subprocess.check_call(clean, cwd=ROOT)
    return ["env", "-C", str(ROOT), "CARGO_INCREMENTAL=0", *build]


def cargo_build(options: Options) -> bool:
    """A real program, with deep stacks and huge libraries."""
    usual = Setup(as_caller=True)
    with staged(options) as stage:
        # Its search for inline frames takes many minutes on these libraries.
        rows = [("perf, no inline frames", usual, stage.perf(usual, rebuild(), ["--no-inline"]))]
        for setup in [usual, replace(usual, rate=10_000)]:
            run = stage.flamewatch(setup, rebuild())
            totals = run.totals.items()
            below = max((count for name, count in totals if "run_compiler" in name), default=0)
            require(below > 0.2 * run.samples, f"only {below} samples are below the compiler")
            whole = 1 - run.warnings["truncated_stacks"] / run.samples
            print(f"{setup}: {whole:.1%} of the stacks reach their root")
            rows.append(("flamewatch", setup, run))
    show(rows)
    (_, _, perf), (_, _, ours) = rows[:2]
    lost = verdict(ours.lost_share < 0.001, f"{ours.lost_share:.3%} lost at 1 kHz", "under 0.1%")
    cheap = verdict(ours.spent.share <= 0.04, f"{ours.spent.share:.1%} of its CPU time", "4%")
    return cheaper_than_perf(ours, perf) and lost and cheap


def lost_samples(options: Options) -> bool:
    """Every core is busy, and nearly every sample has a new stack."""
    cores, setup = len(os.sched_getaffinity(0)), Setup()
    with staged(options) as stage:
        seconds = SECONDS_BY_RATE[setup.rate]
        run = stage.flamewatch(setup, [stage.compile("restless"), str(seconds), str(cores), "0"])
    require(run.totals["leaf_work"] > 0.95 * run.samples, "leaf_work lacks its samples")
    require_all_counted(run, setup)
    show([("flamewatch", setup, run)])
    return verdict(run.lost_share < 0.001, f"{run.lost_share:.3%} lost", "under 0.1%")


def ping_pong(options: Options) -> bool:
    """Two threads switch as fast as the kernel can, beside a busy one."""
    cells, lost = [], {}
    with staged(options) as stage:
        workload: Command = [stage.compile("restless"), str(PING_PONG_SECONDS), "1", "1"]
        for setup in [Setup(), Setup(small_rings=True)]:
            run = stage.flamewatch(setup, workload)
            lost[setup] = run.warnings["lost_switches"]
            # Switch records are all that says how long a thread ran in the kernel.
            found, truth = stage.report("--metric", "cpu")["weight"], run.spent.target_cpu_seconds
            ratio = found / 1e9 / truth
            require(lost[setup] > 0 or 0.7 < ratio < 1.1, f"{ratio:.0%} of the CPU time is found")
            cost = [f"{run.spent.share:.1%}", f"{run.spent.peak_mib:.0f} MiB"]
            cells.append([str(setup), *cost, f"{lost[setup]:,}"])
        slower = relay_slowdowns(stage)
    table(["Setup", "Of the target's CPU", "Peak memory", "Switch records lost"], cells)
    table(["Recorder", "Slower by"], ([name, f"{it:.0%}"] for name, it in slower.items()))
    is_light = verdict(
        slower["flamewatch"] < 0.1, f"{slower['flamewatch']:.0%} slower", "under 10%"
    )
    return (
        verdict(lost[Setup()] == 0, f"{lost[Setup()]:,} switch records lost", "none") and is_light
    )


def relay_slowdowns(stage: Stage) -> dict[str, float]:
    """Two processes on one CPU pass a byte to and fro, and say how long that took."""
    relay: Command = ["taskset", "--cpu-list", "0", stage.compile("relay"), str(RELAY_ROUNDS)]
    record: Command = [stage.binary, "record", "--no-ui", "-o", stage.output]
    perf: Command = [peers.perf(), "record", "-o", stage.folder / "perf.data"]
    ways: dict[str, Command] = {
        "flamewatch": record,
        "with --no-features off-cpu": [*record, "--no-features", "off-cpu"],
        "with --sampler ptrace": [*record, "--sampler", "ptrace"],
        "perf, switch records alone": [*perf, "--event", "dummy", "--switch-events"],
        "perf, with its one event disabled": [*perf, "--event", "cpu-clock", "--delay=-1"],
    }

    def seconds(*words: str | Path) -> float:
        return float(subprocess.check_output([*words, *relay], stderr=subprocess.DEVNULL))

    found = slowdowns(7, seconds, {name: partial(seconds, *it, "--") for name, it in ways.items()})
    return {name: quartiles[1] - 1 for name, quartiles in found.items()}


def ring(options: Options) -> bool:
    """Stacks keep changing while two more threads play ping-pong over a pipe."""
    peaks = [0.0] * RING_PARTS
    with staged(options) as stage:
        record: Command = [stage.binary, "record", "--no-ui", "--entries", str(RING_ENTRIES)]
        workload: Command = [stage.compile("restless"), str(options.ring_seconds), "1", "1"]
        command = [*record, "-o", stage.output, "--", *workload]
        start = time.monotonic()
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as recorder:
            while (done := (time.monotonic() - start) / options.ring_seconds) < 1:
                require(recorder.poll() is None, "the recorder ended early")
                part = int(done * RING_PARTS)
                peaks[part] = max(peaks[part], status_mib(recorder.pid, "VmRSS"))
                time.sleep(0.2)
        require(recorder.returncode == 0, f"the recorder exited with {recorder.returncode}")
        report = stage.report()
    samples, names = report["samples"], [function["name"] for function in report["functions"]]
    require("leaf_work" in names, f"leaf_work is not among the functions: {names}")
    require(0 < samples <= RING_ENTRIES, f"the ring held {samples} samples")
    print(f"{samples:,} samples kept of {options.ring_seconds} s")
    print("peak MiB in each tenth:", " ".join(f"{peak:.0f}" for peak in peaks))
    # The ring fills in the first tenth.
    early, late = max(peaks[1:4]), max(peaks[-3:])
    figure = f"{early:.0f} MiB early, {late:.0f} MiB late"
    return verdict(late <= 1.1 * early, figure, "growth under 10%")


def day(_: Options) -> bool:
    """Scripted events stand in for the kernel's, so that a day takes minutes."""
    build = ["cargo", "build", "--release", "--locked", "--quiet", "--package=flamewatch-assemble"]
    target = cached("cargo-target")
    subprocess.check_call([*build, "--example=day", f"--target-dir={target}"], cwd=ROOT)
    rows, met = [], []
    for name, (words, bound) in DAYS.items():
        lines = subprocess.check_output([target / "release/examples/day", "24", *words], text=True)
        hours = [[float(it) for it in line.split()] for line in lines.splitlines()]
        kept, peak, flame, tracks, opening = (max(column) for column in zip(*hours, strict=True))
        times = [f"{it:.0f} ms" for it in (flame, tracks, opening)]
        rows.append([name, f"{kept:,.0f}", f"{hours[11][1]:.0f} MiB", f"{peak:.0f} MiB", *times])
        met.append(verdict(peak <= bound, f"{name}: {peak:.0f} MiB", f"{bound} MiB"))
        met.append(verdict(max(flame, tracks) < 100, f"{name}: answers in {times[:2]}", "100 ms"))
    table(["Recording", "Rows", "At 12 h", "At 24 h", "Flame", "Tracks", "Both, unwatched"], rows)
    return all(met)
