"""The waiting that each function causes, against the program's own log of it."""

import json
import subprocess
from pathlib import Path
from typing import Any

from software import AS_NOBODY, ROOT, Row, nobodys_folder

MILLISECONDS = "8000"
MOST_ERROR = 0.1


def rows(binary: Path, _: Path) -> list[Row]:
    with nobodys_folder() as folder:
        workloads = ROOT / "e2e/workloads"
        rustc: list[str | Path] = ["rustc", "-O", "-g", "--edition=2021", workloads / "wakers.rs"]
        subprocess.check_call([*rustc, "--out-dir", folder], cwd=ROOT)
        cc: list[str | Path] = ["cc", "-O2", "-g", "-pthread", workloads / "contention.c"]
        subprocess.check_call([*cc, "-o", folder / "contention"])
        return [
            against_log(binary, folder, "contention.c", "perf"),
            against_log(binary, folder, "contention.c", "ptrace"),
            against_log(binary, folder, "wakers.rs", "perf", "--wakers"),
        ]


def run(folder: Path, *command: str | Path) -> str:
    environment = {"PATH": "/usr/bin:/bin", "HOME": str(folder)}
    return subprocess.check_output(
        [*AS_NOBODY, *command], cwd=folder, env=environment, stderr=subprocess.DEVNULL, text=True
    )


def against_log(binary: Path, folder: Path, source: str, sampler: str, *options: str) -> Row:
    """The program's reader times each of its waits, and notes who held the lock last."""
    record = ["record", "--no-ui", "--sampler", sampler, *options, "-o", "out", "--"]
    log = run(folder, binary, *record, f"./{Path(source).stem}", "turns", MILLISECONDS)
    theirs = {name: int(waited) for name, waited in map(str.split, log.splitlines())}
    report: Any = json.loads(
        run(folder, binary, "report", "--json", "--top=0", "--metric=caused", "out")
    )
    totals = {it["name"].rpartition("::")[2]: it["total"] for it in report["functions"]}
    ours = {name: totals.get(name, 0) for name in theirs}
    holds = len(theirs) == 3 and all(abs(ours[it] / theirs[it] - 1) <= MOST_ERROR for it in theirs)
    their_text, our_text = (
        ", ".join(f"{ns / 1e6:.0f}" for ns in it.values()) for it in (theirs, ours)
    )
    measured = f"Waiting caused by {', '.join(f'`{name}`' for name in theirs)}"
    how = ", ".join([sampler, *(f"`{option}`" for option in options)])
    return (f"`{source}`", how, measured, f"Its log: {their_text} ms", f"{our_text} ms", holds)
