"""What a capture reads: the user's lists, py-spy's lines, cgroup files and its own folder."""

import gzip
import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from xpulse.capture.headroom import affordable_events
from xpulse.capture.link import Word
from xpulse.capture.manifest import Manifest, ProcessCapture, read_manifest, write_manifest
from xpulse.capture.options import CaptureOptions, parse_names, parse_pids
from xpulse.capture.py_spy import parse_raw
from xpulse.capture.stacks import Stacks, read_stacks, write_stacks
from xpulse.capture.trace_file import copy_trace
from xpulse.model.catalogue import message
from xpulse.model.errors import XpulseError

words = st.text(st.characters(categories=["L"]), min_size=1, max_size=8)
paths = st.lists(words | st.sampled_from([" ", "(x86)", "a;b"]), min_size=1, max_size=3).map(
    lambda p: "/".join(p) + ".py"
)
stacks = st.lists(st.tuples(words, paths, st.integers(0, 10**6)), min_size=1, max_size=4).map(tuple)


def test_lists_are_read_as_people_type_them():
    assert parse_pids(" 6584，10442, 6584 7;") == (6584, 10442, 7)
    assert parse_names("train.py、 VLLM::EngineCore") == ("train.py", "VLLM::EngineCore")


@pytest.mark.parametrize("text", ["", ",", "0", "-1", "1.5", "12abc", "9" * 30, ",".join(map(str, range(1, 99)))])
def test_a_wrong_list_of_pids_is_refused(text):
    with pytest.raises(XpulseError):
        parse_pids(text)


@pytest.mark.parametrize(
    "wrong",
    [
        {"duration_s": 0},
        {"duration_s": float("nan")},
        {"steps": 0},
        {"max_events": 1},
        {"stacks_only": True, "steps": 1},
    ],
)
def test_options_out_of_range_are_refused(wrong):
    with pytest.raises(XpulseError):
        CaptureOptions(**wrong).checked()


@given(st.dictionaries(stacks, st.integers(1, 999), min_size=1, max_size=3))
def test_py_spys_lines_and_our_file_keep_every_stack(tmp_path, counts):
    lines = [
        "thread (7): MainThread;" + ";".join(f"{name} ({file}:{line})" for name, file, line in stack) + f" {count}"
        for stack, count in counts.items()
    ]
    parsed = parse_raw("\n".join(lines), 1)
    assert parsed.threads == {"MainThread": counts}
    write_stacks(tmp_path / "stacks.json", parsed)
    assert read_stacks(tmp_path / "stacks.json") == parsed


def test_a_folded_line_has_no_separator_inside_a_frame():
    sampled = Stacks("py-spy")
    sampled.add("Main\nThread", [("f", "a;b.py", 3)], 5)
    assert sampled.folded() == {"Main Thread;f (a,b.py:3)": 5}


@pytest.mark.parametrize(
    ("change", "words"),
    [(('"7.stacks.json"', '"../7.stacks.json"'), "damaged"), (('"version":1', '"version":2'), "newer release")],
)
def test_a_manifest_names_only_its_own_files_and_has_a_version(tmp_path, change, words):
    process = ProcessCapture(pid=7, kind="stacks", file="7.stacks.json", notes=[message("capture.note.sampled")])
    manifest = Manifest(started_ms=1, options=CaptureOptions(), processes=[process])
    write_manifest(tmp_path, manifest)
    assert read_manifest(tmp_path) == manifest
    file = tmp_path / "manifest.json"
    file.write_text(file.read_text().replace(*change))
    with pytest.raises(XpulseError, match=words):
        read_manifest(tmp_path)


def test_the_budget_follows_the_tightest_memory_limit_above_the_job(tmp_path):
    files = {
        "proc/meminfo": "MemAvailable: 60000000 kB",
        "proc/7/cgroup": "0::/slurm/job/task",
        "sys/fs/cgroup/slurm/job/task/memory.max": "max",
        "sys/fs/cgroup/slurm/job/memory.max": "9000000000",
        "sys/fs/cgroup/slurm/job/memory.current": "8000000000",
        "sys/fs/cgroup/slurm/job/memory.stat": "anon 1\ninactive_file 200000000",
    }
    assert affordable_events(7, 2, tmp_path) is None
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert affordable_events(7, 2, tmp_path) == 100_000


def kineto_text(events):
    body = ",".join("\n  {\n    " + json.dumps(event)[1:-1] + "\n  }" for event in events)
    return '{\n  "baseTimeNanoseconds": 1000000,\n  "traceEvents": [' + body + '\n  ],"traceName": "t"}'


def copied(tmp_path, text):
    (tmp_path / "raw").write_text(text)
    facts = Word("trace", ended_ns=1_050_000, control_thread=9, spans=[("Python GC", 7, 1_002_000, 1_003_500)])
    descriptor = os.open(tmp_path / "raw", os.O_RDONLY)
    try:
        return copy_trace(descriptor, tmp_path / "copy", facts, 7)
    finally:
        os.close(descriptor)


def test_the_thread_of_an_earlier_capture_is_not_listed_but_the_jobs_are(tmp_path):
    def labels(thread, name):
        return [
            {"name": "thread_name", "tid": thread, "args": {"name": f"thread {thread} ({name})"}},
            {"name": "thread_sort_index", "tid": thread, "args": {"sort_index": thread}},
        ]

    kept = [*labels(81, "xpulse-demo"), {"cat": "cpu_op", "name": "aten::mm", "tid": 8}]
    text = kineto_text([*labels(8, "xpulse-8"), *kept]).replace("}\n  }", "\n    }\n  }")
    copied(tmp_path, text)
    assert json.loads(gzip.decompress((tmp_path / "copy").read_bytes()))["traceEvents"][1:] == kept


def test_a_copied_trace_loses_our_events_and_the_stall_and_gains_our_spans(tmp_path):
    text = kineto_text(
        [
            {"cat": "python_function", "name": "<xpulse control>(1): run", "tid": 7, "ts": 1, "dur": 2},
            {"cat": "python_function", "name": "sleep", "tid": 9, "ts": 1, "dur": 2},
            {"cat": "user_annotation", "name": "epoch", "tid": 7, "ts": 10, "dur": 9000, "args": {"finished": False}},
            {"cat": "cpu_op", "name": "aten::mm", "tid": 7, "ts": 20, "dur": 5},
        ]
    )
    contents = copied(tmp_path, text)
    events = json.loads(gzip.decompress((tmp_path / "copy").read_bytes()))["traceEvents"]
    spans = [(event["name"], event["ts"], event["dur"]) for event in events]
    assert spans == [("Python GC", 2, 1.5), ("epoch", 10, 40), ("aten::mm", 20, 5)]
    assert (contents.operators, contents.is_whole) == (1, True)
    assert not copied(tmp_path, text[:-40]).is_whole
