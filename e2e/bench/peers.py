"""Installs the other tools, and runs those that open a file without a browser."""

import json
import os
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from inputs import PERIOD, REAL_PERIOD, Input
from measure import ROOT, Cost, Failure, cached, measure, require

INFERNO_VERSION = "0.12.8"
SAMPLY_VERSION = "0.13.1"
NPM_VERSIONS = {
    "speedscope": "1.25.0",
    "@firefox-devtools/profiler-cli": "0.10.0",
    "typescript": "5.9.3",
}


def inferno() -> Path:
    root = cached(f"inferno-{INFERNO_VERSION}")
    program = root / "bin/inferno-collapse-perf"
    if not program.exists():
        package = f"inferno@{INFERNO_VERSION}"
        subprocess.check_call(["cargo", "install", package, "--bin", program.name, "--root", root])
    return program


def node() -> Path:
    """Node 24, which Mozilla's CLI needs."""
    return conda_program("node", "nodejs", "24")


def samply() -> Path:
    return conda_program("samply", "samply", SAMPLY_VERSION)


def conda_program(name: str, package: str, version: str) -> Path:
    root = cached(f"{name}-{version}")
    if not (root / "bin" / name).exists():
        require(shutil.which("micromamba") is not None, f"{name} needs micromamba on PATH")
        create = ["micromamba", "create", "--yes", "--quiet", "--channel", "conda-forge"]
        subprocess.check_call([*create, "--prefix", root, f"{package}={version}"])
    return root / "bin" / name


def npm_package(name: str) -> Path:
    root = cached("npm-peers")
    manifest, version = root / "node_modules" / name / "package.json", NPM_VERSIONS[name]
    if not manifest.exists() or json.loads(manifest.read_text())["version"] != version:
        install = ["install", "--silent", "--ignore-scripts", "--no-audit", "--no-fund"]
        npm = [node(), node().with_name("npm")]
        subprocess.check_call([*npm, *install, "--prefix", root, f"{name}@{version}"])
    return manifest.parent


def playwright_project() -> Path:
    """The folder in which the scripts of browser/ run, with its packages installed."""
    install = "source scripts/tools.sh && require_npm_packages"
    subprocess.check_call(["bash", "-ec", install], cwd=ROOT)
    return ROOT / "e2e"


def speedscope_page() -> Path:
    """The folder that holds its index.html."""
    return npm_package("speedscope") / "dist/release"


def perf() -> str:
    if shutil.which("perf") is None and shutil.which("apt-get") and os.geteuid() == 0:
        subprocess.call(["apt-get", "install", "-qq", "--no-install-recommends", "linux-perf"])
    require(shutil.which("perf") is not None, "perf is missing; Debian's package is linux-perf")
    return "perf"


def expect(found: int, truth: int) -> None:
    if found != truth:
        raise Failure(f"wrong: {found:,} of {truth:,}")


def run_inferno(given: Input, limit_seconds: int) -> Cost:
    output = cached("inferno.folded")
    cost = measure([inferno(), given.path], output, limit_seconds)
    # It rewrites names, so only its total can be checked.
    with output.open() as lines:
        total = sum(int(line.rpartition(" ")[2]) for line in lines)
    expect(total // (PERIOD if given.top_function else REAL_PERIOD), given.count)
    return cost


def run_profiler_cli(given: Input, limit_seconds: int) -> Cost:
    """Only until its daemon has loaded the file. The call tree that checks it is not timed."""
    script = npm_package("@firefox-devtools/profiler-cli") / "dist/profiler-cli.js"
    cli = [str(node()), str(script)]
    with tempfile.TemporaryDirectory() as sessions:
        # The second keeps it from asking Mozilla's symbol server.
        settings = {"PROFILER_CLI_SESSION_DIR": sessions, "PROFILER_CLI_NO_SYMBOLICATE": "1"}
        environment, session = os.environ | settings, ["--session", "bench"]

        def ask(*question: str) -> Any:
            command = [*cli, *question, *session, "--json"]
            answer = subprocess.run(command, env=environment, capture_output=True, check=False)
            if answer.returncode != 0:
                raise Failure("loaded, but gave no answer")
            return json.loads(answer.stdout)

        start, log = time.perf_counter(), Path(sessions) / "bench.log"
        command, quiet = [*cli, "--daemon", str(given.path), *session], subprocess.DEVNULL
        with subprocess.Popen(command, env=environment, stdout=quiet, stderr=quiet) as daemon:
            try:
                wait_until_loaded(daemon, log, limit_seconds)
                cost = cost_so_far(daemon.pid, time.perf_counter() - start)
                timer = threading.Timer(limit_seconds, daemon.kill)
                timer.daemon = True
                timer.start()
                if given.top_function:
                    expect(profiler_cli_count(ask, given), given.count)
                timer.cancel()
            finally:
                daemon.kill()
    return cost


def wait_until_loaded(daemon: subprocess.Popen[bytes], log: Path, limit_seconds: int) -> None:
    deadline = time.monotonic() + limit_seconds
    while "loaded successfully" not in (text := log.read_text() if log.exists() else ""):
        if daemon.poll() is not None or "Failed to load" in text:
            raise Failure("failed to load it")
        if time.monotonic() > deadline:
            raise Failure(f"stopped after {limit_seconds} s")
        time.sleep(0.005)


def cost_so_far(pid: int, seconds: float) -> Cost:
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    peak_kib = Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]
    return Cost(seconds, sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"), int(peak_kib) / 1024)


def profiler_cli_count(ask: Callable[..., Any], given: Input) -> int:
    threads = ask("thread", "list", "--limit", "0")["threads"]
    if given.form == "chrome-trace":
        return sum(thread["markerCount"] for thread in threads)
    # The generator deals samples evenly, and merging threads takes longer than loading them.
    return len(threads) * int(ask("thread", "samples")["categoryBreakdown"]["totalSamples"])


@dataclass(frozen=True)
class Peer:
    name: str
    # Raises Failure. The number is a limit in seconds.
    run: Callable[[Input, int], Cost]


INFERNO = Peer("inferno", run_inferno)
PROFILER_CLI = Peer("profiler-cli", run_profiler_cli)
