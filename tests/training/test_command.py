"""`xpulse log` as its user runs it, and its page in a browser."""

import json
import math
import re
import resource
import subprocess
from dataclasses import replace

import pytest

from tests.support.commands import SHARED, XPULSE, eventually, needs_shared, xpulse, xpulse_json
from tests.training.logs import BANNER, OOM, SUMMARY, dicts, falling, report_of, traceback
from tests.training.test_checks import SICK, WELL
from tests.training.test_crashes import PRINTED, RAISED, TRAINED
from xpulse.model import catalogue
from xpulse.training.checks.errors import HARMLESS, NOTEWORTHY
from xpulse.training.checks.remedies import remedies
from xpulse.training.crashes.signatures import SIGNATURES
from xpulse.training.files import read_paths
from xpulse.training.report import judge

HEALTHY = BANNER + dicts(falling()) + SUMMARY


@pytest.fixture
def log(tmp_path):
    path = tmp_path / "train.log"
    path.write_text(HEALTHY, encoding="utf-8")
    return path


def test_the_report_opens_with_the_verdict_and_quotes_the_log(log):
    done = xpulse("log", log, "--expect", "gpus=2")
    assert done.returncode == 0
    assert done.stdout.startswith("▲ Healthy, with a warning: gpus is 1, not the 2 that you expected")
    assert re.search(r"[⠁-⣿]{3}", done.stdout) and "line 65 │ {'loss'" in done.stdout


def test_bad_news_from_standard_input_exits_with_1_and_keeps_the_terminal_safe():
    done = xpulse("log", "-", "--lang", "zh", input=TRAINED + traceback(OOM + "\x1bP\x07"))
    assert done.returncode == 1 and "\x1b" not in done.stdout
    assert done.stdout.startswith("✕ 训练失败：显存不足") and "单卡批次 2 → 1，梯度累积 4 → 8" in done.stdout


def test_json_spells_unknown_and_nan_as_the_contract_does():
    answer = xpulse_json("log", "-", input=dicts([1.5, math.nan]) + "{'eval_loss': 1.2, 'step': 9}\n")
    assert [(point["loss"], point.get("eval_loss")) for point in answer["points"]] == [
        (1.5, None),
        ("nan", None),
        (None, 1.2),
    ]
    assert (answer["verdict"], answer["cause"], answer["config"]["examples"]) == ("sick", "nan-loss", None)


def test_what_cannot_be_read_exits_with_2(log, tmp_path):
    (tmp_path / "weights.bin").write_bytes(bytes(range(256)) * 40)
    (tmp_path / "empty").mkdir()
    for arguments, words in (
        ([tmp_path / "absent.log"], "does not exist"),
        ([tmp_path / "weights.bin"], "binary"),
        ([tmp_path / "empty"], "no readable log"),
        ([log, "--html", log], "an input itself"),
        ([log.parent, "--html", log], "an input itself"),
    ):
        done = xpulse("log", *arguments, "--json")
        assert (done.returncode, done.stdout) == (2, "") and words in done.stderr
    assert log.read_text(encoding="utf-8") == HEALTHY


def test_running_out_of_memory_is_named(tmp_path):
    (path := tmp_path / "huge.ipynb").write_bytes(b'{"cells": [' + b"{}," * 8_000_000 + b"{}]}")
    done = xpulse("log", path, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (300 << 20, 300 << 20)))
    assert done.returncode == 2 and "not enough memory" in done.stderr


@pytest.mark.parametrize("source", ["file", "pipe"])
def test_follow_warns_while_the_run_goes_on(log, tmp_path, source):
    log.write_text("")
    warnings = tmp_path / "stderr"
    command = [*XPULSE, "log", "--follow", "--json", str(log) if source == "file" else "-"]
    with warnings.open("w") as stderr, log.open("ab") as file:
        follower = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=stderr)
        try:
            output = file if source == "file" else follower.stdin
            eventually(lambda: b"Following" in warnings.read_bytes())
            output.write(dicts([*falling(25), math.nan, math.nan]).encode())
            output.flush()
            eventually(lambda: b"NaN or infinite from step 26" in warnings.read_bytes())
            if source == "file":
                follower.terminate()
            answer = json.loads(follower.communicate(timeout=60)[0])
        finally:
            follower.kill()
    assert (follower.returncode, answer["cause"], len(answer["points"])) == (1, "nan-loss", 27)


def test_the_page_works_offline_and_shows_log_text_as_text(page, log, tmp_path):
    failed, html = tmp_path / "failed.log", tmp_path / "report.html"
    failed.write_text(TRAINED + traceback(OOM + "</script><img src=x>"), encoding="utf-8")
    assert xpulse("log", failed, "--against", log, "--html", html).returncode == 1
    page.goto(html.as_uri())
    page.wait_for_selector("body[data-ready]")
    assert page.inner_text("h1") == "Failed: The card ran out of memory"
    assert "</script><img src=x>" in page.inner_text(".banner pre")
    assert "Batch 2 → 1" in page.inner_text(".banner li")
    area = page.locator("[data-curve=loss] .area")
    drawn = area.evaluate("area => area.data.map(trace => [trace.name, trace.y])")
    assert drawn == [["Training", falling()[:30]], ["train.log", falling()]]
    box = area.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 4, box["y"] + 100)
    page.wait_for_selector(".hoverlayer .legend")
    page.mouse.click(box["x"] + box["width"] / 4, box["y"] + 100)
    assert "{'loss':" in page.inner_text(".picked pre")
    page.click("#language")
    page.wait_for_selector("h1:text('训练失败：显存不足')")


def assert_worded(report):
    for check in report.checks:
        for part in ("title", "evidence", "advice"):
            entry = catalogue.entries(check.area)[f"{check.id}.{part}"]
            fields = [{found[1] for found in catalogue.FIELD.finditer(entry[language])} for language in ("en", "zh")]
            assert fields[0] == fields[1] <= check.params.keys(), (check.id, part)
        assert all(catalogue.has(fix.key) for fix in check.params.get("fixes", ()))
    assert catalogue.has(report.headline.key) and catalogue.has(report.next_action.key)


def test_every_finding_has_its_words():
    crashes = [*(traceback(error) for _, error in RAISED), *(line + "\n" for _, line in PRINTED)]
    for text in (HEALTHY, *WELL.values(), *(text for _, text in SICK.values()), *crashes):
        assert_worded(report_of(text))
    run = report_of(traceback(OOM)).run
    for name in (*HARMLESS, *NOTEWORTHY, *(signature.detail for signature in SIGNATURES)):
        assert catalogue.has(f"log_errors.{name.replace('_', '-')}.title")
    for detail in {signature.detail for signature in SIGNATURES} - {"interrupted"}:
        assert all(catalogue.has(fix.key) for fix in remedies(run, replace(run.crashes[0], detail=detail)))


@needs_shared
def test_real_logs_get_their_verdicts():
    for answer in sorted((SHARED / "data" / "logs").glob("*.expected.json")):
        wanted = json.loads(answer.read_text(encoding="utf-8"))
        path = next(path for path in answer.parent.glob(answer.name.replace("expected.json", "*")) if path != answer)
        report = judge(read_paths([path]))
        assert_worded(report)
        assert report.cause in (wanted["cause"], *wanted.get("also", ())), path.name
        assert len(report.run.curve("loss")) == wanted["loss_points"], path.name
