"""How fast, and in how much memory, a large file is read."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from measure import WORKLOADS, Cost, Options, cached, measure, median, require, verdict

INFERNO_VERSION = "0.12.8"
# inferno weighs each sample by its period, which the generator sets to this.
PERIOD = 1_000_000


@dataclass(frozen=True)
class Input:
    path: Path
    samples: int
    top_function: str
    top_samples: int


def generate(form: str, samples: int) -> Input:
    path, truth_path = cached(f"{form}-{samples}"), cached(f"{form}-{samples}.truth")
    if not (path.exists() and truth_path.exists()):
        generator = [sys.executable, str(WORKLOADS / "gen_profile.py")]
        truth_path.write_bytes(subprocess.check_output([*generator, form, str(samples), path]))
    truth = json.loads(truth_path.read_text())
    print(f"{samples:,} samples, {path.stat().st_size / 1e6:.0f} MB", flush=True)
    return Input(path, truth["samples"], truth["top_self"], truth["top_self_samples"])


def install_inferno() -> Path:
    root = cached(f"inferno-{INFERNO_VERSION}")
    program = root / "bin/inferno-collapse-perf"
    if not program.exists():
        package = f"inferno@{INFERNO_VERSION}"
        subprocess.check_call(["cargo", "install", package, "--bin", program.name, "--root", root])
    return program


def run_report(options: Options, path: Path, truth: Input) -> Cost:
    output = cached("report.json")
    cost = measure([options.binary, "report", "--json", path], output)
    report = json.loads(output.read_text())
    found = (report["samples"], report["functions"][0]["name"], report["functions"][0]["self"])
    expected = (truth.samples, truth.top_function, truth.top_samples)
    require(found == expected, f"flamewatch found {found}, and the truth is {expected}")
    return cost


def run_inferno(program: Path, truth: Input) -> Cost:
    output = cached("inferno.folded")
    cost = measure([program, truth.path], output)
    # It rewrites names, so only its total can be checked.
    with output.open() as lines:
        weight = sum(int(line.rpartition(" ")[2]) for line in lines)
    require(weight == truth.samples * PERIOD, f"inferno's weights add up to {weight}")
    return cost


def perf_script(options: Options) -> bool:
    inferno, given = install_inferno(), generate("perf-script", 100_000)
    # In turns, so that drift hits both. The first round only warms the page cache.
    rounds = [
        (run_report(options, given.path, given), run_inferno(inferno, given))
        for _ in range(options.runs + 1)
    ][1:]
    ours, theirs = median([pair[0] for pair in rounds]), median([pair[1] for pair in rounds])
    print(f"flamewatch report      {ours}\ninferno-collapse-perf  {theirs}")
    speed, memory = theirs.seconds / ours.seconds, ours.peak_mib / theirs.peak_mib
    figure = f"{speed:.1f} times inferno's speed, in {memory:.0%} of its memory"
    return verdict(speed > 1, figure, "faster than inferno")


def gecko(options: Options) -> bool:
    given, saved = generate("gecko", 1_000_000), cached("gecko.flamewatch")
    subprocess.check_call([options.binary, "convert", given.path, "-o", saved])
    ours, reopened = (
        median([run_report(options, path, given) for _ in range(options.runs)])
        for path in (given.path, saved)
    )
    print(f"flamewatch report      {ours}")
    print(f"saved as .flamewatch   {reopened}  ({saved.stat().st_size / 1e6:.1f} MB)")
    return verdict(ours.peak_mib < 250, f"{ours.peak_mib:.0f} MiB", "under 250 MiB")
