import time


def spin(steps):
    x = 1
    for _ in range(steps):
        x = (x * 31 + 7) % 1000003
    return x


def work():
    while time.process_time() < 0.6:
        spin(100000)


work()
