"""Xid events from NVML. They need no privilege, unlike the kernel log, but NVML does not pass on every code."""

import contextlib
import ctypes
from typing import Any

import pynvml

from xpulse.model.fault_codes import xid_fault
from xpulse.model.faults import Fault

_XID_EVENTS = 0x8
_MOST_PER_POLL = 100


class XidEvents:
    """The driver queues events between polls. One that cannot offer them costs nothing."""

    def __init__(self) -> None:
        self._set: Any = None
        self._bus_ids: dict[int | None, str | None] = {}
        with contextlib.suppress(pynvml.NVMLError):
            self._set = pynvml.nvmlEventSetCreate()

    def watch(self, handle: Any, bus_id: str | None) -> None:
        if self._set is not None and handle is not None and _address_of(handle) not in self._bus_ids:
            self._bus_ids[_address_of(handle)] = bus_id
            with contextlib.suppress(pynvml.NVMLError):
                pynvml.nvmlDeviceRegisterEvents(handle, _XID_EVENTS, self._set)

    def take(self) -> tuple[Fault, ...]:
        faults: list[Fault] = []
        with contextlib.suppress(pynvml.NVMLError):  # a timeout, once the queue is empty
            while self._bus_ids and len(faults) < _MOST_PER_POLL:
                event = pynvml.nvmlEventSetWait(self._set, 1)
                code = int(event.eventData)
                faults.append(xid_fault(code, self._bus_ids.get(_address_of(event.device))))
        # Only the words of Xid 154 tell a demand for a reset from a recovery, and NVML gives none.
        return tuple(fault for fault in faults if fault.code != 154)


def _address_of(handle: Any) -> int | None:
    return ctypes.cast(handle, ctypes.c_void_p).value
