"""Each check has a case that warns and a near miss that does not. A step is 10 ms, of which `lost` is the fault."""

import pytest

from tests.traces.recordings import ADD, ALL_REDUCE, HALF_GEMM, Recording, training
from xpulse.traces.verdict import without_warnings

STEP = 10_000


def slow_loader(trace, at, lost):
    trace.span("user_annotation", "enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__", at + 1, lost - 2)


def python_hotspot(trace, at, lost):
    """The function itself is the fault."""


def collection(trace, at, lost):
    trace.python("<built-in function collect>", at + 1, lost - 2)


def slow_launches(trace, at, lost):
    for start in range(at, at + lost - 299, 300):
        trace.operator("aten::linear", start + 1, 270)
        trace.launch(HALF_GEMM, start + 280, start + 288, 12)


def tiny_kernels(trace, at, lost):
    for start in range(at, at + lost - 19, 20):
        trace.launch(ADD, start + 1, start + 4, 2, "aten::add")


def pageable_copy(trace, at, lost):
    trace.call("cudaMemcpyAsync", at + 1)
    trace.kernel("Memcpy HtoD (Pageable -> Device)", at + 6, lost - 6, category="gpu_memcpy", bytes=1 << 20)
    trace.operator("aten::copy_", at + 6, lost - 8)


def full_precision(trace, at, lost):
    trace.launch("ampere_sgemm_128x64_nn", at + 1, at + 10, 2 * lost)


def exposed_all_reduce(trace, at, lost):
    trace.launch(ALL_REDUCE, at + 1, at + 10, lost - 10, "c10d::allreduce_")


def emptied_cache(trace, at, lost):
    trace.call("cudaFree", at + 1, lost // 2 - 2)
    trace.call("cudaMalloc", at + lost // 2, lost // 2 - 2)


def loop(fault, lost, **board):
    trace = Recording(**board)
    for step in range(4):
        at = step * STEP
        trace.step(step, at, STEP)
        trace.python("train.py(7): culprit", at, lost)
        fault(trace, at, lost)
        trace.launch(HALF_GEMM, at + lost, at + lost + 10, STEP - lost - 10)
    return trace


def warnings(trace):
    return [finding for finding in trace.report().findings if finding.severity != "info"]


@pytest.mark.parametrize(
    ("id", "fault", "near_miss"),
    [
        ("slow-dataloader", slow_loader, 800),
        ("python-hotspot", python_hotspot, 2000),
        ("gc-pauses", collection, 400),
        ("host-bound", slow_launches, 2100),
        ("tiny-kernels", tiny_kernels, 1500),
        ("blocking-copies", pageable_copy, 800),
        ("no-mixed-precision", full_precision, 1500),
        ("exposed-communication", exposed_all_reduce, 1200),
        ("allocator-churn", emptied_cache, 800),
    ],
)
def test_a_fault_comes_first_with_its_line_and_a_little_of_it_is_no_warning(id, fault, near_miss):
    first = warnings(loop(fault, 4000))[0]
    assert (first.id, first.place.function, first.place.file, first.place.line) == (id, "culprit", "train.py", 7)
    assert first.params["saving_ns"] == pytest.approx(4 * 4000_000, rel=0.15)
    for language in ("en", "zh"):
        assert "{" not in "".join(first.render(part, language) for part in ("title", "evidence", "advice"))
    assert warnings(loop(fault, near_miss)) == []


def test_a_healthy_trace_has_no_finding_and_its_steps_add_up():
    report = training().report()
    assert [finding for finding in report.findings if finding.severity != "info"] == []
    assert [sum(step.parts.values()) for step in report.steps] == [10_000_000] * 4
    assert report.steps[1].parts["exposed_communication"] == 500_000


@pytest.mark.parametrize(("lost", "expected"), [(3000, ["blocking-sync"]), (700, [])])
def test_reading_a_value_back_stalls_the_device(lost, expected):
    trace = Recording()
    for at in range(0, 4 * STEP, STEP):
        trace.launch(HALF_GEMM, at, at + 10, STEP - lost)
        trace.python("train.py(7): log_loss", at + 10, STEP - lost + 20)
        trace.operator("aten::item", at + 12, STEP - lost + 10)
        trace.call("cudaStreamSynchronize", at + 15, STEP - lost)
    found = warnings(trace)
    assert [finding.id for finding in found] == expected
    assert all((one.params["call"], one.place.function) == ("aten::item", "log_loss") for one in found)


def test_a_slow_loader_that_the_device_never_waits_for_costs_nothing():
    trace = training()
    for at in range(0, 4 * STEP, STEP):
        slow_loader(trace, at + 60, 8000)
    assert warnings(trace) == []


def test_a_card_without_matrix_units_is_not_told_to_use_them():
    assert warnings(loop(full_precision, 4000, board="Tesla P100", major=6)) == []


def test_collections_marked_by_a_capture_count():
    trace = Recording()
    for step, at in enumerate(range(0, 200_000, 50_000)):
        trace.step(step, at, 50_000)
        trace.span("user_annotation", "Python GC", at, 20_000)
        trace.operator("aten::mm", at + 20_000, 30_000)
    assert [(one.id, one.params["share"]) for one in warnings(trace)] == [("gc-pauses", 0.4)]


@pytest.mark.parametrize(("places", "expected"), [(1, ["unexplained-gaps"]), (4, [])])
def test_without_stacks_a_silence_counts_if_it_recurs_in_one_place(places, expected):
    trace = Recording()
    for step in range(8):
        trace.step(step, step * 60_000, 60_000)
        trace.operator(f"aten::op{step % places}", step * 60_000 + 30_000, 30_000)
    assert [finding.id for finding in warnings(trace)] == expected


@pytest.mark.parametrize(("kept_steps", "expected"), [(99, ["memory-leak"]), (2, [])])
def test_a_leak_is_told_from_a_bounded_queue(kept_steps, expected):
    trace = training(steps=8)
    for step in range(8):
        trace.allocate(step * STEP + 11, 1 << 20, address=step)
        if step >= kept_steps:
            trace.allocate(step * STEP + 60, -(1 << 20), address=step - kept_steps)
    found = warnings(trace)
    assert [finding.id for finding in found] == expected
    assert all((one.params["bytes_per_step"], one.place.function) == (1 << 20, "forward") for one in found)


def test_advice_is_ranked_by_the_time_it_could_save():
    def both(trace, at, lost):
        collection(trace, at, 1500)
        slow_loader(trace, at + 1500, lost - 1500)

    assert [finding.id for finding in warnings(loop(both, 5000))] == ["slow-dataloader", "gc-pauses"]


@pytest.mark.parametrize(
    ("start_up", "has_steps", "second_launch", "headline"),
    [
        (0, False, 900, "Nothing in this trace needs mending"),
        (900_000, True, 900, "Nothing in this trace needs mending"),
        (0, False, 1200, "No warnings, but the notes below could save some time"),
        (998_000, False, 900, "No warnings, but the device is busy for only 0.2% of the recording"),
        (9_000_000, False, 900, "No warnings, but the device is busy for only <0.1% of the recording"),
    ],
)
def test_an_all_clear_needs_a_busy_device_and_no_hint(start_up, has_steps, second_launch, headline):
    trace = Recording()
    trace.operator("aten::empty", 0, 5)
    if has_steps:
        trace.step(0, start_up, 2010)
    trace.launch(HALF_GEMM, start_up, start_up + 10, 1000)
    trace.launch(HALF_GEMM, start_up + second_launch, start_up + max(1010, second_launch + 10), 1000)
    assert warnings(trace) == []
    said = without_warnings(trace.report())
    assert (said.title.render("en"), said.is_all_clear) == (headline, headline.startswith("Nothing"))


def test_a_device_that_works_at_all_is_never_busy_for_none_of_the_time():
    trace = Recording()
    for at in (0, 1_000_000):
        trace.launch(HALF_GEMM, at, at + 10, 10)
    (found,) = warnings(trace)
    assert "busy only <0.1% of the time" in found.render("evidence", "en")
