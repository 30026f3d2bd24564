import pytest

from tests.standins import NpuSmi
from tests.support.commands import xpulse, xpulse_json
from xpulse.agent.identity import agent_folder
from xpulse.cli.checks import CHECKS
from xpulse.cli.checks.outcome import Situation
from xpulse.model.readings import Device, NodeReading
from xpulse.settings import Settings

CARD = Device("nvidia", 0, bus_id="0000:18:00.0", health="ok", metrics={"temperature_c": 50})
YAMA = "proc/sys/kernel/yama/ptrace_scope"
ORDINARY = {"proc/self/status": "CapEff:\t0000000000000000", "proc/1/stat": "1", "proc/self/cgroup": "0::/job/step"}


def outcomes(root, files=None, environment=None):
    """On a machine whose /proc and /sys hold `files`."""
    for name, text in (ORDINARY | (files or {})).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    situation = Situation(Settings(), NodeReading(0, (CARD,)), root / "data", environment or {}, root)
    return {outcome.id: outcome.to_json("en") for check in CHECKS for outcome in check(situation)}


def test_an_ordinary_machine_has_nothing_to_mend(tmp_path):
    found = outcomes(tmp_path)
    found.pop("data_folder")  # it depends on this disk's free space
    assert {name for name, outcome in found.items() if outcome["status"] != "ok"} == {"other_users"}
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize(
    ("files", "environment", "check", "status", "words"),
    [
        ({YAMA: "1"}, {}, "tracing", "note", "ptrace_scope is 1"),
        ({YAMA: "1", "proc/self/status": "CapEff:\t80000"}, {}, "tracing", "ok", "any job"),
        ({"proc/self/mounts": "server:/home / nfs4 rw 0 0"}, {}, "data_folder", "failed", "nfs4"),
        ({"data": "a file"}, {}, "data_folder", "failed", "Cannot write"),
        ({"sys/fs/cgroup/job/memory.max": str(8 << 30)}, {}, "limits", "note", "8.0 GiB"),
        ({"sys/fs/cgroup/job/step/cpu.max": "250000 100000"}, {}, "limits", "note", "2.5 cores"),
        ({}, {"http_proxy": "http://user:hunter2@proxy"}, "proxy", "note", "http_proxy"),
        ({}, {"http_proxy": "http://proxy", "no_proxy": "localhost,127.0.0.1"}, "proxy", "ok", "exempt"),
        ({}, {"CUDA_VISIBLE_DEVICES": "4,5"}, "numbering", "note", "4,5"),
        (
            {"sys/bus/pci/devices/0000:2a:00.0/vendor": "0x10de", "sys/bus/pci/devices/0000:2a:00.0/class": "0x030200"},
            {},
            "bus",
            "note",
            "0000:2a:00.0",
        ),
    ],
)
def test_each_condition_is_named_with_its_remedy(tmp_path, files, environment, check, status, words):
    found = outcomes(tmp_path, files, environment)[check]
    assert (found["status"], found["remedy"] is None) == (status, status == "ok")
    assert words in found["detail"]
    assert "hunter2" not in str(found)


def test_a_container_with_its_own_process_ids_is_warned_of(tmp_path):
    (tmp_path / "proc/self/ns").mkdir(parents=True)
    (tmp_path / "proc/self/ns/pid").symlink_to("pid:[4026532999]")
    assert "--pid=host" in outcomes(tmp_path)["process_ids"]["remedy"]


def test_a_denied_user_is_given_the_sudoers_rule_on_one_line(install, tmp_path):
    smi = install(NpuSmi, error=-8002)
    text = xpulse("check", "--data", tmp_path, env={"LOGNAME": "alice"}).stdout
    assert text.startswith("To mend: Ascend cards")
    assert f"alice ALL=(root) NOPASSWD: {smi.path} info, {smi.path} info *\n" in text


def test_a_lost_card_fails_the_check_until_it_is_forgotten(install, collect, tmp_path):
    smi = install(NpuSmi, cards=2)
    collector = collect(agent_folder(tmp_path))
    collector.read("once")
    smi.set(lost=1)
    assert xpulse_json("snapshot", "--data", tmp_path)["devices"][1]["health"] == "lost"
    answer = xpulse_json("check", "--data", tmp_path)
    (cards,) = (check for check in answer["checks"] if check["id"] == "cards")
    assert (answer["ok"], cards["status"], "--forget ascend:1" in cards["remedy"]) == (False, "failed", True)
    assert xpulse_json("check", "--data", tmp_path, "--forget", "ascend:1") == {"forgotten": ["ascend:1"]}
    assert [device.health for device in collector.read("once").devices] == ["ok"]
