#!/usr/bin/env python3
"""Measure flamewatch beside its peers, and check its answers. Exits with 1 if a target is missed.

Run it on an idle Linux machine, with a release binary. Inputs and peers are kept in the user's
cache folder, under flamewatch/bench.
"""

import argparse
import os
import platform
import sys
import time
from collections.abc import Callable
from pathlib import Path

import allocating
import browser
import comparing
import heaptrack
import inputs
import labels
import opening
import perf_data
import python
import real
import recording
import terminal
import waiting
from measure import ROOT, Options

BENCHMARKS: dict[str, Callable[[Options], bool]] = {
    "formats": opening.formats,
    "reopening": opening.reopening,
    "shapes": opening.shapes,
    "real-files": real.files,
    "cores": opening.cores,
    "views": terminal.views,
    "perf-data": perf_data.with_dwarf_stacks,
    "heaptrack": heaptrack.reading,
    "start-up": browser.start_up,
    "first-paint": browser.first_paint,
    "folding": browser.folding,
    "interactions": browser.interactions,
    "smoothness": browser.smoothness,
    "hundred-million": browser.hundred_million,
    "live-delay": browser.live_delay,
    "overhead": recording.overhead,
    "cargo-build": recording.cargo_build,
    "lost-samples": recording.lost_samples,
    "ping-pong": recording.ping_pong,
    "ring": recording.ring,
    "day": recording.day,
    "python": python.slowdown,
    "memory": allocating.overhead,
    "waiting": waiting.default_cost,
    "labels": labels.push_and_pop,
    "gate": comparing.gate,
}


def positive(text: str) -> int:
    number = int(text)
    if number < 1:
        raise argparse.ArgumentTypeError("it must be 1 or more")
    return number


def describe_machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    model = next(models, platform.machine())
    cores, load = len(os.sched_getaffinity(0)), os.getloadavg()[0]
    return f"{model}, {cores} cores, Linux {platform.release()}, load {load:.1f}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(BENCHMARKS)}")
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/flamewatch")
    parser.add_argument("--released", type=Path, help="a build of the last release, to compare")
    parser.add_argument("--runs", type=positive, default=3, help="runs behind each median (3)")
    parser.add_argument("--ring-seconds", type=positive, default=300, help="length of ring (300)")
    parser.add_argument("--live-seconds", type=positive, default=60, help="of live-delay (60)")
    parser.add_argument("--peer-seconds", type=positive, default=45, help="a peer's limit (45)")
    parser.add_argument(
        "--largest",
        type=int,
        choices=inputs.SIZES,
        default=inputs.SIZES[-1],
        help="leave out inputs with more samples than this",
    )
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in BENCHMARKS]:
        parser.error(f"there is no benchmark {unknown[0]!r}; choose from {', '.join(BENCHMARKS)}")
    if not arguments.binary.is_file():
        parser.error(f"{arguments.binary} is missing; run `cargo build --release` or pass --binary")

    options = Options(
        binary=arguments.binary.resolve(),
        released=arguments.released and arguments.released.resolve(),
        runs=arguments.runs,
        ring_seconds=arguments.ring_seconds,
        live_seconds=arguments.live_seconds,
        peer_seconds=arguments.peer_seconds,
        largest=arguments.largest,
    )
    print(describe_machine())
    missed = []
    for name in arguments.names or BENCHMARKS:
        print(f"\n## {name}", flush=True)
        start = time.monotonic()
        if not BENCHMARKS[name](options):
            missed.append(name)
        print(f"({name} took {time.monotonic() - start:.0f} s)")
    print(f"\nMissed: {', '.join(missed)}" if missed else "\nEvery target was met.")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
