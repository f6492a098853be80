"""What a label's push and pop cost a C program, beside two calls of clock_gettime."""

import json
import statistics
import subprocess

from measure import WORKLOADS, Command, Options, cached, require, verdict

# As a share of the time that two clock reads take.
TARGETS = {"no recorder": 0.07, "recorded": 1.5}


def push_and_pop(options: Options) -> bool:
    sdk, program, output = cached("sdk"), cached("labels"), cached("labels.flamewatch")
    subprocess.check_call([options.binary, "sdk", sdk], stderr=subprocess.DEVNULL)
    commands: dict[str, Command] = {
        "no recorder": [program],
        "recorded": [options.binary, "record", "--no-ui", "-o", output, "--", program],
    }
    met = []
    for library in ["libflamewatch.a", "libflamewatch.so"]:
        flags = ["-O2", "-pthread", f"-I{sdk}", f"-Wl,-rpath,{sdk}"]
        subprocess.check_call(["cc", *flags, WORKLOADS / "labels.c", sdk / library, "-o", program])
        for case, target in TARGETS.items():
            labels, clocks = [], []
            for _ in range(options.runs):
                printed = subprocess.check_output(commands[case], stderr=subprocess.DEVNULL)
                label, clock, pairs = map(float, printed.split())
                labels.append(label)
                clocks.append(clock)
                if case == "recorded":
                    report = subprocess.check_output([options.binary, "report", "--json", output])
                    slices = json.loads(report)["slices"]
                    require(slices == pairs, f"{slices} of {pairs:.0f} labels were recorded")
            cost, peer = statistics.median(labels), statistics.median(clocks)
            figure = f"{library}, {case}: {cost:.1f} ns, beside {peer:.1f} ns for two clock reads"
            met.append(verdict(cost <= target * peer, figure, f"{target} times those"))
    return all(met)
