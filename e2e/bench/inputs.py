"""Files to open, and the truth about each. They are made once and cached."""

import json
import random
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from multiprocessing import Process
from pathlib import Path

from measure import WORKLOADS, cached, require

SIZES = [100_000, 1_000_000, 10_000_000]
# Of each sample in perf script text and speedscope files, in nanoseconds.
PERIOD = 1_000_000
REAL_PERIOD = 200_000


@dataclass(frozen=True)
class Input:
    path: Path
    form: str
    # Samples, or a Chrome trace's slices.
    count: int
    # Empty for a real tool's file, of which only the count is known.
    top_function: str
    # In samples, or for a Chrome trace or a speedscope file in nanoseconds.
    top_self: int


def with_truth(path: Path) -> Input:
    truth = json.loads(truth_path(path).read_text())
    count = truth.get("samples") or truth["slices"]
    top_self = truth.get("top_self_samples") or 1000 * truth["top_self_us"]
    top_self *= PERIOD if truth["format"] == "speedscope" else 1
    return Input(path, truth["format"], count, truth["top_self"], top_self)


def truth_path(path: Path) -> Path:
    """It is written last, so it also says that the input is whole."""
    return path.with_name(f"{path.name}.truth")


def generated(form: str, count: int) -> Input:
    path = cached(f"{form}-{count}")
    if not (path.exists() and truth_path(path).exists()):
        generator = [sys.executable, str(WORKLOADS / "gen_profile.py")]
        truth_path(path).write_bytes(subprocess.check_output([*generator, form, str(count), path]))
    return with_truth(path)


def with_runtime(source: Input) -> Input:
    """A copy in which about a fifth of the functions belong to an executor, so that they fold."""
    path = cached(f"{source.path.name}.runtime")
    if not path.exists():
        names = rb'"(?=(scheduler|pool|channel|session|socket)::)'
        path.write_bytes(re.sub(names, b'"tokio::runtime::', source.path.read_bytes()))
    return replace(source, path=path)


def converted(binary: Path, source: Input, form: str, to: str) -> Input:
    """For formats that the generator does not write. Made again for each new binary."""
    path = cached(f"{source.path.name}.{form}")
    if not path.exists() or path.stat().st_mtime < binary.stat().st_mtime:
        subprocess.check_call([binary, "convert", source.path, "--to", to, "-o", path])
    return replace(source, path=path, form=form)


def hundred_million(binary: Path, name: str) -> Input:
    """Saved by this binary: ten million samples ten times over, at uneven times."""
    source = converted(binary, generated("gecko", SIZES[-1]), "processed", "firefox")
    text, path = cached("hundred-million.json"), cached(f"hundred-million-{name}.flamewatch")
    if not text.exists():
        in_own_process(write_repeated, source.path, text)
    if not path.exists() or path.stat().st_mtime < binary.stat().st_mtime:
        subprocess.check_call([binary, "convert", text, "-o", path])
    return replace(source, path=path, count=10 * source.count, top_self=10 * source.top_self)


def write_repeated(source: Path, path: Path) -> None:
    rng = random.Random(1)
    parts = re.split(rb'"length":\d+,"stack":\[([^]]*)\],"time":\[[^]]*\]', source.read_bytes())
    with path.open("wb") as out:
        for before, stacks in zip(parts[::2], parts[1::2], strict=False):
            deltas = b",".join(b"%.4f" % rng.gauss(1, 0.02) for _ in range(stacks.count(b",") + 1))
            columns = tuple(b",".join([column] * 10) for column in (stacks, deltas))
            out.write(before + b'"stack":[%s],"timeDeltas":[%s]' % columns)
        out.write(parts[-1])


def in_own_process(write: Callable[..., None], source: object, path: Path) -> None:
    """This process's peak memory is the floor of each command's."""
    writer = Process(target=write, args=(source, path))
    writer.start()
    writer.join()
    require(writer.exitcode == 0, f"{path} could not be written")


# Some of a file's text, and the leaf function and the number of the samples in it.
Pieces = Iterator[tuple[str, str, int]]


def deep_stacks(rng: random.Random) -> Pieces:
    stack = [f"level_{rng.randrange(500)}" for _ in range(10_000)]
    for _ in range(1000):
        kept = rng.randrange(8000, 10_000)
        stack[kept:] = (f"level_{rng.randrange(500)}" for _ in range(kept, 10_000))
        count = rng.randrange(1, 200)
        yield f"{';'.join(stack)} {count}\n", stack[-1], count


def many_functions(rng: random.Random) -> Pieces:
    for number in range(1_000_000):
        module = f"module_{rng.randrange(1000)}"
        leaf, count = f"{module}::function_{number}", 1000 if number == 500_000 else 1
        yield f"main;{module}::run;{leaf} {count}\n", leaf, count


def perf_sample(number: int, thread: int, frames: list[tuple[int, int]]) -> tuple[str, str, int]:
    """Each frame is a function's number and an offset in it, leaf first."""
    header = f"worker-{thread} 1000/{1000 + thread} {100 + number / 1e4:.6f}: {PERIOD} cpu-clock:"
    lines = (
        f"\t{0x400000 + (function << 12) + offset:16x} app::Component{function}::handle_request"
        f"+{offset:#x} (/usr/bin/app)\n"
        for function, offset in frames
    )
    return f"{header}\n{''.join(lines)}\n", f"app::Component{frames[0][0]}::handle_request", 1


def many_threads(rng: random.Random) -> Pieces:
    for number in range(500_000):
        leaf = 100 + int(rng.expovariate(0.1))
        callers = [(function, 16) for function in (10 + rng.randrange(50), 3, 2, 1, 0)]
        yield perf_sample(number, rng.randrange(2000), [(leaf, 16), *callers])


def varied_chains(rng: random.Random) -> Pieces:
    """Each sample has new callers near its leaf, so that no call chain repeats."""
    callers = [(rng.randrange(5000), 16) for _ in range(35)]
    for number in range(100_000):
        fresh = min(3 + int(rng.expovariate(0.25)), 34)
        callers[:fresh] = ((rng.randrange(5000), 16) for _ in range(fresh))
        leaf = (int(rng.expovariate(0.02)), rng.randrange(256))
        yield perf_sample(number, number % 16, [leaf, *callers])


@dataclass(frozen=True)
class Shape:
    label: str
    form: str
    pieces: Callable[[random.Random], Pieces]


SHAPES = {
    "deep": Shape("Stacks 10,000 deep", "folded", deep_stacks),
    "functions": Shape("A million functions", "folded", many_functions),
    "threads": Shape("2,000 threads", "perf-script", many_threads),
    "varied": Shape("No call chain repeats", "perf-script", varied_chains),
}


def shaped(name: str) -> Input:
    path = cached(f"shape-{name}")
    if not (path.exists() and truth_path(path).exists()):
        in_own_process(write_shape, SHAPES[name], path)
    return with_truth(path)


def write_shape(shape: Shape, path: Path) -> None:
    weights: Counter[str] = Counter()
    with path.open("w") as out:
        for text, leaf, count in shape.pieces(random.Random(1)):
            out.write(text)
            weights[leaf] += count
    [(top, weight)] = weights.most_common(1)
    truth = {
        "format": shape.form,
        "samples": weights.total(),
        "top_self": top,
        "top_self_samples": weight,
    }
    truth_path(path).write_text(json.dumps(truth))
