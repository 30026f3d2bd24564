import os
import subprocess
from pathlib import Path

import pytest
from rich.cells import cell_len

from tests.sources.tables import LAYOUTS, Chip, write_table
from tests.standins import NpuSmi, Nvml
from tests.support.commands import XPULSE, xpulse, xpulse_json


def test_json_has_both_vendors_and_null_for_the_unknown(install):
    install(NpuSmi, cards=1, chips=2, pid=os.getpid())
    install(Nvml, cards=1, mig=1)
    answer = xpulse_json("snapshot", env={"XPULSE_AGENT_NODE": "node-7"})
    assert (answer["node"], answer["errors"]) == ("node-7", [])
    ascend, _, nvidia = devices = answer["devices"]
    assert [(d["vendor"], d["device"]) for d in devices] == [("ascend", "0"), ("ascend", "0.1"), ("nvidia", "0")]
    assert [(p["pid"], p["name"], p["memory_mib"]) for p in ascend["processes"]] == [(os.getpid(), "python", 36000)]
    assert (nvidia["utilization_pct"], nvidia["missing"]["utilization_pct"]) == (None, "unsupported")


def test_a_failing_source_is_an_error_beside_the_other_vendors_cards(install):
    install(NpuSmi, error=-8020)
    install(Nvml, cards=1)
    answer = xpulse_json("snapshot")
    assert [device["vendor"] for device in answer["devices"]] == ["nvidia"]
    assert [(error["source"], error["state"]) for error in answer["errors"]] == [("ascend", "denied")]
    assert "privileged" in answer["errors"][0]["remedy"]


def test_the_table_leads_with_the_card_in_trouble(install):
    install(NpuSmi, cards=4, sick=3)
    done = xpulse("snapshot", "--details")
    assert (done.returncode, "Needs a look: card 3 (1 of 4)." in done.stdout.splitlines()[0]) == (0, True)
    assert "Card 3: fault 80E01801" in done.stdout
    assert "0.84 V" in done.stdout


@pytest.mark.skipif(not os.access("/dev/full", os.W_OK), reason="needs /dev/full")
def test_a_full_disk_under_the_output_is_named():
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([*XPULSE, "snapshot"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, len(done.stderr.splitlines()), "No space left" in done.stderr) == (2, 1, True)


def test_chinese_fits_a_narrow_terminal(install):
    install(Nvml, cards=2, pid=os.getpid())
    lines = xpulse("snapshot", "--lang", "zh", env={"COLUMNS": "50"}).stdout.splitlines()
    assert max(map(cell_len, lines)) <= 50
    assert any("正常" in line and "56°C" in line for line in lines)


def test_without_cards_it_says_what_it_looked_for(install):
    install(Nvml, cards=0)
    text = xpulse("snapshot").stdout
    assert all(words in text for words in ("No card found.", "npu-smi", "finds no card", "xpulse demo", "Host memory"))


def test_a_pasted_table_is_read_and_its_names_stay_text():
    table = write_table(LAYOUTS["a2"], [Chip(temperature=91, processes=((7, "[red]x[/]", 2048),))])
    text = xpulse("snapshot", "--from", "-", input=table).stdout
    assert all(words in text for words in ("91°C", "at or above 85 °C", "[red]x[/]"))


def test_a_missing_file_is_named(tmp_path):
    done = xpulse("snapshot", "--json", "--from", tmp_path / "nowhere.txt")
    assert (done.returncode, done.stdout, "nowhere.txt" in done.stderr) == (2, "", True)
