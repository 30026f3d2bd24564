import json
from pathlib import Path

import numpy as np
import pytest
import tomli

from xpulse.alerts.alert import Spot, Subject
from xpulse.alerts.book import Book
from xpulse.alerts.engine import Engine
from xpulse.alerts.stalls import Pace
from xpulse.settings.alert_rules import DEFAULT_RULES, SIGNALS, rules_of
from xpulse.settings.loading import parse_settings

CASES = tomli.loads(Path(__file__).with_name("cases.toml").read_text(encoding="utf-8"))
START_MS = 1_800_000_000_000


def run_case(rule, case):
    lines = [f"{name} = {json.dumps(value)}" for name, value in case.get("settings", {}).items()]
    settings = parse_settings("\n".join([f"[alerts.rules.{rule}]", *lines]), "x.toml", {}).alerts
    points = {
        name: np.array([point.replace("_", "nan").split(":") for point in text.split()], float).T
        for name, text in case.items()
        if name in {*SIGNALS, "processes"}
    }
    kind, now = SIGNALS[next(iter(points))][0], [START_MS]
    book = Book({rule: rules_of(settings)[rule]}, lambda: now[0])
    engine = Engine(book, lambda subject, time_ms: case.get("ending"))
    if kind not in engine.boards:
        return []
    subject = Subject(Spot("key", "gpu1", "nvidia:0", "0"), "NVIDIA H100", "j", ("llama-7b",), case.get("held", True))
    rows = np.array([engine.boards[kind].place(subject)])
    for second in range(0, int(max(times[-1] for times, _ in points.values())) + 1, case.get("every_s", 3)):
        now[0] = START_MS + 1000 * second
        signals = {name: np.interp([second], *line) for name, line in points.items()}
        engine.take(kind, rows, np.array(now, float), signals)
    return list(book.alerts.values())


@pytest.mark.parametrize(("rule", "name"), [(rule, name) for rule in CASES for name in CASES[rule]])
def test_case(rule, name):
    def second(time_ms):
        return "" if time_ms is None else (time_ms - START_MS) // 1000

    alerts = run_case(rule, CASES[rule][name])
    found = [f"{one.severity} {second(one.start_ms)}-{second(one.end_ms)}" for one in alerts]
    assert found == CASES[rule][name].get("fires", [])
    for words in (alert.to_json(language) for alert in alerts for language in ("en", "zh")):
        text = words["title"] + words["evidence"] + words["advice"]
        assert "—" not in text and "alert_rules" not in text


@pytest.mark.parametrize("rule", [name for name, rule in DEFAULT_RULES.items() if rule.metric])
def test_every_rule_has_a_case_that_fires_and_a_near_miss(rule):
    assert {"fires" in case for case in CASES[rule].values()} == {True, False}


def test_the_manual_explains_every_rule():
    manual = (Path(__file__).parents[2] / "docs/alerts.md").read_text(encoding="utf-8")
    assert [name for name in DEFAULT_RULES if f"`{name}`" not in manual] == []


def test_the_early_warning_gives_the_minutes_left():
    (alert,) = run_case("temperature-rising", CASES["temperature-rising"]["a slow climb"])
    assert alert.finding.params["minutes"] == 20  # 12 °C to go, at 0.6 °C a minute


@pytest.mark.parametrize(
    ("quiet_s", "since_output_s", "step_s", "longest_pause_s", "is_busy", "is_stalled"),
    [
        (300, 300, 2, 20, False, True),
        (290, 290, 2, 20, False, False),
        (900, 900, 120, 120, False, False),  # slow steps
        (900, 900, 2, 400, False, False),  # it has paused this long before, to evaluate
        (900, 5, 2, 20, False, False),  # it says that it is saving
        (1500, 1500, 2, 20, True, False),  # perhaps only a buffered log
        (1800, 1800, 2, 20, True, True),  # a hung collective keeps its cards at full load
    ],
)
def test_a_stall(quiet_s, since_output_s, step_s, longest_pause_s, is_busy, is_stalled):
    pace = Pace(0)
    pace.advance(1000 * longest_pause_s)
    now_ms = pace.progress_ms + 1000 * quiet_s
    assert pace.is_stalled(now_ms, now_ms - 1000 * since_output_s, step_s, is_busy, 300) is is_stalled
