"""How much slower Python runs while it is recorded, beside py-spy."""

import subprocess
import sys
from functools import partial

from measure import Command, Options, cached, require, slowdowns, table, verdict
from recorders import Setup, staged

PY_SPY_VERSION = "0.4.4"
TARGET_PERCENT = 3.0
# It sleeps first, and prints its own time for fixed work, so that no recorder's start or end counts.
SCRIPT = """
import ast, inspect, sys, time, typing
source = inspect.getsource(typing)
time.sleep(float(sys.argv[1]))
start = time.perf_counter()
for _ in range(10):
    ast.unparse(ast.parse(source))
print("seconds", time.perf_counter() - start)
"""


def slowdown(options: Options) -> bool:
    tools = cached(f"py-spy-{PY_SPY_VERSION}")
    if not (tools / "bin/py-spy").exists():
        package = f"py-spy=={PY_SPY_VERSION}"
        subprocess.check_call([sys.executable, "-m", "venv", tools])
        subprocess.check_call([tools / "bin/pip", "install", "--quiet", package])
    with staged(options) as stage:
        subprocess.check_call(["cp", tools / "bin/py-spy", stage.folder])
        ours: Command = [stage.binary, "record", "--no-ui"]
        spy: Command = [stage.folder / "py-spy", "record", "-o", stage.folder / "spy.svg"]
        recorders: dict[str, Command] = {
            "flamewatch, 1 kHz": [*ours, "-o", stage.output, "--"],
            "flamewatch, 100 Hz": [*ours, "--rate=100", "-o", stage.output, "--"],
            "py-spy, 100 Hz": [*spy, "--"],
            "py-spy, 1 kHz": [*spy, "--rate=1000", "--"],
            "None": [],
        }
        ways = {name: partial(seconds, recorder) for name, recorder in recorders.items()}
        quartiles = slowdowns(7 * options.runs, partial(seconds, []), ways)
        names = {function["name"] for function in stage.report()["functions"]}
        require("unparse" in names, "the recording has no Python functions")
    rows = (
        [name, f"{median - 1:.1%}", f"{low - 1:.1%} to {high - 1:.1%}"]
        for name, (low, median, high) in quartiles.items()
    )
    table(["Recorder", "Slower by", "Middle half of the runs"], rows)
    percent = 100 * (quartiles["flamewatch, 1 kHz"][1] - 1)
    return verdict(percent < TARGET_PERCENT, f"{percent:.1f}% slower", f"under {TARGET_PERCENT}%")


def seconds(recorder: Command) -> float:
    program = ["env", "PYTHONHASHSEED=0", *recorder, "/usr/bin/python3", "-c", SCRIPT]
    program.append("0.3" if recorder else "0")
    command = [*Setup().wrapper(), *program]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    require("seconds " in done.stdout, f"{command[:8]} failed: {done.stderr}")
    return float(done.stdout.partition("seconds ")[2].split()[0])
