"""The wall clock, in the unit that every record uses."""

import time


def now_ms() -> int:
    """Epoch milliseconds. It can step either way, so deadlines use `time.monotonic`."""
    return time.time_ns() // 1_000_000
