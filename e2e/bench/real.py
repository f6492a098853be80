"""Files that real tools have just written, so that no reader is tuned to the generator alone."""

import json
import os
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import peers
from inputs import REAL_PERIOD, Input, in_own_process
from measure import Command, Options, cached, table
from opening import COLUMNS, FORMATS, race

PAGE = """<script>
const end = performance.now() + 8000;
(function step() {
  const rows = Array.from({ length: 200 }, (_, row) => `<p>${row * Math.random()}</p>`);
  document.documentElement.innerHTML = rows.sort().join("");
  document.documentElement.offsetHeight;
  performance.now() < end ? setTimeout(step) : document.close();
})();
</script>"""
SCRIPT = """
const ts = require(process.argv[1]);
for (const end = Date.now() + 10000; Date.now() < end; )
  ts.getPreEmitDiagnostics(ts.createProgram([process.argv[1] + "/lib/typescript.d.ts"], { strict: true }));
"""


def quietly(command: Command, **options: Any) -> None:
    subprocess.call(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options)


def tsc(*options: str) -> Command:
    return [peers.node(), *options, "-e", SCRIPT, peers.npm_package("typescript")]


def record_with_perf(folder: Path) -> None:
    record = [peers.perf(), "record", "-g", "-e", "cpu-clock", "-c", str(REAL_PERIOD), "-o"]
    quietly([*record, folder / "perf.data", *tsc()], cwd=folder)


def perf_script(path: Path, folder: Path) -> int:
    record_with_perf(folder)
    with path.open("wb") as text:
        subprocess.check_call(["perf", "script", "--no-inline"], cwd=folder, stdout=text)
    with path.open("rb") as lines:
        return sum(b" cpu-clock" in line for line in lines)


def folded(path: Path, folder: Path) -> int:
    """Without periods, since the peer makes a sample of each unit of weight."""
    record_with_perf(folder)
    script = ["perf", "script", "--no-inline", "--fields=-period"]
    text = subprocess.check_output(script, cwd=folder)
    path.write_bytes(subprocess.check_output([peers.inferno()], input=text))
    return sum(int(line.rpartition(b" ")[2]) for line in path.read_bytes().splitlines())


def processed(path: Path, folder: Path) -> int:
    record_with_perf(folder)
    quietly([peers.samply(), "import", "--save-only", "-o", path, "perf.data"], cwd=folder)
    return sum(thread["samples"]["length"] for thread in json.loads(path.read_text())["threads"])


def cpuprofile(path: Path, _: Path) -> int:
    options = ["--cpu-prof-interval=50", f"--cpu-prof-dir={path.parent}"]
    options += ["--cpu-prof", f"--cpu-prof-name={path.name}"]
    quietly(tsc(*options))
    return len(json.loads(path.read_text())["samples"])


def chrome_trace(path: Path, folder: Path) -> int:
    options = ["--headless", f"--user-data-dir={folder}", "--disable-background-networking"]
    options += ["--trace-startup=*", "--trace-startup-format=json", "--trace-startup-duration=8"]
    options += [f"--trace-startup-file={path}", *["--no-sandbox"] * (os.geteuid() == 0)]
    quietly(["timeout", "25", "chromium", *options, folder / "page.html"])
    return sum(event["ph"] in "XB" for event in json.loads(path.read_text())["traceEvents"])


def gecko(path: Path, folder: Path) -> int:
    def count(process: Any) -> int:
        own = sum(len(thread["samples"]["data"]) for thread in process["threads"])
        return own + sum(map(count, process["processes"]))

    busy = PAGE.replace("setTimeout(step)", "step()")
    (folder / "page.html").write_text(busy)
    settings = {"STARTUP": "1", "STARTUP_FILTERS": "*", "SHUTDOWN": str(path)}
    variables = os.environ | {f"MOZ_PROFILER_{name}": it for name, it in settings.items()}
    command: Command = ["firefox-esr", "--headless", "--profile", folder, "--screenshot"]
    quietly([*command, folder / "page.png", (folder / "page.html").as_uri()], env=variables)
    return count(json.loads(path.read_text()))


# Each writes the file, and counts its samples or slices.
WRITERS: dict[str, tuple[str, Callable[[Path, Path], int]]] = {
    "perf-script": ("perf, on tsc", perf_script),
    "folded": ("inferno, on tsc", folded),
    "processed": ("samply, on tsc", processed),
    "cpuprofile": ("Node.js, on tsc", cpuprofile),
    "chrome-trace": ("Chromium", chrome_trace),
    "gecko": ("Firefox", gecko),
}


def write(form: str, count: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        (Path(name) / "page.html").write_text(PAGE)
        count.write_text(str(WRITERS[form][1](count.with_suffix(""), Path(name))))


def written(form: str) -> Input:
    path, count = cached(f"real-{form}"), cached(f"real-{form}.count")
    if not count.exists():
        in_own_process(write, form, count)
    return Input(path, form, int(count.read_text()), "", 0)


def files(options: Options) -> bool:
    """They have no target but the right number of samples or slices."""
    rows = (
        [FORMATS[form][0], tool, *race(options, written(form), FORMATS[form][1]).cells()]
        for form, (tool, _) in WRITERS.items()
    )
    table(["Format", "Written by", *COLUMNS], rows)
    return True
