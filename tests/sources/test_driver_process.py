"""The parent's end of a driver's process."""

import pytest

from xpulse.sources.drivers.process import DriverProcess
from xpulse.sources.drivers.protocol import DriverOptions, Poll, status_of


@pytest.mark.timeout(30)
def test_a_look_with_no_time_left_returns_even_just_after_an_answer():
    process, poll = DriverProcess("nvidia", DriverOptions()), Poll(status_of("nvidia", "timeout", "hung", seconds=1))
    try:
        for _ in range(20_000):  # a race in the queue shows only now and then
            process._answers.put((poll, 0.0))
            assert process.answer(0) is poll
            assert process.answer(-0.01) is None
    finally:
        process.stop()
