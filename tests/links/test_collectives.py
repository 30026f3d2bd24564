import gzip
import json
import os
import pickle
import sys
from pathlib import Path

import pytest

from tests.capture.running import started
from tests.links.records import dump, timeout
from tests.support.commands import SHARED, XPULSE, eventually, needs_shared, xpulse, xpulse_json
from xpulse.capture.recorder import read_live
from xpulse.diagnosis.collectives import who_is_missing
from xpulse.formats.collective_files import read_collective_files
from xpulse.formats.flight_recorder import parse_dump
from xpulse.formats.watchdog import WatchdogLines
from xpulse.model.errors import XpulseError

NCCL = SHARED / "data/nccl"
DONE, WAITING = [("0", 1, True)], [("0", 1, True), ("0", 2, False)]
PAIRS = {"1": [0, 1], "2": [1, 2]}


@pytest.mark.parametrize(
    ("dumps", "state", "suspects"),
    [
        ([dump(*DONE)] * 3, "clear", ()),
        ([dump(*WAITING), dump(*DONE), dump(*WAITING)], "missing", (1,)),
        ([dump(*WAITING), dump(*WAITING), dump()], "missing", (2,)),
        ([dump(*WAITING)] * 2, "no-record", (2,)),
        ([dump(*WAITING)] * 3, "all-entered", ()),
        ([dump(*WAITING), dump(*WAITING), dump(*DONE, ("0", 2, False, "broadcast"))], "mismatch", (2,)),
        ([dump(*calls, groups=PAIRS) for calls in ([("1", 1, False)], [("2", 1, False)], [])], "missing", (2,)),
        ([dump((own, 1, False), groups={"1": [0, 1], "2": [0, 1]}) for own in "12"], "deadlock", (0, 1)),
    ],
)
@pytest.mark.parametrize("encode", [pickle.dumps, lambda one: json.dumps(one).encode()])
def test_the_waiting_leads_back_to_a_rank(dumps, state, suspects, encode):
    found = who_is_missing(parse_dump(encode(one), rank, "dump") for rank, one in enumerate(dumps))
    assert (found.state, found.suspects) == (state, suspects)


@pytest.mark.parametrize("protocol", range(6))
def test_a_pickle_with_a_class_is_refused_and_runs_nothing(tmp_path, protocol):
    class Caller:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(XpulseError) as refusal:
        parse_dump(pickle.dumps({**dump(), "version": Caller()}, protocol), 0, "dump")
    assert protocol < 2 or refusal.value.message.key == "collectives.not_plain"
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("size", "shape"), [("4.0", "Float[4]"), ('"4"', "Float[4]"), ("null", None)])
def test_a_size_that_another_tool_rewrote_is_right_or_unknown(size, shape):
    assert parse_dump(json.dumps(dump(*DONE)).replace("[4]", f"[{size}]").encode(), 0, "dump").last.shape == shape


def test_a_rank_that_printed_no_timeout_is_named_once_the_size_is_known():
    lines = WatchdogLines().feed((timeout(0) + timeout(1).replace("\n", "") + timeout(3)).splitlines())
    assert who_is_missing(lines.records()).state == "unclear"
    found = who_is_missing(lines.records(4))
    assert (found.state, found.suspects) == ("no-record", (2,))


def test_the_command_reads_a_mixed_folder_past_a_damaged_dump(tmp_path):
    (tmp_path / "rank0.json.gz").write_bytes(gzip.compress(f"```json\n{json.dumps(dump(*WAITING))}\n```\n".encode()))
    (tmp_path / "trace_1").write_bytes(pickle.dumps(dump(*DONE)))
    (tmp_path / "trace_2").write_bytes(pickle.dumps(dump(*WAITING))[:-9])
    found = xpulse_json("collectives", tmp_path)
    assert [found["groups"][0][name] for name in ("sequence", "entered", "missing", "no_record")] == [2, [0], [1], [2]]
    assert found["ranks"] == [1] and "trace_2 is not a whole" in found["errors"][0]
    assert "都在等待 rank 1" in xpulse("collectives", tmp_path, "--lang", "zh").stdout
    refused = xpulse("collectives", tmp_path / "trace_2")
    assert refused.returncode == 2 and "Found no flight recorder dump" in refused.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="live jobs are read on Linux")
def test_a_live_job_is_clear_until_a_rank_stays_away(tmp_path):
    (tmp_path / "dumps").mkdir()
    command = [*XPULSE, "run", "--", sys.executable, Path(__file__).with_name("ranks.py"), tmp_path]
    with started(command, tmp_path / "log", env={**os.environ, "GLOO_SOCKET_IFNAME": "lo"}) as job:
        eventually(lambda: sum(line.startswith("pid ") for line in job.lines()) == 2, timeout=180)
        pids = [line.split()[1] for line in job.lines() if line.startswith("pid ")]
        eventually(
            lambda: len(read := read_live(list(map(int, pids)), 0.2)[0]) == 2 and who_is_missing(read).state == "clear"
        )
        (tmp_path / "stop").touch()
        eventually(lambda: job.lines().count("stopped") == 2)
        live = xpulse_json("collectives", "--pid", ",".join(pids))
    assert (live["state"], live["ranks"], live["errors"]) == ("missing", [1], [])
    assert (live["groups"][0]["operation"], live["groups"][0]["shape"]) == ("all_reduce", "Float[7]")
    assert who_is_missing(read_collective_files([tmp_path / "dumps"]).records).suspects == (1,)


@pytest.mark.skipif(sys.platform != "linux", reason="live jobs are read on Linux")
def test_a_rank_that_cannot_be_entered_is_asked_through_its_pipe(tmp_path):
    (tmp_path / "ready").write_bytes(pickle.dumps(dump(*WAITING)))
    os.mkfifo(tmp_path / "ask1.pipe")
    env = {"RANK": "1", "TORCH_NCCL_DEBUG_INFO_PIPE_FILE": "ask", "TORCH_FR_DUMP_TEMP_FILE": f"{tmp_path}/trace_"}
    monitor = ["sh", "-c", "exec 3<>ask1.pipe; echo started; while read word <&3; do cp ready trace_1; done"]
    with started(monitor, tmp_path / "log", env={**os.environ, **env}, cwd=tmp_path) as job:
        (record,), problems = read_live([job.pid], 0)
    assert (record.rank, record.pending[0].sequence, problems) == (1, 2, [])


@needs_shared
def test_published_pickles_name_the_two_frozen_ranks():
    files = read_collective_files([NCCL / "flight-recorder-pickles"])
    assert (len(files.records), files.problems, who_is_missing(files.records).suspects) == (16, [], (9, 14))


@needs_shared
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("basicsr-737", ("0", 808, "allreduce", (0, 1, 2))),
        ("llamafactory-6269", ("1", 7753, "_reduce_scatter_base", (0, 3, 4))),
        ("llamafactory-8261", ("1", 2847, "allreduce", (0, 2))),
        ("sglang-1693", ("3", 9141, "_allgather_base", (1, 4))),
    ],
)
def test_published_watchdog_lines_blame_none_of_the_victims(name, expected):
    found = who_is_missing(read_collective_files([NCCL / f"watchdog/{name}.log"]).records)
    (group,) = found.groups
    assert (group.name, group.call.sequence, group.call.operation, group.entered) == expected and not found.suspects
