"""Records a command with flamewatch or with perf, and takes what that cost apart from its target."""

import json
import os
import resource
import select
import shutil
import signal
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import peers
from measure import WORKLOADS, Command, Cost, Options, measure, require

AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
# The target prints its pid, so that the moment of its exit can be taken.
TELLING_ITS_PID = ["sh", "-c", 'echo $$; exec "$@" >/dev/null 2>&1', "sh"]
MEMORY_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Setup:
    rate: int = 1000
    dashboard: bool = False
    small_rings: bool = False
    # Else root becomes `nobody`, since root gets a higher priority and any size of ring.
    as_caller: bool = False

    def __str__(self) -> str:
        notes = {
            "dashboard open": self.dashboard,
            "512 KiB rings": self.small_rings,
            "as root": self.as_caller and os.geteuid() == 0,
        }
        return ", ".join([f"{self.rate // 1000} kHz", *(note for note in notes if notes[note])])

    def wrapper(self) -> list[str]:
        # On top of the 516 KiB for each CPU that every user may lock.
        limit = ["prlimit", f"--memlock={(os.cpu_count() or 1) * 512 << 10}"]
        is_root = os.geteuid() == 0 and not self.as_caller
        return (limit if self.small_rings else []) + (AS_NOBODY if is_root else [])


@dataclass(frozen=True)
class Spent:
    cpu_seconds: float
    target_cpu_seconds: float
    peak_mib: float
    # From the target's exit until the names are in a file.
    seconds_to_names: float

    @property
    def share(self) -> float:
        return self.cpu_seconds / self.target_cpu_seconds


@dataclass(frozen=True)
class Recorded:
    spent: Spent
    samples: int
    # By kind, as flamewatch names them.
    warnings: Counter[str]
    # By function, the samples in it and below it. For perf, only those in it.
    totals: Counter[str]

    @property
    def lost_share(self) -> float:
        return self.warnings["lost_samples"] / (self.samples + self.warnings["lost_samples"])


class Stage:
    """A folder that `nobody` can use, with a copy of the binary."""

    def __init__(self, options: Options, folder: Path) -> None:
        folder.chmod(0o777)
        self.folder = folder
        self.binary = Path(shutil.copy(options.binary, folder / "flamewatch"))
        self.output = folder / "recording"

    def compile(self, workload: str) -> Path:
        source, program = WORKLOADS / f"{workload}.c", self.folder / workload
        flags = ["-O2", "-g", "-fomit-frame-pointer", "-pthread"]
        subprocess.check_call(["cc", *flags, source, "-o", program])
        return program

    def report(self, *options: str) -> Any:
        command: Command = [self.binary, "report", "--json", "--top", "0", *options, self.output]
        return json.loads(subprocess.check_output(command))

    def flamewatch(self, setup: Setup, target: Command) -> Recorded:
        face = ["--no-open", "--port", "0"] if setup.dashboard else ["--no-ui"]
        record: Command = [self.binary, "record", *face, "--rate", str(setup.rate)]
        spent = self.run(setup, record, target)
        report = self.report()
        totals: Counter[str] = Counter()
        for function in report["functions"]:
            totals[function["name"]] += function["total"]
        warnings = Counter({warning["kind"]: warning["count"] for warning in report["warnings"]})
        return Recorded(spent, report["samples"], warnings, totals)

    def perf_record(self, setup: Setup, target: Command) -> Spent:
        """With perf's defaults for DWARF stacks, which copy 8 KiB where flamewatch copies 48."""
        record = [peers.perf(), "record", "-e", "cpu-clock", "-F", str(setup.rate)]
        record += ["--call-graph", "dwarf", "--no-buildid-cache"]
        record += [] if setup.as_caller else ["--user-callchains"]
        return self.run(setup, record, target)

    def perf_script(self, options: Sequence[str]) -> tuple[Cost, Counter[str], int]:
        """Its cost, the samples by their innermost function, and how many were lost."""
        text = self.folder / "perf.txt"
        script: Command = ["perf", "script", "-f", "--show-lost-events", "-i", self.output]
        return measure([*script, "-F", "tid,ip,sym", *options], text), *read_perf_script(text)

    def perf(self, setup: Setup, target: Command, script_options: Sequence[str] = ()) -> Recorded:
        spent = self.perf_record(setup, target)
        naming, leaves, lost = self.perf_script(script_options)
        both = Spent(
            spent.cpu_seconds + naming.cpu_seconds,
            spent.target_cpu_seconds,
            max(spent.peak_mib, naming.peak_mib),
            spent.seconds_to_names + naming.seconds,
        )
        return Recorded(both, leaves.total(), Counter(lost_samples=lost), leaves)

    def run(self, setup: Setup, record: Command, target: Command) -> Spent:
        self.output.unlink(missing_ok=True)
        command = [*setup.wrapper(), *record, "-o", self.output, "--", *TELLING_ITS_PID, *target]
        homes = dict.fromkeys(
            ["HOME", "TMPDIR", "XDG_DATA_HOME", "XDG_RUNTIME_DIR"], str(self.folder)
        )
        with ExitStack() as stack:
            browser = stack.enter_context(chromium()) if setup.dashboard else None
            recorder = subprocess.Popen(
                command,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                cwd=self.folder,
                env=os.environ | ({} if setup.as_caller else homes),
            )
            stack.enter_context(recorder)
            stack.callback(recorder.terminate)
            assert recorder.stdout and recorder.stderr
            if not (pid := recorder.stdout.readline()):
                require(False, f"{record[0]} did not start: {recorder.stderr.read()}")
            if browser:
                print(recorder.stderr.readline(), end="", file=browser, flush=True)

            peak = peak_mib_until_exit(recorder.pid, int(pid))
            exited = time.perf_counter()
            if browser:
                any(line.startswith("Saved") for line in recorder.stderr)
            else:
                os.waitid(os.P_PID, recorder.pid, os.WEXITED | os.WNOWAIT)
            seconds_to_names = time.perf_counter() - exited
            if browser:
                recorder.send_signal(signal.SIGTERM)
                os.waitid(os.P_PID, recorder.pid, os.WEXITED | os.WNOWAIT)

            # A process's CPU clock leaves out its children, and its parent's account has both.
            own, before = time.clock_gettime(~recorder.pid << 3 | 2), cpu_seconds_of_children()
            status = recorder.wait()
            require(status == 0, f"{record[0]} exited with {status}: {recorder.stderr.read()}")
            return Spent(own, cpu_seconds_of_children() - before - own, peak, seconds_to_names)


@contextmanager
def staged(options: Options) -> Iterator[Stage]:
    with tempfile.TemporaryDirectory(prefix="flamewatch-bench-", dir="/tmp") as folder:
        yield Stage(options, Path(folder))


@contextmanager
def chromium() -> Iterator[IO[str]]:
    """A browser that has started, and opens the link that is written to it."""
    command: Command = [peers.node(), "bench/browser/watch.ts"]
    e2e, pipe = peers.playwright_project(), subprocess.PIPE
    with subprocess.Popen(command, cwd=e2e, stdin=pipe, stdout=pipe, text=True) as browser:
        assert browser.stdin and browser.stdout
        require(bool(browser.stdout.readline()), "Chromium did not start; is it on PATH?")
        yield browser.stdin
    require(browser.returncode == 0, "the dashboard did not show the recording grow")


def cpu_seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def status_mib(pid: int, field: str) -> float:
    """Zero once the process has exited."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next((int(line.split()[1]) / 1024 for line in lines if line.startswith(field)), 0)


def peak_mib_until_exit(recorder: int, target: int) -> float:
    """Polled, since the kernel's own figure for a finished process may be one of its children's."""
    peak = 0.0
    with open(os.pidfd_open(target)) as exit_signal:
        while not select.select([exit_signal], [], [], MEMORY_POLL_SECONDS)[0]:
            peak = max(peak, status_mib(recorder, "VmHWM"))
    return peak


def read_perf_script(path: Path) -> tuple[Counter[str], int]:
    leaves: Counter[str] = Counter()
    lost, wants_leaf = 0, False
    with path.open(errors="replace") as lines:
        for line in lines:
            if "PERF_RECORD_LOST" in line:
                lost += int(line.split()[-1])
            elif not line.startswith("\t"):
                wants_leaf = True
            elif wants_leaf:
                leaves[line.split()[1]] += 1
                wants_leaf = False
    return leaves, lost
