"""Real files and processes, through the agent's follower and the server's intake, into a real database."""

import contextlib
import gzip
import json
import os
import random
import shutil
import socket
import subprocess
import sys
import time
from types import SimpleNamespace

import psutil
import pytest
from sqlalchemy import select

from tests.runs.printing import steps
from tests.support.commands import XPULSE, eventually
from xpulse.agent.logs.finding import Finder
from xpulse.agent.logs.sending import Sender
from xpulse.agent.logs.shelf import Shelf
from xpulse.agent.outbox import Outbox
from xpulse.formats import wire
from xpulse.formats.log_piece import LogPiece
from xpulse.model.problems import Problems
from xpulse.model.readings import CardProcess, Device, NodeReading, Worker
from xpulse.server.hub import Delivery
from xpulse.server.runs.intake import take_piece, writers_in
from xpulse.server.runs.texts import numbered_lines, thin
from xpulse.settings.logs import LogSettings
from xpulse.sources.host.outputs import outputs_of
from xpulse.store.records.embedded import EmbeddedRecords
from xpulse.store.records.runs import log_parts, log_pieces, logs

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")


class Follower:
    def __init__(self, folder, records, node="node", **settings):
        self.settings = LogSettings(**{"follow": (f"{folder}/*.log",), **settings})
        self.folder, self.records, self.node = folder, records, SimpleNamespace(key=node)
        self.state = folder / f".{node}-state"
        self.pieces, self.pids = [], []
        self._start()

    def _start(self):
        self.outbox, self.finder = Outbox(), Finder(self.settings, self.folder)
        self.shelf, self.sender = Shelf(self.state), Sender(self.outbox, self.settings)

    def restart(self, killed=False):
        if not killed:
            self.shelf.save()
        for log in self.shelf.logs:
            for tail in log.tails:
                tail.close()
        self._start()

    def look(self):
        workers = tuple(Worker(pid, started, command="python train.py") for pid, started in self.pids)
        card = Device("ascend", 3, processes=tuple(CardProcess(one.pid) for one in workers))
        if self.settings.follow:  # a new one scans at once
            self.finder = Finder(self.settings, self.folder)
        self.shelf.update(self.finder.find(NodeReading(0, (card,), workers)))
        self.sender.send(self.shelf.logs)
        parcels, on_kept = self.outbox.take()
        with self.records.writing() as connection:
            for parcel in parcels:
                self.pieces.append(wire.decode(parcel.body, LogPiece))
                take_piece(Delivery(self.node, 0, connection), self.pieces[-1])
        for callback in on_kept:
            callback()

    def put_on_a_card(self, pid):
        self.pids.append((pid, round(1000 * psutil.Process(pid).create_time())))

    def logs(self):
        with self.records.reading() as connection:
            return connection.execute(select(logs).order_by(logs.c.heard_ms)).all()

    def texts(self):
        self.look()
        with self.records.reading() as connection:
            found = [list(numbered_lines(connection, log.id, 1, 10**9)) for log in self.logs()]
        return sorted("".join(f"{line}\n" for _, line in lines) for lines in found)


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    records = EmbeddedRecords(tmp_path_factory.mktemp("records"), Problems())
    yield records
    records.close()


@pytest.fixture
def follow(tmp_path, database):
    with database.writing() as connection:
        for table in (logs, log_parts, log_pieces):
            connection.execute(table.delete())
    made = []
    yield lambda **settings: made.append(Follower(tmp_path, database, **settings)) or made[-1]
    for follower in made:
        follower.shelf.close()


@pytest.fixture
def shell(tmp_path):
    """Starts a shell line in which JOB is a process that prints what it is sent. Returns it, and the job's pid."""
    started = []

    def start(line):
        pid_file = tmp_path / f"{len(started)}.pid"
        job = f"sh -c 'echo $$ > {pid_file}; exec cat'"
        options = {"cwd": tmp_path, "stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "bufsize": 0}
        started.append(subprocess.Popen(line.replace("JOB", job), shell=True, **options))
        return started[-1], int(eventually(lambda: pid_file.exists() and pid_file.read_text().strip()))

    yield start
    for process in started:
        process.stdin.close()
        process.wait(60)


def append(path, text):
    with path.open("ab") as file:
        file.write(text if isinstance(text, bytes) else text.encode())


def rotate(path, how):
    for number in range(30, 0, -1):
        if (older := path.with_name(f"{path.name}.{number}")).exists():
            older.rename(path.with_name(f"{path.name}.{number + 1}"))
    if how == "rename":
        path.rename(f"{path}.1")
    else:
        shutil.copy(path, f"{path}.1")
    path.write_bytes(b"")


@pytest.mark.parametrize("pattern", ["*.log", "*.log*"])
@pytest.mark.parametrize("seed", range(12))
def test_every_line_arrives_once_and_in_order_whatever_happens(tmp_path, follow, seed, pattern):
    chance, path, step = random.Random(seed), tmp_path / "train.log", 1
    follower = follow(follow=(f"{tmp_path}/{pattern}",))
    append(path, steps(1, 1))
    follower.look()
    for _ in range(12):
        for _ in range(2):
            count = chance.randint(1, 30)
            append(path, steps(step + 1, step := step + count))
            if _ == 0 and (how := chance.choice(["rename", "copy", None])):
                rotate(path, how)
        if (restart := chance.choice(["stop", "kill", None, None])) is not None:
            follower.restart(killed=restart == "kill")
        follower.look()
    assert follower.texts() == [steps(1, step)]


def test_a_copy_seen_before_its_original_is_emptied_is_not_a_second_log(tmp_path, follow):
    follower, path = follow(follow=(f"{tmp_path}/*.log*",)), tmp_path / "train.log"
    append(path, steps(1, 9))
    follower.look()
    shutil.copy(path, f"{path}.1")
    follower.look()
    path.write_text(steps(10, 12))
    assert follower.texts() == [steps(1, 12)]


def test_a_file_overwritten_with_the_same_start_is_read_again(tmp_path, follow):
    follower, path = follow(), tmp_path / "train.log"
    append(path, steps(1, 90))
    follower.look()
    path.write_text(steps(1, 60))
    assert follower.texts() == [steps(1, 90) + steps(1, 60)]


def test_a_writer_that_does_not_append_leaves_a_hole_which_is_passed_over(tmp_path, follow):
    follower, path = follow(), tmp_path / "train.log"
    with path.open("wb", buffering=0) as file:
        file.write(steps(1, 400).encode())
        follower.look()
        os.truncate(path, 0)
        file.write(steps(401, 410).encode())
    assert follower.texts() == [steps(1, 410)]


def test_an_agent_that_lost_its_notes_counts_nothing_twice(tmp_path, follow):
    follower, path = follow(), tmp_path / "train.log"
    append(path, steps(1, 50))
    follower.look()
    follower.state.write_bytes(b"damaged")
    follower.restart(killed=True)
    append(path, steps(51, 60))
    assert follower.texts() == [steps(1, 60)]


def test_half_a_line_waits_and_only_new_text_is_dated(tmp_path, follow):
    follower, path = follow(), tmp_path / "train.log"
    append(path, "第一行\n第二".encode()[:-1])
    assert follower.texts() == ["第一行\n"]
    follower.look()
    append(path, "二行\n".encode()[2:])
    assert follower.texts() == ["第一行\n第二行\n"]
    assert [piece.is_fresh for piece in follower.pieces] == [False, True]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "gbk", "utf-16"])
def test_encodings(tmp_path, follow, encoding):
    follower, text = follow(), "开始训练，上不封顶\r\n" + steps(1, 9).replace("\n", "\r\n")
    content = text.encode(encoding)
    for part in (content[:101], content[101:]):
        append(tmp_path / "train.log", part)
        follower.look()
    assert follower.texts() == [text]


def test_what_is_not_text_is_left_alone(tmp_path, follow):
    (tmp_path / "packed.log").write_bytes(gzip.compress(steps(1, 900).encode()))
    (tmp_path / "weights.log").write_bytes(random.Random(0).randbytes(9000))
    (tmp_path / "folder.log").mkdir()
    os.mkfifo(tmp_path / "pipe.log")
    assert follow().texts() == []


def test_slurms_two_files_are_one_log_and_other_jobs_are_not(tmp_path, follow):
    for name, text in {"job-1.out": "out\n", "job-1.err": "err\n", "job-2.out": "other\n"}.items():
        append(tmp_path / name, text)
    found = follow(follow=(f"{tmp_path}/job-*",)).texts()
    assert sorted(sorted(text.split()) for text in found) == [["err", "out"], ["other"]]


def test_a_flood_keeps_to_the_rate_skips_openly_and_starves_nobody(tmp_path, follow):
    began = time.monotonic()
    follower = follow(rate_kib_s=200, backlog_mib=1)
    append(tmp_path / "flood.log", steps(1, 80_000))
    append(tmp_path / "quiet.log", "quiet\n")
    assert "quiet\n" in follower.texts()
    eventually(
        lambda: (
            time.sleep(0.3) or follower.look() or follower.pieces[-1].content().endswith(steps(80_000, 80_000).encode())
        )
    )
    flood = next(log for log in follower.logs() if log.path.endswith("flood.log"))
    assert flood.stored_bytes <= (200 << 10) * (time.monotonic() - began + 1) + 8192
    assert 0 < flood.skipped_bytes == len(steps(1, 80_000)) - flood.stored_bytes
    text = max(follower.texts(), key=len)
    assert text.startswith(steps(1, 1000))
    assert set(text.splitlines()) <= set(steps(1, 80_000).splitlines())


@pytest.mark.parametrize("runtime", ["docker", "cri"])
def test_container_logs_are_unwrapped(tmp_path, follow, runtime):
    def entry(text, second):
        stamp = f"2026-01-05T10:00:0{second}.123456789Z"
        if runtime == "docker":
            return json.dumps({"log": text, "stream": "stdout", "time": stamp}) + "\n"
        return f"{stamp} stdout {'F' if text.endswith(chr(10)) else 'P'} {text.rstrip(chr(10))}\n"

    follower = follow()
    for second, text in enumerate(["{'loss': 1.5, ", "'名': \"a\"}\n", "\n", "end\n"]):
        append(tmp_path / "0.log", entry(text, second))
        follower.look()
    assert follower.texts() == ["{'loss': 1.5, '名': \"a\"}\n\nend\n"]


@linux_only
@pytest.mark.parametrize(
    "line",
    [
        "JOB > out.txt 2>&1",
        "JOB 2>&1 | tee out.txt",
        "JOB 2>&1 | cat | cat > out.txt",
        f"{' '.join(XPULSE)} run --data elsewhere -- JOB > out.txt 2> err.txt",
    ],
    ids=["file", "tee", "pipeline", "run"],
)
def test_the_output_of_a_process_on_a_card_is_found_and_its_end_is_seen(follow, shell, line):
    follower, (process, pid) = follow(follow=()), shell(line)
    process.stdin.write(steps(1, 5).encode())
    follower.put_on_a_card(pid)
    eventually(lambda: steps(1, 5) in "".join(follower.texts()))
    (log,) = follower.logs()
    assert [(one.pid, one.slots) for one in writers_in(log.writers)] == [(pid, ("ascend:3",))]
    assert not log.is_over
    process.stdin.write(b"last words")
    process.stdin.close()
    eventually(lambda: follower.look() or follower.logs()[0].is_over)
    assert steps(1, 5) + "last words\n" in follower.texts()[0]
    assert follower.texts()[0].count("step 1 |") == 1


@linux_only
def test_errors_that_come_only_as_the_job_dies_join_its_log(follow, shell):
    follower, (process, pid) = follow(follow=()), shell("(JOB; echo died >&2) > losses.txt 2> errors.txt")
    process.stdin.write(steps(1, 5).encode())
    follower.put_on_a_card(pid)
    eventually(follower.texts)
    process.stdin.close()
    process.wait()
    follower.pids.clear()
    assert follower.texts() == [steps(1, 5) + "died\n"]
    eventually(lambda: follower.look() or follower.logs()[0].is_over)
    ended, sent = follower.logs(), len(follower.pieces)
    follower.restart()
    eventually(lambda: follower.look() or len(follower.pieces) > sent)
    assert follower.logs() == ended


@linux_only
def test_a_new_job_in_an_old_file_is_a_new_log(follow, shell):
    follower = follow()
    for count in (7, 4):
        process, _ = shell("JOB > train.log")
        process.stdin.write(steps(1, count).encode())
        eventually(lambda count=count: steps(1, count) in follower.texts())
        process.stdin.close()
        process.wait()
    assert follower.texts() == [steps(1, 4), steps(1, 7)]


@linux_only
@pytest.mark.parametrize(("line", "discover"), [("JOB > out.txt", False), ("JOB 1< out.txt 2>/dev/null", True)])
def test_nothing_is_read_with_discovery_off_or_from_a_file_opened_only_to_read(tmp_path, follow, shell, line, discover):
    append(tmp_path / "out.txt", "private\n")
    follower, (_, pid) = follow(follow=(), discover=discover), shell(f"exec 2>/dev/null; {line}")
    append(tmp_path / "out.txt", "private\n")
    follower.put_on_a_card(pid)
    assert follower.texts() == []


@pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid() != 0, reason="needs root")
def test_root_does_not_follow_a_users_link_to_anothers_file(tmp_path, follow):
    append(tmp_path / "secret", "of root\n")
    (tmp_path / "train.log").symlink_to(tmp_path / "secret")
    os.lchown(tmp_path / "train.log", 12345, 12345)
    follower = follow()
    assert follower.texts() == []
    assert "another user's file" in follower.shelf.unreadable[str(tmp_path / "train.log")]


@pytest.mark.parametrize(
    ("file", "line", "name"),
    [
        ("cgroup", "0::/system.slice/docker-ID.scope", "ID/ID-json.log"),
        ("cgroup", "4:memory:/kubepods/burstable/pod12/ID", "pod_default_train-ID.log"),
        ("mountinfo", "9 8 8:1 /var/lib/docker/containers/ID/hostname /etc/hostname rw - ext4", "ID/ID-json.log"),
    ],
)
def test_a_containers_log_is_found_by_its_id(tmp_path, file, line, name):
    container, process = "ab12" * 16, tmp_path / "proc/7"
    (process / "fd").mkdir(parents=True)
    (process / "fd/1").symlink_to("pipe:[5]")
    (process / "cgroup").write_text("0::/\n")
    (process / file).write_text(line.replace("ID", container))
    log = tmp_path / name.replace("ID", container)
    log.parent.mkdir(exist_ok=True)
    log.touch()
    patterns = [f"{tmp_path}/{{id}}/{{id}}-json.log", f"{tmp_path}/*-{{id}}.log"]
    assert [one.path for one in outputs_of(7, patterns, tmp_path / "proc")] == [str(log)]


@linux_only
@pytest.mark.parametrize(
    ("job", "options", "found"),
    [("5", [], ["slurm-5.out"]), ("5", ["-o"], ["named"]), ("5", ["-e"], ["slurm-5.out", "named"]), ("6", [], [])],
)
def test_a_tasks_output_is_found_through_its_srun(tmp_path, job, options, found):
    """Shells stand in for srun and its task, with their descriptors and variables."""
    (tmp_path / "srun").symlink_to("/bin/sh")
    with contextlib.ExitStack() as stack:

        def start(program, variables, *arguments, **files):
            command = [program, "-c", "read _", "sh", *arguments]
            process = subprocess.Popen(command, env=variables, stdin=subprocess.PIPE, **files)
            return stack.enter_context(process)

        for name in ("other step", "slurm-5.out"):
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            out, named = (stack.enter_context((tmp_path / one).open("w")) for one in (name, "named"))
            kept = [listener.fileno(), *[named.fileno()] * len(options)]
            start(tmp_path / "srun", {"SLURM_JOB_ID": job}, *options, stdout=out, stderr=out, pass_fds=kept)
        step = {"SLURM_JOB_ID": "5", "SLURM_SRUN_COMM_PORT": str(listener.getsockname()[1])}
        task = start("/bin/sh", step, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        assert [one.path for one in outputs_of(task.pid, [])] == [str(tmp_path / name) for name in found]


def test_a_log_of_many_times_its_cap_is_thinned_until_it_fits(follow, tmp_path):
    follower, cap_bytes, path = follow(), 4000, tmp_path / "train.log"
    for first in range(1, 1000, 10):
        with path.open("a") as file:
            file.write(steps(first, first + 9))
        follower.look()
    with follower.records.writing() as connection:
        log = connection.execute(select(logs)).one()
        thin(connection, log.id, log.pieces, cap_bytes)
        lines = dict(numbered_lines(connection, log.id, 1, 1000))
    assert cap_bytes / 2 < follower.logs()[0].stored_bytes <= cap_bytes < log.stored_bytes / 8
    assert {1, 1000} <= lines.keys() and all(line.startswith(f"step {at} ") for at, line in lines.items())
