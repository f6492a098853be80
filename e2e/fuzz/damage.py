#!/usr/bin/env python3
"""Cuts profiles and flips their bits, and gives each copy to `report` and to `convert`.

Each command must end with a result or an error, within 5 s of CPU time and 2 GiB. A copy that
fails is kept. The same seed gives the same copies.
"""

import argparse
import gzip
import os
import random
import shutil
import subprocess
import sys
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path

SECONDS = 5
MIB = 2048
# On the wall clock, for a command that hangs without using the CPU.
HANG_SECONDS = 120
CONFINED = ["prlimit", f"--cpu={4 * SECONDS}", f"--data={2 * MIB << 20}"]
EXPORTS = ["flamewatch", "firefox", "chrome", "speedscope", "pprof", "folded", "svg"]


@dataclass
class Tally:
    commands: int = 0
    results: int = 0
    failures: int = 0
    seconds: float = 0
    mib: float = 0


def damaged(data: bytes, dice: random.Random) -> bytes:
    # Damage to compressed bytes seldom gets past the checksum to the parser.
    if data.startswith(b"\x1f\x8b") and dice.random() < 0.8:
        data = gzip.decompress(data)
    if not data or dice.random() < 0.3:
        return data[: dice.randrange(len(data) + 1)]
    copy = bytearray(data)
    # Headers, where one bit changes most, are at the start.
    reach = dice.choice([len(copy), len(copy), min(len(copy), 512)])
    for _ in range(dice.choice([1, 1, 4, 32])):
        copy[dice.randrange(reach)] ^= 1 << dice.randrange(8)
    return bytes(copy)


def write_damaged(profile: Path, copy: Path, dice: random.Random) -> None:
    """In an experiment, which is a folder, one file is damaged."""
    if profile.is_dir():
        shutil.copytree(profile, copy, copy_function=shutil.copyfile)
        profile = copy = dice.choice(sorted(file for file in copy.rglob("*") if file.is_file()))
    copy.write_bytes(damaged(profile.read_bytes(), dice))


def fault(command: list[str | Path], tally: Tally) -> tuple[str, bool]:
    """What went wrong, if anything did, and whether there was a result."""
    with tempfile.TemporaryFile() as stderr:
        process = subprocess.Popen([*CONFINED, *command], stdout=subprocess.DEVNULL, stderr=stderr)
        timer = threading.Timer(HANG_SECONDS, process.kill)
        timer.start()
        _, status, usage = os.wait4(process.pid, 0)
        timer.cancel()
        timer.join()
        process.returncode = code = os.waitstatus_to_exitcode(status)
        stderr.seek(0)
        said = stderr.read().decode(errors="replace")
    seconds, mib = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
    tally.commands += 1
    tally.results += code == 0
    tally.seconds, tally.mib = max(tally.seconds, seconds), max(tally.mib, mib)
    if code not in (0, 1) or "panicked at" in said or (code == 1 and "error: " not in said):
        return f"exit {code}: {said[:300]!r}", False
    return (
        f"{seconds:.1f} s and {mib:.0f} MiB" if seconds > SECONDS or mib > MIB else "",
        code == 0,
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="a release build of flamewatch")
    parser.add_argument("profiles", type=Path, nargs="+")
    parser.add_argument("--copies", type=int, default=20, help="of each profile")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    tally = Tally()
    for profile in options.profiles:
        for number in range(options.copies):
            dice = random.Random(f"{options.seed} {profile.name} {number}")
            folder = Path(tempfile.mkdtemp(prefix="flamewatch-damage-"))
            copy = folder / profile.name
            write_damaged(profile, copy, dice)
            problem, opened = fault([options.binary, "report", copy], tally)
            if opened and not problem:
                to = dice.choice(EXPORTS)
                convert = [
                    options.binary,
                    "convert",
                    copy,
                    "--to",
                    to,
                    "-o",
                    folder / "export",
                ]
                problem = fault(convert, tally)[0]
                problem = problem and f"to {to}: {problem}"
            if problem:
                tally.failures += 1
                print(f"{copy}: {problem}", flush=True)
            else:
                shutil.rmtree(folder)
    print(
        f"{len(options.profiles) * options.copies} copies, {tally.commands} commands, "
        f"{tally.results} results, {tally.failures} failures. "
        f"At most {tally.seconds:.2f} s of CPU time and {tally.mib:.0f} MiB."
    )
    return 1 if tally.failures else 0


if __name__ == "__main__":
    sys.exit(main())
