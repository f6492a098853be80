"""The test suites of CPython and libuv give the same results recorded as alone.

Both spend their time on signals, pipes and child processes. They come from Debian's source
packages, which takes dpkg-dev and cmake.
"""

import re
import shutil
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from software import AS_NOBODY, Row, nobodys_folder

PYTHON = "/usr/bin/python3"
PYTHON_MODULES = ["test_eintr", "test_epoll", "test_fileio", "test_posix.TestPosixSpawn"]
PYTHON_SIGNAL_CASES = ["PosixTests", "PendingSignalsTests", "WakeupSignalTests", "RaiseSignalTest"]
LIBUV_TESTS = r"(?:eintr|fs_partial|fs_sendfile|ipc_send|pipe_|signal_|spawn_|stdio_|we_get_signal)"


@dataclass(frozen=True)
class Suite:
    name: str
    command: Sequence[str | Path]
    # Gives each test's name and outcome, from the suite's output.
    outcomes: Callable[[str], list[tuple[str, str]]]


def rows(binary: Path, cache: Path) -> list[Row]:
    """An ordinary user must be able to read the binary and the cache."""
    found: list[Row] = []
    for suite in (python_suite(cache), libuv_suite(cache)):
        alone = run(suite, [])
        for sampler in ("perf", "ptrace"):
            record = [str(binary), "record", "--no-ui", "--sampler", sampler, "-o", "out", "--"]
            recorded = run(suite, record)
            changed = sorted({name for name, _ in set(alone) ^ set(recorded)})
            value = summary(recorded) + "".join(f"; {name} differs" for name in changed)
            holds = not changed and sum(outcome == "ok" for _, outcome in alone) > 50
            found.append((suite.name, sampler, "Its tests' results", summary(alone), value, holds))
    return found


def summary(outcomes: list[tuple[str, str]]) -> str:
    *tests, (_, status) = outcomes
    return f"{sum(outcome == 'ok' for _, outcome in tests)} of {len(tests)} pass, exit {status}"


def run(suite: Suite, prefix: Sequence[str | Path]) -> list[tuple[str, str]]:
    """Each test's outcome, and last the exit status."""
    with nobodys_folder() as folder:
        done = subprocess.run(
            [*AS_NOBODY, *prefix, *suite.command],
            cwd=folder,
            env={"PATH": "/usr/bin:/bin", "HOME": str(folder)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            timeout=900,
            check=False,
        )
    return [*suite.outcomes(done.stdout), ("the exit status", str(done.returncode))]


def python_suite(cache: Path) -> Suite:
    package = Path(PYTHON).resolve().name
    tests = cache / f"{package}-tests"
    if not tests.exists():
        # Debian's own `test` package has only the helpers, and this one must hide it.
        shutil.copytree(debian_source(package, cache) / "Lib/test", tests / "test")
    names = [f"test.{module}" for module in PYTHON_MODULES]
    names += [f"test.test_signal.{case}" for case in PYTHON_SIGNAL_CASES]

    def outcomes(output: str) -> list[tuple[str, str]]:
        return re.findall(r"^test\w* \((\S+)\)(?:\n.*)? \.\.\. (\w+)", output, re.MULTILINE)

    command = ["env", f"PYTHONPATH={tests}", PYTHON, "-B", "-m", "unittest", "-v", *names]
    return Suite("CPython", command, outcomes)


def libuv_suite(cache: Path) -> Suite:
    source = debian_source("libuv1", cache)
    runner = source / "build/uv_run_tests_a"
    if not runner.exists():
        for step in (["-S", ".", "-B", "build"], ["--build", "build", "-j2", "-t", runner.name]):
            subprocess.run(["cmake", *step], cwd=source, check=True, stdout=subprocess.DEVNULL)
    listed = subprocess.check_output([runner, "--list"], env={"UV_RUN_AS_ROOT": "1"}, text=True)
    names = re.findall(rf"^{LIBUV_TESTS}\w*", listed, re.MULTILINE)
    script = 'for name; do "$0" $name > log 2>&1 && echo $name ok || echo $name failed; done'

    def outcomes(output: str) -> list[tuple[str, str]]:
        return re.findall(r"^(\w+) (ok|failed)$", output, re.MULTILINE)

    return Suite("libuv", ["sh", "-c", script, runner, *names], outcomes)


def debian_source(package: str, cache: Path) -> Path:
    """Unpacks a source package from the system's own mirror, and leaves apt's settings alone."""
    folder = cache / f"{package}-source"
    if not any(folder.glob("*/debian")):
        (folder / "lists/partial").mkdir(parents=True, exist_ok=True)
        query = ["apt-get", "indextargets", "--format", "$(REPO_URI) $(RELEASE)", "Label: Debian"]
        mirror = subprocess.check_output(query, text=True).splitlines()[0]
        (folder / "sources.list").write_text(f"deb-src {mirror} main\n")
        places = {
            "Etc::sourcelist": folder / "sources.list",
            "Etc::sourceparts": "-",
            "State::lists": folder / "lists",
            "Cache": folder,
        }
        apt = ["apt-get", "-qq", *(f"-oDir::{name}={place}" for name, place in places.items())]
        for step in (["update"], ["source", package]):
            subprocess.run([*apt, *step], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return next(folder.glob("*/debian")).parent
