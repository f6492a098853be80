"""Functions that take turns quickly, and whose blocks only they can have allocated."""

import os
from collections import deque

kept: deque[bytearray] = deque(maxlen=2000)


def keep() -> None:
    kept.append(bytearray(50_000))


def drop() -> None:
    bytearray(50_000)


def compute() -> int:
    total = 0
    for number in range(200):
        total ^= number
    return total


def serve() -> None:
    while not os.path.exists("stop"):
        keep()
        compute()
        drop()
        compute()


serve()
# The interpreter would free everything as it ends.
os._exit(0)
