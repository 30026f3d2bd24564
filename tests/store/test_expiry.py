"""Artefacts, and how records, logs and profiles grow old."""

import contextlib
import hashlib
import os

import pytest
from sqlalchemy import BigInteger, Column, Integer, MetaData, String, Table, insert, select

from tests.store.harness import T0, full_disk
from xpulse.model.errors import XpulseError
from xpulse.model.problems import Problems
from xpulse.settings.storage import StorageSettings
from xpulse.store.ageing import Ageing
from xpulse.store.artefacts import Artefacts
from xpulse.store.engines import Addresses, Engines
from xpulse.store.expiry import Expiring, Expiry
from xpulse.store.samples.series import DAY_MS, HOUR_MS

metadata = MetaData()
notes = Table("test_notes", metadata, Column("id", Integer, primary_key=True), Column("time_ms", BigInteger))
remarks = Table("test_remarks", metadata, Column("note", Integer))
traces = Table("test_traces", metadata, Column("time_ms", BigInteger), Column("file", String))
YEAR_MS = 365 * DAY_MS


class Shelves:
    def __init__(self, folder, records):
        self.folder, self.records, self.artefacts = folder, records, Artefacts(folder / "artefacts")

    def put(self, table, **values):
        with self.records.writing() as connection:
            connection.execute(insert(table), values)

    def put_trace(self, age_ms, content):
        digest = self.artefacts.add([content]).digest
        os.utime(self.artefacts.path(digest), (0, 0))
        self.put(traces, time_ms=T0 - age_ms, file=digest)
        return digest

    def expire(self, **settings):
        expiry = Expiry(self.records, self.artefacts, StorageSettings(**settings))
        expiry.tables.append(Expiring("records", notes.c.time_ms, dependents=[(remarks.c.note, notes.c.id)]))
        expiry.tables.append(Expiring("profiles", traces.c.time_ms, artefacts=[traces.c.file]))
        expiry.run(Ageing(self.folder, T0))

    def all_of(self, column):
        with self.records.reading() as connection:
            return connection.scalars(select(column)).all()


@pytest.fixture(params=["embedded", "engines"])
def shelves(tmp_path, request):
    url = request.getfixturevalue("postgres").new_url() if request.param == "engines" else ""
    with contextlib.closing(Engines(tmp_path, Addresses(share="own", records=url)).open_records(Problems())) as records:
        records.reach()
        with records.writing() as connection:
            metadata.create_all(connection)
        yield Shelves(tmp_path, records)


def test_an_artefact_is_named_by_its_bytes_and_stored_once(tmp_path):
    artefacts = Artefacts(tmp_path / "artefacts")
    first, second = artefacts.add([b"ab", b"c"]), artefacts.add([b"abc"])
    assert first == second
    assert artefacts.sizes() == {hashlib.sha256(b"abc").hexdigest(): 3}
    assert artefacts.path(first.digest).read_bytes() == b"abc"
    for name in ("0" * 64, "../artefacts/" + first.digest):
        with pytest.raises(XpulseError, match="expired"):
            artefacts.path(name)


def test_an_upload_that_fails_leaves_nothing(tmp_path):
    artefacts = Artefacts(tmp_path / "artefacts")
    with pytest.raises(ValueError, match="cut"), artefacts.writing() as draft:
        draft.write(b"half")
        raise ValueError("cut")
    with full_disk(10), pytest.raises(XpulseError, match="free space"):
        artefacts.add([bytes(100)])
    assert artefacts.sizes() == {}


def test_each_shelf_has_its_own_lifetime_and_takes_its_dependents_along(shelves):
    for number, days in enumerate([91, 89, None]):
        shelves.put(notes, id=number, time_ms=days and T0 - days * DAY_MS)
        shelves.put(remarks, note=number)
    shelves.put_trace(31 * DAY_MS, b"old")
    shelves.put_trace(31 * DAY_MS, b"shared")
    shared = shelves.put_trace(29 * DAY_MS, b"shared")
    not_yet_named = shelves.artefacts.add([b"new"]).digest
    shelves.expire()
    assert shelves.all_of(notes.c.id) == shelves.all_of(remarks.c.note) == [1, 2]
    assert shelves.all_of(traces.c.file) == [shared]
    assert shelves.artefacts.sizes().keys() == {shared, not_yet_named}


def test_the_cap_takes_the_oldest_profiles_before_any_record(shelves):
    shelves.put(notes, id=1, time_ms=T0 - 80 * DAY_MS)
    files = [shelves.put_trace(days * DAY_MS, bytes([days]) * 2**20) for days in (3, 2, 1)]
    shelves.expire(cap_gib=(shelves.records.used_bytes() + 2.5 * 2**20) / 2**30)
    assert shelves.artefacts.sizes().keys() == set(files[1:])
    assert shelves.all_of(notes.c.id) == [1]


def test_the_cap_spares_the_last_hour_and_says_so(shelves):
    shelves.put(notes, id=1, time_ms=T0 - DAY_MS)
    recent = shelves.put_trace(60_000, bytes(2**20))
    with pytest.raises(XpulseError, match="cap_gib"):
        shelves.expire(cap_gib=1e-6)
    assert (shelves.all_of(notes.c.id), shelves.all_of(traces.c.file)) == ([], [recent])


def run_for(ageing, hours):
    for _ in range(hours):
        ageing.witness(ageing.now_ms + HOUR_MS)


def test_time_that_the_server_sees_pass_counts(tmp_path):
    run_for(ageing := Ageing(tmp_path, T0), 30)
    assert ageing.horizon(DAY_MS) == T0 + 6 * HOUR_MS


def test_a_clock_that_leaps_ahead_ages_nothing_even_after_a_restart(tmp_path):
    (ageing := Ageing(tmp_path, T0)).witness(T0 + 10 * YEAR_MS)
    assert ageing.horizon(DAY_MS) == T0 - DAY_MS
    run_for(ageing := Ageing(tmp_path, T0 + 20 * YEAR_MS), 25)
    assert ageing.horizon(90 * DAY_MS) == T0 - 90 * DAY_MS + 25 * HOUR_MS
    assert ageing.horizon(DAY_MS) == T0 + 20 * YEAR_MS + HOUR_MS


@pytest.mark.parametrize("wrong_ms", [1000, T0 + 10 * YEAR_MS])
def test_a_clock_that_is_put_right_again_has_aged_nothing(tmp_path, wrong_ms):
    ageing = Ageing(tmp_path, T0)
    ageing.witness(wrong_ms)
    ageing.witness(T0 + 60_000)
    assert ageing.horizon(DAY_MS) <= T0 + 60_000 - DAY_MS
    run_for(ageing, 25)
    assert ageing.horizon(DAY_MS) == T0 + 60_000 + HOUR_MS


def test_a_damaged_record_of_the_clock_ages_nothing(tmp_path):
    (tmp_path / "clock.json").write_bytes(b"\xff\0")
    assert Ageing(tmp_path, T0).horizon(DAY_MS) < 0
