"""On PYTHONPATH, it gives every Python process the same fast and stepping wall clock. The monotonic one is real."""

import json
import os
import time

_REAL_NS = time.time_ns
_SINCE_S, _BEGINS_S, _RATE, _STEPS = json.loads(os.environ["FAST_CLOCK"])


def _time():
    passed_s = _REAL_NS() / 1e9 - _SINCE_S
    return _BEGINS_S + _RATE * passed_s + sum(step_s for at_s, step_s in _STEPS if passed_s >= at_s)


time.time, time.time_ns = _time, lambda: round(_time() * 1e9)
