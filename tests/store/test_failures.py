"""Kills, a full disk, damage and later releases, on the embedded store's own files."""

import contextlib
import itertools
import os
import random
import shutil
import signal
import sqlite3
import sys
import traceback

import pytest

from tests.store.harness import POWER, T0, Store, full_disk, inline, row
from tests.store.test_life_cycle import archived
from xpulse.formats.readings_csv import Reading
from xpulse.model.errors import XpulseError
from xpulse.model.problems import Problems
from xpulse.store.importing import Destination, Staging
from xpulse.store.records.embedded import EmbeddedRecords
from xpulse.store.records.nodes import NodeRecord, load_nodes, save_node
from xpulse.store.samples.inbox import Delivery, waiting_parts
from xpulse.store.samples.series import DAY_MS, HOUR_MS, WINDOW_MS

_STEPS = {"sqlite3.connect", "os.remove", "os.rename", "os.utime", "open"}
NOISE = {second * 3000: random.Random(second).randrange(7000) / 10 for second in range(1200)}


@pytest.fixture
def embedded(tmp_path):
    with contextlib.closing(Store(tmp_path / "data")) as store:
        yield store


def is_killed_at(step, work, *arguments):
    """Runs `work` in a child, which is killed just before it touches a file for the `step`th time."""
    if pid := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert status in (0, -signal.SIGKILL)
        return bool(status)
    steps = itertools.count()
    sys.addaudithook(lambda event, _: event in _STEPS and next(steps) == step and os.kill(os.getpid(), signal.SIGKILL))
    try:
        work(*arguments)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def take_imports(store):
    record = NodeRecord("a", "node-a", "node-a", "agent", "", 0)
    destination = Destination(store.samples, None, store.problems, lambda _: record, None)
    for part in waiting_parts(store.folder):
        destination.take(part, store.now_ms, inline)


def deliver(folder, time_ms, value):
    with (delivery := Delivery(folder)).filling():
        staging = Staging(delivery, [])
        staging.add("node-a", Reading(time_ms, None, "0", metrics={"power_w": value}))
        staging.flush()


def live_a_whole_life(folder):
    with contextlib.closing(Store(folder)) as store:
        take_imports(store)
        store.age(100, records_days=1000)
        return store.points()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_kill_at_any_step_loses_and_doubles_nothing(embedded, tmp_path):
    embedded.add(row(T0, 100), row(T0 + HOUR_MS, 50))
    embedded.wait()
    embedded.add(row(T0, 100), row(T0 + 3000, 300))
    embedded.samples.keep(["a"], T0, T0 + 1)
    deliver(embedded.folder, T0 + WINDOW_MS, 500)
    embedded.close()
    for step in itertools.count():
        shutil.copytree(embedded.folder, folder := tmp_path / str(step))
        was_killed = is_killed_at(step, live_a_whole_life, folder)
        for path in folder.glob("*/*.db"):  # the test's clock, not this machine's, for a file that was just written
            os.utime(path, (T0 / 1000,) * 2)
        assert live_a_whole_life(folder) == {0: 100, 3000: 300}, step
        assert archived(folder / "archive") == [(0, 300, 100, 500, 3), (HOUR_MS, 50, 50, 50, 1)], step
        if not was_killed:
            break
    assert step > 50


def test_a_full_disk_refuses_reports_but_keeps_and_shows_the_history(embedded):
    embedded.add(row(T0, 1))
    embedded.wait()
    embedded.add(row(T0 + 1000, 2))
    with full_disk():
        with pytest.raises(XpulseError, match="free"):
            embedded.add(row(T0 + 2000, 3))
        embedded.wait()
        assert embedded.points() == {0: 1, 1000: 2}
    assert "store.not_sealed" in embedded.problem_keys()
    embedded.add(row(T0 + 3000, 4))
    embedded.restart()
    assert embedded.points() == {0: 1, 1000: 2, 3000: 4}
    assert not list((embedded.folder / "head").iterdir())


def test_a_full_disk_stops_the_archive_but_not_the_expiry_that_makes_room(embedded):
    embedded.add(row(T0, 100), row(T0 + 3000, 300))
    embedded.wait(2 * HOUR_MS)
    with full_disk(), pytest.raises(XpulseError, match="Nothing was deleted"):
        embedded.age(100)
    assert embedded.points() == {0: 200}
    assert not list((embedded.folder / "chunks").iterdir())


def overwrite_middle(path):
    content = bytearray(path.read_bytes())
    at = len(content) * 5 // 8
    content[at : at + 600] = random.Random(0).randbytes(600)
    path.write_bytes(content)


def cut_short(path):
    os.truncate(path, path.stat().st_size * 3 // 4)


def overwrite_start(path):
    with path.open("r+b") as file:
        file.write(b"\xff" * 200)


DAMAGE = [overwrite_middle, cut_short, overwrite_start]


def add_noise(store):
    store.add(*(row(T0 + time_ms, value, node) for node in "abcdefgh" for time_ms, value in NOISE.items()))


def count_true_samples(store):
    found = store.read(nodes="abcdefgh").values()
    points = [
        (time_ms - T0, value)
        for series in found
        for time_ms, value, _, _, span, _ in zip(*series.arrays(), strict=True)
        if not span
    ]
    assert all(NOISE[time_ms] == value for time_ms, value in points)
    return len(points)


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("tier", ["head", "chunks"])
def test_damaged_samples_cost_only_what_was_damaged(embedded, tier, damage):
    add_noise(embedded)
    if tier == "chunks":
        embedded.wait()
    embedded.close()
    damage(path := next((embedded.folder / tier).glob("*.db")))
    damaged = path.read_bytes()
    embedded.restart()
    saved = count_true_samples(embedded) / (8 * len(NOISE))
    assert saved == 0 if damage is overwrite_start else 0.5 < saved < 1
    assert embedded.problem_keys() & {"store.repaired", "store.head_damaged"}
    assert damaged in [kept.read_bytes() for kept in (embedded.folder / "damaged").iterdir()]
    embedded.add(row(T0 + 1, 5, "z"))
    embedded.wait()
    assert embedded.read(nodes="z")[("z", *POWER)].values.tolist() == [5]


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize(("tier", "step_ms"), [("pending", WINDOW_MS), ("five-minute", WINDOW_MS), ("hourly", HOUR_MS)])
def test_damaged_rollups_are_made_again_from_the_samples(embedded, tier, step_ms, damage):
    add_noise(embedded)
    embedded.wait(WINDOW_MS if tier == "pending" else 2 * HOUR_MS)
    before = [embedded.rollups(step_ms, node) for node in "ab"]
    damage(next((embedded.folder / tier).glob("*.db")))
    embedded.read(step_ms, nodes="abcdefgh")
    embedded.wait()
    assert embedded.problem_keys() == {"store.repaired"}
    assert [embedded.rollups(step_ms, node) for node in "ab"] == before
    assert sum(series.counts.sum() for series in embedded.read(step_ms, nodes="abcdefgh").values()) == 8 * len(NOISE)


def test_random_damage_never_gives_a_wrong_value_or_stops_the_store(embedded, tmp_path):
    add_noise(embedded)
    embedded.wait(2 * HOUR_MS)
    for seed in range(25):
        dice = random.Random(seed)
        shutil.copytree(embedded.folder, folder := tmp_path / str(seed))
        for path in sorted(folder.glob("*/*.db")):
            content = bytearray(path.read_bytes())
            for _ in range(dice.choice([1, 10])):
                content[dice.randrange(100, dice.choice([3072, len(content)]))] = dice.randrange(256)
            path.write_bytes(content)
        with contextlib.closing(Store(folder, now_ms=embedded.now_ms)) as store:
            count_true_samples(store)
            store.add(row(T0 + 1, 5, "z"))
            store.wait()
            assert store.read(nodes="z")[("z", *POWER)].values.tolist() == [5], seed
            assert store.problem_keys() <= {"store.repaired"}, seed


def test_a_damaged_hourly_file_is_mended_before_it_is_archived(embedded):
    add_noise(embedded)
    embedded.age(10)
    written = (path := next((embedded.folder / "hourly").glob("*.db"))).stat()
    overwrite_start(path)
    os.utime(path, ns=(written.st_atime_ns, written.st_mtime_ns))  # a failing disk leaves the date alone
    embedded.age(100)
    assert embedded.problem_keys() == {"store.repaired"}
    assert len(list((embedded.folder / "damaged").iterdir())) == 1


def test_a_damaged_part_of_an_import_is_set_aside(embedded):
    deliver(embedded.folder, T0, 1)
    cut_short(waiting_parts(embedded.folder)[0])
    deliver(embedded.folder, T0 + 1000, 2)
    take_imports(embedded)
    assert embedded.points() == {1000: 2}
    assert embedded.problem_keys() == {"store.part_damaged"}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_records_keep_their_intact_rows(tmp_path, damage):
    with contextlib.closing(EmbeddedRecords(tmp_path, Problems())) as records, records.writing() as connection:
        for number in range(1000):
            save_node(connection, NodeRecord(f"{number:04}", "n", "n", "agent", "boot", 0, bytes(2000)))
    if damage is overwrite_middle:  # a whole page, since SQLite cannot tell of other bytes
        with (tmp_path / "records.db").open("r+b") as file:
            file.seek((tmp_path / "records.db").stat().st_size // 8192 * 4096)
            file.write(b"\xff" * 4096)
    else:
        damage(tmp_path / "records.db")
    with (
        contextlib.closing(EmbeddedRecords(tmp_path, problems := Problems())) as records,
        records.writing() as connection,
    ):
        saved = len(load_nodes(connection))
        save_node(connection, NodeRecord("new", "n", "n", "agent", "boot", 0))
    assert saved == 0 if damage is overwrite_start else 500 < saved < 1000
    assert [problem.key for problem in problems.current()] == ["store.repaired"]


def from_a_later_release(path):
    with contextlib.closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version=99")
    os.utime(path, (0, 0))
    return path.read_bytes()


def test_a_head_from_a_later_release_is_refused(embedded):
    embedded.add(row(T0, 1))
    embedded.close()
    content = from_a_later_release(path := next((embedded.folder / "head").glob("*.db")))
    with pytest.raises(XpulseError, match="later release"):
        Store(embedded.folder)
    assert path.read_bytes() == content


@pytest.mark.parametrize("tier", ["chunks", "five-minute", "hourly"])
def test_a_tier_from_a_later_release_is_never_changed_or_expired(embedded, tier):
    embedded.add(row(T0, 1), row(T0 - DAY_MS, 2))
    embedded.wait(2 * HOUR_MS)
    content = from_a_later_release(path := embedded.folder / tier / f"{T0}.db")
    assert embedded.points(step_ms={"chunks": 0, "five-minute": WINDOW_MS, "hourly": HOUR_MS}[tier])[-DAY_MS] == 2
    assert "store.too_new" in embedded.problem_keys()
    with pytest.raises(XpulseError, match="later release"):
        embedded.age(100)
    assert path.read_bytes() == content


def test_records_from_a_later_release_are_refused(tmp_path):
    with contextlib.closing(EmbeddedRecords(tmp_path, Problems())) as records, records.writing() as connection:
        connection.exec_driver_sql("INSERT INTO alembic_version VALUES ('from_the_future')")
    with pytest.raises(XpulseError, match="later release"):
        EmbeddedRecords(tmp_path, Problems())


def test_the_log_of_the_records_stays_short_if_they_are_settled(tmp_path):
    records, sizes = EmbeddedRecords(tmp_path, Problems()), set()
    for version in range(100):
        with records.writing() as connection:
            connection.exec_driver_sql(f"PRAGMA application_id={version + 1}")
        records.settle()
        sizes.add((tmp_path / "records.db-wal").stat().st_size)
    records.close()
    assert len(sizes) == 1
