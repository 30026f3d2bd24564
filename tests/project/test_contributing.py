"""The contributor's page is right: its one file is all that a new card vendor takes."""

import re
import textwrap
from pathlib import Path

import pytest

import xpulse as package
from tests.support.commands import ROOT, eventually, xpulse, xpulse_json
from tests.support.services import Service


@pytest.fixture
def with_acme(tmp_path):
    """The environment of an xpulse that has the page's file too. All else is linked to the real one."""
    real, copy = Path(package.__file__).parent, tmp_path / "xpulse"
    for own in ("sources", "vendors", None):
        copy.mkdir()
        for entry in real.iterdir():
            if entry.name != (own or "__pycache__"):
                (copy / entry.name).symlink_to(entry)
        if own:
            real, copy = real / own, copy / own
    page = (ROOT / "docs/contributing.md").read_text(encoding="utf-8")
    code = textwrap.dedent(re.search(r'```python\n( *"""Acme.*?) *```', page, re.DOTALL)[1])
    (copy / "acme.py").write_text(code.replace("/sys/class/acme", str(tmp_path / "cards")))
    return {"PYTHONPATH": str(tmp_path), "XPULSE_AGENT_INTERVAL_S": "0.3"}


def test_a_new_vendor_s_card_is_shown_stored_and_alerted_on(tmp_path, with_acme):
    assert re.search(r"acme cards +There is no", xpulse("check", env=with_acme).stdout)
    (card := tmp_path / "cards/card3").mkdir(parents=True)
    (card / "temperature").write_text("91\n")
    (device,) = xpulse_json("snapshot", env=with_acme)["devices"]
    assert [device[name] for name in ("vendor", "device", "temperature_c", "power_w")] == ["acme", "3", 91, None]
    with Service("up", "--data", tmp_path / "data", env=with_acme) as up:
        (series,) = eventually(lambda: up.get("/api/v1/series", metric="temperature_c")["series"])
        (alert,) = eventually(lambda: up.get("/api/v1/alerts", rule="temperature")["alerts"])
    assert (series["device"], series["values"][0], alert["device"]) == ("3", 91, "3")
