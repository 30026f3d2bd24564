"""A capture's page shows what its node's cards and links did meanwhile. The agent and the trace are scripted."""

from playwright.sync_api import expect

from tests.profiles.calls import outcome, start
from tests.support.reporting import ScriptedAgent, card, now_ms
from tests.traces.recordings import EPOCH, training
from xpulse.agent.profiling import protocol
from xpulse.model.readings import CardProcess, Measurement, NodeReading

PID = 12


def report(agent, time_ms):
    cards = (card(0, power_w=90), card(1, power_w=333, processes=(CardProcess(PID),)))
    port = Measurement("port", "roce/1", {"link_send_mib_s": 2048, "link_retries_per_min": 900})
    facts = {protocol.STATE_FACT: {"instance": agent.identity.agent, "allows": True}}
    packed = agent.packer.pack(NodeReading(time_ms, cards, (), (port,)), facts, [])
    agent.connection.report([packed.report], [packed.layout], packed.inventory)


def test_the_timeline_has_its_card_s_lane_and_the_summary_its_links(server, page):
    agent, trace = ScriptedAgent(server, "surrounded"), training(rank=0)
    report(agent, now_ms())
    key = start(server, node="surrounded", pids=str(PID))
    shift_us = 1000 * now_ms() - EPOCH
    for event in trace.events:
        event["ts"] += shift_us
    agent.connection.post(protocol.RESULT_PATH.format(id=key), trace.text().encode(), {})
    assert outcome(server, key)["status"] == "done"
    report(agent, now_ms())

    server.open(page, f"/profile?id={key}")
    expect(page.locator("[data-section=summary] #links tbody")).to_contain_text("900/min", timeout=60_000)
    timeline = page.locator(".timeline")
    timeline.scroll_into_view_if_needed()
    assert timeline.get_attribute("data-curves").split(",")[-1] == "Power"
