"""A job without PyTorch, for any Python from 3.8. It checks its own sums and sleeps, and prints `ok` after each."""

import ctypes
import os
import sys
import threading

libc = ctypes.CDLL(None)
compile = True  # as in nanoGPT: the lines that xpulse queues run among these names


def add_up():
    return sum(number * 0.5 for number in range(2000))


def nap():
    return libc.usleep(3000)  # unlike Python's sleep, it fails if a signal cuts it short


if "threadless" not in sys.argv:
    threading.Thread(target=int).start()
expected = add_up()
while True:
    os.write(1, b"ok\n" if (add_up(), nap()) == (expected, 0) else b"harmed\n")
