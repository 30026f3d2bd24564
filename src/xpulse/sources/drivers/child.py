"""The main loop of a driver's process. Everything that it imports counts against the agent's memory."""

import contextlib
import dataclasses
import gc
import os
import pickle
import queue
import threading
import time
from typing import BinaryIO

from xpulse.sources.drivers.protocol import Driver, Poll, Request, status_of
from xpulse.sources.vendors import vendor_named

# Bounds what slow queries cost per poll, and how long they keep other users of the driver waiting.
SPARE_QUERIES_PER_POLL = 3


def serve(source: str) -> None:
    requests_in, answers_out = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # Driver libraries print to standard output, which would corrupt the answers.
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    os.dup2(nowhere, 1)
    vendor = vendor_named(source)
    with contextlib.suppress(Exception):  # the first request tries again, and reports it
        vendor.load_driver()
    gc.freeze()  # it was off until now, since imports leave next to no garbage
    gc.enable()
    options = pickle.load(requests_in)
    requests: queue.SimpleQueue[Request] = queue.SimpleQueue()
    drivers: list[Driver] = []
    threading.Thread(target=_listen, args=(requests_in, requests, drivers), daemon=True).start()
    while True:
        request = requests.get()
        try:
            if not drivers:
                drivers.append(vendor.load_driver()(options))
            started = time.monotonic()
            poll = drivers[0].poll(request)
            poll = dataclasses.replace(poll, reply_ms=1000 * (time.monotonic() - started)) if poll.devices else poll
        except Exception as error:  # the boundary of a source: whatever went wrong is its status
            poll = Poll(status_of(source, "failed", "unexpected", reason=repr(error)), needs_new_process=True)
        pickle.dump((poll, time.process_time()), answers_out)
        answers_out.flush()
        for _ in range(SPARE_QUERIES_PER_POLL if request.depth == "live" and drivers else 0):
            if not requests.empty() or not drivers[0].use_spare_time():
                break


def _listen(stream: BinaryIO, requests: "queue.SimpleQueue[Request]", drivers: list[Driver]) -> None:
    """The pipe closes however the parent ends, and this thread sees that even while the main one hangs in a driver."""
    try:
        while True:
            requests.put(pickle.load(stream))
    finally:
        try:
            for driver in drivers:
                driver.abandon()
        finally:
            os._exit(0)
