"""`xpulse run --record`: writes this node's evidence to a folder as it goes, so that it outlives a killed job.

It has threads of its own, so a folder on a hung mount holds up neither the job nor its end.
"""

import contextlib
import fcntl
import os
import shutil
import sys
import threading
import time
from collections.abc import Callable
from datetime import datetime
from pathlib import Path

from xpulse.cli.language import say
from xpulse.model.errors import XpulseError
from xpulse.settings import Settings

_READ_EVERY_S = 3
_COPY_EVERY_S = 0.5
_CLOSING_S = 5


class Recording:
    def __init__(self, folder: Path, node: str, settings: Settings, stall_s: float) -> None:
        """Fails before the job has started, if the folder cannot be made."""
        self._folder, self._node, self._settings, self._stall_s = (
            folder / node.replace("/", "_"),
            node,
            settings,
            stall_s,
        )
        self._stamp = f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}"
        self._ended, self._has_succeeded = threading.Event(), False
        self._threads: list[threading.Thread] = []
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._lock = (self._folder / ".recording").open("a")
        except OSError as error:
            raise XpulseError("files.unwritable", path=str(self._folder), reason=error.strerror) from None

    def start(self, pid: int, output: Path | None) -> None:
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        works = [
            self._keep_readings,
            lambda: self._keep_stacks(pid),
            *([lambda: self._keep_output(output)] if output else []),
        ]
        self._threads = [threading.Thread(target=self._safely, args=(work,), daemon=True) for work in works]
        for thread in self._threads:
            thread.start()

    def finish(self, status: int) -> None:
        self._has_succeeded = status == 0
        self._ended.set()
        until = time.monotonic() + _CLOSING_S
        for thread in self._threads:
            thread.join(max(0, until - time.monotonic()))

    def _safely(self, work: Callable[[], None]) -> None:
        try:
            work()
        except Exception as error:  # whatever it is, the job goes on
            reason = error.message if isinstance(error, XpulseError) else str(error)
            with contextlib.suppress(OSError):
                print(f"xpulse: {say('why.record.failed', path=str(self._folder), reason=reason)}", file=sys.stderr)

    def _keep_output(self, output: Path) -> None:
        with output.open("rb") as source, (self._folder / f"output-{self._stamp}.log").open("wb") as copy:
            while True:
                has_ended = self._ended.wait(_COPY_EVERY_S)
                shutil.copyfileobj(source, copy)
                copy.flush()
                if has_ended:
                    return

    def _keep_readings(self) -> None:
        from xpulse.diagnosis.live.telemetry import KernelFaults, rows_of
        from xpulse.formats.csv_writing import CsvWriter
        from xpulse.formats.kernel_log import logged_line
        from xpulse.model.metrics import EVIDENCE_METRICS
        from xpulse.sources.collector import Collector

        while not self._take_turn():
            if self._ended.wait(_READ_EVERY_S):
                return
        with (
            Collector(self._settings.sources, read_only=True) as collector,
            contextlib.closing(KernelFaults(self._settings.faults.kernel_log)) as faults,
            (self._folder / f"telemetry-{self._stamp}.csv").open("w", encoding="utf-8", newline="") as file,
        ):
            writer, has_ended = CsvWriter(file, EVIDENCE_METRICS, ("name", "bus_id", "health", "fault_code")), False
            while True:
                reading = collector.read()
                writer.write(rows_of(self._node, reading))
                file.flush()
                for one in faults.new(reading.time_ms):
                    with (self._folder / f"kernel-{self._stamp}.log").open("a", encoding="utf-8") as log:
                        log.write(
                            logged_line(datetime.fromtimestamp(one.time_ms / 1000).astimezone(), self._node, one.text)
                        )
                if has_ended:
                    return
                has_ended = self._ended.wait(_READ_EVERY_S)

    def _take_turn(self) -> bool:
        """Of a node's tasks, one reads its cards."""
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        except OSError:  # Lustre without `flock`: reading twice beats not reading
            pass
        return True

    def _keep_stacks(self, pid: int) -> None:
        from xpulse.diagnosis.live.stalls import StallWatch

        watch, written = StallWatch(pid, self._node, self._stall_s), set()
        while not self._ended.wait(self._stall_s / 3):
            for stacks in watch.look(self._ended):
                path = self._folder / f"stacks-{self._stamp}-{stacks.pid}.json"
                (draft := path.with_name(f".{path.name}")).write_text(stacks.text(), encoding="utf-8")
                written.add(draft.replace(path))
        for path in written if self._has_succeeded else ():
            path.unlink()
