"""Whether `diff` finds a planted slowdown in real recordings, and how often it cries wolf."""

import json
import random
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from measure import WORKLOADS, Options, require, table, verdict

RUNS = 20
SIDE = 5
SPLITS = 200
ROUNDS = "60"
BUILDS = {"plain": "6 * unit", "slowed": "66 * unit / 10"}
GATE_PERCENT = 2
GATE_TRIPPED = 3


def compile_split(folder: Path, name: str, steps: str) -> Path:
    """split.c does fixed work, so more steps in phase_sixty are more time there alone."""
    source = (WORKLOADS / "split.c").read_text()
    require(source.count("6 * unit") == 1, "split.c no longer gives phase_sixty `6 * unit` steps")
    program = folder / f"{name}.out"
    flags = ["-O2", "-g", "-fomit-frame-pointer", "-pthread", "-x", "c", "-", "-o", str(program)]
    subprocess.run(["cc", *flags], input=source.replace("6 * unit", steps), text=True, check=True)
    return program


def record(options: Options, program: Path, folder: Path) -> None:
    command = [str(options.binary), "record", "--runs", "1", "--append", "-o", str(folder)]
    subprocess.run([*command, "--", str(program), ROUNDS], stderr=subprocess.DEVNULL, check=True)


def compare(options: Options, before: Sequence[Path], after: Sequence[Path]) -> dict[str, Any]:
    """At a limit of 0, so that the test alone holds the gate."""
    with tempfile.TemporaryDirectory() as scratch:
        sides = [Path(scratch, "before"), Path(scratch, "after")]
        for side, runs in zip(sides, (before, after), strict=True):
            side.mkdir()
            for run in runs:
                (side / run.name).symlink_to(run)
        command = [str(options.binary), "diff", *map(str, sides), "--json", "--fail-above", "0"]
        done = subprocess.run(command, capture_output=True, check=False)
    require(done.returncode in (0, GATE_TRIPPED), done.stderr.decode())
    diff: dict[str, Any] = json.loads(done.stdout)
    require(diff["failed"] == (done.returncode == GATE_TRIPPED), "the status belies the JSON")
    return diff


def names_the_slowdown(diff: dict[str, Any]) -> bool:
    top = diff["functions"][0]
    is_over = 100 * top["change"] > GATE_PERCENT * diff["before"]
    return bool(top["name"] == "phase_sixty" and top["significant"] and is_over)


def record_both_builds(options: Options, folder: Path) -> None:
    """They take turns, so that a drift of the machine reaches both alike."""
    programs = {name: compile_split(folder, name, steps) for name, steps in BUILDS.items()}
    for _ in range(RUNS):
        for name, program in programs.items():
            record(options, program, folder / name)


def judge(options: Options, folder: Path) -> bool:
    choose = random.Random(1).sample
    plain, slowed = (sorted((folder / name).iterdir()) for name in BUILDS)

    def false_alarms(side: int) -> float:
        splits = (choose(plain, 2 * side) for _ in range(SPLITS))
        diffs = (compare(options, runs[:side], runs[side:]) for runs in splits)
        return sum(bool(diff["failed"]) for diff in diffs) / SPLITS

    def finds(side: int) -> float:
        pairs = ((choose(plain, side), choose(slowed, side)) for _ in range(SPLITS))
        return sum(names_the_slowdown(compare(options, *pair)) for pair in pairs) / SPLITS

    top = compare(options, plain, slowed)["functions"][0]
    sides = (f"{top[side]:.0f} ± {top[f'{side}_deviation']:.0f}" for side in ("before", "after"))
    print(f"Samples of {top['name']} in a run: {' and '.join(sides)}", flush=True)
    rates = {side: (false_alarms(side), finds(side)) for side in (1, 3, SIDE)}
    rows = ([str(side), f"{false:.1%}", f"{found:.1%}"] for side, (false, found) in rates.items())
    table(["Runs a side", "False alarms", "Slowdown named"], rows)
    false, found = rates[SIDE]
    is_calm = verdict(false < 0.05, f"{false:.1%} false alarms at {SIDE} runs a side", "under 5%")
    return verdict(found >= 0.8, f"named in {found:.1%}", "80% or more") and is_calm


def gate(options: Options) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        record_both_builds(options, Path(scratch))
        return judge(options, Path(scratch))
