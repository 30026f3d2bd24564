"""A range that one capture leaves open must not close in the next."""

import json

import pytest

from xpulse.capture.guest.ranges import unfinished_in
from xpulse.capture.options import CaptureOptions
from xpulse.capture.session import capture


def of_all_threads(folder, job):
    (process,) = capture(folder, [job.pid], options=CaptureOptions(duration_s=0.5, all_threads=True)).processes
    return process


def test_an_annotation_that_another_thread_ends_during_the_stop_allows_more_captures(jobs, tmp_path):
    job = jobs.start("--inference", "--off-main-thread", "--fault", "annotate")
    assert [of_all_threads(tmp_path / str(attempt), job).kind for attempt in range(3)] == ["trace"] * 3


def test_a_range_that_the_job_holds_open_rules_out_more_traces(jobs, tmp_path):
    job = jobs.start("--inference", "--off-main-thread", "--fault", "hold-a-range", "--pause", 0.01)
    assert of_all_threads(tmp_path / "first", job).kind == "trace"
    second = of_all_threads(tmp_path / "second", job)
    assert (second.kind, second.notes[0].key, second.notes[0].params["name"]) == (
        "stacks",
        "capture.job.open_range",
        "held",
    )


def event(category, name, thread, began, length, **arguments):
    return {"cat": category, "name": name, "pid": 1, "tid": thread, "ts": began, "dur": length, "args": arguments}


@pytest.mark.parametrize(
    ("name", "thread", "began", "entering", "is_left"),
    [
        ("load", 2, 105.5, {}, False),
        ("load", 3, 105.5, {}, True),
        ("load", 2, 111.0, {}, True),
        ("load", 2, 105.5, {"finished": False}, True),
        ("rpc_async#load", 2, 105.5, {}, True),
    ],
    ids=["entered", "on another thread", "after it", "still entering", "ended by a future"],
)
def test_only_a_range_that_a_with_statement_opened_is_known_to_be_closed(
    tmp_path, name, thread, began, entering, is_left
):
    events = [
        event("python_function", "torch/autograd/profiler.py(918): __enter__", 2, 100.25, 10.0, **entering),
        event("user_annotation", name, thread, began, 50.0, finished=False),
    ]
    (trace := tmp_path / "trace.json").write_text(json.dumps({"traceEvents": events}, indent=2))
    assert unfinished_in(trace, but_for_annotations=True) == ({name} if is_left else set())
    assert unfinished_in(trace) == {name}
