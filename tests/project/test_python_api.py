"""The public functions give what the commands give. `tests/runs/test_notebook.py` shows them in a kernel."""

import json
import math
import pickle

import pytest

import xpulse
from tests.runs.printing import OUT_OF_MEMORY, nan_steps, steps
from tests.standins.drivers import Nvml
from tests.support.commands import xpulse_json
from tests.traces.recordings import training


def test_a_log_has_the_fields_of_the_command(tmp_path):
    files = [tmp_path / "job.out", tmp_path / "job.err"]
    files[0].write_text(steps(1, 30))
    files[1].write_text(OUT_OF_MEMORY)
    result = xpulse.read_log(*files)
    assert result["cause"] == "device-oom"
    assert result == xpulse_json("log", *files) == json.loads(json.dumps(result))
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


def test_a_nan_stays_a_number_and_the_language_is_the_environment_s(tmp_path, monkeypatch):
    monkeypatch.setenv("XPULSE_LANG", "zh")
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "train.log").write_text(steps(1, 30) + nan_steps(31, 40))
    result = xpulse.read_log("~/train.log")
    assert math.isnan(result["points"][-1]["loss"]) and not result["headline"].isascii()


def test_a_trace_has_the_fields_of_the_command(tmp_path):
    path = training().save(tmp_path / "trace.json")
    assert xpulse.analyse_trace(path) == xpulse_json("trace", path)


def test_a_snapshot_has_the_fields_of_the_command(tmp_path, monkeypatch):
    for name, value in Nvml(tmp_path, cards=2).environment.items():
        monkeypatch.setenv(name, value)
    ours, printed = xpulse.snapshot(), xpulse_json("snapshot")
    assert list(ours) == list(printed) and len(ours["devices"]) == 2
    assert [(card["name"], list(card)) for card in ours["devices"]] == [
        (card["name"], list(card)) for card in printed["devices"]
    ]


@pytest.mark.parametrize("read", [xpulse.read_log, xpulse.analyse_trace])
def test_the_one_error_names_its_cause(tmp_path, read):
    with pytest.raises(xpulse.XpulseError, match="gone does not exist"):
        read(tmp_path / "gone")
