"""Starts the jobs of `jobs/`, and follows what they print. The benchmark uses it too."""

import contextlib
import ctypes
import json
import os
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.support.commands import eventually
from xpulse.capture.process import Process

JOBS = Path(__file__).with_name("jobs")
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
_PR_CAPBSET_DROP, _CAP_SYS_PTRACE = 24, 19


@dataclass(frozen=True)
class Step:
    loss: str
    is_profiled: bool
    wall_s: float
    cpu_s: float


@dataclass
class Job:
    pid: int
    log: Path

    def lines(self):
        return self.log.read_text().split("\n")[:-1]

    def steps(self):
        rows = (line.split()[2:] for line in self.lines() if line.startswith("step "))
        return [Step(loss, profiled == "1", float(wall), float(cpu)) for loss, profiled, wall, cpu in rows]

    def remarks(self):
        """All that is not a step: a capture must add nothing to it, but for two warnings of PyTorch's own."""
        remarks = (line for line in self.lines() if not line.startswith(("step ", "pid ")))
        own = ("allocated before the profiling started", "Guards may run slower on Python 3.13.0", "  warnings.warn(")
        return [line for line in remarks if not any(words in line for words in own)]

    def next_step(self):
        """One that began after this call."""
        count = len(self.steps()) + 1
        return eventually(lambda: self._while_alive(self.steps()[count:]))[-1]

    def wait_until_profiled(self):
        eventually(lambda: self.steps()[-1].is_profiled)

    def wait_until_left_alone(self):
        eventually(lambda: not self.next_step().is_profiled and not Process.of(self.pid).is_being_captured())

    def exit_status(self):
        eventually(lambda: self._stat()[0] == "Z")
        return os.waitstatus_to_exitcode(int(self._stat()[49]))

    def send(self, number):
        os.kill(self.pid, number)

    def _while_alive(self, result):
        assert result or self._stat()[0] != "Z", f"the job has ended: {self.remarks()}"
        return result

    def _stat(self):
        return Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()


class Nursery:
    def __init__(self, folder, launcher=(), python=sys.executable):
        self._folder, self._count, self._jobs = folder, 0, []
        self._process = subprocess.Popen(
            [*launcher, python, "-B", JOBS / "nursery.py"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            env={**os.environ, **ONE_THREAD, "TMPDIR": str(folder), "XDG_CACHE_HOME": str(folder)},
            text=True,
        )

    def start(self, *arguments, environment=None, path=(), may_be_traced=True, wait=True):
        self._count += 1
        log = self._folder / f"job{self._count}.log"
        log.touch()
        order = {"arguments": list(map(str, arguments)), "path": list(map(str, path)), "log": str(log)}
        order |= {"environment": environment or {}, "may_be_traced": may_be_traced}
        print(json.dumps(order), file=self._process.stdin, flush=True)
        job = Job(int(eventually(Job(0, log).lines, timeout=180)[0].split()[1]), log)
        self._jobs.append(job)
        if wait:
            eventually(lambda: job._while_alive(job.steps()[1:]), timeout=180)
        return job

    def start_ranks(self, *arguments, **options):
        store = ("--store", self._folder / f"store{self._count}")
        places = [{"RANK": str(rank), "WORLD_SIZE": "2", "GLOO_SOCKET_IFNAME": "lo"} for rank in range(2)]
        ranks = [self.start(*arguments, *store, environment=place, wait=False, **options) for place in places]
        ranks[0].next_step()
        return ranks

    def end_jobs(self):
        while self._jobs:
            self._jobs.pop().send(signal.SIGKILL)

    def close(self):
        self.end_jobs()
        self._process.stdin.close()
        self._process.wait(60)


@contextlib.contextmanager
def started(command, log, **options):
    """Any command, once it has printed a line. It ends with all its children."""
    with log.open("wb") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True, **options)
    try:
        job = Job(process.pid, log)
        eventually(job.lines, timeout=180)
        yield job
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def without_ptrace():
    """As a `preexec_fn`: takes the capability from root, as Docker does. Other users never had it."""
    ctypes.CDLL(None).prctl(_PR_CAPBSET_DROP, _CAP_SYS_PTRACE, 0, 0, 0)
