"""Keeps one vendor's driver process alive and to its deadline, and never waits on one that hangs."""

import dataclasses
import time

from xpulse.model.readings import SourceStatus
from xpulse.sources.drivers.process import DriverProcess, ProcessEnded
from xpulse.sources.drivers.protocol import FULL_DEPTH_S, DriverOptions, Poll, Request, status_of
from xpulse.sources.vendors import VendorEntry

BRIEF_WAIT_S = 1.0
# On top of the driver's deadline. It lets a driver that can say more about its own timeout do so first.
SLACK_S = 0.5
# Starting Python on a loaded machine is not the driver's time.
START_UP_S = 3.0
LOOK_AGAIN_S = 30.0
FIRST_RETRY_S, LAST_RETRY_S = 1.0, 60.0


class Supervisor:
    """`begin` asks and `finish` collects, so that the drivers of several vendors work at the same time."""

    def __init__(self, vendor: VendorEntry, options: DriverOptions) -> None:
        self.vendor = vendor
        self.process: DriverProcess | None = None
        self._options = options
        self._stopped: DriverProcess | None = None  # told to end; while it has not, no other is started
        self._start_at = 0.0
        self._retry_s = FIRST_RETRY_S
        self._deadline: float | None = None  # of the request that is out
        self._wait_until = 0.0
        self._unseen: Poll | None = None
        self._hung = False

    def begin(self, request: Request) -> None:
        self._receive(0)
        now = time.monotonic()
        if self._deadline is not None:
            return
        allowed_s = self._options.timeout_s + SLACK_S + (FULL_DEPTH_S if request.depth == "full" else 0)
        if self.process is None:
            allowed_s += START_UP_S
            self._start(now)
        if self.process is None:
            return
        self.process.ask(request)
        self._deadline = now + allowed_s
        # A driver that hung is likely to hang again, and is not waited for until it has answered.
        self._wait_until = self._deadline if request.depth != "live" else now + (0 if self._hung else BRIEF_WAIT_S)

    def finish(self) -> Poll | None:
        """The newest answer since the last call, or None if nothing has changed."""
        self._receive(self._wait_until - time.monotonic())
        if self._deadline is not None and (late_s := time.monotonic() - self._deadline) >= 0:
            self._hung = True
            self._fail(status_of(self.vendor.name, "timeout", "hung", seconds=self._options.timeout_s))
            # One more period of grace: a slow query may have held the poll up, and a late answer is still an answer.
            if late_s > self._options.timeout_s:
                self._retire()
        poll, self._unseen = self._unseen, None
        return poll

    def close(self) -> None:
        if self.process:
            self._retire()

    def _start(self, now: float) -> None:
        if now < self._start_at:
            return
        if self._stopped and self._stopped.exit_status() is None:
            self._fail(status_of(self.vendor.name, "timeout", "unkillable", pid=self._stopped.pid))
        elif absent := self.vendor.why_absent():
            self._fail(absent)
            self._start_at = now + LOOK_AGAIN_S
        else:
            try:
                self.process = DriverProcess(self.vendor.name, self._options)
            except OSError as error:
                self._fail(status_of(self.vendor.name, "failed", "unexpected", reason=repr(error)))

    def _receive(self, wait_s: float) -> None:
        if self.process is None or self._deadline is None:
            return
        try:
            poll = self.process.answer(wait_s)
        except ProcessEnded:
            status = self._retire()
            self._fail(status_of(self.vendor.name, "failed", "crashed", status=status))
            if status in (-4, -6, -7, -11):  # SIGILL, SIGABRT, SIGBUS, SIGSEGV: the library's doing, so avoid it
                self._options = dataclasses.replace(self._options, use_dcmi=False)
            return
        if poll is None:
            return
        self._unseen = _superseding(poll, self._unseen) if self._unseen else poll
        self._deadline, self._hung = None, poll.status.state == "timeout"
        if poll.needs_new_process:
            self._retire()
        else:
            self._retry_s = FIRST_RETRY_S

    def _retire(self) -> int | None:
        assert self.process
        self._stopped, self.process, self._deadline = self.process, None, None
        self._stopped.stop()
        self._start_at = time.monotonic() + self._retry_s
        self._retry_s = min(self._retry_s * 2, LAST_RETRY_S)
        return self._stopped.exit_status()

    def _fail(self, status: SourceStatus) -> None:
        self._unseen = Poll(status)


def _superseding(poll: Poll, unseen: Poll) -> Poll:
    """A late answer and a prompt one can arrive within one reading. What was new in the first is still new."""
    new = {device.slot: device.metrics.keys() - device.repeated for device in unseen.devices}
    devices = (dataclasses.replace(d, repeated=d.repeated - new.get(d.slot, set())) for d in poll.devices)
    return dataclasses.replace(
        poll, devices=tuple(devices), faults=unseen.faults + poll.faults, links=unseen.links + poll.links
    )
