"""Where a process's output ends up, going by Linux's /proc. Elsewhere nothing is found."""

import contextlib
import glob
import os
import re
import stat
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from xpulse.formats import run_output

PROC = Path("/proc")
_CONTAINER_ID = re.compile(r"(?<![0-9a-f])[0-9a-f]{64}(?![0-9a-f])")
_MOUNTED_ID = re.compile(r"/containers/([0-9a-f]{64})/hostname")
_OUTPUT_OPTION = re.compile(rb"\0(-o|--output[=\0])")
_LONGEST_PIPELINE = 4
_MOST_ANCESTORS = 16
_LISTENING = "0A"


@dataclass(frozen=True)
class Output:
    """`reach` opens the file from here, even inside a container. `path` is the name that its writer knows."""

    reach: Path
    path: str
    folder: Path
    namespace: str = ""  # of mounts, where it is not this process's
    identity: tuple[int, int] | None = None  # the device and inode that the process had open
    is_passed_on: bool = False  # `tee` prints it as well


def outputs_of(pid: int, container_logs: Sequence[str], proc: Path = PROC) -> list[Output]:
    """Standard output first. A file counts only if the process, or what it prints through, has it open for writing."""
    process = proc / str(pid)
    own = _files(process, ("1", "2"))
    if len(own) < 2:
        own += _beyond_pipes(process, container_logs, missing=2 - len(own)) or _through_srun(process)
    return list({one.path: one for one in reversed(own)}.values())[::-1]


def _beyond_pipes(process: Path, container_logs: Sequence[str], missing: int) -> list[Output]:
    """A line may end up in several places. Only one of them is taken, or it would be counted twice."""
    if copy := next(_copies_of_run(process), None):
        return [copy]
    piped = [one for name in ("1", "2") for one in _down_the_pipe(process / "fd" / name, _LONGEST_PIPELINE)]
    container = _container_log(process, container_logs) if len(piped) < missing else []
    return [one for one in piped if not (container and one.is_passed_on)] + container


def _through_srun(process: Path) -> list[Output]:
    """Slurm's daemon sends a task's output to the `srun` that started it, which only the job's first node has."""
    with contextlib.suppress(OSError):
        if srun := _srun_of(process):
            named = _files(srun, [name for name in _descriptors(srun) if int(name) > 2])  # by --output and --error
            if named and _OUTPUT_OPTION.search((srun / "cmdline").read_bytes()):
                return named
            return (_files(srun, ("1", "2")) or _beyond_pipes(srun, (), missing=2)) + named
    return []


def _srun_of(task: Path) -> Path | None:
    """A job may run several at once. Each tells its tasks the port on which it listens."""
    job, port = _variables(task, b"SLURM_JOB_ID", b"SLURM_SRUN_COMM_PORT")
    if not job or not port.isdigit() or len(port) > 5:
        return None
    owner = task.stat().st_uid
    for other in _processes(task.parent):
        with contextlib.suppress(OSError):
            is_own_srun = (other / "comm").read_bytes() == b"srun\n" and other.stat().st_uid == owner
            if is_own_srun and _variables(other, b"SLURM_JOB_ID")[0] in (job, b"") and _listens_on(other, int(port)):
                return other
    return None


def _listens_on(process: Path, port: int) -> bool:
    tables = [table for table in (process / "net/tcp", process / "net/tcp6") if table.exists()]
    rows = (line.split() for table in tables for line in table.read_text().splitlines()[1:])
    sockets = {f"socket:[{row[9]}]" for row in rows if row[1].endswith(f":{port:04X}") and row[3] == _LISTENING}
    return any(_link(process / "fd" / name) in sockets for name in _descriptors(process))


def _variables(process: Path, *names: bytes) -> list[bytes]:
    found = dict(entry.partition(b"=")[::2] for entry in (process / "environ").read_bytes().split(b"\0"))
    return [found.get(name, b"") for name in names]


def printers_to(descriptors: Collection[int], proc: Path = PROC) -> list[int]:
    """The processes whose standard output or error is a file that this one has open under one of `descriptors`."""
    # By name: asking for another process's inode could wait for ever on a mount that hangs.
    names = {_link(proc / f"self/fd/{descriptor}") for descriptor in descriptors} - {""}
    return [
        int(process.name)
        for process in (_processes(proc) if names else ())
        if _link(process / "fd/1") in names or _link(process / "fd/2") in names
    ]


def _files(process: Path, descriptors: Sequence[str]) -> list[Output]:
    found = []
    for descriptor in descriptors:
        reach = process / "fd" / descriptor
        with contextlib.suppress(OSError):
            status = reach.stat()
            # The link's own mode says how the file was opened.
            if stat.S_ISREG(status.st_mode) and reach.lstat().st_mode & stat.S_IWUSR:
                path = _link(reach).removesuffix(" (deleted)")
                namespace = _link(process / "ns/mnt")
                is_ours = namespace == _link(process.parent / "self/ns/mnt")
                folder = Path(path).parent if is_ours else (process / "root" / path.lstrip("/")).parent
                found.append(Output(reach, path, folder, "" if is_ours else namespace, (status.st_dev, status.st_ino)))
    return found


def _copies_of_run(process: Path) -> Iterator[Output]:
    with contextlib.suppress(OSError, ValueError, IndexError):
        for _ in range(_MOST_ANCESTORS):
            parent = int((process / "stat").read_bytes().rpartition(b")")[2].split()[1])
            process = process.with_name(str(parent))
            copies = [
                name for name in _descriptors(process) if _link(process / "fd" / name).endswith(run_output.SUFFIX)
            ]
            yield from _files(process, copies)


def _down_the_pipe(end: Path, steps: int) -> list[Output]:
    """Through `| tee FILE` or `| ts > FILE`."""
    pipe = _link(end)
    if not steps or not pipe.startswith("pipe:"):
        return []
    for reader in _processes(end.parents[2]):
        if _link(reader / "fd/0") == pipe:
            is_tee = Path(_link(reader / "exe")).name in ("tee", "busybox", "coreutils")
            written = [name for name in _descriptors(reader) if int(name) > 2] if is_tee else []
            copies = [replace(one, is_passed_on=True) for one in _files(reader, written)]
            return copies[:1] or _files(reader, ["1"]) or _down_the_pipe(reader / "fd/1", steps - 1)
    return []


def _container_log(process: Path, patterns: Sequence[str]) -> list[Output]:
    ids: list[str] = []
    with contextlib.suppress(OSError):
        ids = _CONTAINER_ID.findall((process / "cgroup").read_text(errors="replace"))
        ids = ids or _MOUNTED_ID.findall((process / "mountinfo").read_text(errors="replace"))
    for pattern in patterns if ids else ():
        for path in glob.glob(pattern.replace("{id}", ids[-1])):  # noqa: PTH207
            real = Path(path).resolve()
            return [Output(real, str(real), real.parent)]
    return []


def _processes(proc: Path) -> list[Path]:
    try:
        return [entry for entry in proc.iterdir() if entry.name.isdecimal()]
    except OSError:
        return []


def _descriptors(process: Path) -> list[str]:
    return sorted((entry.name for entry in _processes(process / "fd")), key=int)[:64]


def _link(path: Path) -> str:
    try:
        return os.readlink(path)  # noqa: PTH115
    except OSError:
        return ""
