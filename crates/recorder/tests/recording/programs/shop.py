"""Each phase uses a fixed amount of CPU time. It runs on Python 3.8 and later."""

from __future__ import annotations

import asyncio
import multiprocessing
import os
import threading
import time
import zlib
from collections.abc import Callable
from typing import Any


def repeat(work: Callable[[], Any], seconds: float = 0.12) -> None:
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        work()


class Cart:
    def total(self) -> int:
        x = 1
        for _ in range(20000):
            x = (x * 31 + 7) % 1000003 * x % 999983 * x % 999979  # The hot line.
        return x

    @staticmethod
    def größe(item: int) -> int:
        return Cart().total() + item


def pack(data: bytes = os.urandom(1 << 19)) -> None:
    zlib.compress(data)


def rank() -> None:
    sorted([1, 2], key=Cart.größe)


def descend(depth: int) -> int:
    if depth == 0:
        repeat(Cart().total)
        return 0
    return 1 + descend(depth - 1)


def contend(stop: threading.Event) -> None:
    while not stop.is_set():
        Cart().total()


def nap(stop: threading.Event) -> None:
    stop.wait()


def in_threads() -> None:
    stop = threading.Event()
    jobs = {"a contender with a long name": contend, "napper": nap}
    threads = [threading.Thread(target=job, args=[stop], name=name) for name, job in jobs.items()]
    for thread in threads:
        thread.start()
    repeat(Cart().total, 0.2)
    stop.set()
    for thread in threads:
        thread.join()


def forked() -> None:
    repeat(Cart().total)


def spawned() -> None:
    repeat(Cart().total)


async def serve() -> None:
    repeat(Cart().total)


async def in_task() -> None:
    await asyncio.create_task(serve(), name="checkout")


def compiled() -> None:
    """Each function is freed before the next is made, and so gets the same addresses."""
    for letter in "abc":
        names: dict[str, Any] = {"repeat": repeat, "Cart": Cart}
        exec(f"def made_{letter}(): repeat(Cart().total, 0.06)", names)  # noqa: S102
        names[f"made_{letter}"]()
        names.clear()


def main() -> None:
    for method, job in [("fork", forked), ("spawn", spawned)]:
        worker = multiprocessing.get_context(method).Process(target=job)  # type: ignore[attr-defined]
        worker.start()
        worker.join()
    repeat(pack)
    repeat(rank)
    descend(900)
    compiled()
    asyncio.run(in_task())
    in_threads()


if __name__ == "__main__":
    main()
