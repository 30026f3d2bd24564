"""Whatever happens to a capture, the job goes on as if there had been none."""

import itertools
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.capture.jobs import TERMINATED
from tests.support.commands import XPULSE, eventually
from xpulse.capture.attach.injection import inject
from xpulse.capture.options import CaptureOptions
from xpulse.capture.process import Process
from xpulse.capture.session import capture


def captured(folder, job, **options):
    (process,) = capture(folder, [job.pid], options=CaptureOptions(**options)).processes
    return process


def last_words(job):
    """PyTorch warns when a handler's exception unwinds a frame that it did not see begin."""
    return [line for line in job.remarks() if "replay stack is empty" not in line]


def said(process):
    return [each.key for each in [*process.notes, process.error] if each]


@pytest.mark.parametrize(
    ("arguments", "count"),
    [(["--checkpoint", "--workers", 1, "--epoch", 40], 9), (["--compile"], 6)],
    ids=["checkpointing-and-workers", "compiled"],
)
def test_captures_in_a_row_leave_the_losses_bit_identical(jobs, tmp_path, arguments, count):
    job = jobs.start(*arguments, "--pause", 0.002)
    kinds = itertools.cycle([{"duration_s": 0.05}, {"duration_s": 0.05, "memory": True, "shapes": True}, {"steps": 2}])
    for options in itertools.islice(kinds, count):
        process = captured(tmp_path, job, **options)
        assert process.kind == "trace" or said(process)[0] == "capture.no_operators", process
    job.wait_until_left_alone()
    assert job.remarks() == []  # before the kill, at which an orphaned loader worker may complain
    jobs.end_jobs()
    steps = job.steps()
    untouched = jobs.start(*arguments, "--steps", len(steps))
    assert untouched.exit_status() == 0
    assert any(step.is_profiled for step in steps)
    assert [step.loss for step in steps] == [step.loss for step in untouched.steps()]


@pytest.mark.parametrize("steps", [None, 1000])
@pytest.mark.parametrize("last_heard", ["hello", "ready", "started", "stopping"])
def test_a_client_that_vanishes_leaves_the_profiler_off(jobs, tmp_path, last_heard, steps):
    job = jobs.start("--pause", 0.01)
    with inject(Process.of(job.pid), 30) as link:
        request = {"memory": False, "all_threads": False, "max_events": 10**6, "patience_s": 60, "steps": steps}
        link.send(want="trace", duration_s=0.05 if last_heard == "stopping" else 300, **request)
        heard = "hello"
        while heard != last_heard:
            if heard == "ready":
                link.send(want="start")
            heard = link.receive(60).event
    job.wait_until_left_alone()
    assert job.remarks() == []
    assert not list(job.log.parent.glob("xpulse-*"))


def test_killing_the_command_leaves_the_job_fit_for_another_capture(jobs, tmp_path):
    job = jobs.start("--pause", 0.01)
    command = [*XPULSE, "profile", "--pid", str(job.pid), "--duration", "300", "--save", tmp_path]
    with subprocess.Popen(command) as client:
        try:
            job.wait_until_profiled()
        finally:
            client.kill()
    job.wait_until_left_alone()
    assert captured(tmp_path, job, steps=1).steps == 1


@pytest.mark.parametrize("options", [{"duration_s": 300}, {"steps": 1000}], ids=["duration", "steps"])
def test_sigterm_in_a_capture_ends_the_job_through_its_clean_up(jobs, tmp_path, options):
    job = jobs.start("--pause", 0.01)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(captured, tmp_path, job, **options)
        job.wait_until_profiled()
        job.send(signal.SIGTERM)
    assert job.exit_status() == TERMINATED
    assert last_words(job) == ["cleaned up"]
    assert said(running.result()) == ["capture.exited"]
    assert not list(job.log.parent.glob("xpulse-*"))


def test_sigterm_while_our_code_runs_in_the_job_keeps_its_exit_status(jobs):
    job = jobs.start()
    with inject(Process.of(job.pid), 30) as link:
        request = {"memory": True, "all_threads": False, "max_events": 10**6, "patience_s": 60, "steps": None}
        link.send(want="trace", duration_s=0.2, **request)
        link.send(want="start")
        eventually(lambda: link.receive(60).event == "stopping")
        job.send(signal.SIGTERM)
        assert job.exit_status() == TERMINATED
    assert last_words(job) == ["cleaned up"]


@pytest.mark.parametrize("function", ["_stop", "_disable", "save"])
def test_sigterm_on_the_way_to_the_profilers_stop_does_not_leave_it_on(jobs, tmp_path, function):
    job = jobs.start("--terminate-in", function)
    captured(tmp_path, job, steps=1)
    assert (job.exit_status(), last_words(job)) == (TERMINATED, ["cleaned up"])


def test_the_event_budget_ends_a_long_capture(jobs, tmp_path):
    job = jobs.start("--fault", "chatter")
    process = captured(tmp_path, job, duration_s=300, max_events=10_000)
    assert "capture.note.ended_by_events" in said(process)
    job.wait_until_left_alone()


@pytest.mark.parametrize("phase", ["running", "waiting"])
def test_a_job_with_its_own_profiler_is_refused(jobs, tmp_path, phase):
    job = jobs.start("--own-profiler", phase, "--pause", 0.02)
    assert said(captured(tmp_path, job)) == ["capture.job.own_profiler"]
    job.next_step()


def test_a_capture_makes_way_for_the_jobs_own_profiler(jobs, tmp_path):
    job = jobs.start("--own-profiler", "when-profiled", "--pause", 0.02)
    process = captured(tmp_path, job, duration_s=300)
    assert "capture.note.ended_by_own_profiler" in said(process)
    job.wait_until_left_alone()
    (seen,) = [int(line.split()[-1]) for line in job.remarks() if line.startswith("own profiler saw")]
    assert seen > 100


def test_the_jobs_profile_hook_is_given_back(jobs, tmp_path):
    job = jobs.start("--profile-hook", "--pause", 0.01)
    assert captured(tmp_path, job, steps=1).kind == "trace"
    job.wait_until_left_alone()


def test_two_clients_take_turns(jobs, tmp_path):
    job = jobs.start("--pause", 0.01)
    with ThreadPoolExecutor() as pool:
        both = [pool.submit(captured, tmp_path / name, job, steps=3, wait_s=60) for name in "ab"]
    assert [each.result().steps for each in both] == [3, 3]
    job.wait_until_left_alone()


def after_one_capture(jobs, folder, prelude):
    """A job that ran the code of `prelude` first, and then had a step traced."""
    (folder / "prelude.py").write_text(prelude)
    job = jobs.start("--import-first", "prelude", "--pause", 0.01, path=[folder])
    assert captured(folder / "capture", job, steps=1).kind == "trace"
    job.wait_until_left_alone()
    return job


def test_a_capture_keeps_out_of_the_finalizers_that_an_exiting_job_walks_through(jobs, tmp_path):
    prelude = (
        "import os, threading, weakref\n"
        "class Telling(dict):\n"
        "    def __setitem__(self, *entry):\n"
        "        if threading.get_native_id() != os.getpid():\n"
        "            print('a finalizer from another thread', flush=True)\n"
        "        super().__setitem__(*entry)\n"
        "weakref.finalize._registry = Telling(weakref.finalize._registry)\n"
    )
    job = after_one_capture(jobs, tmp_path, prelude)
    assert job.remarks() == []
    assert not list(job.log.parent.glob("xpulse-*"))


def test_a_queued_stop_that_lands_inside_another_waits_its_turn(jobs, tmp_path):
    prelude = (
        "import sys\n"
        "def on_call(frame, *_):\n"
        "    if (frame.f_code.co_filename, frame.f_code.co_name) == ('<xpulse kineto>', '_disable'):\n"
        "        print('ended:', frame.f_back.f_back.f_locals['self'].end_unless_ending('deadline'), flush=True)\n"
        "sys.settrace(on_call)\n"
    )
    job = after_one_capture(jobs, tmp_path, prelude)
    assert job.remarks() == ["ended: False"]
