import csv
import fcntl
import os
import select
import struct
import subprocess
import termios
import threading
from pathlib import Path
from unittest import mock

import pytest

from tests.support.commands import XPULSE, eventually, xpulse
from tests.support.reporting import ScriptedAgent, card, now_ms
from tests.support.services import Service
from xpulse.formats.text import strip_escapes
from xpulse.model.errors import XpulseError
from xpulse.model.jobs import Member, Share

MINUTE = 60_000
ODD_NAME = "<img src=x>[red]"


def working(warm=None):
    return [
        card(n, utilization_pct=90, power_w=300, temperature_c=60 + 7 * (n == warm) + 9 * (n > 1)) for n in range(4)
    ]


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """Four nodes run one job, and node2 has a warm card. The fifth has an idle card, a lost one and a slowed one."""
    with Service("server", "--data", tmp_path_factory.mktemp("fleet")) as server:
        began, scripts = now_ms() - 40 * MINUTE, []
        for rank, name in enumerate(["node1", "node2", "node3", "node10"]):
            agent, cards = ScriptedAgent(server, name), working(warm=1 if name == "node2" else None)
            agent.backlog([agent.pack(*cards, time_ms=at) for at in range(began, now_ms(), 30_000)])
            members = (Member(7, began, tuple(one.slot for one in cards), rank),)
            scripts.append((agent, cards, [Share("slurm::5", "slurm", began, False, "sft", "wei", members=members)]))
        troubled = [
            card(0, utilization_pct=0),
            card(1, health="lost"),
            card(2, throttle_reasons=2),
            card(3, throttle_reasons=1),
        ]
        scripts.append((ScriptedAgent(server, ODD_NAME), troubled, []))
        stop = threading.Event()

        def report():
            for agent, cards, shares in scripts:
                agent.report(*cards, facts={"jobs": shares})

        def keep_reporting():
            while not stop.wait(1):
                report()

        report()
        (reporter := threading.Thread(target=keep_reporting)).start()
        try:
            eventually(lambda: (now := server.get("/ui/fleet"))["verdict_count"] == 2 and now["totals"]["held"] == 16)
            yield server
        finally:
            stop.set()
            reporter.join()


def test_every_card_has_one_state_and_the_warm_one_is_found(fleet):
    now = fleet.get("/ui/fleet", metric="excess_c")
    assert now["nodes"]["names"] == [ODD_NAME, "node1", "node2", "node3", "node10"]
    assert [now["totals"][state] for state in ("healthy", "idle", "faulty", "silent")] == [17, 1, 2, 0]
    assert now["totals"]["allocation_pct"] == pytest.approx(100 * 16 / 19)
    assert now["cards"]["values"] == [None] * 4 + [0] * 5 + [7] + [0] * 10
    assert [one["title"]["en"] for one in now["verdicts"]] == [
        f"{ODD_NAME} card 1: The card is lost",
        "Card 1 on node2 runs 7 °C hotter than the same slot elsewhere",
    ]


def test_the_fleet_s_day_has_gaps_where_nothing_is_known(fleet):
    load, power = (fleet.get("/ui/fleet/day", metric=metric) for metric in ("utilization_pct", "power_w"))
    assert len(load["times"]) == 288
    assert (load["means"][-6], load["allocation_pct"][-6], power["totals"][-6]) == (90, 100, 4800)
    assert (load["means"][0], load["allocation_pct"][0], power["totals"][0]) == (None, None, None)
    assert max(filter(None, fleet.get("/ui/fleet/day", metric="temperature_c", days=90)["highs"])) == 69
    for query in ("/day?days=2", "/day?metric=cpu_pct", "?metric=nothing"):
        assert fleet.request("GET", f"/ui/fleet{query}")[0] == 400


def test_the_front_page_is_the_map_which_searches_groups_and_leads_to_a_job(fleet, page):
    fleet.open(page)
    assert page.inner_text("h1") == "2 things need a look"
    assert ODD_NAME in page.inner_text("#verdicts")
    page.wait_for_selector("#trends .plot-container")
    page.fill("#cards input", "wei node1")
    page.wait_for_selector(".fleet-map[data-cards='8']")
    page.click("#cards button[data-value=power_w]")
    page.wait_for_selector(".fleet-legend:has-text(' W')")
    page.hover(".fleet-map canvas", position={"x": 60, "y": 35})
    assert all(
        words in page.inner_text(".fleet-map [role=tooltip]") for words in ("node1 · card 1", "300 W", "sft (wei)")
    )
    page.focus(".fleet-map canvas")
    page.keyboard.press("ArrowDown")
    assert "node10 · card 0" in page.inner_text(".fleet-map [role=tooltip]")
    with page.expect_download() as saved:
        page.click("#cards button:text('CSV')")
    rows = list(csv.DictReader(Path(saved.value.path()).read_text("utf-8-sig").splitlines()))
    assert (len(rows), rows[-1]["node"], rows[-1]["power_w"]) == (8, "node10", "300")
    page.click("#cards button[data-value=job]")
    page.click(".fleet-map canvas", position={"x": 20, "y": 10})
    page.wait_for_selector("h1:has-text('sft has run for')")
    page.wait_for_selector("#cards-history .plot-container")
    assert page.locator("#workers tbody td:first-child").all_inner_texts() == ["0", "1", "2", "3"]
    assert page.locator("#cards-history figure").count() == 4
    fleet.open(page, "/jobs?lang=zh")
    assert page.inner_text("h1") == "1 个作业占用了 19 张卡中的 16 张"


def test_top_shows_the_fleet_in_a_terminal_and_prints_it_into_a_pipe(fleet):
    assert "node10" in xpulse("top", "--server", fleet.url).stdout.splitlines()[-1]
    refused = xpulse("top", "--server", fleet.url, env={"XPULSE_TOKEN": "wrong"})
    assert (refused.returncode, "token" in refused.stderr) == (2, True)
    ours, theirs = os.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 12, 100, 0, 0))
    environment = {name: value for name, value in os.environ.items() if name not in ("COLUMNS", "LINES")}
    top = subprocess.Popen(
        [*XPULSE, "top", "--server", fleet.url], stdin=theirs, stdout=theirs, env=environment, stderr=theirs
    )
    written = bytearray()

    def screen():
        while select.select([ours], [], [], 0)[0]:
            written.extend(os.read(ours, 1 << 16))
        return strip_escapes(written.decode(errors="replace"))

    try:
        eventually(lambda: "sft (wei)" in screen() and f"{ODD_NAME}  Faulty" in screen())
        assert "node10" not in screen()
        os.write(ours, b"mjjj")
        eventually(lambda: "Temperature (°C)" in screen() and "node10" in screen())
        os.write(ours, b"q")
        eventually(lambda: screen() and top.poll() is not None)
        assert top.returncode == 0
    finally:
        top.kill()
        top.wait()
        os.close(ours)
        os.close(theirs)


def test_a_wrong_clock_a_name_claimed_twice_and_silence_are_told(server):
    first, twin, ahead = (ScriptedAgent(server, name) for name in ("twin", "twin", "ahead"))
    first.report(card())
    with pytest.raises(XpulseError):
        twin.report(card())
    first.report(card())
    twin.report(card())

    def told():
        return " ".join(f"{one['title']['en']} {one['evidence']['en']}" for one in server.get("/ui/fleet")["verdicts"])

    with mock.patch("xpulse.agent.connection.now_ms", lambda: now_ms() + 10 * MINUTE):
        eventually(lambda: ahead.report(card(temperature_c=40)) == [] and "ahead (+600 s)" in told())
    assert "Two machines call themselves twin" in told()
    now = eventually(lambda: (now := server.get("/ui/fleet"))["nodes"]["silent"][0] and now)
    assert (now["nodes"]["names"][0], now["cards"]["states"][0], now["cards"]["values"][0]) == ("ahead", 3, None)
    assert "stopped reporting" in told()
