"""Installs real programs, and gives a shell command that keeps each busy."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
NOBODY = 65534
AS_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]

# The program, the sampler, what is measured, the independent value, ours, and whether they agree.
Row = tuple[str, str, str, str, str, bool]


@contextmanager
def nobodys_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, NOBODY, NOBODY)
        yield Path(folder)


def redis(requests: int) -> str:
    return f"""
        redis-server --port 0 --unixsocket socket --save '' > /dev/null &
        until [ -S socket ]; do sleep 0.01; done
        redis-benchmark -s socket -n {requests} -t set,get,lpush,zadd -r 100000 -q > /dev/null
        redis-cli -s socket shutdown nosave; wait"""


def openssl(seconds: int) -> str:
    return f"openssl speed -seconds {seconds} -bytes 1024 sha256 rsa2048 > /dev/null 2>&1"


def numpy_python(cache: Path) -> Path:
    python = cache / "numpy/bin/python"
    if not list(cache.glob("numpy/lib/*/site-packages/numpy")):
        subprocess.check_call(["/usr/bin/python3", "-m", "venv", cache / "numpy"])
        subprocess.check_call([python, "-m", "pip", "install", "-q", "numpy"], stdout=sys.stderr)
    return python


def numpy(cache: Path) -> str:
    script = (
        "import numpy as np\n"
        "for _ in range(60):\n"
        "    a = np.random.rand(900, 900); np.sort(a @ a); np.fft.fft2(np.sin(a))"
    )
    return f"OPENBLAS_NUM_THREADS=1 {numpy_python(cache)} -c '{script}'"


def rust_toolchain(cache: Path) -> Path:
    toolchain = cache / "rust"
    if not toolchain.exists():
        sysroot = subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip()
        shutil.copytree(sysroot, toolchain, ignore=shutil.ignore_patterns("share"))
    return toolchain


def rustc(cache: Path) -> str:
    toolchain = rust_toolchain(cache)
    features = "--cfg 'feature=\"std\"' --cap-lints allow"
    source = crate(cache, "regex-syntax") / "src/lib.rs"
    return f"{toolchain}/bin/rustc --edition 2021 --crate-type lib -O {features} {source}"


def make(cache: Path) -> str:
    library = crate(cache, "zstd-sys") / "zstd/lib"
    objects = "$(ls common/*.c decompress/*.c dictBuilder/*.c | sed 's/c$/o/')"
    return f"cp -r {library} lib; cd lib; make -s -j2 -f /dev/null CFLAGS=-O1 {objects}"


def crate(cache: Path, name: str) -> Path:
    """A copy of the source of one of flamewatch's dependencies."""
    if not (cache / name).exists():
        command = ["cargo", "metadata", "--locked", "--format-version", "1"]
        packages = json.loads(subprocess.check_output(command, cwd=ROOT))["packages"]
        manifest = next(it["manifest_path"] for it in packages if it["name"] == name)
        shutil.copytree(Path(manifest).parent, cache / name)
    return cache / name
