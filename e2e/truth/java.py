"""Java stacks are those that the JVM's own tools find, while javac compiles its own sources.

Flight Recorder runs in the same JVM as the recording. `javap` says which methods each line calls,
and `jstack` where threads wait. The JDKs come from conda-forge, since those hold their sources.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import zipfile
from bisect import bisect
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from software import AS_NOBODY, NOBODY, ROOT, Row

VERSIONS = (17, 25)
SAMPLERS = ("perf", "ptrace")
TOP = 10
ANALYSIS = {f"com.sun.tools.javac.main.JavaCompiler.{it}" for it in ("attribute", "flow")}
MAIN = "com.sun.tools.javac.Main.main"
DAY_MS = 86_400_000
TRUNCATED = "[truncated]"
SETTINGS = """<configuration version="2.0"><event name="jdk.ExecutionSample">
<setting name="enabled">true</setting><setting name="period">2 ms</setting></event></configuration>"""


@dataclass(frozen=True)
class Frame:
    name: str
    line: int
    is_java: bool


# Leaf first.
Stack = tuple[Frame, ...]
Names = tuple[str, ...]


def rows(binary: Path, cache: Path, versions: Iterable[int] = VERSIONS) -> list[Row]:
    found: list[Row] = []
    for version in versions:
        jdk = install(cache, version)
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            with zipfile.ZipFile(jdk / "lib/src.zip") as sources:
                own = [it for it in sources.namelist() if it.startswith("jdk.compiler/com/")]
                sources.extractall(folder, own)
            (folder / "files").write_text("\n".join(it for it in own if it.endswith(".java")))
            (folder / "settings.jfc").write_text(SETTINGS)
            services = folder / "plugin/META-INF/services"
            services.mkdir(parents=True)
            (services / "com.sun.source.util.Plugin").write_text("AnalysisClock")
            plugin = ROOT / "e2e/workloads/AnalysisClock.java"
            subprocess.check_call([jdk / "bin/javac", "-d", folder / "plugin", plugin])
            os.chown(folder, NOBODY, NOBODY)
            for sampler in SAMPLERS:
                cells = [
                    *compiling(binary, jdk, folder, sampler),
                    waiting(binary, jdk, folder, sampler),
                ]
                found += [(f"JDK {version}", sampler, *it) for it in cells]
    return found


def install(cache: Path, version: int) -> Path:
    prefix = cache / f"jdk-{version}"
    if not prefix.exists():
        command = ["micromamba", "create", "--yes", "--quiet", "--channel", "conda-forge"]
        subprocess.check_call(
            [*command, "--prefix", prefix, f"openjdk={version}"], stdout=sys.stderr
        )
    return prefix / "lib/jvm"


def run(folder: Path, *command: str | Path) -> str:
    command = (*AS_NOBODY, "env", f"HOME={folder}", *command)
    return subprocess.check_output(command, cwd=folder, text=True, stderr=subprocess.DEVNULL)


def record(
    binary: Path, folder: Path, metric: str, *arguments: str | Path
) -> dict[str, Counter[Stack]]:
    output = run(folder, binary, "record", "--no-ui", "-o", "own.flamewatch", *arguments)
    (folder / "output").write_text(output)
    run(folder, binary, "convert", "own.flamewatch", "--metric", metric, "-o", "stacks.json")
    return read_stacks(folder / "stacks.json")


def compiling(
    binary: Path, jdk: Path, folder: Path, sampler: str
) -> Iterator[tuple[str, str, str, bool]]:
    javac: list[str | Path] = [
        jdk / "bin/javac",
        "-J-XX:FlightRecorderOptions=stackdepth=2048",
        "-J-XX:StartFlightRecording=filename=own.jfr,settings=settings.jfc",
        *("-processorpath", "plugin", "-Xplugin:AnalysisClock"),
        *("--patch-module", "jdk.compiler=jdk.compiler", "-nowarn", "-d", "classes", "@files"),
    ]
    threads = record(binary, folder, "samples", "--sampler", sampler, "--", *javac)
    stacks = sum(threads.values(), Counter[Stack]())
    in_java = Counter(
        {it: count for it, count in stacks.items() if it[-1].name == TRUNCATED or java_part(it)}
    )
    whole = 100 * sum(n for it, n in in_java.items() if it[-1].name != TRUNCATED) / in_java.total()
    yield (
        "javac: stacks that reach their root",
        "97% or more",
        f"{whole:.1f}% of {in_java.total():,}",
        whole >= 97,
    )

    calls, impossible = check_calls(jdk, stacks)
    value = f"{calls - len(impossible):,}"
    yield (
        "javac: distinct calls that `javap` shows on that line",
        f"{calls:,}",
        value,
        1000 * len(impossible) <= calls,
    )
    for call in impossible:
        print(call, file=sys.stderr)

    # Flight Recorder only samples threads that are in Java code.
    events = flight_recorder_samples(jdk, folder)
    ours, theirs = Counter[Names](), Counter(stack for _, stack in events)
    for stack, count in stacks.items():
        if stack[0].is_java:
            ours[tuple(frame.name for frame in java_part(stack))] += count
    clock = float(re.findall(r"analysis (\S+)", (folder / "output").read_text())[0])
    main = max(threads.values(), key=lambda it: sum(n for s, n in it.items() if java_part(s)))
    analysing = sum(n for stack, n in main.items() if ANALYSIS & {it.name for it in stack})
    share = 100 * analysing / sum(n for stack, n in main.items() if stack[-1].name != TRUNCATED)
    recorded = sum(shares(theirs, None).get(name, 0) for name in ANALYSIS)
    yield (
        "javac: share of analysis, by the thread's own CPU clock",
        f"{clock:.1f}% (JFR: {recorded:.1f}%)",
        f"{share:.1f}%",
        abs(clock - share) <= 3,
    )
    paired = at_the_same_instants(folder / "stacks.json", (time for time, _ in events))
    for kind, depth, sampled, when in (
        ("self", 1, ours, ""),
        ("total", None, ours, ""),
        ("total", None, paired, ", at the instants that it kept"),
    ):
        own, other = shares(sampled, depth), shares(theirs, depth)
        top = {name for side in (own, other) for name in sorted(side, key=side.__getitem__)[-TOP:]}
        worst = max(top, key=lambda name: abs(own.get(name, 0) - other.get(name, 0)))
        pair = other.get(worst, 0), own.get(worst, 0)
        measure = f"javac: {kind} share of the top {TOP} methods, at the widest gap to JFR{when}"
        yield measure, f"{pair[0]:.1f}%", f"{pair[1]:.1f}%", abs(pair[0] - pair[1]) <= 3


def java_part(stack: Stack) -> Stack:
    return tuple(frame for frame in stack if frame.is_java)


def shares(stacks: Counter[Names], depth: int | None) -> dict[str, float]:
    """Of the stacks in the compiler, in percent: those that have each method so near their leaf."""
    counts, total = Counter[str](), 0
    for stack, count in stacks.items():
        if MAIN in stack:
            total += count
            counts.update(dict.fromkeys((it for it in stack[:depth] if not is_hidden(it)), count))
    return {name: 100 * count / total for name, count in counts.items()}


def is_hidden(name: str) -> bool:
    """The JVM's tools leave out the code that it generates for lambdas, switches and method handles."""
    return "$$" in name or name.startswith("java.lang.invoke.")


def flight_recorder_samples(jdk: Path, folder: Path) -> list[tuple[float, Names]]:
    """Those in the compiler, each with its time of day in milliseconds."""
    jfr = ["TZ=UTC", str(jdk / "bin/jfr"), "print", "--stack-depth", "2048", "own.jfr"]
    found = []
    for event in run(folder, *jfr).split("jdk.ExecutionSample {")[1:]:
        hours, minutes, seconds = map(float, re.findall(r"= (\d+):(\d+):([\d.]+)", event)[0])
        stack = tuple(re.findall(r"^    (\S+)\(", event, re.MULTILINE))
        found.append((1000 * (3600 * hours + 60 * minutes + seconds), stack))
    return [it for it in found if MAIN in it[1]]


def at_the_same_instants(path: Path, instants: Iterable[float]) -> Counter[Names]:
    """Our nearest sample to each. Flight Recorder drops many of its own, and not at random."""
    profile = json.loads(path.read_text())
    names = [tuple(frame.name for frame in java_part(it)) for it in stack_table(profile)]
    samples: list[tuple[float, int]] = sorted(
        ((profile["meta"]["startTime"] + time) % DAY_MS, stack)
        for thread in profile["threads"]
        for time, stack in zip(thread["samples"]["time"], thread["samples"]["stack"], strict=True)
        if stack is not None and MAIN in names[stack]
    )

    def nearest(instant: float) -> Names:
        after = bisect(samples, (instant, 0))
        around = samples[max(after - 1, 0) : after + 1]
        return names[min(around, key=lambda it: abs(it[0] - instant))[1]]

    return Counter(map(nearest, instants))


def check_calls(jdk: Path, stacks: Iterable[Stack]) -> tuple[int, list[str]]:
    """Counts the calls that javac's own classes make, and lists those that their line lacks."""
    pairs = {pair for stack in stacks for pair in pairwise(stack)}
    calls = {
        (caller, callee.name.rpartition(".")[2])
        for callee, caller in pairs
        if callee.is_java and caller.name.startswith("com.sun.tools.javac.")
        if not is_hidden(caller.name) and not is_hidden(callee.name)
    }
    classes = sorted({caller.name.rpartition(".")[0] for caller, _ in calls})
    command: list[str | Path] = [jdk / "bin/javap", "-p", "-c", "-l", "--module", "jdk.compiler"]
    known = set(calls_in(subprocess.check_output([*command, *classes], text=True)))
    lacking = [it for it in calls if (it[0].name, it[0].line, it[1]) not in known]
    return len(calls), [f"{caller.name}:{caller.line} -> {callee}" for caller, callee in lacking]


def calls_in(listing: str) -> Iterator[tuple[str, int, str]]:
    """Each method, line and callee's name in the output of `javap`."""
    for text in listing.split("Compiled from")[1:]:
        owner = re.findall(r"(?:class|interface) ([\w.$]+)", text)[0]
        for body in re.split(r"^  (?=\S)", text, flags=re.MULTILINE)[1:]:
            name = next(iter(re.findall(r"([\w.$]+)\(", body.partition("\n")[0])), "<clinit>")
            method = f"{owner}.{'<init>' if name == owner else name}"
            lines = [(int(at), int(line)) for line, at in re.findall(r"line (\d+): (\d+)", body)]
            for at, callee in re.findall(r'(\d+): invoke.*?([\w$<>]+)"?:\(', body):
                yield (
                    method,
                    max((it for it in lines if it[0] <= int(at)), default=(0, 0))[1],
                    callee,
                )


def waiting(binary: Path, jdk: Path, folder: Path, sampler: str) -> tuple[str, str, str, bool]:
    """An idle `jshell` waits for its input, and its threads wait in several other ways."""
    command = [*AS_NOBODY, "env", f"HOME={folder}", f"{jdk}/bin/jshell", "--execution", "local"]
    pipe, quiet = subprocess.PIPE, subprocess.DEVNULL
    with subprocess.Popen(command, cwd=folder, stdin=pipe, stdout=pipe, stderr=quiet) as shell:
        assert shell.stdin
        assert shell.stdout
        shell.stdin.write(b"6 * 7\n")
        shell.stdin.flush()
        next(line for line in shell.stdout if b"42" in line)
        target = ["--sampler", sampler, "-p", str(shell.pid), "--duration", "1"]
        before = thread_dump(jdk, folder, shell.pid)
        ours = record(binary, folder, "blocked", *target)
        still = before.items() & thread_dump(jdk, folder, shell.pid).items()
        shell.kill()
    equal = 0
    for tid, expected in still:
        seen = {
            tuple((it.name, it.line) for it in java_part(stack) if not is_hidden(it.name))
            for stack in ours.get(tid, ())
            if stack[-1].name != TRUNCATED
        }
        equal += expected in seen
    measure = "jshell, attached: waiting threads with the methods and lines of `jstack`"
    return measure, str(len(still)), str(equal), equal == len(still) > 2


def thread_dump(jdk: Path, folder: Path, pid: int) -> dict[str, tuple[tuple[str, int], ...]]:
    """By tid, for the threads that are in Java code."""
    found = {}
    for text in run(folder, jdk / "bin/jstack", str(pid)).split("\n\n"):
        frames = re.findall(r"\tat (\S+)\(.*?(?::(\d+))?\)", text)
        if stack := tuple((name, int(line or 0)) for name, line in frames if not is_hidden(name)):
            found[str(int(re.findall(r"nid=(\w+)", text)[0], 0))] = stack
    return found


def stack_table(profile: dict[str, Any]) -> list[Stack]:
    shared = profile["shared"]
    frames, functions, table = shared["frameTable"], shared["funcTable"], shared["stackTable"]
    stacks: list[Stack] = []
    for prefix, frame in zip(table["prefix"], table["frame"], strict=True):
        function = frames["func"][frame]
        name = shared["stringArray"][functions["name"][function]]
        is_java = functions["resource"][function] < 0 and "." in name
        own = Frame(name, frames["line"][frame] or 0, is_java)
        stacks.append((own, *(() if prefix is None else stacks[prefix])))
    return stacks


def read_stacks(path: Path) -> dict[str, Counter[Stack]]:
    """By tid, from a file of the Firefox Profiler. Time that has no stack is left out."""
    profile = json.loads(path.read_text())
    stacks = stack_table(profile)
    found: dict[str, Counter[Stack]] = {}
    for thread in profile["threads"]:
        sampled = Counter(it for it in thread["samples"]["stack"] if it is not None)
        own_stacks = found.setdefault(str(thread["tid"]), Counter())
        for index, count in sampled.items():
            if not stacks[index][0].name.endswith(("no stack]", "exits]")):
                own_stacks[stacks[index]] += count
    return found
