"""Stored windows, with the sampling scripted."""

import random

from hypothesis import given
from hypothesis import strategies as st

from tests.support.commands import eventually
from tests.support.reporting import ScriptedAgent, now_ms
from tests.traces.recordings import training
from xpulse.agent.profiling import protocol, windows
from xpulse.formats import wire
from xpulse.model.errors import XpulseError
from xpulse.server.profiles.continuous import MOST_WINDOWS, evenly_spaced
from xpulse.server.profiles.fused import pack_graphs
from xpulse.server.profiles.merging import merge
from xpulse.store.records.profile_windows import WindowRow

MINUTE = 60_000
ORIGIN = now_ms() // MINUTE * MINUTE - 600 * MINUTE
MAIN = ("main", "train.py", 9)
frames = st.tuples(st.text(max_size=5), st.text(max_size=5), st.integers(-1, 10**6))
stacks = st.dictionaries(st.lists(frames, min_size=1, max_size=4).map(tuple), st.integers(0, 10**11), min_size=1)


def window(minute, pid=1, **seconds):
    threads = {
        "MainThread": {(MAIN, (name, "train.py", 3)): 10**9 * time for name, time in seconds.items()},
        "watchdog": {(("wait", "/usr/lib/python3.12/threading.py", 1),): 60 * 10**9},
    }
    body = protocol.Window(pid, "train.py", ORIGIN + minute * MINUTE, MINUTE, windows.pack(threads))
    return wire.parcel(protocol.WINDOW, body)


def look(server, node, first, last, **params):
    return server.get("/ui/continuous", node=node, start=ORIGIN + first * MINUTE, end=ORIGIN + last * MINUTE, **params)


def shares(found):
    return {row["function"]: (row["share"], row["before"]) for row in found["merged"]["functions"]}


@given(st.dictionaries(st.text(max_size=5), stacks, max_size=3))
def test_a_window_reads_back_as_it_was(threads):
    assert windows.unpack(windows.pack(threads)) == threads


@given(st.binary(max_size=40), st.integers(0, 40))
def test_a_damaged_window_is_an_error_or_whole(noise, at):
    threads = {"MainThread": {(MAIN,): 5}}
    packed = windows.pack(threads)
    try:
        assert windows.unpack(packed[:at] + noise + packed[at:]) == threads
    except XpulseError as error:
        assert error.message.key == "ingest.malformed"


def test_a_window_of_too_many_stacks_keeps_its_common_ones_and_its_total():
    draw = random.Random(0)
    seen = {(MAIN, (draw.randbytes(40).hex(), "a.py", 1)): 1 for _ in range(3000)} | {(MAIN,): 50}
    packed = windows.pack({"MainThread": seen})
    kept = windows.unpack(packed)["MainThread"]
    assert len(packed) <= windows.MAX_PACKED_BYTES
    assert sum(kept.values()) == 3050 and kept[MAIN,] == 50 and kept[windows.RARE,] > 0


def test_a_graph_takes_no_more_windows_or_bytes_than_its_limits_however_their_sizes_alternate():
    assert evenly_spaced([]) == []
    assert evenly_spaced([(key, 100) for key in range(MOST_WINDOWS)]) == list(range(MOST_WINDOWS))
    assert evenly_spaced([(key, 100) for key in range(2 * MOST_WINDOWS)]) == list(range(0, 2 * MOST_WINDOWS, 2))
    sizes = [100 if key % 2 else 16_000 for key in range(2 * MOST_WINDOWS)]
    assert 6 << 20 < sum(sizes[key] for key in evenly_spaced(list(enumerate(sizes)))) <= 12 << 20


def test_a_range_holds_its_own_minutes_and_processes(server):
    damaged = wire.parcel(protocol.WINDOW, protocol.Window(1, None, ORIGIN, MINUTE, b"noise"))
    parcels = [window(0, load=15, step=45), window(1, load=45, step=15), window(1, pid=2, step=60), damaged]
    ScriptedAgent(server, "ranges").report(host={"cpu_pct": 1}, parcels=[*parcels, window(9, step=60)])

    assert shares(look(server, "ranges", 0, 1)) == {"step": (0.75, None), "load": (0.25, None)}
    assert shares(look(server, "ranges", 1, 2))["load"] == (0.375, None)
    against = {"base_start": ORIGIN, "base_end": ORIGIN + 2 * MINUTE}  # which must not count the range itself
    changed = look(server, "ranges", 1, 2, pid=1, **against)
    assert shares(changed) == {"load": (0.75, 0.25), "step": (0.25, 0.75)}
    assert (sum(changed["merged"]["graphs"]["cpu"]["baseline"]), changed["merged"]["idle_threads"]) == (60 * 10**9, 1)
    assert "[watchdog]" in look(server, "ranges", 1, 2, idle=1)["merged"]["graphs"]["cpu"]["names"]
    assert look(server, "ranges", 1, 2, pid=1, known=changed["stamp"], **against)["merged"] is None

    lines = look(server, "ranges", 0, 10)["merged"]["trend"]["lines"]
    assert lines[0] == {"function": "step", "shares": [0.75, 0.625, None, 1.0]}
    empty = look(server, "ranges", 3, 8)
    assert (empty["covered"], empty["latest"]["stacks"]) == (None, ORIGIN + 10 * MINUTE)


def test_past_the_cap_the_oldest_minutes_go(server):
    agent = ScriptedAgent(server, "capped")
    agent.report(host={"cpu_pct": 1}, parcels=[window(minute, step=60) for minute in range(-900, -100)])
    eventually(lambda: look(server, "capped", -900, -600)["covered"] is None)
    kept = look(server, "capped", -900, 0)["covered"]
    assert kept["end"] == ORIGIN - 100 * MINUTE and 300 < kept["windows"] < 500


def test_periodic_captures_add_up_to_the_nanosecond_with_their_kernels_as_leaves():
    reports = [training(gemm=gemm).report() for gemm in (8000, 8900)]
    merged = merge([WindowRow("n", "fused", 1, None, 0, 1000, pack_graphs(one.graphs)) for one in reports])
    assert merged.graph("device").total == sum(one.graph("device").total for one in reports) > 0
    assert all(";GPU:" in line for line in merged.folded("device").splitlines())
    assert merged.graph("cpu").total == sum(one.graph("cpu").total for one in reports)
