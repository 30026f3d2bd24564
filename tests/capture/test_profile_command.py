"""`xpulse profile` on real PyTorch jobs."""

import json
import re
import subprocess
import sys

import pytest

from tests.capture.faults import FAULTS, assert_blames
from tests.capture.running import ONE_THREAD, started
from tests.support.commands import SHARED, needs_shared, xpulse, xpulse_json
from xpulse.capture.options import CaptureOptions
from xpulse.capture.session import capture
from xpulse.traces.captured import reports_of


def report_of(folder, job, **options):
    capture(folder, [job.pid], options=CaptureOptions(**options))
    ((_, report),) = reports_of(folder)
    return report.to_json("en")


@pytest.mark.parametrize("fault", FAULTS)
def test_the_faults_function_comes_first(jobs, tmp_path, fault):
    job = jobs.start("--fault", fault)
    assert_blames(report_of(tmp_path, job, steps=FAULTS[fault].steps, memory=fault == "memory-leak"), fault)


def test_a_slow_function_in_a_loader_worker_is_named(jobs, tmp_path):
    job = jobs.start("--fault", "slow-loader", "--workers", 1)
    assert_blames(report_of(tmp_path, job, duration_s=1.5), "slow-loader")


def test_whole_steps_with_every_output(jobs, tmp_path):
    job = jobs.start("--pause", 0.02)
    saved, outputs = tmp_path / "saved", ("--html", tmp_path / "r.html", "--folded", tmp_path / "folded")
    answer = xpulse_json("profile", "--pid", job.pid, "--steps", 3, "--memory", "--save", saved, *outputs)
    (profile,) = answer["profiles"]
    assert (profile["pid"], profile["route"], profile["sampled"]) == (job.pid, "ptrace", False)
    assert profile["summary"]["step_count"] == 3
    assert next(row["calls"] for row in profile["operators"] if row["name"] == "aten::gelu") == 9
    assert profile["stall_s"] > 0
    assert f"stalled the job for {profile['stall_s']:.2f} s" in " ".join(profile["notes"])
    folded = (tmp_path / "folded").read_text()
    assert any("train_step" in line and "aten::addmm" in line for line in folded.splitlines())
    assert "<xpulse" not in folded
    assert "[background threads]" not in folded
    assert "train_step" in (tmp_path / "r.html").read_text()
    again = xpulse_json("trace", saved, "--folded", tmp_path / "operands", "--graph", "operands")
    assert again["summary"] == profile["summary"]
    assert "aten::addmm" in (tmp_path / "operands").read_text()


def test_ranks_are_captured_together_and_the_straggler_named(jobs):
    ranks = jobs.start_ranks("--fault", "straggle")
    answer = xpulse_json("profile", "--pid", f"{ranks[1].pid},{ranks[0].pid},4194304", "--steps", 12)
    first, second = answer["profiles"]
    assert [(each["pid"], each["rank"]) for each in (first, second)] == [(ranks[0].pid, 0), (ranks[1].pid, 1)]
    assert abs(first["start_ns"] - second["start_ns"]) < first["summary"]["duration_ns"]
    (straggler,) = [finding for finding in answer["job"]["findings"] if finding["id"] == "straggler"]
    assert (straggler["place"]["rank"], straggler["place"]["function"]) == (1, "dawdle")
    assert [(each["pid"], "no such process" in each["error"]) for each in answer["errors"]] == [(4194304, True)]
    ranks[0].wait_until_left_alone()


def test_an_inference_loop_has_no_steps_but_a_trace(jobs, tmp_path):
    job = jobs.start("--inference", "--pause", 0.01)
    done = xpulse("profile", "--pid", job.pid, "--duration", 1.5, "--lang", "zh", "--html", tmp_path / "report.html")
    assert done.returncode == 0
    assert "aten::addmm" in (tmp_path / "report.html").read_text()
    # Which five operators lead the table depends on where the job was preempted.
    assert len(re.findall(r"^aten::\w+ +[\d,]+ ", done.stdout, re.MULTILINE)) == 5, done.stdout
    assert "停顿" in done.stdout


def test_steps_are_refused_without_an_optimizer(jobs, tmp_path):
    job = jobs.start("--inference", "--pause", 0.01)
    manifest = capture(tmp_path, [job.pid], options=CaptureOptions(steps=2))
    assert manifest.failure().key == "capture.job.no_optimizer"


def test_work_off_the_main_thread_takes_the_flag(jobs, tmp_path):
    job = jobs.start("--inference", "--off-main-thread", "--pause", 0.01)
    without = report_of(tmp_path / "without", job, duration_s=0.2, wait_s=0.3)
    assert without["sampled"]
    assert "--all-threads" in without["notes"][0]
    for attempt in ("first", "second"):
        report = report_of(tmp_path / attempt, job, duration_s=1.5, all_threads=True)
        assert "aten::addmm" in [row["name"] for row in report["operators"]]
    job.wait_until_left_alone()


def test_a_hung_job_shows_where_in_sampled_stacks(jobs, tmp_path):
    report = report_of(tmp_path, jobs.start("--fault", "hang"), duration_s=0.2, wait_s=0.3)
    assert report["hotspots"][0]["function"] == "wait_for_ever"
    assert "looks hung" in report["notes"][0]
    assert "py-spy" in report["notes"][1]


def test_an_exit_in_mid_capture_is_an_error_and_the_jobs_status_its_own(jobs):
    job = jobs.start("--exit-when-profiled", "--pause", 0.01)
    done = xpulse("profile", "--pid", job.pid, "--duration", 300, "--json")
    assert (done.returncode, done.stdout) == (2, "")
    assert "exited during the capture" in done.stderr
    assert job.exit_status() == 0


@needs_shared
def test_the_reference_job_is_found_by_name(tmp_path, may_attach):
    script = tmp_path / f"toy_{tmp_path.parent.name}_{id(tmp_path)}.py"
    script.symlink_to(SHARED / "tools/toy_train.py")
    command = [sys.executable, script, "--steps", "100000", "--fault", "python-hotspot"]
    with started(command, tmp_path / "log", env=ONE_THREAD, stdin=subprocess.DEVNULL) as job:
        done = xpulse("profile", "--name", script.name, "--duration", 0.5, "--json")
    (profile,) = json.loads(done.stdout)["profiles"]
    assert (profile["pid"], profile["hotspots"][0]["function"]) == (job.pid, "tokenize_slowly")
