"""The Ascend driver: DCMI where it works, npu-smi where it does not."""

import dataclasses
import time
from typing import TYPE_CHECKING

from xpulse.model.catalogue import Message, message
from xpulse.sources.ascend.links import AscendLinks
from xpulse.sources.ascend.locations import find_dcmi, find_program
from xpulse.sources.ascend.lock import DriverLock
from xpulse.sources.ascend.npu_smi import NpuSmi
from xpulse.sources.ascend.program import Program
from xpulse.sources.drivers.protocol import DriverOptions, Poll, Request, SourceFailure

if TYPE_CHECKING:
    from xpulse.sources.ascend.dcmi import Dcmi


class AscendDriver:
    def __init__(self, options: DriverOptions) -> None:
        self._timeout_s = options.timeout_s
        self._lock = DriverLock(options.timeout_s)
        path = find_program()
        self._program = Program(path, options, self._lock) if path else None
        self._npu_smi = NpuSmi(self._program, options.timeout_s) if self._program else None
        tool = find_program("hccn_tool")
        self._hccn_tool = Program(tool, dataclasses.replace(options, sudo=False), self._lock) if tool else None
        self._links = AscendLinks(self._program, self._hccn_tool)
        self._dcmi_path = find_dcmi() if options.use_dcmi else None
        self._dcmi: Dcmi | None = None
        self._why_not_dcmi: Message | None = None

    def poll(self, request: Request) -> Poll:
        try:
            poll = self._poll_dcmi() or self._poll_npu_smi(request)
            return dataclasses.replace(poll, links=self._links.follow(poll.devices), links_problem=self._links.problem)
        except SourceFailure as failure:
            self._links.follow(())
            # DCMI is started once in a process, so only a new one can give it another try.
            retry_dcmi = failure.state != "timeout" and (self._why_not_dcmi is not None or self._npu_smi is None)
            return Poll(failure.status("ascend"), needs_new_process=retry_dcmi)

    def use_spare_time(self) -> bool:
        return (self._npu_smi is not None and self._npu_smi.use_spare_time()) or self._links.ask_next()

    def abandon(self) -> None:
        for program in filter(None, (self._program, self._hccn_tool)):
            program.kill()

    def _poll_dcmi(self) -> Poll | None:
        if self._dcmi_path is None:
            return None
        from xpulse.sources.ascend.dcmi import Dcmi  # ctypes is paid for only where there is a library

        with self._lock.held(time.monotonic() + self._timeout_s):
            try:
                self._dcmi = self._dcmi or Dcmi(self._dcmi_path)
                return self._dcmi.poll()
            except SourceFailure as failure:
                if self._npu_smi is None:
                    raise
                self._why_not_dcmi = failure.detail
                if self._dcmi is None or failure.state in ("unsupported", "denied"):  # else it may pass
                    self._dcmi_path = None
                return None

    def _poll_npu_smi(self, request: Request) -> Poll:
        if self._npu_smi is None:
            raise SourceFailure("failed", "ascend_no_program")
        poll = self._npu_smi.poll(request)
        if self._why_not_dcmi is None or poll.status.state != "ok":
            return poll
        detail = message("sources.ascend_fell_back", used=poll.status.detail, reason=self._why_not_dcmi)
        return dataclasses.replace(poll, status=dataclasses.replace(poll.status, detail=detail))
