"""A job that its control group throttles or kills, on a host that looks idle."""

from datetime import datetime, timedelta, timezone

import pytest

from xpulse.diagnosis.engine import diagnose
from xpulse.diagnosis.evidence import RUNNING, WAITING_FOR_CORE, Evidence, Series, Worker
from xpulse.diagnosis.folder import read_folder
from xpulse.model.metrics import CPU_THROTTLED, MEMORY_OF_LIMIT

START = datetime(2026, 1, 5, tzinfo=timezone.utc)
KILLED = "slurmstepd: error: Detected 1 oom_kill event in StepId=5.0. Some of the step tasks have been OOM Killed.\n"


def recorded(folder, metric, value_at, step_s_at=lambda second: 2, last_words=""):
    """Twenty minutes of one worker's readings and of its log."""
    (folder / "a").mkdir()
    rows = (f"{START + timedelta(seconds=at):%FT%TZ},a,7@1,{value_at(at)}\n" for at in range(0, 1200, 3))
    (folder / "a/telemetry.csv").write_text(f"time,node,entity,{metric}\n{''.join(rows)}")
    lines, second = [], 0
    while (second := second + step_s_at(second)) < 1200:
        step = len(lines) + 1
        lines.append(f"{START + timedelta(seconds=second):%F %T} step {step} | loss {1 + 50 / (step + 25):.4f}\n")
    (folder / "a/train.log").write_text("".join(lines) + last_words)
    return read_folder(folder)


def told(evidence):
    verdict = diagnose(evidence).to_json("zh")
    assert "why_c" not in str([verdict["headline"], verdict["chain"]])
    return verdict["cause"], [one["id"] for one in verdict["findings"]]


@pytest.mark.parametrize(
    ("throttled_from_s", "slow_from_s", "pid", "expected"),
    [
        (900, 900, 7, ("cpu-contention", ["cpu-quota"])),
        (900, 900, 8, (None, [])),
        (0, 1200, 7, (None, ["cpu-quota"])),
        (0, 900, 7, (None, ["cpu-quota"])),
    ],
    ids=["as it slowed", "another job's", "no harm", "long before"],
)
def test_a_spent_quota_is_the_cause_only_if_it_came_with_the_harm(
    tmp_path, throttled_from_s, slow_from_s, pid, expected
):
    evidence = recorded(
        tmp_path, CPU_THROTTLED, lambda at: 90 * (at >= throttled_from_s), lambda at: 2 + (at >= slow_from_s)
    )
    evidence.workers = [Worker(0, "a", pid)]
    assert told(evidence) == expected


@pytest.mark.parametrize(("throttled_pct", "finding"), [(100, "cpu-quota"), (10, "crowded")])
def test_a_wait_for_a_core_is_put_down_to_the_quota_that_ran_out(throttled_pct, finding):
    evidence = Evidence(workers=[worker := Worker(0, "a", 7)])
    evidence.node("a")
    for name, pct in {RUNNING: 40, WAITING_FOR_CORE: 60, CPU_THROTTLED: throttled_pct}.items():
        worker.metrics[name] = Series.of([1000, 2000, 3000], [pct] * 3)
    assert told(evidence) == ("cpu-contention", [finding])


@pytest.mark.parametrize(
    ("last_pct", "last_words", "cause", "is_named"),
    [(99, KILLED, "host-oom", True), (60, KILLED, "host-oom", False), (99, "", None, True), (90, "", None, False)],
)
def test_a_memory_limit_is_named_only_if_the_job_reached_it(tmp_path, last_pct, last_words, cause, is_named):
    found, findings = told(recorded(tmp_path, MEMORY_OF_LIMIT, lambda at: last_pct * at / 1200, last_words=last_words))
    assert (found, any("memory-limit" in one for one in findings)) == (cause, is_named)
