import csv
import shutil
from dataclasses import replace

import pytest

from tests.links.host import USED, port, write
from tests.support.commands import SHARED, needs_shared
from xpulse.diagnosis.link_outliers import outliers
from xpulse.model.links import LinkLook
from xpulse.model.readings import Device
from xpulse.sources.counters import growth
from xpulse.sources.links.pcie import look_at_pcie
from xpulse.sources.links.rdma import look_at_ports
from xpulse.sources.links.watcher import LinkWatcher

SYSFS = SHARED / "data/sysfs"


class Node:
    def __init__(self, root):
        self.root, self.now_s, self._watcher = root, 0, LinkWatcher(root)

    def take(self, looks, cards=(), after_s=30):
        """Gives each link's troubles."""
        self.now_s += after_s
        self._watcher.take_from_sysfs([replace(look, at_s=self.now_s) for look in looks], cards, self.now_s)
        self.metrics = {one.entity: one.metrics for one in self._watcher.measurements(self.now_s)}
        self.links = {link.name: link for link in self._watcher.states(self.now_s, cards, {})}
        return [one.id + "!" * one.is_critical for link in self.links.values() for one in link.troubles]

    def look(self, after_s=30, **fields):
        port(self.root, **fields)
        return self.take(look_at_ports(str(self.root)), after_s=after_s)


@pytest.fixture
def node(tmp_path):
    return Node(tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "grown"),
    [(5, 9, 4), (2**32 - 3, 4, 7), (2**64 - 3, 4, 7), (1000, 4, None), (2**40, 4, None), (255, 255, 0)],
)
def test_counters_grow_wrap_and_reset(old, new, grown):
    assert growth({"a": old, "gone": 1}, {"a": new, "new": 1}).get("a") == grown


def test_words_become_rates_and_a_reset_leaves_a_gap(node):
    node.look(symbol_error=900)
    assert node.metrics["mlx5_0/1"] == {"link_speed_gbps": 400}
    assert node.look(words=USED + 30 * 2**20, symbol_error=903, port_xmit_wait=60) == []
    assert node.metrics["mlx5_0/1"] == {
        "link_speed_gbps": 400,
        "link_send_mib_s": 4,
        "link_receive_mib_s": 4,
        "link_errors_per_min": 6,
        "link_congestion_per_s": 2,
    }
    assert node.look(words=7) == []
    assert not node.metrics["mlx5_0/1"].keys() & {"link_send_mib_s", "link_errors_per_min"}
    assert node.metrics[""] == {"rdma_link_downed": 0, "rdma_symbol_errors": 3}


def test_stuck_counters_are_unknown_and_hide_no_flap(node):
    stuck = {"words": 2**32 - 1, "link_downed": 255, "port_xmit_wait": 2**32 - 1, "symbol_error": 65535}
    assert node.look(**stuck) == node.look(**stuck) == []
    assert node.metrics["mlx5_0/1"] == {"link_speed_gbps": 400}
    assert len(node.links["mlx5_0/1"].stuck) == 5
    assert node.look(is_up=False, **stuck) == ["link-down"]
    assert node.look(**stuck) == ["link-flapping"]


@pytest.mark.parametrize(
    ("looks", "troubles"),
    [
        ([{"symbol_error": 5000, "link_downed": 9}] * 3, []),
        ([{}, {"symbol_error": 15}, {"symbol_error": 30}], ["link-errors"]),
        ([{}, {"symbol_error": 9}, {"symbol_error": 19}], []),
        ([{}, {"symbol_error": 2000}], ["link-errors"]),
        ([{}, {"symbol_error": 2000}, {"symbol_error": 2000, "after_s": 601}], []),
        ([{}, {"symbol_error": 2000, "link_downed": 1}], ["link-flapping"]),
        ([{}, {"link_downed": 3}], ["link-flapping!"]),
        ([{}, {"words": 2 * USED}, {"words": 2 * USED, "is_up": False}], ["link-down!"]),
        ([{}, {"is_up": False}], ["link-down"]),
        ([{}, {"is_up": False, "after_s": 86_401}], []),
        ([{}, {"gbps": 100}], ["link-slow"]),
        ([{"gbps": 100}, {}], []),
        ([{"is_up": False}] * 2, []),
        ([{"words": 9}, {"words": 99, "symbol_error": 2000}, {"words": 99, "is_up": False, "link_downed": 5}], []),
    ],
)
def test_only_growth_and_change_on_a_port_in_use_are_trouble(node, looks, troubles):
    assert [node.look(**fields) for fields in looks][-1] == troubles


@pytest.mark.parametrize(
    ("before", "after", "troubles"),
    [
        ([{}], {"is_up": False, "words": 0}, ["link-down"]),
        ([{}, {"is_up": False}], {"is_up": False}, ["link-down"]),
        ([{}], {"gbps": 100, "words": 0}, ["link-slow"]),
        ([{}, {"is_up": False}], {}, []),
        ([{"words": 9}], {"is_up": False, "words": 9}, []),
        ([{}, {"is_up": False, "after_s": 86_401}], {"is_up": False}, []),
    ],
)
def test_a_restart_of_the_agent_hides_no_trouble(node, before, after, troubles):
    for fields in before:
        node.look(**fields)
    assert Node(node.root).look(**after) == troubles


def test_an_adapter_that_does_not_come_back_from_a_reboot_is_down_for_a_day(node):
    node.look()
    restarted = Node(node.root)
    assert restarted.take([]) == ["link-down"]
    assert restarted.take([], after_s=86_401) == []
    assert Node(node.root).take([]) == []


def test_a_damaged_memory_of_links_is_rebuilt(tmp_path):
    (tmp_path / "links.json").write_bytes(b'{"version": 1, "links": {"\xff')
    assert Node(tmp_path).look() == []
    assert Node(tmp_path).look(is_up=False) == ["link-down"]


def test_an_adapter_that_vanishes_is_down(node):
    port(node.root, "mlx5_1", words=0)
    node.look()
    shutil.rmtree(node.root / "sys")
    assert node.take(look_at_ports(str(node.root))) == ["link-down"]
    assert list(node.links) == ["mlx5_0/1"]


@pytest.mark.parametrize(
    ("lanes", "slot", "utilization", "troubles"),
    [(8, 16, 90, ["link-narrow"]), (8, 16, 0, []), (8, 8, 90, []), (16, 16, 90, []), (255, 16, 90, [])],
)
def test_a_busy_card_is_narrow_if_it_and_its_slot_could_be_wider(node, lanes, slot, utilization, troubles):
    bridge = node.root / "sys/devices/bridge"
    write(bridge, max_link_width=slot)
    write(bridge / "card", current_link_width=lanes, max_link_width=16, current_link_speed="16.0 GT/s PCIe")
    write(node.root / "sys/bus/pci/devices")
    (node.root / "sys/bus/pci/devices/0000:c1:00.0").symlink_to(bridge / "card")
    card = Device("ascend", 0, bus_id="0000:C1:00.0", metrics={"utilization_pct": utilization})
    assert node.take(list(filter(None, [look_at_pcie(str(node.root), card)])), [card]) == troubles


def test_an_adapter_may_be_narrow_too(node):
    write(node.root / "sys/class/infiniband/mlx5_0/device", current_link_width=4, max_link_width=16)
    assert node.look() == ["adapter-narrow"]


@pytest.mark.parametrize(
    ("metric", "values", "trouble"),
    [
        ("link_speed_gbps", (400, 200), "odd-speed"),
        ("link_errors_per_min", (0, 30), "odd-errors"),
        ("link_errors_per_min", (9, 30), None),
        ("link_retries_per_min", (1, 1, 500), "odd-retries"),
        ("link_retries_per_min", (1, 500), None),
        ("link_congestion_per_s", (900, 900, 90_000), "odd-congestion"),
        ("link_send_mib_s", (900, 900, 10), "odd-traffic"),
        ("link_send_mib_s", (900, 900, 450), None),
    ],
)
def test_the_last_node_stands_out_or_none_does(metric, values, trouble):
    found = outliers({(f"n{n}", "p"): {"link_receive_mib_s": 0, metric: value} for n, value in enumerate(values)})
    assert {key[0]: one.id for key, one in found.items()} == ({f"n{len(values) - 1}": trouble} if trouble else {})


@needs_shared
def test_published_ports(node):
    looks = {look.name: look for name in ("h100-node", "older-cards") for look in look_at_ports(str(SYSFS / name))}
    assert {name: (look.kind, look.speed_gbps, look.is_up, look.stuck) for name, look in looks.items()} == {
        "mlx5_0/1": ("infiniband", 400, True, ()),
        "mlx5_bond_0/1": ("roce", 200, True, ()),
        "i40iw0/1": ("infiniband", 10, True, ()),
        "mlx4_0/1": ("infiniband", 40, True, ("port_xmit_wait",)),
        "mlx4_0/2": ("infiniband", 40, True, ()),
    }
    assert looks["mlx5_0/1"].counters["sent", "port_xmit_data"] == 4 * 230442669431839
    assert looks["mlx4_0/2"].counters["received", "port_rcv_data"] == 4 * 4631917
    assert looks["i40iw0/1"].counters == {}
    assert node.take(list(looks.values())) == node.take(list(looks.values())) == []


@needs_shared
@pytest.mark.parametrize("number", [0, 1])
def test_a_recorded_healthy_job_uses_two_ports_of_eight(node, number):
    with (SYSFS / f"ib-rates-tp-pp-node{number}.csv").open() as file:
        rows = list(csv.DictReader(file))
    for end in range(0, len(rows), 300):
        sent = [round(sum(float(row[f"ib{n}_tx_bytes_s"]) for row in rows[:end]) / 10) for n in range(8)]
        looks = [LinkLook(f"ib{n}", "infiniband", 0, None, True, counters={("sent", ""): sent[n]}) for n in range(8)]
        assert node.take(looks) == []
    assert [name for name, link in node.links.items() if link.is_used] == ["ib0", "ib1"]
