"""Rewrites a table of objects, does something rare after a sixth of its seconds, and aborts."""

import ctypes
import os
import sys
import time

ENTRIES = 100_000
STEPS = 1000


def main(seconds: float) -> None:
    rarely_written = ctypes.c_int.in_dll(ctypes.pythonapi, "Py_FrozenFlag")
    table: dict[int, str] = {}
    passes = 0
    while (now := time.process_time()) < seconds:
        for step in range(passes, passes + STEPS):
            table[step % ENTRIES] = str(abs(step * step))
        passes += STEPS
        if now > seconds / 6 and not rarely_written.value:
            print("passes", passes, flush=True)
            rarely_written.value = 1
            ascii(passes)
    os.abort()


main(float(sys.argv[1]))
