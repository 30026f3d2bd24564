import contextlib
import json
import math
import pickle

from hypothesis import given
from hypothesis import strategies as st

from tests.links.host import nfs_block
from tests.links.records import dump, timeout
from tests.links.test_drivers import HCCS, STAT
from tests.support.commands import SHARED, needs_shared, xpulse, xpulse_json
from xpulse.diagnosis.collectives import who_is_missing
from xpulse.formats.flight_recorder import parse_dump
from xpulse.formats.watchdog import WatchdogLines
from xpulse.model.errors import XpulseError
from xpulse.model.readings import Device
from xpulse.sources.ascend.links import hccs_look, roce_counters
from xpulse.sources.exporters import cards_by_node
from xpulse.sources.storage.statistics import disk_counters, nfs_counters

METRICS = SHARED / "data/metrics"
SCRAPE = """DCGM_FI_DEV_GPU_TEMP{gpu="0",Hostname="a"} 2147483632
DCGM_FI_DEV_POWER_USAGE{gpu="0",Hostname="a"} 70.5
npu_chip_info_power{id="1",node="b"} -1 1700000000000
npu_chip_info_health_status{id="1",node="b"} 0 1700000000000
npu_chip_info_error_code{id="1",node="b"} 2162169857 1700000000000
"""
TEXTS = [
    SCRAPE,
    nfs_block("/a", 5) * 2,
    "8 1 sda1 1 2 3 4 5 6 7 8",
    STAT.format(1),
    HCCS.format(2),
    timeout(0) + timeout(1),
]
WAITING = dump(("0", 1, True), ("0", 2, False), ("0", 0, False, "send 0->1"))
SPLINTERS = st.sampled_from([b"", b"-1", b"9" * 5000, b"NaN", b"1e999", b"\n", "²".encode(), b'"']) | st.binary(
    max_size=4
)


@st.composite
def damaged(draw, data):
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(data)))
        data = data[:at] + draw(SPLINTERS) + data[at + draw(st.sampled_from([0, 1, 3, 9999])) :]
    return data


@given(st.tuples(*(damaged(text.encode()) for text in TEXTS)))
def test_damaged_text_never_crashes_a_parser(texts):
    for text in (one.decode(errors="replace") for one in texts):
        found = [roce_counters(text), *nfs_counters(text).values(), *disk_counters(text).values()]
        found += [card.metrics for cards in cards_by_node(text).values() for card in cards]
        assert all(0 <= value < math.inf for one in found for value in one.values())
        hccs_look(text, Device("ascend", 0), 0)
        who_is_missing(WatchdogLines().feed(text.splitlines()).records(3)).to_json("zh")


@given(damaged(json.dumps(WAITING).encode()), damaged(pickle.dumps(WAITING)))
def test_a_damaged_dump_is_read_or_refused(as_json, as_pickle):
    for data in (as_json, as_pickle):
        with contextlib.suppress(XpulseError):
            who_is_missing([parse_dump(data, 0, "a"), parse_dump(pickle.dumps(WAITING), 1, "b")]).to_json("en")


def test_an_exporters_blanks_are_unknown(tmp_path):
    (tmp_path / "scrape").write_text(SCRAPE)
    assert cards_by_node(SCRAPE)["a"][0].metrics == {"power_w": 70.5}
    (card,) = xpulse_json("snapshot", "--from", tmp_path / "scrape", "--node", "b")["devices"]
    assert (card["health"], card["power_w"]) == ("alarm", None) and "80E01801" in str(card)


@needs_shared
def test_published_scrapes():
    def read(name):
        return cards_by_node((METRICS / f"{name}.prom").read_text())

    fleet, (t4,) = read("dcgm-h100-fleet"), read("dcgm-t4-idle")["node01"]
    assert (len(fleet), sum(map(len, fleet.values())), len(fleet["node11"])) == (31, 247, 7)
    assert all(len(card.metrics) == 8 for cards in fleet.values() for card in cards)
    assert (t4.name, t4.metrics["temperature_c"], t4.metrics["memory_total_mib"]) == ("Tesla T4", 25, 15109)
    assert [one.metrics for one in read("npu-exporter-2021-excerpt")[None]] == [{"memory_total_mib": 32255}] * 3 + [
        {}
    ] * 5
    second = read("npu-exporter-910a-excerpt")[None][1]
    assert (second.name, second.bus_id, second.metrics) == ("910A", "0000:DB:00.0", {"clock_mhz": 1000})
    assert [card.health for card in read("npu-exporter-format-only")[None]] == ["ok"] * 8


def test_dcgm_gives_health_and_an_applications_xid_condemns_no_card(tmp_path):
    cards = [{"XID_ERRORS": 0}, {"XID_ERRORS": 79}, {"XID_ERRORS": 31}, {"ROW_REMAP_FAILURE": 1, "XID_ERRORS": 64}]
    cards += [{"XID_ERRORS": 2**63 - 16, "CLOCKS_EVENT_REASONS": 0x21}]
    text = "".join(f'DCGM_FI_DEV_{k}{{gpu="{n}"}} {v}\n' for n, card in enumerate(cards) for k, v in card.items())
    found = cards_by_node(text)[None]
    assert [card.health for card in found] == ["ok", "warning", "ok", "alarm", "unknown"]
    assert [card.metrics for card in found] == [{}] * 4 + [{"throttle_reasons": 2}]
    (tmp_path / "scrape").write_text(text)
    shown = xpulse("snapshot", "--from", tmp_path / "scrape").stdout
    assert "1, 3, 4" in shown.splitlines()[0] and "Xid 79" in shown and "Xid 31" in shown
