"""Two servers on one pair of engines are one fleet."""

import json

import pytest

from tests.alerts.inbox import Inbox
from tests.alerts.test_server import alerts_of, settings_in, told
from tests.engines.fleet import Fleet, Load, Reporter, in_job
from tests.profiles.calls import reports, start, status_of, upload
from tests.profiles.test_requests import report as report_to_profile
from tests.runs.printing import ScriptedLog, nan_steps, run_where, steps
from tests.support.commands import ROOT, eventually, xpulse
from tests.support.reporting import ScriptedAgent, card, now_ms
from tests.why.test_server import MINUTE, blame, cards_of
from xpulse.agent.profiling import protocol
from xpulse.formats import wire
from xpulse.formats.log_piece import Writer
from xpulse.model.catalogue import message

RECORDINGS = ROOT / "src" / "xpulse" / "simulation" / "recordings"


@pytest.fixture(scope="module")
def chat():
    with Inbox() as inbox:
        yield inbox


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, victoria, postgres, chat):
    folder = tmp_path_factory.mktemp("fleet")
    quick = "rules.temperature.clear_for_s = 0"
    return Fleet(folder, victoria, postgres, "--config", settings_in(folder, chat, quick))


@pytest.fixture(scope="module")
def servers(fleet):
    """The lead, then the other."""
    with fleet.server("one") as one, fleet.server("two") as two:
        listed = eventually(lambda: len(found := one.get("/api/v1/status")["servers"]) == 2 and found)
        eventually(lambda: len(two.get("/api/v1/status")["servers"]) == 2)
        yield (one, two) if next(each["url"] for each in listed if each["lead"]) == one.url else (two, one)


def node_on(service, name):
    return next((node for node in service.get("/api/v1/nodes")["nodes"] if node["node"] == name), {})


def test_each_shows_the_present_and_the_history_of_the_others_nodes(servers, fleet):
    lead, other = servers
    agent, first_ms = ScriptedAgent(other, "far"), now_ms()
    agent.report(card(power_w=120.5, uid="old"), time_ms=first_ms)
    agent.report(card(power_w=130, uid="new"), time_ms=first_ms + 1)
    eventually(lambda: node_on(lead, "far").get("devices") == node_on(other, "far")["devices"])
    assert not node_on(lead, "far")["silent"]

    def history(service, **more):
        fleet.victoria.flush()
        return service.get("/api/v1/series", metric="power_w", node="far", **more)["series"]

    eventually(lambda: history(lead) == history(other))
    assert [(one["uid"], one["values"]) for one in history(lead)] == [("old", [120.5]), ("new", [130])]
    assert all(one.get("/api/v1/status")["ok"] for one in servers)
    exported = {xpulse("export", "--data", fleet.folder / name, "--node", "far").stdout for name in ("one", "two")}
    assert len(exported) == 1 and ",120.5," in exported.pop()


def test_a_jobs_alerts_on_both_make_one_message_and_either_acknowledges_it(servers, chat):
    nodes = [Reporter(server, f"hot-{rank}", in_job("wide", rank)) for rank, server in enumerate(servers)]
    with Load(*nodes):
        for server in servers:
            eventually(lambda s=server: [job for job in s.get("/api/v1/jobs")["jobs"] if len(job["nodes"]) == 2])
        for node in nodes:
            node.temperature_c = 91
        (said,) = eventually(lambda: told(chat, "hot"))
        assert "hot-0" in said["text"] + said["title"] and "hot-1" in said["text"] + said["title"]
        (incident,) = {alerts_of(servers[0], node.name)[0]["incident"] for node in nodes}
        eventually(
            lambda: (
                [one["count"] for one in servers[1].get("/ui/alerts")["incidents"] if one["incident"] == incident]
                == [2]
            )
        )
        assert servers[1].request("POST", f"/ui/alerts/incidents/{incident}/acknowledge")[0] == 204
        eventually(lambda: all(alerts_of(servers[0], node.name)[0]["acknowledged"] for node in nodes))
        nodes[1].temperature_c = 50
        eventually(lambda: alerts_of(servers[0], "hot-1", state="ended"))
    assert [len(alerts_of(server, node.name, "temperature")) for server in servers for node in nodes] == [1] * 4
    assert len(told(chat, "hot")) == 1


def test_a_silence_made_on_one_holds_on_the_lead(servers):
    status, body = servers[1].request("POST", "/ui/alerts/silences", {"minutes": 5, "node": "hushed\0"})
    assert status == 200
    eventually(lambda: [one for one in servers[0].get("/ui/alerts")["silences"] if one == json.loads(body)])


def test_a_node_that_is_pointed_at_the_other_server_takes_its_alert_along(servers):
    node = Reporter(servers[0], "mover")
    node.temperature_c = 86
    node.report()
    (alert,) = eventually(lambda: alerts_of(servers[0], "mover"))
    eventually(lambda: node_on(servers[1], "mover"))
    node.agent = ScriptedAgent(servers[1], "mover", agent=node.agent.identity.agent)
    with Load(node) as load:
        load.goes_on()
        node.temperature_c = 50
        eventually(lambda: alerts_of(servers[0], "mover", state="ended"))
        eventually(lambda: node_on(servers[0], "mover")["devices"][0]["temperature_c"] == 50)
    assert [one["id"] for one in alerts_of(servers[1], "mover")] == [alert["id"]]


def test_a_shared_log_sent_to_both_is_one_run_with_one_alert(servers):
    log, time_ms = ScriptedLog("/nfs/both.log"), now_ms()
    parcels = [log.parcel(steps(1, 40) + nan_steps(41, 45), time_ms, is_shared=True)]
    for rank, server in enumerate(servers):
        ScriptedAgent(server, f"writer-{rank}").report(card(), parcels=parcels)
    found = [eventually(lambda s=server: run_where(s, log.path, step=45)) for server in servers]
    assert found[0]["id"] == found[1]["id"]
    assert len(eventually(lambda: servers[0].get("/api/v1/alerts", rule="nan-loss")["alerts"])) == 1


def test_either_gives_the_verdict_on_a_job_that_spans_both(servers, fleet):
    """For the last 10 of 20 minutes, card 2 of the second server's node has been too hot."""
    began, log, slots = now_ms() - 20 * MINUTE, ScriptedLog(), tuple(one.slot for one in cards_of("a", is_hot=False))
    for rank, (node, server) in enumerate(zip("ab", servers, strict=True)):
        agent, packed, step = ScriptedAgent(server, node), [], 1
        for time_ms in range(began, now_ms(), 3000):
            is_hot, parcels = time_ms > began + 10 * MINUTE, []
            if not rank and (time_ms - began) % (9000 if is_hot else 6000) == 0:
                parcels, step = [log.parcel(steps(step, step), time_ms, writers=(Writer(7, began, slots),))], step + 1
            packed.append(agent.pack(*cards_of(node, is_hot=is_hot), time_ms=time_ms, parcels=parcels))
        agent.backlog(packed)
        agent.report(*cards_of(node, is_hot=True), facts=in_job("sft", rank, slots, began))

    def verdict_of(server):
        fleet.victoria.flush()
        status, body = server.request("GET", "/api/v1/why?job=sft")
        return status == 200 and blame(json.loads(body))

    for server in servers:
        eventually(lambda s=server: verdict_of(s) == ("thermal-throttling", "b", "2"))


def test_a_profile_is_started_on_one_for_the_others_node_and_uploads_open_on_both(servers):
    lead, other = servers
    report_to_profile(agent := ScriptedAgent(other, "profiled"))
    eventually(lambda: node_on(lead, "profiled"))
    key = start(lead, node="profiled", pids="12")
    assert eventually(lambda: report_to_profile(agent)) == [protocol.Order(key, protocol.Wish(pids=(12,)))]
    eventually(lambda: report_to_profile(agent, key) == [] and status_of(lead, key) == "running")
    agent.connection.post(protocol.FAILURE_PATH.format(id=key), wire.encode(message("capture.exited", pid=12)), {})
    assert status_of(lead, key) == "failed"

    key = upload(other, "loader.json.gz", (RECORDINGS / "slow-loader.json.gz").read_bytes())
    assert reports(lead, key) == reports(other, key)


def test_a_copy_of_a_running_servers_folder_is_refused(servers, fleet, tmp_path):
    (tmp_path / "engines.json").write_bytes((fleet.folder / "one" / "engines.json").read_bytes())
    done = xpulse("server", "--data", tmp_path, "--port", 0)
    assert done.returncode == 2 and "is a copy" in done.stderr
