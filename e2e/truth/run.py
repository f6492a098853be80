#!/usr/bin/env python3
"""Records real software as `nobody`, and holds the result against independent tools.

Run it as root, which `perf` needs to see the kernel. It prints the table of docs/accuracy.md, and
exits with 1 if a row does not hold.
"""

import argparse
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import calls
import cpu_time
import harmless
import java
import javascript
import memory
import python
import stacks
import waiting
from software import ROOT, Row

# `nobody` cannot enter root's home.
CACHE = Path("/var/cache/flamewatch/truth")
PACKAGES = (
    "perf:linux-perf redis-server:redis-server redis-benchmark:redis-tools openssl:openssl "
    "setpriv:util-linux"
)
MORE_PACKAGES = (
    "make:make eu-stack:elfutils cmake:cmake dpkg-source:dpkg-dev python3-venv "
    "heaptrack:heaptrack sqlite3:sqlite3 jq:jq"
)

PARTS: dict[str, Callable[[Path, Path], list[Row]]] = {
    "quick": cpu_time.quick_rows,
    "cpu": cpu_time.rows,
    "calls": calls.rows,
    "stacks": stacks.rows,
    "python": python.rows,
    "harmless": harmless.rows,
    "java": java.rows,
    "javascript": javascript.rows,
    "memory": memory.rows,
    "waiting": waiting.rows,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(PARTS)}")
    parser.add_argument("--binary", type=Path, help="use this flamewatch, and build none")
    options = parser.parse_args()
    parts = options.parts or [part for part in PARTS if part != "quick"]
    if unknown := set(parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    if os.geteuid() != 0:
        parser.error("run this as root, so that perf sees the kernel")

    os.umask(0o022)
    packages = PACKAGES if parts == ["quick"] else f"{PACKAGES} {MORE_PACKAGES}"
    install = f"source scripts/tools.sh && require_packages {packages}"
    subprocess.check_call(["bash", "-ec", install], cwd=ROOT, stdout=sys.stderr)
    CACHE.mkdir(parents=True, exist_ok=True)
    binary = Path(shutil.copy(options.binary or build(), CACHE / "flamewatch"))

    print("| Program | Sampler | Measured | Independent tool | flamewatch | Holds |")
    print("|---|---|---|---|---|---|")
    failures = 0
    for part in parts:
        for *cells, holds in PARTS[part](binary, CACHE):
            print(f"| {' | '.join(cells)} | {'Yes' if holds else '**No**'} |", flush=True)
            failures += not holds
    return 1 if failures else 0


def build() -> Path:
    subprocess.check_call(["cargo", "build", "--release", "--locked"], cwd=ROOT)
    return ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release/flamewatch"


if __name__ == "__main__":
    sys.exit(main())
