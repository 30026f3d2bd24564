"""The way into a running Python, on jobs without PyTorch."""

import os
import platform
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest

from tests.capture.running import JOBS, Job, started
from tests.support.commands import eventually, require_program
from xpulse.capture.attach import ptrace
from xpulse.capture.attach.injection import inject
from xpulse.capture.process import Process
from xpulse.capture.sampling import sample_from_inside
from xpulse.capture.targets import as_counted_here
from xpulse.model.errors import XpulseError

pytestmark = pytest.mark.usefixtures("may_attach")
only_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="a job without threads is entered on x86-64 only")
KINDS = ["threaded", pytest.param("threadless", marks=only_x86)]


def plain(tmp_path, *arguments, python=sys.executable, launcher=()):
    return started([*launcher, python, "-S", JOBS / "plain.py", *arguments], tmp_path / "log")


def functions_seen_from_inside(pid):
    with inject(Process.of(pid), 30) as link:
        stacks = sample_from_inside(link, 0.02, 200, threading.Event())
    return {frame[0] for stack in stacks.threads["MainThread"] for frame in stack}


def assert_unharmed(job):
    count = len(job.lines())
    eventually(lambda: len(job.lines()) > count + 2, timeout=20)
    assert set(job.lines()) == {"ok"}
    assert Process.of(job.pid).status("TracerPid") == "0"


def find_python(version):
    installed = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv")).glob(f"versions/{version}.*/bin/python")
    for python in filter(None, [*installed, shutil.which(f"python{version}")]):
        if subprocess.run([python, "-S", "-c", "import ctypes"], capture_output=True).returncode == 0:
            return python
    return pytest.skip(f"Python {version} is not installed")


@pytest.mark.parametrize("version", ["3.8", "3.9", "3.10", "3.11", "3.12", "3.13", "3.14"])
def test_every_python_is_entered_and_left_as_it_was(tmp_path, version):
    with plain(tmp_path, python=find_python(version)) as job:
        descriptors = psutil.Process(job.pid).num_fds()
        for _ in range(2):
            assert "<module>" in functions_seen_from_inside(job.pid)
        assert_unharmed(job)
        eventually(lambda: psutil.Process(job.pid).num_threads() == 1)
        assert psutil.Process(job.pid).num_fds() == descriptors


def test_our_thread_is_not_taken_for_one_of_the_jobs(tmp_path):
    with plain(tmp_path) as job, inject(Process.of(job.pid), 30) as link:
        assert list(sample_from_inside(link, 0.02, 200, threading.Event()).threads) == ["MainThread"]


def test_an_older_python_is_refused(tmp_path):
    with plain(tmp_path, python=find_python("3.7")) as job:
        with pytest.raises(XpulseError, match=r"CPython 3\.8 to 3\.14"):
            inject(Process.of(job.pid), 30)
        assert_unharmed(job)


def inject_and_die(pid, after_requests):
    """In a fork, which is killed after that many ptrace requests. False if it needed fewer."""
    if (child := os.fork()) == 0:
        request, made = ptrace.Tracee._request, []

        def counted(*arguments):
            request(*arguments)
            made.append(arguments)
            if len(made) == after_requests:
                os.kill(os.getpid(), signal.SIGKILL)

        ptrace.Tracee._request = counted
        try:
            inject(Process.of(pid), 30)
            os._exit(0)
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return status != 0


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_the_job_survives_our_death_after_every_ptrace_request(tmp_path):
    with plain(tmp_path) as job:
        requests = 1
        while inject_and_die(job.pid, requests):
            count = len(job.lines())
            eventually(lambda count=count: len(job.lines()) > count + 1, timeout=20)
            requests += 1
        assert requests > 20
        # The kernel alone delivers a signal that we have sent and not yet met, and may cut one C sleep short for it.
        assert job.lines().count("harmed") < requests
        assert "<module>" in functions_seen_from_inside(job.pid)


@only_x86
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("requests", range(1, 6))
def test_a_job_without_threads_survives_our_death_while_it_is_given_a_handler(tmp_path, requests):
    with plain(tmp_path, "threadless") as job:
        assert inject_and_die(job.pid, requests)
        assert_unharmed(job)
        assert "<module>" in functions_seen_from_inside(job.pid)
        assert_unharmed(job)


@pytest.mark.parametrize("kind", KINDS)
def test_a_blocked_job_that_wakes_late_finds_the_request_gone(tmp_path, kind):
    thread = "import threading; threading.Thread(target=int).start(); " if kind == "threaded" else ""
    script = f"{thread}import os; print('waiting', flush=True); print(os.read(0, 9), flush=True); os.read(0, 9)"
    reading, writing = os.pipe()
    with started([sys.executable, "-S", "-c", script], tmp_path / "log", stdin=reading) as job:
        eventually(lambda: psutil.Process(job.pid).status() == "sleeping")
        with pytest.raises(XpulseError, match="looks hung"):
            inject(Process.of(job.pid), 0.3)
        os.write(writing, b"go")
        eventually(lambda: len(job.lines()) > 1 and psutil.Process(job.pid).num_threads() == 1)
        assert job.lines() == ["waiting", "b'go'"]
    os.close(reading)
    os.close(writing)


def test_a_main_thread_that_waits_for_a_lock_is_woken_and_waits_on(tmp_path):
    script = "import threading, time; t = threading.Thread(target=time.sleep, args=[900]); t.start(); print(flush=True)"
    with started([sys.executable, "-S", "-c", f"{script}; t.join(); print('joined')"], tmp_path / "log") as job:
        eventually(lambda: psutil.Process(job.pid).status() == "sleeping")
        with inject(Process.of(job.pid), 30, wake=True) as link:
            assert "join" in str(sample_from_inside(link, 0, 1, threading.Event()).threads)
        assert job.lines() == [""]


def test_a_job_in_a_container_is_entered_by_its_outer_pid(tmp_path):
    unshare = [require_program("unshare"), "--pid", "--net", "--mount", "--fork", "--mount-proc"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("this user may not make namespaces")
    own_tmp = ["sh", "-c", 'exec < "$3" && mount -t tmpfs none /tmp && exec "$1" -S -', "sh"]
    with plain(tmp_path, python=os.path.realpath(sys.executable), launcher=[*unshare, *own_tmp]) as outer:
        job = Job(psutil.Process(outer.pid).children()[0].pid, outer.log)
        assert Process.of(job.pid).inner_pid() == 1
        assert "<module>" in functions_seen_from_inside(job.pid)
        assert_unharmed(job)
        assert not list(Path(f"/proc/{job.pid}/root/tmp").iterdir())


def test_a_pid_inside_a_container_leads_to_the_job_unless_two_have_it(tmp_path):
    inner = next(pid for pid in range(32000, 0, -1) if not psutil.pid_exists(pid))
    unshare = [require_program("unshare"), "--pid", "--fork", "--mount-proc"]
    numbered = [*unshare, "sh", "-c", f'echo {inner - 1} > /proc/sys/kernel/ns_last_pid && "$@"; exit $?', "sh"]
    if subprocess.run([*numbered, "true"], capture_output=True).returncode:
        pytest.skip("this user may not make namespaces")
    (tmp_path / "second").mkdir()
    with plain(tmp_path, launcher=numbered) as outer:
        assert as_counted_here([inner]) == [psutil.Process(outer.pid).children(recursive=True)[-1].pid]
        with plain(tmp_path / "second", launcher=numbered), pytest.raises(XpulseError, match="several containers"):
            as_counted_here([inner])


def test_an_unknown_processor_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "riscv64")
    with plain(tmp_path) as job, pytest.raises(XpulseError, match="riscv64 processor"):
        inject(Process.of(job.pid), 30)
