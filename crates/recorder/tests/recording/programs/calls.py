"""Calls that last well under a microsecond. A function calls only those with its own letter.

`a` calls by name, and `b` through variables. `C` and `D` have methods of the same names, and
`e` ends its calls with exceptions.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Callable


def a3(x: int) -> int:
    return x + 1


def a2(x: int) -> int:
    return a3(x) + a3(x)


def a1(x: int) -> int:
    return a2(x)


def b3(x: int) -> int:
    return x - 1


def b2(x: int, callee: Callable[[int], int] = b3) -> int:
    return callee(x) - callee(x)


def b1(x: int, callee: Callable[[int], int] = b2) -> int:
    return callee(x)


class C:
    def __init__(self, x: int) -> None:
        self.x = x

    def run(self) -> int:
        return self.step() + self.step()

    def step(self) -> int:
        return self.x * 2


def c1(x: int) -> int:
    return C(x).run()


class D:
    def __init__(self, x: int) -> None:
        self.x = x

    def run(self) -> int:
        return self.step() - self.step()

    def step(self) -> int:
        return self.x * 3


def d1(x: int) -> int:
    return D(x).run()


def e2(x: int) -> int:
    raise KeyError(x)


def e1(x: int) -> int:
    try:
        return e2(x)
    except KeyError:
        return x


while time.process_time() < float(sys.argv[1]):
    for number in range(10000):
        a1(number)
        b1(number)
        c1(number)
        d1(number)
        e1(number)
