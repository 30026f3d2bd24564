"""Verdicts from a server's history: in the terminal, on the page, in a bundle and in an alert's message."""

import json
import os
import subprocess
import sys

import pytest

from tests.alerts.inbox import Inbox
from tests.alerts.test_server import settings_in
from tests.runs.printing import ScriptedLog, steps
from tests.standins.drivers import Nvml
from tests.support.commands import eventually, xpulse
from tests.support.reporting import ScriptedAgent, card, now_ms
from tests.support.services import Service
from xpulse.formats.log_piece import Writer
from xpulse.model.jobs import Member, Share

MINUTE = 60_000
NAME = "<b>sft</b>"
WELL = {"power_w": 350, "utilization_pct": 95, "temperature_c": 62}
STUCK = """
import threading, time
def wait_for_lock():
    threading.Event().wait()
for step in range(1, 30):
    time.sleep(0.05)
    print(f"step {step} | loss {3 - step / 20:.4f}", flush=True)
wait_for_lock()
"""


def cards_of(node, *, is_hot):
    well = {"power_w": 250 if is_hot else 350, "utilization_pct": 95, "temperature_c": 62, "clock_mhz": 1800}
    hot = {"temperature_c": 93, "clock_mhz": 1200, "throttle_reasons": 2} if is_hot and node == "b" else {}
    return [card(n, **{**well, "throttle_reasons": 0, **(hot if n == 2 else {})}) for n in range(4)]


@pytest.fixture(scope="module")
def chat():
    with Inbox() as inbox:
        yield inbox


@pytest.fixture(scope="module")
def server(tmp_path_factory, chat):
    """For the last 10 of 30 minutes, card 2 of node b has been too hot, and steps have taken half as long again."""
    folder, began = tmp_path_factory.mktemp("why"), now_ms() - 30 * MINUTE
    with Service("server", "--data", folder / "data", "--config", settings_in(folder, chat, "")) as service:
        log, agents, slots = ScriptedLog(), {}, tuple(one.slot for one in cards_of("a", is_hot=False))
        for rank, node in enumerate("ab"):
            agent, packed, step = ScriptedAgent(service, node), [], 1
            share = Share("slurm::5", "slurm", began, False, NAME, members=(Member(7, began, slots, rank),))
            for time_ms in range(began, now_ms() - 5000, 3000):
                is_hot = time_ms > began + 20 * MINUTE
                parcels = []
                if not rank and (time_ms - began) % (9000 if is_hot else 6000) == 0:
                    parcels = [log.parcel(steps(step, step), time_ms, writers=(Writer(7, began, slots),))]
                    step += 1
                packed.append(agent.pack(*cards_of(node, is_hot=is_hot), time_ms=time_ms, parcels=parcels))
            agent.backlog(packed)
            agents[node] = (agent, {"jobs": [share]})
            agent.report(*cards_of("a", is_hot=True), facts=agents[node][1])
        eventually(lambda: [job for job in service.get("/api/v1/jobs")["jobs"] if len(job["nodes"]) == 2])
        eventually(lambda: [run for run in service.get("/api/v1/runs")["runs"] if (run["step"] or 0) > 260])
        agents["b"][0].report(*cards_of("b", is_hot=True), facts=agents["b"][1])
        yield service


def blame(verdict):
    return verdict["cause"], verdict["node"], verdict["device"]


def test_a_job_a_node_and_a_bundle_give_one_verdict(server, tmp_path):
    asked = xpulse("why", "--job", NAME, "--server", server.url, "--json")
    assert (asked.returncode, blame(verdict := json.loads(asked.stdout))) == (1, ("thermal-throttling", "b", "2"))
    assert verdict["headline"].startswith("Steps slowed 50%")
    assert blame(server.get("/api/v1/why", node="a")) == blame(verdict)
    assert xpulse("bundle", tmp_path / "out", "--job", NAME, "--server", server.url).returncode == 0
    again = json.loads(xpulse("why", tmp_path / "out", "--json").stdout)
    assert (blame(again), again["headline"][:16]) == (blame(verdict), "Steps slowed 50%")
    assert "not empty" in xpulse("bundle", tmp_path / "out", "--job", NAME, "--server", server.url).stderr


def test_before_the_fault_the_job_was_healthy(server):
    assert server.get("/api/v1/why", job=NAME, end=now_ms() - 12 * MINUTE)["verdict"] == "healthy"
    assert "did not run" in xpulse("why", "--job", NAME, "--end", "2h", "--server", server.url).stderr
    assert xpulse("why", "--job", "nobody", "--server", server.url).returncode == 2


def test_the_front_page_and_the_job_s_page_lead_to_the_verdict(server, page):
    eventually(lambda: server.get("/ui/fleet")["verdicts"][0]["title"]["en"] == f"{NAME}: Thermal throttling")
    server.open(page, f"/jobs?id={server.get('/api/v1/jobs')['jobs'][0]['id']}")
    page.click("a.why")
    assert "2 on b" in page.inner_text("[data-verdict=sick] h1")
    assert page.inner_text(".why-bar strong") == NAME
    page.wait_for_selector(".plot-container")


def test_the_alert_s_message_carries_the_verdict(server, chat):
    assert "Verdict: Steps slowed" in str(eventually(lambda: chat.at("/chat")))


def test_nothing_is_ruled_out_for_a_time_at_which_no_agent_ran(server):
    ScriptedAgent(server, "late").report(card(power_w=90), facts={"kernel_log": {"state": "ok"}})
    assert "lost cards" in server.get("/api/v1/why", node="late")["ruled_out"]
    earlier = server.get("/api/v1/why", node="late", start=now_ms() - 120 * MINUTE, end=now_ms() - 60 * MINUTE)
    assert (earlier["verdict"], earlier["ruled_out"]) == ("unclear", [])


def test_a_stall_has_the_agent_take_stacks_which_name_the_function(tmp_path, may_attach):
    (script := tmp_path / "stuck.py").write_text(STUCK)
    (config := tmp_path / "xpulse.toml").write_text("[alerts]\nrules.stall = { for_s = 1 }\n")
    with (tmp_path / "train.log").open("w") as log, subprocess.Popen([sys.executable, script], stdout=log) as job:
        try:
            environment = {**Nvml(tmp_path, cards=1, pid=job.pid).environment, "XPULSE_AGENT_INTERVAL_S": "0.3"}
            with Service("up", "--data", tmp_path / "up", "--node", "n", "--config", config, env=environment) as up:
                eventually(lambda: up.get("/api/v1/runs")["runs"])
                verdict = eventually(lambda: (one := up.get("/api/v1/why", node="n"))["function"] and one, timeout=120)
        finally:
            os.kill(job.pid, 9)
    assert (verdict["cause"], verdict["function"]) == ("hang", "wait_for_lock")


def working_node(service, name):
    agent = ScriptedAgent(service, name)
    agent.backlog([agent.pack(card(0, **WELL), time_ms=now_ms() - ago) for ago in range(120_000, 5000, -3000)])

    def is_healthy():
        agent.report(card(0, **WELL))
        return service.get("/api/v1/why", node=name)["verdict"] == "healthy"

    eventually(is_healthy)
    return agent


def test_a_node_with_a_serious_alert_or_one_just_fallen_silent_is_not_called_healthy(tmp_path, page):
    with Service("server", "--data", tmp_path / "data") as service:
        working_node(service, "quiet")
        working_node(service, "a").report(card(0, **{**WELL, "temperature_c": 92}))
        eventually(lambda: service.get("/api/v1/alerts", node="a")["alerts"])
        verdict = service.get("/api/v1/why", node="a")
        assert (verdict["verdict"], verdict["ruled_out"]) == ("unclear", [])
        assert verdict["headline"].startswith("a card 0")
        assert (verdict["chain"][0]["metric"], verdict["chain"][0]["place"]["device"]) == ("temperature_c", "0")
        service.open(page, "/why?node=a")
        with page.expect_download() as download:
            page.click(".why-bar a.button")
        assert page.locator(".banner.critical").count() == 1
        download.value.save_as(saved := tmp_path / download.value.suggested_filename)
        silent = eventually(lambda: (one := service.get("/api/v1/why", node="quiet"))["verdict"] == "unclear" and one)
        assert silent["headline"].startswith("quiet")
    again = json.loads(xpulse("why", saved, "--json").stdout)
    assert (saved.name[:9], again["headline"], again["next"]) == ("xpulse-a-", verdict["headline"], verdict["next"])
