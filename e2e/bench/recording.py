"""What the recorder loses under load, and how its memory holds over time."""

import json
import os
import subprocess
import time
from pathlib import Path

from measure import WORKLOADS, Options, cached, require, verdict

BUSY_SECONDS = 20
RING_ENTRIES = 20_000
RING_PARTS = 10


def compile_restless() -> Path:
    program = cached("restless")
    flags = ["-O2", "-g", "-fomit-frame-pointer", "-pthread"]
    subprocess.check_call(["cc", *flags, WORKLOADS / "restless.c", "-o", program])
    return program


def read_back(options: Options, path: Path) -> tuple[int, dict[str, int]]:
    """The samples of a recording of restless.c, and its warnings by kind."""
    report = json.loads(subprocess.check_output([options.binary, "report", "--json", path]))
    names = [function["name"] for function in report["functions"]]
    require("leaf_work" in names, f"leaf_work is not among the top functions: {names}")
    return report["samples"], {warning["kind"]: warning["count"] for warning in report["warnings"]}


def lost_samples(options: Options) -> bool:
    """Every core is busy. The workload's own CPU clock says how many samples are due."""
    program, output = compile_restless(), cached("busy.flamewatch")
    cores = len(os.sched_getaffinity(0))
    record = [str(options.binary), "record", "--no-ui", "--rate", "1000", "-o", str(output)]
    worst = 0.0
    for _ in range(options.runs):
        workload = [str(program), str(BUSY_SECONDS), str(cores), "0"]
        due = 1000 * float(subprocess.check_output([*record, "--", *workload]))
        samples, warnings = read_back(options, output)
        lost = warnings.get("lost_samples", 0)
        print(f"{cores} busy threads: {samples:,} samples, {lost} lost, {due:,.0f} ms of CPU time")
        require(abs(samples + lost - due) < 0.03 * due, "samples are missing but not counted")
        worst = max(worst, lost / (samples + lost))
    return verdict(worst < 0.001, f"{worst:.3%} lost in the worst run", "under 0.1%")


def resident_mib(pid: int) -> float:
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 2**20


def ring(options: Options) -> bool:
    """Stacks keep changing while two more threads play ping-pong over a pipe."""
    program, output = compile_restless(), cached("ring.flamewatch")
    record = [str(options.binary), "record", "--no-ui", "--entries", str(RING_ENTRIES)]
    workload = [str(program), str(options.ring_seconds), "1", "1"]
    peaks = [0.0] * RING_PARTS
    start = time.monotonic()
    with subprocess.Popen(
        [*record, "-o", str(output), "--", *workload], stdout=subprocess.DEVNULL
    ) as recorder:
        while (done := (time.monotonic() - start) / options.ring_seconds) < 1:
            require(recorder.poll() is None, "the recorder ended early")
            part = int(done * RING_PARTS)
            peaks[part] = max(peaks[part], resident_mib(recorder.pid))
            time.sleep(0.2)
    require(recorder.returncode == 0, f"the recorder exited with {recorder.returncode}")
    samples, _ = read_back(options, output)
    require(0 < samples <= RING_ENTRIES, f"the ring held {samples} samples")
    print(f"{samples:,} samples kept of {options.ring_seconds} s")
    print("peak MiB in each tenth:", " ".join(f"{peak:.0f}" for peak in peaks))
    # The ring fills in the first tenth.
    early, late = max(peaks[1:4]), max(peaks[-3:])
    figure = f"{early:.0f} MiB early, {late:.0f} MiB late"
    return verdict(late <= 1.1 * early, figure, "growth under 10%")
