"""Stacks of real software are those that elfutils finds, and reach their root.

To give both tools the same stop, the program is stopped at a random instant and `eu-stack` reads
its busy thread. The next instruction is then replaced with a jump to itself, so that the thread
runs without moving while flamewatch samples it. That takes elfutils, OpenSSL, python3-venv and a
Rust toolchain, on x86-64.
"""

import json
import os
import random
import re
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from software import AS_NOBODY, ROOT, Row, crate, nobodys_folder, numpy_python, rust_toolchain

SAMPLERS = ("perf", "ptrace")
JUMP_TO_ITSELF = b"\xeb\xfe"
NUMPY_WORK = """
import sys, time, numpy
values, end = numpy.random.rand(400, 400), time.process_time() + float(sys.argv[1])
while time.process_time() < end:
    numpy.sort(values), numpy.exp(values), numpy.sin(values), numpy.fft.fft(values), values @ values
"""
Command = Sequence[str | Path]
# Leaf first: the name of each frame's binary, and its address there.
Stack = tuple[tuple[str, int], ...]
TRUNCATED = ("[truncated]", 0)


@dataclass(frozen=True)
class Program:
    name: str
    command: Command
    # The longest time for which it runs between two stops, in seconds.
    stride: float


@dataclass(frozen=True)
class Bench:
    binary: Path
    # It belongs to the user who runs the programs.
    folder: Path
    path: str

    def start(self, command: Command) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            [*AS_NOBODY, *command],
            cwd=self.folder,
            env={"PATH": self.path, "HOME": str(self.folder), "OPENBLAS_NUM_THREADS": "1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )

    def save(self, sampler: str, name: str, target: Command) -> None:
        options = ["--no-ui", "--sampler", sampler, "-o", name]
        (self.folder / name).unlink(missing_ok=True)
        if status := self.start([self.binary, "record", *options, *target]).wait():
            raise RuntimeError(f"Recording {target} failed with status {status}.")

    def record(self, sampler: str, target: Command) -> dict[int, Counter[Stack]]:
        """The number of samples of each stack, by thread."""
        self.save(sampler, "stacks.json", target)
        return read_stacks(self.folder / "stacks.json")


def rows(binary: Path, cache: Path, stops: int = 12) -> list[Row]:
    """An ordinary user must be able to read the binary and the cache."""
    python, toolchain, manifest = numpy_python(cache), rust_toolchain(cache), rust_package(cache)
    openssl = "openssl speed -seconds {} -bytes 16384 sha256 sha512 aes-128-cbc rsa2048 ecdsap256"
    rustc: Command = ["rustc", "--edition=2021", "--crate-type=lib", "--emit=metadata"]
    stopped = [
        Program("OpenSSL", openssl.format(1).split(), 1.0),
        Program("numpy", [python, "-c", NUMPY_WORK, "600"], 0.3),
        Program("rustc", [*rustc, crate(cache, "regex-syntax") / "src/lib.rs"], 0.15),
    ]
    cargo = "rm -rf target; cargo {} --offline --manifest-path {} --target-dir target"
    recorded: dict[str, Command] = {
        "OpenSSL": openssl.format(1).split(),
        "numpy": [python, "-c", NUMPY_WORK, "2"],
        "cargo check": ["sh", "-c", cargo.format("check", manifest)],
        "cargo build": ["sh", "-c", cargo.format("build", manifest)],
    }
    with nobodys_folder() as folder:
        bench = Bench(binary, folder, f"{toolchain}/bin:/usr/bin:/bin")
        found = [row for program in stopped for row in same_stops(bench, program, stops)]
        found += [whole_share(bench, *it, by) for it in recorded.items() for by in SAMPLERS]
        return found + [right_share(bench, sampler) for sampler in SAMPLERS]


def right_share(bench: Bench, sampler: str) -> Row:
    """Two deep recursions with one layout take turns. Each has its own caller and its own leaf."""
    source, program = ROOT / "e2e/workloads/stacks.c", bench.folder / "twins"
    subprocess.check_call(["cc", "-O2", "-g", "-pthread", source, "-o", program])
    stacks = Counter[str]()
    for turn_us in (100, 300, 1000, 3000, 10_000, 30_000, 250_000):
        bench.save(sampler, "twins.folded", ["--", program, "twins", "2000", str(turn_us)])
        for line in (bench.folder / "twins.folded").read_text().splitlines():
            stack, weight = line.rsplit(" ", 1)
            stacks[stack] += int(weight)

    def count(*pairs: tuple[str, str]) -> int:
        found = ((stack.split(";"), weight) for stack, weight in stacks.items())
        return sum(weight for names, weight in found if any({*it} <= {*names} for it in pairs))

    right = count(("left", "in_left"), ("right", "in_right"))
    whole = right + count(("left", "in_right"), ("right", "in_left"))
    share = 100 * right / max(whole, 1)
    value = f"{share:.1f}% of {whole:,}; {100 - 100 * whole / stacks.total():.0f}% are marked"
    return (
        "Two recursions",
        sampler,
        "Whole stacks that are right",
        "99% or more",
        value,
        share >= 99,
    )


def whole_share(bench: Bench, name: str, command: Command, sampler: str) -> Row:
    stacks = sum(bench.record(sampler, ["--", *command]).values(), Counter[Stack]())
    whole = sum(count for stack, count in stacks.items() if TRUNCATED not in stack)
    share = 100 * whole / max(stacks.total(), 1)
    value = f"{share:.1f}% of {stacks.total():,}"
    return name, sampler, "Stacks that reach their root", "90% or more", value, share >= 90


def same_stops(bench: Bench, program: Program, stops: int) -> Iterator[Row]:
    outcomes = {sampler: Counter[str]() for sampler in SAMPLERS}
    process, done = bench.start(program.command), 0
    try:
        for _ in range(10 * stops):
            if process.poll() is not None:
                process = bench.start(program.command)
            time.sleep(program.stride * random.uniform(0.3, 1))
            with held_in_place(process) as stop:
                if stop is None:
                    continue
                tid, expected = stop
                # elfutils shows an interpreter's native frames, which Python's own would replace.
                target = ["-p", str(process.pid), "--duration", "0.3", "--no-features", "jit"]
                seen = {it: bench.record(it, target).get(tid, Counter()) for it in SAMPLERS}
            # A thread that was on its way to sleep gives no samples.
            if all(seen.values()):
                for sampler, stacks in seen.items():
                    outcomes[sampler][compare(expected, stacks)] += 1
                done += 1
            if done == stops:
                break
    finally:
        process.kill()
        process.wait()
    for sampler, counts in outcomes.items():
        value = ", ".join(f"{count} {outcome}" for outcome, count in counts.most_common())
        holds = done == stops and not counts["different"] and counts["marked"] * 10 <= stops
        measure = "Stacks at the same stops as `eu-stack`"
        yield program.name, sampler, measure, f"{done} stacks", value, holds


def compare(expected: Stack, stacks: Counter[Stack]) -> str:
    """Every sample must be true. The commonest says whether the stop's stack is whole."""
    for stack in stacks:
        ours = tuple(frame for frame in stack if frame != TRUNCATED)
        is_false_root = ours == stack and len(ours) < len(expected)
        if ours[: len(expected)] != expected[: len(ours)] or is_false_root:
            return "different"
    [(commonest, _)] = stacks.most_common(1)
    if TRUNCATED in commonest:
        return "marked"
    return "equal" if commonest == expected else "whole where `eu-stack` gives up"


@contextmanager
def held_in_place(process: subprocess.Popen[bytes]) -> Iterator[tuple[int, Stack] | None]:
    """Gives a thread that was running and its stack, and keeps it running on the spot."""
    running = [tid for tid, state in states(process.pid).items() if state == "R"]
    stop(process)
    stacks = elfutils_stacks(process.pid) if running and process.poll() is None else {}
    tid = next((tid for tid in running if tid in stacks), None)
    if tid is None:
        process.send_signal(signal.SIGCONT)
        yield None
        return
    pc, stack = stacks[tid]
    with open(f"/proc/{process.pid}/mem", "r+b", buffering=0) as memory:
        original = os.pread(memory.fileno(), len(JUMP_TO_ITSELF), pc)
        # The kernel gives the process a copy of the page, so the file stays as it is.
        os.pwrite(memory.fileno(), JUMP_TO_ITSELF, pc)
        process.send_signal(signal.SIGCONT)
        yield tid, stack
        stop(process)
        if process.poll() is None:
            os.pwrite(memory.fileno(), original, pc)
        process.send_signal(signal.SIGCONT)


def stop(process: subprocess.Popen[bytes]) -> None:
    process.send_signal(signal.SIGSTOP)
    while not set(states(process.pid).values()) <= {"T", "Z"}:
        time.sleep(0.002)


def states(pid: int) -> dict[int, str]:
    found = {}
    for stat in Path(f"/proc/{pid}/task").glob("*/stat"):
        try:
            found[int(stat.parent.name)] = stat.read_text().rpartition(")")[2].split()[0]
        except OSError:
            continue
    return found


def elfutils_stacks(pid: int) -> dict[int, tuple[int, Stack]]:
    """By thread, its pc and its stack."""
    command = ["eu-stack", "-q", "-n", "0", "-p", str(pid)]
    environment = {**os.environ, "DEBUGINFOD_URLS": ""}
    output = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    maps = Path(f"/proc/{pid}/maps").read_text()
    mapped = re.findall(r"^(\w+)-(\w+) .* ([/\[]\S+)$", maps, re.MULTILINE)
    spans = [(range(int(start, 16), int(end, 16)), Path(path).name) for start, end, path in mapped]
    bases = {name: span.start for span, name in reversed(spans)}
    found = {}
    for thread in output.stdout.split("TID ")[1:]:
        pcs = [int(pc, 16) for pc in re.findall(r"#\d+ +0x(\w+)", thread)]
        stack = []
        for address in pcs[:1] + [pc - 1 for pc in pcs[1:]]:
            name = next((name for span, name in spans if address in span), None)
            # Where it has no unwind entry it tries the frame pointer, and may end up anywhere.
            if name is None:
                break
            stack.append((name, address - bases[name]))
        if stack:
            found[int(thread.partition(":")[0])] = pcs[0], tuple(stack)
    return found


def read_stacks(path: Path) -> dict[int, Counter[Stack]]:
    """From a file of the Firefox Profiler. Inline frames and the kernel are left out."""
    profile = json.loads(path.read_text())
    shared = profile["shared"]
    frames, functions = shared["frameTable"], shared["funcTable"]
    stacks: list[Stack] = []
    table = shared["stackTable"]
    for prefix, frame in zip(table["prefix"], table["frame"], strict=True):
        function, callers = frames["func"][frame], () if prefix is None else stacks[prefix]
        resource = functions["resource"][function]
        library = None if resource < 0 else shared["resourceTable"]["lib"][resource]
        if shared["stringArray"][functions["name"][function]] == TRUNCATED[0]:
            callers = (TRUNCATED, *callers)
        elif library is not None and frames["inlineDepth"][frame] == 0:
            library = profile["libs"][library]
            if library["name"] != "[kernel]":
                callers = ((library["name"], frames["address"][frame]), *callers)
        stacks.append(callers)
    found: dict[int, Counter[Stack]] = {}
    for thread in profile["threads"]:
        sampled = (stacks[it] for it in thread["samples"]["stack"] if it is not None)
        found.setdefault(int(thread["tid"]), Counter()).update(it for it in sampled if it)
    return found


def rust_package(cache: Path) -> Path:
    """A program that depends on a real crate. Gives its manifest."""
    folder, dependency = cache / "package", crate(cache, "regex-syntax")
    (folder / "src").mkdir(parents=True, exist_ok=True)
    (folder / "src/main.rs").write_text('fn main() { drop(regex_syntax::parse("a+")) }\n')
    (folder / "Cargo.toml").write_text(
        '[workspace]\n[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n'
        f'[dependencies]\nregex-syntax = {{ path = "{dependency}" }}\n'
    )
    subprocess.run(["cargo", "generate-lockfile", "--quiet", "--offline"], cwd=folder, check=True)
    return folder / "Cargo.toml"
