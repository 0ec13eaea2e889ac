"""Rewrites a table of objects, does something rare after a sixth of its seconds, and aborts."""

import ctypes
import os
import sys
import time

ENTRIES = 100_000
STEPS = 1000


def add_up(seconds: float) -> None:
    """Bytecode is too slow to pass any one place 50 million times a second, but `sum` is not."""
    numbers = list(range(ENTRIES))
    passes = 0
    while time.process_time() < seconds:
        sum(numbers)
        passes += ENTRIES
    print("passes", passes, flush=True)
    oct(passes)


def main(seconds: float) -> None:
    rarely_written = ctypes.c_int.in_dll(ctypes.pythonapi, "Py_FrozenFlag")
    table: dict[int, str] = {}
    passes = 0
    add_up(seconds / 30)
    while (now := time.process_time()) < seconds:
        for step in range(passes, passes + STEPS):
            table[step % ENTRIES] = str(abs(step * step))
        passes += STEPS
        if now > seconds / 6 and not rarely_written.value:
            rarely_written.value = 1
            ascii(passes)
    print("rounds", passes // STEPS, flush=True)
    os.abort()


main(float(sys.argv[1]))
