"""Work with numpy: long calls, short calls and plain Python. The argument is the number of rounds."""

import sys

import numpy as np


def multiply(matrix: np.ndarray) -> np.ndarray:
    return matrix @ matrix


def transform(matrix: np.ndarray) -> np.ndarray:
    return np.fft.fft(matrix)


def order(matrix: np.ndarray) -> np.ndarray:
    return np.sort(matrix)


def many_small(row: np.ndarray) -> float:
    total = 0.0
    for _ in range(300):
        total += np.sin(row).dot(row)
    return total


def plain(row: np.ndarray) -> int:
    return sum(len(str(number)) for number in row.tolist() * 20)


def main() -> None:
    matrix = np.random.default_rng(1).random((88, 88))
    for _ in range(int(sys.argv[1])):
        for _ in range(15):
            multiply(matrix)
            transform(matrix)
            order(matrix)
        many_small(matrix[0])
        plain(matrix[0])


main()
