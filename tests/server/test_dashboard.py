"""The node page in a browser, over a scripted history."""

import csv
from datetime import datetime, timezone
from urllib.parse import parse_qs, quote, urlsplit

import pytest

from tests.support.commands import eventually
from tests.support.reporting import ScriptedAgent, card, now_ms
from xpulse.model.metrics import THROTTLE_BITS
from xpulse.model.readings import CardProcess, Worker

NODE = "<b>lab</b>"
END = now_ms() // 60_000 * 60_000 - 600_000
START = END - 7_200_000
SPIKE, GAP = START + 900_000, range(START + 3_000_000, START + 3_600_000)


def cards_at(time_ms):
    hot = time_ms == SPIKE
    steady = {"power_w": 300, "power_limit_w": 400, "utilization_pct": 90, "clock_mhz": 1800}
    throttling = THROTTLE_BITS["thermal"] * hot
    return (
        card(0, temperature_c=60, processes=(CardProcess(7, "python", 100),), **steady),
        card(1, temperature_c=97 if hot else 61, throttle_reasons=throttling, **steady),
    )


@pytest.fixture(scope="module")
def agent(server):
    agent = ScriptedAgent(server, NODE)
    packed = [agent.pack(*cards_at(time), time_ms=time) for time in range(START, END, 3000) if time not in GAP]
    for first in range(0, len(packed), 1000):
        agent.backlog(packed[first : first + 1000])
    return agent


@pytest.fixture
def dashboard(server, agent, page):
    agent.report(*cards_at(0), workers=[Worker(7, 1, "python", "</td><img src=x>", "python train.py")])
    server.open(page, f"/node?node={quote(NODE)}&start={START}&end={END}")
    return page


def query_of(page):
    return {name: values[0] for name, values in parse_qs(urlsplit(page.url).query).items()}


def traces(page, figure, axis):
    everything = page.evaluate(f"document.querySelector('{figure} .drawing').data")
    return [trace for trace in everything if trace["xaxis"] == axis]


def test_thinning_keeps_the_peak_and_the_gap_and_throttling_is_shaded(dashboard):
    hot_card = traces(dashboard, "#grid", "x2")
    line = next(trace for trace in hot_card if trace.get("line", {}).get("width") == 1.5)
    shade, band = (trace for trace in hot_card if trace.get("fill") == "toself")
    assert len(line["x"]) < 500
    assert 97 in band["y"]
    assert [GAP.start - 60_000 < x < GAP.stop for x, y in zip(line["x"], line["y"], strict=True) if y is None] == [True]
    assert shade["x"][0] <= SPIKE <= shade["x"][2]
    assert dashboard.locator("#grid .limit").first.inner_text() == "85 °C"
    assert NODE in dashboard.locator("#answer").inner_text()
    assert dashboard.locator("#root img, #root b:text('lab')").count() == 0

    with dashboard.expect_download() as download:
        dashboard.click("#grid button:text('CSV')")
    rows = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert max(float(row["max"]) for row in rows) == 97


def test_the_range_metric_and_zone_live_in_the_address(dashboard, agent):
    box = dashboard.locator("#grid .area").first.bounding_box()
    dashboard.mouse.move(box["x"] + box["width"] / 4, box["y"] + 60)
    eventually(lambda: dashboard.locator(".time-figure.has-cursor").count() == 3)
    dashboard.mouse.down()
    dashboard.mouse.move(box["x"] + box["width"] / 2, box["y"] + 60, steps=3)
    dashboard.mouse.up()
    assert int(query_of(dashboard)["start"]) == pytest.approx(START + 1_800_000, abs=40_000)
    assert int(query_of(dashboard)["end"]) == pytest.approx(START + 3_600_000, abs=40_000)
    dashboard.go_back()
    assert query_of(dashboard)["start"] == str(START)

    dashboard.mouse.move(0, 0)
    dashboard.focus("#grid button:text('CSV')")
    for key in ("Tab", "ArrowDown", "ArrowLeft"):
        dashboard.keyboard.press(key)
    # The chart may still hold the shorter range's data.
    eventually(lambda: "61 °C" in dashboard.inner_text("#grid .tip") or dashboard.keyboard.press("ArrowLeft"))
    dashboard.keyboard.press("+")
    assert int(query_of(dashboard)["end"]) - int(query_of(dashboard)["start"]) == pytest.approx(3_600_000, abs=2)
    dashboard.go_back()

    dashboard.select_option("#zone", "Asia/Shanghai")
    in_shanghai = datetime.fromtimestamp(START / 1000 + 8 * 3600, timezone.utc).strftime("%Y-%m-%d %H:%M:%S")
    assert dashboard.locator(".range-picker summary").inner_text().startswith(in_shanghai)

    for metric, limit in (("power_w", "400 W"), ("utilization_pct", "20%")):
        agent.report(*cards_at(0))  # a silent node has no rated power
        dashboard.click(f"#grid button[data-value={metric}]")
        dashboard.wait_for_selector(f"#grid .limit:has-text('{limit}')")
    dashboard.click("#theme")
    dashboard.click("#language")
    dashboard.wait_for_selector("html[lang=zh-CN][data-theme=dark] body[data-ready] #cards :text('温度')")
    assert query_of(dashboard)["metric"] == "utilization_pct"


def test_the_api_page_tries_a_route(server, agent, page):
    server.open(page, "/api")
    form = page.locator("[data-route='/api/v1/series']")
    for name, value in {"metric": "temperature_c", "device": "1", "start": SPIKE, "end": SPIKE}.items():
        form.locator(f"[name={name}]").fill(str(value))
    form.locator("button.primary").click()
    assert "97" in form.locator("pre").inner_text().partition('"values"')[2]
