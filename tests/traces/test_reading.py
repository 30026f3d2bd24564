import gzip
import json
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.traces.recordings import EPOCH, Recording, ascend_text, report_of, stacks, training
from xpulse.model.errors import XpulseError
from xpulse.traces.analysis import analyse
from xpulse.traces.reading.files import parse_trace

CLEAN = training().text(indent=1).encode()


def notes(report):
    return [note.key for note in report.notes]


@given(st.sampled_from([10**15, 4_458_678_661_193_515, EPOCH * 1000]), st.lists(st.integers(0, 10**9), min_size=1))
def test_times_are_exact_to_the_nanosecond(base, offsets):
    def digits(ns):
        return f"{ns // 1000}.{ns % 1000:03}"

    events = [f'{{"ph":"X","cat":"kernel","name":"k","ts":{digits(base + ns)},"dur":{digits(ns)}}}' for ns in offsets]
    trace = parse_trace([f"[{','.join(events)}]".encode()], "t")
    assert (trace.work.start + trace.origin_ns).tolist() == [base + ns for ns in offsets]
    assert (trace.work.end - trace.work.start).tolist() == offsets


@given(st.lists(st.text() | st.just('a},{"ph":"X"}]'), min_size=1, max_size=8), st.integers(5, 400))
def test_no_name_or_block_size_changes_what_is_read(names, block):
    recording = Recording()
    for index, name in enumerate(names):
        recording.operator(name, index, 1)
    data = recording.text(ensure_ascii=False).encode()
    trace = parse_trace((data[at : at + block] for at in range(0, len(data), block)), "t")
    assert [trace.frames[frame].name for frame in trace.spans.frame] == names
    assert trace.notes == []


@given(st.integers(CLEAN.index(b"ProfilerStep"), CLEAN.rindex(b'"ph"')))
def test_a_cut_file_keeps_every_whole_event_and_says_so(cut):
    trace = parse_trace([CLEAN[:cut]], "t")
    assert trace.event_count == CLEAN[CLEAN.index(b"traceEvents") : cut].count(b"\n  }")
    assert [note.key for note in trace.notes] == ["trace.note.cut"]


def test_a_cut_gzip_stream_yields_what_it_holds(tmp_path):
    packer = zlib.compressobj(wbits=31)
    path = tmp_path / "cut.json.gz"
    path.write_bytes(packer.compress(CLEAN[: len(CLEAN) * 6 // 10]) + packer.flush(zlib.Z_SYNC_FLUSH))
    report = analyse(path)
    assert 6 <= report.summary.kernel_count < 12
    assert "trace.note.cut" in notes(report)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"train.py(10)", rb"C:\Users\me\src\model.py(10)"),
        (b"aten::add", b"aten::\x01add"),
        (b"aten::add", b"aten::\xff\xfeadd"),
        (b"train.py(10)", "训练.py(10)".encode("gbk")),
        (b": forward", b': say "hello", twice'),
        (b'"dtype"', b'"Process Group Description": , "dtype"'),
        (b'"dtype"', b'"blocks per SM": N/A, "dtype"'),
        (b'"dtype"', b'"warps per SM": inf, "dtype"'),
    ],
)
def test_known_kinds_of_invalid_json_lose_nothing(old, new):
    report = report_of(CLEAN.replace(old, new))
    assert report.summary == report_of(CLEAN).summary
    assert notes(report) == ["trace.note.mended"]


def test_an_event_beyond_repair_is_counted_and_spoils_no_other():
    report = report_of(CLEAN.replace(b'"name": "aten::add"', b'"name" {{ aten::add', 1))
    assert report.summary.kernel_count == 12
    assert [note.params for note in report.notes] == [{"events": 1}]


@pytest.mark.parametrize(
    "saved",
    [b"\xef\xbb\xbf" + CLEAN, CLEAN.replace(b"\n", b"\r\n"), CLEAN.decode().encode("utf-16"), gzip.compress(CLEAN)],
    ids=["bom", "crlf", "utf-16", "gzip"],
)
def test_a_file_saved_another_way_reads_the_same(saved, tmp_path):
    (tmp_path / "trace.json").write_bytes(saved)
    assert analyse(tmp_path / "trace.json").to_json("en") == report_of(CLEAN).to_json("en")


def test_keys_in_any_order_read_the_same():
    assert report_of(training().text(sort_keys=True).encode(), 300).tables() == report_of(CLEAN).tables()


@pytest.mark.parametrize(
    ("data", "key"),
    [
        (b"", "empty"),
        (b"step 1 loss 2.5\n", "not_a_trace"),
        (b'{"model": "llama"}', "not_a_trace"),
        (b"[1, 2, 3]", "no_events"),
        (b"[" * 100_000, "no_events"),
        (b'{"traceEvents": [{"ph": "M", "name": "thread_name", "args": {"name": "main"}}]}', "only_metadata"),
    ],
    ids=["empty", "log", "config", "numbers", "nesting", "metadata"],
)
def test_what_is_no_trace_is_refused_by_name(data, key):
    with pytest.raises(XpulseError) as refusal:
        report_of(data)
    assert refusal.value.message.key == f"trace.error.{key}"


_ODD = (
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | st.lists(st.integers(), max_size=2)
)


@given(st.lists(st.tuples(st.integers(0, 40), st.sampled_from(["ts", "dur", "tid", "name", "args", "cat"]), _ODD)))
def test_odd_values_never_break_the_analysis(changes):
    recording = training()
    for index, key, value in changes[:6]:
        recording.events[index][key] = value
    report = recording.report()
    assert report.summary.kernel_count >= 6
    assert report.graph("device").total >= report.summary.kernel_time_ns


def test_the_layout_of_2021():
    common = {"ph": "X", "pid": 5, "tid": "5"}
    stack = {"Call stack": "model.py(7): forward;train.py(2): <module>"}
    events = [
        {**common, "cat": "Operator", "name": "aten::mm", "ts": EPOCH, "dur": 20, "args": stack},
        {**common, "cat": "Runtime", "name": "cudaLaunchKernel", "ts": EPOCH + 5, "dur": 5, "args": {"correlation": 9}},
        {
            **common,
            "cat": "Kernel",
            "name": "k",
            "tid": "stream 7",
            "ts": EPOCH + 30,
            "dur": 8,
            "args": {"correlation": 9},
        },
    ]
    report = report_of(json.dumps({"traceEvents": events}).encode())
    assert stacks(report) == {"train.py(2): <module>;model.py(7): forward;aten::mm;cudaLaunchKernel;GPU:k": 8000}


def test_ascend_tasks_are_told_apart_and_follow_their_flows():
    report = report_of(ascend_text())
    assert stacks(report) == {
        "train.py(3): step;aten::matmul;NPU:aclnnMatmul_MatMulCommon_MatMulV2": 30_000,
        "[no recorded launch];NPU:Memcpy MEMCPY_ASYNC": 5000,
        "[no recorded launch];NPU:hcom_allReduce__586_0_1": 7500,
    }
    summary = report.summary
    assert (summary.kernel_count, summary.tensor_core_ns, summary.communication_ns) == (2, 30_000, 7500)
    assert report.start_ns == EPOCH * 1000 + 1


def test_a_kernel_at_time_zero_counts_but_does_not_stretch_the_trace():
    recording = training()
    recording.kernel("lost", -EPOCH, 10)
    report = recording.report()
    assert (report.summary.kernel_count, report.summary.duration_ns) == (13, 40_000_000)
    assert "trace.note.misplaced" in notes(report)


def test_a_header_past_the_limit_is_refused_with_the_limit():
    with pytest.raises(XpulseError, match="first 64 MiB"):
        parse_trace([b'{"a": "', *[b"x" * 2**20] * 65], "huge.json")
