"""Computes for about a millisecond, and then sleeps."""

import time


def compute() -> None:
    x = 1
    for _ in range(15000):
        x = (x * 31 + 7) % 1000003


def nap() -> None:
    time.sleep(0.0003)


while time.process_time() < 1:
    compute()
    nap()
