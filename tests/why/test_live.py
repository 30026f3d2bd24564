"""`xpulse why --pid` and `xpulse run --record`, on real PyTorch jobs."""

import contextlib
import json
import os
import signal
import subprocess
import sys

import pytest

from tests.capture.running import JOBS, ONE_THREAD, without_ptrace
from tests.support.commands import XPULSE, eventually, xpulse
from tests.support.services import free_port

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def why(*arguments):
    done = xpulse("why", *arguments, "--json")
    assert done.returncode < 2, done.stderr
    return json.loads(done.stdout)


def blamed(verdict):
    """Other tests crowd the cores, and that is then truly the first thing wrong."""
    serious = [one for one in verdict["findings"] if one["severity"] != "info" and one["id"] != "crowded"]
    return [(one["id"], one["place"].get("function")) for one in serious]


def test_a_leak_is_traced_to_its_function(jobs):
    job = jobs.start("--fault", "memory-leak", "--pause", 0.1)
    assert ("memory-leak", "keep_outputs") in blamed(why("--pid", job.pid, "--duration", 10))
    job.wait_until_left_alone()


def test_a_hog_on_the_job_s_core_is_contention(jobs):
    job, core = jobs.start("--width", 1024), {min(os.sched_getaffinity(0))}
    with subprocess.Popen(["sh", "-c", "while :; do :; done"]) as hog:
        try:
            for pid in (job.pid, hog.pid):
                os.sched_setaffinity(pid, core)
            verdict = why("--pid", job.pid, "--duration", 10)
        finally:
            hog.kill()
    # Other tests' processes may outdo the hog, and be the ones that are named.
    assert verdict["cause"] == "cpu-contention"
    assert "Its cores are taken by" in verdict["headline"]


def test_a_hang_across_two_recorded_nodes_is_traced_without_ptrace(tmp_path, may_attach):
    folder, port = tmp_path / "record", str(free_port())
    with contextlib.ExitStack() as stack:
        wrappers = []
        for rank in range(2):
            place = {"RANK": str(rank), "WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
            own = {"XPULSE_AGENT_NODE": f"node{rank}", "GLOO_SOCKET_IFNAME": "lo", **ONE_THREAD, **place}
            job = [sys.executable, JOBS / "train.py", "--store", tmp_path / "store", *["--fault", "hang"] * rank]
            command = [*XPULSE, "run", "--record", folder, "--stall-after", "4", "--", *job]
            options = {"stdout": subprocess.DEVNULL, "start_new_session": True, "preexec_fn": without_ptrace}
            wrappers.append(stack.enter_context(subprocess.Popen(command, env={**os.environ, **own}, **options)))
            stack.callback(os.killpg, wrappers[-1].pid, signal.SIGKILL)

        def has_stalled(node):
            files = (json.loads(path.read_text()) for path in (folder / node).glob("stacks-*.json"))
            stalls = [one["snapshots"] for one in files if len(one["snapshots"]) == 2]
            return any(word in str(stalls) for word in ("wait_for_ever", "run_backward"))

        def has_stepped(node):
            return any("step 2 " in path.read_text() for path in (folder / node).glob("output-*.log"))

        eventually(lambda: has_stepped("node0") and has_stepped("node1"), timeout=150)
        live = why("--pid", wrappers[0].pid, "--duration", 10)
        eventually(lambda: has_stalled("node0") and has_stalled("node1"))
        assert (live["cause"], live["ranks"], live["function"]) == ("hang", [1], "wait_for_ever")
    verdict = why(folder)
    assert [verdict[name] for name in ("cause", "node", "ranks", "function")] == ["hang", "node1", [1], "wait_for_ever"]
    assert ",node0," in next((folder / "node0").glob("telemetry-*.csv")).read_text()


def test_a_recorded_job_keeps_its_status_and_an_unwritable_folder_stops_it_from_starting(tmp_path):
    done = xpulse("run", "--record", tmp_path / "kept", "--", "sh", "-c", "echo last words; exit 3")
    assert (done.returncode, done.stdout) == (3, "last words\n")
    assert "last words" in next(tmp_path.glob("kept/*/output-*.log")).read_text()
    (tmp_path / "file").touch()
    refused = xpulse("run", "--record", tmp_path / "file", "--", "echo", "ran")
    assert (refused.returncode, refused.stdout) == (2, "")
