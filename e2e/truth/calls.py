"""Holds timed calls against Redis's own SLOWLOG, which times the same commands from inside."""

import json
import socket
import subprocess
import time
from pathlib import Path
from typing import BinaryIO

from software import AS_NOBODY, Row, nobodys_folder

Reply = int | bytes | list["Reply"]
ROUNDS = 100
# A hit's own few microseconds are no tenth of a command this long.
SHORTEST_US = 500


def rows(binary: Path, _cache: Path) -> list[Row]:
    # `call` has one return. `keysCommand` is called through a pointer, and ends in a tail call.
    return [*compare(binary, "call", None), *compare(binary, "keysCommand", b"KEYS")]


def compare(binary: Path, function: str, only: bytes | None) -> list[Row]:
    logged, timed, untimed = record(binary, function)
    theirs = [micros for name, micros in logged if only in (None, name)]
    # Reading the log is the last call, and is not in it.
    ours = timed if only else timed[:-1]
    count = len(ours) + untimed
    # Only the first calls through a pointer can be untimed, so the two lists end together.
    pairs = zip(reversed(theirs), reversed(ours), strict=False)
    errors = [abs(mine / its - 1) for its, mine in pairs if its >= SHORTEST_US]
    program, close = f"Redis, `{function}`", sum(error <= 0.1 for error in errors)
    return [
        (
            program,
            "perf",
            "Calls",
            f"{len(theirs)} in SLOWLOG",
            f"{count}, of which {len(ours)} timed",
            count == len(theirs),
        ),
        (
            program,
            "perf",
            f"Durations of {SHORTEST_US} µs or more",
            f"{len(errors)} in SLOWLOG",
            f"{close} within 10%; the worst is {max(errors):.1%} off",
            close >= 0.98 * len(errors) >= ROUNDS / 2,
        ),
    ]


def record(binary: Path, function: str) -> tuple[list[tuple[bytes, int]], list[float], int]:
    """The logged commands and the timed calls, oldest first and in µs, and the untimed calls."""
    with nobodys_folder() as folder:
        server = "redis-server --port 0 --unixsocket socket --enable-debug-command yes"
        log = "--slowlog-log-slower-than 0 --slowlog-max-len 100000 --loglevel warning"
        flamewatch = [*AS_NOBODY, str(binary)]
        options = ["record", "--no-ui", "-o", "p.flamewatch", "--time-calls", function, "--"]
        command = [*flamewatch, *options, *server.split(), *log.split(), "--save", ""]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as recorder:
            try:
                logged = serve(folder / "socket", recorder)
            finally:
                recorder.terminate()
        convert = [*flamewatch, "convert", "p.flamewatch", "--to", "chrome", "-o", "p.json"]
        subprocess.check_call(convert, cwd=folder)
        events = json.loads((folder / "p.json").read_text())["traceEvents"]
        report = [*flamewatch, "report", "p.flamewatch", "--json"]
        warnings = json.loads(subprocess.check_output(report, cwd=folder))["warnings"]
    slices = sorted(
        (it["ts"], it["dur"]) for it in events if it["ph"] == "X" and it["name"] == function
    )
    untimed = sum(it["count"] for it in warnings if it["kind"] == "untimed_calls")
    return logged, [micros for _, micros in slices], untimed


def serve(path: Path, recorder: subprocess.Popen[bytes]) -> list[tuple[bytes, int]]:
    with socket.socket(socket.AF_UNIX) as connection:
        while connection.connect_ex(str(path)) != 0:
            if recorder.poll() is not None:
                raise RuntimeError("Redis did not start")
            time.sleep(0.01)
        replies = connection.makefile("rb")

        def ask(command: str) -> Reply:
            connection.sendall(f"{command}\r\n".encode())
            return read_reply(replies)

        ask("DEBUG POPULATE 30000")
        for number in range(ROUNDS):
            for command in ("KEYS *99999", f"DEBUG SLEEP {0.001 * (1 + number % 10)}", "GET key:7"):
                ask(command)
        entries = ask("SLOWLOG GET -1")
    assert isinstance(entries, list)
    logged = []
    for entry in reversed(entries):
        match entry:
            case [_, _, int(micros), [bytes(name), *_], *_]:
                logged.append((name, micros))
    return logged


def read_reply(replies: BinaryIO) -> Reply:
    line = replies.readline().rstrip()
    kind, rest = line[:1], line[1:]
    if kind == b"*":
        return [read_reply(replies) for _ in range(int(rest))]
    if kind == b"$":
        return replies.read(int(rest) + 2)[:-2]
    return int(rest) if kind == b":" else rest
