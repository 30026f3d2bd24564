"""What any SampleStore must do as its data grows old."""

import gzip

import pytest

from tests.store.harness import POWER, T0, OnEngines, row
from xpulse.formats.readings_csv import CsvReadings
from xpulse.model.errors import XpulseError
from xpulse.store.samples.series import DAY_MS, HOUR_MS, WINDOW_MS

SAMPLES = {0: 100, 3000: 300, WINDOW_MS: 500, HOUR_MS: 50}


@pytest.fixture
def filled(store):
    store.add(*(row(T0 + time_ms, value, node) for time_ms, value in SAMPLES.items() for node in "ab"))
    return store


def archived(folder):
    readings = [reading for path in sorted(folder.glob("*.csv.gz")) for reading in CsvReadings(path)]
    return [
        (one.time_ms - T0, one.metrics["power_w"], *one.spreads["power_w"].values())
        for one in readings
        if one.node == "node-a"
    ]


def test_each_tier_stands_in_when_the_finer_one_has_gone(filled):
    filled.age(1)
    assert filled.points() == SAMPLES
    filled.age(0.2)
    assert filled.points() == {0: 200, WINDOW_MS: 500, HOUR_MS: 50}
    filled.age(7)
    assert filled.points() == filled.points(step_ms=WINDOW_MS) == {0: 300, HOUR_MS: 50}
    filled.age(82)
    assert filled.rollups(HOUR_MS) == {0: (300, 100, 500, 3), HOUR_MS: (50, 50, 50, 1)}
    assert not (filled.folder / "archive").exists()
    filled.age(1)
    assert filled.read() == {}
    assert archived(filled.folder / "archive") == [(0, 300, 100, 500, 3), (HOUR_MS, 50, 50, 50, 1)]


def test_one_series_runs_from_rollups_into_samples(filled):
    filled.age(2)
    filled.add(row(filled.now_ms, 7))
    series = filled.read()[("a", *POWER)]
    assert series.values.tolist() == [200, 500, 50, 7]
    assert series.spans.tolist() == [WINDOW_MS] * 3 + [0]
    assert (series.lows[0], series.highs[0]) == (100, 300)


def test_a_short_range_inside_an_old_hour_gets_that_hour(filled):
    filled.age(10)
    assert filled.points(start_ms=T0 + 600_000, end_ms=T0 + 660_000) == {600_000: 300}


def test_lifetimes_follow_the_settings(filled):
    filled.age(3, raw_hours=100)
    assert filled.points() == SAMPLES
    filled.expire(raw_hours=1, five_minute_days=1)
    assert filled.points() == {0: 300, HOUR_MS: 50}


def test_samples_sent_again_after_they_expired_are_not_counted_twice(filled):
    filled.age(2)
    filled.add(row(T0, 100))
    filled.wait()
    assert filled.rollups(HOUR_MS)[0] == (300, 100, 500, 3)


def test_a_report_later_than_its_neighbours_expiry_adds_to_their_rollups(filled):
    filled.age(2)
    filled.add(row(T0 + 2 * WINDOW_MS, 700), row(T0 + 6000, 5))
    filled.age(0.5)
    assert filled.points()[2 * WINDOW_MS] == 700  # late data has its own 24 hours
    # Where its window's other samples have gone, a late one could be a repeat: it widens the extremes alone.
    assert filled.rollups(HOUR_MS)[0] == ((321, 5, 700, 5) if isinstance(filled, OnEngines) else (400, 5, 700, 4))
    assert filled.read(nodes=["b"])[("b", *POWER)].values.tolist() == [200, 500, 50]


def test_an_incident_keeps_its_nodes_samples_even_those_yet_to_come(store):
    store.add(row(T0, 100), row(T0 + 3000, 300), row(T0, 1, "b"), row(T0 + 3000, 3, "b"))
    store.samples.keep(["a"], T0, T0 + HOUR_MS + 1000)
    store.add(row(T0 + HOUR_MS + 500, 9), row(T0 + 2 * HOUR_MS, 10), row(T0 + 2 * HOUR_MS + 3000, 20))
    store.age(30)
    store.samples.keep(["a"], T0, T0 + 1000)
    store.restart()
    assert store.points() == {0: 100, 3000: 300, HOUR_MS + 500: 9, 2 * HOUR_MS: 15}
    assert store.read()[("b", *POWER)].values.tolist() == [2]
    store.age(11, records_days=10)
    assert store.points() == {0: 200, HOUR_MS: 9, 2 * HOUR_MS: 15}


def test_incidents_past_their_cap_go_but_not_before_their_samples_would(filled):
    filled.samples.keep(["a"], T0, T0 + 1000)
    filled.age(0.5, incidents_cap_gib=1e-9)
    filled.age(2)
    assert filled.points()[3000] == 300
    filled.expire(incidents_cap_gib=1e-9)
    assert 3000 not in filled.points()


def test_nothing_is_deleted_while_the_archive_is_not_mounted(filled, tmp_path):
    share = tmp_path / "nas" / "xpulse"
    with pytest.raises(XpulseError, match="Nothing was deleted"):
        filled.age(100, archive=str(share))
    assert filled.points() == {0: 300, HOUR_MS: 50}
    assert not share.parent.exists()
    share.mkdir(parents=True)
    filled.expire(archive=str(share))
    assert [path.name for path in share.iterdir()] == ["2024-10-04.csv.gz"]
    assert filled.read() == {}


def test_nothing_is_deleted_if_the_archive_does_not_read_back(filled, tmp_path):
    (share := tmp_path / "share").mkdir()
    (share / ".2024-10-04.draft").symlink_to("/dev/null")  # takes every byte, and keeps none
    with pytest.raises(XpulseError, match="Nothing was deleted"):
        filled.age(100, archive=str(share))
    assert filled.points() == {0: 300, HOUR_MS: 50}
    assert not list(share.iterdir())


def test_a_day_archived_again_gains_only_its_new_rows(filled):
    filled.age(100)
    first = (filled.folder / "archive" / "2024-10-04.csv.gz").read_bytes()
    filled.add(row(T0 + HOUR_MS, 50), row(T0 + 5 * HOUR_MS, {POWER: 8, ("cpu_pct", ""): None}))
    filled.age(100)
    assert (filled.folder / "archive" / "2024-10-04.csv.gz").read_bytes() == first
    assert sorted(time_ms for time_ms, *_ in archived(filled.folder / "archive")) == [0, HOUR_MS, 5 * HOUR_MS]
    assert gzip.decompress(first).decode().splitlines()[:2] == [
        "time,node,device,entity,power_w,power_w_min,power_w_max,power_w_count,step_s,vendor",
        "2024-10-04T00:00:00.000+00:00,node-a,0,,300,100,500,3,3600,nvidia",
    ]


def test_a_node_whose_clock_is_years_out_expires_nothing(filled):
    filled.add(row(T0 + 3650 * DAY_MS, 1, "b"), row(0, 2, "b"))
    filled.age(0.5)
    assert filled.points() == SAMPLES
    assert filled.read()[("b", *POWER)].values[[0, -1]].tolist() == [2, 1]
