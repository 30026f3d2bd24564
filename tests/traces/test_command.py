import json

import pytest

from tests.support.commands import SHARED, needs_shared, xpulse, xpulse_json
from tests.traces.recordings import ALL_REDUCE, HALF_GEMM, Recording, training
from xpulse.traces.analysis import analyse, analyse_all
from xpulse.traces.comparison import compare


def save_job(folder, late=0):
    """Rank 2 is late, and the others wait for it."""
    for rank in range(4):
        delay = {"late": late} if rank == 2 else {"wait": late + 10 * rank}
        training(rank=rank, **delay).save(folder / f"worker{3 - rank}.json")
    (folder / "config.json").write_text('{"lr": 0.1}')
    return folder


def test_json_and_exports_agree(tmp_path):
    folded, speedscope = tmp_path / "out.folded", tmp_path / "out.speedscope"
    answer = xpulse_json("trace", training().save(tmp_path / "t.json"), "--folded", folded, "--speedscope", speedscope)
    summary = answer["summary"]
    assert (summary["kernel_count"], summary["kernels_with_launch"], summary["kernel_time_ns"]) == (12, 12, 39_600_000)
    assert (summary["tensor_core_ns"], summary["communication_ns"]) == (35_600_000, 2_000_000)
    assert (answer["kernels"][0]["name"], answer["kernels"][0]["calls"]) == (HALF_GEMM, 4)
    assert (answer["hotspots"][0]["function"], answer["hotspots"][0]["file"]) == ("<module>", "train.py")
    line = f"train.py(1): <module>;train.py(10): forward;aten::mm;cudaLaunchKernel;GPU:{HALF_GEMM} 35600000"
    assert line in folded.read_text().splitlines()
    device = json.loads(speedscope.read_text())["profiles"][0]
    assert sum(device["weights"]) == device["endValue"] == summary["kernel_time_ns"]


def test_the_straggler_is_the_rank_whose_collectives_are_shortest(tmp_path):
    job = analyse_all(save_job(tmp_path, late=5000))[0]
    straggler = next(finding for finding in job.findings if finding.id == "straggler")
    assert (straggler.severity, straggler.place.rank, straggler.place.function) == ("warning", 2, "write_log")
    assert {finding.place.rank for finding in job.findings if finding.severity == "warning"} == {2}
    assert [step["late_ns"] for step in job.ranks[2].steps] == [5_010_000] * 4


def test_only_a_lone_rank_is_asked_for_the_others(tmp_path):
    def asks(report):
        return "all ranks" in str(report.to_json("en"))

    assert not any(map(asks, analyse_all(save_job(tmp_path, late=5000))))
    assert asks(analyse_all(tmp_path / "worker0.json")[0])


def test_one_wait_for_a_profiler_that_stops_is_no_fault(tmp_path):
    for rank in range(2):
        trace = training(steps=5, rank=rank, wait=5 * rank)
        for name in ("ProfilerStep#4", ALL_REDUCE):
            next(event for event in reversed(trace.events) if event["name"] == name)["dur"] += 80_000 * rank
        trace.save(tmp_path / f"{rank}.json")
    assert [finding.id for finding in analyse_all(tmp_path)[0].findings if finding.severity != "info"] == []


def test_even_ranks_have_no_straggler_and_report_bandwidth(tmp_path):
    job = analyse_all(save_job(tmp_path))[0]
    assert [finding.id for finding in job.findings if finding.severity != "info" or finding.id == "straggler"] == []
    (row,) = job.tables()["collectives"]
    assert (row["name"], row["calls"], row["bytes"]) == ("all_reduce", 16, 64_000_000)
    assert row["bus_gb_s"] == pytest.approx(1.5 * 4_000_000 / 510_000)


def test_a_comparison_is_for_one_step_and_lists_only_what_changed(tmp_path):
    before, after = (
        training(steps=3).save(tmp_path / "a.json"),
        training(steps=6, gemm=12_000).save(tmp_path / "b.json"),
    )
    (changed,) = xpulse_json("trace", after, "--against", before)["against"]["kernels"]
    assert (changed["name"], changed["before_ns"], changed["after_ns"]) == (HALF_GEMM, 8_900_000, 12_000_000)


def unmarked_loop(start_up, cut, rank):
    """Five steps of 10 ms with four launches each. `cut` more launches follow, in a step that the recording cuts."""
    trace = Recording(rank)
    trace.python("train.py(1): <module>", 0, start_up + 50_000 + 2500 * cut)
    for launch in range(20 + cut):
        at = start_up + 2500 * launch
        trace.launch(HALF_GEMM, at, at + 10, 2000)
        if launch % 4 == 3:
            trace.span("user_annotation", "Optimizer.step#SGD.step", at + 2400, 100)
    return trace


@pytest.mark.parametrize(("start_up", "cut", "ranks"), [(0, 0, 1), (0, 2, 1), (900_000, 0, 1), (900_000, 0, 2)])
def test_a_comparison_counts_part_steps_but_not_start_up(tmp_path, start_up, cut, ranks):
    for rank in range(ranks):
        unmarked_loop(start_up, cut, rank).save(tmp_path / f"{rank}.json")
    changes = compare(training().report(), analyse_all(tmp_path)[0]).kernels
    assert [(row.calls_before, row.before_ns) for row in changes if row.name == HALF_GEMM] == [(4, 8_000_000)]


@pytest.mark.parametrize(("language", "words"), [("en", "wait for rank 2"), ("zh", "等待 rank 2")])
def test_the_terminal_shows_names_as_text(tmp_path, language, words):
    for file in save_job(tmp_path, late=5000).glob("worker*"):
        file.write_text(file.read_text().replace("aten::add", "[/bold]\\u001b[2J"))
    shown = xpulse("trace", tmp_path, "--against", tmp_path / "worker0.json", "--lang", language).stdout
    assert words in shown
    assert "[/bold] [2J" in shown


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.json"], "absent.json"),
        (["t.json", "--html", "t.json"], "an input itself"),
        (["t.json", "--folded", "out", "--graph", "held"], "profile_memory=True"),
    ],
)
def test_a_refusal_names_its_cause_and_harms_nothing(tmp_path, arguments, cause):
    trace = training().save(tmp_path / "t.json")
    done = xpulse("trace", *arguments, "--json", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr
    assert trace.read_text() == training().text()


@needs_shared
@pytest.mark.parametrize("answer", sorted((SHARED / "data" / "traces").glob("*.expected.json")), ids=lambda a: a.name)
def test_public_traces(answer):
    expected = json.loads(answer.read_text())
    report = analyse(answer.with_name(answer.name.replace(".expected.json", ".json.gz")))
    summary = vars(report.summary)
    assert summary["kernel_count"] == expected["kernel_count"]
    assert summary["kernels_with_launch"] == expected.get("kernels_with_launch", summary["kernels_with_launch"])
    for name in ("kernel_time_ns", "device_busy_ns"):
        assert summary[name] == pytest.approx(expected[name], abs=expected["kernel_count"])
    for name, (low, high) in expected.get("shares", {}).items():
        assert low <= summary[name] / summary["kernel_time_ns"] <= high


def test_a_sleeping_thread_is_not_the_heaviest_stack(tmp_path):
    trace = Recording()
    trace.python("monitor.py(1): sleep", 0, 1010, tid=0)
    trace.python("train.py(1): <module>", 5, 1000)
    trace.operator("aten::mm", 10, 20)
    text = xpulse("trace", trace.save(tmp_path / "t.json")).stdout
    assert "train.py(1)" in text.partition("Heaviest stack")[2]
