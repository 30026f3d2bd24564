"""An embedded store moves to the engines, and Grafana's queries work on what arrives."""

import json

import pytest

from benchmarks.fleet_load import agents_of
from benchmarks.preloading import register, write_history
from tests.engines.fleet import Fleet, in_job, problems_of
from tests.runs.printing import ScriptedLog, run_where, steps
from tests.support.commands import ROOT, eventually, xpulse
from tests.support.reporting import ScriptedAgent, card, now_ms
from tests.support.services import Process, Service
from xpulse.model.errors import XpulseError
from xpulse.model.problems import Problems
from xpulse.settings.storage import StorageSettings
from xpulse.store.artefacts import Artefacts
from xpulse.store.migration import migrate
from xpulse.store.onlooker import known_nodes, reader_of
from xpulse.store.records.embedded import EmbeddedRecords
from xpulse.store.samples.series import DAY_MS, HOUR_MS, WINDOW_MS
from xpulse.store.samples.victoria.client import Victoria
from xpulse.store.samples.victoria.series import fetch


def history_in(folder):
    keys = [record.key for record in known_nodes(folder)]
    reader = reader_of(folder, keys, problems := Problems())
    found = {
        (step_ms, one.node, one.metric, one.entity): (one.times.tolist(), one.values.tolist())
        for step_ms in (0, WINDOW_MS, HOUR_MS)
        for one in reader.read(keys, ["power_w", "utilization_pct", "memory_used_mib"], 0, now_ms(), step_ms)
    }
    assert not problems.current()
    return found


def seen_on(server):
    alerts, jobs = (server.get(f"/api/v1/{name}")[name] for name in ("alerts", "jobs"))
    return (
        [one["id"] for one in alerts],
        [one["name"] for one in jobs],
        run_where(server, "/work/train.log", step=9)["id"],
    )


@pytest.fixture(scope="module")
def moved(tmp_path_factory, victoria, postgres):
    """The first attempt is killed while it waits for VictoriaMetrics."""
    fleet, end_ms = Fleet(tmp_path_factory.mktemp("moved"), victoria, postgres), now_ms() - WINDOW_MS
    folder, agents = fleet.folder / "data", agents_of(1, end_ms, 1)
    register(folder, agents, end_ms)
    write_history(folder, agents, end_ms - 3 * DAY_MS, end_ms - 3 * DAY_MS + WINDOW_MS, end_ms)
    write_history(folder, agents, end_ms - 2 * WINDOW_MS, end_ms, end_ms)
    fleet.artefact = Artefacts(folder / "artefacts").add([b"a trace"]).digest
    with Service("server", "--data", folder) as server:
        parcels = [ScriptedLog().parcel(steps(1, 9), now_ms())]
        ScriptedAgent(server, "n1").report(card(temperature_c=86, power_w=7), facts=in_job("sft"), parcels=parcels)
        eventually(lambda: server.get("/api/v1/alerts")["alerts"] and server.get("/api/v1/jobs")["jobs"])
        eventually(lambda: run_where(server, "/work/train.log", step=9))
        fleet.seen = seen_on(server)
        fleet.in_use = xpulse("migrate", "--data", folder, "--records", fleet.records)
    fleet.history, fleet.end_ms = history_in(folder), end_ms
    flags = ["--samples", fleet.samples, "--records", fleet.records, "--artefacts", fleet.folder / "artefacts"]
    with Process("migrate", "--data", folder, *flags) as first:
        eventually(lambda: "Waiting for VictoriaMetrics" in first.output)
        first.kill()
    fleet.between = history_in(folder)
    # It will not wait, so the engine must already show the series, which can take it ten seconds.
    engine = Victoria.at(fleet.samples)
    eventually(lambda: victoria.flush() or fetch(engine, [agents[0].id], None, end_ms - 2 * WINDOW_MS, end_ms))
    fleet.resumed = xpulse("migrate", "--data", folder, *flags, env={"XPULSE_STORAGE_SETTLE_S": "0"})
    return fleet


def test_a_migration_that_was_killed_resumes_and_moves_everything_once(moved):
    folder = moved.folder / "data"
    assert moved.in_use.returncode == 2 and "Stop it" in moved.in_use.stderr
    assert moved.resumed.returncode == 0 and "Reading the samples back" in moved.resumed.stderr, moved.resumed.stderr
    assert moved.between == moved.history == history_in(folder)
    assert not (folder / "records.db").exists() and (folder / "before-migration" / "chunks").is_dir()
    assert (moved.folder / "artefacts" / moved.artefact).read_bytes() == b"a trace"
    name = next(record.name for record in known_nodes(folder) if record.name != "n1")
    assert set(moved.stored(name, "xpulse_host_cpu_ratio").values()) == {1}
    with Service("server", "--data", folder) as server:
        assert seen_on(server) == moved.seen
        assert server.get("/api/v1/status")["servers"][0]["nodes"] == 2 and not problems_of(server)
    assert "nothing to move" in xpulse("migrate", "--data", folder).stderr


def test_records_are_neither_left_behind_nor_mixed_with_anothers(moved, tmp_path):
    EmbeddedRecords(tmp_path, Problems()).close()
    assert "xpulse migrate" in xpulse("server", "--data", tmp_path, "--port", 0, "--records", moved.records).stderr
    with pytest.raises(XpulseError, match="already holds a fleet"):
        migrate(tmp_path, StorageSettings(records=moved.records), lambda *_: None)


def test_every_query_of_the_grafana_dashboard_has_an_answer(moved, victoria):
    dashboard = json.loads((ROOT / "deploy" / "grafana.json").read_text())
    own = {"extra_label": moved.samples.partition("extra_label=")[2], "time": moved.end_ms / 1000 - 5}
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    answers = {query: victoria.query(query.replace("$node", ".*"), **own) for query in queries}
    assert len(queries) > 10 and [query for query, answer in answers.items() if not answer] == []
    assert answers[queries[0]][0]["value"][1] == "8"
