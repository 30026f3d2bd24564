import os
import subprocess
import sys
import threading

import psutil
import pytest

from tests.sources.looks import read_until, status
from tests.support.commands import eventually
from xpulse.model.metrics import LIMIT_METRICS, METRICS
from xpulse.model.readings import CardProcess, Device
from xpulse.sources.host.machine import Machine
from xpulse.sources.host.mounts import HUNG_AFTER_S, Mounts, Usage
from xpulse.sources.host.rates import Rates
from xpulse.sources.host.secrets import MAX_COMMAND_CHARS, masked_command
from xpulse.sources.host.workers import Workers

WRITER = "import os, time\nwhile True: os.write(1, bytes(4096)); time.sleep(0.01)"


def card_with(pid):
    return [Device("nvidia", 0, processes=(CardProcess(pid),))]


def test_the_host_is_read_without_any_card_and_rates_need_two_readings(collect):
    collector = collect()
    assert "cpu_pct" not in collector.read().measurements[0].metrics
    reading = read_until(
        collector, lambda reading: {"cpu_pct", "disk_used_pct"} <= reading.measurements[0].metrics.keys()
    )
    metrics = reading.measurements[0].metrics
    assert {METRICS[name].kind for name in metrics} == {"host"}
    assert 0 <= metrics["cpu_pct"] <= 100
    assert 0 < metrics["agent_memory_mib"] < metrics["host_memory_total_mib"] == psutil.virtual_memory().total / 2**20
    assert status(reading, "host").state == "ok"


def test_a_hidden_part_of_proc_costs_only_its_own_figures(tmp_path, monkeypatch):
    (tmp_path / "meminfo").write_text("MemTotal: 4096 kB\nMemFree: 1024 kB\nMemAvailable: 3072 kB\n")
    monkeypatch.setattr(psutil, "PROCFS_PATH", str(tmp_path))
    with pytest.warns(RuntimeWarning):
        metrics, found = Machine().read()
    assert (metrics["host_memory_used_mib"], found.state) == (1, "partial")
    assert "network" in found.detail.render("en")


def test_a_new_or_reset_counter_has_no_rate():
    rates = Rates()
    rates.per_second({"steady": 5, "reset": 900})
    assert rates.per_second({"steady": 5, "reset": 1, "new": 7}) == {"steady": 0}


def test_a_hung_mount_is_named_asked_once_and_read_again_when_it_returns():
    server_is_back, asked, now = threading.Event(), [], [0.0]

    def ask(path):
        asked.append(path)
        if path == "/nfs":
            server_is_back.wait()
        return Usage(1, 2, 90 if path == "/nfs" else 50)

    mounts = Mounts(lambda: ["/", "/nfs"], ask, lambda: now[0])
    eventually(lambda: mounts.read()[0][1] == 50)
    now[0] += 10 * HUNG_AFTER_S
    (measured, _), found = mounts.read()
    assert ([mount.entity for mount in measured], found.state, asked.count("/nfs")) == (["/"], "timeout", 1)
    server_is_back.set()
    eventually(lambda: mounts.read()[0][1] == 90)


def test_a_process_on_a_card_has_its_user_command_and_costs_until_it_ends():
    workers = Workers(is_trusted=lambda _: True)
    command = [sys.executable, "-S", "-c", WRITER, "--hf-token", "hunter2"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as job:

        def once_writing():
            (worker,), _ = workers.read(card_with(job.pid))
            return worker.command and worker.metrics.get("worker_write_mib_s") and worker

        try:
            worker = eventually(once_writing)
        finally:
            job.kill()
    assert (worker.user, worker.command[-14:]) == (psutil.Process().username(), "--hf-token ***")
    assert worker.metrics.keys() | {*LIMIT_METRICS} == {name for name, one in METRICS.items() if one.kind == "worker"}
    assert workers.read(card_with(job.pid))[0] == []


def test_a_hosts_process_id_is_not_pinned_on_a_stranger_in_the_container():
    assert Workers(is_trusted=lambda _: False).read(card_with(os.getpid()))[0] == []


@pytest.mark.parametrize(
    "arguments",
    [
        ["--api-key", "hunter2"],
        ["--password=hunter2"],
        ["WANDB_API_KEY=hunter2"],
        ["postgresql://user:hunter2@db/runs"],
        ["-c", "export HF_TOKEN=hunter2 && python train.py"],
        ['{"secret": "hunter2"}'],
        ["Authorization: Bearer hunter2"],
    ],
)
def test_secrets_are_masked(arguments):
    line = masked_command(["python", *arguments])
    assert "hunter2" not in line
    assert "***" in line


def test_ordinary_training_flags_are_kept():
    line = "python train.py --tokenizer qwen --max_tokens 512 --eos_token </s> --input_key text --token-file t.txt"
    assert masked_command(line.split()) == line


def test_a_command_is_one_bounded_printable_line():
    line = masked_command(["python", "\x1b[2J\n" + "x" * 100_000])
    assert (line.isprintable(), len(line)) == (True, MAX_COMMAND_CHARS)
