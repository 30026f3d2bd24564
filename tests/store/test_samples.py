"""What any SampleStore must do with samples."""

import contextlib
import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.store.harness import POWER, T0, row
from xpulse.model.errors import XpulseError
from xpulse.store.samples.series import DAY_MS, HOUR_MS, WINDOW_MS

KEYS = [POWER, ("power_w", "nvidia:1"), ("temperature_c", "nvidia:0"), ("cpu_pct", ""), ("mount_used_mib", "/数据")]
# Few distinct times, so that they repeat, on both sides of a window's, an hour's and a day's edge.
times = st.builds(
    sum, st.tuples(st.sampled_from([0, WINDOW_MS, HOUR_MS, DAY_MS]), st.sampled_from([-3000, -1, 0, 3000]))
)
values = st.none() | st.integers(-5000, 5000).map(lambda tenths: tenths / 10)
reports = st.tuples(st.sampled_from("ab"), times, st.dictionaries(st.sampled_from(KEYS), values, min_size=1))
steps = st.lists(st.lists(reports, min_size=1, max_size=6) | st.sampled_from(["seal", "fold", "restart"]), max_size=8)


@settings(max_examples=20)
@given(steps)
def test_any_history_reads_back_as_the_first_value_given_for_each_time(engine, tmp_path_factory, steps):
    expected = {}
    with contextlib.closing(engine(tmp_path_factory.mktemp("store"), T0 + DAY_MS)) as store:
        for step in steps:
            if step == "restart":
                store.restart()
            elif isinstance(step, str):
                store.wait(WINDOW_MS if step == "seal" else 2 * HOUR_MS)
            else:
                store.add(*(row(T0 + time_ms, found, node) for node, time_ms, found in step))
                for node, time_ms, found in step:
                    for key in (key for key, value in found.items() if value is not None):
                        expected.setdefault((node, *key), {}).setdefault(time_ms, found[key])
        for _ in range(2):
            stored = {key: list(zip(one.times - T0, one.values, strict=True)) for key, one in store.read().items()}
            assert stored == {key: sorted(points.items()) for key, points in expected.items()}
            store.wait(2 * HOUR_MS)
        for (node, *key), points in expected.items():
            for step_ms, rounding in ((WINDOW_MS, 0.051), (HOUR_MS, 0.101)):  # an hour's is a mean of rounded means
                buckets = {}
                for time_ms, value in points.items():
                    buckets.setdefault(time_ms // step_ms * step_ms, []).append(value)
                assert store.rollups(step_ms, node, key) == {
                    start: (pytest.approx(np.mean(own), abs=rounding), min(own), max(own), len(own))
                    for start, own in buckets.items()
                }
        assert not store.problem_keys()


def test_an_empty_store_has_nothing(store):
    assert store.read() == store.read(HOUR_MS) == {}
    grid = store.samples.read_grid(["a"], "power_w", T0, T0 + HOUR_MS, WINDOW_MS)
    assert (grid.keys, grid.means.shape) == ([], (0, 12))


@pytest.mark.parametrize("wait_ms", [0, WINDOW_MS, 2 * HOUR_MS])
def test_a_range_includes_its_start_but_not_its_end(store, wait_ms):
    store.add(*(row(T0 + second * 1000, second) for second in range(5)))
    store.wait(wait_ms)
    assert store.points(start_ms=T0 + 1000, end_ms=T0 + 3000) == {1000: 1, 2000: 2}
    assert store.points(start_ms=T0 + 10_000, end_ms=T0 + 20_000) == {}
    assert store.points(start_ms=T0 + 2 * WINDOW_MS, end_ms=T0 + 3 * WINDOW_MS) == {}


def test_a_late_report_reaches_the_rollups_and_a_repeated_one_does_not(store):
    store.add(row(T0, 100), row(T0 + 3000, 200))
    store.wait(2 * HOUR_MS)
    store.add(row(T0 + 3000, 999), row(T0 + 6000, 600))
    store.wait()
    assert store.points() == {0: 100, 3000: 200, 6000: 600}
    assert store.rollups(WINDOW_MS) == store.rollups(HOUR_MS) == {0: (300, 100, 600, 3)}


def test_an_hour_counts_a_late_window_at_once(store):
    store.add(row(T0, 100), row(T0 + 3000, 200))
    store.wait(2 * HOUR_MS)
    store.add(row(T0 + WINDOW_MS, 600))
    assert store.rollups(HOUR_MS) == {0: (300, 100, 600, 3)}


def test_a_rollup_of_throttle_reasons_has_every_bit(store):
    key = ("throttle_reasons", "nvidia:0")
    store.add(row(T0, {key: 1}), row(T0 + 3000, {key: 2}), row(T0 + WINDOW_MS, {key: 8}))
    store.wait(2 * HOUR_MS)
    assert store.rollups(WINDOW_MS, key=key) == {0: (3, 3, 3, 2), WINDOW_MS: (8, 8, 8, 1)}
    assert store.rollups(HOUR_MS, key=key) == {0: (11, 11, 11, 3)}


def test_a_grid_reaches_from_the_rollups_to_the_present(store):
    other = ("power_w", "nvidia:1")
    store.add(row(T0, 100), row(T0 + 3000, 300), row(T0, {other: 50}, "b"))
    store.wait(2 * HOUR_MS)
    store.add(row(store.now_ms, {POWER: 400, other: 7}))
    store.wait()
    store.add(row(store.now_ms, 500))
    grid = store.samples.read_grid(["a", "b", "absent"], "power_w", T0 + 1, store.now_ms + 1, WINDOW_MS)
    assert grid.keys == [("a", "nvidia:0"), ("a", "nvidia:1"), ("b", "nvidia:1")]
    assert grid.times.tolist() == list(range(T0, store.now_ms + 1, WINDOW_MS))
    known = {tuple(at): grid.means[tuple(at)] for at in np.argwhere(~np.isnan(grid.means)).tolist()}
    assert known == {(0, 0): 200, (0, 24): 400, (0, 25): 500, (1, 24): 7, (2, 0): 50}
    assert (grid.lows[0, 0], grid.highs[0, 0]) == (100, 300)
    for step_ms in (2 * WINDOW_MS, HOUR_MS, 2 * HOUR_MS):
        assert store.samples.read_grid(["a"], "power_w", T0, store.now_ms + 1, step_ms).means[0, -1] == 450


def test_a_grid_too_large_for_memory_is_refused(store):
    store.add(row(T0, {("power_w", f"nvidia:{card}"): 1 for card in range(8)}))
    with pytest.raises(XpulseError, match="20,000,000"):
        store.samples.read_grid(["a"], "power_w", 0, T0 + 1, WINDOW_MS)


def test_a_reader_misses_nothing_while_samples_move_between_tiers(store):
    added, is_done, seen = [], threading.Event(), []

    def watch():
        while not is_done.is_set():
            least = len(added)
            if least:
                seen.append((least, len(store.points()), sum(one[3] for one in store.rollups(WINDOW_MS).values())))

    (watcher := threading.Thread(target=watch)).start()
    try:
        while len(added) < 30 or (len(seen) < 30 and watcher.is_alive()):
            store.add(row(store.now_ms, 1))
            added.append(store.now_ms)
            store.wait(5 * WINDOW_MS)
    finally:
        is_done.set()
        watcher.join()
    assert len(seen) >= 30
    assert all(least <= min(counts) for least, *counts in seen)
