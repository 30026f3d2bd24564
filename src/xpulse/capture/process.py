"""What /proc says about a process. Any of it may vanish in mid-question."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from xpulse.capture.guest.residence import capture_thread_name
from xpulse.model.errors import XpulseError
from xpulse.model.jobs import RANK_VARIABLES, first_number

PYTHON_PROGRAM = re.compile(r"python[\d.]*[a-z]?")
_PYTHON_LIBRARY = re.compile(r"/(lib)?python[\d.]*[a-z]?(\.so[\d.]*)?( \(deleted\))?$|\.cpython-\d+", re.MULTILINE)
_OPTIONS_WITH_VALUE = ("-W", "-X", "-o")
_SHELLS = ("sh", "bash", "dash", "zsh")


@dataclass(frozen=True)
class Process:
    pid: int
    parent: int
    start_ticks: int
    comm: str
    arguments: tuple[str, ...]

    @classmethod
    def of(cls, pid: int) -> "Process":
        comm, stat = _stat(f"{pid}")
        if not stat or stat[0] in "ZX":
            raise XpulseError("capture.no_process", pid=pid)
        arguments = _read(f"{pid}/cmdline").rstrip("\0").split("\0")
        return cls(pid, int(stat[1]), int(stat[19]), comm, tuple(arguments))

    @property
    def script(self) -> str | None:
        """The script or module that an interpreter was given."""
        program = Path(self.arguments[0]).name
        if not PYTHON_PROGRAM.fullmatch(program) and program not in _SHELLS:
            return None
        words = iter(self.arguments[1:])
        for word in words:
            if word == "-c":
                return None
            if word == "-m":
                return next(words, None)
            if word in _OPTIONS_WITH_VALUE:
                next(words, None)
            elif not word.startswith("-"):
                return word
        return None

    @property
    def name(self) -> str:
        return printable(Path(self.script or self.arguments[0]).name[:80] or self.comm)

    def is_alive(self) -> bool:
        _, stat = _stat(f"{self.pid}")
        return bool(stat) and stat[0] not in "ZX" and int(stat[19]) == self.start_ticks

    def status(self, field: str) -> str:
        return _status(self.pid, field)

    def inner_pid(self) -> int:
        """Its PID as it sees it, which differs inside a container."""
        return _inner_id(self.pid)

    def maps(self) -> str:
        """Empty without permission."""
        return _read(f"{self.pid}/maps")

    def variable(self, name: str) -> str | None:
        """From the environment that it started with."""
        entries = _read(f"{self.pid}/environ").split("\0")
        return next((entry[len(name) + 1 :] for entry in entries if entry.startswith(f"{name}=")), None)

    def rank(self) -> int | None:
        return first_number(map(self.variable, RANK_VARIABLES))

    def is_python(self) -> bool | None:
        """None if we may not look and its name does not tell."""
        if PYTHON_PROGRAM.fullmatch(Path(self.arguments[0]).name) or _PYTHON_LIBRARY.search(maps := self.maps()):
            return True
        return False if maps or not self.arguments[0] else None

    def has_torch(self) -> bool | None:
        maps = self.maps()
        return "/libtorch_python" in maps if maps else None

    def is_being_captured(self) -> bool:
        try:
            threads = os.listdir(f"/proc/{self.pid}/task")  # noqa: PTH208
        except OSError:
            return False
        names = {int(thread): _read(f"{self.pid}/task/{thread}/comm").strip() for thread in threads}
        ours = {thread: name for thread, name in names.items() if name.startswith("xpulse")}
        return any(name == capture_thread_name(_inner_id(thread)) for thread, name in ours.items())

    def main_thread_activity(self) -> tuple[str, ...]:
        """Changes whenever the main thread has run."""
        _, stat = _stat(f"{self.pid}/task/{self.pid}")
        return (*stat[11:13], self.status("voluntary_ctxt_switches"), self.status("nonvoluntary_ctxt_switches"))

    def shares_network_with_us(self) -> bool:
        try:
            return Path(f"/proc/{self.pid}/ns/net").samefile("/proc/self/ns/net")
        except OSError:
            return False


def all_processes() -> list[Process]:
    found = []
    for entry in Path("/proc").iterdir():
        if entry.name.isdigit():
            try:
                found.append(Process.of(int(entry.name)))
            except XpulseError:
                continue
    return found


def denial(process: Process) -> XpulseError:
    """Why we may not look inside `process`, naming what would allow it."""
    tracer, owner = process.status("TracerPid"), (process.status("Uid").split() or [""])[0]
    scope = _read("sys/kernel/yama/ptrace_scope").strip()
    if not process.is_alive():
        return XpulseError("capture.exited", pid=process.pid)
    if scope == "3":
        return XpulseError("capture.denied.everyone", pid=process.pid)
    if owner != str(os.geteuid()):
        return XpulseError("capture.denied.other_user", pid=process.pid, uid=owner)
    if scope in ("1", "2"):
        return XpulseError("capture.denied.yama", pid=process.pid, scope=scope)
    if tracer not in ("", "0"):
        return XpulseError("capture.traced", pid=process.pid, tracer=int(tracer))
    return XpulseError("capture.denied.capability", pid=process.pid)


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in text)


def _status(thread: int, field: str) -> str:
    found = re.search(rf"^{field}:\s*(.*)$", _read(f"{thread}/status"), re.MULTILINE)
    return found[1] if found else ""


def _inner_id(thread: int) -> int:
    return int((_status(thread, "NSpid").split() or [str(thread)])[-1])


def _stat(path: str) -> tuple[str, list[str]]:
    head, _, rest = _read(f"{path}/stat").rpartition(")")
    return head.partition("(")[2], rest.split()


def _read(path: str) -> str:
    try:
        return Path("/proc", path).read_bytes().decode(errors="replace")
    except OSError:
        return ""
