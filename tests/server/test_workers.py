import sys

import psutil
import pytest

from xpulse.model.errors import XpulseError
from xpulse.server.workers import Workers


@pytest.mark.skipif(sys.platform != "linux" or psutil.virtual_memory().total < 4 << 30, reason="no cap applies here")
def test_work_that_would_fill_the_machine_is_stopped_with_a_message():
    workers = Workers()
    with pytest.raises(XpulseError, match="not enough memory"):
        workers.run_now(bytes, psutil.virtual_memory().total * 3 // 4)
    assert workers.run_now(bytes, 3) == bytes(3)
